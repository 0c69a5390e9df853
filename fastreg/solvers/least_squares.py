"""Least squares on one training set, with what its tests and intervals need."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.special import fdtrc

from fastreg.design.batch import Batch, as_matrix
from fastreg.design.factor import Factor, centred_blocks, factorise, find_span
from fastreg.design.limits import Floats, reserve
from fastreg.fits import Fits
from fastreg.kernels.ridge import CONDITION_LIMIT
from fastreg.kernels.ridge_rows import squared_lengths
from fastreg.kernels.runtime.threads import use_threads
from fastreg.solvers.ridge.careful import pseudo_inverse, warn_if_digits_lost
from fastreg.solvers.ridge.equations import Primal, count_workers, is_wide
from fastreg.solvers.ridge.options import RidgeOptions
from fastreg.solvers.ridge.solve import assemble, solve_iteratively, solve_ridge
from fastreg.solvers.ridge.spectrum import full_spectrum
from fastreg.summary import Summary, critical_value

_SMALL_SIZE = 2**16  # entries of X up to which a second pass over them costs little
_SMALL_LIMIT = 30.0  # ... and the loss of precision that is then enough to make one
_TINY_SIZE = 2**11
_SPARSE_SIZE = 1024  # sparse data with a larger Gram matrix is tried by iteration first
_BLOCK_ROWS = 256
_ESTIMABLE = 1e-8


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """How a least-squares fit would vary with the noise. Its covariance is ``s^2 root' root``."""

    root: Floats  # (rank, p)
    null: Floats  # (p - rank, p), coefficients that change no fitted value
    spreads: Floats  # (p,), each centred column's length
    centre: Floats  # (p,)
    rss: Floats  # (targets,)
    total: Floats  # (targets,), the sum of squares of y about its centre
    weight: float
    n: int
    fit_intercept: bool

    @property
    def residual_df(self) -> int:
        """The degrees of freedom that are left to estimate the noise with."""
        left = self.n - self.fit_intercept - len(self.root)
        if left <= 0:
            raise ValueError(interpolation_message(self.n))
        return left

    def full_root(self) -> Floats:
        """Give the root of the covariance of the intercept and the coefficients, over the noise's."""
        root = np.zeros((len(self.root) + 1, len(self.centre) + 1))
        root[0, 0] = self.fit_intercept / self.weight**0.5
        root[1:, 0], root[1:, 1:] = -self.root @ self.centre, self.root
        return root

    def estimable(self, X: Floats) -> NDArray[np.bool_]:
        """Tell for which dense rows all least-squares solutions predict the same."""
        sizes = self.spreads / self.weight**0.5 + 1e-6 * abs(self.centre) + abs(X - self.centre)
        return (abs((X - self.centre) @ self.null.T) <= _ESTIMABLE * sizes @ abs(self.null.T)).all(axis=1)

    def margins(self, X: Floats, level: Any, inverse_weights: Any) -> Floats:
        """Give the half-widths of intervals at dense rows, (rows, targets). An inverse weight may be 0."""
        df, shares = self.residual_df, row_variances(X, self.centre, self.root)
        shares += self.fit_intercept / self.weight + inverse_weights
        if len(self.null):
            shares[~self.estimable(X)] = np.nan
        return critical_value(level, df) * np.sqrt(np.outer(shares, self.rss / df))

    def summary(self, names: list[str], coef: Floats, root: Floats, target: int, level: float) -> Summary:
        """Test the intercept and the coefficients, given with a root like that of ``full_root``."""
        df, rank, rss, total = self.residual_df, len(self.root), self.rss[target], self.total[target]
        aliased = np.r_[~self.estimable(np.zeros((1, len(self.centre)))), self.null.any(axis=0)]
        errors = np.where(aliased, np.nan, np.linalg.norm(root, axis=0) * np.sqrt(rss / df))
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit, or a constant y
            unexplained, f = rss / total, np.maximum(total - rss, 0.0) / rank / (rss / df)
        measures = {
            "residual_sd": float(np.sqrt(rss / df)),
            "r_squared": float(1 - unexplained),
            "adjusted_r_squared": float(1 - unexplained * (df + rank) / df),
            "f_statistic": float(f),
            "f_p_value": float(fdtrc(rank, df, f)),
        }
        shown = slice(0 if self.fit_intercept else 1, None)
        names = ["(Intercept)", *names][shown]
        lost = [name for name, flag in zip(names, aliased[shown]) if flag]
        return Summary(names, coef[shown], errors[shown], df, level, measures, lost)


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A fit, and either its uncertainty or the reason why it has none."""

    fits: Fits
    uncertainty: Uncertainty | str
    singular: Floats | None = None  # where they came for free


def row_variances(X: Floats, centre: Floats, root: Floats) -> Floats:
    """Give the variance of ``(X - centre) @ w``, where w has the covariance ``root' root``."""
    out, step = np.zeros(len(X)), min(_BLOCK_ROWS, len(X))
    if upper := len(root) == X.shape[1] <= len(X) // 64:  # so many rows repay a factorisation
        root = lapack.dgeqrf(root)[0]
    if len(root):
        with use_threads(count_workers(-(-len(X) // step), step * root.size)) as workers:
            work = np.empty((workers, 2, step * X.shape[1]))
            squared_lengths(as_matrix(X), centre, np.ascontiguousarray(root), upper, out, work)
    return out


def interpolation_message(n: int) -> str:
    """Say that no degrees of freedom are left."""
    return f"the model fits all {n} rows exactly, which leaves nothing to estimate the noise from"


def solve_least_squares(batch: Batch, options: RidgeOptions) -> LeastSquares:
    """Give the solution of minimum norm for a batch of one task."""
    zero, n, data = np.zeros((1, 1)), int(batch.counts[0]), batch.data
    if options.positive:
        return LeastSquares(solve_ridge(batch, zero, options), "positive=True gives no standard errors")
    if data is not None and data.sparse and min(n, batch.p) > _SPARSE_SIZE:
        if (fits := solve_iteratively(batch, zero, options, force=True)) is not None:
            return LeastSquares(
                fits, "this sparse X was solved by iteration: for standard errors, fit its Moments"
            )
    if is_wide(batch):
        spectrum = full_spectrum(batch, options)
        if spectrum.rank[0] >= n - options.fit_intercept or batch.p > 4 * _SPARSE_SIZE:
            return _without_tests(batch, options, 0.0, interpolation_message(n))
    limit = _SMALL_LIMIT if data is not None and n * batch.p <= _SMALL_SIZE else CONDITION_LIMIT
    found = None if is_wide(batch) else _by_cholesky(batch, options, limit)
    weak = found is None and limit == _SMALL_LIMIT
    if found is None:
        factor = factorise(batch, 0, options.fit_intercept)
        warn_if_digits_lost(batch, factor, options.fit_intercept, np.zeros(batch.p), 0)
        coefs, uncertainty = from_factor(factor, float(batch.response.weight[0]), n, options.fit_intercept)
        found = coefs, uncertainty, factor.centre
    coefs, uncertainty, centre = found
    fits = assemble(coefs[None], zero + len(uncertainty.root), centre[None], zero)
    if data is not None and not is_wide(batch) and (weak or _cancels(fits, uncertainty, limit)):
        uncertainty = _refine(batch, fits, uncertainty)
    return LeastSquares(fits, uncertainty)


def solve_truncated(batch: Batch, options: RidgeOptions, cutoff: float) -> LeastSquares:
    """Give least squares on the singular values above ``cutoff`` times the largest, for every task."""
    return _without_tests(batch, options, cutoff, "tol cut off real singular values: refit with tol=None")


def from_factor(factor: Factor, weight: float, n: int, fit_intercept: bool) -> tuple[Floats, Uncertainty]:
    """Give the coefficients of minimum norm, (targets, p), and their uncertainty."""
    span, p = find_span(factor.X, factor.noise), factor.X.shape[1]
    reserve(3 * p * p, f"standard errors for {p} columns")
    root, loads = pseudo_inverse(span, np.ones(p)), span.basis.T @ factor.y
    dropped = np.setdiff1d(np.arange(p), span.independent, True)
    null = np.zeros((len(dropped), p))
    null[np.arange(len(dropped)), dropped], null[:, span.independent] = 1.0, -span.mixing[:, dropped].T
    rss, total = np.sum((factor.y - span.basis @ loads) ** 2, axis=0), np.sum(factor.y**2, axis=0)
    spreads = np.linalg.norm(factor.X, axis=0)
    return loads.T @ root, Uncertainty(
        root, null, spreads, factor.centre[:p], rss, total, weight, n, fit_intercept
    )


def _without_tests(batch: Batch, options: RidgeOptions, cutoff: float, reason: str) -> LeastSquares:
    zero = np.zeros((batch.tasks, 1))
    spectrum = full_spectrum(batch, options, zero[:, 0])
    kept = spectrum.truncated(cutoff) if cutoff else spectrum
    return LeastSquares(
        assemble(*kept.solve(zero), spectrum.centres, zero), reason, np.sqrt(spectrum.values[0])
    )


def _by_cholesky(
    batch: Batch, options: RidgeOptions, limit: float
) -> tuple[Floats, Uncertainty, Floats] | None:
    """Solve the normal equations, unless some column's variance is inflated more than ``limit`` times."""
    equations, p = Primal(batch, options), batch.p
    cross, centre = equations.products[0], equations.centres[0]
    upper, failed = lapack.dpotrf(cross[:p, :p].T)
    if failed:
        return None
    root, squares = lapack.dtrtri(upper, overwrite_c=True)[0].T, np.diagonal(cross)
    if not (np.einsum("ij,ij->j", root, root) * (squares[:p] + equations.noise[0])).max() < limit:
        return None
    loads = cross[p:, :p] @ root.T
    rss = np.maximum(squares[p:] - np.einsum("tj,tj->t", loads, loads), 0.0)
    uncertainty = Uncertainty(
        root, np.empty((0, p)), np.sqrt(squares[:p]), centre[:p], rss, squares[p:].copy(),
        float(batch.moments.weight[0]), int(batch.counts[0]), options.fit_intercept,
    )  # fmt: skip
    return loads @ root, uncertainty, centre


def _cancels(fits: Fits, uncertainty: Uncertainty, limit: float) -> bool:
    """Tell whether the RSS or the intercept is more than ``limit`` times below the terms it is made of."""
    terms = abs(fits.coefs[0, 0]) @ abs(uncertainty.centre)
    return bool(
        ((uncertainty.rss * limit < uncertainty.total) | (abs(fits.intercepts[0, 0]) * limit < terms)).any()
    )


def _refine(batch: Batch, fits: Fits, uncertainty: Uncertainty) -> Uncertainty:
    """Correct the fit in place by fitting its residuals, which also give the RSS without cancellation.

    A tiny problem can afford the platform's extended precision, which saves the digits of a small intercept.
    """
    p, centred, coefs = batch.p, uncertainty.fit_intercept, fits.coefs[0, 0]
    dtype = np.longdouble if uncertainty.n * p * len(coefs) <= _TINY_SIZE else np.float64
    gradient, rss, level = np.zeros(coefs.shape), np.zeros(len(coefs)), np.zeros(len(coefs))
    for block, weights in centred_blocks(batch, 0, centred, dtype):
        residuals = (block[:, p:].T - coefs @ block[:, :p].T).astype(np.float64)
        weighted = residuals * weights
        gradient += weighted @ block[:, :p]
        rss += np.einsum("ti,ti->t", weighted, residuals)
        level += weighted.sum(axis=1) * (centred / uncertainty.weight)
    loads = gradient @ uncertainty.root.T
    better = np.add(coefs, loads @ uncertainty.root, dtype=dtype)
    centre = np.add(batch.moments.origin[0], batch.moments.offset[0], dtype=dtype) * centred
    fits.coefs[0, 0], fits.intercepts[0, 0] = better, centre[p:] - better @ centre[:p] + level
    rss -= np.einsum("tj,tj->t", loads, loads) + uncertainty.weight * level**2
    return replace(uncertainty, rss=np.maximum(rss, 0.0))
