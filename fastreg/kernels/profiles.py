"""Choose the coordinates in which first-order methods step, from a profile of row-major data.

They are the same whether X is dense or sparse. Only a column that is mostly non-zero is centred. Unless it is
to be standardised, a mostly zero column takes the size of its non-zero entries, or their usual size if that
is close.
"""

from math import exp, log, log2, sqrt
from typing import NamedTuple

from fastreg.kernels.linalg import fill
from fastreg.kernels.runtime.language import Mat, OutCube, OutMat, OutVec, Vec, inline_kernel, kernel
from fastreg.kernels.updates import Rows

SHARE, COUNT, ORIGIN, OFFSET, SQUARE, FACTS = range(6)
_PROFILED_ROWS = 1024  # enough to scale the steps by


class Terms(NamedTuple):
    """The penalties, and what the coordinates are for."""

    alphas: Mat  # (tasks, models)
    factors: Vec
    l1_ratio: float
    intercept: bool
    standardize: bool
    rescale: bool  # without it, or `standardize`, X is taken as it is


@inline_kernel
def observe(facts: OutMat, j: int, x: float, weight: float) -> None:
    """Add an entry of column j, unless it is zero. Sums are taken about the first one."""
    origin, count, stored = facts[ORIGIN, j], facts[COUNT, j], 1.0 if x != 0.0 else 0.0
    origin, share = origin if count > 0.0 else x, weight * stored
    facts[ORIGIN, j], facts[COUNT, j] = origin, count + stored
    facts[SHARE, j] += share
    facts[OFFSET, j] += share * (x - origin)
    facts[SQUARE, j] += share * (x - origin) * (x - origin)


@kernel
def profile(X: Rows, first: int, weights: Vec, stride: int, facts: OutMat) -> None:
    """Describe each column's non-zero entries in every stride-th row of the slab that begins at ``first``.

    That leaves their share of the weight, their count, their mean in ORIGIN, and their variance in SQUARE.
    """
    seen, total = 0, 0.0
    for row in range(FACTS):
        fill(facts[row], 0.0)
    for i in range(X.n):
        seen += weights[i] > 0.0
        if weights[i] == 0.0 or (seen - 1) % stride:
            continue
        weight = weights[i]
        total += weight
        if len(X.starts):
            for entry in range(X.starts[i], X.starts[i + 1]):
                observe(facts, X.columns[entry], X.values[entry], weight)
        else:
            x = X.values[(first + i) * X.p :]
            for j in range(X.p):
                observe(facts, j, x[j], weight)
    rows = float((seen + stride - 1) // stride)
    for j in range(X.p):
        inverse = 1.0 / max(facts[SHARE, j], 1e-300)
        offset = facts[OFFSET, j] * inverse
        facts[ORIGIN, j] += offset
        facts[SQUARE, j] = max(facts[SQUARE, j] * inverse - offset * offset, 0.0)
        facts[SHARE, j] = 1.0 if facts[COUNT, j] == rows else facts[SHARE, j] / total


@kernel
def choose_scales(facts: OutMat, terms: Terms) -> None:
    """Turn a profile into each column's centre, in ORIGIN, and its squared scale, in SQUARE."""
    shares, counts, centres, squares = facts[SHARE], facts[COUNT], facts[ORIGIN], facts[SQUARE]
    logs, total = 0.0, 0.0
    for j in range(len(shares)):
        share, mean = shares[j], centres[j]
        centred = share > 0.5 and terms.intercept
        variance = share * (squares[j] + (1.0 - share) * mean * mean)
        squares[j] = variance if centred or terms.standardize else squares[j] + mean * mean
        centres[j] = share * mean if centred else 0.0
    for j in range(0 if terms.standardize else len(shares)):
        if shares[j] <= 0.5 and squares[j] > 0.0:
            logs, total = logs + counts[j] * log(squares[j]), total + counts[j]
    usual = exp(logs / max(total, 1.0))
    for j in range(len(shares)):
        near = (squares[j] < 256.0 * usual) & ((squares[j] > usual / 256.0) | (counts[j] < 8.0))
        thin = (shares[j] <= 0.5) & (not terms.standardize)
        squares[j] = usual if (thin & near) | (squares[j] == 0.0) else squares[j]


@kernel
def set_columns(facts: Mat, terms: Terms, alpha: float, out: OutMat) -> None:
    """Write one model's centres, inverse scales, and l1 and l2 penalties in those units."""
    p, size, inverse = facts.shape[1], -1.0, 1.0
    for j in range(p):
        l1, l2 = alpha * terms.l1_ratio * terms.factors[j], alpha * (1.0 - terms.l1_ratio) * terms.factors[j]
        if terms.standardize:
            out[0, j], out[1, j], out[2, j], out[3, j] = (
                facts[ORIGIN, j],
                1.0 / sqrt(facts[SQUARE, j]),
                l1,
                l2,
            )
            continue
        # A power of two keeps the groups of lazy updates few, and a stiff penalty counts as spread.
        if terms.rescale and facts[SQUARE, j] + l2 != size:
            size = facts[SQUARE, j] + l2
            inverse = 0.5 ** float(int(log2(size) + 4097.0) // 2 - 2048)
        out[0, j], out[1, j] = facts[ORIGIN, j] if terms.rescale else 0.0, inverse
        out[2, j], out[3, j] = l1 * inverse, l2 * inverse * inverse
    out[0, p], out[1, p], out[2, p], out[3, p] = 0.0, 1.0, 0.0, 0.0


@kernel
def choose_coordinates(X: Rows, weights: Mat, slabs: int, terms: Terms, facts: OutMat, out: OutCube) -> None:
    """Fill in ``Runs.columns``. ``facts`` is scratch, (FACTS, p)."""
    tasks, models, rows = len(weights), terms.alphas.shape[1], 0
    for i in range(X.n):
        rows += weights[0, i] > 0.0
    stride = 1 if terms.standardize else max(rows // _PROFILED_ROWS, 1)
    for task in range(tasks):
        if terms.rescale or terms.standardize:
            profile(X, task // (tasks // slabs) * X.n, weights[task], stride, facts)
            choose_scales(facts, terms)
        for model in range(models):
            set_columns(facts, terms, terms.alphas[task, model], out[task * models + model])


@kernel
def describe_responses(y: Mat, weights: Mat, centred: bool, means: OutVec, spreads: OutVec) -> None:
    """Find each task's mean of y, or 0, and its root mean square about that, or 1 for want of any."""
    for task in range(len(weights)):
        own, values = weights[task], y[task // (len(weights) // len(y))]
        heaviest, total, offset, square = 0, 0.0, 0.0, 0.0
        for i in range(len(own)):
            heaviest = i if own[i] > own[heaviest] else heaviest
            total += own[i]
        for i in range(len(own)):
            offset += own[i] * (values[i] - values[heaviest])
        mean = values[heaviest] + offset / total if centred else 0.0
        for i in range(len(own)):
            square += own[i] * (values[i] - mean) * (values[i] - mean)
        means[task], spreads[task] = mean, sqrt(square / total) if square > 0.0 else 1.0
