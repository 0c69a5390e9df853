"""``ERMClassifier`` and ``ERMRegressor``: convergence, defaults and refusals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import KFold
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from tests.logistic.samples import classification
from tests.problems import regression
from tests.reference import erm
from tests.reference.logistic import newton_steps


def stochastic_failures(model):
    """scikit-learn's SGD estimators fail these too: a weight is not a second visit."""
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names if model.solver == "sgd" else [], "stochastic")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        fr.ERMClassifier(),
        fr.ERMClassifier("logistic", "newton"),
        fr.ERMRegressor(),
        fr.ERMRegressor("newton"),
    ],
    expected_failed_checks=stochastic_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


SLACK = {"newton": 1e-12, "gd": 1e-10, "sgd": 2e-3, "adam": 2e-3}


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
@pytest.mark.parametrize("solver", SLACK)
def test_default_steps_reach_the_logistic_minimum(backend, solver, scale):
    X, y = classification(300, 5)
    X = X * scale * [1, 30, 1, 0.1, 1]
    best = newton_steps(X, y, 1e-4, 12)[-1]
    model = fr.ERMClassifier("logistic", solver).fit(X, y)
    reached = erm.objective(X, y, model.coef_, model.intercept_, "logistic", 1e-4)
    assert model.converged_ and model.history_[-1] == pytest.approx(reached)
    assert reached == pytest.approx(
        erm.objective(X, y, best[:-1], best[-1], "logistic", 1e-4), rel=SLACK[solver]
    )


@pytest.mark.parametrize(
    "options", [{"solver": name} for name in SLACK] + [{"batch_size": 16, "momentum": 0.8}]
)
@pytest.mark.parametrize("l1_ratio", [0.1, 1])
def test_the_regressor_reaches_the_elastic_net(options, l1_ratio):
    X, y = regression(300, 8)
    y = 1e3 * y + 1e6
    model = fr.ERMRegressor(alpha=50.0, l1_ratio=l1_ratio, **options).fit(X, y)
    best = ElasticNet(50.0, l1_ratio=l1_ratio, tol=1e-14).fit(X, y)
    reached, least = (
        erm.objective(X, y, m.coef_, m.intercept_, "squared", 50.0, l1_ratio) for m in (model, best)
    )
    assert reached == pytest.approx(least, rel=SLACK[model.solver])
    assert model.history_[-1] == pytest.approx(reached)


@pytest.mark.parametrize("solver", ["gd", "sgd", "adam"])
def test_the_hinge_objective_approaches_that_of_linear_svc(solver):
    X, y = classification(400, 6)
    best = LinearSVC(C=1 / 4, loss="hinge", fit_intercept=False, tol=1e-8, max_iter=10**6).fit(X, y)
    model = fr.ERMClassifier("hinge", solver, alpha=0.01, fit_intercept=False).fit(X, y)
    reached, least = (erm.objective(X, y, m.coef_, 0, "hinge", 0.01) for m in (model, best))
    assert reached == pytest.approx(least, rel=2e-3)


@pytest.mark.parametrize("solver", ["sgd", "gd"])
def test_the_perceptron_separates_separable_data(backend, solver):
    X, _ = classification(300, 4)
    scores = X @ [1, -2, 0.5, 1] - 1
    X, y = X[abs(scores) > 0.2], scores[abs(scores) > 0.2] > 0
    model = fr.ERMClassifier("perceptron", solver).fit(X, y)
    assert model.score(X, y) == 1 and model.converged_ and model.history_[-1] == 0
    assert 0 < model.n_iter_ < 1000


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fr.ERMClassifier("perceptron", max_iter=20), "not be separable"),
        (fr.ERMClassifier(max_iter=3), "did not converge"),
        (fr.ERMRegressor("gd", max_iter=3), "did not converge"),
        (fr.ERMClassifier("logistic", "newton", max_iter=1), "did not converge"),
    ],
)
def test_stopping_short_says_so(model, message):
    with pytest.warns(ConvergenceWarning, match=message):
        model.fit(*classification(100, 3))
    assert not model.converged_ and len(model.history_) == model.max_iter + 1


