"""A square root of one task's cross-products that keeps every digit of the rows, and its rank."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, qr

from fastreg.design.batch import Batch
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.products import matmul
from fastreg.design.rows import shift_full_columns
from fastreg.kernels.linalg import EPS

_WEAK = 1e-4  # eigenvalues of the correlations below this have lost digits that the rows still hold
_SMALL_WORK = 2**20  # multiplications up to which a Householder factorisation of the rows is quickest
_BLOCK_SIZE = 2**19  # entries of the rows held at a time


@dataclass(frozen=True, eq=False)
class Factor:
    """A few rows with the same cross-products as a task's centred, weighted ``[X y]``."""

    X: Floats  # (rows, p)
    y: Floats  # (rows, targets)
    centre: Floats  # (p + targets,)
    noise: Floats  # (p,), the length of the rounding error in each column of X


@dataclass(frozen=True, eq=False)
class Span:
    """Columns written as ``basis @ triangle @ mixing``, with an orthonormal basis as wide as their rank."""

    basis: Floats  # (rows, rank)
    triangle: Floats  # (rank, rank), upper
    mixing: Floats  # (rank, columns), each column in terms of the independent ones
    independent: Indices  # (rank,), the columns where `mixing` is the identity


def factorise(batch: Batch, task: int, fit_intercept: bool) -> Factor:
    """Compress a task. From moments alone the noise is that of a square root of their rounding."""
    n, p, q = int(batch.counts[task]), batch.p, batch.p + batch.targets
    if batch.data is not None and (n <= q or n * q * q <= _SMALL_WORK):
        rows, weights = batch.rows(task)
        reserve(4 * n * q, f"factorising {n} rows of {p} columns")
        root, centre, total = _load(batch.data.raw, batch.data.y, rows), np.zeros(q), weights.sum()
        if fit_intercept:
            origin = root[weights.argmax()].copy()
            root -= origin
            offset = weights @ root / total
            root -= offset
            centre = origin + offset
        root *= np.sqrt(weights)[:, None]
        root = triangle(root[np.argsort(-weights, kind="stable")]) if n > q else root
    else:
        root, centre = _moment_root(batch, task, fit_intercept)
        total = batch.moments.weight[task]
    lengths = np.sqrt(np.einsum("ij,ij->j", root[:, :p], root[:, :p]))
    noise = column_noise(batch, n, lengths, total**0.5 * abs(centre[:p]))
    return Factor(root[:, :p], root[:, p:], centre, noise)


def column_noise(batch: Batch, n: Any, lengths: Floats, levels: Floats) -> Floats:
    """Bound the rounding in columns of n rows, from their lengths and those of the means taken from them."""
    if batch.data is None:
        share = (EPS * (32 + 4 * batch.p)) ** 0.5
    else:
        share = EPS * (32 + n**0.5 + np.minimum(n, batch.p))
    return share * lengths + 2 * EPS * levels  # a column's entries were rounded before it was centred


def triangle(rows: Floats) -> Floats:
    """Give the R factor of some rows."""
    return np.asarray(np.linalg.qr(rows, "r"))


def find_span(columns: Floats, noise: Floats) -> Span:
    """Find the columns that are independent by more than their noise, whatever their scales."""
    noise = np.where(noise > 0, noise, 1.0)
    basis, upper, order = qr(columns / noise, mode="economic", pivoting=True, check_finite=False)
    rank = int(np.count_nonzero(abs(np.diagonal(upper)) > 1))
    kept, dropped, leading = order[:rank].astype(np.int64), order[rank:], upper[:rank, :rank]
    mixing = np.zeros((rank, len(noise)))
    mixing[np.arange(rank), kept] = 1.0
    if rank and len(dropped):
        inverse = lapack.dtrtri(leading)[0]
        shares = inverse @ upper[:rank, rank:]
        # Rounding must not tie a tiny column to large ones: a minimum norm would exploit that.
        shares[abs(shares) < np.minimum(np.linalg.norm(inverse, axis=1, keepdims=True), 1e-6)] = 0.0
        mixing[:, dropped] = shares * noise[dropped] / noise[kept, None]
    return Span(basis[:, :rank], leading * noise[kept], mixing, kept)


def full_model(batch: Batch, fit_intercept: bool) -> tuple[float, int, float]:
    """Give the residual sum of squares and rank of least squares on a batch of one task, and y's squares."""
    factor = factorise(batch, 0, fit_intercept)
    basis = find_span(factor.X, factor.noise).basis
    residuals = factor.y - basis @ (basis.T @ factor.y)
    return float(np.vdot(residuals, residuals)), basis.shape[1], float(np.vdot(factor.y, factor.y))


