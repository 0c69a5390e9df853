"""Reduce each task to a root: from its moments where they keep enough digits, and otherwise from its rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastreg.design.batch import Batch
from fastreg.design.factor import factorise, triangle
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.kernels.linalg import EPS
from fastreg.kernels.subset_roots import Roots, factor_products, invert

_DIGITS = 1e-10  # the relative error of an RSS past which the rows are read again
_TRUSTED = 1e-7  # the error of moments past which they prove nothing
_SCREENED = 1e-4  # the error past which the inverse Gram matrix is no use even as a screen
_EXACT = 1e-24  # an RSS below this share of y's squares is 0
_LANES = 16  # rows are padded to whole turns of a vectorised loop


@dataclass(frozen=True, eq=False)
class Scaled:
    """Roots, and the way back to the caller's units."""

    roots: Roots
    lengths: Floats  # (tasks, p + 1), of the centred columns
    centres: Floats  # (tasks, p + 1)
    inverses: Floats  # (tasks, p + 1, padded p), see `invert`; no columns where the roots are wide
    margins: Floats  # (tasks,), the relative error of an inverse, or infinity
    trusted: NDArray[np.bool_]  # (tasks,), whether the root is accurate enough for a proof

    @property
    def full_rss(self) -> Floats:
        """A lower bound on every RSS of each task."""
        rows = self.roots.rows
        return rows[:, -1, -1] ** 2 * self.trusted * (rows.shape[1] == rows.shape[2])

    def drop_bounds(self, task: int) -> Floats:
        """Give a lower bound on a task's RSS without any d of its columns, for d from 0 to p.

        Dropping d columns costs at least the d-th smallest of the costs of dropping one. It also costs the
        sum of the d smallest, over the largest eigenvalue of the inverse scaled to a unit diagonal.
        """
        p = self.lengths.shape[1] - 1
        if self.margins[task] == np.inf:
            return np.full(p + 1, self.full_rss[task])
        inverse, coef = self.inverses[task, :p, :p], self.inverses[task, p, :p]
        scales = np.diagonal(inverse) ** -0.5
        costs = np.sort(np.append((coef * scales) ** 2, 0.0))
        largest = np.linalg.eigvalsh(inverse * scales * scales[:, None])[-1]
        return self.full_rss[task] + np.maximum(costs, costs.cumsum() / largest) * (1 - self.margins[task])


def scale_tasks(batch: Batch, starts: Indices, fit_intercept: bool) -> Scaled:
    """Find the root of every task."""
    tasks, p = batch.tasks, batch.p
    height = p + 1 if batch.data is None else min(int(batch.counts.max()), p + 1)
    reserve(3 * tasks * height * (p + _LANES), f"searching subsets of {p} columns")
    rows, noise = np.zeros((tasks, height, p + 1)), np.full((tasks, p + 1), _EXACT)
    traces, inverses = np.full(tasks, np.inf), np.zeros((tasks, p + 1, (p + -p % _LANES) * (height > p)))
    if height > p:
        products, centres = batch.products(fit_intercept)
        lengths = np.sqrt(np.maximum(np.diagonal(products, axis1=1, axis2=2), 0.0))
        factor_products(products, reciprocal(lengths), rows, inverses, traces)
    else:
        lengths, centres = np.empty((2, tasks, p + 1))
    if batch.data is None:
        trusted = sound = EPS * p * traces < _TRUSTED
        coefs = inverses[sound, p]
        noise[sound, p] = 16 * EPS * (1 + np.einsum("tj,tj->t", coefs, coefs))
    else:
        trusted, sound = np.ones(tasks, bool), EPS * traces < _DIGITS * rows[:, -1, -1] ** 2
    for task in np.flatnonzero(~sound).tolist():
        root, lengths[task], centres[task], noise[task] = _careful_root(batch, task, fit_intercept)
        rows[task, : len(root)], rows[task, len(root) :] = root, 0.0
        independent = len(root) > p and (np.diagonal(root) ** 2 > noise[task])[:p].all()
        traces[task] = invert(rows[task], inverses[task]) if independent else np.inf
    margins = 2 * EPS * p * traces
    margins[~(margins < _SCREENED)] = np.inf
    return Scaled(Roots(rows, noise, starts), lengths, centres, inverses, margins, trusted)


def reciprocal(lengths: Floats) -> Floats:
    """Give ``1 / lengths``, with 0 for a constant column."""
    return 1 / np.where(lengths > 0, lengths, np.inf)


def _careful_root(batch: Batch, task: int, fit_intercept: bool) -> tuple[Floats, Floats, Floats, Floats]:
    factor = factorise(batch, task, fit_intercept)
    root = np.hstack([factor.X, factor.y])
    lengths = np.sqrt(np.einsum("ij,ij->j", root, root))
    scales = reciprocal(lengths)
    root *= scales
    floor = _EXACT if batch.data is not None else 1024 * EPS
    noise = np.append(np.maximum(2 * factor.noise * scales[:-1], EPS) ** 2, floor)
    if len(root) > batch.p:
        root = triangle(root)
    return root, lengths, factor.centre, noise
