"""Seeded problems. Generated ones shrink in a tiny run. Arrays are cached, so don't write to them."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import expit

from benchmarks.harness import size

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# name: (the arguments of `dense`, or of `sparse` for the last; the last penalty over the first)
LASSO = {
    "100x20": ((100, 20, "ar", 0.5), 1e-4),
    "100000x200": ((100_000, 200, "ar", 0.5), 1e-4),
    "2000x1000": ((2000, 1000, "equal", 0.5), 1e-3),
    "200x20000": ((200, 20_000, "equal", 0.5), 1e-2),
    "1000x10000": ((1000, 10_000, "ar", 0.7), 1e-2),
    "sparse": ((10_000, 50_000, 0.001), 1e-2),
}
WIDE_SETS = {"riboflavin": "riboflavin.csv.gz", "eyedata": "eyedata.csv", "gasoline": "gasoline.csv"}


@lru_cache(2)
def dense(n, p, correlation="ar", rho=0.5, true=20, snr=3.0, seed=0):
    """Give standardised, C-ordered columns with "ar" or "equal" correlation, and y from ``true`` of them."""
    n, p = _shape(n, p)
    rng = np.random.default_rng(seed)
    columns = rng.standard_normal((p, n))
    if correlation == "equal":
        columns = np.sqrt(1 - rho) * columns + np.sqrt(rho) * rng.standard_normal(n)
    else:
        for j in range(1, p):
            columns[j] = rho * columns[j - 1] + np.sqrt(1 - rho**2) * columns[j]
    X = np.ascontiguousarray(_standardised(columns.T))
    return X, _response(X, true, snr, rng)


@lru_cache(2)
def sparse(n, p, density=0.001, true=100, snr=3.0, seed=0):
    """Give a CSC matrix with Gaussian entries, and y from ``true`` of its columns."""
    (n, p), rng = _shape(n, p), np.random.default_rng(seed)
    X = scipy.sparse.random(n, p, size(density, 0.2), "csc", None, rng, rng.standard_normal)
    return X, _response(X, true, snr, rng)


def classes(y, seed=0):
    """Draw labels 0 and 1 whose log-odds are twice the standardised ``y``."""
    return (np.random.default_rng(seed).random(len(y)) < expit(2 * _standardised(y))).astype(np.int64)


def frame(X):
    """Give X as a pandas frame with named columns."""
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])])


@lru_cache(2)
def real(file):
    """Give the standardised columns, and the last column as y, of a file in the outside data folder."""
    if not DATA.is_dir():
        pytest.skip("the outside data isn't in ../shared/data")
    values = pd.read_csv(DATA / file).select_dtypes("number").to_numpy(np.float64)
    return np.ascontiguousarray(_standardised(values[:, :-1])), values[:, -1].copy()


def penalties(X, y, ratio, count=100, l1_ratio=1.0):
    """Give a geometric grid down from the penalty at which the first column enters."""
    largest = np.abs(X.T @ (y - y.mean())).max() / len(y) / l1_ratio
    return np.geomspace(largest, largest * ratio, count)


def lasso(name):
    """Give X, y and 100 penalties for a key of ``LASSO`` or ``WIDE_SETS``."""
    arguments, ratio = LASSO.get(name, ((), 1e-2))
    X, y = real(WIDE_SETS[name]) if name in WIDE_SETS else (sparse if name == "sparse" else dense)(*arguments)
    return X, y, penalties(X, y, ratio)


def _shape(n, p):
    return size((n, p), (min(n, 200), min(p, 12)) if n >= p else (min(n, 40), min(p, 80)))


def _standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def _response(X, true, snr, rng):
    n, p = X.shape
    coef, true = np.zeros(p), min(true, max(p // 2, 1))
    coef[rng.permutation(p)[:true]] = rng.choice([-1, 1], true) * rng.uniform(0.5, 2, true)
    signal = X @ coef
    return signal + signal.std() / np.sqrt(snr) * rng.standard_normal(n)
