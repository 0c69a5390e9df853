"""What every scenario offers, and the protocol for a user's own generator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from fastreg.design.data import Data, check_data, check_weights, read_matrix, read_numbers, require_finite
from fastreg.design.features import UNPENALISED, Coding, Features
from fastreg.design.limits import (
    Floats,
    Indices,
    check_count,
    check_number,
    check_numbers,
    check_seed,
    reserve,
)
from fastreg.kernels.runtime.threads import use_threads
from fastreg.progress import Progress
from fastreg.scenarios.samples import MomentSample, RowSample, Sample, Slabs, Summary, take_rows
from fastreg.scenarios.streams import Streams, Use

_CHUNK_SIZE = 2**19  # entries of a long sample drawn at a time


@dataclass(frozen=True, eq=False)
class TestSet:
    """The points at which fits are judged, and the truth there.

    Attributes
    ----------
    X : array of shape (t, p)
    mean : array of shape (t,), or (t, classes) for classification
        The expected response at each point, or the probability of each class.
    noise_variance : float or array of shape (t,), or None
        ``None`` says that the truth is unknown, and ``mean`` holds observed responses. Classification
        has no other use for it.
    weights : array of shape (t,), optional
        Each point's weight in the averages. If some are 0, results point by point are given for those
        points alone.
    """

    __test__: ClassVar[bool] = False  # keeps pytest from collecting the class where tests import it

    X: Any
    mean: Any
    noise_variance: Any = 0.0
    weights: Any = None


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearTestSet(TestSet):
    """Points whose weighted sum gives a linear fit's error exactly. The weights don't add up to 1.

    Where there are p more points than X has rows, the first p are the columns of the Cholesky factor of
    ``rho ** |i - j|``, which are never formed.
    """

    level: Floats  # the intercept's weight in each row of X
    rho: float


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


class Scenario(ABC):
    """A distribution of training sets, and the points at which fits are judged."""

    n: int
    _p: int
    _classes: NDArray[Any] | None = None
    _chunks: bool = False  # whether a long sample can be drawn a part at a time
    _one_at_a_time: bool = False  # whether a block can hold only one replicate

    @abstractmethod
    def test_set(self) -> TestSet:
        """Give the points at which fits are judged, and the truth there."""

    def sample(self, replicate: int = 0, random_state: Any = 0, n: int | None = None) -> tuple[Any, Any]:
        """Give X and y of one replicate: the rows that a simulation with this ``random_state`` draws."""
        streams = Streams(check_seed(random_state), check_count("replicate", replicate, 0), 1)
        n = self.n if n is None else self._check_size(n)
        reserve(2.0 * self._floats(n), f"a sample of {n:,} rows")
        with use_threads():
            return self._bind(None, None)._draw(streams, n).rows(0)[:2]

    @abstractmethod
    def _draw(self, streams: Streams, n: int) -> RowSample:
        """Draw the rows of a block of replicates."""

    def _bind(self, classify: bool | None, coding: Coding | None) -> "Scenario":
        """Give the scenario as a model sees it. Other libraries' models read X themselves: no ``coding``."""
        if classify is not None and classify != (self._classes is not None):
            model, response = ("classifier", "numbers") if classify else ("regressor", "classes")
            raise TypeError(f"the model is a {model}, but {type(self).__name__} draws {response}")
        return self

    def _check_size(self, n: Any) -> int:
        """Check a sample size."""
        return check_count("n", n, 1 if self._classes is None else len(self._classes))

    def _floats(self, n: int) -> int:
        """Estimate the floats that a sample of n rows takes."""
        return n * (self._p + 4)

    def _points(self, test: TestSet, shown: Indices) -> Any:
        """Give the rows of a test set at which results point by point are given."""
        return take_rows(test.X, shown)

    def _has_direct_moments(self, n: int, summaries: Collection[Summary]) -> bool:
        """Tell whether these moments can be drawn without drawing rows."""
        return False

    def _draw_moments(self, streams: Streams, n: int, summaries: Collection[Summary]) -> Sample:
        """Draw the moments of a block of replicates, where ``_has_direct_moments``."""
        raise NotImplementedError

    def _draw_in_chunks(self, streams: Streams, n: int, summaries: Collection[Summary]) -> Sample:
        """Give the moments of the rows that ``_draw`` would give one replicate, where ``_chunks``."""
        raise NotImplementedError

    def _linear_test_set(self) -> TestSet:
        """Give a test set that need only serve linear fits."""
        return self.test_set()

    def _irreducible(self, test: TestSet) -> tuple[float, float]:
        """Give the mean variance of the noise, and its standard error."""
        return float(
            np.average(np.broadcast_to(test.noise_variance, len(test.mean)), weights=test.weights)
        ), 0.0

    def _true_coef(self) -> Floats | None:
        """Give the coefficients of a linear truth."""
        return None


