"""Exact leave-one-out residuals for every penalty, from one decomposition."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastreg.design.batch import Batch, RowBatch, as_matrix
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.products import matmul
from fastreg.design.rows import RowSets
from fastreg.kernels.columns import Matrix
from fastreg.kernels.ridge_rows import Smoother, leave_out
from fastreg.kernels.runtime.threads import use_threads
from fastreg.progress import Progress
from fastreg.solvers.ridge.equations import ROUND_WORK, centred_response, count_workers, padded_rows
from fastreg.solvers.ridge.options import RidgeOptions
from fastreg.solvers.ridge.solve import solve_ridge
from fastreg.solvers.ridge.spectrum import Spectrum, full_spectrum

Flags = NDArray[np.bool_]

LEAST_DIVISOR = 1e-4  # a leverage closer to 1 than this cancels when it is subtracted from 1
_ZERO, _RESOLVED = 1e-22, 1e-10  # between these, a row's part outside X's span can't be told from rounding
_HEAVY = 1e6  # an interpolated row this much heavier than another drowns its own small scores
_BLOCK_ROWS = 192
_DENSE_SIZE = 2**22  # entries of sparse rows that are made dense at a time


def leave_one_out_residuals(batch: Batch, alphas: Floats, options: RidgeOptions) -> Floats:
    """Give each row's residual under the fit without it, (tasks, models, targets, rows).

    It is the row's own residual over one less its leverage. Where the leverage nears 1 both are summed from
    their parts, and failing that the row is refitted. The tasks have equally many rows, at least two.
    """
    batch.require_rows("exact leave-one-out")
    rows, weights = padded_rows(batch)
    reserve(2.0 * alphas.shape[1] * batch.targets * rows.size, "holding every leave-one-out error")
    spectrum = full_spectrum(batch, options)
    if spectrum.dual:  # the rows' scores are at hand
        lengths = np.sqrt(spectrum.values)[:, None]
        outside, misses, known = _unexplained(batch, spectrum, options.fit_intercept, rows, weights)
        scores = spectrum.vectors * lengths.mT / np.sqrt(weights)[:, None]
        columns = replace(spectrum, products=spectrum.products * lengths)
        residuals, sound = _from_parts(columns, alphas, scores, weights, outside, misses)
        sound &= known
    else:
        residuals, sound = _by_leverage(batch, spectrum, alphas, options.fit_intercept, rows, weights)
        for task in np.flatnonzero(~sound.all(axis=1)).tolist():
            for places in np.array_split(hard := np.flatnonzero(~sound[task]), len(hard) // _BLOCK_ROWS + 1):
                residuals[task][..., places], sound[task, places] = _near_one(
                    batch, task, spectrum.task(task), alphas[task, None], options.fit_intercept, places
                )
    for task, row in zip(*np.nonzero(~sound)):
        residuals[task, :, :, row] = _refit(batch, rows[task], weights[task], row, alphas[task], options)
    return residuals


def mean_squares(residuals: Floats) -> Floats:
    """Average the squared residuals over the targets, overwriting them."""
    squares = np.square(residuals, out=residuals)
    return squares[:, :, 0] if squares.shape[2] == 1 else squares.mean(axis=2)


def _unexplained(
    batch: Batch, spectrum: Spectrum, fit_intercept: bool, rows: Indices, weights: Floats
) -> tuple[Floats, Floats, Flags]:
    """Give least squares' spare leverages and residuals on wide data, and tell where they are sound.

    They are 0 but for rows that depend on others.
    """
    if (spectrum.rank == batch.counts - fit_intercept).all():
        return np.zeros_like(weights), np.zeros_like(weights)[:, None], np.ones(weights.shape, bool)
    roots = np.sqrt(weights)[:, None]
    left = np.eye(rows.shape[1]) - spectrum.vectors.mT @ spectrum.vectors
    left -= fit_intercept * roots.mT * roots / weights.sum(axis=1)[:, None, None]
    left = left @ left  # a diagonal entry is now a sum of squares, which keeps its digits near 0
    outside = np.diagonal(left, axis1=1, axis2=2)
    misses = (centred_response(batch, rows, weights, fit_intercept)[0] * roots) @ left / roots
    inside, light = outside < _ZERO, weights < _HEAVY * weights.min(axis=1, keepdims=True)
    return outside * ~inside, misses * ~inside[:, None], (outside > _RESOLVED) | inside & light


def _by_leverage(
    batch: Batch, spectrum: Spectrum, alphas: Floats, fit_intercept: bool, rows: Indices, weights: Floats
) -> tuple[Floats, Flags]:
    """Apply the usual formula, in three matrix products a block of rows, and tell where it is sound."""
    (tasks, n), models, targets, p = rows.shape, alphas.shape[1], batch.targets, batch.p
    levers, rank = -spectrum.inverses(alphas), spectrum.values.shape[1]
    gains = np.multiply(levers[:, :, None], spectrum.products[:, None], order="C").reshape(tasks, -1, rank)
    y, _ = centred_response(batch, rows, weights, fit_intercept)
    spare = 1 - fit_intercept * weights / weights.sum(axis=1, keepdims=True)
    fit = Smoother(spectrum.centres[:, :p].copy(), spectrum.vectors, gains, levers, y, spare, weights)
    out, least = np.empty((tasks, models * targets, n)), np.empty((tasks, n))
    step, width = min(_BLOCK_ROWS, n), max(p, models)
    workers = count_workers(tasks * -(-n // step), 2 * step * width * rank)
    work = np.empty((workers, 2, step * width))
    with use_threads(workers), Progress(n, "leave-one-out") as progress:
        for first, X, own in _chunks(batch, rows, rank * (p + models * (targets + 1))):
            leave_out(X, own, fit, first, out, least, work)
            progress.advance(own.shape[1])
    return out.reshape(tasks, models, targets, n), least > LEAST_DIVISOR


def _near_one(
    batch: Batch, task: int, spectrum: Spectrum, alphas: Floats, fit_intercept: bool, places: Indices
) -> tuple[Floats, Flags]:
    """Do some rows of one task by parts, measuring what least squares leaves of each one's indicator."""
    data, (rows, weights), p = batch.require_rows("exact leave-one-out"), batch.rows(task), batch.p
    own = data.raw[rows[places]]
    scores = spectrum.vectors[0] @ ((own.toarray() if data.sparse else own) - spectrum.centres[0, :p]).T
    left = np.zeros((len(rows), len(places) + batch.targets))  # of the indicators, and then of y
    if spectrum.rank[0] < len(rows) - fit_intercept:
        left[places, np.arange(len(places))], left[:, len(places) :] = 1.0, data.y[rows]
        sides = np.vstack([(scores * weights[places]).T, spectrum.products[0]])
        coefs = (sides * spectrum.inverses(np.zeros((1, 1)))[0]) @ spectrum.vectors[0]
        left -= matmul(data.raw if len(rows) == len(data.y) else data.raw[rows], coefs.T)
        left -= fit_intercept * (weights @ left) / weights.sum()
    products = (left.T * weights) @ left[:, : len(places)] / weights[places]
    outside, misses = np.diagonal(products), products[len(places) :]
    inside = outside < _ZERO
    found, sound = _from_parts(
        spectrum,
        alphas,
        scores[None],
        weights[None, places],
        (outside * ~inside)[None],
        (misses * ~inside)[None],
    )
    return found[0], sound[0] & ((outside > _RESOLVED) | inside & (weights[places] < _HEAVY * weights.min()))


