"""Least squares, ridge, Bayesian and polynomial regression against scikit-learn.

Accuracy is the distance from a reference solution relative to its length, or else the error that a search
reports for its choice.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import fastreg as fr
from benchmarks.harness import size
from tests.problems import regression

pytestmark = pytest.mark.filterwarnings("ignore:the best penalty")
SHAPES = {
    "100 x 10": (100, 10),
    "5000 x 50": (5000, 50),
    "100,000 x 200": (100_000, 200),
    "2000 x 1000": (2000, 1000),
    "200 x 20,000": (200, 20_000),
}
TALL, WIDE = "100,000 x 200", "200 x 20,000"
ALPHAS = np.geomspace(1e-2, 1e5, 100)


def problem(name):
    n, p = SHAPES[name]
    return regression(size(n, min(n, 200 if n > p else 30)), size(p, 10 if n > p else 60), true=20, noise=3)


def distance_from_ridge(X, y, alpha):
    centred = X - X.mean(axis=0)
    if len(X) > X.shape[1]:
        best = linalg.solve(centred.T @ centred + alpha * np.eye(X.shape[1]), centred.T @ y)
    else:
        best = centred.T @ linalg.pinvh(centred @ centred.T + alpha * np.eye(len(X))) @ (y - y.mean())
    return lambda fit: np.linalg.norm(fit.coef_ - best) / np.linalg.norm(best)


def gram(X):
    return lambda: X.T @ X if len(X) > X.shape[1] else X @ X.T


@pytest.mark.parametrize("name", SHAPES)
def test_leave_one_out(compare, name):
    X, y = problem(name)
    modes = {TALL: ["svd"], WIDE: ["eigen"]}.get(name, ["svd", "auto"])
    compare(
        lambda: fr.RidgeCV(ALPHAS).fit(X, y),
        {f"scikit-learn {m}": lambda m=m: linear_model.RidgeCV(ALPHAS, gcv_mode=m).fit(X, y) for m in modes},
        accuracy=lambda fit: -fit.best_score_,
        target=20 if name == TALL else 2,
    )


@pytest.mark.parametrize("name", ["100 x 10", "5000 x 50", TALL, WIDE])
def test_ten_folds(compare, name):
    X, y = problem(name)
    compare(
        lambda: fr.RidgeCV(ALPHAS, cv=10, shuffle=False).fit(X, y),
        {"scikit-learn": lambda: linear_model.RidgeCV(ALPHAS, cv=size(10, 2)).fit(X, y)},
        accuracy=lambda fit: 1 - fit.best_score_,
        target=50,
    )


@pytest.mark.parametrize("name", [*SHAPES, "frame"])
def test_least_squares(compare, name):
    X, y = problem("5000 x 50" if name == "frame" else name)
    given = pd.DataFrame(X).add_prefix("x") if name == "frame" else X
    compare(
        lambda: fr.LinearRegression().fit(given, y),
        {"scikit-learn": lambda: linear_model.LinearRegression().fit(given, y)},
        accuracy=distance_from_ridge(X, y, 0.0),
        target=5 if name in (TALL, "5000 x 50") else 2,
    )


@pytest.mark.parametrize("name", SHAPES)
def test_ridge(compare, name):
    X, y = problem(name)
    compare(
        lambda: fr.Ridge().fit(X, y),
        {"scikit-learn": lambda: linear_model.Ridge().fit(X, y)},
        accuracy=distance_from_ridge(X, y, 1.0),
        floor=gram(X),
    )


@pytest.mark.parametrize("shape", [(10_000, 50_000), (200_000, 5000)], ids=str)
def test_sparse_ridge(compare, shape):
    rng, (n, p) = np.random.default_rng(0), size(shape, (400, 300))
    X = sparse.random_array((n, p), density=size(1e-3, 0.02), format="csr", rng=rng)
    y = X @ rng.normal(size=p) + rng.normal(size=n)

    def gradient(fit):
        return np.linalg.norm(X.T @ (y - X @ fit.coef_ - fit.intercept_) - fit.coef_) / np.linalg.norm(
            X.T @ y
        )

    peers = {
        f"scikit-learn {solver}": lambda solver=solver: linear_model.Ridge(solver=solver, tol=1e-12).fit(X, y)
        for solver in ("sparse_cg", "lsqr")
    }
    compare(lambda: fr.Ridge().fit(X, y), peers, accuracy=gradient)


@pytest.mark.parametrize("name", ["100 x 10", "5000 x 50", WIDE])
def test_path(compare, name):
    X, y = problem(name)
    copies = np.tile(y[:, None], len(ALPHAS))  # a target for each penalty shares one decomposition
    peers = {
        f"scikit-learn {solver}": lambda solver=solver: linear_model.Ridge(ALPHAS, solver=solver).fit(
            X, copies
        )
        for solver in ("svd", "cholesky")
    }
    compare(lambda: fr.ridge_path(X, y, ALPHAS), peers)


@pytest.mark.parametrize("name", ["100 x 10", "5000 x 50", TALL])
def test_evidence(compare, name):
    X, y = problem(name)
    compare(
        lambda: fr.BayesianLinearRegression().fit(X, y),
        {"scikit-learn": lambda: linear_model.BayesianRidge().fit(X, y)},
        target=2 if name == "100 x 10" else 5,
    )


def curve(n, variables=1):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (size(n, 50), variables))
    return X, np.sin(4 * X.sum(axis=1)) + 0.3 * rng.normal(size=len(X))


def pipeline(degree=3):
    return make_pipeline(PolynomialFeatures(degree), linear_model.LinearRegression(tol=1e-14))


@pytest.mark.parametrize("n", [100, 10_000])
def test_choosing_a_degree(compare, n):
    (X, y), degrees = curve(n), list(range(size(16, 3)))
    search = GridSearchCV(
        pipeline(), {"polynomialfeatures__degree": degrees}, cv=KFold(10), scoring="neg_mean_squared_error"
    )
    compare(
        lambda: fr.tune(fr.PolynomialRegression(), X, y, grid={"degree": degrees}, cv=10, shuffle=False),
        {"scikit-learn": lambda: search.fit(X, y)},
        accuracy=lambda found: -found.best_score_ if found is search else found.mean_error.min(),
        target=50,
    )


@pytest.mark.parametrize(("n", "variables", "degree"), [(100, 1, 9), (200_000, 1, 9), (10_000, 8, 3)])
def test_polynomial(compare, n, variables, degree):
    X, y = curve(n, variables)
    compare(
        lambda: fr.PolynomialRegression(degree).fit(X, y),
        {"scikit-learn": lambda: pipeline(degree).fit(X, y)},
        accuracy=lambda fit: np.mean((fit.predict(X) - y) ** 2),
    )


@pytest.mark.parametrize("name", ["100 x 10", TALL])
def test_predict(compare, name):
    X, y = problem(name)
    ours, theirs = (module.Ridge().fit(X[:500], y[:500]) for module in (fr, linear_model))
    compare(
        lambda: ours.predict(X), {"scikit-learn": lambda: theirs.predict(X)}, floor=lambda: X @ ours.coef_
    )


@pytest.mark.parametrize("n", [100, 200_000])
def test_polynomial_predict(compare, n):
    X, y = curve(n)
    ours, theirs = fr.PolynomialRegression(9).fit(X, y), pipeline(9).fit(X, y)
    compare(lambda: ours.predict(X), {"scikit-learn": lambda: theirs.predict(X)})


def test_predictive_deviation(compare):
    X, y = problem("5000 x 50")
    ours, theirs = fr.BayesianLinearRegression().fit(X, y), linear_model.BayesianRidge().fit(X, y)
    compare(lambda: ours.predict(X, True), {"scikit-learn": lambda: theirs.predict(X, True)})
