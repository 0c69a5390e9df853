"""``FixedDesign`` and ``Bootstrap``: scenarios on a table that the caller gives."""

from collections.abc import Collection
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from fastreg.caching import cached_property
from fastreg.design.batch import MomentBatch
from fastreg.design.data import Data, check_new_rows, check_response, read_matrix, require_finite
from fastreg.design.features import UNPENALISED, Coding, Features
from fastreg.design.limits import Floats, check_numbers
from fastreg.design.rows import RowSets, empty_stack
from fastreg.kernels.draws import resample
from fastreg.scenarios.base import DEPENDENT, LONG_SAMPLE, RowScenario, Scenario, check_vector
from fastreg.scenarios.noise import Noise
from fastreg.scenarios.samples import MomentSample, Resamples, RowSample, Sample, Slabs, Summary
from fastreg.scenarios.streams import Streams, Use
from fastreg.scenarios.targets import TestSet


class FixedDesign(RowScenario):
    """``y = mean + noise`` on the same rows every time. Fits are judged on those rows, with new noise.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, p)
    mean : array of shape (n,)
        The expected response in each row. It need not be linear in X.
    noise_sd : float, array of shape (n,), or a function of X
    noise_df : float, optional
        Makes the noise Student's t with so many degrees of freedom, over 2, scaled to ``noise_sd``.

    Examples
    --------
    >>> import numpy as np
    >>> import fastreg as fr
    >>> X = np.random.default_rng(0).normal(size=(40, 3))
    >>> fr.scenarios.FixedDesign(X, mean=X @ [1.0, 2.0, 0.0], noise_sd=0.5)
    FixedDesign(n=40, 3 columns)
    """

    def __init__(self, X: Any, mean: Any, noise_sd: Any = 1.0, *, noise_df: float | None = None) -> None:
        self.X = _indexable("X", X)
        self._read(UNPENALISED)
        self.n = self._raw.shape[0]
        self.mean, self.noise = check_vector("mean", mean, self.n), Noise(1.0, noise_df)
        spread = check_numbers("noise_sd", noise_sd(self.X) if callable(noise_sd) else noise_sd, 0, 1e150)
        self.noise_sd = (
            np.broadcast_to(spread.ravel(), self.n)
            if spread.size == 1
            else check_vector("noise_sd", spread, self.n)
        )
        self._encoded = False

    def test_set(self) -> TestSet:
        """Give the design and its mean."""
        return TestSet(self._raw if self._encoded else self.X, self.mean, self.noise_sd**2)

    def _read(self, coding: Coding) -> None:
        self._raw, self._columns = _checked(self.X, coding)
        self._p = self._columns.count
        if sparse.issparse(self._raw):  # solvers take one sparse matrix at a time
            self._one_at_a_time, self._chunks = True, False

    def _bind(self, classify: bool | None, coding: Coding | None) -> Scenario:
        super()._bind(classify, coding)
        bound = copy(self)
        bound._encoded = coding is not None
        if coding is not None and self._columns.factors:
            bound._read(coding)
        return bound

    def _check_size(self, n: Any) -> int:
        if super()._check_size(n) != self.n:
            raise ValueError(f"a fixed design has its {self.n} rows, so it can't give samples of {n}")
        return self.n

    def _floats(self, n: int) -> int:
        return self._raw.size + 4 * n

    def _features(self) -> Features:
        return self._columns

    def _responses(self, streams: Streams, rows: range) -> Floats:
        y = streams.noise(rows, self.noise.df)
        y *= self.noise_sd[rows.start : rows.stop]
        y += self.mean[rows.start : rows.stop]
        return y

    def _rows(self, streams: Streams, rows: range) -> tuple[Any, Floats]:
        X = self._raw if len(rows) == self.n else self._raw[rows.start : rows.stop]
        if streams.count > 1 and self._encoded:
            X = np.tile(np.ascontiguousarray(X, np.float64), (streams.count, 1))
        return X, self._responses(streams, rows)

    def _draw(self, streams: Streams, n: int) -> RowSample:
        return Slabs(self._data(streams, range(n)), streams.count, self.X)

    @cached_property
    def _centred(self) -> tuple[Floats, Floats, Floats, Floats]:
        """X less its mean, the mean as a row of X and an offset, and the centred cross-products."""
        origin = self._raw[0].astype(np.float64)
        X = self._raw - origin
        offset = X.mean(axis=0)
        X -= offset
        return X, origin, offset, X.T @ X

    def _has_direct_moments(self, n: int, summaries: Collection[Summary]) -> bool:
        plain = self._chunks and not self._columns.factors and list(summaries) == [Summary()]
        if not plain or n < 2 * (self._p + 1) or self._floats(n) > LONG_SAMPLE:
            return False
        cross = self._centred[3]
        scales = np.sqrt(np.diagonal(cross))
        return bool(scales.all() and np.linalg.eigvalsh(cross / np.outer(scales, scales))[0] > DEPENDENT)

    def _draw_moments(self, streams: Streams, n: int, summaries: Collection[Summary]) -> Sample:
        """Give the moments of the rows that ``_draw`` would give. Those of X are the same every time."""
        (X, origin, offset, cross), y, p = self._centred, self._responses(streams, range(n)), self._p
        stack = empty_stack(len(y), p + 1)
        stack.weight[:], stack.origin[:, :p], stack.offset[:, :p] = n, origin, offset
        stack.origin[:, p] = y[:, 0]
        y -= stack.origin[:, p:]
        stack.offset[:, p] = y.mean(axis=1)
        y -= stack.offset[:, p:]
        stack.cross[:, :p, :p], stack.cross[:, p, p] = cross, np.einsum("ri,ri->r", y, y)
        stack.cross[:, p, :p] = stack.cross[:, :p, p] = y @ X
        return MomentSample({Summary(): MomentBatch(stack, np.full(len(y), n), self._columns)})

    def __repr__(self) -> str:
        return f"FixedDesign(n={self.n}, {self.X.shape[1]} columns)"


