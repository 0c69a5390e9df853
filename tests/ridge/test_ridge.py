import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from fastreg.design.batch import RowBatch
from fastreg.design.data import check_data
from tests.problems import regression
from tests.reference import ridge as reference

pytestmark = pytest.mark.filterwarnings("ignore:the best penalty")
GRID = np.geomspace(1e-2, 1e3, 12)
ESTIMATORS = [
    fr.LinearRegression(),
    fr.Ridge(),
    fr.Ridge(bound=50.0),
    fr.RidgeCV(),
    fr.BayesianLinearRegression(1.0, 0.5),
    fr.BayesianLinearRegression(),
    fr.PolynomialRegression(),
]


def expected_failures(estimator):
    if isinstance(estimator, fr.BayesianLinearRegression) and estimator.noise_variance is None:
        reason = "a weight is a row's precision, and the evidence counts that row once"
        return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}
    reason = "n_iter_ is None after a direct solve, as in scikit-learn's Ridge"
    return {"check_non_transformer_estimators_n_iter": reason} if isinstance(estimator, fr.Ridge) else {}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(40, 6), (8, 20)])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False, "solver": "svd"}, {"alpha": [1, 5, 20]}])
def test_ridge_is_a_drop_in(shape, targets, options, rng):
    X, y, weights = regression(*shape)[0], rng.normal(size=(shape[0], *targets)), rng.uniform(1, 2, shape[0])
    if "alpha" in options and targets != (3,):
        with pytest.raises(ValueError, match="alpha"):
            fr.Ridge(**options).fit(X, y)
        return
    ours, theirs = (module.Ridge(**options).fit(X, y, weights) for module in (fr, linear_model))
    assert_allclose(ours.coef_, theirs.coef_, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, strict=True)
    assert ours.to_frame().shape == (shape[1] + 1, y[0].size)
    assert_allclose(ours.predict(X), theirs.predict(X), strict=True)


def test_positive_ridge_matches_scikit_learn():
    X, y = regression(50, 8)
    theirs = linear_model.Ridge(3, positive=True, tol=1e-14).fit(X, y)
    assert (theirs.coef_ == 0).any()
    assert_allclose(fr.Ridge(3, positive=True).fit(X, y).coef_, theirs.coef_, atol=1e-6)


@pytest.mark.parametrize("shape", [(40, 6), (15, 30)])
@pytest.mark.parametrize("targets", [1, 2])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True, "fit_intercept": False},
        {"scoring": "r2", "store_cv_results": True},
        {"cv": KFold(4)},
        {"cv": KFold(3), "scoring": "neg_mean_absolute_error"},
    ],
)
def test_ridge_cv_is_a_drop_in(shape, targets, options, rng):
    X, y = regression(*shape)
    y = y if targets == 1 else np.column_stack([y, X[:, 0] + 3 * rng.normal(size=len(y))])
    ours, theirs = (module.RidgeCV(GRID, **options).fit(X, y) for module in (fr, linear_model))
    for name in ["alpha_", "best_score_", "coef_"] + ["cv_results_"] * ("store_cv_results" in options):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_)


@pytest.mark.parametrize("alpha", [10, 2.5, np.int64(3)])
def test_a_scalar_is_one_penalty_as_in_scikit_learn(alpha):
    X, y = regression(40, 6)
    ours, theirs = (module.RidgeCV(alphas=alpha).fit(X, y) for module in (fr, linear_model))
    assert ours.alphas_.tolist() == [ours.alpha_] == [alpha]
    assert_allclose(ours.coef_, theirs.coef_)
    assert_allclose(ours.best_score_, theirs.best_score_)


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_weighted_leave_one_out_scores_as_scikit_learn_does(scoring, rng):
    (X, y), weights = regression(40, 12, noise=3), rng.uniform(0.2, 5, 40)
    ours, theirs = (
        module.RidgeCV(GRID, scoring=scoring, store_cv_results=True).fit(X, y, weights)
        for module in (fr, linear_model)
    )
    assert ours.alpha_ == theirs.alpha_
    assert_allclose([ours.best_score_, ours.scores_.max()], theirs.best_score_)
    assert_allclose(ours.cv_results_, theirs.cv_results_)


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (fr.Ridge(), {"alpha": [0.0, 1.0, 30.0]}),
        (fr.Ridge(standardize=True), {"alpha": [1.0, 30.0]}),
        (fr.Ridge(), {"bound": [0.5, 2.0]}),
        (fr.LinearRegression(), {"fit_intercept": [True, False]}),
        (fr.BayesianLinearRegression(), {"prior_variance": [0.1, 1.0]}),
        (fr.PolynomialRegression(), {"degree": [0, 1, 2]}),
        (fr.PolynomialRegression(2), {"alpha": [0.1, 10.0]}),
    ],
)
def test_tuning_by_leave_one_out_equals_refits(model, grid, rng):
    (X, y), weights = regression(20, 3), rng.uniform(0.5, 2, 20)
    found = fr.tune(model, X, y, grid=grid, cv="loo", sample_weight=weights)
    for params, error in zip(found.params, found.mean_error):
        twin = type(model)(**model.get_params() | params)
        misses = [
            y[i] - twin.fit(X[kept], y[kept], weights[kept]).predict(X[i])
            for kept, i in LeaveOneOut().split(X)
        ]
        assert error == pytest.approx(np.average(np.ravel(misses) ** 2, weights=weights))


