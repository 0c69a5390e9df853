"""Unpenalised polynomials in one variable, by the recurrence of the rows' own orthogonal polynomials."""

from math import sqrt

from fastreg.kernels.columns import Matrix
from fastreg.kernels.polynomial import Models, Rows
from fastreg.kernels.runtime.language import (
    Mat,
    OutCube,
    OutInts,
    OutMat,
    Vec,
    kernel,
    parallel_kernel,
    prange,
)


@kernel
def recur_task(
    X: Matrix, tasks: Rows, box: Mat, steps: Vec, out: Models, task: int, rows: OutMat, terms: OutMat
) -> bool:
    """Fit one task's degrees, and tell whether its polynomials stayed orthogonal."""
    start, size, count = tasks.starts[task], tasks.starts[task + 1] - tasks.starts[task], terms.shape[1] - 1
    padded, indices, weights = (size + 15) // 16 * 16, tasks.rows[start:], tasks.weights[start:]
    t, roots, residuals, now, before = rows[0], rows[1], rows[2], rows[3], rows[4]
    centre, scale, level = box[0, 0], 1.0 / box[1, 0], tasks.y[indices[0]]
    for i in range(size):
        t[i], residuals[i] = X.values[indices[i] * X.row_step] - centre, tasks.y[indices[i]] - level
    norm, moment, load = 0.0, 0.0, 0.0
    for i in range(size):
        t[i], roots[i] = t[i] * scale, sqrt(weights[i])
        residuals[i], now[i], before[i] = residuals[i] * roots[i], roots[i], 0.0
        norm += weights[i]
        moment += weights[i] * t[i]
        load += residuals[i] * roots[i]
    for i in range(size, padded):
        t[i], roots[i], residuals[i], now[i], before[i] = 0.0, 0.0, 0.0, 0.0, 0.0
    # Row k of `terms` is the fit of degree k, with its RSS at the end. Two more hold the latest polynomials.
    own, older, weight, b = terms[count], terms[count + 1], norm, 0.0
    for j in range(count + 1):
        own[j], older[j] = 0.0 if j else 1.0, 0.0
    for k in range(count):
        a, c, fit, last = moment / norm, load / norm, terms[k], terms[k - 1 if k else count + 1]
        for j in range(k + 1):
            fit[j] = (last[j] if j < k else 0.0) + c * own[j]
            older[j] = steps[j + 1] * own[j + 1] + steps[j] * own[max(j - 1, 0)] - a * own[j] - b * older[j]
        older[k + 1] = steps[k + 1] * own[k]
        own, older = older, own
        following, moment, load, rss, drift = 0.0, 0.0, 0.0, 0.0, 0.0
        for i in range(padded):
            residual, value = residuals[i] - c * now[i], (t[i] - a) * now[i] - b * before[i]
            residuals[i], before[i], now[i] = residual, now[i], value
            following += value * value
            moment += value * value * t[i]
            load += value * residual
            rss += residual * residual
            drift += value * roots[i]
        fit[count] = rss
        if k < count - 1 and not (
            drift * drift < 1e-22 * following * weight and following > 1e-10 * norm * (a * a + b)
        ):
            return False
        b, norm = following / norm, following
    for model in range(out.sizes.shape[1]):
        k, w = out.sizes[task, model] - 1, out.coefs[task, model]
        for j in range(k + 1):
            w[j] = terms[k, j]
        w[0] += level
        out.df[task, model], out.rss[task, model] = k, terms[k, count]
    return True


@kernel
def recur_share(
    X: Matrix,
    tasks: Rows,
    box: Mat,
    steps: Vec,
    out: Models,
    solved: OutInts,
    rows: OutCube,
    terms: OutCube,
    worker: int,
) -> None:
    """Do one worker's share of ``fit_by_recurrence``."""
    for task in range(len(solved) * worker // len(rows), len(solved) * (worker + 1) // len(rows)):
        solved[task] = recur_task(X, tasks, box, steps, out, task, rows[worker], terms[worker])


@parallel_kernel
def fit_by_recurrence(
    X: Matrix, tasks: Rows, box: Mat, steps: Vec, out: Models, solved: OutInts, rows: OutCube, terms: OutCube
) -> None:
    """Fit every degree in one variable without a penalty, in O(n) time a degree.

    The polynomials that are orthogonal on a task's own rows obey a recurrence of three terms. It is carried
    out on their values and, side by side, on their coefficients in the box's basis.
    """
    for worker in prange(rows.shape[0]):
        recur_share(X, tasks, box, steps, out, solved, rows, terms, worker)
