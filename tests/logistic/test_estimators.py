"""``LogisticRegression`` and ``LogisticRegressionCV`` against scikit-learn and statsmodels."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn import linear_model
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from tests.logistic.samples import classification


@parametrize_with_checks(
    [fr.LogisticRegression(), fr.LogisticRegression(l1_ratio=0.5), fr.LogisticRegressionCV(Cs=3)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": 0.05, "fit_intercept": False},
        {"C": np.inf},
        {"class_weight": "balanced"},
        {"class_weight": {"b": 3.0}},
        {"l1_ratio": 1, "C": 0.1, "solver": "saga"},
        {"l1_ratio": 0.5, "C": 0.1, "solver": "saga"},
    ],
)
def test_changing_the_import_changes_nothing(classes, options):
    X, y = classification(150, 5, classes)
    y, weights = np.array(["b", "a", "c"])[y], np.linspace(0.5, 1.5, 150)
    options = {"solver": "newton-cg", "tol": 1e-12, "max_iter": 20_000, "random_state": 0} | options
    ours, theirs = (home.LogisticRegression(**options).fit(X, y, weights) for home in (fr, linear_model))
    for name in "coef_", "intercept_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7, strict=True)
    for name in "predict_proba", "predict_log_proba", "decision_function":
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), atol=1e-6, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.n_iter_.shape == theirs.n_iter_.shape


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "l2", "l1_ratio": 1}, {}),
    ],
)
def test_penalty_is_honoured(old, new):
    X, y = classification(80, 4)
    assert_array_equal(*(fr.LogisticRegression(**options).fit(X, y).coef_ for options in (old, new)))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize(
    ("classes", "options"),
    [(2, {}), (3, {}), (2, {"l1_ratios": [0.2, 1.0], "solver": "saga", "scoring": "accuracy"})],
)
def test_cv_is_a_drop_in(classes, options, legacy):
    X, y = classification(120, 4, classes)
    shared = {"Cs": [0.03, 0.3, 3], "cv": 3, "scoring": "neg_log_loss", "solver": "newton-cg", "tol": 1e-10}
    options = shared | {"max_iter": 20_000, "use_legacy_attributes": legacy, "random_state": 0} | options
    ours = fr.LogisticRegressionCV(shuffle=False, **options).fit(X, y)
    theirs = linear_model.LogisticRegressionCV(**options).fit(X, y)
    for name in "coef_", "intercept_", "C_", "Cs_", "scores_", "coefs_paths_":
        own, other = getattr(ours, name), getattr(theirs, name)
        if isinstance(other, dict):
            assert list(own) == list(other)
            own, other = list(own.values()), list(other.values())
        assert_allclose(own, other, atol=1e-6, strict=True)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("classes", [2, 3])
def test_summary_equals_statsmodels(backend, classes, intercept):
    X, y = classification(300, 4, classes)
    X[:, 0] += 100 * intercept
    summary = fr.LogisticRegression(C=np.inf, fit_intercept=intercept).fit(X, y).summary()
    theirs = (sm.Logit if classes == 2 else sm.MNLogit)(y, sm.add_constant(X) if intercept else X).fit(disp=0)
    for own, other in (
        (summary.coef, theirs.params),
        (summary.std_error, theirs.bse),
        (summary.p_value, theirs.pvalues),
    ):
        assert_allclose(own, other.T.ravel(), rtol=1e-7)
    assert_allclose([summary.log_likelihood, summary.aic, summary.bic], [theirs.llf, theirs.aic, theirs.bic])


@pytest.mark.parametrize("scale", [1e-3, 1e11])
def test_standard_errors_ignore_the_scale_of_weights_and_rows_without_any(scale):
    X, y = classification(150, 3)
    weights = np.arange(150) % 3
    kept = weights > 0
    scaled = fr.LogisticRegression(C=np.inf).fit(X, y, scale * weights).summary()
    plain = fr.LogisticRegression(C=np.inf).fit(X[kept], y[kept], weights[kept]).summary()
    assert_allclose(scaled.std_error, plain.std_error, rtol=1e-9)


def test_aliased_terms_have_no_standard_errors():
    X, y = classification(200, 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "twice": 2 * X[:, 1], "constant": 3.0})
    summary, plain = (fr.LogisticRegression(C=np.inf).fit(Z, y).summary() for Z in (frame, X))
    assert summary.aliased == ["b", "twice", "constant"]
    assert_allclose(summary.std_error[:2], plain.std_error[:2], rtol=1e-7)


def test_factors_and_labels_of_any_type():
    X, y = classification(200, 2)
    frame = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > X[:, 1].mean(), "up", "down")})
    model = pickle.loads(pickle.dumps(fr.LogisticRegression(C=np.inf).fit(frame, pd.Series(y == 1))))
    theirs = sm.Logit(y, sm.add_constant(np.column_stack([X[:, 0], frame["side"] == "up"]))).fit(disp=0)
    assert_allclose(model.predict_proba(frame)[:, 1], theirs.predict(), atol=1e-9)
    assert model.predict(frame).dtype == bool
    with pytest.raises(ValueError, match="another order"):
        model.predict(frame[["side", "x"]])


MEASURES = {
    None: lambda model, X, y: log_loss(y, model.predict_proba(X)),
    "error_rate": lambda model, X, y: 1 - model.score(X, y),
    "roc_auc": lambda model, X, y: -roc_auc_score(y, model.decision_function(X)),
}


@pytest.mark.parametrize(
    ("p", "l1_ratio", "standardize", "scoring"),
    [(5, 0, True, None), (5, 1, True, "error_rate"), (5, 0, False, "roc_auc"), (300, 0, False, None),
     (300, 0, True, None), (1600, 1, True, None)],
)  # fmt: skip
def test_fold_errors_equal_refits(p, l1_ratio, standardize, scoring):
    X, y = classification(90, p)
    X[7, 4] = 1e8 if standardize else 30
    X[:, 3] = np.arange(90) < 5  # constant in one training set
    splits, Cs = list(StratifiedKFold(3).split(X, y)), [0.1, 2.0]
    model = fr.LogisticRegression(l1_ratio=l1_ratio, standardize=standardize, class_weight="balanced")
    found = fr.tune(model, X, y, grid={"C": Cs}, cv=splits, scoring=scoring)
    for (candidate, fold), error in np.ndenumerate(found.fold_errors):
        train, held = splits[fold]
        refit = model.set_params(C=Cs[candidate]).fit(X[train], y[train])
        if abs(refit.decision_function(X[held])).max() < 30:  # scikit-learn clips its log loss
            assert error == pytest.approx(MEASURES[scoring](refit, X[held], y[held]), abs=1e-6)


def test_rows_sorted_by_label_tune_like_shuffled_ones():
    X, y = classification(600, 5, 3)
    order = np.argsort(y)
    errors = [
        fr.tune(fr.LogisticRegression(), X[rows], y[rows]).mean_error.min() for rows in (order, slice(None))
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.03)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
@pytest.mark.parametrize("ratios", [[0], [1], [0, 1]])
def test_the_default_grid_holds_the_best_penalty_at_any_scale(ratios, scale):
    X, y = classification(200, 30)
    model = fr.LogisticRegressionCV(l1_ratios=ratios, use_legacy_attributes=False).fit(X * scale, y)
    assert model.Cs_[0] < model.C_ < model.Cs_[-1]


def test_one_standard_error_is_never_more_complex():
    X, y = classification(200, 20)
    simple, best = (fr.LogisticRegressionCV(l1_ratios=[1], rule=rule).fit(X, y) for rule in ("1se", "min"))
    assert np.count_nonzero(simple.coef_) <= np.count_nonzero(best.coef_) and simple.C_ < best.C_


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fr.LogisticRegression(C=0), "C must be"),
        (fr.LogisticRegression(C=np.nan), "C must be"),
        (fr.LogisticRegression(l1_ratio=2), "l1_ratio"),
        (fr.LogisticRegression(penalty="l3"), "penalty"),
        (fr.LogisticRegression(solver="liblinear"), "liblinear"),
        (fr.LogisticRegression(class_weight={7: 1}), "class_weight"),
        (fr.LogisticRegression(class_weight={0: -1}), "class_weight"),
        (fr.LogisticRegressionCV(refit=False), "refit"),
        (fr.LogisticRegressionCV(Cs=[1, -1]), "C must be"),
        (fr.LogisticRegressionCV(penalty="elasticnet"), "l1_ratios"),
    ],
)
def test_bad_parameters_are_refused_by_name(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*classification(30, 2))


def test_one_class_and_a_penalised_summary_are_refused():
    X, y = classification(30, 2)
    with pytest.raises(ValueError, match="only one class"):
        fr.LogisticRegression().fit(X, 0 * y)
    with pytest.raises(ValueError, match="without a penalty"):
        fr.LogisticRegression().fit(X, y).summary()


@pytest.mark.parametrize("classes", [2, 3])
def test_tiny_probabilities_keep_their_digits(backend, classes):
    X, y = classification(60, 3, classes)
    model, far = fr.LogisticRegression().fit(X, y), X * np.geomspace(1, 1e4, 60)[:, None]
    scores = far @ model.coef_.T + model.intercept_
    scores = np.column_stack([np.zeros(60), scores]) if classes == 2 else scores
    assert_allclose(model.predict_proba(far), special.softmax(scores, axis=1), rtol=1e-9, atol=1e-300)
    assert_allclose(model.predict_log_proba(far), special.log_softmax(scores, axis=1), atol=1e-12)
