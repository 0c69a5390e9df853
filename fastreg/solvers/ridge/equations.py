"""Each task's normal equations, over the columns or, where those are more, over the rows."""

from abc import ABC, abstractmethod

import numpy as np

from fastreg.design.batch import Batch, RowBatch
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.rows import RowSets
from fastreg.kernels.ridge_rows import Wide, combine_rows, row_products
from fastreg.kernels.runtime.threads import thread_count, use_threads
from fastreg.solvers.ridge.options import RidgeOptions
from fastreg.solvers.ridge.sparse import SparseTask

ROUND_WORK = 2**33  # multiplications between returns to Python
_WAKE_WORK = 2**18
_STRIP = 256  # columns loaded at a time
_LANES = 8  # a large task is cut into a fixed number of parts, so the bits don't depend on the threads
_ROUNDING = 1e-22  # a spread whose square is this far below the mean's may be nothing but rounding


class Equations(ABC):
    """``(G + alpha * diag(penalties)) v = c``, in the layout of ``kernels.ridge.Systems``."""

    products: Floats  # (tasks, m + targets, m + targets), lower triangles
    penalties: Floats  # (tasks, m)
    noise: Floats  # (tasks, m)
    centres: Floats  # (tasks, p + targets)

    @abstractmethod
    def coefs(self, solutions: Floats) -> Floats:
        """Turn solutions, (tasks, k, m), into coefficients, (tasks, k, p)."""


class Primal(Equations):
    """``G = X' X`` and ``c = X' y``: a solution is the coefficients."""

    def __init__(self, batch: Batch, options: RidgeOptions) -> None:
        self.products, self.centres = batch.products(options.fit_intercept)
        self.penalties = options.task_penalties(batch)
        self.noise = (_ROUNDING * batch.moments.weight)[:, None] * self.centres[:, : batch.p] ** 2

    def coefs(self, solutions: Floats) -> Floats:
        return solutions


class Dual(Equations):
    """``G = X X'`` and ``c = y``: the coefficients are ``X' v``."""

    roots: Floats  # (tasks, m), of the rows' weights; 0 pads the tasks with fewer rows

    def _finish(self, y: Floats) -> None:
        m = self.roots.shape[1]
        self.products[:, m:, :m] = y
        self.penalties, self.noise = np.ones_like(self.roots), np.zeros_like(self.roots)


