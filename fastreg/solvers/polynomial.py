"""Polynomial regression: every degree from one factorisation.

Each task is fitted over the box that its own rows span, so no penalty depends on rows outside it. The
polynomials are then rewritten in one basis that all the tasks share.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastreg.design.bases import PolynomialBasis, count_terms, dense_columns
from fastreg.design.batch import Batch, as_matrix
from fastreg.design.factor import Factor, factorise, triangle
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.rows import RowSets
from fastreg.fits import Fits
from fastreg.kernels.linalg import EPS
from fastreg.kernels.polynomial import (
    LOOP_SIZE,
    PANEL,
    SINGULAR,
    Models,
    Rows,
    Terms,
    factor_rows,
    find_boxes,
    merge_factors,
    rebase,
    solve_factors,
)
from fastreg.kernels.recurrence import fit_by_recurrence
from fastreg.kernels.runtime.threads import thread_count, use_threads
from fastreg.progress import Progress
from fastreg.solvers.ridge.equations import ROUND_WORK, count_workers, row_sets
from fastreg.solvers.ridge.leave_out import LEAST_DIVISOR

_LANES = 8  # a large task is cut into a fixed number of parts, so the bits don't depend on the threads


@dataclass(frozen=True, eq=False)
class Triangles:
    """Each task's factor R of its weighted ``[terms, y - level]``, transposed."""

    factors: Floats  # (tasks, terms + 1, rows of R)
    boxes: Floats  # (tasks, 2, variables)
    levels: Floats  # (tasks,)

    @classmethod
    def of_rows(cls, X: Floats, y: Floats, sets: RowSets, basis: PolynomialBasis) -> Self:
        """Factor each set of rows over its own box. Terms that outnumber the rows get a short factor."""
        counts, terms = np.diff(sets.starts), basis.terms
        tasks, q, n = len(counts), len(terms.recipe) + 1, int(counts.max())
        boxes, matrix, levels = np.empty((tasks, 2, X.shape[1])), as_matrix(X), y[sets.rows[sets.starts[:-1]]]
        find_boxes(matrix, _rows_of(sets, y), boxes)
        if q > max(n, LOOP_SIZE):
            factors = np.zeros((tasks, q, n))
            for task, box in enumerate(boxes):
                (rows, weights), own = sets[task], PolynomialBasis.over(box, basis.degree)
                table = np.column_stack([np.ones(len(rows)), own(X[rows]), y[rows] - levels[task]])
                factors[task, :, : len(rows)] = triangle(table * np.sqrt(weights)[:, None]).T
            return cls(factors, boxes, levels)
        lanes = 1 << max(min(_LANES // tasks, n // (8 * q), n * q * q >> 18), 1).bit_length() - 1
        parts, workers = np.zeros((tasks * lanes, q, q)), count_workers(tasks * lanes, 4 * n * q * q // lanes)
        blocks = np.empty((workers, q, 128 if q <= LOOP_SIZE else 264))
        work, rounds = np.empty((workers, 2, PANEL * q)), 4 * tasks * n * q * q // ROUND_WORK + 1
        with use_threads(workers), Progress(rounds, "factorising") as progress:
            for turn in range(rounds):
                factor_rows(matrix, _rows_of(sets, y), boxes, terms, turn, rounds, parts, blocks, work)
                progress.advance()
        if lanes > 1:
            merge_factors(parts, lanes, work[0])
        return cls(np.ascontiguousarray(parts[::lanes]), boxes, levels)

    @classmethod
    def of_moments(cls, batch: Batch, basis: PolynomialBasis) -> Self:
        """Factor the moments of ``[basis(X) y]``."""
        factors, levels = np.zeros((batch.tasks, batch.p + 2, batch.p + 2)), np.empty(batch.tasks)
        for task, out in enumerate(factors):
            factor = factorise(batch, task, True)
            levels[task] = factor.centre[-1]
            out[:-1, 0] = np.r_[1, factor.centre[:-1]] * batch.moments.weight[task] ** 0.5
            upper = triangle(np.hstack([factor.X, factor.y]))
            out[1:, 1 : 1 + len(upper)] = upper.T
        return cls(factors, np.tile(basis.box, (batch.tasks, 1, 1)), levels)

    def centred(self, n: int) -> tuple[Factor, float]:
        """Give the first task's factor without its constant term, and its total weight."""
        upper = self.factors[0].T
        noise = np.full(upper.shape[1] - 2, EPS * (32 + n**0.5) * abs(upper[0, 0]))
        return Factor(upper[1:, 1:-1], upper[1:, -1:], upper[0, 1:] / upper[0, 0], noise), upper[0, 0] ** 2


def check_size(batch: Batch, degree: int) -> None:
    """Refuse a basis that is too large for memory, before anything is built."""
    terms = min(count_terms(batch.p, degree), 2**200)
    side = min(terms, int(batch.counts.max()))
    what = f"a polynomial of degree {degree} in {batch.p} variable(s), which has {terms:.3g} terms,"
    reserve(
        terms * (side * (batch.tasks + 3 * thread_count() + 2) + 2 * batch.p + 30) + (degree + 1) ** 2, what
    )


def solve_polynomial(batch: Batch, degrees: Indices, alphas: Floats, on_powers: bool) -> Fits:
    """Fit a polynomial for each of ``degrees`` and ``alphas``, both (tasks, models)."""
    X, y, basis = _prepare(batch, int(degrees.max()))
    sets = row_sets(batch)
    if batch.p > 1 or alphas.any():
        return solve_triangles(Triangles.of_rows(X, y, sets, basis), degrees, alphas, on_powers, basis)
    out, count = _blank(basis, degrees), basis.degree + 1
    workers = count_workers(batch.tasks, 16 * count * (count + batch.counts.max()))
    solved, scratch = np.empty(batch.tasks, np.int64), np.empty((workers, 5, int(batch.counts.max()) + 16))
    rows, terms = _rows_of(sets, y), np.empty((workers, count + 2, count + 1))
    with use_threads(workers):
        fit_by_recurrence(as_matrix(X), rows, basis.box, basis.terms.steps, out, solved, scratch, terms)
    fits = _as_fits(out, alphas, basis)
    if len(left := np.flatnonzero(solved == 0)):
        kept = np.repeat(solved == 0, batch.counts)
        sets = RowSets(np.r_[0, np.cumsum(batch.counts[left])], sets.rows[kept], sets.weights[kept])
        more = solve_triangles(
            Triangles.of_rows(X, y, sets, basis), degrees[left], alphas[left], on_powers, basis
        )
        fits.coefs[left], fits.intercepts[left] = more.coefs, more.intercepts
        out.df[left], out.rss[left] = more.df, more.details["rss"]
    return fits


def fit_polynomial(batch: Batch, degrees: Indices, alphas: Floats, on_powers: bool) -> tuple[Fits, Triangles]:
    """Fit a batch of one task, in the basis over its own box, and keep the factor."""
    X, y, basis = _prepare(batch, int(degrees.max()))
    triangles = Triangles.of_rows(X, y, row_sets(batch), basis)
    own = PolynomialBasis.over(triangles.boxes[0], basis.degree)
    return solve_triangles(triangles, degrees, alphas, on_powers, own), triangles


def _prepare(batch: Batch, degree: int) -> tuple[Floats, Floats, PolynomialBasis]:
    """Give the dense X, y, and the basis that the tasks share."""
    data = batch.require_rows("a polynomial")
    check_size(batch, degree)
    X = dense_columns(data.X)
    return X, data.y.ravel(), PolynomialBasis.around(X, max(degree, 1))


def solve_triangles(
    triangles: Triangles, degrees: Indices, alphas: Floats, on_powers: bool, basis: PolynomialBasis
) -> Fits:
    """Fit from factors. The penalty is on the plain powers, or else on each task's orthonormal terms."""
    factors, terms, out = triangles.factors, basis.terms, _blank(basis, degrees)
    (tasks, q, side), roots = factors.shape, np.empty((0, 0, 0))
    if on_powers:
        reserve(6 * tasks * q * q, f"a penalty on {q - 1} plain powers")
        roots = to_powers(np.tile(np.eye(q - 1), (tasks, 1, 1)), triangles.boxes, terms)
    out.df.fill(-1)
    if side == q:
        order, alphas = np.argsort(alphas, axis=1, kind="stable"), np.ascontiguousarray(alphas)
        workers, step = (
            count_workers(tasks, (q + order.shape[1]) * 4 * q * q),
            ROUND_WORK // (4 * tasks * q**3) + 1,
        )
        scratch, work = np.empty((3 * workers, q, q)), np.empty((workers, 2, PANEL * q))
        with use_threads(workers):
            for first in range(0, order.shape[1], step):
                solve_factors(
                    factors, roots, alphas, order[:, first : first + step].copy(), out, scratch, work
                )
    for size in set(out.sizes[out.df < 0].tolist()):
        _solve_deficient(factors, roots, alphas, out, size)
    out.coefs[:, :, 0] += triangles.levels[:, None]
    rebase(triangles.boxes, basis.box, False, terms, out.coefs, np.empty((basis.degree + 1,) * 2))
    return _as_fits(out, alphas, basis)


def to_powers(coefs: Floats, boxes: Floats, terms: Terms) -> Floats:
    """Rewrite coefficients, (tasks, k, terms), from each task's box to plain powers, in place."""
    unit = np.array([[0.0], [1.0]]).repeat(boxes.shape[2], axis=1)
    rebase(boxes, unit, True, terms, coefs, np.empty((len(terms.steps) - 1,) * 2))
    return coefs


def leave_one_out_errors(batch: Batch, degrees: Indices) -> Floats | None:
    """Give the squared leave-one-out errors without a penalty, unless some row's leverage is all but 1."""
    X, y, basis = _prepare(batch, int(degrees.max()))
    sets, last = row_sets(batch), _blank(basis, degrees).sizes[:, :, None] - 1
    shape = batch.tasks, int(batch.counts[0]), -1
    if len(basis.terms.recipe) >= shape[1]:
        return None
    reserve(6 * len(sets.rows) * len(basis.terms.recipe), "leave-one-out for a polynomial")
    roots, y = np.sqrt(sets.weights).reshape(shape), y[sets.rows].reshape(shape)
    table = np.column_stack([np.ones(len(sets.rows)), basis(X[sets.rows])]).reshape(shape) * roots
    (vectors, upper), y = np.linalg.qr(table), (y - y[:, :1]) * roots
    divisors = 1 - np.take_along_axis(np.cumsum(vectors**2, axis=2).mT, last, 1)
    if divisors.min() < LEAST_DIVISOR or (np.linalg.cond(upper) > 1e8).any():
        return None
    residuals = y.mT - np.take_along_axis(np.cumsum(vectors * (y.mT @ vectors), axis=2).mT, last, 1)
    return (residuals / (divisors * roots.mT)) ** 2


def _rows_of(sets: RowSets, y: Floats) -> Rows:
    """Give sets of rows in the form that kernels take."""
    return Rows(sets.starts, sets.rows, sets.weights, y)


def _blank(basis: PolynomialBasis, degrees: Indices) -> Models:
    sizes = np.array([count_terms(len(basis.centres), degree) for degree in range(basis.degree + 1)])
    reserve(2.0 * degrees.size * sizes[-1], "holding every polynomial's coefficients")
    return Models(
        np.ascontiguousarray(sizes[degrees]),
        np.zeros((*degrees.shape, sizes[-1])),
        *np.empty((2, *degrees.shape)),
    )


def _as_fits(out: Models, alphas: Floats, basis: PolynomialBasis) -> Fits:
    coefs, details = out.coefs[:, :, None], {"alpha": alphas, "rss": out.rss}
    return Fits(coefs[..., 1:], coefs[..., 0], out.df, details, basis=basis)


def _solve_deficient(factors: Floats, roots: Floats, alphas: Floats, out: Models, size: int) -> None:
    """Fit the unsolved models of one size, which the rows may not determine, by singular values."""
    wanted = (out.df < 0) & (out.sizes == size)
    tasks, models = np.flatnonzero(wanted.any(axis=1)), np.flatnonzero(wanted.any(axis=0))
    upper, alphas = factors[tasks].mT, alphas[np.ix_(tasks, models)][:, :, None]
    left, values, right = np.linalg.svd(upper[:, 1:size, 1:size], full_matrices=False)
    kept = values > SINGULAR / 8 * abs(upper[:, :1, 0])
    # Each direction now has fitted values of length 1, or is 0, and a penalty of `costs` squared.
    costs = kept / np.where(kept, values, 1.0)
    directions, loads = right * costs[:, :, None], upper[:, None, 1:size, -1] @ left
    if len(roots):  # move each within the null space to its least penalty, and make them orthogonal again
        root, seen = roots[tasks, 1:size, 1:size], right * kept[:, :, None]
        null = (np.eye(size - 1) - seen.mT @ seen) * (kept.sum(axis=1) < size - 1)[:, None, None]
        directions -= directions @ root @ np.linalg.pinv(null @ root, 1e-13) @ null
        turn, costs, _ = np.linalg.svd(directions @ root, full_matrices=False)
        directions, loads, kept = turn.mT @ directions, loads @ turn, (kept[:, None] @ turn**2)[:, 0]
    shares = 1 / (1 + alphas * costs[:, None] ** 2)
    w = (shares * loads) @ directions
    residuals = upper[:, None, :, -1] - w @ upper[:, :, 1:size].mT
    found = wanted[np.ix_(tasks, models)]
    out.coefs[wanted, 0], out.coefs[wanted, 1:size] = (residuals[..., 0] / upper[:, :1, 0])[found], w[found]
    out.df[wanted] = (shares * kept[:, None]).sum(axis=2)[found]
    out.rss[wanted] = np.sum(residuals[..., 1:] ** 2, axis=2)[found]
