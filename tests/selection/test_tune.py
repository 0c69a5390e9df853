"""``tune``: its splits, its rules, and the agreement of the fast route with plain refits."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model, model_selection
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastreg as fr
from fastreg.selection.rules import FoldErrors
from tests.problems import regression
from tests.reference import lasso as reference

GRID = {"alpha": [0.05, 1.0, 0.3]}
THEIRS = linear_model.Lasso(tol=1e-13, max_iter=100_000)
GROUPS = np.arange(42) // 3 * 7 % 11
WEIGHTS = np.arange(42) % 5 / 2


class Spy(linear_model.LinearRegression):
    """Records which rows it sees. Column 0 holds the row's number."""

    seen = ()

    def fit(self, X, y):
        Spy.seen += (("fit", set(X[:, 0].astype(int))),)
        return super().fit(X, y)

    def predict(self, X):
        Spy.seen += (("predict", set(X[:, 0].astype(int))),)
        return super().predict(X)


def rows_seen(n, **options):
    Spy.seen = ()
    fr.tune(Spy(), np.arange(n, dtype=float)[:, None], np.sin(np.arange(n)), **options)
    return [rows for _, rows in Spy.seen]


@pytest.mark.parametrize(
    "options",
    [
        {"cv": 4},
        {"cv": 4, "n_repeats": 2, "random_state": 5, "sample_weight": WEIGHTS},
        {"cv": 3, "shuffle": False, "test_size": 0.2},
        {"cv": 0.3, "rule": "1se"},
        {"cv": "loo", "sample_weight": WEIGHTS},
        {"cv": "loo", "groups": GROUPS, "test_size": 2},
        {"cv": model_selection.TimeSeriesSplit(3), "test_size": 6, "shuffle": False},
        {"cv": model_selection.GroupKFold(3), "groups": GROUPS},
        {"cv": 3, "scoring": "neg_mean_absolute_error", "sample_weight": WEIGHTS},
    ],
    ids=lambda options: "-".join(options),
)
def test_the_fast_route_equals_plain_refits(backend, options):
    X, y = regression(42, 6)
    ours = fr.tune(fr.Lasso(), X, y, grid=GRID, **options)
    theirs = fr.tune(THEIRS, X, y, grid=GRID, complexity="-alpha", **options)
    for name in "fold_errors", "mean_error", "std_error", "train_error":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-9)
    assert ours.best_params == theirs.best_params
    assert ours.test_error == pytest.approx(theirs.test_error)
    assert_allclose(ours.model.coef_, theirs.model.coef_, atol=1e-8)


def test_errors_equal_the_reference_and_a_generator_is_used_once(backend):
    X, y = regression(42, 6)
    splits = list(model_selection.ShuffleSplit(3, random_state=0).split(X))
    t = fr.tune(fr.Lasso(), X, y, grid=GRID, cv=iter(splits))
    expected = reference.fold_errors(X, y, splits, GRID["alpha"])
    assert_allclose(t.fold_errors, expected)
    assert_allclose([t.mean_error, t.std_error], [expected.mean(1), expected.std(1, ddof=1) / np.sqrt(3)])
    assert_allclose(
        t.model.coef_, reference.lasso(X, y, GRID["alpha"][expected.mean(1).argmin()])[0], atol=1e-10
    )


def test_leave_one_out_over_many_rows_equals_scikit_learn():
    X, y = regression(150, 3)
    scores = model_selection.cross_val_score(
        THEIRS, X, y, cv=model_selection.LeaveOneOut(), scoring="neg_mean_squared_error"
    )
    assert_allclose(fr.tune(fr.Lasso(), X, y, grid={}, cv="loo").fold_errors[0], -scores, atol=1e-9)


def test_results_follow_the_product_of_the_grid():
    X, y = regression(42, 6)
    grid = {"alpha": [0.1, 0.5], "l1_ratio": [0.9, 0.2], "fit_intercept": [True, False]}
    model = fr.ElasticNet()
    t = fr.tune(model, X, y, grid=grid, cv=3)
    assert t.params == [dict(zip(grid, point)) for point in itertools.product(*grid.values())]
    expected = fr.tune(linear_model.ElasticNet(tol=1e-13, max_iter=10**5), X, y, grid=grid, cv=3)
    assert_allclose(t.mean_error, expected.mean_error)
    assert model.alpha == 1.0 and not hasattr(model, "coef_")
    assert t.to_frame()["chosen"].sum() == 1 and len(t.plot().lines) > 8
    assert_allclose(pickle.loads(pickle.dumps(t)).model.predict(X), expected.model.predict(X))


