"""Matrix products on the threads of the current call."""

from typing import Any

import numpy as np

from fastreg.design.limits import Floats, Indices
from fastreg.kernels.compressed import Columns, correlate
from fastreg.kernels.linalg import Tiling, multiply

_TILE_WORK = 2**22  # multiplications that repay a task
_COPY_SIZE = 2**20  # entries of an array converted at a time
_LANE_ENTRIES = 2**15  # stored entries that repay a task


def matmul(left: Any, right: Floats) -> Floats:
    """Compute ``left @ right`` for matrices or stacks of them, with the same bits at any thread count.

    ``left`` may also be sparse, or a matrix of another dtype or layout, which is converted block by block.
    """
    if not isinstance(left, np.ndarray):
        if left.format != "csr" or right.shape[1:] != (1,) or left.nnz < 8 * _LANE_ENTRIES:
            return np.asarray(left @ right)
        rows, scores = as_columns(left.T), np.empty(left.shape[0])
        correlate(rows, cut_columns(rows), np.ascontiguousarray(right[:, 0], np.float64), scores)
        return scores[:, None]
    (height, depth), width = left.shape[-2:], right.shape[-1]
    stacks = max(len(left) if left.ndim == 3 else 1, len(right) if right.ndim == 3 else 1)
    work = height * depth * max(width, 8) if width else 0  # a thin product is bound by memory
    if work * stacks < 2 * _TILE_WORK:
        return left @ right
    if left.ndim == right.ndim == 2 and not (left.dtype == np.float64 and left.flags.forc):
        step = _COPY_SIZE // depth + 1
        return np.vstack(
            [matmul(left[i : i + step].astype(np.float64), right) for i in range(0, height, step)]
        )
    tiles = min(work // _TILE_WORK, -(-32 // stacks), max(height, width) // 128)
    tiles = 1 << max(tiles.bit_length() - 1, 0)
    (a, a_transposed), (b, b_transposed) = _stack(left), _stack(right)
    out = np.empty((stacks, height, width))
    multiply(a, b, out, Tiling(a_transposed, b_transposed, *((tiles, 1) if height >= width else (1, tiles))))
    return out if 3 in (left.ndim, right.ndim) else out[0]


def as_columns(X: Any) -> Columns:
    """Wrap a float64 CSC array for kernels."""
    rows = np.ascontiguousarray(X.indices[: X.nnz], np.int32).view(np.uint32)
    return Columns(np.ascontiguousarray(X.data[: X.nnz]), rows, X.indptr.astype(np.int64), X.shape[0])


def by_length(X: Any) -> tuple[Columns, Indices]:
    """Sort the columns of a CSC array, and give their order. Loops of equal length are predictable."""
    order = np.argsort(np.diff(X.indptr).clip(max=255).astype(np.uint8), kind="stable")
    return as_columns(X[:, order]), order


def cut_columns(X: Columns, least: int = 0) -> Indices:
    """Cut sparse columns into lanes of equally many entries, ``least`` or more, whatever the thread count."""
    lanes = 1 << min(max(len(X.rows) // max(_LANE_ENTRIES, least), 1), 16).bit_length() - 1
    return np.append(X.starts.searchsorted(np.arange(lanes) * len(X.rows) // lanes), len(X.starts) - 1)


def _stack(array: Floats) -> tuple[Floats, bool]:
    array = array if array.ndim == 3 else array[None]
    transposed = not array.flags.c_contiguous and array.mT.flags.c_contiguous
    return np.require(array.mT if transposed else array, np.float64, ["C", "A"]), transposed
