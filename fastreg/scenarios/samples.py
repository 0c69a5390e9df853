"""The training sets of a block of replicates, as a batch for solvers and as rows for plain refits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastreg.caching import cached_property
from fastreg.design.bases import PolynomialBasis, count_terms
from fastreg.design.batch import Batch, MomentBatch, RowBatch, Union
from fastreg.design.data import Data
from fastreg.design.features import Features
from fastreg.design.folds import deal, partition
from fastreg.design.limits import Floats, Indices
from fastreg.design.resampled import Resampled
from fastreg.design.rows import RowSets
from fastreg.kernels.moments import Stack

Chunks = Callable[[], Iterator[tuple[range, Data]]]  # each call goes through the same rows


@dataclass(frozen=True)
class Summary:
    """The moments that a method can work from: those of k folds dealt with ``seed``.

    With a ``degree``, they are the moments of X's polynomial basis.
    """

    k: int = 1
    seed: int = 0
    degree: int = 0

    def width(self, p: int) -> int:
        """Count the columns that p columns of X become."""
        return count_terms(p, self.degree) - 1 if self.degree else p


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
        return Resampled(self.data, self.sets)

    def rows(self, index: int) -> tuple[Any, Any, Indices | None]:
        rows, copies = self.sets[index]
        rows = np.repeat(rows, copies.astype(np.int64))
        return take_rows(self.shared, rows), labelled(self.data, rows), rows


@dataclass(frozen=True, eq=False)
class MomentSample(Sample):
    """Samples known by their moments, with a task for each fold of each replicate."""

    parts: dict[Summary, Batch]
    bases: dict[Summary, PolynomialBasis] = field(default_factory=dict)

    def batch(self, summary: Summary | None) -> Batch:
        assert summary is not None
        parts = self.parts[summary]
        if summary.k == 1:
            return parts
        whole = merged(parts, np.ones((1, summary.k)))
        whole.folds = parts
        return whole

    @classmethod
    def from_chunks(cls, chunks: Chunks, summaries: Collection[Summary]) -> "MomentSample":
        """Accumulate one replicate's moments, holding one chunk of its rows at a time."""
        curved, totals = [summary for summary in summaries if summary.degree], dict[Summary, Batch]()
        box = _box(chunks) if curved else ((), ())
        bases = {summary: PolynomialBasis(*box, summary.degree) for summary in curved}
        for rows, data in chunks():
            for summary in summaries:
                batch = RowBatch(_expanded(data, bases[summary]) if summary.degree else data)
                if summary.k > 1:
                    batch = partition(
                        batch, [deal(len(rows), summary.k, summary.seed, rows.start)], summary.k
                    )
                both = [totals[summary], batch] if summary in totals else [batch]
                totals[summary] = merged(_joined(both), np.tile(np.eye(summary.k), len(both)))
        return cls(totals, bases)


def merged(parts: Batch, members: Floats) -> Batch:
    """Pool each run of parts in every way that a row of 0s and 1s lists."""
    union = Union(parts, members)
    return MomentBatch(union.moments, union.counts, parts.features)


def take_rows(X: Any, rows: Indices) -> Any:
    """Copy some rows of an array, a sparse matrix or a frame."""
    from sklearn.utils import _safe_indexing

    return X[rows] if isinstance(X, np.ndarray) else _safe_indexing(X, rows)


def labelled(data: Data, rows: slice | Indices) -> Any:
    """Copy the response of some rows, with classes as their labels."""
    y = data.y[rows, 0]
    return y.copy() if data.classes is None else data.classes[y.astype(np.int64)]


def _box(chunks: Chunks) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Find the centres and radii of the box that the rows span, on which a polynomial's penalty depends."""
    ends = np.array([[data.X.min(axis=0), data.X.max(axis=0)] for _, data in chunks()])
    low, high = ends.min(axis=(0, 1)), ends.max(axis=(0, 1))
    return tuple(((low + high) / 2).tolist()), tuple(np.where(high > low, (high - low) / 2, 1.0).tolist())


def _expanded(data: Data, basis: PolynomialBasis) -> Data:
    columns = basis(data.raw)
    return Data(columns, data.y, None, Features(columns.shape[1]))


def _joined(batches: Sequence[Batch]) -> Batch:
    moments = Stack(*map(np.concatenate, zip(*(batch.moments for batch in batches))))
    return MomentBatch(moments, np.concatenate([batch.counts for batch in batches]), batches[0].features)
