"""Factors and forced columns in every method."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

import fastreg as fr
from tests.problems import hitters, published


def study(n=90):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "age": rng.normal(size=n),
            "site": rng.choice(["a", "b", "c", "d"], n),
            "dose": rng.normal(size=n),
            "sex": rng.choice(["f", "m"], n),
            "noise": rng.normal(size=n),
        }
    )
    effects = frame["site"].map({"a": 0, "b": 2, "c": -1, "d": 0.5}) + (frame["sex"] == "m")
    return frame, (effects + frame["dose"] + 0.1 * frame["age"] + rng.normal(size=n)).to_numpy()


FRAME, Y = study()


def by_hand(all_levels, frame=FRAME):
    sites = [frame["site"] == level for level in ("abcd" if all_levels else "bcd")]
    return np.column_stack([frame["age"], *sites, frame["dose"], frame["sex"] == "m", frame["noise"]])


def response(model):
    return Y > 1 if is_classifier(model) else Y


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


PENALISED = {
    "Lasso": {"alpha": 0.05},
    "ElasticNet": {"alpha": 0.05, "standardize": True},
    "LassoCV": {},
    "ElasticNetCV": {},
    "Ridge": {"alpha": 10},
    "RidgeCV": {},
    "BayesianLinearRegression": {},
    "LogisticRegression": {},
    "LogisticRegressionCV": {},
    "ERMClassifier": {},
    "ERMRegressor": {},
}
PATHS = ["lasso_path", "ridge_path", "logistic_path"]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("name", [*PENALISED, "LinearRegression"])
def test_a_frame_with_factors_gives_the_model_of_dummies_made_by_hand(name, convert):
    model = getattr(fr, name)(**PENALISED.get(name, {}))
    X, frame = by_hand(name in PENALISED), convert(FRAME)
    expected = clone(model).fit(X, response(model))
    found = pickle.loads(pickle.dumps(model.fit(frame, response(model))))
    assert_allclose(found.coef_, expected.coef_, atol=1e-8)
    assert_allclose(scores(found, frame[:3]), scores(expected, X[:3]), atol=1e-8)
    assert found.to_frame().index[-4:].tolist() == ["site[d]", "dose", "sex[m]", "noise"]
    assert found.feature_names_in_.tolist() == list(FRAME)
    assert found.n_features_in_ == 5
    with pytest.raises(ValueError, match="another order"):
        found.predict(FRAME.iloc[:, ::-1])


@pytest.mark.parametrize("name", PATHS)
def test_paths_take_factors(name):
    y = Y > 1 if name == "logistic_path" else Y
    found, expected = getattr(fr, name)(FRAME, y), getattr(fr, name)(by_hand(True), y)
    assert_allclose(found.predict(FRAME), expected.predict(by_hand(True)), atol=1e-7)
    assert "site[a]" in found.to_frame()
    with pytest.raises(ValueError, match="'site' has the level 'z'"):
        found.predict(FRAME.assign(site="z"))


@pytest.mark.parametrize("include", [None, "site"])
@pytest.mark.parametrize("name", ["Lasso", "Ridge", "LogisticRegression", "BestSubsetCV"])
def test_predictions_do_not_depend_on_which_level_comes_first(name, include):
    model = getattr(fr, name)(**PENALISED.get(name, {}), include=include)
    renamed = FRAME.replace({"site": {"a": "z"}, "sex": {"f": "w"}})
    first, second = (scores(model.fit(frame, response(model)), frame) for frame in (FRAME, renamed))
    assert_allclose(first, second, atol=1e-6)


def test_subset_search_takes_a_factor_in_or_out_whole():
    path, X = fr.subset_path(FRAME, Y), by_hand(False)
    groups = np.array([0, 1, 1, 1, 2, 3, 4])
    best = np.full(6, np.inf)
    for mask in (np.arange(32)[:, None] >> np.arange(5)) % 2 == 1:
        design = np.c_[np.ones(len(Y)), X[:, mask[groups]]]
        best[mask.sum()] = min(best[mask.sum()], np.linalg.lstsq(design, Y)[1][0])
    assert path.sizes.tolist() == list(range(6))
    assert_allclose(path.rss, best)
    assert set((path.coefs[:, 1:4] != 0).sum(axis=1)) == {0, 3}


@pytest.mark.parametrize("rare", ["0 first", "z last"])
@pytest.mark.parametrize(
    ("name", "include"),
    [("LogisticRegressionCV", None), *product(["LassoCV", "RidgeCV", "BestSubsetCV"], [None, "site"])],
)
def test_a_level_that_occurs_in_one_fold_does_no_harm(name, include, rare):
    model, frame = getattr(fr, name)(include=include), FRAME.copy()
    frame.loc[7, "site"] = rare
    found, usual = (fr.assess(model, X, response(model), cv=5) for X in (frame, FRAME))
    assert abs(found.mean_error - usual.mean_error) < 0.15 * usual.mean_error


def test_tune_takes_factors_and_penalty_factors_by_name():
    found = fr.tune(fr.Lasso(penalty_factor={"site": 0.5, "noise": 3}), FRAME, Y, test_size=0.2)
    factors = [1, 0.5, 0.5, 0.5, 0.5, 1, 1, 3]
    expected = fr.tune(fr.Lasso(penalty_factor=factors), by_hand(True), Y, test_size=0.2)
    assert_allclose(found.fold_errors, expected.fold_errors)
    assert_allclose(found.model.predict(FRAME), expected.model.predict(by_hand(True)))


PARTIALLED = {
    "Lasso": {"alpha": 0.1},
    "ElasticNet": {"alpha": 0.1},
    "Ridge": {"alpha": 30},
    "BestSubset": {"size": 3},
}


@pytest.mark.parametrize("include", [["age", "site"], [1, 0]])
@pytest.mark.parametrize("name", PARTIALLED)
def test_include_equals_partialling_out(backend, name, include):
    X, settings = by_hand(False), PARTIALLED[name]
    forced, others = np.c_[np.ones(len(Y)), X[:, :4]], X[:, 4:]
    project = np.eye(len(Y)) - forced @ np.linalg.pinv(forced)
    rest = getattr(fr, name)(**({"size": 1} if name == "BestSubset" else settings))
    rest = rest.fit(project @ others, project @ Y).coef_
    expected = np.r_[np.linalg.lstsq(forced, Y - others @ rest)[0], rest]
    found = getattr(fr, name)(**settings, include=include).fit(FRAME, Y)
    assert_allclose(found.to_frame()["coef"], expected, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LogisticRegression", {"C": 0.01}),
        ("ERMClassifier", {"loss": "logistic", "solver": "gd", "alpha": 1.0}),
        ("ERMRegressor", {"solver": "gd", "alpha": 1.0}),
    ],
)
def test_the_loss_is_stationary_in_included_columns_and_not_in_the_others(name, settings):
    model = getattr(fr, name)(**settings, include=["age", "site"])
    y = response(model)
    model.fit(FRAME, y)
    fitted = model.predict_proba(FRAME)[:, 1] if is_classifier(model) else model.predict(FRAME)
    gradient = np.abs(by_hand(False).T @ (fitted - y)) / len(y)
    assert gradient[:4].max() < 1e-4
    assert gradient[4] > 0.05


@pytest.mark.parametrize("name", [*PATHS, "subset_path"])
def test_the_simplest_model_of_a_path_is_the_unpenalised_fit_of_the_included_columns(name):
    y, columns = Y > 1 if name == "logistic_path" else Y, ["age", "site"]
    plain = fr.LogisticRegression(C=np.inf) if name == "logistic_path" else fr.LinearRegression()
    path = getattr(fr, name)(
        FRAME, y, include=columns, **({"alphas": [1e12]} if name == "ridge_path" else {})
    )
    expected = np.r_[plain.fit(FRAME[columns], y).coef_.ravel(), 0, 0, 0]
    assert_allclose(path.coefs[0], expected, atol=1e-6)


@pytest.mark.parametrize("name", [*PENALISED, "BestSubset", "BestSubsetCV"])
def test_every_penalised_and_subset_estimator_takes_include(name):
    model = getattr(fr, name)(**(PARTIALLED | PENALISED).get(name, {}), include=["site", "noise"])
    coefs = model.fit(FRAME, response(model)).to_frame()["coef"]
    assert "site[a]" not in coefs
    assert coefs[["site[b]", "site[c]", "site[d]", "noise"]].all()
    with pytest.raises(ValueError, match="include names the column 'Age'.*Did you mean 'age'"):
        model.set_params(include="Age").fit(FRAME, response(model))


def test_hitters_as_read_reproduces_the_published_models(data_dir):
    X, y = hitters(data_dir)
    for key, expected in published(data_dir)["hitters"]["coef"].items():
        method, size = key.replace("best", "exhaustive").split("_")
        found = fr.subset_path(X, y, method=method).at(size=int(size)).to_frame()["coef"]
        found = found[found != 0].rename(lambda label: label.translate(dict.fromkeys(b"()[]")))
        assert found.to_dict() == pytest.approx(expected, abs=1e-6)
