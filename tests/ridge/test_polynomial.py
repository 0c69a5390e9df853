import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.polynomial import Legendre, legendre
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold
from sklearn.preprocessing import PolynomialFeatures

import fastreg as fr
from fastreg.design.bases import PolynomialBasis
from fastreg.design.moments import check_input
from tests import problems
from tests.reference import ridge as reference

pytestmark = pytest.mark.usefixtures("backend")


def curve(n, variables=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 2, (n, variables))
    return X, np.sin(2 * X.sum(axis=1)) + 0.2 * rng.normal(size=n)


def orthonormal(X, degree, box):
    """Products of normalised Legendre polynomials over the range of ``box``, without the constant."""
    t = 2 * (X - box.min(axis=0)) / np.ptp(box, axis=0) - 1
    tables = legendre.legvander(t, degree) * np.sqrt(2 * np.arange(degree + 1) + 1)
    powers = PolynomialFeatures(degree, include_bias=False).fit(X).powers_
    return np.prod(tables[:, np.arange(X.shape[1]), powers], axis=2)


def test_bishops_table(data_dir):
    table = pd.read_csv(data_dir / "bishop_curvefitting.csv")
    for degree, printed in problems.published(data_dir)["bishop"]["table_1_1"].items():
        model = fr.PolynomialRegression(int(degree)).fit(table[["x"]], table["t"])
        assert_allclose(model.to_frame()["coef"], printed, atol=0.005, rtol=2e-5)


@pytest.mark.parametrize(
    ("n", "variables", "degree"), [(30, 1, 6), (5000, 2, 4), (900, 4, 4), (5, 1, 7), (20, 5, 3)]
)
@pytest.mark.parametrize("alpha", [0.0, 0.3])
@pytest.mark.parametrize("penalty", ["orthogonal", "powers"])
def test_each_penalty_is_ridge_on_its_basis(n, variables, degree, alpha, penalty, rng):
    (X, y), new, weights = curve(n, variables), curve(7, variables, 1)[0], rng.uniform(0.5, 2, n)
    powers = PolynomialFeatures(degree, include_bias=False).fit(X)
    expand = powers.transform if penalty == "powers" else lambda rows: orthonormal(rows, degree, X)
    coef, intercept, df = reference.ridge(expand(X), y, alpha, weights)
    model = fr.PolynomialRegression(degree, alpha, penalty=penalty).fit(X, y, weights)
    assert_allclose(model.predict(new), expand(new) @ coef + intercept, rtol=1e-7)
    assert_allclose(model.predict(new), powers.transform(new) @ model.coef_ + model.intercept_, rtol=1e-7)
    assert_allclose(model.powers_, powers.powers_)
    assert model.df_ == pytest.approx(df)


@pytest.mark.parametrize("alpha", [0.0, 0.01])
def test_predictions_do_not_depend_on_the_units_of_x(alpha, rng):
    x, y, new = np.linspace(200, 500, 10)[:, None], rng.normal(size=10), np.linspace(200, 500, 31)[:, None]
    expected = fr.PolynomialRegression(9, alpha).fit(x, y).predict(new)
    assert alpha or np.allclose(expected, Legendre.fit(x[:, 0], y, 9)(new[:, 0]), 0, 1e-11)
    for scale, shift in (1e-9, 0), (1e6, 1.7e12), (-1, 3):
        model = fr.PolynomialRegression(9, alpha).fit(x * scale + shift, y)
        assert_allclose(model.predict(new * scale + shift), expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["uniform", "skewed", "outlier", "repeats", "two"])
@pytest.mark.parametrize("alphas", [[0.0], [1.0, 0.0, 1e-3]])
@pytest.mark.parametrize("penalty", ["orthogonal", "powers"])
def test_tuned_degrees_equal_refits_in_each_fold(kind, alphas, penalty):
    X, y = curve(60, 2 if kind == "two" else 1)
    X = {"skewed": np.exp(2 * X) / 10, "repeats": np.round(X)}.get(kind, X)
    if kind == "outlier":
        X[5] = 1e8
    grid = {"degree": [2, 0, 1] if kind == "outlier" else [4, 0, 7, 1], "alpha": alphas}
    found = fr.tune(fr.PolynomialRegression(penalty=penalty), X, y, grid=grid, cv=KFold(3))
    for params, errors in zip(found.params, found.fold_errors):
        model = fr.PolynomialRegression(penalty=penalty, **params)
        expected = [
            np.mean((y[i] - model.fit(X[kept], y[kept]).predict(X[i])) ** 2) for kept, i in KFold(3).split(X)
        ]
        assert_allclose(errors, expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_recurrence_matches_a_factorisation_at_high_degrees(seed):
    rng = np.random.default_rng(seed)
    x, y = [rng.random, rng.standard_normal, rng.standard_exponential][seed % 3](200), rng.normal(size=200)
    degrees = np.arange(13)
    fits = fr.PolynomialRegression()._solve(check_input(x[:, None], y), {"degree": degrees[None]})
    expected = np.array([Legendre.fit(x, y, degree)(x) for degree in degrees])
    assert_allclose(fits.predict(x[:, None])[..., 0].T, expected, atol=1e-6)
    assert_allclose(fits.details["rss"][0], np.sum((expected - y) ** 2, axis=1))


def test_the_default_grid_finds_a_noise_free_degree():
    x = np.linspace(0, 1, 40)[:, None]
    assert fr.tune(fr.PolynomialRegression(), x, (x[:, 0] - 0.3) ** 4).model.coef_.shape == (4,)


def test_summary_and_intervals_match_statsmodels():
    X, y = curve(50, 2)
    frame, powers = pd.DataFrame(X, columns=["a", "b"]), PolynomialFeatures(2)
    model, theirs = fr.PolynomialRegression(2).fit(frame, y), sm.OLS(y, powers.fit_transform(frame)).fit()
    summary = model.summary()
    assert summary.names[1:] == list(powers.get_feature_names_out()[1:])
    assert_allclose([summary.coef, summary.std_error], [theirs.params, theirs.bse])
    assert summary.r_squared == pytest.approx(theirs.rsquared)
    assert_allclose(np.transpose(model.predict_interval(frame)), theirs.get_prediction().conf_int(obs=True))
    with pytest.raises(ValueError, match="alpha=0"):
        fr.PolynomialRegression(2, 1.0).fit(X, y).summary()


def test_moments_of_the_basis_give_the_same_fits():
    X, y = curve(100)
    model, basis = fr.PolynomialRegression(alpha=0.5), PolynomialBasis.around(X, 5)
    values = {"degree": np.array([[0, 2, 5]])}
    fits = model._solve_expanded(check_input(fr.Moments.from_data(basis(X), y), None), values, basis)
    assert_allclose(fits.predict(X), model._solve(check_input(X, y), values).predict(X))


@pytest.mark.parametrize(("variables", "degree"), [(100, 8), (1, 10**9), (500, 10**6)])
def test_a_huge_basis_is_refused_before_it_is_built(variables, degree):
    with pytest.raises(MemoryError, match="terms"):
        fr.PolynomialRegression(degree).fit(*curve(50, variables))
