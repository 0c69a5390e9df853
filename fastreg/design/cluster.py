"""A batch whose rows stay on Dask's workers. Only moments, and other sums over rows, come back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from fastreg.caching import cached_property
from fastreg.design.batch import Batch
from fastreg.design.chunks import (
    FoldMoments,
    coded_batch,
    first_features,
    is_empty,
    read_chunk,
    require_filled,
)
from fastreg.design.data import Data, Response, require_finite
from fastreg.design.features import Coding, Features
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.partitions import Partitions
from fastreg.design.rows import merge, pool, writable
from fastreg.kernels.moments import Stack

Classes = tuple[NDArray[Any], Floats]  # the sorted labels, and the total weight of each


def add(results: list[Any]) -> Any:
    """Sum arrays or numbers, or tuples of them field by field."""
    return tuple(map(sum, zip(*results))) if isinstance(results[0], tuple) else sum(results)


class ClusterBatch(Batch):
    """One task over a Dask array or frame. Nothing is read until a solver asks for what needs a pass."""

    tasks = 1

    def __init__(self, X: Any, y: Any, sample_weight: Any, response: Response, coding: Coding) -> None:
        self.partitions, self.kind, self.coding = Partitions(X, y, sample_weight), response, coding
        self.targets = self.partitions.targets
        if self.targets != 1 and response != "numbers":
            raise ValueError(f"y must have one value a row, got {self.targets}")
        self.every_level = _frame_features(X) if hasattr(X, "columns") else Features(X.shape[1])
        self._parts: Batch | None = None  # the result of the last pass: the folds, or else the whole

    @cached_property
    def features(self) -> Features:  # type: ignore[override]
        """The columns. Which levels of a factor occur is known only after a pass."""
        return self._read().features if self.every_level.factors else self.every_level

    @cached_property
    def counts(self) -> Indices:  # type: ignore[override]
        """The number of rows with positive weight."""
        return self._read().counts.sum(keepdims=True)

    @property
    def classes(self) -> NDArray[Any]:
        """A classifier's labels, sorted."""
        return self._classes[0]

    @property
    def class_weights(self) -> Floats:
        """The total weight of each of ``classes``."""
        return self._classes[1]

    def reduce(
        self, function: Callable[..., Any], *args: Any, merge: Callable[[list[Any]], Any] = add
    ) -> Any:
        """Run ``function(data, *args)`` on the workers for each chunk with any weight, and merge."""
        return self.partitions.reduce(partial(_visit, self._reader(self.features), function, args), merge)

    def fold_moments(self, k: int, seed: int) -> tuple[Indices, Stack]:
        """Make one pass for the row counts and moments of k folds, with a column for every level."""
        q = self.every_level.count + self.targets
        reserve(2 * k * q * q, f"holding {k} set(s) of moments of {q} columns")
        leaf = partial(_chunk_moments, self._reader(self.every_level), k, seed)
        counts, stack = _require_some(self.partitions.reduce(leaf, _merge_moments, numbered=k > 1))
        return counts, writable(*stack)

    def stored_folds(self, k: int, seed: int) -> Batch:
        self.folds = self._parts = coded_batch(*self.fold_moments(k, seed), self.every_level, self.coding)
        return require_filled(self.folds)

    def require_rows(self, purpose: str) -> NoReturn:
        raise ValueError(
            f"{purpose} needs the rows in memory, and Dask leaves them on the workers: compute X and y"
        )

    def rows(self, task: int) -> NoReturn:
        self.require_rows("this method")

    def _moments(self) -> Stack:
        parts = self._read()
        return pool(parts.moments, np.ones((1, parts.tasks)))

    def _read(self) -> Batch:
        self._parts = self._parts or coded_batch(*self.fold_moments(1, 0), self.every_level, self.coding)
        return self._parts

    def _reader(self, features: Features) -> "_Reader":
        return _Reader(features, self.kind, self.classes if self.kind == "classes" else None)

    @cached_property
    def _classes(self) -> Classes:
        leaf = partial(_chunk_classes, _Reader(self.every_level, "classes", None))
        return _require_some(self.partitions.reduce(leaf, _merge_classes))


@dataclass(frozen=True, eq=False)
class _Reader:
    """How a worker checks a chunk."""

    features: Features
    response: Response
    classes: NDArray[Any] | None

    def __call__(self, chunk: tuple[Any, Any, Any]) -> Data | None:
        if is_empty(*chunk[:2]):
            return None
        data = read_chunk(*chunk, self.features, self.response)
        if self.classes is None or data.classes is None:
            return data
        codes = self.classes.searchsorted(data.classes).astype(np.float64)
        return replace(data, y=codes[data.y.astype(np.int64)], classes=self.classes)


def _frame_features(X: Any) -> Features:
    """Read the columns from a Dask frame's types alone, so that all the workers agree on them."""
    for name, dtype in X.dtypes.items():
        if dtype.kind not in "fiub" and not (dtype.name == "category" and X[name].cat.known):
            raise TypeError(
                f"X column {name!r} holds {dtype}, not numbers. If it is a factor, the workers must agree "
                f"on its levels: list them in a categorical type, or call X.categorize([{name!r}])."
            )
    return first_features(X._meta)


def _require_some(result: Any) -> Any:
    if result is None:
        raise ValueError("X has no rows of positive weight")
    return result


def _visit(read: _Reader, function: Callable[..., Any], args: tuple[Any, ...], chunk: Any) -> Any:
    data = read(chunk)
    if data is None:
        return None
    require_finite("X", data.raw, data.features)
    return function(data, *args) if data.weights is None or data.weights.any() else None


def _chunk_moments(read: _Reader, k: int, seed: int, chunk: Any, first_row: int = 0) -> Any:
    data = read(chunk)
    if data is None:
        return None
    sums = FoldMoments(data.features.count + data.y.shape[1], k, seed, first_row)
    sums.add(data)
    return sums.total() if sums.counts.any() else None


def _merge_moments(results: list[tuple[Indices, Stack]]) -> tuple[Indices, Stack]:
    counts, stacks = zip(*results)
    return np.sum(counts, axis=0), merge(stacks)


def _chunk_classes(read: _Reader, chunk: Any) -> Classes | None:
    data = read(chunk)
    if data is None or data.classes is None:
        return None
    return data.classes, np.bincount(data.y[:, 0].astype(np.int64), data.weights).astype(np.float64)


def _merge_classes(results: list[Classes]) -> Classes:
    labels, weights = map(np.concatenate, zip(*results))
    classes, codes = np.unique(labels, return_inverse=True)
    return classes, np.bincount(codes, weights).astype(np.float64)
