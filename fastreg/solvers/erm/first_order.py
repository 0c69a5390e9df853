"""Set up and drive gradient descent, SGD, Adam and AdamW."""

from math import log
from typing import Any

import numpy as np
from scipy import sparse

from fastreg.design.batch import Batch
from fastreg.design.folds import Splitting, fold_labels
from fastreg.design.limits import Floats, reserve
from fastreg.design.products import as_columns
from fastreg.kernels.epochs import (
    CONVERGED,
    DIVERGED,
    EPOCH,
    HALVES,
    LAST,
    RUN,
    STATE,
    STATUS,
    TURN,
    WAITED,
    WHOLE,
    Desk,
    Plan,
    Runs,
    run_epochs,
)
from fastreg.kernels.profiles import profile
from fastreg.kernels.runtime.threads import thread_count, use_threads
from fastreg.kernels.updates import ADAM, ADAMW, DESCENT, LOSS, STEP, Rows, Rule
from fastreg.progress import Progress
from fastreg.solvers.erm.options import LOSSES, SCHEDULES, Descent, ErmOptions

_METHODS = {"gd": DESCENT, "sgd": DESCENT, "adam": ADAM, "adamw": ADAMW}
_PROFILED_ROWS = 1024  # enough to scale the steps by
_SHARED = 2**17  # stored entries from which a second thread measures a lone run's loss
_BUDGET = 10**8  # entries of X between returns to Python


def descend(
    batch: Batch,
    options: ErmOptions,
    alphas: Floats,
    weights: Floats,
    outputs: int,
    entries: int,
    memory: dict[str, Any] | None = None,
) -> Descent:
    """Run each task at its ``alphas``, (tasks, models), from zero or from the ``memory`` of an earlier call.

    ``entries`` is the length of history to keep.
    """
    data, (tasks, models), p = batch.require_rows(f"solver={options.solver!r}"), alphas.shape, batch.p
    count = tasks * models * outputs
    reserve(count * (9 * p + 2 * entries), f"{count} run(s) of {options.solver}")
    X = data.raw.tocsr() if data.sparse else _row_major(data.raw)
    y, (weights, held) = data.y.reshape(batch.slabs, -1), _hold_out(batch, options, weights)
    rows = np.count_nonzero(weights, axis=1)
    weights = weights * (rows / weights.sum(axis=1))[:, None]
    if memory is None:
        plain = weights if options.class_weight is None else batch.weights * (weights > 0)
        memory = _begin(_as_rows(X, batch.slabs), y, plain, options, alphas, outputs)
    else:
        memory = memory | {name: memory[name].copy() for name in ("vectors", "state")}
    columns, vectors, state = memory["columns"], memory["vectors"], memory["state"]
    state[:, [STATUS, EPOCH, WAITED]] = 0
    X = _as_rows(_stored_in_full(X, columns[:, 0, :p].any(axis=0)) if data.sparse else X, batch.slabs)

    lazy = data.sparse and options.solver == "sgd" and not options.momentum
    method, schedule, lasso = _METHODS[options.solver], SCHEDULES[options.schedule], bool(columns[:, 2].any())
    rule = Rule(
        LOSSES[options.loss], method, schedule, options.momentum, options.beta_2, options.epsilon,
        options.fit_intercept, lazy, lasso,
    )  # fmt: skip
    plan = Plan(
        options.batch_size, options.shuffle, options.seed, options.max_iter,
        -1.0 if options.tol is None else options.tol, options.patience, options.by_gradient,
    )  # fmt: skip
    history = np.full((count, 2, entries), np.nan)
    runs = Runs(
        y,
        weights,
        held,
        memory["units"],
        columns,
        *_groups(columns, data.sparse, lazy),
        vectors,
        state,
        history,
    )
    _drive(X, rule, plan, runs)
    if (state[:, STATUS] == DIVERGED).any():
        step = state[state[:, STATUS].argmax(), STEP]
        raise ValueError(
            f"solver={options.solver!r} diverged at a step size of {step:.3g}. Pass a smaller step_size"
            + (", or leave it out to take one from the data." if options.step_size else ".")
        )

    coefs = vectors[:, 0].reshape(-1, outputs, p + 1) * columns[:, None, 1]
    coefs[..., p] -= np.vecdot(coefs, columns[:, None, 0])
    report = state.T.reshape(-1, tasks, models, outputs)
    least = log(2) * weights.min(axis=1, where=weights > 0, initial=np.inf) / rows
    separable = (
        (report[LOSS] < least[:, None, None]) & (alphas == 0)[..., None] & (options.loss == "logistic")
    )
    return Descent(
        coefs.reshape(tasks, models, outputs, -1),
        report[EPOCH],
        report[STATUS] == CONVERGED,
        separable,
        history.reshape(tasks, models, outputs, 2, -1),
        memory,
    )


