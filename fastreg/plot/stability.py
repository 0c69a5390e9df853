"""Selection frequencies over subsamples."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.design.limits import Floats
from fastreg.plot.canvas import axes, grid_axis, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BARS = 20
_NAMED = 10  # curves with a colour and a legend entry
_DRAWN = 300
_LABEL = "share of subsamples that select it"


def draw_frequencies(frequency: Floats, names: list[str], threshold: float, ax: "Axes | None") -> "Axes":
    """Draw a bar for each of the most frequent features, in colour where it reaches the threshold."""
    ax, order = axes(ax), np.argsort(-frequency, kind="stable")[:_BARS]
    colours = ["C0" if frequency[j] >= threshold else "0.75" for j in order]
    ax.barh(range(len(order)), frequency[order], color=colours)
    ax.set_yticks(range(len(order)), [literal(names[j]) for j in order], fontsize="small")
    ax.axvline(threshold, color="0.3", linestyle=":", linewidth=1)
    ax.set(xlim=(0, 1), ylim=(len(order) - 0.4, -0.6), xlabel=_LABEL)
    if len(order) < len(names):
        ax.set_ylabel(f"the top {len(order)} of {len(names):,} features")
    return ax


def draw_frequency_paths(
    params: list[dict[str, Any]],
    path: Floats,
    frequency: Floats,
    names: list[str],
    threshold: float,
    ax: "Axes | None",
) -> "Axes":
    """Draw each feature's frequency along the grid, and name those whose ``frequency`` is high enough."""
    ax = axes(ax)
    varied = [name for name in params[0] if len({repr(point[name]) for point in params}) > 1]
    if len(varied) == 1:
        x = grid_axis(ax, varied[0], [point[varied[0]] for point in params])
    else:
        x = grid_axis(ax, "grid point", list(range(len(params))))
    x, path = np.sort(x), path[np.argsort(x)]
    if path[0].sum() > path[-1].sum():  # the simplest model goes on the left
        ax.invert_xaxis()
    order = np.lexsort([-path.sum(axis=0), -frequency])[:_DRAWN]
    named = min(int((frequency >= threshold).sum()), _NAMED)
    if named < len(order):
        ax.plot(x, path[:, order[named:]], color="0.75", linewidth=0.7)
    for j in order[:named]:
        ax.plot(x, path[:, j], label=literal(names[j]))
    ax.axhline(threshold, color="0.3", linestyle=":", linewidth=1)
    ax.set(ylim=(0, 1.02), ylabel=_LABEL)
    if named:
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax
