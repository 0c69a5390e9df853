"""Products with sparse columns. The rows of a CSR matrix are the columns of its transpose.

Unsigned indices spare Numba the test for a negative one, which shows in loops this short.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastreg.kernels.linalg import axpy, dot, fill
from fastreg.kernels.runtime.language import (
    Array,
    Ints,
    OutMat,
    OutVec,
    Vec,
    inline_kernel,
    kernel,
    parallel_kernel,
    prange,
)

RowNumbers = Annotated[NDArray[np.uint32], Array("uint32", 1)]


class Columns(NamedTuple):
    """Column j is ``values[starts[j]:]``: n dense entries, or where ``rows`` isn't empty a CSC column."""

    values: Vec
    rows: RowNumbers
    starts: Ints
    n: int


@inline_kernel
def column_dot(X: Columns, j: int, z: Vec) -> float:
    """Multiply column j by z."""
    if not len(X.rows):
        return dot(X.values[X.starts[j] : X.starts[j] + X.n], z)
    total = 0.0
    for entry in range(np.uint64(X.starts[j]), np.uint64(X.starts[j + 1])):
        total += X.values[entry] * z[X.rows[entry]]
    return total


@inline_kernel
def column_axpy(X: Columns, j: int, scale: float, out: OutVec) -> None:
    """Add a multiple of column j to ``out``."""
    if not len(X.rows):
        axpy(scale, X.values[X.starts[j] : X.starts[j] + X.n], out)
        return
    for entry in range(np.uint64(X.starts[j]), np.uint64(X.starts[j + 1])):
        out[X.rows[entry]] += scale * X.values[entry]


@inline_kernel
def weighted_axpy(X: Columns, j: int, scale: float, weights: Vec, out: OutVec) -> None:
    """Add a multiple of column j, times the weights, to ``out``."""
    if not len(X.rows):
        values = X.values[X.starts[j] :]
        for i in range(len(out)):
            out[i] += scale * values[i] * weights[i]
        return
    for entry in range(np.uint64(X.starts[j]), np.uint64(X.starts[j + 1])):
        out[X.rows[entry]] += scale * X.values[entry] * weights[X.rows[entry]]


@kernel
def correlate_run(X: Columns, first: int, stop: int, z: Vec, out: OutVec) -> None:
    """Multiply columns ``first:stop`` by z."""
    for j in range(first, stop):
        out[j] = column_dot(X, j, z)


@parallel_kernel
def correlate(X: Columns, cuts: Ints, z: Vec, out: OutVec) -> None:
    """Compute ``X' z``, in a lane for each run of columns."""
    for lane in prange(len(cuts) - 1):
        correlate_run(X, cuts[lane], cuts[lane + 1], z, out)


@kernel
def combine_run(X: Columns, first: int, stop: int, vector: Vec, outer: bool, out: OutVec) -> None:
    """Do columns ``first:stop`` of ``combine``."""
    fill(out, 0.0)
    for j in range(first, stop):
        column_axpy(X, j, column_dot(X, j, vector) if outer else vector[j], out)


@parallel_kernel
def combine(X: Columns, cuts: Ints, vector: Vec, outer: bool, out: OutMat) -> None:
    """Compute ``X v``, or with ``outer`` ``X X' v``, as the sum of the lanes' rows of ``out``."""
    for lane in prange(len(out)):
        combine_run(X, cuts[lane], cuts[lane + 1], vector, outer, out[lane])


@kernel
def add_squares(X: Columns, by_row: bool, out: OutVec) -> None:
    """Add up the squares in each row, or in each column."""
    for entry in range(len(X.rows) if by_row else 0):
        out[X.rows[entry]] += X.values[entry] * X.values[entry]
    for j in range(0 if by_row else len(out)):
        out[j] += dot(X.values[X.starts[j] : X.starts[j + 1]], X.values[X.starts[j] :])


@kernel
def add_outer_products(X: Columns, first: int, stop: int, weights: Vec, cross: OutMat) -> None:
    """Add the lower triangle of ``X diag(weights) X'`` over sorted sparse columns ``first:stop``."""
    for j in range(first, stop):
        start = np.uint64(X.starts[j])
        for entry in range(start, np.uint64(X.starts[j + 1])):
            out, scale = cross[X.rows[entry]], weights[j] * X.values[entry]
            for other in range(start, entry):
                out[X.rows[other]] += scale * X.values[other]
            out[X.rows[entry]] += scale * X.values[entry]
