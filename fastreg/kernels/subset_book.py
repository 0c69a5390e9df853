"""What the two exhaustive searches share: the best subsets so far, and the form of an open subtree.

Subsets are filed by slot, the sum of their groups' weights. That is the size, unless a criterion counts
each column of a group.
"""

import math
from typing import NamedTuple

from fastreg.kernels.runtime.language import Ints, OutInts, OutMat, OutVec, Vec, kernel
from fastreg.kernels.subset_roots import TIE, Flags, OutFlagCube, OutFlagMat

FREE, FIXED, DROPPED = 0, 1, 2


class Book(NamedTuple):
    """The best subsets of each slot, and the RSS that another must beat."""

    rss: OutMat  # (slots, n_best), ascending
    members: OutFlagCube  # (slots, n_best, groups)
    entry: OutVec  # a subset is of interest if its RSS is below its slot's entry
    reach: OutVec  # the largest entry from each slot on: a bound that is no lower closes a subtree
    scales: Vec  # (slots,): a subset's score is rss * scale + shift
    shifts: Vec  # infinite for a slot that isn't wanted
    weights: Ints  # (groups,)
    floor: float  # a smaller RSS is an exact fit
    single: bool  # only the best score of all is wanted, not the best of each slot


class Spill(NamedTuple):
    """Room for the subtrees that an interrupted search leaves open."""

    status: OutFlagMat  # (room, groups), FREE, FIXED or DROPPED
    lows: OutInts  # the first slot that is still open
    bounds: OutVec  # no subset in the subtree has a smaller RSS
    count: OutInts  # (2,), how many there are, and the nodes visited


@kernel
def set_limits(book: Book) -> None:
    """Work out ``entry`` and ``reach``, which are longer than the slots."""
    slots, best, reach = book.rss.shape[0], math.inf, -math.inf
    for slot in range(slots if book.single else 0):
        best = min(best, max(book.rss[slot, 0], book.floor) * book.scales[slot] + book.shifts[slot])
    for slot in range(book.entry.shape[0] - 1, -1, -1):
        entry = 0.0
        if slot < slots and book.shifts[slot] < math.inf:
            entry = book.rss[slot, book.rss.shape[1] - 1] * (1.0 - TIE) - book.floor
            if book.single:
                entry = min(entry, (best - book.shifts[slot]) / book.scales[slot])
        book.entry[slot] = entry if entry > 0.0 else -math.inf
        reach = max(reach, book.entry[slot])
        book.reach[slot] = reach


@kernel
def holds(book: Book, slot: int, member: Flags) -> bool:
    """Tell whether a subset is in the book."""
    for place in range(book.rss.shape[1]):
        if book.rss[slot, place] == math.inf:
            break
        held, differences = book.members[slot, place], 0
        for group in range(member.shape[0]):
            differences += held[group] != member[group]
        if not differences:
            return True
    return False


@kernel
def insert(book: Book, slot: int, member: Flags, rss: float) -> bool:
    """File a subset if it is among the best of its slot, behind any that it ties with."""
    place = book.rss.shape[1] - 1
    if not rss < book.rss[slot, place] * (1.0 - TIE) or holds(book, slot, member):
        return False
    while place and rss < book.rss[slot, place - 1] * (1.0 - TIE):
        book.rss[slot, place] = book.rss[slot, place - 1]
        for group in range(member.shape[0]):
            book.members[slot, place, group] = book.members[slot, place - 1, group]
        place -= 1
    book.rss[slot, place] = rss
    for group in range(member.shape[0]):
        book.members[slot, place, group] = member[group]
    return True


@kernel
def offer(book: Book, slot: int, member: Flags, rss: float) -> None:
    """File a subset that the search has met, if it is of interest."""
    if rss < book.entry[slot] and insert(book, slot, member, rss):
        set_limits(book)
