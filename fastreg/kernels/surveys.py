"""Sweeps over all the columns of wide data, which let Newton's method work on a few."""

from fastreg.kernels.blas import PLAIN, TRANSPOSED, UPPER, dsyrk
from fastreg.kernels.columns import Matrix
from fastreg.kernels.runtime.language import (
    Cube,
    Mat,
    OutCube,
    OutMat,
    OutVec,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)


@kernel
def strip_gram(X: Matrix, out: OutCube, strip: int) -> None:
    """Do one strip of ``row_grams``."""
    left, right = X.p * strip // len(out), X.p * (strip + 1) // len(out)
    form, lead = TRANSPOSED if X.column_step == 1 else PLAIN, max(X.row_step, X.column_step)
    dsyrk(UPPER, form, X.n, right - left, 1.0, X.values[left * X.column_step :], lead, 0.0, out[strip], X.n)


@parallel_kernel
def row_grams(X: Matrix, out: OutCube) -> None:
    """Write the lower triangle of ``X @ X.T`` for each of ``len(out)`` strips of columns."""
    for strip in prange(len(out)):
        strip_gram(X, out, strip)


@kernel
def review_task(
    products: Mat, totals: Vec, levels: Vec, centres: Vec, inverses: Vec, scores: OutVec, violators: OutVec
) -> None:
    """Do one task of ``review``."""
    for row in range(len(products)):
        own, total, inverse, count = products[row], totals[row], 1.0 / levels[row], 0
        for j in range(len(scores)):
            score = abs(own[j] - centres[j] * total) * inverses[j] * inverse
            scores[j] = max(scores[j], score)
            count += score > 1.0
        violators[row] = count


@parallel_kernel
def review(
    products: Cube, totals: Mat, levels: Mat, centres: Mat, inverses: Mat, scores: OutMat, violators: OutMat
) -> None:
    """Compare gradients with l1 penalties. A score over 1 marks a coefficient that should leave zero.

    ``products``, (tasks, rows, p), holds slopes times X, and ``totals`` the sums of those slopes. A row's
    threshold for column j is ``levels[row] / inverses[j]``. Each column keeps its highest score.
    """
    for t in prange(len(products)):
        review_task(products[t], totals[t], levels[t], centres[t], inverses[t], scores[t], violators[t])
