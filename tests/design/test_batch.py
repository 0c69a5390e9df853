import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastreg.design.batch import MomentBatch, RowBatch, Union
from fastreg.design.data import check_data
from fastreg.design.rows import RowSets
from tests.problems import regression
from tests.reference.moments import assert_task, moments

X, y = regression(60, 4)
X[:, 0] += 1.7e12
X[:, 1] = 0.1
X[::2, 2] = 0.0
WEIGHTS = np.random.default_rng(0).integers(0, 4, 60).astype(float)
THIRDS = WEIGHTS * (np.arange(60) % 3 == np.arange(3)[:, None])
HALVES = WEIGHTS * (np.arange(60) // 30 == np.arange(2)[:, None])


def thirds(X=X):
    return RowBatch(check_data(X, y), RowSets.from_weights(THIRDS))


# How to make a batch, and each of its tasks' weights on all the rows.
BATCHES = {
    "plain": (lambda: RowBatch(check_data(X, y)), np.ones((1, 60))),
    "weighted": (lambda: RowBatch(check_data(np.asfortranarray(X), y, WEIGHTS)), WEIGHTS[None]),
    "sets": (thirds, THIRDS),
    "sparse": (lambda: thirds(sparse.csr_array(X)), THIRDS),
    "union": (lambda: Union(thirds(), 1 - np.eye(3)), WEIGHTS - THIRDS),
    "slabs": (lambda: RowBatch(check_data(X, y, WEIGHTS), slabs=2), HALVES),
}


@pytest.fixture(params=BATCHES)
def case(request):
    make, weights = BATCHES[request.param]
    return make(), weights


def test_rows_weights_and_counts_agree(case):
    batch, weights = case
    assert_array_equal(batch.counts, np.count_nonzero(weights, axis=1))
    assert_array_equal(batch.weights, weights.reshape(batch.tasks, batch.slabs, -1).sum(axis=1))
    for task, own in enumerate(weights):
        assert_array_equal(batch.rows(task), [np.flatnonzero(own), own[own > 0]])


@pytest.mark.parametrize("from_moments", [False, True])
def test_statistics_are_the_same_by_either_route(backend, case, from_moments):
    batch, weights = case
    if from_moments:
        assert_task(batch.moments, 0, X, y, weights[0])
    response, found = batch.response, batch.statistics
    assert batch.has_moments == from_moments
    for task, own in enumerate(weights):
        weight, mean, cross = moments(X, y, own)
        assert_allclose(found.means[task], mean, rtol=1e-13)
        assert_allclose(found.squares[task], cross.diagonal(), rtol=1e-12)
        assert_allclose(response.squares[task], cross[4, 4], rtol=1e-12)
        assert_allclose(found.scales[task, 1:3], [1.0, np.sqrt(cross[2, 2] / weight)], rtol=1e-12)


def test_products_without_an_intercept_are_about_zero(case):
    (batch, weights), table = case, np.c_[X, y]
    products, centre = batch.products(fit_intercept=False)
    assert_allclose(products, np.einsum("ti,ij,ik->tjk", weights, table, table), rtol=1e-11)
    assert not centre.any()


@pytest.mark.parametrize("ready", [False, True])
def test_some_columns_or_one_task_keep_their_moments(case, ready):
    batch, weights = case
    if ready:
        assert_task(batch.moments, 0, X, y, weights[0])
    last, columns = batch.tasks - 1, np.array([3, 0])
    assert_task(batch.with_columns(columns).moments, last, X[:, columns], y, weights[last])
    assert_task(batch.task(last).moments, 0, X, y, weights[last])


def test_other_columns_keep_the_tasks(case):
    batch, weights = case
    other = batch.with_data(check_data(X[:, 2:] ** 2, y))
    for task, own in enumerate(weights):
        assert_task(other.moments, task, X[:, 2:] ** 2, y, own)


def test_moments_alone_serve_columns_but_not_rows():
    rows = thirds()
    batch = MomentBatch(rows.moments, rows.counts, rows.features)
    assert_task(batch.with_columns(np.array([2])).task(1).moments, 0, X[:, 2], y, THIRDS[1])
    with pytest.raises(ValueError, match="needs the rows"):
        _ = batch.weights
