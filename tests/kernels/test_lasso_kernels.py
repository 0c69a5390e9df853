"""Coordinate descent, Cholesky updates and products, each alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastreg.design.products import as_columns, matmul
from fastreg.kernels import cholesky, conjugate, residual_descent
from fastreg.kernels.active_set import Quadratic
from fastreg.kernels.compressed import Columns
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


def weighted_problem(rng, dense):
    """Give the kernels' columns, sample and work rows, and the centred, weighted X and y."""
    (X, y, l1, l2), weights = problem(rng), rng.random(30)
    means, y, roots = np.average(X, 0, weights), y - np.average(y, 0, weights), np.sqrt(weights)
    S, Z = sparse.csc_array(X), (X - means) * roots[:, None]
    columns = Columns(X.T.ravel(), np.uint32([]), np.arange(9) * 30, 30) if dense else as_columns(S)
    scaled = S.data * roots[S.indices]
    sample = conjugate.Sample(weights, weights.sum(), weights * y, weights * y, np.empty(30), scaled)
    work = np.zeros((conjugate.WORK_ROWS, 9))
    work[[NORMS, L1, L2, conjugate.MEANS]] = np.linalg.norm(Z, axis=0), l1, l2, means
    return columns, sample, work, Z, y * roots


@pytest.mark.parametrize("dense", [False, True])
def test_residual_updates_follow_the_reference_sweep_by_sweep(rng, dense):
    (columns, sample, work, Z, residual), expected = weighted_problem(rng, dense), np.zeros(9)
    for _ in range(3):
        residual_descent.sweep_columns(columns, sample, work, 9, 0.5, False)
        sweep(Z, residual, expected, 0.5 * work[L1], 0.5 * work[L2])
        assert_allclose(work[conjugate.COEF], expected, atol=1e-13)


@pytest.mark.parametrize("swept", [False, True])
@pytest.mark.parametrize("dense", [False, True])
def test_conjugate_gradients_find_the_newton_step(rng, dense, swept):
    (columns, sample, work, Z, y), active = weighted_problem(rng, dense), np.array([0, 2, 3, 5, 8])
    work[L1], work[conjugate.GRADIENT], own = 0, Z.T @ y, Z[:, active]
    conjugate.conjugate_step(columns, sample, work, active, 0.5, False, 1e-26, 50, swept)
    expected = np.linalg.solve(own.T @ own + 0.5 * np.diag(work[L2, active]), own.T @ y)
    assert_allclose(work[conjugate.STEP, :5], expected, atol=1e-12)


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_a_threaded_sparse_product_equals_scipy(rng, index):
    X, vector = (
        sparse.random_array((3000, 1000), density=0.1, format="lil", rng=rng),
        rng.normal(size=(1000, 1)),
    )
    X[[0, 1500, 2999]] = 0
    X = X.tocsr()
    X.indices, X.indptr = index(X.indices), index(X.indptr)
    assert_allclose(matmul(X, vector), X @ vector, atol=1e-12)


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
