"""Solve a lasso problem at any penalties, by the route that suits its shape."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.design.limits import Floats, Indices
from fastreg.fits import Fits, concatenate
from fastreg.solvers.convergence import warn_unconverged
from fastreg.solvers.lasso.gram import solve_on_moments
from fastreg.solvers.lasso.iterative import solve_iteratively
from fastreg.solvers.lasso.problem import Problem, Solved
from fastreg.solvers.lasso.wide import TooManyColumns, solve_wide
from fastreg.solvers.ridge import RidgeOptions, solve_ridge

_LONGEST_STEP = np.log(2.0)  # between penalties; a longer one passes through others on the way
_FEW_COLUMNS = 64  # so few are solved as quickly in one step
_SPARSE_ROWS = 1500  # with more, sparse products cost less than dense factors


def solve_lasso(problem: Problem, alphas: Floats, relax: Floats | None = None) -> Fits:
    """Fit each task at its penalties, (tasks, models), in any order.

    ``relax`` has the same shape, and gives the weight of the least-squares refit in each model.
    """
    options, relax = problem.options, relax if relax is not None and relax.any() else None
    if relax is not None and options.positive:
        raise ValueError(
            "relax can't be combined with positive=True: the refit may have negative coefficients"
        )
    quadratic = options.l1_ratio == 0 or not options.factors.any()
    if options.positive or (not quadratic and alphas.any(axis=0).all()):
        return _solve_sparse(problem, alphas, relax)
    smooth = (alphas == 0).all(axis=0) | quadratic
    parts = [_solve_smooth(problem, alphas[:, smooth], None if relax is None else relax[:, smooth])]
    if not smooth.all():
        parts.append(_solve_sparse(problem, alphas[:, ~smooth], None if relax is None else relax[:, ~smooth]))
    return concatenate(parts, problem.batch.p).take(np.argsort(np.argsort(~smooth, kind="stable")))


def _solve_smooth(problem: Problem, alphas: Floats, relax: Floats | None) -> Fits:
    """Without an l1 term the answer is ridge or least squares, whose direct solution leaves no gap."""
    batch, options = problem.batch, problem.options
    ridge = RidgeOptions(options.fit_intercept, options.standardize, options.factors)
    fits = solve_ridge(batch, alphas * batch.response.weight[:, None] * (1 - options.l1_ratio), ridge)
    if relax is not None:
        plain = solve_ridge(batch, np.zeros((batch.tasks, 1)), ridge)
        coefs = fits.dense(batch.p) + relax[..., None, None] * (plain.dense(batch.p) - fits.dense(batch.p))
        intercepts = fits.intercepts + relax[..., None] * (plain.intercepts - fits.intercepts)
        fits = Fits(coefs, intercepts, fits.df)
    return replace(
        fits, details=_details(problem, alphas, np.zeros(alphas.shape), np.ones(alphas.shape, np.int64))
    )


def _details(problem: Problem, alphas: Floats, gaps: Floats, rounds: Indices) -> dict[str, Any]:
    relative, absolute = gaps / problem.units[:, None], gaps / problem.batch.response.weight[:, None]
    return {"alpha": alphas, "gap": relative, "dual_gap": absolute, "rounds": rounds}


def _solve_sparse(problem: Problem, alphas: Floats, relax: Floats | None) -> Fits:
    ladder, places = _ladder(problem, alphas)
    solved = _route(
        problem, ladder, np.arange(ladder.shape[1]) if places is None else places, relax is not None
    )

    def asked(array: Any) -> Any:
        return array if places is None else array[np.arange(len(array))[:, None], places]

    coefs, details = asked(solved.coefs), _details(problem, alphas, asked(solved.gaps), asked(solved.rounds))
    df = (coefs != 0).sum(axis=2, dtype=np.float64)
    if relax is None and solved.rss is not None and not (solved.rss < 1e-5 * problem.energies[:, None]).any():
        details["rss"] = asked(solved.rss)
    if relax is not None:
        coefs = coefs + relax[..., None] * (asked(_refits(problem, solved, places)) - coefs)
    intercepts = problem.y_means[:, None, None] - coefs @ solved.means[:, :, None]
    gaps = details["gap"]
    if (gaps > max(problem.options.tol, 1e-12)).any():
        remedy = "raise max_iter"
        if details["rounds"].max() < problem.options.max_iter:
            remedy = "the columns are too nearly dependent for so small an alpha"
        warn_unconverged(f"the lasso stopped at a duality gap of {np.nanmax(gaps):.1e}, above tol: {remedy}")
    return Fits(coefs[:, :, None], intercepts, df, details, solved.columns)


def _route(problem: Problem, alphas: Floats, wanted: Indices, refit: bool) -> Solved:
    options, data = problem.options, problem.batch.data
    if problem.on_moments:
        return solve_on_moments(problem, alphas, refit and options.l1_ratio == 1 and options.solver == "auto")
    assert data is not None
    scannable = options.l1_ratio > 0 and alphas.min() > 0
    if options.solver == "auto" and scannable and not (data.sparse and len(data.y) > _SPARSE_ROWS):
        try:
            return solve_wide(problem, alphas, wanted, refit and options.l1_ratio == 1)
        except TooManyColumns:
            pass
    return solve_iteratively(problem, alphas, wanted)


def _ladder(problem: Problem, alphas: Floats) -> tuple[Floats, Indices | None]:
    """Sort the penalties, drop repeats and fill long steps. Say where each went, unless nothing moved."""
    descending = alphas.shape[1] == 1 or (alphas[:, 1:] < alphas[:, :-1]).all()
    if descending and problem.on_moments and problem.batch.p <= _FEW_COLUMNS:
        return np.ascontiguousarray(alphas), None
    largest = problem.largest_alphas
    above = np.minimum(np.column_stack([largest, alphas[:, :-1]]), largest[:, None])
    if descending and (above <= 2 * alphas).all():
        return np.ascontiguousarray(alphas), None
    order = np.argsort(-alphas, axis=1, kind="stable")
    alphas = np.take_along_axis(alphas, order, axis=1)
    logs = np.log(np.clip(alphas, 1e-14 * largest[:, None], largest[:, None]))
    above = np.column_stack([np.log(largest), logs[:, :-1]])
    counts = np.maximum(np.ceil((above - logs).max(axis=0) / _LONGEST_STEP).astype(np.int64), 1)
    counts[1:] *= (alphas[:, 1:] != alphas[:, :-1]).any(axis=0)
    ends, source = counts.cumsum() - 1, np.repeat(np.arange(len(counts)), counts)
    remaining = (ends[source] - np.arange(len(source))) / counts[source]
    steps = np.exp(logs[:, source] + remaining * (above - logs)[:, source])
    ladder = np.where(remaining > 0, np.maximum(steps, alphas[:, source]), alphas[:, source])
    return np.ascontiguousarray(ladder), ends[np.argsort(order, axis=1)]


def _refits(problem: Problem, solved: Solved, places: Indices | None) -> Floats:
    """Give least squares on each model's support, by the rank-revealing solver where the route has none."""
    batch, coefs = problem.batch, solved.coefs
    refits = np.full(coefs.shape, np.nan) if solved.refits is None else solved.refits
    missing: Any = np.isnan(refits).any(axis=2)
    if places is not None:
        missing &= np.isin(np.arange(coefs.shape[1]), places)
    columns = np.arange(batch.p) if solved.columns is None else solved.columns
    options = RidgeOptions(problem.options.fit_intercept, problem.options.standardize)
    for task in np.flatnonzero(missing.any(axis=1)).tolist():
        own, found = batch.task(task), {}
        for model in np.flatnonzero(missing[task]):
            support = np.flatnonzero(coefs[task, model])
            if len(support) and support.tobytes() not in found:
                fits = solve_ridge(own.with_columns(columns[support]), np.zeros((1, 1)), options)
                found[support.tobytes()] = fits.dense(len(support))[0, 0, 0]
            refits[task, model] = 0.0
            refits[task, model, support] = found.get(support.tobytes(), 0.0)
    return refits
