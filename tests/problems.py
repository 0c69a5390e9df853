"""Seeded problems, and the published data sets, for tests."""

import json

import numpy as np
import pandas as pd


def regression(n, p, rho=0.5, true=5, noise=1.0, seed=0):
    """Columns with AR(1) correlation and assorted means and scales, and a sparse truth."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    coef = np.zeros(p)
    coef[rng.permutation(p)[:true]] = rng.choice([-1, 1], min(true, p)) * rng.uniform(0.5, 2, min(true, p))
    y = 3 + X @ coef + noise * rng.standard_normal(n)
    return X * rng.uniform(0.5, 2, p) + rng.normal(size=p), y


def published(data_dir):
    return json.loads((data_dir / "published.json").read_text())


def prostate(data_dir):
    """The training and test rows of Elements of Statistical Learning, scaled as in its Table 3.3."""
    frame = pd.read_csv(data_dir / "prostate.csv")
    X = frame[published(data_dir)["esl_table_3_3"]["terms"][1:]]
    X, y, train = (X - X.mean()) / X.std(), frame["lpsa"], frame["train"].isin(["T", "TRUE", True])
    return X[train], y[train], X[~train], y[~train]


def hitters(data_dir):
    """The complete rows, with text columns as they are read."""
    frame = pd.read_csv(data_dir / "hitters.csv").drop(columns="rownames").dropna()
    return frame.drop(columns="Salary"), frame["Salary"]
