"""Information criteria for least-squares models, and the limits that keep them safe when p nears n."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

from fastreg.design.limits import Floats, Indices, check_choice, check_number

CRITERIA = ("aic", "aicc", "bic", "ebic", "cp", "gcv")
EXACT = 2.0**-46  # a residual sum of squares below this share of y's is an exact fit


@dataclass(frozen=True)
class Criterion:
    """A criterion for models of n rows chosen among p columns. Lower is better.

    With k the degrees of freedom, the intercept's included::

        aic    n log(RSS / n) + 2 k
        aicc   aic + 2 (k + 1) (k + 2) / (n - k - 2)
        bic    n log(RSS / n) + k log n
        ebic   bic + 2 log C(p, df)
        cp     RSS / noise_variance + 2 k - n
        gcv    (RSS / n) / (1 - k / n)^2

    Each rises with RSS at a fixed df, and ``rss_at`` is that inverse, so a search can prune on RSS.
    """

    name: str
    n: int
    p: int
    fit_intercept: bool = True
    noise_variance: float | None = None  # "cp" needs it
    searched: bool = True  # the models pick their columns by looking at y, as all but ridge's do

    def __post_init__(self) -> None:
        check_choice("criterion", self.name, CRITERIA)
        if self.name == "cp":
            check_number("noise_variance", self.noise_variance, strict=True)
        elif self.noise_variance is not None:
            raise ValueError(f"noise_variance serves 'cp' alone, and {self.name!r} estimates its own")

    @property
    def max_df(self) -> float:
        """The most degrees of freedom, without the intercept's, at which the criterion can be trusted.

        A model that nears interpolation drives log RSS down without limit. So unless the full model leaves
        a quarter of the rows to the residual, a model may use half of them at most, and fewer where the
        best of so many subsets of pure noise would outweigh even the extended BIC's penalty.
        """
        n, free = self.n, self.n - self.fit_intercept
        bounded = self.name == "cp" or (self.name in ("gcv", "aicc") and not self.searched)
        if bounded or free - self.p >= n / 4:
            return math.inf
        sizes = range(1, min(free // 2, self.p) + 1)
        if not self.searched:
            return len(sizes)
        return bisect_left(sizes, True, key=lambda k: 2 * _log_subsets(self.p, k) > (n - k) * math.log(n))

    def __call__(self, rss: Any, df: Any, total: Any = 0.0) -> Floats:
        """Score models, with infinity past ``max_df``. Given y's sum of squares, exact fits tie on RSS."""
        rss = np.maximum(rss, np.maximum(EXACT * total, 1e-300))
        if self.name == "cp":
            return rss / self.noise_variance + self._penalty(df)
        if self.name == "gcv":
            return rss * np.exp(self._penalty(df) / self.n) / self.n
        return self.n * np.log(rss / self.n) + self._penalty(df)

    def rss_at(self, score: Any, df: Any) -> Floats:
        """Give the RSS below which a model of ``df`` degrees of freedom beats ``score``."""
        if self.name == "cp":
            return (score - self._penalty(df)) * self.noise_variance
        if self.name == "gcv":
            return self.n * score * np.exp(-self._penalty(df) / self.n)
        return self.n * np.exp((score - self._penalty(df)) / self.n)

    def choose(self, rss: Any, df: Any, total: Any = None) -> Indices:
        """Find the best model along the last axis, the first among ties.

        A criterion that is still falling where it stops being trusted has found no minimum, and is refused.
        """
        scores = self(rss, df, np.max(rss, axis=-1, keepdims=True) if total is None else total)
        df, limit = np.broadcast_to(df, scores.shape), self.max_df
        trusted = np.isfinite(scores)
        best = np.where(trusted, scores, np.inf).argmin(axis=-1)
        chosen = np.take_along_axis(df, best[..., None], -1)[..., 0]
        last = (chosen == np.where(trusted, df, -1).max(axis=-1)) & (df.max(axis=-1) >= limit)
        if (last | ~trusted.any(axis=-1)).any():
            other = "'gcv' or " if not self.searched else "'ebic' or " if self.name != "ebic" else ""
            raise ValueError(
                f"{self.name!r} finds no minimum among the models that it can judge with {self.n} rows and "
                f"{self.p} columns: larger ones would fit pure noise. Use {other}cross-validation"
            )
        return best

    def _penalty(self, df: Any) -> Floats:
        df, n = np.asarray(df, np.float64), self.n
        k = df + self.fit_intercept
        left = n - k - 2 * (self.name == "aicc")
        usable = ((left > 1e-9 * n) | (self.name == "cp")) & (df <= self.max_df)
        left = np.where(usable, left, 1.0)
        if self.name == "gcv":
            penalty = 2 * n * np.log(n / left)
        elif self.name == "aicc":
            penalty = 2 * k + 2 * (k + 1) * (k + 2) / left
        elif self.name in ("aic", "cp"):
            penalty = 2 * k - n * (self.name == "cp")
        else:
            penalty = k * math.log(n) + (2 * _log_subsets(self.p, df) if self.name == "ebic" else 0.0)
        return np.where(usable, penalty, np.inf)


def residual_variance(rss: float, rank: float, n: int, fit_intercept: bool, total: float = 0.0) -> float:
    """Estimate the noise variance for Cp from the full least-squares model, if enough rows are left over."""
    left = n - fit_intercept - rank
    if left < min(n / 4, 10):
        raise ValueError(
            f"'cp' estimates the noise from the full model, which leaves {max(left, 0):g} of {n} rows to do "
            "it with: give noise_variance, or use 'ebic' or cross-validation"
        )
    return max(rss, EXACT * total, 1e-300) / left


def _log_subsets(p: int, size: Any) -> Any:
    size = np.minimum(size, p)
    return gammaln(p + 1) - gammaln(size + 1) - gammaln(p - size + 1)
