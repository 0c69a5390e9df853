"""Decompositions from a full table of predictions, (replicates, points)."""

import numpy as np
from sklearn.base import clone


def refit(model, scenario, X_test, n_repeats, random_state=0, n=None):
    """Give each replicate's predictions, and its mean squared training error or error rate."""
    predictions, train = [], []
    for replicate in range(n_repeats):
        X, y = scenario.sample(replicate, random_state, n)
        fitted = clone(model).fit(X, y)
        predictions.append(fitted.predict(X_test))
        own = fitted.predict(X)
        train.append(np.mean(own != y if hasattr(fitted, "classes_") else (own - y) ** 2))
    return np.array(predictions), np.array(train)


def squared(predictions, truth):
    """Give the unbiased estimates of squared bias and variance at each point."""
    variance = predictions.var(axis=0, ddof=1)
    return (predictions.mean(axis=0) - truth) ** 2 - variance / len(predictions), variance


def domingos(predictions, chances):
    """Give Domingos's N, B, V, c1 and c2 at each point, by their definitions. Classes are indices."""
    rows = []
    for votes, chance in zip(predictions.T, chances):
        best, main = chance.argmax(), np.bincount(votes).argmax()
        noise, wrong, departing = 1 - chance[best], votes[votes != best], votes[votes != main]
        lucky = chance[wrong].mean() / noise if len(wrong) and noise else 0.0
        c1 = np.mean(votes == best) - np.mean(votes != best) * lucky
        c2 = 1.0 if main == best else -np.mean(departing == best) if len(departing) else 0.0
        rows.append([noise, main != best, np.mean(votes != main), c1, c2])
    return np.array(rows).T
