"""Errors on the outer folds of nested cross-validation."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.design.limits import Floats
from fastreg.plot.canvas import axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_errors(names: list[str], errors: Floats, mean: Any, spread: Any, ax: "Axes | None") -> "Axes":
    """Draw each model's mean error over its folds' errors, (models, folds), with a line along each fold."""
    ax, x = axes(ax), np.arange(len(names))
    folds = ax.plot(x, errors, "o-", color="0.75", markersize=3, linewidth=0.7)
    folds[0].set_label("one outer fold")
    ax.errorbar(x, mean, spread, fmt="o", color="C0", capsize=5, zorder=3, label="mean ± 1 standard error")
    ax.set_xticks(x, map(literal, names))
    ax.set(xlim=(-0.5, len(names) - 0.5), ylabel="held-out error")
    ax.margins(y=0.2)
    ax.legend(frameon=False, loc="upper right")
    return ax
