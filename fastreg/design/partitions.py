"""Dask collections as numbered chunks of rows: align them, reduce them in a tree, and map over them.

Dask is imported only once a caller has passed one of its collections.
"""

from collections.abc import Callable, Sequence
from functools import partial
from inspect import ismethod
from itertools import accumulate
from math import isnan
from threading import Event
from typing import Any
from uuid import uuid4

import numpy as np

from fastreg.design.chunks import naming_chunk
from fastreg.design.data import read_numbers
from fastreg.kernels.runtime.loader import backend, use_backend
from fastreg.kernels.runtime.threads import thread_count, use_threads
from fastreg.progress import Progress, abandoned

_FAN_IN = 8


def is_lazy(X: Any) -> bool:
    """Tell whether X is a Dask collection."""
    return type(X).__module__.startswith("dask")


def map_rows(X: Any, function: Callable[[Any], Any], tail: Sequence[int], dtype: Any = np.float64) -> Any:
    """Apply ``function`` to each chunk of rows, lazily. It returns an array of shape (rows, *tail)."""
    _require_matrix(X)
    empty = np.empty((0, *tail), dtype)
    apply = partial(_apply, partial(_as_task, backend(), function), empty)
    if _is_frame(X):
        if all(kind.kind in "fiub" for kind in X.dtypes):  # wrong columns then fail now, not on a worker
            function(type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns))
        return X.map_partitions(apply, meta=empty, enforce_metadata=False)
    function(np.zeros((1, X.shape[1])))
    axes = {"new_axis": list(range(2, empty.ndim))} if tail else {"drop_axis": 1}
    return X.rechunk({1: -1}).map_blocks(apply, chunks=(X.chunks[0], *tail), meta=empty, **axes)


class Partitions:
    """X, y and weights, cut at the same rows. Chunk i is a task that gives ``(X, y, weights)``."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        _require_matrix(X)
        if y is None:
            raise ValueError("fitting requires y to be passed, but the target y is None")
        y = y if hasattr(y, "ndim") and hasattr(y, "shape") else np.asarray(y)
        if y.ndim not in (1, 2):
            raise ValueError(f"y must have one value a row, got shape {y.shape}")
        self.targets = 1 if y.ndim == 1 else int(y.shape[1])
        weights = weights if weights is None or is_lazy(weights) else read_numbers("sample_weight", weights)
        scalar = weights is None or not weights.ndim
        pack, others = (partial(_pack, weights=weights), [y]) if scalar else (_pack, [y, weights])
        packed, lengths = (_pack_frame if _is_frame(X) else _pack_array)(pack, X, others)
        self.chunks = list(packed.to_delayed())
        self.lengths = lengths if scalar else None  # of the rows with positive weight, where that is known

    def reduce(
        self, leaf: Callable[..., Any], merge: Callable[[list[Any]], Any], numbered: bool = False
    ) -> Any:
        """Run ``leaf(chunk)`` on the workers and merge the results, other than ``None``, in a fixed tree.

        If ``numbered``, it also gets the number of rows of positive weight before its chunk.
        """
        from dask.base import get_scheduler
        from dask.delayed import Delayed
        from dask.highlevelgraph import HighLevelGraph

        name, tasks = uuid4().hex, dict[Any, Any]()
        firsts = self._firsts(name, tasks) if numbered else []
        leaves = [(f"fastreg-chunk-{name}", index) for index in range(len(self.chunks))]
        for index, chunk in enumerate(self.chunks):
            read = partial(_as_task, backend(), partial(_named, leaf, index))
            tasks[leaves[index]] = (read, chunk.key, firsts[index]) if numbered else (read, chunk.key)
        levels = _add_tree(name, tasks, leaves, partial(_as_task, backend(), partial(_merge_some, merge)))
        # Progress waits on these marks, because waiting on the results would keep them all in memory.
        marks = {(f"fastreg-done-{name}", index): (type, key) for index, key in enumerate(levels[0])}
        graph = HighLevelGraph.from_collections(name, tasks | marks, self.chunks[:1])
        scheduler = get_scheduler(cls=Delayed)
        run = _run_on_client if ismethod(scheduler) else _run_locally  # a Client supplies its method `get`
        with Progress(len(marks), "chunks") as progress:
            return run(scheduler, graph, [levels[-1][0], *marks], progress)

    def _firsts(self, name: str, tasks: dict[Any, Any]) -> list[Any]:
        """Give the number of rows of positive weight before each chunk, or a task that finds it.

        Counting as the chunks are read spares a pass. The counts form a Fenwick tree, because along a chain
        each worker would wait for the one before it.
        """
        if self.lengths is not None:
            return list(accumulate(self.lengths, initial=0))
        firsts, spans = [(sum, list[Any]())], list[Any]()  # `spans` covers the chunks so far, longest first
        for index, chunk in enumerate(self.chunks[:-1]):
            kept, key = (index + 1).bit_count() - 1, (f"fastreg-count-{name}", index)
            tasks[key] = (_count_on, spans[kept:], chunk.key)
            spans = [*spans[:kept], key]
            firsts.append((sum, spans))
        return firsts


def _add_tree(name: str, tasks: dict[Any, Any], keys: list[Any], merge: Any) -> list[list[Any]]:
    """Add tasks that merge ``keys`` in order, and give the keys of each level. The last holds the root."""
    levels: list[list[Any]] = []
    while len(keys) > 1 or not levels:
        groups = [keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN)]
        keys = [(f"fastreg-merge-{name}", len(levels), index) for index in range(len(groups))]
        tasks.update((key, (merge, group)) for key, group in zip(keys, groups))
        levels.append(keys)
    return levels


def _run_locally(get: Any, graph: Any, keys: list[Any], progress: Progress) -> Any:
    """Compute the first key, with a step of progress for each of the others."""
    import dask.callbacks

    marks = set(keys[1:])
    step = None, None, None, lambda key, *_: progress.advance(key in marks), None  # runs after each task
    options: dict[str, Any] = {"callbacks": [*dask.callbacks.Callback.active, step]}
    if get is dask.threaded.get:
        options["num_workers"] = dask.config.get("num_workers", None) or thread_count()
    return get(graph, keys, **options)[0]


def _run_on_client(get: Any, graph: Any, keys: list[Any], progress: Progress) -> Any:
    from distributed import as_completed

    root, *marks = get(graph, keys, sync=False)
    try:
        for mark in as_completed(marks):
            mark.result()
            progress.advance()
        return root.result()
    finally:
        for future in root, *marks:  # a traceback would keep them, and their work, alive
            future.release()


def _is_frame(X: Any) -> bool:
    return hasattr(X, "map_partitions")


def _require_matrix(X: Any) -> None:
    if getattr(X, "ndim", None) != 2:
        raise ValueError(f"X must be a 2-d Dask array or a Dask data frame, got {X!r}")
    if not X.shape[1] > 0:
        raise ValueError(f"X must have a known, positive number of columns, got {X.shape[1]}")


def _pack_array(pack: Callable[..., Any], X: Any, others: list[Any]) -> tuple[Any, Sequence[int] | None]:
    import dask.array as da

    X = X.rechunk({1: -1})
    others = [own.to_dask_array() if _is_frame(own) else own for own in others]
    if isnan(X.shape[0]) and not all(_pairs_blindly(own, X.chunks[0]) for own in others):
        X = X.copy().compute_chunk_sizes()
    lengths = None if isnan(X.shape[0]) else X.chunks[0]
    arrays = [X, *(_cut(own, X.chunks[0]) for own in others)]
    pairs = [part for array, axis in zip(arrays, "jkl") for part in (array, f"i{axis}"[: array.ndim])]
    return da.blockwise(pack, "i", *pairs, align_arrays=False, meta=np.empty(0, object)), lengths


def _pack_frame(pack: Callable[..., Any], X: Any, others: list[Any]) -> tuple[Any, None]:
    """Join the parts in one expression: computed apart, a shuffled frame's rows could come out of step."""
    import dask.dataframe as dd

    if not all(_is_frame(own) and own.npartitions == X.npartitions for own in others):
        X = X.optimize()
        lengths = tuple(X.map_partitions(len).compute())
        arrays = [own.to_dask_array(lengths=True) if _is_frame(own) else own for own in others]
        others = [dd.from_dask_array(_cut(own, lengths)) for own in arrays]
    options = {"meta": (None, object), "enforce_metadata": False, "align_dataframes": False}
    return dd.map_partitions(pack, *(own.clear_divisions() for own in (X, *others)), **options), None


