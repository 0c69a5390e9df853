"""The cross-validation curve."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.design.limits import Floats
from fastreg.plot.canvas import axes, grid_axis, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_validation(
    params: list[dict[str, Any]], mean: Floats, spread: Floats, train: Floats, best: int, ax: "Axes | None"
) -> "Axes":
    """Draw errors against the parameter with the most values, and a curve for each setting of the others."""
    ax = axes(ax)
    name = max(params[0], key=lambda name: len({repr(point[name]) for point in params}), default="")
    x = grid_axis(ax, name, [point.get(name, "") for point in params])
    labels = np.array(
        [", ".join(_setting(*item) for item in point.items() if item[0] != name) for point in params]
    )
    for index, label in enumerate(dict.fromkeys(labels)):
        own = np.flatnonzero(labels == label)
        own, colour = own[np.argsort(x[own])], f"C{index}"
        legend = literal(label or "validation error ± 1 standard error")
        ax.errorbar(x[own], mean[own], spread[own], fmt="none", color=colour, alpha=0.35, linewidth=1)
        ax.plot(x[own], mean[own], "o-", color=colour, markersize=3, linewidth=1, label=legend)
        ax.plot(
            x[own], train[own], "--", color=colour, linewidth=1, label=None if index else "training error"
        )
    chosen = ", ".join(_setting(*item) for item in params[best].items())
    ax.axvline(x[best], color="0.4", linestyle=":", linewidth=1)
    ax.plot(x[best], mean[best], "k*", markersize=13, label=literal(f"chosen: {chosen}"))
    finite = mean[np.isfinite(mean)]
    if finite.min() > 0 and finite.max() > 100 * finite.min():
        ax.set_yscale("log")
    ax.set_ylabel("error")
    ax.legend(frameon=False)
    return ax


def _setting(name: str, value: Any) -> str:
    return (
        f"{name}={value:.3g}"
        if isinstance(value, Real) and not isinstance(value, bool)
        else f"{name}={value}"
    )
