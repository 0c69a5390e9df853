import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from fastreg.design import rows
from fastreg.design.batch import RowBatch
from fastreg.design.data import check_data
from fastreg.design.rows import RowSets, pool
from fastreg.kernels.moments import BLOCK_ROWS, NARROW
from fastreg.kernels.runtime.threads import use_threads
from tests.reference.moments import assert_task

pytestmark = pytest.mark.usefixtures("backend")


def stack_of(X, y, weights=None):
    """The moments of one set of rows for each row of ``weights``."""
    sets = None if weights is None else RowSets.from_weights(np.atleast_2d(weights))
    return RowBatch(check_data(X, y, response="numbers"), sets).moments


@pytest.mark.parametrize("n", [1, 2, 3, 4, BLOCK_ROWS - 1, BLOCK_ROWS, BLOCK_ROWS + 1, 2 * BLOCK_ROWS + 2])
@pytest.mark.parametrize("p", [1, 2, 3, 7])
def test_every_edge_of_a_block_and_a_tile(rng, n, p):
    X, y = rng.normal(5, 2, (n, p)), rng.normal(size=n)
    assert_task(stack_of(X, y), 0, X, y)


@pytest.mark.parametrize("p", [NARROW - 1, NARROW])
def test_both_sides_of_the_switch_to_blas(rng, p):
    X, y, weights = rng.normal(5, 2, (600, p)), rng.normal(size=600), rng.random(600)
    assert_task(stack_of(X, y, weights), 0, X, y, weights)


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "float32 F": lambda X: np.asfortranarray(X, np.float32),
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "strided float32": lambda X: np.repeat(X.astype(np.float32), 2, 1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "int16": lambda X: X.astype(np.int16),
    "big-endian": lambda X: X.astype(">f8"),
    "sparse": sparse.csr_array,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sets", [1, 3])
def test_every_layout_gives_the_same_moments(rng, monkeypatch, layout, sets):
    monkeypatch.setattr(rows, "_COPY_SIZE", 2000)
    X, y = rng.integers(-99, 99, (900, 6)).astype(float), rng.normal(size=(900, 2))
    weights = np.ones((1, 900)) if sets == 1 else rng.integers(0, 3, (sets, 900)).astype(float)
    stack = stack_of(LAYOUTS[layout](X), y, weights)
    for task, own in enumerate(weights):
        assert_task(stack, task, X, y, own)


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_scales_offsets_and_weights(seed):
    rng = np.random.default_rng(seed)
    n, p, sets = int(10 ** rng.uniform(1, 4.3)), rng.integers(1, 14), rng.integers(1, 5)
    scales = 10.0 ** rng.integers(-12, 8, p)
    X = (rng.normal(size=(n, p)) + 10.0 ** rng.integers(0, 12, p)) * scales
    y, weights = np.sort(rng.normal(size=n)), rng.random((sets, n)) * 10.0 ** rng.integers(-11, 12)
    weights[:, 1:] *= rng.random((sets, n - 1)) < 0.7
    stack = stack_of(np.asarray(X, order=rng.choice(["C", "F"])), y, weights)
    for task, own in enumerate(weights):
        assert_task(stack, task, X, y, own)


def test_a_very_sparse_matrix_with_a_full_column_far_from_zero(rng):
    X = sparse.random_array((500, 60), density=0.01, rng=rng).toarray()
    X[:, 3], y, weights = 1.7e12 + rng.normal(size=500), rng.normal(size=500), rng.random(500)
    assert_task(stack_of(sparse.csc_array(X), y, weights), 0, X, y, weights)


def test_a_constant_column_has_cross_products_of_exactly_zero(rng):
    X = rng.normal(size=(30_000, 4))
    X[:, 2] = 0.1
    stack = stack_of(X, X[:, 0], rng.random(30_000))
    assert not stack.cross[0, 2].any()
    assert stack.origin[0, 2] + stack.offset[0, 2] == 0.1


def test_half_a_million_float32_rows_equal_their_float64_copy(rng):
    X, y = rng.normal(50, 1, (500_000, 3)).astype(np.float32), rng.normal(size=500_000)
    np.testing.assert_array_equal(stack_of(X, y).cross, stack_of(X.astype(float), y).cross)


def test_threads_change_no_bits(rng):
    X, y, weights = rng.normal(size=(40_000, 9)), rng.normal(size=40_000), rng.random((3, 40_000))
    with use_threads(1):
        one = stack_of(X, y, weights)
    with use_threads(2):
        two = stack_of(X, y, weights)
    for first, second in zip(one, two):
        np.testing.assert_array_equal(first, second)


def test_returning_to_python_changes_no_bits(rng, monkeypatch):
    X, y = rng.normal(size=(20_000, 5)), rng.normal(size=20_000)
    whole = stack_of(X, y)
    monkeypatch.setattr(rows, "_CALL_WORK", 1)
    np.testing.assert_array_equal(stack_of(X, y).cross, whole.cross)


def test_pooling_leaves_out_an_outlier_without_cancelling_and_skips_empty_parts(rng):
    X, y = rng.normal(1e9, 1, (400, 40)), rng.normal(size=400)
    X[0, 1], parts = 1e17, np.arange(400) % 4 == np.arange(5)[:, None]
    members = 1 - np.eye(5)
    pooled = pool(stack_of(X, y, parts.astype(float)), np.tile(members, (20, 1)))
    for task in (0, 1, 4, 99):
        assert_task(pooled, task, X, y, members[task % 5] @ parts)


@pytest.mark.parametrize("layout", ["C", "F", "float32", "int16"])
def test_tall_input_is_never_copied_whole(layout):
    X, y = LAYOUTS[layout](np.ones((100_000, 80))), np.ones(100_000)
    stack_of(X, y)
    tracemalloc.start()
    stack_of(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size * 8 / 3
