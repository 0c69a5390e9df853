"""Subset searches on a batch: the best of each size, or the one best by a penalty or a criterion."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastreg.criteria import EXACT
from fastreg.design.batch import Batch
from fastreg.design.limits import Floats, Indices
from fastreg.fits import Fits, concatenate
from fastreg.kernels.stepwise import Models
from fastreg.kernels.subset_search import Goals
from fastreg.solvers.subset.exhaustive import Proof, require_hope
from fastreg.solvers.subset.greedy import refit, step_through
from fastreg.solvers.subset.options import Layout, SubsetOptions
from fastreg.solvers.subset.roots import Scaled, reciprocal, scale_tasks
from fastreg.solvers.subset.scoring import Scoring
from fastreg.solvers.subset.wide import step_wide

_FEW_GROUPS = 24  # with so few, branch and bound finds the best subsets sooner than exchanges do


def solve_sizes(batch: Batch, layout: Layout, sizes: Indices, options: SubsetOptions) -> Fits:
    """Find a subset of each of the ascending ``sizes``, for every task.

    The details are "size", "rss", "optimal", "bound" (on the best RSS of the size) and "subset" (a flag for
    each column). With ``n_best``, each size has so many models, of infinite RSS where there are no more.
    """
    kept, last = _narrow(batch, layout, options), int(sizes[-1])
    if layout.is_wide(batch, options):
        fits = _solve_wide(kept, layout, last, options).take(np.repeat(sizes - layout.first, options.n_best))
        fits.details["rss"].reshape(batch.tasks, -1, options.n_best)[:, :, 1:] = np.inf
        return _spread(fits, layout, batch.p)
    require_hope(int(batch.counts.min()), layout, last, options)
    scaled = scale_tasks(kept, layout.starts, options.fit_intercept)
    seeds = step_through(scaled.roots, layout, _heuristic(layout, options), last, options.deadline)
    if not options.proves:
        fits = _greedy_fits(scaled, layout, seeds, options)
        return _spread(
            fits if len(sizes) == fits.df.shape[1] else fits.take(sizes - layout.first), layout, batch.p
        )
    shifts = np.full((batch.tasks, last + 1), np.inf)
    shifts[:, sizes] = 0.0
    floors, weights = scaled.roots.noise[:, -1].copy(), np.ones(layout.groups, np.int64)
    proof = Proof(
        scaled,
        layout,
        Goals(np.ones_like(shifts), shifts, floors, weights, False, last),
        seeds,
        options.n_best,
    )
    proof.run(options)
    models = refit(
        scaled.roots, layout, proof.books.members[:, sizes].reshape(batch.tasks, -1, layout.groups)
    )
    models.rss[proof.books.rss[:, sizes].reshape(batch.tasks, -1) == np.inf] = np.inf
    slots = np.repeat(sizes, options.n_best)
    return _spread(
        _fits(scaled, layout, models, ~proof.open[:, slots], proof.lower_bounds()[:, slots]), layout, batch.p
    )


def solve_best(batch: Batch, layout: Layout, max_size: Any, scoring: Scoring, options: SubsetOptions) -> Fits:
    """Find each task's best subset by ``scoring``. "optimal" refers to the score."""
    last = layout.last_size(layout.groups if max_size is None else max_size, batch, options)
    if scoring.criteria is not None:  # one size past the limit shows whether the criterion is still falling
        trusted = max(criterion.max_df for criterion in {*scoring.criteria})
        last = int(max(min(last, trusted + 1), layout.first))
    if not options.proves or scoring.choices > 1 or layout.is_wide(batch, options):
        tried = min(layout.last_size(max_size, batch, options), last)
        while True:
            sizes = np.arange(layout.first, tried + 1)
            fits = solve_sizes(batch, layout, sizes, options)
            rss, proven = fits.details["rss"], fits.details["optimal"].all(axis=1, keepdims=True)
            chosen = fits.take(scoring.choose(rss, fits.df, sizes, rss[:, 0]))
            chosen.details["optimal"][:] = proven & (tried == last)
            if tried == last or not layout.is_crowded(chosen.details["size"].max(), tried):
                return chosen
            tried = min(2 * tried, last)
    kept = _narrow(batch, layout, options)
    scaled = scale_tasks(kept, layout.starts, options.fit_intercept)
    seeds = step_through(scaled.roots, layout, _heuristic(layout, options), last, options.deadline)
    weights = np.ones(layout.groups, np.int64) if scoring.criteria is None else layout.widths
    totals, slots = scaled.lengths[:, -1] ** 2, np.arange(np.sort(weights)[::-1][:last].sum() + 1)
    scales, shifts = scoring.linear(len(slots), totals)
    shifts[:, : layout.forced @ weights] = np.inf
    floors = np.maximum(scaled.roots.noise[:, -1], EXACT)
    proof = Proof(scaled, layout, Goals(scales, shifts, floors, weights, True, last), seeds, 1)
    proof.run(options)
    rss = proof.books.rss[:, :, 0]
    best = scoring.choose(rss * np.where(totals > 0, totals, 1.0)[:, None], slots, slots, totals)
    models = refit(scaled.roots, layout, proof.books.members[np.arange(batch.tasks), best[:, 0]])
    proven = proof.open.sum(axis=1, keepdims=True) == 0
    return _spread(_fits(scaled, layout, models, proven, scaled.full_rss[:, None]), layout, batch.p)


