"""Published answers, and real data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.io import mmread

import fastreg as fr
from tests import problems
from tests.reference import lasso as reference


def test_the_lasso_column_of_the_prostate_table(backend, data_dir):
    X, y, X_test, y_test = problems.prostate(data_dir)
    table = problems.published(data_dir)["esl_table_3_3"]["lasso"]
    model = fr.Lasso(0.2092, standardize=True).fit(X, y)
    assert_allclose([model.intercept_, *model.coef_], table["coef"], atol=6e-4)
    assert np.mean((model.predict(X_test) - y_test) ** 2) == pytest.approx(table["test_error"], abs=1e-3)


def test_the_order_of_entry_on_the_diabetes_data(backend, data_dir):
    values, known = (
        pd.read_csv(data_dir / "diabetes_x2.csv").to_numpy(),
        problems.published(data_dir)["diabetes_10"],
    )
    X, y = values[:, :10], values[:, -1]
    changes = np.diff((fr.lasso_path(X, y, alphas=3000, eps=1e-4).coefs != 0).astype(int), axis=0)
    steps, columns = np.nonzero(changes)
    assert ((columns + 1) * changes[steps, columns]).tolist() == known["lasso_actions_1_based"]
    bounded = fr.Lasso(bound=1000).fit(X, y)
    assert set(np.flatnonzero(bounded.coef_) + 1) == set(known["active_at_l1_norm_1000"])
    assert np.abs(fr.Lasso(bound=5000).fit(X, y).coef_).sum() == pytest.approx(known["ols_l1_norm"], abs=0.05)


@pytest.mark.parametrize("file", ["riboflavin.csv.gz", "eyedata.csv", "gasoline.csv", "well1850.mtx"])
def test_real_data_is_solved_to_rounding_error(backend, data_dir, file):
    if file.endswith("mtx"):
        given, y = mmread(data_dir / file), pd.read_csv(data_dir / "well1850_y.csv").to_numpy()[:, -1]
        X = given.toarray()
    else:
        values = pd.read_csv(data_dir / file).select_dtypes("number").to_numpy()
        given, X, y = values[:, :-1], values[:, :-1], values[:, -1]
    path = fr.lasso_path(given, y, standardize=True)
    assert path.gaps.max() < 1e-12
    for index in 30, 99:
        assert reference.violation(X, y, path.coefs[index], path.alphas[index], standardize=True) < 1e-11
