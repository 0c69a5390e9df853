"""Logistic regression in plain NumPy: its objective, its optimality conditions and a dense Newton solver."""

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax


def _pieces(X, y, coef, intercept, weights):
    """Give dense X, the weights, and each row's loss and slopes. y holds class indices."""
    X = X.toarray() if sparse.issparse(X) else np.asarray(X, float)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    scores = X @ np.atleast_2d(coef).T + intercept
    outputs = scores.shape[1]
    scores = np.hstack([0 * scores, scores]) if outputs == 1 else scores
    truth = np.eye(scores.shape[1])[np.asarray(y, int)]
    losses = logsumexp(scores, axis=1) - (scores * truth).sum(axis=1)
    return X, weights / weights.sum(), losses, (softmax(scores, axis=1) - truth)[:, -outputs:]


def objective(X, y, coef, intercept, alpha=0.0, l1_ratio=0.0, weights=None):
    _, weights, losses, _ = _pieces(X, y, coef, intercept, weights)
    return weights @ losses + alpha * np.sum(l1_ratio * np.abs(coef) + (1 - l1_ratio) * np.square(coef) / 2)


def violation(
    X, y, coef, intercept, alpha, l1_ratio, weights=None, factors=1.0, standardize=False, fit_intercept=True
):
    """Give the largest entry of the least subgradient on standardised columns: 0 at the minimum alone."""
    X, weights, _, slopes = _pieces(X, y, coef, intercept, weights)
    coef, centred = np.atleast_2d(coef), X - weights @ X
    sd = np.sqrt(weights @ centred**2)
    X, units = centred if fit_intercept else X, np.where(sd > 0, sd, 1) if standardize else 1.0
    l1, l2 = alpha * l1_ratio * factors * units, alpha * (1 - l1_ratio) * factors * units**2
    gradient = (slopes.T * weights) @ X + l2 * coef
    least = np.where(coef != 0, gradient + l1 * np.sign(coef), np.maximum(np.abs(gradient) - l1, 0))
    scales = np.sqrt(weights @ X**2)
    return max(
        np.abs(least / np.where(scales > 1e-14, scales, 1)).max(),
        np.abs(weights @ slopes).max() * fit_intercept,
    )


def newton_steps(X, y, alpha, steps):
    """List the coefficients, intercept last, after each full Newton step from zero on two classes."""
    Z, found = np.column_stack([X, np.ones(len(y))]), [np.zeros(X.shape[1] + 1)]
    ridge = np.diag(np.r_[np.full(X.shape[1], alpha), 0])
    for _ in range(steps):
        w = found[-1]
        chance = 1 / (1 + np.exp(-Z @ w))
        hessian = (Z.T * chance * (1 - chance)) @ Z / len(y) + ridge
        found.append(w - np.linalg.solve(hessian, Z.T @ (chance - y) / len(y) + ridge @ w))
    return found[1:]
