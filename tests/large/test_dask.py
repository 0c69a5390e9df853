import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg as fr
from fastreg import progress
from fastreg.design.moments import check_input
from tests.large.clusters import local_client
from tests.problems import regression
from tests.reference.moments import assert_moments, assert_task, fold_labels

SIZES = (3, 0, 500, 1, 96, *[20] * 20)
NAMES = list("abcd")


@pytest.fixture(scope="module")
def frame():
    X, y = regression(1000, 4)
    weights = np.random.default_rng(1).integers(0, 3, 1000)
    return pd.DataFrame(X + 1e9, columns=NAMES).assign(y=y, w=weights)


def arrays(frame):
    return frame[NAMES].to_numpy(), frame["y"].to_numpy(), frame["w"].to_numpy()


def lazy_arrays(frame):
    return tuple(da.from_array(part, (SIZES, 3)[: part.ndim]) for part in arrays(frame))


def lazy_frames(frame, count=7):
    lazy = dd.from_pandas(frame, count)
    return lazy[NAMES], lazy["y"], lazy["w"]


def unknown(frame, count=7):
    return tuple(part.to_dask_array() for part in lazy_frames(frame, count))


def rechunked(frame):
    return tuple(da.from_array(part, 130) for part in arrays(frame))


FORMS = {
    "aligned arrays": (lazy_arrays, lazy_arrays),
    "unaligned arrays": (lazy_arrays, rechunked),
    "array and memory": (lazy_arrays, arrays),
    "array and series": (lazy_arrays, lazy_frames),
    "as many chunks, cut elsewhere": (rechunked, partial(lazy_frames, count=8)),
    "unknown sizes and as many known": (partial(unknown, count=8), rechunked),
    "unknown sizes": (unknown, unknown),
    "unknown sizes and memory": (unknown, arrays),
    "unaligned unknown sizes": (unknown, partial(unknown, count=3)),
    "frame": (lazy_frames, lazy_frames),
    "frame and memory": (lazy_frames, arrays),
    "frame and array": (lazy_frames, rechunked),
    "unaligned frames": (lazy_frames, partial(lazy_frames, count=3)),
    "one partition": (partial(lazy_frames, count=1), partial(lazy_frames, count=1)),
}


def assert_folds(moments, X, y, weights):
    X, y, weights = (part[weights > 0] for part in (X, y, weights))
    labels, folds = fold_labels(len(y), moments.folds), check_input(moments, None).folds
    for fold in range(moments.folds):
        assert_task(folds.moments, fold, X[labels == fold], y[labels == fold], weights[labels == fold])


@pytest.mark.parametrize("form", FORMS)
def test_any_chunking_gives_the_default_folds(frame, form):
    X, (_, y, weights) = FORMS[form][0](frame)[0], FORMS[form][1](frame)
    assert_folds(fr.Moments.from_data(X, y, weights, folds=3), *arrays(frame))
    assert_folds(fr.Moments.from_data(X, y, 2.0, folds=3), *arrays(frame)[:2], np.full(1000, 2.0))


@pytest.mark.parametrize("scheduler", ["synchronous", ThreadPoolExecutor(3)])
def test_the_scheduler_changes_no_bits(frame, scheduler):
    expected = fr.Moments.from_data(*lazy_arrays(frame), folds=3)
    with dask.config.set(scheduler=scheduler):
        assert_array_equal(fr.Moments.from_data(*lazy_arrays(frame), folds=3).crosses, expected.crosses)


def test_sparse_blocks(frame):
    X, y, _ = lazy_arrays(frame)
    moments = fr.Moments.from_data(X.rechunk((300, -1)).map_blocks(sparse.csr_array), y)
    assert_moments((moments.weight, moments.mean, moments.cross), *arrays(frame)[:2])


def test_filtered_parquet_files_with_empty_partitions(frame, tmp_path):
    dd.from_pandas(frame.assign(row=range(1000), spare=1.0), 12).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    lazy, kept = lazy[lazy["row"] > 300], frame[301:]
    assert_folds(fr.Moments.from_data(lazy[NAMES], lazy["y"], lazy["w"], folds=3), *arrays(kept))
    assert_folds(fr.Moments.from_data(lazy[NAMES], *arrays(kept)[1:], folds=3), *arrays(kept))


@pytest.mark.parametrize("kind", ["array", "frame"])
def test_cross_validation_reads_each_chunk_once_and_predict_reads_none(frame, kind):
    reads = Counter()

    def read(start):
        reads[start] += 1
        return frame[start : start + 100]

    lazy = dd.from_delayed([dask.delayed(read)(start) for start in range(0, 1000, 100)], meta=frame[:0])
    values = lazy.to_dask_array()
    X, y, weights = (
        (lazy[NAMES], lazy["y"], lazy["w"])
        if kind == "frame"
        else (values[:, :4], values[:, 4], values[:, 5])
    )
    predictions = fr.LassoCV(cv=5).fit(X, y, weights).predict(X)
    assert isinstance(predictions, da.Array)
    assert reads == Counter(range(0, 1000, 100))
    reads.clear()
    fr.assess(fr.LassoCV(), X, y, sample_weight=weights, cv=5)
    assert reads == Counter(range(0, 1000, 100))


