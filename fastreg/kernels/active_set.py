"""The exact lasso and elastic net on a Gram matrix G, by an active-set method.

    minimise  w'Gw/2 - c'w + alpha * sum(l1[j] * |w[j]| + l2[j] * w[j]^2 / 2)

On the active columns, with their signs fixed, the minimum solves a linear system whose Cholesky factor is
updated as columns come and go. A round admits the columns that violate optimality, then takes Newton steps,
each cut short where a coefficient reaches zero and leaves. It ends when no column violates optimality by
more than its own rounding error.
"""

from math import inf, sqrt
from typing import NamedTuple

from fastreg.kernels.cholesky import backward, delete_column, forward, forward_rows
from fastreg.kernels.linalg import EPS, axpy, copy, dot, fill
from fastreg.kernels.runtime.language import Ints, Mat, OutInts, OutMat, OutVec, Vec, kernel

BLOCK = 48  # the most columns admitted in one round
SCRATCH_ROWS = BLOCK + 3
FULL = -1  # the factor has no room for another column
DEPENDENT = 1e-11  # a column with less than this share outside the active columns' span enters alone


class Quadratic(NamedTuple):
    """One problem over ``len(target)`` columns. The Gram matrix may be larger."""

    gram: Mat
    target: Vec  # c = X'y
    norms: Vec  # the square roots of G's diagonal
    l1: Vec
    l2: Vec
    energy: float  # y'y
    positive: bool


class ActiveSet(NamedTuple):
    """A solution and its factor. Vectors, and the rows of ``scratch``, have room for every column."""

    coef: OutVec
    gradient: OutVec  # c - Gw
    signs: OutVec  # 0 marks an inactive column
    order: OutInts  # the active columns in the factor's order, then the candidates to join them
    count: OutInts  # type: ignore[assignment]  # (1,)
    factor: OutMat  # R, with R'R = G + alpha * diag(l2) on the active columns
    scratch: OutMat  # (SCRATCH_ROWS, columns); row 0 holds z, where R'z is the active columns' residual


