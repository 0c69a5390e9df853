"""Forward and swap searches among many columns, from a few rows of the Gram matrix.

A pass over X costs about the same for several rows as for one. So each pass also fetches the rows of the
columns most likely to enter next.
"""

from typing import Any

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.products import matmul
from fastreg.design.rows import shift_full_columns
from fastreg.kernels.stepwise import TASK, Models, Plan, Workers, walk
from fastreg.kernels.subset_roots import Roots
from fastreg.kernels.tableau import GramRows
from fastreg.progress import Progress
from fastreg.solvers.subset.greedy import PASSES, hire, most_columns, no_models
from fastreg.solvers.subset.options import Flags, Layout
from fastreg.solvers.subset.roots import reciprocal

_DEPENDENT = 1e-11  # a squared residual length that cross-products can't tell from 0
_EXACT = 1e-13  # likewise for y
_OFFSET = 30.0  # a mean this many spreads from 0 is subtracted before any product is taken
_AHEAD = 16  # Gram rows that a pass over X fetches
_CALL_WORK = 2**27


class Gram:
    """The cross-products of one task's ``[X y]``, centred and scaled, a few rows at a time."""

    def __init__(self, batch: Batch, fit_intercept: bool) -> None:
        self.products: Floats | None = None
        if batch.has_moments:
            self.products, self.ahead = batch.products(fit_intercept)[0][0], _AHEAD
            self.scales = reciprocal(np.sqrt(np.diagonal(self.products)))
            return
        data, statistics = batch.require_rows("this method"), batch.statistics
        self.X, self.weights = data.X, batch.weights[0]
        self.ahead = min(self.X.size // len(data.y) // 2 + 1, _AHEAD)  # dense copies no larger than X
        total, means, squares = statistics.weight[0], statistics.means[0], statistics.squares[0]
        if not fit_intercept:
            means, squares = np.zeros_like(means), squares + total * means**2
        self.scales, self.means, self.y = reciprocal(np.sqrt(squares)), means[:-1], data.y[:, 0] - means[-1]
        if (abs(means * self.scales)[:-1] * total**0.5 > _OFFSET).any():
            if data.sparse:
                self.X = shift_full_columns(self.X, self.weights)[0]
            else:
                reserve(self.X.size, "a centred copy of X")
                self.X = self.X - self.means
            self.means = self.X.T @ self.weights / total
        if fit_intercept:
            self.y -= self.weights @ self.y / total

    def rows(self, columns: Indices) -> Floats:
        """Give the rows of some columns of X."""
        if self.products is not None:
            return self.products[columns] * self.scales * self.scales[columns, None]
        return self._against(self._centred(columns) * self.scales[columns])

    def response(self) -> Floats:
        """Give y's row."""
        if self.products is not None:
            return self.products[-1] * self.scales * self.scales[-1]
        return self._against(self.y[:, None] * self.scales[-1])[0]

    def block(self, columns: Indices) -> Floats:
        """Give the products of some columns with each other."""
        if self.products is not None:
            return self.products[np.ix_(columns, columns)] * np.outer(
                self.scales[columns], self.scales[columns]
            )
        centred = self._centred(columns) * self.scales[columns]
        return centred.T @ (centred * self.weights[:, None])

    def _centred(self, columns: Indices) -> Floats:
        chosen: Any = self.X[:, columns]
        return (chosen if isinstance(chosen, np.ndarray) else chosen.toarray()) - self.means[columns]

    def _against(self, vectors: Floats) -> Floats:
        weighted, out = vectors.T * self.weights, np.empty((vectors.shape[1], len(self.scales)))
        products = matmul(weighted, self.X) if isinstance(self.X, np.ndarray) else weighted @ self.X
        for row, own, total in zip(out, products, weighted.sum(axis=1)):
            np.subtract(own, total * self.means, out=row[:-1])
        out[:, -1] = weighted @ self.y
        out *= self.scales
        return out


class Cache:
    """The Gram rows that were fetched last."""

    def __init__(self, gram: Gram, layout: Layout, rank: int) -> None:
        p, widest = len(layout.columns), int(layout.widths.max())
        room = min(4 * rank + 4 * gram.ahead, p)
        reserve(room * p, f"{room} rows of the Gram matrix of {p} columns")
        self.gram, self.owners, self.held, self.turn = gram, layout.owners, np.full(room, -1), 0
        self.known = GramRows(np.empty((room, p + 1)), np.full(p, -1), np.zeros((p * (widest > 1), widest)))
        for group in np.flatnonzero(layout.widths > 1):
            columns = np.arange(layout.starts[group], layout.starts[group + 1])
            for offset, row in enumerate(gram.block(columns)):
                self.known.band[columns[offset], : len(row) - offset] = row[offset:]

    def fetch(self, work: Workers) -> None:
        """Fetch the rows that a tableau is waiting for, if any, and those of the best other columns."""
        (norms, dots, _), slots = work.vectors[0, :, :-1], self.known.slots
        missing = (norms > _DEPENDENT) & (slots < 0)
        needed = missing & work.members[0].view(bool)[self.owners]
        if not needed.any():
            return
        candidates = np.flatnonzero(missing)
        count = min(max(int(needed.sum()), self.gram.ahead), 4 * _AHEAD, len(candidates), len(self.held))
        gains = np.where(needed[candidates], np.inf, dots[candidates] ** 2 / norms[candidates])
        columns = np.sort(candidates[np.argpartition(-gains, count - 1)[:count]])
        places = (self.turn + np.arange(count)) % len(self.held)
        evicted = self.held[places]
        slots[evicted[evicted >= 0]] = -1
        self.known.rows[places], slots[columns], self.held[places] = self.gram.rows(columns), places, columns
        self.turn += count


def step_wide(batch: Batch, layout: Layout, method: str, last: int, fit_intercept: bool) -> Flags:
    """Find one task's subset of each size up to ``last``, (models, groups)."""
    gram, rank = Gram(batch, fit_intercept), min(most_columns(layout, last), int(batch.counts[0]))
    cache, noise = Cache(gram, layout, rank), np.append(np.full(batch.p, _DEPENDENT), _EXACT)
    roots = Roots(np.array([[gram.scales > 0, gram.response()]]), noise[None], layout.starts)
    models: Models = no_models(1, last + 1 - layout.first, layout)
    with Progress(None, "stepwise search") as progress:
        for kind in PASSES[method]:
            work, plan = (
                hire(1, layout, kind, rank, rank),
                Plan(kind, layout.forced, layout.first, layout.owners),
            )
            while not work.states[0, TASK]:
                walk(roots, cache.known, plan, models, work, _CALL_WORK // ((rank + 16) * batch.p) + 1)
                cache.fetch(work)
                progress.advance()
    return models.members[0]
