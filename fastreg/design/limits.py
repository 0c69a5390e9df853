"""Checks of scalar arguments, and the memory that a job would need."""

import math
from collections.abc import Collection
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


def check_number(
    name: str, value: Any, low: float = 0.0, high: float = math.inf, *, strict: bool = False
) -> float:
    """Return ``value`` as a finite float in [low, high]. With ``strict`` the ends are excluded."""
    if type(value) is not float and (not isinstance(value, Real) or isinstance(value, bool)):
        raise TypeError(f"{name} must be a number, got {value!r}")
    number = float(value)
    if not (math.isfinite(number) and (low < number < high if strict else low <= number <= high)):
        ends = f"({low:g}, {high:g})" if strict else f"[{low:g}, {high:g}]"
        raise ValueError(f"{name} must be a finite number in {ends}, got {value!r}")
    return number


def check_numbers(name: str, values: Any, low: float = 0.0, high: float = math.inf) -> Floats:
    """Return ``values`` as a new, non-empty float array with every entry finite and in [low, high]."""
    array = np.array(values, ndmin=1)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"{name} must be numeric, got {values!r}")
    if not array.size:
        raise ValueError(f"{name} is empty")
    for extreme in [array] if array.size == 1 else [array.min(), array.max()]:
        check_number(name, extreme.item(), low, high)
    return array.astype(np.float64, copy=False)


def check_count(name: str, value: Any, low: int = 1) -> int:
    """Return ``value`` as an integer of at least ``low``."""
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < low:
        raise ValueError(f"{name} must be at least {low}, got {value}")
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    """Return ``value`` as a bool, refusing stand-ins such as the text ``"False"``."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a ``value`` that isn't one of ``choices``."""
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def check_seed(random_state: Any) -> int:
    """Turn ``random_state`` into a seed: an integer stays, a generator gives one, ``None`` is fresh."""
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes((random_state or np.random.default_rng()).bytes(7))
    return check_count("random_state", random_state, 0) % 2**63


def reserve(floats: float, what: str) -> None:
    """Refuse ``what`` before it starts if so many float64 values would not fit in the machine's memory."""
    if floats > 2**24 and 8 * floats > _memory():
        raise MemoryError(
            f"{what} would need {8 * floats / 1e9:,.1f} GB, and this machine has {_memory() / 1e9:.1f} GB"
        )


def aligned(*shape: int) -> Floats:
    """Allocate an array that starts on a cache line: a vector load that spans two costs double."""
    spare = np.empty(math.prod(shape) + 7)
    return np.ndarray(shape, np.float64, spare, -spare.ctypes.data % 64)


@cache
def _memory() -> int:
    from psutil import virtual_memory

    return int(virtual_memory().total)
