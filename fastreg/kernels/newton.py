"""Newton's method with a line search, along a path of penalties, for many tasks.

The method is a state machine: ``advance`` asks for a pass over the rows, and goes on when its sums are
there. A worker makes its own passes for small tasks. For a large one they are made in lanes, on threads or
on a cluster. A Hessian is rebuilt only when slow steps have cost as much as a new one would.
"""

from math import inf, log, sqrt
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastreg.kernels.active_set import ActiveSet
from fastreg.kernels.admission import (
    STORED,
    WIDTH,
    Columns,
    WorkingSet,
    admit,
    keep_pulls,
    open_set,
    scan,
    set_penalties,
    tabulate,
)
from fastreg.kernels.columns import Matrix
from fastreg.kernels.linalg import axpy, copy, fill
from fastreg.kernels.losses import LOGISTIC
from fastreg.kernels.quasi_newton import (
    BUILT,
    DAMPING,
    MEMORY,
    NEWEST,
    PAIRS,
    SIZE,
    Iterate,
    factorise,
    propose,
    remember,
    violation,
)
from fastreg.kernels.runtime.language import (
    Array,
    Cube,
    Mat,
    OutCube,
    OutIntMat,
    OutMat,
    OutVec,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)
from fastreg.kernels.scores import (
    Sample,
    Transpose,
    Variables,
    clear_table,
    curve_dense,
    curve_sparse,
    evaluate,
    freeze,
    transpose,
)

OutTables = Annotated[NDArray[np.float64], Array("float64", 4, True)]
OutIntCube = Annotated[NDArray[np.int64], Array("int64", 3, True)]

# Further entries of `marks`, and those of `values`.
TASK, MODEL, REQUEST, STEPS, FRESH, WASTED, IDLE, STRIKES, MARKS = 6, 7, 8, 9, 10, 11, 12, 13, 14
OBJECTIVE, LOSS, LENGTH, PREDICTED, GAP, BEST, LEVEL, DECREMENT, VALUES = 0, 1, 2, 3, 4, 5, 6, 7, 8
OPEN, EVALUATE, CURVE = 0, 1, 2  # requests
RUNNING, CONVERGED, STOPPED, SEPARABLE = 0, 1, 2, 3
VECTORS = 16 + 2 * MEMORY
TRIAL = 4  # the table that holds the point to evaluate


class Settings(NamedTuple):
    """What all tasks share."""

    loss: int
    intercepts: int  # one an output, or none
    lasso: bool  # there is an l1 term
    plain: bool  # every coefficient is a variable, and every step has a new Hessian
    tol: float
    max_iter: int


class Tasks(NamedTuple):
    """The tasks, and room for their results. See ``Columns`` for the arrays of shape (tasks, p)."""

    y: Mat  # (slabs, n)
    weights: Mat  # (tasks, n), each row summing to 1
    least: Vec  # a loss below this proves that the classes are separated
    centres: Mat
    inverses: Mat
    l1: Mat
    l2: Mat
    alphas: Cube  # (tasks, models, 2): the multiples of the two penalties
    starts: Cube  # (tasks, outputs, p + 1)
    coefs: OutTables  # (tasks, models, outputs, p + 1), zero to begin with
    reports: OutCube  # (tasks, models, 4): status, violation, steps and mean loss
    history: OutCube  # (tasks, models, entries): the objective after each step
    trail: OutCube  # (tasks, models * outputs, n): each solution's slopes, or no rows of them


class Arena(NamedTuple):
    """Work arrays, each with the workers along its first axis."""

    marks: OutIntMat
    values: OutMat
    vectors: OutCube  # (VECTORS, variables)
    indices: OutIntCube  # (6, variables)
    products: OutCube
    tables: OutTables  # (5, outputs, p + 1)
    rows: OutCube  # (2 * outputs + 3, n)
    panel: OutMat
    squares: OutTables  # (2, capacity, capacity): the Hessian and its factor
    scratch: OutCube
    ends: OutIntMat
    entries: OutIntMat
    entry_values: OutMat
    losses: OutMat  # (lanes,)
    sums: OutTables  # (lanes, outputs, p + 1)
    curvatures: OutTables  # (lanes, capacity, capacity)
    blocks: OutTables  # (lanes, capacity + 2, rows)


class Task(NamedTuple):
    """One task under way."""

    data: Columns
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


