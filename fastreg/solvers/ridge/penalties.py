"""Penalties that follow from the spectrum: the default grid, and those that meet a bound."""

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.limits import Floats
from fastreg.fits import Fits
from fastreg.solvers.ridge.options import RidgeOptions
from fastreg.solvers.ridge.solve import assemble, must_iterate, solve_ridge
from fastreg.solvers.ridge.spectrum import Spectrum, full_spectrum

_NEWTON_STEPS = 200


def default_alphas(batch: Batch, options: RidgeOptions, count: int) -> Floats:
    """Give each task a descending grid, from a nearly constant model to nearly least squares.

    Most points are evenly spaced in log alpha around the eigenvalues, where the fit changes. A few at each
    end reach much further, for pure noise and for noise-free y.
    """
    positions = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
    if must_iterate(batch):  # of the spectrum only the mean is known, and tiny penalties converge slowly
        penalties = options.task_penalties(batch)
        traces = (batch.statistics.squares[:, : batch.p] / np.where(penalties > 0, penalties, np.inf)).sum(
            axis=1
        )
        return np.outer(
            np.where(traces > 0, traces, 1.0) / np.minimum(batch.counts, batch.p), 1e4 * 1e-7**positions
        )
    spectrum = full_spectrum(batch, options)
    used = spectrum.charged & (spectrum.values > 0)
    used[~used.any(axis=1)] = True
    logs = np.log(np.where(spectrum.values > 0, spectrum.values, 1.0))
    top, bottom = logs.max(axis=1, where=used, initial=-np.inf), logs.min(axis=1, where=used, initial=np.inf)
    # Moments alone can't resolve the tiniest penalties on dependent columns.
    last = 1e-5 if batch.data is None and (spectrum.rank < batch.p).any() else 1e-9
    knots = [0, 0.08, 0.92, 1]
    shares, margins = (
        np.interp(positions, knots, [0, 0, 1, 1]),
        np.interp(positions, knots, np.log([1e4, 30, 1e-3, last])),
    )
    return np.exp(top[:, None] + np.outer(bottom - top, shares) + margins)


def default_bounds(batch: Batch, options: RidgeOptions, count: int) -> Floats:
    """Give each task the squared norms of the models on its default grid of penalties."""
    spectrum = full_spectrum(batch, options)
    inverses = spectrum.inverses(default_alphas(batch, options, count))
    return np.einsum("tmr,tr->tm", inverses**2, _numerators(spectrum))


def solve_bounded(batch: Batch, bounds: Floats, options: RidgeOptions) -> Fits:
    """Minimise RSS subject to ``sum(factors * w**2) <= bound``, summed over the targets.

    Newton's method on the inverse of the norm, which is concave in alpha, rises to the root from alpha 0.
    """
    if options.positive:
        raise ValueError("positive=True can't be combined with bound: give alpha")
    spectrum = full_spectrum(batch, options)
    numerators, alphas = _numerators(spectrum), np.zeros(bounds.shape)
    for _ in range(_NEWTON_STEPS):
        inverses = spectrum.inverses(alphas)
        terms = inverses**2 * numerators[:, None]
        norms = terms.sum(axis=2)
        if not (tight := (norms > bounds * (1 + 1e-14)) & (bounds > 0)).any():
            break
        slopes = np.einsum("tmr,tmr->tm", terms, inverses)[tight]
        alphas[tight] += norms[tight] / slopes * (np.sqrt(norms[tight] / bounds[tight]) - 1)
    if batch.data is None and bounds.all():
        return solve_ridge(batch, alphas, options)  # which checks that the moments suffice
    alphas[(bounds == 0) & (norms > 0)] = np.inf
    return assemble(*spectrum.solve(alphas), spectrum.centres, alphas)


def _numerators(spectrum: Spectrum) -> Floats:
    """Give what each direction adds to the squared norm, times ``(value + alpha)**2``."""
    return spectrum.squares.sum(axis=1) * spectrum.values * spectrum.charged
