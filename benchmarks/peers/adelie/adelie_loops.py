"""Nested cross-validation and stability selection as loops over adelie, whose best is one thread here."""

import adelie as ad
import numpy as np

_OPTIONS = {"n_threads": 1, "progress_bar": False}


def nested(timed, X, y, alphas, outer, folds=10):
    """adelie makes its own grid, here of the same length and range. ``outer`` gives each row's fold."""
    grid = {"min_ratio": alphas[-1] / alphas[0], "lmda_path_size": len(alphas)}

    def error(train):
        rows = np.asfortranarray(X[train]), ad.glm.gaussian(y[train])
        state = ad.cv_grpnet(*rows, n_folds=folds, seed=0, **grid, **_OPTIONS).fit(*rows, **_OPTIONS)
        return np.mean((X[~train] @ state.betas[-1].toarray()[0] + state.intercepts[-1] - y[~train]) ** 2)

    return {"mean_error": timed(lambda: np.mean([error(outer != fold) for fold in np.unique(outer)]))}


def stability(timed, X, y, alphas, repeats=100):
    def run():
        rng, counts = np.random.default_rng(0), np.zeros((len(alphas), X.shape[1]))
        for _ in range(repeats):
            kept = rng.permutation(len(y))[: len(y) // 2]
            rows = np.asfortranarray(X[kept]), ad.glm.gaussian(y[kept])
            counts[ad.grpnet(*rows, lmda_path=alphas, early_exit=False, **_OPTIONS).betas.nonzero()] += 1
        return counts / repeats

    return {"path_frequency": timed(run)}
