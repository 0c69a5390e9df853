"""Sets of weighted rows, and their moments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from fastreg.design.data import Data
from fastreg.design.limits import Floats, Indices, aligned, reserve
from fastreg.design.products import as_columns
from fastreg.kernels.compressed import add_outer_products
from fastreg.kernels.moments import (
    BLOCK_ROWS,
    BLOCK_WIDTH,
    Source,
    Stack,
    Sweep,
    accumulate,
    add_rows,
    mirror,
    pool_sets,
    pool_share,
)
from fastreg.kernels.runtime.threads import thread_count
from fastreg.progress import Progress

_MOST_LANES = 16
_MOST_TASKS = 256  # more sets than this need no lanes
_TASK_WORK = 2**21  # multiplications that repay a task
_CALL_WORK = 2**32  # and that come between returns to Python
_SPARSE_CALL = 2**27  # the same for sparse rows
_COPY_SIZE = 2**20  # entries converted at a time, where kernels can't read X in place
_DENSE_SHARE = 0.07  # above this share of stored entries, dense blocks are quicker than sparse products
_NO_DOUBLES, _NO_SINGLES = np.empty(0), np.empty(0, np.float32)


@dataclass(frozen=True, eq=False)
class RowSets:
    """Set t is ``rows[starts[t]:starts[t + 1]]``, in ascending order, with the matching positive weights."""

    starts: Indices
    rows: Indices
    weights: Floats

    @classmethod
    def from_weights(cls, weights: Floats, slabs: int = 1) -> Self:
        """Make a set from each row of ``weights``, (sets, rows in a slab). See ``Batch`` for slabs."""
        sets, rows = np.nonzero(weights)
        starts = np.searchsorted(sets, np.arange(len(weights) + 1))
        return cls(starts, rows + sets // (len(weights) // slabs) * weights.shape[1], weights[sets, rows])

    @classmethod
    def join(cls, sets: list[tuple[Indices, Floats]]) -> Self:
        """Make sets from (rows, weights) pairs."""
        rows, weights = zip(*sets)
        return cls(np.cumsum([0, *map(len, rows)]), np.concatenate(rows), np.concatenate(weights))

    def __getitem__(self, index: int) -> tuple[Indices, Floats]:
        span = slice(self.starts[index], self.starts[index + 1])
        return self.rows[span], self.weights[span]

    def between(self, start: int, stop: int) -> Self:
        """Keep the rows from ``start`` to ``stop``, numbered from ``start``."""
        sets = [
            (*self[t], slice(*self[t][0].searchsorted([start, stop]))) for t in range(len(self.starts) - 1)
        ]
        return self.join([(rows[span] - start, weights[span]) for rows, weights, span in sets])


def empty_stack(sets: int, q: int) -> Stack:
    """Allocate the moments of so many empty sets."""
    reserve(2 * sets * q * q, f"holding {sets} set(s) of moments of {q} columns")
    return Stack(np.zeros(sets), np.zeros((sets, q)), np.zeros((sets, q)), np.zeros((sets, q, q)))


def is_finite(stack: Stack) -> bool:
    """Tell whether every entry that went into some moments was finite, and its square too."""
    return bool(np.einsum("tjj->", stack.cross) + np.vdot(stack.origin, stack.origin) < 1e300)


def writable(*fields: Floats) -> Stack:
    """Make a stack of arrays that a pickle or a worker may have left read-only, which kernels refuse."""
    return Stack(*(np.require(field, requirements=["C", "A", "W"]) for field in fields))


def pool(parts: Stack, members: Floats) -> Stack:
    """Merge each run of ``members.shape[1]`` parts in every way that a row of 0s and 1s lists."""
    (ways, run), (count, q) = members.shape, parts.origin.shape
    out = empty_stack(count // run * ways, q)
    workers = _workers(len(out.weight), 4 * count * ways * q * q)
    _run(pool_share, pool_sets, parts, members, out, np.empty((workers, run, q)))
    return out


def merge(stacks: Sequence[Stack]) -> Stack:
    """Merge stacks of equally many sets, set by set."""
    if len(stacks) == 1:
        return stacks[0]
    parts = Stack(*(np.stack(field, 1).reshape(-1, *field[0].shape[1:]) for field in zip(*stacks)))
    return pool(parts, np.ones((1, len(stacks))))


def stack_moments(data: Data, sets: RowSets) -> Stack:
    """Compute the moments of each set, in one pass over the rows and without a whole copy of them."""
    running = RunningMoments(len(sets.starts) - 1, data.raw.shape[1] + data.y.shape[1])
    running.add(data.raw, data.y, sets)
    return running.total()


class RunningMoments:
    """The moments of several sets, to which rows are added as they arrive."""

    def __init__(self, sets: int, q: int) -> None:
        self.sets, self.q = sets, q
        self.stacks: dict[int, Stack] = {}  # by the number of lanes that each set is cut into

    def add(self, X: Any, y: Floats, sets: RowSets) -> None:
        """Add rows of a checked X and y to each set."""
        dense = isinstance(X, np.ndarray)
        if dense and _in_place(X):
            self._sweep(X, y, sets)
        elif not dense and X.nnz < _DENSE_SHARE * X.shape[0] * X.shape[1]:
            earlier = [self.stacks[1]] if 1 in self.stacks else []
            self.stacks[1] = merge([*earlier, _sparse_moments(X, y, sets)])
        else:
            X, step = X if dense else X.tocsr(), max(_COPY_SIZE // self.q, self.q)
            for start in range(0, len(y), step):
                rows, own = X[start : start + step], sets.between(start, start + step)
                self._sweep(rows.astype(np.float64) if dense else rows.toarray(), y[start:], own)

    def is_finite(self) -> bool:
        """Tell whether every entry so far was finite, and its square too."""
        return all(map(is_finite, self.stacks.values()))

    def total(self) -> Stack:
        """Give the moments of each set."""
        pooled = [own if lanes == 1 else pool(own, np.ones((1, lanes))) for lanes, own in self.stacks.items()]
        return merge(pooled or [empty_stack(self.sets, self.q)])

    def _sweep(self, X: Any, y: Floats, sets: RowSets) -> None:
        row_work = self.q * (self.q + 100)  # about the multiplications that a row's time would buy
        lanes = self._lanes(len(sets.rows) // self.sets, row_work)
        if lanes not in self.stacks:
            self.stacks[lanes] = empty_stack(self.sets * lanes, self.q)
        source, tasks = _source(X, y), self.sets * lanes
        blocks = aligned(_workers(tasks, len(sets.rows) * row_work), self.q + 1, BLOCK_WIDTH)
        longest = len(sets.rows) if self.sets == 1 else int((sets.starts[1:] - sets.starts[:-1]).max())
        count = -(-longest // (lanes * BLOCK_ROWS))
        step = _CALL_WORK // (tasks * BLOCK_ROWS * row_work) + 1
        with Progress(count, "moments") as progress:
            for first in range(0, count, step):
                last = min(first + step, count)
                sweep = Sweep(sets.starts, sets.rows, sets.weights, lanes, first, last)
                _run(add_rows, accumulate, source, sweep, self.stacks[lanes], blocks)
                progress.advance(last - first)

    def _lanes(self, size: int, row_work: int) -> int:
        """Choose how many tasks to cut a set into, from its size alone, so that threads change no bits.

        Each lane has moments of its own to clear and pool, which its rows must repay.
        """
        cheap = min(size // (32 * self.q), _MOST_LANES)
        needed = min(_MOST_LANES // self.sets, max(size // self.q, 2))  # to give every thread a task
        worthwhile = size // max(_TASK_WORK // row_work, BLOCK_ROWS)
        lanes = min(max(cheap, needed), worthwhile, _MOST_TASKS // self.sets)
        return 1 << max(lanes.bit_length() - 1, 0)


def flatten(X: Any) -> tuple[Any, int, int]:
    """Give a matrix as (values, row step, column step): a view, unless it runs backwards or is unaligned."""
    if min(X.strides) < 0 or not X.flags.aligned:
        X = X.copy()
    if X.flags.c_contiguous:
        return X.ravel(), X.shape[1], 1
    if X.flags.f_contiguous:
        return X.T.ravel(), 1, X.shape[0]
    row_step, column_step = X.strides[0] // X.itemsize, X.strides[1] // X.itemsize
    extent = (X.shape[0] - 1) * row_step + (X.shape[1] - 1) * column_step + 1
    values = np.lib.stride_tricks.as_strided(X, (extent,), (X.itemsize,), writeable=False)
    return values, row_step, column_step


def _source(X: Any, y: Floats) -> Source:
    values, row_step, column_step = flatten(X)
    doubles, singles = (values, _NO_SINGLES) if values.itemsize == 8 else (_NO_DOUBLES, values)
    return Source(doubles, singles, row_step, column_step, y.ravel(), y.shape[1])


def _workers(tasks: int, work: int) -> int:
    return 1 if work < _TASK_WORK else min(thread_count(), tasks, work // _TASK_WORK + 1)


def _run(share: Callable[..., None], driver: Callable[..., None], *args: Any) -> None:
    """Call a driver whose last argument is each worker's scratch. One worker needn't wake or compile it."""
    if len(args[-1]) == 1:
        share(*args, 0)
    else:
        driver(*args)


def _in_place(X: Any) -> bool:
    return X.dtype in (_NO_DOUBLES.dtype, _NO_SINGLES.dtype) and X.flags.aligned and min(X.strides) > 0


def shift_full_columns(X: Any, weights: Floats) -> tuple[Any, Floats]:
    """Subtract an origin row from the columns of a CSR or CSC array that are stored for most of the weight.

    The other columns have a mean no larger than their spread, so all can then be centred implicitly.
    An array that changes comes back as CSC.
    """
    stored = type(X)((np.ones(X.nnz), X.indices, X.indptr), X.shape).T @ weights
    full = stored > weights.sum() / 2
    origin = np.where(full, X[[weights.argmax()]].toarray()[0] if full.any() else 0.0, 0.0)
    return subtract_row(X, origin) if origin.any() else X, origin


def subtract_row(X: Any, row: Floats) -> Any:
    """Subtract a row from every row of a sparse array, which fills the columns where it isn't 0."""
    return sparse.csc_array(X - sparse.csc_array(np.ones((X.shape[0], 1))) @ sparse.csc_array(row[None]))


