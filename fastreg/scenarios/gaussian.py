"""``Linear`` and ``Logistic``: a linear truth on Gaussian rows."""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from scipy import linalg, special

from fastreg.design.batch import MomentBatch
from fastreg.design.data import Data, check_new_rows, read_numbers, require_finite
from fastreg.design.features import Features
from fastreg.design.limits import Floats, Indices, check_count, check_number, reserve
from fastreg.kernels.draws import autoregress, autoregress_transposed
from fastreg.kernels.moments import Stack
from fastreg.scenarios.base import DEPENDENT, LONG_SAMPLE, RowScenario, check_vector
from fastreg.scenarios.noise import Noise
from fastreg.scenarios.samples import MomentSample, Sample, Summary, merged
from fastreg.scenarios.streams import Streams, Use
from fastreg.scenarios.targets import LinearTestSet, TestSet

_TEST_STREAMS = Streams(0, 0, 1, family=2)  # test points belong to the scenario, so no seed moves them
_POINTS = 16  # where results point by point are given by default
_REDRAWS = 1000


class GaussianRows(RowScenario):
    """Rows from N(0, cov), made as ``L z`` from standard normal z, and a linear score."""

    _root: Floats | None  # L, unless it is that of `rho`

    def __init__(self, coef: Any, n: int, rho: float, cov: Any, intercept: float, n_test: int) -> None:
        self.coef, self.n = check_vector("coef", coef), self._check_size(n)
        self.rho = check_number("rho", rho, -1, 1, strict=True)
        self.intercept = check_number("intercept", intercept, -math.inf)
        self.n_test, self._p = check_count("n_test", n_test, 2), len(self.coef)
        if cov is not None and self.rho:
            raise ValueError("give rho or cov, not both")
        # The second is about the least eigenvalue of the correlations.
        self._root, self._least = (None, 1 - abs(self.rho)) if cov is None else _square_root(cov, self._p)
        self.signal = float(np.sum(self._coordinates(self.coef[None]) ** 2))  # the variance of x @ coef

    def _correlated(self, z: Floats) -> Floats:
        """Multiply the first p entries of each row by L, in place."""
        if self._root is not None:
            z[:, : self._p] = z[:, : self._p] @ self._root.T
        elif self.rho:
            autoregress(self.rho, self._p, z)
        return z

    def _coordinates(self, coefs: Floats) -> Floats:
        """Give ``L' w`` for each row w, so that distances between rows are distances between predictions."""
        if self._root is not None:
            return coefs @ self._root
        out = np.array(coefs, order="C")
        autoregress_transposed(self.rho, out)
        return out

    def _design(self, streams: Streams, rows: range) -> Floats:
        return self._correlated(streams.normal(Use.DESIGN, rows, self._p).reshape(-1, self._p))

    def _scores(self, X: Floats) -> Floats:
        return X @ self.coef + self.intercept

    def _standard_points(self, count: int) -> Floats:
        reserve(4.0 * count * self._p, f"a test set of {count:,} rows and {self._p:,} columns")
        return _TEST_STREAMS.normal(Use.DESIGN, range(count), self._p)[0]

    def _true_coef(self) -> Floats:
        return self.coef

    def _describe(self) -> str:
        columns = "given cov" if self._root is not None else f"rho={self.rho:g}"
        return f"{np.count_nonzero(self.coef)} of {self._p} coefficients non-zero, n={self.n}, {columns}"