@pytest.mark.parametrize("solver", ["newton", "gd", "sgd"])
def test_separable_classes_without_a_penalty_are_reported(solver):
    with pytest.warns(ConvergenceWarning, match="separable"):
        fr.ERMClassifier("logistic", solver, alpha=0).fit([[0], [1], [3], [4]], [0, 0, 1, 1])


@pytest.mark.parametrize(
    "model",
    [
        fr.ERMRegressor("gd", step_size=5),
        fr.ERMRegressor(step_size=1e6),
        fr.ERMRegressor(step_size=1e6, l1_ratio=1, momentum=0.5),
        fr.ERMClassifier(alpha=1.0, step_size=5),
        fr.ERMClassifier("logistic", "gd", alpha=1.0, step_size=2.2, max_iter=200),
    ],
)
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_divergence_is_an_error(backend, model, layout):
    X, y = classification(300, 3)
    with pytest.raises(ValueError, match="diverged.*smaller step_size"):
        model.fit(layout(X), y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fr.ERMClassifier("hinge", "newton"), "piecewise linear"),
        (fr.ERMClassifier("perceptron", "newton"), "piecewise linear"),
        (fr.ERMClassifier("squared"), "loss"),
        (fr.ERMRegressor("lbfgs"), "solver"),
        (fr.ERMRegressor("gd", batch_size=5), "batch_size"),
        (fr.ERMRegressor("adam", momentum=0.5), "momentum"),
        (fr.ERMRegressor("newton", step_size=0.1), "step_size"),
        (fr.ERMRegressor("gd", schedule="adaptive"), "adaptive"),
        (fr.ERMRegressor(momentum=1), "momentum"),
        (fr.ERMRegressor(alpha=-1), "alpha"),
        (fr.ERMRegressor(step_size=0), "step_size"),
    ],
)
def test_senseless_options_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*classification(20, 2))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("solver", ["gd", "sgd", "adam", "newton"])
def test_sparse_equals_dense_with_default_steps(solver, standardize):
    X, y = classification(150, 6, density=0.3)
    X[:, 0], X[:, 1], X[::4, 2] = X[:, 0] * 100, 0.1, 5.0
    X[:, 3] = (np.arange(150) % 5 > 0) * (3 + X[:, 4])
    model = fr.ERMClassifier(
        "logistic", solver, alpha=0.01, l1_ratio=0.3, standardize=standardize, max_iter=8, tol=None
    )
    weights = np.arange(150) % 3
    dense = model.fit(X, y, weights).coef_
    assert dense[0, 1] == 0
    for layout in sparse.csr_matrix, sparse.csc_array:
        assert_allclose(model.fit(layout(X), y, weights).coef_, dense, atol=1e-10)


def test_a_bad_entry_of_csr_is_named():
    with pytest.raises(ValueError, match="NaN in row 2, column 1"):
        fr.ERMRegressor().fit(sparse.csr_array([[1, 0], [0, 1], [0, np.nan]]), [1, 2, 3])


@pytest.mark.parametrize("solver", ["gd", "sgd", "adam", "newton"])
def test_timestamps_and_rows_without_weight_change_nothing(solver):
    X, y = regression(200, 3)
    X[:, 0] = np.round(1e3 * X[:, 0])
    weights, model = np.arange(200) % 4 > 0, fr.ERMRegressor(solver, max_iter=10, tol=None)
    plain = model.fit(X[weights], y[weights]).coef_
    assert_allclose(model.fit(X + np.array([1.7e12, 0, 0]), y, weights).coef_, plain, rtol=1e-5)


