"""How text and categorical columns become 0/1 columns."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastreg.design.data import check_data, check_new_rows
from fastreg.design.features import Coding

COLUMNS = {
    "site": ["west", "east", "north", "east", "west", "north"],
    "age": [30.0, 41, 52, 28, 64, 35],
    "sex": ["m", "f", "f", "m", "m", "f"],
}
Y = np.arange(6.0)
ALL_LEVELS = ["site[east]", "site[north]", "site[west]", "age", "sex[m]"]
FRAMES = {
    "pandas": pd.DataFrame(COLUMNS),
    "pandas objects": pd.DataFrame(COLUMNS, dtype=object),
    "pandas categorical": pd.DataFrame(COLUMNS).astype({"site": "category", "sex": "category"}),
    "polars": pl.DataFrame(COLUMNS),
    "polars categorical": pl.DataFrame(COLUMNS).cast({pl.String: pl.Categorical}),
}
either = pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])


def by_hand(columns, labels):
    parts = [label.rstrip("]").split("[") for label in labels]
    return np.column_stack(
        [np.array(columns[name]) == level[0] if level else columns[name] for name, *level in parts]
    )


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize(
    ("coding", "labels"),
    [
        (Coding(), ALL_LEVELS[1:]),
        (Coding(True), ALL_LEVELS),
        (Coding(True, include="age"), ALL_LEVELS),
        (Coding(True, include=["site"]), ALL_LEVELS[1:]),
        (Coding(True, include=0), ALL_LEVELS[1:]),
        (Coding(True, {"site": 0}), ALL_LEVELS[1:]),
        (Coding(True, [0, 1, 1]), ALL_LEVELS[1:]),
    ],
)
def test_a_factor_keeps_all_levels_only_where_it_is_penalised(kind, coding, labels):
    data = check_data(FRAMES[kind], Y, coding=coding)
    assert data.features.labels == labels
    np.testing.assert_array_equal(data.X, by_hand(COLUMNS, labels))
    for other in FRAMES.values():
        np.testing.assert_array_equal(check_new_rows(other[2:4], data.features, "it"), data.X[2:4])


def test_arguments_take_a_factor_whole():
    features = check_data(FRAMES["pandas"], Y, coding=Coding(True)).features
    assert features.groups.tolist() == [0, 0, 0, 1, 2]
    assert features.indices("include", ["site", 2]).tolist() == [0, 1, 2, 4]
    assert features.penalty_factors([2, 3, 4]).tolist() == [2, 2, 2, 3, 4]
    assert features.penalty_factors([1, 2, 3, 4, 5]).tolist() == [1, 2, 3, 4, 5]
    assert features.penalty_factors({"site[west]": 5, "site": 2}, "sex").tolist() == [2, 2, 5, 1, 0]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"dose": pd.Categorical(["high", "low", "mid"], ["none", "low", "mid", "high"])}),
        pl.DataFrame({"dose": ["high", "low", "mid"]}, {"dose": pl.Enum(["none", "low", "mid", "high"])}),
    ],
)
def test_declared_levels_keep_their_order_and_unused_ones_go(frame):
    data = check_data(frame, Y[:3])
    assert data.features.labels == ["dose[mid]", "dose[high]"]
    assert data.X.tolist() == [[0, 1], [0, 0], [1, 0]]


@either
def test_a_categorical_of_numbers_is_a_factor_and_matches_plain_numbers(library):
    features = check_data(pd.DataFrame({"gears": pd.Categorical([3, 4, 10, 4])}), Y[:4]).features
    assert features.labels == ["gears[4]", "gears[10]"]
    assert check_new_rows(library({"gears": [10.0, 3.0]}), features, "it").tolist() == [[0, 1], [0, 0]]


def test_a_level_with_no_weight_is_as_if_its_rows_were_deleted():
    frame, kept = FRAMES["pandas"], np.array(COLUMNS["site"]) != "east"
    weighted = check_data(frame, Y, kept, coding=Coding(True))
    assert weighted.features.labels == ["site[west]", "age", "sex[m]"]
    np.testing.assert_array_equal(weighted.X[kept], check_data(frame[kept], Y[kept], coding=Coding(True)).X)


def test_a_factor_of_many_levels_gives_a_sparse_matrix(rng):
    shops = rng.permutation(np.arange(4000) % 400)
    frame = pd.DataFrame({"x": rng.normal(size=4000), "shop": [f"s{shop:03}" for shop in shops]})
    data = check_data(frame, frame["x"])
    assert data.sparse
    np.testing.assert_array_equal(data.X.toarray(), pd.get_dummies(frame, drop_first=True).to_numpy(float))


@either
@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["a", "b", None, "a"], "missing value in row 2. Drop or fill"),
        (["a", " ", "b", "a"], "missing value in row 1. Drop or fill"),
        ([datetime.date(2024, 1, 1)] * 4, "dates or times. Turn them into numbers"),
        ([datetime.datetime(2024, 1, 1, 12)] * 4, "dates or times. Turn them into numbers"),
        ([datetime.timedelta(3)] * 4, "dates or times. Turn them into numbers"),
        (["2024-01-31", "2024-02-01"] * 2, "dates as text.*Turn them into numbers"),
        (["31/01/2024 10:00", "1 Feb 2024"] * 2, "dates as text"),
        (["1.5", "2", "?", "2"], r"numbers as text, such as '\?' in row 2. Convert it"),
        (["1,5", "2,25"] * 2, "numbers as text, such as '1,5'.*categorical"),
        (["$1,200", "$90"] * 2, "numbers as text"),
        (["Ann", "Bob", "Cy", "Di"], "row labels.*Drop it"),
        ([[1], [2], [1], [2]], "numbers or text"),
    ],
)
def test_a_column_that_is_no_factor_is_refused_by_name_with_a_remedy(library, values, message):
    with pytest.raises((ValueError, TypeError), match=f"X column 'odd' .*{message}"):
        check_data(library({"x": Y[:4], "odd": values}), Y[:4])


def test_text_mixed_with_numbers_is_refused():
    with pytest.raises(TypeError, match="'odd' must hold either numbers or text, got int and str"):
        check_data(pd.DataFrame({"odd": [1, "a", 1, "a"]}), Y[:4])


@either
def test_new_rows_are_refused_by_column(library):
    features = check_data(library(COLUMNS), Y).features
    for change, message in [
        ({"site": ["east"] * 5 + ["south"]}, "'site' has the level 'south' in row 5.*knows 'east'.*refit"),
        ({"age": COLUMNS["sex"]}, "'age' holds 'm', but the model was fitted on numbers"),
        ({"age": [1.0, None, 1.0, 1.0, 1.0, 1.0]}, "NaN in row 1, column 'age'"),
        ({"sex": [0, 1] * 3}, "'sex' has the level '0'"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            check_new_rows(library(COLUMNS | change), features, "it")
    with pytest.raises(ValueError, match="pass a frame"):
        check_new_rows(np.ones((2, 3)), features, "it")


@pytest.mark.parametrize("seed", range(20))
def test_random_frames_are_encoded_as_pandas_makes_dummies(seed):
    rng, columns = np.random.default_rng(seed), {}
    for j, levels in enumerate(rng.integers(1, 7, rng.integers(1, 6))):
        text = rng.permutation(np.resize(rng.choice(list("abcdefgXYZé"), levels, replace=False), 30))
        columns[f"c{j}"] = text.tolist() if levels > 1 else rng.normal(size=30)
    expected = pd.concat(
        [pd.get_dummies(pd.DataFrame({name: own}), drop_first=True) for name, own in columns.items()], axis=1
    )
    for library in pd.DataFrame, pl.DataFrame:
        np.testing.assert_array_equal(check_data(library(columns), np.ones(30)).X, expected.to_numpy(float))
