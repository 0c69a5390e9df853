import itertools
import math

import numpy as np
import pytest

import fastreg as fr
from fastreg.theory import agnostic_bound, realisable_bound


@pytest.mark.parametrize("shape", [(25, 4), (6, 9)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_equals_the_formulas_of_its_hat_matrix(rng, shape, fit_intercept):
    X, X_test = rng.normal(2, 1, shape), rng.normal(size=(7, shape[1]))
    mean, mean_test, n = np.sin(X[:, 0]), np.sin(X_test[:, 0]), len(X)
    exact = fr.theory.ridge(
        X, mean, [0, 3], 0.5, fit_intercept=fit_intercept, X_test=X_test, mean_test=mean_test
    )
    centre = X.mean(axis=0) * fit_intercept
    for i, alpha in enumerate([0, 3]):
        solve = (
            np.linalg.pinv((X - centre).T @ (X - centre) + alpha * np.eye(shape[1]), 1e-10) @ (X - centre).T
        )
        hat, left = (
            (X_test - centre) @ solve + fit_intercept / n,
            np.eye(n) - (X - centre) @ solve - fit_intercept / n,
        )
        assert exact.bias2[i] == pytest.approx(np.mean((hat @ mean - mean_test) ** 2))
        assert exact.variance[i] == pytest.approx(0.25 * np.sum(hat**2) / 7)
        assert exact.train_error[i] == pytest.approx(np.mean((left @ mean) ** 2) + 0.25 * np.sum(left**2) / n)
    assert exact.to_frame()["mse"].tolist() == (exact.bias2 + exact.variance + 0.25).tolist()


def test_least_squares_on_a_fixed_design_has_a_variance_for_each_parameter(rng):
    X = rng.normal(size=(30, 4))
    exact = fr.theory.ridge(np.column_stack([X, X[:, 0], np.full(30, 0.1)]), X[:, 1], 0, 2.0)
    np.testing.assert_allclose([exact.bias2[0], exact.variance[0]], [0, 4 * 5 / 30], atol=1e-12)


def test_least_squares_on_gaussian_rows_has_infinite_variance_near_interpolation():
    exact = fr.theory.least_squares(range(8, 15), p=10, signal=1.0)
    assert np.isinf(exact.variance).tolist() == [False, False, True, True, True, False, False]
    assert fr.theory.least_squares(51, 10, 2.0, fit_intercept=False).variance[0] == pytest.approx(4 * 10 / 40)
    with pytest.raises(ValueError, match="give signal"):
        fr.theory.least_squares(5, 10)


def test_bounds_match_their_formulas():
    assert realisable_bound(eps=0.1, delta=0.01, size=1000) == math.ceil(math.log(1e5) / 0.1)
    assert agnostic_bound(eps=0.1, delta=0.01, size=1000) == math.ceil(math.log(2e5) / 0.02)
    assert realisable_bound(n=10**9, delta=0.5, d=10**6, values=2**32) == pytest.approx(
        (10**6 * 32 + 1) * math.log(2) / 10**9
    )
    assert agnostic_bound(n=1, eps=0.01, size=10**400) == 1


@pytest.mark.parametrize("bound", [realisable_bound, agnostic_bound])
@pytest.mark.parametrize("n", [100, 777, 10**6])
def test_a_bound_solved_for_each_unknown_agrees_with_itself(bound, n):
    eps = bound(n=n, delta=0.05, d=5, values=3)
    assert bound(eps=eps, delta=0.05, size=243) == n
    assert bound(n=n, eps=eps, size=243) == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"eps": 0.1, "size": 3}, "exactly two"),
        ({"n": 5, "eps": 0.1, "delta": 0.1, "size": 3}, "exactly two"),
        ({"eps": 0.1, "delta": 0.1, "d": 3}, "size, or as d and values"),
        ({"eps": 0.0, "delta": 0.1, "size": 3}, "eps"),
        ({"eps": 0.1, "delta": 1.5, "size": 3}, "delta"),
    ],
)
def test_bad_bounds_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        realisable_bound(**arguments)


@pytest.mark.parametrize("flip", [0.0, 0.15])
def test_the_bounds_hold_for_erm_over_ternary_weights(rng, flip):
    d, eps, delta = 5, 0.1, 0.1
    inputs = np.array(list(itertools.product([-1, 1], repeat=d)))
    predictions = np.array(list(itertools.product([-1, 0, 1], repeat=d))) @ inputs.T > 0
    wrong = predictions != (inputs @ [1, -1, 1, 0, 0] > 0)
    losses = np.hstack([wrong, ~wrong]).astype(float)  # on each input, with its label kept and flipped
    chances = np.repeat([1 - flip, flip], len(inputs)) / len(inputs)
    risk = losses @ chances

    def failures(n):
        training = rng.multinomial(n, chances, 2000) @ losses.T / n
        if flip:
            return np.mean(np.abs(training - risk).max(axis=1) > eps)
        return np.mean(np.where(training == 0, risk, 0).max(axis=1) > eps)

    n = (agnostic_bound if flip else realisable_bound)(eps=eps, delta=delta, d=d, values=3)
    assert failures(n) <= delta < failures(n // 8)
