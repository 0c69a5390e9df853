"""The lasso where the active columns are too many to factor: large sparse data, above all."""

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.products import by_length
from fastreg.design.rows import shift_full_columns
from fastreg.kernels.compressed import Columns
from fastreg.kernels.conjugate import MEANS, WORK_ROWS
from fastreg.kernels.lasso import L1, L2, NORMS, TARGET
from fastreg.kernels.residual_descent import UNFINISHED, Effort, Lanes, solve_lanes
from fastreg.progress import Progress
from fastreg.solvers import lanes
from fastreg.solvers.lasso.problem import Problem, Solved

_PIECE = 16  # tasks solved together


def solve_iteratively(problem: Problem, alphas: Floats, wanted: Indices) -> Solved:
    """Solve each task at its descending penalties, the ``wanted`` ones to the tolerance."""
    batch, options, (tasks, models) = problem.batch, problem.options, alphas.shape
    X, order, origin = _columns(batch, options.fit_intercept)
    vectors, supports = _vectors(problem, order, origin), lanes.Supports(tasks, models, order)
    tolerances = np.full(models, max(lanes.LOOSE, options.tol))
    tolerances[wanted] = 0.9 * options.rules.tolerance
    gaps, rounds = np.full(alphas.shape, np.nan), np.zeros(alphas.shape, np.int64)
    size = _PIECE if batch.slabs == 1 else tasks // batch.slabs
    with Progress(tasks * models, "lasso") as progress:
        for own in lanes.deal_tasks(tasks, wanted.size, size):
            columns = X if batch.slabs == 1 else X._replace(starts=X.starts + own[0] // size * batch.matrix.n)
            walk = _Walk(problem, columns, vectors, own)
            for steps in lanes.deal_models(own, models):
                effort = walk.solve(alphas[own, steps], tolerances[steps], progress)
                gaps[own, steps], rounds[own, steps] = effort.gaps, effort.rounds
                progress.advance(len(own))
                if supports.add(own, steps, walk.room.coefs) > options.max_size:
                    break
    coefs, used = supports.table()
    return Solved(coefs, used, batch.statistics.means[:, used] * options.fit_intercept, gaps, rounds)


class _Walk:
    """Lanes on their way down their penalties."""

    def __init__(self, problem: Problem, X: Columns, vectors: Floats, tasks: Indices) -> None:
        self.problem, self.X, (weights, totals, *_) = problem, X, problem.batch.weighting
        self.lanes = Lanes(tasks, weights, totals, problem.responses * weights, problem.energies, vectors)
        self.room = lanes.make_room(X, vectors[tasks, TARGET], WORK_ROWS, 3)
        self.alphas = self.earlier = problem.largest_alphas[tasks]

    def solve(self, alphas: Floats, tolerances: Floats, progress: Progress) -> Effort:
        """Move each lane to its next penalty."""
        options, count = self.problem.options, len(alphas)
        effort = Effort(
            alphas,
            lanes.strong_rule(alphas, self.alphas),
            lanes.reaches(self.earlier, self.alphas, alphas),
            tolerances * self.problem.units[self.lanes.tasks],
            options.positive,
            options.solver == "auto",
            min(lanes.budget(self.X, count), 2 * options.max_iter),
            np.full(count, UNFINISHED),
            np.zeros(count, np.int64),
        )
        for _ in range(options.max_iter):
            solve_lanes(self.X, self.lanes, self.room, effort)
            if ((effort.gaps <= effort.tolerances) | (effort.rounds >= options.max_iter)).all():
                break
            progress.advance(0)
        self.earlier, self.alphas = self.alphas, alphas
        return effort


def _columns(batch: Batch, centred: bool) -> tuple[Columns, Indices, Floats]:
    """Lay X out by columns, near enough to zero to be centred implicitly. Give their order and origin."""
    X, origin = batch.require_rows("this route").X, np.zeros(batch.p)
    if isinstance(X, np.ndarray):
        reserve(X.size, "a copy of X by columns")
        origin = batch.statistics.means[0, :-1] * centred
        values, order = np.subtract(X.T, origin[:, None], order="C").ravel(), np.arange(batch.p)
        return Columns(values, np.empty(0, np.uint32), order * len(X), batch.matrix.n), order, origin
    if centred:
        X, origin = shift_full_columns(X, batch.weights.sum(axis=0))
    return *by_length(X), origin


def _vectors(problem: Problem, order: Indices, origin: Floats) -> Floats:
    batch = problem.batch
    statistics, vectors = batch.statistics, np.empty((batch.tasks, MEANS + 1, batch.p))
    means, squares = statistics.means[:, :-1], statistics.squares[:, :-1]
    if not problem.options.fit_intercept:
        means, squares = np.zeros_like(means), squares + statistics.weight[:, None] * means**2
    vectors[:, TARGET], vectors[:, NORMS] = problem.gradients(problem.responses), np.sqrt(squares)
    vectors[:, L1], vectors[:, L2], vectors[:, MEANS] = problem.l1, problem.l2, means - origin
    return vectors.take(order, axis=2)
