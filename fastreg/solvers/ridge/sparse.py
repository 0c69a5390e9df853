"""One task's sparse rows, centred implicitly, and conjugate gradients on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg.caching import cached_property
from fastreg.design.batch import Batch
from fastreg.design.limits import Floats
from fastreg.design.products import as_columns, by_length, cut_columns
from fastreg.design.rows import shift_full_columns
from fastreg.kernels.compressed import add_squares, combine, correlate
from fastreg.solvers.ridge.options import RidgeOptions

_TOLERANCE = 1e-12  # of the residual, relative to the right-hand side


class SparseTask:
    """The weighted, centred columns ``matrix - outer(roots, offsets)``, scaled to a penalty of 1 or 0."""

    def __init__(self, batch: Batch, task: int, options: RidgeOptions) -> None:
        data, (rows, weights), p = batch.require_rows("sparse ridge"), batch.rows(task), batch.p
        X, y = (data.raw, data.y) if len(rows) == len(data.y) else (data.raw[rows], data.y[rows])
        self.roots, self.total = np.sqrt(weights), weights.sum()
        self.centred = options.fit_intercept
        origin, offsets, mean = np.zeros(p), np.zeros(p), np.zeros(batch.targets)
        if self.centred:
            X, origin = shift_full_columns(X, weights)
            offsets, mean = X.T @ weights / self.total, y[0] + weights @ (y - y[0]) / self.total
        penalties = options.penalties(p)
        if options.standardize:
            penalties = penalties * batch.statistics.scales[task, :p] ** 2
        self.charged = penalties > 0
        self.scales = 1 / np.sqrt(np.where(self.charged, penalties, 1.0))
        self.matrix = _scaled(X, self.roots, self.scales)
        self.offsets, self.centre = offsets * self.scales, np.r_[origin + offsets, mean]
        self.y = (y - mean).T * self.roots

    def project(self, duals: Floats) -> Floats:
        """Remove the intercept's direction from vectors over the rows, along the last axis."""
        return duals - (duals @ self.roots / self.total)[..., None] * self.roots if self.centred else duals

    def row_products(self) -> Floats:
        """Give ``X X'``, dense."""
        return self.project(self.project((self.matrix @ self.matrix.T).toarray()).T)

    def combine(self, duals: Floats) -> Floats:
        """Turn vectors over the rows into coefficients."""
        return self.project(duals) @ self.matrix * self.scales

    def iterate(self, alphas: Floats, tol: float | None, limit: int) -> tuple[Floats, Floats] | None:
        """Give coefficients, (models, targets, p), and step counts, unless one takes over ``limit`` steps."""
        n, p = self.matrix.shape
        coefs, steps = np.empty((len(alphas), len(self.y), p)), np.zeros((len(alphas), len(self.y)))
        for target, y in enumerate(self.y):
            starts = {True: np.zeros(n), False: np.zeros(p)}
            for model in np.argsort(-alphas):
                alpha = alphas[model]
                dual = bool(n < p and alpha > 0 and self.charged.all())
                apply, diagonal = self._dual if dual else self._primal
                ridge = alpha if dual else alpha * self.charged
                side, solution = y if dual else y @ self.matrix, starts[dual]
                # A preconditioner would change which of many solutions has the least norm.
                count = _conjugate_gradients(
                    apply, ridge, diagonal + ridge, alpha > 0, side, solution, tol or _TOLERANCE, limit
                )
                if count is None:
                    return None
                coefs[model, target] = self.combine(solution) if dual else solution * self.scales
                steps[model, target] = count
        return coefs, steps

    @cached_property
    def _primal(self) -> tuple[Callable[[Floats], Floats], Floats]:
        times, diagonal = _outer_operator(self.matrix.T)
        sums = self.total * self.offsets
        return lambda v: times(v) - (self.offsets @ v) * sums, diagonal - sums * self.offsets

    @cached_property
    def _dual(self) -> tuple[Callable[[Floats], Floats], Floats]:
        times, diagonal = _outer_operator(self.matrix)
        # The intercept's direction gets a typical eigenvalue. The solution has no part along it.
        typical = diagonal.mean()

        def apply(v: Floats) -> Floats:
            inside = self.project(v)
            return self.project(times(inside)) + typical * (v - inside)

        return apply, diagonal


def _outer_operator(Z: Any) -> tuple[Callable[[Floats], Floats], Floats]:
    """Give the map from v to ``Z Z' v``, and that matrix's diagonal. CSC takes one pass, CSR two."""
    by_columns = Z.format == "csc"
    stored = by_length(Z)[0] if by_columns else as_columns(Z.T)
    cuts = cut_columns(stored, 4 * stored.n)
    parts = np.empty((len(cuts) - 1, stored.n))

    def times(vector: Floats) -> Floats:
        combine(stored, cuts, vector, by_columns, parts)
        if by_columns:
            return parts.sum(axis=0)
        out = np.empty_like(vector)
        correlate(stored, cuts, parts.sum(axis=0), out)
        return out

    diagonal = np.zeros(Z.shape[0])
    add_squares(stored, by_columns, diagonal)
    return times, diagonal


def _scaled(X: Any, by_row: Floats, by_column: Floats) -> Any:
    """Scale the rows and the columns of a CSR or CSC array, without a copy where the scales are 1."""
    values, (major, minor) = X.data, (by_row, by_column) if X.format == "csr" else (by_column, by_row)
    if (major != 1).any():
        values = values * np.repeat(major, np.diff(X.indptr))
    if (minor != 1).any():
        values = values * minor[X.indices]
    return type(X)((values, X.indices, X.indptr), X.shape)


def _conjugate_gradients(
    apply: Callable[[Floats], Floats],
    ridge: Floats | float,
    diagonal: Floats,
    precondition: bool,
    side: Floats,
    x: Floats,
    tol: float,
    limit: int,
) -> int | None:
    """Improve x in place until the residual, scaled by the diagonal, is within ``tol``. Count the steps."""
    inverse = 1 / np.where(diagonal > 0, diagonal, np.inf)
    residual = side - apply(x) - ridge * x if x.any() else side.copy()
    goal, direction, before = tol**2 * (side * inverse) @ side, np.zeros_like(x), 1.0
    for step in range(limit + 1):
        scaled = residual * inverse
        if scaled @ residual <= goal:
            return step
        guess = scaled if precondition else residual
        size = float(guess @ residual)
        direction *= size / before
        direction += guess
        image = apply(direction) + ridge * direction
        if not (curvature := direction @ image) > 0:
            break
        x += size / curvature * direction
        residual -= size / curvature * image
        before = size
    return None
