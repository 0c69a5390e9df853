"""dask-ml, on a cluster like the benchmark's own: two worker processes that already hold the chunks."""

import dask
import dask.array as da
import numpy as np
from dask_ml.linear_model import LinearRegression
from distributed import Client, LocalCluster, wait

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


def fit(timed, X, y, alpha, solver, chunks):
    """dask-ml minimises ``RSS + penalty / C``."""
    penalty = {"penalty": "l1", "C": 1 / (2 * len(y) * alpha)} if alpha else {"penalty": "l2", "C": 1e15}
    model = LinearRegression(solver=solver, fit_intercept=False, **penalty)
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster, Client(cluster) as client:
        wait(lazy := dask.persist(*(_scattered(client, np.array_split(part, chunks)) for part in (X, y))))
        timed(lambda: model.fit(*lazy))
    return {"coef_": np.asarray(model.coef_)}


def _scattered(client, chunks):
    futures = client.scatter(chunks)
    return da.concatenate([da.from_delayed(future, own.shape, float) for future, own in zip(futures, chunks)])
