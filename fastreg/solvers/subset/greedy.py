"""Run the stepwise kernels on roots."""

import math
from time import monotonic

import numpy as np

from fastreg.design.limits import reserve
from fastreg.kernels.runtime.threads import thread_count
from fastreg.kernels.stepwise import BACKWARD, FORWARD, REFIT, STATE, SWAP, TASK, Models, Plan, Workers, walk
from fastreg.kernels.subset_roots import Roots
from fastreg.kernels.tableau import GramRows
from fastreg.progress import Progress
from fastreg.solvers.subset.options import Flags, Layout

PASSES = {"forward": (FORWARD,), "backward": (BACKWARD,), "swap": (FORWARD, SWAP)}
_CALL_WORK = 2**27  # entries of a tableau that a worker may visit between returns to Python
_NO_GRAM = GramRows(np.empty((0, 0)), np.empty(0, np.int64), np.empty((0, 0)))


def step_through(roots: Roots, layout: Layout, method: str, last: int, deadline: float) -> Models:
    """Find a subset of each size up to ``last`` by one of ``PASSES``. Exchanges stop at the deadline."""
    models = no_models(len(roots.rows), last + 1 - layout.first, layout)
    for kind in PASSES[method]:
        largest = layout.groups if kind == BACKWARD else last
        _walk_all(roots, layout, kind, models, largest, deadline if kind == SWAP else math.inf)
    return models


def refit(roots: Roots, layout: Layout, members: Flags) -> Models:
    """Fit given subsets, (tasks, models, groups). It is quickest where neighbours are alike."""
    models = no_models(len(members), members.shape[1], layout)
    models.members[:] = members
    _walk_all(roots, layout, REFIT, models, layout.groups, math.inf)
    return models


def no_models(tasks: int, count: int, layout: Layout) -> Models:
    """Allocate so many models for each task."""
    p = len(layout.columns)
    reserve(3 * tasks * count * p, f"holding {count} subsets of {p} columns")
    return Models(
        np.zeros((tasks, count, layout.groups), np.int8),
        np.empty((tasks, count, p)),
        np.full((tasks, count), np.inf),
        np.empty((tasks, count), np.int64),
    )


def most_columns(layout: Layout, size: int) -> int:
    """Count the columns of the widest subset of a size."""
    return size if layout.groups == len(layout.columns) else int(np.sort(layout.widths)[::-1][:size].sum())


def hire(workers: int, layout: Layout, kind: int, height: int, rank: int) -> Workers:
    """Allocate tableaux of so many rows, for fits of at most ``rank`` columns."""
    p, block = len(layout.columns), int(layout.widths.max()) + 1
    exchanged = rank if kind == SWAP and layout.groups == p else 0
    reserve(workers * ((height + exchanged) * p + rank**2), f"stepwise search among {p} columns")
    states = np.zeros((workers, STATE), np.int64)
    states[:, TASK] = np.arange(workers)
    return Workers(
        np.empty((workers, height, p + 1)),
        np.empty((workers, rank, rank)),
        np.empty((workers, exchanged, p + 1)),
        np.empty((workers, 3, p + 1)),
        np.empty((workers, rank), np.int64),
        np.empty((workers, layout.groups), np.int8),
        states,
        np.empty((workers, block, max(height, block))),
        np.empty((workers, block), np.int64),
    )


def _walk_all(roots: Roots, layout: Layout, kind: int, models: Models, largest: int, deadline: float) -> None:
    tasks, height, width = roots.rows.shape
    work = hire(min(thread_count(), tasks), layout, kind, height, min(most_columns(layout, largest), height))
    plan = Plan(kind, layout.forced, layout.first, layout.owners)
    tries = layout.groups if kind == BACKWARD and layout.groups < width - 1 else 1  # removals tried in a step
    steps = _CALL_WORK // ((height + 16) * (width + 16) * tries) + 1
    with Progress(tasks if tasks > 1 else None, "stepwise search") as progress:
        while True:
            walk(roots, _NO_GRAM, plan, models, work, steps)
            if (done := work.states[:, TASK].min()) >= tasks or monotonic() > deadline:
                return
            progress.advance(done - progress.done if tasks > 1 else steps)
