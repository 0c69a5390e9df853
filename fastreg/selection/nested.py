"""``assess``: nested cross-validation of a whole procedure, its tuning included."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from fastreg.design.batch import Batch, as_matrix
from fastreg.design.features import Features
from fastreg.design.folds import Split, Splitting, check_splitting, split
from fastreg.design.limits import Floats
from fastreg.fits import Fits
from fastreg.kernels.columns import score_by_owner
from fastreg.kernels.runtime.threads import use_threads
from fastreg.progress import Progress
from fastreg.selection.assessment import Assessment, Layout, Outcome, PairedAssessment
from fastreg.selection.procedures import fit_procedure, share_inner_folds
from fastreg.selection.protocol import PathMethod
from fastreg.selection.refits import Rows, Table, run_refits
from fastreg.selection.scoring import Scoring
from fastreg.selection.supports import column_labels, final_step, fitted_support, supports

_TUNED = ("alpha_", "l1_ratio_", "C_", "size_")


def assess(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    cv: Any = None,
    scoring: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    n_repeats: int = 1,
    shuffle: bool = True,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Any:
    """Estimate a procedure's error on new rows by running all of it, tuning included, in each outer fold.

    Parameters
    ----------
    model : estimator, or a dict or list of estimators
        Any scikit-learn estimator, pipeline or search. Several are compared on the same folds.
    X : array, sparse matrix or frame of shape (n, p), or Moments with folds
    y : array of shape (n,)
    cv : int, float, "loo", splitter or list of (training rows, validation rows)
        The outer folds, as in :func:`tune`: 10 by default. The inner folds are the model's own.
    scoring : str or scorer, optional
        By default squared error, or log loss for a classifier. A scikit-learn scorer is negated.
    sample_weight, groups : array of shape (n,), optional
        Both reach the inner folds too. Rows of one group are never split.
    n_repeats : int
        Repeat the outer folds so many times with other shuffles.
    shuffle : bool
    random_state : int, Generator or None
    n_jobs : int, optional
        Threads, by default the model's. Plain refits go through joblib, by default one at a time.

    Returns
    -------
    Assessment, or PairedAssessment for several models

    Notes
    -----
    The result is that of a loop that fits the model to each outer training set, with one exception. On tall
    data (at least 10,000 rows, and as many for each column as outer times inner folds), shuffled inner
    folds are dealt within each outer fold, so that one pass over the rows serves every fit.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> found = fr.assess(fr.LassoCV(), X, y)
    >>> found.fold_errors.shape, found.predictions.shape, list(found.params[0])
    ((10,), (442,), ['alpha'])
    >>> fr.assess({"tuned": fr.LassoCV(), "too strong": fr.Lasso(alpha=2)}, X, y).best
    'tuned'
    """
    models = _named(model)
    runners = [
        (_Paths if isinstance(own, PathMethod) else _Refits)(
            own, X, y, sample_weight, groups, scoring, n_jobs
        )
        for own in models.values()
    ]
    _require_comparable(list(models.values()), scoring)
    batch = runners[0].batch
    splitting = check_splitting(
        batch, cv, default=10, shuffle=shuffle, random_state=random_state, n_repeats=n_repeats
    )
    outcomes: list[list[Outcome]] = [[] for _ in runners]
    with Progress(None, "outer folds") as progress:
        for piece in split(batch, splitting):
            for runner, own in zip(runners, outcomes):
                own += runner.run(piece, splitting)
            progress.advance(piece.train.tasks)
    n = 0 if batch.data is None else len(batch.data.y)
    layout = Layout(n, max(splitting.n_repeats, getattr(cv, "n_repeats", 1)), splitting.cv == "loo")
    found = {
        name: Assessment.from_outcomes(name, own, layout, runner.labels)
        for name, own, runner in zip(models, outcomes, runners)
    }
    if not isinstance(model, Mapping | list | tuple):
        return found.popitem()[1]
    pairs = np.array([[layout.summarise(own, other) for other in outcomes] for own in outcomes])
    return PairedAssessment(found, pairs[..., 0], pairs[..., 1])


def _named(model: Any) -> dict[str, Any]:
    if isinstance(model, Mapping):
        models = {str(name): own for name, own in model.items()}
    else:
        listed = model if isinstance(model, list | tuple) else [model]
        kinds = [type(own).__name__ for own in listed]
        names = [f"{kind} {j + 1}" if kinds.count(kind) > 1 else kind for j, kind in enumerate(kinds)]
        models = dict(zip(names, listed))
    if not models:
        raise ValueError("model is empty: give an estimator, or several")
    return models


def _require_comparable(models: list[Any], scoring: Any) -> None:
    if len({is_classifier(model) for model in models}) > 1:
        raise ValueError("model mixes classifiers and regressors, whose errors can't be compared")
    if scoring is None and len({hasattr(model, "predict_proba") for model in models}) > 1:
        raise ValueError("only some of these classifiers have a log loss: pass scoring='error_rate'")


class _Paths:
    """Runs one of fastreg's estimators, with the outer training sets as the tasks of a batch."""

    def __init__(
        self, model: Any, X: Any, y: Any, weights: Any, groups: Any, scoring: Any, n_jobs: int | None
    ) -> None:
        self.model, self.measure = model, Scoring(model, scoring)
        self.n_jobs = model.n_jobs if n_jobs is None else n_jobs
        with use_threads(self.n_jobs):
            self.batch: Batch = model._read(X, y, weights, groups)

    @property
    def labels(self) -> list[str]:
        """The names of X's columns. Before the split, a Dask frame's would cost a pass of their own."""
        return self.batch.features.column_labels

    def run(self, piece: Split, splitting: Splitting) -> list[Outcome]:
        """Run the outer folds of ``piece``, which may have been cut from another model's encoding of X."""
        data = self.batch.data
        with use_threads(self.n_jobs):
            if data is None:
                if piece.held is not self.batch.folds:
                    [piece] = split(self.batch, splitting)
            elif piece.train.data is not data:
                piece = Split(piece.train.with_data(data), piece.held.with_data(data))
            fits, params = fit_procedure(self.model, piece.train, share_inner_folds(self.model, piece.train))
            masks = supports(fits, self.batch.features)
            return [
                replace(outcome, params=params[task], support=None if masks is None else masks[task])
                for task, outcome in enumerate(self._validate(fits, piece.held))
            ]

    def _validate(self, fits: Fits, held: Batch) -> Iterator[Outcome]:
        data, loss = held.data, self.measure.loss
        errors: Any = None if data and loss else self.measure.errors(fits, held)[:, 0]
        if data is None:
            yield from (Outcome(error, np.empty(0, np.int64), np.empty(0)) for error in errors)
            return
        for task, scores in enumerate(_held_scores(fits, held, data.raw)):
            rows, weights = held.rows(task)
            losses = loss(scores[:, None], data.y.take(rows, axis=0))[:, 0] if loss else None
            error = errors[task] if losses is None else np.average(losses, weights=weights)
            if data.classes is None:
                yield Outcome(error, rows, weights, losses, scores[:, 0] if scores.shape[1] == 1 else scores)
                continue
            model, X = self.model._with({}), data.raw[rows]
            model._adopt(fits.task(task), Features(held.p), held)
            probabilities = model.predict_proba(X) if hasattr(model, "predict_proba") else None
            yield Outcome(error, rows, weights, losses, model.predict(X), probabilities)


