"""Newton's method with a line search, along a path of penalties, for many tasks.

The method is a state machine: ``advance`` asks for a pass over the rows, and goes on when its sums are
there, whoever made it. A Hessian is rebuilt only when slow steps have cost as much as a new one would.
"""

from math import inf, log, sqrt
from typing import NamedTuple

from fastreg.kernels.active_set import ActiveSet
from fastreg.kernels.admission import (
    STORED,
    WIDTH,
    TaskColumns,
    WorkingSet,
    admit,
    keep_pulls,
    scan,
    set_penalties,
    sparse_diagonal,
    tabulate,
)
from fastreg.kernels.linalg import axpy, copy, fill
from fastreg.kernels.losses import LOGISTIC
from fastreg.kernels.quasi_newton import (
    BUILT,
    DAMPING,
    PAIRS,
    SIZE,
    Iterate,
    factorise,
    lead,
    propose,
    remember,
    violation,
)
from fastreg.kernels.runtime.language import (
    Mat,
    OutCube,
    OutMat,
    OutVec,
    Vec,
    inline_kernel,
    kernel,
)
from fastreg.kernels.scores import (
    clear_table,
)

# Further entries of `marks`, and those of `values`.
TASK, MODEL, REQUEST, STEPS, FRESH, WASTED, IDLE, STRIKES, LED, MARKS = range(6, 16)
OBJECTIVE, LOSS, LENGTH, PREDICTED, GAP, BEST, LEVEL, DECREMENT, WORST, VALUES = range(10)
OPEN, EVALUATE, CURVE = 0, 1, 2  # requests
RUNNING, CONVERGED, STOPPED, SEPARABLE = 0, 1, 2, 3
MARGIN = 1.3  # of a step in the penalty: columns that are forecast to come so near to entering are admitted


class Settings(NamedTuple):
    """What all tasks share."""

    loss: int
    intercepts: int  # one an output, or none
    lasso: bool  # there is an l1 term
    plain: bool  # every coefficient is a variable, and every step has a new Hessian
    tol: float
    max_iter: int


class Task(NamedTuple):
    """One task under way."""

    data: TaskColumns
    alphas: Mat
    least: float
    coefs: OutCube
    reports: OutMat
    history: OutMat
    trail: OutMat
    values: OutVec
    trial: OutMat  # (2, variables): the point to evaluate, and its gradient
    table: OutMat  # that point as passes read it
    slopes: OutMat
    losses: OutVec
    sums: OutCube
    curvatures: OutCube


@inline_kernel
def pass_cost(task: Task, it: Iterate) -> float:
    """Estimate a step's cost, in multiplications."""
    X, size, outputs = task.data.X, it.marks[SIZE], task.table.shape[0]
    if X.starts.shape[0]:
        read = 8.0 * it.marks[STORED]
    else:
        read = 2.0 * X.n * it.marks[WIDTH] * (1.0 + 0.3 * (outputs - 1))
    return read + 40.0 * X.n * outputs + 50.0 * size + 2.0 * it.marks[BUILT] ** 2 + 2000.0


@inline_kernel
def hessian_cost(task: Task, it: Iterate) -> float:
    """Estimate a new Hessian's cost, in steps."""
    X, size, stored = task.data.X, float(it.marks[SIZE]), float(it.marks[STORED])
    if size > it.hessian.shape[0]:
        return inf
    if X.starts.shape[0]:
        products = stored * (30.0 + 3.0 * stored / X.n) + 40.0 * size * size
    else:
        products = stored * (3.0 + size / (7.0 if task.table.shape[0] == 1 else 4.0))
    return (products + size**3 / 12.0 + 20.0 * size * size + 30000.0) / pass_cost(task, it)


@inline_kernel
def try_step(task: Task, ws: WorkingSet, it: Iterate, length: float) -> None:
    """Ask for the loss and gradient at ``x + length * direction``. Length 0 starts a task."""
    trial = task.trial[0, : it.marks[SIZE]]
    copy(it.x[: len(trial)], trial)
    if length > 0.0:
        axpy(length, it.direction[: len(trial)], trial)
    clear_table(task.table, it.marks[WIDTH])
    tabulate(ws.of, trial, ws.columns[:0], task.table)
    task.values[LENGTH], it.marks[REQUEST] = length, EVALUATE


