import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures
from sklearn.tree import ExtraTreeRegressor

import fastreg as fr
from fastreg.scenarios import Bootstrap, Curve, FixedDesign, Linear, Logistic
from fastreg.selection.grid import grid_points
from fastreg.simulation import engine
from tests.problems import regression
from tests.reference import simulation as reference

X, Y = regression(70, 5, true=3)
COEF = np.array([2.0, 0.0, -1.0, 0.0, 0.5])
SCENARIOS = {
    "linear": Linear(COEF, 40, rho=0.5, intercept=3.0),
    "wide": Linear(np.r_[COEF, np.zeros(100)], 25, rho=0.3, noise_df=4),
    "curve": Curve(np.sin, 30, lambda x: 0.1 + x / 10, 0.0, 6.0),
    "fixed": FixedDesign(X, np.abs(X @ COEF), np.linspace(0.5, 1, 70)),
    "bootstrap": Bootstrap(X[:50], Y[:50], X[50:], Y[50:]),
}
METHODS = {
    "least squares": ("LinearRegression", {}, {"fit_intercept": [True, False]}),
    "ridge": ("Ridge", {"standardize": True}, {"alpha": [10.0, 0.1, 1.0]}),
    "lasso": ("Lasso", {}, {"alpha": [0.05, 100.0, 0.5]}),
    "elastic net": ("ElasticNet", {}, {"alpha": [0.1, 1.0], "l1_ratio": [0.3, 0.8]}),
    "relaxed lasso": ("Lasso", {"alpha": 0.3}, {"relax": [0.0, 0.5]}),
    "subsets": ("BestSubset", {"method": "forward"}, {"size": [1, 0]}),
    "tuned lasso": ("LassoCV", {"alphas": 12}, {}),
    "tuned ridge": ("RidgeCV", {}, {}),
    "tuned subsets": ("BestSubsetCV", {"max_size": 1}, {}),
}


def within(estimate, exact, standard_error, z=4.0):
    assert (np.abs(estimate - exact) <= z * standard_error + 1e-12).all(), (estimate, exact, standard_error)


def assert_equals_refits(model, scenario, grid, count=7):
    bv = fr.bias_variance(model, scenario, grid, n_repeats=count, random_state=3, draw="rows")
    test = scenario.test_set()
    weights = np.full(len(test.mean), 1 / len(test.mean)) if test.weights is None else test.weights
    shown = weights == 0 if not weights.all() else slice(None)
    noise = np.sum(weights * (0 if test.noise_variance is None else test.noise_variance))
    bias = "bias2_plus_noise" if test.noise_variance is None else "bias2"
    assert bv.params == grid_points(grid)
    np.testing.assert_array_equal(bv.pointwise.X, test.X[shown])
    for i, point in enumerate(bv.params):
        predictions, train = reference.refit(clone(model).set_params(**point), scenario, test.X, count, 3)
        bias2, variance = reference.squared(predictions, test.mean)
        errors = (predictions - test.mean) ** 2 @ weights + noise
        pairs = [
            (bv.errors[:, i], errors),
            (getattr(bv, bias)[i], bias2 @ weights),
            (bv.variance[i], variance @ weights),
            ([bv.mse[i], bv.mse_se[i]], [errors.mean(), stats.sem(errors)]),
            ([bv.train_error[i], bv.train_error_se[i]], [train.mean(), stats.sem(train)]),
            (
                [bv.lower_quartile[i], bv.median[i], bv.upper_quartile[i]],
                np.quantile(errors, [0.25, 0.5, 0.75]),
            ),
            (bv.pointwise.mean_fit[i], predictions.mean(axis=0)[shown]),
            (getattr(bv.pointwise, bias)[i], bias2[shown]),
            (bv.pointwise.variance[i], variance[shown]),
            (bv.pointwise.mse_se[i], stats.sem((predictions - test.mean) ** 2)[shown]),
        ]
        for given, expected in pairs:
            np.testing.assert_allclose(given, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("method", "scenario"),
    [(m, s) for m in METHODS for s in SCENARIOS if not (m.startswith("tuned") and s == "bootstrap")],
)
def test_the_fast_route_equals_refits_on_the_same_draws(backend, method, scenario):
    name, settings, grid = METHODS[method]
    assert_equals_refits(getattr(fr, name)(**settings), SCENARIOS[scenario], grid)


