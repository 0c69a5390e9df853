"""Solve ``(G + alpha * diag(penalties)) w = c`` for many tasks and values of alpha.

Small matrices are factored in plain loops: a LAPACK call would cost more than the arithmetic.
"""

from math import sin, sqrt
from typing import NamedTuple

from fastreg.kernels.blas import PLAIN, UPPER, dpotrf, dtrtri
from fastreg.kernels.linalg import axpy, dot, fill
from fastreg.kernels.runtime.language import (
    Cube,
    Mat,
    OutCube,
    OutInts,
    OutMat,
    OutVec,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)

CONDITION_LIMIT = 1e6  # a Gram matrix worse than this leaves fewer than ten digits
LOOP_SIZE = 32  # the largest matrix that is factored without LAPACK
SHARED_MODELS = 4  # penalties that repay a reduction to tridiagonal form
LANES = 64  # penalties solved side by side


class Systems(NamedTuple):
    """Each task's m equations."""

    products: Cube  # (tasks, q, q): G is the lower triangle of the first m rows, and each later row is a c
    penalties: Mat  # (tasks, m)
    noise: Mat  # (tasks, m), added to the diagonal in judging the condition
    alphas: Mat  # (tasks, models)
    need_df: bool


class Solutions(NamedTuple):
    """What is found for each task."""

    values: OutCube  # (tasks, models * targets, m)
    df: OutMat  # (tasks, models), the trace of G (G + alpha * diag(penalties))^-1
    solved: OutInts  # 0 where some system was too ill-conditioned, and the rest is then undefined


class Scratch(NamedTuple):
    """Each worker's arrays."""

    matrices: OutCube  # (workers, m, m)
    vectors: OutCube  # (workers, 5 + targets, m)
    lanes: OutCube  # (workers, 2 * m + 3, LANES)


@kernel
def cholesky(matrix: OutMat) -> bool:
    """Factor a lower triangle in place, and tell whether the matrix is positive definite."""
    m = matrix.shape[0]
    if m > LOOP_SIZE:
        return dpotrf(UPPER, m, matrix, m) == 0
    for j in range(m):
        row = matrix[j, :j]
        pivot = matrix[j, j] - dot(row, row)
        if not pivot > 0.0:
            return False
        matrix[j, j] = sqrt(pivot)
        scale = 1.0 / matrix[j, j]
        for i in range(j + 1, m):
            matrix[i, j] = (matrix[i, j] - dot(row, matrix[i])) * scale
    return True


@kernel
def inverse_diagonal(factor: OutMat, out: OutVec) -> None:
    """Invert a Cholesky factor in place, and find the diagonal of the whole matrix's inverse."""
    m = factor.shape[0]
    if m > LOOP_SIZE:
        dtrtri(UPPER, PLAIN, m, factor, m)
    else:
        for i in range(m):
            row, scale = factor[i], 1.0 / factor[i, i]
            for j in range(i):
                share, row[j] = -scale * row[j], 0.0
                axpy(share, factor[j, : j + 1], row)
            row[i] = scale
    fill(out, 0.0)
    for i in range(m):
        row = factor[i]
        for j in range(i + 1):
            out[j] += row[j] * row[j]


@kernel
def substitute(factor: Mat, w: OutVec) -> None:
    """Solve in place from a Cholesky factor."""
    m = factor.shape[0]
    for i in range(m):
        w[i] = (w[i] - dot(factor[i, :i], w)) / factor[i, i]
    for i in range(m - 1, -1, -1):
        w[i] /= factor[i, i]
        axpy(-w[i], factor[i, :i], w)


@kernel
def inverse_norm(factor: Mat, probe: OutVec) -> float:
    """Estimate the inverse's norm by inverse iteration, which is quickest when that norm stands out."""
    for i in range(probe.shape[0]):
        probe[i] = sin(1.0 + i * i)
    substitute(factor, probe)
    before = dot(probe, probe)
    substitute(factor, probe)
    return sqrt(dot(probe, probe) / before)


