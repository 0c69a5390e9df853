"""Logistic regression and ERM.

A logistic time comes with the excess of the objective over its minimum, the worst along a path. The minimum
is that of a solve to 1e-12, so a contender that did better would show a negative excess. An SGD time comes
with the objective itself.
"""

from functools import cache, partial

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn import linear_model

import fastreg as fr
from benchmarks import problems
from benchmarks.harness import Peer

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)

PROBLEMS = {
    "100x20": partial(problems.dense, 100, 20),
    "5000x100": partial(problems.dense, 5000, 100, "ar", 0.8),
    "100000x200": partial(problems.dense, 100_000, 200),
    "2000x500": partial(problems.dense, 2000, 500, "equal"),
    "200x20000": partial(problems.dense, 200, 20_000, "equal"),
    "1000x10000": partial(problems.dense, 1000, 10_000, "ar", 0.7),
    "riboflavin": partial(problems.real, "riboflavin.csv.gz"),
    "sparse": partial(problems.sparse, 10_000, 50_000, 0.001),
    "sparse-tall": partial(problems.sparse, 100_000, 20_000, 0.002, 5000),
}
LAYOUTS = {"frame": problems.frame, "float32": lambda X: X.astype(np.float32), "csr": lambda X: X.tocsr()}


def load(name):
    """Give X as a caller passes it, X as an array or sparse matrix, and y. A name may end in "/layout"."""
    name, _, layout = name.partition("/")
    X, y = PROBLEMS[name]()
    return LAYOUTS[layout](X) if layout else X, X, problems.classes(y)


def objective(X, y, coefs, intercepts, alphas, l1_ratio, loss=lambda margins: np.logaddexp(0, -margins)):
    coefs = np.atleast_2d(coefs).astype(np.float64)
    margins = (X @ coefs.T + np.ravel(intercepts)) * (2 * y - 1)[:, None]
    penalties = (l1_ratio * np.abs(coefs) + (1 - l1_ratio) * coefs**2 / 2).sum(axis=1)
    return loss(margins).mean(axis=0) + alphas * penalties


@cache
def minima(name, alphas, l1_ratio):
    _, X, y = load(name)
    path = fr.logistic_path(X, y, alphas=alphas, l1_ratio=l1_ratio, tol=1e-12)
    return objective(X, y, path.coefs, path.intercepts, path.alphas, l1_ratio)


def excess(name, coefs, intercepts, alphas, l1_ratio):
    (_, X, y), alphas = load(name), np.ravel(alphas)
    reached = objective(X, y, coefs, intercepts, alphas, l1_ratio)
    return float((reached - minima(name, tuple(alphas), l1_ratio)).max())


def grid(X, y):
    return problems.penalties(X, y, 1e-2 if X.shape[0] < X.shape[1] else 1e-3)


def solvers(X, y, **options):
    names = [*["newton-cholesky"] * (X.shape[1] <= 1000), "newton-cg", "lbfgs"]
    model = partial(linear_model.LogisticRegression, tol=1e-8, max_iter=10_000, **options)
    return {name: partial(model(solver=name).fit, X, y) for name in names}


@pytest.mark.parametrize("name", [*PROBLEMS, "5000x100/frame", "sparse-tall/csr"])
def test_l2(compare, name):
    given, X, y = load(name)
    compare(
        lambda: fr.LogisticRegression(tol=1e-8).fit(given, y),
        solvers(given, y) | {"glum": Peer("glum.logistic", X=X, y=y, alpha=1 / len(y), tol=1e-8)},
        accuracy=lambda fit: excess(name, fit.coef_, fit.intercept_, 1 / len(y), 0),
    )


@pytest.mark.parametrize("name", ["100x20", "5000x100"])
def test_multinomial(compare, name):
    X, response = PROBLEMS[name]()
    y = np.searchsorted(np.quantile(response, [0.2, 0.4, 0.6, 0.8]), response)

    def reached(fit):
        scores = X @ fit.coef_.T + fit.intercept_
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
        return (losses.sum() + np.square(fit.coef_).sum() / 2) / len(y)

    least = reached(fr.LogisticRegression(tol=1e-12).fit(X, y))
    compare(
        lambda: fr.LogisticRegression(tol=1e-8).fit(X, y),
        solvers(X, y),
        accuracy=lambda fit: reached(fit) - least,
    )


