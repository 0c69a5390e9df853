import pickle
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastreg as fr
from fastreg.design.moments import check_input
from fastreg.selection.subsamples import subsamples
from tests.problems import regression
from tests.reference.resampling import fit

ALPHAS = [0.7, 1.5, 1.0]
X, Y = regression(61, 8, true=3, noise=2.0)


def drawn(count, y=Y, fraction=0.5, **arguments):
    batch = check_input(np.ones((len(y), 1)), y, **arguments)
    return [rows for rows, _ in islice(subsamples(batch, fraction, 0), count)]


@pytest.mark.parametrize(("n", "p"), [(61, 8), (36, 38)])
def test_frequencies_equal_a_plain_loop(backend, rng, n, p):
    (X, y), weights = regression(n, p, rho=0.2), rng.uniform(0.5, 2, n)
    found = fr.stability(fr.Lasso(1.0), X, y, grid={"alpha": ALPHAS}, n_repeats=23, sample_weight=weights)
    used = np.array([[fit(X[r], y[r], weights[r], a)[0] != 0 for a in ALPHAS] for r in drawn(23, y)])
    assert_allclose(found.path_frequency, used.mean(axis=0))
    assert_allclose(found.frequency, used[:, 2].mean(axis=0))
    sizes = [used[:, points].any(axis=1).sum(axis=1).mean() for points in ([0, 1, 2], [1], [1, 2])]
    assert_allclose(found.path_sizes, sizes)
    early = found.up_to(sizes[2])
    assert_allclose(early.frequency, used[:, 1:].mean(axis=0).max(axis=0))
    assert_allclose(early.bound(0.75), sizes[2] ** 2 / (0.5 * p))


MODELS = {
    "lasso": lambda: fr.LassoCV(alphas=20),
    "subset": lambda: fr.BestSubset(size=2),
    "tuned subset": lambda: fr.BestSubsetCV(),
    "scikit-learn": lambda: linear_model.Lasso(0.5),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_whole_procedure_is_rerun_on_each_subsample_of_groups(name):
    model, groups = MODELS[name](), np.arange(61) // 2
    used = []
    for rows in drawn(8, groups=groups):
        extra = {"groups": groups[rows]} if hasattr(model, "cv") else {}
        used.append(clone(model).fit(X[rows], Y[rows], **extra).coef_ != 0)
    assert_allclose(fr.stability(model, X, Y, n_repeats=8, groups=groups).frequency, np.mean(used, axis=0))


def test_a_classifier_is_run_on_subsamples_of_each_class():
    labels, model = Y > np.quantile(Y, 0.7), fr.LogisticRegression(C=0.3, l1_ratio=1)
    samples = drawn(6, labels, response="classes")
    assert {labels[rows].sum() for rows in samples} == {labels.sum() // 2}
    used = [clone(model).fit(X[rows], labels[rows]).coef_[0] != 0 for rows in samples]
    assert_allclose(fr.stability(model, X, labels, n_repeats=6).frequency, np.mean(used, axis=0))


def test_subsamples_are_disjoint_pairs_of_whole_groups_with_positive_weight():
    groups, weights = np.arange(61) % 10, np.arange(61) % 10 > 0
    first, second, third = drawn(3, groups=groups, sample_weight=weights)
    assert len(set(groups[first])) == len(set(groups[second])) == 4
    assert not {0, *groups[first]} & set(groups[second])
    assert first.tolist() == np.flatnonzero(np.isin(groups, groups[first])).tolist() != third.tolist()
    assert len(drawn(1, fraction=0.8)[0]) == 48


def test_a_pipeline_is_traced_back_to_the_columns():
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    selector = SelectKBest(f_regression, k=2)
    expected = np.mean([selector.fit(X[rows], Y[rows]).get_support() for rows in drawn(6)], axis=0)
    for model in selector, make_pipeline(StandardScaler(), selector, linear_model.Ridge()):
        assert_allclose(fr.stability(model, frame, Y, n_repeats=6).frequency, expected)
    with pytest.raises(TypeError, match="which columns"):
        fr.stability(make_pipeline(PCA(), linear_model.Lasso()), X, Y, n_repeats=2)


def test_a_factor_is_one_feature_and_forced_columns_leave_the_bound(rng):
    frame = pd.DataFrame({"age": X[:, 0], "site": rng.choice(list("abcd"), 61), "noise": X[:, 1]})
    y = 5 * (frame["site"] == "c") + rng.normal(size=61)
    found = fr.stability(fr.Lasso(0.2, include="age"), frame, y, n_repeats=20)
    assert found.feature_names == ["age", "site", "noise"]
    assert found.stable(1.0) == ["age", "site"]
    assert found.path_frequency.shape == (100, 3)
    assert found.path_sizes[-1] == 2
    assert_allclose(found.bound(1.0), (1 + found.frequency[2]) ** 2 / 2)


def test_excluded_columns_do_not_tighten_the_bound():
    found = fr.stability(fr.BestSubset(size=2, exclude=[0, 1, 2]), X, Y, n_repeats=4)
    assert_allclose(found.bound(1.0), 2**2 / 5)


def test_the_bound_holds_on_average_and_the_true_features_are_found():
    false, bounds = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 200))
        found = fr.stability(fr.Lasso(), X, X[:, :3].sum(axis=1) + rng.normal(size=100), n_repeats=20).up_to(
            10
        )
        assert {"x0", "x1", "x2"} <= set(found.stable(0.7))
        false.append(len(found.stable(0.7)) - 3)
        bounds.append(found.bound(0.7))
    assert np.mean(false) <= np.mean(bounds) <= 10**2 / (0.4 * 200)


def test_a_polynomial_is_refused_because_it_selects_nothing():
    with pytest.raises(TypeError, match="PolynomialRegression uses every column"):
        fr.stability(fr.PolynomialRegression(2), X[:, :2], Y, n_repeats=2)


def test_the_bound_is_refused_where_its_conditions_fail():
    with pytest.raises(ValueError, match="above 0.5"):
        fr.stability(fr.Lasso(), X, Y, n_repeats=2).bound(0.5)
    with pytest.raises(ValueError, match="fraction=0.5 alone"):
        fr.stability(fr.Lasso(), X, Y, n_repeats=2, fraction=0.7).bound()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"fraction": 1}, "fraction"), ({"fraction": 0.001}, "empty"), ({"n_repeats": 0}, "n_repeats")],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        fr.stability(fr.Lasso(), X, Y, **arguments)


def test_results_repeat_pickle_plot_and_keep_names_as_text():
    frame = pd.DataFrame(X).add_prefix("<b>$\\bad$")
    found = pickle.loads(pickle.dumps(fr.stability(fr.LassoCV(), frame, Y, n_repeats=6)))
    assert_allclose(
        fr.stability(fr.LassoCV(), X, Y, n_repeats=6, grid={}, n_jobs=1).frequency, found.frequency
    )
    assert found.to_frame()["frequency"].is_monotonic_decreasing
    assert "<b>" not in found._repr_html_()
    for path in False, True:
        found.plot(path=path).figure.canvas.draw()
