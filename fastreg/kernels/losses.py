"""The losses of empirical risk minimisation, with their derivatives in the score.

A two-class label y is 0 or 1, and the margin is the score times ``2y - 1``.
"""

from math import copysign, exp, log1p

from fastreg.kernels.linalg import fill
from fastreg.kernels.runtime.language import OutMat, OutVec, Vec, kernel

SQUARED, LOGISTIC, HINGE, PERCEPTRON = 0, 1, 2, 3


@kernel
def decay(x: float) -> float:
    """Return ``exp(-|x|)``, down to ``exp(-128)``. Unlike the C library's, it vectorises."""
    t = min(abs(x), 128.0) * (1 / 256)
    s = t * t
    low = 1.0 + t * (1 / 2) + s * (1 / 6 + t * (1 / 24))
    middle = 1 / 120 + t * (1 / 720) + s * (1 / 5040 + t * (1 / 40320))
    high = 1 / 362880 + t * (1 / 3628800) + s * (1 / 39916800)
    grown = t * (low + s * s * (middle + s * s * high))  # expm1(t)
    for _ in range(8):
        grown *= grown + 2.0  # expm1 of twice the argument
    return 1.0 / (1.0 + grown)


@kernel
def log_one_plus(x: float) -> float:
    """Return ``log(1 + x)`` for x in [0, 1], by the series of atanh. It vectorises too."""
    halved = 0.5 + copysign(0.5, x - 0.41421356237309503)  # 0 or 1. GCC would branch on a comparison.
    z = (x - halved) / (x + 2.0 + halved)
    s = z * z
    f = s * s
    low = 1.0 + s * (1 / 3) + f * (1 / 5 + s * (1 / 7))
    middle = 1 / 9 + s * (1 / 11) + f * (1 / 13 + s * (1 / 15))
    series = low + f * f * (middle + f * f * (1 / 17 + s * (1 / 19)))
    return 2.0 * z * series + 0.6931471805599453 * halved


@kernel
def logistic(margin: float, decayed: float) -> float:
    """Return ``log(1 + exp(-margin))``, given ``exp(-|margin|)``."""
    return log_one_plus(decayed) + max(-margin, 0.0)


@kernel
def doubt(margin: float, decayed: float) -> float:
    """Return the probability of the wrong class, given ``exp(-|margin|)``."""
    return max(decayed, copysign(1.0, -margin)) / (1.0 + decayed)


@kernel
def value(loss: int, score: float, y: float) -> float:
    """Return one row's loss."""
    if loss == SQUARED:
        return 0.5 * (score - y) * (score - y)
    margin = score * (2.0 * y - 1.0)
    if loss == LOGISTIC:
        return logistic(margin, exp(-abs(margin)))
    return max((1.0 if loss == HINGE else 0.0) - margin, 0.0)


@kernel
def slope(loss: int, score: float, y: float) -> float:
    """Return the derivative of ``value``. At the kink it is that of the sloping side."""
    if loss == SQUARED:
        return score - y
    sign = 2.0 * y - 1.0
    margin = score * sign
    if loss == LOGISTIC:
        return -sign * doubt(margin, exp(-abs(margin)))
    return -sign if margin <= (1.0 if loss == HINGE else 0.0) else 0.0


@kernel
def differentiate(loss: int, y: Vec, weights: Vec, scores: OutVec) -> float:
    """Replace each score by its weighted slope, and return the weighted loss."""
    total = 0.0
    if loss == LOGISTIC:
        for i in range(scores.shape[0]):  # two short loops overlap their turns better than a long one
            margin = (2.0 * y[i] - 1.0) * scores[i]
            total += weights[i] * max(-margin, 0.0)
            scores[i] = copysign(decay(margin), margin)
        for i in range(scores.shape[0]):
            total += weights[i] * log_one_plus(abs(scores[i]))
            scores[i] = (1.0 - 2.0 * y[i]) * weights[i] * doubt(scores[i], abs(scores[i]))
        return total
    for i in range(scores.shape[0]):
        total += weights[i] * value(loss, scores[i], y[i])
        scores[i] = weights[i] * slope(loss, scores[i], y[i])
    return total


@kernel
def differentiate_softmax(y: Vec, weights: Vec, scores: OutMat, first: int, spare: OutMat) -> float:
    """Do the same for the multinomial loss, on ``len(y)`` columns of ``scores`` from ``first`` on.

    The other classes are summed apart from the row's own, so that a tiny loss keeps its digits.
    """
    count = y.shape[0]
    top, own, others = spare[0, first:], spare[1, first:], spare[2, first:]
    fill(top[:count], -1e300)
    fill(others[:count], 0.0)
    for k in range(scores.shape[0]):
        row = scores[k, first:]
        for i in range(count):
            top[i] = max(top[i], row[i])
            own[i] = row[i] if y[i] == k else own[i]
    for k in range(scores.shape[0]):
        row = scores[k, first:]
        for i in range(count):
            row[i] = decay(top[i] - row[i])
            others[i] += 0.0 if y[i] == k else row[i]
    total = 0.0
    for i in range(count):
        behind = top[i] - own[i]
        own[i] = decay(behind)
        total += weights[i] * (behind + log1p(others[i] + (own[i] - 1.0) if behind > 0.0 else others[i]))
        top[i] = weights[i] / (own[i] + others[i])
    for k in range(scores.shape[0]):
        row = scores[k, first:]
        for i in range(count):
            row[i] = top[i] * (-others[i] if y[i] == k else row[i])
    return total


@kernel
def shrink(x: float, threshold: float) -> float:
    """Move x towards 0 by ``threshold``, and no further: the proximal step of the l1 penalty."""
    # A choice, not a difference: reassociation must not leave a rounding error in place of the 0.
    return 0.0 if abs(x) <= threshold else x - (threshold if x > 0.0 else -threshold)


@kernel
def residual(x: float, gradient: float, l1: float) -> float:
    """Return the subgradient of least magnitude, which is 0 at the optimum."""
    return shrink(gradient, l1) if x == 0.0 else gradient + (l1 if x > 0.0 else -l1)
