"""Make a dense problem with many more columns than rows into small ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from fastreg.design.batch import as_matrix
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.products import matmul
from fastreg.kernels.linalg import EPS
from fastreg.kernels.newton import Settings
from fastreg.kernels.surveys import review, row_grams
from fastreg.solvers.logistic.design import Design, LogisticOptions, column_units
from fastreg.solvers.logistic.engine import minimise, pose

_ROUND = 20  # penalties solved on one pool of columns
_STRIDE = 0.35  # or fewer, if they fall below this share of the first
_ROUND_SIZE = 2**23  # gradients held at a time


@dataclass(frozen=True, eq=False)
class Solved:
    """Results, as in ``newton.Tasks``, over some of the columns: all, if ``columns`` is ``None``."""

    coefs: Floats
    reports: Floats
    columns: Indices | None = None


def solve_on_pools(design: Design, settings: Settings, alphas: Floats, starts: Floats) -> Solved:
    """Solve l1 problems on a pool of likely columns, several penalties at a time.

    One product of the slopes with X then proves the solutions, or finds violators, and ranks the next pool.
    """
    (tasks, models, _), (_, outputs, q) = alphas.shape, starts.shape
    free = ((design.l1 == 0) & (design.inverses > 0)).any(axis=0)
    inverses = np.divide(design.inverses, design.l1, out=np.zeros(design.l1.shape), where=design.l1 > 0)
    pool, starts, done, stop, pieces = np.union1d(np.flatnonzero(free), [0]), starts.copy(), 0, 1, []
    while done < models:
        kept = np.append(pool, q - 1)
        part = design.with_columns(pool)
        found = minimise(pose(part, settings, alphas[:, done:stop], starts[..., kept], trail=True))
        products = matmul(found.trail.reshape(-1, len(design.X)), design.X).reshape(tasks, -1, q - 1)
        levels = np.repeat(alphas[:, done:stop, 0] * (1 + settings.tol), outputs, axis=1)
        scores, violators, outside = np.zeros(inverses.shape), np.empty(levels.shape), inverses.copy()
        outside[:, pool] = 0.0
        review(products, found.trail.sum(axis=2), levels, design.centres, outside, scores, violators)
        proven = int(np.append(violators.sum(axis=0), 1).nonzero()[0][0]) // outputs
        pieces.append((pool, found.coefs[:, :proven], found.reports[:, :proven]))
        starts[..., kept], done = found.coefs[:, max(proven - 1, 0)], done + proven

        chosen = free | starts[..., :-1].any(axis=(0, 1))
        if not proven:  # the pool then only grows, by the worst violator at least
            chosen[pool], chosen[scores.argmax(axis=1)] = True, True
        scores[:, pool] = (
            np.abs(products[:, -outputs:, pool]).max(axis=1) * inverses[:, pool] / levels[:, -1:]
        )
        held = np.count_nonzero(found.coefs[:, -1].any(axis=1), axis=1).max()
        size = min(min(2 * len(design.X), 400) + 2 * held, q - 2)
        chosen[np.argpartition(-scores, size, axis=1)[:, :size]] = True
        near = int(np.count_nonzero(alphas[0, done:, 0] >= _STRIDE * alphas[0, done : done + 1, 0]))
        pool, stop = np.flatnonzero(chosen), done + min(_ROUND, _ROUND_SIZE // starts.size + 1, near)
    return _joined(pieces, q - 1)


def _joined(pieces: list[tuple[Indices, Floats, Floats]], p: int) -> Solved:
    """Put the (pool, coefs, reports) of each round on the columns that any model uses."""
    used = [pool[coefs[..., :-1].any(axis=(0, 1, 2))] for pool, coefs, _ in pieces]
    columns, reports = np.unique(np.concatenate(used)), np.hstack([reports for _, _, reports in pieces])
    out, done = np.zeros((*reports.shape[:2], pieces[0][1].shape[2], len(columns) + 1)), 0
    for pool, coefs, _ in pieces:
        _, places, kept = np.intersect1d(np.append(columns, p), np.append(pool, p), True, True)
        out[:, done : done + coefs.shape[1], :, places] = coefs[..., kept]
        done += coefs.shape[1]
    return Solved(out, reports, columns)


def solve_in_row_space(
    design: Design, options: LogisticOptions, settings: Settings, alphas: Floats, starts: Floats
) -> Solved:
    """Solve l2 problems in the span of the rows, where the penalised coefficients lie."""
    tasks, (slabs, n), p = len(alphas), design.y.shape, design.X.shape[1]
    reserve(alphas.shape[1] * starts.size, "holding every model's coefficients")
    coefs, reports = np.zeros((*alphas.shape[:2], *starts.shape[1:])), np.empty((*alphas.shape[:2], 4))
    free, run = np.flatnonzero(options.factors == 0), 1 if options.standardize else tasks // slabs
    for first in range(0, tasks, run):
        own, slab = slice(first, first + run), first // (tasks // slabs)
        X, weights = design.X[slab * n : (slab + 1) * n], design.weights[own]
        scales = np.divide(1.0, np.sqrt(options.factors), out=np.zeros(p), where=options.factors > 0)
        scales *= design.inverses[own].any(axis=0)
        if options.standardize:
            np.divide(design.inverses[first], np.sqrt(design.l2[first]), out=scales, where=scales > 0)
        rows, basis, to_basis = _row_space(
            X if (scales == 1).all() else X * scales, n * alphas[own, :, 1].min()
        )
        rank, small = rows.shape[1], np.hstack([rows, X[:, free]])
        means = weights @ small
        variances = np.array([w @ np.square(small - mean) for w, mean in zip(weights, means)])
        variances[:, rank:] *= design.inverses[own][:, free] > 0
        reduced = LogisticOptions(np.arange(rank + len(free)) < rank, fit_intercept=options.fit_intercept)
        origins, *units = column_units(means, variances, 1, reduced)
        part = Design(small - origins, design.y[slab : slab + 1], weights, design.least[own], origins, *units)
        start = np.zeros((run, starts.shape[1], small.shape[1] + 1))
        start[..., -1] = starts[own, :, -1]
        found = minimise(pose(part, settings, alphas[own], start))
        flat = found.coefs[..., :rank].reshape(-1, rank)
        out = coefs[own].reshape(-1, p + 1)
        np.multiply(matmul(flat if to_basis is None else to_basis(flat), basis), scales, out=out[:, :p])
        coefs[own, ..., free], coefs[own, ..., p] = found.coefs[..., rank:-1], part.unshift(found.coefs)
        reports[own] = found.reports
    return Solved(coefs, reports)


def _row_space(Z: Floats, ridge: float) -> tuple[Floats, Floats, Any]:
    """Give the rows of Z in an orthonormal basis of their span, and the way back.

    Coefficients c in that basis are ``to_basis(c) @ basis`` in Z's columns. The Gram matrix serves while its
    rounding is far below the penalty ``ridge``, and QR otherwise.
    """
    n = len(Z)
    parts = np.zeros((4 if Z.size > 2**17 else 1, n, n))
    row_grams(as_matrix(Z), parts)
    gram = parts.sum(axis=0)
    if not 0 < EPS * gram.diagonal().max() * np.sqrt(n) < 1e-8 * ridge:
        order = np.argsort(-np.einsum("ij,ij->j", Z, Z))  # so that small columns keep their digits
        Q, R = qr(Z[:, order].T, mode="economic", overwrite_a=True, check_finite=False)
        return R.T, Q[np.argsort(order)].T, None
    factor, pivots, rank, _ = lapack.dpstrf(gram.T, overwrite_a=True)
    R, order = np.triu(factor[:rank]), np.argsort(pivots)

    def to_basis(coefs: Floats) -> Floats:
        duals = np.zeros((len(coefs), n))
        duals[:, pivots[:rank] - 1] = solve_triangular(R[:, :rank], coefs.T, check_finite=False).T
        return duals

    return R.T[order], Z, to_basis
