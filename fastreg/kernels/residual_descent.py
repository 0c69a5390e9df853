"""The lasso without a Gram matrix: coordinate descent with residual updates, and conjugate gradients.

Sweeps over a working set settle which coefficients are non-zero. They crawl once the active columns are
correlated, so each is followed by conjugate gradients on those columns with their signs fixed.
"""

from math import sqrt
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastreg.kernels.active_set import Quadratic, duality_gap
from fastreg.kernels.compressed import Columns, column_dot, correlate_run, weighted_axpy
from fastreg.kernels.conjugate import (
    COEF,
    GRADIENT,
    MEANS,
    STEP,
    Sample,
    apply_columns,
    conjugate_step,
    take_step,
    worthwhile_drop,
)
from fastreg.kernels.descent import coordinate_minimum
from fastreg.kernels.lasso import L1, L2, NORMS, TARGET
from fastreg.kernels.runtime.language import (
    Array,
    Cube,
    Ints,
    Mat,
    OutCube,
    OutIntMat,
    OutInts,
    OutMat,
    OutVec,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)

OutRowNumbers = Annotated[NDArray[np.uint32], Array("uint32", 2, True)]

UNFINISHED = -1.0


@kernel
def sweep_columns(X: Columns, sample: Sample, work: OutMat, m: int, alpha: float, positive: bool) -> int:
    """Minimise over each of m columns in turn, keeping z current. Count the changes of sign."""
    z, coef, means = sample.z, work[COEF], work[MEANS]
    total, changes = 0.0, 0
    for i in range(len(z)):
        total += z[i]
    for j in range(m):
        square, old = work[NORMS, j] * work[NORMS, j], coef[j]
        pull = column_dot(X, j, z) - means[j] * total + square * old
        new = coordinate_minimum(pull, square + alpha * work[L2, j], alpha * work[L1, j], positive)
        if new != old:
            coef[j] = new
            total -= (new - old) * means[j] * sample.total
            changes += new * old <= 0.0
            weighted_axpy(X, j, old - new, sample.weights, z)
    return changes


@kernel
def refresh(X: Columns, sample: Sample, work: OutMat, m: int, active: OutInts) -> int:
    """List the non-zero coefficients, recompute z, centred, and the gradient. Return their number."""
    k = 0
    for j in range(m):
        active[k], work[STEP, k] = j, work[COEF, j]
        k += work[COEF, j] != 0.0
    apply_columns(X, sample, work[MEANS], active[:k], work[STEP])
    for i in range(len(sample.z)):
        sample.z[i] = sample.response[i] - sample.spare[i]
    correlate_run(X, 0, m, sample.z, work[GRADIENT])
    return k


class Lanes(NamedTuple):
    """Runs of penalties that are solved side by side. Each lane belongs to one task."""

    tasks: Ints
    weights: Mat  # (tasks, n)
    totals: Vec
    responses: Mat
    energies: Vec
    vectors: Cube  # (tasks, 5, p): TARGET, NORMS, L1, L2, MEANS


class Room(NamedTuple):
    """The state of each lane, and its work arrays."""

    coefs: OutMat  # (lanes, p)
    before: OutMat  # (lanes, p + 1): where the last move began
    gradients: OutMat  # (lanes, p), as of the last scan
    work: OutCube  # (lanes, WORK_ROWS, p), over the working set
    residuals: OutCube  # (lanes, 3, n)
    lists: OutIntMat  # (3 * lanes, p + 1): the working set, its starts, and its active columns
    values: OutCube  # (lanes, 2, stored entries): the working set's sparse columns in one run, and scaled
    rows: OutRowNumbers


class Effort(NamedTuple):
    """What each lane is to solve, how hard to try, and how it went."""

    alphas: Vec
    screens: Vec  # a column joins the working set if its gradient exceeds this times l1
    reaches: OutVec  # see `extrapolate`
    tolerances: Vec  # of the gap
    positive: bool
    accelerate: bool
    budget: int  # products with X in one call
    gaps: OutVec  # a lane is solved only if its entry is UNFINISHED or above its tolerance
    rounds: OutInts


@kernel
def extrapolate(room: Room, lane: int, reaches: OutVec) -> None:
    """Carry a lane's coefficients on by a share of their last move, as far as zero. That spends the share."""
    coef, before, reach = room.coefs[lane], room.before[lane], reaches[lane]
    for j in range(len(coef) if reach >= 0.0 else 0):
        now = coef[j]
        ahead = now + reach * (now - before[j])
        before[j], coef[j] = now, ahead if ahead * now > 0.0 else 0.0
    reaches[lane] = -1.0


