"""Branch and bound on single, well-conditioned columns, at O(p) a node.

A node has dropped some columns and fixed others. Eliminating the dropped ones from the inverse Gram matrix
gives the RSS of all that remain, which bounds the subtree, and the cost ``w[j]^2 / H[j, j]`` of dropping
each one more. Columns that cost too much are fixed at once. Eliminating the fixed ones from the Gram matrix
gives their RSS alone and with any one other column, which settles the two smallest sizes, where the bound
is weakest. Neither matrix is ever updated whole: a step needs only the pivot's column.

Both sides only screen, with a margin for their rounding. A subset that passes is refitted from the root.
"""

import math
from typing import NamedTuple

from fastreg.kernels.linalg import fill
from fastreg.kernels.runtime.language import (
    Mat,
    OutCube,
    OutIntMat,
    OutInts,
    OutMat,
    OutVec,
    Vec,
    inline_kernel,
    kernel,
)
from fastreg.kernels.subset_book import DROPPED, FIXED, FREE, Book, Spill, holds, offer
from fastreg.kernels.subset_roots import Flags, OutFlags, residual_squares

DIAGONAL, SIDE, FACTOR = 0, 1, 2
PIVOT, STAMP = 0, 1
_STRIDE = 2**20  # between stamps: more than the columns of any matrix
_PASSES = 6  # over a row, that go with each elimination


class Chain(NamedTuple):
    """Successive eliminations from a symmetric matrix and a right-hand side. Level t is after t of them.

    Nearby nodes pivot on the same few columns, so a column is remembered at each level that it has reached.
    A NaN on the diagonal marks a column that is out of play, since it fails every comparison.
    """

    matrix: OutMat  # (p + 1, width), with the right-hand side last; never changed
    rows: OutCube  # (levels, 3, width): DIAGONAL, SIDE, and FACTOR, the Cholesky column of the next step
    totals: OutVec  # (levels,), the sum of side^2 / diagonal over the pivots so far
    steps: OutIntMat  # (2, levels): the next PIVOT, and a STAMP that changes whenever a level is rewritten
    memory: OutCube  # (a power of two, levels, width)
    tags: OutIntMat  # the stamp plus the column of each entry of `memory`


class Sweeps(NamedTuple):
    """One worker's search. Level t of ``drops`` is the node at depth t, less the children that it has had."""

    drops: Chain  # of the inverse Gram matrix; an infinite side marks a fixed column not yet in `fixes`
    fixes: Chain  # of the Gram matrix
    fixed: OutInts  # each node's level in `fixes`
    lows: OutInts  # each node's smallest open size
    keys: OutVec
    member: OutFlags
    columns: OutInts
    work: OutMat
    root: Mat
    noise: Vec
    margin: float  # the rounding error of an RSS from `fixes`, and the relative one of a cost from `drops`


@kernel
def restart(chain: Chain) -> None:
    """Go back to the whole matrix."""
    p = chain.matrix.shape[0] - 1
    fill(chain.rows[0, DIAGONAL], math.nan)
    for j in range(p):
        chain.rows[0, DIAGONAL, j], chain.rows[0, SIDE, j] = chain.matrix[j, j], chain.matrix[p, j]
    chain.totals[0] = 0.0


@inline_kernel
def eliminate(chain: Chain, level: int, j: int) -> int:
    """Make the next level by pivoting on column j, and return the work in passes over a row."""
    width, slot = chain.matrix.shape[1], j & (chain.memory.shape[0] - 1)
    memory, tags, known = chain.memory[slot], chain.tags[slot], level
    while known and tags[known] != chain.steps[STAMP, known] + j:
        known -= 1
    column = memory[known] if known else chain.matrix[j]
    for t in range(known, level):
        factor, out = chain.rows[t, FACTOR], memory[t + 1]
        share = factor[j]
        for i in range(width):
            out[i] = column[i] - share * factor[i]
        column, tags[t + 1] = out, chain.steps[STAMP, t + 1] + j
    diagonal, side, factor = chain.rows[level, DIAGONAL], chain.rows[level, SIDE], chain.rows[level, FACTOR]
    next_diagonal, next_side = chain.rows[level + 1, DIAGONAL], chain.rows[level + 1, SIDE]
    scale = 1.0 / math.sqrt(diagonal[j])
    share = side[j] * scale
    for i in range(width):
        entry = column[i] * scale
        factor[i], next_diagonal[i] = entry, diagonal[i] - entry * entry
    for i in range(width):  # GCC won't vectorise one loop over so many arrays
        next_side[i] = side[i] - factor[i] * share
    next_diagonal[j] = math.nan
    chain.totals[level + 1] = chain.totals[level] + share * share
    chain.steps[PIVOT, level] = j
    chain.steps[STAMP, level + 1] += _STRIDE
    return level - known + _PASSES


@inline_kernel
def count_below(diagonal: Vec, side: Vec, limit: float) -> int:
    """Count the columns in play whose ``side^2 / diagonal`` is below ``limit``."""
    count = 0
    for j in range(diagonal.shape[0]):
        count += side[j] * side[j] < limit * diagonal[j]
    return count