def _pairs_blindly(values: Any, lengths: tuple[Any, ...]) -> bool:
    """Tell whether chunks of unknown lengths are taken to match, as they do when cut from one frame."""
    return isnan(values.shape[0]) and isnan(sum(lengths)) and values.numblocks[0] == len(lengths)


def _cut(values: Any, lengths: tuple[Any, ...]) -> Any:
    """Cut y or the weights into chunks of these lengths."""
    import dask.array as da

    values = values if is_lazy(values) else da.from_array(np.asanyarray(values), -1, name=False)
    values = values.rechunk({1: -1}) if values.ndim > 1 else values
    if _pairs_blindly(values, lengths):
        return values
    values = values.copy().compute_chunk_sizes() if isnan(values.shape[0]) else values
    if len(values) != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows, but y or sample_weight has {len(values)}")
    return values.rechunk({0: lengths})


def _pack(X: Any, y: Any, weights: Any = None) -> tuple[Any, ...]:
    # `blockwise` passes a 2-d array's chunk inside a list.
    return tuple(part[0] if isinstance(part, list) else part for part in (X, y, weights))


def _count_on(before: list[int], chunk: tuple[Any, ...]) -> int:
    X, _, weights = chunk
    return sum(before) + (int(np.count_nonzero(np.asarray(weights))) if np.ndim(weights) else X.shape[0])


def _as_task(name: str, function: Callable[..., Any], *args: Any) -> Any:
    """Run on the caller's backend, and on one thread, since Dask runs a task on every core. Draw no bars."""
    token = abandoned.set(Event())
    try:
        with use_backend(name), use_threads(1):
            return function(*args)
    finally:
        abandoned.reset(token)


def _named(function: Callable[..., Any], index: int, *args: Any) -> Any:
    with naming_chunk(index):
        return function(*args)


def _merge_some(merge: Callable[[list[Any]], Any], results: list[Any]) -> Any:
    results = [result for result in results if result is not None]
    return merge(results) if results else None


def _apply(
    function: Callable[..., Any], empty: Any, X: Any, block_id: Any = None, partition_info: Any = None
) -> Any:
    if not X.shape[0]:
        return empty
    return _named(function, block_id[0] if block_id else partition_info["number"], X)
