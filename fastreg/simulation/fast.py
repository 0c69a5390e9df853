"""The fast route: fastreg's own estimators, solved for a whole block of replicates."""

from numbers import Integral
from typing import Any

import numpy as np

from fastreg.design.batch import Batch, MomentBatch, RowBatch
from fastreg.design.features import Features
from fastreg.design.limits import Floats, check_seed
from fastreg.design.rows import RowSets, empty_stack
from fastreg.estimators.base import SelfTuning
from fastreg.estimators.polynomial import PolynomialRegression
from fastreg.fits import Fits, concatenate
from fastreg.scenarios.base import Scenario
from fastreg.scenarios.samples import MomentSample, Sample, Summary
from fastreg.scenarios.streams import Streams
from fastreg.scenarios.targets import TestSet
from fastreg.selection.grid import Candidates, check_grid, grid_points
from fastreg.selection.protocol import PathMethod
from fastreg.simulation.methods import Method, Outcome, best_models
from fastreg.simulation.scores import mean_losses

_PATH_LENGTH = 100  # models that a self-tuning method is taken to fit in each fold


class Paths(Method):
    """One solver call fits every grid point to every replicate of a block."""

    batched = True

    def __init__(self, model: Any, grid: Any, scenario: Scenario, validated: bool, supports: bool) -> None:
        super().__init__(validated, supports)
        seed = getattr(model, "random_state", 0)  # threads must share no generator, and None would not repeat
        settings = {} if isinstance(seed, Integral) else {"random_state": check_seed(seed or 0)}
        self.model: PathMethod = model._with(settings)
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
            fits = fits.take(best_models(mean_losses(fits, validation.batch(summary))))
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


def _solve(candidates: Candidates, batch: Batch) -> Fits:
    """Fit a block. Leave-one-out takes samples with equally many distinct rows, so it gets them in lots."""
    tuners = (block.model for block in candidates.blocks if isinstance(block.model, SelfTuning))
    if not np.ptp(batch.counts) or not any(model._splitting(batch).cv == "loo" for model in tuners):
        return candidates.solve(batch)
    data = batch.require_rows("leave-one-out")
    lots = (np.flatnonzero(batch.counts == count).tolist() for count in np.unique(batch.counts))
    sets = (RowSets.join([batch.rows(task) for task in lot]) for lot in lots)
    fits = concatenate([candidates.solve(RowBatch(data, own)) for own in sets], batch.p, axis=0)
    places = np.argsort(np.argsort(batch.counts, kind="stable"))
    return fits._map(lambda array: array[places])


def _total_weights(batch: Batch) -> Floats:
    if isinstance(batch, RowBatch):  # every training set of a block has the same size
        return np.full(batch.tasks, batch.rows(0)[1].sum())
    return batch.moments.weight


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
