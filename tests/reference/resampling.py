"""Nested cross-validation of the lasso, as plain loops."""

import numpy as np

from tests.reference.lasso import lasso


def fit(X, y, weights, alpha):
    return lasso(X, y, alpha, sample_weight=weights)


def error(model, X, y, weights):
    return np.average((y - X @ model[0] - model[1]) ** 2, weights=weights)


def cross_validated(X, y, weights, alphas, folds):
    """Give the alpha with the least mean error over the folds, a label a row, and its fit to all rows."""

    def held_out(alpha, held):
        return error(fit(X[~held], y[~held], weights[~held], alpha), X[held], y[held], weights[held])

    errors = [np.mean([held_out(alpha, folds == fold) for fold in np.unique(folds)]) for alpha in alphas]
    best = alphas[np.argmin(errors)]
    return best, fit(X, y, weights, best)


def nested(X, y, weights, alphas, outer, inner):
    """Give each outer fold's error and choice, and the predictions. ``inner`` labels training rows."""
    errors, choices, predictions = [], [], np.empty(len(y))
    for fold in np.unique(outer):
        train = outer != fold
        best, model = cross_validated(X[train], y[train], weights[train], alphas, inner(train))
        predictions[~train] = X[~train] @ model[0] + model[1]
        errors.append(error(model, X[~train], y[~train], weights[~train]))
        choices.append(best)
    return np.array(errors), choices, predictions
