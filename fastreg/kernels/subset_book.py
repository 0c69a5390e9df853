"""What the two exhaustive searches share: the best subsets so far, and the form of an open subtree.

Subsets are filed by slot, the sum of their groups' weights. That is the size, unless a criterion counts
each column of a group.
"""

import math
from typing import NamedTuple

from fastreg.kernels.runtime.language import Ints, OutInts, OutMat, OutVec, Vec, kernel
from fastreg.kernels.subset_roots import TIE, FlagMat, Flags, OutFlagCube, OutFlagMat, copy_flags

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
    counts: OutInts  # (2,), how many there are, and the nodes visited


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
def holds(scores: Vec, members: FlagMat, member: Flags) -> bool:
    """Tell whether a subset is among those of one slot, whose RSS are ``scores``."""
    for place in range(scores.shape[0]):
        if scores[place] == math.inf:
            break
        held, differences = members[place], 0
        for group in range(member.shape[0]):
            differences += held[group] != member[group]
        if not differences:
            return True
    return False


@kernel
def insert(scores: OutVec, members: OutFlagMat, member: Flags, rss: float) -> bool:
    """File a subset in a slot if it is among the best, behind any that it ties with."""
    place = scores.shape[0] - 1
    if not rss < scores[place] * (1.0 - TIE) or holds(scores, members, member):
        return False
    while place and rss < scores[place - 1] * (1.0 - TIE):
        scores[place] = scores[place - 1]
        copy_flags(members[place - 1], members[place])
        place -= 1
    scores[place] = rss
    copy_flags(member, members[place])
    return True


@kernel
def offer(book: Book, slot: int, member: Flags, rss: float) -> None:
    """File a subset that the search has met, if it is of interest."""
    if rss < book.entry[slot] and insert(book.rss[slot], book.members[slot], member, rss):
        set_limits(book)
