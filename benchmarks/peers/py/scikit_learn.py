"""scikit-learn's paths, at their default tolerance. Its estimators are simpler to time in process."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.linear_model import ElasticNetCV, LogisticRegression, LogisticRegressionCV, enet_path


def path(timed, X, y, alphas, l1_ratio=1.0, family="gaussian"):
    """The Gaussian path function fits no intercept, so the problem is centred first, untimed."""
    if family == "binomial":
        models = timed(lambda: list(_logistic_path(X, y, alphas, l1_ratio)))
        return {"coefs": [coef for coef, _ in models], "intercepts": [intercept for _, intercept in models]}
    means, centred = np.asarray(X.mean(axis=0)).ravel(), y - y.mean()
    options = {"alphas": alphas, "l1_ratio": l1_ratio}
    if sparse.issparse(X):
        options |= {"X_offset": means, "X_scale": np.ones_like(means)}
    else:
        X = np.asfortranarray(X - means)
    coefs = timed(lambda: enet_path(X, centred, **options))[1].T
    return {"coefs": coefs, "intercepts": y.mean() - coefs @ means}


def cv(timed, X, y, alphas, folds=10, l1_ratio=1.0, family="gaussian"):
    if family == "binomial":
        Cs = 1 / (len(y) * alphas)
        model = LogisticRegressionCV(
            Cs=Cs, l1_ratios=[l1_ratio], cv=folds, solver=_solver(l1_ratio), scoring="neg_log_loss", n_jobs=-1
        )
        timed(lambda: model.fit(X, y))
        alpha = 1 / (len(y) * np.ravel(model.C_)[0])
        return {"alpha_": alpha, "coef_": model.coef_[0], "intercept_": model.intercept_[0]}
    X = X if sparse.issparse(X) else np.asfortranarray(X)
    models = [ElasticNetCV(alphas=alphas, l1_ratio=l1_ratio, cv=folds, n_jobs=n_jobs) for n_jobs in (-1, 1)]
    model = timed(*(partial(model.fit, X, y) for model in models))
    return {"alpha_": model.alpha_, "coef_": model.coef_, "intercept_": model.intercept_}


def _solver(l1_ratio):
    return {0: "lbfgs", 1: "liblinear"}.get(l1_ratio, "saga")


def _logistic_path(X, y, alphas, l1_ratio):
    model = LogisticRegression(l1_ratio=l1_ratio, solver=_solver(l1_ratio), warm_start=True)
    for alpha in alphas:
        model.set_params(C=1 / (len(y) * alpha)).fit(X, y)
        yield model.coef_[0].copy(), model.intercept_[0]