def test_polynomials_equal_refits_on_the_same_draws(backend):
    grid = {"degree": [3, 0, 7], "alpha": [0.0, 0.1]}
    assert_equals_refits(fr.PolynomialRegression(), SCENARIOS["curve"], grid, count=40)


@pytest.mark.parametrize("scenario", ["linear", "curve", "fixed", "bootstrap"])
def test_any_pipeline_is_refitted(scenario):
    model = make_pipeline(PolynomialFeatures(), linear_model.Ridge())
    assert_equals_refits(model, SCENARIOS[scenario], {"polynomialfeatures__degree": [1, 2]}, count=4)


@pytest.mark.parametrize("name", ["LassoCV", "RidgeCV"])
def test_a_self_tuning_model_sees_a_bootstrap_sample_as_weights(backend, name):
    model, scenario = getattr(fr, name)(), SCENARIOS["bootstrap"]
    bv = fr.bias_variance(model, scenario, n_repeats=6)
    for replicate, error in enumerate(bv.errors[:, 0]):
        copies = (scenario.sample(replicate)[1] == Y[:50, None]).sum(axis=1)
        fitted = clone(model).fit(X[:50], Y[:50], sample_weight=copies)
        assert error == pytest.approx(np.mean((fitted.predict(X[50:]) - Y[50:]) ** 2))


@pytest.mark.parametrize("p", [8, 40])
def test_the_evidence_counts_every_copy_in_a_bootstrap_sample(backend, p):
    rows, y = regression(70, p, true=3, noise=3)
    scenario = Bootstrap(rows[:50], y[:50], rows[50:], y[50:])
    assert_equals_refits(fr.BayesianLinearRegression(), scenario, {"fit_intercept": [True, False]})


def test_criteria_count_every_copy_in_a_bootstrap_sample(backend):
    rows, y = regression(70, 8, true=3, noise=3)
    scenario = Bootstrap(rows[:50], y[:50], rows[50:], y[50:], n=80)
    for name in "aicc", "bic", "cp":
        assert_equals_refits(fr.BestSubset(name), scenario, {"method": ["auto", "forward"]})


@pytest.mark.parametrize("model", [fr.RidgeCV(), linear_model.RidgeCV(np.geomspace(0.01, 100, 30))])
@pytest.mark.parametrize("steps", [0, 1])
def test_a_pipelines_last_step_tunes_on_a_bootstrap_as_it_does_alone(model, steps):
    pipeline = make_pipeline(*[FunctionTransformer(np.negative)] * steps, model)
    alone, piped = (fr.bias_variance(m, SCENARIOS["bootstrap"], n_repeats=4) for m in (model, pipeline))
    np.testing.assert_allclose(piped.errors, alone.errors)


@pytest.mark.parametrize("cv", [3, KFold(3, shuffle=True, random_state=0)])
def test_copies_of_a_row_stay_in_one_fold_of_another_librarys_search(rng, cv):
    rows, noise = rng.normal(size=(260, 2)), rng.normal(size=260)
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 30]}, cv=cv)
    bv = fr.bias_variance(search, Bootstrap(rows[:150], noise[:150], rows[150:], noise[150:]), n_repeats=4)
    assert bv.train_error[0] > 0.5  # leaked copies would make one neighbour look best, with no training error


def test_ridge_agrees_with_its_closed_form(backend):
    alphas, mean = [0.0, 5.0, 500.0], np.abs(X @ COEF)
    bv = fr.bias_variance(fr.Ridge(), FixedDesign(X, mean, 2.0), {"alpha": alphas}, n_repeats=4000)
    exact = fr.theory.ridge(X, mean, alphas, 2.0)
    for term in "bias2", "variance", "noise_variance", "mse", "train_error":
        within(getattr(bv, term), getattr(exact, term), getattr(bv, f"{term}_se"))
    np.testing.assert_allclose(bv.bias2 + bv.variance + bv.noise_variance, bv.mse, rtol=1e-12)
    assert not bv.dominated.any()


