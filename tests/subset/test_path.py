import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import sparse

import fastreg as fr
from tests.problems import hitters, prostate, published, regression
from tests.reference.subset import Problem

every_method = pytest.mark.parametrize("method", ["auto", "exhaustive", "forward", "backward", "swap"])


def names(path, size):
    return {path.feature_names[j].replace("[", "").replace("]", "") for j in path.at(size=size).support}


def assert_published(model, coefs):
    found = model.to_frame()["coef"].rename(lambda name: "".join(c for c in name if c not in "[]()"))
    np.testing.assert_allclose(found[list(coefs)], list(coefs.values()), atol=6e-8)


def test_hitters_best_subsets(backend, data_dir):
    (X, y), book = hitters(data_dir), published(data_dir)["hitters"]
    path = fr.subset_path(X, y)
    np.testing.assert_allclose(1 - path.rss[1:] / path.rss[0], book["best_r2_by_size"], atol=6e-8)
    assert [names(path, size) for size in range(1, 9)] == [set(s) for s in book["best_supports_1_to_8"]]
    for size in 6, 7, 10, 11:
        assert_published(path.at(size=size), book["coef"][f"best_{size}"])
    for name in "bic", "cp":
        assert path.select(name).size == fr.BestSubset(name).fit(X, y).size_ == book["size_chosen"][name]


@pytest.mark.parametrize(
    ("method", "key"), [("forward", "forward_order"), ("backward", "backward_order_last_dropped_first")]
)
def test_hitters_stepwise(backend, data_dir, method, key):
    path, book = fr.subset_path(*hitters(data_dir), method=method), published(data_dir)["hitters"]
    assert [names(path, size) for size in range(20)] == [set(book[key][:size]) for size in range(20)]
    assert_published(path.at(size=7), book["coef"][f"{method}_7"])


def test_prostate_pair(backend, data_dir):
    (X, y, X_test, y_test), book = prostate(data_dir), published(data_dir)["esl_table_3_3"]["best_subset"]
    model = fr.subset_path(X, y).at(size=2)
    np.testing.assert_allclose([model.intercept, *model.coef], book["coef"], atol=5e-4)
    assert np.mean((model.predict(X_test) - y_test) ** 2) == pytest.approx(book["test_error"], abs=5e-4)


@every_method
def test_integer_weights_equal_repeated_rows(method, rng):
    (X, y), weights = regression(40, 8, noise=3), rng.integers(0, 4, 40)
    path = fr.subset_path(X, y, method=method, sample_weight=weights)
    repeated = fr.subset_path(X.repeat(weights, axis=0), y.repeat(weights), method=method)
    np.testing.assert_allclose(path.coefs, repeated.coefs, rtol=1e-9)
    np.testing.assert_allclose(path.rss, repeated.rss, rtol=1e-11)
    for total in 1, 1e11:
        scaled = fr.subset_path(X, y, method=method, sample_weight=weights * (total / weights.sum()))
        np.testing.assert_allclose(scaled.select("bic").coef, path.select("bic").coef, rtol=1e-9)


@every_method
def test_order_scale_offset_and_max_size_do_not_matter(method, rng):
    X, y = regression(40, 10, rho=0.9, noise=3)
    X, order, scales = np.round(X * 1024), rng.permutation(10), 2.0 ** rng.integers(-50, 30, 10)
    path = fr.subset_path(X, y, method=method)
    moved = fr.subset_path(((X + 1.7e12) * scales)[:, order], y, 6, method)
    np.testing.assert_allclose(moved.coefs * scales[order], path.coefs[:7, order], rtol=1e-8)


@every_method
def test_a_constant_column_gets_0(method):
    X, y = regression(30, 5)
    X[:, 2] = 0.1
    path = fr.subset_path(X, y, method=method, sample_weight=np.linspace(0.1, 1, 30))
    assert not path.coefs[:, 2].any() and not path.subsets[:-1, 2].any()
    assert path.df.tolist() == [0, 1, 2, 3, 4, 4]


@every_method
def test_noise_free_y_gives_the_smallest_true_subset(method):
    X, _ = regression(30, 9)
    y = 1 + X[:, 2] - 2 * X[:, 6]
    for data in (X, y), (fr.Moments.from_data(X, y),):
        path = fr.subset_path(*data, method=method)
        assert not path.rss[2:].any() and path.select("bic").support.tolist() == [2, 6]
        assert np.flatnonzero(fr.BestSubset("bic", method=method).fit(*data).support_).tolist() == [2, 6]


def test_degree_9_predictions_do_not_depend_on_the_units(rng):
    x, y = np.linspace(200, 500, 12), rng.standard_normal(12)
    raw, small = (np.vander(x * unit, 10, increasing=True)[:, 1:] for unit in (1, 1e-3))
    np.testing.assert_allclose(
        fr.subset_path(raw, y).predict(raw), fr.subset_path(small, y).predict(small), atol=1e-4
    )


