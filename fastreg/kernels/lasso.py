"""Follow the lasso paths of many tasks, each on its own Gram matrix."""

from math import nan
from typing import NamedTuple

from fastreg.kernels.active_set import (
    FULL,
    ActiveSet,
    Quadratic,
    anticipate,
    duality_gap,
    glide,
    minimise,
    refactor,
    restart,
    rounding,
    unshrink,
)
from fastreg.kernels.linalg import EPS, copy, dot
from fastreg.kernels.runtime.language import (
    Cube,
    Ints,
    Mat,
    OutCube,
    OutIntMat,
    OutMat,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)

TARGET, NORMS, L1, L2 = range(4)
COEF, GRADIENT, SIGNS, EARLIER, SCRATCH = range(5)
ONWARD, AGAIN = range(2)


class Quadratics(NamedTuple):
    """A ``Quadratic`` for each task, over its first ``sizes[task]`` columns."""

    grams: Cube
    vectors: Cube  # (tasks, 4, columns): TARGET, NORMS, L1, L2
    energies: Vec
    sizes: Ints


class ActiveSets(NamedTuple):
    """An ``ActiveSet`` for each task."""

    vectors: OutCube  # (tasks, rows, columns): COEF, GRADIENT, SIGNS, the EARLIER gradient, SCRATCH
    orders: OutIntMat  # (tasks, 1 + columns): the count, then the order
    factors: OutCube


class Rules(NamedTuple):
    """How to solve, and when to stop."""

    positive: bool
    ridged: bool  # there is an l2 term, so each penalty needs its own factor
    descent: bool  # use coordinate descent alone
    tolerance: float  # of the gap, over y'y, for coordinate descent
    max_rounds: int
    max_size: int  # stop after the first model with more non-zero coefficients


class Solutions(NamedTuple):
    """The models at each task's descending penalties."""

    alphas: Mat  # (tasks, models)
    coefs: OutCube  # (tasks, models, columns)
    refits: OutCube  # the same for the least-squares refits, or empty. NaN comes first in one that failed.
    gaps: OutMat
    rss: OutMat
    rounds: OutIntMat


@kernel
def record(q: Quadratic, s: ActiveSet, out: Solutions, task: int, model: int, rounds: int) -> None:
    """Store a solution, with its duality gap and residual sum of squares."""
    coef = s.coef[: len(q.target)]
    copy(coef, out.coefs[task, model])
    # Where large coefficients cancel, the rounding of G itself leaves the objective in doubt.
    doubt = rounding(q.norms, 0.0, coef) ** 2 / (64.0 * EPS)
    out.gaps[task, model] = duality_gap(q, out.alphas[task, model], coef, s.gradient) + doubt
    out.rss[task, model], out.rounds[task, model] = (
        q.energy - dot(q.target, coef) - dot(coef, s.gradient),
        rounds,
    )


@kernel
def follow_path(
    problems: Quadratics, states: ActiveSets, rules: Rules, out: Solutions, spans: OutIntMat, task: int
) -> None:
    """Do one task of ``follow_paths``."""
    m, given, own, span = problems.sizes[task], problems.vectors[task], states.vectors[task], spans[task]
    q = Quadratic(
        problems.grams[task], given[TARGET, :m], given[NORMS, :m], given[L1], given[L2],
        problems.energies[task], rules.positive,
    )  # fmt: skip
    order = states.orders[task]
    s = ActiveSet(
        own[COEF], own[GRADIENT], own[SIGNS], order[1:], order[:1], states.factors[task], own[SCRATCH:]
    )
    alphas, earlier, forecast = out.alphas[task], own[EARLIER], s.scratch[2]
    for model in range(span[0], span[1]):
        alpha, coef = alphas[model], out.coefs[task, model]
        if model == span[0]:
            restart(q, s, alpha, coef if span[2] == AGAIN else s.coef)
        if rules.ridged:
            refactor(q, s, alpha, 0, s.count[0])
        if model > max(span[0], 1) and alphas[model - 2] > alphas[model - 1] and s.count[0] > 16:
            # Between kinks the gradient is linear in the penalty.
            reach = (alphas[model - 1] - alpha) / (alphas[model - 2] - alphas[model - 1])
            for j in range(m):
                forecast[j] = s.gradient[j] + reach * (s.gradient[j] - earlier[j])
            copy(s.gradient[:m], earlier)
            if rules.ridged or not glide(q, s, alpha, out.coefs[task, model - 2], reach, forecast):
                anticipate(q, s, alpha, forecast)
        else:
            copy(s.gradient[:m], earlier)
        rounds = minimise(q, s, alpha, rules.max_rounds)
        record(q, s, out, task, model, rounds)
        if len(out.refits) and not unshrink(q, s, out.refits[task, model]):
            out.refits[task, model, 0] = nan
        if rounds == FULL or s.count[0] > rules.max_size:
            span[1] = model + 1
            return


@parallel_kernel
def follow_paths(
    problems: Quadratics, states: ActiveSets, rules: Rules, out: Solutions, spans: OutIntMat
) -> None:
    """Solve each task's models from ``spans[task, 0]`` up to ``spans[task, 1]``, which an early stop lowers.

    ``spans[task, 2]`` says where to start: ``ONWARD`` from the task's state, or ``AGAIN`` from the
    coefficients already stored for the first of those models.
    """
    for task in prange(len(spans)):
        follow_path(problems, states, rules, out, spans, task)
