"""Branch and bound on a triangular root, for groups and for ill-conditioned, dependent or wide columns.

Level f has fixed f groups beyond the subtree's own, and holds the triangle of the free columns' residuals.
The first free group is fixed by passing over its rows, and dropped by Givens rotations. Every step is
orthogonal, so the bounds keep their digits, at O(p^2) a node.
"""

import math
from typing import NamedTuple

from fastreg.kernels.linalg import axpy, copy, dot, fill
from fastreg.kernels.runtime.language import Ints, Mat, OutCube, OutInts, OutMat, OutVec, Vec, kernel
from fastreg.kernels.subset_book import DROPPED, FIXED, FREE, Book, Spill, offer
from fastreg.kernels.subset_roots import Flags, OutFlags, measure, reflect, residual_squares, rotate

_SCREEN = 1e-11  # the share of an RSS that subtracting a gain from it may get wrong
_LONGEST = 2**27  # a subtree may pass its budget to repay its setup, but by no more work than this
_ROW = 24  # the work of starting on a row, counted in entries


class Rotations(NamedTuple):
    """One worker's search, over the groups in ``order``: the fixed ones, then the free ones, then y."""

    frames: OutCube  # (levels, height, p + 1)
    tops: OutInts  # each level's first row
    nexts: OutInts  # each level's first free place in `order`
    slots: OutInts
    bounds: OutVec
    order: OutInts
    edges: OutInts  # the first column of each place in `order`
    ordered_noise: OutVec
    norms: OutVec
    dots: OutVec
    member: OutFlags
    columns: OutInts
    work: OutMat
    root: Mat
    noise: Vec
    starts: Ints
    max_size: int


@kernel
def arrange(s: Rotations, count: int) -> int:
    """Make the first frame the triangle of ``order[:count]`` and y, and return y's column."""
    frame, y = s.frames[0], 0
    for place in range(count):
        s.edges[place] = y
        for j in range(s.starts[s.order[place]], s.starts[s.order[place] + 1]):
            s.columns[y] = j
            y += 1
    s.edges[count], s.columns[y] = y, s.root.shape[1] - 1
    for j in range(y + 1):
        s.ordered_noise[j] = s.noise[s.columns[j]]
    for i in range(frame.shape[0]):
        for j in range(y + 1):
            frame[i, j] = s.root[i, s.columns[j]]
    for j in range(min(y + 1, frame.shape[0])):
        reflect(frame, j, j, j, s.norms[: y + 1 - j])
    return y


@kernel
def sort_free(s: Rotations, first: int, count: int) -> None:
    """Order the free groups as the search on the inverse would branch, given their whole triangle."""
    frame, y, keys = s.frames[0], s.edges[count], s.dots
    for place in range(first, count):
        keys[place] = 0.0
        for j in range(s.edges[place], s.edges[place + 1]):
            row = s.norms[j : y + 1]  # becomes row j of the inverse triangle, and minus the coefficient
            fill(row, 0.0)
            row[0] = 1.0
            for i in range(j, y):
                row[i - j] /= frame[i, i] if frame[i, i] * frame[i, i] > s.ordered_noise[i] else 1e-8
                axpy(-row[i - j], frame[i, i + 1 : y + 1], row[i + 1 - j :])
            keys[place] += row[y - j] * row[y - j] / math.sqrt(dot(row[: y - j], row))
    for place in range(first + 1, count):
        at = place
        while at > first and keys[at] > keys[at - 1]:
            keys[at], keys[at - 1] = keys[at - 1], keys[at]
            s.order[at], s.order[at - 1] = s.order[at - 1], s.order[at]
            at -= 1


@kernel
def drop_column(frame: OutMat, top: int, j: int, y: int) -> None:
    """Restore the triangle that starts at (top, j) after losing its first column."""
    for i in range(min(y - j, frame.shape[0] - top - 1)):
        upper, lower = frame[top + i, j + 1 + i : y + 1], frame[top + i + 1, j + 1 + i : y + 1]
        if lower[0]:
            scale = 1.0 / math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
            rotate(upper[0] * scale, lower[0] * scale, upper, lower)
            lower[0] = 0.0


@kernel
def fix_group(s: Rotations, level: int, y: int) -> None:
    """Fix a level's first free group. Its dependent columns add nothing, so they are dropped."""
    frame, place = s.frames[level], s.nexts[level]
    for j in range(s.edges[place], s.edges[place + 1]):
        top = s.tops[level]
        if top < frame.shape[0] and frame[top, j] * frame[top, j] > s.ordered_noise[j]:
            s.tops[level] = top + 1
        else:
            drop_column(frame, top, j, y)
    s.nexts[level], s.member[s.order[place]] = place + 1, 1


@kernel
def offer_fixed(s: Rotations, book: Book, level: int, y: int) -> None:
    """Offer the groups that are fixed at a level."""
    frame, top, rss = s.frames[level], s.tops[level], 0.0
    for i in range(top, min(top + y + 1 - s.edges[s.nexts[level]], frame.shape[0])):
        rss += frame[i, y] * frame[i, y]
    offer(book, s.slots[level], s.member, rss)


