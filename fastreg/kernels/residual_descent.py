"""The lasso without a Gram matrix: coordinate descent with residual updates, and conjugate gradients.

Sweeps over a working set settle which coefficients are non-zero. They crawl once the active columns are
correlated, so each is followed by conjugate gradients on those columns with their signs fixed. X is centred
implicitly: the kernels hold ``z = weights * (y - Xw)``, whose sum corrects each product with a column.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastreg.kernels.active_set import Quadratic, duality_gap
from fastreg.kernels.descent import coordinate_minimum
from fastreg.kernels.lasso import L1, L2, NORMS, TARGET
from fastreg.kernels.linalg import axpy, dot, fill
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

RowNumbers = Annotated[NDArray[np.uint32], Array("uint32", 1)]
OutRowNumbers = Annotated[NDArray[np.uint32], Array("uint32", 2, True)]

MEANS = 4  # after the rows of Quadratics.vectors
COEF, GRADIENT, STEP, SLOPE, DIRECTION, PRODUCT, WORK_ROWS = range(5, 12)
UNFINISHED = -1.0


class Columns(NamedTuple):
    """Column j is ``values[starts[j]:]``: n dense entries, or where ``rows`` isn't empty a CSC column."""

    values: Vec
    rows: RowNumbers
    starts: Ints
    n: int


class Sample(NamedTuple):
    """One task's rows, and its residual."""

    weights: Vec
    total: float
    response: Vec  # weights * (y - mean)
    z: OutVec
    spare: OutVec


@kernel
def column_dot(X: Columns, j: int, z: Vec) -> float:
    """Multiply column j by z."""
    if not len(X.rows):
        return dot(X.values[X.starts[j] : X.starts[j] + X.n], z)
    values, rows, total = X.values[X.starts[j] : X.starts[j + 1]], X.rows[X.starts[j] :], 0.0
    for i in range(len(values)):
        total += values[i] * z[rows[i]]
    return total


@kernel
def column_axpy(X: Columns, j: int, scale: float, out: OutVec) -> None:
    """Add a multiple of column j to ``out``."""
    if not len(X.rows):
        axpy(scale, X.values[X.starts[j] : X.starts[j] + X.n], out)
        return
    values, rows = X.values[X.starts[j] : X.starts[j + 1]], X.rows[X.starts[j] :]
    for i in range(len(values)):
        out[rows[i]] += scale * values[i]


@kernel
def sweep_columns(X: Columns, sample: Sample, work: OutMat, m: int, alpha: float, positive: bool) -> int:
    """Minimise over each of m columns in turn, keeping z current. Count the changes of sign."""
    z, weights, coef, means = sample.z, sample.weights, work[COEF], work[MEANS]
    total, changes = 0.0, 0
    for i in range(len(z)):
        total += z[i]
    for j in range(m):
        square, old = work[NORMS, j] * work[NORMS, j], coef[j]
        pull = column_dot(X, j, z) - means[j] * total + square * old
        new = coordinate_minimum(pull, square + alpha * work[L2, j], alpha * work[L1, j], positive)
        if new != old:
            coef[j], values = new, X.values[X.starts[j] :]
            total -= (new - old) * means[j] * sample.total
            changes += new * old <= 0.0
            if len(X.rows):
                rows = X.rows[X.starts[j] : X.starts[j + 1]]
                for i in range(len(rows)):
                    z[rows[i]] -= (new - old) * values[i] * weights[rows[i]]
            else:
                for i in range(len(z)):
                    z[i] -= (new - old) * values[i] * weights[i]
    return changes


@kernel
def apply_columns(X: Columns, sample: Sample, means: Vec, columns: Ints, coef: Vec) -> float:
    """Set ``spare`` to the weights times the centred columns' combination. Return its weighted square."""
    out, shift, square = sample.spare, 0.0, 0.0
    fill(out, 0.0)
    for a in range(len(columns)):
        column_axpy(X, columns[a], coef[a], out)
        shift += means[columns[a]] * coef[a]
    for i in range(len(out)):
        value = out[i] - shift
        out[i] = sample.weights[i] * value
        square += out[i] * value
    return square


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
    for j in range(m):
        work[GRADIENT, j] = column_dot(X, j, sample.z)
    return k