@kernel
def solve_by_cholesky(
    systems: Systems, task: int, model: int, out: Solutions, matrix: OutMat, vectors: OutMat
) -> bool:
    """Solve one system scaled to a unit diagonal, and tell whether it is well conditioned."""
    products, penalties, alpha = systems.products[task], systems.penalties[task], systems.alphas[task, model]
    m, scales, diagonal = matrix.shape[0], vectors[0], vectors[1]
    targets = products.shape[0] - m
    for i in range(m):
        scales[i] = 1.0 / sqrt(products[i, i] + alpha * penalties[i]) if products[i, i] > 0.0 else 0.0
        row, source = matrix[i], products[i]
        for j in range(i):
            row[j] = source[j] * scales[j] * scales[i]
        row[i] = 1.0
    if not cholesky(matrix):
        return False
    for target in range(targets):
        w = out.values[task, model * targets + target]
        for i in range(m):
            w[i] = products[m + target, i] * scales[i]
        substitute(matrix, w)
        for i in range(m):
            w[i] *= scales[i]
    if m <= LOOP_SIZE or (systems.need_df and alpha > 0.0):
        inverse_diagonal(matrix, diagonal)
    else:  # the inverse's norm bounds its diagonal, and is estimated in O(m^2) time
        fill(diagonal, inverse_norm(matrix, vectors[2]))
    df = 0.0
    for i in range(m):
        if scales[i] > 0.0:
            df += 1.0 - alpha * penalties[i] * scales[i] * scales[i] * diagonal[i]
            if not diagonal[i] * (1.0 + systems.noise[task, i] * scales[i] * scales[i]) < CONDITION_LIMIT:
                return False
    out.df[task, model] = max(df, 0.0)
    return True


@kernel
def tridiagonalise(matrix: OutMat, sides: OutMat, couplings: OutVec, product: OutVec) -> None:
    """Reduce a lower triangle by reflections ``I - v v'``, which are applied to each of ``sides`` too.

    ``couplings[i]`` gets the entry at (i, i - 1), and ``matrix[i, :i]`` the v that cleared the rest of it.
    """
    couplings[0] = 0.0
    for i in range(matrix.shape[0] - 1, 0, -1):
        v, u = matrix[i, :i], product[:i]
        length, last = sqrt(dot(v, v)), v[i - 1]
        couplings[i] = -length if last > 0.0 else length
        if length == 0.0:
            continue
        v[i - 1] = last - couplings[i]
        scale = 1.0 / sqrt(length * (length + abs(last)))
        for j in range(i):
            v[j] *= scale
        for j in range(i):
            row, share, total = matrix[j], v[j], 0.0
            for k in range(j):
                total += row[k] * v[k]
                u[k] += row[k] * share
            u[j] = total + row[j] * share
        axpy(-0.5 * dot(v, u), v, u)
        for j in range(i):
            row, share, total = matrix[j], v[j], u[j]
            for k in range(j + 1):
                row[k] -= share * u[k] + total * v[k]
        for side in range(sides.shape[0]):
            axpy(-dot(v, sides[side]), v, sides[side])


@kernel
def factor_lanes(matrix: Mat, couplings: Vec, alphas: Vec, lanes: OutMat) -> None:
    """Put the inverse pivots of ``T + alpha * I`` in the first m lanes, and its inverse's trace in the last.

    That trace is the derivative of the log determinant. A matrix that isn't positive gets a huge one.
    """
    m = matrix.shape[0]
    slopes, traces = lanes[2 * m + 1], lanes[2 * m + 2]
    fill(slopes, 0.0)
    fill(traces, 0.0)
    fill(lanes[2 * m], 0.0)
    for i in range(m):
        before, own = lanes[i - 1 if i else 2 * m], lanes[i]
        square, entry = couplings[i] * couplings[i], matrix[i, i]
        for a in range(alphas.shape[0]):
            share = square * before[a]
            own[a] = 1.0 / max(entry + alphas[a] - share, 1e-300)
            slopes[a] = (1.0 + share * slopes[a]) * own[a]
            traces[a] += slopes[a]


