"""celer, at the default tolerance of its estimators."""

import numpy as np
from celer import celer_path
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.model_selection import KFold


def path(timed, X, y, alphas, l1_ratio=1.0, family="gaussian"):
    """The path function fits no intercept: a Gaussian problem is centred first, a binomial one has none."""
    if family == "binomial":
        X = X if sparse.issparse(X) else np.asfortranarray(X)
        coefs = timed(lambda: celer_path(X, 2.0 * y - 1, "logreg", alphas=alphas * len(y), tol=1e-4))[1].T
        return {"coefs": coefs, "intercepts": np.zeros(len(alphas))}
    solve = _centred(X, y, l1_ratio)
    coefs, intercepts = timed(lambda: solve(alphas))
    return {"coefs": coefs, "intercepts": intercepts}


def cv(timed, X, y, alphas, folds=10, l1_ratio=1.0):
    """A path a fold, on threads, and a refit. celer 0.7's own ``LassoCV`` fails on scikit-learn 1.9."""

    def errors(train, held):
        coefs, intercepts = _centred(X[train], y[train], l1_ratio)(alphas)
        return np.mean((X[held] @ coefs.T + intercepts - y[held, None]) ** 2, axis=0)

    def run():
        scores = Parallel(-1, prefer="threads")(delayed(errors)(*split) for split in KFold(folds).split(y))
        alpha = alphas[[np.mean(scores, axis=0).argmin()]]
        return alpha, *_centred(X, y, l1_ratio)(alpha)

    return dict(zip(["alpha_", "coef_", "intercept_"], (values[0] for values in timed(run))))


def _centred(X, y, l1_ratio):
    means, options = np.asarray(X.mean(axis=0)).ravel(), {"l1_ratio": l1_ratio, "tol": 1e-4}
    if sparse.issparse(X):
        options |= {"X_offset": means, "X_scale": np.ones_like(means)}
    else:
        X = np.asfortranarray(X - means)

    def solve(alphas):
        coefs = celer_path(X, y - y.mean(), "lasso", alphas=alphas, **options)[1].T
        return coefs, y.mean() - coefs @ means

    return solve
