import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from sklearn import linear_model

import fastreg as fr
from fastreg.scenarios import Bootstrap, Curve, FixedDesign, Linear, Logistic, TestSet

COV = np.array([[4.0, 1.0, 0.0], [1.0, 1.0, -0.5], [0.0, -0.5, 2.0]])
X = np.arange(12.0).reshape(6, 2) ** 2
Y = np.arange(6.0)


class Uniform:
    """A user's own generator."""

    n = 20

    def draw(self, n, rng):
        X = rng.uniform(-1, 1, (n, 2))
        return X, X[:, 0] ** 2 + rng.normal(0, 0.5, n)

    def test_set(self):
        X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
        return TestSet(X, X[:, 0] ** 2, noise_variance=0.25)


def test_a_curve_draws_uniform_x_and_the_noise_asked_for(backend):
    x, y = Curve(np.sin, 20_000, lambda x: 0.1 * x, 1.0, 3.0, noise_df=5).sample()
    assert stats.kstest(x[:, 0], stats.uniform(1, 2).cdf).pvalue > 1e-3
    noise = (y - np.sin(x[:, 0])) / (0.1 * x[:, 0])
    assert stats.kstest(noise, stats.t(5, scale=0.6**0.5).cdf).pvalue > 1e-3


def shifting(x):
    x -= 1
    return x


@pytest.mark.parametrize(
    ("function", "vectorised"),
    [
        (math.sin, np.sin),
        (lambda x: 1 if x > 0.5 else 0, lambda x: x > 0.5),
        (lambda x: 2, lambda x: 2 + 0 * x),
        (shifting, lambda x: x - 1),
    ],
)
def test_a_truth_may_be_any_function_of_x(function, vectorised):
    for given, expected in zip(Curve(function, 9).sample(), Curve(vectorised, 9).sample()):
        np.testing.assert_allclose(given, expected)


@pytest.mark.parametrize("truth", [np.sin, lambda x: np.sin(60 * x), lambda x: 1.0 * (x > 1.7)])
def test_the_quadrature_resolves_the_truth(truth):
    test = Curve(truth, 10, high=6.0).test_set()
    exact = integrate.quad(lambda x: truth(x) ** 2, 0, 6, points=[1.7], limit=500)[0] / 6
    assert test.weights @ test.mean**2 == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "cov"),
    [
        ({"cov": COV}, COV),
        ({"rho": -0.5}, (-0.5) ** np.abs(np.subtract.outer(range(3), range(3)))),
        ({"cov": np.ones((3, 3))}, np.ones((3, 3))),
    ],
)
def test_linear_rows_have_the_covariance_and_the_snr_asked_for(backend, arguments, cov):
    coef = np.array([1.0, -2.0, 0.5])
    scenario = Linear(coef, 100_000, snr=4, intercept=7, **arguments)
    X, y = scenario.sample()
    np.testing.assert_allclose(np.cov(X.T), cov, atol=0.06)
    assert scenario.noise_sd**2 == pytest.approx(coef @ cov @ coef / 4)
    assert stats.kstest((y - 7 - X @ coef) / scenario.noise_sd, "norm").pvalue > 1e-3
    test = scenario.test_set()
    np.testing.assert_allclose(np.cov(test.X.T, aweights=test.weights, ddof=0), cov, atol=1e-12)


def test_noise_that_depends_on_x_is_averaged_over_x():
    scenario = Linear([1.0, 1.0], 30, noise_sd=lambda X: np.abs(X[:, 0]))
    bv = fr.bias_variance(fr.Ridge(), scenario, n_repeats=5)
    assert abs(bv.noise_variance[0] - 1) < 4 * bv.noise_variance_se[0] < 0.02


def test_logistic_labels_follow_their_probabilities():
    scenario = Logistic([1.5, -1.0], 100_000, rho=0.3, intercept=0.5)
    fit = linear_model.LogisticRegression(C=1e6).fit(*scenario.sample())
    np.testing.assert_allclose([*fit.coef_[0], *fit.intercept_], [1.5, -1, 0.5], atol=0.04)
    bayes = stats.norm(0.5, np.sqrt(3.25 - 0.9)).expect(lambda score: special.expit(-abs(score)))
    assert scenario.test_set().mean.min(axis=1).mean() == pytest.approx(bayes, abs=1e-4)


