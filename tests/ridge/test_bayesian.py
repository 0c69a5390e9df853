import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats
from sklearn.linear_model import BayesianRidge

import fastreg as fr
from tests.problems import regression

pytestmark = pytest.mark.usefixtures("backend")


def log_evidence(X, y, prior, noise, flat=()):
    """The Gaussian density of y's contrasts against the intercept and the flat columns."""
    contrasts = linalg.null_space(np.column_stack([np.ones(len(y)), X[:, list(flat)]]).T).T
    covariance = prior * X @ X.T + noise * np.eye(len(y))
    return stats.multivariate_normal.logpdf(contrasts @ y, cov=contrasts @ covariance @ contrasts.T)


@pytest.mark.parametrize("shape", [(30, 4), (6, 9)])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"include": [1]}])
def test_the_posterior_has_its_closed_form(shape, options, rng):
    (X, y), weights = regression(*shape), rng.uniform(0.5, 2, shape[0])
    model = fr.BayesianLinearRegression(0.7, 2.0, **options).fit(X, y, weights)
    penalties = np.cov(X.T, aweights=weights, ddof=0).diagonal() if "standardize" in options else 1.0
    penalties = penalties * ~np.isin(np.arange(shape[1]), options.get("include", []))
    A, new = np.column_stack([np.ones(len(y)), X]), rng.normal(size=(5, shape[1]))
    covariance = np.linalg.inv(A.T * weights @ A / 2.0 + np.diag(np.r_[0, penalties]) / 0.7)
    mean = covariance @ (A.T * weights) @ y / 2.0
    assert_allclose(np.r_[model.intercept_, model.coef_], mean)
    assert_allclose(model.coef_, fr.Ridge(2.0 / 0.7, **options).fit(X, y, weights).coef_)
    assert_allclose(model.covariance_, covariance[1:, 1:])
    rows = np.column_stack([np.ones(5), new])
    expected = np.sqrt(np.diag(rows @ covariance @ rows.T) + 2.0 / weights.mean())
    assert_allclose(model.predict(new, return_std=True)[1], expected)
    coefs, intercepts = model.sample(40_000, random_state=0)
    white = (np.column_stack([intercepts, coefs]) - mean) @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    assert_allclose(white.T @ white / len(white), np.eye(len(mean)), atol=0.03)


@pytest.mark.parametrize("shape", [(30, 6), (20, 25)])
@pytest.mark.parametrize("given", [{}, {"prior_variance": 0.1}, {"noise_variance": 3.0}, {"include": [0]}])
def test_missing_variances_maximise_the_evidence(shape, given):
    X, y = regression(*shape, noise=3, seed=1)
    model, flat = fr.BayesianLinearRegression(**given).fit(X, y), given.get("include", ())
    assert model.log_evidence_ == pytest.approx(
        log_evidence(X, y, model.prior_variance_, model.noise_variance_, flat)
    )

    def loss(logs):
        prior, noise = np.exp(logs)
        return -log_evidence(
            X, y, given.get("prior_variance", prior), given.get("noise_variance", noise), flat
        )

    assert model.log_evidence_ >= -optimize.minimize(loss, [0, 0]).fun - 1e-8
    for name, value in given.items():
        assert name == "include" or getattr(model, f"{name}_") == value


def test_without_an_intercept_it_is_scikit_learns_bayesian_ridge():
    X, y = regression(80, 10)
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0)
    theirs = BayesianRidge(fit_intercept=False, tol=1e-13, **flat).fit(X, y)
    ours = fr.BayesianLinearRegression(fit_intercept=False).fit(X, y)
    assert_allclose([ours.noise_variance_, ours.prior_variance_], [1 / theirs.alpha_, 1 / theirs.lambda_])
    assert_allclose(ours.predict(X, return_std=True), theirs.predict(X, return_std=True))


def test_moments_and_rescaled_weights_give_the_same_posterior(rng):
    (X, y), weights = regression(40, 5), rng.uniform(0.5, 2, 40)
    expected = fr.BayesianLinearRegression().fit(X, y, weights).predict(X, return_std=True)
    model = fr.BayesianLinearRegression().fit(fr.Moments.from_data(X, y, 1e11 * weights))
    assert_allclose(model.predict(X, return_std=True), expected)


def test_tiny_noise_is_measured_on_the_rows():
    X, y = regression(2000, 5, noise=1e-6)
    assert fr.BayesianLinearRegression().fit(X, y).noise_variance_ == pytest.approx(1e-12, rel=0.1, abs=0)


def test_the_deviations_of_many_rows_follow_from_the_covariance(rng):
    (X, y), new = regression(30, 4), rng.normal(size=(700, 4))
    model = fr.BayesianLinearRegression(0.7, 2.0, fit_intercept=False).fit(X, y)
    covariance = np.linalg.inv(X.T @ X / 2.0 + np.eye(4) / 0.7)
    assert_allclose(model.predict(new, return_std=True)[1] ** 2, ((new @ covariance) * new).sum(axis=1) + 2.0)
