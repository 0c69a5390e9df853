"""Polynomial least squares: bases, triangular factors, and fits of nested degrees.

A box is (2, variables), its centres and radii. A triangular factor R is stored by columns, ``R[i, j]`` at
``[j, i]``, and so is a block of rows.
"""

from math import sqrt
from typing import NamedTuple

from fastreg.kernels.blas import dtpqrt
from fastreg.kernels.columns import Matrix
from fastreg.kernels.linalg import axpy, copy, dot, fill
from fastreg.kernels.runtime.language import (
    Cube,
    IntMat,
    Ints,
    Mat,
    OutCube,
    OutMat,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)

LOOP_SIZE = 48  # the most columns that are factored without LAPACK
PANEL = 16  # LAPACK's block size beyond that
STRIP = 512  # rows expanded at a time
SINGULAR = 1e-12  # a direction this weak, against a column of ones, may be nothing but rounding


class Terms(NamedTuple):
    """The terms of a basis, by degree, the constant first."""

    powers: IntMat  # (variables, terms)
    lower: IntMat  # (variables, terms), the term with one power fewer of that variable
    recipe: IntMat  # (terms, 3): its last variable, the term without that one, and the term of that one alone
    steps: Vec  # of the Legendre recurrence


class Rows(NamedTuple):
    """Task t is ``rows[starts[t]:starts[t + 1]]``."""

    starts: Ints
    rows: Ints
    weights: Vec
    y: Vec  # for all the data's rows


@kernel
def raise_terms(terms: Terms, block: OutMat, first: int, size: int) -> None:
    """Fill in a run of rows from their constant term and, in the terms of degree 1, each scaled variable."""
    variables, count = terms.powers.shape[0], terms.powers.shape[1]
    for j in range(1, count):
        variable, out = terms.recipe[j, 0], block[j, first : first + size]
        k, linear = terms.powers[variable, j], block[1 + variable, first:]
        if terms.recipe[j, 1]:
            left, right = block[terms.recipe[j, 1], first:], block[terms.recipe[j, 2], first:]
            for i in range(size):
                out[i] = left[i] * right[i]
        elif j > variables:
            left = block[terms.lower[variable, j], first:]
            right = block[terms.lower[variable, terms.lower[variable, j]], first:]
            up, down = terms.steps[1] / terms.steps[k], terms.steps[k - 1] / terms.steps[k]
            for i in range(size):
                out[i] = up * linear[i] * left[i] - down * right[i]


