import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import io, sparse
from sklearn import linear_model

import fastreg as fr
from fastreg.solvers import least_squares
from tests import problems
from tests.problems import regression
from tests.reference import ridge as reference
from tests.ridge import nist


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient", "ignore:::statsmodels")
@pytest.mark.parametrize("name", nist.SETS)
def test_nist_digits_are_within_one_of_the_best_peer(name, data_dir, backend):
    found = nist.correct_digits(data_dir, name)
    print(name, {who: np.round(own, 1).tolist() for who, own in found.items()})
    for kind, ours in enumerate(found.pop("fastreg")):
        assert ours >= max(own[kind] for own in found.values() if kind < len(own)) - 1
        assert ours >= 7 or name != "Filip"


def test_the_prostate_table(data_dir):
    X, y, X_test, y_test = problems.prostate(data_dir)
    table, model = problems.published(data_dir)["esl_table_3_3"], fr.LinearRegression().fit(X, y)
    assert_allclose(model.summary().coef, table["ls"]["coef"], atol=5e-4)
    assert np.mean((model.predict(X_test) - y_test) ** 2) == pytest.approx(
        table["ls"]["test_error"], abs=5e-4
    )
    assert_allclose(fr.Ridge(24.34).fit(X, y).coef_, table["ridge"]["coef"][1:], atol=1.3e-3)


@pytest.mark.parametrize("n", [40, 20_000])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", ["dense", "sparse", "moments"])
def test_summary_and_intervals_match_statsmodels(n, intercept, form, rng):
    (X, y), weights = regression(n, 4), rng.uniform(0.5, 2, n)
    design = sm.add_constant(X) if intercept else X
    theirs = sm.WLS(y, design, weights).fit()
    given = (sparse.csr_array(X) if form == "sparse" else X), y, weights
    model = fr.LinearRegression(fit_intercept=intercept)
    model = model.fit(fr.Moments.from_data(*given)) if form == "moments" else model.fit(*given)
    ours = pickle.loads(pickle.dumps(model)).summary(level=0.9)
    assert_allclose([ours.coef, ours.std_error, ours.statistic], [theirs.params, theirs.bse, theirs.tvalues])
    assert_allclose(ours.p_value, theirs.pvalues, rtol=1e-6)
    assert_allclose(np.transpose([ours.lower, ours.upper]), theirs.conf_int(0.1))
    assert_allclose(
        list(ours.measures.values()),
        [theirs.scale**0.5, theirs.rsquared, theirs.rsquared_adj, theirs.fvalue, theirs.f_pvalue],
    )
    new = theirs.get_prediction(design[:7], weights=weights[:7])
    for kind in "prediction", "confidence":
        found = model.predict_interval(given[0][:7], 0.8, kind, weights[:7])
        assert_allclose(np.transpose(found), new.conf_int(kind == "prediction", 0.2))


@pytest.mark.parametrize("total", [1.0, 1e11])
def test_rescaled_weights_and_zero_weights_change_no_inference(total, rng):
    (X, y), weights = regression(30, 3), rng.integers(0, 4, 30)
    kept = weights > 0
    expected = fr.LinearRegression().fit(X[kept], y[kept], weights[kept])
    model = fr.LinearRegression().fit(X, y, weights * total / weights.sum())
    assert_allclose(model.summary().to_frame(), expected.summary().to_frame())
    assert_allclose(model.predict_interval(X), expected.predict_interval(X))


@pytest.mark.parametrize("n", [40, 40_000])
def test_dependent_columns_are_named_and_the_others_keep_their_errors(n, rng):
    X, y = regression(n, 2)
    dummies = np.eye(3)[np.arange(n) % 3]
    frame = pd.DataFrame(np.column_stack([X, X[:, 1] + 2, dummies, np.full(n, 0.1)]), columns=list("abcdefg"))
    model = fr.LinearRegression().fit(frame, y)
    summary, reduced = model.summary(), sm.OLS(y, np.column_stack([X, dummies])).fit()
    assert model.rank_ == 4
    assert_allclose(model.coef_, reference.ridge(frame.to_numpy(), y, 0)[0], atol=1e-10)
    assert summary.aliased == ["(Intercept)", *"bcdefg"]
    assert_allclose(summary.std_error, [np.nan, reduced.bse[0], *[np.nan] * 6])
    assert "Aliased" in str(summary)
    new = frame[:2].copy()
    new.loc[1, "c"] += 1
    lower = model.predict_interval(new)[0]
    assert_allclose(lower, [reduced.get_prediction().conf_int(obs=True)[0, 0], np.nan])


