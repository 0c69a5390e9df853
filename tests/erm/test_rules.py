"""Each update rule equals its reference, step by step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastreg as fr
from tests.logistic.samples import classification
from tests.reference import erm
from tests.reference.logistic import newton_steps

RULES = [
    ("gd", {}),
    ("gd", {"momentum": 0.6, "l1_ratio": 0.5, "schedule": "inverse_sqrt"}),
    ("sgd", {}),
    ("sgd", {"l1_ratio": 0.7, "schedule": "inverse"}),
    ("sgd", {"batch_size": 7, "l1_ratio": 0.5, "penalty_factor": np.array([0, 1, 1, 2, 3, 1])}),
    ("sgd", {"momentum": 0.5, "fit_intercept": False}),
    ("sgd", {"batch_size": 100}),
    ("adam", {}),
    ("adam", {"batch_size": 1, "l1_ratio": 0.5}),
    ("adamw", {"batch_size": 8}),
]


def make(loss, solver, **options):
    return (
        fr.ERMRegressor(solver, **options) if loss == "squared" else fr.ERMClassifier(loss, solver, **options)
    )


def weights_of(model):
    return np.r_[np.ravel(model.coef_), model.intercept_]


@pytest.mark.parametrize("layout", [np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("solver", "options"), RULES)
@pytest.mark.parametrize("loss", erm.VALUES)
def test_epochs_equal_the_reference(backend, loss, solver, options, layout):
    X, y = classification(45, 6, density=0.5)
    weights, options = (
        np.linspace(0.5, 2, 45),
        {"step_size": 0.013, "alpha": 0.2, "schedule": "constant"} | options,
    )
    expected = erm.epochs(X, y, loss, solver, 3, weights=weights, **options)
    for count in 1, 3:
        model = make(loss, solver, max_iter=count, tol=None, shuffle=False, **options).fit(
            layout(X), y, weights
        )
        assert_allclose(weights_of(model), expected[count], atol=1e-11)
    penalty = 0.2, model.l1_ratio, weights, options.get("penalty_factor", 1.0)
    assert_allclose(
        model.history_, [erm.objective(X, y, w[:-1], w[-1], loss, *penalty) for w in expected], atol=1e-11
    )


def test_newton_steps_equal_the_reference(backend):
    X, y = classification(80, 4)
    expected = newton_steps(X, y, 0.01, 4)
    for count, w in enumerate(expected, 1):
        model = fr.ERMClassifier("logistic", "newton", alpha=0.01, max_iter=count, tol=None).fit(X, y)
        assert_allclose(weights_of(model), w, atol=1e-9)
    assert_allclose(
        model.history_[1:], [erm.objective(X, y, w[:-1], w[-1], "logistic", 0.01) for w in expected]
    )


def test_weight_decay_is_sgd_on_the_penalised_loss(backend):
    X, y = classification(40, 3)
    w = np.zeros(3)
    for x, label in zip(X, y):
        w = (1 - 0.05 * 0.3) * w - 0.05 * erm.SLOPES["logistic"](x @ w, label) * x
    model = fr.ERMClassifier("logistic", alpha=0.3, step_size=0.05, shuffle=False, fit_intercept=False)
    assert_allclose(model.partial_fit(X, y, [0, 1]).coef_[0], w, atol=1e-13)


def test_lazy_decay_survives_underflow(backend):
    X, y = classification(400, 5, density=0.3)
    options = {"alpha": 3.0, "l1_ratio": 0.01, "step_size": 0.3, "schedule": "constant"}
    model = fr.ERMClassifier(max_iter=2, tol=None, shuffle=False, **options).fit(sparse.csr_array(X), y)
    assert_allclose(weights_of(model), erm.epochs(X, y, "hinge", "sgd", 2, **options)[-1], atol=1e-11)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_chunks_continue_one_run(backend, solver):
    X, y = classification(96, 4, 3)
    options = {"step_size": 0.01, "schedule": "constant", "shuffle": False}
    model = fr.ERMClassifier(solver=solver, **options)
    for rows in np.split(np.argsort(y), 3):  # the first chunk lacks classes
        model.partial_fit(X[rows], y[rows], [0, 1, 2])
    for label in range(3):
        w = erm.epochs(X[np.argsort(y)], (np.sort(y) == label) * 1, "hinge", solver, 1, 0.01, 1e-4)[-1]
        assert_allclose(np.r_[model.coef_[label], model.intercept_[label]], w, atol=1e-12)
    assert model.n_iter_ == 3


@pytest.mark.parametrize(("solver", "options"), [("gd", {}), ("sgd", {"batch_size": 70}), ("adam", {})])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_returning_to_python_changes_nothing(monkeypatch, solver, options, layout):
    X, y = classification(100, 4, 3, density=0.5)
    model = fr.ERMClassifier(solver=solver, max_iter=3, tol=None, **options)
    whole = model.fit(layout(X), y).coef_
    monkeypatch.setattr("fastreg.solvers.erm.first_order._BUDGET", 500)
    assert_allclose(model.set_params(n_jobs=1).fit(layout(X), y).coef_, whole, atol=1e-13)
