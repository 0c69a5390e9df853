"""Best-subset and stepwise searches."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, OrthogonalMatchingPursuit

import fastreg as fr
from benchmarks import problems
from benchmarks.harness import Peer, size
from fastreg.solvers.subset.exhaustive import Proof


def independent(p):
    """Independent columns, half of them true, and noise of 1."""
    rng, p = np.random.default_rng(0), size(p, 12)
    X = rng.standard_normal((1000, p))
    return X, X[:, : p // 2].sum(axis=1) + rng.standard_normal(1000)


def diabetes(p):
    X, y = problems.real("diabetes_x2.csv")
    return np.ascontiguousarray(X[:, : size(p, 12)]), y


def eyedata(p):
    X, y = problems.real("eyedata.csv")
    return np.ascontiguousarray(X[:, : size(p, 12)]), y


PROVEN = {
    **{f"independent-{p}": lambda p=p: independent(p) for p in (30, 40, 50)},
    **{f"ar-{p}": lambda p=p: problems.dense(500, p, "ar", 0.7, 10, 1.0) for p in (30, 40, 50)},
    "diabetes-48": lambda: diabetes(48),
    # The search was not tuned on these.
    "equal-44": lambda: problems.dense(300, 44, "equal", 0.6, 15, 2.0, seed=1),
    "noise-42": lambda: problems.dense(150, 42, "ar", 0.3, 1, 0.01, seed=2),
    "eyedata-45": lambda: eyedata(45),
}


def rss_of(X, y, fit):
    residuals = y[:, None] - X @ np.atleast_2d(fit.coefs).T - fit.intercepts
    return (residuals**2).sum(axis=0)


def proven(X, y):
    path = fr.subset_path(X, y, method="exhaustive")
    assert path.optimal.all()
    return path


def same_rss(expected):
    """Give a contender's worst relative difference in RSS, which must be rounding."""

    def difference(fit):
        np.testing.assert_allclose(fit.rss, expected, rtol=1e-9)
        return np.abs(fit.rss / expected - 1).max()

    return difference


@pytest.fixture
def nodes(monkeypatch):
    """The number of nodes that each search visits."""
    counts, run = [], Proof.run
    monkeypatch.setattr(
        Proof, "run", lambda proof, options: (run(proof, options), counts.append(proof.nodes))
    )
    return counts


@pytest.mark.parametrize("name", PROVEN)
def test_all_sizes(compare, figure, nodes, name):
    """The target is 3x on each problem, and 10x as the geometric mean of all."""
    X, y = PROVEN[name]()
    peers = {"lmSubsets": Peer("lmsubsets.path", X=X, y=y)}
    if name.endswith("-30"):
        peers["leaps"] = Peer("leaps.path", X=X, y=y)
    accuracy, threads = same_rss(rss_of(X, y, proven(X, y))), 1.7 if name == "independent-50" else None
    compare(lambda: proven(X, y), peers, accuracy=accuracy, target=3, threads=threads)
    figure("nodes", nodes[-1], unit="")


def test_every_size_of_64_columns(compare, figure, nodes):
    X, y = diabetes(64)
    proven(X[:, :12], y)
    start = time.perf_counter()
    compare(lambda: proven(X, y), {}, target=None, slow=True)
    figure("seconds", time.perf_counter() - start, at_most=60, unit=" s")
    figure("nodes", nodes[-1], unit="")


@pytest.mark.parametrize("name", ["independent-50", "ar-50", "diabetes-48", "noise-42"])
def test_best_bic(compare, name):
    X, y = PROVEN[name]()
    ours = fr.BestSubset(size="bic").fit(X, y)
    assert ours.optimal_

    def excess(fit):  # a contender's BIC less fastreg's
        return len(y) * np.log(fit.rss_ / ours.rss_) + np.log(len(y)) * (fit.size_ - ours.size_)

    compare(
        lambda: fr.BestSubset(size="bic").fit(X, y),
        {"lmSelect": Peer("lmsubsets.bic", X=X, y=y)},
        accuracy=excess,
        target=3,
    )


