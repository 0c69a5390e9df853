"""One round of exhaustive search: lanes work through open subtrees, each with its own copy of a book.

Lanes share nothing, and their books are merged in order afterwards. So the subsets found and the work done
are the same on any number of threads.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastreg.kernels.runtime.language import (
    Array,
    Ints,
    Mat,
    OutCube,
    OutIntMat,
    OutMat,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)
from fastreg.kernels.subset_book import Book, Spill, insert, set_limits
from fastreg.kernels.subset_roots import FlagMat, OutFlagCube, OutFlagMat, OutFlags, Roots
from fastreg.kernels.subset_rotations import Rotations, rotate_subtree
from fastreg.kernels.subset_sweeps import Chain, Sweeps, sweep_subtree

OutStack = Annotated[NDArray[np.float64], Array("float64", 4, True)]
OutIntCube = Annotated[NDArray[np.int64], Array("int64", 3, True)]
OutFlagStack = Annotated[NDArray[np.int8], Array("int8", 4, True)]

SPILLED, NODES, WORK, TALLIES = 0, 1, 2, 16  # a lane's counters, and their room


class Books(NamedTuple):
    """The subsets of each task's ``Book``."""

    rss: OutCube
    members: OutFlagStack


class Goals(NamedTuple):
    """What is wanted of each task. See ``Book``."""

    scales: Mat
    shifts: Mat
    floors: Vec
    weights: Ints
    single: bool
    max_size: int


class Matrices(NamedTuple):
    """The ``matrix`` of each task's two chains. A task with an infinite margin is searched by rotations."""

    inverses: OutCube
    grams: OutCube
    margins: Vec


class Round(NamedTuple):
    """Lane l takes every ``stride``-th subtree from ``heads[l]`` to ``stops[l]``, while it has budget."""

    status: FlagMat
    lows: Ints
    tasks: Ints
    taken: OutFlags
    heads: Ints
    stops: Ints
    stride: int
    budget: int


class Lanes(NamedTuple):
    """What each lane brings back: its book, its ``Spill`` and its counters."""

    rss: OutCube
    members: OutFlagStack
    status: OutFlagCube
    lows: OutIntMat
    bounds: OutMat
    tallies: OutIntMat


class Chains(NamedTuple):
    """The arrays of each worker's ``Chain``."""

    rows: OutStack
    totals: OutMat
    steps: OutIntCube
    memory: OutStack
    tags: OutIntCube


class Scratch(NamedTuple):
    """Each worker's other arrays. Those of a search that no task uses are empty."""

    frames: OutStack
    floats: OutCube  # (workers, 6, more than p + 3)
    ints: OutIntCube  # likewise
    members: OutFlagMat
    work: OutCube


@kernel
def search_share(
    roots: Roots, matrices: Matrices, goals: Goals, todo: Round, lanes: Lanes,
    drops: Chains, fixes: Chains, scratch: Scratch, w: int,
) -> None:  # fmt: skip
    """Do one worker's lanes."""
    floats, ints, workers = scratch.floats[w], scratch.ints[w], scratch.floats.shape[0]
    member = scratch.members[w, : todo.status.shape[1]]
    for turn in range((todo.heads.shape[0] - w + workers - 1) // workers):
        lane = w + turn * workers
        entry, tally = todo.heads[lane], lanes.tallies[lane]
        task = todo.tasks[entry]
        root, noise = roots.rows[task], roots.noise[task]
        book = Book(
            lanes.rss[lane], lanes.members[lane], floats[0], floats[1], goals.scales[task],
            goals.shifts[task], goals.weights, goals.floors[task], goals.single,
        )  # fmt: skip
        spill = Spill(lanes.status[lane], lanes.lows[lane], lanes.bounds[lane], tally)
        set_limits(book)
        while entry < todo.stops[lane] and tally[WORK] < todo.budget and not tally[SPILLED]:
            status, low, budget = todo.status[entry], todo.lows[entry], todo.budget - tally[WORK]
            if matrices.margins[task] < 1.0:
                sweeps = Sweeps(
                    Chain(matrices.inverses[task], drops.rows[w], drops.totals[w], drops.steps[w],
                          drops.memory[w], drops.tags[w]),
                    Chain(matrices.grams[task], fixes.rows[w], fixes.totals[w], fixes.steps[w],
                          fixes.memory[w], fixes.tags[w]),
                    ints[0], ints[1], floats[2], member, ints[2], scratch.work[w], root, noise,
                    matrices.margins[task],
                )  # fmt: skip
                tally[WORK] += sweep_subtree(sweeps, book, status, low, budget, spill)
            else:
                rotations = Rotations(
                    scratch.frames[w], ints[0], ints[1], ints[2], floats[2], ints[3], ints[4], floats[3],
                    floats[4], floats[5], member, ints[5], scratch.work[w], root, noise, roots.starts,
                    goals.max_size,
                )  # fmt: skip
                tally[WORK] += rotate_subtree(rotations, book, status, low, budget, spill)
            todo.taken[entry] = 1
            entry += todo.stride


@parallel_kernel
def search_lanes(
    roots: Roots, matrices: Matrices, goals: Goals, todo: Round, lanes: Lanes,
    drops: Chains, fixes: Chains, scratch: Scratch,
) -> None:  # fmt: skip
    """Run every lane. Each starts with a copy of its task's book, and counters of 0."""
    for w in prange(scratch.floats.shape[0]):
        search_share(roots, matrices, goals, todo, lanes, drops, fixes, scratch, w)


@kernel
def merge_books(lanes: Lanes, tasks: Ints, books: Books) -> None:
    """Merge each lane's book, in order, into that of its task."""
    for lane in range(tasks.shape[0]):
        for slot in range(books.rss.shape[1]):
            scores, members = books.rss[tasks[lane], slot], books.members[tasks[lane], slot]
            for place in range(scores.shape[0]):
                insert(scores, members, lanes.members[lane, slot, place], lanes.rss[lane, slot, place])
