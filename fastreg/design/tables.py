"""The three things that reading a frame asks of its library: column types, numbers, and distinct values.

pandas and polars are asked directly, because a neutral layer visits each column in Python, which takes longer
than fitting a wide frame does. Arrow tables and the like convert themselves to pandas.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from fastreg.design.limits import Floats, Indices, reserve
from fastreg.kernels.runtime.threads import thread_count

# Each row's index into the distinct values or -1 where it is missing, those values, and whether the column's
# type declares them to be levels.
Distinct = tuple[Indices, list[Any], bool]

_LONG = 2**15  # rows from which copying columns on several threads pays


class PandasTable:
    """A pandas frame."""

    def __init__(self, frame: Any) -> None:
        self.frame, self.names = frame, frame.columns.tolist()
        self.unique_names = frame.columns.is_unique
        self.dtypes = frame.dtypes.tolist()
        self.kinds = set(self.dtypes)

    def non_numeric(self) -> list[int]:
        """Find the columns whose type isn't a real number or a bool."""
        others = {dtype for dtype in self.kinds if dtype.kind not in "fiub"}
        return [j for j, dtype in enumerate(self.dtypes) if dtype in others] if others else []

    def numbers(self, columns: list[int] | None = None) -> Any:
        """Give numeric columns as a matrix, with NaN where one is missing, and no needless copy."""
        frame = self.frame if columns is None else self.frame.take(columns, axis=1)
        plain = all(isinstance(dtype, np.dtype) for dtype in self.kinds)
        if plain and len(frame) >= _LONG and thread_count() > 1 and not _one_block(frame):
            return _stack([values.to_numpy() for _, values in frame.items()])
        if plain and len(self.kinds) == 1:
            return frame.to_numpy()
        if self.kinds and all(getattr(dtype, "fill_value", None) == 0 for dtype in self.kinds):
            return frame.sparse.to_coo()
        return frame.to_numpy(np.float64, na_value=np.nan)

    def distinct(self, column: int) -> Distinct:
        """Find a column's distinct values: in their declared order, or else sorted where they are text."""
        values = self.frame.iloc[:, column].array
        if self.dtypes[column].name == "category":
            return values.codes.astype(np.int64), values.categories.tolist(), True
        codes, found = values.factorize()
        return *_sorted(codes, found.tolist()), False


class PolarsTable:
    """A polars frame."""

    unique_names = True

    def __init__(self, frame: Any) -> None:
        self.frame, self.names, self.dtypes = frame, frame.columns, frame.dtypes
        self.polars = sys.modules["polars"]
        self.kinds: set[Any] = set(map(type, self.dtypes))

    def non_numeric(self) -> list[int]:
        """Find the columns whose type isn't a real number or a bool."""
        others = {kind for kind in self.kinds if not (kind.is_numeric() or kind is self.polars.Boolean)}
        return [j for j, dtype in enumerate(self.dtypes) if type(dtype) in others] if others else []

    def numbers(self, columns: list[int] | None = None) -> Any:
        """Give numeric columns as a matrix, with NaN where one is missing, and no needless copy."""
        frame, pl = self.frame if columns is None else self.frame[:, columns], self.polars
        exotic = any(kind.is_decimal() or "128" in kind.__name__ for kind in self.kinds)
        plain = self.kinds == {pl.Float32} or (pl.Float64 in self.kinds and not exotic)
        return (frame if plain else frame.cast(pl.Float64)).to_numpy()

    def distinct(self, column: int) -> Distinct:
        """Find a column's distinct values: in their declared order, or else sorted where they are text."""
        values, pl = self.frame.to_series(column), self.polars
        declared = values.dtype in (pl.Enum, pl.Categorical)
        if values.dtype in (pl.String, pl.Categorical):
            values = values.cast(pl.Enum(values.unique().drop_nulls().cast(pl.String).sort()))
        if values.dtype == pl.Enum:
            found, codes = values.dtype.categories, values.to_physical().cast(pl.Int64)
        else:
            found, codes = values.drop_nulls().unique().sort(), values.rank("dense").cast(pl.Int64) - 1
        return codes.fill_null(-1).to_numpy(), found.to_list(), declared


Table = PandasTable | PolarsTable


def open_table(X: Any) -> Table:
    """Wrap a frame that is in memory."""
    for library, wrapper in ("pandas", PandasTable), ("polars", PolarsTable):
        if library in sys.modules and isinstance(X, sys.modules[library].DataFrame):
            return wrapper(X)
    if not hasattr(X, "to_pandas"):
        raise TypeError(
            f"X must be a pandas, polars or Arrow frame in memory, got {type(X).__name__}. "
            "Collect a lazy frame first, or pass its chunks to Moments.from_chunks."
        )
    return PandasTable(X.to_pandas())


def _one_block(frame: Any) -> bool:
    """Tell whether a pandas frame is a view of one matrix. One that was read from a file is not."""
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy())


def _stack(columns: list[Any]) -> Floats:
    reserve(len(columns) * len(columns[0]), "a float64 copy of X")
    transposed, threads = np.empty((len(columns), len(columns[0]))), thread_count()

    def copy(share: int) -> None:
        for j in range(len(columns) * share // threads, len(columns) * (share + 1) // threads):
            transposed[j] = columns[j]

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(copy, range(threads)))
    return transposed.T


def _sorted(codes: Indices, values: list[Any]) -> tuple[Indices, list[Any]]:
    if set(map(type, values)) - {str, np.str_}:
        return codes, values
    order = sorted(range(len(values)), key=values.__getitem__)
    return np.append(np.argsort(order), -1)[codes], [values[index] for index in order]
