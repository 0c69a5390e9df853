"""The textbook first-order rules, a batch at a time, on rows in their given order."""

import numpy as np

VALUES = {
    "squared": lambda score, y: (score - y) ** 2 / 2,
    "logistic": lambda score, y: np.logaddexp(0, -(2 * y - 1) * score),
    "hinge": lambda score, y: np.maximum(1 - (2 * y - 1) * score, 0),
    "perceptron": lambda score, y: np.maximum(-(2 * y - 1) * score, 0),
}
SLOPES = {
    "squared": lambda score, y: score - y,
    "logistic": lambda score, y: 1 / (1 + np.exp(-score)) - y,
    "hinge": lambda score, y: -(2 * y - 1) * ((2 * y - 1) * score <= 1),
    "perceptron": lambda score, y: -(2 * y - 1) * ((2 * y - 1) * score <= 0),
}
DIVISORS = {"constant": lambda e: 1, "inverse_sqrt": lambda e: np.sqrt(1 + e), "inverse": lambda e: 1 + e}


def objective(X, y, coef, intercept, loss, alpha, l1_ratio=0.0, weights=None, factors=1.0):
    coef = np.ravel(coef)
    penalty = alpha * np.sum(factors * (l1_ratio * np.abs(coef) + (1 - l1_ratio) * coef**2 / 2))
    return np.average(VALUES[loss](X @ coef + intercept, y), weights=weights) + penalty


def epochs(
    X, y, loss, solver, count, step_size, alpha=0.0, l1_ratio=0.0, batch_size=None, momentum=0.0,
    schedule="constant", weights=None, penalty_factor=1.0, fit_intercept=True,
):  # fmt: skip
    """List the coefficients, intercept last, at the start and after each epoch."""
    n, p = X.shape
    Z, weights = (
        np.column_stack([X, np.full(n, fit_intercept)]),
        np.ones(n) if weights is None else weights / weights.mean(),
    )
    penalty = alpha * np.r_[np.ones(p) * penalty_factor, 0]
    l1, l2, size = (
        l1_ratio * penalty,
        (1 - l1_ratio) * penalty,
        batch_size or {"gd": n, "sgd": 1}.get(solver, 32),
    )
    batches = [slice(start, start + size) for start in range(0, n, size)]
    w, move, mean, square = np.zeros((4, p + 1))
    found = [w]
    for t in range(count * len(batches)):
        rows, step = batches[t % len(batches)], step_size / DIVISORS[schedule](t / len(batches))
        gradient = (weights[rows] * SLOPES[loss](Z[rows] @ w, y[rows])) @ Z[rows] / len(Z[rows])
        gradient = gradient + l2 * w * (solver != "adamw")
        if solver.startswith("adam"):
            mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
            lengths = step / (np.sqrt(square / (1 - 0.999 ** (t + 1))) + 1e-8)
            new = w - step * l2 * w * (solver == "adamw") - lengths * mean / (1 - 0.9 ** (t + 1))
        else:
            lengths, new = step, w - step * gradient + momentum * move
        new = np.sign(new) * np.maximum(np.abs(new) - lengths * l1, 0)
        w, move = new, new - w
        if (t + 1) % len(batches) == 0:
            found.append(w)
    return found
