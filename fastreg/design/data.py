"""The door: check a caller's X, y and weights once. Code below it trusts a ``Data``."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastreg.caching import cached_property
from fastreg.design.features import UNPENALISED, Coding, Features
from fastreg.design.frames import read_frame
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.kernels.columns import sum_squares

Response = Literal["number", "numbers", "classes"]
_LARGEST = 1e150  # the squares of larger values overflow


@dataclass(frozen=True, eq=False)
class Data:
    """Checked rows. The arrays may be the caller's own, so nothing writes to them."""

    raw: Any  # (n, p): a real array of any dtype and layout, or a canonical float64 CSR or CSC array
    y: Floats  # (n, targets), C-ordered; for classes, the index into `classes`
    weights: Floats | None
    features: Features
    flat_y: bool = True  # the caller's y had one axis
    classes: NDArray[Any] | None = None
    groups: Indices | None = None  # rows with one code are never split between folds
    checksum: float = 0.0  # of X, to notice that the caller has since changed it

    @property
    def sparse(self) -> bool:
        """Whether X is sparse."""
        return not isinstance(self.raw, np.ndarray)

    @cached_property
    def X(self) -> Any:
        """X as float64: CSC, or an array that is contiguous in C or F order. It may take a whole copy."""
        if self.sparse:
            return self.raw.tocsc()
        if self.raw.dtype == np.float64 and self.raw.flags.forc and self.raw.flags.aligned:
            return self.raw
        reserve(self.raw.size, "a float64 copy of X")
        return self.raw.astype(np.float64)

    def marks(self) -> tuple[NDArray[Any], Floats]:
        """Copy y and a scattering of X's entries, which show a reordering that ``checksum`` can't."""
        stored = self.raw.data if self.sparse else self.raw
        return stored[tuple(slice(None, None, size // 32 + 1) for size in stored.shape)].copy(), self.y.copy()

    def still_has(self, marks: Any) -> bool:
        """Tell whether the caller's arrays seem as they were when ``marks`` was taken."""
        same = all(map(np.array_equal, marks, self.marks()))
        return same and bool(np.isclose(require_finite("X", self.raw), self.checksum, 1e-12, 0))


def check_data(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    response: Response = "number",
    coding: Coding = UNPENALISED,
    groups: Any = None,
) -> Data:
    """Check X, y and weights. ``response`` says what y holds: one number a row, several, or a class."""
    raw, features = read_matrix(X, coding, sample_weight)
    checksum = require_finite("X", raw, features)
    return check_response(raw, features, y, sample_weight, response, groups, checksum)


def check_response(
    raw: Any,
    features: Features,
    y: Any,
    sample_weight: Any,
    response: Response,
    groups: Any,
    checksum: float = 0.0,
) -> Data:
    """Check all that goes with an X that is already read."""
    n = raw.shape[0]
    if y is None:
        raise ValueError("fitting requires y to be passed, but the target y is None")
    classes, values = _read_classes(y) if response == "classes" else (None, read_numbers("y", y))
    if (
        values.ndim not in (1, 2)
        or values.shape[1:] == (0,)
        or (response != "numbers" and values.size != len(values))
    ):
        raise ValueError(f"y must have one value a row, got shape {values.shape}")
    if len(values) != n:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n} and {len(values)} rows")
    targets = np.ascontiguousarray(values, np.float64).reshape(n, -1)
    require_finite("y", targets)
    weights, codes = check_weights(sample_weight, n), None if groups is None else _group_codes(groups, n)
    return Data(raw, targets, weights, features, values.ndim == 1, classes, codes, checksum)


def check_new_rows(X: Any, features: Features, owner: str) -> Any:
    """Check an X to predict on against the columns that ``owner`` was fitted on."""
    raw, given = read_matrix(X, features, owner=owner)
    features.require_same(given, owner)
    require_finite("X", raw, given)
    return raw


def check_weights(sample_weight: Any, n: int) -> Floats | None:
    """Check one finite, non-negative weight a row. A scalar weighs every row alike."""
    if sample_weight is None:
        return None
    weights = read_numbers("sample_weight", sample_weight).astype(np.float64)
    weights = weights if weights.ndim else np.full(n, weights)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n} rows")
    require_finite("sample_weight", weights)
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}")
    if not weights.any():
        raise ValueError("sample_weight is zero in every row: at least one weight must be positive")
    return weights


