import _thread
import threading

import numpy as np
import pytest

import fastreg as fr
from fastreg.solvers.subset import exhaustive
from tests.problems import regression
from tests.reference.subset import Problem
from tests.subset.cases import KINDS, assert_same_rss, draw, subsets_of


@pytest.fixture
def short_rounds(monkeypatch):
    """Interrupt every subtree almost at once, so that small problems are split as large ones are."""
    monkeypatch.setattr(exhaustive, "_FIRST_WORK", 8)
    monkeypatch.setattr(exhaustive, "_LANE_WORK", 8)


def noise(n, p, seed=0):
    return regression(n, p, true=0, seed=seed)


def check_against_enumeration(X, y, arguments, problem):
    path = fr.subset_path(X, y, method="exhaustive", **arguments)
    assert path.optimal.all()
    assert_same_rss(path.rss, problem.best_rss(path.sizes), problem)
    assert_same_rss(path.rss, problem.all_rss(subsets_of(path, problem)), problem)
    residuals = y[:, None] - path.predict(X)
    weights = np.ones(len(y)) if arguments["sample_weight"] is None else arguments["sample_weight"]
    np.testing.assert_allclose(weights @ residuals**2, path.rss, rtol=1e-5, atol=1e-14 * problem.total)


@pytest.mark.parametrize("kind", KINDS)
def test_equals_enumeration(backend, kind):
    for seed in range(21):
        check_against_enumeration(*draw(kind, seed + 100 * (backend == "cython")))


@pytest.mark.parametrize("kind", ["correlated", "duplicates", "wide"])
def test_equals_enumeration_of_up_to_14_columns_when_split(backend, kind, short_rounds):
    for seed in range(3):
        check_against_enumeration(*draw(kind, seed, largest=14))


@pytest.mark.parametrize("kind", ["plain", "near", "duplicates", "exact", "wide"])
def test_runners_up_equal_enumeration(backend, kind, short_rounds):
    for seed in range(6):
        X, y, arguments, problem = draw(kind, seed)
        path = fr.subset_path(X, y, n_best=7, **arguments)
        for size in path.sizes:
            assert_same_rss([model.rss for model in path.ranked(size)], problem.ranked(size)[1][:7], problem)


def test_runners_up_are_fitted_and_never_called_best():
    X, y = regression(40, 6)
    models, (subsets, _) = fr.subset_path(X, y, n_best=4).ranked(3), Problem(X, y).ranked(3)
    assert [tuple(model.support) for model in models] == subsets[:4]
    assert [model.optimal for model in models] == [True, False, False, False]
    np.testing.assert_allclose([((y - m.predict(X)) ** 2).sum() for m in models], [m.rss for m in models])


def test_both_searches_agree_beyond_enumeration(backend):
    X, y = noise(60, 27)
    plain = fr.subset_path(X, y, method="exhaustive")
    doubled = fr.subset_path(np.column_stack([X, X[:, 4]]), y, 27, "exhaustive")  # searched by rotations
    assert (fr.subset_path(X, y, method="forward").rss > plain.rss * 1.001).any()
    np.testing.assert_allclose(doubled.rss, plain.rss, rtol=1e-10)


def test_small_sizes_of_wide_data_are_proven(backend):
    X, y = noise(12, 30)
    path = fr.subset_path(X, y, max_size=3, method="exhaustive")
    np.testing.assert_allclose(path.rss, Problem(X, y).best_rss(range(4)), rtol=1e-10)
    assert path.optimal.all()


def test_results_are_the_same_at_any_thread_count(backend, short_rounds):
    X, y = noise(50, 15)
    X[:, 1] = X[:, 0]
    for columns in X, X[:, 1:]:
        one, two = (fr.subset_path(columns, y, n_best=3, n_jobs=count) for count in (1, 2))
        np.testing.assert_array_equal(one.coefs, two.coefs)
        np.testing.assert_array_equal(one.runners_up.coefs, two.runners_up.coefs)