@pytest.mark.parametrize("method", ["auto", "forward", "swap"])
def test_the_smallest_problems(method):
    path = fr.subset_path([[1], [3]], [[2], [6]], method=method)
    np.testing.assert_allclose(path.coefs, [[0], [2]])
    np.testing.assert_allclose(path.intercepts, [4, 0], atol=1e-14)
    flat = fr.subset_path(regression(20, 4)[0], np.full(20, 0.1), method=method)
    assert not flat.coefs.any() and not flat.rss.any() and flat.optimal.all()
    assert fr.subset_path([[1, 2]], [5], method=method).intercepts.tolist() == [5]


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, sparse.coo_array, pd.DataFrame, np.ndarray.tolist, np.float32, np.int64]
)
def test_any_form_of_X_gives_the_same_path(convert):
    X, y = regression(30, 6)
    X = np.round(4 * X)
    before = X.copy()
    np.testing.assert_allclose(fr.subset_path(convert(X), y).coefs, fr.subset_path(X, y).coefs, rtol=1e-10)
    np.testing.assert_array_equal(X, before)


@every_method
def test_include_exclude_and_factors_by_name(method, rng):
    X, y = regression(60, 5)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(site=pd.Categorical(rng.choice(list("pqrs"), 60)))
    y = y + 10 * (frame["site"] == "r")
    path = fr.subset_path(
        frame, y, method=method, include="d", exclude=["a"], column_groups={"pair": ["b", "e"]}
    )
    assert path.sizes.tolist() == [1, 2, 3, 4] and path.df[-1] == 7
    assert path.subsets[:, 3].all() and not path.coefs[:, 0].any()
    assert names(path, 2) == {"d", "siteq", "siter", "sites"}
    np.testing.assert_array_equal(path.subsets[:, 1], path.subsets[:, 4])
    dummies = pd.get_dummies(frame, drop_first=True, dtype=float)
    assert path.rss[-1] == pytest.approx(Problem(dummies, y).rss(range(1, 8)))


@pytest.mark.parametrize("criterion", ["bic", "ebic"])
def test_pure_wide_noise_gives_a_small_model_or_a_refusal(criterion, rng):
    X, y = rng.standard_normal((60, 1000)), rng.standard_normal(60)
    path = fr.subset_path(X, y, 50, "forward")
    for size in (
        lambda: path.select(criterion).size,
        lambda: fr.BestSubset(criterion, method="forward").fit(X, y).size_,
    ):
        try:
            assert size() <= 3
        except ValueError as error:
            assert "no minimum" in str(error)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "best"}, "method"),
        ({"max_size": -1}, "max_size"),
        ({"max_size": 1.5}, "max_size"),
        ({"max_size": 1, "include": [0, 1]}, "too small"),
        ({"include": [0], "exclude": [1], "column_groups": [[0, 1]]}, "both name"),
        ({"exclude": range(4)}, "no column"),
        ({"include": ["age"]}, "include"),
        ({"column_groups": [0, 0, 1, 1]}, "lists of columns"),
        ({"column_groups": 2}, "lists of columns"),
        ({"column_groups": [[0, 1], [1, 2]]}, "two groups"),
        ({"n_best": 0}, "n_best"),
        ({"n_best": 2, "method": "swap"}, "n_best"),
        ({"time_limit": -1}, "time_limit"),
        ({"time_limit": 1, "method": "forward"}, "time_limit"),
        ({"standardize": "no"}, "standardize"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.subset_path(*regression(20, 4), **arguments)


def test_too_many_runners_up_are_refused_at_once():
    with pytest.raises(MemoryError, match="subsets"):
        fr.subset_path(*regression(100, 60), n_best=10**12)


def test_a_path_survives_pickling():
    path = fr.subset_path(*regression(20, 4), n_best=2)
    stored = pickle.loads(pickle.dumps(path))
    assert repr(stored) == "SubsetPath(auto, sizes 0-4, 4 features, all proven best)"
    np.testing.assert_array_equal(stored.ranked(2)[1].coef, path.ranked(2)[1].coef)


def test_plots_show_the_path():
    X, y = regression(40, 4)
    path = fr.subset_path(pd.DataFrame(X, columns=["$a^$", "b", "c", "d"]), y, n_best=2)
    np.testing.assert_array_equal(path.plot_error().lines[0].get_ydata(), path.rss)
    assert path.plot_error("bic").lines[-1].get_xdata()[0] == path.select("bic").size
    ax = path.plot_subsets()
    ax.figure.canvas.draw()
    assert np.count_nonzero(ax.collections[0].get_array(), axis=0).tolist() == [0, 1, 2, 3, 4]
    assert (
        ax.get_yticklabels()[0].get_text().replace("\\", "")
        == path.feature_names[path.subsets.sum(0).argmax()]
    )
    pyplot.close("all")