@inline_kernel
def choose_branch(diagonal: Vec, side: Vec, gap: float, keys: OutVec) -> int:
    """Pick the free column with the largest cost times the square root of its variance inflation.

    Collinear columns hide each other's cost. Taking them first makes the tree several times smaller.
    """
    for j in range(diagonal.shape[0]):
        square = side[j] * side[j]
        keys[j] = square * square / diagonal[j] if square < gap * diagonal[j] else -1.0
    best, most = 0, -1.0
    for j in range(diagonal.shape[0]):
        best = j if keys[j] > most else best
        most = max(most, keys[j])
    return best


@kernel
def verify(s: Sweeps, book: Book, fixed: int, extra: int) -> int:
    """Refit the fixed columns, with ``extra`` unless it is -1, and offer them. Return the passes."""
    p, size = s.member.shape[0], 0
    for j in range(p):
        s.member[j] = j == extra
    for level in range(fixed):
        s.member[s.fixes.steps[PIVOT, level]] = 1
    for j in range(p):
        s.columns[size] = j
        size += s.member[j]
    s.columns[size] = p
    if holds(book.rss[size], book.members[size], s.member):
        return _PASSES
    offer(book, size, s.member, residual_squares(s.root, s.columns[: size + 1], s.noise, s.work))
    return _PASSES + size * size


@inline_kernel
def settle(s: Sweeps, book: Book, fixed: int, total: float) -> int:
    """Screen the fixed columns alone, and with each other column. Return the passes that refits took."""
    p, rss = s.member.shape[0], total - s.fixes.totals[fixed] - s.margin
    diagonal, side = s.fixes.rows[fixed, DIAGONAL], s.fixes.rows[fixed, SIDE]
    passes = verify(s, book, fixed, -1) if rss < book.entry[fixed] else 0
    if count_below(diagonal, side, rss - book.entry[fixed + 1]) < p - fixed:
        for j in range(p):
            if side[j] * side[j] >= (rss - book.entry[fixed + 1]) * diagonal[j]:
                passes += verify(s, book, fixed, j)
    return passes


@kernel
def leave_open(s: Sweeps, first: int, last: int, full: float, spill: Spill) -> None:
    """Write out what remains of the nodes from depth ``first`` to ``last``."""
    for depth in range(first, last + 1):
        status, diagonal, side = (
            spill.status[depth - first],
            s.drops.rows[depth, DIAGONAL],
            s.drops.rows[depth, SIDE],
        )
        for j in range(status.shape[0]):
            status[j] = FREE if side[j] * side[j] < math.inf * diagonal[j] else FIXED
        for level in range(depth):
            status[s.drops.steps[PIVOT, level]] = DROPPED
        spill.lows[depth - first] = s.lows[depth]
        spill.bounds[depth - first] = full + s.drops.totals[depth] * (1.0 - s.margin)
    spill.counts[0] = last + 1 - first


@kernel
def sweep_subtree(s: Sweeps, book: Book, status: Flags, low: int, budget: int, spill: Spill) -> int:
    """Search a subtree until it is closed or about ``budget`` work is done, and return the work."""
    drops, fixes, p, depth, setup = s.drops, s.fixes, status.shape[0], 0, 0
    full, total = float(s.root[p, p] * s.root[p, p]), 0.0
    for i in range(p + 1):
        total += s.root[i, p] * s.root[i, p]
    restart(drops)
    restart(fixes)
    for j in range(p):
        if status[j] == DROPPED:
            setup += eliminate(drops, depth, j)
            depth += 1
    for j in range(p):
        if status[j] == FIXED:
            drops.rows[depth, SIDE, j] = math.inf
    first, passes, pass_work, nodes = depth, 0, p // 2 + 8, 0
    s.fixed[depth], s.lows[depth] = 0, low
    while depth >= first:
        diagonal, side, low = drops.rows[depth, DIAGONAL], drops.rows[depth, SIDE], s.lows[depth]
        excess = drops.totals[depth]
        gap = (book.reach[low] - full) * (1.0 + s.margin) - excess
        if gap <= 0.0 or low > p - depth:
            depth -= 1
            continue
        # Every open size needs all the columns whose cost alone closes the gap.
        needed = p - depth - count_below(diagonal, side, gap)
        if needed > low:
            s.lows[depth] = needed
        elif needed >= low - 1:
            fixed = s.fixed[depth]
            for j in range(p):
                if side[j] * side[j] >= gap * diagonal[j]:
                    passes += eliminate(fixes, fixed, j)
                    diagonal[j] = math.nan
                    fixed += 1
            passes += settle(s, book, fixed, total)
            s.fixed[depth], s.lows[depth] = fixed, fixed + 2
        elif passes * pass_work >= budget and passes >= 4 * setup and nodes:
            leave_open(s, first, depth, full, spill)
            break
        else:
            j = choose_branch(diagonal, side, gap, s.keys)
            passes += eliminate(drops, depth, j)
            side[j] = math.inf
            s.fixed[depth + 1], s.lows[depth + 1] = s.fixed[depth], low
            depth += 1
            nodes += 1
    spill.counts[1] += nodes
    return (setup + passes) * pass_work
