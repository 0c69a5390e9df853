"""What holds for every public estimator, whatever its method."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastreg as fr
from tests.product.catalogue import ESTIMATORS, sample, scores

NAMES = list("abcd")
CLOSE = {"rtol": 1e-6, "atol": 1e-7}


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def halved_entries(X):
    """A CSR array with int64 indices that lists every entry twice, in falling order of column."""
    n, p = X.shape
    columns, starts = np.tile(np.arange(p)[::-1], 2 * n), np.arange(n + 1) * 2 * p
    return sparse.csr_array((np.tile(X[:, ::-1] / 2, 2).ravel(), columns, starts), shape=X.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "float32": lambda X: X.astype(np.float32),
    "uint8": lambda X: X.astype(np.uint8),
    "big-endian": lambda X: X.astype(">f8"),
    "object": lambda X: X.astype(object),
    "csr": halved_entries,
    "csc": lambda X: sparse.csc_matrix(X.astype(np.int32)),
    "coo": sparse.coo_array,
    "pandas": lambda X: pd.DataFrame(X, np.arange(len(X))[::-1], NAMES),
    "nullable": lambda X: pd.DataFrame(X, columns=NAMES).astype({"a": "Int64", "b": "Float32"}),
    "polars": lambda X: pl.DataFrame(X, NAMES).cast({"a": pl.Int8}),
}


@pytest.fixture(params=ESTIMATORS)
def model(request):
    return clone(ESTIMATORS[request.param])


def contents(X):
    if sparse.issparse(X):
        return np.r_[X.data, X.coords[1] if X.format == "coo" else X.indices]
    return np.array(X, float)


def is_plain(value):
    if isinstance(value, dict):
        return is_plain([*value.items()])
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    if type(value) is np.ndarray:
        return value.dtype != object or is_plain(value.tolist())
    return value is None or isinstance(value, str | int | float | np.generic)


def test_the_catalogue_is_complete():
    public = {name: getattr(fr, name) for name in fr.__all__}
    classes = {name for name, own in public.items() if isinstance(own, type)}
    assert set(ESTIMATORS) == {name for name in classes if issubclass(public[name], BaseEstimator)}


def test_a_pipeline_equals_its_steps(model):
    X, y = sample(model)
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = scores(clone(model).fit(scaled, y), scaled)
    assert_allclose(scores(make_pipeline(StandardScaler(), model).fit(X, y), X), expected, **CLOSE)


def test_searches_and_scores_equal_a_loop(model):
    X, y = sample(model)
    folds = list(KFold(3).split(X))
    name, value = ("degree", 1) if "degree" in model.get_params() else ("fit_intercept", False)
    other = clone(model).set_params(**{name: value})
    expected = [
        [clone(own).fit(X[train], y[train]).score(X[held], y[held]) for train, held in folds]
        for own in (model, other)
    ]
    assert_allclose(cross_val_score(model, X, y, cv=folds), expected[0])
    search = GridSearchCV(model, {name: [getattr(model, name), value]}, cv=folds).fit(X, y)
    assert_allclose(search.cv_results_["mean_test_score"], np.mean(expected, axis=1))


def test_assess_equals_refits(model):
    X, y = sample(model)
    found = fr.assess(model, X, y, cv=KFold(3))
    method, own = (
        ("predict_proba", found.probabilities) if is_classifier(model) else ("predict", found.predictions)
    )
    assert_allclose(own, cross_val_predict(model, X, y, cv=KFold(3), method=method), **CLOSE)


def test_select_from_model_keeps_the_true_columns(model):
    X, y = sample(model, n=300)
    if "degree" in model.get_params():  # higher degrees have more coefficients than X has columns
        model.set_params(degree=1)
    selector = SelectFromModel(model, threshold=-np.inf, max_features=2).fit(X, y)
    assert_array_equal(selector.transform(X), X[:, :2])


def test_clones_are_unfitted_and_pickles_predict(model):
    X, y = sample(model)
    before = model.get_params()
    model.fit(X, y)
    assert model.get_params() == clone(model).get_params() == before
    with pytest.raises(NotFittedError):
        clone(model).predict(X)
    assert_array_equal(scores(pickle.loads(pickle.dumps(model)), X), scores(model, X))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_one_model_and_is_left_alone(model, form):
    X, y = sample(model)
    weights = np.arange(len(y)) % 4.0
    expected = scores(clone(model).fit(X, y, sample_weight=weights), X)
    given = FORMS[form](X)
    before = contents(given)
    model.fit(given, read_only(y), sample_weight=read_only(weights))
    assert_allclose(scores(model, given), expected, **CLOSE)
    assert_array_equal(contents(given), before)
    assert list(getattr(model, "feature_names_in_", [])) == list(getattr(given, "columns", []))


def test_integer_weights_equal_repeated_rows(model):
    X, y = sample(model)
    weights = np.arange(len(y)) % 4
    rows, repeated = np.arange(len(y)).repeat(weights), clone(model)
    if "cv" in model.get_params():
        for own, folds in (model, np.arange(len(y)) % 3), (repeated, rows % 3):
            own.set_params(cv=[(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)])
    model.fit(X, y, sample_weight=weights)
    assert_allclose(scores(model, X), scores(repeated.fit(X[rows], y[rows]), X), **CLOSE)


def test_fitted_state_is_plain(model):
    X, y = sample(model)
    frame = pd.DataFrame(X, columns=NAMES).assign(kind=np.resize(["u", "v", "w"], len(y)))
    state = vars(model.fit(frame, y))
    assert [name for name, value in state.items() if not is_plain(value)] == []


def test_a_refit_forgets_the_first_fit(model):
    X, y = sample(model)
    fresh = clone(model).fit(X[:, :3], y)
    other_X, other_y = sample(model, n=45, seed=1)
    model.fit(pd.DataFrame(other_X, columns=NAMES), other_y).fit(X[:, :3], y)
    assert vars(model).keys() == vars(fresh).keys()
    assert_array_equal(scores(model, X[:, :3]), scores(fresh, X[:, :3]))


def test_a_refused_fit_leaves_the_last_model(model):
    X, y = sample(model)
    expected = scores(model.fit(X, y), X)
    with pytest.raises(ValueError, match="X contains NaN"):
        model.fit(np.full((len(y), 2), np.nan), y)
    assert_array_equal(scores(model, X), expected)
