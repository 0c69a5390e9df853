"""Sums over a run of replicates, and the judge that turns fits into them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastreg.design.limits import Floats, Indices, reserve
from fastreg.kernels.runtime.threads import thread_count
from fastreg.kernels.tallies import Sums
from fastreg.scenarios.targets import TestSet
from fastreg.simulation.methods import Outcome
from fastreg.simulation.scheduling import run_in_order

Terms = dict[str, Floats]  # each term's estimates, and under "<term>_se" their standard errors

_GROUPS = (32, 64)  # the fewest and the most groups of replicates, whose spread gives standard errors
_GROUP_SUMS = 2**19  # floats that the groups' sums may take before there are fewer groups
_SORT_SIZE = 2**17  # errors sorted at a time


@dataclass(eq=False)
class Tally:
    """What is kept of a run of replicates: an error for each of them and each model, and otherwise sums."""

    replicates: range
    groups: range
    errors: Floats  # (models, replicates)
    firsts: Floats  # this and the next two are described at `Sums`
    squares: Floats
    powers: Floats
    measures: dict[str, Floats]  # (2, models): the sums of each measure's deviations and of their squares
    examples: list[Floats] = field(default_factory=list)  # the first few fits, (models, points, replicates)

    def absorb(self, later: "Tally") -> None:
        """Add a tally of some of the same replicates, to one that starts at replicate 0."""
        replicates, groups = (slice(run.start, run.stop) for run in (later.replicates, later.groups))
        self.errors[:, replicates] = later.errors
        self.firsts[groups] += later.firsts
        self.squares[groups] += later.squares
        self.powers += later.powers
        for name, sums in self.measures.items():
            sums += later.measures[name]
        self.examples += later.examples


class Judge(ABC):
    """Scores one method's fits at the test points, and decomposes their error.

    Sums are taken about the first replicate's values, so that a small variance isn't lost beside a large
    mean. Replicates fall into consecutive groups, whose sums are kept apart.
    """

    def __init__(self, test: TestSet, first: Outcome, n_repeats: int, cells: int) -> None:
        self.test, self.n_repeats, self.cells = test, n_repeats, cells
        self.centres = {name: values[0] for name, values in first.measures.items()}
        self.models, points = len(self.centres["train_error"]), len(test.mean)
        self.weights = np.full(points, 1 / points) if test.weights is None else np.array(test.weights, float)
        self.shown = np.flatnonzero(self.weights == 0) if not self.weights.all() else np.arange(points)
        self.groups = min(max(_GROUP_SUMS // (self.models * cells), _GROUPS[0]), _GROUPS[1], n_repeats)
        reserve(
            self.models * (2.0 * n_repeats + (self.groups + 16) * cells),
            f"{n_repeats:,} replicates of {self.models:,} models, judged at {points:,} points,",
        )

    @abstractmethod
    def footprint(self) -> int:
        """Estimate the floats that judging one replicate takes."""

    @abstractmethod
    def _score(self, outcome: Outcome, sums: Sums, tally: Tally, replicates: range) -> None:
        """Add the predictions of a block."""

    @abstractmethod
    def _decompose(self, tally: Tally) -> Terms:
        """Split the test error into its terms. ``tally.errors`` is left holding whole test errors."""

    @abstractmethod
    def by_point(self, tally: Tally) -> tuple[Terms, dict[str, Any]]:
        """Give the terms at each point shown, and the other fields of a ``Pointwise``."""

    def start(self, replicates: range) -> Tally:
        """Make an empty tally."""
        groups = range(self._group(replicates[0]), self._group(replicates[-1]) + 1)
        return Tally(
            replicates,
            groups,
            np.empty((self.models, len(replicates))),
            np.zeros((len(groups), self.models, self.cells)),
            np.zeros((len(groups), self.models)),
            np.zeros((self.models, self.cells, 3)),
            {name: np.zeros((2, self.models)) for name in self.centres},
        )

    def add(self, tally: Tally, outcome: Outcome, replicates: range) -> None:
        """Add a block of the tally's replicates."""
        groups = self._group(np.arange(replicates.start, replicates.stop)) - tally.groups.start
        errors, start = np.empty((self.models, len(replicates))), replicates.start - tally.replicates.start
        self._score(
            outcome, Sums(errors, groups, tally.firsts, tally.squares, tally.powers), tally, replicates
        )
        tally.errors[:, start : start + len(replicates)] = errors
        for name, sums in tally.measures.items():
            deviations = outcome.measures[name] - self.centres[name]
            sums[0] += np.ones(len(replicates)) @ deviations
            sums[1] += np.einsum("rm,rm->m", deviations, deviations)

    def terms(self, tally: Tally) -> Terms:
        """Give every average over all the replicates, with its standard error."""
        terms, count = self._decompose(tally), self.n_repeats
        described = _describe(tally.errors)
        described["test_error_se"] = np.hypot(described["test_error_se"], terms.get("noise_variance_se", 0))
        for name, (total, squares) in tally.measures.items():
            described[name] = self.centres[name] + total / count
            described[f"{name}_se"] = np.sqrt(np.maximum(squares - total**2 / count, 0) / (count - 1) / count)
        return terms | described

    def _group(self, replicate: Any) -> Any:
        return replicate * self.groups // self.n_repeats

    def _group_sizes(self) -> Indices:
        return np.diff(-(-np.arange(self.groups + 1) * self.n_repeats // self.groups))


def _describe(errors: Floats) -> Terms:
    """Give the mean and the quartiles of each model's errors, and tell whether a few of them dominate."""
    step, parts = _SORT_SIZE // errors.shape[1] + 1, list[Terms]()
    pieces = [errors[start : start + step] for start in range(0, len(errors), step)]
    run_in_order(_describe_rows, pieces, parts.append, min(thread_count(), len(pieces)), None)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _describe_rows(errors: Floats) -> Terms:
    rows, count = np.sort(errors), errors.shape[1]
    below, beyond = np.divmod((count - 1) * np.array([1, 2, 3]), 4)
    lower, median, upper = (rows[:, below] + beyond / 4 * (rows[:, below + 1] - rows[:, below])).T
    mean = rows.mean(axis=1)
    rows -= mean[:, None]
    scale = np.maximum(np.maximum(rows[:, -1], -rows[:, 0]), np.finfo(float).tiny)
    np.square(np.multiply(rows, 1 / scale[:, None], out=rows), out=rows)
    second, fourth = rows.sum(axis=1), np.einsum("mr,mr->m", rows, rows)
    return {
        "test_error": mean,
        "test_error_se": scale * np.sqrt(second / (count - 1) / count),
        "lower_quartile": lower,
        "median": median,
        "upper_quartile": upper,
        # second^2 / fourth counts the replicates that the variance rests on. It grows in proportion to
        # their number if the tails are light, and stays at a handful if the variance is infinite.
        "dominated": second**2 < fourth * np.sqrt(count) / 3,
    }