@pytest.mark.parametrize("duplicate", [False, True])
def test_auto_claims_only_what_it_proved(backend, duplicate, short_rounds, monkeypatch):
    X, y = noise(40, 25, seed=3)
    X[:, 0] = X[:, duplicate * 1]
    best = fr.subset_path(X, y, method="exhaustive").rss
    monkeypatch.setattr(exhaustive, "_ALL_WORK", 20_000)
    monkeypatch.setattr(exhaustive, "_END_WORK", 150_000)
    path, again = fr.subset_path(X, y), fr.subset_path(X, y, n_jobs=1)
    assert path.optimal[:3].all() and not path.optimal.all()
    np.testing.assert_allclose(path.rss[path.optimal], best[path.optimal], rtol=1e-10)
    np.testing.assert_array_equal(path.lower_bounds[path.optimal], path.rss[path.optimal])
    assert (path.lower_bounds <= best * (1 + 1e-10)).all() and (best <= path.rss * (1 + 1e-10)).all()
    assert duplicate or (path.lower_bounds[~path.optimal] > best[-1]).all()
    np.testing.assert_array_equal(path.lower_bounds, again.lower_bounds)
    assert "not proven" in repr(path) and "lower_bound" in path.to_frame()


@pytest.mark.parametrize("limit", [0, 0.05])
def test_a_search_that_runs_out_of_time_is_not_proven(backend, limit):
    X, y = noise(200, 100)
    path = fr.subset_path(X, y, 40, "exhaustive", time_limit=limit)
    assert not path.optimal[15:].any() and path.optimal[0]
    assert (path.rss <= fr.subset_path(X, y, 40, "forward").rss * (1 + 1e-12)).all()
    assert (path.lower_bounds >= Problem(X, y).rss(range(100)) * (1 - 1e-10)).all()
    assert (path.lower_bounds[15:] < path.rss[15:]).all()


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_large_roots_are_searched_in_turns_with_the_same_result(backend, monkeypatch, n_jobs):
    X, y = noise(20, 60)
    options = {"method": "exhaustive", "include": [7], "column_groups": [[3, 40]], "n_jobs": n_jobs}

    def search():
        return fr.subset_path(X, y, 5, n_best=2, **options), fr.BestSubsetCV(4, cv=3, **options).fit(X, y)

    expected, tuned = search()
    monkeypatch.setattr("fastreg.solvers.subset.exhaustive._SETUP_WORK", 0)
    path, model = search()
    assert path.optimal.all() and (path.subsets == expected.subsets).all()
    np.testing.assert_allclose(path.runners_up.rss, expected.runners_up.rss)
    np.testing.assert_allclose(model.mse_path_, tuned.mse_path_)


def test_ctrl_c_ends_a_search(backend):
    X, y = noise(200, 100)
    fr.subset_path(X[:, :5], y)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        fr.subset_path(X, y, method="exhaustive", time_limit=60)
    assert fr.subset_path(X[:, :5], y).optimal.all()


def test_a_hopeless_search_is_refused():
    with pytest.raises(ValueError, match="can't finish"):
        fr.subset_path(*noise(60, 1000), max_size=10, method="exhaustive")
    with pytest.raises(ValueError, match="can't finish"):
        fr.BestSubset(alpha=1.0, method="exhaustive").fit(*noise(60, 1000))


def test_moments_prove_only_when_well_conditioned(backend):
    X, y = regression(50, 8)
    path = fr.subset_path(fr.Moments.from_data(X, y))
    np.testing.assert_allclose(path.rss, Problem(X, y).best_rss(range(9)), rtol=1e-11)
    assert path.optimal.all()
    X[:, 0] = X[:, 1] + 1e-7 * y
    for method in "exhaustive", "forward":
        assert not fr.subset_path(fr.Moments.from_data(X, y), method=method).optimal.any()
