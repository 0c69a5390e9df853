"""Every least-squares method gives its in-memory answer from Moments and from Dask."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import fastreg as fr
from tests.problems import regression

SIZES = (1, 0, 300, 77, 622)
MODELS = {
    "LinearRegression": {},
    "Ridge": {"alpha": 30.0},
    "Lasso": {"alpha": 0.05, "standardize": True},
    "ElasticNet": {"alpha": 0.05},
    "BestSubset": {"size": 3},
    "BayesianLinearRegression": {},
    "RidgeCV": {"cv": 5},
    "LassoCV": {"cv": 5},
    "ElasticNetCV": {"cv": 5, "l1_ratio": [0.5, 0.9]},
    "BestSubsetCV": {"cv": 5},
}


@pytest.fixture(scope="module")
def data():
    X, y = regression(1000, 7, true=3)
    return X + 1e9, y, np.random.default_rng(1).integers(0, 3, 1000)


@pytest.fixture(params=["moments", "dask"])
def large(request, data):
    """The arguments X, y and sample_weight."""
    if request.param == "dask":
        return tuple(da.from_array(part, (SIZES, 3)[: part.ndim]) for part in data)
    chunks = zip(*(np.split(part, np.cumsum(SIZES)) for part in data))
    return fr.Moments.from_chunks(chunks, folds=5), None, None


def same(found, expected):
    assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_estimators(backend, data, large, name):
    found, expected = (getattr(fr, name)(**MODELS[name]).fit(*given) for given in (large, data))
    same(found.coef_, expected.coef_)
    same(found.intercept_, expected.intercept_)


@pytest.mark.parametrize("name", ["lasso_path", "ridge_path", "subset_path"])
def test_paths_and_criteria(data, large, name):
    found, expected = (getattr(fr, name)(X, y, sample_weight=weights) for X, y, weights in (large, data))
    same(found.coefs, expected.coefs)
    same(found.rss, expected.rss)
    same(found.select("bic").coef, expected.select("bic").coef)


def test_the_least_squares_summary(data, large):
    found, expected = (fr.LinearRegression().fit(*given).summary().to_frame() for given in (large, data))
    same(found.iloc[:, :3], expected.iloc[:, :3])


def test_tune_equals_refits_on_centred_columns(backend, data, large):
    (X, y, weights), grid = large, {"alpha": [1.0, 0.1, 0.001]}
    found = fr.tune(fr.Lasso(), X, y, sample_weight=weights, grid=grid, cv=5)
    expected = fr.tune(fr.Lasso(), data[0] - 1e9, data[1], sample_weight=data[2], grid=grid, cv=5)
    same(found.fold_errors, expected.fold_errors)
    same(found.train_error, expected.train_error)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cv": "loo"}, "leave-one-out needs the rows"),
        ({"cv": [([0], [1])]}, "needs the rows"),
        ({"cv": 0.2}, "cv must be their number"),
        ({"cv": 5, "shuffle": False}, "shuffle=True"),
        ({"cv": 5, "n_repeats": 2}, "without repeats"),
        ({"cv": 5, "test_size": 0.2}, "test_size needs the rows"),
        ({"cv": 5, "groups": np.arange(1000)}, "groups needs the rows"),
    ],
)
def test_what_needs_the_rows_says_so(large, options, cause):
    with pytest.raises(ValueError, match=cause):
        fr.tune(fr.Lasso(), *large[:2], **options)


def test_folds_that_conflict_with_the_stored_ones_are_refused(data):
    moments = fr.Moments.from_data(*data, folds=5, random_state=3)
    assert fr.tune(fr.Lasso(), moments, random_state=3).fold_errors.shape[1] == 5
    for X, options, cause in [
        (moments, {"cv": 4, "random_state": 3}, "stored in 5 folds"),
        (moments, {"cv": 5}, "random_state=3"),
        (fr.Moments.from_data(*data), {"cv": 5}, "folds=5"),
        (fr.Moments.from_data(data[0][:3], data[1][:3], folds=5), {"cv": 5}, "every fold"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fr.LassoCV(**options).fit(X)


def test_moments_refuse_what_they_cant_mean(data):
    X, y, _ = data
    with pytest.raises(ValueError, match="leave out y"):
        fr.Lasso().fit(fr.Moments.from_data(X, y), y)
    with pytest.raises(ValueError, match="2 targets"):
        fr.LassoCV().fit(fr.Moments.from_data(X, np.c_[y, y], folds=5))
    with pytest.raises(ValueError, match="classifier needs the rows"):
        fr.LogisticRegression().fit(fr.Moments.from_data(X, y > 3))


def test_several_targets(data):
    X, Y = data[0], np.c_[data[1], data[2]]
    expected = fr.Ridge().fit(X, Y).coef_
    same(fr.Ridge().fit(fr.Moments.from_data(X, Y)).coef_, expected)
    same(fr.Ridge().fit(da.from_array(X, 300), da.from_array(Y, (70, 1))).coef_, expected)


def test_the_user_is_told_when_moments_are_too_ill_conditioned():
    x = np.linspace(200, 500, 50)
    with pytest.warns(Warning, match="conditioned"):
        fr.LinearRegression().fit(fr.Moments.from_data(x[:, None] ** np.arange(1, 8), np.sin(x / 50)))


@pytest.mark.parametrize("kind", ["moments", "dask"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("LinearRegression", {}), ("Ridge", {}), ("Ridge", {"include": "city"}), ("LassoCV", {"cv": 3})],
)
def test_factors_are_coded_as_in_memory(rng, kind, name, options):
    city = pd.Categorical(np.repeat(list("cab"), 100), categories=["unused", "c", "b", "a"])
    X = pd.DataFrame({"x": rng.normal(size=300), "city": city, "sex": rng.choice(["m", "f"], 300)})
    y, model = X["x"] + city.codes + (X["sex"] == "m") + rng.normal(size=300), getattr(fr, name)(**options)
    if kind == "dask":
        found = clone(model).fit(dd.from_pandas(X.astype({"sex": "category"}), 4), dd.from_pandas(y, 4))
    else:
        found = clone(model).fit(fr.Moments.from_chunks([(X[:50], y[:50]), (X[50:], y[50:])], folds=3))
    assert found.to_frame().index.equals(model.fit(X, y).to_frame().index)
    same(found.predict(X), model.predict(X))
