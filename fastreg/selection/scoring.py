"""Measure the error of fitted models on rows of a batch. Lower is always better."""

from typing import Any

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.features import Features
from fastreg.design.limits import Floats
from fastreg.fits import Fits, squared_error
from fastreg.selection.protocol import PathMethod
from fastreg.selection.rules import FoldErrors


class Scoring:
    """The error that ``scoring`` names: one of the model's own losses, or a scikit-learn scorer negated."""

    def __init__(self, model: PathMethod, scoring: Any = None) -> None:
        self.model = model
        self.loss = model._losses.get(scoring) if scoring is None or isinstance(scoring, str) else None
        self.scorer = None if self.loss else scorer(scoring)

    def errors(self, fits: Fits, rows: Batch, trained: Batch | None = None) -> Floats:
        """Give each model's error on the matching task of ``rows``, (tasks, models)."""
        if self.loss:
            return fits.errors(rows, self.loss, trained)
        data, errors = rows.require_rows("a scikit-learn scorer"), np.empty_like(fits.df)
        for task in range(rows.tasks):
            (indices, weights), own = rows.rows(task), fits.task(task)
            X, y = data.raw[indices], data.y[indices, 0] if data.flat_y else data.y[indices]
            y = y if data.classes is None else data.classes[y.astype(np.int64)]
            for index in range(errors.shape[1]):
                model = self.model._with({})
                model._adopt(own.take(np.array([index])), Features(rows.p), rows)
                errors[task, index] = negated_score(self.scorer, model, X, y, weights)
        return errors

    def train_errors(self, fits: Fits, rows: Batch) -> Floats:
        """Give ``errors`` on the rows that the models were fitted on."""
        if self.loss is squared_error and "rss" in fits.details:
            return fits.details["rss"] / (rows.response.weight[:, None] * rows.targets)
        return self.errors(fits, rows)

    def spread(self, fits: Fits, rows: Batch) -> Floats | None:
        """Give the standard error of ``errors`` across rows, where the error is a mean over rows."""
        if self.loss is None or rows.data is None:
            return None
        losses = ((fits.losses(rows, task, self.loss).T, rows.rows(task)[1]) for task in range(rows.tasks))
        return np.vstack([FoldErrors(own[None], weights[None]).standard_error for own, weights in losses])


def scorer(scoring: Any) -> Any:
    """Give the scikit-learn scorer that ``scoring`` names, or is."""
    from sklearn.metrics import get_scorer

    if not (isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be None, a name or a scorer, got {scoring!r}")
    return get_scorer(scoring)


def negated_score(score: Any, model: Any, X: Any, y: Any, weights: Floats) -> float:
    """Turn a scorer's value into an error. Weights are passed only where they differ."""
    return -float(score(model, X, y, **({"sample_weight": weights} if np.ptp(weights) else {})))
