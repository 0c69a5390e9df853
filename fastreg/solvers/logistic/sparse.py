"""Two-class problems on sparse data with too many columns for a Hessian."""

import numpy as np

from fastreg.design.limits import Floats, Indices
from fastreg.design.products import by_length
from fastreg.kernels.compressed import Columns
from fastreg.kernels.conjugate import MEANS
from fastreg.kernels.lasso import L1, L2, TARGET
from fastreg.kernels.newton import CONVERGED, RUNNING, Settings
from fastreg.kernels.newton_sparse import (
    ENTRIES,
    INTERCEPT,
    SCORE_ROWS,
    START,
    STATUS,
    STEPS,
    Goals,
    fit_lanes,
)
from fastreg.kernels.residual_descent import Lanes
from fastreg.progress import Progress
from fastreg.solvers import lanes
from fastreg.solvers.logistic.design import Design
from fastreg.solvers.logistic.wide import Solved

_PIECE = 10  # tasks solved together
_PATIENCE = 200  # steps at one penalty
_STRIDE = 0.5  # an l1 penalty below this share of the last is approached by way of others


def solve_without_hessian(
    design: Design, settings: Settings, alphas: Floats, starts: Floats
) -> Solved | None:
    """Solve each task at its descending penalties, or give ``None`` if some model takes too many steps."""
    (tasks, models, _), (X, order) = alphas.shape, by_length(design.X)
    states, supports = np.empty((tasks, models, ENTRIES)), lanes.Supports(tasks, models, order)
    with Progress(tasks * models, "models") as progress:
        for own in lanes.deal_tasks(tasks, models, _PIECE):
            walk = _Walk(design, settings, X, order, own, starts[own, 0, -1], progress)
            for steps in lanes.deal_models(own, models):
                if not walk.reach(alphas[own, steps]):
                    return None
                states[own, steps] = walk.states
                supports.add(own, steps, walk.room.coefs)
                progress.advance(len(own))
    coefs, used = supports.table(spare=1)
    coefs[..., -1] = states[..., INTERCEPT]
    return Solved(coefs[:, :, None], states[..., :INTERCEPT], None if len(used) == len(order) else used)


class _Walk:
    """Lanes on their way down their penalties, from the models without columns."""

    def __init__(
        self, design: Design, settings: Settings, X: Columns, order: Indices, tasks: Indices,
        intercepts: Floats, progress: Progress,
    ) -> None:  # fmt: skip
        self.X, self.settings, self.progress = X, settings, progress
        count, p, own = len(tasks), len(order), slice(tasks[0], tasks[-1] + 1)
        weights, inverses = design.weights[own], design.inverses[own]
        scales = np.divide(1.0, inverses, out=np.zeros(inverses.shape), where=inverses > 0)
        vectors = np.zeros((len(weights), MEANS + 1, p))
        rows = inverses, design.centres[own], design.l1[own] * scales, design.l2[own] * scales * scales
        for row, values in zip((TARGET, MEANS, L1, L2), rows):
            vectors[:, row] = values.take(order, axis=1)
        pulls = weights[tasks - tasks[0]] * (design.y - 1 / (1 + np.exp(-intercepts[:, None])))
        gradients = (pulls @ design.X * (inverses > 0)[tasks - tasks[0]]).take(order, axis=1)
        weights, y, none = np.ascontiguousarray(weights), np.ascontiguousarray(design.y), np.empty(0)
        self.lanes = Lanes(tasks - tasks[0], weights, none, y, none, vectors)
        self.room, self.states = (
            lanes.make_room(X, gradients, START + 1, SCORE_ROWS),
            np.zeros((count, ENTRIES)),
        )
        self.states[:, INTERCEPT] = intercepts
        l1 = vectors[self.lanes.tasks, L1]
        entries = np.divide(np.abs(gradients), l1, out=np.zeros(l1.shape), where=l1 > 0).max(axis=1)
        self.l1, self.last, self.earlier = entries, np.full(count, np.nan), np.full(count, np.nan)

    def reach(self, alphas: Floats) -> bool:
        """Move each lane to its next penalties, (lanes, 2), and tell whether all got there."""
        while self.settings.lasso and (far := _STRIDE * self.l1 / alphas[:, 0]).max() > 1:
            if not self._solve(alphas * np.maximum(far, 1)[:, None], max(lanes.LOOSE, self.settings.tol)):
                return False
        return self._solve(alphas, self.settings.tol)

    def _solve(self, alphas: Floats, tol: float) -> bool:
        l1, logs, states = alphas[:, 0], np.log(alphas.sum(axis=1)), self.states
        screens, reaches = lanes.strong_rule(l1, self.l1), lanes.reaches(self.earlier, self.last, logs)
        budget = lanes.budget(self.X, len(l1))
        goals = Goals(alphas, screens, reaches, states, bool(self.settings.intercepts), tol, budget)
        states[:, STATUS], states[:, STEPS], limit = RUNNING, 0, min(self.settings.max_iter, _PATIENCE)
        for _ in range(limit):
            fit_lanes(self.X, self.lanes, self.room, goals)
            if (states[:, STATUS] == CONVERGED).all() or states[:, STEPS].max() > limit:
                break
            self.progress.advance(0)
        self.l1, self.last, self.earlier = np.minimum(l1, self.l1), logs, self.last
        return bool(((states[:, STATUS] == CONVERGED) & (states[:, STEPS] <= limit)).all())
