"""Ridge's passes over the rows: the dual of wide data, leave-one-out, and variances."""

from math import sqrt
from typing import NamedTuple

from fastreg.kernels.blas import LEFT, LOWER, PLAIN, TRANSPOSED, UPPER, dgemm, dsyrk, dtrmm
from fastreg.kernels.columns import Matrix
from fastreg.kernels.linalg import axpy, dot, fill
from fastreg.kernels.runtime.language import (
    Cube,
    IntMat,
    Ints,
    Mat,
    OutCube,
    OutMat,
    OutVec,
    Vec,
    kernel,
    parallel_kernel,
    prange,
    prefetch,
)


@kernel
def load_row(X: Matrix, i: int, first: int, origin: Vec, out: OutVec) -> None:
    """Write ``len(origin)`` entries of a dense row, from column ``first`` on, less the origin."""
    source, step = X.values[i * X.row_step + first * X.column_step :], X.column_step
    if step == 1:
        for j in range(origin.shape[0]):
            out[j] = source[j] - origin[j]
    else:
        for j in range(origin.shape[0]):
            out[j] = source[j * step] - origin[j]


class Wide(NamedTuple):
    """Tasks of m rows each, whose columns are centred, weighted and scaled to a unit penalty as they load."""

    rows: IntMat  # (tasks, m); a short task is padded with rows of weight 0, and the first row has weight
    weights: Mat
    factors: Vec  # (p,), all positive
    fit_intercept: bool
    standardize: bool
    means: OutMat  # (tasks, p), filled in by `row_products`, like the next two
    offsets: OutMat  # the mean less the first row, which keeps its digits in a column far from zero
    scales: OutMat


@kernel
def load_strip(X: Matrix, wide: Wide, task: int, first: int, stop: int, block: OutMat) -> None:
    """Write a task's prepared columns ``first:stop`` to the block, whose last row is scratch."""
    rows, weights, width = wide.rows[task], wide.weights[task], stop - first
    origin, offsets, scales = wide.means[task, first:stop], wide.offsets[task, first:stop], block[len(rows)]
    fill(scales, 0.0)
    load_row(X, rows[0], first, scales[:width], origin)
    fill(offsets, 0.0)
    total = 0.0
    for i in range(rows.shape[0]):
        ahead = X.values[rows[min(i + 2, len(rows) - 1)] * X.row_step + first * X.column_step :]
        for line in range(
            width // 8 if X.column_step == 1 else 0
        ):  # the runs are too short for the CPU to foresee
            prefetch(ahead[8 * line :])
        load_row(X, rows[i], first, origin, block[i])
        axpy(weights[i], block[i, :width], offsets)
        total += weights[i]
    for j in range(width):
        offsets[j] /= total
    if wide.standardize:
        for i in range(rows.shape[0]):
            row, weight = block[i], weights[i] / total
            for j in range(width):
                scales[j] += weight * (row[j] - offsets[j]) * (row[j] - offsets[j])
    for j in range(width):
        scales[j] = 1.0 / sqrt(wide.factors[first + j] * (scales[j] if scales[j] > 0.0 else 1.0))
        wide.scales[task, first + j] = scales[j]
        offsets[j] = offsets[j] if wide.fit_intercept else -origin[j]
        origin[j] += offsets[j]
    for i in range(rows.shape[0]):
        row, weight = block[i], sqrt(weights[i])
        for j in range(width):
            row[j] = (row[j] - offsets[j]) * scales[j] * weight


