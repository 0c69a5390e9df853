"""Accumulate and pool the centred cross-products of ``[X y]``."""

from math import sqrt
from typing import NamedTuple

from fastreg.kernels.blas import PLAIN, UPPER, dsyrk
from fastreg.kernels.linalg import axpy, copy, fill
from fastreg.kernels.runtime.language import (
    IntMat,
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


class Stack(NamedTuple):
    """The moments of several sets of rows, one set along the first axis. q counts the columns of ``[X y]``.

    The mean is ``origin + offset``, where the origin is one of the set's own rows. So a constant column has
    cross-products of exactly 0, and a column far from zero loses no digits.
    """

    weight: OutVec
    origin: OutMat  # (sets, q)
    offset: OutMat  # (sets, q)
    cross: OutCube  # (sets, q, q), the sum of weight * outer(row - mean)


class Chunk(NamedTuple):
    """Consecutive rows of the data from row ``first`` on, in any layout."""

    values: Vec  # X[first + i, j] is values[i * row_step + j * column_step]
    row_step: int
    column_step: int
    first: int
    y: Mat  # all the rows


@kernel
def load_block(chunk: Chunk, rows: Ints, origin: Vec, block: OutMat) -> None:
    """Write the given rows of ``[X y]``, less the origin, to ``block``."""
    p = block.shape[1] - chunk.y.shape[1]
    if chunk.column_step == 1:
        for i in range(rows.shape[0]):
            source, row = chunk.values[(rows[i] - chunk.first) * chunk.row_step :], block[i]
            for j in range(p):
                row[j] = source[j] - origin[j]
    else:
        step = chunk.column_step
        for strip in range((p + 7) // 8):  # eight columns fill a cache line of the block
            width, centre = min(8, p - 8 * strip), origin[8 * strip :]
            for i in range(rows.shape[0]):
                source = chunk.values[(rows[i] - chunk.first) * chunk.row_step + 8 * strip * step :]
                row = block[i, 8 * strip :]
                for j in range(width):
                    row[j] = source[j * step] - centre[j]
    for i in range(rows.shape[0]):
        for j in range(chunk.y.shape[1]):
            block[i, p + j] = chunk.y[rows[i], j] - origin[p + j]


@kernel
def add_block(weights: Vec, block: OutMat, stack: Stack, task: int) -> None:
    """Centre a loaded block on its own mean and merge it into the lower triangle of the task's moments."""
    size, q = weights.shape[0], block.shape[1]
    mean, offset = block[size], stack.offset[task]
    fill(mean, 0.0)
    added = 0.0
    for i in range(size):
        axpy(weights[i], block[i], mean)
        added += weights[i]
    for j in range(q):
        mean[j] /= added
    for i in range(size):
        row, root = block[i], sqrt(weights[i])
        for j in range(q):
            row[j] = (row[j] - mean[j]) * root
    # The spread between the old mean and the block's goes in as one more row.
    share = added / (stack.weight[task] + added)
    root = sqrt(stack.weight[task] * share)
    for j in range(q):
        shift = mean[j] - offset[j]
        offset[j] += share * shift
        mean[j] = root * shift
    keep = 1.0 if stack.weight[task] > 0.0 else 0.0
    dsyrk(UPPER, PLAIN, q, size + 1, 1.0, block, q, keep, stack.cross[task], q)
    stack.weight[task] += added


@kernel
def add_rows(
    chunk: Chunk, rows: Ints, weights: Vec, spans: IntMat, stack: Stack, blocks: OutCube, worker: int
) -> None:
    """Do one worker's share of ``accumulate``."""
    block, workers = blocks[worker], blocks.shape[0]
    for turn in range((spans.shape[0] - worker + workers - 1) // workers):
        task = worker + turn * workers
        start, stop = spans[task, 0], spans[task, 1]
        while start < stop:
            end = min(start + block.shape[0] - 1, stop)
            origin = stack.origin[task]
            if stack.weight[task] == 0.0:
                fill(origin, 0.0)
                load_block(chunk, rows[start : start + 1], origin, block)
                copy(block[0], origin)
            load_block(chunk, rows[start:end], origin, block)
            add_block(weights[start:end], block, stack, task)
            start = end


@parallel_kernel
def accumulate(chunk: Chunk, rows: Ints, weights: Vec, spans: IntMat, stack: Stack, blocks: OutCube) -> None:
    """Add ``rows[spans[t, 0]:spans[t, 1]]`` to the lower triangle of task t. Weights are positive.

    ``blocks`` is scratch, (workers, rows a block + 1, q).
    """
    for worker in prange(blocks.shape[0]):
        add_rows(chunk, rows, weights, spans, stack, blocks, worker)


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
    for strip in range((q + 7) // 8):  # mirror eight rows at a time, which reads whole cache lines
        for j in range(8 * strip, q):
            for i in range(8 * strip, min(8 * strip + 8, j)):
                cross[i, j] = cross[j, i]


@parallel_kernel
def pool_sets(parts: Stack, members: Mat, out: Stack, shifts: OutCube) -> None:
    """Pool each run of parts in every way that a row of ``members`` lists."""
    ways, run = members.shape[0], members.shape[1]
    for task in prange(out.weight.shape[0]):
        pool_set(parts, task // ways * run, members[task % ways], out, task, shifts[task])