def _narrow(batch: Batch, layout: Layout, options: SubsetOptions) -> Batch:
    if options.method == "backward" and (n := batch.counts.min()) - options.fit_intercept < len(
        layout.columns
    ):
        raise ValueError(
            f"method='backward' starts from all {len(layout.columns)} columns, and n_samples={n} can't fit "
            "so many: use 'forward' or 'swap'"
        )
    return layout.restrict(batch)


def _heuristic(layout: Layout, options: SubsetOptions) -> str:
    if not options.proves:
        return options.method
    return "forward" if layout.groups <= _FEW_GROUPS else "swap"


def _solve_wide(batch: Batch, layout: Layout, last: int, options: SubsetOptions) -> Fits:
    """Search one task at a time, and refit its subsets from a root of just the columns that they use."""
    parts, method = [], "forward" if options.method == "forward" else "swap"
    for task in range(batch.tasks):
        own = batch if batch.tasks == 1 else batch.task(task)
        members = step_wide(own, layout, method, last, options.fit_intercept)
        used = members.max(axis=0) > 0
        used[0] |= not used.any()
        columns = np.flatnonzero(used[layout.owners])
        few = Layout.from_labels(columns, layout.owners[columns], layout.forced)
        scaled = scale_tasks(few.restrict(own), few.starts, options.fit_intercept)
        models = refit(scaled.roots, few, members[None, :, used])
        proven = _trivial(scaled, layout, models, method)
        parts.append(_spread(_fits(scaled, few, models, proven, np.zeros((1, 1))), few, batch.p))
    return concatenate(parts, batch.p, axis=0)


def _greedy_fits(scaled: Scaled, layout: Layout, models: Models, options: SubsetOptions) -> Fits:
    return _fits(
        scaled, layout, models, _trivial(scaled, layout, models, options.method), scaled.full_rss[:, None]
    )


def _trivial(scaled: Scaled, layout: Layout, models: Models, method: str) -> NDArray[np.bool_]:
    """Flag what a stepwise search proves: its first step tries every subset, and 0 can't be beaten."""
    sizes = layout.first + np.arange(models.rss.shape[1])
    ends = (sizes <= layout.first + (method != "backward")) | (
        sizes >= layout.groups - (method == "backward")
    )
    return ends | (models.rss <= scaled.roots.noise[:, -1:])


def _fits(scaled: Scaled, layout: Layout, models: Models, proven: NDArray[np.bool_], bounds: Floats) -> Fits:
    """Put models in the caller's units, over the layout's columns."""
    lengths, centres = scaled.lengths, scaled.centres
    coefs = models.coefs * (reciprocal(lengths[:, :-1]) * lengths[:, -1:])[:, None]
    intercepts = centres[:, None, -1:] - coefs @ centres[:, :-1, None]
    totals, optimal = lengths[:, -1:] ** 2, proven & scaled.trusted[:, None]
    rss = np.where(models.rss > scaled.roots.noise[:, -1:], models.rss, 0.0)
    bounds = np.where(optimal, rss, np.minimum(bounds * scaled.trusted[:, None], rss))
    subset = models.members.view(bool)
    details = {
        "size": subset.sum(axis=2),
        "rss": np.multiply(rss, totals, out=rss, where=rss < np.inf),
        "optimal": optimal,
        "bound": np.multiply(bounds, totals, out=bounds, where=bounds < np.inf),
        "subset": subset if layout.groups == len(layout.columns) else subset[:, :, layout.owners],
    }
    return Fits(coefs[:, :, None], intercepts, models.ranks.astype(np.float64), details)


def _spread(fits: Fits, layout: Layout, p: int) -> Fits:
    """Turn fits over a layout's columns into fits over the p columns that it was drawn from."""
    if layout.is_whole(p):
        return fits
    columns = layout.columns if fits.columns is None else layout.columns[fits.columns]
    order, subset = np.argsort(columns), np.zeros((*fits.df.shape, p), bool)
    subset[:, :, layout.columns] = fits.details["subset"]
    return replace(
        fits, coefs=fits.coefs[..., order], columns=columns[order], details=fits.details | {"subset": subset}
    )
