"""Choosing among subsets of different sizes, by an information criterion or a penalty on the size."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg.criteria import EXACT, Criterion, residual_variance
from fastreg.design.batch import Batch
from fastreg.design.factor import full_model
from fastreg.design.limits import Floats, Indices
from fastreg.design.resampled import sample_sizes
from fastreg.solvers.subset.options import Layout
from fastreg.solvers.subset.roots import reciprocal


@dataclass(frozen=True, eq=False)
class Scoring:
    """Each task's way of choosing among sizes: a criterion, or else RSS + alpha * size."""

    criteria: list[Criterion] | None = None
    alphas: Floats | None = None  # (tasks, choices)

    @property
    def choices(self) -> int:
        """The number of models to choose for each task."""
        return 1 if self.alphas is None else self.alphas.shape[1]

    def choose(self, rss: Floats, df: Any, sizes: Indices, totals: Floats) -> Indices:
        """Pick (tasks, choices) from the models, (tasks, models), the first among ties."""
        if self.criteria is None:
            assert self.alphas is not None
            fit = np.maximum(rss, EXACT * totals[:, None])
            return (fit[:, None] + self.alphas[:, :, None] * sizes).argmin(axis=2)
        df, best = np.broadcast_to(df, rss.shape), np.empty(len(rss), np.int64)
        for criterion, tasks in self._shared():
            best[tasks] = criterion.choose(rss[tasks], df[tasks], totals[tasks, None])
        return best[:, None]

    def linear(self, slots: int, totals: Floats) -> tuple[Floats, Floats]:
        """Give the scales and shifts, (tasks, slots), with which a scaled RSS ranks as the score does."""
        scales, shifts, df = np.ones((len(totals), slots)), np.zeros((len(totals), slots)), np.arange(slots)
        if self.criteria is None:
            assert self.alphas is not None
            return scales, np.outer(self.alphas[:, 0] * reciprocal(totals), df)
        for criterion, tasks in self._shared():
            if criterion.noise_variance is not None:  # Cp adds its penalty, and the rest multiply
                shifts[tasks] = np.outer(2 * reciprocal(totals[tasks]), df) * criterion.noise_variance
            else:
                allowed = criterion.rss_at(1.0, df)
                scales[tasks] = np.divide(allowed[0], allowed, where=allowed > 0, out=np.ones(slots))
                shifts[tasks] = np.where(allowed > 0, 0.0, np.inf)
        return scales, shifts

    def _shared(self) -> list[tuple[Criterion, list[int]]]:
        users: dict[Criterion, list[int]] = {}
        for task, criterion in enumerate(self.criteria or ()):
            users.setdefault(criterion, []).append(task)
        return list(users.items())


def by_criterion(batch: Batch, layout: Layout, name: str, variance: Any, fit_intercept: bool) -> Scoring:
    """Score by a criterion. Without a noise variance, Cp takes that of each task's full model."""
    variances, counts = [variance] * batch.tasks, sample_sizes(batch).tolist()
    if name == "cp" and variance is None:
        kept = layout.restrict(batch)
        for task, n in enumerate(counts):
            rss, rank, total = full_model(kept.task(task), fit_intercept)
            variances[task] = residual_variance(rss, rank, n, fit_intercept, total)
    made = {
        key: Criterion(name, key[0], len(layout.columns), fit_intercept, key[1])
        for key in {*zip(counts, variances)}
    }
    return Scoring([made[key] for key in zip(counts, variances)])