@pytest.mark.parametrize("intercept", [True, False])
def test_sparse_dummies_of_several_factors_get_the_minimum_norm(intercept, rng):
    codes, y, weights = rng.integers(0, 10, (20_000, 3)), *rng.uniform(0.5, 2, (2, 20_000))
    X = np.column_stack([np.eye(10)[codes].reshape(-1, 30), 50 + rng.normal(size=20_000)])
    model = fr.LinearRegression(fit_intercept=intercept).fit(sparse.csr_array(X), y, weights)
    assert model.rank_ == 29 - intercept
    assert_allclose(model.coef_, reference.ridge(X, y, 0, weights, intercept)[0], atol=1e-10)


def test_a_duplicate_leaves_the_intercept_estimable():
    X, y = regression(30, 2)
    assert fr.LinearRegression().fit(X[:, [0, 1, 1]], y).summary().aliased == ["x1", "x2"]


def test_noise_free_rows_give_errors_near_zero():
    X, y = regression(20_000, 5, noise=0)
    assert 0 <= fr.LinearRegression().fit(X, y).summary().residual_sd < 1e-13


@pytest.mark.parametrize("shape", [(50, 6), (8, 20), (2, 1)])
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}, {"tol": 0.3}])
def test_drop_in(shape, targets, options, rng):
    X, y, weights = regression(*shape)[0], rng.normal(size=(shape[0], *targets)), rng.uniform(1, 2, shape[0])
    ours, theirs = (module.LinearRegression(**options).fit(X, y, weights) for module in (fr, linear_model))
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9, strict=True)
    if "positive" not in options or shape[0] > shape[1]:
        assert_allclose(ours.coef_, theirs.coef_, atol=1e-10, strict=True)
        assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-10, strict=True)
    if "positive" not in options:
        assert ours.rank_ == theirs.rank_
        assert_allclose(ours.singular_, theirs.singular_, atol=1e-10, strict=True)


def test_several_targets_are_summarised_one_at_a_time(rng):
    X, y = regression(30, 3)[0], rng.normal(size=(30, 2))
    both, second = fr.LinearRegression().fit(X, y), fr.LinearRegression().fit(X, y[:, 1])
    assert_allclose(both.summary(target=1).to_frame(), second.summary().to_frame())
    assert_allclose(both.predict_interval(X)[0][:, 1], second.predict_interval(X)[0])
    with pytest.raises(ValueError, match="target"):
        both.summary()


@pytest.mark.parametrize(
    ("shape", "options", "reason"),
    [((5, 9), {}, "exactly"), ((5, 4), {}, "exactly"), ((30, 3), {"positive": True}, "positive")],
)
def test_a_summary_without_meaning_is_refused(shape, options, reason):
    with pytest.raises(ValueError, match=reason):
        fr.LinearRegression(**options).fit(*regression(*shape)).summary()


def test_ill_conditioned_moments_warn():
    x = np.linspace(1, 2, 50)[:, None]
    with pytest.warns(UserWarning, match="ill-conditioned"):
        fr.LinearRegression().fit(fr.Moments.from_data(x ** np.arange(1, 9), np.sin(x[:, 0])))


def test_a_sparse_survey_matrix_directly_and_by_iteration(data_dir, monkeypatch):
    X = sparse.csr_array(io.mmread(data_dir / "well1850.mtx", spmatrix=False))
    y = pd.read_csv(data_dir / "well1850_y.csv").to_numpy()[:, -1]
    expected = np.linalg.solve((X.T @ X).toarray(), X.T @ y)
    assert_allclose(fr.LinearRegression(fit_intercept=False).fit(X, y).coef_, expected, atol=1e-6)
    monkeypatch.setattr(least_squares, "_SPARSE_SIZE", 10)
    monkeypatch.setattr("fastreg.solvers.ridge.solve._DENSE_SIZE", 10)
    model = fr.LinearRegression(fit_intercept=False).fit(X, y)
    assert not hasattr(model, "rank_")
    assert_allclose(model.coef_, expected, atol=1e-5)
