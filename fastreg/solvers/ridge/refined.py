"""One ridge fit on many columns: a float32 factor, and refinement against the rows in float64.

The residual comes from the rows, so the answer is as accurate as that of a float64 Gram matrix.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from fastreg.design.batch import Batch
from fastreg.design.limits import Floats, reserve
from fastreg.design.products import matmul
from fastreg.kernels.rough_gram import add_rough_gram
from fastreg.solvers.ridge.equations import ROUND_WORK
from fastreg.solvers.ridge.options import RidgeOptions

_COLUMNS = 768  # with fewer, the passes of refinement cost more than float32 saves
_FAR = 16.0  # spreads from zero, past which a column can't be centred implicitly
_INVERSE_NORM = 2e4  # past this, rounding to float32 may be all that keeps the matrix from being singular
_BLOCK_ROWS = 512


def solve_refined(batch: Batch, alphas: Floats, options: RidgeOptions) -> tuple[Floats, Floats] | None:
    """Give the coefficients and the centre of ``[X y]``, or ``None`` where another route suits better."""
    data, p = batch.data, batch.p
    if data is None or data.sparse or batch.has_moments or options.need_df or alphas.size * batch.targets > 1:
        return None
    if not _COLUMNS <= p < batch.counts[0] or not alphas.all() or data.raw.dtype != np.float64:
        return None
    found, ridge = batch.statistics, alphas.item() * options.task_penalties(batch)[0]
    centre, offsets = found.means[0] * options.fit_intercept, found.weight * found.means[0, :p] ** 2
    diagonal = found.squares[0, :p] + ridge + offsets * (not options.fit_intercept)
    if not (offsets < _FAR**2 * diagonal).all():
        return None
    means, scales, weights = centre[:p], diagonal**-0.5, batch.weights[0]
    if (factor := _rough_factor(batch, np.array([means, scales]))) is None:
        return None
    y, coef, last = data.y[:, 0] - centre[p], np.zeros(p), np.inf
    while True:
        pulls = weights * (y - matmul(data.X, coef[:, None])[:, 0] + means @ coef if coef.any() else y)
        gradient = scales * (matmul(data.X.T, pulls[:, None])[:, 0] - means * pulls.sum() - ridge * coef)
        if not (largest := np.abs(gradient).max()):
            return coef, centre
        step = (
            blas.strsv(factor, blas.strsv(factor, gradient / largest, trans=1)).astype(np.float64) * largest
        )
        coef = coef + scales * step
        size = np.abs(step).max() / np.abs(coef / scales).max()
        if size <= 1e-12 or size * size <= 1e-15 * last < np.inf:  # or the next step would be only rounding
            return coef, centre
        if not size < 0.1 * last:
            return None
        last = size


def _rough_factor(batch: Batch, units: Floats) -> Any:
    """Factor the penalised Gram matrix, scaled to a unit diagonal, unless float32 is too coarse for it."""
    X, p, roots = batch.matrix, batch.p, np.sqrt(batch.weights[0])
    lanes = 2 if X.n < 16 * p else 8  # whatever the thread count, so that the bits don't depend on it
    reserve(lanes * p * (p + _BLOCK_ROWS) / 2, f"the products of {p} columns")
    grams, blocks = np.zeros((lanes, p, p), np.float32), np.empty((lanes, _BLOCK_ROWS, p), np.float32)
    step = max(4 * ROUND_WORK // (p * p), lanes * _BLOCK_ROWS // 4)
    for first in range(0, X.n, step):
        add_rough_gram(X, roots, units, first, min(first + step, X.n), np.empty((lanes, p)), blocks, grams)
    for other in grams[1:]:
        grams[0] += other
    np.fill_diagonal(grams[0], 1.0)
    factor, failed = lapack.spotrf(grams[0].T, clean=False, overwrite_a=True)
    return None if failed or not lapack.spocon(factor, 1.0)[0] * _INVERSE_NORM > 1 else factor