@pytest.mark.parametrize("form", ["array", "frame"])
@pytest.mark.parametrize("shape", [(100, 10), (100_000, 25)], ids=["100x10", "100000x25"])
def test_few_columns(compare, shape, form):
    X, y = problems.dense(*shape)
    given = problems.frame(X) if form == "frame" else X
    peers = {"lmSubsets": Peer("lmsubsets.path", X=X, y=y), "leaps": Peer("leaps.path", X=X, y=y)}
    compare(lambda: fr.subset_path(given, y), peers, accuracy=same_rss(rss_of(X, y, proven(X, y))))


@pytest.mark.parametrize("method", ["forward", "backward"])
def test_stepwise(compare, method):
    X, y = problems.dense(2000, 200)
    peers = {"leaps": Peer("leaps.path", X=X, y=y, method=method)}
    compare(lambda: fr.subset_path(X, y, method=method), peers, accuracy=lambda fit: fit.rss.mean())


def pursuit(X, y, count):
    fit = OrthogonalMatchingPursuit(n_nonzero_coefs=count).fit(X, y)
    return SimpleNamespace(coefs=fit.coef_, intercepts=fit.intercept_)


@pytest.mark.parametrize(("peer", "target"), [("abess", 2), ("matching-pursuit", 1)])
def test_wide_forward(compare, figure, peer, target):
    """The accuracy is the RSS of the largest size, less fastreg's."""
    (X, y), last = problems.dense(1000, 10_000, "ar", 0.7), size(60, 10)
    rival = Peer("abess.path", X=X, y=y, max_size=last) if peer == "abess" else lambda: pursuit(X, y, last)
    ours = rss_of(X, y, fr.subset_path(X, y, last, "forward"))[-1]
    compare(
        lambda: fr.subset_path(X, y, last, "forward"),
        {peer: rival},
        accuracy=lambda fit: rss_of(X, y, fit)[-1] - ours,
        target=target,
    )
    figure("RSS", ours, unit="")


def test_sparse_forward(compare):
    (X, y), last = problems.sparse(10_000, 50_000), size(60, 10)
    peers = {"abess": Peer("abess.path", X=X, y=y, max_size=last)}
    compare(lambda: fr.subset_path(X, y, last, "forward"), peers, accuracy=lambda fit: rss_of(X, y, fit)[-1])


@pytest.mark.parametrize("name", ["1000x10000", "300x5000", "riboflavin"])
def test_wide_swap(compare, name):
    """The accuracy is the mean, over a contender's sizes, of its RSS over fastreg's, less 1."""
    X, y = problems.dense(300, 5000, "ar", 0.7) if name == "300x5000" else problems.lasso(name)[:2]
    last = size(20 if name == "riboflavin" else 60, 10)
    ours = rss_of(X, y, fr.subset_path(X, y, last, "swap"))

    def accuracy(fit):
        sizes = np.count_nonzero(fit.coefs, axis=1)
        kept = (sizes > 0) & (sizes <= last)
        return np.mean(rss_of(X, y, fit)[kept] / ours[sizes[kept]]) - 1

    peers = {"L0Learn in R": Peer("l0learn_r.path", X=X, y=y, max_size=last)}
    if name != "1000x10000":  # the Python package crashes on a matrix this large
        peers["L0Learn"] = Peer("l0learn.path", X=X, y=y, max_size=last)
    compare(lambda: fr.subset_path(X, y, last, "swap"), peers, accuracy=accuracy)


def test_forward_by_cross_validation(compare):
    """The accuracy is the RSS of the chosen columns."""
    (X, y), last = problems.dense(500, 50, true=10), size(10, 3)

    def accuracy(fit):
        columns = X[:, fit.support_]
        return np.sum((y - LinearRegression().fit(columns, y).predict(columns)) ** 2)

    selector = SequentialFeatureSelector(LinearRegression(), n_features_to_select=last, cv=5)
    compare(
        lambda: fr.BestSubsetCV(last, method="forward", cv=5).fit(X, y),
        {"scikit-learn": lambda: selector.fit(X, y)},
        accuracy=accuracy,
        target=200,
    )


@pytest.mark.parametrize("rows", [1, 100_000])
def test_predict(compare, rows):
    X, y = problems.dense(100_000, 25)
    ours, theirs = fr.BestSubset(size=5).fit(X, y), OrthogonalMatchingPursuit(n_nonzero_coefs=5).fit(X, y)
    new = X[:rows]
    compare(
        lambda: ours.predict(new),
        {"scikit-learn": lambda: theirs.predict(new)},
        floor=lambda: new @ ours.coef_,
    )
