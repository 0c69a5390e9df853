"""The lasso on wide data, with the Gram matrix of a working set alone.

Each round solves the next several penalties exactly on the working set. One product of their residuals with
X then proves them optimal, or finds the violators, and forecasts which columns the next round will need.
"""

from functools import cached_property

import numpy as np

from fastreg.design.limits import Floats, Indices, reserve
from fastreg.kernels.columns import Weighting
from fastreg.kernels.lasso import AGAIN, L1, L2, Quadratics, follow_paths
from fastreg.kernels.linalg import EPS
from fastreg.kernels.runtime.threads import thread_count
from fastreg.kernels.working_set import Scan, WorkingSets, find_residuals, gather, grow_grams, scan_columns
from fastreg.progress import Progress
from fastreg.solvers.lasso.gram import empty_sets, empty_solutions, padded
from fastreg.solvers.lasso.problem import LARGEST_GRAM, Problem, Solved

_STRIDE = 0.6  # a round takes the penalty down by about this factor
_NEAR = 0.92  # the score from which a column is worth holding
_GROWTH = 0.6
_MEMORY = 2**27  # floats for the working sets of the tasks that are solved together


class TooManyColumns(Exception):
    """A working set has outgrown what can be factored."""


def solve_wide(problem: Problem, alphas: Floats, wanted: Indices, refit: bool) -> Solved:
    """Solve each task at its descending penalties. Only the ``wanted`` ones need be exact."""
    batch, n = problem.batch, problem.batch.matrix.n
    per_slab, expected = batch.tasks // batch.slabs, min(batch.p, 3 * n, LARGEST_GRAM)
    size = max(_MEMORY // (expected * (n + 2 * expected)), 2)
    run = batch.tasks if size >= per_slab else per_slab  # a piece holds whole slabs, or lies within one
    size -= size % per_slab if size >= per_slab else 0
    pieces = []
    for first in range(0, batch.tasks, run):
        for start in range(first, first + run, size):
            tasks = slice(start, min(start + size, first + run))
            pieces.append(_Rounds(problem, tasks, alphas[tasks], refit).run(wanted))
    columns = np.unique(np.concatenate([own for piece in pieces for own, _, _, _ in piece[0]]))
    coefs, means = np.zeros((1 + refit, *alphas.shape, len(columns))), np.zeros((batch.tasks, len(columns)))
    for task, (own, own_means, own_coefs, failed) in enumerate(each for piece in pieces for each in piece[0]):
        places = columns.searchsorted(own)
        means[task, places] = own_means
        for out, values in zip(coefs, own_coefs):
            out[task][:, places] = values
        coefs[-1, task, failed, :1] = np.nan
    gaps, rounds = (np.vstack([piece[index] for piece in pieces]) for index in (1, 2))
    return Solved(coefs[0], columns, means, gaps, rounds, coefs[1] if refit else None)


class _Rounds:
    """The working sets and solutions of some of a problem's tasks."""

    def __init__(self, problem: Problem, tasks: slice, alphas: Floats, refit: bool) -> None:
        batch = problem.batch
        self.problem, self.tasks, self.alphas, self.refit = problem, tasks, alphas, refit
        self.X, self.rules, self.count = batch.matrix, problem.options.rules, len(alphas)
        weights, totals, counts, anchors, per_slab = batch.weighting
        self.weighting = Weighting(weights[tasks], totals[tasks], counts[tasks], anchors[tasks], per_slab)
        self.slabs = np.arange(batch.tasks)[tasks] // per_slab
        self.l1 = problem.l1[tasks]
        self.inverses = np.divide(1.0, self.l1, out=np.zeros_like(self.l1), where=self.l1 > 0)
        self.done, self.sizes = np.zeros((2, self.count), np.int64)
        self.parts = 4 if self.count < 4 and self.X.n >= 64 else 1
        self._allocate(min(self.X.p, 3 * self.X.n + 64 if self.X.n <= 1024 else 512))

    def run(
        self, wanted: Indices
    ) -> tuple[list[tuple[Indices, Floats, list[Floats], Indices]], Floats, Indices]:
        """Give each task's columns, their means, its coefficients and failed refits; then gaps and rounds."""
        alphas, models = self.alphas, self.alphas.shape[1]
        matters = np.zeros(models, bool)
        matters[wanted] = True
        levels = np.log(alphas).mean(axis=0) / np.log(_STRIDE)
        levels = np.maximum(levels, np.log(self.problem.largest_alphas[self.tasks]).mean() / np.log(_STRIDE))
        spans, ends = np.zeros((self.count, 3), np.int64), np.full(self.count, models)
        horizon = self._next_horizon(levels, 0)
        free = np.flatnonzero(self.l1[0] == 0)
        scores = self.problem.pulls[self.tasks] / (
            self.problem.options.l1_ratio * alphas[:, horizon - 1, None]
        )
        self._add([np.r_[free, self._choose(own, 0)] for own in scores])
        with Progress(models, "lasso") as progress:
            while (spans[:, 0] < ends).any():
                spans[:, 1] = np.minimum(ends, horizon)
                sets = self.sets
                quadratics = Quadratics(
                    sets.grams, sets.vectors, self.problem.energies[self.tasks], self.sizes
                )
                follow_paths(quadratics, self.states, self.rules, self.out, spans)
                following = self._next_horizon(levels, horizon)
                starts, violated = self._scan(spans, alphas[:, following - 1].copy(), scores)
                additions = []
                for task, (first, stop, _) in enumerate(spans.tolist()):
                    bad = np.flatnonzero(violated[starts[task] : starts[task + 1]] & matters[first:stop])
                    spans[task, 0], spans[task, 2] = (first + bad[0], AGAIN) if len(bad) else (stop, 0)
                    if not len(bad) and self.states.orders[task, 0] > self.rules.max_size:
                        ends[task] = stop
                    going = spans[task, 0] < ends[task]
                    additions.append(self._choose(scores[task], self.sizes[task]) if going else free[:0])
                self._add(additions)
                progress.advance(following - horizon)
                horizon = following
        self.out.gaps[np.arange(models) >= ends[:, None]] = np.nan
        return [self._result(task) for task in range(self.count)], self.out.gaps, self.out.rounds

    @staticmethod
    def _next_horizon(levels: Floats, horizon: int) -> int:
        reached = int(levels.searchsorted(levels[max(horizon - 1, 0)] + 1, "right"))
        return min(max(reached, horizon + 1), horizon + 32, len(levels))

    @staticmethod
    def _choose(scores: Floats, size: int) -> Indices:
        chosen, budget = np.flatnonzero(scores > _NEAR), 48 + int(_GROWTH * size)
        if len(chosen) > budget:
            chosen = np.sort(chosen[np.argpartition(-scores[chosen], budget)[:budget]])
        return chosen

    def _allocate(self, capacity: int) -> None:
        """Make room for so many columns a task, keeping what is held."""
        count, n, problem = self.count, self.X.n, self.problem
        reserve(count * capacity * (n + capacity), f"working sets of {capacity} columns")
        roots = np.sqrt(self.weighting.weights)
        sets = WorkingSets(
            np.empty((count, capacity), np.int64), self.done, self.sizes, np.empty((count, capacity, n)),
            np.empty((count, capacity)), np.empty((count, capacity, padded(capacity))), np.zeros((count, 4, capacity)),
            roots, problem.responses[self.tasks] * roots, self.slabs, problem.options.fit_intercept,
        )  # fmt: skip
        states = empty_sets(count, capacity, capacity if self.rules.ridged else min(capacity, n + 8))
        out = empty_solutions(self.alphas, capacity, self.refit)
        if self.done.any():
            for new, old in zip(
                (*sets[:1], *sets[3:7], *states, *out[1:]),
                (*self.sets[:1], *self.sets[3:7], *self.states, *self.out[1:]),
            ):
                new[tuple(map(slice, old.shape))] = old
        self.sets, self.states, self.out = sets, states, out

    def _add(self, additions: list[Indices]) -> None:
        """Put more columns in each task's working set."""
        self.sizes += [len(new) for new in additions]
        largest = int(self.sizes.max())
        if largest > LARGEST_GRAM:
            raise TooManyColumns
        if largest > self.sets.columns.shape[1]:
            self._allocate(min(2 * largest, self.X.p, LARGEST_GRAM))
        for task, new in enumerate(additions):
            places = slice(self.done[task], self.sizes[task])
            self.sets.columns[task, places], self.inverses[task, new] = new, 0.0
            self.sets.vectors[task, L1, places] = self.l1[task, new]
            if self.rules.ridged:
                self.sets.vectors[task, L2, places] = self.problem.l2[self.tasks][task, new]
        if (self.done < self.sizes).any():
            gather(self.X, self.weighting, self.sets, self.parts)
            grow_grams(self.sets, self.parts)
        self.done[:] = self.sizes

    def _scan(self, spans: Indices, ahead: Floats, scores: Floats) -> tuple[Indices, Floats]:
        """Test the models just solved. Give where each task's rows start, and which rows have violators."""
        X, models = self.X, np.arange(self.alphas.shape[1])
        solved = (spans[:, :1] <= models) & (models < spans[:, 1:2])
        starts = np.concatenate([[0], solved.sum(axis=1).cumsum()])
        residuals = np.empty((starts[-1], X.n))
        find_residuals(self.sets, self.out.coefs, spans[:, 0].copy(), starts, residuals, self.parts)
        # X isn't centred here, so a column's mean multiplies whatever the residuals sum to.
        noise = 4 * EPS * np.sqrt(np.vecdot(residuals, residuals))
        noise += np.abs(residuals.sum(axis=1)) / np.sqrt(X.n) * self.sets.centred
        transposed, groups = (
            np.ascontiguousarray(residuals.T if len(X.starts) else [[0.0]]),
            np.unique(self.slabs),
        )
        scan = Scan(
            residuals, transposed, starts, groups, self.alphas[solved], noise, self.norms, self.inverses, ahead,
            self.rules.positive,
        )  # fmt: skip
        workers, rows = thread_count(), int(np.diff(starts[:: self.count // len(groups)]).max())
        violations = np.zeros((2 * workers, len(residuals)))
        scan_columns(X, scan, scores, violations, np.empty((workers, rows, 520)))
        return starts, violations[:workers].any(axis=0)

    @cached_property
    def norms(self) -> Floats:
        """Bounds on the norms of the raw columns. That of all X saves a pass, where it is tight enough."""
        data = self.problem.batch.require_rows("this route")
        loosest = EPS * np.sqrt(
            self.X.n * data.checksum * self.problem.energies.max() * self.weighting.weights.max()
        )
        if 0 < loosest * self.inverses.max() < 1e-6 * self.alphas.min():
            return np.full(self.X.p, np.sqrt(data.checksum))
        return np.sqrt(data.X.power(2).sum(axis=0) if data.sparse else np.einsum("ij,ij->j", data.X, data.X))

    def _result(self, task: int) -> tuple[Indices, Floats, list[Floats], Indices]:
        arrays = [self.out.coefs[task], *self.out.refits[task : task + 1]]
        used = np.flatnonzero(arrays[0][:, : self.sizes[task]].any(axis=0))
        failed = np.flatnonzero(np.isnan(arrays[-1][:, 0]))
        return (
            self.sets.columns[task, used],
            self.sets.means[task, used],
            [np.nan_to_num(a[:, used], copy=False) if len(failed) else a[:, used] for a in arrays],
            failed,
        )
