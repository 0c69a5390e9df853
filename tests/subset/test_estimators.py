import numpy as np
import pytest
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg as fr
from fastreg.design.batch import MomentBatch, RowBatch
from fastreg.design.data import check_data
from fastreg.solvers.subset import exhaustive, options
from tests.problems import regression
from tests.reference.subset import Problem
from tests.subset.cases import assert_same_rss, draw


@parametrize_with_checks([fr.BestSubset(), fr.BestSubset(alpha=1.0, max_size=2), fr.BestSubsetCV()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def fit(X, y, arguments, **settings):
    arguments = dict(arguments)
    weights = arguments.pop("sample_weight")
    return fr.BestSubset(**arguments, **settings).fit(X, y, weights)


def everything(problem):
    """The size, the number of columns and the RSS of every subset."""
    ranked = [problem.ranked(size) for size in range(len(problem.forced), len(problem.groups) + 1)]
    subsets = [subset for own, _ in ranked for subset in own]
    widths = [len(problem.columns(subset)) for subset in subsets]
    return np.array([len(s) for s in subsets]), np.array(widths), np.concatenate([rss for _, rss in ranked])


@pytest.mark.parametrize("kind", ["plain", "correlated", "near", "powers", "duplicates", "wide"])
def test_one_size_and_the_penalised_form_equal_enumeration(backend, kind):
    for seed in range(8):
        X, y, arguments, problem = draw(kind, seed)
        sizes, _, rss = everything(problem)
        size, alpha = sizes[len(sizes) * seed // 8], problem.total * 0.3 ** (seed + 1)
        fixed, penalised = fit(X, y, arguments, size=int(size)), fit(X, y, arguments, alpha=alpha)
        assert fixed.optimal_ and penalised.optimal_ and fixed.size_ == size
        assert_same_rss(fixed.rss_, rss[sizes == size].min(), problem)
        assert_same_rss(penalised.rss_ + alpha * penalised.size_, (rss + alpha * sizes).min(), problem)


@pytest.mark.parametrize("name", ["aic", "bic", "cp", "gcv"])
@pytest.mark.parametrize("kind", ["plain", "correlated", "powers"])
def test_criteria_equal_enumeration(backend, kind, name):
    for seed in range(12):
        X, y, arguments, problem = draw(kind, seed)
        (_, widths, rss), (n, p) = everything(problem), X.shape
        if n < 2 * p + 4:
            continue
        k = widths + arguments["fit_intercept"]
        scores = {
            "aic": n * np.log(rss) + 2 * k,
            "bic": n * np.log(rss) + np.log(n) * k,
            "cp": rss / (rss[-1] / (n - k[-1])) + 2 * k,
            "gcv": rss / (n - k) ** 2,
        }[name]
        model = fit(X, y, arguments, size=name)
        assert model.optimal_ and model.support_.sum() == widths[scores.argmin()]
        assert_same_rss(model.rss_, rss[scores.argmin()], problem)


@pytest.mark.parametrize("name", ["aic", "aicc", "bic", "ebic", "cp", "gcv"])
def test_a_direct_search_equals_selection_from_the_path(backend, name):
    X, y = regression(70, 30, rho=0.9, true=10, noise=2)
    model = fr.BestSubset(name).fit(X, y)
    np.testing.assert_allclose(model.coef_, fr.subset_path(X, y).select(name).coef, rtol=1e-9)
    assert repr(model).endswith(f"# size {model.size_}, proven best")


def test_an_unfinished_search_says_so(monkeypatch):
    monkeypatch.setattr(exhaustive, "_ALL_WORK", 1000)
    X, y = regression(150, 70, true=0)
    for model in fr.BestSubset(20), fr.BestSubset("aic"), fr.BestSubset("bic", method="forward"):
        assert not model.fit(X, y).optimal_ and "not proven" in repr(model)


def refit_errors(X, y, splits, choose):
    errors = []
    for train, held in splits:
        row = []
        for subset in choose(Problem(X[train], y[train])):
            design = np.column_stack([np.ones(len(y)), X[:, list(subset)]])
            coef = np.linalg.lstsq(design[train], y[train])[0]
            row.append(np.mean((design[held] @ coef - y[held]) ** 2))
        errors.append(row)
    return np.array(errors).T


@pytest.mark.parametrize("method", ["auto", "forward", "wide"])
def test_cross_validation_repeats_the_search_in_each_fold(backend, method, monkeypatch):
    X, y = regression(50, 7, rho=0.9, noise=3)
    X[3, 2] = 1e8 if method == "auto" else X[3, 2]
    splits = list(KFold(5, shuffle=True, random_state=0).split(X))
    if method == "auto":
        expected = refit_errors(X, y, splits, lambda problem: [problem.ranked(k)[0][0] for k in range(8)])
    else:
        expected = refit_errors(X, y, splits, lambda problem: problem.forward(7))
    if method == "wide":
        monkeypatch.setattr(options, "_WIDE", 0)
        method = "forward"
    model = fr.BestSubsetCV(method=method, cv=splits).fit(X, y)
    np.testing.assert_allclose(model.mse_path_, expected, rtol=1e-6)
    assert model.size_ == model.sizes_[expected.mean(axis=1).argmin()]
    np.testing.assert_allclose(model.coef_, fr.subset_path(X, y, method=method).at(size=model.size_).coef)
    assert fr.BestSubsetCV(method=method, cv=splits, rule="1se").fit(X, y).size_ <= model.size_


@pytest.mark.parametrize(
    "grid",
    [{"size": [4, 1, 2]}, {"alpha": [300.0, 1.0, 20.0]}, {"size": [2, "bic"], "method": ["forward", "auto"]}],
)
def test_tune_equals_separate_fits(grid):
    X, y = regression(60, 8, noise=2)
    splits = list(KFold(3).split(X))
    tuned = fr.tune(fr.BestSubset(), X, y, grid=grid, cv=splits)
    for params, error in zip(tuned.params, tuned.mean_error, strict=True):
        fits = [(fr.BestSubset(**params).fit(X[train], y[train]), held) for train, held in splits]
        assert error == pytest.approx(np.mean([np.mean((m.predict(X[h]) - y[h]) ** 2) for m, h in fits]))


@pytest.mark.parametrize("settings", [{"size": 4}, {"size": "bic"}, {"size": 5, "method": "swap"}])
@pytest.mark.parametrize("from_moments", [False, True])
def test_a_batch_equals_its_tasks_one_by_one(backend, settings, from_moments, monkeypatch):
    monkeypatch.setattr(exhaustive, "_FIRST_WORK", 500)
    monkeypatch.setattr(exhaustive, "_MOST_LANES", 16)
    X, y = regression(40 * 30, 12, rho=0.8, noise=3)
    X[:30, 0] = X[:30, 0 if from_moments else 1] * 2  # only the first task needs rotations
    batch, model = RowBatch(check_data(X, y), slabs=40), fr.BestSubset(**settings)
    fits = model._solve(
        MomentBatch(batch.moments, batch.counts, batch.features) if from_moments else batch, {}
    )
    alone = [model.fit(*pair).rss_ for pair in zip(np.split(X, 40), np.split(y, 40))]
    np.testing.assert_allclose(fits.details["rss"][:, 0], alone, rtol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 9}, "too large"),
        ({"size": -1}, "size"),
        ({"size": 2.5}, "size"),
        ({"size": True}, "size"),
        ({"size": "best"}, "size"),
        ({"size": 1, "include": [0, 1]}, "too small"),
        ({"size": 2, "alpha": 1.0}, "not both"),
        ({"alpha": -1.0}, "alpha"),
        ({"size": 2, "max_size": -2}, "max_size"),
    ],
)
def test_bad_parameters_are_named(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.BestSubset(**settings).fit(*regression(20, 4))


def test_the_default_limit_on_wide_data_never_cuts_a_choice_short(monkeypatch, rng):
    monkeypatch.setattr(options, "_WIDE", 0)
    monkeypatch.setattr(options, "_DEFAULT_SIZES", 3)
    X = rng.standard_normal((200, 40))
    y = X[:, :9].sum(axis=1) + 0.1 * rng.standard_normal(200)
    for model in fr.BestSubset("ebic"), fr.BestSubsetCV(rule="1se"):
        assert model.fit(X, y).support_[:9].all()


def test_the_penalised_form_is_tuned_over_alpha():
    X, y = regression(60, 6, true=2)
    tuned = fr.tune(fr.BestSubset(alpha=5.0), X, y, rule="1se")
    refitted = fr.BestSubset(**tuned.best_params).fit(X, y)
    assert list(tuned.best_params) == ["alpha"]
    assert tuple(np.flatnonzero(refitted.support_)) == Problem(X, y).ranked(2)[0][0]
