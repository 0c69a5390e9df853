"""Logistic regression on Dask inputs: each Newton step is one pass over the chunks, on the workers."""

from dataclasses import replace

import numpy as np

from fastreg.caching import cached_property
from fastreg.design.batch import Batch
from fastreg.design.cluster import ClusterBatch
from fastreg.design.data import Data
from fastreg.design.limits import Floats
from fastreg.kernels.newton import EVALUATE, REQUEST, Settings
from fastreg.kernels.newton_tasks import TRIAL, run
from fastreg.solvers.logistic.design import Design, LogisticOptions, column_moments, column_units, shifted
from fastreg.solvers.logistic.engine import allocate, derivatives, drive, pose
from fastreg.solvers.logistic.problem import LogisticProblem
from fastreg.solvers.logistic.wide import Solved


def logistic_problem(batch: Batch, options: LogisticOptions) -> LogisticProblem:
    """Pose the problem of a batch, wherever its rows are."""
    return (ClusterProblem if isinstance(batch, ClusterBatch) else LogisticProblem)(batch, options)


class ClusterProblem(LogisticProblem):
    """A problem whose rows stay on the workers. Its own design holds the columns' units and one blank row."""

    batch: ClusterBatch

    def __init__(self, batch: Batch, options: LogisticOptions) -> None:
        if options.l1_ratio:
            batch.require_rows("logistic regression with an l1 penalty (l1_ratio > 0)")
        super().__init__(batch, options)

    @cached_property
    def design(self) -> Design:
        units = column_units(*column_moments(self.batch), 1, self.options)
        return Design(
            np.zeros((1, self.batch.p)), np.zeros((1, 1)), np.ones((1, 1)), np.array([1e-300]), *units
        )

    def derivatives(self, coefs: Floats) -> tuple[float, Floats, Floats]:
        factors = self.class_factors[0] / self.totals[0]
        return self.batch.reduce(_chunk_derivatives, self.design, self.settings, factors, coefs)

    def _route(self, alphas: Floats) -> Solved:
        problem = pose(self.design, self.settings._replace(plain=True), alphas, self.starts)
        arena = allocate(problem, 1, 1)

        def go_on() -> None:
            # The Hessian came with the gradient, so a request for it is already served.
            if arena.marks[0, REQUEST] == EVALUATE:
                arena.losses[0], arena.sums[0], lower = self.derivatives(arena.tables[0, TRIAL].copy())
                arena.curvatures[0, 0, : len(lower), : len(lower)] = lower
            run(*problem, arena, 0, 0.0, 1)

        found = drive(problem, arena, go_on)
        return Solved(found.coefs, found.reports)


def _chunk_derivatives(
    data: Data, design: Design, settings: Settings, factors: Floats, coefs: Floats
) -> tuple[float, Floats, Floats]:
    weights = factors[data.y[:, 0].astype(np.int64)] * (1.0 if data.weights is None else data.weights)
    own = replace(design, X=shifted(data.X, design.origins), y=data.y.T, weights=weights[None])
    return derivatives(own, settings, coefs)
