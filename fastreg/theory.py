"""Closed forms: the bias and variance of ridge and least squares, and bounds on the sample size."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.design.data import check_new_rows, read_matrix, read_numbers, require_finite
from fastreg.design.features import Coding
from fastreg.design.limits import Floats, check_count, check_flag, check_number, check_numbers, reserve
from fastreg.display import Result, table

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Exact", "agnostic_bound", "least_squares", "realisable_bound", "ridge"]


@dataclass(frozen=True, eq=False, repr=False)
class Exact(Result):
    """An exact decomposition of the test error, with one entry for each penalty or sample size.

    Attributes
    ----------
    bias2, variance, noise_variance, train_error : ndarray of shape (m,)
    mse : ndarray of shape (m,)
        The sum of the first three.
    """

    parameter: str
    values: Floats
    bias2: Floats
    variance: Floats
    noise_variance: Floats
    train_error: Floats

    @property
    def mse(self) -> Floats:
        """The expected squared error on a new observation."""
        return self.bias2 + self.variance + self.noise_variance

    def to_frame(self) -> "pd.DataFrame":
        """Give a row for each penalty or sample size."""
        terms = ("bias2", "variance", "noise_variance", "mse", "train_error")
        return table({self.parameter: self.values} | {term: getattr(self, term) for term in terms})

    def __repr__(self) -> str:
        return f"Exact({len(self.values)} values of {self.parameter}, least mse {self.mse.min():.4g})"


def ridge(
    X: Any,
    mean: Any,
    alpha: Any,
    noise_sd: float = 1.0,
    *,
    fit_intercept: bool = True,
    X_test: Any = None,
    mean_test: Any = None,
) -> Exact:
    """Give the bias and variance of ridge, ``RSS + alpha * |w|^2``, on a fixed design.

    Parameters
    ----------
    X : array or frame of shape (n, p)
    mean : array of shape (n,)
        The expected response in each row. It need not be linear in X.
    alpha : float or array of shape (m,)
        0 is least squares, of minimum norm where X lacks full rank.
    noise_sd : float
    fit_intercept : bool
    X_test, mean_test : arrays of shapes (t, p) and (t,), optional
        The points that the error is averaged over. By default they are the rows of X.

    Examples
    --------
    >>> import fastreg as fr
    >>> exact = fr.theory.ridge([[-1.0], [1.0]], mean=[-1.0, 1.0], alpha=[0, 2], fit_intercept=False)
    >>> exact.bias2.round(3), exact.variance.round(3)
    (array([0.  , 0.25]), array([0.5  , 0.125]))
    """
    alphas, noise = check_numbers("alpha", alpha).ravel(), check_number("noise_sd", noise_sd) ** 2
    if (X_test is None) != (mean_test is None):
        raise ValueError("give both X_test and mean_test, or neither")
    raw, features = read_matrix(X, Coding(penalised=bool(alphas.any())))
    require_finite("X", raw, features)
    X = _dense(raw)
    mean, n = _means("mean", mean, len(X)), len(X)
    if X_test is None:
        X_test, mean_test = X, mean
    else:
        X_test = _dense(check_new_rows(X_test, features, "the design"))
        mean_test = _means("mean_test", mean_test, len(X_test))
    constant = check_flag("fit_intercept", fit_intercept)
    if constant:
        X, X_test = X - X[0], X_test - X[0]  # which makes a constant column exactly 0
        X, X_test, mean, mean_test = (
            X - X.mean(0),
            X_test - X.mean(0),
            mean - mean.mean(),
            mean_test - mean.mean(),
        )
    U, singular, Vt = np.linalg.svd(X, full_matrices=False)
    kept = singular > singular[0] * max(X.shape) * np.finfo(float).eps
    U, singular, turned = U[:, kept], singular[kept], X_test @ Vt[kept].T
    gain = singular / (singular**2 + alphas[:, None])
    expected, left = gain * (mean @ U), 1 - gain * singular
    bias2 = np.mean((expected @ turned.T - mean_test) ** 2, axis=1)
    variance = noise * (gain**2 @ np.mean(turned**2, axis=0) + constant / n)
    unfitted = np.mean(((expected * singular) @ U.T - mean) ** 2, axis=1)
    train_error = unfitted + noise * (n - constant - len(singular) + (left**2).sum(axis=1)) / n
    return Exact("alpha", alphas, bias2, variance, np.full(len(alphas), noise), train_error)


def least_squares(
    n: Any, p: int, noise_sd: float = 1.0, *, signal: float | None = None, fit_intercept: bool = True
) -> Exact:
    """Give the bias and variance of least squares on Gaussian rows with mean 0 and a linear truth.

    With more rows than parameters the answer holds for any covariance of full rank. With fewer, the fit is
    the one of minimum norm, and the answer holds for independent columns of equal variance. The variance
    is infinite where the rows and the parameters differ in number by at most 1.

    Parameters
    ----------
    n : int or array of shape (m,)
    p : int
    noise_sd : float
    signal : float
        The variance of ``x @ coef``. It is needed only with fewer rows than parameters.
    fit_intercept : bool

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.theory.least_squares([5, 10, 21], p=10, signal=1.0, fit_intercept=False).mse
    array([2.75,  inf, 2.  ])
    """
    sizes = np.array([check_count("n", size) for size in np.ravel(n).tolist()], float)
    p, noise = check_count("p", p), check_number("noise_sd", noise_sd) ** 2
    constant = check_flag("fit_intercept", fit_intercept)
    free = sizes - constant  # the rank of the centred rows, where that is below p
    if signal is None and (free < p).any():
        raise ValueError("with fewer rows than parameters the error depends on the truth: give signal")
    signal = check_number("signal", signal or 0.0)
    seen, room = np.minimum(free / p, 1), np.abs(free - p) - 1
    rank = np.minimum(free, p)
    amplified = np.where((room > 0) | (noise * rank == 0), noise * rank / np.maximum(room, 1), np.inf)
    bias2, variance = signal * (1 - seen) ** 2, signal * seen * (1 - seen) + amplified
    if constant:  # the intercept inherits the slopes' error at the sample mean, and the mean of the noise
        variance = variance + (bias2 + variance + noise) / sizes
    return Exact("n", sizes, bias2, variance, np.full(len(sizes), noise), noise * (free - rank) / sizes)


def realisable_bound(
    *,
    n: int | None = None,
    eps: float | None = None,
    delta: float | None = None,
    size: int | None = None,
    d: int | None = None,
    values: int | None = None,
) -> float:
    """Solve ``n >= ln(|F| / delta) / eps`` for whichever of n, eps and delta is left out.

    If some member of the finite class F makes no errors, then with probability ``1 - delta`` every member
    that makes none on n independent examples has an error rate of at most eps.

    Parameters
    ----------
    n, eps, delta : give two
    size : int
        The number of members, ``|F|``.
    d, values : int
        In place of ``size``: the class has d parameters with so many values each.

    Returns
    -------
    The least whole n, the least eps, or the least delta (at most 1).

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.theory.realisable_bound(eps=0.1, delta=0.05, d=10, values=3)
    140
    """
    return _solve(n, eps, delta, _log_size(size, d, values), factor=1, power=1)


def agnostic_bound(
    *,
    n: int | None = None,
    eps: float | None = None,
    delta: float | None = None,
    size: int | None = None,
    d: int | None = None,
    values: int | None = None,
) -> float:
    """Solve ``n >= ln(2 |F| / delta) / (2 eps^2)`` for whichever of n, eps and delta is left out.

    For a loss in [0, 1], with probability ``1 - delta`` the training error of every member of the finite
    class F is within eps of its true error. The member with the least training error is then within
    ``2 eps`` of the best. The parameters are those of :func:`realisable_bound`.

    Examples
    --------
    >>> import fastreg as fr
    >>> round(fr.theory.agnostic_bound(n=1000, delta=0.05, size=100), 4)
    0.0644
    """
    return _solve(n, eps, delta, math.log(2) + _log_size(size, d, values), factor=2, power=2)


def _solve(n: Any, eps: Any, delta: Any, log_size: float, factor: int, power: int) -> float:
    """Solve ``factor * n * eps**power = log_size - ln(delta)``."""
    if [n, eps, delta].count(None) != 1:
        raise ValueError("give exactly two of n, eps and delta: the third is solved for")
    n = n if n is None else check_count("n", n)
    eps = eps if eps is None else check_number("eps", eps, strict=True)
    if delta is None:
        return math.exp(min(log_size - factor * n * eps**power, 0.0))
    needed = (log_size - math.log(check_number("delta", delta, 0, 1, strict=True))) / factor
    if eps is None:
        return (needed / n) ** (1 / power)
    return math.ceil(needed / eps**power * (1 - 1e-14))  # rounding must not turn a whole n into n + 1


def _log_size(size: Any, d: Any, values: Any) -> float:
    if size is not None and d is None and values is None:
        return math.log(check_count("size", size))
    if size is None and d is not None and values is not None:
        return check_count("d", d) * math.log(check_count("values", values))
    raise ValueError("give the class either as size, or as d and values")


def _dense(X: Any) -> Floats:
    reserve(4.0 * X.shape[0] * X.shape[1], "the singular value decomposition of X")
    return np.asarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64)


def _means(name: str, values: Any, n: int) -> Floats:
    means = read_numbers(name, values).astype(np.float64)
    if means.shape != (n,):
        raise ValueError(f"{name} must have one value for each of {n} rows, got shape {means.shape}")
    require_finite(name, means)
    return means