def test_standardised_ridge_cv_takes_ten_folds_and_an_outlier_does_not_leak():
    X, y = regression(60, 4)
    X[7, 0] = 1e8
    tuned = fr.tune(fr.Ridge(standardize=True), X, y, grid={"alpha": GRID}, cv=10)
    assert_allclose(fr.RidgeCV(GRID, standardize=True).fit(X, y).scores_, -tuned.mean_error)
    errors = fr.tune(fr.Ridge(standardize=True), X, y, grid={"alpha": GRID}, cv=KFold(3)).fold_errors
    for fold, (kept, held) in enumerate(KFold(3).split(X)):
        fits = [reference.ridge(X[kept], y[kept], alpha, standardize=True) for alpha in GRID]
        assert_allclose(errors[:, fold], [np.mean((y[held] - X[held] @ w - b) ** 2) for w, b, _ in fits])


@pytest.mark.parametrize("shape", [(40, 6), (15, 30)])
def test_gcv_follows_its_formula(shape):
    X, y = regression(*shape)
    fits = [reference.ridge(X, y, alpha) for alpha in GRID]
    expected = [np.mean((y - X @ w - b) ** 2) / (1 - (df + 1) / len(y)) ** 2 for w, b, df in fits]
    assert_allclose(fr.RidgeCV(GRID, cv="gcv").fit(X, y).scores_, np.negative(expected))
    assert_allclose(fr.ridge_path(X, y, GRID).criterion("gcv")[::-1], expected)


def test_moments_serve_folds_and_gcv_but_not_leave_one_out():
    X, y = regression(80, 6, noise=3)
    moments = fr.Moments.from_chunks([(X, y)], folds=5)
    for cv in 5, "gcv":
        assert_allclose(fr.RidgeCV(cv=cv).fit(moments).coef_, fr.RidgeCV(cv=cv).fit(X, y).coef_)
    with pytest.raises(ValueError, match="needs the rows"):
        fr.RidgeCV().fit(fr.Moments.from_data(X, y))


@pytest.mark.parametrize("shape", [(50, 8), (10, 30)])
def test_the_default_grid_follows_the_spectrum(shape, rng):
    (X, y), copies = regression(*shape), rng.integers(0, 4, shape[0])
    path = fr.ridge_path(X, y)
    assert path.df[0] < 0.01
    assert path.df[-1] == pytest.approx(min(shape[0] - 1, shape[1]))
    assert_allclose(fr.ridge_path(1e6 * X, y).alphas, 1e12 * path.alphas)
    repeated = fr.ridge_path(X.repeat(copies, axis=0), y.repeat(copies))
    weighted = fr.ridge_path(X, y, sample_weight=copies)
    assert_allclose(weighted.alphas, repeated.alphas)
    assert_allclose(weighted.coefs, repeated.coefs, atol=1e-10)
    assert_allclose(weighted.rss, repeated.rss, atol=1e-9)
    assert_allclose(path.at(alpha=0.37).coef, reference.ridge(X, y, 0.37)[0])


def test_noise_free_y_is_recovered_by_the_default_grid():
    X, y = regression(100, 5, noise=0)
    assert_allclose(fr.RidgeCV().fit(X, y).predict(X), y, atol=1e-7)


def test_only_the_end_of_a_given_grid_draws_a_warning():
    X, y = regression(100, 5, noise=0)
    with pytest.warns(UserWarning, match="end of alphas") as caught:
        fr.RidgeCV([10.0, 100.0]).fit(X, y)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        fr.RidgeCV().fit(X, y)
        fr.RidgeCV([0.0, 1.0]).fit(X, y)


def test_the_one_standard_error_rule_never_weakens_the_penalty():
    X, y = regression(50, 20, noise=3)
    assert fr.RidgeCV(rule="1se").fit(X, y).alpha_ > fr.RidgeCV().fit(X, y).alpha_


