"""Fit and score any scikit-learn estimator or pipeline on rows of a table, by plain refits."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from fastreg.design.batch import Batch, RowBatch
from fastreg.design.data import Response, check_response
from fastreg.design.features import Features
from fastreg.design.folds import Splitting, split
from fastreg.design.limits import Floats, Indices
from fastreg.design.moments import Moments
from fastreg.design.partitions import is_lazy
from fastreg.progress import Progress
from fastreg.selection.protocol import SQUARED_SCORINGS
from fastreg.selection.rules import FoldErrors
from fastreg.selection.scoring import negated_score, scorer

Rows = tuple[Indices, Floats]  # rows, and their weights


@dataclass(frozen=True, eq=False)
class Table:
    """The caller's X and y as they came, for an estimator that does its own checks, and a batch to split."""

    X: Any
    y: Any
    batch: RowBatch

    @classmethod
    def read(cls, model: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Check all but X, which may hold whatever the estimator can take."""
        if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
            raise TypeError(f"model must be an estimator instance, such as fr.Lasso(), got {model!r}")
        if isinstance(X, Moments):
            raise ValueError(
                f"{type(model).__name__} needs the rows, and Moments don't hold them: pass X and y"
            )
        if is_lazy(X):
            raise ValueError(f"{type(model).__name__} needs the rows in memory: compute the Dask input first")
        X = X.tocsr() if sparse.issparse(X) else X
        n = X.shape[0] if hasattr(X, "shape") else len(X)
        response: Response = "classes" if is_classifier(model) else "numbers"
        return cls(
            X, y, RowBatch(check_response(np.zeros((n, 1)), Features(1), y, sample_weight, response, groups))
        )

    def fit(self, model: Any, rows: Rows) -> Any:
        """Fit a clone of ``model``. Weights and groups go to every step that takes them."""
        (indices, weights), data, model = rows, self.batch.data, clone(model)
        extras: dict[str, Any] = {}
        if data.weights is not None or (weights != 1).any():
            if not has_fit_parameter(_steps(model)[-1][1], "sample_weight"):
                raise TypeError(f"{type(_steps(model)[-1][1]).__name__} takes no sample_weight")
            extras["sample_weight"] = weights
        if data.groups is not None:
            extras["groups"] = data.groups[indices]
        pairs = ((prefix + name, step, name) for prefix, step in _steps(model) for name in extras)
        arguments = {key: extras[name] for key, step, name in pairs if has_fit_parameter(step, name)}
        return model.fit(_safe_indexing(self.X, indices), _safe_indexing(self.y, indices), **arguments)

    def losses(self, fitted: Any, indices: Indices, scoring: Any = None) -> Floats | None:
        """Give the loss on each row, or ``None`` where ``scoring`` names a scikit-learn scorer."""
        data = self.batch.data
        if data.classes is None:
            if scoring not in SQUARED_SCORINGS:
                return None
            predicted = np.asarray(fitted.predict(_safe_indexing(self.X, indices)), float)
            return np.square(predicted.reshape(len(indices), -1) - data.y[indices]).mean(axis=1)
        if scoring not in (None, "log_loss", "neg_log_loss", "error_rate"):
            return None
        X, labels = _safe_indexing(self.X, indices), data.classes[data.y[indices, 0].astype(np.int64)]
        if scoring == "error_rate" or (scoring is None and not hasattr(fitted, "predict_proba")):
            return (fitted.predict(X) != labels).astype(float)
        chances = (fitted.predict_proba(X) * (labels[:, None] == fitted.classes_)).sum(axis=1)
        return -np.log(np.maximum(chances, np.finfo(float).eps))

    def error(self, fitted: Any, rows: Rows, scoring: Any = None) -> tuple[float, float]:
        """Give the weighted mean error on some rows, and its standard error across them, or NaN."""
        indices, weights = rows
        losses = self.losses(fitted, indices, scoring)
        if losses is None:
            X, y = _safe_indexing(self.X, indices), _safe_indexing(self.y, indices)
            return negated_score(scorer(scoring), fitted, X, y, weights), np.nan
        each = FoldErrors(losses[None, None], weights[None])
        return each.mean.item(), each.standard_error.item()

    def cross_validate(
        self, models: list[Any], batch: Batch, splitting: Splitting, scoring: Any, n_jobs: int | None
    ) -> FoldErrors:
        """Refit every model in every fold of a batch of one task."""

        def validate(model: Any, train: Rows, held: Rows) -> tuple[float, float, float]:
            return *self.error(self.fit(model, train), held, scoring), held[1].sum()

        jobs = ((model, train, held) for train, held in fold_rows(batch, splitting) for model in models)
        errors, spreads, weights = np.reshape(run_refits(validate, jobs, n_jobs), (-1, len(models), 3)).T
        return FoldErrors(errors[None], weights[:1] if splitting.cv == "loo" else None, spreads[None, :, 0])


def fold_rows(batch: Batch, splitting: Splitting) -> Iterator[tuple[Rows, Rows]]:
    """Yield the training and validation rows of each fold."""
    for piece in split(batch, splitting):
        for task in range(piece.train.tasks):
            yield piece.train.rows(task), piece.held.rows(task)


def run_refits(
    function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]], n_jobs: int | None
) -> list[Any]:
    """Call ``function`` on each job through joblib, for which ``n_jobs=None`` is one job at a time."""
    results = []
    with Progress(None, "refits") as progress:
        for result in Parallel(n_jobs, return_as="generator")(delayed(function)(*job) for job in jobs):
            results.append(result)
            progress.advance()
    return results


def _steps(model: Any, prefix: str = "") -> list[tuple[str, Any]]:
    if not isinstance(model, Pipeline):
        return [(prefix, model)] if hasattr(model, "fit") else []
    return [found for name, step in model.steps for found in _steps(step, f"{prefix}{name}__")]