@kernel
def expand_share(X: Matrix, box: Mat, terms: Terms, out: OutMat, workers: int, worker: int) -> None:
    """Do one worker's share of ``expand_rows``."""
    stop = X.n * (worker + 1) // workers
    for first in range(X.n * worker // workers, stop, STRIP):
        size = min(STRIP, stop - first)
        fill(out[0, first : first + size], 1.0)
        for v in range(X.p):
            source, own = X.values[first * X.row_step + v * X.column_step :], out[1 + v, first:]
            centre, scale = box[0, v], 1.0 / (box[1, v] * terms.steps[1])
            for i in range(size):
                own[i] = (source[i * X.row_step] - centre) * scale
        raise_terms(terms, out, first, size)


@parallel_kernel
def expand_rows(X: Matrix, box: Mat, terms: Terms, out: OutMat, workers: int) -> None:
    """Evaluate every term on every row, (terms, rows)."""
    for worker in prange(workers):
        expand_share(X, box, terms, out, workers, worker)


@kernel
def find_boxes(X: Matrix, tasks: Rows, boxes: OutCube) -> None:
    """Find the box that each task's rows span. A constant variable gets a radius of 1."""
    for task in range(boxes.shape[0]):
        rows = tasks.rows[tasks.starts[task] : tasks.starts[task + 1]]
        for v in range(X.p):
            source = X.values[v * X.column_step :]
            low, high = 1e300, -1e300
            for i in range(rows.shape[0]):
                low, high = min(low, source[rows[i] * X.row_step]), max(high, source[rows[i] * X.row_step])
            boxes[task, 0, v], boxes[task, 1, v] = (
                0.5 * (low + high),
                0.5 * (high - low) if high > low else 1.0,
            )


@kernel
def absorb(factor: OutMat, block: OutMat, size: int, work: OutMat) -> None:
    """Add the block's first ``size`` rows to a triangular factor by reflections, which destroys them."""
    q = factor.shape[0]
    if q > LOOP_SIZE:
        dtpqrt(size, q, 0, PANEL, factor, q, block, block.shape[1], work[0], PANEL, work[1])
        return
    for j in range(q):
        v, top = block[j, :size], factor[j, j]
        below = dot(v, v)
        if below > 0.0:
            length = sqrt(top * top + below)
            head = top + length if top > 0.0 else top - length
            factor[j, j], scale = -length if top > 0.0 else length, 1.0 / (length * abs(head))
            for k in range(j + 1, q):
                share = (head * factor[k, j] + dot(v, block[k])) * scale
                factor[k, j] -= share * head
                axpy(-share, v, block[k])


@kernel
def factor_share(
    X: Matrix,
    tasks: Rows,
    boxes: Cube,
    terms: Terms,
    turn: int,
    turns: int,
    out: OutCube,
    blocks: OutCube,
    work: OutCube,
    worker: int,
) -> None:
    """Do one worker's share of ``factor_rows``."""
    block, lanes, q = blocks[worker], out.shape[0] // boxes.shape[0], out.shape[1]
    for job in range(out.shape[0] * worker // len(blocks), out.shape[0] * (worker + 1) // len(blocks)):
        task = job // lanes
        start, count = tasks.starts[task], tasks.starts[task + 1] - tasks.starts[task]
        piece, pieces = job % lanes * turns + turn, lanes * turns
        first, stop = start + count * piece // pieces, start + count * (piece + 1) // pieces
        while first < stop:
            size = min(block.shape[1], stop - first)
            rows, weights, ones, y = tasks.rows[first:], tasks.weights[first:], block[0], block[q - 1]
            for v in range(X.p):
                source, own = X.values[v * X.column_step :], block[1 + v]
                centre, scale = boxes[task, 0, v], 1.0 / (boxes[task, 1, v] * terms.steps[1])
                for i in range(size):
                    own[i] = (source[rows[i] * X.row_step] - centre) * scale
            fill(ones, 1.0)
            raise_terms(terms, block, 0, size)
            for i in range(size):
                ones[i], y[i] = sqrt(weights[i]), tasks.y[rows[i]] - tasks.y[tasks.rows[start]]
            padded = min((size + 15) // 16 * 16, block.shape[1])  # whole vectors are quicker than a remainder
            for j in range(q):
                own = block[j]
                for i in range(size if j else 0):
                    own[i] *= ones[i]
                fill(own[size:padded], 0.0)
            absorb(out[job], block, padded, work[worker])
            first += size


@parallel_kernel
def factor_rows(
    X: Matrix,
    tasks: Rows,
    boxes: Cube,
    terms: Terms,
    turn: int,
    turns: int,
    out: OutCube,
    blocks: OutCube,
    work: OutCube,
) -> None:
    """Add one turn's share of the weighted ``[terms, y - first y]`` to each task's equally many factors."""
    for worker in prange(blocks.shape[0]):
        factor_share(X, tasks, boxes, terms, turn, turns, out, blocks, work, worker)


@kernel
def merge_factors(parts: OutCube, lanes: int, work: OutMat) -> None:
    """Merge each run of factors into its first."""
    for job in range(parts.shape[0]):
        if job % lanes:
            absorb(parts[job - job % lanes], parts[job], parts.shape[1], work)


@kernel
def rebase(boxes: Cube, goal: Mat, to_powers: bool, terms: Terms, coefs: OutCube, table: OutMat) -> None:
    """Rewrite each task's polynomials, from its box's basis to the goal box's, or to powers over that box."""
    steps = terms.steps
    for task in range(coefs.shape[0]):
        for v in range(goal.shape[1]):
            stretch, shift = (
                goal[1, v] / boxes[task, 1, v],
                (goal[0, v] - boxes[task, 0, v]) / boxes[task, 1, v],
            )
            if stretch == 1.0 and shift == 0.0 and not to_powers:
                continue
            for k in range(table.shape[0]):  # row k is the box's polynomial k in the goal's terms
                row = table[k]
                fill(row, 0.0)
                row[0] = 0.0 if k else 1.0
                for j in range(k):
                    before = table[k - 1, j] / steps[k]
                    row[j] += shift * before - (table[k - 2, j] * steps[k - 1] / steps[k] if k > 1 else 0.0)
                    row[j + 1] += stretch * before * (1.0 if to_powers else steps[j + 1])
                    if j and not to_powers:
                        row[j - 1] += stretch * before * steps[j]
            powers, lower = terms.powers[v], terms.lower[v]
            for model in range(coefs.shape[1]):
                own = coefs[task, model]
                for j in range(own.shape[0]):
                    if powers[j] and own[j] != 0.0:
                        value, row, place = own[j], table[powers[j]], j
                        own[j] = value * row[powers[j]]
                        for k in range(powers[j] - 1, -1, -1):
                            place = lower[place]
                            own[place] += value * row[k]


class Models(NamedTuple):
    """The polynomials wanted of each task, and what is found for them."""

    sizes: IntMat  # (tasks, models), the terms of each
    coefs: OutCube  # (tasks, models, terms), zeroed
    df: OutMat  # (tasks, models), -1 where the rows don't determine the polynomial
    rss: OutMat


@kernel
def solve_nested(
    factor: Mat,
    shrunk: Mat,
    alpha: float,
    out: Models,
    task: int,
    models: Ints,
    inverse: OutMat,
    sums: OutMat,
) -> None:
    """Solve models of one penalty from ``shrunk``, the factor of the rows stacked over that penalty."""
    q, df, fitted, top, sound = factor.shape[0], sums[0], sums[1], 0, 0
    for index in range(models.shape[0]):
        top = max(top, out.sizes[task, models[index]])
    while sound < top:  # invert a column at a time, which gives each leading block's condition and df
        j, column = sound, inverse[sound, : sound + 1]
        fill(column, 0.0)
        column[j] = 1.0 / shrunk[j, j]
        for k in range(j):
            axpy(-shrunk[j, k] * column[j], inverse[k, : k + 1], column)
        if not sqrt(dot(column, column)) * abs(factor[0, 0]) * SINGULAR < 1.0:
            break
        df[j] = j
        if alpha > 0.0 and j:
            fill(fitted, 0.0)
            for k in range(j + 1):
                axpy(column[k], factor[k, : k + 1], fitted)
            df[j] = df[j - 1] + dot(fitted, fitted)
        sound += 1
    for index in range(models.shape[0]):
        model = models[index]
        size, w = out.sizes[task, model], out.coefs[task, model]
        out.df[task, model] = df[size - 1] if size <= sound else -1.0
        if size <= sound:
            copy(shrunk[q - 1, :size], w)
            copy(factor[q - 1], fitted)
            for j in range(size - 1, -1, -1):
                w[j] /= shrunk[j, j]
                axpy(-w[j], shrunk[j, :j], w)
                axpy(-w[j], factor[j, : j + 1], fitted)
            out.rss[task, model] = dot(fitted, fitted)


@kernel
def solve_share(
    factors: Cube,
    roots: Cube,
    alphas: Mat,
    order: IntMat,
    out: Models,
    scratch: OutCube,
    work: OutCube,
    worker: int,
) -> None:
    """Do one worker's share of ``solve_factors``."""
    tasks, q, workers = factors.shape[0], factors.shape[1], work.shape[0]
    shrunk, block = scratch[2 * worker], scratch[2 * worker + 1]
    for task in range(tasks * worker // workers, tasks * (worker + 1) // workers):
        first = 0
        while first < order.shape[1]:
            alpha, stop = alphas[task, order[task, first]], first + 1
            while stop < order.shape[1] and alphas[task, order[task, stop]] == alpha:
                stop += 1
            for j in range(q):
                copy(factors[task, j], shrunk[j])
                fill(block[j], 0.0)
                if alpha > 0.0 and 0 < j < q - 1:
                    if roots.shape[0]:
                        axpy(sqrt(alpha), roots[task, j, 1:], block[j])
                    else:
                        block[j, j - 1] = sqrt(alpha)
            if alpha > 0.0:
                absorb(shrunk, block, q - 2, work[worker])
            sums = scratch[2 * workers + worker, :2]
            solve_nested(factors[task], shrunk, alpha, out, task, order[task, first:stop], block, sums)
            first = stop


@parallel_kernel
def solve_factors(
    factors: Cube, roots: Cube, alphas: Mat, order: IntMat, out: Models, scratch: OutCube, work: OutCube
) -> None:
    """Fit every model. All the degrees at one penalty share a factorisation.

    The penalty is on ``w @ roots[task]`` past its first entry, or on w's if ``roots`` is empty. ``order``
    sorts each task's models by penalty.
    """
    for worker in prange(work.shape[0]):
        solve_share(factors, roots, alphas, order, out, scratch, work, worker)
