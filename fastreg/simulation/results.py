"""The results of simulations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.design.limits import Floats, Indices
from fastreg.display import Result, table
from fastreg.plot import simulation as plots

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_TERMS = """
    bias2 bias2_plus_noise variance noise_variance test_error train_error
    bias bias_plus_noise unbiased_variance biased_variance net_variance noise noise_effect
    lower_quartile median upper_quartile dominated optimal size true_positives false_positives exact_support
""".split()


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Result):
    """Named arrays, which are read as attributes. One that doesn't apply to the study is ``None``."""

    terms: dict[str, Floats]

    def __getattr__(self, name: str) -> Any:
        term = name.removesuffix("_se")
        if term == "mse":
            return None if "net_variance" in self.terms else self.terms[name.replace("mse", "test_error")]
        if term not in _TERMS:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self.terms.get(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.terms]


@dataclass(frozen=True, eq=False, repr=False)
class Pointwise(Estimates):
    """The decomposition at each point. Its terms, named as in :class:`BiasVariance`, are (models, points).

    Attributes
    ----------
    X : array or frame of shape (points, p)
    truth : ndarray of shape (points,), or (points, classes) of probabilities
        On a bootstrap, the observed responses.
    mean_fit, mean_fit_se : ndarray of shape (models, points), or (models, points, classes) of shares
    fits : ndarray of shape (replicates, models, points), or None
        The first 30 fits, where there is one variable and a numeric response.
    """

    X: Any
    truth: Floats
    mean_fit: Floats
    mean_fit_se: Floats
    fits: Floats | None

    def to_frame(self) -> "pd.DataFrame":
        """Give a row for each grid point and point."""
        models, points = self.mean_fit.shape[:2]
        columns = {"model": np.repeat(np.arange(models), points), "point": np.tile(np.arange(points), models)}
        if self.fits is not None:
            columns["x"] = np.tile(np.asarray(self.X).ravel(), models)
        if self.truth.ndim == 1:
            columns |= {"truth": np.tile(self.truth, models), "mean_fit": self.mean_fit.ravel()}
        return table(columns | {name: values.ravel() for name, values in self.terms.items()})

    def __repr__(self) -> str:
        return "Pointwise({} models at {} points)".format(*self.mean_fit.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Simulated(Estimates):
    """Estimates with one entry for each of several settings, and every replicate's test error."""

    errors: Floats  # (replicates, settings)

    @property
    def n_repeats(self) -> int:
        """The number of replicates."""
        return len(self.errors)

    def _describe(self, index: int) -> str:
        error = f"{self.test_error[index]:.4g} ± {self.test_error_se[index]:.2g}"
        return error + " (dominated by a few replicates)" * bool(self.dominated[index])


@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance(Simulated):
    """The result of :func:`bias_variance`. Arrays have an entry for each grid point, in the grid's order.

    Every mean has its Monte Carlo standard error beside it: ``variance_se``, ``test_error_se`` and so on.

    Attributes
    ----------
    params : list of dict
    test_error, train_error : ndarray
        Mean squared errors, or a classifier's error rates. For a regressor ``mse`` is ``test_error``.
    bias2, variance, noise_variance : ndarray
        They add up to ``mse``. The estimate of ``bias2`` is unbiased, so it may fall just below a true 0.
    bias2_plus_noise : ndarray
        On a bootstrap, in place of ``bias2`` and ``noise_variance``.
    bias, variance, noise : ndarray
        Domingos's terms for a classifier. On a bootstrap ``bias_plus_noise`` stands for the first and last.
    unbiased_variance, biased_variance, net_variance, noise_effect : ndarray
        A classifier's ``test_error`` is ``bias + net_variance + noise_effect``, where ``net_variance`` is
        the variance that adds errors less the variance that removes them.
    lower_quartile, median, upper_quartile : ndarray
        Of the replicates' test errors.
    dominated : ndarray of bool
        A few replicates make up most of the spread, so trust the quartiles rather than the means.
    optimal : ndarray
        For subsets, the share of replicates in which the subset was proven best.
    errors : ndarray of shape (n_repeats, grid points)
    pointwise : Pointwise
    """

    params: list[dict[str, Any]]
    pointwise: Pointwise

    @property
    def best_params(self) -> dict[str, Any]:
        """The grid point with the least test error."""
        return self.params[self.test_error.argmin()]

    def to_frame(self) -> "pd.DataFrame":
        """Give a row for each grid point."""
        settings = {name: [point[name] for point in self.params] for name in self.params[0]}
        return table(settings | self.terms)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the test error and its terms along the grid, and return the axes."""
        return plots.draw_trade_off(self.params, self.terms, ax)

    def plot_fits(self, ax: "Axes | None" = None, **setting: Any) -> "Axes":
        """Draw many fits around their average and the truth, and return the axes.

        ``setting`` names the grid point, as in ``plot_fits(degree=3)``. By default it is the best one.
        """
        points = self.pointwise
        if points.fits is None:
            raise ValueError("fits can be drawn only for a regressor of one variable")
        found = [i for i, point in enumerate(self.params) if _matches(point, setting)]
        if not found:
            raise ValueError(f"the grid has no point with {plots.describe(setting)}")
        index = min(found, key=lambda i: self.test_error[i])
        x, known = np.asarray(points.X).ravel(), self.bias2 is not None
        return plots.draw_fits(
            x, points.fits[:, index], points.mean_fit[index], points.truth, known, self.params[index], ax
        )

    def __repr__(self) -> str:
        best = int(self.test_error.argmin())
        where = f" at {plots.describe(self.params[best])}, the least of {len(self.params)}" * bool(
            self.params[best]
        )
        return f"BiasVariance({self.n_repeats} replicates: test error {self._describe(best)}{where})"


@dataclass(frozen=True, eq=False, repr=False)
class LearningCurve(Simulated):
    """The result of :func:`learning_curve`: the terms of :class:`BiasVariance` for each of ``sizes``."""

    sizes: Indices

    def to_frame(self) -> "pd.DataFrame":
        """Give a row for each sample size."""
        return table({"n": self.sizes} | self.terms)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the errors, the bias and the variance against n, and return the axes."""
        return plots.draw_trade_off([{"n": n} for n in self.sizes.tolist()], self.terms, ax)

    def __repr__(self) -> str:
        ends = dict.fromkeys([int(self.sizes.argmin()), int(self.sizes.argmax())])
        errors = ", ".join(f"{self._describe(index)} at n={self.sizes[index]}" for index in ends)
        return f"LearningCurve({self.n_repeats} replicates: test error {errors})"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Simulated):
    """The result of :func:`compare`: the terms of :class:`BiasVariance` for each of ``names``.

    Attributes
    ----------
    names : list
    difference, difference_se : ndarray of shape (methods, methods)
        The test error of the row's method less that of the column's, paired by replicate.
    size : ndarray
        The mean number of non-zero coefficients, or NaN for a method without coefficients of X.
    true_positives, false_positives, exact_support : ndarray
        Where the truth is linear: how many of them are non-zero in the truth too, how many aren't, and the
        share of replicates that find the true support exactly.
    """

    names: list[Any]
    difference: Floats
    difference_se: Floats

    @property
    def best(self) -> Any:
        """The name of the method with the least test error."""
        return self.names[self.test_error.argmin()]

    def to_frame(self) -> "pd.DataFrame":
        """Give a row for each method, with its paired difference from the best one."""
        best = self.test_error.argmin()
        first = {name: self.terms[name] for name in ("test_error", "test_error_se")}
        paired = {"difference": self.difference[:, best], "difference_se": self.difference_se[:, best]}
        return table(first | paired | self.terms, self.names)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each method's test error above the best one's, with 95% intervals, and return the axes."""
        best = self.test_error.argmin()
        return plots.draw_differences(
            self.names, self.difference[:, best], self.difference_se[:, best], self.dominated, best, ax
        )

    def __repr__(self) -> str:
        errors = ", ".join(f"{name} {self._describe(index)}" for index, name in enumerate(self.names))
        return f"Comparison({self.n_repeats} replicates: {errors})"


def _matches(point: Mapping[str, Any], setting: Mapping[str, Any]) -> bool:
    return all(name in point and point[name] == value for name, value in setting.items())