def _from_parts(
    spectrum: Spectrum, alphas: Floats, scores: Floats, weights: Floats, outside: Floats, misses: Floats
) -> tuple[Floats, Flags]:
    """Add what the penalty gives up to least squares' own residuals, ``misses``, and spare leverages.

    For a row that least squares fits exactly both sums are multiples of alpha, so a vanishing alpha stands
    for 0. ``scores`` is (tasks, rank, rows).
    """
    used = spectrum.charged & (spectrum.values > 0)
    values = np.where(used, spectrum.values, np.inf)
    alphas = np.maximum(alphas, 1e-40 * values.min(axis=1, keepdims=True, where=used, initial=1.0))
    lost = alphas[:, :, None] / (values[:, None] + alphas[:, :, None])
    leverages = scores**2 * weights[:, None] / values[:, :, None]
    gains = lost[:, :, None] * (spectrum.products / values[:, None])[:, None]
    residuals = (gains.reshape(len(gains), -1, values.shape[1]) @ scores).reshape(*gains.shape[:3], -1)
    divisors, sound = outside[:, None] + lost @ leverages, outside + leverages.sum(axis=1) > _RESOLVED**0.5
    return (misses[:, None] + residuals) / np.where(sound[:, None], divisors, 1.0)[:, :, None], sound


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
