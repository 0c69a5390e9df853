"""The route for sparse problems with too many columns for a Hessian."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import fastreg as fr
from fastreg.solvers.logistic import problem
from fastreg.solvers.logistic import sparse as route
from tests.logistic.samples import classification
from tests.reference.logistic import violation


@pytest.fixture
def outcomes(monkeypatch):
    """Send small problems down the route, and list whether it solved each."""
    found = []

    def solve(*arguments):
        solved = route.solve_without_hessian(*arguments)
        found.append(solved is not None)
        return solved

    monkeypatch.setattr(problem, "HESSIAN_LIMIT", 10)
    monkeypatch.setattr(problem, "solve_without_hessian", solve)
    return found


def worst(X, y, path, l1_ratio, **options):
    models = zip(path.coefs, path.intercepts, path.alphas)
    return max(violation(X, y, *model, l1_ratio, **options) for model in models)


@pytest.mark.parametrize("seed", range(24))
def test_any_options_are_optimal(backend, outcomes, seed):
    rng, l1_ratio = np.random.default_rng(seed), [0, 0.3, 1][seed % 3]
    n, p = (300, 40) if l1_ratio and seed % 2 else (80, 200)
    X, y = classification(n, p, density=rng.choice([0.05, 0.3]), seed=seed)
    X *= 10.0 ** rng.integers(-1, 2, p)
    X[:, 5], X[:, 7], X[:, 8] = 0.0, X[:, 0], 1e4 + rng.standard_normal(n)
    weights, factors = rng.integers(0, 4, n) + (np.arange(n) < 4), rng.uniform(0.5, 2, p)
    flags = {"standardize": bool(rng.integers(2)), "fit_intercept": bool(rng.integers(4))}
    X[:, 6] = 3.0 * flags["fit_intercept"]
    options = {"l1_ratio": l1_ratio, "sample_weight": weights, "penalty_factor": factors, **flags}
    path = fr.logistic_path(sparse.csr_array(X), y, alphas=7, eps=0.01, **options)
    assert outcomes == [True]
    assert path.gaps.max() <= 1e-8
    assert worst(X, y, path, l1_ratio, weights=weights, factors=factors, **flags) < 2e-8


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_one_small_penalty_is_reached_from_nothing(backend, outcomes, l1_ratio):
    X, y = classification(100, 300, density=0.1)
    path = fr.logistic_path(sparse.csc_array(X), y, alphas=[1e-5], l1_ratio=l1_ratio)
    assert outcomes == [True]
    assert worst(X, y, path, l1_ratio) < 2e-8


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_folds_equal_those_of_dense_data(backend, outcomes, l1_ratio):
    X, y = classification(120, 150, density=0.1)
    model = fr.LogisticRegression(l1_ratio=l1_ratio)
    found, dense = (
        fr.tune(model, given, y, grid={"C": [0.1, 1, 3]}, cv=12) for given in (sparse.csc_array(X), X)
    )
    assert outcomes and all(outcomes)
    assert_allclose(found.mean_error, dense.mean_error, rtol=1e-6)


def test_the_bits_do_not_depend_on_the_threads(backend, outcomes):
    X, y = classification(200, 300, density=0.1)
    one, two = (fr.logistic_path(sparse.csc_array(X), y, alphas=9, n_jobs=jobs) for jobs in (1, 2))
    assert outcomes == [True, True]
    assert_array_equal(one.coefs, two.coefs)


def test_a_solve_goes_on_where_its_budget_ended(backend, outcomes, monkeypatch):
    monkeypatch.setattr("fastreg.solvers.lanes._WORK", 1)
    X, y = classification(200, 300, density=0.1)
    assert worst(X, y, fr.logistic_path(sparse.csc_array(X), y, alphas=9), 1) < 2e-8
    assert outcomes == [True]


def test_a_slow_problem_is_handed_to_the_general_solver(outcomes, monkeypatch):
    monkeypatch.setattr(route, "_PATIENCE", 1)
    X, y = classification(100, 300, density=0.1)
    assert worst(X, y, fr.logistic_path(sparse.csc_array(X), y, alphas=5), 1) < 2e-8
    assert outcomes == [False]


@pytest.mark.parametrize("max_iter", [0, 1])
def test_stopping_short_says_so(outcomes, max_iter):
    X, y = classification(100, 300, density=0.1)
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        fr.logistic_path(sparse.csc_array(X), y, alphas=5, max_iter=max_iter)
    assert outcomes == [False]
