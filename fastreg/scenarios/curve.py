"""``Curve``: a function of one variable, observed with noise."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from fastreg.design.limits import Floats, check_count, check_number
from fastreg.scenarios.base import RowScenario, check_vector
from fastreg.scenarios.noise import Noise, evaluate, function_name
from fastreg.scenarios.streams import Streams, Use
from fastreg.scenarios.targets import TestSet

_NODES = 64  # of one panel of the quadrature
_MOST_PANELS = 32
_SETTLED = 1e-5  # the relative change in the truth's moments at which more panels stop being added


class Curve(RowScenario):
    """``y = truth(x) + noise``, with x uniform between ``low`` and ``high``.

    Parameters
    ----------
    truth : callable
        Any function of x. One that takes an array is much quicker than one that takes a number.
    n : int
        Rows in each training set.
    noise_sd : float, or a function of x
    low, high : float
    noise_df : float, optional
        Makes the noise Student's t with so many degrees of freedom, over 2, scaled to ``noise_sd``.
    n_test : int, optional
        The number of Gauss-Legendre nodes that errors are integrated over, rounded up to a multiple of 64.
        By default it doubles from 64, up to 2048, until the integrals of the truth and the noise settle.
    points : array of shape (t,), optional
        Where results point by point are given. By default they are the nodes.

    Examples
    --------
    >>> import numpy as np
    >>> import fastreg as fr
    >>> s = fr.scenarios.Curve(truth=np.sin, n=30, noise_sd=0.3, low=0.0, high=6.0)
    >>> X, y = s.sample()
    >>> X.shape, y.shape
    ((30, 1), (30,))
    """

    _p = 1

    def __init__(
        self,
        truth: Callable[[Any], Any],
        n: int,
        noise_sd: float | Callable[[Any], Any] = 1.0,
        low: float = 0.0,
        high: float = 1.0,
        *,
        noise_df: float | None = None,
        n_test: int | None = None,
        points: Any = None,
    ) -> None:
        if not callable(truth):
            raise TypeError(f"truth must be a function of x, got {truth!r}")
        self.truth, self.n, self.noise = truth, self._check_size(n), Noise(noise_sd, noise_df)
        self.low = check_number("low", low, -math.inf)
        self.high = check_number("high", high, self.low, strict=True)
        self.points = np.empty(0) if points is None else check_vector("points", np.atleast_1d(points))
        self.n_test = self._settled_nodes() if n_test is None else check_count("n_test", n_test)

    def test_set(self) -> TestSet:
        """Give the quadrature nodes, followed by ``points`` with no weight."""
        return self._quadrature(-(-self.n_test // _NODES), self.points)

    def _rows(self, streams: Streams, rows: range) -> tuple[Any, Floats]:
        x = streams.uniform(Use.DESIGN, rows, self.low, self.high).ravel()
        y = self.noise.draw(streams, rows, x)
        y += evaluate("truth", self.truth, x)
        return x[:, None], y

    def _quadrature(self, panels: int, points: Floats) -> TestSet:
        nodes, weights = _gauss_legendre()
        shares = (np.arange(panels)[:, None] + (nodes + 1) / 2).ravel() / panels
        x = np.concatenate([self.low + (self.high - self.low) * shares, points])
        weights = np.concatenate([np.tile(weights / (2 * panels), panels), np.zeros(len(points))])
        return TestSet(x[:, None], evaluate("truth", self.truth, x), self.noise.spread(x) ** 2, weights)

    def _settled_nodes(self) -> int:
        def integrals(panels: int) -> Floats:
            """Give the sizes of the truth and the noise, and the truth's first Legendre coefficients."""
            test = self._quadrature(panels, np.empty(0))
            centred = test.mean - test.weights @ test.mean
            sizes = np.sqrt([test.weights @ centred**2, np.sum(test.weights * test.noise_variance)])
            unit = 2 * (test.X[:, 0] - self.low) / (self.high - self.low) - 1
            return np.concatenate([sizes, (test.weights * centred) @ legendre.legvander(unit, 7)])

        finest, panels = integrals(_MOST_PANELS), 1
        while (
            np.abs(integrals(panels) - finest).max() > _SETTLED * finest[:2].max() and panels < _MOST_PANELS
        ):
            panels *= 2
        return panels * _NODES

    def __repr__(self) -> str:
        span = f"x in [{self.low:g}, {self.high:g}]"
        return f"Curve({function_name(self.truth)}, n={self.n}, {self.noise}, {span})"


@cache
def _gauss_legendre() -> tuple[Floats, Floats]:
    return legendre.leggauss(_NODES)
