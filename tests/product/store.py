"""Write this release's file of pickles, which all later releases must open: python -m tests.product.store"""

import pickle
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone

import fastreg as fr
from tests.product.catalogue import ESTIMATORS, sample

FOLDER = Path(__file__).parent / "stored"


def frame(X):
    """Name the columns and add a factor. The files hold arrays, as pandas may not open old frames."""
    return pd.DataFrame(X, columns=["a", "b"]).assign(kind=np.resize(["u", "v", "w"], len(X)))


def build():
    """Give the data, and an object of every public kind made from it."""
    X, y = sample(fr.Ridge(), n=48, p=2)
    table, labels = frame(X), np.where(y > 0.75, "yes", "no")
    estimators = {
        name: clone(model).fit(table, labels if hasattr(model, "decision_function") else y)
        for name, model in ESTIMATORS.items()
    }
    paths = {
        "lasso_path": fr.lasso_path(table, y, alphas=4),
        "ridge_path": fr.ridge_path(table, y, alphas=4),
        "subset_path": fr.subset_path(table, y, n_best=2),
        "logistic_path": fr.logistic_path(table, labels, alphas=4),
    }
    curve = fr.scenarios.Curve(np.sin, n=12, points=np.linspace(0, 1, 5))
    linear = fr.scenarios.Linear([1.0, 0.0], n=12, noise_sd=1.0, n_test=5)
    logistic = fr.scenarios.Logistic([1.0, 0.0], n=30, n_test=5)
    pair = {"ridge": fr.Ridge(), "lasso": fr.Lasso(0.1)}
    results = {
        "model": paths["lasso_path"].select("bic"),
        "summary": estimators["LinearRegression"].summary(),
        "tune": fr.tune(fr.Lasso(), table, y, grid={"alpha": 4}, cv=3, test_size=0.25),
        "assess": fr.assess(fr.LassoCV(alphas=4), table, y, cv=3),
        "paired": fr.assess(pair, table, y, cv=3),
        "stability": fr.stability(fr.Lasso(), table, y, grid={"alpha": [1.0, 0.1]}, n_repeats=4),
        "bias_variance": fr.bias_variance(
            fr.PolynomialRegression(), curve, grid={"degree": [0, 1]}, n_repeats=4
        ),
        "zero_one": fr.bias_variance(fr.LogisticRegression(), logistic, grid={"C": [0.1, 1.0]}, n_repeats=4),
        "learning_curve": fr.learning_curve(fr.Ridge(), linear, [8, 16], n_repeats=4),
        "compare": fr.compare(pair, linear, n_repeats=4),
        "theory": fr.theory.ridge(X, X @ [1.0, -0.7], [0.1, 1.0]),
    }
    moments = fr.Moments.from_chunks([(table, y)], folds=3)
    return {"X": X, "y": y, "estimators": estimators, "results": paths | results, "moments": moments}


if __name__ == "__main__":
    version = tomllib.loads((FOLDER.parents[2] / "pyproject.toml").read_text())["project"]["version"]
    (FOLDER / f"{version}.pickle").write_bytes(pickle.dumps(build(), protocol=5))
