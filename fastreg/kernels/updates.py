"""The update rules of gradient descent, SGD, Adam and AdamW, over dense or sparse rows.

They act on coefficients of ``z = (x - centres) * inverses``, with the intercept last. Plain SGD on sparse
rows is lazy: columns with equal penalties form a group, whose decay and l1 shrinkage are kept as two scalars
and reach a coefficient only when a row holds its column. The result is that of the plain rule.
"""

from math import sqrt
from typing import NamedTuple

from fastreg.kernels.compressed import Columns, RowNumbers, column_axpy, column_dot
from fastreg.kernels.linalg import axpy, fill
from fastreg.kernels.losses import shrink, slope, value
from fastreg.kernels.runtime.language import (
    Ints,
    Mat,
    OutMat,
    OutVec,
    Vec,
    inline_kernel,
    kernel,
    prefetch,
)

DESCENT, ADAM, ADAMW = 0, 1, 2
CONSTANT, INVERSE_SQRT, INVERSE, ADAPTIVE = 0, 1, 2, 3
MEASURE, GATHER, LEARN = 0, 1, 2  # a sweep adds up the loss, the gradient too, or also takes steps
LOSS, MISTAKES, STEP, UPDATES = 0, 1, 2, 3  # the first entries of a run's `state`
AHEAD = 3  # rows between asking for one from memory and using it
FETCHED = 512  # the most entries of a row to ask for: the CPU's own prefetcher follows longer ones


class Rows(NamedTuple):
    """X in C order, or as CSR where ``starts`` isn't empty."""

    values: Vec
    starts: Ints
    columns: RowNumbers
    n: int  # rows in one slab
    p: int


class Rule(NamedTuple):
    """How a gradient becomes a step."""

    loss: int
    method: int
    schedule: int
    momentum: float  # or Adam's beta_1
    beta_2: float
    epsilon: float
    intercept: bool
    lazy: bool
    lasso: bool


class Run(NamedTuple):
    """One model under way. Vectors have p + 1 entries."""

    centres: Vec
    inverses: Vec
    l1: Vec
    l2: Vec
    uniform: bool  # no centres, one scale and one group
    coef: OutVec
    mark: OutVec  # the coefficients when the epoch began, at which its loss is measured
    first: OutVec  # the last move, or Adam's first moment
    second: OutVec  # Adam's second moment, or the shrinkage that each lazy coefficient has had
    gradient: OutVec
    row: OutVec
    groups: Ints
    rates: Mat  # (2, groups): their l1 and l2
    pending: OutMat  # (2, groups): the shrinkage so far, and the factor on the stored coefficients
    slopes: OutVec  # those of a lazy batch
    state: OutVec


class Sweep(NamedTuple):
    """Rows to go through, in batches of ``size``. All add their loss at ``mark`` to the state."""

    order: Ints
    y: Vec
    positive: int  # the class that counts as 1, or -1 to take y as it is
    weights: Vec
    size: int
    mode: int


@kernel
def label(y: float, positive: int) -> float:
    """Return y, or whether it is the class ``positive`` if that is not negative."""
    return y if positive < 0 else 1.0 if y == positive else 0.0


@kernel
def step_size(schedule: int, initial: float, epochs: float) -> float:
    """Return the size of the step after so many epochs."""
    if schedule == INVERSE_SQRT:
        return initial / sqrt(1.0 + epochs)
    return initial / (1.0 + epochs) if schedule == INVERSE else initial


@kernel
def settle(rule: Rule, run: Run) -> None:
    """Bring every lazy coefficient up to date."""
    coef, paid = run.coef[: len(run.coef) - 1], run.second
    if rule.lazy and run.uniform and not rule.lasso:
        factor = run.pending[1, 0]
        for j in range(len(coef)):
            coef[j] *= factor
    elif rule.lazy:
        for j in range(len(coef)):
            group = run.groups[j]
            coef[j], paid[j] = shrink(coef[j], run.pending[0, group] - paid[j]) * run.pending[1, group], 0.0
    fill(run.pending[0], 0.0)
    fill(run.pending[1], 1.0)


