"""Two-class logistic regression without a Hessian: inexact proximal Newton steps on a working set.

A step is one round of ``residual_descent`` on the weighted lasso that models the loss, and a line search.
The lanes are that module's. A task's TARGET holds one over each column's scale, and its response the labels.
"""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from fastreg.kernels.compressed import Columns, column_axpy, column_dot
from fastreg.kernels.conjugate import (
    COEF,
    GRADIENT,
    MEANS,
    STEP,
    WORK_ROWS,
    Sample,
    conjugate_step,
    take_step,
    worthwhile_drop,
)
from fastreg.kernels.lasso import L1, L2, NORMS, TARGET
from fastreg.kernels.linalg import axpy, copy, dot, fill
from fastreg.kernels.losses import LOGISTIC, differentiate, residual
from fastreg.kernels.newton import CONVERGED, RUNNING
from fastreg.kernels.residual_descent import Lanes, Room, extrapolate, load_working_set, sweep_columns
from fastreg.kernels.runtime.language import (
    Mat,
    OutInts,
    OutMat,
    OutVec,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)

START = WORK_ROWS  # a further row of `work`: the coefficients that a step set out from
PULLS, SPARE, CURVATURES, SCORES, AIM, SCORE_ROWS = range(6)  # the rows of `residuals`
STATUS, GAP, STEPS, LOSS, INTERCEPT, SWING, ENTRIES = range(7)  # of a lane's state


class Goals(NamedTuple):
    """What each lane is to solve, and how far it has come."""

    alphas: Mat  # (lanes, 2): the multiples of the two penalties
    screens: Vec  # a column joins the working set if its gradient exceeds this times l1
    reaches: OutVec  # see `extrapolate`
    states: OutMat  # (lanes, ENTRIES)
    intercept: bool
    tol: float
    budget: int  # products with X in one call


@kernel
def score(X: Columns, coef: Vec, intercept: float, out: OutVec) -> None:
    """Write each row's score."""
    fill(out, intercept)
    for j in range(len(coef)):
        if coef[j] != 0.0:
            column_axpy(X, j, coef[j], out)


@kernel
def total_of(values: Vec) -> float:
    """Add up a vector."""
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@kernel
def penalty_at(work: Mat, m: int, length: float) -> float:
    """Return the penalty at ``length`` of the way from START to COEF."""
    start, coef, l1, l2, total = work[START], work[COEF], work[L1], work[L2], 0.0
    for j in range(m):
        size = abs(start[j] + length * (coef[j] - start[j]))
        total += size * (l1[j] + 0.5 * l2[j] * size)
    return total


@kernel
def model_loss(
    X: Columns, weights: Vec, rows: OutMat, work: OutMat, m: int, intercept: bool, scaled: OutVec
) -> float:
    """Pose the weighted lasso from the slopes in SPARE, and return its total weight."""
    pulls, curvatures, slopes, roots = rows[PULLS], rows[CURVATURES], rows[SPARE], rows[AIM]
    for i in range(X.n):
        # The floor keeps a row that is badly wrong, where the loss is straight, from asking for a vast step.
        size = abs(slopes[i])
        pulls[i], curvatures[i] = -slopes[i], size * max(1.0 - size / max(weights[i], 1e-300), 1e-3)
        roots[i] = sqrt(curvatures[i])
    total = total_of(curvatures)
    inverse = 1.0 / total if intercept else 0.0
    for j in range(m):
        pull, first, second = 0.0, 0.0, 0.0
        for entry in range(np.uint64(X.starts[j]), np.uint64(X.starts[j + 1])):
            value, row = X.values[entry], X.rows[entry]
            root = roots[row]
            scaled[entry] = value * root
            pull += value * pulls[row]
            first += value * root * root
            second += value * root * (value * root)
        work[GRADIENT, j], work[MEANS, j] = pull, first * inverse
        work[NORMS, j] = sqrt(max(second - first * first * inverse, 1e-14 * second))
    return total


