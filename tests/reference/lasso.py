"""The elastic net by plain coordinate descent, and its objective."""

import numpy as np


def prepare(X, y, sample_weight=None, fit_intercept=True, standardize=False):
    """Give weights that sum to 1, centred X and y, their means, and the scales that the penalty uses."""
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    weights = weights / weights.sum()
    shifted = X - X[weights.argmax()]
    centred = shifted - weights @ shifted
    scales = np.sqrt(weights @ centred**2) if standardize else np.ones(X.shape[1])
    scales = np.where(scales > 0, scales, 1.0)
    if not fit_intercept:
        return weights, X, y, np.zeros(X.shape[1]), 0.0, scales
    return weights, centred, y - weights @ y, weights @ X, weights @ y, scales


def sweep(X, residual, coef, l1, l2, positive=False):
    """One cyclic pass on ``|residual|^2/2 + sum(l1*|w| + l2*w^2/2)``, in place."""
    for j in range(X.shape[1]):
        square = X[:, j] @ X[:, j]
        pull = X[:, j] @ residual + square * coef[j]
        shrunk = max(pull - l1[j], 0) - (0 if positive else max(-pull - l1[j], 0))
        new = shrunk / (square + l2[j]) if square else 0.0
        residual -= (new - coef[j]) * X[:, j]
        coef[j] = new


def lasso(X, y, alpha, l1_ratio=1.0, penalty_factor=1.0, positive=False, **options):
    """Give (coef, intercept)."""
    weights, X, y, x_mean, y_mean, scales = prepare(X, y, **options)
    X, residual, coef = X * np.sqrt(weights)[:, None], y * np.sqrt(weights), np.zeros(X.shape[1])
    strength = alpha * np.asarray(penalty_factor) * scales
    for _ in range(20_000):
        before = residual.copy()
        sweep(X, residual, coef, strength * l1_ratio, strength * scales * (1 - l1_ratio), positive)
        if np.abs(residual - before).max() <= 1e-14 * np.abs(y).max():
            return coef, y_mean - x_mean @ coef
    raise AssertionError("the reference did not converge")


def violation(X, y, coef, alpha, l1_ratio=1.0, penalty_factor=1.0, positive=False, **options):
    """Give the worst breach of the optimality conditions, relative to ``|x_j| * |y|``."""
    weights, X, y, _, _, scales = prepare(X, y, **options)
    strength = alpha * np.asarray(penalty_factor) * scales
    slope = X.T @ (weights * (y - X @ coef)) - strength * scales * (1 - l1_ratio) * coef
    idle = np.maximum((slope if positive else np.abs(slope)) - strength * l1_ratio, 0)
    breach = np.where(coef != 0, np.abs(slope - strength * l1_ratio * np.sign(coef)), idle)
    size = np.sqrt(weights @ X**2 * (weights @ y**2))
    return np.inf if positive and coef.min() < 0 else (breach / np.where(size > 0, size, 1.0)).max()


def fold_errors(X, y, splits, alphas, sample_weight=None, **options):
    """Give the weighted mean squared error of each penalty on each split, (alphas, splits)."""
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    errors = np.empty((len(alphas), len(splits)))
    for fold, (train, held) in enumerate(splits):
        for index, alpha in enumerate(alphas):
            coef, intercept = lasso(X[train], y[train], alpha, sample_weight=weights[train], **options)
            errors[index, fold] = np.average(
                (y[held] - X[held] @ coef - intercept) ** 2, weights=weights[held]
            )
    return errors