class Linear(GaussianRows):
    """``y = intercept + x @ coef + noise``, with x Gaussian of mean 0.

    Linear fits are scored exactly, from their coefficients.

    Parameters
    ----------
    coef : array of shape (p,)
    n : int
        Rows in each training set.
    rho : float
        Columns i and j have variance 1 and correlation ``rho ** abs(i - j)``.
    noise_sd : float, or a function of X of shape (rows, p)
        1 by default.
    cov : array of shape (p, p), optional
        Any covariance, in place of ``rho``.
    snr : float, optional
        The variance of ``x @ coef`` over that of the noise, in place of ``noise_sd``.
    intercept : float
    noise_df : float, optional
        Makes the noise Student's t with so many degrees of freedom, over 2, scaled to ``noise_sd``.
    n_test : int
        Other models are scored on so many fixed rows, and at least 2p, whose mean and covariance are exact.
    points : array of shape (t, p), optional
        Where results point by point are given. By default they are 16 fixed random rows.

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.scenarios.Linear([1.0, 0.0, 1.0], n=50, rho=0.5, snr=10)
    Linear(2 of 3 coefficients non-zero, n=50, rho=0.5, noise_sd=0.5)
    """

    def __init__(
        self,
        coef: Any,
        n: int,
        rho: float = 0.0,
        noise_sd: float | Callable[[Floats], Any] | None = None,
        *,
        cov: Any = None,
        snr: float | None = None,
        intercept: float = 0.0,
        noise_df: float | None = None,
        n_test: int = 2000,
        points: Any = None,
    ) -> None:
        super().__init__(coef, n, rho, cov, intercept, n_test)
        if snr is not None:
            if noise_sd is not None:
                raise ValueError("give noise_sd or snr, not both")
            if not self.signal:
                raise ValueError("snr can't set the noise where x @ coef is 0: give noise_sd")
            noise_sd = math.sqrt(self.signal / check_number("snr", snr, strict=True))
        self.noise = Noise(1.0 if noise_sd is None else noise_sd, noise_df)
        if points is None:
            self.points = self._correlated(_TEST_STREAMS.normal(Use.NOISE, range(_POINTS), self._p)[0])
        else:
            self.points = np.array(check_new_rows(points, Features(self._p), "the scenario"), np.float64)

    @property
    def noise_sd(self) -> Any:
        """The standard deviation of the noise, also where ``snr`` set it."""
        return self.noise.sd

    def test_set(self) -> TestSet:
        """Give rows whose mean and covariance are exact, followed by ``points`` with no weight."""
        z = self._standard_points(max(self.n_test, 2 * self._p))
        z -= z.mean(axis=0)
        z = linalg.solve_triangular(np.linalg.cholesky(z.T @ z / len(z)), z.T, lower=True).T
        X = np.vstack([self._correlated(np.ascontiguousarray(z)), self.points])
        weights = (np.arange(len(X)) < len(z)) / len(z)
        return TestSet(X, self._scores(X), self.noise.spread(X) ** 2, weights)

    def _linear_test_set(self) -> TestSet:
        # The mean square of b + x @ w is b^2 + |L' w|^2: a sum over the columns of L and the origin.
        p, X = self._p, np.vstack([np.zeros(self._p), self.points])
        mean = np.concatenate([self._coordinates(self.coef[None])[0], self._scores(X)])
        noise, level = np.zeros(len(mean)), np.ones(len(X))
        noise[p + 1 :] = self.noise.spread(self.points) ** 2
        if self._root is not None:
            X, level = np.vstack([self._root.T, X]), np.concatenate([np.zeros(p), level])
        return LinearTestSet(X, mean, noise, np.arange(len(mean)) <= p, level=level, rho=self.rho)

    def _points(self, test: TestSet, shown: Indices) -> Floats:
        return self.points.copy()

    def _irreducible(self, test: TestSet) -> tuple[float, float]:
        if not callable(self.noise.sd):
            return self.noise.sd**2, 0.0
        X = self._correlated(self._standard_points(min(max(2**22 // self._p, self.n_test), 2**18)))
        variances = self.noise.spread(X) ** 2
        return variances.mean(), variances.std(ddof=1) / math.sqrt(len(X))

    def _rows(self, streams: Streams, rows: range) -> tuple[Any, Floats]:
        X = self._design(streams, rows)
        return X, self._scores(X) + self.noise.draw(streams, rows, X)

    def _has_direct_moments(self, n: int, summaries: Collection[Summary]) -> bool:
        gaussian = not callable(self.noise.sd) and self.noise.df is None
        parts = math.lcm(*(summary.k for summary in summaries))
        # With few rows to spare the cross-products are ill-conditioned, and the rows cost no more.
        enough = n // parts > self._p + 1 and n >= 2 * (self._p + 1)
        # Nearly dependent columns are better fitted from rows, as long as those can be held.
        sound = self._least > DEPENDENT or self._floats(n) > LONG_SAMPLE
        return gaussian and enough and sound and not any(summary.degree for summary in summaries)

    def _draw_moments(self, streams: Streams, n: int, summaries: Collection[Summary]) -> Sample:
        p, count = self._p, math.lcm(*(summary.k for summary in summaries))
        sizes = n // count + (np.arange(count) < n % count)
        rows = streams.bartlett(sizes, p + 1)
        flat = self._correlated(rows.reshape(-1, p + 1))  # x, and then the noise
        flat[:, p] = flat @ np.append(self.coef, self.noise_sd)
        factors, counts, origin = rows[:, :-1], np.tile(sizes, streams.count), np.zeros((len(rows), p + 1))
        origin[:, p] = self.intercept
        moments = Stack(counts.astype(np.float64), origin, rows[:, -1].copy(), factors.mT @ factors)
        parts = MomentBatch(moments, counts, Features(p))
        return MomentSample(
            {
                s: parts if s.k == count else merged(parts, np.tile(np.eye(s.k), count // s.k))
                for s in summaries
            }
        )

    def __repr__(self) -> str:
        return f"Linear({self._describe()}, {self.noise})"


class Logistic(GaussianRows):
    """Classes 0 and 1 with log-odds ``intercept + x @ coef``, and x Gaussian of mean 0.

    A training set that holds only one class is drawn again.

    Parameters
    ----------
    coef : array of shape (p,)
    n : int
        Rows in each training set.
    rho, cov, intercept
        As in :class:`Linear`.
    n_test : int
        Fits are scored on so many fixed rows, whose log-odds are evenly spaced quantiles.

    Examples
    --------
    >>> import fastreg as fr
    >>> X, y = fr.scenarios.Logistic([2.0, -1.0], n=4, intercept=-3.0).sample()
    >>> sorted(set(y.tolist()))
    [0, 1]
    """

    _classes = np.arange(2)

    def __init__(
        self,
        coef: Any,
        n: int,
        rho: float = 0.0,
        *,
        cov: Any = None,
        intercept: float = 0.0,
        n_test: int = 2000,
    ) -> None:
        super().__init__(coef, n, rho, cov, intercept, n_test)

    def test_set(self) -> TestSet:
        """Give the test rows, and the probabilities of the two classes in each."""
        z = self._standard_points(self.n_test)
        if self.signal:
            direction = self._coordinates(self.coef[None])[0] / math.sqrt(self.signal)
            quantiles = special.ndtri((np.arange(len(z)) + 0.5) / len(z))
            z += np.outer(quantiles - z @ direction, direction)
        X = self._correlated(z)
        return TestSet(X, special.expit(np.outer(self._scores(X), [-1, 1])))

    def _rows(self, streams: Streams, rows: range) -> tuple[Any, Floats]:
        X = self._design(streams, rows)
        ones = streams.uniform(Use.NOISE, rows).ravel() < special.expit(self._scores(X))
        return X, ones.astype(np.float64)

    def _data(self, streams: Streams, rows: range) -> Data:
        data, n = super()._data(streams, rows), len(rows)
        X, y = data.raw.reshape(streams.count, n, -1), data.y.reshape(streams.count, n)
        for index in np.flatnonzero(np.ptp(y, axis=1) == 0).tolist():
            for attempt in range(1, _REDRAWS):
                X[index], y[index] = self._rows(streams.one(index), range(attempt * n, (attempt + 1) * n))
                if np.ptp(y[index]):
                    break
            else:
                raise ValueError(
                    f"one class is too rare for samples of {n} rows: raise n, or change intercept"
                )
        return data

    def __repr__(self) -> str:
        return f"Logistic({self._describe()})"


def _square_root(cov: Any, p: int) -> tuple[Floats, float]:
    """Check a covariance. Give L with ``L L' = cov``, and the least eigenvalue of the correlations."""
    matrix = read_numbers("cov", cov).astype(np.float64)
    if matrix.shape != (p, p):
        raise ValueError(f"cov must have shape {(p, p)} to match coef, got {matrix.shape}")
    require_finite("cov", matrix)
    scales = np.sqrt(np.abs(np.diagonal(matrix)))
    divisors = np.where(scales > 0, scales, 1.0)
    correlations = matrix / np.outer(divisors, divisors)  # so that columns on small scales keep their digits
    if not np.allclose(correlations, correlations.T, 0, 1e-6):
        raise ValueError("cov must be symmetric")
    values, vectors = np.linalg.eigh(correlations)
    if values[0] < -1e-7 * max(values[-1], 1):
        raise ValueError("cov must be positive semi-definite")
    values[values < p * np.finfo(float).eps * values[-1]] = 0
    return scales[:, None] * (vectors * np.sqrt(values)) @ vectors.T, values[0]
