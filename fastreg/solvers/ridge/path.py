"""``ridge_path``."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from fastreg.design.features import Coding
from fastreg.design.limits import check_count, check_numbers
from fastreg.design.moments import check_input
from fastreg.kernels.runtime.threads import use_threads
from fastreg.path import Path
from fastreg.solvers.ridge.options import check_options
from fastreg.solvers.ridge.penalties import default_alphas
from fastreg.solvers.ridge.solve import solve_ridge
from fastreg.solvers.ridge.spectrum import known_spectrum


def ridge_path(
    X: Any,
    y: Any = None,
    alphas: Any = 100,
    *,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    include: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> Path:
    """Minimise ``RSS + alpha * |w|^2`` for many penalties, from one decomposition.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, p), or Moments
    y : array of shape (n,) or (n, targets), left out with Moments
    alphas : int or array of shape (models,)
        The penalties, or how many to spread over the spectrum of X. 0 gives least squares of minimum norm.
    fit_intercept, standardize : bool
        With ``standardize`` the penalty is on the coefficients of columns scaled to unit variance.
    penalty_factor : array of shape (p,) or mapping from columns, optional
        Multiplies each squared coefficient in the penalty.
    include : column or list of columns, optional
        Columns that bear no penalty.
    sample_weight : array of shape (n,), optional
    n_jobs : int, optional

    Returns
    -------
    Path
        From the largest penalty to the smallest. ``df`` holds the effective degrees of freedom.

    Examples
    --------
    >>> import fastreg as fr
    >>> path = fr.ridge_path([[-1.0], [0.0], [1.0]], [0.0, 1.0, 4.0], alphas=[0.0, 2.0])
    >>> path.coefs.ravel().round(3), path.df.round(3)
    (array([1., 2.]), array([0.5, 1. ]))
    """
    with use_threads(n_jobs):
        batch = check_input(X, y, sample_weight, "numbers", Coding(True, penalty_factor, include))
        options = check_options(batch.features, fit_intercept, standardize, penalty_factor, include)
        if isinstance(alphas, Integral):
            grid = default_alphas(batch, options, check_count("alphas", alphas))
        else:
            grid = -np.sort(-check_numbers("alphas", alphas).ravel())[None]
        fits, spectrum = solve_ridge(batch, grid, options), known_spectrum(batch, options)
        if spectrum is not None and spectrum.dual:  # saves a pass over wide rows
            fits.details["rss"] = spectrum.rss(grid).sum(axis=2)
        return Path.from_fits(
            "ridge", fits, batch, fit_intercept, partial(solve_ridge, batch, options=options)
        )
