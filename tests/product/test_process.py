"""fastreg in other people's processes: forks, threads, workers, interrupts, and a missing backend."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_info

import fastreg as fr
from fastreg.kernels.runtime.threads import use_threads
from tests.problems import regression
from tests.reference.lasso import lasso

PRELUDE = """
import numpy as np
import fastreg as fr
X = np.random.default_rng(0).standard_normal((60, 5))
y = X[:, 0] - X[:, 1]
def check():
    path = fr.lasso_path(X, y, alphas=[1e-12])
    assert np.allclose(path.coefs[0], [1, -1, 0, 0, 0]), path.coefs
    return fr.backend()
"""


def start(script, before="", **environment):
    code = before + PRELUDE + textwrap.dedent(script)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code], env=os.environ | environment, **pipes)


def finish(process):
    try:
        output, errors = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.split()


def test_importing_loads_nothing_heavy_and_a_path_needs_no_scikit_learn():
    script = "import sys, fastreg; assert not {'numpy', 'numba', 'scipy', 'sklearn'} & set(sys.modules)\n"
    assert finish(start("check(); print('sklearn' in sys.modules)", script)) == ["False"]


def test_compiling_leaves_the_garbage_collector_as_it_was():
    script = "import gc; gc.set_threshold(123); check(); print(gc.get_threshold()[0])"
    assert finish(start(script, FASTREG_BACKEND="numba")) == ["123"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_gets_the_right_answer(backend):
    script = """
    import multiprocessing
    check()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply(check), check())
    """
    assert finish(start(script, FASTREG_BACKEND=backend)) == [backend] * 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.parametrize("backend", ["cython"], indirect=True)  # Numba would compile every kernel again
def test_every_estimator_fits_in_a_forked_child_as_in_its_parent(backend):
    script = """
    import multiprocessing
    from tests.product.catalogue import ESTIMATORS, sample
    def fit(name):
        return ESTIMATORS[name].fit(*sample(ESTIMATORS[name], 20_000, 12)).coef_
    before = list(map(fit, ESTIMATORS))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*set(map(np.allclose, pool.map(fit, ESTIMATORS), before)))
    """
    assert finish(start(script, FASTREG_BACKEND=backend)) == ["True"]


def test_python_threads_may_call_at_once_and_leave_the_process_as_it_was(backend):
    problems = [regression(*shape, seed=seed) for seed, shape in enumerate([(3000, 30), (40, 400)] * 4)]

    def fit(problem):
        with fr.use_backend(backend):
            return fr.LassoCV(alphas=10, eps=0.05).fit(*problem).coef_

    alone = list(map(fit, problems))
    limits, state = threadpool_info(), np.random.get_state()[1].copy()
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, pool.map(fit, problems), alone))
    assert threadpool_info() == limits and np.array_equal(np.random.get_state()[1], state)


def test_numbas_workqueue_layer_survives_several_threads():
    script = """
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(4) as pool:
        print(*{job.result() for job in [pool.submit(check) for _ in range(200)]})
    """
    assert finish(start(script, FASTREG_BACKEND="numba", NUMBA_THREADING_LAYER="workqueue")) == ["numba"]


def test_a_joblib_worker_keeps_to_its_share_of_the_cores(backend):
    def work(X, y):
        with fr.use_backend(backend), use_threads() as threads:
            return threads, fr.lasso_path(X, y, alphas=[0.1]).coefs[0]

    X, y = regression(40, 5)
    for threads, coef in joblib.Parallel(2)(joblib.delayed(work)(X, y) for _ in range(2)):
        assert threads == max(joblib.cpu_count() // 2, 1)
        assert_allclose(coef, lasso(X, y, 0.1)[0], atol=1e-10)


def test_n_jobs_limits_the_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = joblib.cpu_count()
    for n_jobs, expected in (None, cores), (1, 1), (-1, cores), (-2, max(cores - 1, 1)), (10**4, cores):
        with use_threads(n_jobs) as outer, use_threads() as inner:
            assert outer == inner == expected


@pytest.mark.skipif(sys.platform == "win32", reason="there is no SIGINT to send")
def test_ctrl_c_ends_calls_that_would_run_for_hours_and_the_library_works_afterwards(backend):
    script = """
    rng = np.random.default_rng(0)
    Z, z = rng.standard_normal((400, 120)), rng.standard_normal(400)
    close = Z[:, :1] + 1e-4 * Z
    for call in (
        lambda size: fr.lasso_path(close, z, alphas=[1e-12**size], solver="descent", max_iter=10**12),
        lambda size: fr.subset_path(Z[:, : 8 + 112 * size], z, method="exhaustive"),
    ):
        call(0)
        try:
            print("started", flush=True)
            call(1)
        except KeyboardInterrupt:
            print("stopped", flush=True)
    print(check())
    """
    process = start(script, FASTREG_BACKEND=backend)
    try:
        for _ in range(2):
            assert process.stdout.readline() == "started\n"
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "stopped\n"
        assert process.stdout.readline() == f"{backend}\n"
    finally:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("backend", ["cython"], indirect=True)
def test_cython_takes_over_without_numba(backend):
    script = "import sys; sys.modules['numba'] = None\n"
    assert finish(start("print(check())", script, FASTREG_BACKEND="")) == ["cython"]


def test_asking_for_a_backend_that_is_not_there_says_so(monkeypatch):
    monkeypatch.setattr("fastreg.kernels.runtime.loader.instruction_set", lambda: "absent")
    with pytest.raises(ImportError, match="C compiler"), fr.use_backend("cython"):
        pass
    with pytest.raises(ValueError, match="'numba' or 'cython'"), fr.use_backend("fortran"):
        pass


def test_work_that_cannot_fit_in_memory_is_refused_with_its_size():
    from scipy import sparse

    with pytest.raises(MemoryError, match=r"would need [\d,.]+ GB"):
        fr.Moments.from_data(sparse.eye_array(10, 10**6), np.arange(10.0))
