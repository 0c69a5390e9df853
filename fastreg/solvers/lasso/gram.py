"""The lasso on moments, where the whole Gram matrix is at hand."""

from typing import Any

import numpy as np

from fastreg.design.limits import Floats, Indices, reserve
from fastreg.kernels.active_set import SCRATCH_ROWS
from fastreg.kernels.descent import descend_tasks
from fastreg.kernels.lasso import (
    L1,
    L2,
    NORMS,
    SCRATCH,
    TARGET,
    ActiveSets,
    Quadratics,
    Rules,
    Solutions,
    follow_paths,
)
from fastreg.kernels.runtime.threads import use_threads
from fastreg.progress import Progress
from fastreg.solvers.lasso.problem import UNLIMITED, Problem, Solved

_WORK = 2**27  # of tasks * models * p^2, between returns to Python


def empty_sets(tasks: int, columns: int, active: int) -> ActiveSets:
    """Allocate states with all coefficients 0, and room for so many active columns."""
    reserve(tasks * active**2, f"factoring {active} columns for {tasks} fit(s)")
    vectors = np.empty((tasks, SCRATCH + SCRATCH_ROWS, columns))
    vectors[:, :SCRATCH] = 0.0
    factors = np.empty((tasks, active, padded(active)))
    return ActiveSets(vectors, np.zeros((tasks, 1 + columns), np.int64), factors)


def padded(width: int) -> int:
    """Round a row up to an odd number of cache lines, so that a column doesn't fall in one cache set."""
    return width if width < 64 else (-(-width // 8) | 1) * 8


def empty_solutions(alphas: Floats, columns: int, refit: bool) -> Solutions:
    """Allocate room for the models at ``alphas``."""
    coefs = np.zeros((*alphas.shape, columns))
    refits = np.zeros(coefs.shape if refit else (0, 0, 0))
    gaps, rss = alphas * np.nan, alphas * np.nan
    return Solutions(alphas, coefs, refits, gaps, rss, np.zeros(alphas.shape, np.int64))


def solve_on_moments(problem: Problem, alphas: Floats, refit: bool) -> Solved:
    """Solve each task at its descending penalties."""
    (tasks, models), p, rules = alphas.shape, problem.batch.p, problem.options.rules
    products, vectors = problem.products, np.empty((tasks, 4, p))
    vectors[:, TARGET], vectors[:, L1], vectors[:, L2] = products[:, -1, :-1], problem.l1, problem.l2
    vectors[:, NORMS] = np.sqrt(np.maximum(products.diagonal(0, 1, 2)[:, :-1], 0))
    quadratics = Quadratics(products, vectors, problem.energies, np.array([p] * tasks))
    active = 0 if rules.descent else p if rules.ridged else min(p, int(problem.batch.counts.max()) + 8)
    if not (rules.ridged and tasks == 1 and models > 16 and active >= 256 and rules.max_size == UNLIMITED):
        out = _follow(quadratics, alphas, active, rules, refit)
        return Solved(
            out.coefs, None, problem.means, out.gaps, out.rounds, out.rss, out.refits if refit else None
        )
    # The elastic net factors anew at each penalty anyway, so one path is dealt to two threads.
    lanes = np.append(alphas, alphas[0, -1:])[: models + models % 2].reshape(-1, 2).T.copy()
    out = _follow(
        Quadratics._make(np.repeat(each, 2, axis=0) for each in quadratics), lanes, active, rules, False
    )

    def joined(each: Any) -> Any:
        return each.swapaxes(0, 1).reshape(1, -1, *each.shape[2:])[:, :models]

    return Solved(joined(out.coefs), None, problem.means, *map(joined, (out.gaps, out.rounds, out.rss)))


def _follow(quadratics: Quadratics, alphas: Floats, active: int, rules: Rules, refit: bool) -> Solutions:
    """Run the kernel down the penalties, returning to Python often enough for Ctrl-C."""
    (tasks, models), p = alphas.shape, quadratics.vectors.shape[2]
    states, out = empty_sets(tasks, p, active), empty_solutions(alphas, p, refit)
    step = 1 if rules.descent else max(_WORK // (tasks * p * p * (1 + rules.ridged * p // 128)), 1)
    spans = np.zeros((tasks, 3), np.int64)
    with use_threads(tasks), Progress(models, "lasso") as progress:
        for start in range(0, models, step):
            spans[:, :2] = start, min(start + step, models)
            if start:
                spans[states.orders[:, 0] > rules.max_size, 1] = 0
            if rules.descent:
                _descend(quadratics, states, rules, out, spans)
            else:
                follow_paths(quadratics, states, rules, out, spans)
            progress.advance(step)
    return out


def _descend(
    quadratics: Quadratics, states: ActiveSets, rules: Rules, out: Solutions, spans: Indices
) -> None:
    """Solve one penalty by coordinate descent, which can crawl, in spells short enough for Ctrl-C."""
    model, spell = spans[0, 0], max(_WORK // (8 * quadratics.grams.size + 2**10), 1)
    total = np.zeros(len(spans), np.int64)
    for done in range(0, rules.max_rounds, spell):
        descend_tasks(
            quadratics, states, rules._replace(max_rounds=min(spell, rules.max_rounds - done)), out, spans
        )
        total += out.rounds[:, model]
        if not (out.gaps[:, model] > rules.tolerance * quadratics.energies).any():
            break
    out.rounds[:, model] = total