def centred_blocks(
    batch: Batch, task: int, fit_intercept: bool, dtype: type = float
) -> Iterator[tuple[Floats, Floats]]:
    """Yield a task's rows of ``[X y]`` less their mean, a dense block at a time, with their weights."""
    data, (rows, weights), moments = batch.require_rows("this method"), batch.rows(task), batch.moments
    X, step = (
        data.raw.tocsr() if data.sparse else data.raw,
        max(_BLOCK_SIZE // (batch.p + batch.targets), 256),
    )
    for start in range(0, len(rows), step):
        block = _load(X, data.y, rows[start : start + step], dtype)
        if fit_intercept:
            block -= moments.origin[task]
            block -= moments.offset[task]
        yield block, weights[start : start + step]


def _load(X: Any, y: Floats, rows: Indices, dtype: type = float) -> Floats:
    span = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows
    return np.hstack([X[span] if isinstance(X, np.ndarray) else X[span].toarray(), y[span]], dtype=dtype)


def _measure(batch: Batch, task: int, fit_intercept: bool, axes: Floats) -> tuple[Floats, Floats]:
    """With Z the centred, weighted ``[X y]``, give ``Z' Z axes`` and ``axes' Z' Z axes`` from its rows."""
    data, mixed, own = batch.require_rows("this method"), np.zeros_like(axes), np.zeros((axes.shape[1],) * 2)
    if not data.sparse:
        for block, weights in centred_blocks(batch, task, fit_intercept):
            scores = matmul(block, axes)
            weighted = scores * weights[:, None]
            mixed += matmul(block.T, weighted)
            own += scores.T @ weighted
        return mixed, own
    (rows, weights), means = batch.rows(task), np.zeros(len(axes))
    table = sparse.hstack([data.raw, sparse.csc_array(data.y)], format="csc")
    table = table if len(rows) == len(data.y) else table[rows]
    if fit_intercept:
        table = shift_full_columns(table, weights)[0]
        means = weights @ table / weights.sum()
    table, step = table.tocsr(), max(8 * _BLOCK_SIZE // axes.shape[1], 256)
    for start in range(0, len(rows), step):
        block = table[start : start + step]
        scores = block @ axes - means @ axes
        weighted = scores * weights[start : start + step, None]
        mixed += block.T @ weighted - np.outer(means, weighted.sum(axis=0))
        own += scores.T @ weighted
    return mixed, own


def _moment_root(batch: Batch, task: int, fit_intercept: bool) -> tuple[Floats, Floats]:
    """Rotate to the eigenvectors of the moments, and measure the weak ones again on the rows.

    That is as accurate as a QR factorisation of the rows, and takes O(np) time for each weak direction.
    """
    weight, origin, offset, cross = (part[task] for part in batch.moments)
    centre = origin + offset
    if not fit_intercept:
        cross, centre = cross + weight * np.outer(centre, centre), np.zeros_like(centre)
    values, vectors, lengths = _correlation_axes(cross)
    root = np.diag(np.sqrt(values))
    if batch.data is not None and (weak := np.flatnonzero(values < _WEAK)).size:
        axes = vectors / np.where(lengths > 0, lengths, np.inf)[:, None]
        rotated, (mixed, own) = np.diag(values), _measure(batch, task, fit_intercept, axes[:, weak])
        rotated[:, weak] = axes.T @ mixed
        rotated[weak] = rotated[:, weak].T
        rotated[np.ix_(weak, weak)] = own
        values, turn, sizes = _correlation_axes(rotated)
        root = np.sqrt(values)[:, None] * turn.T * sizes
    return root @ vectors.T * lengths, centre


def _correlation_axes(cross: Floats) -> tuple[Floats, Floats, Floats]:
    """Give the eigenvalues and eigenvectors of ``cross`` scaled to a unit diagonal, and the scales."""
    lengths = np.sqrt(np.maximum(np.diagonal(cross), 0.0))
    scales = 1 / np.where(lengths > 0, lengths, np.inf)
    correlations = cross * scales * scales[:, None]
    np.fill_diagonal(correlations, 1.0)
    values, vectors = np.linalg.eigh(correlations)
    return np.maximum(values, 0.0), vectors, lengths