def test_standard_errors_cover_at_their_stated_rate():
    mean, runs = X[:20] @ COEF, 400
    exact, scenario = fr.theory.ridge(X[:20], mean, 10.0), FixedDesign(X[:20], mean)
    at_first = fr.theory.ridge(X[:20], mean, 10.0, X_test=X[:1], mean_test=mean[:1])
    results = [
        fr.bias_variance(fr.Ridge(10.0), scenario, n_repeats=250, random_state=seed, n_jobs=1)
        for seed in range(runs)
    ]
    for truth, estimates in (exact, results), (at_first, [bv.pointwise for bv in results]):
        for term in ["bias2", "variance", "mse"] + ["train_error"] * (truth is exact):
            values, spreads = np.array(
                [[getattr(e, t).flat[0] for e in estimates] for t in (term, f"{term}_se")]
            )
            assert 0.915 < np.mean(np.abs(values - getattr(truth, term)) < 1.96 * spreads) < 0.98, term


def test_the_squared_bias_of_an_unbiased_fit_averages_zero_over_short_runs():
    scenario = Linear(COEF, 30)
    values = [
        fr.bias_variance(fr.LinearRegression(), scenario, n_repeats=4, random_state=s).bias2
        for s in range(150)
    ]
    within(np.mean(values), 0, stats.sem(values))


def test_a_tiny_variance_survives_beside_a_large_bias():
    rows, mean = X - X.mean(axis=0), 1e6 * (X @ COEF)
    bv = fr.bias_variance(fr.Ridge(1e9, fit_intercept=False), FixedDesign(rows, mean), n_repeats=500)
    within(bv.variance / fr.theory.ridge(rows, mean, 1e9, fit_intercept=False).variance, 1, 0.04)


@pytest.mark.parametrize("name", ["Lasso", "LassoCV"])
def test_moments_drawn_directly_agree_in_distribution_with_rows(backend, name):
    model = fr.Lasso(0.2) if name == "Lasso" else fr.LassoCV(alphas=8, cv=3)
    scenario = Linear(COEF, 25, cov=np.cov(X.T), intercept=2.0)
    direct, rows = (fr.bias_variance(model, scenario, n_repeats=3000, draw=draw) for draw in ("auto", "rows"))
    assert not np.allclose(direct.errors, rows.errors)
    assert stats.ks_2samp(direct.errors[:, 0], rows.errors[:, 0]).pvalue > 1e-3
    for term in "bias2", "variance", "train_error":
        within(
            direct.terms[term],
            rows.terms[term],
            np.hypot(direct.terms[f"{term}_se"], rows.terms[f"{term}_se"]),
        )


@pytest.mark.filterwarnings("error")
def test_dependent_columns_are_fitted_from_rows():
    scenario = Linear([1.0, 1.0, 1.0], 100, cov=np.ones((3, 3)))
    bv = fr.bias_variance(fr.LinearRegression(), scenario, n_repeats=200)
    within(bv.variance, fr.theory.least_squares(100, 1).variance, bv.variance_se)


def test_a_fixed_designs_shared_moments_equal_those_of_its_rows(backend):
    scenario, grid = FixedDesign(X + 1e6, Y + 1e3), {"alpha": [0.01, 1.0], "standardize": [True, False]}
    shared, rows = (
        fr.bias_variance(fr.Lasso(), scenario, grid, n_repeats=9, draw=d) for d in ("auto", "rows")
    )
    np.testing.assert_allclose(shared.errors, rows.errors, rtol=1e-8)
    np.testing.assert_allclose(shared.train_error, rows.train_error, rtol=1e-8)


