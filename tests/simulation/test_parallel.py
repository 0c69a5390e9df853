import multiprocessing
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.tree import ExtraTreeRegressor

import fastreg as fr
from fastreg.kernels.runtime.threads import thread_count
from fastreg.scenarios import Curve, Linear
from tests.large.clusters import local_client

CURVE = Curve(lambda x: x**2, 25, 0.3)
LINEAR = Linear([1.0, 0.0, 2.0], 30, rho=0.5)


def studies(**options):
    return [
        fr.bias_variance(fr.PolynomialRegression(), CURVE, {"degree": range(5)}, n_repeats=3000, **options),
        fr.learning_curve(fr.LassoCV(), LINEAR, [10, 10**6], n_repeats=60, **options),
        fr.compare({"ridge": fr.Ridge(), "tree": ExtraTreeRegressor()}, LINEAR, n_repeats=6, **options),
    ]


def assert_same_bits(given, expected):
    for one, other in zip(given, expected, strict=True):
        np.testing.assert_array_equal(one.errors, other.errors)
        np.testing.assert_equal(one.terms, other.terms)
    np.testing.assert_equal(given[0].pointwise.terms, expected[0].pointwise.terms)


def test_the_bits_are_the_same_at_any_thread_count(backend):
    assert_same_bits(studies(n_jobs=2), studies(n_jobs=1))


def test_another_seed_gives_other_draws_and_the_global_one_is_untouched():
    state = np.random.get_state()[1].copy()
    first, second = (fr.bias_variance(fr.Ridge(), LINEAR, n_repeats=50, random_state=seed) for seed in (0, 1))
    assert not np.isin(first.errors, second.errors).any()
    np.testing.assert_array_equal(np.random.get_state()[1], state)


def test_a_thread_pool_gives_the_local_result(backend):
    with ThreadPoolExecutor(3) as executor:
        assert_same_bits(studies(executor=executor), studies())


def test_a_process_pool_gives_the_local_result():
    local = studies()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        assert_same_bits(studies(executor=executor), local)


def test_a_dask_cluster_gives_the_local_result():
    local = studies()
    with local_client(2) as client:
        assert_same_bits(studies(executor=client), local)


def test_workers_use_one_thread_each():
    counts = set()
    scenario = Curve(lambda x: counts.add(thread_count()) or x, 20)
    counts.clear()
    with ThreadPoolExecutor(2) as executor:
        fr.bias_variance(fr.Ridge(), scenario, executor=executor)
    assert counts == {1}


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_error_in_a_later_block_reaches_the_caller(n_jobs):
    scenario = Curve(lambda x: np.where(x < 1e-5, np.nan, x), 100)
    with pytest.raises(ValueError, match="truth returns contains NaN"):
        fr.bias_variance(fr.Ridge(), scenario, n_repeats=20_000, n_jobs=n_jobs)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_abandons_the_blocks_that_are_left(n_jobs):
    calls = []

    def truth(x):
        calls.append(len(x))
        if len(calls) == 10:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return x

    with pytest.raises(KeyboardInterrupt):
        fr.bias_variance(fr.Ridge(), Curve(truth, 1000, n_test=64), n_repeats=10**6, n_jobs=n_jobs)
    for thread in threading.enumerate():
        if thread.name.startswith("fastreg"):
            thread.join()
    assert len(calls) < 30
    assert fr.bias_variance(fr.Ridge(), LINEAR, n_repeats=10).n_repeats == 10
