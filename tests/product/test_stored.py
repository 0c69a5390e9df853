"""What any release pickled still opens and works. See store.py."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

import fastreg as fr
from tests.product.catalogue import scores
from tests.product.store import FOLDER, build, frame

FILES = sorted(FOLDER.glob("*.pickle"))
CLOSE = {"rtol": 1e-6, "atol": 1e-7}


@pytest.fixture(scope="module", params=FILES, ids=lambda file: file.stem)
def stored(request):
    return pickle.loads(request.param.read_bytes())


@pytest.fixture(scope="module")
def fresh():
    return build()


def test_the_files_need_no_other_librarys_classes():
    assert FILES
    for file in FILES:
        words = {word for _, word, _ in pickletools.genops(file.read_bytes()) if isinstance(word, str)}
        assert not [
            word for word in words if word.startswith(("pandas", "scipy", "sklearn", "numba", "tests"))
        ]


def test_estimators_predict_as_fresh_fits_do(stored, fresh):
    table = frame(stored["X"])
    for name, model in stored["estimators"].items():
        expected = fresh["estimators"][name]
        assert_allclose(scores(model, table), scores(expected, table), **CLOSE, err_msg=name)
        pd.testing.assert_frame_equal(model.to_frame(), expected.to_frame(), **CLOSE, obj=name)
        assert repr(clone(model)).startswith(name)
        if is_classifier(model):
            assert set(model.predict(table)) == {"no", "yes"}


def test_least_squares_and_moments_equal_numpy(stored):
    table, y = frame(stored["X"]), stored["y"]
    design = pd.get_dummies(table).to_numpy(float)
    expected = design @ np.linalg.lstsq(design, y)[0]
    assert_allclose(stored["estimators"]["LinearRegression"].predict(table), expected, **CLOSE)
    assert_allclose(stored["results"]["subset_path"].predict(table)[:, -1], expected, **CLOSE)
    assert_allclose(fr.LinearRegression().fit(stored["moments"]).predict(table), expected, **CLOSE)


def test_moments_keep_their_folds(stored):
    grid = {"alpha": [0.1, 10.0]}
    expected = fr.tune(fr.Ridge(), frame(stored["X"]), stored["y"], grid=grid, cv=3).mean_error
    assert_allclose(fr.tune(fr.Ridge(), stored["moments"], grid=grid).mean_error, expected, **CLOSE)


def test_results_tabulate_predict_and_plot(stored, fresh):
    table = frame(stored["X"])
    for name, result in stored["results"].items():
        expected = fresh["results"][name]
        own = result.to_frame().drop(columns="gap", errors="ignore")
        pd.testing.assert_frame_equal(own, expected.to_frame()[own.columns], **CLOSE, obj=name)
        assert "<table" in result._repr_html_()
        if hasattr(result, "predict"):
            assert_allclose(result.predict(table), expected.predict(table), **CLOSE, err_msg=name)
        if hasattr(result, "plot"):
            assert np.ravel(result.plot())[0].has_data(), name
            pyplot.close("all")
