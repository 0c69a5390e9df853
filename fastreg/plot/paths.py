"""Coefficients along a path."""

from typing import TYPE_CHECKING

import numpy as np

from fastreg.design.limits import Floats, Indices
from fastreg.plot.canvas import axes, grid_axis, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED = 10  # curves with a colour and a legend entry
_DRAWN = 500


def draw_coefficients(
    coefs: Floats, names: list[str], alphas: Floats | None, sizes: Indices | None, ax: "Axes | None"
) -> "Axes":
    """Draw the largest coefficients against the penalty or the size."""
    ax, curves = axes(ax), coefs.reshape(len(coefs), -1)
    if coefs.ndim == 3:
        names = [f"{name} (output {output})" for output in range(coefs.shape[1]) for name in names]
    if alphas is not None:
        x = grid_axis(ax, "alpha", alphas.tolist())
    else:
        x = grid_axis(ax, "size", list(range(len(coefs))) if sizes is None else sizes.tolist())
    reach = np.abs(curves).max(axis=0)
    order = np.argsort(-reach, kind="stable")[: min(np.count_nonzero(reach), _DRAWN)]
    ax.axhline(0, color="0.3", linewidth=0.6)
    if len(order) > _NAMED:
        ax.plot(x, curves[:, order[_NAMED:]], color="0.75", linewidth=0.7)
    for j in order[:_NAMED]:
        ax.plot(x, curves[:, j], marker="o" if len(x) < 25 else "", markersize=3, label=literal(names[j]))
    ax.set_ylabel("coefficient")
    if len(order):
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax
