"""Cyclic coordinate descent for the problem of ``active_set``, with covariance updates."""

from fastreg.kernels.active_set import ActiveSet, Quadratic, duality_gap, find_gradient
from fastreg.kernels.lasso import (
    COEF,
    GRADIENT,
    L1,
    L2,
    NORMS,
    SIGNS,
    TARGET,
    ActiveSets,
    Quadratics,
    Rules,
    Solutions,
    record,
)
from fastreg.kernels.linalg import axpy
from fastreg.kernels.runtime.language import IntMat, Ints, OutVec, kernel, parallel_kernel, prange

INNER_SWEEPS = 8  # over the non-zero coefficients, between sweeps over all


@kernel
def coordinate_minimum(pull: float, curvature: float, threshold: float, positive: bool) -> float:
    """Minimise ``curvature * w^2 / 2 - pull * w + threshold * |w|``. A column of zeros gets 0."""
    if curvature > 0.0 and pull > threshold:
        return (pull - threshold) / curvature
    if curvature > 0.0 and pull < -threshold and not positive:
        return (pull + threshold) / curvature
    return 0.0


@kernel
def sweep_gram(q: Quadratic, alpha: float, columns: Ints, coef: OutVec, gradient: OutVec) -> None:
    """Minimise over each of ``columns`` in turn, keeping the whole gradient current."""
    for i in range(len(columns)):
        j = columns[i]
        square, old = q.gram[j, j], coef[j]
        coef[j] = coordinate_minimum(
            gradient[j] + square * old, square + alpha * q.l2[j], alpha * q.l1[j], q.positive
        )
        if coef[j] != old:
            axpy(old - coef[j], q.gram[j, : len(q.target)], gradient)


@kernel
def descend_gram(q: Quadratic, s: ActiveSet, alpha: float, tolerance: float, max_rounds: int) -> int:
    """Sweep until the duality gap is within ``tolerance``, and return the rounds taken. No factor is kept."""
    m = len(q.target)
    for rounds in range(max_rounds):
        count = 0
        for j in range(m):
            if s.coef[j] != 0.0:
                s.order[count] = j
                count += 1
        s.count[0] = count
        for _ in range(INNER_SWEEPS * min(rounds, 1)):
            sweep_gram(q, alpha, s.order[:count], s.coef, s.gradient)
        find_gradient(q, s.order[:count], s.coef, s.gradient)
        if duality_gap(q, alpha, s.coef, s.gradient) <= tolerance:
            return rounds
        for j in range(m):
            s.order[j] = j
        sweep_gram(q, alpha, s.order[:m], s.coef, s.gradient)
    return max_rounds


@kernel
def descend_task(
    problems: Quadratics, states: ActiveSets, rules: Rules, out: Solutions, spans: IntMat, task: int
) -> None:
    """Do one task of ``descend_tasks``."""
    given, own, order, energy = (
        problems.vectors[task],
        states.vectors[task],
        states.orders[task],
        problems.energies[task],
    )
    q = Quadratic(
        problems.grams[task], given[TARGET], given[NORMS], given[L1], given[L2], energy, rules.positive
    )
    s = ActiveSet(own[COEF], own[GRADIENT], own[SIGNS], order[1:], order[:1], states.factors[task], own[:0])
    model = spans[task, 0]
    if model < spans[task, 1]:
        rounds = descend_gram(q, s, out.alphas[task, model], rules.tolerance * energy, rules.max_rounds)
        record(q, s, out, task, model, rounds)


@parallel_kernel
def descend_tasks(
    problems: Quadratics, states: ActiveSets, rules: Rules, out: Solutions, spans: IntMat
) -> None:
    """Go on with the first model of each task's span, as ``follow_paths`` takes them."""
    for task in prange(len(problems.grams)):
        descend_task(problems, states, rules, out, spans, task)
