"""Drive branch and bound in rounds, and keep count of what has been proven."""

import math
from dataclasses import dataclass
from time import monotonic
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastreg.design.factor import triangle
from fastreg.design.limits import Floats, Indices, aligned, reserve
from fastreg.kernels.runtime.threads import thread_count
from fastreg.kernels.stepwise import Models
from fastreg.kernels.subset_book import DROPPED, FIXED, FREE
from fastreg.kernels.subset_search import (
    NODES,
    SPILLED,
    TALLIES,
    WORK,
    Books,
    Chains,
    Goals,
    Lanes,
    Matrices,
    Round,
    Scratch,
    merge_books,
    search_lanes,
)
from fastreg.progress import Progress
from fastreg.solvers.subset.options import Flags, Layout, SubsetOptions
from fastreg.solvers.subset.roots import Scaled

Mask = NDArray[np.bool_]

# Work is counted in matrix entries visited, so that it is the same on every run and at any thread count.
_ALL_WORK = 2**31  # what "auto" spends on a task to prove all its sizes at once
_END_WORK = 2**28  # and, failing that, on the smallest sizes, and on the largest
_FIRST_WORK = 2**19  # a lane's share of the first round, when there is nothing to share out yet
_LANE_WORK = 2**23
_ROUND_WORK = 2**29
_SETUP_WORK = 2**27  # factorising a wide root in more than this is left to LAPACK
_LANES, _MOST_LANES = 64, 1024
_LIKELY_GROUPS = 60  # more than this are seldom proven all at once
_SHARED_SUBSETS = 2**16  # fewer subsets than this aren't worth waking a thread for
_HOPELESS = 1e12  # nodes


@dataclass(frozen=True, eq=False)
class Queue:
    """Open subtrees. See ``Spill``."""

    tasks: Indices
    status: Flags
    lows: Indices
    bounds: Floats

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(array[index] for array in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(vars(self).values(), vars(other).values())))


def unbounded_nodes(n: int, layout: Layout, last: int) -> int:
    """Count the nodes, on the way to size ``last``, with more columns than rows. No bound prunes them."""
    spare, depth = (len(layout.columns) + 1 - n) // int(layout.widths.max()), last - layout.first - 1
    return math.comb(spare + depth, depth) if depth > 0 and spare > 0 else 1


def require_hope(n: int, layout: Layout, last: int, options: SubsetOptions) -> None:
    """Refuse a search without a limit that would never end."""
    if options.persists and options.time_limit is None and unbounded_nodes(n, layout, last) > _HOPELESS:
        raise ValueError(
            f"an exhaustive search for {last} of {layout.groups} columns on {n} rows can't finish: "
            "lower max_size, set time_limit, or use method='auto'"
        )


