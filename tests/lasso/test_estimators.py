"""The lasso estimators, and the path as a result."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from tests.problems import regression
from tests.reference import lasso as reference

TIGHT = {"tol": 1e-13, "max_iter": 100_000}


@parametrize_with_checks([fr.Lasso(), fr.ElasticNet(), fr.LassoCV(), fr.ElasticNetCV()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("options", [{}, {"positive": True, "fit_intercept": False, "selection": "random"}])
def test_changing_the_import_gives_the_same_fit(rng, name, targets, options):
    X, y = regression(50, 7)
    y, weights = (y + rng.normal(size=(*targets, 50))).T, rng.random(50)
    ours, theirs = (
        getattr(home, name)(0.1, **TIGHT, **options).fit(X, y, weights) for home in (fr, linear_model)
    )
    for attribute in "coef_", "intercept_", "dual_gap_":
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-8)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8, strict=True)
    assert_allclose(ours.sparse_coef_.toarray().ravel(), theirs.coef_.ravel(), atol=1e-8)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {"alphas": 12, "eps": 0.01}),
        ("LassoCV", {"alphas": [0.01, 1, 0.1], "positive": True}),
        ("ElasticNetCV", {"alphas": 8}),
        ("ElasticNetCV", {"alphas": 8, "l1_ratio": [0.2, 0.9]}),
        ("ElasticNetCV", {"alphas": [0.1, 0.3], "l1_ratio": [0.2, 0.9]}),
    ],
)
def test_changing_the_import_gives_the_same_search(rng, name, options):
    (X, y), weights = regression(53, 7), rng.random(53)
    ours = getattr(fr, name)(shuffle=False, **options).fit(X, y, weights)
    theirs = getattr(linear_model, name)(**TIGHT, **options).fit(X, y, weights)
    for attribute in ["coef_", "intercept_", "alpha_", "alphas_", "mse_path_"] + ["l1_ratio_"] * (
        name != "LassoCV"
    ):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"penalty_factor": [0, 1, 1, 2, 1, 1]}])
def test_fold_errors_equal_refits(route, rng, options):
    (X, y), weights, alphas = regression(36, 6), rng.integers(0, 3, 36), [0.5, 0.05]
    X[3, 1], X[:, 4] = 1e8 if "standardize" in options else 0, np.arange(36) < 5  # both lie in one fold
    splits = list(KFold(4).split(X))
    model = fr.LassoCV(alphas=alphas, cv=splits, **options).fit(X, y, weights + (np.arange(36) == 3))
    expected = reference.fold_errors(X, y, splits, alphas, weights + (np.arange(36) == 3), **options)
    assert_allclose(model.mse_path_, expected, rtol=100 * route)


def test_noise_free_errors_are_tiny_and_never_negative(backend):
    X, y = regression(80, 6, noise=0)
    errors = fr.LassoCV(alphas=[1e-3, 1e-13]).fit(X, y).mse_path_
    assert 0 <= errors[1].min() and errors[1].max() < 1e-20


@pytest.mark.parametrize("p", [6, 300])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_bound_is_met_at_the_equivalent_penalty(backend, p, standardize):
    X, y = regression(40, p)
    model = fr.Lasso(bound=2.0, standardize=standardize).fit(X, y)
    assert np.abs(model.coef_) @ (X.std(0) if standardize else np.ones(p)) == pytest.approx(2.0, rel=1e-11)
    assert reference.violation(X, y, model.coef_, model.alpha_, standardize=standardize) < 1e-10


def test_a_slack_bound_gives_least_squares_and_a_zero_bound_nothing():
    X, y = regression(40, 6)
    model = fr.Lasso(bound=1e3).fit(X, y)
    assert model.alpha_ == 0
    assert_allclose(model.coef_, np.linalg.lstsq(X - X.mean(0), y)[0], atol=1e-10)
    assert not fr.Lasso(bound=0).fit(X, y).coef_.any()


def test_bounds_and_blends_are_tuned_like_any_parameter():
    X, y = regression(40, 6)
    splits = list(KFold(3).split(X))
    for grid in {"bound": [3.0, 0.5, 99.0]}, {"relax": [0, 0.5, 1], "alpha": [0.1, 0.6]}:
        t = fr.tune(fr.Lasso(), X, y, grid=grid, cv=splits)
        for point, errors in zip(t.params, t.fold_errors):
            fits = [fr.Lasso(**point).fit(X[train], y[train]) for train, _ in splits]
            assert_allclose(
                errors, [np.mean((y[h] - f.predict(X[h])) ** 2) for f, (_, h) in zip(fits, splits)]
            )
    assert fr.tune(fr.Lasso(bound=1), X, y, cv=3).best_params["bound"] > 1
    assert fr.LassoCV(relax=[0, 1], alphas=5).fit(X, y).mse_path_.shape == (2, 5, 5)


def test_max_size_limits_the_search():
    X, y = regression(60, 20, true=15)
    model = fr.LassoCV(max_size=4).fit(X, y)
    assert 0 < np.count_nonzero(model.coef_) <= 4 and len(model.alphas_) == 100


def test_a_path_solves_new_penalties_until_it_is_stored_or_its_data_changes():
    X, y = regression(40, 6)
    path = fr.lasso_path(X, y, alphas=5, max_size=3)
    assert_allclose(path.at(alpha=0.0123).coef, reference.lasso(X, y, 0.0123)[0], atol=1e-9)
    stored = pickle.loads(pickle.dumps(path))
    assert_allclose(stored.at(alpha=path.alphas[0]).predict(X), y.mean())
    with pytest.raises(ValueError, match="stored path"):
        stored.at(alpha=0.0123)
    for changed in X, y:
        changed[:] = changed[::-1].copy()
        with pytest.raises(ValueError, match="has changed"):
            path.at(alpha=0.0123)
        changed[:] = changed[::-1].copy()
    X[1, 0] += 1
    with pytest.raises(ValueError, match="has changed"):
        path.at(alpha=0.0123)


def test_column_names_reach_tables_and_plots_as_text():
    X, y = regression(40, 3)
    X = pd.DataFrame(X, columns=["$a_$", "_b", "<i>c"])
    path = fr.lasso_path(X, y)
    assert list(path.to_frame().columns[-3:]) == list(X.columns) and "<i>" not in path._repr_html_()
    ax = path.plot()
    ax.figure.canvas.draw()
    assert len(ax.get_legend().get_texts()) == 3
    with pytest.raises(ValueError, match="another order"):
        path.predict(X[X.columns[::-1]])


@pytest.mark.parametrize(
    "bad",
    [
        {"alphas": [-1.0]},
        {"alphas": [np.nan]},
        {"alphas": 0},
        {"l1_ratio": 1.5},
        {"eps": 0},
        {"relax": 2},
        {"relax": 1, "positive": True},
        {"penalty_factor": [1, 1]},
        {"penalty_factor": [1, -1, 1]},
        {"max_size": -1},
        {"solver": "lars"},
        {"standardize": "yes"},
        {"n_jobs": 0},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        fr.lasso_path(*regression(10, 3), **bad)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("n", [5, 400_000])
def test_predict_refuses_a_bad_value_even_where_the_coefficient_is_zero(layout, bad, n):
    X = np.ones((n, 3))
    X[2, 1] = bad
    with pytest.raises(ValueError, match="row 2, column 1"):
        fr.Lasso(1e6).fit(*regression(10, 3)).predict(layout(X))
