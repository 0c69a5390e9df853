"""Fit a model, at every point of its grid, to each training set of a block."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils.validation import has_fit_parameter

from fastreg.design.batch import Batch, MomentBatch, RowBatch
from fastreg.design.features import Features
from fastreg.design.folds import deal
from fastreg.design.limits import Floats, Indices
from fastreg.design.rows import RowSets, empty_stack
from fastreg.estimators.base import SelfTuning
from fastreg.estimators.classifier import error_rate
from fastreg.estimators.polynomial import PolynomialRegression
from fastreg.fits import Fits, concatenate, squared_error
from fastreg.progress import Progress
from fastreg.scenarios.base import Scenario, TestSet
from fastreg.scenarios.samples import MomentSample, RowSample, Sample, Summary, take_rows
from fastreg.scenarios.streams import Streams, Use
from fastreg.selection.grid import Candidates, check_grid, grid_points
from fastreg.selection.protocol import PathMethod

_BATCHED_SCORES = 2**14  # scores of one task, beyond which a loop over the tasks costs nothing
_PATH_LENGTH = 100  # models that a self-tuning method is taken to fit in each fold


@dataclass(frozen=True, eq=False)
class Outcome:
    """What the fits of a block give: linear models, or else their predictions at the test points."""

    measures: dict[str, Floats]  # each (replicates, models)
    fits: Fits | None = None
    predictions: NDArray[Any] | None = None  # (replicates, models, points): numbers, or indices of classes


class Method(ABC):
    """A model and its grid, on the scenario as that model sees it.

    With ``validated``, each replicate keeps the one grid point that does best on a second sample.
    With ``supports``, the non-zero coefficients are counted.
    """

    scenario: Scenario
    params: list[dict[str, Any]]
    batched: bool  # whether a block is fitted at once, by kernels that release the interpreter's lock

    def __init__(self, validated: bool, supports: bool) -> None:
        self.validated, self.supports = validated, supports

    @abstractmethod
    def fit(
        self, sample: Sample, validation: Sample | None, streams: Streams, summary: Summary | None
    ) -> Outcome:
        """Fit a block. The first call is for one replicate, and fixes ``params``."""

    @abstractmethod
    def summary(self) -> Summary | None:
        """Say what moments the model can work from, if any."""

    @abstractmethod
    def test_set(self, first: Outcome) -> TestSet:
        """Give the points to judge fits at."""

    @abstractmethod
    def footprint(self, n: int, first: Outcome) -> int:
        """Estimate the floats that fitting one replicate takes."""

    def _support(self, coefs: Floats) -> dict[str, Floats]:
        """Compare the non-zero entries of ``coefs``, (replicates, models, outputs, p), with the truth's."""
        used, truth = (coefs != 0).any(axis=2), self.scenario._true_coef()
        size = used.sum(axis=2, dtype=np.float64)
        if truth is None:
            return {"size": size}
        found, wanted = used[..., truth != 0].sum(axis=2, dtype=np.float64), np.count_nonzero(truth)
        exact = ((found == wanted) & (size == wanted)).astype(np.float64)
        return {
            "size": size,
            "true_positives": found,
            "false_positives": size - found,
            "exact_support": exact,
        }


def as_method(
    model: Any, grid: Any, scenario: Scenario, validated: bool = False, supports: bool = False
) -> Method:
    """Take the fast route for fastreg's own estimators, unless a subclass fits or predicts in its own way."""
    if isinstance(model, type) or not all(hasattr(model, name) for name in ("fit", "predict", "get_params")):
        raise TypeError(f"model must be an estimator instance, such as fr.Ridge(), got {model!r}")
    own = all(getattr(model, name).__module__.startswith("fastreg.") for name in ("fit", "predict"))
    route = Paths if isinstance(model, PathMethod) and own else Refits
    return route(model, {} if grid is None else grid, scenario, validated, supports)


