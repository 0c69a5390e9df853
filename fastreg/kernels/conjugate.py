"""A Newton step on the active columns of a weighted lasso, by conjugate gradients without a Gram matrix.

X is centred implicitly: the kernels hold ``z = weights * (y - Xw)``, whose sum corrects each product with a
column. ``work`` has a row for each vector over the working set.
"""

from typing import NamedTuple

import numpy as np

from fastreg.kernels.compressed import Columns, column_axpy, column_dot, weighted_axpy
from fastreg.kernels.lasso import L1, L2, NORMS
from fastreg.kernels.linalg import axpy, copy, dot, fill
from fastreg.kernels.runtime.language import (
    Ints,
    Mat,
    OutMat,
    OutVec,
    Vec,
    kernel,
)

MEANS = 4  # after the rows of Quadratics.vectors
COEF, GRADIENT, STEP, SLOPE, DIRECTION, DIAGONAL, INVERSE, MOVE, IMAGE, WORK_ROWS = range(5, 15)


class Sample(NamedTuple):
    """One task's rows, and its residual."""

    weights: Vec
    total: float
    response: Vec  # weights * (y - mean)
    z: OutVec
    spare: OutVec
    scaled: OutVec  # the stored entries of sparse columns, times the square roots of their rows' weights


@kernel
def apply_columns(X: Columns, sample: Sample, means: Vec, columns: Ints, coef: Vec) -> float:
    """Set ``spare`` to the weights times the centred columns' combination. Return its weighted square."""
    out, shift, square = sample.spare, 0.0, 0.0
    fill(out, 0.0)
    for a in range(len(columns)):
        column_axpy(X, columns[a], coef[a], out)
        shift += means[columns[a]] * coef[a]
    for i in range(len(out)):
        value = out[i] - shift
        out[i] = sample.weights[i] * value
        square += out[i] * value
    return square


@kernel
def worthwhile_drop(changes: int) -> float:
    """Give the factor by which a step's squared residual is worth lowering, after so many changes of sign."""
    return min(0.0005 * changes, 0.03)


@kernel
def overshoot(work: Mat, active: Ints, alpha: float, positive: bool) -> float:
    """Estimate twice what it would cost the objective to stop the step's coefficients at zero."""
    total = 0.0
    for a in range(len(active)):
        j = active[a]
        end = work[COEF, j] + work[STEP, a]
        if end * work[COEF, j] < 0.0 and (positive or alpha * work[L1, j] > 0.0):
            total += end * end * work[NORMS, j] * work[NORMS, j]
    return total


@kernel
def substitute(X: Columns, sample: Sample, work: Mat, active: Ints, side: OutVec, backward: bool) -> None:
    """Solve in place with the lower triangle of the active columns' Gram matrix, or with the upper."""
    sums, means, inverse, shift = sample.spare, work[MEANS], work[INVERSE], 0.0
    values, rows, starts, ends, total = sample.scaled, X.rows, X.starts, X.starts[1:], sample.total
    fill(sums, 0.0)
    for turn in range(len(active)):
        a = np.uint64(len(active) - 1 - turn if backward else turn)
        j, value = np.uint64(active[a]), side[a]
        if len(rows):  # most of the time goes here, where calls and signed indices would cost a quarter more
            first, last = np.uint64(starts[j]), np.uint64(ends[j])
            for entry in range(first, last):
                value -= values[entry] * sums[rows[entry]]
            value = (value + means[j] * shift) * inverse[a]
            for entry in range(first, last):
                sums[rows[entry]] += value * values[entry]
        else:
            value = (value - column_dot(X, active[a], sums) + means[j] * shift) * inverse[a]
            weighted_axpy(X, active[a], value, sample.weights, sums)
        side[a] = value
        shift += value * (means[j] * total)


@kernel
def multiply(X: Columns, sample: Sample, work: OutMat, active: Ints, alpha: float, swept: bool) -> None:
    """Put ``T'^-1 DIRECTION`` in MOVE and ``T^-1 G MOVE`` in IMAGE, for T = tril(G) or diag(G).

    G is the two triangles less the diagonal, so their sweeps also give its product (Eisenstat's trick).
    """
    k = len(active)
    direction, diagonal, move, image = work[DIRECTION, :k], work[DIAGONAL], work[MOVE, :k], work[IMAGE, :k]
    if swept:
        copy(direction, move)
        substitute(X, sample, work, active, move, True)
        for a in range(k):
            image[a] = direction[a] - diagonal[a] * move[a]
        substitute(X, sample, work, active, image, False)
        axpy(1.0, move, image)
        return
    for a in range(k):
        move[a] = direction[a] / diagonal[a]
    apply_columns(X, sample, work[MEANS], active, move)
    for a in range(k):
        ridge = alpha * work[L2, active[a]]
        image[a] = (column_dot(X, active[a], sample.spare) + ridge * move[a]) / diagonal[a]


