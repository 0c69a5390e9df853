"""A lone run on sparse rows, whose loss a second thread measures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg as fr
from fastreg.solvers.erm import first_order
from tests.logistic.samples import classification


@pytest.mark.parametrize("budget", [10**8, 1000])
@pytest.mark.parametrize("options", [{}, {"solver": "adam"}, {"early_stopping": True, "l1_ratio": 0.5}])
def test_a_second_thread_changes_no_bit(backend, monkeypatch, options, budget):
    monkeypatch.setattr(first_order, "_SHARED", 1)
    monkeypatch.setattr(first_order, "_BUDGET", budget)
    X, y = classification(300, 40, density=0.2)
    weights = np.arange(300) % 4
    one, two = (
        fr.ERMClassifier(max_iter=6, tol=None, n_jobs=jobs, **options).fit(sparse.csr_array(X), y, weights)
        for jobs in (1, 2)
    )
    assert_array_equal(one.coef_, two.coef_)
    assert_array_equal(one.history_, two.history_)
    if not options:
        losses = np.maximum(1 - (2 * y - 1) * two.decision_function(X), 0)
        assert_allclose(two.history_[-1], np.average(losses, weights=weights) + 5e-5 * np.sum(two.coef_**2))