def _sparse_moments(X: Any, y: Floats, sets: RowSets) -> Stack:
    X, (n, p) = X.tocsr(), X.shape
    if not X.has_sorted_indices:
        X = X.sorted_indices()
    stack = empty_stack(len(sets.starts) - 1, p + y.shape[1])
    for task in np.flatnonzero(np.diff(sets.starts)).tolist():
        (rows, weights), origin, offset, cross = sets[task], *(field[task] for field in stack[1:])
        total = stack.weight[task] = weights.sum()
        shifted, origin[:p] = shift_full_columns(X if len(rows) == n else X[rows], weights)
        origin[p:] = y[rows[weights.argmax()]]
        centred = y[rows] - origin[p:]
        offset[:p], offset[p:] = shifted.T @ weights / total, weights @ centred / total
        centred -= offset[p:]
        weighted = centred * weights[:, None]
        stored = as_columns(shifted.tocsr().T)
        step = _SPARSE_CALL // (int(np.diff(stored.starts).max()) ** 2 + 1) + 1
        for start in range(0, len(rows), step):
            add_outer_products(stored, start, min(start + step, len(rows)), weights, cross)
        cross[:p, :p] -= np.outer(offset[:p], offset[:p] * total)
        cross[p:, :p], cross[p:, p:] = weighted.T @ shifted, weighted.T @ centred
        mirror(cross)
    return stack
