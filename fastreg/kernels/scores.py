"""Passes over the rows for a linear model: its loss and gradient, and its Hessian.

A pass reads the first ``width`` *slots* of a matrix: dense columns as they lie, or the sparse columns that
``columns`` lists. Coefficients and gradients are tables of (outputs, p + 1), with the intercept last.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from fastreg.kernels.blas import PLAIN, TRANSPOSED, UPPER, dgemm, dgemv, dsyrk
from fastreg.kernels.columns import Matrix
from fastreg.kernels.compressed import Columns, column_axpy, column_dot
from fastreg.kernels.linalg import dot, fill
from fastreg.kernels.losses import SQUARED, differentiate, differentiate_softmax
from fastreg.kernels.runtime.language import Ints, Mat, OutInts, OutMat, OutVec, Vec, inline_kernel, kernel

CACHED = 2**15  # entries of X that stay in cache between the scores and the gradient


class Sample(NamedTuple):
    """One task's rows, and what passes leave behind for each."""

    y: Vec
    weights: Vec  # they sum to 1
    loss: int  # with several outputs it is the multinomial loss
    slopes: OutMat  # (outputs, n): the weighted derivatives at the last point evaluated
    roots: OutMat  # (outputs, n): the factors that the last Hessian was built from. See `freeze`.
    spare: OutMat  # (3, n)


class Variables(NamedTuple):
    """Variable v weighs ``(X[:, slots[v]] - centres[v]) * inverses[v]`` in the score ``outputs[v]``.

    The intercepts, if any, come first, and have slot p.
    """

    slots: OutInts
    outputs: OutInts
    centres: OutVec
    inverses: OutVec


@kernel
def multiply_rows(
    X: Matrix, columns: Ints, width: int, coefs: Mat, first: int, last: int, scores: OutMat
) -> None:
    """Score some rows: all of them, if X is sparse."""
    outputs, count = coefs.shape[0], last - first
    for k in range(outputs):
        fill(scores[k, first:last], coefs[k, X.p])
    if X.starts.shape[0]:
        for k in range(outputs):
            out = scores[k]
            for slot in range(width):
                coef, start, end = coefs[k, slot], X.starts[columns[slot]], X.starts[columns[slot] + 1]
                if coef != 0.0:
                    rows, values = X.rows[start:end], X.values[start:end]
                    for i in range(rows.shape[0]):
                        out[np.uint64(rows[i])] += coef * values[i]
    elif width:
        block, out = X.values[first * X.row_step :], scores[0, first:]
        by_rows, lead = X.column_step == 1 and X.row_step >= width, max(X.row_step, X.column_step)
        if outputs > 1:
            form = TRANSPOSED if by_rows else PLAIN
            dgemm(form, PLAIN, count, outputs, width, 1.0, block, lead, coefs, X.p + 1, 1.0, out, X.n)
        elif by_rows:
            dgemv(TRANSPOSED, width, count, 1.0, block, lead, coefs, 1, 1.0, out, 1)
        else:
            dgemv(PLAIN, count, width, 1.0, block, lead, coefs, 1, 1.0, out, 1)


@kernel
def correlate_rows(
    X: Matrix, columns: Ints, width: int, slopes: Mat, first: int, last: int, sums: OutMat
) -> None:
    """Add the products of some rows and their slopes to ``sums``. No ``columns`` means every column."""
    outputs, count = slopes.shape[0], last - first
    for k in range(outputs):
        total, own = 0.0, slopes[k, first:last]
        for i in range(count):
            total += own[i]
        sums[k, X.p] += total
    if X.starts.shape[0]:
        for k in range(outputs):
            own = slopes[k]
            for slot in range(width):
                j = columns[slot] if columns.shape[0] else slot
                rows, values = X.rows[X.starts[j] : X.starts[j + 1]], X.values[X.starts[j] :]
                total = 0.0
                for i in range(rows.shape[0]):
                    total += values[i] * own[np.uint64(rows[i])]
                sums[k, slot] += total
    elif width:
        block, own = X.values[first * X.row_step :], slopes[0, first:]
        by_rows, lead = X.column_step == 1 and X.row_step >= width, max(X.row_step, X.column_step)
        if outputs > 1:
            form = PLAIN if by_rows else TRANSPOSED
            dgemm(form, PLAIN, width, outputs, count, 1.0, block, lead, own, X.n, 1.0, sums, X.p + 1)
        elif by_rows:
            dgemv(PLAIN, width, count, 1.0, block, lead, own, 1, 1.0, sums, 1)
        else:
            dgemv(TRANSPOSED, count, width, 1.0, block, lead, own, 1, 1.0, sums, 1)


