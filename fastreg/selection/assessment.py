"""The results of ``assess``: one procedure's error on the outer folds, and a comparison of several."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from fastreg.design.limits import Floats, Indices
from fastreg.display import Result, table
from fastreg.selection.rules import FoldErrors
from fastreg.selection.supports import Mask

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Outcome:
    """What one outer fold gave. Arrays but ``support`` have an entry for each held-out row."""

    error: float
    rows: Indices
    weights: Floats
    losses: Floats | None = None  # where the error is their weighted mean
    predictions: NDArray[Any] | None = None
    probabilities: Floats | None = None
    params: dict[str, Any] = field(default_factory=dict)
    support: Mask | None = None


@dataclass(frozen=True, eq=False)
class Layout:
    """How the outer folds are averaged."""

    n: int
    repeats: int  # the folds form so many equal runs, which reuse the rows
    weighted: bool  # folds count by their weight, as in leave-one-out

    def summarise(
        self, outcomes: list[Outcome], baseline: list[Outcome] | None = None
    ) -> tuple[float, float]:
        """Give the mean error, or its paired difference from a baseline's, and the standard error.

        Repeats add no rows, so the standard error is that of one repeat: their root mean square.
        """
        errors = np.array([fold.error for fold in outcomes])
        errors = errors - [fold.error for fold in baseline] if baseline else errors
        weights = np.array([[fold.weights.sum() for fold in outcomes]]) if self.weighted else None
        folds = FoldErrors(errors.reshape(1, self.repeats, -1), weights)
        spread = folds.standard_error
        if len(outcomes) == self.repeats:
            spread = np.array(
                [_row_spread(own, baseline[j] if baseline else None) for j, own in enumerate(outcomes)]
            )
        return float(folds.mean.mean()), float(np.sqrt(np.mean(spread**2)))

    def gather(self, outcomes: list[Outcome], name: str) -> Any:
        """Put the folds' predictions in row order. A repeat, or a fold that reuses rows, starts a layer."""
        parts = [getattr(fold, name) for fold in outcomes]
        if any(part is None for part in parts):
            return None
        seen, layer, layers = np.zeros(self.n, bool), -1, []
        for index, fold in enumerate(outcomes):
            if index % (len(outcomes) // self.repeats) == 0 or seen[fold.rows].any():
                seen[:], layer = False, layer + 1
            seen[fold.rows] = True
            layers.append(layer)
        shape, dtype = (
            (layer + 1, self.n, *parts[0].shape[1:]),
            np.result_type(*{part.dtype for part in parts}),
        )
        complete = sum(map(len, parts)) == shape[0] * self.n
        out = np.empty(shape, dtype) if complete else np.full(shape, np.nan if dtype.kind == "f" else None)
        for layer, fold, part in zip(layers, outcomes, parts):
            out[layer][fold.rows] = part
        return out[0] if len(out) == 1 else out


def _row_spread(fold: Outcome, baseline: Outcome | None) -> float:
    """Give a single holdout's standard error, across its rows."""
    subtracted = 0.0 if baseline is None else baseline.losses
    if fold.losses is None or subtracted is None:
        return np.nan
    return FoldErrors((fold.losses - subtracted)[None, None], fold.weights[None]).standard_error.item()


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Result):
    """The error of a whole procedure on rows that neither its fit nor its tuning saw.

    Attributes
    ----------
    mean_error, std_error : float
        The mean of the outer folds' errors, and its standard error. Repeats steady the mean, and don't
        shrink the standard error. With one holdout split, the standard error is across its rows.
    fold_errors : ndarray of shape (folds,)
        Repeat after repeat.
    predictions : ndarray of shape (n,), or (repeats, n) with repeats
        Each row's out-of-fold prediction, with a further axis for several targets. A row that was never held
        out, or has weight 0, gets NaN (``None`` among labels). ``None`` for Moments.
    probabilities : ndarray of shape (n, classes) or (repeats, n, classes), or None
        A classifier's out-of-fold probabilities, with the classes in sorted order.
    params : list of dict
        What the tuning chose in each outer fold. A subset search adds whether it was proven ``optimal``.
    supports : ndarray of shape (folds, columns), or None
        Whether each outer fold's model uses each column of X.
    feature_names : list of str
    """

    method: str
    mean_error: float
    std_error: float
    fold_errors: Floats
    predictions: NDArray[Any] | None
    probabilities: Floats | None
    params: list[dict[str, Any]]
    supports: Mask | None
    feature_names: list[str]

    @classmethod
    def from_outcomes(cls, method: str, outcomes: list[Outcome], layout: Layout, names: list[str]) -> Self:
        """Join the outer folds of one model."""
        masks = [fold.support for fold in outcomes]
        return cls(
            method,
            *layout.summarise(outcomes),
            np.array([fold.error for fold in outcomes]),
            layout.gather(outcomes, "predictions"),
            layout.gather(outcomes, "probabilities"),
            [fold.params for fold in outcomes],
            None if any(mask is None for mask in masks) else np.array(masks),
            names,
        )

    def to_frame(self) -> "pd.DataFrame":
        """Give a row for each outer fold: its error, what it chose, and how many columns its model uses."""
        frame = table(self.params)
        frame.insert(0, "error", self.fold_errors, allow_duplicates=True)
        if self.supports is not None:
            frame["features"] = self.supports.sum(axis=1)
        return frame.rename_axis("fold")

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the folds' errors and their mean, and return the axes."""
        from fastreg.plot.assessment import draw_errors

        return draw_errors([self.method], self.fold_errors[None], [self.mean_error], [self.std_error], ax)

    def __repr__(self) -> str:
        error = f"error {self.mean_error:.4g} ± {self.std_error:.2g}"
        return f"Assessment({self.method}: {error} in {len(self.fold_errors)} outer folds)"


@dataclass(frozen=True, eq=False, repr=False)
class PairedAssessment(Result):
    """Several procedures on the same outer folds. ``result[name]`` is one model's ``Assessment``.

    Attributes
    ----------
    names : list of str
    best : str
        The model with the least mean error.
    mean_error, std_error : ndarray of shape (models,)
    fold_errors : ndarray of shape (models, folds)
    difference, difference_std_error : ndarray of shape (models, models)
        The row's mean error less the column's, and the standard error of that from the folds' differences.
    """

    assessments: dict[str, Assessment]
    difference: Floats
    difference_std_error: Floats

    names = property(lambda self: list(self.assessments))
    best = property(lambda self: self.names[np.nanargmin(self.mean_error)])
    mean_error = property(lambda self: self._stack("mean_error"))
    std_error = property(lambda self: self._stack("std_error"))
    fold_errors = property(lambda self: self._stack("fold_errors"))

    def _stack(self, name: str) -> Floats:
        return np.array([getattr(own, name) for own in self.assessments.values()])

    def __getitem__(self, name: str) -> Assessment:
        return self.assessments[name]

    def to_frame(self) -> "pd.DataFrame":
        """Give a row for each model: its error, and its paired difference from the best."""
        best = self.names.index(self.best)
        columns = {name: getattr(self, name) for name in ("mean_error", "std_error")}
        columns |= {name: getattr(self, name)[:, best] for name in ("difference", "difference_std_error")}
        return table(columns, self.names)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each model's errors, with a line along each fold, and return the axes."""
        from fastreg.plot.assessment import draw_errors

        return draw_errors(self.names, self.fold_errors, self.mean_error, self.std_error, ax)

    def __repr__(self) -> str:
        errors = ", ".join(f"{name} {error:.4g}" for name, error in zip(self.names, self.mean_error))
        return f"PairedAssessment({errors}; best: {self.best})"