@kernel
def offer_each(s: Rotations, book: Book, level: int, count: int) -> None:
    """Offer the fixed groups with each free one. Single columns are screened all at once."""
    y, first, top = s.edges[count], s.edges[s.nexts[level]], s.tops[level]
    rows = s.frames[level, top : min(top + y + 1 - first, s.frames.shape[1])]
    norms, dots = s.norms[first : y + 1], s.dots[first : y + 1]
    fill(norms, 0.0)
    fill(dots, 0.0)
    for i in range(rows.shape[0]):
        measure(rows[i : i + 1], first + i, norms[i:], dots[i:])
    rss = s.norms[y] * (1.0 - _SCREEN)
    for place in range(s.nexts[level], count):
        group, j, width = s.order[place], s.edges[place], s.edges[place + 1] - s.edges[place]
        slot = s.slots[level] + book.weights[group]
        if width == 1 and not s.dots[j] * s.dots[j] >= (rss - book.entry[slot]) * max(s.norms[j], 1e-300):
            continue
        for a in range(width):
            s.columns[a] = j + a
        s.columns[width], s.member[group] = y, 1
        offer(book, slot, s.member, residual_squares(rows, s.columns[: width + 1], s.ordered_noise, s.work))
        s.member[group] = 0


@kernel
def leave_open(s: Rotations, fixed: int, last: int, count: int, low: int, spill: Spill) -> None:
    """Write out what remains of the levels up to ``last``."""
    for level in range(last + 1):
        status = spill.status[level]
        for group in range(status.shape[0]):
            status[group] = DROPPED
        for place in range(fixed):
            status[s.order[place]] = FIXED
        for above in range(level):
            status[s.order[s.nexts[above] - 1]] = FIXED
        for place in range(s.nexts[level], count):
            status[s.order[place]] = FREE
        spill.lows[level], spill.bounds[level] = max(s.slots[level] + 1, low), s.bounds[level]
    spill.counts[0] = last + 1


@kernel
def whole_rss(s: Rotations, level: int, y: int) -> float:
    """Give the RSS of a level's fixed and free columns together, or less if some are dependent."""
    row = s.tops[level] + y - s.edges[s.nexts[level]]
    return s.frames[level, row, y] * s.frames[level, row, y] if row < s.frames.shape[1] else 0.0


@kernel
def rotate_subtree(s: Rotations, book: Book, status: Flags, low: int, budget: int, spill: Spill) -> int:
    """Search a subtree until it is closed or about ``budget`` work is done, and return the work."""
    height, fixed, slot = s.frames.shape[1], 0, 0
    for group in range(status.shape[0]):
        s.member[group] = 0
        if status[group] == FIXED:
            s.order[fixed] = group
            fixed += 1
            slot += book.weights[group]
    count = fixed
    for group in range(status.shape[0]):
        if status[group] == FREE:
            s.order[count] = group
            count += 1
    y = arrange(s, count)
    if y < height and fixed + 1 < s.max_size:
        sort_free(s, fixed, count)
        arrange(s, count)
    s.tops[0], s.nexts[0], s.slots[0] = 0, 0, slot
    for _ in range(fixed):
        fix_group(s, 0, y)
    offer_fixed(s, book, 0, y)
    s.bounds[0] = whole_rss(s, 0, y)
    setup, level, work = min(y, height) * height * (y + _ROW) // 4, 0, 0
    while level >= 0:
        frame, top, place, slot = s.frames[level], s.tops[level], s.nexts[level], s.slots[level]
        first, size = s.edges[place], fixed + level
        rows = min(y + 1 - first, height - top)
        is_open = place < count and size < s.max_size and slot + y - first >= low
        if is_open and s.bounds[level] < book.reach[slot + 1]:
            if work > max(budget, min(8 * setup, _LONGEST)):
                leave_open(s, fixed, level, count, low, spill)
                break
            work += rows * (y - first + 4 * _ROW) // 2 + _ROW
            spill.counts[1] += 1
            if size + 1 < s.max_size and s.bounds[level] < book.reach[slot + 2]:
                for i in range(rows):
                    copy(frame[top + i, first : y + 1], s.frames[level + 1, top + i, first:])
                s.tops[level + 1], s.nexts[level + 1] = top, place
                s.slots[level + 1] = slot + book.weights[s.order[place]]
                for j in range(first, s.edges[place + 1]):
                    drop_column(frame, top, j, y)
                s.nexts[level] = place + 1
                s.bounds[level] = whole_rss(s, level, y)
                level += 1
                fix_group(s, level, y)
                s.bounds[level] = whole_rss(s, level, y)
                offer_fixed(s, book, level, y)
                continue
            offer_each(s, book, level, count)
        level -= 1
        if level >= 0:
            s.member[s.order[s.nexts[level] - 1]] = 0
    return work + setup
