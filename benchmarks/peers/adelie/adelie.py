"""adelie, on one thread and on every core: the faster counts."""

import os
from functools import partial

import adelie as ad
import numpy as np
from scipy import sparse


def path(timed, X, y, alphas, l1_ratio=1.0, family="gaussian"):
    def run(matrix, options):
        return ad.grpnet(matrix, _glm(y, family), lmda_path=alphas, early_exit=False, **options)

    state = timed(*(partial(run, *setting) for setting in _settings(X, l1_ratio)))
    return {"coefs": state.betas.toarray(), "intercepts": state.intercepts}


def cv(timed, X, y, alphas, folds=10, l1_ratio=1.0, family="gaussian"):
    """adelie makes its own grid, here of the same length and range, and refits in a second call."""
    grid = {"min_ratio": alphas[-1] / alphas[0], "lmda_path_size": len(alphas)}

    def run(matrix, options):
        result = ad.cv_grpnet(matrix, _glm(y, family), n_folds=folds, seed=0, **grid, **options)
        return result.fit(matrix, _glm(y, family), **options)

    state = timed(*(partial(run, *setting) for setting in _settings(X, l1_ratio)))
    return {
        "alpha_": state.lmdas[-1],
        "coef_": state.betas[-1].toarray()[0],
        "intercept_": state.intercepts[-1],
    }


def _glm(y, family):
    return getattr(ad.glm, family)(y.astype(np.float64))


def _settings(X, l1_ratio):
    X = X.astype(np.float64) if sparse.issparse(X) else np.asfortranarray(X, np.float64)
    wrap = ad.matrix.sparse if sparse.issparse(X) else ad.matrix.dense
    for threads in sorted({1, os.cpu_count()}):
        options = {"alpha": l1_ratio, "n_threads": threads, "progress_bar": False}
        yield wrap(X, method="naive", n_threads=threads), options