class DenseDual(Dual):
    """The dual of dense rows, which are read a strip of columns at a time and never copied whole."""

    def __init__(self, batch: Batch, options: RidgeOptions) -> None:
        (rows, weights), tasks, p = padded_rows(batch), batch.tasks, batch.p
        m, self.roots = rows.shape[1], np.sqrt(weights)
        lanes = 1 << max(min(_LANES // tasks, p * m * m >> 21, max(p // (4 * m), 2)), 1).bit_length() - 1
        q = m + batch.targets
        reserve(tasks * ((lanes + 2) * q * q + 4 * p), f"the products of {m} rows, for {tasks} fit(s),")
        self.X = batch.matrix
        self.wide = Wide(
            rows, weights, options.penalties(p), options.fit_intercept, options.standardize,
            *np.empty((3, tasks, p)),
        )  # fmt: skip
        parts, step = np.zeros((tasks * lanes, q, q)), max(ROUND_WORK // (tasks * m * m), _STRIP * lanes)
        for first in range(0, p, step):
            with use_threads(count_workers(len(parts), (m + 16) * m * p // lanes)) as workers:
                row_products(self.X, self.wide, first, min(first + step, p), parts, self._blocks(workers))
        self.products = parts if lanes == 1 else parts.reshape(tasks, lanes, q, q).sum(axis=1)
        y, means = centred_response(batch, rows, weights, options.fit_intercept)
        self.centres = np.hstack([self.wide.means, means])
        self._finish(y * self.roots[:, None])

    def coefs(self, solutions: Floats) -> Floats:
        out = np.empty((*solutions.shape[:2], self.X.p))
        tasks, count, m = solutions.shape
        with use_threads(
            count_workers(tasks * (self.X.p // _STRIP + 1), (count + 16) * m * _STRIP)
        ) as workers:
            combine_rows(
                self.X,
                self.wide,
                solutions * self.roots[:, None],
                out,
                self._blocks(workers, 8 if count == 1 else 1),
            )
        return out

    def _blocks(self, workers: int, strips: int = 1) -> Floats:
        # A width off the powers of two keeps a block's columns out of each other's cache sets.
        return np.empty((workers, self.roots.shape[1] + 1, min(strips * _STRIP + 8, self.X.p)))


class SparseDual(Dual):
    """The dual of sparse rows."""

    def __init__(self, batch: Batch, options: RidgeOptions) -> None:
        m = int(batch.counts.max())
        reserve((batch.tasks + 5) * m * m, f"the products of {m} rows, for {batch.tasks} fit(s),")
        self.tasks = [SparseTask(batch, task, options) for task in range(batch.tasks)]
        self.products = np.zeros((batch.tasks, m + batch.targets, m + batch.targets))
        self.roots, y = np.zeros((batch.tasks, m)), np.zeros((batch.tasks, batch.targets, m))
        for index, (task, n) in enumerate(zip(self.tasks, batch.counts)):
            self.products[index, :n, :n] = task.row_products()
            self.roots[index, :n], y[index, :, :n] = task.roots, task.y
        self.centres = np.array([task.centre for task in self.tasks])
        self._finish(y)

    def coefs(self, solutions: Floats) -> Floats:
        return np.array([task.combine(own[:, : len(task.roots)]) for task, own in zip(self.tasks, solutions)])


def count_workers(jobs: int, work: float) -> int:
    """Count the threads that are worth waking for so many jobs of ``work`` multiplications each."""
    return int(max(min(thread_count(), jobs, jobs * work // _WAKE_WORK), 1))


def is_wide(batch: Batch) -> bool:
    """Tell whether the rows are at hand, and no more than the columns."""
    return batch.data is not None and batch.counts.max() <= batch.p


def normal_equations(batch: Batch, options: RidgeOptions) -> Equations:
    """Form the smaller set of equations. A wide batch must have every column penalised."""
    if batch.data is None or not is_wide(batch):
        return Primal(batch, options)
    return SparseDual(batch, options) if batch.data.sparse else DenseDual(batch, options)


def row_sets(batch: Batch) -> RowSets:
    """Give every task's rows at once."""
    return batch.sets if isinstance(batch, RowBatch) else RowSets.from_weights(batch.weights, batch.slabs)


def padded_rows(batch: Batch) -> tuple[Indices, Floats]:
    """Give each task's rows and weights, (tasks, most rows), padded with row 0 at weight 0."""
    sets = row_sets(batch)
    if batch.tasks == 1 or not np.ptp(batch.counts):
        return sets.rows.reshape(batch.tasks, -1), sets.weights.reshape(batch.tasks, -1)
    used = np.arange(batch.counts.max()) < batch.counts[:, None]
    rows, weights = np.zeros(used.shape, np.int64), np.zeros(used.shape)
    rows[used], weights[used] = sets.rows, sets.weights
    return rows, weights


def centred_response(batch: Batch, rows: Indices, weights: Floats, centre: bool) -> tuple[Floats, Floats]:
    """Give y on each task's rows less its mean, (tasks, targets, rows), and the means."""
    y = np.ascontiguousarray(batch.require_rows("this method").y[rows].mT)
    if not centre:
        return y, np.zeros(y.shape[:2])
    origins = y[:, :, 0].copy()
    y -= origins[:, :, None]
    offsets = np.einsum("tki,ti->tk", y, weights) / weights.sum(axis=1, keepdims=True)
    y -= offsets[:, :, None]
    return y, origins + offsets
