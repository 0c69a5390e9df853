"""One proximal Newton step, from a Hessian that may be out of date or only diagonal.

    minimise  loss(x) + sum(l1[v] * |x[v]| + l2[v] * x[v]^2 / 2)

The step minimises a quadratic model of the loss plus the exact penalty: by Cholesky, by the lasso solver,
or by thresholding. The last few changes of gradient correct the model, as in L-BFGS. While no coefficient
changes sign that is L-BFGS itself, with the old Hessian as its preconditioner.
"""

from typing import NamedTuple

from fastreg.kernels.active_set import ActiveSet, Quadratic, find_gradient, minimise, restart
from fastreg.kernels.blas import PLAIN, TRANSPOSED, UPPER, dgemv, dpotrf, dtrsv
from fastreg.kernels.cholesky import backward, forward
from fastreg.kernels.linalg import axpy, copy, dot, fill
from fastreg.kernels.losses import residual, shrink
from fastreg.kernels.runtime.language import OutInts, OutMat, OutVec, Vec, inline_kernel, kernel

MEMORY = 8
DAMPING = 1e-13  # the share of its diagonal added to a Hessian, which may be singular

# Entries of `marks`. The Hessian covers the first BUILT of SIZE variables, and none means a diagonal model.
SIZE, BUILT, PAIRS, NEWEST = 0, 1, 2, 3


class Iterate(NamedTuple):
    """The current point. Vectors have an entry a variable."""

    x: OutVec
    gradient: OutVec  # of the loss and the l2 term
    l1: OutVec
    l2: OutVec
    direction: OutVec
    diagonal: OutVec  # the loss's curvature, in a diagonal model
    miss: OutVec  # how far the first step at the last penalty fell short of the solution
    moves: OutMat  # (MEMORY, variables): the last changes of x, in a ring
    changes: OutMat  # and of the gradient
    products: OutMat  # (2, MEMORY): move @ change, and scratch
    spare: OutMat  # (4, variables)
    hessian: OutMat  # of the loss
    marks: OutInts


@inline_kernel
def violation(it: Iterate) -> float:
    """Return the largest violation of optimality."""
    worst = 0.0
    for v in range(it.marks[SIZE]):
        worst = max(worst, abs(residual(it.x[v], it.gradient[v], it.l1[v])))
    return worst


@inline_kernel
def remember(it: Iterate, x: OutVec, gradient: OutVec) -> None:
    """Move to a new point, and keep the changes if they show curvature."""
    size, slot = it.marks[SIZE], (it.marks[NEWEST] + 1) % MEMORY
    move, change, dropped = it.moves[slot, :size], it.changes[slot, :size], 0
    for v in range(size):
        move[v], change[v] = x[v] - it.x[v], gradient[v] - it.gradient[v]
        dropped += x[v] == 0.0 and it.x[v] != 0.0
    copy(x[:size], it.x)
    copy(gradient[:size], it.gradient)
    it.products[0, slot] = dot(move, change)
    if it.products[0, slot] > 0.0 and not (dropped and it.marks[BUILT]):
        it.marks[NEWEST], it.marks[PAIRS] = slot, min(it.marks[PAIRS] + 1, MEMORY)
    else:
        it.marks[PAIRS] = 0


@kernel
def factorise(it: Iterate, s: ActiveSet, lasso: bool) -> None:
    """Factor a new Hessian, or the old one with a new l2 term."""
    size = it.marks[SIZE]
    if lasso:
        s.count[0] = 0
        fill(s.signs[:size], 0.0)
        q = Quadratic(it.hessian, it.spare[2, :size], it.spare[3, :size], it.l1, it.l2, 0.0, False)
        restart(q, s, 1.0, it.x)
        return
    extra = 0.0
    for _ in range(12):
        for v in range(size):
            copy(it.hessian[v, : v + 1], s.factor[v])
            s.factor[v, v] += it.l2[v] + extra
        if dpotrf(UPPER, size, s.factor, s.factor.shape[1]) == 0:
            return
        extra = max(100.0 * extra, 1e-16)


@inline_kernel
def solve_on_face(it: Iterate, s: ActiveSet) -> bool:
    """Try the model's minimum with the signs of x, by the lasso's factor alone. Tell whether they hold."""
    gradient, slack, step, moves = it.spare[0], it.spare[1], it.direction, s.scratch[1, : s.count[0]]
    for v in range(it.marks[SIZE]):
        if (it.x[v] == 0.0) != (s.signs[v] == 0.0) or (it.x[v] == 0.0 and abs(gradient[v]) > it.l1[v]):
            return False
        step[v] = 0.0
    for a in range(len(moves)):
        moves[a] = -slack[s.order[a]]
    forward(s.factor, moves)
    backward(s.factor, moves)
    for a in range(len(moves)):
        v = s.order[a]
        step[v] = moves[a]
        if it.l1[v] > 0.0 and (it.x[v] + moves[a]) * it.x[v] <= 0.0:
            return False
    return True


