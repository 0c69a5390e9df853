"""Cross-validation, nested or not, as loops over any ``fit(X, y, weights, value) -> coef, intercept``."""

import numpy as np


def error(model, X, y, weights):
    return np.average((y - X @ model[0] - model[1]) ** 2, weights=weights)


def cross_validated(fit, X, y, weights, values, folds):
    """Give the value with the least mean error over the folds, a label a row, and its fit to all rows."""

    def held_out(value, held):
        return error(fit(X[~held], y[~held], weights[~held], value), X[held], y[held], weights[held])

    errors = [np.mean([held_out(value, folds == fold) for fold in np.unique(folds)]) for value in values]
    best = values[np.argmin(errors)]
    return best, fit(X, y, weights, best)


def nested(fit, X, y, weights, values, outer, inner):
    """Give each outer fold's error and choice, and the predictions. ``inner`` labels training rows."""
    errors, choices, predictions = [], [], np.empty(len(y))
    for fold in np.unique(outer):
        train = outer != fold
        best, model = cross_validated(fit, X[train], y[train], weights[train], values, inner(train))
        predictions[~train] = X[~train] @ model[0] + model[1]
        errors.append(error(model, X[~train], y[~train], weights[~train]))
        choices.append(best)
    return np.array(errors), choices, predictions
