"""Exact leave-one-out residuals for every penalty, from one decomposition."""

from collections.abc import Iterator

import numpy as np

from fastreg.design.batch import Batch, RowBatch, as_matrix
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.rows import RowSets
from fastreg.kernels.columns import Matrix
from fastreg.kernels.ridge_rows import Smoother, leave_out
from fastreg.kernels.runtime.threads import thread_count
from fastreg.progress import Progress
from fastreg.solvers.ridge.equations import ROUND_WORK, centred_response, padded_rows
from fastreg.solvers.ridge.options import RidgeOptions
from fastreg.solvers.ridge.solve import solve_ridge
from fastreg.solvers.ridge.spectrum import full_spectrum

_LEAST_DIVISOR = 1e-4  # a row whose leverage is closer to 1 than this is refitted, since the formula cancels
_HEAVY = 1e6
_BLOCK_ROWS = 192
_DENSE_SIZE = 2**22  # entries of sparse rows that are made dense at a time


def leave_one_out_residuals(batch: Batch, alphas: Floats, options: RidgeOptions) -> Floats:
    """Give each row's residual under the fit without it, (tasks, models, targets, rows).

    It is the row's own residual over one less its leverage. Where least squares interpolates, both are
    multiples of alpha, which is divided out beforehand. The tasks have equally many rows, at least two.
    """
    batch.require_rows("exact leave-one-out")
    (rows, weights), (tasks, models), p = padded_rows(batch), alphas.shape, batch.p
    n, targets = rows.shape[1], batch.targets
    reserve(2.0 * alphas.size * targets * n, f"the leave-one-out errors of {n} rows")
    spectrum = full_spectrum(batch, options)
    y, _ = centred_response(batch, rows, weights, options.fit_intercept)
    spare = 1 - options.fit_intercept * weights / weights.sum(axis=1, keepdims=True)
    values, levers = spectrum.values, -spectrum.inverses(alphas)
    if (full := spectrum.rank >= n - options.fit_intercept).any():
        top = values[full].max(axis=1, keepdims=True, where=spectrum.charged[full], initial=0.0)
        shares = spectrum.charged[full] / np.where(values[full] > 0, values[full], np.inf)
        levers[full] *= -(top + alphas[full])[:, :, None] * shares[:, None]
        y[full], spare[full] = 0.0, 0.0
    products, vectors, centres = spectrum.products, spectrum.vectors, spectrum.centres[:, :p].copy()
    chunks = _chunks(batch, rows, values.shape[1] * (p + models * (targets + 1)))
    if spectrum.dual:  # the scores are at hand, and stand in for the rows
        lengths = np.sqrt(values)[:, None]
        scores = np.multiply(vectors.mT, lengths / np.sqrt(weights)[:, :, None], order="C").reshape(-1, n)
        chunks = iter([(0, as_matrix(scores), np.arange(tasks * n).reshape(tasks, n))])
        products, vectors, centres = (
            products * lengths,
            np.tile(np.eye(n), (tasks, 1, 1)),
            np.zeros((tasks, n)),
        )
    gains = (levers[:, :, None] * products[:, None]).reshape(tasks, models * targets, -1)
    fit = Smoother(centres, vectors, np.ascontiguousarray(gains), levers, y, spare, weights)
    out, least = np.empty((tasks, models * targets, n)), np.empty((tasks, n))
    step = min(_BLOCK_ROWS, (n + 1) // 2 if tasks == 1 and n > 64 else n)
    work = np.empty((min(thread_count(), tasks * -(-n // step)), 2, step * max(vectors.shape[2], models)))
    with Progress(n, "leave-one-out") as progress:
        for first, X, own in chunks:
            leave_out(X, own, fit, first, out, least, work)
            progress.advance(own.shape[1])
    residuals = out.reshape(tasks, models, targets, n)
    if full.any() and not spectrum.dual:  # an interpolated row's small scores drown in its own weight
        least[full[:, None] & (weights > _HEAVY * weights.min(axis=1, keepdims=True))] = 0.0
    for task, row in zip(*np.nonzero(least < _LEAST_DIVISOR)):
        residuals[task, :, :, row] = _refit(batch, rows[task], weights[task], row, alphas[task], options)
    return residuals


def mean_squares(residuals: Floats) -> Floats:
    """Average the squared residuals over the targets, overwriting them."""
    squares = np.square(residuals, out=residuals)
    return squares[:, :, 0] if squares.shape[2] == 1 else squares.mean(axis=2)


def _chunks(batch: Batch, rows: Indices, work: int) -> Iterator[tuple[int, Matrix, Indices]]:
    """Cut each task's rows into runs. Yield where a run starts, a dense matrix, and its rows in that."""
    data = batch.require_rows("exact leave-one-out")
    X = data.raw.tocsr() if data.sparse else None
    step = max((_DENSE_SIZE // batch.p if data.sparse else ROUND_WORK // work) // batch.tasks, 64)
    for first in range(0, rows.shape[1], step):
        own = np.ascontiguousarray(rows[:, first : first + step])
        if X is None:
            yield first, batch.matrix, own
        else:
            yield first, as_matrix(X[own.ravel()].toarray()), np.arange(own.size).reshape(own.shape)


def _refit(
    batch: Batch, rows: Indices, weights: Floats, row: int, alphas: Floats, options: RidgeOptions
) -> Floats:
    data = batch.require_rows("exact leave-one-out")
    others = RowBatch(data, RowSets.join([(np.delete(rows, row), np.delete(weights, row))]))
    return data.y[rows[row]] - solve_ridge(others, alphas[None], options).predict(data.raw[[rows[row]]])[0]
