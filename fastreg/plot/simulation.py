"""Pictures of simulations: the trade-off, many fits, and paired differences."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastreg.design.limits import Floats
from fastreg.plot.canvas import axes, describe, grid_curves, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVES = {  # term: label, colour, line style
    "test_error": ("test error", "black", "-"),
    "bias2": ("squared bias", "C0", "-"),
    "bias2_plus_noise": ("squared bias + noise", "C0", "-"),
    "bias": ("bias", "C0", "-"),
    "bias_plus_noise": ("bias + noise", "C0", "-"),
    "variance": ("variance", "C1", "-"),
    "net_variance": ("net variance", "C1", "--"),
    "noise_variance": ("noise", "0.5", ":"),
    "noise": ("noise", "0.5", ":"),
    "train_error": ("training error", "C2", "--"),
}
_Z = 1.96


def draw_trade_off(params: list[dict[str, Any]], terms: Mapping[str, Floats], ax: "Axes | None") -> "Axes":
    """Draw the terms, with 95% bands, against the parameter that has the most values.

    Each setting of the other parameters gets its own set of curves, named at its end.
    """
    ax = axes(ax)
    x, curves = grid_curves(ax, params)
    error, dominated = terms["test_error"], terms["dominated"].astype(bool)
    for index, (other, own) in enumerate(curves.items()):
        for term in (term for term in _CURVES if term in terms):
            (label, colour, style), mean = _CURVES[term], terms[term][own]
            marker = "o" if len(own) <= 15 and style == "-" else "_" if len(own) == 1 else ""
            ax.plot(
                x[own],
                mean,
                style,
                color=colour,
                marker=marker,
                markersize=3.5,
                label=None if index else label,
            )
            margin = np.where(dominated[own], np.nan, _Z * terms[f"{term}_se"][own])
            ax.fill_between(x[own], mean - margin, mean + margin, color=colour, alpha=0.2, linewidth=0)
        if dominated.any():
            legend = None if index else "median test error, and quartiles"
            ax.plot(x[own], terms["median"][own], "-.", color="C3", linewidth=1, label=legend)
            quartiles = terms["lower_quartile"][own], terms["upper_quartile"][own]
            ax.fill_between(x[own], *quartiles, color="C3", alpha=0.15, linewidth=0)
        if other:
            ax.annotate(
                literal(other), (x[own[-1]], error[own[-1]]), ha="right", va="bottom", fontsize="small"
            )
    if dominated.any():
        ax.plot(x[dominated], error[dominated], "x", color="C3", label="a few replicates dominate")
    if error.min() > 0 and error.max() > 20 * error.min():
        ax.set_yscale("log")
        ax.set_ylim(error.min() / 100, 2 * min(error.max(), 1e4 * terms["median"].max()))
    ax.set_ylabel("error rate" if "net_variance" in terms else "squared error")
    ax.legend(frameon=False, fontsize="small")
    return ax


def draw_fits(
    x: Floats,
    fits: Floats,
    mean: Floats,
    truth: Floats,
    known: bool,
    setting: Mapping[str, Any],
    ax: "Axes | None",
) -> "Axes":
    """Draw some fits, (replicates, points), the average of all, and the truth or else the observations."""
    ax, order = axes(ax), np.argsort(x)
    lines = ax.plot(x[order], fits.T[order], color="C0", alpha=0.25, linewidth=0.8)
    lines[0].set_label("single fits")
    ax.plot(x[order], mean[order], color="C1", linewidth=2.5, label="average fit")
    ax.plot(x[order], truth[order], "k--" if known else "k.", label="truth" if known else "test rows")
    low, high = np.quantile(fits, [0.1, 0.9])  # a few wild fits must not set the scale
    low, high = min(low, truth.min()), max(high, truth.max())
    if high > low:
        ax.set_ylim(low - 0.3 * (high - low), high + 0.3 * (high - low))
    ax.set(xlabel="x", ylabel="y", title=literal(describe(setting)))
    ax.legend(frameon=False, fontsize="small")
    return ax


def draw_differences(
    names: list[Any],
    difference: Floats,
    spread: Floats,
    dominated: NDArray[np.bool_],
    best: int,
    ax: "Axes | None",
) -> "Axes":
    """Draw each method's paired difference from the best one, with a 95% interval."""
    ax, rows = axes(ax), np.arange(len(names))
    ax.axvline(0, color="0.5", linestyle=":", linewidth=1)
    ax.errorbar(difference, rows, xerr=_Z * spread, fmt="o", capsize=3)
    if dominated.any():
        ax.plot(
            difference[dominated],
            rows[dominated],
            "x",
            color="C3",
            markersize=11,
            label="a few replicates dominate",
        )
        ax.legend(frameon=False, fontsize="small")
    ax.set_yticks(rows, [literal(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_xlabel(literal(f"test error above that of {names[best]}, with a 95% interval"))
    return ax
