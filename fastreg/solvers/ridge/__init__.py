"""Ridge regression and least squares."""

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.factor import factorise
from fastreg.design.limits import Floats
from fastreg.fits import Fits
from fastreg.solvers.ridge.careful import diagonalise
from fastreg.solvers.ridge.options import RidgeOptions

__all__ = ["RidgeOptions", "solve_ridge"]


def solve_ridge(batch: Batch, alphas: Floats, options: RidgeOptions) -> Fits:
    """Minimise ``RSS + alpha * sum(factors * w**2)`` for each of ``alphas``, (tasks, models)."""
    p = batch.p
    coefs, df = np.empty((*alphas.shape, batch.targets, p)), np.empty(alphas.shape)
    intercepts = np.empty(coefs.shape[:3])
    for task in range(batch.tasks):
        factor = factorise(batch, task, options.fit_intercept)
        scales = batch.statistics.scales[task, :p] if options.standardize else 1.0
        axes = diagonalise(factor, options.penalties(p) * scales**2)
        kept = axes.values / (
            axes.values + alphas[task, :, None] * (np.arange(len(axes.values)) >= axes.free)
        )
        coefs[task] = (kept[:, None] * axes.loads / np.sqrt(axes.values)) @ axes.vectors
        intercepts[task], df[task] = factor.centre[p:] - coefs[task] @ factor.centre[:p], kept.sum(axis=1)
    return Fits(coefs, intercepts, df, {"alpha": alphas})
