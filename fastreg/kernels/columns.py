"""Column access to dense and sparse matrices, and weighted column statistics."""

from typing import NamedTuple

from fastreg.kernels.linalg import dot, fill
from fastreg.kernels.runtime.language import (
    Ints,
    Mat,
    OutCube,
    OutMat,
    OutVec,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)


class Matrix(NamedTuple):
    """X as the caller holds it: dense in either order, or CSC where ``starts`` isn't empty."""

    values: Vec  # dense X[i, j] is values[i * row_step + j * column_step]
    row_step: int
    column_step: int
    starts: Ints
    rows: Ints
    n: int  # rows in one slab; a sparse matrix has one slab
    p: int


@kernel
def load_column(X: Matrix, slab: int, j: int, out: OutVec) -> None:
    """Write column j of a slab to ``out[:n]``."""
    if X.starts.shape[0]:
        fill(out[: X.n], 0.0)
        for entry in range(X.starts[j], X.starts[j + 1]):
            out[X.rows[entry]] = X.values[entry]
    else:
        source = X.values[slab * X.n * X.row_step + j * X.column_step :]
        for i in range(X.n):
            out[i] = source[i * X.row_step]


@kernel
def centre(column: Vec, weights: Vec, total: float, anchor: int, out: OutVec) -> float:
    """Write ``column - mean`` to ``out``, which may be the column itself, and return the weighted mean.

    Row ``anchor`` has positive weight. Subtracting it first makes a constant column exactly 0.
    """
    origin = column[anchor]
    for i in range(weights.shape[0]):
        out[i] = column[i] - origin
    offset = dot(weights, out) / total
    for i in range(weights.shape[0]):
        out[i] -= offset
    return origin + offset


class Weighting(NamedTuple):
    """Each task's weights on the rows of its slab."""

    weights: Mat  # (tasks, n)
    totals: Vec
    counts: Ints  # rows with positive weight
    anchors: Ints  # the heaviest row
    tasks_per_slab: int


@kernel
def describe_sparse(X: Matrix, j: int, tasks: Weighting, means: OutMat, squares: OutMat) -> None:
    """Find a sparse column's mean and centred sum of squares in each task."""
    rows, values = X.rows[X.starts[j] : X.starts[j + 1]], X.values[X.starts[j] : X.starts[j + 1]]
    for task in range(means.shape[0]):
        weights = tasks.weights[task]
        origin, stored, count = 0.0, 0.0, 0
        for i in range(rows.shape[0]):
            stored += weights[rows[i]]
            count += weights[rows[i]] > 0.0
            if rows[i] == tasks.anchors[task]:
                origin = values[i]
        zeros = 0.0 if count == tasks.counts[task] else max(tasks.totals[task] - stored, 0.0)
        offset = -zeros * origin
        for i in range(rows.shape[0]):
            offset += weights[rows[i]] * (values[i] - origin)
        mean = origin + offset / tasks.totals[task]
        total = zeros * mean * mean
        for i in range(rows.shape[0]):
            total += weights[rows[i]] * (values[i] - mean) * (values[i] - mean)
        means[task, j], squares[task, j] = mean, total


@kernel
def describe_share(
    X: Matrix, tasks: Weighting, means: OutMat, squares: OutMat, scratch: OutCube, worker: int
) -> None:
    """Do one worker's share of ``describe``."""
    column, centred = scratch[worker, 0], scratch[worker, 1]
    for j in range(X.p * worker // scratch.shape[0], X.p * (worker + 1) // scratch.shape[0]):
        if X.starts.shape[0]:
            describe_sparse(X, j, tasks, means, squares)
            continue
        for task in range(means.shape[0]):
            if task % tasks.tasks_per_slab == 0:
                load_column(X, task // tasks.tasks_per_slab, j, column)
            weights = tasks.weights[task]
            means[task, j] = centre(column, weights, tasks.totals[task], tasks.anchors[task], centred)
            total = 0.0
            for i in range(X.n):
                total += weights[i] * centred[i] * centred[i]
            squares[task, j] = total


@parallel_kernel
def describe(X: Matrix, tasks: Weighting, means: OutMat, squares: OutMat, scratch: OutCube) -> None:
    """Find each task's weighted column means and centred sums of squares. ``scratch`` is (workers, 2, n)."""
    for worker in prange(scratch.shape[0]):
        describe_share(X, tasks, means, squares, scratch, worker)


@kernel
def square_share(values: Vec, sums: OutVec, part: int) -> None:
    """Do one part of ``sum_squares``."""
    share = values[values.shape[0] * part // sums.shape[0] : values.shape[0] * (part + 1) // sums.shape[0]]
    sums[part] = dot(share, share)


@parallel_kernel
def sum_squares(values: Vec, sums: OutVec) -> None:
    """Sum the squares of each of ``len(sums)`` equal parts of ``values``."""
    for part in prange(sums.shape[0]):
        square_share(values, sums, part)