@kernel
def overshoot(work: Mat, active: Ints, alpha: float, positive: bool) -> float:
    """Estimate twice what it would cost the objective to stop the step's coefficients at zero."""
    total = 0.0
    for a in range(len(active)):
        j = active[a]
        end = work[COEF, j] + work[STEP, a]
        if end * work[COEF, j] < 0.0 and (positive or alpha * work[L1, j] > 0.0):
            total += end * end * work[NORMS, j] * work[NORMS, j]
    return total


@kernel
def conjugate_step(
    X: Columns,
    sample: Sample,
    work: OutMat,
    active: Ints,
    alpha: float,
    positive: bool,
    drop: float,
    limit: int,
) -> int:
    """Find the Newton step on the active columns, until its squared residual falls by the factor ``drop``.

    It ends early once the coefficients that it takes past zero would undo its gain. Return the iterations.
    """
    k = len(active)
    step, slope, direction, inverse = work[STEP, :k], work[SLOPE, :k], work[DIRECTION, :k], work[PRODUCT, :k]
    size = 0.0
    for a in range(k):
        j = active[a]
        coef, ridge = work[COEF, j], alpha * work[L2, j]
        step[a], inverse[a] = 0.0, 1.0 / (work[NORMS, j] * work[NORMS, j] + ridge)
        slope[a] = work[GRADIENT, j] - ridge * coef - alpha * (work[L1, j] if coef > 0.0 else -work[L1, j])
        direction[a] = slope[a] * inverse[a]
        size += slope[a] * direction[a]
    goal, ridges, gain = drop * size, work[L2], 0.0
    for iteration in range(limit):
        curvature, diagonal = apply_columns(X, sample, work[MEANS], active, direction), 0.0
        for a in range(k):
            curvature += alpha * ridges[active[a]] * direction[a] * direction[a]
            diagonal += direction[a] * direction[a] / inverse[a]
        if not diagonal > 0.0:
            return iteration
        if curvature < 1e-12 * diagonal:  # a null vector, which the caller follows to the first zero
            axpy(size / (1e-12 * diagonal), direction, step)
            return iteration + 1
        length, before, size = size / curvature, size, 0.0
        for a in range(k):
            product = column_dot(X, active[a], sample.spare) + alpha * ridges[active[a]] * direction[a]
            step[a] += length * direction[a]
            slope[a] -= length * product
            size += slope[a] * slope[a] * inverse[a]
        gain += length * before
        if size <= goal or (iteration % 8 == 7 and overshoot(work, active, alpha, positive) > gain):
            return iteration + 1
        for a in range(k):
            direction[a] = slope[a] * inverse[a] + size / before * direction[a]
    return limit


@kernel
def take_step(X: Columns, sample: Sample, work: OutMat, active: Ints, alpha: float, positive: bool) -> None:
    """Take the longest part of the step that lowers the objective, stopping each coefficient at zero."""
    step, move, coef, first = work[STEP], work[DIRECTION], work[COEF], 1.0
    for a in range(len(active)):
        if step[a] * coef[active[a]] < 0.0 and (positive or alpha * work[L1, active[a]] > 0.0):
            first = min(first, -coef[active[a]] / step[a])
    length = 1.0
    for attempt in range(6):
        change = 0.0
        for a in range(len(active)):
            j, move[a] = active[a], length * step[a]
            if (coef[j] + move[a] * (1.0 + 1e-12)) * coef[j] <= 0.0 and (
                positive or alpha * work[L1, j] > 0.0
            ):
                move[a] = -coef[j]
            penalty = (work[L1, j] if coef[j] > 0.0 else -work[L1, j]) + work[L2, j] * (coef[j] + move[a] / 2)
            change += move[a] * (alpha * penalty - work[GRADIENT, j])
        if change + apply_columns(X, sample, work[MEANS], active, move) / 2 < 0.0:
            for a in range(len(active)):
                coef[active[a]] += move[a]
            axpy(-1.0, sample.spare, sample.z)
            return
        if length == first:
            return
        length = max(length / 3, first) if attempt < 4 else first