class Paths(Method):
    """The fast route: one solver call fits every grid point to every replicate of a block."""

    batched = True

    def __init__(self, model: Any, grid: Any, scenario: Scenario, validated: bool, supports: bool) -> None:
        super().__init__(validated, supports)
        self.model: PathMethod = model._with({})
        self.grid = check_grid(model, grid, model._path_parameters)
        self.scenario = scenario._bind(model._response == "classes", model._coding())
        self.candidates: Candidates | None = None

    def fit(
        self, sample: Sample, validation: Sample | None, streams: Streams, summary: Summary | None
    ) -> Outcome:
        batch = sample.batch(summary)
        if self.candidates is None:
            self.candidates = Candidates(self.model, self.grid, batch)
            self.params = self.candidates.params()
        if isinstance(sample, MomentSample) and summary in sample.bases:
            [block] = self.candidates.blocks
            assert isinstance(block.model, PolynomialRegression)
            fits = block.model._solve_expanded(batch, block.values, sample.bases[summary])
        elif validation is None:
            fits = _solve(self.candidates, batch)
        else:  # automatic values follow each training set, as they would in practice
            fits = Candidates(self.model, self.grid, batch).solve(batch)
            fits = fits.take(_best(mean_losses(fits, validation.batch(summary))))
        if "rss" in fits.details:
            measures = {"train_error": fits.details["rss"] / _total_weights(batch)[:, None]}
        else:
            measures = {"train_error": mean_losses(fits, batch)}
        if "optimal" in fits.details:
            measures["optimal"] = fits.details["optimal"].astype(np.float64)
        if self.supports and fits.basis is None:
            measures |= self._support(fits.dense(batch.p))
        return Outcome(measures, fits=fits)

    def summary(self) -> Summary | None:
        fixed = {
            name: values for name, values in self.grid.items() if name not in self.model._path_parameters
        }
        if isinstance(self.model, PolynomialRegression):
            degrees = self.grid.get("degree", [self.model.degree])
            listed = isinstance(degrees, list) and all(isinstance(degree, Integral) for degree in degrees)
            return Summary(degree=max(1, *degrees)) if listed and not fixed and not self.validated else None
        summaries = {_summary(self.model._with(point)) for point in grid_points(fixed)}
        return summaries.pop() if len(summaries) == 1 else None

    def test_set(self, first: Outcome) -> TestSet:
        linear = first.fits is not None and first.fits.basis is None
        return self.scenario._linear_test_set() if linear else self.scenario.test_set()

    def footprint(self, n: int, first: Outcome) -> int:
        assert first.fits is not None
        outputs, p = first.fits.coefs.shape[2], self.scenario._p
        q = (p if first.fits.basis is None else first.fits.coefs.shape[3]) + 1
        solver = q * min(q, n)
        floats = solver + 2 * len(self.params) * outputs * (q + 2)
        if isinstance(self.model, SelfTuning):
            summary = self.summary()
            floats += (summary.k if summary else 10) * 2 * (solver + _PATH_LENGTH * outputs * q)
        return floats


class Refits(Method):
    """The plain route: clone, fit and predict, for any scikit-learn estimator or pipeline."""

    batched = False

    def __init__(self, model: Any, grid: Any, scenario: Scenario, validated: bool, supports: bool) -> None:
        super().__init__(validated, supports)
        self.params = grid_points(check_grid(model, grid))
        self.models = [clone(model).set_params(**point) for point in self.params]
        self.scenario = scenario._bind(hasattr(model, "__sklearn_tags__") and is_classifier(model), None)
        self.test = self.scenario.test_set()

    def fit(
        self, sample: Sample, validation: Sample | None, streams: Streams, summary: Summary | None
    ) -> Outcome:
        assert isinstance(sample, RowSample)
        seeds, records = (streams.keys(Use.MODEL) >> np.uint64(33)).tolist(), []
        with Progress(len(seeds) * len(self.models), "refits") as progress:
            for index, seed in enumerate(seeds):
                held = validation.rows(index) if isinstance(validation, RowSample) else None
                row = []
                for model in self.models:  # each gets rows of its own, which it is free to overwrite
                    fitted = _fit(model, seed, *sample.rows(index))
                    row.append(self._record(fitted, sample.rows(index), held))
                    progress.advance()
                records.append(row)
        columns = {
            name: np.array([[each[name] for each in row] for row in records]) for name in records[0][0]
        }
        if validation is not None:
            chosen = np.arange(len(records))[:, None], _best(columns.pop("validation_error"))
            columns = {name: values[chosen] for name, values in columns.items()}
        predictions = columns.pop("predictions")
        support = self._support(columns.pop("coefs")) if "coefs" in columns else {}
        return Outcome(columns | support, predictions=predictions)

    def _record(self, fitted: Any, rows: tuple[Any, ...], held: tuple[Any, ...] | None) -> dict[str, Any]:
        predictions, classes = self._predict(fitted, self.test.X), self.scenario._classes
        if classes is not None and not np.isin(predictions, classes).all():
            raise ValueError(f"{type(fitted).__name__} predicted a class that isn't among {classes.tolist()}")
        record = {
            "predictions": predictions if classes is None else classes.searchsorted(predictions),
            "train_error": self._error(fitted, *rows[:2]),
        }
        if held is not None:
            record["validation_error"] = self._error(fitted, *held[:2])
        coef = getattr(getattr(fitted, "best_estimator_", fitted), "coef_", np.empty(0))
        if self.supports and np.shape(coef)[-1:] == (self.scenario._p,):
            record["coefs"] = np.atleast_2d(np.asarray(coef))
        return record

    def _predict(self, fitted: Any, X: Any) -> NDArray[Any]:
        predictions = np.asarray(fitted.predict(take_rows(X, np.arange(X.shape[0]))))
        if predictions.size != X.shape[0]:
            raise ValueError(f"{type(fitted).__name__} must predict one value a row, got {predictions.shape}")
        return (
            predictions.ravel() if self.scenario._classes is not None else predictions.astype(float).ravel()
        )

    def _error(self, fitted: Any, X: Any, y: Any) -> float:
        predictions = self._predict(fitted, X)
        return float(np.mean((predictions - y) ** 2 if self.scenario._classes is None else predictions != y))

    def summary(self) -> None:
        return None

    def test_set(self, first: Outcome) -> TestSet:
        return self.test

    def footprint(self, n: int, first: Outcome) -> int:
        return 2 * len(self.models) * len(self.test.mean)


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