@pytest.mark.parametrize(
    "name", ["100x20", "5000x100", "2000x500", "200x20000", "1000x10000", "riboflavin", "sparse"]
)
def test_l1_path(compare, name):
    _, X, y = load(name)
    inputs = {"X": X, "y": y, "alphas": grid(X, y), "family": "binomial"}
    compare(
        lambda: fr.logistic_path(X, y, alphas=inputs["alphas"]),
        {peer: Peer(f"{peer}.path", **inputs) for peer in ("glmnet", "adelie")},
        accuracy=lambda path: excess(name, path.coefs, path.intercepts, inputs["alphas"], 1),
    )


@pytest.mark.parametrize("name", ["100x20", "5000x100", "200x20000", "riboflavin"])
def test_l1_cv(compare, name):
    """The contenders' folds differ, and so may the penalties at which their objectives are taken."""
    _, X, y = load(name)
    inputs = {"X": X, "y": y, "alphas": grid(X, y), "family": "binomial"}
    model = fr.LogisticRegressionCV(
        Cs=1 / (len(y) * inputs["alphas"]), l1_ratios=[1], cv=10, use_legacy_attributes=False
    )

    def reached(fit):
        alpha = 1 / (len(y) * fit.C_) if fit is model else fit.alpha_
        return excess(name, fit.coef_, fit.intercept_, alpha, 1)

    peers = {peer: Peer(f"{peer}.cv", **inputs) for peer in ("glmnet", "adelie")}
    compare(lambda: model.fit(X, y), peers, accuracy=reached, target=4)


@pytest.mark.parametrize("name", ["100x20", "5000x100", "riboflavin"])
def test_l2_cv(compare, name):
    _, X, y = load(name)
    options = {"Cs": np.geomspace(1e-4, 1e2, 10), "scoring": "neg_log_loss", "use_legacy_attributes": False}
    compare(
        lambda: fr.LogisticRegressionCV(shuffle=False, **options).fit(X, y),
        {"scikit-learn": lambda: linear_model.LogisticRegressionCV(**options).fit(X, y)},
        accuracy=lambda fit: excess(name, fit.coef_, fit.intercept_, 1 / (len(y) * fit.C_), 0),
    )


@pytest.mark.parametrize(
    "name",
    [
        "100x20",
        "5000x100",
        "5000x100/frame",
        "100000x200",
        "100000x200/frame",
        "sparse/csr",
        "sparse-tall/csr",
    ],
)
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_sgd(compare, loss, name):
    given, X, y = load(name)
    options, hinge = {"max_iter": 5, "tol": None, "random_state": 0}, loss == "hinge"
    value = {"loss": lambda margins: np.maximum(1 - margins, 0)} if hinge else {}
    compare(
        lambda: fr.ERMClassifier(loss, **options).fit(given, y),
        {
            "scikit-learn": lambda: linear_model.SGDClassifier(loss if hinge else "log_loss", **options).fit(
                given, y
            )
        },
        accuracy=lambda fit: objective(X, y, fit.coef_, fit.intercept_, 1e-4, 0, **value)[0],
    )


@pytest.mark.parametrize("name", ["100x20", "5000x100", "100000x200"])
def test_sgd_regressor(compare, name):
    (X, y), options = PROBLEMS[name](), {"max_iter": 5, "tol": None, "random_state": 0}
    compare(
        lambda: fr.ERMRegressor(**options).fit(X, y),
        {"scikit-learn": lambda: linear_model.SGDRegressor(**options).fit(X, y)},
        accuracy=lambda fit: np.mean(np.square(y - fit.predict(X))) / 2 + 1e-4 * fit.coef_ @ fit.coef_ / 2,
    )


@pytest.mark.parametrize("name", ["100x20", "5000x100/frame", "100000x200", "sparse-tall/csr"])
def test_predict_proba(compare, name):
    given, _, y = load(name)
    ours, theirs = (home.LogisticRegression(tol=1e-2).fit(given, y) for home in (fr, linear_model))
    compare(lambda: ours.predict_proba(given), {"scikit-learn": lambda: theirs.predict_proba(given)})
