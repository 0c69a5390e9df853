"""Every route of the logistic solver reaches the minimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

import fastreg as fr
from fastreg.design.batch import RowBatch
from fastreg.design.data import check_data
from fastreg.solvers.logistic import engine
from tests.logistic.samples import classification
from tests.reference.logistic import objective, violation

SHAPES = {
    "small": (80, 6),
    "lanes": (6000, 40),
    "square": (90, 80),
    "wide": (40, 1600),
}


def worst(X, y, path, l1_ratio, **options):
    models = zip(path.coefs, path.intercepts, path.alphas)
    return max(violation(X, y, *model, l1_ratio, **options) for model in models)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_paths_are_optimal(backend, shape, classes, l1_ratio):
    X, y = classification(*SHAPES[shape], classes)
    path = fr.logistic_path(X, y, alphas=8, l1_ratio=l1_ratio)
    assert path.gaps.max() <= 1e-8
    assert worst(X, y, path, l1_ratio) < 2e-8


@pytest.mark.parametrize("seed", range(40))
def test_any_options_and_layout_are_optimal(backend, seed):
    rng = np.random.default_rng(seed)
    n, p = [(50, 1), (60, 8), (200, 30), (30, 150), (30, 1500)][seed % 5]
    X, y = classification(n, p, rng.choice([2, 2, 4]), rng.choice([0.3, 1]), seed)
    X *= 10.0 ** rng.integers(-2, 3, p)
    weights, factors = rng.integers(0, 4, n) + (np.arange(n) < 4), rng.uniform(0.5, 2, p)
    flags = {"standardize": bool(rng.integers(2)), "fit_intercept": bool(rng.integers(4))}
    l1_ratio, layout = rng.choice([0, 0.3, 1]), rng.choice([np.array, np.asfortranarray, sparse.csr_array])
    path = fr.logistic_path(
        layout(X),
        y,
        alphas=5,
        eps=0.01,
        l1_ratio=l1_ratio,
        sample_weight=weights,
        penalty_factor=factors,
        **flags,
    )
    assert worst(X, y, path, l1_ratio, weights=weights, factors=factors, **flags) < 1e-7


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_too_many_variables_for_a_hessian(backend, monkeypatch, l1_ratio):
    monkeypatch.setattr(engine, "HESSIAN_LIMIT", 10)
    X, y = classification(300, 40, density=0.3)
    assert worst(X, y, fr.logistic_path(sparse.csc_array(X), y, alphas=6, l1_ratio=l1_ratio), l1_ratio) < 2e-8


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("limit", [10, 3000])
def test_long_sparse_data_in_lanes_of_rows(backend, monkeypatch, classes, limit):
    monkeypatch.setattr(engine, "_LANE_SIZE", 100)
    monkeypatch.setattr(engine, "HESSIAN_LIMIT", limit)
    (X, y), weights = classification(701, 12, classes, density=0.3), np.arange(701) % 3
    options = {"alphas": 4, "l1_ratio": 0, "sample_weight": weights}
    one, two = (fr.logistic_path(sparse.csr_array(X), y, n_jobs=jobs, **options) for jobs in (1, 2))
    assert worst(X, y, two, 0, weights=weights) < 2e-8
    assert_array_equal(one.coefs, two.coefs)


@pytest.mark.parametrize("p", [10, 1600])
@pytest.mark.parametrize("include", [None, [2]])
def test_the_grid_starts_where_the_first_column_enters(p, include):
    X, y = classification(100, p)
    path = fr.logistic_path(X, y, alphas=3, eps=0.999, include=include)
    assert path.df[0] == len(include or []) < path.df[1]


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("p", [10, 1600])
def test_included_columns_are_unpenalised(p, l1_ratio):
    X, y = classification(100, p)
    path = fr.logistic_path(X, y, alphas=5, l1_ratio=l1_ratio, include=[1, 7])
    assert worst(X, y, path, l1_ratio, factors=~np.isin(np.arange(p), [1, 7])) < 2e-8


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("p", [200, 1600])
def test_one_tiny_penalty_on_wide_data_is_the_end_of_the_path(p, l1_ratio):
    X, y = classification(40, p)
    alone = fr.logistic_path(X, y, alphas=[1e-6], l1_ratio=l1_ratio)
    along = fr.logistic_path(X, y, alphas=np.geomspace(1, 1e-6, 20), l1_ratio=l1_ratio)
    assert worst(X, y, alone, l1_ratio) < 1e-11
    assert_allclose(alone.coefs[0], along.coefs[-1], atol=1e-5)


def test_a_penalty_off_the_path_is_solved():
    X, y = classification(100, 8)
    model = fr.logistic_path(X, y, alphas=4).at(alpha=0.0123)
    assert violation(X, y, model.coef, model.intercept, 0.0123, 1) < 1e-8


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_unscaled_data_converges_by_default(backend, l1_ratio):
    X, y = load_breast_cancer(return_X_y=True)
    model = fr.LogisticRegression(C=100, l1_ratio=l1_ratio).fit(X, y)
    assert violation(X, y, model.coef_, model.intercept_, 0.01 / len(y), l1_ratio) < 1e-10


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_nearly_separated_classes_at_tiny_penalties(backend, load, l1_ratio):
    X, y = load(return_X_y=True)
    for start in range(4):
        rows = np.arange(len(y)) % 4 != start
        path = fr.logistic_path(X[rows], y[rows], alphas=12, eps=1e-7, l1_ratio=l1_ratio, standardize=True)
        assert worst(X[rows], y[rows], path, l1_ratio, standardize=True) < 2e-8


def test_wide_columns_with_scales_far_apart():
    X, y = classification(40, 300)
    X[:, :3] *= 1e7
    model = fr.LogisticRegression().fit(X, y)
    assert violation(X, y, model.coef_, model.intercept_, 1 / 40, 0) < 1e-7


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_integer_weights_equal_repeated_rows(l1_ratio):
    X, y = classification(80, 6, 3)
    weights = np.arange(80) % 4
    options = {"alphas": 5, "l1_ratio": l1_ratio, "standardize": True, "tol": 1e-11}
    weighted = fr.logistic_path(X, y, sample_weight=weights, **options)
    repeated = fr.logistic_path(X.repeat(weights, axis=0), y.repeat(weights), **options)
    assert_allclose(weighted.alphas, repeated.alphas, rtol=1e-9)
    assert_allclose(weighted.coefs, repeated.coefs, atol=1e-7)


@pytest.mark.parametrize("layout", [np.array, sparse.csc_array])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"C": np.inf}])
def test_columns_far_from_zero_keep_their_slopes(layout, options):
    X, y = classification(200, 4)
    offsets = np.array([1.7e12, 50, 0, 0])
    X = X * [1e3, 1e-4, 1, 1] + offsets
    far, near = (
        fr.LogisticRegression(standardize=True, **options).fit(Z, y) for Z in (layout(X), X - offsets)
    )
    assert_allclose(far.coef_, near.coef_, rtol=1e-7)


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, sparse.csc_array])
def test_a_constant_column_gets_zero_and_a_tiny_one_does_not(layout):
    X, y = classification(100, 3)
    padded = np.column_stack([X * [1e-12, 1, 1], np.full(100, 0.1)])
    weights = np.linspace(0.1, 2, 100)
    model, plain = (fr.LogisticRegression(C=np.inf).fit(Z, y, weights) for Z in (layout(padded), X))
    assert_allclose(model.coef_[0] * [1e-12, 1, 1, 1], np.r_[plain.coef_[0], 0], rtol=1e-8)


@pytest.mark.parametrize("options", [{"l1_ratio": 1}, {"C": np.inf}])
def test_duplicate_columns_reach_the_best_objective(backend, options):
    X, y = classification(150, 4)
    twice = np.column_stack([X, X[:, 0], X[:, 1] + 2])
    model, plain = (fr.LogisticRegression(**options).fit(Z, y) for Z in (twice, X))
    alpha = 1 / (150 * model.C)
    assert objective(twice, y, model.coef_, model.intercept_, alpha, 1) == pytest.approx(
        objective(X, y, plain.coef_, plain.intercept_, alpha, 1), abs=1e-12
    )


def test_sparse_input_in_any_state_equals_dense_and_is_unchanged():
    X, y = classification(120, 9, 3, density=0.4)
    table = sparse.coo_array(X)
    halves = sparse.coo_array(
        (np.tile(table.data / 2, 2), np.tile(table.coords, 2).astype(np.int64)), X.shape
    )
    weights, stored = np.arange(120) % 3, halves.data.copy()
    found, dense = (fr.LogisticRegression(standardize=True).fit(Z, y, weights) for Z in (halves, X))
    assert_allclose(found.coef_, dense.coef_, atol=1e-8)
    assert_array_equal(halves.data, stored)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("shape", ["lanes", "wide"])
def test_the_bits_do_not_depend_on_the_threads(backend, shape, l1_ratio):
    X, y = classification(*SHAPES[shape])
    one, two = (fr.logistic_path(X, y, alphas=4, l1_ratio=l1_ratio, n_jobs=jobs) for jobs in (1, 2))
    assert_array_equal(one.coefs, two.coefs)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("p", [4, 120])
def test_slabs_are_fitted_apart_at_penalties_in_any_order(backend, p, l1_ratio):
    X, y = classification(5 * 30, p)
    y[60:90] = 1
    Cs = np.tile([1.0, 0.1, 10], (5, 1))
    fits = fr.LogisticRegression(l1_ratio=l1_ratio)._solve(
        RowBatch(check_data(X, y, None, "classes"), slabs=5), {"C": Cs}
    )
    for (task, model), C in np.ndenumerate(Cs):
        rows, coef = slice(30 * task, 30 * task + 30), fits.dense(p)[task, model]
        assert violation(X[rows], y[rows], coef, fits.intercepts[task, model], 1 / (30 * C), l1_ratio) < 1e-9


def test_stopping_short_says_so():
    with pytest.warns(ConvergenceWarning, match="stopped short of tol"):
        model = fr.LogisticRegression(max_iter=2).fit(*classification(100, 5))
    assert model.gradient_norm_ > 1e-10


def separable(kind):
    X, y = classification(120, 3, 3 if kind == "one class of three" else 2)
    if kind == "complete":
        return X, X[:, 0] + X[:, 1] > np.median(X[:, 0] + X[:, 1])
    if kind == "wide":
        return classification(20, 60)
    flag = (y == 1) & (np.arange(120) < 9) if kind == "partial" else y == 2
    return np.column_stack([X, flag]), y


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kind", ["complete", "partial", "wide", "one class of three"])
def test_separable_classes_are_reported(backend, kind, layout):
    X, y = separable(kind)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = fr.LogisticRegression(C=np.inf).fit(layout(X), y)
    assert model.separable_ and np.isfinite(model.coef_).all()
    with pytest.raises(ValueError, match="separable"):
        model.summary()
    assert not fr.LogisticRegression().fit(X, y).separable_


@pytest.mark.parametrize("degree", [5, 6, 7])
def test_nearly_collinear_columns_are_not_taken_for_separation(degree):
    x = np.linspace(200, 500, 200)
    y = np.random.default_rng(0).random(200) < 0.5 + 0.3 * np.sin(x / 40)
    raw, scaled = (values[:, None] ** np.arange(1, degree + 1) for values in (x, (x - 350) / 150))
    chances = [fr.LogisticRegression(C=np.inf).fit(X, y).predict_proba(X) for X in (raw, scaled)]
    assert_allclose(*chances, atol=1e-4)


def test_separation_by_an_included_column_is_reported():
    with pytest.warns(ConvergenceWarning, match="separable"):
        fr.logistic_path(*separable("partial"), alphas=4, include=3)


@pytest.mark.filterwarnings("ignore:The classes are separable")
@pytest.mark.parametrize("seed", range(60))
def test_separation_agrees_with_a_linear_programme(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (14, 3)).astype(float) if seed % 2 else rng.normal(size=(14, 3))
    y = np.r_[0, 1, X[2:, 0] - X[2:, 1] + 0.6 * rng.logistic(size=12) > 0]
    margins = np.column_stack([X, np.ones(14)]) * (2 * y - 1)[:, None]
    gain = -linprog(-margins.sum(axis=0), -margins, np.zeros(14), bounds=(-1, 1)).fun
    assert fr.LogisticRegression(C=np.inf).fit(X, y).separable_ == (gain > 1e-7)