@kernel
def solve_model(
    X: Columns, sample: Sample, work: OutMat, m: int, active: OutInts, drop: float, goals: Goals
) -> int:
    """Move COEF towards the model's minimum, by a sweep and conjugate gradients. Count their iterations."""
    changes, k = sweep_columns(X, sample, work, m, 1.0, False), 0
    if goals.intercept:
        axpy(-total_of(sample.z) / sample.total, sample.weights, sample.z)
    for j in range(m):
        active[k] = j
        k += work[COEF, j] != 0.0
    for a in range(k):
        work[GRADIENT, active[a]] = column_dot(X, active[a], sample.z)
    drop = max(drop, worthwhile_drop(changes))
    iterations = conjugate_step(X, sample, work, active[:k], 1.0, False, drop, goals.budget, True)
    take_step(X, sample, work, active[:k], 1.0, False)
    return iterations


@kernel
def solve_smooth_model(
    X: Columns, sample: Sample, work: OutMat, m: int, active: OutInts, drop: float, goals: Goals
) -> int:
    """Do the same without an l1 term, by conjugate gradients alone.

    On wide data most directions have the curvature of the penalty, and scaling by the diagonal would spread
    them out. So only the columns whose curvature is well above the usual are scaled by their own.
    """
    norms, ridges, shares = work[NORMS], work[L2], 1e-300
    for j in range(m):
        shares += ridges[j] / (ridges[j] + norms[j] * norms[j])
    for j in range(m):
        norms[j] = max(norms[j], sqrt((4.0 * m / shares - 1.0) * ridges[j]))
    axpy(-total_of(sample.z), work[MEANS, :m], work[GRADIENT])
    for j in range(m):
        active[j] = j
    iterations = conjugate_step(X, sample, work, active[:m], 1.0, False, drop, goals.budget, False)
    axpy(1.0, work[STEP, :m], work[COEF])
    return iterations


@kernel
def search(y: Vec, weights: Vec, rows: OutMat, work: OutMat, m: int, state: OutVec, shift: float) -> None:
    """Go from START towards COEF, whose scores are AIM, as far as lowers the objective. Leave the slopes."""
    scores, move, trial, length = rows[SCORES], rows[AIM], rows[SPARE], 1.0
    axpy(-1.0, scores, move)
    bound = (state[LOSS] + penalty_at(work, m, 0.0)) * (1.0 + 1e-12)
    state[SWING] = 0.0
    for i in range(len(move)):
        state[SWING] += weights[i] * move[i] * move[i]
    while True:
        copy(scores, trial)
        axpy(length, move, trial)
        state[LOSS] = differentiate(LOGISTIC, y, weights, trial)
        if state[LOSS] + penalty_at(work, m, length) <= bound or length < 1e-20:
            break
        length *= 0.4
    axpy(length, move, scores)
    state[INTERCEPT] += length * shift
    for j in range(m if length < 1.0 else 0):
        work[COEF, j] = work[START, j] + length * (work[COEF, j] - work[START, j])