def test_standardize_and_class_weight_mean_what_they_do_in_logistic_regression():
    X, y = classification(200, 4)
    options = {"standardize": True, "class_weight": "balanced", "l1_ratio": 0.5, "include": [1]}
    expected = fr.LogisticRegression(C=1 / (200 * 0.05), **options).fit(X, y).coef_
    for solver in "gd", "newton":
        assert_allclose(
            fr.ERMClassifier("logistic", solver, alpha=0.05, **options).fit(X, y).coef_, expected, atol=1e-6
        )


@pytest.mark.parametrize("solver", ["sgd", "newton"])
def test_classes_go_one_against_the_rest(solver):
    X, y = classification(200, 4, 3)
    model = fr.ERMClassifier("logistic", solver).fit(X, y)
    alone = [fr.ERMClassifier("logistic", solver).fit(X, y == label) for label in range(3)]
    assert_array_equal(model.coef_, np.vstack([each.coef_ for each in alone]))
    assert model.history_[-1] == pytest.approx(sum(each.history_[-1] for each in alone))
    chances = np.column_stack([each.predict_proba(X)[:, 1] for each in alone])
    assert_allclose(model.predict_proba(X), chances / chances.sum(axis=1, keepdims=True))
    assert not hasattr(fr.ERMClassifier("hinge"), "predict_proba")


def test_early_stopping_keeps_the_best_coefficients(backend):
    X, y = regression(100, 60, true=30, noise=3)
    options = {"solver": "gd", "alpha": 0, "early_stopping": True, "validation_fraction": 0.3}
    model = fr.ERMRegressor(**options).fit(X, y)
    best = model.validation_history_.argmin()
    assert 0 < best == model.n_iter_ - 5
    assert_array_equal(model.coef_, fr.ERMRegressor(max_iter=int(best), tol=None, **options).fit(X, y).coef_)
    whole = erm.objective(X, y, model.coef_, model.intercept_, "squared", 0)
    assert 0.7 * model.history_[best] + 0.3 * model.validation_history_[best] == pytest.approx(whole)


@pytest.mark.parametrize(
    "model", [fr.ERMClassifier(), fr.ERMClassifier("logistic", "newton"), fr.ERMRegressor("newton")]
)
def test_fold_errors_equal_refits(model):
    X, y = classification(90, 4, 3)
    splits, alphas = list(KFold(3).split(X)), [0.01, 0.3]
    scoring = "neg_mean_absolute_error" if isinstance(model, fr.ERMRegressor) else "error_rate"
    found = fr.tune(model, X, y, grid={"alpha": alphas}, cv=splits, scoring=scoring)
    for (candidate, fold), error in np.ndenumerate(found.fold_errors):
        train, held = splits[fold]
        wrong = abs(
            model.set_params(alpha=alphas[candidate]).fit(X[train], y[train]).predict(X[held]) - y[held]
        )
        assert error == pytest.approx(np.mean(wrong > 0 if scoring == "error_rate" else wrong))
    assert len(found.model.history_) > 1


def test_partial_fit_checks_its_chunks():
    X, y = classification(30, 2)
    with pytest.raises(ValueError, match="classes must be passed"):
        fr.ERMClassifier().partial_fit(X, y)
    model = fr.ERMClassifier().partial_fit(X, y, [0, 1])
    with pytest.raises(ValueError, match=r"y holds \[2\]"):
        model.partial_fit(X, y + 1)
    assert not hasattr(fr.ERMRegressor("newton"), "partial_fit")


def test_the_plot_compares_solvers():
    X, y = classification(100, 3)
    newton, gd = (fr.ERMClassifier("logistic", solver).fit(X, y) for solver in ("newton", "gd"))
    ax = newton.plot({"$gd$": gd})
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["newton", r"\$gd\$"]
    assert_allclose(ax.lines[1].get_ydata(), gd.history_ - newton.history_[-1], atol=1e-14)
    assert_array_equal(gd.plot().lines[0].get_ydata(), gd.history_)


@pytest.mark.parametrize("n", [12, 30])
def test_default_runs_converge_on_few_rows(n):
    assert all(fr.ERMClassifier().fit(*classification(n, 4, seed=seed)).converged_ for seed in range(10))
