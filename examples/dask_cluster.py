"""Fit on a Dask array whose rows are drawn on the workers and never come to this process."""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fastreg as fr


def main():
    import matplotlib.pyplot as plt  # here, so that the workers don't import it

    truth = np.r_[3.0, -2.0, 1.0, 0.5, np.zeros(16)]
    rng = da.random.default_rng(0)
    X = rng.standard_normal((400_000, 20), chunks=(50_000, 20))
    y = X @ truth + rng.standard_normal(400_000, chunks=50_000)

    private = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **private) as cluster, Client(cluster):
        model = fr.LassoCV(cv=10, rule="1se").fit(X, y)
        residuals = y - model.predict(X)  # still lazy
        counts, edges = da.histogram(residuals, bins=60, range=(-4, 4))
        counts = counts.compute()

    print(f"alpha {model.alpha_:.4f} keeps columns {np.flatnonzero(model.coef_).tolist()}")
    figure, axes = plt.subplots(figsize=(5, 3.2), layout="constrained")
    axes.stairs(counts, edges, fill=True)
    axes.set(xlabel="residual", ylabel="rows", title="Residuals, counted on the workers")
    figure.savefig("dask_cluster.png", dpi=80)


if __name__ == "__main__":  # worker processes import this file
    main()