def _held_scores(fits: Fits, held: Batch, X: Any) -> Iterator[Floats]:
    """Yield each fold's scores on its own rows, (rows, outputs)."""
    rows, n = [held.rows(task)[0] for task in range(held.tasks)], X.shape[0]
    if isinstance(X, np.ndarray) and X.dtype == np.float64 and fits.basis is None and fits.columns is None:
        owners = np.full(n, -1)
        for task, own in enumerate(rows):
            owners[own] = task
        # One pass in the order of memory serves, unless the rows are few or lie in several folds.
        if n / 2 < np.count_nonzero(owners >= 0) == held.counts.sum():
            scores = np.empty((n, fits.coefs.shape[2]))
            score_by_owner(
                as_matrix(X), owners, fits.coefs[:, 0].copy(), fits.intercepts[:, 0].copy(), scores
            )
            return (scores.take(own, axis=0) for own in rows)
    return (fits.predict(X[own], task)[:, 0] for task, own in enumerate(rows))


class _Refits:
    """Runs any other estimator, with a clone for each outer fold."""

    def __init__(
        self, model: Any, X: Any, y: Any, weights: Any, groups: Any, scoring: Any, n_jobs: int | None
    ) -> None:
        self.model, self.scoring, self.n_jobs = model, scoring, n_jobs
        self.table = Table.read(model, X, y, weights, groups)
        self.batch: Batch = self.table.batch
        self.labels = column_labels(X)

    def run(self, piece: Split, splitting: Splitting) -> list[Outcome]:
        """Run the outer folds of ``piece``."""
        jobs = ((piece.train.rows(task), piece.held.rows(task)) for task in range(piece.train.tasks))
        return run_refits(self._fold, jobs, self.n_jobs)

    def _fold(self, train: Rows, held: Rows) -> Outcome:
        table, (rows, weights), classes = self.table, held, self.table.batch.data.classes
        fitted, X = table.fit(self.model, train), _safe_indexing(table.X, rows)
        losses, probabilities = table.losses(fitted, rows, self.scoring), None
        if losses is None:
            error = table.error(fitted, held, self.scoring)[0]
        else:
            error = np.average(losses, weights=weights)
        predictions = np.asarray(fitted.predict(X), float if classes is None else None)
        predictions = predictions[:, 0] if predictions.shape[1:] == (1,) else predictions
        if classes is not None and hasattr(fitted, "predict_proba"):
            probabilities = fitted.predict_proba(X) @ (fitted.classes_[:, None] == classes)
        last = final_step(fitted)[0]
        params = {name[:-1]: getattr(last, name) for name in _TUNED if hasattr(last, name)}
        params |= getattr(fitted, "best_params_", {})
        support = fitted_support(fitted, self.labels)
        return Outcome(error, rows, weights, losses, predictions, probabilities, params, support)
