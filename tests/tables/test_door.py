"""Every kind of input is read as the same float64 numbers, or refused with its cause."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fastreg as fr
from fastreg.design.data import check_data, check_new_rows, read_matrix
from fastreg.design.features import Features

NAMES = ["a", "b", "c"]
X = np.array([[1, 0, 3], [4, 1, 0], [0, 1, 9], [2, 0, 7], [5, 1, 1]], float)
Y = np.array([1.0, 0, 2, 5, 3])
FRAME = pd.DataFrame(X, columns=NAMES)


def dense(data):
    return data.X.toarray() if data.sparse else data.X


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def spoiled(value, row=3, column=1):
    array = X.astype(type(value) if isinstance(value, complex) else float)
    array[row, column] = value
    return array


ARRAYS = {
    "list": X.tolist(),
    "int8": X.astype(np.int8),
    "uint64": X.astype(np.uint64),
    "float16": X.astype(np.float16),
    "float32": X.astype(np.float32),
    "big-endian": X.astype(">f8"),
    "object": X.astype(object),
    "F order": np.asfortranarray(X),
    "strided": np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": X[::-1].copy()[::-1],
    "read-only": read_only(X),
    "unmasked": np.ma.array(X),
    "csr": sparse.csr_matrix(X),
    "coo of integers": sparse.coo_array(X.astype(int)),
    "lil": sparse.lil_array(X),
}
FRAMES = {
    "pandas": FRAME,
    "pandas mixed": FRAME.astype({"a": "int16", "b": bool, "c": "float32"}),
    "pandas nullable": FRAME.astype({"a": "Int64", "b": "boolean", "c": "Float64"}),
    "pandas arrow": FRAME.astype({"a": "int64[pyarrow]", "b": "bool[pyarrow]", "c": "double[pyarrow]"}),
    "pandas objects": FRAME.astype({"b": bool}).astype(object),
    "pandas decimals": FRAME.assign(c=FRAME["c"].map(Decimal)),
    "pandas sparse": FRAME.astype(pd.SparseDtype(float, 0)),
    "polars": pl.from_pandas(FRAME),
    "polars mixed": pl.from_pandas(FRAME).cast({"a": pl.Int8, "b": pl.Boolean, "c": pl.Decimal(9, 2)}),
    "polars widened": pl.from_pandas(FRAME).cast({"a": pl.UInt64, "b": pl.Boolean}),
    "polars 128 bits": pl.from_pandas(FRAME).cast({"a": pl.Int128}),
    "arrow": pa.table(FRAME),
    "arrow batch": pa.record_batch(FRAME),
}


@pytest.mark.parametrize("kind", ARRAYS | FRAMES)
def test_any_container_gives_the_same_numbers(kind):
    data = check_data((ARRAYS | FRAMES)[kind], Y)
    assert data.X.dtype == np.float64
    np.testing.assert_array_equal(dense(data), X)
    assert data.features.labels == (NAMES if kind in FRAMES else ["x0", "x1", "x2"])


def test_memory_maps_and_plain_frames_are_not_copied(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", float, X.shape)
    mapped[:] = X
    assert np.shares_memory(check_data(mapped, Y).X, mapped)
    assert np.shares_memory(check_data(FRAME, Y).X, FRAME.to_numpy())


def test_a_long_frame_is_copied_only_if_its_columns_lie_apart(rng):
    values = rng.integers(0, 9, (40_000, 3)).astype(float)
    whole = pd.DataFrame(values, columns=NAMES, copy=False)
    assert np.shares_memory(check_data(whole, values[:, 0]).X, values)
    np.testing.assert_array_equal(check_data(whole.astype({"b": "int8"}), values[:, 0]).X, values)


def test_a_sparse_frame_stays_sparse():
    assert check_data(FRAMES["pandas sparse"], Y).sparse


@pytest.mark.parametrize("dtype", [np.float64, np.int8])
@pytest.mark.parametrize("layout", [sparse.csc_array, sparse.csr_array])
def test_unsorted_and_repeated_indices_are_summed_without_touching_the_input(layout, dtype):
    values, indices = np.array([1, 100, 100, 4], dtype), np.array([2, 0, 0, 1], np.int64)
    given = layout((values, indices, np.array([0, 3, 3, 4], np.int64)), (3, 3))
    expected = np.array([[200, 0, 1], [0, 0, 0], [0, 4, 0]])
    found = dense(check_data(given, Y[:3]))
    np.testing.assert_array_equal(found, expected if layout is sparse.csr_array else expected.T)
    assert given.data.tolist() == [1, 100, 100, 4]
    assert given.indices.tolist() == [2, 0, 0, 1]


@pytest.mark.parametrize(
    "y",
    [Y.tolist(), Y[:, None], Y.astype(int), pd.Series(Y, dtype="Int64"), pl.Series(Y), pd.DataFrame(Y)],
)
def test_any_response_gives_the_same_numbers(y):
    np.testing.assert_array_equal(check_data(X, y).y, Y[:, None])


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pd.Categorical])
def test_labels_of_classes_and_groups_are_coded_in_sorted_order(container):
    labels = container(["no", "yes", "maybe", "no", "yes"])
    data = check_data(X, labels, response="classes", groups=labels)
    assert data.classes.tolist() == ["maybe", "no", "yes"]
    assert data.y[:, 0].tolist() == data.groups.tolist() == [1, 2, 0, 1, 2]


BAD = [
    ({"X": spoiled(np.nan)}, "X contains NaN in row 3, column 1"),
    ({"X": spoiled(np.nan).astype(np.float32)}, "X contains NaN in row 3, column 1"),
    ({"X": np.asfortranarray(spoiled(-np.inf))}, "X contains infinity in row 3, column 1"),
    ({"X": spoiled(1e200)}, "too large to square, in row 3, column 1"),
    ({"X": sparse.csr_array(spoiled(np.nan))}, "X contains NaN in row 3, column 1"),
    ({"X": pd.DataFrame(spoiled(np.nan), columns=NAMES).convert_dtypes()}, "row 3, column 'b'. Drop or fill"),
    ({"X": pl.DataFrame(spoiled(np.nan), NAMES).fill_nan(None)}, "row 3, column 'b'. Drop or fill"),
    ({"X": np.ma.masked_invalid(spoiled(np.nan))}, r"X has masked entries, the first at \[3, 1\]"),
    ({"X": spoiled(1j)}, "Complex data not supported: X"),
    ({"X": FRAME.astype({"c": complex})}, "Complex data not supported: X column 'c'"),
    ({"X": [["a", 1]] * 5}, "X must hold numbers.*frame"),
    ({"X": [[1, 2], [3]]}, "X must hold numbers"),
    ({"X": X[:, 0]}, "X must be 2-d"),
    ({"X": FRAME["a"]}, "X must be 2-d"),
    ({"X": X[:0], "y": Y[:0]}, "X has 0 sample"),
    ({"X": FRAME[:0].assign(text="x"), "y": Y[:0]}, "X has 0 sample"),
    ({"X": FRAME[[]]}, "X has 0 feature"),
    ({"X": FRAME.set_axis(["a", "b", "a"], axis=1)}, "2 columns named 'a'"),
    ({"X": pl.from_pandas(FRAME).lazy()}, "lazy frame"),
    ({"y": None}, "requires y"),
    ({"y": Y[:4]}, "5 and 4 rows"),
    ({"y": X}, "y must have one value a row"),
    ({"y": [1, 2, None, 4, 5]}, "y contains NaN in row 2"),
    ({"y": pd.Series([1, 2, None, 4, 5], dtype="Int64")}, "y contains NaN in row 2"),
    ({"y": list("abcde")}, "y must hold numbers"),
    ({"y": np.ma.masked_equal(Y, 2)}, "y has masked entries"),
    ({"y": ["a", "b", None, "a", "b"], "response": "classes"}, "y has missing labels"),
    ({"y": pd.Series(["a", "b", None, "a", "b"]), "response": "classes"}, "y has missing labels"),
    ({"y": Y / 3, "response": "classes"}, "y is continuous"),
    ({"sample_weight": [1, 1, -1, 1, 1]}, "sample_weight is negative in row 2"),
    ({"sample_weight": [1, 1, np.nan, 1, 1]}, "sample_weight contains NaN in row 2"),
    ({"sample_weight": [1, 1]}, "sample_weight has shape"),
    ({"sample_weight": np.zeros(5)}, "sample_weight is zero in every row"),
    ({"groups": [1, 2]}, "groups has shape"),
    ({"groups": [1, 2, None, 1, 2]}, "groups has missing labels"),
    ({"groups": [1, 2, np.nan, 1, 2]}, "groups contains NaN in row 2"),
]


@pytest.mark.parametrize(("arguments", "message"), BAD)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        check_data(**{"X": X, "y": Y} | arguments)


def test_a_nan_is_found_in_a_large_array(backend):
    large = np.ones((2**18 + 3, 5))
    large[-1, 4] = np.nan
    with pytest.raises(ValueError, match=f"row {len(large) - 1}, column 4"):
        check_data(large, large[:, 0])


@pytest.mark.parametrize("frame", [FRAME, pd.DataFrame(X)])
def test_new_rows_must_have_the_fitted_columns_in_order(frame):
    features = check_data(frame, Y).features
    np.testing.assert_array_equal(check_new_rows(X, features, "it"), X)
    with pytest.raises(ValueError, match="another order than it was fitted on: column 0"):
        check_new_rows(frame.iloc[:, ::-1], features, "it")
    with pytest.raises(ValueError, match=r"missing=\[\], unseen=\['extra'\]"):
        check_new_rows(frame.assign(extra=1), features, "it")
    with pytest.raises(ValueError, match="X has 2 features, but it is expecting 3"):
        check_new_rows(X[:, :2], features, "it")


def test_arguments_refer_to_columns_by_name_or_position():
    features = Features(3, ("Age", "b", "c"))
    assert features.indices("include", ["c", 0, -1]).tolist() == [0, 2]
    assert features.penalty_factors({"c": 2, 1: 3}, "Age").tolist() == [0, 3, 2]
    assert features.penalty_factors(pd.Series({"c": 2, "Age": 5})).tolist() == [5, 1, 2]
    for columns, message in [("age", "Did you mean 'Age'"), ([3], "index 3"), ([True], "names or indices")]:
        with pytest.raises((ValueError, TypeError), match=f"include .*{message}"):
            features.indices("include", columns)
    for factors in [1, 2], [1, -1, 1], {"b": -1}, {"z": 1}:
        with pytest.raises(ValueError, match="penalty_factor"):
            features.penalty_factors(factors)


def test_new_csr_rows_stay_csr_for_a_product_and_a_nan_is_still_placed():
    rows = sparse.csr_array(X)
    assert read_matrix(rows, Features(3), for_product=True)[0] is rows
    rows[3, 2] = np.nan
    with pytest.raises(ValueError, match="NaN in row 3, column 2"):
        check_new_rows(rows, Features(3), "the model")


@pytest.mark.parametrize(
    "model", ["Lasso", "Ridge", "LinearRegression", "BestSubset", "BayesianLinearRegression"]
)
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "1e.200, too .*")]
)
@pytest.mark.parametrize("row", [0, 39_999])
def test_the_moments_of_tall_data_show_a_bad_entry(rng, model, value, message, row):
    X = rng.normal(size=(40_000, 8))
    X[row, 5] = value
    with pytest.raises(ValueError, match=f"X contains {message} in row {row}, column 5"):
        getattr(fr, model)().fit(X, np.arange(40_000))
