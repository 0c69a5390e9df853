"""The options of a ridge problem."""

from dataclasses import dataclass

import numpy as np

from fastreg.design.limits import Floats


@dataclass(frozen=True, eq=False)
class RidgeOptions:
    """What ``RSS + alpha * sum(factors * (scales * w)**2)`` is made of."""

    fit_intercept: bool = True
    standardize: bool = False  # the scales are each task's standard deviations, and otherwise 1
    factors: Floats | None = None  # (p,), where 0 leaves a column unpenalised

    def penalties(self, p: int) -> Floats:
        """Give each column's factor."""
        return np.ones(p) if self.factors is None else self.factors
