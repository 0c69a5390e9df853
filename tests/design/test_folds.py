import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import model_selection

from fastreg.design.batch import RowBatch
from fastreg.design.data import check_data
from fastreg.design.folds import check_splitting, deal, split
from fastreg.design.moments import check_input
from tests.problems import regression
from tests.reference.moments import assert_task, fold_labels

X, y = regression(150, 3)
WEIGHTS = np.random.default_rng(0).integers(0, 3, 150).astype(float)
GROUPS = np.random.default_rng(1).integers(0, 20, 150)
LABELS = np.random.default_rng(2).choice(3, 150, p=[0.6, 0.3, 0.1])


def pieces(batch, cv, **options):
    return list(split(batch, check_splitting(batch, cv, **options)))


def folds(batch, cv, **options):
    """List the training and validation rows of every fold."""
    found = pieces(batch, cv, **options)
    return [(own.train.rows(t)[0], own.held.rows(t)[0]) for own in found for t in range(own.held.tasks)]


def assert_same_folds(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours[0], np.sort(theirs[0]))
        assert_array_equal(ours[1], np.sort(theirs[1]))


@pytest.mark.parametrize(("k", "seed", "first"), [(2, 0, 0), (7, 5, 3), (10, 2**62, 95)])
def test_dealing_from_any_row_matches_the_reference(backend, k, seed, first):
    assert_array_equal(deal(50, k, seed, first), fold_labels(first + 50, k, seed)[first:])


def test_every_order_of_a_run_is_equally_likely():
    _, counts = np.unique(deal(3 * 6000, 3, 0).reshape(-1, 3), axis=0, return_counts=True)
    assert len(counts) == 6
    assert abs(counts - 1000).max() < 4 * np.sqrt(1000)


@pytest.mark.parametrize("k", [2, 7, 70])
def test_rows_of_weight_zero_are_dealt_as_if_deleted(k):
    kept = np.flatnonzero(WEIGHTS)
    labels = fold_labels(len(kept), k, 4)
    expected = [(kept[labels != fold], kept[labels == fold]) for fold in range(k)]
    assert_same_folds(folds(check_input(X, y, WEIGHTS), k, random_state=4), expected)


def test_unshuffled_folds_are_scikit_learns():
    assert_same_folds(folds(check_input(X, y), 7, shuffle=False), model_selection.KFold(7).split(X))
    batch, stratified = check_input(X, LABELS, response="classes"), model_selection.StratifiedKFold(7)
    assert_same_folds(folds(batch, 7, shuffle=False), stratified.split(X, LABELS))


def test_classes_and_rows_are_level_across_folds():
    found = folds(check_input(X, LABELS, response="classes"), 7)
    counts = np.array([np.bincount(LABELS[held]) for _, held in found])
    assert np.ptp(counts, axis=0).max() <= 1
    assert np.ptp(counts.sum(axis=1)) <= 1


@pytest.mark.parametrize("cv", [4, 0.3, "loo", model_selection.GroupKFold(3)])
def test_no_group_is_split(cv):
    for train, held in folds(check_input(X, y, WEIGHTS, groups=GROUPS), cv):
        assert len(held)
        assert not set(GROUPS[train]) & set(GROUPS[held])
        assert_array_equal(np.sort(np.r_[train, held]), np.flatnonzero(WEIGHTS))


def test_leave_one_out_comes_in_pieces_and_in_order():
    assert len(pieces(check_input(X, y), "loo")) > 1
    assert_same_folds(folds(check_input(X, y), "loo"), model_selection.LeaveOneOut().split(X))


def test_a_holdout_has_the_share_asked_for():
    [(_, last)] = folds(check_input(X, y), 0.2, shuffle=False)
    assert_array_equal(last, np.arange(120, 150))
    [(_, spread)] = folds(check_input(X, y), 0.2)
    assert_array_equal(spread // 5, np.arange(30))


def test_repeats_start_with_the_plain_folds_and_then_differ():
    repeated = folds(check_input(X, y), 3, n_repeats=3)
    assert_same_folds(repeated[:3], folds(check_input(X, y), 3))
    assert len({tuple(held) for _, held in repeated}) == 9


SPLITTERS = [
    model_selection.KFold(4, shuffle=True, random_state=0),
    model_selection.TimeSeriesSplit(3),
    model_selection.ShuffleSplit(70, test_size=0.2, train_size=0.5, random_state=0),
]


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_splitters_and_generators_are_followed(splitter):
    assert_same_folds(folds(check_input(X, y), splitter), splitter.split(X))
    batch = check_input(X, y)
    splitting = check_splitting(batch, splitter.split(X))
    assert [sum(own.held.tasks for own in split(batch, splitting)) for _ in "12"] == [splitter.n_splits] * 2


@pytest.mark.parametrize("cv", [5, 70, 0.25, "loo", *SPLITTERS])
def test_moments_are_those_of_the_rows(backend, cv):
    batch = check_input(X + 1e9, y, WEIGHTS)
    for piece in pieces(batch, cv):
        for side in piece.train, piece.held:
            for task in 0, side.tasks - 1:
                rows, weights = side.rows(task)
                assert_array_equal(weights, WEIGHTS[rows])
                assert side.counts[task] == len(rows)
                assert_task(side.moments, task, X[rows] + 1e9, y[rows], weights)
    assert_task(batch.moments, 0, X + 1e9, y, WEIGHTS)


def test_a_row_listed_twice_counts_twice():
    [piece] = pieces(check_input(X, y), [([0, 0, 1, 5], [2, 3])])
    assert_task(piece.train.moments, 0, X[[0, 0, 1, 5]], y[[0, 0, 1, 5]])


def test_each_slab_is_split_by_itself():
    alone = folds(check_input(X[:50], y[:50]), 4)
    expected = [(train + start, held + start) for start in (0, 50, 100) for train, held in alone]
    assert_same_folds(folds(RowBatch(check_data(X, y), slabs=3), 4), expected)


@pytest.mark.parametrize(
    ("cv", "options", "cause"),
    [
        (1, {}, "at least 2"),
        (151, {}, "at least 151 rows"),
        (True, {}, "integer"),
        (1.5, {}, "share"),
        ("five", {}, "cv must be"),
        ([], {}, "no splits"),
        ([([0], [150])], {}, "among 150"),
        ([([0], [])], {}, "cv "),
        ("loo", {"n_repeats": 2}, "n_repeats"),
        (5, {"shuffle": "no"}, "shuffle"),
    ],
)
def test_bad_splitting_is_refused(cv, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        pieces(check_input(X, y), cv, **options)