@inline_kernel
def penalty(it: Iterate, x: Vec) -> float:
    """Return the penalty at x."""
    total = 0.0
    for v in range(it.marks[SIZE]):
        total += abs(x[v]) * (it.l1[v] + 0.5 * it.l2[v] * abs(x[v]))
    return total


@inline_kernel
def accept(task: Task, ws: WorkingSet, it: Iterate) -> bool:
    """Move to the trial point if it lowers the objective enough. Otherwise ask for a shorter step."""
    values, x, gradient, sums = task.values, task.trial[0], task.trial[1], task.sums[0]
    loss, size, p, length = task.losses[0], it.marks[SIZE], task.data.X.p, values[LENGTH]
    for lane in range(1, len(task.losses)):
        loss += task.losses[lane]
        for k in range(len(sums)):
            axpy(1.0, task.sums[lane, k, : it.marks[WIDTH]], sums[k])
            sums[k, p] += task.sums[lane, k, p]
    objective, norm = loss + penalty(it, x), 10.0
    for v in range(size):
        norm += abs(it.x[v])
    rise, noise = objective - values[OBJECTIVE], 1e-14 * norm * values[OBJECTIVE]
    if length > 1e-30 and not rise <= 1e-4 * length * values[PREDICTED] + noise:
        bottom = 0.5 * length * values[PREDICTED] / (length * values[PREDICTED] - rise)  # of a parabola
        try_step(task, ws, it, length * (min(bottom, 0.5) if bottom > 0.1 else 0.1))
        return False
    for v in range(size):
        own = sums[ws.of.outputs[v]]
        gradient[v] = (own[ws.of.slots[v]] - ws.of.centres[v] * own[p]) * ws.of.inverses[v] + it.l2[v] * x[v]
    remember(it, x, gradient)
    gap = violation(it)
    it.marks[STEPS] += length > 0.0
    it.marks[WASTED] += gap > 0.03 * values[GAP]
    it.marks[IDLE] = 0 if gap < 0.9 * values[BEST] or rise < -noise else it.marks[IDLE] + 1
    it.marks[FRESH], values[BEST] = 0, min(values[BEST], gap)
    values[OBJECTIVE], values[LOSS], values[GAP], values[WORST] = (
        objective,
        loss,
        gap,
        max(values[WORST], gap),
    )
    return True