class Proof:
    """The best subsets of every task and slot, and lower bounds on those that aren't proven."""

    def __init__(self, scaled: Scaled, layout: Layout, goals: Goals, seeds: Models, n_best: int) -> None:
        (tasks, slots), p = goals.shifts.shape, len(layout.columns)
        reserve(
            (tasks + _LANES) * slots * n_best * (layout.groups / 8 + 1), f"keeping {n_best} subsets a size"
        )
        self.scaled, self.layout, self.goals = scaled, layout, goals
        self.books = Books(
            np.full((tasks, slots, n_best), np.inf), np.zeros((tasks, slots, n_best, layout.groups), np.int8)
        )
        filed = seeds.members @ goals.weights
        task, model = np.nonzero(filed < slots)
        self.books.rss[task, filed[task, model], 0] = seeds.rss[task, model]
        self.books.members[task, filed[task, model], 0] = seeds.members[task, model]
        self.open: Mask = goals.shifts < np.inf
        if n_best == 1 and not goals.single:  # the seeds' first step tried every subset
            self.open &= self.books.rss[:, :, 0] > goals.floors[:, None]
            self.open[:, : layout.first + 2] = self.open[:, layout.groups :] = False
        self.bounds = np.repeat(scaled.full_rss[:, None], slots, axis=1)
        self.nodes, self.deadline = 0, math.inf
        margins = scaled.margins if layout.groups == p else np.full(tasks, np.inf)
        grams = np.zeros_like(scaled.inverses)
        if (margins < np.inf).any():
            rows, diagonal = scaled.roots.rows, np.arange(p)
            grams[:, :, :p] = rows.mT @ rows[:, :, :p]
            grams[:, diagonal, diagonal] = 1.0  # a constant column's too, as in the inverse
        self.matrices = Matrices(scaled.inverses, grams, margins)

    def run(self, options: SubsetOptions) -> None:
        """Prove what the options allow."""
        self.deadline = options.deadline
        if self.goals.single:
            self._close_by_score()
            require_hope(self.scaled.roots.rows.shape[1], self.layout, self._largest(self.open), options)
        with Progress(None, "nodes") as self.progress:
            if options.method == "auto" or options.time_limit is not None:
                self._prove_cheap()
            if options.persists:
                # Where the largest sizes are out of reach, the time goes to one size after another.
                (tasks, slots), height = self.open.shape, self.scaled.roots.rows.shape[1]
                hopeless = unbounded_nodes(height, self.layout, self._largest(self.open)) > _HOPELESS
                for last in range(slots) if hopeless else [slots]:
                    self._search(self.open & (np.arange(slots) <= last), np.full(tasks, np.inf))

    def lower_bounds(self) -> Floats:
        """Give a lower bound on the RSS of each open size. A larger size's bound holds for it too."""
        bounds, proven = self.bounds.copy(), (self.goals.shifts < np.inf) & ~self.open
        for task in np.flatnonzero(self.open.any(axis=1)).tolist():
            dropped = self.scaled.drop_bounds(task)[self.layout.groups - np.arange(bounds.shape[1])]
            own = np.where(proven[task], self.books.rss[task, :, 0], np.maximum(bounds[task], dropped))
            bounds[task] = np.maximum.accumulate(own[::-1])[::-1]
        return bounds

    def _close_by_score(self) -> None:
        """Close the slots where even the full model's RSS would lose to the best score so far."""
        floors, (scales, shifts) = self.goals.floors[:, None], self.goals[:2]
        best = (np.maximum(self.books.rss[:, :, 0], floors) * scales + shifts).min(axis=1, keepdims=True)
        self.open &= np.maximum(self.bounds, floors) * scales + shifts <= best

    def _largest(self, wanted: Mask) -> int:
        return min(int(np.flatnonzero(wanted.any(axis=0)).max(initial=0)), self.goals.max_size)

    def _prove_cheap(self) -> None:
        """Try for everything, and then for ever more sizes from each end, within a fixed amount of work."""
        tasks, slots = self.open.shape
        if self.goals.single or self.layout.groups <= _LIKELY_GROUPS or self.open.sum(axis=1).max() == 1:
            self._search(self.open, np.full(tasks, float(_ALL_WORK)))
            if self.goals.single or self.open.sum(axis=1).max() <= 1:
                return
        for distance in np.arange(slots) - self.layout.first, self.layout.groups - np.arange(slots):
            work, reach = np.full(tasks, float(_END_WORK)), 2
            while (self.open & (work > 0)[:, None]).any() and reach < 2 * self.layout.groups + 2:
                self._search(self.open & (distance <= reach), work)
                reach += reach // 4 + 1

    def _search(self, wanted: Mask, work: Floats) -> None:
        """Search for some slots of each task, until they are proven or its ``work`` is used up."""
        wanted = wanted & (work > 0)[:, None]
        if not wanted.any() or monotonic() > self.deadline:
            return
        tasks, last = np.flatnonzero(wanted.any(axis=1)), self._largest(wanted)
        if (self.matrices.margins[tasks] == np.inf).any():
            # Rotations take a pass over the root for a node, and keep a copy of it for each size.
            root = self.scaled.roots.rows[0]
            if root.size * max(unbounded_nodes(len(root), self.layout, last) // 2, 64 * last) > float(
                work.max()
            ):
                work[:] = 0
                return
        shifts = np.where(wanted, self.goals.shifts, np.inf)
        goals = self.goals._replace(shifts=shifts, max_size=last)
        status = np.repeat(self.layout.forced[None], len(tasks), axis=0)
        queue = Queue(tasks, status, wanted[tasks].argmax(axis=1), self.scaled.full_rss[tasks])
        left = self._rounds(queue, goals, work)
        self.open = self.open & ~wanted
        if len(left.tasks):
            self._reopen(left, wanted)

    def _rounds(self, queue: Queue, goals: Goals, work: Floats) -> Queue:
        """Deal the subtrees to lanes again and again, the newest first, and return those left open."""
        (drops, fixes, scratch), parked = self._scratch(queue.tasks, goals.max_size), queue[:0]
        room = max(drops.totals.shape[1], scratch.frames.shape[1])
        # Rotations sort their columns only at the start of a subtree, so their subtrees are kept small.
        most, budget = _LANE_WORK // (8 if scratch.frames.size else 1), _FIRST_WORK
        root = self.scaled.roots.rows[0]  # starting a subtree can take a factorisation of it
        widest = min(max(_ROUND_WORK // (root.size * len(root)), 2), _MOST_LANES)
        while len(queue.tasks) and monotonic() <= self.deadline:
            firsts, stops = (
                queue.tasks.searchsorted(queue.tasks),
                queue.tasks.searchsorted(queue.tasks, "right"),
            )
            places = np.arange(len(firsts)) - firsts
            stride = -(-_LANES // int(np.count_nonzero(places == 0)))
            heads = np.flatnonzero(places < stride)[:widest]
            tasks, count, taken = queue.tasks[heads], len(heads), np.zeros(len(firsts), np.int8)
            todo = Round(
                queue.status, queue.lows, queue.tasks, taken, heads, stops[heads], stride,
                min(budget, _ROUND_WORK // count),
            )  # fmt: skip
            lanes = Lanes(
                self.books.rss[tasks],
                self.books.members[tasks],
                np.empty((count, room, self.layout.groups), np.int8),
                np.empty((count, room), np.int64),
                np.empty((count, room)),
                np.zeros((count, TALLIES), np.int64),
            )
            if len(root) < root.shape[1] and root.size * len(root) > _SETUP_WORK:
                self._search_in_turns(goals, todo, lanes, drops, fixes, scratch)
            else:
                search_lanes(self.scaled.roots, self.matrices, goals, todo, lanes, drops, fixes, scratch)
            merge_books(lanes, tasks, self.books)
            self.nodes += (nodes := int(lanes.tallies[:, NODES].sum()))
            self.progress.advance(nodes)
            work -= np.bincount(tasks, lanes.tallies[:, WORK], len(work))
            if taken.all() and not lanes.tallies[:, SPILLED].any():
                return parked
            spilled = np.nonzero(np.arange(room) < lanes.tallies[:, SPILLED, None])
            fresh = Queue(
                tasks[spilled[0]], lanes.status[spilled], lanes.lows[spilled], lanes.bounds[spilled]
            )
            queue = fresh + queue[taken == 0]
            if len(work) > 1:
                queue = queue[np.argsort(queue.tasks, kind="stable")]
            if (spent := work[queue.tasks] <= 0).any():
                queue, parked = queue[~spent], parked + queue[spent]
            budget = min(budget + budget // 2, most)
        return parked + queue if len(parked.tasks) else queue

    def _search_in_turns(
        self, goals: Goals, todo: Round, lanes: Lanes, drops: Chains, fixes: Chains, scratch: Scratch
    ) -> None:
        """Run a round on large roots, a lane to a thread at a time, until it ends or time does.

        Each lane is a task of its own, whose root is already triangular for the lane's first subtree.
        """
        roots, workers = self.scaled.roots, len(scratch.floats)
        for start in range(0, len(todo.heads), workers):
            span = slice(start, start + workers)
            heads, places = todo.heads[span], np.zeros_like(todo.tasks)
            tasks, places[heads] = todo.tasks[heads], np.arange(len(heads))
            rows, (scales, shifts, floors) = roots.rows[tasks], (array[tasks] for array in goals[:3])
            for root, status in zip(rows, todo.status[heads][:, self.layout.owners]):
                if monotonic() > self.deadline:
                    return
                fixed, free, dropped = (np.flatnonzero(status == kind) for kind in (FIXED, FREE, DROPPED))
                order = np.r_[fixed, free, len(status), dropped]
                root[:] = triangle(root.take(order, axis=1)).take(np.argsort(order), axis=1)
            search_lanes(
                roots._replace(rows=rows, noise=roots.noise[tasks]),
                Matrices(*(array[tasks] for array in self.matrices)),
                goals._replace(scales=scales, shifts=shifts, floors=floors),
                todo._replace(tasks=places, heads=heads, stops=todo.stops[span]),
                Lanes._make(array[span] for array in lanes),
                drops, fixes, scratch,
            )  # fmt: skip

    def _reopen(self, left: Queue, wanted: Mask) -> None:
        """Find the slots that the open subtrees could still improve, and a lower bound for each."""
        slots = np.arange(wanted.shape[1])
        highs = (left.status != DROPPED) @ self.goals.weights
        covered = (left.lows[:, None] <= slots) & (slots <= highs[:, None])
        bounds = np.full(wanted.shape, np.inf)
        np.minimum.at(bounds, left.tasks, np.where(covered, left.bounds[:, None], np.inf))
        reopened = wanted & (np.maximum(bounds, self.goals.floors[:, None]) < self.books.rss[:, :, -1])
        self.open = self.open | reopened
        self.bounds = np.where(reopened, np.maximum(self.bounds, bounds), self.bounds)

    def _scratch(self, tasks: Indices, max_size: int) -> tuple[Chains, Chains, Scratch]:
        _, height, width = self.scaled.roots.rows.shape
        workers = thread_count() if len(tasks) << min(width, 30) > _SHARED_SUBSETS else 1
        swept, padded = self.matrices.margins[tasks] < np.inf, self.matrices.grams.shape[2]
        depth, fixed = (width + 1, max_size + 2) if swept.any() else (0, 0)
        frames = 0 if swept.all() else max(max_size - self.layout.first, 1)
        remembered = 64 if width <= 128 else 16
        size = frames * height * width + (depth + fixed) * (remembered + 3) * padded
        reserve(workers * size, f"an exhaustive search of {width - 1} columns up to size {max_size}")

        def chains(levels: int) -> Chains:
            return Chains(
                aligned(workers, levels, 3, padded),
                np.empty((workers, levels)),
                np.zeros((workers, 2, levels), np.int64),
                aligned(workers, remembered, levels, padded),
                np.full((workers, remembered, levels), -1),
            )

        return (
            chains(depth),
            chains(fixed),
            Scratch(
                np.empty((workers, frames, height, width)),
                np.empty((workers, 6, width + 16)),
                np.empty((workers, 6, width + 16), np.int64),
                np.empty((workers, self.layout.groups + 64), np.int8),
                np.empty((workers, max(fixed, int(self.layout.widths.max()) + 1), height)),
            ),
        )
