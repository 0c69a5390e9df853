"""The lasso and the elastic net. Accuracy is the worst duality gap over the variance of y."""

import tracemalloc

import numpy as np
import pytest
from sklearn import linear_model

import fastreg as fr
from benchmarks import problems
from benchmarks.accuracy import lasso_gap
from benchmarks.harness import Peer, size

NAMES = [*problems.LASSO, *problems.WIDE_SETS]
# Shapes and layouts that the solver was not tuned on: (arguments of `dense`, last penalty, layout)
UNTUNED = {
    "3000x60-float32": ((3000, 60, "equal", 0.8), 1e-3, lambda X: X.astype(np.float32)),
    "5000x500-frame": ((5000, 500, "ar", 0.9, 50), 1e-3, problems.frame),
    "400x5000-fortran": ((400, 5000, "ar", 0.3, 10, 10.0), 2e-2, np.asfortranarray),
    "100x100000": ((100, 100_000, "equal", 0.2), 1e-2, np.asarray),
}


def peers(job, **inputs):
    names = ["glmnet", "adelie", "scikit_learn", "celer"]
    return {peer.replace("_", "-"): Peer(f"{peer}.{job}", **inputs) for peer in names}


def problem(name):
    """Give X as users pass it, X as a clean array, y and the penalties."""
    if name not in UNTUNED:
        X, y, alphas = problems.lasso(name)
        return X, X, y, alphas
    arguments, ratio, layout = UNTUNED[name]
    X, y = problems.dense(*arguments)
    given = layout(X)
    X = np.asarray(given, np.float64)
    return given, X, y, problems.penalties(X, y, ratio)


@pytest.mark.parametrize("name", [*NAMES, *UNTUNED])
def test_path(compare, name):
    given, X, y, alphas = problem(name)
    compare(
        lambda: fr.lasso_path(given, y, alphas=alphas),
        peers("path", X=X, y=y, alphas=alphas),
        accuracy=lambda path: lasso_gap(X, y, alphas, path.coefs),
        **({"floor": lambda: X.T @ X, "within": 1.6} if name == "100000x200" else {}),
    )


@pytest.mark.parametrize("name", ["2000x1000", "200x20000", "riboflavin"])
def test_elastic_net_path(compare, name):
    X, y, alphas = problems.lasso(name)
    compare(
        lambda: fr.lasso_path(X, y, alphas=2 * alphas, l1_ratio=0.5),
        peers("path", X=X, y=y, alphas=2 * alphas, l1_ratio=0.5),
        accuracy=lambda path: lasso_gap(X, y, 2 * alphas, path.coefs, 0.5),
    )


@pytest.mark.parametrize("name", [*NAMES, "5000x500-frame", "400x5000-fortran"])
def test_cv(compare, name):
    given, X, y, alphas = problem(name)
    compare(
        lambda: fr.LassoCV(alphas=alphas, cv=10).fit(given, y),
        peers("cv", X=X, y=y, alphas=alphas),
        accuracy=lambda model: lasso_gap(X, y, model.alpha_, model.coef_),
        target=15 if name == "100000x200" else 5,
        threads=1.7 if name in ("100000x200", "2000x1000", "200x20000") else None,
    )


@pytest.mark.parametrize("estimator", ["Lasso", "ElasticNet"])
@pytest.mark.parametrize("name", ["100x20", "100000x200", "2000x1000", "200x20000", "1000x10000", "sparse"])
def test_fit(compare, name, estimator):
    X, y, alphas = problems.lasso(name)
    alpha, ratio = (alphas[50], 1.0) if estimator == "Lasso" else (2 * alphas[50], 0.5)
    F = np.asfortranarray(X) if isinstance(X, np.ndarray) else X
    settings = [{}, {"precompute": True}] if name in ("100x20", "100000x200", "2000x1000") else [{}]
    compare(
        lambda: getattr(fr, estimator)(alpha).fit(X, y),
        {
            f"scikit-learn{' (Gram)' * bool(own)}": lambda own=own: getattr(linear_model, estimator)(
                alpha, **own
            ).fit(F, y)
            for own in settings
        },
        accuracy=lambda model: lasso_gap(X, y, alpha, model.coef_, ratio),
    )


@pytest.mark.parametrize(
    ("updates", "name"), [("covariance", "100x20"), ("covariance", "100000x200"), ("residual", "sparse")]
)
def test_coordinate_descent_alone(compare, updates, name):
    X, y, alphas = problems.lasso(name)
    compare(
        lambda: fr.lasso_path(X, y, alphas=alphas, solver="descent", tol=1e-4),
        {"scikit-learn": Peer("scikit_learn.path", X=X, y=y, alphas=alphas)},
        accuracy=lambda path: lasso_gap(X, y, alphas, path.coefs),
        target=None,
    )


@pytest.mark.parametrize("name", ["100x20", "100000x200", "1000x10000", "sparse"])
def test_predict(compare, name):
    X, y, alphas = problems.lasso(name)
    ours, theirs = fr.Lasso(alphas[20]).fit(X, y), linear_model.Lasso(alphas[20]).fit(X, y)
    compare(
        lambda: ours.predict(X), {"scikit-learn": lambda: theirs.predict(X)}, floor=lambda: X @ ours.coef_
    )


@pytest.mark.parametrize("name", ["100000x200", "200x20000", "sparse"])
def test_memory(figure, name):
    X, y, alphas = problems.lasso(name)
    fr.lasso_path(X, y, alphas=alphas[:3])
    tracemalloc.start()
    fr.lasso_path(X, y, alphas=alphas)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    label, floats = ("p x p", X.shape[1] ** 2) if name == "200x20000" else ("dense X", np.prod(X.shape))
    figure(f"peak memory over {label}", peak / (8 * floats), at_most=size(0.25, np.inf))