class Lanes(NamedTuple):
    """Runs of penalties that are solved side by side. Each lane belongs to one task."""

    tasks: Ints
    weights: Mat  # (tasks, n)
    totals: Vec
    responses: Mat
    energies: Vec
    vectors: Cube  # (tasks, 5, p): TARGET, NORMS, L1, L2, MEANS
    coefs: OutMat  # (lanes, p)
    gradients: OutMat  # (lanes, p), as of the last scan
    work: OutCube  # (lanes, WORK_ROWS, p), over the working set
    residuals: OutCube  # (lanes, 2, n)
    lists: OutIntMat  # (3 * lanes, p + 1): the working set, its starts, and its active columns
    values: OutMat  # (lanes, stored entries), the working set's sparse columns in one run
    rows: OutRowNumbers


class Effort(NamedTuple):
    """What each lane is to solve, how hard to try, and how it went."""

    alphas: Vec
    screens: Vec  # a column joins the working set if its gradient exceeds this times l1
    tolerances: Vec  # of the gap
    positive: bool
    accelerate: bool
    budget: int  # products with X in one call
    gaps: OutVec  # a lane is solved only if its entry is UNFINISHED or above its tolerance
    rounds: OutInts


@kernel
def load_working_set(X: Columns, lanes: Lanes, lane: int, screen: float, positive: bool) -> int:
    """Copy the columns that are in the model or pass the screen, and their vectors. Return their number."""
    given, work, coef, gradient = (
        lanes.vectors[lanes.tasks[lane]],
        lanes.work[lane],
        lanes.coefs[lane],
        lanes.gradients[lane],
    )
    members, starts, m = lanes.lists[3 * lane], lanes.lists[3 * lane + 1], 0
    values, rows, starts[0] = lanes.values[lane], lanes.rows[lane], 0
    for j in range(len(coef)):
        members[m] = j
        m += (coef[j] != 0.0) | ((gradient[j] if positive else abs(gradient[j])) > screen * given[L1, j])
    for a in range(m):
        j = members[a]
        for row in range(MEANS + 1):
            work[row, a] = given[row, j]
        work[COEF, a] = coef[j]
        if len(X.rows):
            starts[a + 1] = starts[a] + X.starts[j + 1] - X.starts[j]
            for i in range(starts[a + 1] - starts[a]):
                values[starts[a] + i], rows[starts[a] + i] = (
                    X.values[X.starts[j] + i],
                    X.rows[X.starts[j] + i],
                )
        else:
            starts[a] = X.starts[j]
    return m


@kernel
def solve_lane(X: Columns, lanes: Lanes, effort: Effort, lane: int) -> None:
    """Do one lane of ``solve_lanes``."""
    task, alpha, tolerance = lanes.tasks[lane], effort.alphas[lane], effort.tolerances[lane]
    work, coef, gradient, given = (
        lanes.work[lane],
        lanes.coefs[lane],
        lanes.gradients[lane],
        lanes.vectors[task],
    )
    members, active, screen, spent = lanes.lists[3 * lane], lanes.lists[3 * lane + 2], effort.screens[lane], 0
    residuals = lanes.residuals[lane]
    sample = Sample(
        lanes.weights[task], lanes.totals[task], lanes.responses[task], residuals[0], residuals[1]
    )
    values = X.values
    if len(X.rows):
        values = lanes.values[lane]
    own = Columns(values, lanes.rows[lane], lanes.lists[3 * lane + 1], X.n)
    while spent < effort.budget and not 0.0 <= effort.gaps[lane] <= tolerance:
        m = load_working_set(X, lanes, lane, screen, effort.positive)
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
                drop = max((0.3 * tolerance / gap) ** 2, min(0.01 * changes, 0.03), 1e-6)
                spent += conjugate_step(
                    own, sample, work, active[:k], alpha, effort.positive, drop, effort.budget
                )
                take_step(own, sample, work, active[:k], alpha, effort.positive)
        refresh(own, sample, work, m, active)
        for a in range(m):
            coef[members[a]] = work[COEF, a]
        for j in range(len(coef)):
            gradient[j] = column_dot(X, j, sample.z)
        whole = Quadratic(
            work, given[TARGET], given[NORMS], given[L1], given[L2], lanes.energies[task], effort.positive
        )
        effort.gaps[lane] = duality_gap(whole, alpha, coef, gradient)
        screen, spent = 0.98 * alpha, spent + 1


@parallel_kernel
def solve_lanes(X: Columns, lanes: Lanes, effort: Effort) -> None:
    """Bring each lane's gap within its tolerance, from its present coefficients, or spend the budget."""
    for lane in prange(len(lanes.tasks)):
        solve_lane(X, lanes, effort, lane)
