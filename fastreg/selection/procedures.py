"""Run a whole procedure, tuning included, on many training sets of the same rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg.design.batch import Batch, RowBatch, Union
from fastreg.design.folds import partition, task_labels
from fastreg.design.rows import RowSets
from fastreg.fits import Fits, concatenate

TALL_ROWS = 10_000  # below this a pass for each outer fold costs little beside the solves
_FOLD_GROUPS = 20  # groups in each cell, so that dealing them whole leaves the inner folds level
_RUN_SIZE = 2**25  # floats that the moments of all the folds in one solver call may take


def fit_procedure(model: Any, batch: Batch, cells: Batch | None = None) -> tuple[Fits, list[dict[str, Any]]]:
    """Fit ``model`` to each task, and list what it chose there. ``cells`` fix the inner folds."""
    parts: list[Fits] = []
    params: list[dict[str, Any]] = []
    for run in _runs(batch, _run_length(model, batch), cells):
        if hasattr(model, "_search"):
            found = model._search(run)
            parts.append(found.chosen)
            params += [_choice(found.candidates.params(task), best) for task, best in enumerate(found.best)]
        else:
            parts.append(model._solve(run, {}))
            params += [{} for _ in range(run.tasks)]
    fits = concatenate(parts, batch.p, axis=0)
    if "optimal" in fits.details:  # a subset search says whether it proved its answer
        for task, own in enumerate(params):
            own |= {name: fits.details[name][task, 0].item() for name in ("size", "optimal")}
    return fits, params


def share_inner_folds(model: Any, train: Batch) -> Batch | None:
    """Cut each outer fold of tall data into the model's k inner cells, or give ``None`` to leave it to cut.

    Inner fold j of a training set is then cell j of all its outer folds, so one pass serves every fit.
    """
    data = train.data
    if data is None or not (hasattr(model, "_search") and model._works_from_moments()):
        return None
    if not isinstance(train, Union) or train.source.tasks != train.tasks:
        return None
    outer, inner = train.source, model._splitting(train)
    if not (isinstance(inner.cv, int) and inner.shuffle):
        return None
    if outer.counts.sum() < max(TALL_ROWS, outer.tasks * inner.cv * outer.p) or outer.counts.min() < inner.cv:
        return None
    rows = (outer.rows(task)[0] for task in range(outer.tasks))
    if (
        data.groups is not None
        and min(len(np.unique(data.groups[own])) for own in rows) < _FOLD_GROUPS * inner.cv
    ):
        return None
    return partition(outer, *task_labels(outer, data, inner, 0))


def _choice(points: list[dict[str, Any]], best: int) -> dict[str, Any]:
    """Give the chosen grid point, less the parameters that had only one value."""
    return {name: value for name, value in points[best].items() if any(p[name] != value for p in points)}


def _run_length(model: Any, batch: Batch) -> int:
    """Count the tasks that one solver call can take."""
    folds = 1
    if hasattr(model, "_search"):
        cv = batch.tasks - 1 if batch.data is None else model._splitting(batch).cv
        if not isinstance(cv, int | float):  # these may cut each training set into another number of folds
            return 1
        folds = max(int(cv), 1)
    side = min(batch.p + batch.targets, 2 * int(batch.counts.max()))
    return max(_RUN_SIZE // (folds * side**2), 1)


def _runs(batch: Batch, length: int, cells: Batch | None) -> Iterator[Batch]:
    """Yield the tasks so many at a time, each run with its inner folds where those are fixed."""
    for start in range(0, batch.tasks, length):
        run: Batch
        if isinstance(batch, Union):
            members = batch.members[start : start + length]
            run = Union(batch.source, members)
            if cells is not None:
                run.folds = Union(cells, np.kron(members, np.eye(cells.tasks // batch.tasks)).astype(float))
            elif batch.data is None:  # the inner folds are the other stored folds
                run.folds = Union(batch.source, np.eye(batch.tasks)[members.nonzero()[1]])
        else:
            tasks = range(start, min(start + length, batch.tasks))
            run = RowBatch(
                batch.require_rows("resampling"), RowSets.join([batch.rows(task) for task in tasks])
            )
        yield run
