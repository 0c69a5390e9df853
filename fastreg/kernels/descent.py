"""Cyclic coordinate descent for the problem of ``active_set``, with covariance updates."""

from fastreg.kernels.active_set import ActiveSet, Quadratic, duality_gap, find_gradient
from fastreg.kernels.linalg import axpy
from fastreg.kernels.runtime.language import Ints, OutVec, kernel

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
