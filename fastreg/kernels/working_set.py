"""Working sets for wide data: gather columns, grow their Gram matrix, and scan the other columns."""

from math import sqrt
from typing import NamedTuple

from fastreg.kernels.blas import PLAIN, TRANSPOSED, dgemm
from fastreg.kernels.columns import Matrix, Weighting, centre, load_column
from fastreg.kernels.lasso import NORMS, TARGET
from fastreg.kernels.linalg import axpy, copy, dot, fill
from fastreg.kernels.runtime.language import (
    Cube,
    IntMat,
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

VIOLATOR = 1e3  # added to the score of a column that violates optimality


class WorkingSets(NamedTuple):
    """Each task's chosen columns. Those from ``done[task]`` up to ``sizes[task]`` are still to be gathered."""

    columns: IntMat  # (tasks, capacity)
    done: Ints
    sizes: Ints
    values: OutCube  # (tasks, capacity, n): the columns, centred and times `roots`
    means: OutMat
    grams: OutCube
    vectors: OutCube  # as in Quadratics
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
def residual_part(sets: WorkingSets, coefs: Mat, out: OutMat, task: int, part: int, parts: int) -> None:
    """Do one part of a task of ``find_residuals``."""
    n = out.shape[1]
    start, stop = n * part // parts, n * (part + 1) // parts
    for row in range(len(out)):
        copy(sets.responses[task, start:stop], out[row, start:])
    if len(out) and start < stop:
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


class Scan(NamedTuple):
    """Residuals to test against every column. Task t has the rows ``starts[t]`` up to ``starts[t + 1]``."""

    residuals: Mat  # (rows, n), weighted
    transposed: Mat  # the same as (n, rows), for sparse X
    starts: Ints
    slabs: Ints  # of each group of tasks; the groups are of one size
    alphas: Vec  # (rows,)
    noise: Vec  # (rows,); times `norms`, it bounds the rounding error of a gradient
    norms: Vec  # (p,)
    inverses: Mat  # (tasks, p): 1 / l1, and 0 for the columns to pass over
    ahead: Vec  # (tasks,) the penalty to forecast for
    positive: bool


@kernel
def find_gradients(X: Matrix, scan: Scan, group: int, start: int, out: OutMat, sums: OutVec) -> None:
    """Multiply a group's residuals by the columns from ``start`` on, as many as fit in ``out``."""
    first, rows = scan.starts[group * (len(scan.ahead) // len(scan.slabs))], len(out)
    width = min(out.shape[1], X.p - start)
    if len(X.starts):
        for j in range(width):
            fill(sums[:rows], 0.0)
            for entry in range(X.starts[start + j], X.starts[start + j + 1]):
                axpy(X.values[entry], scan.transposed[X.rows[entry]], sums)
            for row in range(rows):
                out[row, j] = sums[row]
    else:
        corner = X.values[scan.slabs[group] * X.n * X.row_step + start * X.column_step :]
        layout, lead = PLAIN, X.row_step
        if X.column_step != 1:
            layout, lead = TRANSPOSED, X.column_step
        dgemm(
            layout,
            PLAIN,
            width,
            rows,
            X.n,
            1.0,
            corner,
            lead,
            scan.residuals[first],
            X.n,
            0.0,
            out,
            out.shape[1],
        )


@kernel
def score_columns(
    scan: Scan, task: int, start: int, gradients: Mat, scores: OutVec, violations: OutVec
) -> None:
    """Score one task's tile of columns by their largest gradient over its bound, now and as forecast."""
    first, last = scan.starts[task], len(gradients) - 1
    inverses, norms, mirror = scan.inverses[task, start:], scan.norms[start:], 0.0 if scan.positive else -1.0
    fill(scores, 0.0)
    for row in range(last + 1):
        gradient, noise, scale, count = (
            gradients[row],
            scan.noise[first + row],
            1.0 / scan.alphas[first + row],
            0.0,
        )
        for j in range(len(scores)):
            ratio = (max(gradient[j], mirror * gradient[j]) + noise * norms[j]) * inverses[j] * scale
            count += 1.0 if ratio > 1.0 else 0.0
            scores[j] = max(scores[j], ratio)
        violations[first + row] += count
    # Between kinks a gradient is linear in the penalty.
    before = last // 2
    now, earlier, gap = (
        gradients[last],
        gradients[before],
        scan.alphas[first + before] - scan.alphas[first + last],
    )
    reach = (scan.alphas[first + last] - scan.ahead[task]) / gap if gap > 0.0 else 0.0
    scale = 1.0 / scan.ahead[task]
    for j in range(len(scores)):
        forecast = now[j] + reach * (now[j] - earlier[j])
        ratio = min(max(forecast, mirror * forecast) * inverses[j] * scale, VIOLATOR)
        scores[j] = scores[j] + VIOLATOR if scores[j] > 1.0 else max(scores[j], ratio)


@kernel
def scan_share(
    X: Matrix, scan: Scan, scores: OutMat, violations: OutMat, scratch: OutCube, worker: int
) -> None:
    """Do one worker's share of ``scan_columns``."""
    own, width, size = scratch[worker], scratch.shape[2], len(scan.ahead) // len(scan.slabs)
    tiles, workers = (X.p + width - 1) // width, len(scratch)
    jobs = len(scan.slabs) * tiles
    for job in range(jobs * worker // workers, jobs * (worker + 1) // workers):
        group, start = job // tiles, job % tiles * width
        first = scan.starts[group * size]
        rows = scan.starts[(group + 1) * size] - first
        if rows:
            find_gradients(X, scan, group, start, own[:rows], violations[workers + worker])
        for task in range(group * size, (group + 1) * size):
            if scan.starts[task] < scan.starts[task + 1]:
                gradients = own[scan.starts[task] - first : scan.starts[task + 1] - first]
                out = scores[task, start : min(start + width, X.p)]
                score_columns(scan, task, start, gradients, out, violations[worker])


@parallel_kernel
def scan_columns(X: Matrix, scan: Scan, scores: OutMat, violations: OutMat, scratch: OutCube) -> None:
    """Count each residual's violators, and score each task's columns: those near 1 are about to enter.

    ``scratch`` is (workers, a group's rows, tile width). Each worker adds its counts to its own row of
    ``violations``, (2 * workers, rows), whose second half is scratch.
    """
    for worker in prange(len(scratch)):
        scan_share(X, scan, scores, violations, scratch, worker)
