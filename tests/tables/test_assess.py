import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneGroupOut,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import fastreg as fr
from fastreg.design.folds import deal
from fastreg.selection import procedures
from tests.problems import regression
from tests.reference import resampling

ALPHAS = [0.5, 0.15, 0.05, 0.01]
X, Y = regression(63, 8, noise=2.0)


def splits(labels):
    return [(np.flatnonzero(labels != fold), np.flatnonzero(labels == fold)) for fold in np.unique(labels)]


def assert_equals_loops(found, expected):
    errors, choices, predictions = expected
    assert [point["alpha"] for point in found.params] == choices
    assert_allclose(found.fold_errors, errors, 1e-7)
    assert_allclose(found.predictions, predictions, atol=1e-6)
    assert_allclose(found.mean_error, errors.mean(), 1e-7)
    assert_allclose(found.std_error, errors.std(ddof=1) / np.sqrt(len(errors)), 1e-6)


@pytest.mark.parametrize(
    ("n", "p", "alphas", "weighted"),
    [(63, 8, ALPHAS, False), (63, 8, ALPHAS, True), (34, 36, [2.0, 0.8], True)],
)
def test_assess_equals_plain_nested_loops(backend, rng, n, p, alphas, weighted):
    X, y = regression(n, p, rho=0.2, noise=2.0)
    weights = rng.uniform(0.5, 2, n) if weighted else np.ones(n)
    model = fr.LassoCV(alphas=alphas, cv=3)
    found = fr.assess(model, X, y, cv=4, sample_weight=weights if weighted else None)
    loops = resampling.nested(X, y, weights, alphas, deal(n, 4, 0), lambda train: deal(train.sum(), 3, 0))
    assert_equals_loops(found, loops)


@pytest.mark.parametrize("size", [1, 2])
def test_on_tall_data_inner_folds_are_dealt_within_each_outer_fold(backend, monkeypatch, rng, size):
    """With ``size=2``, pairs of rows are groups."""
    monkeypatch.setattr(procedures, "TALL_ROWS", 100)
    (X, y), weights = regression(250 * size, 6, noise=6.0), rng.uniform(0.5, 2, 250 * size)
    outer, cells, groups = deal(250, 4, 0), np.empty(250, int), np.arange(250).repeat(size)
    for fold in range(4):
        cells[outer == fold] = deal(np.sum(outer == fold), 3, 0)
    model = fr.LassoCV(alphas=ALPHAS, cv=3)
    found = fr.assess(model, X, y, cv=4, sample_weight=weights, groups=groups if size > 1 else None)
    loops = resampling.nested(X, y, weights, ALPHAS, outer[groups], lambda train: cells[groups][train])
    assert_equals_loops(found, loops)


def test_stored_folds_serve_as_outer_and_inner_folds():
    found, outer = fr.assess(fr.LassoCV(alphas=ALPHAS), fr.Moments.from_data(X, Y, folds=4)), deal(63, 4, 0)
    errors, _, _ = resampling.nested(X, Y, np.ones(63), ALPHAS, outer, lambda train: outer[train])
    assert_allclose(found.fold_errors, errors, 1e-7)
    assert found.predictions is None


MODELS = {
    "lasso": lambda: fr.LassoCV(standardize=True, rule="1se"),
    "elastic net": lambda: fr.ElasticNetCV(l1_ratio=[0.5, 1], alphas=10),
    "inner splitter": lambda: fr.LassoCV(alphas=10, cv=TimeSeriesSplit(3)),
    "inner holdout": lambda: fr.LassoCV(alphas=10, cv=0.3),
    "inner leave-one-out": lambda: fr.LassoCV(alphas=5, cv="loo"),
    "ridge": lambda: fr.RidgeCV(),
    "subset": lambda: fr.BestSubsetCV(),
    "Bayesian": lambda: fr.BayesianLinearRegression(),
    "untuned": lambda: fr.LinearRegression(),
    "polynomial": lambda: fr.PolynomialRegression(degree=2),
    "scikit-learn": lambda: linear_model.LassoCV(cv=3, alphas=5),
}


