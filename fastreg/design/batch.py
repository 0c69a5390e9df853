"""Batches: the training sets, or tasks, that a solver fits in one call."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fastreg.caching import cached_property
from fastreg.design.data import Data
from fastreg.design.features import Features
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.rows import RowSets, flatten, pool, stack_moments
from fastreg.kernels.columns import Matrix, Weighting, describe_sparse
from fastreg.kernels.moments import Stack
from fastreg.kernels.spreads import spread


@dataclass(frozen=True, eq=False)
class Statistics:
    """Each task's total weight, and the means and centred sums of squares of ``[X y]``, (tasks, q)."""

    weight: Floats
    means: Floats
    squares: Floats

    @property
    def scales(self) -> Floats:
        """Standard deviations (ddof=0), with 1 for a constant column."""
        return np.sqrt(np.where(self.squares > 0, self.squares / self.weight[:, None], 1.0))


class Batch(ABC):
    """Several training sets over the same columns: folds, replicates, or the one set of a plain fit.

    A solver asks for the form it wants (``moments``, ``weights`` or ``rows``), which is computed once.
    ``data`` is ``None`` where only moments are known. Its rows form ``slabs`` equal runs, one for each
    independent data set, and the tasks are divided evenly among the slabs, in order.
    """

    tasks: int
    features: Features
    targets: int
    counts: Indices  # (tasks,) rows with positive weight
    data: Data | None = None
    slabs: int = 1
    folds: "Batch | None" = None  # every task cut into the k folds that cross-validation must use
    parts: "Batch | None" = (
        None  # every task cut into equally many parts, whose moments will be needed anyway
    )

    @property
    def p(self) -> int:
        """The number of columns."""
        return self.features.count

    @property
    def has_moments(self) -> bool:
        """Whether ``moments`` costs no further pass over the rows."""
        parts = self.folds or self.parts
        return "moments" in vars(self) or self.data is None or (parts is not None and parts.has_moments)

    @cached_property
    def moments(self) -> Stack:
        """The moments of ``[X y]`` for each task. They are shared, so nothing writes to them."""
        if parts := self.folds or self.parts:
            return pool(parts.moments, np.ones((1, parts.tasks // self.tasks)))
        return self._moments()

    @abstractmethod
    def _moments(self) -> Stack: ...

    @abstractmethod
    def rows(self, task: int) -> tuple[Indices, Floats]:
        """Give a task's rows of ``data``, ascending, and their positive weights."""

    def require_rows(self, purpose: str) -> Data:
        """Give ``data``, or say that ``purpose`` can't be served from moments."""
        if self.data is None:
            raise ValueError(f"{purpose} needs the rows, and Moments don't hold them: pass X and y")
        return self.data

    def stored_folds(self, k: int, seed: int) -> "Batch":
        """Give every task cut into k folds, where the rows aren't at hand to be dealt with ``seed``."""
        if self.folds is None:
            raise ValueError(f"cross-validation needs each fold's moments: make the Moments with folds={k}")
        if (stored := self.folds.tasks // self.tasks) != k:
            raise ValueError(f"the moments were stored in {stored} folds, so cv must be {stored}, got {k}")
        return self.folds

    def products(self, fit_intercept: bool) -> tuple[Floats, Floats]:
        """Give the cross-products of ``[X y]``, (tasks, q, q), and the point that they are taken about."""
        weight, origin, offset, cross = self.moments
        means = origin + offset
        if fit_intercept:
            return cross, means
        return cross + weight[:, None, None] * (means[:, :, None] * means[:, None, :]), np.zeros_like(means)

    @cached_property
    def weights(self) -> Floats:
        """Each task's weights on the rows of its slab, (tasks, n)."""
        n = len(self.require_rows("this method").y) // self.slabs
        reserve(self.tasks * n, f"weighting {n} rows for {self.tasks} fits")
        weights = np.zeros((self.tasks, n))
        for task, out in enumerate(weights):
            rows, values = self.rows(task)
            out[rows % n] = values
        return weights

    @cached_property
    def weighting(self) -> Weighting:
        """``weights`` in the form that kernels take."""
        weights = self.weights
        return Weighting(
            weights, weights.sum(axis=1), self.counts, weights.argmax(axis=1), self.tasks // self.slabs
        )

    @cached_property
    def matrix(self) -> Matrix:
        """X in the form that kernels take."""
        return as_matrix(self.require_rows("this method").X, self.slabs)

    @cached_property
    def statistics(self) -> Statistics:
        """Column means and spreads, from moments if they are at hand, and otherwise in O(np) time."""
        if self.data is None or self.has_moments:
            weight, origin, offset, cross = self.moments
            return Statistics(weight, origin + offset, np.diagonal(cross, axis1=1, axis2=2))
        X, y = self.column_statistics, self.response
        return Statistics(y.weight, np.hstack([X.means, y.means]), np.hstack([X.squares, y.squares]))

    @cached_property
    def column_statistics(self) -> Statistics:
        """``statistics`` of X alone."""
        if self.data is None or self.has_moments:
            both = self.statistics
            return Statistics(both.weight, both.means[:, : self.p], both.squares[:, : self.p])
        return self._describe(self.data.X)

    @cached_property
    def response(self) -> Statistics:
        """``statistics`` of y alone, without a pass over X."""
        if self.data is None or self.has_moments or "statistics" in vars(self):
            both = self.statistics
            return Statistics(both.weight, both.means[:, self.p :], both.squares[:, self.p :])
        return self._describe(self.data.y)

    def _describe(self, values: Any) -> Statistics:
        X, weighting = (
            self.matrix if sparse.issparse(values) else as_matrix(values, self.slabs),
            self.weighting,
        )
        if len(X.starts):
            means, squares = np.empty((2, self.tasks, X.p))
            describe_sparse(X, weighting, means, squares)
            return Statistics(weighting.totals, means, squares)
        pieces = min(X.n * X.p // 2**17, 8 // self.tasks) or 1
        bands, strips = (pieces, 1) if X.n >= X.p else (1, max(pieces, X.p // 4096))
        both = np.zeros((2, self.tasks, bands, X.p))
        spread(X, weighting, both[0], both[1], strips)
        sums, squares = both.sum(axis=2)
        offsets = sums / weighting.totals[:, None]
        anchors = values[weighting.anchors + np.arange(self.tasks) // weighting.tasks_per_slab * X.n]
        return Statistics(weighting.totals, anchors + offsets, np.maximum(squares - offsets * sums, 0))

    def task(self, task: int) -> "Batch":
        """Make a batch of one of the tasks."""
        moments = Stack(*(array[task : task + 1] for array in self.moments)) if self.has_moments else None
        if self.data is None:
            assert moments is not None
            return MomentBatch(moments, self.counts[task : task + 1], self.features)
        (rows, weights), data = self.rows(task), self.data
        if self.slabs > 1:
            n = len(data.y) // self.slabs
            slab = slice(rows[0] // n * n, (rows[0] // n + 1) * n)
            rows, data = (
                rows % n,
                replace(data, raw=data.raw[slab], y=data.y[slab], weights=None, groups=None),
            )
        batch = RowBatch(data, RowSets.join([(rows, weights)]))
        if moments is not None:
            batch.moments = moments
        return batch

    def with_data(self, data: Data) -> "Batch":
        """Make the same tasks over other columns of the same rows."""
        return RowBatch(data, RowSets.join([self.rows(task) for task in range(self.tasks)]), self.slabs)

    def with_columns(self, columns: Indices, targets: Indices | None = None) -> "Batch":
        """Make the same tasks over some columns of X, and of y."""
        features = Features(len(columns))
        targets = np.arange(self.targets) if targets is None else targets
        data, moments = self.data, None
        if self.has_moments:
            kept: Indices = np.r_[columns, self.p + targets]
            weight, origin, offset, cross = self.moments
            moments = Stack(
                weight,
                origin.take(kept, axis=1),
                offset.take(kept, axis=1),
                cross.take(kept, axis=1).take(kept, axis=2),
            )
            if data is None:
                return MomentBatch(moments, self.counts, features)
        assert data is not None
        raw = (
            data.raw
            if np.array_equal(columns, np.arange(self.p))
            else (data.X if data.sparse else data.raw)[:, columns]
        )
        batch = self.with_data(replace(data, raw=raw, y=data.y.take(targets, 1), features=features))
        if moments is not None:
            batch.moments = moments
        return batch


class RowBatch(Batch):
    """Tasks that are sets of rows. Without ``sets``, each slab is one task with the data's own weights."""

    data: Data

    def __init__(self, data: Data, sets: RowSets | None = None, slabs: int = 1) -> None:
        n = len(data.y)
        if sets is None and data.weights is None:
            sets = RowSets(np.arange(0, n + 1, n // slabs), np.arange(n), np.ones(n))
        elif sets is None and data.weights is not None:
            sets = RowSets.from_weights(data.weights.reshape(slabs, -1), slabs)
        assert sets is not None
        self.data, self.sets, self.slabs = data, sets, slabs
        self.features, self.targets = data.features, data.y.shape[1]
        self.tasks, self.counts = len(sets.starts) - 1, sets.starts[1:] - sets.starts[:-1]

    def _moments(self) -> Stack:
        return stack_moments(self.data, self.sets)

    def rows(self, task: int) -> tuple[Indices, Floats]:
        return self.sets[task]


class MomentBatch(Batch):
    """Tasks known by their moments alone."""

    def __init__(self, moments: Stack, counts: Indices, features: Features) -> None:
        self.moments, self.counts, self.features = moments, counts, features
        self.tasks, self.targets = len(counts), moments.origin.shape[1] - features.count

    def _moments(self) -> Stack:
        return self.moments

    def rows(self, task: int) -> tuple[Indices, Floats]:
        raise ValueError("Moments don't hold the rows: pass X and y")


class Union(Batch):
    """Tasks that are unions of disjoint parts, whose moments are therefore computed only once.

    Each run of ``members.shape[1]`` parts gives one task for each row of 0s and 1s in ``members``.
    """

    def __init__(self, parts: Batch, members: Floats) -> None:
        self.source, self.members = parts, members
        self.data, self.slabs, self.features, self.targets = (
            parts.data,
            parts.slabs,
            parts.features,
            parts.targets,
        )
        self.counts = (parts.counts.reshape(-1, members.shape[1]) @ members.T.astype(np.int64)).ravel()
        self.tasks = len(self.counts)

    @property
    def has_moments(self) -> bool:
        return self.source.has_moments or super().has_moments

    def _moments(self) -> Stack:
        return pool(self.source.moments, self.members)

    def rows(self, task: int) -> tuple[Indices, Floats]:
        run, way = divmod(task, len(self.members))
        parts = run * self.members.shape[1] + np.flatnonzero(self.members[way])
        rows, weights = map(np.concatenate, zip(*map(self.source.rows, parts)))
        order = np.argsort(rows, kind="stable")
        return rows[order], weights[order]

    @cached_property
    def weights(self) -> Floats:
        parts = self.source.weights
        return (self.members @ parts.reshape(-1, self.members.shape[1], parts.shape[1])).reshape(
            self.tasks, -1
        )

    def with_data(self, data: Data) -> Batch:
        return Union(self.source.with_data(data), self.members)


def as_matrix(X: Any, slabs: int = 1) -> Matrix:
    """Wrap a float64 array, or a CSC array, for kernels."""
    n, p = X.shape[0] // slabs, X.shape[1]
    if isinstance(X, np.ndarray):
        none = np.empty(0, np.int64)
        return Matrix(*flatten(X), none, none, n, p)
    return Matrix(
        np.ascontiguousarray(X.data), 0, 0, X.indptr.astype(np.int64), X.indices.astype(np.int64), n, p
    )