class Bootstrap(Scenario):
    """Samples with replacement from real data, for regressors or classifiers.

    The truth is unknown, so bias and noise are reported as one term. A classifier's samples all hold every
    class, and the copies of a row stay in one fold when a model tunes itself.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (rows, p)
    y : array of shape (rows,)
    X_test, y_test : of shapes (t, p) and (t,)
        Other rows, on which fits are judged.
    n : int, optional
        The size of each sample, by default that of X.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> fr.scenarios.Bootstrap(X[:300], y[:300], X[300:], y[300:])
    Bootstrap(n=300 from 300 rows, 10 columns, 142 test rows)
    """

    _data: Data
    _test: TestSet

    def __init__(self, X: Any, y: Any, X_test: Any, y_test: Any, *, n: int | None = None) -> None:
        self.X, self.X_test = _indexable("X", X), _indexable("X_test", X_test)
        self.y, self.y_test = _response("y", y, self.X), _response("y_test", y_test, self.X_test)
        self._p = self.X.shape[1]
        if self.X_test.shape[1] != self._p:
            raise ValueError(f"X has {self._p} columns, but X_test has {self.X_test.shape[1]}")
        self.n = len(self.y) if n is None else self._check_size(n)

    def test_set(self) -> TestSet:
        """Give the test rows and their responses: for labels that aren't numbers, a 0/1 column a class."""
        return self._test if "_test" in vars(self) else self._bind(None, None).test_set()

    def _bind(self, classify: bool | None, coding: Coding | None) -> Scenario:
        classify = self.y.dtype.kind not in "fiub" if classify is None else classify
        if coding is None:
            raw, features, rows = self.X, Features(self._p), self.X_test
        else:
            raw, features = _checked(self.X, coding)
            try:
                rows = check_new_rows(self.X_test, features, "the model")
            except ValueError as error:
                raise ValueError(f"in X_test: {error}") from None
        bound = copy(self)
        bound._data = check_response(raw, features, self.y, None, "classes" if classify else "number", None)
        bound._p, bound._classes = features.count, bound._data.classes
        if bound._classes is None:
            bound._test = TestSet(rows, check_vector("y_test", self.y_test), None)
        else:
            observed = self.y_test[:, None] == bound._classes
            if not observed.any(axis=1).all():
                raise ValueError(
                    f"y_test has the class {self.y_test[observed.any(axis=1).argmin()]}, which y lacks"
                )
            bound._test = TestSet(rows, observed.astype(np.float64), None)
        return bound

    def _floats(self, n: int) -> int:
        return 4 * len(self.y)  # weights on the one table

    def _draw(self, streams: Streams, n: int) -> RowSample:
        data = self._data
        labels = np.empty(0, np.int64) if data.classes is None else data.y[:, 0].astype(np.int64)
        ends = np.concatenate([[0], np.cumsum(np.bincount(labels))])
        room = streams.count * min(n, len(data.y)) + 1
        starts, rows, copies = np.zeros(streams.count + 1, np.int64), np.empty(room, np.int64), np.empty(room)
        counts = np.zeros(len(data.y), np.int64)
        resample(
            streams.keys(Use.DESIGN), n, np.argsort(labels, kind="stable"), ends, counts, starts, rows, copies
        )
        return Resamples(data, RowSets(starts, rows[: starts[-1]], copies[: starts[-1]]), self.X)

    def __repr__(self) -> str:
        rows = f"n={self.n} from {len(self.y)} rows"
        return f"Bootstrap({rows}, {self.X.shape[1]} columns, {len(self.y_test)} test rows)"


def _checked(X: Any, coding: Coding) -> tuple[Any, Features]:
    raw, features = read_matrix(X, coding)
    require_finite("X", raw, features)
    return raw, features


def _indexable(name: str, X: Any) -> Any:
    """Check a table's shape alone: a pipeline may take values that fastreg's own models don't."""
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has masked entries")
    X = X.tocsr() if sparse.issparse(X) else X if hasattr(X, "columns") else np.asarray(X)
    if len(X.shape) != 2 or 0 in X.shape:
        raise ValueError(f"{name} must be a table with at least one row and one column, got shape {X.shape}")
    return X


def _response(name: str, y: Any, X: Any) -> Any:
    values = np.asarray(y)
    if values.shape not in ((X.shape[0],), (X.shape[0], 1)):
        raise ValueError(
            f"{name} must have one value for each of {X.shape[0]} rows, got shape {values.shape}"
        )
    if values.dtype.kind in "fc" or np.ma.is_masked(y):
        check_vector(name, y)
    return values.ravel()
