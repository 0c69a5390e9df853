"""A loop over training sets of n rows that are already drawn and stacked. Only the fits are timed."""

import adelie as ad
import numpy as np

_OPTIONS = {"n_threads": 1, "progress_bar": False}


def paths(timed, X, y, n, alphas):
    sets = _samples(X, y, n)
    return _last(timed(lambda: [ad.grpnet(*s, lmda_path=alphas, early_exit=False, **_OPTIONS) for s in sets]))


def tuned(timed, X, y, n, alphas, folds):
    """adelie makes its own grid, here of the same length and range."""
    sets, grid = _samples(X, y, n), {"min_ratio": alphas[-1] / alphas[0], "lmda_path_size": len(alphas)}

    def fit(sample):
        return ad.cv_grpnet(*sample, n_folds=folds, seed=0, **grid, **_OPTIONS).fit(*sample, **_OPTIONS)

    return _last(timed(lambda: list(map(fit, sets))))


def _samples(X, y, n):
    return [
        (np.asfortranarray(X[i : i + n]), ad.glm.gaussian(y[i : i + n].copy())) for i in range(0, len(y), n)
    ]


def _last(states):
    coefs = [state.betas[-1].toarray()[0] for state in states]
    return {"coefs": np.array(coefs), "intercepts": np.array([state.intercepts[-1] for state in states])}