@kernel
def conjugate_step(
    X: Columns,
    sample: Sample,
    work: OutMat,
    active: Ints,
    alpha: float,
    positive: bool,
    drop: float,
    limit: int,
    swept: bool,
) -> int:
    """Find the Newton step on the active columns, until its squared residual falls by the factor ``drop``.

    Conjugate gradients are preconditioned by the diagonal or, if ``swept``, by symmetric Gauss-Seidel. They
    end early once the coefficients that they take past zero would undo the gain. Return the iterations.
    """
    k = len(active)
    step, slope, direction = work[STEP, :k], work[SLOPE, :k], work[DIRECTION, :k]
    diagonal, move, image = work[DIAGONAL, :k], work[MOVE, :k], work[IMAGE, :k]
    for a in range(k):
        j = active[a]
        coef, ridge = work[COEF, j], alpha * work[L2, j]
        step[a], diagonal[a] = 0.0, work[NORMS, j] * work[NORMS, j] + ridge
        work[INVERSE, a] = 1.0 / diagonal[a]
        slope[a] = work[GRADIENT, j] - ridge * coef - alpha * (work[L1, j] if coef > 0.0 else -work[L1, j])
    if swept:
        substitute(X, sample, work, active, slope, False)
    for a in range(k):
        slope[a] /= 1.0 if swept else diagonal[a]
        direction[a] = slope[a] * diagonal[a]
    size = dot(slope, direction)
    goal, gain = drop * size, 0.0
    for iteration in range(limit):
        multiply(X, sample, work, active, alpha, swept)
        plain = 0.0  # the curvature along the move if the columns were orthogonal
        for a in range(k):
            plain += diagonal[a] * move[a] * move[a]
        if not plain > 0.0:
            return iteration
        curvature = dot(direction, image)
        if curvature < 1e-12 * plain:  # a null vector, which the caller follows to the first zero
            axpy(size / (1e-12 * plain), move, step)
            return iteration + 1
        length, before, size = size / curvature, size, 0.0
        for a in range(k):
            step[a] += length * move[a]
            slope[a] -= length * image[a]
            size += slope[a] * slope[a] * diagonal[a]
        gain += length * before
        if size <= goal or (iteration % 4 == 3 and overshoot(work, active, alpha, positive) > gain):
            return iteration + 1
        for a in range(k):
            direction[a] = slope[a] * diagonal[a] + size / before * direction[a]
    return limit


@kernel
def take_step(X: Columns, sample: Sample, work: OutMat, active: Ints, alpha: float, positive: bool) -> None:
    """Take the longest part of the step that lowers the objective, stopping each coefficient at zero."""
    step, move, coef, first = work[STEP], work[DIRECTION], work[COEF], 1.0
    for a in range(len(active)):
        if step[a] * coef[active[a]] < 0.0 and (positive or alpha * work[L1, active[a]] > 0.0):
            first = min(first, -coef[active[a]] / step[a])
    length = 1.0
    for attempt in range(6):
        change = 0.0
        for a in range(len(active)):
            j, move[a] = active[a], length * step[a]
            if (coef[j] + move[a] * (1.0 + 1e-12)) * coef[j] <= 0.0 and (
                positive or alpha * work[L1, j] > 0.0
            ):
                move[a] = -coef[j]
            penalty = (work[L1, j] if coef[j] > 0.0 else -work[L1, j]) + work[L2, j] * (coef[j] + move[a] / 2)
            change += move[a] * (alpha * penalty - work[GRADIENT, j])
        if change + apply_columns(X, sample, work[MEANS], active, move) / 2 < 0.0:
            for a in range(len(active)):
                coef[active[a]] += move[a]
            axpy(-1.0, sample.spare, sample.z)
            return
        if length == first:
            return
        length = max(length / 3, first) if attempt < 4 else first
