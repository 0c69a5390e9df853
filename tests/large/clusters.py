"""A real cluster for tests: worker processes on loopback, with no dashboard."""

from contextlib import contextmanager

import pytest
from distributed import Client, LocalCluster

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@contextmanager
def local_client(workers=2):
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with local_client() as own:
        yield own