@kernel
def step_fully(rule: Rule, run: Run, scale: float, step: float) -> None:
    """Take the step just counted, where the loss's gradient is ``scale * gradient``, and clear that."""
    coef, first, second, l1, l2, beta = run.coef, run.first, run.second, run.l1, run.l2, rule.momentum
    gradient, count = run.gradient, run.state[UPDATES]
    if rule.method == DESCENT:
        for j in range(len(coef)):
            moved = coef[j] - step * (scale * gradient[j] + l2[j] * coef[j]) + beta * first[j]
            moved = shrink(moved, step * l1[j])
            move = moved - coef[j]
            coef[j], first[j] = 0.0 if abs(moved) < 1e-200 else moved, 0.0 if abs(move) < 1e-200 else move
    else:
        coupled = 1.0 if rule.method == ADAM else 0.0
        unbias, unbias_2 = 1.0 / (1.0 - beta**count), 1.0 / (1.0 - rule.beta_2**count)
        for j in range(len(coef)):
            pull = scale * gradient[j] + coupled * l2[j] * coef[j]
            mean = beta * first[j] + (1.0 - beta) * pull
            square = rule.beta_2 * second[j] + (1.0 - rule.beta_2) * pull * pull
            length = step / (sqrt(square * unbias_2) + rule.epsilon)
            moved = coef[j] * (1.0 - (1.0 - coupled) * step * l2[j]) - length * mean * unbias
            moved = shrink(moved, length * l1[j])
            # Subnormal numbers, to which idle entries would decay, are many times slower.
            coef[j] = 0.0 if abs(moved) < 1e-140 else moved
            first[j], second[j] = 0.0 if abs(mean) < 1e-200 else mean, max(square, 1e-280)
    fill(gradient, 0.0)