@kernel
def solve_lanes(matrix: Mat, couplings: Vec, side: Vec, count: int, lanes: OutMat) -> None:
    """Solve for one side at each factored alpha, and undo the reflections. Entry i is left in lane m + i."""
    m = matrix.shape[0]
    sums = lanes[2 * m, :count]
    for i in range(m):
        before, own, pivots = lanes[m + i - 1], lanes[m + i], lanes[i]
        entry, coupling = side[i], couplings[i]
        for a in range(count):
            own[a] = (entry - coupling * before[a]) * pivots[a]
    for i in range(m - 1, 0, -1):
        before, own, pivots = lanes[m + i], lanes[m + i - 1], lanes[i - 1]
        coupling = couplings[i]
        for a in range(count):
            own[a] -= coupling * pivots[a] * before[a]
    for i in range(1, m):
        fill(sums, 0.0)
        for j in range(i):
            axpy(matrix[i, j], lanes[m + j, :count], sums)
        for j in range(i):
            axpy(-matrix[i, j], sums, lanes[m + j])


@kernel
def solve_by_reduction(
    systems: Systems, task: int, out: Solutions, matrix: OutMat, vectors: OutMat, lanes: OutMat
) -> None:
    """Solve for every alpha from one tridiagonal form. Ill-conditioned systems get a df of -1."""
    products, alphas, m = systems.products[task], systems.alphas[task], matrix.shape[0]
    scales, couplings, sides = vectors[0], vectors[1], vectors[5:]
    targets, size = sides.shape[0], 0.0
    for i in range(m):
        scales[i] = 1.0 / sqrt(systems.penalties[task, i]) if products[i, i] > 0.0 else 0.0
        size = max(size, (products[i, i] + systems.noise[task, i]) * scales[i] * scales[i])
    for i in range(m + targets):
        row, source = matrix[i] if i < m else sides[i - m], products[i]
        scale = scales[i] if i < m else 1.0
        for j in range(min(i + 1, m)):
            row[j] = source[j] * scales[j] * scale
    tridiagonalise(matrix, sides, couplings, vectors[2])
    for first in range(0, alphas.shape[0], LANES):
        count = min(LANES, alphas.shape[0] - first)
        factor_lanes(matrix, couplings, alphas[first : first + count], lanes)
        for a in range(count):
            trace = lanes[2 * m + 2, a]
            sound = trace * size < CONDITION_LIMIT and size > 0.0
            out.df[task, first + a] = max(m - alphas[first + a] * trace, 0.0) if sound else -1.0
        for target in range(targets):
            solve_lanes(matrix, couplings, sides[target], count, lanes)
            for a in range(count):
                w = out.values[task, (first + a) * targets + target]
                for i in range(m):
                    w[i] = lanes[m + i, a] * scales[i]


@kernel
def solve_share(systems: Systems, out: Solutions, scratch: Scratch, worker: int) -> None:
    """Do one worker's share of ``solve_systems``."""
    tasks, models, workers = out.df.shape[0], out.df.shape[1], scratch.matrices.shape[0]
    matrix, vectors = scratch.matrices[worker], scratch.vectors[worker]
    for task in range(tasks * worker // workers, tasks * (worker + 1) // workers):
        shared = models >= SHARED_MODELS
        for j in range(matrix.shape[0]):
            shared = shared and systems.penalties[task, j] > 0.0
        if shared:
            solve_by_reduction(systems, task, out, matrix, vectors, scratch.lanes[worker])
        out.solved[task] = 1
        for model in range(models - 1, -1, -1):  # the weakest penalty is usually last, and the first to fail
            if shared and out.df[task, model] >= 0.0:
                continue
            if not solve_by_cholesky(systems, task, model, out, matrix, vectors):
                out.solved[task] = 0
                break


@parallel_kernel
def solve_systems(systems: Systems, out: Solutions, scratch: Scratch) -> None:
    """Solve every system that is well conditioned. An unknown with a zero on G's diagonal is set to 0."""
    for worker in prange(scratch.matrices.shape[0]):
        solve_share(systems, out, scratch, worker)