class RowScenario(Scenario):
    """A scenario that makes up its rows, or at least their responses."""

    _chunks = True

    @abstractmethod
    def _rows(self, streams: Streams, rows: range) -> tuple[Any, Floats]:
        """Draw some rows of each replicate, one replicate after the other."""

    def _data(self, streams: Streams, rows: range) -> Data:
        X, y = self._rows(streams, rows)
        return Data(X, y.reshape(-1, 1), None, self._features(), classes=self._classes)

    def _features(self) -> Features:
        return Features(self._p)

    def _draw(self, streams: Streams, n: int) -> RowSample:
        return Slabs(self._data(streams, range(n)), streams.count)

    def _draw_in_chunks(self, streams: Streams, n: int, summaries: Collection[Summary]) -> Sample:
        def chunks() -> Iterator[tuple[range, Data]]:
            width = max(summary.width(self._p) for summary in summaries)
            step = max(_CHUNK_SIZE // (width + 8), 4 * width)
            with Progress(n, "rows") as progress:
                for start in range(0, n, step):
                    rows = range(start, min(start + step, n))
                    yield rows, self._data(streams, rows)
                    progress.advance(len(rows))

        return MomentSample.from_chunks(chunks, summaries)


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


class Noise:
    """Noise with mean 0: Gaussian or Student's t, with a standard deviation that may depend on x."""

    def __init__(self, sd: Any, df: Any) -> None:
        self.sd: float | Callable[[Any], Any] = sd if callable(sd) else check_number("noise_sd", sd, 0, 1e150)
        self.df = None if df is None else check_number("noise_df", df, 2, strict=True)

    def spread(self, x: Any) -> Any:
        """Give the standard deviation at each row of x, or the one for all."""
        if not callable(self.sd):
            return self.sd
        return check_numbers("what noise_sd returns", evaluate("noise_sd", self.sd, x))

    def draw(self, streams: Streams, rows: range, x: Any) -> Floats:
        """Draw the noise of some rows of each replicate, one replicate after the other."""
        noise = streams.noise(rows, self.df).ravel()
        noise *= self.spread(x)
        return noise

    def __repr__(self) -> str:
        sd = function_name(self.sd) if callable(self.sd) else f"{self.sd:.4g}"
        return f"noise_sd={sd}" + ("" if self.df is None else f", noise_df={self.df:g}")


def evaluate(name: str, function: Callable[[Any], Any], x: Floats) -> Floats:
    """Give a user's function at each row of x: in one call, unless it takes only one point at a time."""
    frozen = x.view()
    frozen.flags.writeable = False
    try:
        values = np.asarray(function(frozen))
    except (TypeError, ValueError, IndexError):
        values = None
    if values is None or values.size != len(x):
        values = np.array([function(point) for point in (x.tolist() if x.ndim == 1 else x.copy())])
    if values.size != len(x):
        raise ValueError(f"{name} must give one number for each point, got shape {values.shape[1:]}")
    numbers = read_numbers(f"what {name} returns", values).astype(np.float64, copy=False).ravel()
    require_finite(f"what {name} returns", numbers)
    return numbers


def function_name(function: Any) -> str:
    """Name a user's function for a ``repr``."""
    return str(getattr(function, "__name__", type(function).__name__))


def check_vector(name: str, values: Any, length: int | None = None) -> Floats:
    """Copy a non-empty vector of finite numbers."""
    vector = read_numbers(name, values).astype(np.float64)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1 or not len(vector) or len(vector) != (length or len(vector)):
        raise ValueError(
            f"{name} must be a vector of {length or 'one or more'} numbers, got shape {vector.shape}"
        )
    require_finite(name, vector)
    return vector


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
