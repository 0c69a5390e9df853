"""Weighted column sums of a dense matrix about one of its rows, in one pass along its own order."""

from fastreg.kernels.columns import Matrix, Weighting
from fastreg.kernels.runtime.language import OutCube, OutVec, Vec, kernel, parallel_kernel, prange


@kernel
def add_row(row: Vec, origin: Vec, weight: float, sums: OutVec, squares: OutVec) -> None:
    """Add one row's part."""
    for j in range(sums.shape[0]):
        sums[j] += weight * (row[j] - origin[j])
        squares[j] += weight * (row[j] - origin[j]) * (row[j] - origin[j])


@kernel
def spread_tile(X: Matrix, tasks: Weighting, sums: OutCube, squares: OutCube, strips: int, job: int) -> None:
    """Do one task's band of rows in one strip of columns."""
    bands = sums.shape[1]
    task, band, strip = job // (bands * strips), job // strips % bands, job % strips
    top, left, right = X.n * band // bands, X.p * strip // strips, X.p * (strip + 1) // strips
    weights, anchor = tasks.weights[task, top : X.n * (band + 1) // bands], tasks.anchors[task]
    values = X.values[task // tasks.tasks_per_slab * X.n * X.row_step :]
    if X.row_step > 1:
        origin, own, own_squares = values[anchor * X.row_step + left :], sums[task, band], squares[task, band]
        for i in range(weights.shape[0]):
            if weights[i] > 0.0:
                row = values[(top + i) * X.row_step + left :]
                add_row(row, origin, weights[i], own[left:right], own_squares[left:right])
        return
    for j in range(left, right):
        column, start, total, square = (
            values[j * X.column_step + top :],
            values[j * X.column_step + anchor],
            0.0,
            0.0,
        )
        for i in range(weights.shape[0]):
            total += weights[i] * (column[i] - start)
            square += weights[i] * (column[i] - start) * (column[i] - start)
        sums[task, band, j], squares[task, band, j] = total, square


@parallel_kernel
def spread(X: Matrix, tasks: Weighting, sums: OutCube, squares: OutCube, strips: int) -> None:
    """Sum ``weight * d`` and ``weight * d^2``, where d is X less the task's anchor row.

    X is in C or F order. The outputs are (tasks, bands of rows, p), and zero to begin with.
    """
    for job in prange(sums.shape[0] * sums.shape[1] * strips):
        spread_tile(X, tasks, sums, squares, strips, job)
