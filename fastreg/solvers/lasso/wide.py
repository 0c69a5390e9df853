"""The lasso on wide data, with the Gram matrix of a working set alone.

Each round solves the next several penalties exactly on the working set. One product of their residuals with
X then proves them optimal, or finds the violators, and forecasts which columns the next round will need.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg.design.limits import Floats, Indices, reserve
from fastreg.kernels.columns import Weighting
from fastreg.kernels.lasso import AGAIN, L1, L2, ONWARD, ActiveSets, Quadratics, Solutions, follow_paths
from fastreg.kernels.runtime.threads import use_threads
from fastreg.kernels.scan import choose_columns
from fastreg.kernels.working_set import WorkingSets, find_residuals, gather, grow_grams
from fastreg.progress import Progress
from fastreg.solvers.lasso.gram import empty_sets, empty_solutions, padded
from fastreg.solvers.lasso.problem import LARGEST_GRAM, Problem, Solved
from fastreg.solvers.lasso.screen import screen_of

# A round takes the penalty down by a factor. Long rounds save passes over X, and short ones forecast better.
_LONG_STRIDE, _SHORT_STRIDE = np.log(0.5), np.log(0.78)
_NEAR = 0.97  # the score from which a column is worth holding
_TINY = 2**16  # entries of X, over all tasks, below which a round costs more in Python than in its kernels
_MEMORY = 2**27  # floats for the working sets of the tasks that are solved together


class TooManyColumns(Exception):
    """A working set has outgrown what can be factored."""


def solve_wide(problem: Problem, alphas: Floats, wanted: Indices, refit: bool) -> Solved:
    """Solve each task at its descending penalties. Only the ``wanted`` ones need be exact."""
    found: list[Solved] = []
    for tasks in _pieces(problem):
        found += _Rounds(problem, tasks, alphas[tasks], refit).run(wanted)
    columns = np.unique(np.concatenate([own.columns for own in found if own.columns is not None]))
    coefs, means = np.zeros((1 + refit, *alphas.shape, len(columns))), np.zeros((len(found), len(columns)))
    for task, own in enumerate(found):
        places = np.searchsorted(columns, np.asarray(own.columns))
        means[task, places], coefs[0, task][:, places] = own.means, own.coefs
        if own.refits is not None:
            coefs[1, task][:, places] = own.refits
    gaps, rounds, rss = (
        np.array([getattr(own, name) for own in found]) for name in ("gaps", "rounds", "rss")
    )
    return Solved(coefs[0], columns, means, gaps, rounds, rss, coefs[1] if refit else None)


def _pieces(problem: Problem) -> Iterator[slice]:
    """Divide the tasks into pieces that fit in memory. Each holds whole slabs, or lies within one."""
    batch, n = problem.batch, problem.batch.matrix.n
    per_slab, expected = batch.tasks // batch.slabs, min(batch.p, 2 * n + 64, LARGEST_GRAM)
    size = max(_MEMORY // (expected * (n + 2 * expected)) // 2 * 2, 2)
    run, size = (batch.tasks, size - size % per_slab) if size >= per_slab else (per_slab, size)
    for first in range(0, batch.tasks, run):
        for start in range(first, first + run, size):
            yield slice(start, min(start + size, first + run))


class _Rounds:
    """The working sets and solutions of some of a problem's tasks."""

    sets: WorkingSets
    states: ActiveSets
    out: Solutions

    def __init__(self, problem: Problem, tasks: slice, alphas: Floats, refit: bool) -> None:
        batch, count = problem.batch, len(alphas)
        self.problem, self.tasks, self.alphas, self.refit = problem, tasks, alphas, refit
        self.X, self.rules, self.l1 = batch.matrix, problem.options.rules, problem.l1[tasks]
        weights, totals, counts, anchors, per_slab = batch.weighting
        self.weighting = Weighting(weights[tasks], totals[tasks], counts[tasks], anchors[tasks], per_slab)
        self.slabs = np.arange(batch.tasks)[tasks] // per_slab
        self.screen = screen_of(batch, problem.options.fit_intercept)
        self.inverses = np.divide(
            1 / self.screen.scales, self.l1, out=np.zeros_like(self.l1), where=self.l1 > 0
        )
        self.done, self.sizes = np.zeros((2, count), np.int64)
        self.parts = 4 if count < 4 and self.X.n >= 128 else 1
        self.depths = -np.log(np.minimum(alphas, problem.largest_alphas[tasks, None])).mean(axis=0)
        self._allocate(min(self.X.p, 2 * self.X.n + 192 if self.X.n <= 1024 else 512))

    def run(self, wanted: Indices) -> list[Solved]:
        """Give each task's solutions, over the columns that it used."""
        (count, models), problem = self.alphas.shape, self.problem
        matters, spans, ends = np.zeros(models, bool), np.zeros((count, 3), np.int64), np.full(count, models)
        matters[wanted] = True
        horizon, free = self._horizon_after(0), np.flatnonzero(self.l1[0] == 0)
        scores = problem.pulls[self.tasks] / (problem.options.l1_ratio * self.alphas[:, horizon - 1, None])
        if len(free):
            self._add(np.full(count, len(free)), np.tile(free, count))
        self._add(*self._choose(scores, True))
        with Progress(models, "lasso") as progress:
            while (spans[:, 0] < ends).any():
                spans[:, 1] = np.minimum(ends, horizon)
                sets, following = self.sets, self._horizon_after(horizon)
                quadratics = Quadratics(sets.grams, sets.vectors, problem.energies[self.tasks], self.sizes)
                with use_threads(count):  # waking a thread that has nothing to do takes time
                    follow_paths(quadratics, self.states, self.rules, self.out, spans)
                wrong = self._scan(spans, self.alphas[:, following - 1].copy(), scores) & matters
                again = wrong.any(axis=1)
                ends = np.where(~again & (self.states.orders[:, 0] > self.rules.max_size), spans[:, 1], ends)
                spans[:, 0] = np.where(again, wrong.argmax(axis=1), spans[:, 1])
                spans[:, 2] = np.where(again, AGAIN, ONWARD)
                self._add(*self._choose(scores, spans[:, 0] < ends))
                progress.advance(following - horizon)
                horizon = following
        self.out.gaps[np.arange(models) >= ends[:, None]] = np.nan
        return [self._solved(task) for task in range(count)]

    @property
    def _heavy(self) -> bool:
        """Whether the working sets cost more than a pass over X, so that rounds should be cautious."""
        largest = int(self.sizes.max())
        # However many small ones there are, each stays in the cache.
        if largest * largest * (self.X.n + largest) < 2**23:
            return False
        return bool(self.sizes @ self.sizes * (self.X.n + largest) > len(self.X.values) // 2 + 2**24)

    def _horizon_after(self, horizon: int) -> int:
        """Choose where the next round ends."""
        stride = _SHORT_STRIDE if self._heavy else _LONG_STRIDE
        if self.l1.size * self.X.n < _TINY:
            stride *= 2
        depth = self.depths[max(horizon - 1, 0)] - stride
        reached, last = max(int(self.depths.searchsorted(depth, "right")), horizon + 1), len(self.depths)
        return last if last - reached <= (reached - horizon) // 3 else min(reached, horizon + 40)

    def _allocate(self, capacity: int) -> None:
        """Make room for so many columns a task, keeping what is held."""
        count, n, problem = len(self.sizes), self.X.n, self.problem
        reserve(count * capacity * (n + capacity), f"working sets of {capacity} columns")
        roots = np.sqrt(self.weighting.weights)
        sets = WorkingSets(
            columns=np.empty((count, capacity), np.int64),
            values=np.empty((count, capacity, n)),
            means=np.empty((count, capacity)),
            grams=np.empty((count, capacity, padded(capacity))),
            vectors=np.zeros((count, 4, capacity)),
            done=self.done,
            sizes=self.sizes,
            roots=roots,
            responses=problem.responses[self.tasks] * roots,
            slabs=self.slabs,
            centred=problem.options.fit_intercept,
        )
        states = empty_sets(count, capacity, capacity if self.rules.ridged else min(capacity, n + 8))
        out = empty_solutions(self.alphas, capacity, self.refit)
        if self.done.any():
            for new, old in zip(
                (*sets[:5], *states, *out[1:]), (*self.sets[:5], *self.states, *self.out[1:])
            ):
                new[tuple(map(slice, old.shape))] = old
        self.sets, self.states, self.out = sets, states, out

    def _choose(self, scores: Floats, going: Any) -> tuple[Indices, Indices]:
        """Pick the best columns for the tasks that go on, at most doubling a working set. Count them too."""
        counts = (64 + self.sizes // (2 if self._heavy else 1)) * going
        chosen = np.empty((len(counts), counts.max()), np.int64)
        choose_columns(scores, _NEAR, counts, chosen)
        return counts, chosen[np.arange(chosen.shape[1]) < counts[:, None]]

    def _add(self, counts: Indices, new: Indices) -> None:
        """Put so many more columns, listed task by task, in each working set."""
        self.sizes += counts
        largest = int(self.sizes.max())
        if largest > LARGEST_GRAM:
            raise TooManyColumns
        if largest > self.sets.columns.shape[1]:
            self._allocate(min(2 * largest, self.X.p, LARGEST_GRAM))
        if len(new):
            tasks = np.repeat(np.arange(len(counts)), counts)
            places = np.arange(len(new)) + (self.sizes - counts.cumsum())[tasks]
            self.sets.columns[tasks, places], self.inverses[tasks, new] = new, 0.0
            self.sets.vectors[tasks, L1, places] = self.l1[tasks, new]
            if self.rules.ridged:
                self.sets.vectors[tasks, L2, places] = self.problem.l2[self.tasks][tasks, new]
            gather(self.X, self.weighting, self.sets, self.parts)
            grow_grams(self.sets, self.parts)
        self.done[:] = self.sizes

    def _scan(self, spans: Indices, ahead: Floats, scores: Floats) -> np.ndarray:
        """Test the models just solved, and mark those with violators, (tasks, models)."""
        models = np.arange(self.alphas.shape[1])
        solved = (spans[:, :1] <= models) & (models < spans[:, 1:2])
        starts = np.concatenate([[0], solved.sum(axis=1).cumsum()])
        residuals = np.empty((starts[-1], self.X.n))
        find_residuals(self.sets, self.out.coefs, spans[:, 0].copy(), starts, residuals, self.parts)
        arguments = self.slabs, self.alphas[solved], ahead, self.inverses, self.rules.positive, scores
        solved[solved] = self.screen.scan(residuals, starts, *arguments)
        return solved

    def _solved(self, task: int) -> Solved:
        sets, out = self.sets, self.out
        used, refits = np.flatnonzero(out.coefs[task, :, : self.sizes[task]].any(axis=0)), None
        if self.refit:
            refits = out.refits[task][:, used] + 0 * out.refits[task, :, :1]  # a failed refit stays NaN
        facts = out.gaps[task], out.rounds[task], out.rss[task], refits
        return Solved(out.coefs[task][:, used], sets.columns[task, used], sets.means[task, used], *facts)
