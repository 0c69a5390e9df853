"""Read rows that arrive in chunks: check each chunk against the first, and keep the moments of each fold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from fastreg.design.batch import Batch, MomentBatch
from fastreg.design.data import Data, Response, check_response, read_matrix, read_numbers, require_finite
from fastreg.design.features import FIRST_CHUNK, UNPENALISED, Coding, Features
from fastreg.design.folds import deal
from fastreg.design.frames import choose_coding, every_level
from fastreg.design.limits import Floats, Indices
from fastreg.design.rows import RowSets, RunningMoments
from fastreg.kernels.moments import Stack
from fastreg.kernels.streams import sort_by_label

_PIECE_ROWS = 2**16  # rows indexed at a time, so that a memory map needs no array as long as itself
_HELD_SIZE = 2**20  # entries of short chunks that are added together


@contextmanager
def naming_chunk(index: int) -> Iterator[None]:
    """Put a chunk's number in front of the errors that reading it raises."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"chunk {index}: {error}") from None


def unpack(chunk: Any) -> tuple[Any, Any, Any]:
    """Give a chunk's X, y and weights."""
    if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
        raise TypeError(f"a chunk must be (X, y) or (X, y, weight), got {type(chunk).__name__}")
    return chunk[0], chunk[1], chunk[2] if len(chunk) == 3 else None


def is_empty(X: Any, y: Any) -> bool:
    """Tell whether a chunk has no rows."""
    return all(
        (part.shape[:1] == (0,)) if hasattr(part, "shape") else np.shape(part) == (0,) for part in (X, y)
    )


def first_features(X: Any) -> Features:
    """Give the columns that the first chunk sets for all. ``coded_batch`` chooses among a factor's."""
    if hasattr(X, "columns"):
        return every_level(X)
    return Features(X.shape[-1]) if sparse.issparse(X) else read_matrix(X, UNPENALISED)[1]


def read_chunk(X: Any, y: Any, weights: Any, features: Features, response: Response) -> Data:
    """Check all of a chunk but that X is finite. Unlike a whole data set, it may weigh nothing."""
    raw, given = read_matrix(X, features, owner=FIRST_CHUNK)
    if given.count != features.count:
        raise ValueError(f"X has {given.count} columns, but the first chunk has {features.count}")
    if weights is None or (weights := read_numbers("sample_weight", weights)).any():
        return check_response(raw, features, y, weights, response, None)
    data = check_response(raw, features, y, weights == 0, response, None)
    return replace(data, weights=np.zeros(len(data.y)))


def coded_batch(counts: Indices, moments: Stack, features: Features, coding: Coding) -> Batch:
    """Keep a method's columns among those of every level, as reading one whole frame would have."""
    batch = MomentBatch(moments, counts, features)
    if not features.factors or not features.names:
        return batch
    occurs, groups = np.abs(moments.origin + moments.offset).max(axis=0) > 0, features.groups
    places = {j: np.flatnonzero(groups == j) for j, _, _ in features.factors}
    found = {j: tuple(compress(levels, occurs[places[j]])) for j, levels, _ in features.factors}
    chosen, kept = choose_coding(features.names, found, coding), np.ones(features.count, bool)
    for j, _, first in chosen.factors:
        kept[places[j]] = occurs[places[j]] & (occurs[places[j]].cumsum() > first)
    return MomentBatch(batch.with_columns(np.flatnonzero(kept)).moments, counts, chosen)


def require_filled(folds: Batch) -> Batch:
    """Refuse to cross-validate with an empty fold."""
    if not folds.counts.all():
        raise ValueError(f"cv={folds.tasks} needs a row in every fold, got n_samples={folds.counts.sum()}")
    return folds


class FoldMoments:
    """The moments of each of k folds, to which chunks are added in order.

    Rows of positive weight are numbered from ``first_row`` and dealt as they would be in memory.
    """

    def __init__(self, q: int, k: int, seed: int, first_row: int) -> None:
        self.k, self.seed, self.next_row = k, seed, first_row
        self.counts, self.running = np.zeros(k, np.int64), RunningMoments(k, q)
        self.rows, self.weights = np.empty((2, 0), np.int64), np.empty((2, 0))  # as they come, and as dealt
        self.room, self.filled = min(_HELD_SIZE // q, _PIECE_ROWS), 0
        self.held: tuple[Floats, Floats, Floats] | None = None  # X, y and weights of short chunks

    def add(self, data: Data) -> None:
        """Add a chunk from ``read_chunk``. After the first, short ones are copied and added together."""
        n, p = data.raw.shape
        if p + data.y.shape[1] != self.running.q:
            raise ValueError(f"y has {data.y.shape[1]} columns, but the first chunk has {self.running.q - p}")
        short = not data.sparse and 6 * n <= self.room and self.counts.any()
        # Where every row is read at once, the moments show a NaN without a pass of its own.
        if short or data.sparse or (data.weights is not None and not data.weights.all()):
            require_finite("X", data.raw, data.features)
        if not short or self.filled + n > self.room:
            self._add_held()
        if short:
            self._hold(data)
            return
        step = n if data.sparse else _PIECE_ROWS
        for start in range(0, n, step):
            X, y = data.raw[start : start + step] if step < n else data.raw, data.y[start : start + step]
            weights = None if data.weights is None else data.weights[start : start + step]
            self.running.add(X, y, self._deal(len(y), weights))
        if not self.running.is_finite():
            require_finite("X", data.raw, data.features)

    def total(self) -> tuple[Indices, Stack]:
        """Give the row count and the moments of each fold."""
        self._add_held()
        return self.counts, self.running.total()

    def _hold(self, data: Data) -> None:
        (n, p), room = data.raw.shape, self.room
        X, y, weights = self.held = self.held or (
            np.empty((room, p)),
            np.empty((room, data.y.shape[1])),
            np.empty(room),
        )
        own = slice(self.filled, self.filled + n)
        X[own], y[own], weights[own] = data.raw, data.y, 1.0 if data.weights is None else data.weights
        self.filled += n

    def _add_held(self) -> None:
        if self.held and self.filled:
            X, y, weights = (array[: self.filled] for array in self.held)
            self.running.add(X, y, self._deal(self.filled, None if (weights == 1).all() else weights))
            self.filled = 0

    def _deal(self, n: int, weights: Any) -> RowSets:
        count = n if weights is None else int(np.count_nonzero(weights))
        if count > self.rows.shape[1]:  # kept: fresh pages would cost a narrow X more than its products
            self.rows, self.weights = np.tile(np.arange(count), (2, 1)), np.ones((2, count))
        rows = self.rows[0, :count] if weights is None else np.flatnonzero(weights)
        sets = RowSets(
            np.array([0, count]), rows, self.weights[0, :count] if weights is None else weights[rows]
        )
        if self.k > 1:
            labels = deal(count, self.k, self.seed, self.next_row)
            starts = np.append(0, np.bincount(labels, minlength=self.k).cumsum())
            dealt = RowSets(starts, self.rows[1, :count], self.weights[1, :count])
            sort_by_label(labels, sets.rows, sets.weights, starts.copy(), dealt.rows, dealt.weights)
            sets = dealt
        self.counts += sets.starts[1:] - sets.starts[:-1]
        self.next_row += count
        return sets
