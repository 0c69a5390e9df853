"""Run jobs on this process's threads or on a caller's executor, and take their results in order."""

import pickle
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Event
from typing import Any, TypeVar

import cloudpickle

from fastreg.progress import abandoned

Job = TypeVar("Job")
Done = TypeVar("Done")


def check_executor(executor: Any) -> Any:
    """Refuse what is neither ``None`` nor an executor."""
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise TypeError(f"executor must be a Dask Client or a concurrent.futures executor, got {executor!r}")
    return executor


def run_in_order(
    work: Callable[[Job], Done],
    jobs: Sequence[Job],
    take: Callable[[Done], None],
    threads: int,
    executor: Any,
) -> None:
    """Pass ``work(job)`` to ``take`` for each job in turn. An error or Ctrl-C cancels the jobs left."""
    if executor is not None:
        _collect(_submit(executor, work, jobs), take)
        return
    stop = Event()
    if threads == 1:
        for job in jobs:
            take(copy_context().run(_quietly, work, job, stop))
        return
    # Threads over whole blocks, rather than inside each kernel, also share out the NumPy between kernels.
    pool = ThreadPoolExecutor(threads, "fastreg")
    try:
        _collect(deque(pool.submit(copy_context().run, _quietly, work, job, stop) for job in jobs), take)
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _submit(executor: Any, work: Any, jobs: Sequence[Any]) -> deque[Any]:
    if isinstance(executor, ThreadPoolExecutor):
        return deque(executor.submit(copy_context().run, _quietly, work, job, Event()) for job in jobs)
    packed = cloudpickle.dumps(work)  # plain pickle would refuse a scenario's lambdas
    if hasattr(executor, "get_executor"):  # a Dask client: send the study once, however many jobs there are
        shared = executor.submit(bytes, packed, pure=False)
        return deque(executor.map(_unpack_and_run, [shared] * len(jobs), jobs, pure=False))
    return deque(executor.submit(_unpack_and_run, packed, job) for job in jobs)


def _collect(futures: deque[Any], take: Callable[[Any], None]) -> None:
    try:
        while futures:
            take(futures[0].result())
            futures.popleft()
    finally:
        for future in futures:
            future.cancel()


def _unpack_and_run(packed: bytes, job: Any) -> Any:
    return copy_context().run(_quietly, pickle.loads(packed), job, Event())


def _quietly(work: Callable[[Job], Done], job: Job, stop: Event) -> Done:
    """Run a job without progress bars, until ``stop`` is set."""
    abandoned.set(stop)
    return work(job)