@kernel
def row_products_share(
    X: Matrix, wide: Wide, first: int, stop: int, out: OutCube, blocks: OutCube, worker: int
) -> None:
    """Do one worker's share of ``row_products``."""
    block, m, lanes = blocks[worker], wide.rows.shape[1], out.shape[0] // wide.rows.shape[0]
    for job in range(out.shape[0] * worker // len(blocks), out.shape[0] * (worker + 1) // len(blocks)):
        start = first + (stop - first) * (job % lanes) // lanes
        end = first + (stop - first) * (job % lanes + 1) // lanes
        while start < end:
            width = min(block.shape[1], end - start)
            load_strip(X, wide, job // lanes, start, start + width, block)
            dsyrk(UPPER, TRANSPOSED, m, width, 1.0, block, block.shape[1], 1.0, out[job], out.shape[2])
            start += width


@parallel_kernel
def row_products(X: Matrix, wide: Wide, first: int, stop: int, out: OutCube, blocks: OutCube) -> None:
    """Add columns ``first:stop`` to the lower triangle of ``X X'``, which a task holds in several parts."""
    for worker in prange(blocks.shape[0]):
        row_products_share(X, wide, first, stop, out, blocks, worker)


@kernel
def combine_share(X: Matrix, wide: Wide, duals: Cube, out: OutCube, blocks: OutCube, worker: int) -> None:
    """Do one worker's share of ``combine_rows``."""
    block, m, p, step = blocks[worker], wide.rows.shape[1], out.shape[2], blocks.shape[2]
    strips, single = (p + step - 1) // step, out.shape[1] == 1
    jobs = strips * out.shape[0]
    for job in range(jobs * worker // len(blocks), jobs * (worker + 1) // len(blocks)):
        task, first = job // strips, job % strips * step
        width, origin = min(step, p - first), block[m]
        offsets, scales = wide.offsets[task, first:], wide.scales[task, first:]
        fill(origin, 0.0)
        load_row(X, wide.rows[task, 0], first, origin[:width], origin)
        fill(out[task, 0, first : first + width], 0.0)
        for i in range(m):
            row = block[0 if single else i]
            load_row(X, wide.rows[task, i], first, origin[:width], row)
            if single:  # BLAS would spend most of its time packing the block
                sums, dual = out[task, 0, first:], duals[task, 0, i]
                for j in range(width):
                    sums[j] += dual * ((row[j] - offsets[j]) * scales[j] * scales[j])
            else:
                for j in range(width):
                    row[j] = (row[j] - offsets[j]) * scales[j] * scales[j]
        if not single:
            own = out[task, 0, first:]
            dgemm(PLAIN, PLAIN, width, out.shape[1], m, 1.0, block, step, duals[task], m, 0.0, own, p)


@parallel_kernel
def combine_rows(X: Matrix, wide: Wide, duals: Cube, out: OutCube, blocks: OutCube) -> None:
    """Turn multipliers of the unweighted rows, (tasks, k, m), into coefficients, (tasks, k, p)."""
    for worker in prange(blocks.shape[0]):
        combine_share(X, wide, duals, out, blocks, worker)


class Smoother(NamedTuple):
    """Each task's fit, through a row's scores ``s = vectors @ (x - centre)``.

    The row's residual is ``y + gains @ s``, and one less its leverage is ``spare + weight * levers @ s**2``.
    """

    centres: Mat  # (tasks, p)
    vectors: Cube  # (tasks, rank, p)
    gains: Cube  # (tasks, models * targets, rank)
    levers: Cube  # (tasks, models, rank)
    y: Cube  # (tasks, targets, n)
    spare: Mat  # (tasks, n)
    weights: Mat  # (tasks, n)


@kernel
def leave_out_block(
    X: Matrix, rows: Ints, fit: Smoother, task: int, first: int, out: OutMat, least: OutVec, work: OutMat
) -> None:
    """Do the task's rows from number ``first`` on. ``least`` gets each one's smallest divisor."""
    size, p, rank, models = len(rows), fit.vectors.shape[2], fit.vectors.shape[1], fit.levers.shape[1]
    block, scores, targets = work[0], work[1], fit.y.shape[1]
    for i in range(size):
        load_row(X, rows[i], 0, fit.centres[task], block[i * p :])
    dgemm(TRANSPOSED, PLAIN, size, rank, p, 1.0, block, p, fit.vectors[task], p, 0.0, scores, size)
    dgemm(
        PLAIN, PLAIN, size, models * targets, rank, 1.0, scores, size, fit.gains[task], rank,
        0.0, out[0, first:], out.shape[1],
    )  # fmt: skip
    for i in range(size * rank):
        scores[i] *= scores[i]
    dgemm(PLAIN, PLAIN, size, models, rank, 1.0, scores, size, fit.levers[task], rank, 0.0, block, size)
    spare, weights = fit.spare[task, first:], fit.weights[task, first:]
    fill(least[:size], 1.0)
    for model in range(models):
        divisors = block[model * size :]
        for i in range(size):
            divisors[i] = spare[i] + weights[i] * divisors[i]
            least[i] = divisors[i] if divisors[i] < least[i] else least[i]
        for target in range(targets):
            residuals, y = out[model * targets + target, first:], fit.y[task, target, first:]
            for i in range(size):
                residuals[i] = (y[i] + residuals[i]) / divisors[i]


@kernel
def leave_out_share(
    X: Matrix,
    rows: IntMat,
    fit: Smoother,
    first: int,
    out: OutCube,
    least: OutMat,
    work: OutCube,
    worker: int,
) -> None:
    """Do one worker's share of ``leave_out``."""
    step = work.shape[2] // max(fit.vectors.shape[2], fit.levers.shape[1])
    blocks = (rows.shape[1] + step - 1) // step
    jobs = blocks * rows.shape[0]
    for job in range(jobs * worker // len(work), jobs * (worker + 1) // len(work)):
        task, start = job // blocks, job % blocks * step
        own = rows[task, start : min(start + step, rows.shape[1])]
        leave_out_block(
            X, own, fit, task, first + start, out[task], least[task, first + start :], work[worker]
        )


@parallel_kernel
def leave_out(
    X: Matrix, rows: IntMat, fit: Smoother, first: int, out: OutCube, least: OutMat, work: OutCube
) -> None:
    """Find leave-one-out residuals, (tasks, models * targets, n), for a run of each task's rows."""
    for worker in prange(work.shape[0]):
        leave_out_share(X, rows, fit, first, out, least, work, worker)


@kernel
def lengths_share(
    X: Matrix, centre: Vec, root: Mat, upper: bool, out: OutVec, work: OutCube, worker: int
) -> None:
    """Do one worker's share of ``squared_lengths``."""
    block, scores, rank, p = work[worker, 0], work[worker, 0 if upper else 1], root.shape[0], root.shape[1]
    step = work.shape[2] // p
    blocks = (X.n + step - 1) // step
    for job in range(blocks * worker // len(work), blocks * (worker + 1) // len(work)):
        first, size = job * step, min(step, X.n - job * step)
        for i in range(size):
            load_row(X, first + i, 0, centre, block[i * p :])
        if upper:
            dtrmm(LEFT, LOWER, TRANSPOSED, PLAIN, p, size, 1.0, root, p, block, p)
        else:
            dgemm(TRANSPOSED, PLAIN, rank, size, p, 1.0, root, p, block, p, 0.0, scores, rank)
        for i in range(size):
            out[first + i] = dot(scores[i * rank : (i + 1) * rank], scores[i * rank :])


@parallel_kernel
def squared_lengths(X: Matrix, centre: Vec, root: Mat, upper: bool, out: OutVec, work: OutCube) -> None:
    """Find ``|root @ (x - centre)|^2`` for each dense row x.

    ``root`` has no more rows than columns. With ``upper`` it is square, and its upper triangle is meant.
    """
    for worker in prange(work.shape[0]):
        lengths_share(X, centre, root, upper, out, work, worker)
