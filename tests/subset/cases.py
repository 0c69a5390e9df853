"""Small seeded problems of every kind that has broken a subset search."""

import numpy as np

from tests.problems import regression
from tests.reference.subset import Problem

KINDS = (
    "plain",
    "correlated",
    "duplicates",
    "near",
    "powers",
    "exact",
    "quiet",
    "wide",
    "constant",
    "dummies",
)


def draw(kind, seed, largest=9):
    """Give X, y, the arguments of ``subset_path`` and the matching reference problem."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    p = int(rng.integers(max(largest - 4, 4), largest + 1))
    n = int(rng.integers(3, p + 1) if kind == "wide" else rng.integers(p + 3, 60))
    noise = {"exact": 0.0, "quiet": 1e-7}.get(kind, rng.choice([0.3, 3.0]))
    X, y = regression(n, p, 0.99 if kind == "correlated" else 0.5, 3, noise, seed)
    a, b, c, d = rng.permutation(p)[:4]
    if kind == "duplicates":
        X[:, a], X[:, c] = X[:, b], X[:, d] + 2
    elif kind == "near":
        X[:, a] = X[:, b] + 10.0 ** -rng.integers(3, 9) * y * rng.normal(1, 1, n)
    elif kind == "powers":
        x = rng.uniform(0, 10, n)
        X, y = x[:, None] ** np.arange(1, p + 1), np.sin(x) + 0.1 * rng.standard_normal(n)
    elif kind == "constant":
        X[:, a] = 0.1
    elif kind == "dummies":
        X[:, [a, b, c]] = np.eye(3)[np.arange(n) % 3]
        y = y + 3 * X[:, a] - 2 * X[:, b]
    weights = rng.uniform(0.1, 3, n) if seed % 3 == 1 else None
    groups = [[j] for j in range(p)]
    if seed % 4 == 2:
        groups = [
            sorted(part.tolist()) for part in np.split(rng.permutation(p), [3, 5, *range(6, p)]) if len(part)
        ]
    forced = [int(rng.integers(len(groups)))] if seed % 5 in (2, 3) else []
    arguments = {
        "sample_weight": weights,
        "fit_intercept": seed % 7 != 4,
        "column_groups": groups,
        "include": [groups[g][0] for g in forced],
    }
    return X, y, arguments, Problem(X, y, weights, arguments["fit_intercept"], groups, forced)


def subsets_of(path, problem):
    """Give each model's groups, and check that none is split."""
    found = [tuple(g for g, own in enumerate(problem.groups) if flags[own[0]]) for flags in path.subsets]
    assert [problem.columns(subset) for subset in found] == [np.flatnonzero(f).tolist() for f in path.subsets]
    assert [len(subset) for subset in found] == path.sizes.tolist()
    return found


def assert_same_rss(actual, expected, problem):
    np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=1e-21 * problem.total)
