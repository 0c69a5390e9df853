import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg as fr
from fastreg.design.batch import RowBatch
from fastreg.design.data import check_data
from fastreg.design.moments import check_input
from fastreg.design.rows import RowSets
from fastreg.solvers.ridge import RidgeOptions, leave_out, refined, solve, solve_ridge
from fastreg.solvers.ridge.leave_out import leave_one_out_residuals
from fastreg.solvers.ridge.spectrum import full_spectrum
from tests.problems import regression
from tests.reference import ridge as reference

pytestmark = pytest.mark.usefixtures("backend")
ALPHAS = np.array([1e3, 10.0, 0.5, 1e-3, 0.0])


def assert_close(actual, expected, tolerance=1e-8):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 1e-3))


def random_problem(seed):
    rng = np.random.default_rng(seed)
    n, p = [(40, 6), (12, 30), (90, 40), (9, 8), (40, 300), (5, 1), (2, 3), (1500, 30)][seed % 8]
    X, y = regression(n, p, seed=seed)
    if rng.random() < 0.3:
        X[:, rng.integers(p)] = 0.1
    if rng.random() < 0.3:
        X[:, 0] = X[:, -1]
    y = np.column_stack([y, rng.normal(size=n)]) if rng.random() < 0.3 else y[:, None]
    weights = rng.choice([0, 0.5, 1, 3], n) + (np.arange(n) < 2) if rng.random() < 0.5 else None
    factors = rng.uniform(0.5, 2, p) if rng.random() < 0.5 else None
    options = {"fit_intercept": bool(rng.random() < 0.8), "standardize": bool(rng.random() < 0.4)}
    return X, y, weights, options | {"factors": factors}


@pytest.mark.parametrize("seed", range(32))
def test_every_route_matches_the_reference(seed):
    X, y, weights, options = random_problem(seed)
    if options["factors"] is not None and seed % 3 == 0 and X.shape[1] > 3:
        options["factors"][1] = 0.0
    alphas = ALPHAS[: 4 if options["factors"] is not None and not options["factors"].all() else 5]
    coefs, intercepts, df = zip(*(reference.ridge(X, y, alpha, weights, **options) for alpha in alphas))
    settings = RidgeOptions(**options)
    for form in X, np.asfortranarray(X), sparse.csr_array(X):
        batch = check_input(form, y, weights, "numbers")
        routes = [
            (solve_ridge(batch, alphas[None, part], settings), part) for part in (slice(9), slice(2, 5))
        ]
        full_spectrum(batch, settings)
        for fits, part in [*routes, (solve_ridge(batch, alphas[None], settings), slice(9))]:
            assert_close(fits.coefs[0], coefs[part])
            assert_close(fits.intercepts[0], intercepts[part])
            assert_close(fits.df[0], df[part])


@pytest.mark.parametrize("shape", [(12, 4), (10, 25)])
def test_many_weighted_tasks_equal_separate_fits(shape, rng):
    X, y = regression(*shape)
    weights = rng.multinomial(shape[0], np.full(shape[0], 1 / shape[0]), 20).astype(float)
    batch = RowBatch(check_data(X, y), RowSets.from_weights(weights))
    alphas = ALPHAS * rng.uniform(1, 2, (20, 1))
    fits = solve_ridge(batch, alphas, RidgeOptions(standardize=True))
    for task, own in enumerate(weights):
        expected = [reference.ridge(X, y, alpha, own, standardize=True)[0] for alpha in alphas[task]]
        assert_close(fits.coefs[task, :, 0], expected)


def test_more_penalties_than_lanes_and_a_matrix_too_large_for_loops(monkeypatch):
    X, y = regression(80, 36)
    alphas = np.geomspace(1e3, 1e-2, 70)
    expected = [reference.ridge(X, y, alpha)[0] for alpha in alphas]
    assert_close(fr.ridge_path(X, y, alphas).coefs, expected, 1e-11)
    monkeypatch.setattr(solve, "_REDUCED_SIZE", 0)
    assert_close(fr.ridge_path(X, y, alphas).coefs, expected, 1e-11)


