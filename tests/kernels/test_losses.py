"""The losses, and the elementary functions under them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastreg.kernels import losses
from fastreg.solvers.erm.options import LOSSES
from tests.reference.erm import SLOPES, VALUES


def test_decay_and_log_are_accurate(backend):
    x = np.r_[0, np.geomspace(1e-18, 60, 500)]
    assert_allclose([losses.decay(-value) for value in x], np.exp(-x), rtol=1e-13)
    x = np.r_[np.geomspace(1e-300, 0.1, 50), np.linspace(0, 1, 500)]
    assert_allclose([losses.log_one_plus(value) for value in x], np.log1p(x), rtol=1e-15)


@pytest.mark.parametrize("name", LOSSES)
def test_values_and_slopes(backend, name):
    scores, y = np.tile([-30.0, -1, -0.3, 0, 0.5, 1, 30], 2), np.repeat([0.0, 1.0], 7)
    for own, reference in (losses.value, VALUES), (losses.slope, SLOPES):
        assert_allclose(
            [own(LOSSES[name], *row) for row in zip(scores, y)], reference[name](scores, y), atol=1e-15
        )
    weights, slopes = np.linspace(0, 1, 14), scores.copy()
    assert losses.differentiate(LOSSES[name], y, weights, slopes) == pytest.approx(
        weights @ VALUES[name](scores, y)
    )
    assert_allclose(slopes, weights * SLOPES[name](scores, y), atol=1e-15)
