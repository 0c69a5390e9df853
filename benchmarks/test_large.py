"""Moments in memory, over streams and on Dask."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from distributed import wait
from sklearn import linear_model

import fastreg as fr
from benchmarks import problems, streams
from benchmarks.harness import Peer, size
from tests.large.clusters import local_client

LAYOUTS = {"C": np.asarray, "F": np.asfortranarray, "float32": np.float32, "frame": problems.frame}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "p"), [(1_500_000, 12), (300_000, 70), (60_000, 300)])
def test_moments(compare, n, p, layout):
    """Arithmetic is float64, so that is the floor's type too."""
    X, y = problems.dense(n, p)
    given = LAYOUTS[layout](X)
    compare(lambda: fr.Moments.from_data(given, y), floor=lambda: X.T @ X, within=1.6)


def test_tiny_moments(compare):
    X, y = problems.dense(100, 20)
    compare(lambda: fr.Moments.from_data(X, y), {"numpy.cov": lambda: np.cov(X.T, y)}, target=None)


@pytest.mark.parametrize("density", [0.005, 0.1])
def test_sparse_moments(compare, density):
    X, y = problems.sparse(200_000, 400, density)
    X = scipy.sparse.csr_array(X)
    compare(lambda: fr.Moments.from_data(X, y), floor=lambda: X.T @ X, within=1.6)


@pytest.mark.parametrize("rows", [2000, 20_000])
def test_cv_on_short_chunks(compare, rows):
    count = size(2_000_000 // rows, 3)
    chunks = streams.blocks(size(rows, 50), count=count // 2)
    compare(
        lambda: streams.cross_validate(streams.stream(chunks, count)),
        floor=lambda: sum(X.T @ X for X, _ in streams.stream(chunks, count)),
        within=1.5,
    )


def test_cv_on_100_million_rows(compare):
    chunks, count = streams.blocks(size(100_000, 50)), size(1000, 3)
    streams.cross_validate(chunks)
    compare(
        lambda: streams.cross_validate(streams.stream(chunks, count)),
        floor=lambda: sum(X.T @ X for X, _ in streams.stream(chunks, count)),
        within=1.5,
        slow=True,
    )


def test_ten_times_the_rows(figure):
    """A fresh process streams 10 and then 100 million rows. Its memory includes 330 MB of chunks."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        short, long = pool.submit(streams.footprints, size(100_000, 50), size((100, 1000), (1, 2))).result()
    figure("time", long[0] / short[0], at_most=11)
    figure("memory", long[1] / short[1], at_most=1.01)
    figure("peak memory", long[1] / 1e9, at_most=1, unit=" GB")


@pytest.fixture(scope="module")
def on_cluster():
    """X and y in memory, and persisted in 8 chunks on two worker processes."""
    X, y = problems.dense(1_000_000, 50)
    y = y - y.mean()  # dask-ml would penalise an intercept, so it is spared one
    with local_client(size(2, 1)) as client:
        wait(lazy := dask.persist(*(_scattered(client, np.array_split(part, 8)) for part in (X, y))))
        yield X, y, *lazy


def _scattered(client, chunks):
    futures = client.scatter(chunks)
    return da.concatenate([da.from_delayed(future, own.shape, float) for future, own in zip(futures, chunks)])


@pytest.mark.parametrize("alpha", [0.0, 0.05])
def test_fit_on_dask(compare, on_cluster, alpha):
    """The accuracy is the largest difference from scikit-learn's coefficients in memory, solved tightly."""
    X, y, lazy_X, lazy_y = on_cluster
    exact = linear_model.Lasso(alpha, precompute=True, tol=1e-15).fit(X, y).coef_ if alpha else None
    exact = exact if alpha else np.linalg.solve(X.T @ X, X.T @ y)
    solvers = ["admm", "proximal_grad"] if alpha else ["newton", "lbfgs", "admm"]
    compare(
        lambda: (fr.Lasso(alpha) if alpha else fr.LinearRegression()).fit(lazy_X, lazy_y),
        {
            f"dask-ml {own}": Peer("dask_ml.fit", X=X, y=y, alpha=alpha, solver=own, chunks=8)
            for own in solvers
        },
        accuracy=lambda fit: np.abs(fit.coef_ - exact).max(),
        target=10,
    )


def test_predict_on_dask(compare, on_cluster):
    X, y, lazy_X, _ = on_cluster
    model = fr.Lasso(0.05).fit(X, y)
    compare(
        lambda: model.predict(lazy_X).sum().compute(),
        floor=lambda: (lazy_X @ model.coef_ + model.intercept_).sum().compute(),
    )