def _drive(X: Rows, rule: Rule, plan: Plan, runs: Runs) -> None:
    count, workers = len(runs.state), min(thread_count(), len(runs.state))
    desk = Desk(
        np.zeros((workers, 8), np.int64),
        np.empty((workers, 2 * X.n + 1), np.int64),
        np.zeros((workers, 3, X.p + 1)),
        np.empty((workers, *runs.rates.shape[1:])),
        np.zeros((workers, min(plan.batch_size, X.n) + 16)),
    )
    desk.places[:, RUN] = np.arange(workers)
    row = (
        len(X.values) // (X.n * len(runs.y))
        + 20
        + (runs.rates.shape[2] if rule.lazy else 4 * X.p // (plan.batch_size or X.n))
    )
    shared = count == 1 < thread_count() and len(X.columns) >= _SHARED and plan.batch_size > 0
    with Progress(None, "epochs") as progress:
        while desk.places[:, RUN].min() < count:
            with use_threads(workers):
                run_epochs(X, rule, plan, runs, desk, TURN if shared else WHOLE, _BUDGET // row + 1)
            if desk.places[0, LAST]:
                run_epochs(X, rule, plan, runs, desk, HALVES, 1)
            progress.advance(runs.state[:, EPOCH].sum() - progress.done)


def _begin(
    X: Rows, y: Floats, weights: Floats, options: ErmOptions, alphas: Floats, outputs: int
) -> dict[str, Any]:
    """Choose each model's coordinates, and start its runs at zero."""
    (tasks, models), p = alphas.shape, X.p
    columns = np.zeros((tasks, models, 4, p + 1))
    centres, inverses, l1, l2 = (columns[:, :, index, :p] for index in range(4))
    columns[:, :, 1] = 1.0
    ridge = alphas[..., None] * (1 - options.l1_ratio) * options.factors
    if options.step_size is None or options.standardize:
        centres[:], scales = (values[:, None] for values in _scales(X, weights, len(y), options))
        if options.standardize:
            inverses[:] = 1 / scales
        else:  # a power of two keeps the groups few, and a stiff penalty counts as spread
            inverses[:] = np.ldexp(1.0, -(np.frexp(scales * scales + ridge)[1] // 2))
    units = 1.0 if options.standardize else inverses
    np.multiply(alphas[..., None] * options.l1_ratio * options.factors, units, out=l1)
    np.multiply(ridge, units * units, out=l2)

    vectors, state = (
        np.zeros((tasks, models * outputs, 4, p + 1)),
        np.zeros((tasks * models * outputs, STATE)),
    )
    state[:, STEP], spreads = options.step_size or 0.0, np.ones(tasks)
    if options.loss == "squared":
        means, spreads = response_units(y, weights, options.fit_intercept)
        vectors[:, :, 0, p] = means[:, None] * (options.step_size is None)
    return {
        "columns": columns.reshape(-1, 4, p + 1),
        "units": spreads,
        "vectors": vectors.reshape(-1, 4, p + 1),
        "state": state,
    }


def response_units(y: Floats, weights: Floats, centred: bool) -> tuple[Floats, Floats]:
    """Give each task's mean of y, or 0, and its root mean square about that, or 1 for want of any."""
    y, weights = np.repeat(y, len(weights) // len(y), axis=0), weights / weights.sum(axis=1, keepdims=True)
    origins = np.take_along_axis(y, weights.argmax(axis=1, keepdims=True), 1)
    means = (origins[:, 0] + np.vecdot(weights, y - origins)) * centred
    spreads = np.sqrt(np.vecdot(weights, np.square(y - means[:, None])))
    return means, np.where(spreads > 0, spreads, 1.0)


def _scales(X: Rows, weights: Floats, slabs: int, options: ErmOptions) -> tuple[Floats, Floats]:
    """Give each task's centres and scales, the same whether X is dense or sparse.

    Only a column that is mostly non-zero is centred. Unless ``standardize`` asks for its standard deviation,
    a mostly zero column takes the size of its non-zero entries, and their usual size if that is close.
    """
    found = np.zeros((len(weights), X.p, 5))
    stride = 1 if options.standardize else max(int(np.count_nonzero(weights[0])) // _PROFILED_ROWS, 1)
    profile(X, weights, slabs, stride, found)
    share, count, origin, offset, variance = found.transpose(2, 0, 1).copy()
    mean, full = origin + offset, share > 0.5
    squares = variance + mean * mean
    variance = share * (variance + (1 - share) * mean * mean)
    centres = share * mean * (full & options.fit_intercept)
    if options.standardize:
        return centres, np.sqrt(np.where(variance > 0, variance, 1.0))
    if options.fit_intercept:
        squares = np.where(full, variance, squares)
    thin = ~full & (count > 0)
    logs = np.log(squares, out=np.zeros(squares.shape), where=thin & (squares > 0))
    usual = np.exp(np.vecdot(logs, count) / np.maximum(np.vecdot(thin, count), 1))[:, None]
    usual_too = ~full & (squares < 256 * usual) & ((squares > usual / 256) | (count < 8))
    return centres, np.sqrt(np.where(usual_too | (squares == 0), usual, squares))


def _groups(columns: Floats, is_sparse: bool, lazy: bool) -> tuple[Any, Any, Floats]:
    """Give ``uniform``, ``groups`` and ``rates`` of ``Runs``."""
    own = columns[..., :-1]
    uniform = (own == own[..., :1]).all(axis=(1, 2)) & (own[:, 0, 0] == 0)
    groups = np.zeros((len(own), own.shape[2] * is_sparse), np.int64)
    if not lazy or uniform.all():
        return uniform.astype(np.int64), groups, np.ascontiguousarray(own[:, 2:, :1])
    found = [np.unique(model[2] + 1j * model[3], return_inverse=True) for model in own]
    rates = np.zeros((len(own), 2, max(len(pairs) for pairs, _ in found)))
    for model, (pairs, groups[model]) in enumerate(found):
        rates[model, :, : len(pairs)] = pairs.real, pairs.imag
    return uniform.astype(np.int64), groups, rates


def _hold_out(batch: Batch, options: ErmOptions, weights: Floats) -> tuple[Floats, Floats]:
    """Divide each task's weights between training and validation rows."""
    held = np.zeros((batch.tasks, weights.shape[1] * bool(options.held_share)))
    if not options.held_share:
        return weights, held
    data, splitting = batch.require_rows("early stopping"), Splitting(options.held_share, seed=options.seed)
    for task, out in enumerate(held):
        rows = np.flatnonzero(weights[task])
        labels, _ = fold_labels(data, rows + task // (batch.tasks // batch.slabs) * len(out), splitting)
        out[rows] = weights[task, rows] * (labels == 0)
    return weights - held, held / held.sum(axis=1, keepdims=True)


def _row_major(X: Any) -> Floats:
    if X.dtype != np.float64 or not X.flags.c_contiguous:
        reserve(X.size, "a float64 copy of X in row order")
    return np.require(X, np.float64, ["C", "A"])


def _as_rows(X: Any, slabs: int) -> Rows:
    n, p = X.shape[0] // slabs, X.shape[1]
    if isinstance(X, np.ndarray):
        return Rows(X.ravel(), np.empty(0, np.int64), np.empty(0, np.uint32), n, p)
    values, columns, starts, _ = as_columns(X.T)
    return Rows(values, starts, columns, n, p)


def _stored_in_full(X: Any, columns: Any) -> Any:
    """Store the zeros of the columns that are to be centred, which are mostly non-zero anyway."""
    if not columns.any():
        return X
    table, (n, full) = X.tocoo(), (X.shape[0], np.flatnonzero(columns))
    places = np.r_[table.row, np.repeat(np.arange(n), len(full))], np.r_[table.col, np.tile(full, n)]
    return sparse.csr_array((np.r_[table.data, np.zeros(n * len(full))], places), X.shape)
