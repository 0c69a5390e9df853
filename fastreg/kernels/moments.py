"""Accumulate and pool the centred cross-products of ``[X y]``.

Rows are copied a block at a time, with each column contiguous, so that every later loop is long and
vectorises however few columns there are.
"""

from math import sqrt
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastreg.kernels.blas import TRANSPOSED, UPPER, dsyrk
from fastreg.kernels.linalg import axpy, copy, dot, fill
from fastreg.kernels.runtime.language import (
    Array,
    Ints,
    Mat,
    OutCube,
    OutMat,
    OutVec,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)

Singles = Annotated[NDArray[np.float32], Array("float32", 1)]

BLOCK_ROWS = 255  # one more row carries the shift of the mean
BLOCK_WIDTH = 264  # an odd number of cache lines, so that columns don't compete for the same cache sets
NARROW = 144  # up to so many columns, dsyrk spends more on packing than `add_tile` loses to it


class Stack(NamedTuple):
    """The moments of several sets of rows, one set along the first axis. q counts the columns of ``[X y]``.

    The mean is ``origin + offset``, where the origin is one of the set's own rows. So a constant column has
    cross-products of exactly 0, and a column far from zero loses no digits.
    """

    weight: OutVec
    origin: OutMat  # (sets, q)
    offset: OutMat  # (sets, q)
    cross: OutCube  # (sets, q, q), the sum of weight * outer(row - mean)


class Source(NamedTuple):
    """X in any layout, and y. ``X[i, j]`` is entry ``i * row_step + j * column_step`` of its values."""

    doubles: Vec  # empty if X is float32
    singles: Singles
    row_step: int
    column_step: int
    y: Vec  # (rows, targets), flattened
    targets: int


class Sweep(NamedTuple):
    """Sets of rows, as in ``RowSets``, each cut into equal lanes, and which of their blocks to add now."""

    starts: Ints
    rows: Ints
    weights: Vec
    lanes: int
    first_block: int
    last_block: int


@kernel
def gather(values: Vec, rows: Ints, step: int, origin: float, out: OutVec) -> None:
    """Write ``values[rows * step] - origin``. An unsigned index spares Numba the test for a negative one."""
    if step == 1 and rows[len(rows) - 1] - rows[0] == len(rows) - 1:
        run = values[rows[0] :]
        for i in range(len(rows)):
            out[i] = run[i] - origin
    else:
        for i in range(len(rows)):
            out[i] = values[np.uint64(rows[i] * step)] - origin


@kernel
def load_block(source: Source, rows: Ints, origin: Vec, block: OutMat) -> None:
    """Write the given rows of ``[X y]``, less the origin, to the columns of ``block``."""
    p, size, step = len(origin) - source.targets, len(rows), source.row_step
    if len(source.singles) > 0:
        for j in range(p):
            singles, out, centre = source.singles[j * source.column_step :], block[j], origin[j]
            for i in range(size):
                out[i] = singles[np.uint64(rows[i] * step)] - centre
    elif source.column_step == 1 and rows[size - 1] - rows[0] == size - 1:  # read in the order of memory
        for i in range(size):
            row = source.doubles[rows[i] * step :]
            for j in range(p):
                block[j, i] = row[j] - origin[j]
    else:
        for j in range(p):
            gather(source.doubles[j * source.column_step :], rows, step, origin[j], block[j])
    for j in range(source.targets):
        gather(source.y[j:], rows, source.targets, origin[p + j], block[p + j])


@kernel
def add_three(first: float, second: float, third: float, out: OutVec) -> None:
    """Add three values to the start of ``out``, or as many as it holds."""
    out[0] += first
    if len(out) > 1:
        out[1] += second
    if len(out) > 2:
        out[2] += third


@kernel
def add_tile(block: Mat, length: int, i: int, j: int, cross: OutMat) -> None:
    """Add the 3 x 3 tile at (i, j) of the block's cross-products. Its nine sums stay in vector registers."""
    last = cross.shape[0] - 1
    a, b, c = block[i], block[min(i + 1, last)], block[min(i + 2, last)]
    u, v, w = block[j], block[min(j + 1, last)], block[min(j + 2, last)]
    au = av = aw = bu = bv = bw = cu = cv = cw = 0.0
    for r in range(length):
        au, av, aw = au + a[r] * u[r], av + a[r] * v[r], aw + a[r] * w[r]
        bu, bv, bw = bu + b[r] * u[r], bv + b[r] * v[r], bw + b[r] * w[r]
        cu, cv, cw = cu + c[r] * u[r], cv + c[r] * v[r], cw + c[r] * w[r]
    add_three(au, av, aw, cross[i, j:])
    if i + 1 <= last:
        add_three(bu, bv, bw, cross[i + 1, j:])
    if i + 2 <= last:
        add_three(cu, cv, cw, cross[i + 2, j:])


