"""Working sets for wide data: gather columns, grow their Gram matrix, and find residuals."""

from math import sqrt
from typing import NamedTuple

from fastreg.kernels.blas import PLAIN, TRANSPOSED, dgemm
from fastreg.kernels.columns import Matrix, Weighting, centre, load_column
from fastreg.kernels.lasso import NORMS, TARGET
from fastreg.kernels.linalg import axpy, copy, dot
from fastreg.kernels.runtime.language import (
    Cube,
    IntMat,
    Ints,
    Mat,
    OutCube,
    OutMat,
    kernel,
    parallel_kernel,
    prange,
)

FEW_ROWS = 7  # BLAS would spend more on packing the columns than on so few residuals


class WorkingSets(NamedTuple):
    """Each task's chosen columns. Those from ``done[task]`` up to ``sizes[task]`` are new."""

    columns: IntMat  # (tasks, capacity)
    values: OutCube  # (tasks, capacity, n): the columns, centred and times `roots`
    means: OutMat
    grams: OutCube
    vectors: OutCube  # as in Quadratics
    done: Ints
    sizes: Ints
    roots: Mat  # (tasks, n), the square roots of the weights
    responses: Mat  # y, centred and times `roots`
    slabs: Ints
    centred: bool


@kernel
def gather_part(X: Matrix, tasks: Weighting, sets: WorkingSets, task: int, part: int, parts: int) -> None:
    """Do one part of a task of ``gather``."""
    first, count, roots = sets.done[task], sets.sizes[task] - sets.done[task], sets.roots[task]
    for a in range(first + count * part // parts, first + count * (part + 1) // parts):
        column, mean = sets.values[task, a], 0.0
        load_column(X, sets.slabs[task], sets.columns[task, a], column)
        if sets.centred:
            mean = centre(column, tasks.weights[task], tasks.totals[task], tasks.anchors[task], column)
        for i in range(len(column)):
            column[i] *= roots[i]
        sets.means[task, a] = mean
        sets.vectors[task, TARGET, a] = dot(column, sets.responses[task])
        sets.vectors[task, NORMS, a] = sqrt(dot(column, column))


@parallel_kernel
def gather(X: Matrix, tasks: Weighting, sets: WorkingSets, parts: int) -> None:
    """Load the new columns, with their means, norms and products with y."""
    for job in prange(len(sets.sizes) * parts):
        gather_part(X, tasks, sets, job // parts, job % parts, parts)


@kernel
def grow_part(sets: WorkingSets, task: int, part: int, parts: int) -> None:
    """Do one part of a task of ``grow_grams``."""
    first, size, values, gram = sets.done[task], sets.sizes[task], sets.values[task], sets.grams[task]
    start, stop, n = size * part // parts, size * (part + 1) // parts, values.shape[1]
    if first == size or start == stop:
        return
    dgemm(
        TRANSPOSED, PLAIN, stop - start, size - first, n, 1.0, values[start], n, values[first], n,
        0.0, gram[first, start:], gram.shape[1],
    )  # fmt: skip
    for old in range(start, min(stop, first)):
        for new in range(first, size):
            gram[old, new] = gram[new, old]


@parallel_kernel
def grow_grams(sets: WorkingSets, parts: int) -> None:
    """Add the new columns' rows and columns to the Gram matrices."""
    for job in prange(len(sets.sizes) * parts):
        grow_part(sets, job // parts, job % parts, parts)


@kernel
def subtract_columns(columns: Mat, coefs: Mat, start: int, stop: int, out: OutMat) -> None:
    """Take ``coefs @ columns`` from entries ``start:stop`` of each row of ``out``, four columns at a time."""
    whole = len(columns) // 4 * 4
    for j in range(0, whole, 4):
        a, b, c, d = (
            columns[j, start:],
            columns[j + 1, start:],
            columns[j + 2, start:],
            columns[j + 3, start:],
        )
        for row in range(len(out)):
            w, residual = coefs[row, j:], out[row, start:stop]
            wa, wb, wc, wd = w[0], w[1], w[2], w[3]
            for i in range(len(residual) if wa or wb or wc or wd else 0):
                residual[i] -= (wa * a[i] + wb * b[i]) + (wc * c[i] + wd * d[i])
    for j in range(whole, len(columns)):
        for row in range(len(out)):
            axpy(-coefs[row, j], columns[j, start:stop], out[row, start:])


@kernel
def residual_part(sets: WorkingSets, coefs: Mat, out: OutMat, task: int, part: int, parts: int) -> None:
    """Do one part of a task of ``find_residuals``."""
    n = out.shape[1]
    start, stop = n * part // parts, n * (part + 1) // parts
    for row in range(len(out)):
        copy(sets.responses[task, start:stop], out[row, start:])
    if len(out) <= FEW_ROWS:
        subtract_columns(sets.values[task, : sets.sizes[task]], coefs, start, stop, out)
    elif start < stop:
        dgemm(
            PLAIN, PLAIN, stop - start, len(out), sets.sizes[task], -1.0, sets.values[task, 0, start:], n,
            coefs, coefs.shape[1], 1.0, out[0, start:], n,
        )  # fmt: skip
    roots = sets.roots[task, start:stop]
    for row in range(len(out)):
        residual = out[row, start:stop]
        for i in range(len(residual)):
            residual[i] *= roots[i]


@parallel_kernel
def find_residuals(
    sets: WorkingSets, coefs: Cube, firsts: Ints, starts: Ints, out: OutMat, parts: int
) -> None:
    """Put the weighted residuals of a task's models, from ``firsts[t]`` on, in rows ``starts[t]`` on."""
    for job in prange(len(firsts) * parts):
        residual_part(
            sets,
            coefs[job // parts, firsts[job // parts] :],
            out[starts[job // parts] : starts[job // parts + 1]],
            job // parts,
            job % parts,
            parts,
        )
