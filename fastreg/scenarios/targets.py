"""Test sets: the points at which fits are judged."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from fastreg.design.factor import triangle
from fastreg.design.limits import Floats

_LONG_TEST = 20_000  # rows beyond which linear fits are judged through a triangular factor
_SHOWN = 2000  # rows of such a test set at which results point by point are given
_FACTOR_ROWS = 4096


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


def shortened(test: TestSet) -> TestSet:
    """Replace a long test set by one that gives every linear fit the same error, at a cost in p alone."""
    count, p = test.X.shape
    if count <= max(_LONG_TEST, 4 * p) or test.weights is not None or test.mean.ndim > 1:
        return test
    if sparse.issparse(test.X) and test.X.nnz < p * (p + _SHOWN):
        return test
    X = sparse.csr_array(test.X) if sparse.issparse(test.X) else test.X

    def table(rows: slice) -> Floats:
        part = X[rows].toarray() if sparse.issparse(X) else X[rows]
        return np.column_stack([np.ones(len(part)), part, test.mean[rows]])

    # With R from the QR of [1 X mean], |b + X w - mean| is |R (b, w, -1)|.
    factor, step = np.empty((0, p + 2)), max(_FACTOR_ROWS, 4 * p)
    for start in range(0, count, step):
        factor = triangle(np.vstack([factor, table(slice(start, start + step))]))
    shown, noise = slice(None, None, -(-count // _SHOWN)), test.noise_variance
    points = np.vstack([factor / np.sqrt(count), table(shown)])
    if noise is not None:
        noise = np.concatenate([np.full(p + 2, np.mean(noise)), np.broadcast_to(noise, count)[shown]])
    weights = np.arange(len(points)) < p + 2
    return LinearTestSet(points[:, 1:-1], points[:, -1], noise, weights, level=points[:, 0].copy(), rho=0.0)