@pytest.mark.parametrize("n", [30, 40_000])
@pytest.mark.parametrize("alpha", [0.0, 1e-20, 1.0])
def test_each_coefficient_keeps_its_digits_whatever_the_scales(n, alpha):
    X, y = regression(30, 5)
    X = X * [1e-12, 1, 1e8, 1e-4, 1e3] + [0, 0, 0, 50, 1.7e12]
    expected = reference.exact_ridge(X, y, alpha, np.full(30, float(n // 30)))
    X, y = np.tile(X, (n // 30, 1)), np.tile(y, n // 30)
    for alphas in [alpha], [5, 4, 3, 2, alpha]:
        assert_allclose(fr.ridge_path(X, y, alphas).coefs[-1], expected[1:], rtol=1e-9)
    batch = check_input(X, y)
    assert_allclose(
        full_spectrum(batch, RidgeOptions()).solve(np.array([[alpha]]))[0][0, 0], expected[1:], 1e-9
    )


@pytest.mark.parametrize("copies", [1, 2000])
def test_nearly_dependent_columns_do_not_square_the_condition_number(copies, rng):
    X = rng.normal(size=(30, 4))
    X[:, 3] = X[:, 0] + 1e-9 * rng.normal(size=30)
    y = X @ [1, 2, 3, 4]
    path = fr.ridge_path(np.tile(X, (copies, 1)), np.tile(y, copies), [0.0])
    assert path.df == [4]
    assert_allclose(path.coefs[0], reference.exact_ridge(X, y, 0)[1:], rtol=1e-5)


def test_a_large_matrix_is_found_ill_conditioned_without_its_inverse():
    X, y = regression(200, 50)
    X[:, 7] = X[:, 30] - X[:, 31]
    assert_close(
        solve_ridge(check_input(X, y), np.zeros((1, 1)), RidgeOptions()).coefs[0, 0, 0],
        reference.ridge(X, y, 0)[0],
    )
    X[:, 7] += 1e-6 * np.sin(np.arange(200))
    assert_close(
        solve_ridge(check_input(X, y), np.zeros((1, 1)), RidgeOptions()).coefs[0, 0, 0],
        reference.ridge(X, y, 0)[0],
        1e-7,
    )


@pytest.mark.parametrize("n", [20, 40_000])
def test_large_duplicates_share_equally_beside_a_tiny_column(n, rng):
    Z, y = rng.normal(size=(2, n, 2))
    expected = np.linalg.lstsq(Z - Z.mean(axis=0), y[:, 0])[0]
    path = fr.ridge_path(Z[:, [0, 1, 0]] * [1e8, 1e-12, 1e8] + [0, 0, 2e10], y[:, 0], [0.0])
    assert path.df == [2]
    assert_allclose(path.coefs[0], expected[[0, 1, 0]] * [0.5e-8, 1e12, 0.5e-8], rtol=1e-8)


def test_a_column_that_varies_only_by_rounding_is_constant():
    X, y = regression(30, 3)
    X[:, 1] = np.where(np.arange(30) % 2, 0.3, 0.1 + 0.2)
    path = fr.ridge_path(X, y, [0.0])
    assert path.coefs[0, 1] == 0
    assert path.df == [2]


@pytest.mark.parametrize("shape", [(300, 60), (60, 300)])
@pytest.mark.parametrize("seed", range(4))
def test_iteration_on_sparse_data_matches_the_reference(shape, seed, monkeypatch):
    monkeypatch.setattr(solve, "_DENSE_SIZE", 10)
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=shape) * (rng.random(shape) < 0.1), rng.normal(size=(shape[0], 2))
    X[:, 0], X[:, 1], X[:, 2] = 50 + rng.normal(size=shape[0]), X[:, 3], 0.1
    weights = rng.integers(0, 3, shape[0]).astype(float) if seed % 2 else None
    options = {"fit_intercept": seed != 2, "standardize": seed == 1}
    options["factors"] = 1.0 * (np.arange(shape[1]) != 0) if seed == 3 else None
    alphas = np.array([10, 0.1] if seed == 3 else [10, 0.1, 0])
    batch = check_input(sparse.csr_array(X), y, weights, "numbers")
    fits = solve_ridge(batch, alphas[None], RidgeOptions(**options))
    coefs, intercepts, _ = zip(*(reference.ridge(X, y, alpha, weights, **options) for alpha in alphas))
    assert fits.details["steps"].all()
    assert_close(fits.coefs[0], coefs)
    assert_close(fits.intercepts[0], intercepts)
    unconverged = solve_ridge(batch, alphas[None], replace(RidgeOptions(**options), max_iter=2))
    assert_close(unconverged.coefs[0], coefs)


@pytest.mark.parametrize("seed", [seed for seed in range(40) if seed % 8 not in (2, 4, 7)])
def test_leave_one_out_equals_refits(seed):
    X, y, weights, options = random_problem(seed)
    options["standardize"] = False
    alphas = np.array([10, 1e-2, 1e-14, 0])
    if options["factors"] is not None and seed % 3 == 0 and X.shape[1] > 3:
        options["factors"][1], alphas = 0.0, alphas[:2]
    # The reference's pseudo-inverse can't tell 1e-14 from 0 on dependent columns, and they differ by 1e-14.
    expected = [
        reference.leave_one_out(X, y, alpha * (alpha > 1e-9), weights, **options).T for alpha in alphas
    ]
    for form in X, sparse.csc_array(X):
        batch = check_input(form, y, weights, "numbers")
        assert_close(leave_one_out_residuals(batch, alphas[None], RidgeOptions(**options))[0], expected, 1e-7)


@pytest.mark.parametrize("shape", [(30, 5), (12, 40)])
@pytest.mark.parametrize("heavy", [slice(None), slice(2)])
def test_leave_one_out_with_huge_weights(shape, heavy, rng):
    X, y = regression(*shape)
    weights = rng.uniform(0.5, 2, len(y))
    weights[heavy] *= 1e11
    found = leave_one_out_residuals(check_input(X, y, weights), np.array([[1.0]]), RidgeOptions())
    if shape[1] > 5 and heavy == slice(None):  # against such weights the penalty is 1e-11 of the fit
        expected = reference.leave_one_out(X, y, 0.0, weights)
    else:
        expected = reference.leave_one_out(X, y, 1.0, weights)
    assert_close(found[0, 0, 0], expected, 1e-7)


@pytest.mark.parametrize("kind", ["rare levels", "duplicate rows", "nearly square"])
def test_leverages_of_one_need_no_refits(kind, monkeypatch, rng):
    X, y = regression(*{"rare levels": (250, 8), "duplicate rows": (15, 40), "nearly square": (42, 40)}[kind])
    if kind == "rare levels":
        X[:, :4] = np.eye(250)[:, [3, 50, 200, 240]]
    elif kind == "duplicate rows":
        X[:2] = X[2:4]
    weights = rng.uniform(0.5, 2, len(y))
    monkeypatch.delattr(leave_out, "_refit")
    found = leave_one_out_residuals(check_input(X, y, weights), np.array([[1e-5, 1e-14, 0]]), RidgeOptions())
    assert_close(found[0, :, 0], [reference.leave_one_out(X, y, alpha, weights) for alpha in (1e-5, 0, 0)])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_dependent_rows_of_wide_data_need_no_svd(fit_intercept, standardize, monkeypatch, rng):
    (X, y), weights = regression(20, 300), rng.uniform(0.5, 2, 20)
    X[:3], X[3] = X[4:7], (X[8] + X[9]) / 2
    monkeypatch.delattr("fastreg.solvers.ridge.spectrum.careful_spectrum")
    options, alphas = RidgeOptions(fit_intercept, standardize), np.array([[1.0, 1e-6, 0.0]])
    batch = check_input(X, y, weights)
    fits = solve_ridge(batch, alphas, options)
    coef, intercept, rank = reference.ridge(X, y, 0.0, weights, fit_intercept, standardize)
    assert_close(fits.coefs[0, 2, 0], coef)
    assert_allclose(fits.df[0, 2], rank)
    assert_allclose(full_spectrum(batch, options).rest, weights @ (y - X @ coef - intercept) ** 2)
    if not standardize:
        expected = [reference.leave_one_out(X, y, a, weights, fit_intercept=fit_intercept) for a in (1, 0)]
        assert_close(leave_one_out_residuals(batch, alphas, options)[0, ::2, 0], expected)


def test_rows_that_differ_only_in_a_tiny_column_are_not_taken_for_copies():
    X, y = regression(20, 300)
    X[0, 1:], X[:, 0] = X[1, 1:], 1e-9 * X[:, 0]
    assert full_spectrum(check_input(X, y), RidgeOptions()).rank == 19


def test_moments_give_the_same_path_and_say_when_they_cannot():
    X, y = regression(60, 8)
    with warnings.catch_warnings(action="error"):
        path = fr.ridge_path(fr.Moments.from_data(X, y), standardize=True)
    assert_close(path.coefs, fr.ridge_path(X, y, standardize=True).coefs, 1e-12)
    X[:, 0] = X[:, 1] + 1e-7 * X[:, 0]
    with warnings.catch_warnings(action="error"):
        assert_close(
            fr.ridge_path(fr.Moments.from_data(X, y), alphas=[1.0]).coefs[0], reference.ridge(X, y, 1)[0]
        )
    with pytest.warns(UserWarning, match="ill-conditioned"):
        fr.ridge_path(fr.Moments.from_data(X, y), alphas=[0.0])


@pytest.mark.parametrize("shape", [(4000, 60), (70, 5000)])
def test_the_bits_do_not_depend_on_the_threads(shape):
    X, y = regression(*shape)
    assert_array_equal(*(fr.ridge_path(X, y, 20, n_jobs=jobs).coefs for jobs in (1, 2)))


@pytest.mark.parametrize("seed", range(12))
def test_refinement_from_float32_reaches_every_digit(monkeypatch, seed):
    monkeypatch.setattr(refined, "_COLUMNS", 2)
    rng, n = np.random.default_rng(seed), [120, 1500][seed % 2]
    X = (rng.normal(size=(n, 40)) + rng.normal(size=(n, 1)) + 1) * 10.0 ** rng.integers(-3, 4, 40)
    X, y = np.asarray(X, order="CF"[seed % 3 == 0]), (X / X.std(axis=0)).sum(axis=1) + rng.normal(size=n)
    weights = rng.choice([0, 0.5, 1, 3], n) if seed % 4 else None
    options = {"fit_intercept": seed < 8, "standardize": seed % 5 == 0, "factors": rng.uniform(0.5, 2, 40)}
    batch = check_input(X, y, weights)
    coef, _ = refined.solve_refined(batch, np.array([[0.3]]), RidgeOptions(**options, need_df=False))
    weights = np.ones(n) if weights is None else weights
    scales = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
    Z = (X - np.average(X, 0, weights) * options["fit_intercept"]) / scales
    penalties = 0.3 * options["factors"] / (1 if options["standardize"] else scales**2)
    centred = y - np.average(y, 0, weights) * options["fit_intercept"]
    expected = np.linalg.solve(Z.T * weights @ Z + np.diag(penalties), Z.T * weights @ centred)
    assert_close(coef * scales, expected, 1e-12)


@pytest.mark.parametrize("flaw", ["duplicate", "near duplicate", "offset", "constant", "constant y", "none"])
def test_what_float32_cannot_resolve_is_solved_in_float64(monkeypatch, rng, flaw):
    monkeypatch.setattr(refined, "_COLUMNS", 2)
    X, y = rng.normal(size=(200, 30)), np.ones(200) if flaw == "constant y" else rng.normal(size=200)
    changes = {"duplicate": X[:, 1], "near duplicate": X[:, 1] + 1e-4 * X[:, 0], "offset": X[:, 0] + 1e9}
    X[:, 0] = (changes | {"constant": 0.1}).get(flaw, X[:, 0])
    model, (coef, *_) = fr.Ridge(1e-5).fit(X, y), reference.ridge(X, y, 1e-5)
    assert_close(model.coef_, coef)
