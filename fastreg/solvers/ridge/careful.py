"""Diagonalise one ridge problem of any rank and scaling, without squaring its condition number."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from fastreg.design.batch import Batch
from fastreg.design.factor import Factor, Span, find_span
from fastreg.design.limits import Floats

_GRADED = 1e-5  # singular values that span more than this are found by Jacobi rotations, to relative accuracy
_SIX_DIGITS = 1e-10  # the least eigenvalue of scaled moments that leaves so many


class Axes(NamedTuple):
    """Directions of coefficients whose fitted values are orthogonal. The first ``free`` bear no penalty."""

    vectors: Floats  # (rank, p); a penalised one has a penalty of 1
    values: Floats  # (rank,), the squared length of each direction's fitted values
    loads: Floats  # (targets, rank), y along each direction's fitted values, normalised
    rest: Floats  # (targets,), the sum of squares that no direction explains
    free: int


def diagonalise(factor: Factor, penalties: Floats) -> Axes:
    """Find the axes for the penalty ``sum(penalties * w**2)``, eliminating the unpenalised columns first."""
    X, y, p = factor.X, factor.y, len(penalties)
    free, charged = np.flatnonzero(penalties == 0), np.flatnonzero(penalties)
    basis, inverse = np.empty((len(X), 0)), np.empty((0, len(free)))
    if len(free):
        span = find_span(X[:, free], factor.noise[free])
        basis, inverse = span.basis, pseudo_inverse(span, np.ones(len(free)))
    shared, explained = basis.T @ X[:, charged], basis.T @ y
    slopes, y = shared.T @ inverse, y - basis @ explained
    vectors, values, loads = np.zeros((len(inverse), p)), np.ones(len(inverse)), explained
    vectors[:, free] = inverse
    if len(charged):
        noise = factor.noise[charged] + abs(slopes) @ factor.noise[free]
        span = find_span(X[:, charged] - basis @ shared, noise)
        square, frame = _square(span, np.sqrt(penalties[charged]))
        left, singular, right = _svd(square)
        more, inside = np.zeros((len(singular), p)), span.basis.T @ y
        more[:, charged] = right @ frame
        more[:, free] = -more[:, charged] @ slopes
        y = y - span.basis @ inside
        vectors, values = np.vstack([vectors, more]), np.r_[values, singular**2]
        loads = np.vstack([loads, left.T @ inside])
    return Axes(vectors, values, loads.T, np.einsum("it,it->t", y, y), len(inverse))


def warn_if_digits_lost(batch: Batch, factor: Factor, fit_intercept: bool, ridge: Floats, task: int) -> None:
    """Say so if moments without their rows can't give six digits, with ``ridge`` added to their diagonal."""
    if batch.data is not None:
        return
    lengths = np.einsum("ij,ij->j", factor.X, factor.X)
    used = lengths > 0
    scaled = np.vstack([factor.X, np.diag(np.sqrt(ridge))])[:, used] / np.sqrt(lengths + ridge)[used]
    rank = min(used.sum(), batch.counts[task] - fit_intercept)
    if rank and np.linalg.svd(scaled, compute_uv=False)[rank - 1] ** 2 < _SIX_DIGITS:
        warnings.warn(
            "these moments are too ill-conditioned for six correct digits, and can't tell nearly dependent "
            "columns from dependent ones: pass X and y, drop redundant columns, or use a larger penalty",
            stacklevel=2,
        )


def pseudo_inverse(span: Span, scales: Floats) -> Floats:
    """Give, for each vector of the span's basis, the coefficients of least ``|scales * w|`` that fit it."""
    rank, width = span.mixing.shape
    if not rank:
        return np.empty((0, width))
    inverse = lapack.dtrtri(span.triangle)[0].T
    if rank == width:
        return inverse @ span.mixing
    lower, frame = _frame(span, scales)
    return inverse @ solve_triangular(lower, frame, trans="T", lower=True, check_finite=False)


def _square(span: Span, scales: Floats) -> tuple[Floats, Floats]:
    """Restate the columns as a square matrix on directions whose penalties are orthonormal."""
    if len(span.triangle) == len(scales):
        return span.triangle / scales[span.independent], span.mixing / scales
    lower, frame = _frame(span, scales)
    return span.triangle @ lower, frame


def _frame(span: Span, scales: Floats) -> tuple[Floats, Floats]:
    """Give the LQ factors of ``mixing / scales``, the second divided by the scales again."""
    # With the independent columns first, one that is in no dependence is never mixed with the others.
    order = np.r_[span.independent, np.setdiff1d(np.arange(len(scales)), span.independent, True)]
    vectors, upper = qr((span.mixing / scales).T[order], mode="economic", check_finite=False)
    return upper.T, vectors[np.argsort(order)].T / scales


def _svd(square: Floats) -> tuple[Floats, Floats, Floats]:
    left, values, right = np.linalg.svd(square)
    if len(values) and values[-1] < _GRADED * values[0]:
        values, left, right, work, _, info = lapack.dgejsv(square, joba=2, jobr=0, jobp=0)
        if info:
            raise np.linalg.LinAlgError("the singular value decomposition did not converge")
        return left, values * (work[0] / work[1]), right.T
    return left, values, right
