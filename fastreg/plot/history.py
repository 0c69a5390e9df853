"""The objective by iteration, for comparing solvers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fastreg.design.limits import Floats
from fastreg.plot.canvas import axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_histories(histories: Mapping[str, Floats], optimum: float | None, ax: "Axes | None") -> "Axes":
    """Draw each history: as it is, or on a log scale as its excess over ``optimum``."""
    ax = axes(ax)
    for name, history in histories.items():
        shown = (
            history
            if optimum is None
            else np.maximum(history - optimum, 1e-16 * max(abs(optimum), history[0]))
        )
        ax.plot(shown, marker="o" if len(history) < 30 else None, markersize=4, label=literal(name))
    if max(map(len, histories.values())) > 200:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ax.set(xlabel="passes over the data", ylabel="objective", xlim=(0, None))
    if optimum is not None:
        ax.set(yscale="log", ylabel="objective above the least")
    ax.legend(frameon=False)
    return ax
