"""Every route reaches the reference's solution, on plain and on awkward inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.exceptions import ConvergenceWarning

import fastreg as fr
from tests.problems import regression
from tests.reference import lasso as reference

OPTIONS = [
    {},
    {"l1_ratio": 0.4},
    {"fit_intercept": False},
    {"standardize": True, "l1_ratio": 0.7},
    {"standardize": True, "fit_intercept": False},
    {"positive": True},
    {"penalty_factor": [0, 2, 1, 1, 0.5, 1, 0, 3]},
    {"sample_weight": np.arange(40) % 4 * 0.7},
]


def assert_optimal(X, y, path, closeness, **options):
    for alpha, coef in zip(path.alphas, path.coefs):
        assert reference.violation(X, y, coef, alpha, **options) < closeness
    assert path.gaps.max() <= 1e-9


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
def test_path_equals_the_reference(route, options):
    X, y = regression(40, 8)
    path = fr.lasso_path(X, y, alphas=[0.01, 0.8, 0.1], **options)
    assert path.alphas.tolist() == [0.8, 0.1, 0.01]
    for alpha, model in zip(path.alphas, path):
        coef, intercept = reference.lasso(X, y, alpha, **options)
        assert_allclose([*model.coef, model.intercept], [*coef, intercept], atol=10 * route)
        residuals = y - X @ model.coef - model.intercept
        assert model.rss == pytest.approx(np.sum(options.get("sample_weight", 1) * residuals**2))
        assert model.df == np.count_nonzero(coef)


@pytest.mark.parametrize("seed", range(24))
def test_random_problems_are_solved_to_optimality(route, seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(2, 60), rng.choice([1, 3, 20, 90, 300])
    X, y = regression(n, p, rho=rng.choice([0, 0.6, 0.97]), noise=rng.choice([0, 1]), seed=seed)
    X = np.round(X) if seed % 4 == 0 else X * 10.0 ** rng.uniform(-2, 2, p)  # ties, or mixed scales
    options = {
        name: bool(rng.random() < chance) for name, chance in [("standardize", 0.5), ("positive", 0.2)]
    }
    options |= {"l1_ratio": rng.choice([1, 1, 0.5, 0.05]), "fit_intercept": bool(rng.random() < 0.8)}
    options |= (
        {"sample_weight": rng.exponential(size=n) * 10.0 ** rng.integers(-8, 8)} if seed % 3 == 0 else {}
    )
    given = [X, np.asfortranarray(X), sparse.csr_array(X)][seed % 3]
    assert_optimal(X, y, fr.lasso_path(given, y * 1.0, alphas=20, eps=1e-2, **options), route, **options)


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
def test_the_grid_starts_where_the_first_column_enters(route, options):
    X, y = regression(40, 8, seed=3)
    path = fr.lasso_path(X, y, alphas=3, eps=0.99, **options)
    penalised = np.broadcast_to(options.get("penalty_factor", 1), 8) > 0
    assert_allclose(path.coefs[0, penalised], 0, atol=route)
    assert path.coefs[1, penalised].any()


def test_a_positive_grid_ignores_a_stronger_negative_correlation(route, rng):
    X = rng.standard_normal((50, 3))
    y = X @ [-5, 1, 0]
    path = fr.lasso_path(X, y, positive=True)
    assert path.alphas[0] == pytest.approx((X.T @ (y - y.mean())).max() / 50)


def test_integer_weights_equal_repeated_rows(route, rng):
    (X, y), counts = regression(30, 12), rng.integers(0, 4, 30)
    weighted = fr.lasso_path(X, y, sample_weight=counts, standardize=True, alphas=10)
    repeated = fr.lasso_path(X.repeat(counts, 0), y.repeat(counts), standardize=True, alphas=10)
    assert_allclose(weighted.alphas, repeated.alphas, rtol=1e-12)
    assert_allclose(weighted.coefs, repeated.coefs, atol=10 * route)
    assert weighted.n == np.count_nonzero(counts)


def test_without_an_l1_term_the_answer_is_ridge_or_least_squares(route):
    X, y = regression(40, 6)
    Z, centred = X - X.mean(0), y - y.mean()
    path = fr.lasso_path(X, y, l1_ratio=0, alphas=4)
    ridges = [np.linalg.solve(Z.T @ Z + 40 * alpha * np.eye(6), Z.T @ centred) for alpha in path.alphas]
    assert_allclose(path.coefs, ridges, atol=1e-10)
    plain = np.linalg.lstsq(Z, centred)[0]
    assert_allclose(fr.lasso_path(X, y, alphas=[0.5, 0]).coefs[1], plain, atol=1e-10)
    assert_allclose(fr.lasso_path(X, y, penalty_factor=np.zeros(6), alphas=3).coefs, [plain] * 3, atol=1e-10)
    assert_allclose(fr.Lasso(0, positive=True).fit(X, y).coef_, optimize.nnls(Z, centred)[0], atol=10 * route)


@pytest.mark.parametrize("p", [60, 700])
def test_a_single_tiny_alpha_on_wide_data_gives_basis_pursuit(backend, p):
    X, y = regression(20, p)
    Z = X - X.mean(0)
    shortest = optimize.linprog(np.ones(2 * p), A_eq=np.c_[Z, -Z][1:], b_eq=(y - y.mean())[1:]).x
    assert_allclose(fr.Lasso(1e-10).fit(X, y).coef_, shortest[:p] - shortest[p:], atol=1e-6)


@pytest.mark.parametrize("standardize", [False, True])
def test_a_constant_column_gets_zero(route, rng, standardize):
    X, y = regression(30, 5)
    X[:, 2], weights = 0.1, rng.random(30)
    for factors in None, [1, 1, 0, 1, 1]:
        options = {"sample_weight": weights, "standardize": standardize}
        path = fr.lasso_path(X, y, alphas=8, penalty_factor=factors, **options)
        assert not path.coefs[:, 2].any()
        assert_optimal(X, y, path, route, **options)


@pytest.mark.parametrize("scale", [1e-12, 1e-60, 1e60])
def test_standardising_makes_the_scale_of_a_column_irrelevant(route, scale):
    X, y = regression(30, 5)
    scales = np.array([1, scale, 1, 1, 1e8])
    plain, scaled = (fr.lasso_path(Z, y, alphas=8, standardize=True) for Z in (X, X * scales))
    assert_allclose(scaled.coefs * scales, plain.coefs, atol=10 * route)


@pytest.mark.parametrize("factors", [1.0, [0, 1, 1, 1, 0, 1, 0, 0, 0]])
def test_dependent_columns_reach_the_best_objective(route, rng, factors):
    X, y = regression(40, 4)
    X = np.c_[X, X[:, 0], X[:, 1] + 2, np.eye(3)[np.arange(40) % 3]]
    y, factors = y + X[:, 6] * 2, np.broadcast_to(factors, 9)
    path = fr.lasso_path(X, y, alphas=30, eps=1e-5, penalty_factor=factors)
    assert_optimal(X, y, path, route, penalty_factor=factors)
    assert np.abs(path.coefs).max() < 10


def test_a_symmetric_problem_has_a_symmetric_answer(route):
    X = np.r_[np.eye(4), -np.eye(4), np.ones((1, 4)), -np.ones((1, 4))]
    path = fr.lasso_path(X, X.sum(axis=1), alphas=10)
    assert_allclose(path.coefs, np.repeat(1 - path.alphas[:, None] / path.alphas[0], 4, 1), atol=route)


def test_columns_far_from_zero_give_the_slopes_of_centred_ones(route):
    X, y = regression(50, 6)
    X[:, 0], X[:, 1] = 1.7e12 + np.round(X[:, 0] * 1000), 50 + 1e-4 * X[:, 1]
    options = {"alphas": [0.5, 0.1, 0.01], "standardize": True}
    expected = fr.lasso_path(X - X[0], y, **options).coefs * X.std(0)
    for given in X, sparse.csc_array(X):
        assert_allclose(
            fr.lasso_path(given, y, **options).coefs * X.std(0), expected, atol=max(10 * route, 1e-7)
        )


def test_untidy_sparse_input_equals_dense_and_is_left_alone(route, rng):
    rows, columns = rng.integers(0, 40, 200), np.sort(rng.integers(0, 15, 200))
    X = sparse.csc_array((rng.normal(size=200), rows, np.searchsorted(columns, np.arange(16))), (40, 15))
    y, before = rng.normal(size=40), (X.data.copy(), X.indices.copy())
    options = {"sample_weight": rng.integers(0, 3, 40), "standardize": True}
    path = fr.lasso_path(X, y, alphas=10, **options)
    assert_allclose((X.data, X.indices), before, rtol=0)
    assert_optimal(X.toarray(), y, path, route, **options)


def test_degenerate_shapes_work(route):
    assert_allclose(fr.Lasso(0.25).fit([[0], [1]], [0, 2]).coef_, [1.0], atol=route)
    X, _ = regression(10, 3)
    path = fr.lasso_path(X, np.full((10, 1), 0.1))
    assert not path.coefs.any() and np.isfinite(path.alphas).all()
    assert_allclose(path.intercepts, 0.1)


def test_max_size_ends_the_path_before_the_first_larger_model(route):
    X, y = regression(40, 30, true=12)
    full, short = fr.lasso_path(X, y, alphas=40), fr.lasso_path(X, y, alphas=40, max_size=6)
    assert len(short) == (full.df > 6).argmax()
    assert_allclose(short.coefs, full.coefs[: len(short)], atol=10 * route)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_the_relaxed_lasso_blends_in_least_squares_on_the_support(route, l1_ratio):
    X, y = regression(40, 10)
    plain, relaxed = (fr.lasso_path(X, y, alphas=6, l1_ratio=l1_ratio, relax=relax) for relax in (0, 0.75))
    for coef, model in zip(plain.coefs, relaxed):
        refit = np.zeros(10)
        refit[coef != 0] = np.linalg.lstsq((X - X.mean(0))[:, coef != 0], y - y.mean())[0]
        assert_allclose(model.coef, 0.25 * coef + 0.75 * refit, atol=1e-9)
        assert model.predict(X).mean() == pytest.approx(y.mean())


@pytest.mark.parametrize("p", [12, 400])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5, "positive": True}])
def test_coordinate_descent_alone_reaches_its_tolerance(backend, p, options):
    X, y = regression(50, p, rho=0.2)
    assert_optimal(
        X, y, fr.lasso_path(X, y, alphas=8, eps=0.05, solver="descent", **options), 1e-5, **options
    )


def test_stopping_short_warns_and_reports_the_true_gap(backend):
    X, y = regression(50, 20, rho=0.99)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        path = fr.lasso_path(X, y, alphas=[1e-3], solver="descent", max_iter=2)
    Z, w, centred = X - X.mean(0), path.coefs[0], y - y.mean()
    r = centred - Z @ w
    dual = r * min(1, 50e-3 / np.abs(Z.T @ r).max())
    gap = r @ r / 2 + 50e-3 * np.abs(w).sum() - (dual @ centred - dual @ dual / 2)
    assert path.gaps[0] == pytest.approx(gap / (centred @ centred), rel=1e-6)


def test_working_sets_that_outgrow_their_room_stay_exact(backend):
    X, y = regression(30, 900, rho=0.9)
    path = fr.lasso_path(X, y, alphas=15, l1_ratio=0.01)
    assert path.df.max() > 2 * 30 + 192
    assert_optimal(X, y, path, 1e-9, l1_ratio=0.01)


@pytest.mark.parametrize("shape", [(3000, 40), (150, 2500), (1600, 3000)])
def test_the_bits_do_not_depend_on_the_thread_count(backend, shape):
    X, y = (
        regression(*shape)
        if shape[0] != 1600
        else (sparse.random(*shape, 0.004, rng=0), np.arange(1600.0) % 7)
    )
    one, two = (fr.lasso_path(X, y, alphas=12, eps=0.1, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert np.array_equal(one.coefs, two.coefs)


@pytest.mark.parametrize("count", [18, 19])
def test_an_elastic_net_path_shared_by_two_threads_keeps_its_order(backend, count):
    X, y = regression(300, 260)
    path = fr.lasso_path(X, y, alphas=count, l1_ratio=0.5)
    assert_optimal(X, y, path, 1e-9, l1_ratio=0.5)
    assert_allclose(path.rss, np.square(y[:, None] - path.predict(X)).sum(axis=0))
