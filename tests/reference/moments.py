"""Moments by two passes in extended precision, and the default folds in plain Python."""

import numpy as np


def moments(X, y, weights=None):
    """Give the total weight, means and centred cross-products of ``[X y]``."""
    table = np.column_stack([X, y]).astype(np.longdouble)
    weights = np.ones(len(table)) if weights is None else np.asarray(weights, float)
    first = table[weights.argmax()].copy()  # taken out first, for platforms without extended precision
    table -= first
    mean = weights @ table / weights.sum()
    cross = (table - mean).T @ (weights[:, None] * (table - mean))
    return weights.sum(), (first + mean).astype(float), cross.astype(float)


def assert_moments(found, X, y, weights=None, tolerance=1e-12):
    """Check (weight, mean, cross), with each entry relative to the spreads of its columns."""
    weight, mean, cross = moments(X, y, weights)
    norms = np.sqrt(cross.diagonal())
    np.testing.assert_allclose(found[0], weight, rtol=1e-13)
    assert (abs(found[1] - mean) <= tolerance * norms / np.sqrt(weight) + 4 * np.spacing(abs(mean))).all()
    assert (abs(found[2] - cross) <= tolerance * np.outer(norms, norms)).all()
    np.testing.assert_array_equal(found[2], found[2].T)


def assert_task(stack, task, X, y, weights=None, tolerance=1e-12):
    """Check one task of a stack."""
    found = stack.weight[task], stack.origin[task] + stack.offset[task], stack.cross[task]
    assert_moments(found, X, y, weights, tolerance)


def splitmix(seed, counter):
    bits = (seed + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def fold_labels(n, k, seed=0):
    """Shuffle each run of k rows by the inside-out Fisher-Yates method."""
    key, labels = splitmix(seed, 0), []
    for run in range(-(-n // k)):
        hand = [0] * k
        for i in range(k):
            j = (splitmix(key, run * k + i) >> 32) * (i + 1) >> 32
            hand[i] = hand[j]
            hand[j] = i
        labels += hand
    return np.array(labels[:n])
