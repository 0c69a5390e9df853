"""The plain route: any scikit-learn estimator or pipeline, cloned and refitted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fastreg.design.folds import deal
from fastreg.design.limits import Indices
from fastreg.progress import Progress
from fastreg.scenarios.base import Scenario
from fastreg.scenarios.samples import RowSample, Sample, Summary, take_rows
from fastreg.scenarios.streams import Streams, Use
from fastreg.scenarios.targets import TestSet
from fastreg.selection.grid import check_grid, grid_points
from fastreg.simulation.methods import Method, Outcome, best_models


class Refits(Method):
    """Each grid point is fitted to each replicate in turn, and only its predictions are kept."""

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
            chosen = np.arange(len(records))[:, None], best_models(columns.pop("validation_error"))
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
        return predictions.astype(float if self.scenario._classes is None else predictions.dtype).ravel()

    def _error(self, fitted: Any, X: Any, y: Any) -> float:
        predictions = self._predict(fitted, X)
        return float(np.mean((predictions - y) ** 2 if self.scenario._classes is None else predictions != y))

    def summary(self) -> None:
        return None

    def test_set(self, first: Outcome) -> TestSet:
        return self.test

    def footprint(self, n: int, first: Outcome) -> int:
        return 2 * len(self.models) * len(self.test.mean)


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
    if type(model) is Pipeline and all(name.startswith(f"{model.steps[-1][0]}__") for name in tuning):
        head, (name, last) = model[:-1], model.steps[-1]  # only the last step tunes, so it does as if alone
        last = _fit(last, seed, head.fit_transform(X, y) if len(head) else X, y, originals)
        return model.set_params(steps=[*head.steps, (name, last)])
    _, firsts, units, copies = np.unique(
        originals, return_index=True, return_inverse=True, return_counts=True
    )
    simple = not any("__" in name for name in params)  # no other estimator inside, that weights might miss
    if simple and has_fit_parameter(model, "sample_weight"):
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
