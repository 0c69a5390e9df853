"""Noise, and a user's functions of x."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg.design.data import read_numbers, require_finite
from fastreg.design.limits import Floats, check_number, check_numbers
from fastreg.scenarios.streams import Streams


class Noise:
    """Noise with mean 0: Gaussian or Student's t, with a standard deviation that may depend on x."""

    def __init__(self, sd: Any, df: Any) -> None:
        self.sd: float | Callable[[Any], Any] = sd if callable(sd) else check_number("noise_sd", sd, 0, 1e150)
        self.df = None if df is None else check_number("noise_df", df, 2, strict=True)

    def spread(self, x: Any) -> Any:
        """Give the standard deviation at each row of x, or the one for all."""
        if not callable(self.sd):
            return self.sd
        return check_numbers("what noise_sd returns", evaluate("noise_sd", self.sd, x))

    def draw(self, streams: Streams, rows: range, x: Any) -> Floats:
        """Draw the noise of some rows of each replicate, one replicate after the other."""
        noise = streams.noise(rows, self.df).ravel()
        noise *= self.spread(x)
        return noise

    def __repr__(self) -> str:
        sd = function_name(self.sd) if callable(self.sd) else f"{self.sd:.4g}"
        return f"noise_sd={sd}" + ("" if self.df is None else f", noise_df={self.df:g}")


def evaluate(name: str, function: Callable[[Any], Any], x: Floats) -> Floats:
    """Give a user's function at each row of x: in one call, unless it takes only one point at a time."""
    frozen = x.view()
    frozen.flags.writeable = False
    try:
        values = np.asarray(function(frozen))
    except (TypeError, ValueError, IndexError):
        values = None
    if values is None or values.size != len(x):
        values = np.array([function(point) for point in (x.tolist() if x.ndim == 1 else x.copy())])
    if values.size != len(x):
        raise ValueError(f"{name} must give one number for each point, got shape {values.shape[1:]}")
    numbers = read_numbers(f"what {name} returns", values).astype(np.float64, copy=False).ravel()
    require_finite(f"what {name} returns", numbers)
    return numbers


def function_name(function: Any) -> str:
    """Name a user's function for a ``repr``."""
    return str(getattr(function, "__name__", type(function).__name__))
