"""The options of a lasso fit, and the penalised problem that they make of a batch."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fastreg.caching import cached_property
from fastreg.design.batch import Batch
from fastreg.design.features import Features
from fastreg.design.limits import Floats, Indices, check_choice, check_count, check_flag, check_number
from fastreg.design.products import matmul
from fastreg.kernels.lasso import Rules
from fastreg.solvers.ridge import RidgeOptions, solve_ridge

UNLIMITED = 2**62
LARGEST_GRAM = 4096  # columns; past this, factoring costs more than iterating


@dataclass(frozen=True, eq=False)
class LassoOptions:
    """Checked options. ``factors`` multiply each column's penalty."""

    factors: Floats
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    standardize: bool = False
    positive: bool = False
    tol: float = 1e-9
    max_iter: int = 10_000
    max_size: int = UNLIMITED
    solver: str = "auto"

    @classmethod
    def check(cls, features: Features, penalty_factor: Any, include: Any, **given: Any) -> Self:
        """Check a caller's arguments. ``None`` for a limit means its default."""
        check_choice("solver", given["solver"], ("auto", "descent"))
        return cls(
            features.penalty_factors(penalty_factor, include),
            check_number("l1_ratio", given["l1_ratio"], 0, 1),
            check_flag("fit_intercept", given["fit_intercept"]),
            check_flag("standardize", given["standardize"]),
            check_flag("positive", given["positive"]),
            tol=check_number("tol", given["tol"]),
            max_iter=cls.max_iter
            if given["max_iter"] is None
            else check_count("max_iter", given["max_iter"]),
            max_size=UNLIMITED
            if given.get("max_size") is None
            else check_count("max_size", given["max_size"], 0),
            solver=given["solver"],
        )

    @property
    def rules(self) -> Rules:
        """The options that kernels need. A gap below 1e-14 can't be told from rounding."""
        descent, tolerance = self.solver == "descent", max(self.tol, 1e-14)
        return Rules(self.positive, self.l1_ratio < 1, descent, tolerance, self.max_iter, self.max_size)


@dataclass(frozen=True, eq=False)
class Solved:
    """What a route gives back for descending penalties. A model past ``max_size`` has a NaN gap."""

    coefs: Floats  # (tasks, models, len(columns))
    columns: Indices | None
    means: Floats  # (tasks, len(columns)), 0 without an intercept
    gaps: Floats  # in units of the sum of squares
    rounds: Indices
    rss: Floats | None = None  # from the moments, so it has lost its digits where it is tiny
    refits: Floats | None = None  # least squares on each support; one that wasn't found holds a NaN


class Problem:
    """``RSS/2 + alpha * sum(l1 * |w| + l2 * w^2 / 2)`` for each task of a batch with one target."""

    def __init__(self, batch: Batch, options: LassoOptions, models: int) -> None:
        self.batch, self.options = batch, options
        self.on_moments = _suits_moments(batch, models)
        if self.on_moments:
            self.products, centres = batch.products(options.fit_intercept)
            self.energies, self.y_means = self.products[:, -1, -1].copy(), centres[:, -1]
            self.means = centres[:, :-1]
        y = batch.response
        if not self.on_moments:
            self.y_means = y.means[:, 0] * options.fit_intercept
            self.energies = y.squares[:, 0] + y.weight * (y.means[:, 0] - self.y_means) ** 2
        # Gaps are reported over the variance of y, or over y'y where y hardly varies.
        self.units = np.maximum(self.energies, 1e-300)
        if not options.fit_intercept:
            self.units = np.where(y.squares[:, 0] > 1e-4 * self.energies, y.squares[:, 0], self.units)
        self.scales = batch.statistics.scales[:, :-1] if options.standardize else 1.0
        self.strengths = y.weight[:, None] * options.factors  # l1 at an l1_ratio of 1
        if options.standardize:
            self.strengths *= self.scales
        self.l1 = self.strengths if options.l1_ratio == 1 else self.strengths * options.l1_ratio

    @cached_property
    def l2(self) -> Floats:
        """The weights of the l2 term, (tasks, p)."""
        ratio = self.options.l1_ratio
        return np.zeros(self.l1.shape) if ratio == 1 else self.strengths * self.scales * (1 - ratio)

    @cached_property
    def responses(self) -> Floats:
        """Each task's y on the rows of its slab, less its mean if there is an intercept, (tasks, n)."""
        y = self.batch.require_rows("this route").y.reshape(self.batch.slabs, -1)
        return np.repeat(y, self.batch.tasks // self.batch.slabs, axis=0) - self.y_means[:, None]

    @cached_property
    def pulls(self) -> Floats:
        """The ``alpha * l1_ratio`` at which each column would join the unpenalised ones."""
        gradients = self._null_gradients()
        pulls = np.maximum(gradients, 0) if self.options.positive else np.abs(gradients)
        return np.divide(pulls, self.strengths, out=np.zeros_like(pulls), where=self.strengths > 0)

    @cached_property
    def largest_alphas(self) -> Floats:
        """The penalty at which each task's first column enters. Ridge has none, and gets a large one."""
        largest = self.pulls.max(axis=1) / (self.options.l1_ratio or 1e-3)
        return np.where(largest > 0, largest, 1.0)

    def gradients(self, residuals: Floats) -> Floats:
        """Multiply each task's residuals, (tasks, n), by its weights and its centred columns."""
        batch, (weights, totals, *_) = self.batch, self.batch.weighting
        if self.options.fit_intercept:
            residuals = residuals - (np.vecdot(weights, residuals) / totals)[:, None]
        X, residuals = batch.require_rows("this route").X, residuals * weights
        if not isinstance(X, np.ndarray):
            return np.ascontiguousarray(residuals @ X)
        stack = X.reshape(batch.slabs, -1, batch.p)
        products = matmul(stack.mT, residuals.reshape(batch.slabs, -1, stack.shape[1]).mT)
        return np.ascontiguousarray(products.mT).reshape(batch.tasks, -1)

    def _null_gradients(self) -> Floats:
        """Give the gradients at least squares on the unpenalised columns, without any sign constraint."""
        batch, free = self.batch, np.flatnonzero(self.options.factors == 0)
        if not 0 < len(free) < batch.p:
            return self.products[:, -1, :-1] if self.on_moments else self.gradients(self.responses)
        own, options = batch.with_columns(free), RidgeOptions(self.options.fit_intercept)
        null = solve_ridge(own, np.zeros((batch.tasks, 1)), options)
        if self.on_moments:
            return (
                self.products[:, -1, :-1] - (null.dense(len(free))[:, 0] @ self.products[:, free, :-1])[:, 0]
            )
        values = own.require_rows("this route").X
        slabs = [values] if batch.slabs == 1 else np.split(values, batch.slabs)
        fitted = [null.predict(slabs[t * batch.slabs // batch.tasks], t)[:, 0, 0] for t in range(batch.tasks)]
        return self.gradients(self.responses + (self.y_means[:, None] - fitted))


def _suits_moments(batch: Batch, models: int) -> bool:
    """Tell whether the whole Gram matrix repays its cost. Wide data gets one only while it is tiny."""
    n, p = int(batch.counts.max()), batch.p
    if batch.data is None or batch.has_moments or p <= 256:
        return True
    if batch.data.sparse:
        return p <= min(n, 1024)
    if batch.tasks == 1 and batch.parts is None and models > 4 and p * p * (n + 100) <= 2**26:
        return True  # for one small path it costs less than the rounds of working sets do in Python
    return p <= min(n, LARGEST_GRAM) and (models > 4 or n >= 20 * p)
