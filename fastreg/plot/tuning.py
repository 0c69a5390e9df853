"""The cross-validation curve."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.design.limits import Floats
from fastreg.plot.canvas import axes, describe, grid_curves, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_validation(
    params: list[dict[str, Any]], mean: Floats, spread: Floats, train: Floats, best: int, ax: "Axes | None"
) -> "Axes":
    """Draw errors against the parameter with the most values, and a curve for each setting of the others."""
    ax = axes(ax)
    x, curves = grid_curves(ax, params)
    for index, (label, own) in enumerate(curves.items()):
        colour = f"C{index}"
        legend = literal(label or "validation error ± 1 standard error")
        ax.errorbar(x[own], mean[own], spread[own], fmt="none", color=colour, alpha=0.35, linewidth=1)
        ax.plot(x[own], mean[own], "o-", color=colour, markersize=3, linewidth=1, label=legend)
        ax.plot(
            x[own], train[own], "--", color=colour, linewidth=1, label=None if index else "training error"
        )
    chosen = describe(params[best])
    ax.axvline(x[best], color="0.4", linestyle=":", linewidth=1)
    ax.plot(x[best], mean[best], "k*", markersize=13, label=literal(f"chosen: {chosen}"))
    finite = mean[np.isfinite(mean)]
    if finite.min() > 0 and finite.max() > 100 * finite.min():
        ax.set_yscale("log")
    ax.set_ylabel("error")
    ax.legend(frameon=False)
    return ax