def test_a_billion_rows_need_only_their_moments(backend):
    scenario = Linear(COEF, 10**9, rho=0.5, intercept=1.0)
    bv = fr.bias_variance(fr.LinearRegression(), scenario)
    within(bv.variance * 1e9, fr.theory.least_squares(10**9, 5).variance * 1e9, bv.variance_se * 1e9)
    assert fr.bias_variance(fr.LassoCV(), scenario, n_repeats=10).mse[0] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    "scenario",
    [
        Linear(COEF, 3001, noise_df=5),
        Curve(np.sin, 3001, high=6.0),
        FixedDesign(np.tile(X, (30, 1)), np.tile(Y, 30)),
    ],
)
def test_rows_drawn_in_chunks_equal_rows_drawn_whole(backend, monkeypatch, scenario):
    methods = {
        "ridge": fr.Ridge(),
        "dealt": fr.LassoCV(cv=4),
        "reseeded": fr.LassoCV(cv=3, random_state=1),
        "cubic": fr.PolynomialRegression(3, alpha=50.0),
    }
    whole = fr.compare(methods, scenario, n_repeats=3)
    monkeypatch.setattr(engine, "LONG_SAMPLE", 1000)
    monkeypatch.setattr("fastreg.scenarios.base._CHUNK_SIZE", 5000)
    monkeypatch.setattr(type(scenario), "_draw", None)
    chunked = fr.compare(methods, scenario, n_repeats=3)
    np.testing.assert_allclose(chunked.errors, whole.errors, rtol=1e-9)
    np.testing.assert_allclose(chunked.train_error, whole.train_error, rtol=1e-9)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_long_test_set_is_shortened_without_changing_the_errors(monkeypatch, form):
    def studies():
        scenarios = (
            FixedDesign(form(X), Y, np.linspace(1, 2, 70)),
            Bootstrap(X[:30], Y[:30], form(X[30:]), Y[30:]),
        )
        return [fr.bias_variance(fr.Lasso(), each, {"alpha": [0.1, 1.0]}, n_repeats=9) for each in scenarios]

    wholes = studies()
    for name, value in {"_LONG_TEST": 30, "_SHOWN": 10, "_FACTOR_ROWS": 25}.items():
        monkeypatch.setattr(f"fastreg.scenarios.targets.{name}", value)
    for short, whole, step in zip(studies(), wholes, [7, 4]):
        for term, values in whole.terms.items():
            np.testing.assert_allclose(short.terms[term], values, rtol=1e-9)
        np.testing.assert_allclose(short.pointwise.mse, whole.pointwise.mse[:, ::step], rtol=1e-9)