@pytest.mark.parametrize("name", MODELS)
def test_every_procedure_gives_what_refitting_it_in_each_fold_gives(name):
    model, folds = MODELS[name](), splits(deal(63, 5, 0))
    rows = X[:, :1] if name == "polynomial" else X
    expected = cross_val_score(model, rows, Y, cv=folds, scoring="neg_mean_squared_error")
    assert_allclose(fr.assess(model, rows, Y, cv=5).fold_errors, -expected, 1e-7)


def test_folds_solved_a_few_at_a_time_give_the_same(monkeypatch):
    monkeypatch.setattr(procedures, "TALL_ROWS", 0)
    X, y = regression(200, 4)
    together = fr.assess(fr.LassoCV(), X, y, cv=5)
    monkeypatch.setattr(procedures, "_RUN_SIZE", 300)
    assert_allclose(fr.assess(fr.LassoCV(), X, y, cv=5).predictions, together.predictions, 1e-9)


@pytest.mark.parametrize("inner", [3, LeaveOneGroupOut()])
def test_groups_stay_whole_in_outer_and_inner_folds(inner):
    groups, model = np.arange(63) // 6, fr.LassoCV(alphas=10, cv=inner)
    found = fr.assess(model, X, Y, cv=4, groups=groups)
    for train, held in splits(deal(11, 4, 0)[groups]):
        fitted = clone(model).fit(X[train], Y[train], groups=groups[train])
        assert_allclose(found.predictions[held], fitted.predict(X[held]), 1e-8)


@pytest.mark.parametrize(
    "model",
    [
        fr.LassoCV(alphas=30),
        make_pipeline(SelectKBest(f_regression, k=10), linear_model.Ridge()),
    ],
)
def test_pure_noise_with_many_columns_shows_no_skill(rng, model):
    X, y = rng.normal(size=(60, 1500)), rng.normal(size=60)
    found = fr.assess([model, DummyRegressor()], X, y)
    assert found.difference[0, 1] > -found.difference_std_error[0, 1]
    assert found.mean_error[0] > 0.95 * y.var()


def test_several_models_are_compared_fold_by_fold_on_the_same_folds():
    models = {"ours": fr.Lasso(0.1), "theirs": linear_model.Lasso(0.1, tol=1e-13), "mean": DummyRegressor()}
    found = fr.assess(models, X, Y, cv=KFold(6, shuffle=True))  # which would give other folds each time
    assert_allclose(found["ours"].predictions, found["theirs"].predictions, 1e-8)
    np.testing.assert_array_equal(found["ours"].supports, found["theirs"].supports)
    differences = found.fold_errors[2] - found.fold_errors[0]
    assert_allclose(found.difference[2, 0], differences.mean())
    assert_allclose(found.difference_std_error[2, 0], differences.std(ddof=1) / np.sqrt(6))
    assert found.best != "mean"
    assert_allclose(found.to_frame().loc["mean", "difference"], differences.mean())


@pytest.mark.parametrize(
    "arguments", [{"cv": 4, "n_repeats": 3}, {"cv": RepeatedKFold(n_splits=4, n_repeats=3)}]
)
def test_repeats_add_predictions_and_do_not_shrink_the_standard_error(arguments):
    found = fr.assess(fr.Lasso(0.1), X, Y, **arguments)
    assert found.predictions.shape == (3, 63)
    assert len(np.unique(found.predictions[:, 0])) == 3
    assert_allclose(found.std_error**2, found.fold_errors.reshape(3, 4).var(axis=1, ddof=1).mean() / 4)


def test_folds_that_share_rows_give_a_layer_of_predictions_each():
    rows = np.arange(63)
    for held, shape in ([rows[:30], rows[20:50]], (2, 63)), ([rows[1:30], rows[30:60]], (63,)):
        folds = [(np.setdiff1d(rows, own), own) for own in held]
        predictions = fr.assess(fr.Lasso(0.1), X, Y, cv=folds).predictions
        assert predictions.shape == shape
        assert np.isfinite(predictions).sum() == sum(map(len, held))
        for layer, (train, own) in zip(np.broadcast_to(predictions, (2, 63)), folds):
            assert_allclose(layer[own], fr.Lasso(0.1).fit(X[train], Y[train]).predict(X[own]))