@kernel
def sweep_dense(X: Rows, rule: Rule, run: Run, sweep: Sweep, first: int, last: int) -> None:
    """Go through ``order[first:last]``. A batch may begin before them, or end after."""
    centres, inverses, coef, mark, row, state = (
        run.centres,
        run.inverses,
        run.coef,
        run.mark,
        run.row,
        run.state,
    )
    count, p, l1, l2, loss, mistakes = len(sweep.order), X.p, run.l1, run.l2, 0.0, 0.0
    start, pace = first // sweep.size * sweep.size, 1.0 / ((count + sweep.size - 1) // sweep.size)
    plain = sweep.mode == LEARN and sweep.size == 1 and rule.method == DESCENT and rule.momentum == 0.0
    lines = min(p, FETCHED) // 8 + 1
    for place in range(first, last):
        i, end = sweep.order[place], min(start + sweep.size, count)
        later = sweep.order[min(place + AHEAD, count - 1)]
        prefetch(sweep.y[later:])
        prefetch(sweep.weights[later:])
        ahead = X.values[later * p :]
        for line in range(lines // 2):  # a whole row at once would fill the CPU's queue, and stall it
            prefetch(ahead[8 * line :])
        x, now, before = X.values[i * p :], 0.0, 0.0
        for j in range(p):
            z = (x[j] - centres[j]) * inverses[j]
            row[j] = z
            now += z * coef[j]
            before += z * mark[j]
        for line in range(lines // 2, lines):
            prefetch(ahead[8 * line :])
        y, weight, before = label(sweep.y[i], sweep.positive), sweep.weights[i], before + mark[p]
        loss += weight * value(rule.loss, before, y)
        mistakes += before * (2.0 * y - 1.0) <= 0.0
        if sweep.mode == MEASURE:
            continue
        pull = weight * slope(rule.loss, now + coef[p], y)
        if pull != 0.0 and not plain:
            axpy(pull, row, run.gradient)
        if sweep.mode == LEARN and place + 1 == end:
            step = step_size(rule.schedule, state[STEP], state[UPDATES] * pace)
            state[UPDATES] += 1.0
            if plain:  # what `step_fully` would do, without the cost of a call for each row
                for j in range(p):
                    coef[j] -= step * (pull * row[j] + l2[j] * coef[j])
                for j in range(p if rule.lasso else 0):
                    coef[j] = shrink(coef[j], step * l1[j])
                coef[p] -= step * pull * row[p]
            else:
                step_fully(rule, run, 1.0 / (end - start), step)
            start = end
    state[LOSS] += loss
    state[MISTAKES] += mistakes


@kernel
def measure_sparse(X: Rows, rule: Rule, run: Run, sweep: Sweep, first: int, last: int) -> None:
    """Add up the loss at ``mark`` on the share of the rows that ``first:last`` is of ``order``.

    It reads them as they lie, which is several times quicker, and nothing that steps write.
    """
    centres, inverses, mark, count = run.centres, run.inverses, run.mark, len(sweep.order)
    loss, mistakes = run.state[LOSS], run.state[MISTAKES]
    for i in range(X.n * first // count, X.n * last // count):
        if sweep.weights[i] == 0.0:
            continue
        values, columns, score = X.values[X.starts[i] : X.starts[i + 1]], X.columns[X.starts[i] :], 0.0
        if run.uniform:
            for e in range(len(values)):
                score += values[e] * mark[columns[e]]
            score *= inverses[0]
        else:
            for e in range(len(values)):
                score += (values[e] - centres[columns[e]]) * inverses[columns[e]] * mark[columns[e]]
        y, score = label(sweep.y[i], sweep.positive), score + mark[X.p]
        loss += sweep.weights[i] * value(rule.loss, score, y)
        mistakes += score * (2.0 * y - 1.0) <= 0.0
    run.state[LOSS], run.state[MISTAKES] = loss, mistakes


@inline_kernel
def visit_sparse(X: Rows, sweep: Sweep, place: int) -> int:
    """Give the row at ``place``. Ask memory for one a little later, and for where a still later one lies."""
    later = sweep.order[min(place + 2 * AHEAD, len(sweep.order) - 1)]
    prefetch(sweep.y[later:])
    prefetch(sweep.weights[later:])
    prefetch(X.starts[later:])
    later = sweep.order[min(place + AHEAD, len(sweep.order) - 1)]
    start = X.starts[later]
    end = min(X.starts[later + 1], start + FETCHED)
    for line in range(start // 8, end // 8 + 1):
        prefetch(X.values[8 * line :])
    for line in range(start // 16, end // 16 + 1):
        prefetch(X.columns[16 * line :])
    return sweep.order[place]


@kernel
def learn_plainly(X: Rows, rule: Rule, run: Run, sweep: Sweep, first: int, last: int) -> None:
    """Do what ``sweep_sparse`` does in its usual case: a row at a time, with one scale and no l1 term."""
    coef, state, factors, inverse, ridge = (
        run.coef,
        run.state,
        run.pending[1],
        run.inverses[0],
        run.rates[1, 0],
    )
    rows, pace = Columns(X.values, X.columns, X.starts, X.p), 1.0 / len(sweep.order)
    for place in range(first, last):
        i, step = visit_sparse(X, sweep, place), step_size(rule.schedule, state[STEP], state[UPDATES] * pace)
        score = column_dot(rows, i, coef) * (inverse * factors[0]) + coef[X.p]
        pull = -step * sweep.weights[i] * slope(rule.loss, score, label(sweep.y[i], sweep.positive))
        state[UPDATES] += 1.0
        factors[0] *= 1.0 - step * ridge
        if factors[0] < 1e-30:
            settle(rule, run)
        if pull != 0.0:
            coef[X.p] += pull * run.row[X.p]
            column_axpy(rows, i, pull * (inverse / factors[0]), coef)


@kernel
def sweep_sparse(X: Rows, rule: Rule, run: Run, sweep: Sweep, first: int, last: int) -> None:
    """Gather or learn as ``sweep_dense`` does, on sparse rows. Learning measures no loss."""
    centres, inverses, coef, paid, state = run.centres, run.inverses, run.coef, run.second, run.state
    count, p, shrinkage, factors = len(sweep.order), X.p, run.pending[0], run.pending[1]
    start, pace = first // sweep.size * sweep.size, 1.0 / ((count + sweep.size - 1) // sweep.size)
    lazy = rule.lazy and sweep.mode == LEARN
    out = coef if lazy else run.gradient
    for place in range(first, last):
        i, end = visit_sparse(X, sweep, place), min(start + sweep.size, count)
        values, columns, now = X.values[X.starts[i] : X.starts[i + 1]], X.columns[X.starts[i] :], 0.0
        if run.uniform and not (lazy and rule.lasso):
            for e in range(len(values)):
                now += values[e] * coef[columns[e]]
            now *= inverses[0] * factors[0]
        else:
            for e in range(len(values)):
                j = columns[e]
                z, group = values[e] * inverses[0], 0
                if not run.uniform:
                    z, group = (values[e] - centres[j]) * inverses[j], run.groups[j]
                if lazy and rule.lasso:
                    coef[j], paid[j] = shrink(coef[j], shrinkage[group] - paid[j]), shrinkage[group]
                now += z * factors[group] * coef[j]
        y, weight, now = label(sweep.y[i], sweep.positive), sweep.weights[i], now + coef[p]
        if sweep.mode == GATHER:
            state[LOSS] += weight * value(rule.loss, now, y)
            state[MISTAKES] += now * (2.0 * y - 1.0) <= 0.0
        run.slopes[place - start if lazy else 0] = weight * slope(rule.loss, now, y)
        if lazy and place + 1 < end:
            continue
        step, scale, since = step_size(rule.schedule, state[STEP], state[UPDATES] * pace), 1.0, place
        if lazy:
            scale, since, least = -step / (end - start), start, 1.0
            for group in range(len(factors)):
                factors[group] *= 1.0 - step * run.rates[1, group]
                least = min(least, factors[group])
            if least < 1e-30:
                settle(rule, run)
        for earlier in range(since, place + 1):
            i, pull = sweep.order[earlier], scale * run.slopes[earlier - since]
            if pull == 0.0:
                continue
            values, columns = X.values[X.starts[i] : X.starts[i + 1]], X.columns[X.starts[i] :]
            out[p] += pull * run.row[p]
            if run.uniform:
                pull *= inverses[0] / factors[0]
                for e in range(len(values)):
                    out[columns[e]] += pull * values[e]
            else:
                for e in range(len(values)):
                    j = columns[e]
                    out[j] += pull * (values[e] - centres[j]) * inverses[j] / factors[run.groups[j]]
        if sweep.mode == LEARN and place + 1 == end:
            state[UPDATES] += 1.0
            if not lazy:
                step_fully(rule, run, 1.0 / (end - start), step)
            for group in range(len(factors) if lazy and rule.lasso else 0):
                shrinkage[group] += step * run.rates[0, group] / factors[group]
            start = end


@kernel
def sweep_half(X: Rows, rule: Rule, run: Run, sweep: Sweep, first: int, last: int, half: int) -> None:
    """Do one of the two jobs of a sweep over sparse rows. They can run side by side."""
    if half == 0 and sweep.mode == LEARN and sweep.size == 1 and rule.lazy and run.uniform and not rule.lasso:
        learn_plainly(X, rule, run, sweep, first, last)
    elif half == 0 and sweep.mode != MEASURE:
        sweep_sparse(X, rule, run, sweep, first, last)
    elif half == 1 and sweep.mode != GATHER:
        measure_sparse(X, rule, run, sweep, first, last)


@kernel
def sweep_rows(X: Rows, rule: Rule, run: Run, sweep: Sweep, first: int, last: int) -> None:
    """Go through ``order[first:last]``."""
    if len(X.starts):
        for half in range(2):
            sweep_half(X, rule, run, sweep, first, last, half)
    else:
        sweep_dense(X, rule, run, sweep, first, last)
