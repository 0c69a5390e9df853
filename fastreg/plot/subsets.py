"""Subset paths: error by size, and which columns are in at each size."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastreg.design.limits import Floats, Indices
from fastreg.plot.canvas import axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 50  # columns whose names still fit beside the grid
_SIGNS = {"negative": "#d95f02", "positive": "#1f77b4"}


def draw_errors(
    sizes: Indices, errors: Floats, proven: NDArray[np.bool_], label: str, ax: "Axes | None"
) -> "Axes":
    """Draw an error against the size, with hollow markers where the subset isn't proven best."""
    ax, errors = axes(ax), np.where(np.isfinite(errors), errors, np.nan)
    [line] = ax.plot(sizes, errors, linewidth=1)
    colour = line.get_color()
    for shown, name, face in (proven, "proven best", colour), (~proven, "not proven", "white"):
        if shown.any():
            ax.plot(
                sizes[shown], errors[shown], "o", color=colour, markerfacecolor=face, markersize=4, label=name
            )
    ax.set(xlabel="size", ylabel=label)
    ax.locator_params(axis="x", integer=True)
    return ax


def draw_criterion(
    sizes: Indices, scores: Floats, proven: NDArray[np.bool_], name: str, ax: "Axes | None"
) -> "Axes":
    """Draw a criterion against the size, and mark its minimum."""
    ax = draw_errors(sizes, scores, proven, "Cp" if name == "cp" else name.upper(), ax)
    best = sizes[scores.argmin()]
    ax.axvline(best, color="0.4", linestyle=":", linewidth=1, label=f"minimum at size {best}")
    ax.legend(frameon=False)
    return ax


def draw_rss(
    sizes: Indices, rss: Any, proven: NDArray[np.bool_], bounds: Floats, others: Any, ax: "Axes | None"
) -> "Axes":
    """Draw the RSS against the size, with lower bounds and ``others``, the sizes and RSS of runners-up."""
    ax = draw_errors(sizes, rss, proven, "residual sum of squares", ax)
    if others is not None:
        ax.plot(*others, ".", color="0.6", markersize=3, zorder=1, label="runners-up")
    if (bounds[~proven] > 0).any():
        ax.fill_between(sizes, bounds, rss, color="0.88", zorder=0, label="where the best may lie")
    ax.legend(frameon=False)
    return ax


def draw_subsets(sizes: Indices, signs: Indices, names: list[str], ax: "Axes | None") -> "Axes":
    """Draw the sign of each column in each subset, (sizes, p), with the columns most often in at the top."""
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    ax, uses = axes(ax), np.count_nonzero(signs, axis=0)
    order = np.argsort(-uses, kind="stable")[: np.clip(np.count_nonzero(uses), 1, _SHOWN)]
    colours = ListedColormap([_SIGNS["negative"], "0.95", _SIGNS["positive"]])
    edges = np.append(sizes, sizes[-1] + 1) - 0.5, np.arange(len(order) + 1) - 0.5
    ax.pcolormesh(*edges, signs[:, order].T, cmap=colours, vmin=-1, vmax=1, edgecolors="white", linewidth=0.5)
    ax.set_yticks(range(len(order)), [literal(names[j]) for j in order], fontsize=min(9, 260 / len(order)))
    hidden = np.count_nonzero(uses) - len(order)
    ax.set(xlabel="size", ylabel=f"column ({hidden} more not shown)" if hidden > 0 else None)
    ax.set_ylim(len(order) - 0.5, -0.5)
    ax.locator_params(axis="x", integer=True)
    handles = [Patch(color=colour, label=sign) for sign, colour in _SIGNS.items()]
    ax.legend(
        handles=handles, frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0
    )
    return ax