@kernel
def find_gradient(q: Quadratic, columns: Ints, coef: Vec, out: OutVec) -> None:
    """Compute ``c - Gw`` afresh, for a w that is zero outside ``columns``."""
    m = len(q.target)
    copy(q.target, out)
    for group in range(len(columns) // 4):
        four = columns[4 * group :]
        a, b, c, d = q.gram[four[0]], q.gram[four[1]], q.gram[four[2]], q.gram[four[3]]
        wa, wb, wc, wd = coef[four[0]], coef[four[1]], coef[four[2]], coef[four[3]]
        for j in range(m):
            out[j] -= (wa * a[j] + wb * b[j]) + (wc * c[j] + wd * d[j])
    for i in range(len(columns) // 4 * 4, len(columns)):
        axpy(-coef[columns[i]], q.gram[columns[i], :m], out)


@kernel
def rounding(norms: Vec, energy: float, coef: Vec) -> float:
    """Bound the rounding error of a gradient entry, per unit of its column's norm."""
    total = sqrt(energy)
    for j in range(len(norms)):
        total += norms[j] * abs(coef[j])
    return 4.0 * EPS * total


@kernel
def duality_gap(q: Quadratic, alpha: float, coef: Vec, gradient: Vec) -> float:
    """Give the gap at the rescaled residual, where each dual constraint is allowed its rounding error.

    The l2 term counts as extra rows of X. The Gram matrix itself is not read.
    """
    noise = 4.0 * rounding(q.norms, q.energy, coef)
    scale, squares, penalty, inner = 1.0, q.energy, 0.0, 0.0
    for j in range(len(q.target)):
        slope = gradient[j] - alpha * q.l2[j] * coef[j]
        pull, limit = slope if q.positive else abs(slope), alpha * q.l1[j] + noise * q.norms[j]
        if pull * scale > limit:
            scale = limit / pull
        squares -= coef[j] * (q.target[j] + slope)
        penalty += alpha * q.l1[j] * abs(coef[j])
        inner += coef[j] * slope
    return 0.5 * (1.0 - scale) * (1.0 - scale) * max(squares, 0.0) + abs(penalty - scale * inner)


@kernel
def extend(q: Quadratic, s: ActiveSet, alpha: float, offered: int, sift: bool) -> None:
    """Append to the factor the candidates that follow the active columns in ``order``, at most ``BLOCK``.

    With ``sift`` they are violators at zero: z is extended, and a candidate is passed over if those before
    it settle its violation or nearly span it. A spanned column that does enter gets a tiny pivot, so that
    the next step runs along the null vector until some coefficient reaches zero.
    """
    start, z, rows = s.count[0], s.scratch[0], s.scratch[3 : 3 + offered]
    for i in range(offered):
        source, row = q.gram[s.order[start + i]], rows[i]
        for a in range(start):
            row[a] = source[s.order[a]]
    forward_rows(s.factor, start, rows)
    k = start
    for i in range(offered):
        j, row = s.order[start + i], rows[i]
        for a in range(start, k):
            row[a] = (q.gram[j, s.order[a]] - dot(rows[a - start, :a], row)) / rows[a - start, a]
        diagonal = q.gram[j, j] + alpha * q.l2[j]
        pivot = diagonal - dot(row[:k], row)
        row[k] = sqrt(max(pivot, 8.0 * EPS * diagonal))
        if sift:
            sign = 1.0 if s.gradient[j] > 0.0 else -1.0
            excess = s.gradient[j] - sign * alpha * q.l1[j] - dot(row[:k], z)
            if (
                sign * excess <= 0.0
                or (k > start and pivot < DEPENDENT * diagonal)
                or (q.positive and sign < 0.0)
            ):
                continue
            s.signs[j], z[k] = sign, excess / row[k]
        if k < start + i:
            copy(row[: k + 1], rows[k - start])
        s.order[k] = j
        k += 1
    for a in range(k):
        for column in range(max(a, start), k):
            s.factor[a, column] = rows[column - start, a]
    s.count[0] = k


@kernel
def remove(s: ActiveSet, position: int) -> None:
    """Make the column at a position of the factor inactive."""
    k, j = s.count[0], s.order[position]
    s.coef[j], s.signs[j] = 0.0, 0.0
    delete_column(s.factor, position, s.scratch[0, :k], s.scratch[2])
    for a in range(position, k - 1):
        s.order[a] = s.order[a + 1]
    s.count[0] = k - 1


@kernel
def refactor(q: Quadratic, s: ActiveSet, alpha: float, kept: int, total: int) -> None:
    """Keep the factor of the first ``kept`` columns in ``order``, and extend it to the first ``total``."""
    s.count[0] = kept
    while s.count[0] < total:
        extend(q, s, alpha, min(total - s.count[0], BLOCK), False)


@kernel
def restart(q: Quadratic, s: ActiveSet, alpha: float, start: Vec) -> None:
    """Move to the coefficients ``start``, reusing what it can of the factor.

    Where G or the l2 term has changed, set ``count`` and ``signs`` to 0 first.
    """
    for position in range(s.count[0] - 1, -1, -1):
        if start[s.order[position]] == 0.0:
            remove(s, position)
    total = s.count[0]
    for j in range(len(q.target)):
        if start[j] != 0.0 and s.signs[j] == 0.0:
            s.order[total] = j
            total += 1
        s.coef[j], s.signs[j] = start[j], int(start[j] > 0.0) - int(start[j] < 0.0)
    refactor(q, s, alpha, s.count[0], total)
    find_gradient(q, s.order[:total], s.coef, s.gradient)


@kernel
def find_violators(q: Quadratic, s: ActiveSet, gradient: Vec, alpha: float, noise: float) -> int:
    """List the worst inactive columns after the active ones in ``order``, worst first, and count them."""
    found, best, scores = 0, s.order[s.count[0] :], s.scratch[1]
    limit = min(8 + s.count[0] // 2, BLOCK)
    for j in range(len(q.target)):
        excess = (gradient[j] if q.positive else abs(gradient[j])) - alpha * q.l1[j]
        if excess > noise * q.norms[j] and s.signs[j] == 0.0 and q.norms[j] > 0.0:
            score, place = excess / q.norms[j], found
            while place > 0 and scores[place - 1] < score:
                if place < limit:
                    best[place], scores[place] = best[place - 1], scores[place - 1]
                place -= 1
            if place < limit:
                best[place], scores[place] = j, score
            found = min(found + 1, limit)
    return found


@kernel
def descend(q: Quadratic, s: ActiveSet, alpha: float) -> None:
    """Take Newton steps to the minimum over the active columns, dropping those that reach zero."""
    z, reaches = s.scratch[0], s.scratch[3]
    while s.count[0]:
        k, length = s.count[0], 1.0
        step = s.scratch[1, :k]
        copy(z[:k], step)
        backward(s.factor, step)
        for a in range(k):
            j, reaches[a] = s.order[a], inf
            if s.signs[j] * (s.coef[j] + step[a]) <= 0.0 and (q.positive or alpha * q.l1[j] > 0.0):
                reaches[a] = abs(s.coef[j] / step[a]) if step[a] != 0.0 else 0.0
                length = min(length, reaches[a])
        for a in range(k):
            s.coef[s.order[a]] += length * step[a]
            z[a] *= 1.0 - length
        for a in range(k - 1, -1, -1):
            if reaches[a] <= length * (1.0 + 4.0 * EPS):
                remove(s, a)
        if length == 1.0:
            return


@kernel
def is_settled(q: Quadratic, s: ActiveSet, alpha: float, noise: float) -> bool:
    """Put the active columns' residual in z, and tell whether it is within rounding error."""
    z, settled = s.scratch[0], True
    for a in range(s.count[0]):
        j = s.order[a]
        z[a] = s.gradient[j] - alpha * (q.l1[j] * s.signs[j] + q.l2[j] * s.coef[j])
        if abs(z[a]) > noise * q.norms[j]:
            settled = False
    return settled


@kernel
def take_round(q: Quadratic, s: ActiveSet, alpha: float, settled: bool, offered: int) -> None:
    """Admit what it pays to of the candidates, and move to the minimum over the active columns."""
    k = s.count[0]
    if settled:
        fill(s.scratch[0, :k], 0.0)
    else:
        forward(s.factor, s.scratch[0, :k])
    extend(q, s, alpha, min(offered, len(s.factor) - k), True)
    descend(q, s, alpha)
    find_gradient(q, s.order[: s.count[0]], s.coef, s.gradient)


@kernel
def minimise(q: Quadratic, s: ActiveSet, alpha: float, max_rounds: int) -> int:
    """Solve from a start whose gradient and factor are current. Return the rounds taken, or ``FULL``."""
    refinements = 0
    for rounds in range(max_rounds):
        noise, offered = rounding(q.norms, q.energy, s.coef), 0
        settled = is_settled(q, s, alpha, noise)
        if settled or rounds:  # at a new penalty, the active columns move before the violators are known
            offered = find_violators(q, s, s.gradient, alpha, noise)
            if not offered:
                if settled or refinements == 20:
                    return rounds
                refinements += 1
            elif s.count[0] == len(s.factor):
                return FULL
        take_round(q, s, alpha, settled, offered)
    return max_rounds


@kernel
def anticipate(q: Quadratic, s: ActiveSet, alpha: float, forecast: Vec) -> None:
    """Take a first round at a new penalty, offering the columns that a forecast gradient has violating."""
    noise = rounding(q.norms, q.energy, s.coef)
    take_round(q, s, alpha, is_settled(q, s, alpha, noise), find_violators(q, s, forecast, alpha, noise))


@kernel
def glide(q: Quadratic, s: ActiveSet, alpha: float, before: Vec, reach: float, forecast: Vec) -> bool:
    """Go on along the line from ``before`` without a solve, and tell whether it had no kink to stop it."""
    kinks, coef = 0, s.coef[: len(q.target)]
    for j in range(len(coef)):
        ahead = coef[j] + reach * (coef[j] - before[j])
        stays = (before[j] * coef[j] > 0.0) & (ahead * coef[j] > 0.0)
        idle = (before[j] == 0.0) & (s.signs[j] == 0.0) & (abs(forecast[j]) <= alpha * q.l1[j])
        kinks += not (stays | idle)
    if kinks:
        return False
    for j in range(len(coef)):
        coef[j] += reach * (coef[j] - before[j])
    find_gradient(q, s.order[: s.count[0]], coef, s.gradient)
    return True


@kernel
def unshrink(q: Quadratic, s: ActiveSet, out: OutVec) -> bool:
    """Write the lasso's least-squares refit to ``out``. Tell whether it is well enough conditioned."""
    step, sound = s.scratch[1, : s.count[0]], True
    for a in range(len(step)):
        step[a] = s.gradient[s.order[a]]
        if s.factor[a, a] < 1e-3 * q.norms[s.order[a]]:
            sound = False
    forward(s.factor, step)
    backward(s.factor, step)
    fill(out, 0.0)
    for a in range(len(step)):
        out[s.order[a]] = s.coef[s.order[a]] + step[a]
    return sound