@pytest.mark.parametrize("shape", [(40, 6), (10, 30)])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"include": [0]}])
def test_a_bound_is_met_by_the_equivalent_penalty(shape, options):
    X, y = regression(*shape)
    units = X.std(axis=0) if "standardize" in options else np.arange(shape[1]) >= ("include" in options)
    for alpha in 1e-3, 2.0, 1e5:
        expected = fr.Ridge(alpha, **options).fit(X, y).coef_
        model = fr.Ridge(bound=np.sum((units * expected) ** 2), **options).fit(X, y)
        assert model.alpha_ == pytest.approx(alpha)
        assert_allclose(model.coef_, expected)
    slack, closed = (fr.Ridge(bound=bound, **options).fit(X, y) for bound in (1e9, 0))
    assert (slack.alpha_, closed.alpha_) == (0, np.inf)
    assert_allclose(slack.coef_, fr.Ridge(0, **options).fit(X, y).coef_)
    assert not (units * closed.coef_).any()


def test_bound_has_a_default_grid():
    X, y = regression(60, 10, noise=3)
    by_bound, by_alpha = (fr.tune(model, X, y) for model in (fr.Ridge(bound=1), fr.Ridge()))
    assert by_bound.mean_error.min() == pytest.approx(by_alpha.mean_error.min(), rel=0.1)


def test_included_columns_are_found_by_name():
    X, y = regression(30, 3)
    model = fr.Ridge(50, include="b", penalty_factor={"c": 2}).fit(pd.DataFrame(X, columns=list("abc")), y)
    assert_allclose(model.coef_, reference.ridge(X, y, 50, factors=np.array([1, 0, 2]))[0])


def test_large_sparse_data_is_iterated_and_never_changed(rng):
    X = sparse.random_array((3000, 600), density=0.01, format="csr", rng=rng)
    y, before = rng.normal(size=3000), X.copy()
    model = fr.Ridge().fit(X, y)
    assert model.solver_ == "sparse_cg"
    assert_allclose(model.coef_, linear_model.Ridge().fit(X.toarray(), y).coef_, atol=1e-10)
    assert not (X != before).nnz


@pytest.mark.parametrize("model", [*ESTIMATORS, fr.RidgeCV(cv=2)], ids=repr)
def test_degenerate_data(model):
    X, y = regression(12, 2)
    assert_allclose(model.fit(X, np.full(12, 0.1)).predict(X), 0.1)
    assert_allclose(model.fit(np.full((12, 2), 0.1), y).predict(X), y.mean())
    assert np.isfinite(model.fit(X[:2, :1], y[:2]).predict(X[:, :1])).all()


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
@pytest.mark.parametrize("shape", [(40, 3), (6, 7)])
def test_any_layout_and_offset_gives_the_same_slopes(model, shape, rng):
    X, y = rng.integers(-999, 999, shape), rng.normal(size=shape[0])
    expected = model.fit(X.astype(float), y).predict(X)
    for form in X.tolist(), X.astype(np.float32, order="F"), X.repeat(2, axis=1)[:, ::2], X + 1.7e12:
        assert_allclose(model.fit(form, y).predict(form), expected, atol=1e-5)


@pytest.mark.parametrize("model", [*ESTIMATORS, fr.RidgeCV(cv=3), fr.RidgeCV(cv="gcv")], ids=repr)
@pytest.mark.parametrize("shape", [(30, 3), (6, 7)])
def test_a_batch_of_replicates_equals_separate_fits(model, shape, backend):
    X, y = regression(5 * shape[0], shape[1], noise=2)
    X[: shape[0], 0] = X[: shape[0], 1] * 1e5
    fits = model._solve(RowBatch(check_data(X, y), slabs=5), {})
    for task, rows in enumerate(np.split(np.arange(len(y)), 5)):
        expected = model.fit(X[rows], y[rows]).predict(X[rows[::2]])
        assert_allclose(fits.predict(X[rows[::2]], task).ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (fr.Ridge(-1), "alpha"),
        (fr.Ridge(bound=-1), "bound"),
        (fr.Ridge(bound=1, positive=True), "positive"),
        (fr.Ridge(solver="qr"), "solver"),
        (fr.RidgeCV([1, np.nan]), "alphas"),
        (fr.RidgeCV(cv=3, store_cv_results=True), "store_cv_results"),
        (fr.RidgeCV(cv="gcv", rule="1se"), "rule"),
        (fr.BayesianLinearRegression(0.0), "prior_variance"),
        (fr.PolynomialRegression(1.5), "degree"),
        (fr.PolynomialRegression(penalty="l2"), "penalty"),
    ],
)
def test_bad_parameters_are_named(model, name):
    with pytest.raises(ValueError, match=name):
        model.fit(*regression(10, 2))