@kernel
def absorb(settings: Settings, task: Task, it: Iterate, s: ActiveSet) -> None:
    """Take in the new rows of the Hessian."""
    old, size, hessian, lasso = it.marks[BUILT], it.marks[SIZE], it.hessian, settings.lasso
    # The multinomial Hessian is a difference, whose rounding doesn't shrink with the loss.
    floor = 1e-14 if len(task.table) > 1 else 1e-15 * min(task.values[LOSS], 1.0) + 1e-100
    for v in range(old, size):
        copy(task.curvatures[0, v, : v + 1], hessian[v])
        for lane in range(1, len(task.curvatures)):
            axpy(1.0, task.curvatures[lane, v, : v + 1], hessian[v])
        for u in range(v + 1 if 1 < settings.intercepts and v < settings.intercepts else 0):
            hessian[v, u] += min(task.values[LOSS], 0.1)  # the loss leaves the intercepts' sum free
        hessian[v, v] = max(hessian[v, v], 0.0) * (1.0 + DAMPING) + floor
        it.spare[3, v], s.coef[v], s.signs[v] = sqrt(hessian[v, v]), 0.0, 0.0
    for strip in range(old // 8, (size + 7) // 8 if lasso else 0):  # eight columns fill a cache line
        for u in range(min(8 * strip + 8, size)):
            for v in range(max(8 * strip, u + 1), min(8 * strip + 8, size)):
                hessian[u, v] = hessian[v, u]
    it.marks[BUILT] = size
    if not old:
        it.marks[FRESH], it.marks[WASTED], it.marks[PAIRS] = 1, 0, 0
        factorise(it, s, lasso)


@inline_kernel
def open_model(task: Task, ws: WorkingSet, it: Iterate, model: int) -> None:
    """Turn to a penalty, from the current point."""
    set_penalties(task.data, ws, it, 0, task.alphas[model, 0], task.alphas[model, 1])
    it.marks[MODEL], it.marks[STEPS], it.marks[IDLE], it.marks[STRIKES] = model, 0, 0, 0
    for v in range(it.marks[SIZE]):
        it.miss[v] = it.x[v] - it.miss[v] if model and it.marks[LED] else 0.0
    it.marks[LED], task.values[OBJECTIVE] = 0, task.values[LOSS] + penalty(it, it.x)
    task.values[BEST], task.values[DECREMENT], task.values[WORST] = inf, inf, 0.0


@kernel
def free_variables(settings: Settings, it: Iterate) -> int:
    """Count the coefficients of columns that no penalty holds back."""
    count = 0
    for v in range(settings.intercepts, it.marks[SIZE]):
        count += it.l1[v] + it.l2[v] == 0.0
    return count


@kernel
def least_slope(slopes: Mat) -> float:
    """Return the least size of a slope other than 0, or 0 where there is none, as on a cluster's client."""
    least = inf
    for k in range(len(slopes)):
        for i in range(slopes.shape[1]):
            least = min(least, abs(slopes[k, i])) if slopes[k, i] != 0.0 else least
    return least if least < inf else 0.0


@kernel
def watch(task: Task, it: Iterate, predicted: float, target: float) -> int:
    """Judge a full Newton step near a flat spot of an unpenalised loss.

    Towards a minimum each step squares the decrement. Along a direction that separates classes, the loss
    is an exponential tail, and each step divides it by e. So may steps on nearly collinear columns, but those
    leave no row all but certain.
    """
    ratio, task.values[DECREMENT] = -predicted / task.values[DECREMENT], -predicted
    steady = 0.1 < ratio < 0.7 and least_slope(task.slopes) < 1e-8
    it.marks[STRIKES] = it.marks[STRIKES] + 1 if steady else 0
    if task.values[GAP] <= target and (-predicted < 1e-18 or ratio >= 0.7):
        return CONVERGED
    return SEPARABLE if it.marks[STRIKES] == 4 else RUNNING


@inline_kernel
def is_hessian_due(task: Task, it: Iterate, cost: float, target: float) -> bool:
    """Tell whether slow steps have cost as much as a Hessian would, or clearly will at their pace so far."""
    wasted, values = it.marks[WASTED] + 1.0, task.values
    best = max(min(values[BEST], values[GAP]), 1e-300)
    left = it.marks[STEPS] * log(best / target) / max(log(max(values[WORST], best) / best), 1.0)
    if wasted >= cost:  # a last stretch that is shorter than that is not worth one
        return it.marks[MODEL] + 1 < len(task.alphas) or left > cost or wasted > 2.0 * cost
    return 3.0 * wasted >= cost and left > 1.5 * cost and not it.marks[BUILT]


@inline_kernel
def take_step(settings: Settings, task: Task, ws: WorkingSet, it: Iterate, s: ActiveSet) -> int:
    """Ask for the next pass, and return ``RUNNING``, or else say how the search at this penalty ended."""
    marks, values, X = it.marks, task.values, task.data.X
    model, l1, l2 = marks[MODEL], task.alphas[marks[MODEL], 0], task.alphas[marks[MODEL], 1]
    target = settings.tol * min(max(values[OBJECTIVE], 1e-8), 1.0)
    values[GAP] = violation(it)
    stopping = marks[STEPS] >= settings.max_iter or marks[IDLE] > (10 if marks[BUILT] else 100)
    if task.data.screened and (stopping or values[GAP] <= max(target, values[LEVEL])):
        size = marks[SIZE]
        if size < len(task.table) * X.p + settings.intercepts:  # some coefficient is not a variable yet
            scan(task.data, ws, task.slopes)
        values[LEVEL] = 0.1 * admit(task.data, ws, it, l1, l2, target, 0.0, 0.0)
        if marks[SIZE] > size:
            values[GAP], values[BEST], marks[IDLE] = violation(it), inf, 0
    cost, free = hessian_cost(task, it), 0
    if settings.loss == LOGISTIC and (model == 0 or l1 + l2 == 0.0) and task.least > 0.0:
        free = free_variables(settings, it)
    if free and values[OBJECTIVE] < task.least and l1 + l2 == 0.0:
        return SEPARABLE
    watching = free > 0 and values[GAP] <= max(1e-8, target) and cost < inf and values[LEVEL] == 0.0
    if stopping or (values[GAP] <= target and not watching):
        return CONVERGED if values[GAP] <= max(target, min(settings.tol, 1e-10)) else STOPPED
    due = settings.plain or watching or is_hessian_due(task, it, cost, target)
    if marks[BUILT] < marks[SIZE] and (cost == inf or X.starts.shape[0]):
        marks[BUILT], marks[FRESH] = 0, 0  # it can't be extended
    if due and not marks[FRESH]:
        marks[BUILT], marks[REQUEST] = 0, CURVE
        return RUNNING
    if 0 < marks[BUILT] < marks[SIZE]:
        marks[REQUEST] = CURVE
        return RUNNING
    if not marks[BUILT] and not len(X.starts):
        fill(it.diagonal[: marks[SIZE]], min(0.5 * values[LOSS], 1.0 / max(len(task.table), 4)) + 1e-100)
    elif not marks[BUILT] and (marks[STEPS] < 4 or marks[STEPS] % 8 == 0 or not marks[PAIRS]):
        sparse_diagonal(X, ws, it, task.slopes)
    predicted = propose(it, s, settings.lasso)
    if not predicted < 0.0 and marks[PAIRS]:
        marks[PAIRS] = 0
        predicted = propose(it, s, settings.lasso)
    if model and not marks[STEPS] and not watching:
        predicted, marks[LED] = lead(it, predicted), 1
    status = watch(task, it, predicted, target) if watching else RUNNING
    if status == RUNNING:
        values[PREDICTED] = predicted
        try_step(task, ws, it, 1.0)
    return status


@inline_kernel
def advance(settings: Settings, task: Task, ws: WorkingSet, it: Iterate, s: ActiveSet) -> None:
    """Take in the pass that was asked for, and go on to the next request. ``OPEN`` ends the task."""
    marks, values = it.marks, task.values
    if marks[REQUEST] == CURVE:
        absorb(settings, task, it, s)
    elif not accept(task, ws, it):
        return
    while True:
        model = marks[MODEL]
        if marks[STEPS] < task.history.shape[1]:
            task.history[model, marks[STEPS]] = values[OBJECTIVE]
        status = take_step(settings, task, ws, it, s)
        if status == RUNNING:
            return
        tabulate(ws.of, it.x[: marks[SIZE]], ws.columns, task.coefs[model])
        report = task.reports[model]
        report[0], report[1], report[2], report[3] = status, values[GAP], marks[STEPS], values[LOSS]
        for k in range(len(task.slopes) if len(task.trail) else 0):
            copy(task.slopes[k], task.trail[model * len(task.slopes) + k])
        if model + 1 == len(task.alphas):
            marks[REQUEST] = OPEN
            return
        open_model(task, ws, it, model + 1)
        l1, l2 = task.alphas[model + 1, 0], task.alphas[model + 1, 1]
        if l2 != task.alphas[model, 1]:
            marks[PAIRS] = 0
            if marks[BUILT] == marks[SIZE] > 0:
                factorise(it, s, settings.lasso)
        if task.data.screened:
            values[LEVEL] = 0.0
            margin = min(MARGIN * (1.0 - l1 / max(task.alphas[model, 0], 1e-300)), 0.08)
            admit(task.data, ws, it, l1, l2, 0.0, 1.2 if model else 0.0, margin)
            keep_pulls(ws, ws.earlier)