def test_a_bootstrap_draws_every_row_equally_often(backend):
    scenario = Bootstrap(X, Y, X, Y, n=60_000)
    rows, y = scenario.sample()
    np.testing.assert_array_equal(rows, X[y.astype(int)])
    assert len(y) == 60_000 and stats.chisquare(np.bincount(y.astype(int))).pvalue > 1e-3


def test_every_sample_of_a_classifier_has_every_class(backend):
    labels = np.array(["a"] * 98 + ["b", "c"])
    table = np.arange(100.0)[:, None]
    for replicate in range(30):
        y = Bootstrap(table, labels, table, labels, n=4).sample(replicate)[1]
        assert len(y) == 4 and set(y) == {"a", "b", "c"}
        assert set(Logistic([1.0], 3, intercept=-3).sample(replicate)[1]) == {0, 1}


def test_a_users_generator_serves_both_routes():
    result = fr.compare({"fast": fr.Ridge(), "plain": linear_model.Ridge()}, Uniform(), n_repeats=20)
    np.testing.assert_allclose(*result.errors.T, rtol=1e-9)
    assert result.noise_variance.tolist() == [0.25, 0.25] and np.ptp(result.errors[:, 0]) > 0


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda n, rng: (np.ones((n, 3)), np.ones(n)), r"shape \(20, 2\)"),
        (lambda n, rng: (np.ones((n, 2)), np.full(n, np.nan)), "y contains NaN"),
    ],
)
def test_a_users_draws_are_checked(draw, message):
    generator = Uniform()
    generator.draw = draw
    with pytest.raises(ValueError, match=message):
        fr.bias_variance(fr.Ridge(), generator)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Curve(3.0, 10), "truth must be a function"),
        (lambda: Curve(np.sin, 0), "n must be at least 1"),
        (lambda: Curve(np.sin, 10, -1.0), "noise_sd"),
        (lambda: Curve(np.sin, 10, lambda x: x - 0.5), "noise_sd"),
        (lambda: Curve(np.sin, 10, low=2.0, high=1.0), "high"),
        (lambda: Curve(np.sin, 10, noise_df=2), "noise_df"),
        (lambda: Curve(lambda x: x * np.nan, 10), "truth returns contains NaN"),
        (lambda: Curve(lambda x: [x, x], 10), "one number for each point"),
        (lambda: Linear([], 10), "coef"),
        (lambda: Linear([1.0, np.inf], 10), "coef contains infinity"),
        (lambda: Linear([1.0], 10, rho=1.0), "rho"),
        (lambda: Linear([1.0], 10, rho=0.5, cov=[[1.0]]), "rho or cov"),
        (lambda: Linear([1.0], 10, noise_sd=1.0, snr=1.0), "noise_sd or snr"),
        (lambda: Linear([0.0], 10, snr=1.0), "snr can't"),
        (lambda: Linear([1.0, 1.0], 10, cov=[[1, 2], [2, 1]]), "semi-definite"),
        (lambda: Linear([1.0, 1.0], 10, cov=[[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: Linear([1.0], 10, cov=COV), "cov must have shape"),
        (lambda: Logistic([1.0], 1), "n must be at least 2"),
        (lambda: Logistic([0.0], 2, intercept=-40).sample(), "too rare"),
        (lambda: FixedDesign(X, Y[:3]), "mean must be a vector of 6"),
        (lambda: FixedDesign(X * np.nan, Y), "X contains NaN"),
        (lambda: FixedDesign(X, Y).sample(n=3), "fixed design has its 6 rows"),
        (lambda: Bootstrap(X, Y[:3], X, Y), "y must have one value for each of 6"),
        (lambda: Bootstrap(X, Y, X[:, :1], Y), "X_test has 1"),
        (lambda: Bootstrap(X, Y, X, Y * np.nan), "y_test contains NaN"),
        (lambda: Bootstrap(X, list("aabbab"), X, list("aabbac")).test_set(), "class c"),
    ],
)
def test_bad_scenarios_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_test_columns_in_another_order_are_refused():
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="X_test.*another order"):
        fr.bias_variance(fr.Ridge(), Bootstrap(frame, Y, frame[["b", "a"]], Y))
