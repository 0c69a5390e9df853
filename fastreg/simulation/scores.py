"""Predictions and errors of the linear models of many small tasks, without a loop over the tasks."""

from typing import Any

import numpy as np

from fastreg.design.batch import Batch, RowBatch
from fastreg.design.limits import Floats
from fastreg.estimators.classifier import error_rate
from fastreg.fits import Fits, squared_error

_BATCHED_SCORES = 2**14  # scores of one task, beyond which a loop over the tasks costs nothing


def all_scores(fits: Fits, X: Any) -> Floats:
    """Score the same rows with every model of every task, (tasks, models, rows, outputs)."""
    X, (tasks, models, outputs, width) = columns_of(fits, X), fits.coefs.shape
    scores = np.asarray(fits.coefs.reshape(tasks * models * outputs, width) @ X.T)
    return (scores.reshape(tasks, models, outputs, -1) + fits.intercepts[..., None]).mT


def columns_of(fits: Fits, X: Any) -> Any:
    """Give the columns that the coefficients weigh."""
    X = X if fits.basis is None else fits.basis(X)
    return X if fits.columns is None else X[:, fits.columns]


def mean_losses(fits: Fits, batch: Batch) -> Floats:
    """Give each model's squared error, or error rate, on the matching task of ``batch``, (tasks, models)."""
    data, (tasks, models, outputs, width) = batch.data, fits.coefs.shape
    if data is None:
        return fits.errors(batch)
    assert isinstance(batch, RowBatch)
    n, loss = len(data.y) // batch.slabs, squared_error if data.classes is None else error_rate
    from_moments = data.classes is None and fits.basis is None and batch.has_moments and n > 2 * width + 16
    if from_moments or n * models * outputs > _BATCHED_SCORES:
        return fits.errors(batch, loss)
    if batch.slabs == 1:
        scores = all_scores(fits, data.raw)
    else:
        X = columns_of(fits, data.raw).reshape(tasks, n, width)
        scores = fits.coefs.reshape(tasks, models * outputs, width) @ X.mT
        scores = (scores.reshape(tasks, models, outputs, n) + fits.intercepts[..., None]).mT
    y = data.y.reshape(batch.slabs, 1, n)
    losses = np.square(scores[..., 0] - y) if data.classes is None else error_rate(scores, y)
    weights = np.zeros((tasks, n))
    weights[np.repeat(np.arange(tasks), batch.counts), batch.sets.rows % n] = batch.sets.weights
    return (losses @ weights[:, :, None])[..., 0] / weights.sum(axis=1, keepdims=True)
