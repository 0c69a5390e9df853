import os
import signal
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import fastreg as fr

matplotlib.use("Agg")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with Ctrl-C ignored
DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def missing(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(params=["numba", "cython"])
def backend(request):
    """Run the test on each backend."""
    try:
        with fr.use_backend(request.param):
            pass
    except ImportError as error:
        missing(str(error))
    with fr.use_backend(request.param):
        yield request.param


@pytest.fixture(scope="session")
def data_dir():
    """The folder of outside data."""
    if not DATA.is_dir():
        missing("the outside data isn't in ../shared/data")
    return DATA


@pytest.fixture
def rng():
    return np.random.default_rng(0)