@pytest.mark.parametrize("form", [lazy_arrays, lazy_frames, unknown])
def test_lazy_predictions_equal_those_in_memory(frame, form):
    frame = frame.assign(**{name: frame[name] - 1e9 for name in NAMES})
    (X, y, weights), lazy = arrays(frame), form(frame)[0]
    several = np.c_[y, weights]
    for fitted in fr.Lasso(0.1).fit(X, y), fr.lasso_path(X, y, alphas=5), fr.ridge_path(X, several, alphas=3):
        predictions, expected = fitted.predict(lazy), fitted.predict(X)
        assert predictions.shape[1:] == expected.shape[1:]
        assert_allclose(predictions.compute(), expected, rtol=1e-12)


def test_predict_refuses_other_columns_at_once_and_names_a_bad_chunk(frame):
    model, (X, _, _) = fr.Lasso().fit(frame[NAMES], frame["y"]), lazy_frames(frame)
    with pytest.raises(ValueError, match="another order"):
        model.predict(X[NAMES[::-1]])
    with pytest.raises(ValueError, match="3 features"):
        model.predict(da.ones((9, 3)))
    spoilt = frame.assign(b=frame["b"].mask(frame.index == 300))
    for form in lazy_frames, lazy_arrays:
        with pytest.raises(ValueError, match="chunk 2: X contains NaN"):
            model.predict(form(spoilt)[0]).compute()


def test_bad_input_is_refused(frame):
    X, y, _ = lazy_arrays(frame)
    for arguments, cause in [
        ((X, None), "y is None"),
        ((y, y), "2-d"),
        ((X, y[1:]), "1000 rows.* 999"),
        ((X, np.ma.masked_less(frame["y"], 0)), "masked"),
        ((X, X), "one value a row"),
        ((X, y, 0), "no rows of positive weight"),
        ((X, y, -y), "chunk .*negative"),
        ((X.astype(complex), y), "Complex"),
        ((lazy_frames(frame.assign(a="text"))[0], y), "'a' holds .*categorize"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            fr.LassoCV().fit(*arguments)


def test_progress_is_shown_in_a_terminal(monkeypatch, capsys, frame):
    monkeypatch.setattr(progress, "_DELAY", -1)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fr.Moments.from_data(*lazy_arrays(frame))
    shown = capsys.readouterr().err
    assert "chunks" in shown
    assert "moments" not in shown  # tasks draw no bars of their own


@pytest.fixture(scope="class")
def client():
    with local_client() as own:
        yield own


class TestOnWorkerProcesses:
    def test_the_cluster_listens_on_loopback_alone(self, client):
        processes = [psutil.Process(pid) for pid in [os.getpid(), *client.run(os.getpid).values()]]
        sockets = [
            own for process in processes for own in process.net_connections() if own.status == "LISTEN"
        ]
        assert {own.laddr.ip for own in sockets} == {"127.0.0.1"}

    @pytest.mark.parametrize("form", [lazy_arrays, lazy_frames])
    def test_cross_validation_equals_that_in_memory(self, client, backend, frame, form):
        found, expected = fr.LassoCV(cv=5).fit(*form(frame)), fr.LassoCV(cv=5).fit(*arrays(frame))
        assert_allclose(found.coef_, expected.coef_, rtol=1e-9)
        assert_allclose(found.mse_path_, expected.mse_path_, rtol=1e-9)

    def test_rows_are_read_on_the_workers_alone(self, client, frame):
        X, y, _ = lazy_arrays(frame)
        batch = check_input(X, y)
        sizes = batch.reduce(lambda data: [(os.getpid(), len(data.y))], merge=partial(sum, start=[]))
        assert [size for _, size in sizes] == [size for size in SIZES if size]
        assert {pid for pid, _ in sizes} <= set(client.run(os.getpid).values())

    def test_persisted_and_scattered_data(self, client, frame):
        X, y, weights = dask.persist(*lazy_arrays(frame))
        assert_folds(fr.Moments.from_data(X, y, weights, folds=3), *arrays(frame))
        X, y, weights = dask.persist(*lazy_frames(frame))
        assert_folds(fr.Moments.from_data(X, y, weights, folds=3), *arrays(frame))

    def test_a_bad_chunk_is_named(self, client, frame):
        spoilt = frame.assign(b=frame["b"].mask(frame.index == 300))
        with pytest.raises(ValueError, match="chunk 2: X contains NaN in row 297, column 1"):
            fr.Lasso().fit(*lazy_arrays(spoilt))

    def test_losing_a_worker_midway_changes_no_bits(self, client, frame, tmp_path):
        def end_this_worker_once(block, block_id):
            if block_id[0] == 15 and not (tmp_path / "ended").exists():
                (tmp_path / "ended").write_text(str(os.getpid()))
                os._exit(1)
            return block

        (X, y, weights), pids = lazy_arrays(frame), client.run(os.getpid).values()
        expected = fr.Moments.from_data(X, y, weights, folds=3)
        X = X.rechunk({1: -1}).map_blocks(end_this_worker_once, meta=X._meta)
        assert_array_equal(fr.Moments.from_data(X, y, weights, folds=3).crosses, expected.crosses)
        assert int((tmp_path / "ended").read_text()) in pids