def peak(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_long_sample_is_never_held_whole():
    scenario = Linear(COEF, 2 * 10**6, noise_df=5)
    fr.bias_variance(fr.Ridge(), SCENARIOS["linear"], n_repeats=2, draw="rows")
    assert peak(lambda: fr.bias_variance(fr.Ridge(), scenario, n_repeats=2)) < 2 * 10**6 * 8


def test_memory_grows_by_little_more_than_one_error_a_replicate_and_grid_point():
    def run(count):
        return peak(
            lambda: fr.bias_variance(
                fr.Ridge(), SCENARIOS["linear"], {"alpha": 20}, n_repeats=count, n_jobs=1
            )
        )

    run(2)
    assert run(120_000) - run(60_000) < 1.3 * 60_000 * 20 * 8


def test_work_that_cannot_fit_is_refused_at_once():
    with pytest.raises(MemoryError, match="can't work from moments"):
        fr.bias_variance(linear_model.Ridge(), Linear(COEF, 10**11))
    with pytest.raises(MemoryError, match="replicates"):
        fr.bias_variance(fr.Ridge(), SCENARIOS["linear"], n_repeats=10**12)


def test_wild_degrees_are_marked():
    bv = fr.bias_variance(fr.PolynomialRegression(), Curve(np.sin, 15, 0.3, 0.0, 6.0), {"degree": [0, 9]})
    assert bv.dominated.tolist() == [False, True] and bv.median[1] < bv.mse[1] / 100


def test_an_automatic_grid_comes_from_the_first_replicate():
    scenario = SCENARIOS["linear"]
    bv = fr.bias_variance(fr.Lasso(), scenario, {"alpha": 9}, n_repeats=5, draw="rows")
    np.testing.assert_allclose(
        [point["alpha"] for point in bv.params], fr.lasso_path(*scenario.sample(), alphas=9).alphas
    )


def test_a_bootstrap_names_bias_and_noise_as_one_term():
    bv = fr.bias_variance(fr.Ridge(), SCENARIOS["bootstrap"], n_repeats=20)
    assert bv.bias2 is None and bv.noise_variance is None and "bias2" not in bv.to_frame()
    assert bv.bias2_plus_noise + bv.variance == pytest.approx(bv.mse)


@pytest.mark.parametrize(
    "form", [np.asfortranarray, sparse.csr_array, pd.DataFrame, np.ndarray.tolist, np.float32]
)
def test_any_form_of_table_gives_the_same_answer(form):
    rows, y = np.round(4 * X), np.round(Y).astype(int)

    def errors(form):
        scenarios = Bootstrap(form(rows[:50]), y[:50], form(rows[50:]), y[50:]), FixedDesign(form(rows), y)
        methods = {"lasso": fr.Lasso(0.1), "ridge": fr.Ridge(), "plain": DummyRegressor()}
        return [fr.compare(methods, scenario, n_repeats=10).errors for scenario in scenarios]

    np.testing.assert_allclose(errors(form), errors(np.array), rtol=1e-7)


def test_factors_are_encoded_for_fastreg_and_left_alone_for_a_pipeline(rng):
    frame = pd.DataFrame({"x": X[:, 0], "colour": rng.choice(["red", "green", "blue"], 70)})
    encode = make_column_transformer((OneHotEncoder(), ["colour"]), remainder="passthrough")
    methods = {"fast": fr.Ridge(), "plain": make_pipeline(encode, linear_model.Ridge())}
    for scenario in Bootstrap(frame[:50], Y[:50], frame[50:], Y[50:]), FixedDesign(frame, Y):
        np.testing.assert_allclose(*fr.compare(methods, scenario, n_repeats=4).errors.T, rtol=1e-8)


def test_a_random_model_is_seeded_by_replicate_and_the_callers_is_left_alone():
    model, scenario = ExtraTreeRegressor(max_depth=2), FixedDesign(X, Y, 0.0)
    first, second = (fr.bias_variance(model, scenario, n_repeats=6) for _ in range(2))
    np.testing.assert_array_equal(first.errors, second.errors)
    assert first.variance[0] > 0 and model.random_state is None and not hasattr(model, "tree_")


def test_a_subclass_with_its_own_predictions_is_refitted():
    class Clipped(fr.Ridge):
        def predict(self, X):
            return super().predict(X).clip(0)

    assert_equals_refits(Clipped(), SCENARIOS["linear"], {})


@pytest.mark.parametrize("seed", range(12))
def test_the_terms_add_up_for_any_shape(seed):
    rng = np.random.default_rng(seed)
    p, n, count = rng.integers(1, 12), rng.integers(2, 40), rng.integers(2, 300)
    scale = 10.0 ** rng.integers(-6, 6)
    scenario = Linear(
        scale * rng.normal(size=p), n, rng.uniform(-0.9, 0.9), scale * (seed % 3), intercept=scale
    )
    bv = fr.bias_variance(fr.Ridge(), scenario, {"alpha": [0.01, 100.0]}, n_repeats=count)
    np.testing.assert_allclose(bv.bias2 + bv.variance + bv.noise_variance, bv.errors.mean(axis=0), rtol=1e-8)
    assert bv.errors.shape == (count, 2) and (bv.variance >= 0).all() and (bv.train_error >= 0).all()


def test_results_pickle_tabulate_and_plot():
    bv = fr.bias_variance(fr.PolynomialRegression(), SCENARIOS["curve"], {"degree": [1, 3, 9]}, n_repeats=50)
    bv = pickle.loads(pickle.dumps(bv))
    assert bv.to_frame()["degree"].tolist() == [1, 3, 9] and "degree=3" in repr(bv)
    assert len(bv.pointwise.to_frame()) == bv.pointwise.variance.size
    curves = {line.get_label(): line.get_ydata() for line in bv.plot().lines}
    np.testing.assert_array_equal(curves["variance"], bv.variance)
    lines = bv.plot_fits(degree=1).lines
    x, y = SCENARIOS["curve"].sample(29)
    np.testing.assert_allclose(
        lines[29].get_ydata(), np.polyval(np.polyfit(x[:, 0], y, 1), lines[29].get_xdata())
    )
    with pytest.raises(ValueError, match="no point with degree=2"):
        bv.plot_fits(degree=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_repeats": 1}, "n_repeats must be at least 2"),
        ({"grid": {"alfa": [1]}}, "'alfa'"),
        ({"grid": {"alpha": [-1.0]}}, "alpha"),
        ({"draw": "fast"}, "draw must be one of"),
        ({"executor": 2}, "executor must be"),
        ({"model": linear_model.Ridge}, "estimator instance"),
        ({"model": linear_model.LogisticRegression()}, "classifier, but Linear draws numbers"),
        ({"scenario": Logistic([1.0], 10)}, "regressor, but Logistic draws classes"),
        ({"scenario": (X, Y)}, "scenario must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.bias_variance(**{"model": fr.Ridge(), "scenario": SCENARIOS["linear"], **arguments})
