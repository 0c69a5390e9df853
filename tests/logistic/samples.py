"""Seeded classification problems."""

import numpy as np


def classification(n, p, classes=2, density=1.0, seed=0):
    """Correlated columns with assorted means and scales, and multinomial labels from five of them."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + 0.5 * rng.standard_normal((n, 1))
    kept = rng.random((n, p)) < density
    scores = (X * kept)[:, :5] @ rng.normal(0, 0.7, (min(p, 5), classes))
    y = (scores + rng.gumbel(size=(n, classes))).argmax(axis=1)
    y[:classes] = np.arange(classes)
    return (X * rng.uniform(0.5, 2, p) + rng.normal(size=p)) * kept, y
