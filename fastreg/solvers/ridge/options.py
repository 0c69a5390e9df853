"""The options of a ridge problem."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.features import Features
from fastreg.design.limits import Floats, check_flag


@dataclass(frozen=True, eq=False)
class RidgeOptions:
    """What ``RSS + alpha * sum(factors * (scales * w)**2)`` is made of."""

    fit_intercept: bool = True
    standardize: bool = False  # the scales are each task's standard deviations, and otherwise 1
    factors: Floats | None = None  # (p,), where 0 leaves a column unpenalised
    positive: bool = False
    need_df: bool = True  # without it, df may be NaN, which saves an inverse and allows iteration
    tol: float | None = None  # of the iterative solver for sparse data, like the next
    max_iter: int | None = None

    def penalties(self, p: int) -> Floats:
        """Give each column's factor."""
        return np.ones(p) if self.factors is None else self.factors

    def task_penalties(self, batch: Batch) -> Floats:
        """Give the multiplier of each squared coefficient in each task, (tasks, p)."""
        if self.standardize:
            return self.penalties(batch.p) * batch.statistics.scales[:, : batch.p] ** 2
        return np.tile(self.penalties(batch.p), (batch.tasks, 1))

    @property
    def all_penalised(self) -> bool:
        """Whether every column bears a penalty."""
        return self.factors is None or bool(self.factors.all())


def check_options(
    features: Features, fit_intercept: Any, standardize: Any, penalty_factor: Any, include: Any, **rest: Any
) -> RidgeOptions:
    """Check the arguments that every ridge method shares."""
    plain = penalty_factor is None and include is None
    factors = None if plain else features.penalty_factors(penalty_factor, include)
    return RidgeOptions(
        check_flag("fit_intercept", fit_intercept), check_flag("standardize", standardize), factors, **rest
    )
