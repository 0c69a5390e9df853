import numpy as np
import pytest
from scipy import stats
from sklearn import linear_model
from sklearn.neighbors import KNeighborsRegressor

import fastreg as fr
from fastreg.scenarios import Bootstrap, FixedDesign, Linear

SPARSE = Linear([2.0, 0.0, 0.4, 0.0, 0.0, 0.0], 40, rho=0.3)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_double_descent_agrees_with_its_closed_form(backend, fit_intercept):
    sizes, scenario = [2, 8, 40, 100, 10**6], Linear(np.full(20, 0.5), 10, noise_sd=0.5)
    curve = fr.learning_curve(
        fr.LinearRegression(fit_intercept=fit_intercept), scenario, sizes, n_repeats=1500
    )
    exact = fr.theory.least_squares(sizes, 20, 0.5, signal=5.0, fit_intercept=fit_intercept)
    for term in "bias2", "variance", "mse", "train_error":
        assert (
            np.abs(getattr(curve, term) - getattr(exact, term)) < 4 * getattr(curve, f"{term}_se") + 1e-12
        ).all()
    assert not curve.dominated.any()


def test_the_peak_at_interpolation_is_marked():
    curve = fr.learning_curve(fr.LinearRegression(), Linear(np.ones(10), 10), [5, 11, 40])
    assert curve.dominated.tolist() == [False, True, False] and curve.median.argmax() == 1
    assert curve.to_frame()["n"].tolist() == [5, 11, 40] and curve.plot().get_yscale() == "log"


@pytest.mark.parametrize(
    ("sizes", "message"), [([], "empty"), (10, "list"), ([10, 0], "at least 1"), ([2.5], "integer")]
)
def test_bad_sizes_are_refused(sizes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.learning_curve(fr.Ridge(), SPARSE, sizes)


def test_a_comparison_pairs_errors_and_counts_the_support(backend):
    methods = {
        "lasso": fr.Lasso(0.2),
        "peer": linear_model.Lasso(0.2, tol=1e-13),
        "$_": KNeighborsRegressor(),
    }
    result = fr.compare(methods, SPARSE, n_repeats=12)
    np.testing.assert_allclose(result.errors[:, 0], result.errors[:, 1], rtol=1e-8)
    paired = result.errors[:, 2] - result.errors[:, 0]
    np.testing.assert_allclose(
        [result.difference[2, 0], result.difference_se[2, 0]], [paired.mean(), stats.sem(paired)]
    )
    used = np.array([methods["peer"].fit(*SPARSE.sample(i)).coef_ != 0 for i in range(12)])
    true = SPARSE.coef != 0
    expected = {
        "size": used.sum(axis=1),
        "true_positives": used[:, true].sum(axis=1),
        "false_positives": used[:, ~true].sum(axis=1),
        "exact_support": (used == true).all(axis=1),
    }
    for term, values in expected.items():
        np.testing.assert_allclose(getattr(result, term), [values.mean(), values.mean(), np.nan])
        assert getattr(result, f"{term}_se")[0] == pytest.approx(stats.sem(values))
    assert result.to_frame().index.tolist() == list(methods)
    assert result.plot().get_yticklabels()[2].get_text() == r"\$_"


def test_moments_are_drawn_only_if_every_method_can_use_them():
    def ridge_errors(other, **options):
        return fr.compare({"ridge": fr.Ridge(), "other": other}, SPARSE, n_repeats=5, **options).errors[:, 0]

    on_rows = ridge_errors(fr.Lasso(), draw="rows")
    assert not np.allclose(ridge_errors(fr.Lasso()), on_rows)
    for needy in linear_model.Ridge(), fr.RidgeCV(), fr.PolynomialRegression(1), fr.LassoCV(cv=10):
        np.testing.assert_allclose(ridge_errors(needy), on_rows)


def test_methods_with_different_folds_share_the_moments_drawn():
    methods = {k: fr.LassoCV(alphas=[0.1], cv=k) for k in (2, 3)} | {"fixed": fr.Lasso(0.1)}
    errors = fr.compare(methods, Linear(SPARSE.coef, 10**6 + 1), n_repeats=9).errors
    np.testing.assert_allclose(errors, errors[:, [2, 2, 2]], rtol=1e-10)


def test_grids_are_tuned_on_an_independent_sample():
    grid = {"alpha": [0.01, 0.1, 0.3, 5.0]}
    methods = {"fast": fr.Lasso(), "plain": linear_model.Lasso(tol=1e-13)}
    result = fr.compare(methods, SPARSE, grids=dict.fromkeys(methods, grid), n_repeats=25)
    np.testing.assert_allclose(*result.errors.T, rtol=1e-8)
    each = fr.bias_variance(fr.Lasso(), SPARSE, grid, n_repeats=25, draw="rows").errors
    chosen = np.isclose(each, result.errors[:, :1], rtol=1e-9)
    assert chosen.any(axis=1).all()
    assert chosen[:, :3].any(axis=0).all() and not chosen[:, 3].any()  # the training error always picks 0.01


def test_subsets_say_how_often_they_were_proven_best():
    methods = {"exhaustive": fr.BestSubset(size=2), "ridge": fr.Ridge()}
    np.testing.assert_array_equal(fr.compare(methods, SPARSE, n_repeats=9).optimal, [1, np.nan])


def test_bad_comparisons_are_refused():
    X, y = np.arange(12.0).reshape(6, 2), np.arange(6) % 2
    with pytest.raises(TypeError, match="methods must map"):
        fr.compare([fr.Ridge()], SPARSE)
    with pytest.raises(ValueError, match="grids must map names"):
        fr.compare({"a": fr.Ridge()}, SPARSE, grids={"alpha": [1.0]})
    with pytest.raises(ValueError, match="no independent validation set"):
        fr.compare({"a": fr.Ridge()}, Bootstrap(X, y, X, y), grids={"a": {"alpha": [1.0]}})
    with pytest.raises(TypeError, match="all regressors or all classifiers"):
        fr.compare({"a": fr.Ridge(), "b": linear_model.LogisticRegression()}, Bootstrap(X, y, X, y))
    with pytest.raises(ValueError, match="fixed design"):
        fr.learning_curve(fr.Ridge(), FixedDesign(X, y), [3, 6])
