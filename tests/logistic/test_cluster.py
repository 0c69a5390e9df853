"""Logistic regression on Dask inputs."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import fastreg as fr
from fastreg.design.cluster import ClusterBatch
from tests.large.clusters import client  # noqa: F401
from tests.logistic.samples import classification

CHUNKS = (7, 250, 0, 143)


def lazy(*arrays):
    return [da.from_array(array, (CHUNKS, *array.shape[1:])) for array in arrays]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"standardize": True, "class_weight": "balanced"}, {"fit_intercept": False}]
)
def test_chunks_give_the_in_memory_answer(backend, classes, options):
    X, y = classification(400, 4, classes)
    order, weights = np.argsort(y), np.arange(400.0) % 3
    X, y = X[order] + 1e9 * options.get("fit_intercept", True), y[order]
    found, local = (
        fr.LogisticRegression(tol=1e-12, **options).fit(*data)
        for data in (lazy(X, y, weights), (X, y, weights))
    )
    assert_allclose(found.coef_, local.coef_, atol=1e-9)
    assert_allclose(found.intercept_, local.intercept_, rtol=1e-8)


def test_workers_make_one_pass_a_step(client, monkeypatch):  # noqa: F811
    X, y = classification(400, 4)
    passes, reduce = [], ClusterBatch.reduce
    monkeypatch.setattr(ClusterBatch, "reduce", lambda *args: passes.append(1) or reduce(*args))
    model = fr.LogisticRegression().fit(*lazy(X, y))
    assert_allclose(model.coef_, fr.LogisticRegression().fit(X, y).coef_, atol=1e-9)
    assert len(passes) == model.n_iter_[0] + 1 <= 8


def test_frames_give_a_summary_and_lazy_predictions():
    X, y = classification(400, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=np.where(y, "yes", "no"))
    parts = dd.from_pandas(frame, npartitions=3)
    found, local = (
        fr.LogisticRegression(C=np.inf).fit(data[list("abc")], data["y"]) for data in (parts, frame)
    )
    assert_allclose(found.summary().std_error, local.summary().std_error, rtol=1e-9)
    assert_array_equal(found.predict(parts[list("abc")]).compute(), local.predict(frame[list("abc")]))
    for name in "predict_proba", "predict_log_proba", "decision_function":
        assert_allclose(
            getattr(found, name)(parts[list("abc")]).compute(), getattr(local, name)(frame[list("abc")])
        )


def test_an_l2_path():
    X, y = classification(400, 3)
    found, local = (fr.logistic_path(*data, alphas=3, l1_ratio=0, tol=1e-12) for data in (lazy(X, y), (X, y)))
    assert_allclose(found.coefs, local.coefs, atol=1e-9)
    assert found.rss is None


def test_separation_is_reported_and_l1_refused():
    X, y = classification(400, 2)
    with pytest.warns(ConvergenceWarning, match="separable"):
        fr.LogisticRegression(C=np.inf).fit(*lazy(X, X[:, 0] > X[:, 0].mean()))
    with pytest.raises(ValueError, match="l1 penalty"):
        fr.LogisticRegression(l1_ratio=1).fit(*lazy(X, y))