@kernel
def descend_set(X: Columns, lanes: Lanes, room: Room, goals: Goals, lane: int, m: int, budget: int) -> int:
    """Take Newton steps on the m columns of the working set. Return the budget left."""
    task, work, rows, state = lanes.tasks[lane], room.work[lane], room.residuals[lane], goals.states[lane]
    y, weights, centres = lanes.responses[0], lanes.weights[task], lanes.vectors[task, MEANS]
    coef, members, active = work[COEF, :m], room.lists[3 * lane], room.lists[3 * lane + 2]
    score(X, coef, state[INTERCEPT], rows[SCORES])
    copy(rows[SCORES], rows[SPARE])
    state[LOSS] = differentiate(LOGISTIC, y, weights, rows[SPARE])
    while True:
        total = model_loss(X, weights, rows, work, m, goals.intercept, room.values[lane, 1])
        pull = total_of(rows[PULLS]) if goals.intercept else 0.0
        copy(coef, work[START])
        gap, target = abs(pull), goals.tol * min(max(state[LOSS] + penalty_at(work, m, 0.0), 1e-8), 1.0)
        for j in range(m):
            slope = work[L2, j] * coef[j] + centres[members[j]] * pull - work[GRADIENT, j]
            gap = max(gap, abs(residual(coef[j], slope, work[L1, j])) * work[TARGET, j])
        state[GAP], state[STATUS] = gap, CONVERGED if gap <= target else RUNNING
        if gap <= target or budget <= 0:
            return budget
        # The model is no better than the last step was short, and is solved no further.
        drop = max((0.5 * target / gap) ** 2, min(0.01 * state[SWING], 0.03) if state[SWING] else 0.03, 1e-6)
        sample = Sample(rows[CURVATURES], total, y, rows[PULLS], rows[SPARE], room.values[lane, 1])
        if goals.alphas[lane, 0] > 0.0:
            budget -= 4 + solve_model(X, sample, work, m, active, drop, goals)
        else:
            budget -= 2 + solve_smooth_model(X, sample, work, m, active, drop, goals)
        shift = pull / total + dot(work[START, :m], work[MEANS]) - dot(coef, work[MEANS])
        score(X, coef, state[INTERCEPT] + shift, rows[AIM])
        search(y, weights, rows, work, m, state, shift)
        state[STEPS] += 1.0


@kernel
def scan_outside(X: Columns, lanes: Lanes, room: Room, goals: Goals, lane: int, m: int) -> float:
    """Find the gradient in the columns outside the working set, and their worst violation of optimality."""
    given, pulls, gradient = (
        lanes.vectors[lanes.tasks[lane]],
        room.residuals[lane, PULLS],
        room.gradients[lane],
    )
    members, total, worst = room.lists[3 * lane], total_of(pulls), 0.0
    fill(gradient, 0.0)
    for a in range(m):
        gradient[members[a]] = inf  # marks the working set
    for j in range(len(gradient)):
        if gradient[j] == 0.0 and given[TARGET, j] > 0.0:
            gradient[j] = column_dot(X, j, pulls) - given[MEANS, j] * total
            worst = max(worst, (abs(gradient[j]) - goals.alphas[lane, 0] * given[L1, j]) * given[TARGET, j])
    for a in range(m):
        gradient[members[a]] = room.work[lane, GRADIENT, a]
    return worst


@kernel
def fit_lane(X: Columns, lanes: Lanes, room: Room, goals: Goals, lane: int) -> None:
    """Do one lane of ``fit_lanes``."""
    work, coef, state, members = (
        room.work[lane],
        room.coefs[lane],
        goals.states[lane],
        room.lists[3 * lane],
    )
    own = Columns(room.values[lane, 0], room.rows[lane], room.lists[3 * lane + 1], X.n)
    screen, budget = goals.screens[lane], goals.budget
    if goals.reaches[lane] >= 0.0:
        now, before = state[INTERCEPT], room.before[lane, len(coef)]
        state[INTERCEPT], room.before[lane, len(coef)] = now + goals.reaches[lane] * (now - before), now
    extrapolate(room, lane, goals.reaches)
    while budget > 0 and state[STATUS] == RUNNING:
        m = load_working_set(X, lanes, room, lane, screen, False)
        for a in range(m):
            work[L1, a] *= goals.alphas[lane, 0]
            work[L2, a] *= goals.alphas[lane, 1]
        budget = descend_set(own, lanes, room, goals, lane, m, budget) - 1
        for a in range(m):
            coef[members[a]] = work[COEF, a]
        worst = scan_outside(X, lanes, room, goals, lane, m)
        if worst > max(state[GAP], 1e-8 * goals.tol):
            state[STATUS] = RUNNING
        screen = 0.98 * goals.alphas[lane, 0]


@parallel_kernel
def fit_lanes(X: Columns, lanes: Lanes, room: Room, goals: Goals) -> None:
    """Bring each running lane's gradient within the tolerance, or spend the budget."""
    for lane in prange(len(lanes.tasks)):
        fit_lane(X, lanes, room, goals, lane)