def test_a_holdout_takes_its_standard_error_across_rows():
    found = fr.assess([fr.Lasso(0.1), fr.Lasso(1.0)], X, Y, cv=0.3, shuffle=False)
    losses = [(fr.Lasso(a).fit(X[:44], Y[:44]).predict(X[44:]) - Y[44:]) ** 2 for a in (0.1, 1.0)]
    assert np.isnan(found["Lasso 1"].predictions[:44]).all()
    assert_allclose(found.std_error[0], losses[0].std(ddof=1) / np.sqrt(19))
    assert_allclose(found.difference_std_error[0, 1], (losses[0] - losses[1]).std(ddof=1) / np.sqrt(19))


def test_leave_one_out_over_more_folds_than_one_batch_equals_the_closed_form():
    X, y = regression(150, 3)
    design = np.c_[np.ones(150), X]
    hat = design @ np.linalg.pinv(design)
    found = fr.assess(fr.Lasso(0.0), X, y, cv="loo")
    assert_allclose(y - found.predictions, (y - hat @ y) / (1 - np.diag(hat)), 1e-7)


def test_rows_of_no_weight_are_as_if_deleted():
    kept = np.arange(63) % 7 > 0
    found, expected = (
        fr.assess(fr.LassoCV(), X, Y, sample_weight=kept),
        fr.assess(fr.LassoCV(), X[kept], Y[kept]),
    )
    assert_allclose(found.predictions[kept], expected.predictions, 1e-8)
    assert np.isnan(found.predictions[~kept]).all()


def test_sparse_input_scorers_and_several_targets():
    model, both, folds = fr.Lasso(0.1), np.c_[Y, X[:, 0]], splits(deal(63, 10, 0))
    found = fr.assess(model, sparse.csr_array(X), both, scoring="r2")
    assert_allclose(found.fold_errors, -cross_val_score(model, X, both, cv=folds, scoring="r2"), 1e-7)
    assert found.predictions.shape == (63, 2)


@pytest.mark.parametrize("library", [fr, linear_model])
def test_a_classifier_gives_labels_probabilities_and_log_loss(library):
    labels, model = np.where(Y > np.median(Y), "high", "low"), library.LogisticRegression()
    folds = splits(deal(63, 3, 0))
    found = fr.assess(model, X, labels, cv=folds)
    for (train, held), error in zip(folds, found.fold_errors):
        fitted = clone(model).fit(X[train], labels[train])
        assert found.predictions[held].tolist() == fitted.predict(X[held]).tolist()
        assert_allclose(found.probabilities[held], fitted.predict_proba(X[held]), 1e-6)
        assert_allclose(error, log_loss(labels[held], found.probabilities[held]))


def test_a_search_reports_its_choice():
    search = GridSearchCV(linear_model.Lasso(), {"alpha": [100, 0.1]}, cv=3)
    assert fr.assess(search, X, Y, cv=3).params == [{"alpha": 0.1}] * 3


def test_errors_that_cannot_be_compared_are_refused():
    with pytest.raises(ValueError, match="mixes classifiers and regressors"):
        fr.assess([fr.Lasso(), LinearSVC()], X, Y > 3)
    with pytest.raises(ValueError, match="scoring='error_rate'"):
        fr.assess([linear_model.LogisticRegression(), LinearSVC()], X, Y > 3)
    with pytest.raises(ValueError, match="model is empty"):
        fr.assess([], X, Y)
    with pytest.raises(TypeError, match="estimator instance"):
        fr.assess(fr.LassoCV, X, Y)


def test_results_pickle_plot_and_keep_names_as_text():
    name = "<b>$\\bad$</b>"
    found = pickle.loads(pickle.dumps(fr.assess({name: fr.LassoCV(), "b": fr.Lasso()}, pd.DataFrame(X), Y)))
    assert {"error", "alpha", "features"} <= set(found[name].to_frame())
    for result in found, found[name]:
        assert "<b>" not in result._repr_html_()
        result.plot().figure.canvas.draw()
