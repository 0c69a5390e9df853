"""The logistic problem of a batch: its automatic penalties, and the route to its solutions."""

from typing import Any

import numpy as np

from fastreg.caching import cached_property
from fastreg.design.batch import Batch
from fastreg.design.limits import Floats
from fastreg.design.products import matmul
from fastreg.fits import Fits
from fastreg.kernels.losses import LOGISTIC
from fastreg.kernels.newton import SEPARABLE, STOPPED, Settings
from fastreg.solvers.convergence import warn_unconverged
from fastreg.solvers.logistic.design import (
    Design,
    LogisticOptions,
    class_factors,
    class_totals,
    classes_of,
    make_design,
    row_weights,
)
from fastreg.solvers.logistic.engine import HESSIAN_LIMIT, derivatives, minimise, pose
from fastreg.solvers.logistic.sparse import solve_without_hessian
from fastreg.solvers.logistic.wide import Solved, solve_in_row_space, solve_on_pools


class LogisticProblem:
    """``mean loss + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)`` for each task of a batch."""

    def __init__(self, batch: Batch, options: LogisticOptions) -> None:
        self.batch, self.options = batch, options
        classes, totals = classes_of(batch), class_totals(batch)
        self.class_factors = class_factors(options.class_weight, classes, totals)
        totals = totals * self.class_factors
        self.totals = totals.sum(axis=1)
        self.shares = totals / self.totals[:, None]
        self.outputs = len(classes) if len(classes) > 2 else 1
        intercepts = self.outputs * options.fit_intercept
        self.settings = Settings(LOGISTIC, intercepts, False, False, options.tol, options.max_iter)

    @cached_property
    def design(self) -> Design:
        """The batch as Newton's method takes it."""
        factors = None if self.options.class_weight is None else self.class_factors
        return make_design(self.batch, self.options, row_weights(self.batch, factors))

    @cached_property
    def starts(self) -> Floats:
        """The best models without columns. A class that a task lacks is all but ruled out."""
        starts = np.zeros((self.batch.tasks, self.outputs, self.batch.p + 1))
        if self.options.fit_intercept:
            logs = np.log(np.maximum(self.shares, 1e-20))
            starts[..., -1] = logs if self.outputs > 1 else logs[:, 1:] - logs[:, :1]
        return starts

    def automatic_alphas(self, count: int, eps: float | None = None) -> Floats:
        """Space penalties geometrically for each task, from a model with next to nothing in it downwards."""
        design, ratio = self.design, self.options.l1_ratio
        if ratio:
            top = self._entry_alphas() / ratio
            rows = np.maximum(self.batch.counts, self.batch.weighting.totals)
            floor = np.where(rows < self.batch.p, 1e-2, 1e-4)
        else:
            # From ten times the whole curvature of the loss to a small part of the flattest column's.
            spreads = np.divide(0.25, design.l2, out=np.zeros(design.l2.shape), where=design.l2 > 0)
            top = 10 * spreads.sum(axis=1)
            least = 1e-4 * spreads.min(axis=1, where=spreads > 0, initial=np.inf)
            floor = np.clip(least / np.where(top > 0, top, 1.0), 1e-14, 1e-4)
        ratios = np.reshape(floor if eps is None else eps, (-1, 1)) ** (np.arange(count) / max(count - 1, 1))
        return np.where(top > 0, top, 1.0)[:, None] * ratios

    def _entry_alphas(self) -> Floats:
        """Find the l1 penalty at which each task's first penalised column enters."""
        design, tasks = self.design, self.batch.tasks
        columns = np.union1d(np.flatnonzero(self.options.factors == 0), [0])
        alphas, starts = np.tile([1e200, 0.0], (tasks, 1, 1)), self.starts[..., np.append(columns, -1)]
        settings = self.settings._replace(lasso=True, tol=1e-12)
        slopes = minimise(pose(design.with_columns(columns), settings, alphas, starts, trail=True)).trail
        slabs, n = design.y.shape
        if isinstance(design.X, np.ndarray):
            products = matmul(slopes.reshape(slabs, -1, n), design.X.reshape(slabs, n, -1))
        else:
            products = slopes.reshape(-1, n) @ design.X
        pulls = (
            products.reshape(tasks, self.outputs, -1)
            - slopes.sum(axis=2, keepdims=True) * design.centres[:, None]
        )
        pulls = np.abs(pulls).max(axis=1) * design.inverses
        pulls[pulls < 1e-14] = 0.0
        return np.divide(pulls, design.l1, out=np.zeros(pulls.shape), where=design.l1 > 0).max(axis=1)

    def solve(self, alphas: Floats) -> Fits:
        """Fit each task at its penalties, (tasks, models), in any order."""
        if (alphas[:, 1:] > alphas[:, :-1]).any():
            order = np.argsort(-alphas, axis=1, kind="stable")
            return self.solve(np.take_along_axis(alphas, order, 1)).take(np.argsort(order, axis=1))
        found = self._route(alphas[..., None] * [self.options.l1_ratio, 1 - self.options.l1_ratio])
        coefs, columns, (status, gaps, steps, _) = (
            found.coefs,
            found.columns,
            found.reports.transpose(2, 0, 1),
        )
        factors = self.options.factors if columns is None else self.options.factors[columns]
        if self.outputs > 1:  # adding a constant to every class changes nothing but a penalty
            loose = (alphas[..., None] * np.append(factors, 0.0) == 0)[:, :, None]
            coefs -= coefs.mean(axis=2, keepdims=True) * loose
        # What unpenalised columns separate at one penalty, they separate at all the weaker ones.
        separable = np.logical_or.accumulate(status == SEPARABLE, axis=1)
        warn_separable(separable)
        if (stopped := (status == STOPPED) & ~separable).any():
            warn_unconverged(
                f"Logistic regression stopped short of tol{_share(stopped)}, with a gradient of up to "
                f"{gaps[stopped].max():.1e}. Raise max_iter, or the penalty."
            )
        details = {
            "alpha": alphas.copy(),
            "gap": gaps,
            "n_iter": steps.astype(np.int64),
            "separable": separable,
        }
        df = (coefs[..., :-1] != 0).sum(axis=(2, 3), dtype=float)
        return Fits(coefs[..., :-1], self.design.unshift(coefs, columns), df, details, columns)

    def derivatives(self, coefs: Floats) -> tuple[float, Floats, Floats]:
        """Make one pass over the rows of a batch of one task. See ``engine.derivatives``."""
        return derivatives(self.design, self.settings, coefs)

    def _is_past_hessians(self, alphas: Floats, lasso: bool) -> bool:
        """Tell whether a two-class problem may have too many variables to factor, and all are penalised."""
        n, p = self.design.X.shape
        # With l1 few rows keep the variables few. Without it, quasi-Newton steps are quicker on many.
        large = p > HESSIAN_LIMIT and (3 * n > HESSIAN_LIMIT if lasso else p > n)
        return bool(
            large and self.outputs == 1 and self.options.factors.all() and alphas[..., 1 - lasso].all()
        )

    def _route(self, alphas: Floats) -> Solved:
        design, starts, (tasks, models, _) = self.design, self.starts, alphas.shape
        (slabs, n), p = design.y.shape, self.batch.p
        settings = self.settings._replace(lasso=bool(alphas[..., 0].any() and self.options.factors.any()))
        if isinstance(design.X, np.ndarray):
            if settings.lasso and slabs == 1 and p >= max(2 * n, 1500) and alphas[..., 0].all():
                return solve_on_pools(design, settings, alphas, starts)
            penalised = np.count_nonzero(self.options.factors) * alphas[..., 1].all()
            if (
                not settings.lasso
                and penalised > 1.5 * n + 64
                and n * n <= 400**2 * min(models * tasks // slabs, 50)
            ):
                return solve_in_row_space(design, self.options, settings, alphas, starts)
        elif self._is_past_hessians(alphas, settings.lasso) and (
            solved := solve_without_hessian(design, settings, alphas, starts)
        ):
            return solved
        found = minimise(pose(design, settings, alphas, starts))
        if not settings.lasso or p < 1500:
            return Solved(found.coefs, found.reports)
        columns = np.flatnonzero(found.coefs[..., :-1].any(axis=(0, 1, 2)))
        return Solved(found.coefs.take(np.append(columns, p), axis=3), found.reports, columns)


def warn_separable(separable: Any) -> None:
    """Warn if any of these fits found the classes separable."""
    if separable.any():
        warn_unconverged(
            f"The classes are separable{_share(separable)}, wholly or in part, by columns without a penalty. "
            "The loss has no minimum, and the size of the coefficients means nothing. Add a penalty."
        )


def _share(flags: Any) -> str:
    return "" if flags.size == 1 else f" in {flags.sum()} of {flags.size} fits"
