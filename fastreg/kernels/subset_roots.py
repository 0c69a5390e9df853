"""Square roots of the cross-products of ``[X y]``, and orthogonal operations on them.

Subset searches see each task as a root: a few rows with the same cross-products as its centred, weighted
columns scaled to length 1. y is the last column. A group is a run of columns that enter and leave together.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastreg.kernels.blas import LOWER, dpotrf, dpotri
from fastreg.kernels.linalg import axpy, copy, dot, fill
from fastreg.kernels.runtime.language import (
    Array,
    Cube,
    Ints,
    Mat,
    OutCube,
    OutMat,
    OutVec,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)

Flags = Annotated[NDArray[np.int8], Array("int8", 1)]
FlagMat = Annotated[NDArray[np.int8], Array("int8", 2)]
OutFlags = Annotated[NDArray[np.int8], Array("int8", 1, True)]
OutFlagMat = Annotated[NDArray[np.int8], Array("int8", 2, True)]
OutFlagCube = Annotated[NDArray[np.int8], Array("int8", 3, True)]

TIE = 1e-13  # residual sums of squares that differ by a smaller share are equal


class Roots(NamedTuple):
    """The root of every task."""

    rows: Cube  # (tasks, height, p + 1)
    noise: Mat  # (tasks, p + 1): a column whose residual has a smaller squared length is dependent
    starts: Ints  # group g is columns starts[g] to starts[g + 1]


@kernel
def copy_flags(flags: Flags, out: OutFlags) -> None:
    """Copy a flag for each group."""
    for group in range(flags.shape[0]):
        out[group] = flags[group]


@kernel
def factor_task(products: Mat, scales: Vec, root: OutMat, inverse: OutMat) -> float:
    """Take a Cholesky root of the scaled products, and ``invert`` it. Infinity means that there is none."""
    p = root.shape[0] - 1
    for i in range(p + 1):
        for j in range(i, p + 1):
            root[i, j] = products[i, j] * scales[i] * scales[j]
        root[i, i] = 1.0
    if dpotrf(LOWER, p, root[0], p + 1):
        return math.inf
    left = 1.0 if scales[p] else 0.0
    for i in range(p):
        root[i, p] /= root[i, i]
        left -= root[i, p] * root[i, p]
        for j in range(i + 1, p):
            root[j, p] -= root[i, j] * root[i, p]
    root[p, p] = math.sqrt(max(left, 0.0))
    trace = invert(root, inverse)
    for i in range(p):
        if not scales[i]:  # a constant column stood in as one orthogonal to all the rest
            root[i, i] = 0.0
    return trace


@kernel
def invert(root: Mat, inverse: OutMat) -> float:
    """Write the inverse Gram matrix of a triangular root and, below it, the least-squares coefficients.

    Return its trace, which is within a factor p of the condition number.
    """
    p = root.shape[0] - 1
    coef, trace = inverse[p], 0.0
    for i in range(p):
        copy(root[i, :p], inverse[i])
    if dpotri(LOWER, p, inverse[0], inverse.shape[1]):
        return math.inf
    for i in range(p - 1, -1, -1):
        coef[i] = (root[i, p] - dot(root[i, i + 1 : p], coef[i + 1 :])) / root[i, i]
        trace += inverse[i, i]
        for j in range(i):
            inverse[i, j] = inverse[j, i]
    return trace


@kernel
def factor_into(
    products: Cube, scales: Mat, roots: OutCube, inverses: OutCube, traces: OutVec, t: int
) -> None:
    """Do one task of ``factor_products``."""
    traces[t] = factor_task(products[t], scales[t], roots[t], inverses[t])


@parallel_kernel
def factor_products(products: Cube, scales: Mat, roots: OutCube, inverses: OutCube, traces: OutVec) -> None:
    """Run ``factor_task`` on every task. ``roots`` starts as zeros."""
    for task in prange(roots.shape[0]):
        factor_into(products, scales, roots, inverses, traces, task)


@kernel
def reflect(rows: OutMat, top: int, j: int, first: int, sums: OutVec) -> None:
    """Zero column j below row ``top`` by a reflection, applied to ``len(sums)`` columns from ``first``."""
    stop, below = first + sums.shape[0], 0.0
    for i in range(top + 1, rows.shape[0]):
        below += rows[i, j] * rows[i, j]
    if below == 0.0:
        return
    length = math.copysign(math.sqrt(below + rows[top, j] * rows[top, j]), rows[top, j])
    rows[top, j] += length
    fill(sums, 0.0)
    for i in range(top, rows.shape[0]):
        if rows[i, j]:
            axpy(rows[i, j], rows[i, first:stop], sums)
    scale = -1.0 / (length * rows[top, j])
    for i in range(top, rows.shape[0]):
        if rows[i, j]:
            axpy(scale * rows[i, j], sums, rows[i, first:stop])
            rows[i, j] = 0.0
    rows[top, j] = -length


@kernel
def rotate(cos: float, sin: float, upper: OutVec, lower: OutVec) -> None:
    """Apply a Givens rotation to two rows."""
    for i in range(upper.shape[0]):
        upper[i], lower[i] = cos * upper[i] + sin * lower[i], cos * lower[i] - sin * upper[i]


@kernel
def measure(rows: Mat, first: int, norms: OutVec, dots: OutVec) -> None:
    """Add the squares of ``len(norms)`` columns from ``first``, and their products with the last of them."""
    for i in range(rows.shape[0]):
        row = rows[i, first:]
        y = row[norms.shape[0] - 1]
        for j in range(norms.shape[0]):
            norms[j] += row[j] * row[j]
            dots[j] += row[j] * y


@kernel
def residual_squares(rows: Mat, columns: Ints, noise: Vec, work: OutMat) -> float:
    """Regress the last of ``columns`` on the others by Gram-Schmidt, and return the RSS."""
    height, last = rows.shape[0], columns.shape[0] - 1
    for a in range(last + 1):
        for i in range(height):
            work[a, i] = rows[i, columns[a]]
    for a in range(last):
        column = work[a, :height]
        norm = dot(column, column)
        if norm > noise[columns[a]]:
            for b in range(a + 1, last + 1):
                axpy(-dot(column, work[b]) / norm, column, work[b])
    return dot(work[last, :height], work[last])
