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
from fastreg.kernels.profiles import FACTS, Terms, choose_coordinates, describe_responses
from fastreg.kernels.runtime.threads import thread_count, use_threads
from fastreg.kernels.updates import ADAM, ADAMW, DESCENT, LOSS, STEP, Rows, Rule
from fastreg.progress import Progress
from fastreg.solvers.erm.options import LOSSES, SCHEDULES, Descent, ErmOptions

_METHODS = {"gd": DESCENT, "sgd": DESCENT, "adam": ADAM, "adamw": ADAMW}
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
    rows = (weights > 0).sum(axis=1, keepdims=True)
    weights = weights * (rows / weights.sum(axis=1, keepdims=True))
    stored = _as_rows(X, batch.slabs)
    if memory is None:
        plain = weights if options.class_weight is None else batch.weights * (weights > 0)
        memory = _begin(stored, y, plain, options, alphas, outputs)
    else:
        memory = memory | {name: memory[name].copy() for name in ("vectors", "state")}
        memory["state"][:, [STATUS, EPOCH, WAITED]] = 0
    columns, vectors, state = memory["columns"], memory["vectors"], memory["state"]
    if data.sparse and columns[:, 0].any():
        stored = _as_rows(_stored_in_full(X, columns[:, 0, :p].any(axis=0)), batch.slabs)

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
    _drive(stored, rule, plan, runs)
    if (state[:, STATUS] == DIVERGED).any():
        step = state[state[:, STATUS].argmax(), STEP]
        raise ValueError(
            f"solver={options.solver!r} diverged at a step size of {step:.3g}. Pass a smaller step_size"
            + (", or leave it out to take one from the data." if options.step_size else ".")
        )

    coefs = vectors[:, 0].reshape(-1, outputs, p + 1) * columns[:, None, 1]
    coefs[..., p] -= np.vecdot(coefs, columns[:, None, 0])
    report = state.T.reshape(-1, tasks, models, outputs)
    separable = np.zeros(report.shape[1:], bool)
    if options.loss == "logistic":
        least = log(2) * weights.min(axis=1, where=weights > 0, initial=np.inf, keepdims=True) / rows
        separable = (report[LOSS] < least[..., None]) & (alphas == 0)[..., None]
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
    (tasks, models), p, automatic = alphas.shape, X.p, options.step_size is None
    terms = Terms(
        np.ascontiguousarray(alphas), options.factors, options.l1_ratio, options.fit_intercept,
        options.standardize, automatic,
    )  # fmt: skip
    columns, runs = np.empty((tasks * models, 4, p + 1)), tasks * models * outputs
    choose_coordinates(X, weights, len(y), terms, np.empty((FACTS, p)), columns)
    vectors, state, spreads = np.zeros((runs, 4, p + 1)), np.zeros((runs, STATE)), np.ones(tasks)
    state[:, STEP] = options.step_size or 0.0
    if options.loss == "squared":
        means, spreads = response_units(y, weights, options.fit_intercept)
        vectors[:, 0, p] = means.repeat(models) if automatic else 0.0
    return {"columns": columns, "units": spreads, "vectors": vectors, "state": state}


def response_units(y: Floats, weights: Floats, centred: bool) -> tuple[Floats, Floats]:
    """Give each task's mean of y, or 0, and its root mean square about that, or 1 for want of any."""
    means, spreads = np.empty(len(weights)), np.empty(len(weights))
    describe_responses(y, weights, centred, means, spreads)
    return means, spreads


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
    if X.dtype == np.float64 and X.flags.c_contiguous and X.flags.aligned:
        return np.asarray(X)
    reserve(X.size, "a float64 copy of X in row order")
    return np.array(X, np.float64, order="C")


def _as_rows(X: Any, slabs: int) -> Rows:
    n, p = X.shape[0] // slabs, X.shape[1]
    if isinstance(X, np.ndarray):
        return Rows(X.ravel(), np.empty(0, np.int64), np.empty(0, np.uint32), n, p)
    values, columns, starts, _ = as_columns(X.T)
    return Rows(values, starts, columns, n, p)


def _stored_in_full(X: Any, columns: Any) -> Any:
    """Store the zeros of the columns that are to be centred, which are mostly non-zero anyway."""
    table, (n, full) = X.tocoo(), (X.shape[0], np.flatnonzero(columns))
    places = np.r_[table.row, np.repeat(np.arange(n), len(full))], np.r_[table.col, np.tile(full, n)]
    return sparse.csr_array((np.r_[table.data, np.zeros(n * len(full))], places), X.shape)