def read_matrix(
    X: Any,
    coding: Coding | Features,
    sample_weight: Any = None,
    owner: str = "the model",
    for_product: bool = False,
) -> tuple[Any, Features]:
    """Give X as a real 2-d array or a canonical CSR or CSC array, and its columns.

    ``coding`` is a ``Coding`` for training data, and the fitted ``Features`` for new rows. A level that
    only rows of weight 0 have is no level. ``for_product`` leaves a CSR or CSC array as it is.
    """
    features = None
    if hasattr(type(X), "columns"):
        weights = check_weights(sample_weight, len(X)) if sample_weight is not None and len(X) else None
        X, features = read_frame(X, coding, None if weights is None else weights > 0, owner)
    elif not sparse.issparse(X):
        X = read_numbers("X", X)
    if X.ndim != 2:
        raise ValueError(
            f"X must be 2-d, got shape {X.shape}. Reshape your data: X.reshape(-1, 1) for one column, "
            "X.reshape(1, -1) for one row."
        )
    if 0 in X.shape:
        empty = "feature" if X.shape[0] else "sample"
        raise ValueError(f"X has 0 {empty}(s) (shape={X.shape}) while a minimum of 1 is required.")
    if not isinstance(X, np.ndarray):
        _require_real("X", X.dtype)
        X = X.astype(np.float64, copy=False)
        X = X if for_product and X.format in ("csr", "csc") else _canonical(X)
    return X, features or Features(X.shape[1])


def _canonical(X: Any) -> Any:
    X = sparse.csr_array(X) if X.format == "csr" else sparse.csc_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def read_numbers(name: str, values: Any) -> NDArray[Any]:
    """Give ``values`` as a plain array of a real dtype."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    _require_plain(name, values)
    try:
        array = np.asarray(values)
        array = array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{name} must hold numbers alone, with none missing: {error}{_hint(name)}"
        ) from None
    _require_real(name, array.dtype)
    return array


def require_finite(name: str, values: Any, features: Features | None = None) -> float:
    """Refuse NaN, infinite and overflowing entries, naming the first. Return the sum of squares."""
    stored = values if isinstance(values, np.ndarray) else values.data
    total = _sum_squares(stored)
    if not total < _LARGEST**2:
        bad = ~(np.abs(stored, dtype=np.float64) < _LARGEST)
        if bad.any():
            first = bad.argmax()
            value = stored.flat[first]
            if stored is values:
                row, column = divmod(first, stored[0].size)
            else:
                row, column = values.indices[first], np.searchsorted(values.indptr, first, "right") - 1
                row, column = (column, row) if values.format == "csr" else (row, column)
            where = f"in row {row}"
            if features:
                where += f", column {features.labels[column] if features.names else int(column)!r}"
            if np.isnan(value):
                raise ValueError(f"{name} contains NaN {where}. Drop or fill the missing values.")
            what = "infinity" if np.isinf(value) else f"{value:g}, too large to square,"
            raise ValueError(f"{name} contains {what} {where}")
    return total


def _sum_squares(values: NDArray[Any]) -> float:
    if values.dtype != np.float64 or not (values.flags.forc and values.flags.aligned):
        if values.dtype != np.float32 or not values.flags.forc:
            flat = "ij"[: values.ndim]
            return float(np.einsum(f"{flat},{flat}->", values, values, dtype=np.float64, casting="unsafe"))
    elif values.size > 2**20:
        sums = np.empty(64)
        sum_squares(values.ravel("K"), sums)
        return float(sums.sum())
    values = values.ravel("K")
    return float(np.vdot(values, values))


def _require_real(name: str, dtype: np.dtype[Any]) -> None:
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {dtype}")
    if dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold numbers, got dtype {dtype}{_hint(name)}")


def _require_plain(name: str, values: Any) -> None:
    if sparse.issparse(values):
        raise TypeError(f"{name} must be dense, got a sparse matrix")
    if isinstance(values, np.ndarray) and np.ma.is_masked(values):
        first = np.argwhere(np.ma.getmaskarray(values))[0].tolist()
        raise ValueError(f"{name} has masked entries, the first at {first}")


def _hint(name: str) -> str:
    return ". For factors, pass a pandas or polars frame." if name == "X" else ""


def _read_classes(y: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    classes, codes = _read_labels("y", y)
    if classes.dtype.kind == "f" and len(classes) > 2 and (classes % 1).any():
        raise ValueError("Unknown label type: y is continuous, and a classifier needs class labels")
    return classes, codes


def _group_codes(groups: Any, n: int) -> Indices:
    codes = _read_labels("groups", groups)[1]
    if codes.shape != (n,):
        raise ValueError(f"groups has shape {codes.shape}, but X has {n} rows")
    return codes


def _read_labels(name: str, values: Any) -> tuple[NDArray[Any], Indices]:
    """Give the sorted distinct labels, and each entry's index into them."""
    _require_plain(name, values)
    labels = np.asarray(values)
    if labels.dtype.kind in "fc" and labels.size:
        require_finite(name, np.atleast_1d(read_numbers(name, labels)))
    try:
        if labels.dtype == object:  # hashing Python objects is far quicker than sorting them
            entries = labels.ravel().tolist()
            ranks = {label: rank for rank, label in enumerate(sorted(set(entries)))}
            distinct = np.fromiter(ranks, object, len(ranks))
            codes = np.fromiter(map(ranks.__getitem__, entries), np.int64, len(entries))
        else:
            distinct, codes = np.unique(labels, return_inverse=True)
        missing = (distinct != distinct).any()
    except TypeError:
        missing = True
    if missing:
        raise ValueError(f"{name} has missing labels (NaN or None), or mixes labels of several types")
    return distinct, codes.reshape(labels.shape)
