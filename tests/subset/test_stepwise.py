import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

import fastreg as fr
from fastreg.solvers.subset import options, wide
from tests.problems import regression
from tests.reference.subset import Problem
from tests.subset.cases import KINDS, assert_same_rss, draw, subsets_of


@pytest.fixture
def always_wide(monkeypatch):
    """Send small problems down the route for wide ones, with a cache that is too small for them."""
    monkeypatch.setattr(options, "_WIDE", 0)
    monkeypatch.setattr(wide, "_AHEAD", 1)


def check_steps(path, problem, step):
    """Each subset is the best that one step from the last can reach. Ties may go either way."""
    subsets = subsets_of(path, problem)[::step]
    for before, after in pairwise(subsets):
        reachable = [set(before) ^ {g} for g in problem.free if (g in before) == (step < 0)]
        assert set(after) in reachable
        assert_same_rss(problem.rss(after), problem.all_rss(reachable).min(), problem)
    assert_same_rss(path.rss, problem.all_rss(subsets[::step]), problem)


def check_swaps(X, y, arguments, problem):
    path, forward = (fr.subset_path(X, y, method=method, **arguments) for method in ("swap", "forward"))
    slack = 1e-21 * problem.total
    assert_same_rss(path.rss, problem.all_rss(subsets := subsets_of(path, problem)), problem)
    assert (path.rss <= forward.rss * (1 + 1e-6) + slack).all()
    assert (path.rss <= np.array([problem.best_exchange_rss(s) for s in subsets]) * (1 + 1e-6) + slack).all()


@pytest.mark.parametrize("kind", KINDS)
def test_forward_and_backward_take_the_best_step(backend, kind):
    for seed in range(8):
        X, y, arguments, problem = draw(kind, seed, largest=11)
        check_steps(fr.subset_path(X, y, method="forward", **arguments), problem, 1)
        if kind != "wide":
            check_steps(fr.subset_path(X, y, method="backward", **arguments), problem, -1)


@pytest.mark.parametrize("kind", KINDS)
def test_no_exchange_improves_on_swap(backend, kind):
    for seed in range(8):
        check_swaps(*draw(kind, seed, largest=11))


@pytest.mark.parametrize(
    "kind", ["plain", "correlated", "duplicates", "exact", "wide", "constant", "dummies"]
)
def test_the_wide_route_takes_the_same_steps(backend, kind, always_wide):
    for seed in range(5):
        X, y, arguments, problem = draw(kind, seed, largest=11)
        check_steps(fr.subset_path(X, y, method="forward", **arguments), problem, 1)
        check_swaps(X, y, arguments, problem)


def test_forward_is_not_matching_pursuit():
    X, y = regression(40, 60, rho=0.9, true=10)
    path = fr.subset_path(X, y, 12, "forward")
    assert [tuple(np.flatnonzero(flags)) for flags in path.subsets] == Problem(X, y).forward(12)


@pytest.mark.parametrize("method", ["forward", "swap"])
@pytest.mark.parametrize("form", ["dense", "sparse", "moments"])
def test_the_wide_route_equals_the_narrow_one(backend, method, form, rng, monkeypatch):
    X = rng.standard_normal((50, 120)) * (rng.random((50, 120)) < 0.4)
    X[:, 7] = 1.7e12 + rng.integers(0, 1000, 50)
    y, weights = (
        X[:, :6].sum(axis=1) + 0.01 * (X[:, 7] - 1.7e12) + rng.standard_normal(50),
        rng.integers(0, 4, 50),
    )
    expected = fr.subset_path(X, y, 10, method, sample_weight=weights)
    monkeypatch.setattr(options, "_WIDE", 0)
    monkeypatch.setattr(wide, "_AHEAD", 2)
    if form == "moments":
        path = fr.subset_path(fr.Moments.from_data(X, y, weights), None, 10, method)
    else:
        path = fr.subset_path(
            sparse.csr_array(X) if form == "sparse" else X, y, 10, method, sample_weight=weights
        )
    np.testing.assert_array_equal(path.subsets, expected.subsets)
    np.testing.assert_allclose(path.coefs, expected.coefs, rtol=1e-8)


def test_sparse_columns_are_neither_densified_nor_crossed(rng):
    X = sparse.random_array((2000, 20_000), density=0.002, rng=rng, format="csc")
    X = sparse.hstack([X, sparse.random_array((2000, 3), density=0.2, rng=rng)], format="csc")
    y = X[:, -3:].sum(axis=1) + 0.1 * rng.standard_normal(2000)
    fr.subset_path(X, y, 1)
    tracemalloc.start()
    path = fr.subset_path(X, y, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.at(size=3).support.tolist() == [20_000, 20_001, 20_002]
    assert path.optimal.tolist() == [True, True, False, False, False, False]
    assert peak < 2000 * 20_000 * 8 / 10


def test_heuristics_claim_only_their_first_step_and_the_ends():
    X, y = regression(50, 8)
    assert np.flatnonzero(fr.subset_path(X, y, method="swap").optimal).tolist() == [0, 1, 8]
    assert np.flatnonzero(fr.subset_path(X, y, method="backward").optimal).tolist() == [0, 7, 8]


def test_backward_needs_more_rows_than_columns():
    with pytest.raises(ValueError, match="backward"):
        fr.subset_path(*regression(8, 8), method="backward")
