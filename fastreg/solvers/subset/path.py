"""``SubsetPath``: a subset of each size, with what is proven of it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fastreg.design.limits import Floats, Indices
from fastreg.path import Model, Path

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class SubsetPath(Path):
    """The subset found for each size, the smallest first. See :class:`Path` for the rest.

    Attributes
    ----------
    subsets : ndarray of shape (models, p)
        Which columns are in each model. One that depends on the others has coefficient 0.
    lower_bounds : ndarray of shape (models,)
        No subset of the size has a smaller RSS. It equals ``rss`` where ``optimal`` is true.
    runners_up : Path or None
        With ``n_best``, the other subsets kept, by size and then by RSS. See :meth:`ranked`.
    """

    sizes: Indices = field(kw_only=True)
    optimal: NDArray[np.bool_] = field(kw_only=True)
    subsets: NDArray[np.bool_] = field(kw_only=True)
    lower_bounds: Floats = field(kw_only=True)
    runners_up: Path | None = field(default=None, kw_only=True)

    def ranked(self, size: int) -> list[Model]:
        """Give the ``n_best`` models of a size, the best first."""
        best, others = self.at(size=size), self.runners_up
        return (
            [best]
            if others is None
            else [best, *(others[i] for i in np.flatnonzero(others.sizes == size).tolist())]
        )

    def to_frame(self) -> "pd.DataFrame":
        """Give a row for each size: its fit, what is proven of it, and its coefficients."""
        frame = super().to_frame()
        if not self.optimal.all():
            frame.insert(frame.shape[1] - self.features.count - 1, "lower_bound", self.lower_bounds, True)
        return frame

    def plot_error(self, criterion: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the RSS of each size, with runners-up and lower bounds, or a criterion. Return the axes."""
        from fastreg.plot.subsets import draw_criterion, draw_rss

        if criterion is not None:
            return draw_criterion(self.sizes, self.criterion(criterion), self.optimal, criterion, ax)
        others = None if self.runners_up is None else (self.runners_up.sizes, self.runners_up.rss)
        return draw_rss(self.sizes, self.rss, self.optimal, self.lower_bounds, others, ax)

    def plot_subsets(self, ax: "Axes | None" = None) -> "Axes":
        """Draw which columns are in at each size, and return the axes."""
        from fastreg.plot.subsets import draw_subsets

        return draw_subsets(
            self.sizes, np.where(self.coefs < 0, -1, 1) * self.subsets, self.feature_names, ax
        )

    def __repr__(self) -> str:
        proof = "all proven best"
        if not self.optimal.all():
            proven, others = _runs(self.sizes[self.optimal]), _runs(self.sizes[~self.optimal])
            proof = f"proven best: {proven}; not proven: {others}"
        return (
            f"SubsetPath({self.method}, sizes {_runs(self.sizes)}, {self.features.count} features, {proof})"
        )


def _runs(sizes: Indices) -> str:
    """Write ascending integers as runs, such as "0-3, 7"."""
    runs = np.split(sizes, np.flatnonzero(np.diff(sizes) > 1) + 1) if len(sizes) else []
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs) or "none"
