"""The lasso where the active columns are too many to factor: large sparse data, above all."""

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.rows import shift_full_columns
from fastreg.kernels.lasso import L1, L2, NORMS, TARGET
from fastreg.kernels.residual_descent import MEANS, UNFINISHED, WORK_ROWS, Columns, Effort, Lanes, solve_lanes
from fastreg.progress import Progress
from fastreg.solvers.lasso.problem import Problem, Solved

_LANES = 2  # a single path is dealt to so many, whatever the thread count, so that its bits don't vary
_WORK = 2**28  # stored entries visited between returns to Python
_LOOSE = 1e-4  # the tolerance of penalties that are only passed through
_PIECE = 16  # tasks solved together


def solve_iteratively(problem: Problem, alphas: Floats, wanted: Indices) -> Solved:
    """Solve each task at its descending penalties, the ``wanted`` ones to the tolerance."""
    batch, options, (tasks, models) = problem.batch, problem.options, alphas.shape
    X, order, origin = _columns(batch, options.fit_intercept)
    vectors = _vectors(problem, order, origin)
    tolerances = np.full(models, max(_LOOSE, options.tol))
    tolerances[wanted] = 0.9 * options.rules.tolerance
    gaps, rounds = np.full(alphas.shape, np.nan), np.zeros(alphas.shape, np.int64)
    found: dict[tuple[int, int], tuple[Indices, Floats]] = {}
    width = _LANES if tasks == 1 and wanted.size > _LANES else 1
    size = _PIECE if batch.slabs == 1 else tasks // batch.slabs
    with Progress(tasks * models, "lasso") as progress:
        for first in range(0, tasks, size):
            own = np.repeat(np.arange(first, min(first + size, tasks)), width)
            columns = X if batch.slabs == 1 else X._replace(starts=X.starts + first // size * batch.matrix.n)
            walk = _Walk(problem, columns, vectors, own)
            for start in range(0, models, width):
                steps = np.minimum(start + np.arange(len(own)) % width, models - 1)
                effort = walk.solve(alphas[own, steps], tolerances[steps], progress)
                gaps[own, steps], rounds[own, steps] = effort.gaps, effort.rounds
                supports = [np.flatnonzero(coef != 0) for coef in walk.lanes.coefs]
                for task, step, coef, support in zip(
                    own.tolist(), steps.tolist(), walk.lanes.coefs, supports
                ):
                    found[task, step] = order[support], coef[support]
                progress.advance(len(own))
                if min(map(len, supports)) > options.max_size:
                    break
    used = np.zeros(batch.p, bool)
    for support, _ in found.values():
        used[support] = True
    reserve(alphas.size * used.sum(), "holding every model's coefficients")
    coefs, places = np.zeros((tasks, models, used.sum())), used.cumsum() - 1
    for key, (support, values) in found.items():
        coefs[key][places[support]] = values
    means = batch.statistics.means[:, :-1][:, used] * options.fit_intercept
    return Solved(coefs, np.flatnonzero(used), means, gaps, rounds)


class _Walk:
    """Lanes on their way down their penalties."""

    def __init__(self, problem: Problem, X: Columns, vectors: Floats, tasks: Indices) -> None:
        count, p, (weights, totals, *_) = len(tasks), vectors.shape[2], problem.batch.weighting
        self.problem, self.X = problem, X
        self.lanes = Lanes(
            tasks,
            weights,
            totals,
            problem.responses * weights,
            problem.energies,
            vectors,
            coefs=np.zeros((count, p)),
            gradients=vectors[tasks, TARGET],
            work=np.empty((count, WORK_ROWS, p)),
            residuals=np.empty((count, 2, X.n)),
            lists=np.empty((3 * count, p + 1), np.int64),
            values=np.empty((count, len(X.rows))),
            rows=np.empty((count, len(X.rows)), np.uint32),
        )
        self.alphas = self.earlier = problem.largest_alphas[tasks]
        self.before = np.zeros((count, p))

    def solve(self, alphas: Floats, tolerances: Floats, progress: Progress) -> Effort:
        """Move each lane to its next penalty."""
        lanes, options, count = self.lanes, self.problem.options, len(alphas)
        self._extrapolate(alphas)
        screens = np.clip(2 * alphas - self.alphas, 0.8 * alphas, alphas)  # the strong rule
        budget = max(_WORK // (count * len(self.X.values)), 32)
        effort = Effort(
            alphas,
            screens,
            tolerances * self.problem.units[lanes.tasks],
            options.positive,
            options.solver == "auto",
            min(budget, 2 * options.max_iter),
            np.full(count, UNFINISHED),
            np.zeros(count, np.int64),
        )
        for _ in range(options.max_iter):
            solve_lanes(self.X, lanes, effort)
            if ((effort.gaps <= effort.tolerances) | (effort.rounds >= options.max_iter)).all():
                break
            progress.advance(0)
        self.earlier, self.alphas = self.alphas, alphas
        return effort

    def _extrapolate(self, alphas: Floats) -> None:
        """Carry each coefficient on along its line, as far as zero."""
        for coef, before, earlier, last, alpha in zip(
            self.lanes.coefs, self.before, self.earlier, self.alphas, alphas
        ):
            support = np.flatnonzero(coef != 0)
            now, reach = coef[support], min((last - alpha) / (earlier - last), 1.0) if earlier > last else 0.0
            ahead = now + reach * (now - before[support])
            before[:] = coef
            coef[support] = np.where(ahead * now > 0, ahead, 0.0)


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
    order = np.argsort(np.diff(X.indptr), kind="stable")  # loops of equal length in a row are predictable
    X = X[:, order]
    return Columns(X.data, X.indices.astype(np.uint32), X.indptr.astype(np.int64), X.shape[0]), order, origin


def _vectors(problem: Problem, order: Indices, origin: Floats) -> Floats:
    batch = problem.batch
    statistics, vectors = batch.statistics, np.empty((batch.tasks, MEANS + 1, batch.p))
    means, squares = statistics.means[:, :-1], statistics.squares[:, :-1]
    if not problem.options.fit_intercept:
        means, squares = np.zeros_like(means), squares + statistics.weight[:, None] * means**2
    vectors[:, TARGET], vectors[:, NORMS] = problem.gradients(problem.responses), np.sqrt(squares)
    vectors[:, L1], vectors[:, L2], vectors[:, MEANS] = problem.l1, problem.l2, means - origin
    return vectors.take(order, axis=2)
