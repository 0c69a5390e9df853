"""Fit a model, at every point of its grid, to each training set of a block."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastreg.design.limits import Floats, Indices
from fastreg.fits import Fits
from fastreg.scenarios.base import Scenario
from fastreg.scenarios.samples import Sample, Summary
from fastreg.scenarios.streams import Streams
from fastreg.scenarios.targets import TestSet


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


def best_models(errors: Floats) -> Indices:
    """Find each replicate's least error, (replicates, 1). NaN never wins."""
    return np.where(np.isnan(errors), np.inf, errors).argmin(axis=1)[:, None]
