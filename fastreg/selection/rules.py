"""Average the errors of folds, and choose a candidate by the minimum or the one-standard-error rule."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.caching import cached_property
from fastreg.design.limits import Floats, Indices

RULES = ("min", "1se")


@dataclass(frozen=True, eq=False)
class FoldErrors:
    """Validation errors, (tasks, candidates, folds)."""

    errors: Floats
    weights: Floats | None = None  # (tasks, folds); folds count alike, except in leave-one-out
    spread: Floats | None = None  # (tasks, candidates), a single holdout's standard error across its rows

    @cached_property
    def mean(self) -> Floats:
        """The mean error of each task's candidates."""
        if self.weights is None:
            return self.errors.mean(axis=2)
        return (self.errors @ self.weights[:, :, None])[..., 0] / self.weights.sum(axis=1, keepdims=True)

    @cached_property
    def standard_error(self) -> Floats:
        """The standard error of ``mean``. One fold without a ``spread`` has none, and gives NaN."""
        tasks, _, folds = self.errors.shape
        if folds == 1:
            return np.full_like(self.mean, np.nan) if self.spread is None else self.spread
        weights = np.ones((tasks, folds)) if self.weights is None else self.weights
        with np.errstate(invalid="ignore", over="ignore"):
            squares = np.square(self.errors - self.mean[:, :, None])
            return np.sqrt(FoldErrors(squares, weights).mean / (folds - 1))

    def choose(
        self, rule: str, df: Floats | None, penalty: Floats | None = None, floor: Any = 0.0
    ) -> Indices:
        """Pick each task's candidate. Errors within ``floor`` of each other tie, and NaN never wins.

        Among the candidates that the rule admits, the fewest degrees of freedom win, then the strongest
        penalty, then the least error, then the first in the grid.
        """
        mean = np.where(np.isnan(self.mean), np.inf, self.mean)
        tasks, best = np.arange(len(mean)), mean.argmin(axis=1)
        limit = mean[tasks, best] + floor
        if not np.isfinite(limit).all():
            raise ValueError("no candidate has a finite validation error")
        if rule == "1se":
            limit = limit + self.standard_error[tasks, best]
            if np.isnan(limit).any():
                raise ValueError(
                    "rule='1se' needs a standard error, and one split gives none here: use folds"
                )
        admitted = mean <= limit[:, None]
        for key in df, None if penalty is None else -penalty, mean:
            if key is not None:
                keyed = np.where(admitted, key, np.inf)
                admitted &= ~(keyed > keyed.min(axis=1, keepdims=True))
        return admitted.argmax(axis=1)
