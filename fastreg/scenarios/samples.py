"""The training sets of a block of replicates, as a batch for solvers and as rows for plain refits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastreg.design.batch import Batch, MomentBatch, RowBatch
from fastreg.design.data import Data
from fastreg.design.features import Features
from fastreg.design.folds import Splitting, deal, partition
from fastreg.design.limits import Floats, Indices
from fastreg.design.rows import RowSets, pool
from fastreg.kernels.moments import Stack

Basis = Callable[[Any], Floats]


@dataclass(frozen=True)
class Summary:
    """The moments that a method can work from: those of each of k folds, with X expanded by ``basis``."""

    k: int = 1
    shuffle: bool = True
    seed: int = 0
    basis: Basis | None = None

    @classmethod
    def of_folds(cls, splitting: Splitting) -> "Summary":
        """Describe the folds of an integer ``cv``."""
        return cls(splitting.cv, splitting.shuffle, splitting.seed)

    def labels(self, rows: range, n: int) -> Indices:
        """Give the fold of each of some rows of a sample of n, as ``fold_labels`` would."""
        if self.shuffle:
            return deal(len(rows), self.k, self.seed, rows.start)
        return np.cumsum(even_sizes(n, self.k)).searchsorted(np.arange(rows.start, rows.stop), "right")


class Sample(ABC):
    """The training sets of a block of replicates."""

    @abstractmethod
    def batch(self, summary: Summary | None) -> Batch:
        """Give a task for each replicate. A method that needs the rows passes ``None``."""


class RowSample(Sample):
    """Samples whose rows are at hand."""

    whole: RowBatch

    def batch(self, summary: Summary | None) -> Batch:
        return self.whole

    @abstractmethod
    def rows(self, index: int) -> tuple[Any, Any, Indices | None]:
        """Give a replicate's X and y, and which original row each is where some are copies."""


@dataclass(frozen=True, eq=False)
class Slabs(RowSample):
    """Samples that have rows of their own, one after the other."""

    data: Data
    count: int
    shared: Any = None  # the X of every sample as the caller gave it, for plain refits

    @cached_property
    def whole(self) -> RowBatch:  # type: ignore[override]
        """A slab for each replicate."""
        return RowBatch(self.data, slabs=self.count)

    def rows(self, index: int) -> tuple[Any, Any, Indices | None]:
        n = len(self.data.y) // self.count
        own = slice(index * n, (index + 1) * n)
        X = self.data.raw[own].copy() if self.shared is None else take_rows(self.shared, np.arange(n))
        return X, labelled(self.data, own), None


@dataclass(frozen=True, eq=False)
class Resamples(RowSample):
    """Samples with replacement: weights on the rows of one table."""

    data: Data
    sets: RowSets
    shared: Any

    @cached_property
    def whole(self) -> RowBatch:  # type: ignore[override]
        """A set of weighted rows for each replicate, so that a row's copies are never split."""
        return RowBatch(self.data, self.sets)

    def rows(self, index: int) -> tuple[Any, Any, Indices | None]:
        rows, copies = self.sets[index]
        rows = np.repeat(rows, copies.astype(np.int64))
        return take_rows(self.shared, rows), labelled(self.data, rows), rows


@dataclass(frozen=True, eq=False)
class MomentSample(Sample):
    """Samples known by their moments, with a task for each fold of each replicate."""

    parts: dict[Summary, Batch]

    def batch(self, summary: Summary | None) -> Batch:
        assert summary is not None
        parts = self.parts[summary]
        if summary.k == 1:
            return parts
        whole = merged(parts, np.ones((1, summary.k)))
        whole.folds = parts
        return whole

    @classmethod
    def from_chunks(
        cls, chunks: Iterable[tuple[range, Data]], n: int, summaries: Collection[Summary]
    ) -> "MomentSample":
        """Accumulate one replicate's moments, holding one chunk of its rows at a time."""
        totals: dict[Summary, Batch] = {}
        for rows, data in chunks:
            for summary in summaries:
                batch = RowBatch(data if summary.basis is None else _expanded(data, summary.basis))
                if summary.k > 1:
                    batch = partition(batch, [summary.labels(rows, n)], summary.k)
                both = [totals[summary], batch] if summary in totals else [batch]
                totals[summary] = merged(_joined(both), np.tile(np.eye(summary.k), len(both)))
        return cls(totals)


def merged(parts: Batch, members: Floats) -> Batch:
    """Pool each run of parts in every way that a row of 0s and 1s lists."""
    counts = parts.counts.reshape(-1, members.shape[1]) @ members.T.astype(np.int64)
    return MomentBatch(pool(parts.moments, members), counts.ravel(), parts.features)


def even_sizes(n: int, k: int) -> Indices:
    """Cut n into k parts, the larger ones first."""
    return n // k + (np.arange(k) < n % k)


def take_rows(X: Any, rows: Indices) -> Any:
    """Copy some rows of an array, a sparse matrix or a frame."""
    from sklearn.utils import _safe_indexing

    return X[rows] if isinstance(X, np.ndarray) else _safe_indexing(X, rows)


def labelled(data: Data, rows: slice | Indices) -> Any:
    """Copy the response of some rows, with classes as their labels."""
    y = data.y[rows, 0]
    return y.copy() if data.classes is None else data.classes[y.astype(np.int64)]


def _expanded(data: Data, basis: Basis) -> Data:
    columns = basis(data.raw)
    return Data(columns, data.y, None, Features(columns.shape[1]))


def _joined(batches: Sequence[Batch]) -> Batch:
    moments = Stack(*map(np.concatenate, zip(*(batch.moments for batch in batches))))
    return MomentBatch(moments, np.concatenate([batch.counts for batch in batches]), batches[0].features)
