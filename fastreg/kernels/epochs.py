"""Epochs of the first-order methods: their order of rows, step schedules and stopping rules.

An epoch measures the loss of the coefficients that it starts from while it updates them, so the history
costs one further pass in all. A run that then turns out to have converged goes back to those coefficients.
"""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from fastreg.kernels.linalg import copy, dot, fill
from fastreg.kernels.losses import LOGISTIC, PERCEPTRON, SQUARED, residual
from fastreg.kernels.runtime.language import (
    Cube,
    IntMat,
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
from fastreg.kernels.streams import random_below, random_bits
from fastreg.kernels.updates import (
    ADAPTIVE,
    DESCENT,
    GATHER,
    LEARN,
    LOSS,
    MEASURE,
    MISTAKES,
    STEP,
    UPDATES,
    Rows,
    Rule,
    Run,
    Sweep,
    settle,
    step_fully,
    step_size,
    sweep_half,
    sweep_rows,
)

RUNNING, CONVERGED, STOPPED, DIVERGED = 0, 1, 2, 3
STATUS, EPOCH, START, BEST, WORST, WAITED, BEST_HELD, WAITED_HELD, STATE = range(4, 13)  # more of `state`
RUN, POSITION, COUNT, HELD, LAST = range(5)  # entries of a worker's `places`
WHOLE, TURN, HALVES = 0, 1, 2  # the jobs of `run_epochs`
WINDOW_ROWS = 10_000  # visits that it takes to tell slow progress from noise


class Plan(NamedTuple):
    """What all runs share."""

    batch_size: int  # 0 is all the rows
    shuffle: bool
    seed: int
    max_iter: int
    tol: float  # negative: run every epoch
    patience: int
    by_gradient: bool  # stop on the gradient, and not on the objective


class Runs(NamedTuple):
    """Run r fits output ``r % outputs`` of model ``r // outputs``, in the order of the tasks."""

    y: Mat  # (slabs, n): numbers, 0 and 1, or class indices if there are several outputs
    weights: Mat  # (tasks, n), with a mean of 1 over the training rows
    held: Mat  # (tasks, n): the weights of validation rows, summing to 1. Without any, (tasks, 0).
    units: Vec  # (tasks,): the spread of y
    columns: Cube  # (models, 4, p + 1): centres, inverses, l1 and l2
    uniform: Ints
    groups: IntMat
    rates: Cube
    vectors: OutCube  # (runs, 4, p + 1): the coefficients, the rule's two vectors, and the best on held rows
    state: OutMat  # (runs, STATE); a STEP of 0 is taken from the data
    history: OutCube  # (runs, 2, entries): the objective and the validation loss after each epoch


class Desk(NamedTuple):
    """Work arrays, each with the workers along its first axis."""

    places: OutIntMat
    orders: OutIntMat  # the training rows, then the validation rows, then room for as many more
    vectors: OutCube  # (3, p + 1)
    pending: OutCube
    slopes: OutMat  # (batch_size,)


@kernel
def top_curvature(X: Rows, rule: Rule, run: Run, rows: Sweep) -> float:
    """Estimate the largest eigenvalue of the mean of ``z z'`` by power iteration. It leaves ``coef`` zero."""
    squared, norm = Rule(SQUARED, DESCENT, 0, 0.0, 0.0, 0.0, rule.intercept, False, False), 0.0
    for j in range(X.p):
        run.gradient[j] = random_below(np.uint64(1), j, 1024) / 1024 - 0.3
    run.gradient[X.p] = run.row[X.p]
    for turn in range(13):
        norm = sqrt(dot(run.gradient, run.gradient))
        for j in range(X.p + 1):
            run.coef[j], run.gradient[j] = run.gradient[j] / max(norm, 1e-300), 0.0
        sweep_rows(X, squared, run, rows, 0, len(rows.order) if turn < 12 else 0)
    fill(run.coef, 0.0)
    return norm / len(rows.order)


@kernel
def row_square(X: Rows, centres: Vec, inverses: Vec, i: int, intercept: bool) -> float:
    """Return ``z @ z`` for row i, with the intercept's entry."""
    total = 1.0 if intercept else 0.0
    if len(X.starts):
        for entry in range(X.starts[i], X.starts[i + 1]):
            z = (X.values[entry] - centres[X.columns[entry]]) * inverses[X.columns[entry]]
            total += z * z
        return total
    x = X.values[i * X.p :]
    for j in range(X.p):
        z = (x[j] - centres[j]) * inverses[j]
        total += z * z
    return total


@kernel
def choose_step(X: Rows, rule: Rule, run: Run, sweep: Sweep, spare: OutInts, unit: float) -> float:
    """Take a step size from the data: one over the curvature of a batch, and less for many noisy steps."""
    count, size, decay, mean, largest = len(sweep.order), sweep.size, 0.0, 0.0, 0.0
    stride = max(count // 1024, 1) if size < count else 1
    sample = spare[: count // stride]
    for place in range(len(sample)):
        sample[place] = sweep.order[place * stride]
    for j in range(X.p):
        decay = max(decay, run.l2[j])
    rows = sweep.order if rule.loss == SQUARED else sample  # this loss diverges on any row that is too long
    for place in range(len(rows)):
        square = sweep.weights[rows[place]] * row_square(
            X, run.centres, run.inverses, rows[place], rule.intercept
        )
        mean, largest = mean + square / len(rows), max(largest, square)
    if rule.method != DESCENT:
        return unit / max(sqrt(mean * max(count / size, 25.0)) * 0.5, 10.0 * decay * unit + 1.0)
    if rule.loss == PERCEPTRON:
        return 1.0 / (1.0 + 10.0 * decay)
    top = 0.0
    if size > 1:
        intercept = run.coef[X.p]
        top = top_curvature(
            X, rule, run, Sweep(sample, sweep.y, 2**62, sweep.weights, count, GATHER)
        )  # y is 0
        run.coef[X.p] = intercept
    bend, share = 0.25 if rule.loss == LOGISTIC else 1.0, (count - size) / (size * max(count - 1.0, 1.0))
    if size == count:
        return 1.0 / (bend * max(top, mean / (X.p + 1)) + decay + 1e-300)
    # The more steps an epoch has for each coefficient, the smaller they can be, and the less noisy.
    caution = max(min(0.7 * sqrt(count / size / X.p), (count / size) ** 0.75 / 80.0), 0.25)
    noisy = ((1.0 - share) * top + share * mean) * caution
    stable = (1.0 - share) * top + share * largest if rule.loss == SQUARED else 0.0
    return (1.0 - rule.momentum) / (bend * max(noisy, stable) + 2.0 * decay + 1e-300)


@kernel
def largest_residual(run: Run, scale: float) -> float:
    """Return the largest entry of the least subgradient, where the loss's is ``scale * gradient``."""
    worst = 0.0
    for j in range(len(run.coef)):
        worst = max(
            worst, abs(residual(run.coef[j], scale * run.gradient[j] + run.l2[j] * run.coef[j], run.l1[j]))
        )
    return worst


@kernel
def judge(rule: Rule, plan: Plan, run: Run, objective: float, count: int, unit: float) -> int:
    """Apply the stopping rules, and the adaptive schedule, to the objective at ``mark``."""
    state = run.state
    if state[EPOCH] == 0.0:
        state[START], state[BEST], state[WORST] = objective, inf, 0.0
    growth = 1e6 if rule.loss == SQUARED else 1e100 if rule.loss == PERCEPTRON else 1e12
    if not objective < growth * (state[START] + unit * unit):
        return DIVERGED
    if plan.by_gradient:
        return CONVERGED if largest_residual(run, 1.0 / count) <= plan.tol * unit else RUNNING
    if rule.loss == PERCEPTRON:
        return CONVERGED if state[MISTAKES] == 0.0 and plan.tol >= 0.0 else RUNNING
    slack = (plan.tol if plan.tol >= 0.0 else 1e-4) * max(objective, 1e-6 * state[START])
    state[WAITED], state[WORST] = state[WAITED] + 1.0, max(state[WORST], objective)
    if objective >= state[BEST] - slack:
        # The window is longer on few rows and late in a run, as far as max_iter leaves room.
        if state[WAITED] < max(
            float(plan.patience), min(WINDOW_ROWS / count + state[EPOCH] / 16, plan.max_iter / 50)
        ):
            return RUNNING
        if state[WORST] <= state[BEST] + slack and plan.tol >= 0.0:
            return CONVERGED
        state[STEP] *= 0.5 if rule.schedule == ADAPTIVE else 1.0
    state[BEST], state[WORST], state[WAITED] = objective, objective, 0.0
    return RUNNING


@kernel
def close_epoch(
    X: Rows, rule: Rule, plan: Plan, run: Run, sweep: Sweep, held: Sweep, unit: float, best: OutVec,
    history: OutMat,
) -> None:  # fmt: skip
    """Record the objective at ``mark``, and either end the run or count the epoch."""
    settle(rule, run)
    state, count, mark, l1, l2 = run.state, len(sweep.order), run.mark, run.l1, run.l2
    loss, penalty, epoch, error = state[LOSS] / count, 0.0, int(state[EPOCH]), 0.0
    for j in range(X.p):
        penalty += abs(mark[j]) * (l1[j] + 0.5 * l2[j] * abs(mark[j]))
    status = judge(rule, plan, run, loss + penalty, count, unit)
    if len(held.order):
        state[LOSS], state[MISTAKES] = 0.0, 0.0
        sweep_rows(X, rule, run, held, 0, len(held.order))
        error = state[MISTAKES] / len(held.order) if rule.loss == PERCEPTRON else state[LOSS]
        state[WAITED_HELD] += 1.0
        if epoch == 0 or error < state[BEST_HELD]:
            state[BEST_HELD], state[WAITED_HELD] = error, 0.0
            copy(mark, best)
        if status == RUNNING and state[WAITED_HELD] >= plan.patience:
            status = CONVERGED
    if epoch < history.shape[1]:
        history[0, epoch], history[1, epoch] = loss + penalty, error
    state[LOSS], state[STATUS] = loss, STOPPED if status == RUNNING and epoch == plan.max_iter else status
    if state[STATUS] != RUNNING:
        copy(best if len(held.order) else mark, run.coef)
        return
    state[EPOCH] += 1.0
    if sweep.mode == GATHER:
        state[UPDATES] += 1.0
        step_fully(rule, run, 1.0 / count, step_size(rule.schedule, state[STEP], state[UPDATES] - 1.0))


@kernel
def list_rows(weights: Vec, order: OutInts) -> int:
    """List the rows with positive weight, and count them."""
    count = 0
    for i in range(len(weights)):
        order[count] = i
        count += weights[i] > 0.0
    return count


@kernel
def shuffle(order: OutInts, seed: int, turn: int) -> None:
    """Permute ``order`` by the Fisher-Yates method."""
    key = random_bits(np.uint64(seed), turn)
    for i in range(1, len(order)):
        j = random_below(key, i, i + 1)
        order[i], order[j] = order[j], order[i]


@kernel
def descend(
    X: Rows, rule: Rule, plan: Plan, runs: Runs, desk: Desk, job: int, part: int, budget: int
) -> None:
    """Do one part of ``run_epochs``: a worker's share, or half of a sweep."""
    worker = 0 if job == HALVES else part
    places, spare, outputs = desk.places[worker], desk.vectors[worker], len(runs.state) // len(runs.columns)
    while budget > 0 and places[RUN] < len(runs.state):
        r = places[RUN]
        model, positive = r // outputs, r % outputs if outputs > 1 else -1
        task = model // (len(runs.columns) // len(runs.weights))
        slab, columns, vectors = (
            task // (len(runs.weights) // len(runs.y)),
            runs.columns[model],
            runs.vectors[r],
        )
        own = Rows(X.values[slab * X.n * X.p :], X.starts, X.columns, X.n, X.p)
        state, weights, y, unit = runs.state[r], runs.weights[task], runs.y[slab], runs.units[task]
        run = Run(
            columns[0], columns[1], columns[2], columns[3], runs.uniform[model] != 0, vectors[0], spare[0],
            vectors[1], vectors[2], spare[1], spare[2], runs.groups[model], runs.rates[model],
            desk.pending[worker], desk.slopes[worker], state,
        )  # fmt: skip
        rows, first, final = desk.orders[worker], places[POSITION], state[EPOCH] == plan.max_iter
        last = places[LAST]
        if first == last == 0 and (state[EPOCH] == 0.0 or final):
            places[COUNT] = list_rows(weights, rows)
            places[HELD] = list_rows(runs.held[task], rows[places[COUNT] :])
        count, order = places[COUNT], rows[: places[COUNT]]
        size = min(plan.batch_size, count) if plan.batch_size else count
        mode = GATHER if plan.batch_size == 0 else MEASURE if final else LEARN
        sweep = Sweep(order, y, positive, weights, size, mode)
        if job == HALVES:
            sweep_half(own, rule, run, sweep, first, last, part)
            return
        if first == last == 0:
            if state[EPOCH] == 0.0:
                fill(run.pending[0], 0.0)
                fill(run.pending[1], 1.0)
                run.row[X.p] = rule.intercept
                if state[STEP] == 0.0:
                    state[STEP] = choose_step(own, rule, run, sweep, rows[X.n :], unit)
                fill(run.gradient, 0.0)
            if plan.shuffle and mode == LEARN:
                shuffle(order, plan.seed, int(state[UPDATES]))
            copy(run.coef, run.mark)
            state[LOSS], state[MISTAKES] = 0.0, 0.0
        if not last:
            last = min(first + budget, count)
            if job == TURN:
                places[LAST] = last
                return
            sweep_rows(own, rule, run, sweep, first, last)
            budget -= last - first
        places[POSITION], places[LAST] = last % count, 0
        if last == count:
            held = Sweep(rows[count : count + places[HELD]], y, positive, runs.held[task], 1, MEASURE)
            close_epoch(own, rule, plan, run, sweep, held, unit, vectors[3], runs.history[r])
            places[RUN] += len(desk.places) if state[STATUS] != RUNNING else 0


@parallel_kernel
def run_epochs(X: Rows, rule: Rule, plan: Plan, runs: Runs, desk: Desk, job: int, budget: int) -> None:
    """Let each worker go on with its runs for ``budget`` rows.

    In a ``TURN`` a lone worker stops short of its next sweep, which ``HALVES`` then makes on two threads.
    """
    for part in prange(desk.places.shape[0] + int(job == HALVES)):
        descend(X, rule, plan, runs, desk, job, part, budget)
