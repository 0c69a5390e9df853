import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fastreg as fr
from fastreg import progress
from fastreg.design import chunks as reading
from fastreg.design.moments import check_input
from tests.problems import regression
from tests.reference.moments import assert_moments, assert_task, fold_labels

EDGES = [0, 0, 1, 8, 8, 411, 412, 1500, 2003]
NAMES = list("abcde")


def cut(*parts, edges=EDGES):
    return [tuple(part[start:stop] for part in parts) for start, stop in pairwise(edges)]


def check(moments, X, y, weights=None):
    assert_moments((moments.weight, moments.mean, moments.cross), X, y, weights)
    assert moments.n == (len(y) if weights is None else np.count_nonzero(weights))


@pytest.fixture
def data(rng):
    X, y = regression(2003, 5)
    weights = rng.integers(0, 3, 2003).astype(float)
    weights[1:8] = 0  # a whole chunk
    return X + 1e9, y, weights


def test_uneven_and_empty_chunks_far_from_zero(backend, data):
    X, y, weights = data
    check(fr.Moments.from_chunks(iter(cut(X, y))), X, y)
    check(fr.Moments.from_chunks(cut(X, y, weights), folds=4), X, y, weights)


KINDS = {
    "list": lambda X, y: (X.tolist(), y.tolist()),
    "sparse": lambda X, y: (sparse.coo_matrix(X), y),
    "pandas": lambda X, y: (pd.DataFrame(X, columns=NAMES), pd.Series(y)),
    "polars": lambda X, y: (pl.DataFrame(X, schema=NAMES, orient="row"), pl.Series(y)),
    "batch": lambda X, y: (pa.record_batch(dict(zip(NAMES, X.T))), pa.array(y)),
    "table": lambda X, y: (pa.table(dict(zip(NAMES, X.T))), pa.chunked_array([y])),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_chunk(data, kind):
    X, y, _ = data
    moments = fr.Moments.from_chunks(KINDS[kind](*chunk) for chunk in cut(X, y))
    check(moments, X, y)
    assert moments.feature_names == (["x0", "x1", "x2", "x3", "x4"] if kind in ("list", "sparse") else NAMES)


def test_very_sparse_chunks_mix_with_dense_ones(rng):
    X, y = sparse.random_array((2003, 40), density=0.02, rng=rng).tocsr(), rng.normal(size=2003)
    chunks = [(own.toarray() if i % 3 == 1 else own, rest) for i, (own, rest) in enumerate(cut(X, y))]
    check(fr.Moments.from_chunks(chunks, folds=3), X.toarray(), y)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_very_sparse_rows_with_weights_and_a_full_column(backend, monkeypatch, data, rng, layout, dtype):
    monkeypatch.setattr("fastreg.design.rows._SPARSE_CALL", 5000)
    _, y, weights = data
    X = rng.integers(1, 9, (2003, 40)) * (rng.random((2003, 40)) < 0.03)
    check(fr.Moments.from_data(layout(X, dtype=dtype)[:, ::-1], y, weights), X[:, ::-1], y, weights)
    X[:, 7] += 10**6
    check(fr.Moments.from_data(layout(X, dtype=dtype), y, weights, folds=3), X, y, weights)


def test_short_chunks_keep_their_folds_among_long_ones(backend, monkeypatch, data):
    monkeypatch.setattr(reading, "_HELD_SIZE", 6 * 200)
    X, y, weights = data
    weights[500:900] = 1
    chunks = cut(X, y, weights, edges=[*range(0, 1000, 25), *range(1500, 2004)])
    moments = fr.Moments.from_chunks([own[:2] if (own[2] == 1).all() else own for own in chunks], folds=3)
    X, y, weights = (part[weights > 0] for part in data)
    for fold in range(3):
        own = fold_labels(len(y), 3, 0) == fold
        mean = moments.origins[fold] + moments.offsets[fold]
        assert_moments((moments.weights[fold], mean, moments.crosses[fold]), X[own], y[own], weights[own])


def test_a_reader_may_reuse_its_buffer(data):
    X, y, _ = data

    def read(buffer):
        for start in range(0, 2000, 100):
            buffer[:] = X[start : start + 100]
            yield buffer, y[start : start + 100]

    check(fr.Moments.from_chunks(read(np.empty((100, 5)))), X[:2000], y[:2000])


@pytest.mark.parametrize("seed", range(5))
def test_the_folds_are_the_default_ones_however_the_rows_are_cut(backend, monkeypatch, data, seed):
    monkeypatch.setattr(reading, "_PIECE_ROWS", 333)
    (X, y, weights), rng = data, np.random.default_rng(seed)
    k, edges = int(rng.integers(2, 12)), [0, *np.sort(rng.integers(0, 2003, 3 * seed)), 2003]
    moments = fr.Moments.from_chunks(cut(X, y, weights, edges=edges), folds=k, random_state=seed)
    X, y, weights = (part[weights > 0] for part in data)
    labels, folds = fold_labels(len(y), k, seed), check_input(moments, None).folds
    for fold in range(k):
        assert_task(folds.moments, fold, X[labels == fold], y[labels == fold], weights[labels == fold])


def test_moments_add_and_keep_the_folds_of_the_whole(data):
    X, y, _ = data
    parts = [
        fr.Moments.from_chunks([(X[start:stop], y[start:stop])], folds=5, first_row=start)
        for start, stop in pairwise([0, 3, 777, 2003])
    ]
    total, labels = sum(parts), fold_labels(2003, 5)
    check(total, X, y)
    check(parts[0], X[:3], y[:3])
    assert_task(check_input(total, None).folds.moments, 2, X[labels == 2], y[labels == 2])


def test_unlike_moments_dont_add(data):
    X, y = pd.DataFrame(data[0], columns=NAMES), data[1]
    moments = fr.Moments.from_data(X, y, folds=3)
    for other, cause in [
        (fr.Moments.from_data(X[NAMES[:4]], y, folds=3), "numbers of columns"),
        (fr.Moments.from_data(X[NAMES[::-1]], y, folds=3), "column names"),
        (fr.Moments.from_data(X, np.c_[y, y], folds=3), "targets"),
        (fr.Moments.from_data(X, y), "folds"),
        (fr.Moments.from_data(X, y, folds=3, random_state=1), "random_state"),
    ]:
        with pytest.raises(ValueError, match=cause):
            moments + other
    with pytest.raises(TypeError):
        moments + 1


def test_moments_pickle_even_into_read_only_buffers(backend, data):
    X, y, _ = data
    buffers = []
    stored = pickle.dumps(fr.Moments.from_data(X, y, folds=3), 5, buffer_callback=buffers.append)
    moments = pickle.loads(stored, buffers=[bytes(buffer) for buffer in buffers])
    check(moments + moments, np.r_[X, X], np.r_[y, y])


def test_moments_describe_themselves(data):
    frame = pd.DataFrame(data[0] - 1e9, columns=NAMES).assign(y=data[1])
    moments = fr.Moments.from_data(frame[NAMES], frame["y"], folds=3)
    assert repr(moments) == "Moments(2,003 rows, 5 features, 3 folds)"
    pd.testing.assert_frame_equal(
        moments.to_frame(), pd.DataFrame({"mean": frame.mean(), "std": frame.std(ddof=0)})
    )


def spoil(X, value):
    X = X.copy()
    X.iloc[3, 1] = value
    return X


BAD = {
    "NaN in row 3, column 'b'": lambda X, y: (spoil(X, np.nan), y),
    "contains NaN": lambda X, y: (spoil(X, np.nan), y, np.arange(10) != 3),
    "infinity in row 3": lambda X, y: (spoil(X, np.inf), y),
    "too large": lambda X, y: (spoil(X, 1e200), y),
    "X contains NaN": lambda X, y: (sparse.csr_array(spoil(X, np.nan)), y),
    "y contains NaN": lambda X, y: (X, y * np.nan),
    "4 columns, but the first chunk has 5": lambda X, y: (X.to_numpy()[:, :4], y),
    "other columns": lambda X, y: (X.rename(columns={"a": "z"}), y),
    "another order": lambda X, y: (X[NAMES[::-1]], y),
    "'c' holds": lambda X, y: (X.assign(c="text"), y),
    "10 and 9 rows": lambda X, y: (X, y[1:]),
    "10 and 0 rows": lambda X, y: (X, y[:0]),
    "y has 2 columns": lambda X, y: (X, np.c_[y, y]),
    "negative": lambda X, y: (X, y, -np.ones(10)),
    "sample_weight has shape": lambda X, y: (X, y, np.zeros(3)),
    r"must be \(X, y\)": lambda X, y: X,
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_chunk_is_named_with_its_cause(backend, rng, cause):
    good = pd.DataFrame(rng.normal(size=(10, 5)), columns=NAMES), rng.normal(size=10)
    with pytest.raises((TypeError, ValueError), match=f"^chunk 2: .*{cause}"):
        fr.Moments.from_chunks([good, good, BAD[cause](*good), good], folds=2)


@pytest.mark.parametrize("chunks", [[], [(np.empty((0, 2)), [])], [([[1.0]], [1.0], [0.0])]])
def test_no_rows_is_an_error(chunks):
    with pytest.raises(ValueError, match="no rows"):
        fr.Moments.from_chunks(chunks)


def test_one_data_set_is_checked_like_any_other():
    with pytest.raises(ValueError, match=r"^X contains NaN in row 1"):
        fr.Moments.from_data([[1.0], [np.nan]], [1.0, 2.0])
    with pytest.raises(ValueError, match="zero in every row"):
        fr.Moments.from_data([[1.0], [2.0]], [1.0, 2.0], [0, 0])
    with pytest.raises(ValueError, match="folds must be at least 2"):
        fr.Moments.from_data([[1.0], [2.0]], [1.0, 2.0], folds=1)


def test_moments_too_large_for_memory_are_refused():
    with pytest.raises(MemoryError, match="GB"):
        fr.Moments.from_chunks([(sparse.eye_array(2, 3_000_000), [0.0, 1.0])])


def test_a_level_that_the_first_chunk_lacks_is_refused():
    chunks = [(pd.DataFrame({"kind": list(text)}), np.arange(4.0)) for text in ("aabb", "abca")]
    with pytest.raises(ValueError, match="(?s)chunk 1: .*level 'c'.*categorical type"):
        fr.Moments.from_chunks(chunks)


def test_a_memory_map_is_read_in_blocks(tmp_path, monkeypatch, rng):
    monkeypatch.setattr(reading, "_PIECE_ROWS", 2**13)
    np.save(tmp_path / "X.npy", rng.integers(0, 9, (400_000, 4), np.int32))
    X, y = np.load(tmp_path / "X.npy", mmap_mode="r"), rng.normal(size=400_000)
    check(fr.Moments.from_data(X, y, folds=3), X, y)
    tracemalloc.start()
    fr.Moments.from_data(X, y, folds=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 2


def test_progress_is_shown_in_a_terminal(monkeypatch, capsys, data):
    monkeypatch.setattr(progress, "_DELAY", -1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fr.Moments.from_chunks(cut(*data))
    assert "chunks" in capsys.readouterr().err
