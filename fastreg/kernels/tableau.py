"""A least-squares fit that columns enter and leave, with every other column's residual kept up to date.

The first ``rank`` rows hold Q'[X y], where Q is an orthonormal basis of the columns in the fit. A tableau
that starts from a root keeps the rest of it in the rows below, and changes by orthogonal steps alone. A wide
one has no such rows, and gets each new row from a row of the Gram matrix, which its caller supplies.
"""

import math
from typing import NamedTuple

from fastreg.kernels.linalg import axpy, copy, fill
from fastreg.kernels.runtime.language import Ints, Mat, OutInts, OutMat, OutVec, Vec, inline_kernel, kernel
from fastreg.kernels.subset_roots import OutFlags, measure, reflect, rotate

READY, MOVED, STARVED = 0, 1, 2
_SHORT = 0.01  # a residual this short has lost digits to subtraction, so it is measured again


class GramRows(NamedTuple):
    """The part of a wide problem's scaled Gram matrix that is known. All empty where there is a root."""

    rows: Mat  # (slots, p + 1)
    slots: Ints  # (p,), each column's place in `rows`, or -1
    band: Mat  # band[j, d] is entry (j, j + d), within a group


class Tableau(NamedTuple):
    """The fit on the groups that ``member`` flags. Dependent columns take no part in it."""

    rows: OutMat
    inverse: OutMat  # the transposed inverse of the triangle rows[:rank, basis]
    regressions: OutMat  # (rank, p + 1), every column's coefficients on the basis; no rows if not wanted
    norms: OutVec  # (p + 1,), the squared length of each column's residual; y's is the RSS
    dots: OutVec  # (p + 1,), the product of each column's residual with y's
    sums: OutVec  # (p + 1,), scratch
    basis: OutInts  # the columns in the fit, in the triangle's order
    rank: OutInts  # (1,)
    member: OutFlags
    owners: Ints  # (p,), each column's group
    noise: Vec
    gram: GramRows


@inline_kernel
def deduct(t: Tableau, row: Vec) -> int:
    """Take a new row's part out of ``norms`` and ``dots``, and count the residuals that are now short."""
    y, short = row[row.shape[0] - 1], 0
    for i in range(row.shape[0]):
        t.norms[i] -= row[i] * row[i]
        t.dots[i] -= row[i] * y
        short += t.norms[i] < _SHORT
    for r in range(t.rank[0]):
        t.norms[t.basis[r]], t.dots[t.basis[r]] = 0.0, 0.0
    return short


@kernel
def add_column(t: Tableau, j: int) -> None:
    """Bring in an independent column."""
    k = t.rank[0]
    row, inverse = t.rows[k], t.inverse[k, : k + 1]
    if t.gram.slots.shape[0]:
        copy(t.gram.rows[t.gram.slots[j]], row)
        for r in range(k):
            axpy(-t.rows[r, j], t.rows[r], row)
        scale = 1.0 / math.sqrt(t.norms[j])
        for i in range(row.shape[0]):
            row[i] *= scale
        row[j], row[row.shape[0] - 1] = 1.0 / scale, t.dots[j] * scale
    else:
        reflect(t.rows, k, j, 0, t.sums)
    t.basis[k], t.rank[0] = j, k + 1
    if deduct(t, row) > k + 1 and not t.gram.slots.shape[0]:
        fill(t.norms, 0.0)
        fill(t.dots, 0.0)
        measure(t.rows[k + 1 :], 0, t.norms, t.dots)
    fill(inverse, 0.0)
    for r in range(k):
        axpy(-t.rows[r, j] / row[j], t.inverse[r, : r + 1], inverse)
        t.inverse[r, k] = 0.0
    inverse[k] = 1.0 / row[j]
    if t.regressions.shape[0]:
        fill(t.regressions[k], 0.0)
        for i in range(k + 1):
            axpy(inverse[i], row, t.regressions[i])


@kernel
def remove_column(t: Tableau, position: int) -> None:
    """Take out ``basis[position]``."""
    k = t.rank[0] - 1
    for r in range(position, k):
        j = t.basis[r + 1]
        length = math.sqrt(t.rows[r, j] * t.rows[r, j] + t.rows[r + 1, j] * t.rows[r + 1, j])
        cos, sin = t.rows[r, j] / length, t.rows[r + 1, j] / length
        rotate(cos, sin, t.rows[r], t.rows[r + 1])
        rotate(cos, sin, t.inverse[r, : k + 1], t.inverse[r + 1])
        t.basis[r], t.rows[r + 1, j] = j, 0.0
    for r in range(position, k + 1):
        inverse = t.inverse[r]
        for i in range(position, k):
            inverse[i] = inverse[i + 1]
    if t.regressions.shape[0]:
        for i in range(k):
            if i >= position:
                copy(t.regressions[i + 1], t.regressions[i])
            axpy(-t.inverse[k, i], t.rows[k], t.regressions[i])
    measure(t.rows[k : k + 1], 0, t.norms, t.dots)
    t.rank[0] = k


@inline_kernel
def adjust(t: Tableau) -> int:
    """Move one column towards what ``member`` says. STARVED means that a Gram row is needed first."""
    for position in range(t.rank[0] - 1, -1, -1):
        if not t.member[t.owners[t.basis[position]]]:
            remove_column(t, position)
            return MOVED
    if t.rank[0] < t.basis.shape[0]:
        for j in range(t.owners.shape[0]):
            if t.member[t.owners[j]] and t.norms[j] > t.noise[j]:
                if t.gram.slots.shape[0] and t.gram.slots[j] < 0:
                    return STARVED
                add_column(t, j)
                return MOVED
    return READY


@kernel
def solve(t: Tableau, coef: OutVec) -> None:
    """Write the coefficient of every column."""
    fill(coef, 0.0)
    for r in range(t.rank[0] - 1, -1, -1):
        row = t.rows[r]
        left = row[coef.shape[0]]
        for i in range(r + 1, t.rank[0]):
            left -= row[t.basis[i]] * coef[t.basis[i]]
        coef[t.basis[r]] = left / row[t.basis[r]]