@inline_kernel
def solve_model(it: Iterate, s: ActiveSet, lasso: bool) -> None:
    """Find the minimum of the model whose gradient at x is ``spare[0]``, and write the step to it."""
    size, gradient, step = it.marks[SIZE], it.spare[0], it.direction
    if not it.marks[BUILT]:
        scale = 1.0
        if it.marks[PAIRS]:
            move, change, total = it.moves[it.marks[NEWEST]], it.changes[it.marks[NEWEST]], 0.0
            for v in range(size):
                total += change[v] * change[v] / (it.diagonal[v] + it.l2[v]) if move[v] != 0.0 else 0.0
            scale = it.products[0, it.marks[NEWEST]] / total
        for v in range(size):
            length = scale / (it.diagonal[v] + it.l2[v])
            step[v] = shrink(it.x[v] - length * gradient[v], length * it.l1[v]) - it.x[v]
    elif lasso:
        if solve_on_face(it, s):
            return
        q = Quadratic(it.hessian, it.spare[2, :size], it.spare[3, :size], it.l1, it.l2, 0.0, False)
        for v in range(size):
            it.spare[2, v] = it.l2[v] * it.x[v] - gradient[v]
        dgemv(PLAIN, size, size, 1.0, it.hessian, it.hessian.shape[1], it.x, 1, 1.0, it.spare[2], 1)
        find_gradient(q, s.order[: s.count[0]], s.coef, s.gradient)
        minimise(q, s, 1.0, 20 + size)
        for v in range(size):
            step[v] = s.coef[v] - it.x[v]
    else:
        for v in range(size):
            step[v] = -gradient[v]
        dtrsv(UPPER, TRANSPOSED, PLAIN, size, s.factor, s.factor.shape[1], step, 1)
        dtrsv(UPPER, PLAIN, PLAIN, size, s.factor, s.factor.shape[1], step, 1)


@inline_kernel
def propose(it: Iterate, s: ActiveSet, lasso: bool) -> float:
    """Write a step to ``direction``, and return the change of objective that the gradient predicts for it."""
    size, shares = it.marks[SIZE], it.products[1]
    gradient, slack, step = it.spare[0, :size], it.spare[1, :size], it.direction[:size]
    for v in range(size):
        slack[v] = residual(it.x[v], it.gradient[v], it.l1[v])
        gradient[v] = it.gradient[v] - slack[v]
    for age in range(it.marks[PAIRS]):
        pair = (it.marks[NEWEST] + MEMORY - age) % MEMORY
        shares[pair] = dot(slack, it.moves[pair]) / it.products[0, pair]
        axpy(-shares[pair], it.changes[pair, :size], slack)
    axpy(1.0, slack, gradient)
    solve_model(it, s, lasso)
    for v in range(size):
        slack[v] = it.x[v] + step[v]  # its signs are kept
    for age in range(it.marks[PAIRS] - 1, -1, -1):
        pair = (it.marks[NEWEST] + MEMORY - age) % MEMORY
        axpy(-shares[pair] - dot(step, it.changes[pair]) / it.products[0, pair], it.moves[pair, :size], step)
    return keep_signs(it, slack) if lasso else dot(step, it.gradient)


@inline_kernel
def keep_signs(it: Iterate, signs: Vec) -> float:
    """Stop each coefficient at zero where the step would take it against ``signs``. Return as ``propose``."""
    step, predicted = it.direction, 0.0
    for v in range(it.marks[SIZE]):
        x = it.x[v]
        move = -x if it.l1[v] > 0.0 and (x + step[v]) * signs[v] <= 0.0 else step[v]
        growth = (move if x > 0.0 else -move) if x * (x + move) > 0.0 else abs(x + move) - abs(x)
        step[v] = move
        predicted += it.gradient[v] * move + it.l1[v] * growth
    return predicted


@inline_kernel
def lead(it: Iterate, predicted: float) -> float:
    """Add the last miss to the first step at a penalty, whose aim is left in ``miss``. Return as above."""
    size, plain = it.marks[SIZE], it.spare[0]
    for v in range(size):
        plain[v] = it.direction[v]
        it.direction[v] += it.miss[v]
        it.miss[v] = it.x[v] + plain[v]
    led = keep_signs(it, it.miss)
    if led < 0.5 * predicted:
        return led
    copy(plain[:size], it.direction)
    return predicted