@kernel
def load_working_set(X: Columns, lanes: Lanes, room: Room, lane: int, screen: float, positive: bool) -> int:
    """Copy the columns that are in the model or pass the screen, and their vectors. Return their number."""
    given, work, coef, gradient = (
        lanes.vectors[lanes.tasks[lane]],
        room.work[lane],
        room.coefs[lane],
        room.gradients[lane],
    )
    members, starts, m = room.lists[3 * lane], room.lists[3 * lane + 1], 0
    values, rows, starts[0] = room.values[lane, 0], room.rows[lane], 0
    others, l1, count = room.lists[3 * lane + 2], given[L1], 0
    for j in range(len(coef)):
        if (coef[j] != 0.0) | ((gradient[j] if positive else abs(gradient[j])) > screen * l1[j]):
            members[m], others[count] = j, j
            m, count = m + (coef[j] != 0.0), count + (coef[j] == 0.0)
    for a in range(count):  # these come last, so that passes over the model read memory in one run
        members[m + a] = others[a]
    m += count
    for a in range(m):
        j = members[a]
        for row in range(MEANS + 1):
            work[row, a] = given[row, j]
        work[COEF, a] = coef[j]
        if len(X.rows):
            starts[a + 1] = starts[a] + X.starts[j + 1] - X.starts[j]
            source, place = np.uint64(X.starts[j]), np.uint64(starts[a])
            for i in range(np.uint64(starts[a + 1] - starts[a])):
                values[place + i], rows[place + i] = X.values[source + i], X.rows[source + i]
        else:
            starts[a] = X.starts[j]
    return m


@kernel
def count_violators(coef: Vec, gradient: Vec, l1: Vec, alpha: float) -> int:
    """Count the coefficients at zero whose gradient is larger than their penalty."""
    count = 0
    for j in range(len(coef)):
        count += (coef[j] == 0.0) & (abs(gradient[j]) > alpha * l1[j])
    return count


@kernel
def solve_lane(X: Columns, lanes: Lanes, room: Room, effort: Effort, lane: int) -> None:
    """Do one lane of ``solve_lanes``."""
    task, alpha, tolerance = lanes.tasks[lane], effort.alphas[lane], effort.tolerances[lane]
    work, coef, gradient, given = (
        room.work[lane],
        room.coefs[lane],
        room.gradients[lane],
        lanes.vectors[task],
    )
    members, active, screen, spent = room.lists[3 * lane], room.lists[3 * lane + 2], effort.screens[lane], 0
    residuals = room.residuals[lane]
    sample = Sample(
        lanes.weights[task],
        lanes.totals[task],
        lanes.responses[task],
        residuals[0],
        residuals[1],
        room.values[lane, 1],
    )
    extrapolate(room, lane, effort.reaches)
    values = X.values
    if len(X.rows):
        values = room.values[lane, 0]
    own = Columns(values, room.rows[lane], room.lists[3 * lane + 1], X.n)
    roots = residuals[2]
    for i in range(X.n):
        roots[i] = sqrt(sample.weights[i])
    while spent < effort.budget and not 0.0 <= effort.gaps[lane] <= tolerance:
        m = load_working_set(X, lanes, room, lane, screen, effort.positive)
        for entry in range(own.starts[m] if len(X.rows) else 0):
            sample.scaled[entry] = values[entry] * roots[own.rows[entry]]
        q = Quadratic(
            work, work[TARGET, :m], work[NORMS, :m], work[L1], work[L2], lanes.energies[task], effort.positive
        )
        refresh(own, sample, work, m, active)
        gap = duality_gap(q, alpha, work[COEF], work[GRADIENT])
        while spent < effort.budget and gap > tolerance:
            changes = sweep_columns(own, sample, work, m, alpha, effort.positive)
            k = refresh(own, sample, work, m, active)
            gap = duality_gap(q, alpha, work[COEF], work[GRADIENT])
            effort.rounds[lane] += 1
            spent += 2
            if effort.accelerate and gap > tolerance:
                drop = max((0.3 * tolerance / gap) ** 2, worthwhile_drop(changes), 1e-9)
                spent += conjugate_step(
                    own, sample, work, active[:k], alpha, effort.positive, drop, effort.budget, True
                )
                take_step(own, sample, work, active[:k], alpha, effort.positive)
        if gap > tolerance:  # a step may have come since the last refresh
            refresh(own, sample, work, m, active)
            gap = duality_gap(q, alpha, work[COEF], work[GRADIENT])
        for a in range(m):
            coef[members[a]] = work[COEF, a]
        correlate_run(X, 0, len(coef), sample.z, gradient)
        effort.gaps[lane] = gap
        if count_violators(
            coef, gradient, given[L1], alpha
        ):  # without any, the working set's gap is the whole's
            whole = Quadratic(
                work, given[TARGET], given[NORMS], given[L1], given[L2], lanes.energies[task], effort.positive
            )
            effort.gaps[lane] = duality_gap(whole, alpha, coef, gradient)
        screen, spent = 0.98 * alpha, spent + 1


@parallel_kernel
def solve_lanes(X: Columns, lanes: Lanes, room: Room, effort: Effort) -> None:
    """Bring each lane's gap within its tolerance, from its present coefficients, or spend the budget."""
    for lane in prange(len(lanes.tasks)):
        solve_lane(X, lanes, room, effort, lane)
