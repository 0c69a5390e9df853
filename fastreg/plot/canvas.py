"""What every plot shares."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.design.limits import Floats, Indices

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes(ax: "Axes | None") -> "Axes":
    """Give the caller's axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(7, 4.5), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: object) -> str:
    """Keep a user's text from being read as mathematics, or hidden from a legend for a leading underscore."""
    escaped = str(text).replace("$", r"\$")
    return "\u200b" + escaped if escaped.startswith("_") else escaped


def grid_axis(ax: "Axes", name: str, values: list[Any]) -> Floats:
    """Set up the x axis for a parameter's values, and give their positions.

    Numbers that span a factor of 30 get a log scale, and anything but numbers a tick each.
    """
    ax.set_xlabel(literal(name))
    if not all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        ticks = list(dict.fromkeys(map(str, values)))
        ax.set_xticks(range(len(ticks)), map(literal, ticks))
        return np.array([ticks.index(str(value)) for value in values], float)
    x = np.array(values, float)
    positive = x[x > 0]
    if all(isinstance(value, Integral) for value in values) and len(set(values)) > np.ptp(x) / 4:
        ax.locator_params(axis="x", integer=True)
    elif len(positive) > 1 and positive.max() > 30 * positive.min():
        if x.min() > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=positive.min())
    return x


def describe(setting: Mapping[str, Any]) -> str:
    """Write out a grid point."""
    return ", ".join(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in setting.items())


def grid_curves(ax: "Axes", params: list[dict[str, Any]]) -> tuple[Floats, dict[str, Indices]]:
    """Put the parameter with the most values on the x axis, and give each grid point's position.

    Each setting of the other parameters is a named curve: its points from left to right.
    """
    name = max(params[0], key=lambda name: len({repr(point[name]) for point in params}), default="")
    x = grid_axis(ax, name, [point.get(name, "") for point in params])
    labels = np.array([describe({k: v for k, v in point.items() if k != name}) for point in params])
    curves = {label: np.flatnonzero(labels == label) for label in dict.fromkeys(labels)}
    return x, {label: own[np.argsort(x[own])] for label, own in curves.items()}