@inline_kernel
def clear_table(table: OutMat, width: int) -> None:
    """Zero the slots in use, and the intercept's."""
    for k in range(table.shape[0]):
        fill(table[k, :width], 0.0)
        table[k, table.shape[1] - 1] = 0.0


@inline_kernel
def turn_to_slopes(sample: Sample, first: int, last: int) -> float:
    """Replace some rows' scores by their slopes, and return their loss."""
    y, weights = sample.y[first:last], sample.weights[first:last]
    if len(sample.slopes) == 1:
        return differentiate(sample.loss, y, weights, sample.slopes[0, first:last])
    return differentiate_softmax(y, weights, sample.slopes, first, sample.spare)


@inline_kernel
def evaluate(
    X: Matrix, columns: Ints, width: int, sample: Sample, coefs: Mat, first: int, last: int, sums: OutMat
) -> float:
    """Return the loss on some rows, and write its gradient to ``sums``."""
    clear_table(sums, width)
    total, step = 0.0, max(CACHED // (width + 1), 16 if X.column_step == 1 else 1024)
    if X.starts.shape[0] or coefs.shape[0] > 1:
        step = X.n if X.starts.shape[0] else max(step, 256)
    while first < last:
        end = min(first + step, last)
        multiply_rows(X, columns, width, coefs, first, end, sample.slopes)
        total += turn_to_slopes(sample, first, end)
        correlate_rows(X, columns, width, sample.slopes, first, end, sums)
        first = end
    return total


@kernel
def evaluate_by_rows(rows: Columns, sample: Sample, coefs: Mat, first: int, last: int, sums: OutMat) -> float:
    """Do what ``evaluate`` does, from every column of a CSR matrix. It reads each entry from memory once."""
    total, p = 0.0, rows.n
    clear_table(sums, p)
    while first < last:
        end = min(first + 256, last)
        for k in range(len(coefs)):
            own, scores = coefs[k], sample.slopes[k]
            for i in range(first, end):
                scores[i] = own[p] + column_dot(rows, i, own)
        total += turn_to_slopes(sample, first, end)
        for k in range(len(coefs)):
            out, slopes = sums[k], sample.slopes[k]
            for i in range(first, end):
                column_axpy(rows, i, slopes[i], out)
                out[p] += slopes[i]
        first = end
    return total


@kernel
def freeze(sample: Sample, first: int, last: int) -> None:
    """Keep the curvature at the last point evaluated.

    With one output a row's curvature is ``root^2``. With several, ``root = sqrt(weight) * probability``,
    and the curvature between classes k and l is ``root[k] * ((k == l) * sqrt(weight) - root[l])``.
    """
    y, weights = sample.y[first:last], sample.weights[first:last]
    for k in range(sample.slopes.shape[0]):
        slopes, roots = sample.slopes[k, first:], sample.roots[k, first:]
        for i in range(y.shape[0]):
            share = slopes[i] / max(weights[i], 1e-300)
            if sample.slopes.shape[0] > 1:
                roots[i] = sqrt(weights[i]) * (share + 1.0 if y[i] == k else share)
            else:
                curvature = 1.0 if sample.loss == SQUARED else max(abs(share) * (1.0 - abs(share)), 0.0)
                roots[i] = sqrt(weights[i] * curvature)


@kernel
def load_variable(
    X: Matrix, slot: int, centre: float, inverse: float, first: int, by: Vec, out: OutVec
) -> None:
    """Write a standardised dense column times ``by`` to ``out``, for the rows from ``first`` on."""
    if slot == X.p:
        for i in range(by.shape[0]):
            out[i] = by[i]
        return
    source = X.values[first * X.row_step + slot * X.column_step :]
    if X.row_step == 1:
        for i in range(by.shape[0]):
            out[i] = (source[i] - centre) * inverse * by[i]
    else:
        for i in range(by.shape[0]):
            out[i] = (source[np.uint64(i * X.row_step)] - centre) * inverse * by[i]


@kernel
def curve_dense(
    X: Matrix, sample: Sample, of: Variables, old: int, size: int, first: int, last: int, block: OutMat,
    hessian: OutMat,
) -> None:  # fmt: skip
    """Write rows ``old`` to ``size`` of the lower triangle of the Hessian on some rows of X."""
    several, depth, lead = sample.roots.shape[0] > 1, block.shape[1], hessian.shape[1]
    sign, keep = -1.0 if several else 1.0, 0.0
    while first < last:
        count = min(depth, last - first)
        for v in range(size):
            roots = sample.roots[of.outputs[v], first : first + count]
            load_variable(X, of.slots[v], of.centres[v], of.inverses[v], first, roots, block[v])
        dsyrk(UPPER, TRANSPOSED, size - old, count, sign, block[old], depth, keep, hessian[old, old:], lead)
        if old:
            dgemm(
                TRANSPOSED, PLAIN, old, size - old, count, sign, block, depth, block[old], depth, keep,
                hessian[old], lead,
            )  # fmt: skip
        if several:
            roots, column = block[size, :count], block[size + 1, :count]
            for i in range(count):
                roots[i] = sqrt(sample.weights[first + i])
            for v in range(old, size):
                load_variable(X, of.slots[v], of.centres[v], of.inverses[v], first, roots, column)
                for u in range(v + 1):
                    if of.outputs[u] == of.outputs[v]:
                        hessian[v, u] += dot(column, block[u])
        first, keep = first + count, 1.0


class Transpose(NamedTuple):
    """Room to list, row by row, the variables with a stored entry."""

    ends: OutInts  # (n + 1,)
    variables: OutInts
    values: OutVec


@kernel
def transpose(X: Matrix, columns: Ints, of: Variables, intercepts: int, size: int, out: Transpose) -> None:
    """Leave row i's entries, by ascending variable, before ``out.ends[i]``."""
    for i in range(X.n + 1):
        out.ends[i] = intercepts if i else 0
    for v in range(intercepts, size):
        for entry in range(X.starts[columns[of.slots[v]]], X.starts[columns[of.slots[v]] + 1]):
            out.ends[X.rows[entry] + 1] += 1
    for i in range(X.n):
        out.ends[i + 1] += out.ends[i]
        for v in range(intercepts):
            out.variables[out.ends[i]], out.values[out.ends[i]] = v, 1.0
            out.ends[i] += 1
    for v in range(intercepts, size):
        for entry in range(X.starts[columns[of.slots[v]]], X.starts[columns[of.slots[v]] + 1]):
            place = out.ends[X.rows[entry]]
            out.variables[place], out.values[place] = v, X.values[entry] * of.inverses[v]
            out.ends[X.rows[entry]] += 1


@kernel
def curve_sparse(
    rows: Transpose, sample: Sample, of: Variables, intercepts: int, size: int, hessian: OutMat
) -> None:
    """Write the lower triangle of the Hessian, from the outer products of the rows."""
    for v in range(size):
        fill(hessian[v, : v + 1], 0.0)
    for i in range(sample.y.shape[0]):
        start = rows.ends[i - 1] if i else 0
        variables, values = rows.variables[start : rows.ends[i]], rows.values[start:]
        for a in range(variables.shape[0] if sample.weights[i] > 0.0 else 0):
            out, k = hessian[variables[a]], of.outputs[variables[a]]
            scale = values[a] * sample.roots[k, i]
            if sample.roots.shape[0] == 1:
                scale *= sample.roots[0, i]
                for b in range(a + 1):
                    out[np.uint64(variables[b])] += scale * values[b]
            else:
                root = sqrt(sample.weights[i])
                for b in range(a + 1):
                    other = of.outputs[variables[b]]
                    out[variables[b]] += scale * values[b] * ((other == k) * root - sample.roots[other, i])
    # Centring subtracts a multiple of its intercept from each variable: first on one side, then the other.
    for v in range(intercepts if intercepts else size, size):
        out, shift, k = hessian[v], of.centres[v] * of.inverses[v], of.outputs[v]
        for u in range(intercepts, v + 1):
            out[u] -= of.centres[u] * of.inverses[u] * out[of.outputs[u]]
        for u in range(intercepts):
            out[u] -= shift * hessian[max(k, u), min(k, u)]
        for u in range(intercepts, v + 1):
            out[u] -= shift * hessian[u, k]
