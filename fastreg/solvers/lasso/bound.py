"""The lasso in its constrained form: least squares subject to ``|w|_1 <= bound``."""

import numpy as np

from fastreg.design.limits import Floats
from fastreg.fits import Fits, concatenate
from fastreg.solvers.lasso.problem import Problem
from fastreg.solvers.lasso.routes import solve_lasso

_HALVINGS = (6, 12, 24, 46)  # of the largest penalty; the last is least squares to rounding error
_TRIALS = np.array([0.125, 0.0, -0.125])  # around the secant's root, as shares of the bracket


def solve_bounded(problem: Problem, bounds: Floats, relax: Floats | None = None) -> Fits:
    """Fit each task within its bounds, (tasks, models), and report the equivalent penalties."""
    alphas, slack = _equivalent_alphas(problem, bounds)
    fits = solve_lasso(problem, alphas, relax)
    if not slack.any():
        return fits
    plain = solve_lasso(problem, np.zeros((len(bounds), 1)))
    slack &= (
        norms(problem, plain) <= bounds
    )  # of many least-squares fits, the shortest in l2 may break the bound
    models = bounds.shape[1]
    return concatenate([fits, plain], problem.batch.p).take(np.where(slack, models, np.arange(models)))


def norms(problem: Problem, fits: Fits) -> Floats:
    """Give each model's l1 norm as the penalty measures it, (tasks, models)."""
    weights = problem.strengths / problem.batch.response.weight[:, None]
    weights = weights if fits.columns is None else weights[:, fits.columns]
    return (np.abs(fits.coefs[:, :, 0]) @ weights[:, :, None])[..., 0]


def _equivalent_alphas(problem: Problem, bounds: Floats) -> tuple[Floats, np.ndarray]:
    """Bracket each bound, then close in. The norm is piecewise linear, so the secant ends up exact."""
    for halvings in _HALVINGS:
        grid = problem.largest_alphas[:, None] * 0.5 ** np.arange(halvings + 1)
        reached = norms(problem, solve_lasso(problem, grid))
        slack = reached[:, -1:] < bounds
        if not slack.any():
            break
    goals = np.minimum(bounds, reached[:, -1:])[..., None]
    points, values = (np.repeat(array[:, None], bounds.shape[1], axis=1) for array in (grid, reached))
    for _ in range(60):
        misses = np.abs(values - goals)
        best = np.take_along_axis(points, misses.argmin(axis=2)[..., None], axis=2)[..., 0]
        after = np.maximum((values >= goals).argmax(axis=2), 1)[..., None] + [-1, 0]
        (high, low), (short, long) = (
            np.split(np.take_along_axis(a, after, 2), 2, 2) for a in (points, values)
        )
        if ((misses.min(axis=2, keepdims=True) <= 1e-13 * goals) | (high - low <= 1e-14 * high)).all():
            break
        share = np.divide(long - goals, long - short, out=np.zeros_like(goals), where=long > short)
        trials = low + (high - low) * np.clip(share + _TRIALS, 0, 1)
        found = norms(problem, solve_lasso(problem, trials.reshape(len(bounds), -1))).reshape(trials.shape)
        points, values = np.concatenate([high, trials, low], 2), np.concatenate([short, found, long], 2)
    return best, slack
