"""Cut the tasks of a batch into training and validation sets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastreg.design.batch import Batch, RowBatch, Union
from fastreg.design.data import Data
from fastreg.design.limits import Floats, Indices, check_count, check_flag, check_number, check_seed
from fastreg.design.rows import RowSets
from fastreg.kernels.streams import deal_runs, sort_by_label

_PIECE_FOLDS = 64  # folds solved in one call
_PIECE_SIZE = 2**25  # floats that their moments may take, where the data is smaller than that


@dataclass(frozen=True, eq=False)
class Splitting:
    """A checked way to split rows."""

    cv: Any  # a number of folds, a share held out, "loo", a splitter, or a list of splits of the data's rows
    shuffle: bool = True
    seed: int = 0
    n_repeats: int = 1


@dataclass(frozen=True, eq=False)
class Split:
    """Some of the folds of every task of a batch. Fold f of task t is task ``t * folds + f`` of each side."""

    train: Batch
    held: Batch


def check_splitting(
    batch: Batch, cv: Any, *, default: int = 5, shuffle: Any = True, random_state: Any = 0, n_repeats: Any = 1
) -> Splitting:
    """Check the arguments that define folds. A generator of splits is run once, here.

    ``cv=None`` is the batch's stored folds, or else ``default`` folds.
    """
    if cv is None:
        cv = default if batch.folds is None else batch.folds.tasks // batch.tasks
    repeats, shuffle = check_count("n_repeats", n_repeats), check_flag("shuffle", shuffle)
    if isinstance(cv, Integral):
        cv = check_count("cv", cv, 2)
    elif isinstance(cv, float):
        cv = check_number("cv, as a share of rows to hold out,", cv, 0, 1, strict=True)
    elif isinstance(cv, str) and cv == "loo":
        batch.require_rows("leave-one-out")
    elif not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable)):
        data = batch.require_rows("a splitter or a list of splits")
        cv = cv if hasattr(cv, "split") else _read_splits(cv, np.arange(len(data.y) // batch.slabs))
    else:
        raise ValueError(
            f"cv must be a number of folds, a share to hold out, 'loo', a splitter or splits, got {cv!r}"
        )
    if repeats > 1 and not (shuffle and isinstance(cv, int | float)):
        raise ValueError(
            "n_repeats needs shuffled folds or a shuffled holdout: other splits would only repeat"
        )
    return Splitting(cv, shuffle, check_seed(random_state), repeats)


def deal(count: int, k: int, seed: int, first: int = 0) -> Indices:
    """Give the fold of rows ``first`` to ``first + count``: each run of k rows is dealt in a random order."""
    run, skip = divmod(first, k)
    labels = np.zeros(-(-(skip + count) // k) * k, np.int64)
    deal_runs(seed, run, k, labels)
    return labels[skip : skip + count]


def fold_labels(data: Data, rows: Indices, splitting: Splitting, repeat: int = 0) -> tuple[Indices, int]:
    """Give the fold of each of ``rows``, and the number of folds. A holdout is fold 0, and the rest 1."""
    units, strata, what = None, None, "rows"
    if data.groups is not None:
        _, firsts, codes = np.unique(data.groups[rows], return_index=True, return_inverse=True)
        units, what = np.argsort(np.argsort(firsts))[codes], "groups"  # numbered in order of appearance
    elif data.classes is not None:
        strata = data.y[rows, 0]
    count = len(rows) if units is None else int(units.max()) + 1
    cv, seed = splitting.cv, (splitting.seed + repeat * 0x9E3779B97F4A7C15) % 2**63
    k = cv if isinstance(cv, int) else 1 if isinstance(cv, float) else count
    if count < max(k, 2):
        raise ValueError(
            f"cv={cv!r} needs at least {max(k, 2)} {what} with positive weight, got n_samples={count}"
        )
    if isinstance(cv, float):
        labels = _hold_out(count, cv, seed if splitting.shuffle else None, strata)
    elif cv == "loo":
        labels = np.arange(count)
    elif strata is not None:
        labels = _deal_classes(strata, k, seed if splitting.shuffle else None)
    elif splitting.shuffle:
        labels = deal(count, k, seed)
    else:
        labels = np.repeat(np.arange(k), count // k + (np.arange(k) < count % k))
    return (labels if units is None else labels[units]), k


def partition(batch: Batch, labels: list[Indices], k: int) -> RowBatch:
    """Cut each task into k parts, by a label for each of its rows."""
    starts = np.concatenate([[0], *(np.bincount(own, minlength=k) for own in labels)]).cumsum()
    sets = RowSets(starts, np.empty(starts[-1], np.int64), np.empty(starts[-1]))
    for task, (own, ends) in enumerate(zip(labels, starts[:-1].reshape(-1, k).copy())):
        sort_by_label(own, *batch.rows(task), ends, sets.rows, sets.weights)
    return RowBatch(batch.require_rows("splitting"), sets, batch.slabs)


def split(batch: Batch, splitting: Splitting) -> Iterator[Split]:
    """Yield all the folds, in order, as many at a time as memory allows.

    Where ``batch.folds`` is already set, those are the folds. Otherwise the first cut is left in
    ``batch.parts``, so that one pass over the rows serves the whole as well as the folds.
    """
    data = batch.data
    if data is None or batch.folds is not None:
        k = splitting.cv
        if not isinstance(k, int) or not splitting.shuffle or splitting.n_repeats > 1:
            raise ValueError(
                "Moments and Dask inputs hold one set of shuffled folds: cv must be their number, "
                "with shuffle=True and without repeats"
            )
        folds = batch.stored_folds(k, splitting.seed)
        return iter([Split(Union(folds, 1 - np.eye(k)), folds)])
    if isinstance(splitting.cv, list):
        return _given_splits(batch, [splitting.cv])
    if isinstance(splitting.cv, int | float | str):
        return _dealt_splits(batch, data, splitting)
    return _given_splits(batch, [_splitter_splits(splitting.cv, batch, task) for task in range(batch.tasks)])


def _dealt_splits(batch: Batch, data: Data, splitting: Splitting) -> Iterator[Split]:
    for repeat in range(splitting.n_repeats):
        labels, k = task_labels(batch, data, splitting, repeat)
        piece = _piece(batch)
        if 1 < k <= piece:
            parts = partition(batch, labels, k)
            batch.parts = batch.parts or parts
            yield Split(Union(parts, 1 - np.eye(k)), parts)
            continue
        for start in range(0, k, piece):  # the last part holds every row outside these folds
            size = min(piece, k - start)
            shifted = [np.where((own >= start) & (own < start + size), own - start, size) for own in labels]
            parts, held = partition(batch, shifted, size + 1), np.eye(size, size + 1)
            batch.parts = batch.parts or parts
            yield Split(Union(parts, 1 - held), Union(parts, held))


def task_labels(batch: Batch, data: Data, splitting: Splitting, repeat: int) -> tuple[list[Indices], int]:
    """Give ``fold_labels`` for each task. Without groups or classes, they depend on its size alone."""
    plain = data.groups is None and data.classes is None
    keys = batch.counts.tolist() if plain else list(range(batch.tasks))
    examples = {key: task for task, key in enumerate(keys)}
    found = {key: fold_labels(data, batch.rows(task)[0], splitting, repeat) for key, task in examples.items()}
    if len({k for _, k in found.values()}) > 1:
        raise ValueError("leave-one-out needs samples of one size")
    return [found[key][0] for key in keys], found[keys[0]][1]


def _given_splits(batch: Batch, splits: list[list[tuple[Indices, Indices]]]) -> Iterator[Split]:
    """Make folds from a list of splits for each task, or from one list for all."""
    data, piece = batch.require_rows("splitting"), _piece(batch)
    n = batch.weights.shape[1]
    if len({len(own) for own in splits}) > 1:
        raise ValueError("cv must give every training set the same number of splits")

    def side(index: int, start: int) -> tuple[Floats, RowBatch]:
        pieces = [own[start : start + piece] for own in splits]
        copies = np.array([[np.bincount(pair[index], minlength=n) for pair in own] for own in pieces], float)
        sets = RowSets.from_weights((batch.weights[:, None] * copies).reshape(-1, n), batch.slabs)
        if not np.diff(sets.starts).all():
            raise ValueError("cv has a split with no training rows or no validation rows of positive weight")
        return copies, RowBatch(data, sets, batch.slabs)

    for start in range(0, len(splits[0]), piece):
        (trained, train), (validated, held) = side(0, start), side(1, start)
        ignored = batch.weights == 0
        if ((validated.sum(axis=1) == 1) & (trained + validated == 1).all(axis=1) | ignored).all():
            batch.parts = batch.parts or held
            yield Split(Union(held, 1 - np.eye(trained.shape[1])), held)
        else:
            yield Split(train, held)


def _piece(batch: Batch) -> int:
    n, q = int(batch.counts.max()), batch.p + batch.targets
    return max(min(_PIECE_FOLDS, max(_PIECE_SIZE, n * q) // (batch.tasks * min(q, 2 * n) ** 2)), 2)


def _deal_classes(strata: Floats, k: int, seed: int | None) -> Indices:
    """Deal each class by itself. The rows left over go round the folds in turn, which keeps them level."""
    labels = np.empty(len(strata), np.int64)
    turns, dealt, left = np.arange(k) if seed is None else deal(k, k, seed + 1 & 2**63 - 1), 0, 0
    for first in np.sort(np.unique(strata, return_index=True)[1]):
        rows = np.flatnonzero(strata == strata[first])
        whole, extra = len(rows) // k * k, len(rows) % k
        own = np.r_[deal(whole, k, seed or 0, dealt), turns[(left + np.arange(extra)) % k]]
        labels[rows] = np.sort(own) if seed is None else own  # sorted, these are scikit-learn's folds
        dealt, left = dealt + whole, left + extra
    return labels


def _hold_out(count: int, share: float, seed: int | None, strata: Floats | None) -> Indices:
    """Hold out the last rows or, given a seed, one row at random from each of so many equal runs."""
    size = min(max(round(share * count), 1), count - 1)
    labels = np.ones(count, np.int64)
    if seed is None:
        labels[-size:] = 0
    else:
        edges = np.arange(size + 1) * count // size
        chosen = np.random.default_rng(seed).integers(edges[:-1], edges[1:])
        labels[chosen if strata is None else np.argsort(strata, kind="stable")[chosen]] = 0
    return labels


def _splitter_splits(splitter: Any, batch: Batch, task: int) -> list[tuple[Indices, Indices]]:
    """Run a splitter on one task's rows. The caller's own set of rows keeps those of weight 0."""
    data = batch.require_rows("splitting")
    n, (rows, _) = len(data.y) // batch.slabs, batch.rows(task)
    whole = batch.slabs == 1 and len(rows) == (n if data.weights is None else np.count_nonzero(data.weights))
    rows, X = (np.arange(n), data.raw) if whole else (rows, data.raw[rows])
    groups = [] if data.groups is None else [data.groups[rows]]
    return _read_splits(splitter.split(X, data.y[rows, 0], *groups), rows % n)


def _read_splits(pairs: Any, rows: Indices) -> list[tuple[Indices, Indices]]:
    try:
        splits = [(rows[np.asarray(train)], rows[np.asarray(held)]) for train, held in pairs]
    except (IndexError, TypeError) as error:
        raise ValueError(
            f"cv must give pairs of training and validation rows among {len(rows)}: {error}"
        ) from None
    if not splits:
        raise ValueError("cv gave no splits: a generator can be used only once")
    return splits
