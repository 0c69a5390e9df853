import math
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import fastreg as fr
from fastreg.criteria import CRITERIA, Criterion
from tests import problems
from tests.problems import regression


def test_criteria_match_statsmodels_and_their_formulas():
    X, y = regression(50, 6)
    path, n = fr.subset_path(X, y), 50
    fits = [sm.OLS(y, np.column_stack([np.ones(n), X[:, coef != 0]])).fit() for coef in path.coefs]
    constant, k = n * (1 + math.log(2 * math.pi)), np.arange(1, 8)
    aic, bic, rss = np.array([[fit.aic - constant, fit.bic - constant, fit.ssr] for fit in fits]).T
    expected = {
        "aic": aic,
        "aicc": [fit.info_criteria("aicc", dk_params=1) - constant - 2 for fit in fits],
        "bic": bic,
        "ebic": bic + 2 * np.log([math.comb(6, size) for size in range(7)]),
        "cp": rss / fits[-1].scale + 2 * k - n,
        "gcv": rss / n / (1 - k / n) ** 2,
    }
    for name, values in expected.items():
        assert_allclose(path.criterion(name), values)
        assert path.select(name).size == np.argmin(values)
    assert_allclose(fr.subset_path(X, y, max_size=3).criterion("cp"), expected["cp"][:4])


@pytest.mark.parametrize("name", CRITERIA)
def test_rss_at_inverts_the_score(name):
    criterion, df = Criterion(name, 40, 9, noise_variance=2.0 if name == "cp" else None), np.arange(10)
    assert_allclose(criterion.rss_at(criterion(100 - 7.0 * df, df), df), 100 - 7.0 * df)


def test_the_hitters_sizes(data_dir):
    X, y = problems.hitters(data_dir)
    path, sizes = (
        fr.subset_path(pd.get_dummies(X, drop_first=True), y),
        problems.published(data_dir)["hitters"],
    )
    for name in "cp", "bic":
        assert path.select(name).size == sizes["size_chosen"][name]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [20, 50])
def test_pure_noise_gives_a_small_model_or_a_refusal(seed, size):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(60, 1000)), rng.normal(size=60)
    path = fr.subset_path(X, y, max_size=size, method="forward")
    assert path.select("ebic").size <= 2
    for name in "aic", "aicc", "bic", "gcv", "cp":
        with pytest.raises(ValueError, match="cross-validation"):
            path.select(name)


def test_wide_data_with_a_sparse_truth_is_still_selected():
    X, y = regression(80, 500, rho=0, true=3, noise=0.3)
    assert fr.subset_path(X, y, max_size=60, method="forward").select("ebic").size == 3
    assert 3 <= fr.lasso_path(X, y).select("ebic").df <= 6


@pytest.mark.parametrize("name", CRITERIA)
def test_noise_free_y_gives_the_smallest_true_subset(name):
    assert fr.subset_path(*regression(40, 8, true=3, noise=0)).select(name).size == 3


@pytest.mark.parametrize("total", [1.0, 1e11])
@pytest.mark.parametrize("name", CRITERIA)
def test_rescaled_weights_give_the_same_choice(total, name, rng):
    (X, y), weights = regression(60, 10, noise=2), rng.integers(0, 4, 60)
    kept = weights > 0
    expected = fr.ridge_path(X[kept], y[kept], sample_weight=weights[kept]).select(name)
    moments = fr.Moments.from_data(X, y, weights * total / weights.sum())
    assert_allclose(fr.ridge_path(moments).select(name).coef, expected.coef)


def test_a_stored_path_asks_for_the_noise_variance():
    path = pickle.loads(pickle.dumps(fr.ridge_path(*regression(40, 5), [10.0, 1.0])))
    with pytest.raises(ValueError, match="noise_variance"):
        path.select("cp")
    assert_allclose(path.criterion("cp", 2.0), path.rss / 2 + 2 * (path.df + 1) - 40)


def test_an_unknown_criterion_and_a_classifier_are_refused():
    X, y = regression(40, 3, noise=3)
    with pytest.raises(ValueError, match="criterion must be one of"):
        fr.ridge_path(X, y).select("r2")
    with pytest.raises(ValueError, match="least-squares"):
        fr.logistic_path(X, y > y.mean(), alphas=3).select("bic")
