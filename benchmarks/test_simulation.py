"""Simulation. The figure in brackets is a test error, or a variance, which all contenders estimate."""

import tracemalloc
from time import perf_counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial import legendre
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone

import fastreg as fr
from benchmarks.harness import Peer, size
from fastreg.scenarios import Bootstrap, Curve, FixedDesign, Linear, Logistic
from tests.large.clusters import local_client

SINE = Curve(np.sin, 30, noise_sd=0.3, low=0.0, high=6.0)
SHAPES = {"100 x 20": (100, 20, 1e-4), "500 x 100": (500, 100, 1e-4), "50 x 500": (50, 500, 1e-2)}


def sparse_truth(n, p, **options):
    return Linear((np.arange(p) % (p // 5) == 0) * 1.0, n, rho=0.5, snr=2, **options)


def best_time(call, repeats=3):
    times = []
    for _ in range(size(repeats, 1)):
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return min(times)


def loop(model, scenario, count, n=None):
    """What users write today: draw, fit and predict, one replicate at a time."""
    test = scenario.test_set()
    predictions = np.array([clone(model).fit(*scenario.sample(i, n=n)).predict(test.X) for i in range(count)])
    if test.mean.ndim == 2:
        return SimpleNamespace(test_error=[1 - test.mean[np.arange(len(test.mean)), predictions].mean()])
    errors = (predictions - test.mean) ** 2 + (0 if test.noise_variance is None else test.noise_variance)
    return SimpleNamespace(test_error=[np.average(errors.mean(axis=0), weights=test.weights)])


def last_error(result):
    return result.test_error[-1]


@pytest.mark.parametrize(("n", "p"), [(100, 5), (2000, 30)])
def test_bootstrap_ridge(compare, n, p):
    rng, rounds = np.random.default_rng(0), size(1000, 10)
    X = rng.uniform(-1, 1, (2 * n, 1)) ** np.arange(1, 6) if p == 5 else rng.normal(size=(2 * n, p))
    y = np.sin(3 * X[:, 0]) + 0.3 * rng.normal(size=2 * n)
    data = {"X": X[:n], "y": y[:n], "X_test": X[n:], "y_test": y[n:]}
    compare(
        lambda: fr.bias_variance(fr.Ridge(0.1), Bootstrap(**data), n_repeats=rounds),
        {"mlxtend": Peer("mlxtend.ridge", **data, alpha=0.1, rounds=rounds)},
        accuracy=lambda result: result.variance[0],
        target=100 if p == 5 else 2,
    )


def batched_polynomials(count, degree=9):
    """One QR of a Legendre basis a replicate serves every degree, scored by Gauss-Legendre quadrature."""
    rng, (nodes, weights) = np.random.default_rng(0), legendre.leggauss(64)
    x = rng.uniform(-1, 1, (count, SINE.n))
    y = np.sin(3 + 3 * x) + 0.3 * rng.standard_normal(x.shape)
    R = np.linalg.qr(np.concatenate([legendre.legvander(x, degree), y[..., None]], axis=2), mode="r")
    coefs = np.cumsum(np.linalg.inv(R[:, :-1, :-1]) * R[:, None, :-1, -1], axis=2).mT
    # In an orthonormal basis the decomposition needs only the coefficients.
    norms = 1 / np.sqrt(2 * np.arange(degree + 1) + 1)
    truth = np.sin(3 + 3 * nodes)
    projection = (truth * weights / 2) @ legendre.legvander(nodes, degree) / norms
    coefs, beyond = coefs * norms, truth**2 @ weights / 2 - projection @ projection
    bias2 = np.sum((coefs.mean(axis=0) - projection) ** 2, axis=1) + beyond
    return SimpleNamespace(bias2=bias2, variance=coefs.var(axis=0, ddof=1).sum(axis=1))


def test_polynomial_degrees(compare):
    count = size(10_000, 50)
    compare(
        lambda: fr.bias_variance(fr.PolynomialRegression(), SINE, {"degree": range(10)}, n_repeats=count),
        {"batched NumPy": lambda: batched_polynomials(count)},
        accuracy=lambda result: result.variance[3],
        target=5,
    )


def lasso_study(shape, count):
    """Give a scenario, its penalties, its samples for the peers, and the test error of a peer's models."""
    n, p, ratio = size(SHAPES[shape], (30, 10, 1e-2))
    scenario = sparse_truth(n, p)
    X, y = map(np.concatenate, zip(*(scenario.sample(i) for i in range(count))))
    alphas = np.abs(X[:n].T @ y[:n]).max() / n * np.geomspace(1, ratio, 100)
    cov = 0.5 ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))

    def error(result):
        if hasattr(result, "test_error"):
            return result.test_error[-1]
        misses = result.coefs - scenario.coef
        return np.mean(np.sum(misses @ cov * misses, axis=1) + result.intercepts**2) + scenario.noise_sd**2

    return scenario, alphas, {"X": X, "y": y, "n": n, "alphas": alphas}, error


@pytest.mark.parametrize("shape", SHAPES)
def test_lasso_paths(compare, shape):
    count = size(1000 if shape == "100 x 20" else 400, 5)
    scenario, alphas, data, error = lasso_study(shape, count)
    compare(
        lambda: fr.bias_variance(fr.Lasso(), scenario, {"alpha": alphas}, n_repeats=count),
        {name: Peer(f"{name}_replicates.paths", **data) for name in ("glmnet", "adelie")},
        accuracy=error,
        target=20,
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_tuned_lasso(compare, shape):
    count = size(100 if shape == "100 x 20" else 33, 3)
    scenario, alphas, data, error = lasso_study(shape, count)
    compare(
        lambda: fr.bias_variance(fr.LassoCV(alphas=alphas, cv=10), scenario, n_repeats=count),
        {name: Peer(f"{name}_replicates.tuned", **data, folds=10) for name in ("glmnet", "adelie")},
        accuracy=error,
        target=20,
    )


def test_a_billion_rows(compare):
    def run(n):
        return fr.bias_variance(fr.LassoCV(), sparse_truth(n, 20), n_repeats=size(200, 3))

    compare(lambda: run(10**9), floor=lambda: run(1000), within=1.1, target=None)


@pytest.mark.parametrize(
    "case", ["heavy tails, tuned lasso", "curve, polynomials", "fixed design", "bootstrap"]
)
def test_ten_million_rows(figure, backend, case):
    X = np.random.default_rng(0).normal(size=(size(10**7, 1000), 3)) if "," not in case else None

    def run(n):
        if X is not None:
            y = X[:n].sum(axis=1)
            scenario = (
                FixedDesign(X[:n], y) if case == "fixed design" else Bootstrap(X[:n], y, X[:50], y[:50])
            )
            return fr.bias_variance(fr.Ridge(), scenario, n_repeats=3)
        if case.startswith("curve"):
            scenario = Curve(np.sin, n, noise_sd=0.3, high=6.0)
            return fr.bias_variance(fr.PolynomialRegression(), scenario, {"degree": range(10)}, n_repeats=3)
        return fr.bias_variance(fr.LassoCV(), sparse_truth(n, 10, noise_df=5), n_repeats=3)

    n = size(10**7, 1000)
    figure("time at 10x the rows", best_time(lambda: run(n), 1) / best_time(lambda: run(n // 10)), at_most=11)
    tracemalloc.start()
    run(n)
    figure("peak memory", tracemalloc.get_traced_memory()[1] / 1e6, at_most=1000, unit=" MB")
    tracemalloc.stop()


@pytest.mark.parametrize("case", ["polynomials", "lasso paths", "tuned lasso"])
def test_two_threads(compare, case):
    model, scenario, grid, count = {
        "polynomials": (fr.PolynomialRegression(), SINE, {"degree": range(10)}, 200_000),
        "lasso paths": (fr.Lasso(), sparse_truth(100, 20), {"alpha": 100}, 10_000),
        "tuned lasso": (fr.LassoCV(), sparse_truth(100, 20), None, 2000),
    }[case]
    compare(
        lambda: fr.bias_variance(model, scenario, grid, n_repeats=size(count, 5)), target=None, threads=1.8
    )


def test_two_worker_processes(figure):
    def run(client):
        count = size(8000, 5)
        return fr.bias_variance(fr.LassoCV(), sparse_truth(100, 20), n_repeats=count, executor=client)

    times = []
    for workers in size([1, 2], [1]):
        with local_client(workers) as client:
            client.run(
                lambda: fr.bias_variance(fr.LassoCV(), Linear(np.ones(20), 100), n_repeats=2).n_repeats
            )
            times.append(best_time(lambda: run(client), 1))
    figure("two against one", times[0] / times[-1], at_least=1.7)


def test_double_descent(compare):
    scenario, sizes, count = sparse_truth(100, 20, n_test=40), [5, 15, 21, 30, 100], size(200, 3)
    compare(
        lambda: fr.learning_curve(fr.LinearRegression(), scenario, sizes, n_repeats=count),
        {
            "scikit-learn": lambda: [
                loop(linear_model.LinearRegression(), scenario, count, n) for n in sizes
            ][-1]
        },
        accuracy=last_error,
    )


def test_comparison(compare):
    scenario, count = sparse_truth(200, 20, n_test=40), size(30, 3)
    peers = linear_model.RidgeCV(), linear_model.LassoCV()
    compare(
        lambda: fr.compare({"ridge": fr.RidgeCV(), "lasso": fr.LassoCV()}, scenario, n_repeats=count),
        {"scikit-learn": lambda: [loop(model, scenario, count) for model in peers][-1]},
        accuracy=last_error,
    )


def test_classifier(compare):
    scenario, count = Logistic(np.linspace(1, 0, 10), 200), size(300, 3)
    compare(
        lambda: fr.bias_variance(fr.LogisticRegression(), scenario, n_repeats=count),
        {"scikit-learn": lambda: loop(linear_model.LogisticRegression(), scenario, count)},
        accuracy=last_error,
    )


@pytest.mark.parametrize("form", ["fixed design", "frame", "sparse"])
def test_tables(compare, form):
    rng, count, (n, p) = np.random.default_rng(0), size(100, 3), size((4000, 100), (100, 5))
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < (0.05 if form == "sparse" else 1))
    y = X[:, :5].sum(axis=1) + rng.normal(size=n)
    X = {"frame": pd.DataFrame, "sparse": sparse.csr_array}.get(form, np.asarray)(X)
    scenario = (
        FixedDesign(X, y)
        if form == "fixed design"
        else Bootstrap(X[: -n // 4], y[: -n // 4], X[-n // 4 :], y[-n // 4 :])
    )
    compare(
        lambda: fr.bias_variance(fr.Ridge(), scenario, n_repeats=count),
        {"scikit-learn": lambda: loop(linear_model.Ridge(), scenario, count)},
        accuracy=last_error,
    )