@kernel
def pass_cost(task: Task, it: Iterate) -> float:
    """Estimate a step's cost, in multiplications."""
    X, size, outputs = task.data.X, it.marks[SIZE], task.table.shape[0]
    if X.starts.shape[0]:
        read = 8.0 * it.marks[STORED]
    else:
        read = 2.0 * X.n * it.marks[WIDTH] * (1.0 + 0.3 * (outputs - 1))
    return read + 40.0 * X.n * outputs + 50.0 * size + 2.0 * it.marks[BUILT] ** 2 + 2000.0


@kernel
def hessian_cost(task: Task, it: Iterate) -> float:
    """Estimate a new Hessian's cost, in steps."""
    X, size, stored = task.data.X, float(it.marks[SIZE]), float(it.marks[STORED])
    if size > it.hessian.shape[0]:
        return inf
    if X.starts.shape[0]:
        products = stored * (30.0 + 3.0 * stored / X.n) + 40.0 * size * size
    else:
        products = stored * (3.0 + size / (7.0 if task.table.shape[0] == 1 else 4.0))
    return (products + size**3 / 12.0) / pass_cost(task, it)


@kernel
def try_step(task: Task, ws: WorkingSet, it: Iterate, length: float) -> None:
    """Ask for the loss and gradient at ``x + length * direction``. Length 0 starts a task."""
    trial = task.trial[0, : it.marks[SIZE]]
    copy(it.x[: len(trial)], trial)
    if length > 0.0:
        axpy(length, it.direction[: len(trial)], trial)
    clear_table(task.table, it.marks[WIDTH])
    tabulate(ws.of, trial, ws.columns[:0], task.table)
    task.values[LENGTH], it.marks[REQUEST] = length, EVALUATE


@kernel
def penalty(it: Iterate, x: Vec) -> float:
    """Return the penalty at x."""
    total = 0.0
    for v in range(it.marks[SIZE]):
        total += abs(x[v]) * (it.l1[v] + 0.5 * it.l2[v] * abs(x[v]))
    return total


@kernel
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
        norm += abs(x[v])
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
    values[OBJECTIVE], values[LOSS], values[GAP] = objective, loss, gap
    return True


