"""What every scenario offers."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastreg.design.data import Data, read_numbers, require_finite
from fastreg.design.features import Coding, Features
from fastreg.design.limits import Floats, Indices, check_count, check_seed, reserve
from fastreg.kernels.runtime.threads import use_threads
from fastreg.progress import Progress
from fastreg.scenarios.samples import MomentSample, RowSample, Sample, Slabs, Summary, take_rows
from fastreg.scenarios.streams import Streams
from fastreg.scenarios.targets import TestSet, shortened

DEPENDENT = 1e-6  # columns whose correlations have a smaller eigenvalue are fitted from rows
LONG_SAMPLE = 2**22  # floats in one sample's rows, beyond which they are drawn in chunks where possible
_CHUNK_SIZE = 2**19  # entries of a long sample drawn at a time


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
        return shortened(self.test_set())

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
