"""Thread counts: ``n_jobs``, the BLAS pools, and forked children.

During a fastreg call BLAS runs on one thread and the drivers supply the parallelism. BLAS threads inside
``prange`` are several times slower and change the bits, and idle ones spin on the cores that drivers need.
"""

import os
import threading
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any

from threadpoolctl import ThreadpoolController


class _Process:
    """The calls under way in this process. Only the first in and the last out touch the BLAS pools."""

    def __init__(self, forked: bool) -> None:
        self.forked = forked
        self.lock = threading.Lock()
        self.calls = 0
        self.blas_threads: list[int] = []


_process = _Process(forked=False)
_count: ContextVar[int] = ContextVar("fastreg_threads", default=0)  # 0 outside any call


class use_threads:
    """Give the work inside a ``with`` block ``n_jobs`` threads. Every public entry point opens one.

    ``None`` is the enclosing call's count, or else every core that the process may use. Negative values
    count back from that, as in joblib.
    """

    def __init__(self, n_jobs: int | None = None) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}")
        self.n_jobs = n_jobs

    def __enter__(self) -> int:
        enclosing = _count.get()
        count = enclosing or _cores()
        if self.n_jobs is not None:
            count = int(min(self.n_jobs, count) if self.n_jobs > 0 else max(count + 1 + self.n_jobs, 1))
        self.process = None if enclosing else _process
        if self.process:
            with _process.lock:
                if not _process.calls:
                    _process.blas_threads = [pool.get_num_threads() for pool in _blas_pools()]
                    _set_blas([1] * len(_process.blas_threads))
                _process.calls += 1
        self.token = _count.set(count)
        return thread_count()

    def __exit__(self, *error: object) -> None:
        _count.reset(self.token)
        if self.process is _process:
            with _process.lock:
                _process.calls -= 1
                if not _process.calls:
                    _set_blas(_process.blas_threads)


class driver_threads(use_threads):
    """``use_threads(None)`` that costs nothing inside a call."""

    def __enter__(self) -> int:
        self.outermost = not _count.get()
        return super().__enter__() if self.outermost else thread_count()

    def __exit__(self, *error: object) -> None:
        if self.outermost:
            super().__exit__()


def thread_count() -> int:
    """Count the threads that a driver gets now. Calls from several Python threads share the cores."""
    if _process.forked:
        return 1
    count = _count.get() or _cores()
    return count if _process.calls <= 1 else max(min(count, _cores() // _process.calls), 1)


def forked() -> bool:
    """Tell whether this is a forked child, where GNU OpenMP would hang or abort."""
    return _process.forked


def _cores() -> int:
    # joblib and Dask state a worker's share of the machine in OMP_NUM_THREADS.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(limit), _usable_cores()) if limit.isdigit() and int(limit) else _usable_cores()


@cache
def _usable_cores() -> int:
    from joblib import cpu_count

    return cpu_count()


@cache
def _blas_pools() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded to be found)

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas(counts: list[int]) -> None:
    for pool, count in zip(_blas_pools(), counts):
        pool.set_num_threads(count)


def _after_fork() -> None:
    global _process
    if _process.calls:
        _set_blas(_process.blas_threads)
    _process = _Process(forked=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
