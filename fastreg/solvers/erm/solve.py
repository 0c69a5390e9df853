"""Choose the solver of an ERM fit, and say when it falls short."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.limits import Floats
from fastreg.kernels.newton import CONVERGED, SEPARABLE, Settings
from fastreg.solvers.convergence import warn_unconverged
from fastreg.solvers.erm.first_order import descend, response_units
from fastreg.solvers.erm.options import LOSSES, Descent, ErmOptions
from fastreg.solvers.logistic.design import (
    LogisticOptions,
    class_factors,
    class_totals,
    classes_of,
    make_design,
    row_weights,
)
from fastreg.solvers.logistic.engine import minimise, pose
from fastreg.solvers.logistic.problem import warn_separable


def solve_erm(
    batch: Batch, options: ErmOptions, alphas: Floats, memory: dict[str, Any] | None = None
) -> Descent:
    """Fit each task at its ``alphas``, (tasks, models). A lone model's history is kept."""
    classes, outputs, factors = batch.require_rows("ERM").classes, 1, None
    if classes is not None:
        classes = classes_of(batch)
        outputs = len(classes) if len(classes) > 2 else 1
        if options.class_weight is not None:
            factors = class_factors(options.class_weight, classes, class_totals(batch))
    weights, entries = row_weights(batch, factors), (options.max_iter + 1) * (alphas.size == 1)
    if options.solver == "newton":
        return _newton(batch, options, alphas, weights, outputs, entries)
    return descend(batch, options, alphas, weights, outputs, entries, memory)


def warn_if_short(found: Descent, options: ErmOptions) -> None:
    """Warn of separable classes, and of runs that stopped before their tolerance."""
    warn_separable(found.separable)
    short = ~found.converged & ~found.separable
    if options.tol is None or not short.any():
        return
    runs = "" if short.size == 1 else f" in {short.sum()} of {short.size} runs"
    cause = f"did not converge to tol={options.tol:g}"
    cure = "Raise max_iter, or change step_size or schedule."
    if options.loss == "perceptron":
        cause, cure = (
            "still made mistakes",
            "The classes may not be separable: try loss='hinge', or raise max_iter.",
        )
    warn_unconverged(f"solver={options.solver!r} {cause} within max_iter={options.max_iter}{runs}. {cure}")


def _newton(
    batch: Batch, options: ErmOptions, alphas: Floats, weights: Floats, outputs: int, entries: int
) -> Descent:
    """Take plain Newton steps from zero. A numeric y is standardised, which changes none of them."""
    shared = LogisticOptions(options.factors, options.l1_ratio, options.fit_intercept, options.standardize)
    design, tasks = make_design(batch, shared, weights), batch.tasks
    means, units, starts = np.zeros(tasks), np.ones(tasks), np.zeros((tasks, 1, batch.p + 1))
    targets = [design.y] if outputs == 1 else [(design.y == k).astype(float) for k in range(outputs)]
    if options.loss == "squared":
        means, units = response_units(design.y, weights, options.fit_intercept)
        # The tasks of a slab share their y, so they share its units.
        means, units = (
            np.repeat(own[:: tasks // batch.slabs], tasks // batch.slabs) for own in (means, units)
        )
        targets = [(design.y - means[:: tasks // batch.slabs, None]) / units[:: tasks // batch.slabs, None]]
    order = np.argsort(-alphas, axis=1, kind="stable")
    penalties = np.take_along_axis(alphas, order, 1)[..., None] * [options.l1_ratio, 1 - options.l1_ratio]
    penalties[..., 0] /= units[:, None]
    lasso, tol = bool(penalties[..., 0].any()), max(options.tol or 0.0, 1e-14)
    settings = Settings(LOSSES[options.loss], int(options.fit_intercept), lasso, True, tol, options.max_iter)
    parts = [minimise(pose(replace(design, y=y), settings, penalties, starts, entries)) for y in targets]

    back = np.arange(tasks)[:, None], np.argsort(order, axis=1)
    coefs = np.concatenate([part.coefs for part in parts], axis=2)[back] * units[:, None, None, None]
    coefs[..., -1] = design.unshift(coefs) + means[:, None, None]
    reports = np.stack([part.reports for part in parts], axis=2)[back]
    history = np.stack([part.history for part in parts], axis=2) * np.square(units)[:, None, None, None]
    status = reports[..., 0]
    return Descent(coefs, reports[..., 2], status == CONVERGED, status == SEPARABLE, history[..., None, :])