@pytest.mark.parametrize("cv", [3, "loo", 0.3])
def test_no_group_is_split_and_test_rows_are_seen_once(cv):
    *tuning, tested = rows_seen(42, cv=cv, groups=GROUPS, test_size=0.2)
    for rows in *tuning, tested:
        assert rows == set(np.flatnonzero(np.isin(GROUPS, GROUPS[list(rows)])))
    assert not tested & set().union(*tuning) and tested | tuning[-1] == set(range(42))


def test_each_run_of_rows_is_dealt_to_all_the_folds():
    held = rows_seen(43, cv=5)[1:10:2]
    assert sorted(row for rows in held for row in rows) == list(range(43))
    assert all(len({row // 5 for row in rows}) == len(rows) for rows in held)
    assert held != rows_seen(43, cv=5, random_state=1)[1:10:2]


def test_sorted_rows_give_about_the_error_of_shuffled_ones():
    X, y = regression(300, 5, noise=3)
    order = np.argsort(y)
    shuffled = fr.tune(fr.Lasso(), X, y, cv=5).mean_error.min()
    assert fr.tune(fr.Lasso(), X[order], y[order], cv=5).mean_error.min() == pytest.approx(shuffled, rel=0.05)
    assert fr.LassoCV().fit(X[order], y[order]).mse_path_.mean(1).min() == pytest.approx(shuffled, rel=0.05)


def test_a_pipeline_is_refitted_whole_so_noise_scores_as_noise(rng):
    X, y = rng.normal(size=(60, 1000)), rng.normal(size=60)
    pipeline = make_pipeline(StandardScaler(), SelectKBest(f_regression, k=10), fr.Lasso())
    assert fr.tune(pipeline, X, y, grid={"lasso__alpha": [0.01, 0.05]}, cv=5).mean_error.min() > y.var()


@pytest.mark.parametrize("seed", range(5))
def test_one_standard_error_takes_the_simplest_model_within_reach(seed):
    t = fr.tune(fr.Lasso(), *regression(50, 30, rho=0.9, seed=seed), rule="1se")
    least = t.mean_error.argmin()
    within = np.flatnonzero(t.mean_error <= t.mean_error[least] + t.std_error[least])
    assert t.best_index == min(within, key=lambda index: (t.df[index], -t.params[index]["alpha"]))


def test_a_nan_never_wins():
    errors = FoldErrors(np.array([[[np.nan, 0.0], [2.0, 3.0], [4.0, 4.0]]]))
    assert errors.choose("min", None) == errors.choose("1se", np.array([[0.0, 1.0, 2.0]])) == 1


def test_another_librarys_classifier_is_scored_by_log_loss():
    X, y = regression(60, 3)
    labels, cv = np.where(y > 3, "yes", "no"), model_selection.StratifiedKFold(3)
    model = linear_model.LogisticRegression()
    for scoring, theirs, shift in (None, "neg_log_loss", 0), ("error_rate", "accuracy", 1):
        expected = shift - model_selection.cross_val_score(model, X, labels, cv=cv, scoring=theirs)
        assert_allclose(
            fr.tune(model, X, labels, cv=3, shuffle=False, scoring=scoring).fold_errors[0], expected
        )


@pytest.mark.parametrize(
    ("model", "bad", "message"),
    [
        (fr.Lasso(), {"cv": 43}, "at least 43 rows"),
        (fr.Lasso(), {"cv": 1}, "cv must be at least 2"),
        (fr.Lasso(), {"cv": "kfold"}, "cv must be"),
        (fr.Lasso(), {"cv": [([0, 1], [99])]}, "cv must give"),
        (fr.Lasso(), {"rule": "best"}, "rule"),
        (fr.Lasso(), {"grid": {"alfa": [1]}}, "alfa"),
        (fr.Lasso(), {"grid": {"alpha": []}}, "empty"),
        (fr.Lasso(), {"grid": {"alpha": [-1]}}, "alpha"),
        (fr.Lasso(), {"test_size": 1.5}, "test_size"),
        (fr.Lasso(), {"groups": [1, 2]}, "groups"),
        (fr.Lasso(), {"n_repeats": 2, "shuffle": False}, "n_repeats"),
        (fr.Lasso, {}, "estimator instance"),
        (THEIRS, {"rule": "1se"}, "complexity"),
    ],
)
def test_a_bad_argument_is_named(model, bad, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.tune(model, *regression(42, 3), **bad)
