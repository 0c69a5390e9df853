"""Turn data frames into arrays."""

from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from fastreg.design.features import Coding, Features


def read_frame(X: Any, coding: Coding | Features) -> tuple[NDArray[Any], Features]:
    """Give a frame's numbers, without a copy where its layout allows, and its column names."""
    frame = nw.from_native(X, eager_only=True)
    names = tuple(frame.columns) if all(isinstance(name, str) for name in frame.columns) else None
    for name, dtype in frame.schema.items():
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            raise TypeError(f"X column {name!r} holds {dtype}, not numbers")
    values = frame.to_numpy(copy=False)
    if values.dtype == object:
        values = frame.select(nw.all().cast(nw.Float64)).to_numpy().astype(np.float64)
    return values, Features(values.shape[1], names)
