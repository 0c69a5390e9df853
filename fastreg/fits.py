"""``Fits``: what a solver returns, several linear models for each task of a batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastreg.design.batch import Batch
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.products import matmul
from fastreg.kernels.linalg import EPS

Loss = Callable[
    [Floats, Floats], Floats
]  # scores (rows, models, outputs), y (rows, targets) -> (rows, models)

_CANCELLED = 1e-6  # an error this far below the terms that it is made of is recomputed from the rows
_BLOCK_SIZE = 2**22  # entries of X, or of the scores, held at a time


def squared_error(scores: Floats, y: Floats) -> Floats:
    """Give the squared error of each row and model, averaged over the targets."""
    residuals = scores - y[:, None]
    if y.shape[1] == 1:
        return np.square(residuals[..., 0])
    return np.einsum("imt,imt->im", residuals, residuals) / y.shape[1]


@dataclass(frozen=True, eq=False)
class Fits:
    """Linear models in the caller's units. An output is a target, or a class's score."""

    coefs: Floats  # (tasks, models, outputs, len(columns))
    intercepts: Floats  # (tasks, models, outputs)
    df: Floats  # (tasks, models), the degrees of freedom without the intercept's
    details: dict[str, NDArray[Any]] = field(
        default_factory=dict
    )  # each (tasks, models, ...): "alpha", "gap"
    columns: Indices | None = None  # the ascending columns that any model uses; None is all
    basis: Callable[[Any], Floats] | None = None  # maps rows of X to the columns that `coefs` weigh

    def take(self, models: Indices) -> "Fits":
        """Keep some models: the same for all tasks, (kept,), or each task's own, (tasks, kept)."""
        return self._map(lambda array: array[np.arange(len(array))[:, None], models])

    def task(self, task: int) -> "Fits":
        """Keep one task."""
        return self._map(lambda array: array[task : task + 1])

    def _map(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> "Fits":
        coefs, intercepts, df = map(function, (self.coefs, self.intercepts, self.df))
        details = {name: function(values) for name, values in self.details.items()}
        return replace(self, coefs=coefs, intercepts=intercepts, df=df, details=details)

    def dense(self, p: int) -> Floats:
        """Give the coefficients of all p columns, (tasks, models, outputs, p)."""
        return self.coefs if self.columns is None else _spread(self.coefs, self.columns, p)

    def predict(self, X: Any, task: int = 0) -> Floats:
        """Score checked rows with one task's models, (rows, models, outputs)."""
        X = X if self.basis is None else self.basis(X)
        X = X if self.columns is None else X[:, self.columns]
        intercepts = self.intercepts[task]
        scores = matmul(X, self.coefs[task].reshape(intercepts.size, X.shape[1]).T)
        scores += intercepts.ravel()
        return scores.reshape(-1, *intercepts.shape)

    def errors(self, rows: Batch, loss: Loss = squared_error, trained: Batch | None = None) -> Floats:
        """Give each model's weighted mean loss on the matching task of ``rows``, (tasks, models).

        ``trained``, the batch that the models were fitted on, saves digits where columns are far from zero.
        """
        errors, redo = np.empty(self.df.shape), np.ones(rows.tasks, bool)
        if loss is squared_error and self.basis is None and rows.has_moments:
            if rows.data is None or self.coefs.shape[-1] <= 4 * rows.counts.max() + 32:
                errors, redo = self._moment_errors(rows, trained)
                if rows.data is None:
                    return errors
        for task in np.flatnonzero(redo).tolist():
            weights = rows.rows(task)[1]
            errors[task] = np.dot(weights, self.losses(rows, task, loss)) / weights.sum()
        return errors

    def losses(self, rows: Batch, task: int, loss: Loss = squared_error) -> Floats:
        """Give the loss on each row of one task, (rows, models)."""
        data, (indices, _) = rows.require_rows("this error measure"), rows.rows(task)
        fits, X = self, data.raw
        if (
            self.columns is not None
            and self.basis is None
            and (data.sparse or len(self.columns) < rows.p // 4)
        ):
            fits, X = replace(self, columns=None), data.X[:, self.columns] if data.sparse else None
        width = 0 if data.sparse else rows.p if X is not None else self.coefs.shape[-1]
        step = _BLOCK_SIZE // max(width, self.intercepts[0].size) + 1
        blocks = []
        for start in range(0, len(indices), step):
            block = indices[start : start + step]
            if X is None:
                values = data.raw[block[:, None], self.columns]
            else:
                values = X[block[0] : block[-1] + 1] if block[-1] - block[0] == len(block) - 1 else X[block]
            blocks.append(loss(fits.predict(values, task), data.y[block]))
        return blocks[0] if len(blocks) == 1 else np.vstack(blocks)

    def _moment_errors(self, rows: Batch, trained: Batch | None) -> tuple[Floats, NDArray[np.bool_]]:
        """Give the squared errors as quadratic forms in the moments, and the tasks where they cancel."""
        weight, origin, offset, cross = rows.moments
        p, (tasks, models, outputs, used) = rows.p, self.coefs.shape
        columns = slice(p) if self.columns is None else self.columns
        means, squares = origin + offset, np.diagonal(cross, axis1=1, axis2=2)
        flat = self.coefs.reshape(tasks, models * outputs, used)
        fitted = np.einsum("tmj,tmj->tm", matmul(flat, cross[:, columns][:, :, columns]), flat)
        intercepts = self.intercepts
        if trained is not None and trained.has_moments:
            # An intercept of 1e9 is rounded by 1e-7. About the training means it is 0, if it was fitted.
            home = trained.moments
            centre, means = home.origin + home.offset, (origin - home.origin) + (offset - home.offset)
            x, y = centre[:, columns, None], centre[:, None, p:]
            intercepts = intercepts + (flat @ x).reshape(intercepts.shape) - y
            rounding = 16 * EPS * ((abs(flat) @ abs(x)).reshape(intercepts.shape) + abs(y))
            intercepts[abs(intercepts) <= rounding] = 0.0
        sides = np.concatenate([means[:, columns, None], cross[:, columns, p:]], axis=2)
        products = (flat @ sides).reshape(tasks, models, outputs, -1)
        bias = means[:, None, p:] - intercepts - products[..., 0]
        covered = np.diagonal(products[..., 1:], axis1=2, axis2=3)
        spread = squares[:, None, p:] - 2 * covered + fitted.reshape(bias.shape)
        errors = np.maximum(spread, 0) / weight[:, None, None] + bias**2
        terms = ((flat * flat) @ squares[:, columns, None]).reshape(bias.shape) + squares[:, None, p:]
        return errors.mean(axis=2), (errors * weight[:, None, None] < _CANCELLED * terms).any(axis=(1, 2))


def concatenate(parts: Sequence[Fits], p: int, axis: int = 1) -> Fits:
    """Join the tasks (``axis`` 0) or the models (1) of several fits. Details that all hold are kept."""
    if len(parts) == 1:
        return parts[0]
    if any(part.basis != parts[0].basis for part in parts):
        raise ValueError("these models are fitted in different bases, so they can't share a grid")
    columns = None
    if any(part.columns is None for part in parts):
        coefs = [part.dense(p) for part in parts]
    else:
        used = [part.columns for part in parts if part.columns is not None]
        columns = np.unique(np.concatenate(used))
        coefs = [
            _spread(part.coefs, columns.searchsorted(own), len(columns)) for part, own in zip(parts, used)
        ]
    names = [name for name in parts[0].details if all(name in part.details for part in parts)]
    return Fits(
        np.concatenate(coefs, axis),
        np.concatenate([part.intercepts for part in parts], axis),
        np.concatenate([part.df for part in parts], axis),
        {name: np.concatenate([part.details[name] for part in parts], axis) for name in names},
        columns,
        parts[0].basis,
    )


def _spread(coefs: Floats, columns: Indices, width: int) -> Floats:
    reserve(np.prod(coefs.shape[:-1], dtype=float) * width, "holding every model's coefficients")
    out = np.zeros((*coefs.shape[:-1], width))
    out[..., columns] = coefs
    return out
