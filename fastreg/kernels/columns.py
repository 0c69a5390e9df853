"""Column access to dense and sparse matrices, weighted column statistics, and sums along rows."""

from typing import NamedTuple

import numpy as np

from fastreg.kernels.linalg import dot, fill
from fastreg.kernels.runtime.language import (
    Cube,
    Ints,
    Mat,
    OutMat,
    OutVec,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)

STRIP = 512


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
def describe_column(X: Matrix, j: int, tasks: Weighting, means: OutMat, squares: OutMat) -> None:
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
        total, drift = zeros * mean * mean, -zeros * mean  # the drift undoes the rounding of the mean
        for i in range(rows.shape[0]):
            drift += weights[rows[i]] * (values[i] - mean)
            total += weights[rows[i]] * (values[i] - mean) * (values[i] - mean)
        means[task, j], squares[task, j] = mean, max(total - drift * drift / tasks.totals[task], 0.0)


@kernel
def describe_strip(X: Matrix, start: int, tasks: Weighting, means: OutMat, squares: OutMat) -> None:
    """Do the columns from ``start`` on that make one task of ``describe_sparse``."""
    for j in range(start, min(start + STRIP, X.p)):
        describe_column(X, j, tasks, means, squares)


@parallel_kernel
def describe_sparse(X: Matrix, tasks: Weighting, means: OutMat, squares: OutMat) -> None:
    """Find each task's weighted column means and centred sums of squares."""
    for strip in prange((X.p + STRIP - 1) // STRIP):
        describe_strip(X, strip * STRIP, tasks, means, squares)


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


@kernel
def score_run(X: Matrix, owners: Ints, coefs: Cube, intercepts: Mat, first: int, out: OutMat) -> None:
    """Do ``STRIP`` rows of ``score_by_owner``."""
    for i in range(first, min(first + STRIP, X.n)):
        row = X.values[i * X.row_step :]
        for k in range(out.shape[1] if owners[i] >= 0 else 0):
            coef, total = coefs[owners[i], k], intercepts[owners[i], k]
            for j in range(X.p):
                total += coef[j] * row[np.uint64(j * X.column_step)]
            out[i, k] = total


@parallel_kernel
def score_by_owner(X: Matrix, owners: Ints, coefs: Cube, intercepts: Mat, out: OutMat) -> None:
    """Score each dense row with the model that owns it, if any. ``coefs`` is (models, outputs, p)."""
    for run in prange((X.n + STRIP - 1) // STRIP):
        score_run(X, owners, coefs, intercepts, run * STRIP, out)