@kernel
def add_block(weights: Vec, block: OutMat, stack: Stack, task: int) -> None:
    """Centre a loaded block on its own mean and merge it into the lower triangle of the task's moments."""
    size, offset, cross = len(weights), stack.offset[task], stack.cross[task]
    q, length = len(offset), (size + 4) // 4 * 4  # whole vectors, padded with zeros
    roots, added = block[q], 0.0
    for i in range(size):
        roots[i] = sqrt(weights[i])
        added += weights[i]
    share = added / (stack.weight[task] + added)
    between = sqrt(stack.weight[task] * share)
    stack.weight[task] += added
    for j in range(q):
        column = block[j]
        mean = dot(weights, column) / added
        for i in range(size):
            column[i] = (column[i] - mean) * roots[i]
        # The spread between the old mean and the block's goes in as one more row.
        shift = mean - offset[j]
        offset[j] += share * shift
        for i in range(size, length):
            column[i] = between * shift if i == size else 0.0
    if q > NARROW:
        dsyrk(UPPER, TRANSPOSED, q, length, 1.0, block, block.shape[1], 1.0, cross, q)
    else:
        for i in range(0, q, 3):
            for j in range(0, i + 1, 3):
                add_tile(block, length, i, j, cross)


@kernel
def mirror(cross: OutMat) -> None:
    """Copy the lower triangle to the upper, eight rows at a time, which reads whole cache lines."""
    for first in range(0, cross.shape[0], 8):
        for j in range(first, cross.shape[0]):
            for i in range(first, min(first + 8, j)):
                cross[i, j] = cross[j, i]


@kernel
def add_rows(source: Source, sweep: Sweep, stack: Stack, blocks: OutCube, worker: int) -> None:
    """Do one worker's share of ``accumulate``.

    A lane's sets advance together, a block each, so that interleaved folds find their rows in the cache.
    """
    block, workers, tasks, sets = blocks[worker], blocks.shape[0], len(stack.weight), len(sweep.starts) - 1
    for index in range(sweep.first_block, sweep.last_block):
        for job in range(tasks * worker // workers, tasks * (worker + 1) // workers):
            lane, own = job // sets, job % sets
            task, first, size = own * sweep.lanes + lane, sweep.starts[own], sweep.starts[own + 1]
            size -= first
            start = first + size * lane // sweep.lanes + index * BLOCK_ROWS
            end = first + size * (lane + 1) // sweep.lanes
            stop, origin = min(start + BLOCK_ROWS, end), stack.origin[task]
            if start >= stop:
                continue
            if stack.weight[task] == 0.0:
                load_block(source, sweep.rows[start : start + 1], origin, block)
                for j in range(len(origin)):
                    origin[j] = block[j, 0]
            load_block(source, sweep.rows[start:stop], origin, block)
            add_block(sweep.weights[start:stop], block, stack, task)
            if stop == end and sweep.lanes == 1:
                mirror(stack.cross[task])


@parallel_kernel
def accumulate(source: Source, sweep: Sweep, stack: Stack, blocks: OutCube) -> None:
    """Add the rows of lane l of set s to task ``s * lanes + l`` of a stack that began as zeros.

    With several lanes only the lower triangles are right, until they are pooled. ``blocks`` is scratch,
    (workers, q + 1, BLOCK_WIDTH).
    """
    for worker in prange(blocks.shape[0]):
        add_rows(source, sweep, stack, blocks, worker)


@kernel
def pool_set(parts: Stack, first: int, members: Vec, out: Stack, task: int, shifts: OutMat) -> None:
    """Merge the parts ``first + i`` with a non-zero ``members[i]``, reading their lower triangles.

    Every term is added: taking a fold from the total would cancel where that fold holds an outlier.
    """
    q = shifts.shape[1]
    origin, offset, cross = out.origin[task], out.offset[task], out.cross[task]
    total, heaviest = 0.0, first
    for i in range(members.shape[0]):
        weight = members[i] * parts.weight[first + i]
        total += weight
        if weight > members[heaviest - first] * parts.weight[heaviest]:
            heaviest = first + i
    out.weight[task] = total
    copy(parts.origin[heaviest], origin)
    fill(offset, 0.0)
    for i in range(members.shape[0]):
        shift, part = shifts[i], first + i
        for j in range(q):
            shift[j] = parts.origin[part, j] - origin[j]
        axpy(1.0, parts.offset[part], shift)
        if total > 0.0:
            axpy(members[i] * parts.weight[part] / total, shift, offset)
    for i in range(members.shape[0]):
        axpy(-1.0, offset, shifts[i])
    for j in range(q):
        row = cross[j, : j + 1]
        fill(row, 0.0)
        for i in range(members.shape[0]):
            if members[i] * parts.weight[first + i] > 0.0:
                source, shift = parts.cross[first + i, j], shifts[i]
                scale = parts.weight[first + i] * shift[j]
                for column in range(j + 1):
                    row[column] += members[i] * (source[column] + scale * shift[column])
    mirror(cross)


@kernel
def pool_share(parts: Stack, members: Mat, out: Stack, shifts: OutCube, worker: int) -> None:
    """Do one worker's share of ``pool_sets``."""
    ways, run, tasks, workers = members.shape[0], members.shape[1], len(out.weight), shifts.shape[0]
    for task in range(tasks * worker // workers, tasks * (worker + 1) // workers):
        pool_set(parts, task // ways * run, members[task % ways], out, task, shifts[worker])


@parallel_kernel
def pool_sets(parts: Stack, members: Mat, out: Stack, shifts: OutCube) -> None:
    """Pool each run of parts in every way that a row of ``members`` lists. Scratch is (workers, run, q)."""
    for worker in prange(shifts.shape[0]):
        pool_share(parts, members, out, shifts, worker)