@kernel
def absorb(task: Task, it: Iterate, s: ActiveSet, lasso: bool) -> None:
    """Take in the new rows of the Hessian."""
    old, size, hessian = it.marks[BUILT], it.marks[SIZE], it.hessian
    for v in range(old, size):
        copy(task.curvatures[0, v, : v + 1], hessian[v])
        for lane in range(1, len(task.curvatures)):
            axpy(1.0, task.curvatures[lane, v, : v + 1], hessian[v])
        hessian[v, v] = (
            max(hessian[v, v], 0.0) * (1.0 + DAMPING) + 1e-15 * min(task.values[LOSS], 1.0) + 1e-100
        )
        it.spare[3, v], s.coef[v], s.signs[v] = sqrt(hessian[v, v]), 0.0, 0.0
    for strip in range(old // 8, (size + 7) // 8 if lasso else 0):  # eight columns fill a cache line
        for u in range(min(8 * strip + 8, size)):
            for v in range(max(8 * strip, u + 1), min(8 * strip + 8, size)):
                hessian[u, v] = hessian[v, u]
    it.marks[BUILT] = size
    if not old:
        it.marks[FRESH], it.marks[WASTED], it.marks[PAIRS] = 1, 0, 0
        factorise(it, s, lasso)


@kernel
def open_model(task: Task, ws: WorkingSet, it: Iterate, model: int) -> None:
    """Turn to a penalty, from the current point."""
    set_penalties(task.data, ws, it, 0, task.alphas[model, 0], task.alphas[model, 1])
    it.marks[MODEL], it.marks[STEPS], it.marks[IDLE], it.marks[STRIKES] = model, 0, 0, 0
    task.values[OBJECTIVE] = task.values[LOSS] + penalty(it, it.x)
    task.values[BEST], task.values[DECREMENT] = inf, inf


@kernel
def free_variables(settings: Settings, it: Iterate) -> int:
    """Count the coefficients of columns that no penalty holds back."""
    count = 0
    for v in range(settings.intercepts, it.marks[SIZE]):
        count += it.l1[v] + it.l2[v] == 0.0
    return count


@kernel
def watch(task: Task, it: Iterate, predicted: float, target: float) -> int:
    """Judge a full Newton step near a flat spot of an unpenalised loss.

    Towards a minimum each step squares the decrement. Along a direction that separates classes, the loss
    is an exponential tail, and each step divides it by e.
    """
    ratio, task.values[DECREMENT] = -predicted / task.values[DECREMENT], -predicted
    steady = 0.1 < ratio < 0.7
    it.marks[STRIKES] = it.marks[STRIKES] + 1 if steady else 0
    if task.values[GAP] <= target and (-predicted < 1e-18 or ratio >= 0.7):
        return CONVERGED
    return SEPARABLE if it.marks[STRIKES] == 4 else RUNNING


@kernel
def take_step(settings: Settings, task: Task, ws: WorkingSet, it: Iterate, s: ActiveSet) -> int:
    """Ask for the next pass, and return ``RUNNING``, or else say how the search at this penalty ended."""
    marks, values, X = it.marks, task.values, task.data.X
    model, l1, l2 = marks[MODEL], task.alphas[marks[MODEL], 0], task.alphas[marks[MODEL], 1]
    target = settings.tol * min(max(values[OBJECTIVE], 1e-8), 1.0)
    values[GAP] = violation(it)
    stopping = marks[STEPS] >= settings.max_iter or marks[IDLE] > (10 if marks[BUILT] else 100)
    if task.data.screened and (stopping or values[GAP] <= max(target, values[LEVEL])):
        size = marks[SIZE]
        scan(task.data, ws, task.slopes)
        values[LEVEL] = 0.1 * admit(task.data, ws, it, l1, l2, target, 0.0)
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
    # A last stretch that is shorter than a Hessian's cost is not worth one.
    worth = model + 1 < len(task.alphas) or marks[WASTED] >= 2 * cost or log(values[GAP] / target) > cost
    due = settings.plain or watching or cost < 1.0 or (marks[WASTED] + 1 >= cost and worth)
    if marks[BUILT] < marks[SIZE] and (cost == inf or X.starts.shape[0]):
        marks[BUILT], marks[FRESH] = 0, 0  # it can't be extended
    if due and not marks[FRESH]:
        marks[BUILT], marks[REQUEST] = 0, CURVE
        return RUNNING
    if 0 < marks[BUILT] < marks[SIZE]:
        marks[REQUEST] = CURVE
        return RUNNING
    curvature = min(0.5 * values[LOSS], 1.0 / max(len(task.table), 4)) + 1e-100
    predicted = propose(it, s, settings.lasso, curvature)
    if not predicted < 0.0 and marks[PAIRS]:
        marks[PAIRS] = 0
        predicted = propose(it, s, settings.lasso, curvature)
    status = watch(task, it, predicted, target) if watching else RUNNING
    if status == RUNNING:
        values[PREDICTED] = predicted
        try_step(task, ws, it, 1.0)
    return status


@kernel
def advance(settings: Settings, task: Task, ws: WorkingSet, it: Iterate, s: ActiveSet) -> None:
    """Take in the pass that was asked for, and go on to the next request. ``OPEN`` ends the task."""
    marks, values = it.marks, task.values
    if marks[REQUEST] == CURVE:
        absorb(task, it, s, settings.lasso)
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
            admit(task.data, ws, it, l1, l2, 0.0, 1.2 if model else 0.0)
            keep_pulls(ws, ws.earlier)


@kernel
def make_pass(
    a: Arena, worker: int, lane: int, task: Task, ws: WorkingSet, sample: Sample, intercepts: int
) -> None:
    """Make one lane's share of the pass that is asked for."""
    marks, X, lanes = a.marks[worker], task.data.X, a.losses.shape[1]
    first, last, size, sparse = X.n * lane // lanes, X.n * (lane + 1) // lanes, marks[SIZE], len(X.starts) > 0
    if task.data.screened and not sparse:
        X = Matrix(ws.panel, 1, X.n, X.starts, X.rows, X.n, X.p)
    if marks[REQUEST] == EVALUATE:
        task.losses[lane] = evaluate(
            X, ws.columns, marks[WIDTH], sample, task.table, first, last, task.sums[lane]
        )
        return
    if not marks[BUILT]:
        freeze(sample, first, last)
    if sparse:
        rows = Transpose(a.ends[worker], a.entries[worker], a.entry_values[worker])
        transpose(X, ws.columns, ws.of, intercepts, size, rows)
        curve_sparse(rows, sample, ws.of, intercepts, size, task.curvatures[lane])
    else:
        curve_dense(
            X, sample, ws.of, marks[BUILT], size, first, last, a.blocks[worker, lane], task.curvatures[lane]
        )


@kernel
def work_on_task(
    settings: Settings, X: Matrix, tasks: Tasks, a: Arena, worker: int, lane: int, budget: float
) -> float:
    """Make one lane of a pass or, with a lane of -1, advance. See ``run``. Return the budget left."""
    marks, vectors, indices, tables = a.marks[worker], a.vectors[worker], a.indices[worker], a.tables[worker]
    t, rows = marks[TASK], a.rows[worker]
    slab, outputs = t // (len(tasks.weights) // len(tasks.y)), tables.shape[1]
    own = Matrix(X.values[slab * X.n * X.row_step :], X.row_step, X.column_step, X.starts, X.rows, X.n, X.p)
    screened = settings.lasso and not settings.plain
    data = Columns(own, tasks.centres[t], tasks.inverses[t], tasks.l1[t], tasks.l2[t], screened)
    of = Variables(indices[0], indices[1], vectors[0], vectors[1])
    ws = WorkingSet(of, indices[2], indices[3], a.panel[worker], tables[0], tables[1], tables[2], tables[3])
    sample = Sample(
        tasks.y[slab], tasks.weights[t], settings.loss, rows[:outputs], rows[outputs : 2 * outputs],
        rows[2 * outputs :],
    )  # fmt: skip
    task = Task(
        data, tasks.alphas[t], tasks.least[t], tasks.coefs[t], tasks.reports[t], tasks.history[t],
        tasks.trail[t],
        a.values[worker], vectors[2:4], tables[TRIAL], sample.slopes, a.losses[worker], a.sums[worker],
        a.curvatures[worker],
    )  # fmt: skip
    it = Iterate(
        vectors[4], vectors[5], vectors[6], vectors[7], vectors[8], vectors[16 : 16 + MEMORY],
        vectors[16 + MEMORY :], a.products[worker], vectors[9:13], a.squares[worker, 0], marks,
    )  # fmt: skip
    s = ActiveSet(
        vectors[13],
        vectors[14],
        vectors[15],
        indices[4],
        indices[5, :1],
        a.squares[worker, 1],
        a.scratch[worker],
    )
    while True:
        if marks[REQUEST] == OPEN:
            fill(task.values, 0.0)
            open_set(data, ws, it, settings.intercepts, tasks.starts[t])
            marks[BUILT], marks[NEWEST], marks[WASTED] = 0, 0, 3 * len(task.alphas) - 3
            open_model(task, ws, it, 0)
            task.values[GAP] = inf
            try_step(task, ws, it, 0.0)
        else:
            if lane >= 0 or budget > 0.0:
                make_pass(a, worker, max(lane, 0), task, ws, sample, settings.intercepts)
                if lane >= 0:
                    return 0.0
                budget -= pass_cost(task, it) * (hessian_cost(task, it) if marks[REQUEST] == CURVE else 1.0)
            advance(settings, task, ws, it, s)
        if marks[REQUEST] == OPEN:
            marks[TASK] += len(a.marks)
            return budget
        if budget <= 0.0:
            return 0.0


@kernel
def work(settings: Settings, X: Matrix, tasks: Tasks, a: Arena, lanes: int, budget: float, job: int) -> None:
    """Do one job of ``run``."""
    worker, lane = 0 if lanes else job, job if lanes else -1
    while a.marks[worker, TASK] < len(tasks.weights):
        budget = work_on_task(settings, X, tasks, a, worker, lane, budget)
        if budget <= 0.0:
            return


@parallel_kernel
def run(settings: Settings, X: Matrix, tasks: Tasks, a: Arena, lanes: int, budget: float) -> None:
    """Let each worker go on with its tasks, for about ``budget`` multiplications in passes of its own.

    With no budget a worker only takes in a pass that was made for it. With ``lanes``, worker 0's is made.
    """
    for job in prange(max(lanes, a.marks.shape[0])):
        work(settings, X, tasks, a, lanes, budget, job)
