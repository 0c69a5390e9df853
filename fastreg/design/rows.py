"""Sets of weighted rows, and their moments."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from fastreg.design.data import Data
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.kernels.moments import Chunk, Stack, accumulate, pool_sets
from fastreg.kernels.runtime.threads import thread_count
from fastreg.progress import Progress

_BLOCK_ROWS = 256
_LANES = 8  # a large set is cut into a fixed number of tasks, so the bits don't depend on the threads
_CHUNK_SIZE = 2**20  # entries of X between returns to Python: they stay in cache while every fold reads them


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


def empty_stack(sets: int, q: int) -> Stack:
    """Allocate the moments of so many empty sets."""
    reserve(2 * sets * q * q, f"holding {sets} set(s) of moments of {q} columns")
    return Stack(np.zeros(sets), np.zeros((sets, q)), np.zeros((sets, q)), np.zeros((sets, q, q)))


def pool(parts: Stack, members: Floats) -> Stack:
    """Merge each run of ``members.shape[1]`` parts in every way that a row of 0s and 1s lists."""
    (ways, run), (count, q) = members.shape, parts.origin.shape
    out = empty_stack(count // run * ways, q)
    pool_sets(parts, members, out, np.empty((len(out.weight), run, q)))
    return out


def stack_moments(data: Data, sets: RowSets) -> Stack:
    """Compute the moments of each set, in one pass over the rows and without a whole copy of them."""
    if data.sparse:
        return _sparse_moments(data, sets)
    count, (n, p) = len(sets.starts) - 1, data.raw.shape
    q, size = p + data.y.shape[1], len(sets.rows) // count
    lanes = max(min(-(-_LANES // count), size // max(q, 2**21 // q**2)), 1)
    lanes = 1 << (lanes.bit_length() - 1)
    stack = empty_stack(count * lanes, q)
    blocks = np.empty((min(thread_count(), count * lanes), min(_BLOCK_ROWS, size + 1) + 1, q))
    # Short sets, such as simulated replicates, gain nothing from sharing the cache.
    step = n if size <= _BLOCK_ROWS else max(_CHUNK_SIZE // q, _BLOCK_ROWS * lanes * (n // size))
    if step >= n:
        edges = np.array([sets.starts[:-1], sets.starts[1:]])
    else:
        firsts = np.arange(0, n + step, step)
        edges = np.array([sets.starts[t] + np.searchsorted(sets[t][0], firsts) for t in range(count)]).T
    if lanes == 1:
        spans = np.stack([edges[:-1], edges[1:]], axis=-1)
    else:
        cuts = edges[:-1, :, None] + np.diff(edges, axis=0)[:, :, None] * np.arange(lanes + 1) // lanes
        spans = np.stack([cuts[..., :-1], cuts[..., 1:]], axis=-1).reshape(len(cuts), -1, 2)
    with Progress(len(spans), "moments") as progress:
        for index, span in enumerate(np.ascontiguousarray(spans)):
            chunk = Chunk(*flatten(data.raw[index * step : (index + 1) * step]), index * step, data.y)
            accumulate(chunk, sets.rows, sets.weights, span, stack, blocks)
            progress.advance()
    return pool(stack, np.ones((1, lanes)))


def flatten(X: Any) -> tuple[Floats, int, int]:
    """View a dense matrix as (values, row step, column step). Only odd dtypes and strides are copied."""
    if X.dtype != np.float64 or min(X.strides) <= 0 or not X.flags.aligned:
        X = X.astype(np.float64)
    if X.flags.c_contiguous:
        return X.ravel(), X.shape[1], 1
    row_step, column_step = X.strides[0] // 8, X.strides[1] // 8
    extent = (X.shape[0] - 1) * row_step + (X.shape[1] - 1) * column_step + 1
    return np.lib.stride_tricks.as_strided(X, (extent,), (8,), writeable=False), row_step, column_step


def shift_full_columns(X: Any, weights: Floats) -> tuple[Any, Floats]:
    """Subtract an origin row from the columns of a CSC array that are stored for most of the weight.

    The other columns have a mean no larger than their spread, so all can then be centred implicitly.
    """
    stored = sparse.csc_array((np.ones(X.nnz), X.indices, X.indptr), X.shape).T @ weights
    origin = np.where(stored > weights.sum() / 2, X[[weights.argmax()]].toarray()[0], 0.0)
    if origin.any():
        X = sparse.csc_array(X - sparse.csc_array(np.ones((X.shape[0], 1))) @ sparse.csc_array(origin[None]))
    return X, origin


def _sparse_moments(data: Data, sets: RowSets) -> Stack:
    table = sparse.hstack([data.raw, sparse.csc_array(data.y)], format="csr")
    stack = empty_stack(len(sets.starts) - 1, table.shape[1])
    for task, cross in enumerate(stack.cross):
        rows, weights = sets[task]
        if len(rows):
            shifted, stack.origin[task] = shift_full_columns(table[rows].tocsc(), weights)
            total = stack.weight[task] = weights.sum()
            offset = stack.offset[task] = shifted.T @ weights / total
            weighted = sparse.diags_array(np.sqrt(weights)) @ shifted
            cross[:] = (weighted.T @ weighted).toarray() - np.outer(offset, offset) * total
    return stack
