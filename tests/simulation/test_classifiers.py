import numpy as np
import pytest
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import fastreg as fr
from fastreg.scenarios import Bootstrap, Logistic, TestSet
from fastreg.scenarios.own import Own
from tests.reference import simulation as reference

LOGISTIC = Logistic([2.0, -1.0, 0.0], 30, rho=0.3, intercept=1.0, n_test=300)


class ThreeClasses:
    n = 40

    def chances(self, X):
        odds = np.exp(X @ [[2.0, 0.0, -2.0], [0.0, 2.0, 0.0]])
        return odds / odds.sum(axis=1, keepdims=True)

    def draw(self, n, rng):
        X = rng.normal(size=(n, 2))
        return X, rng.multinomial(1, self.chances(X)).argmax(axis=1)

    def test_set(self):
        X = np.random.default_rng(0).normal(size=(100, 2))
        return TestSet(X, self.chances(X))


@pytest.mark.parametrize("scenario", [LOGISTIC, Own(ThreeClasses())])
@pytest.mark.parametrize("route", ["fast", "plain"])
def test_the_terms_are_those_that_domingos_defines(backend, scenario, route):
    model = (
        fr.LogisticRegression(C=0.05)
        if route == "fast"
        else DecisionTreeClassifier(max_depth=1, random_state=0)
    )
    bv, test = fr.bias_variance(model, scenario, n_repeats=15), scenario.test_set()
    predictions, train = reference.refit(model, scenario, test.X, 15)
    noise, bias, variance, c1, c2 = reference.domingos(predictions, test.mean)
    expected = {
        "noise": noise,
        "bias": bias,
        "variance": variance,
        "net_variance": c2 * variance,
        "noise_effect": c1 * noise,
        "test_error": c1 * noise + bias + c2 * variance,
    }
    for term, values in expected.items():
        np.testing.assert_allclose(getattr(bv.pointwise, term)[0], values, atol=1e-12)
        assert getattr(bv, term)[0] == pytest.approx(values.mean())
    assert bv.train_error[0] == pytest.approx(train.mean()) and bv.bias[0] > 0 and bv.mse is None


def test_standard_errors_match_the_spread_between_runs():
    scenario = Logistic([2.0, -1.0], 30, intercept=1.0, n_test=1000)
    runs = [
        fr.bias_variance(fr.LogisticRegression(C=0.1), scenario, n_repeats=100, random_state=s)
        for s in range(60)
    ]
    for term in "bias", "variance", "net_variance", "test_error":
        spread = np.std([getattr(bv, term) for bv in runs], ddof=1)
        assert 0.7 < np.mean([getattr(bv, f"{term}_se") for bv in runs]) / spread < 1.4, term


def test_a_learning_curve_on_rows_sorted_by_label(backend):
    X, codes = load_iris(return_X_y=True)
    y = np.array(["setosa", "versicolor", "virginica"])[codes]
    curve = fr.learning_curve(
        fr.LogisticRegression(), Bootstrap(X[::2], y[::2], X[1::2], y[1::2]), [3, 75], n_repeats=30
    )
    assert curve.test_error[1] < 0.1 < curve.test_error[0] < 0.5 and curve.bias is None
    np.testing.assert_allclose(curve.bias_plus_noise + curve.net_variance, curve.test_error)
    assert curve.plot().get_ylabel() == "error rate"


def test_classifiers_are_compared_on_the_same_draws():
    methods = {
        "fast": fr.LogisticRegression(),
        "plain": linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12),
        "tuned": fr.LogisticRegressionCV(cv=3),
        "hinge": fr.ERMClassifier(loss="hinge"),
    }
    result = fr.compare(methods, LOGISTIC, n_repeats=10)
    np.testing.assert_allclose(result.errors[:, 0], result.errors[:, 1])
    assert (result.noise < result.test_error).all() and (result.test_error < 0.35).all()