def _solve(candidates: Candidates, batch: Batch) -> Fits:
    """Fit a block. Leave-one-out takes samples with equally many distinct rows, so it gets them in lots."""
    tuners = (block.model for block in candidates.blocks if isinstance(block.model, SelfTuning))
    if not np.ptp(batch.counts) or not any(model._splitting(batch).cv == "loo" for model in tuners):
        return candidates.solve(batch)
    data, lots = (
        batch.require_rows("leave-one-out"),
        [batch.counts == count for count in np.unique(batch.counts)],
    )
    sets = (RowSets.join([batch.rows(task) for task in np.flatnonzero(lot).tolist()]) for lot in lots)
    fits = concatenate([candidates.solve(RowBatch(data, own)) for own in sets], batch.p, axis=0)
    places = np.argsort(np.argsort(batch.counts, kind="stable"))
    return fits._map(lambda array: array[places])


def _total_weights(batch: Batch) -> Floats:
    if isinstance(batch, RowBatch):  # every training set of a block has the same size
        return np.full(batch.tasks, batch.rows(0)[1].sum())
    return batch.moments.weight


def _best(errors: Floats) -> Indices:
    return np.where(np.isnan(errors), np.inf, errors).argmin(axis=1)[:, None]


def _summary(model: PathMethod) -> Summary | None:
    if not model._works_from_moments():
        return None
    if not isinstance(model, SelfTuning):
        return Summary()
    scoring, template = getattr(model, "scoring", None), model._template()
    if not template._works_from_moments() or not (scoring is None or scoring in list(template._losses)):
        return None
    try:
        splitting = model._splitting(MomentBatch(empty_stack(1, 2), np.zeros(1, np.int64), Features(1)))
    except ValueError:  # the splits need rows; any other fault shows again when the model is fitted
        return None
    dealt = isinstance(splitting.cv, int) and splitting.shuffle and splitting.n_repeats == 1
    return Summary(splitting.cv, splitting.seed) if dealt else None


def _fit(model: Any, seed: int, X: Any, y: Any, originals: Indices | None) -> Any:
    """Fit a clone, seeded where it has no seed. ``originals`` tells which rows are copies of one another."""
    model = clone(model)
    params = model.get_params()
    model.set_params(
        **{name: seed for name, value in params.items() if _leaf(name) == "random_state" and value is None}
    )
    tuning = [name for name in params if _leaf(name) == "cv"]
    if originals is None or not tuning:
        return model.fit(X, y)
    _, firsts, units, copies = np.unique(originals, True, True, True)
    if (
        tuning == ["cv"]
        and not any("__" in name for name in params)
        and has_fit_parameter(model, "sample_weight")
    ):
        return model.fit(take_rows(X, firsts), y[firsts], sample_weight=copies.astype(np.float64))
    outermost = [
        name for name in tuning if not any(name.startswith(other[:-2]) for other in tuning if other != name)
    ]
    splits = {name: _whole_splits(params[name], units, y[firsts], is_classifier(model)) for name in outermost}
    return model.set_params(**splits).fit(X, y)


def _whole_splits(cv: Any, units: Indices, y: Any, classify: bool) -> list[tuple[Indices, Indices]]:
    """Split the distinct rows, whose responses are ``y``, and give each row's copies the same side."""
    if cv is None or isinstance(cv, int | str):
        k = cv if isinstance(cv, int) else 5
        labels = np.empty(len(y), np.int64)
        labels[np.argsort(y, kind="stable") if classify else np.arange(len(y))] = deal(len(y), k, 0)
        pairs = [(np.flatnonzero(labels != fold), np.flatnonzero(labels == fold)) for fold in range(k)]
    else:
        pairs = list(check_cv(cv).split(np.zeros((len(y), 1)), y))
    return [
        (np.flatnonzero(np.isin(units, train)), np.flatnonzero(np.isin(units, held))) for train, held in pairs
    ]


def _leaf(name: str) -> str:
    return name.rpartition("__")[2]
