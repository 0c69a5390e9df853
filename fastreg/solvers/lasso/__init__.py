"""The lasso and the elastic net."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.features import Coding
from fastreg.design.limits import Floats, check_count, check_number, check_numbers
from fastreg.design.moments import check_input
from fastreg.fits import Fits
from fastreg.kernels.runtime.threads import use_threads
from fastreg.path import Path
from fastreg.solvers.lasso.problem import UNLIMITED, LassoOptions, Problem
from fastreg.solvers.lasso.routes import solve_lasso


def lasso_path(
    X: Any,
    y: Any = None,
    *,
    alphas: Any = 100,
    l1_ratio: float = 1.0,
    eps: float = 1e-3,
    fit_intercept: bool = True,
    standardize: bool = False,
    sample_weight: Any = None,
    penalty_factor: Any = None,
    include: Any = None,
    positive: bool = False,
    max_size: int | None = None,
    relax: float = 0.0,
    solver: str = "auto",
    tol: float = 1e-9,
    max_iter: int | None = None,
    n_jobs: int | None = None,
) -> Path:
    """Solve the lasso or the elastic net exactly along a path of penalties.

    Each model minimises ``RSS/(2n) + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, p), or Moments
    y : array of shape (n,), left out with Moments
    alphas : int or array
        The penalties, or how many to space geometrically from the one at which the first column enters
        down to ``eps`` times that. The path holds them in descending order.
    l1_ratio : float in [0, 1]
    eps : float in (0, 1)
    fit_intercept : bool
        The intercept is never penalised.
    standardize : bool
        Penalise the coefficients of columns scaled to unit variance. They come back in X's own units.
    sample_weight : array of shape (n,), optional
        An integer weight equals repeating the row.
    penalty_factor : array of shape (p,), or mapping from column to factor, optional
        Multiplies each column's penalty. 0 leaves a column unpenalised.
    include : column name or index, or a list of them, optional
        Columns that are always in the model and never shrunk.
    positive : bool
        Allow no negative coefficient.
    max_size : int, optional
        End the path before the first model with more non-zero coefficients.
    relax : float in [0, 1]
        Blend each model with least squares on its columns: 0 is the lasso, and 1 the refit. The gaps
        are those of the lasso.
    solver : "auto" or "descent"
        "descent" is coordinate descent alone, which stops at ``tol``.
    tol : float
        The largest duality gap allowed, over the variance of y. Wherever the active columns can be factored,
        "auto" goes on to rounding error.
    max_iter : int, optional
        The most rounds at one penalty, by default 10,000. Stopping above ``tol`` gives a warning.
    n_jobs : int, optional
        Threads. The default is every core that the process may use.

    Returns
    -------
    Path

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> path = fr.lasso_path(*load_diabetes(return_X_y=True))
    >>> path.coefs.shape, bool(path.gaps.max() < 1e-12)
    ((100, 10), True)
    >>> path.at(alpha=1.0).support
    array([2, 3, 8])
    """
    with use_threads(n_jobs):
        batch = check_input(X, y, sample_weight, coding=Coding(True, penalty_factor, include))
        options = LassoOptions.check(
            batch.features, penalty_factor, include, l1_ratio=l1_ratio, fit_intercept=fit_intercept,
            standardize=standardize, positive=positive, max_size=max_size, solver=solver, tol=tol,
            max_iter=max_iter,
        )  # fmt: skip
        relax = check_number("relax", relax, 0, 1)
        automatic = isinstance(alphas, int | np.integer)
        given = None if automatic else np.sort(check_numbers("alphas", alphas).ravel())[None, ::-1]
        problem = Problem(batch, options, check_count("alphas", alphas) if given is None else given.size)
        grid = geometric_grid(problem.largest_alphas, eps, alphas) if given is None else given

        def solve(grid: Floats, problem: Problem = problem) -> Fits:
            return solve_lasso(problem, grid, np.full(grid.shape, relax) if relax else None)

        fits = solve(grid)
        if max_size is not None:
            fits = fits.take(np.arange(models_within(fits, max_size)[0]))
        name = "relaxed " * bool(relax) + ("lasso" if l1_ratio == 1 else "elastic net")
        return Path.from_fits(
            name, fits, batch, fit_intercept, lambda grid: solve(grid, _unlimited(batch, options))
        )


def geometric_grid(largest: Floats, eps: Any, count: int) -> Floats:
    """Space ``count`` penalties for each task from its largest down to ``eps`` times that, (tasks, count)."""
    ratios = eps if isinstance(eps, np.ndarray) else check_number("eps", eps, 0, 1, strict=True)
    return largest[:, None] * ratios ** (np.arange(count) / max(count - 1, 1))


def models_within(fits: Fits, max_size: int) -> Any:
    """Count each task's models before the first with more than ``max_size`` non-zero coefficients."""
    counts = np.logical_and.accumulate(fits.df <= max_size, axis=1).sum(axis=1)
    if not counts.all():
        raise ValueError(
            f"even the strongest penalty leaves more than max_size={max_size} columns in the model"
        )
    return counts


def _unlimited(batch: Batch, options: LassoOptions) -> Problem:
    return Problem(batch, replace(options, max_size=UNLIMITED), 1)
