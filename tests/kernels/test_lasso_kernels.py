"""Coordinate descent, Cholesky updates and products, each alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastreg.design.products import matmul
from fastreg.kernels import cholesky, residual_descent
from fastreg.kernels.active_set import Quadratic
from fastreg.kernels.descent import sweep_gram
from fastreg.kernels.lasso import L1, L2, NORMS
from tests.reference.lasso import sweep

pytestmark = pytest.mark.usefixtures("backend")


def problem(rng):
    X = rng.normal(size=(30, 9)) * (rng.random((30, 9)) < 0.5)
    X[:, 4] = 0
    return X, rng.normal(size=30), rng.random(9) * 4, rng.random(9)


@pytest.mark.parametrize("positive", [False, True])
def test_covariance_updates_follow_the_reference_sweep_by_sweep(rng, positive):
    X, y, l1, l2 = problem(rng)
    q = Quadratic(X.T @ X, X.T @ y, np.linalg.norm(X, axis=0), l1, l2, y @ y, positive)
    coef, gradient, expected, residual = np.zeros(9), X.T @ y, np.zeros(9), y.copy()
    for _ in range(3):
        sweep_gram(q, 0.5, np.arange(9), coef, gradient)
        sweep(X, residual, expected, 0.5 * l1, 0.5 * l2, positive)
        assert_allclose([coef, gradient], [expected, X.T @ residual], atol=1e-13)


@pytest.mark.parametrize("dense", [False, True])
def test_residual_updates_follow_the_reference_sweep_by_sweep(rng, dense):
    (X, y, l1, l2), weights = problem(rng), rng.random(30)
    means, y = np.average(X, 0, weights), y - np.average(y, 0, weights)
    Z, residual, expected = (X - means) * np.sqrt(weights)[:, None], y * np.sqrt(weights), np.zeros(9)
    S = sparse.csc_array(X)
    stored = (X.T.ravel(), [], np.arange(9) * 30) if dense else (S.data, S.indices, S.indptr)
    columns = residual_descent.Columns(stored[0], np.uint32(stored[1]), np.int64(stored[2]), 30)
    sample = residual_descent.Sample(weights, weights.sum(), weights * y, weights * y, np.empty(30))
    work = np.zeros((residual_descent.WORK_ROWS, 9))
    work[[NORMS, L1, L2, residual_descent.MEANS]] = np.linalg.norm(Z, axis=0), l1, l2, means
    for _ in range(3):
        residual_descent.sweep_columns(columns, sample, work, 9, 0.5, False)
        sweep(Z, residual, expected, 0.5 * l1, 0.5 * l2)
        assert_allclose(work[residual_descent.COEF], expected, atol=1e-13)


@pytest.mark.parametrize("k", [1, 2, 7, 50])
def test_a_factor_solves_its_system_after_losing_a_column(rng, k):
    X, b = rng.normal(size=(80, k + 1)), rng.normal(size=k + 1)
    for column in {0, k // 2, k}:
        R, z, kept = np.linalg.cholesky(X.T @ X).T.copy(), b.copy(), np.arange(k + 1) != column
        cholesky.forward(R, z)
        cholesky.delete_column(R, column, z, np.empty(k + 1))
        cholesky.backward(R, z[:k])
        assert_allclose(z[:k], np.linalg.solve(X[:, kept].T @ X[:, kept], b[kept]), atol=1e-12)


@pytest.mark.parametrize("width", [1, 5, 300])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32, lambda X: X[::-1]])
def test_threaded_products_equal_numpy(rng, width, layout):
    left, right = layout(rng.normal(size=(4100, 260))), rng.normal(size=(width, 260)).T
    assert_allclose(matmul(left, right), left.astype(float) @ right, atol=1e-11)
