"""Frames, factors, nested cross-validation and stability."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastreg as fr
from benchmarks import problems
from benchmarks.harness import Peer, size

LOOPS = ("glmnet", "adelie")


@pytest.mark.parametrize("name", ["riboflavin", "100x20"])
def test_nested_cv(compare, name):
    """The accuracy column is the estimated error, which differs with the folds."""
    X, y, alphas = problems.lasso(name)
    folds = size(10, 3)
    inputs = {"X": X, "y": y, "alphas": alphas, "outer": np.arange(len(y)) % folds, "folds": folds}
    splits = [(inputs["outer"] != fold, inputs["outer"] == fold) for fold in range(folds)]
    compare(
        lambda: fr.assess(fr.LassoCV(alphas=alphas, cv=folds), X, y, cv=splits),
        {peer: Peer(f"{peer}_loops.nested", **inputs) for peer in LOOPS},
        accuracy=lambda found: float(found.mean_error),
        target=5,
    )


@pytest.mark.parametrize("name", ["riboflavin", "100x20"])
def test_stability(compare, name):
    """The accuracy column is the mean size of the last model, which differs with the subsamples."""
    X, y, alphas = problems.lasso(name)
    repeats, model = size(100, 4), fr.Lasso(alphas[50])
    compare(
        lambda: fr.stability(model, X, y, grid={"alpha": alphas}, n_repeats=repeats),
        {peer: Peer(f"{peer}_loops.stability", X=X, y=y, alphas=alphas, repeats=repeats) for peer in LOOPS},
        accuracy=lambda found: found.path_frequency[-1].sum(),
        target=5,
    )


@pytest.mark.parametrize(("n", "p"), [(100_000, 200), (500_000, 40), (1_000_000, 10)])
def test_tall_nested_cv_against_one_cv(compare, n, p):
    X, y = problems.dense(n, p)
    model = fr.LassoCV(cv=10)
    compare(lambda: fr.assess(model, X, y, cv=10), {}, target=None, floor=lambda: model.fit(X, y), within=3)


def test_nested_cv_of_ridge(compare):
    X, y = problems.dense(2000, 100)
    alphas, folds = np.geomspace(1e-2, 1e4, 50), KFold(10, shuffle=True, random_state=0)
    compare(
        lambda: fr.assess(fr.RidgeCV(alphas), X, y, cv=folds),
        {"scikit-learn": lambda: cross_val_score(linear_model.RidgeCV(alphas), X, y, cv=folds)},
    )


@pytest.mark.parametrize("library", ["pandas", "pandas of an array", "polars"])
@pytest.mark.parametrize(("n", "p"), [(100, 20), (100_000, 200), (71, 4088), (200, 20_000)])
def test_frame_of_numbers_against_its_array(compare, library, n, p):
    """A frame that is read from a file, unlike one made of an array, keeps each column apart."""
    X, y = problems.dense(n, p)
    columns = {f"x{j}": values.copy() for j, values in enumerate(X.T)}
    frame = pl.DataFrame(columns) if library == "polars" else pd.DataFrame(columns, copy=library != "pandas")
    array, model = frame.to_numpy(), fr.LassoCV(cv=10)
    compare(lambda: model.fit(frame, y), {}, target=None, floor=lambda: model.fit(array, y), within=1.2)


def mixed_table(n, numbers, levels):
    """Give a frame with a text column for each count of ``levels``, y, and the peer's pipeline."""
    X, y = problems.dense(n, numbers)
    frame, rng = problems.frame(X), np.random.default_rng(0)
    for j, count in enumerate(levels):
        codes = rng.permutation(len(y)) % size(count, min(count, 3))
        frame[f"factor{j}"] = pd.Series([f"level {code}" for code in codes])
        y = y + rng.normal(size=count)[codes]
    encoder = OneHotEncoder(drop="if_binary", sparse_output=False)
    columns = make_column_transformer((encoder, frame.columns[X.shape[1] :]), remainder="passthrough")
    return frame, y, make_pipeline(columns, linear_model.LassoCV(cv=KFold(10, shuffle=True, random_state=0)))


TABLES = {"300 rows": (300, 16, [2, 2, 4]), "100000 rows": (100_000, 20, [2, 5, 12, 50])}


@pytest.mark.parametrize("name", TABLES)
def test_cv_with_factors(compare, name):
    frame, y, pipeline = mixed_table(*TABLES[name])
    compare(
        lambda: fr.LassoCV(cv=10).fit(frame, y),
        {"scikit-learn": lambda: pipeline.fit(frame, y)},
        accuracy=lambda fit: np.mean((fit.predict(frame) - y) ** 2),
        target=5,
    )


@pytest.mark.parametrize("name", TABLES)
def test_predict_with_factors(compare, name):
    frame, y, pipeline = mixed_table(*TABLES[name])
    model, pipeline = fr.LassoCV().fit(frame, y), pipeline.fit(frame[:2000], y[:2000])
    compare(lambda: model.predict(frame), {"scikit-learn": lambda: pipeline.predict(frame)})
