"""Accuracy recomputed from coefficients, in the same way for every solver."""

import numpy as np


def lasso_gap(X, y, alphas, coefs, l1_ratio=1.0):
    """Give the worst duality gap of elastic-net fits with their best intercepts, over the variance of y."""
    n, coefs = len(y), np.atleast_2d(coefs).astype(np.float64).T
    l1, l2 = n * np.atleast_1d(alphas) * l1_ratio, n * np.atleast_1d(alphas) * (1 - l1_ratio)
    residuals = y[:, None] - X @ coefs
    residuals -= residuals.mean(axis=0)
    scale = l1 / np.maximum(np.abs(X.T @ residuals - l2 * coefs).max(axis=0), l1)
    squares = (residuals**2).sum(axis=0) + l2 * (coefs**2).sum(axis=0)
    primal = squares / 2 + l1 * np.abs(coefs).sum(axis=0)
    dual = scale * ((y - y.mean()) @ residuals) - scale**2 * squares / 2
    return float((primal - dual).max() / n / y.var())
