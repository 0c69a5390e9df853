"""A user's own generator of training sets."""

from typing import Any, Protocol

import numpy as np

from fastreg.design.data import check_data, check_weights, read_matrix, read_numbers, require_finite
from fastreg.design.features import UNPENALISED, Features
from fastreg.design.limits import Floats, check_numbers
from fastreg.scenarios.base import RowScenario, Scenario, check_vector
from fastreg.scenarios.streams import Streams, Use
from fastreg.scenarios.targets import TestSet


class Generator(Protocol):
    """A user's own scenario: any object with these three members.

    A generator whose rows are independent may also set ``independent_rows = True``. Long samples are then
    drawn by several calls of ``draw``, and never held whole.
    """

    n: int

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Any, Any]:
        """Draw X of shape (n, p) and y of shape (n,), with ``rng`` alone. Classes are 0, 1, 2 and so on."""

    def test_set(self) -> TestSet:
        """Give the points at which fits are judged."""


class Own(RowScenario):
    """A user's generator, whose every draw is checked."""

    def __init__(self, generator: Generator) -> None:
        if isinstance(generator, type) or not all(
            hasattr(generator, name) for name in ("n", "draw", "test_set")
        ):
            raise TypeError(
                "scenario must be an instance of a class in fr.scenarios, or an object with n, "
                f"draw(n, rng) and test_set(), got {generator!r}"
            )
        self.generator, self._chunks = generator, getattr(generator, "independent_rows", False)
        self.test, self.features = _check_test_set(generator.test_set())
        self._p = self.features.count
        self._classes = np.arange(self.test.mean.shape[1]) if self.test.mean.ndim == 2 else None
        self.n = self._check_size(generator.n)

    def test_set(self) -> TestSet:
        return self.test

    def _features(self) -> Features:
        return self.features

    def _rows(self, streams: Streams, rows: range) -> tuple[Any, Floats]:
        X, y = np.empty((streams.count, len(rows), self._p)), np.empty((streams.count, len(rows)))
        for index, key in enumerate(streams.keys(Use.DESIGN).tolist()):
            data = check_data(*self.generator.draw(len(rows), np.random.default_rng([key, rows.start])))
            self.features.require_names(data.features.names, "the test set")
            if data.sparse or data.raw.shape != X.shape[1:]:
                raise ValueError(f"draw must give a dense X of shape {X.shape[1:]}, got {data.raw.shape}")
            X[index], y[index] = data.raw, data.y[:, 0]
        if self._classes is not None and not np.isin(y, self._classes).all():
            raise ValueError(f"draw must give classes among {self._classes.tolist()}")
        return X.reshape(-1, self._p), y


def as_scenario(scenario: Any) -> Scenario:
    """Check a scenario, which may be a user's own."""
    return scenario if isinstance(scenario, Scenario) else Own(scenario)


def _check_test_set(test: Any) -> tuple[TestSet, Features]:
    if not isinstance(test, TestSet):
        raise TypeError(f"test_set() must give a fr.scenarios.TestSet, got {type(test).__name__}")
    X, features = read_matrix(test.X, UNPENALISED)
    if features.factors:
        raise ValueError("a generator's X must hold numbers alone: encode its factors")
    require_finite("the test set's X", X, features)
    count, mean, noise = X.shape[0], read_numbers("the test set's mean", test.mean), test.noise_variance
    if mean.ndim == 2 and mean.shape[1] > 1:
        mean = check_numbers("the test set's class probabilities", mean, 0, 1)
        if len(mean) != count or not np.allclose(mean.sum(axis=1), 1):
            raise ValueError("the test set needs class probabilities that sum to 1 for each of its rows")
    else:
        mean = check_vector("the test set's mean", mean, count)
    if noise is not None:
        noise = check_numbers("noise_variance", noise)
        noise = noise[0] if noise.size == 1 else check_vector("noise_variance", noise, count)
    return TestSet(X, mean, noise, check_weights(test.weights, count)), features
