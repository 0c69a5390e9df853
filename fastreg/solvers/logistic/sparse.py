"""Two-class problems on sparse data with too many columns for a Hessian."""

import numpy as np

from fastreg.design.limits import Floats, Indices, reserve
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
from fastreg.kernels.residual_descent import MEANS, Columns, Lanes
from fastreg.progress import Progress
from fastreg.solvers.logistic.design import Design
from fastreg.solvers.logistic.wide import Solved

_LANES = 2  # a single path is dealt to so many, whatever the thread count, so that its bits don't vary
_PIECE = 10  # tasks solved together
_WORK = 2**28  # stored entries visited between returns to Python
_PATIENCE = 200  # steps at one penalty
_STRIDE = 0.5  # an l1 penalty below this share of the last is approached by way of others
_LOOSE = 1e-4  # which are solved to this tolerance


def solve_without_hessian(
    design: Design, settings: Settings, alphas: Floats, starts: Floats
) -> Solved | None:
    """Solve each task at its descending penalties, or give ``None`` if some model takes too many steps."""
    (tasks, models, _), (n, p) = alphas.shape, design.X.shape
    order = np.argsort(np.diff(design.X.indptr), kind="stable")  # loops of equal length are predictable
    X = design.X[:, order]
    columns = Columns(X.data, X.indices.astype(np.uint32), X.indptr.astype(np.int64), n)
    width = _LANES if tasks == 1 and models > _LANES else 1
    reserve(min(tasks * width, _PIECE) * (2 * X.nnz + 24 * p + SCORE_ROWS * n), "Newton's method")
    states, found, used = np.empty((tasks, models, ENTRIES)), {}, np.zeros(p, bool)
    with Progress(tasks * models, "models") as progress:
        for first in range(0, tasks, _PIECE):
            own = np.repeat(np.arange(first, min(first + _PIECE, tasks)), width)
            walk = _Walk(design, settings, columns, order, own, starts[own, 0, -1], progress)
            for start in range(0, models, width):
                steps = np.minimum(start + np.arange(len(own)) % width, models - 1)
                if not walk.reach(alphas[own, steps]):
                    return None
                states[own, steps] = walk.states
                for task, step, coef in zip(own, steps, walk.lanes.coefs):
                    support = np.flatnonzero(coef != 0)
                    found[task, step], used[support] = (support, coef[support]), True
                progress.advance(len(own))
    kept = np.zeros(p, bool)
    kept[order] = used
    reserve(tasks * models * kept.sum(), "holding every model's coefficients")
    coefs, places = np.zeros((tasks, models, 1, kept.sum() + 1)), (kept.cumsum() - 1)[order]
    for key, (support, values) in found.items():
        coefs[key][0, places[support]] = values
    coefs[..., 0, -1] = states[..., INTERCEPT]
    return Solved(coefs, states[..., :INTERCEPT], None if kept.all() else np.flatnonzero(kept))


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
        self.lanes = Lanes(
            tasks - tasks[0],
            np.ascontiguousarray(weights),
            np.empty(0),
            np.ascontiguousarray(design.y),
            np.empty(0),
            vectors,
            coefs=np.zeros((count, p)),
            gradients=gradients,
            work=np.empty((count, START + 1, p)),
            residuals=np.empty((count, SCORE_ROWS, X.n)),
            lists=np.empty((3 * count, p + 1), np.int64),
            values=np.empty((count, len(X.rows))),
            rows=np.empty((count, len(X.rows)), np.uint32),
        )
        self.states, self.before = np.zeros((count, ENTRIES)), np.zeros((count, p + 1))
        self.states[:, INTERCEPT] = intercepts
        l1 = vectors[self.lanes.tasks, L1]
        entries = np.divide(np.abs(gradients), l1, out=np.zeros(l1.shape), where=l1 > 0).max(axis=1)
        self.l1, self.last, self.earlier = entries, np.full(count, np.nan), np.full(count, np.nan)

    def reach(self, alphas: Floats) -> bool:
        """Move each lane to its next penalties, (lanes, 2), and tell whether all got there."""
        while self.settings.lasso and (far := _STRIDE * self.l1 / alphas[:, 0]).max() > 1:
            if not self._solve(alphas * np.maximum(far, 1)[:, None], max(_LOOSE, self.settings.tol)):
                return False
        return self._solve(alphas, self.settings.tol)

    def _solve(self, alphas: Floats, tol: float) -> bool:
        l1, logs, states = alphas[:, 0], np.log(alphas.sum(axis=1)), self.states
        moved = self.earlier - self.last
        reaches = np.divide(self.last - logs, moved, out=np.zeros(len(l1)), where=moved > 0).clip(0, 1)
        screens = np.clip(2 * l1 - self.l1, 0.8 * l1, l1)  # the strong rule
        budget = max(_WORK // (len(l1) * max(len(self.X.values), self.X.n)), 32)
        goals = Goals(
            alphas, screens, reaches, self.before, states, bool(self.settings.intercepts), tol, budget
        )
        states[:, STATUS], states[:, STEPS], limit = RUNNING, 0, min(self.settings.max_iter, _PATIENCE)
        for _ in range(limit):
            fit_lanes(self.X, self.lanes, goals)
            if (states[:, STATUS] == CONVERGED).all() or states[:, STEPS].max() > limit:
                break
            self.progress.advance(0)
        self.l1, self.last, self.earlier = np.minimum(l1, self.l1), logs, self.last
        return bool(((states[:, STATUS] == CONVERGED) & (states[:, STEPS] <= limit)).all())
