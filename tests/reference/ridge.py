"""Ridge by the textbook formulas, in plain NumPy and in exact rational arithmetic."""

from fractions import Fraction

import numpy as np


def ridge(X, y, alpha, weights=None, fit_intercept=True, standardize=False, factors=None):
    """Coefficients, intercept and degrees of freedom, by least squares on rows stacked over the penalty."""
    n, p = X.shape
    weights = np.ones(n) if weights is None else weights
    mean = X[weights.argmax()] + np.average(X - X[weights.argmax()], 0, weights)
    scales = np.sqrt(np.average((X - mean) ** 2, 0, weights)) if standardize else np.ones(p)
    penalties = np.where(scales > 0, scales, 1) * np.sqrt(np.ones(p) if factors is None else factors)
    mean, centre = mean * fit_intercept, np.average(y, 0, weights) * fit_intercept
    units, roots = np.where(penalties > 0, penalties, 1), np.sqrt(weights)
    Z = roots[:, None] * (X - mean) / units
    solver = np.linalg.pinv(np.vstack([Z, np.diag(np.sqrt(alpha) * (penalties > 0))]), 1e-13)[:, :n]
    coef = (solver * roots @ (y - centre)).T / units
    return coef, centre - coef @ mean, np.trace(solver @ Z)


def exact_ridge(X, y, alpha, weights=None):
    """The intercept and coefficients of a problem with one solution, correctly rounded."""
    exact = np.vectorize(Fraction, otypes=[object])
    A = exact(np.column_stack([np.ones(len(y)), X, y]))
    M = (A[:, :-1].T * exact(np.ones(len(y)) if weights is None else weights)) @ A
    for j in range(1, len(M)):
        M[j, j] += Fraction(alpha)
    for j in range(len(M)):
        M[j] /= M[j, j]
        for i in range(len(M)):
            if i != j:
                M[i] -= M[i, j] * M[j]
    return M[:, -1].astype(float)


def leave_one_out(X, y, alpha, weights=None, **options):
    """Each row's residual under the fit to all the others."""
    weights, residuals = np.ones(len(y)) if weights is None else weights, []
    for i in np.flatnonzero(weights):
        others = np.arange(len(y)) != i
        coef, intercept, _ = ridge(X[others], y[others], alpha, weights[others], **options)
        residuals.append(y[i] - coef @ X[i] - intercept)
    return np.array(residuals)
