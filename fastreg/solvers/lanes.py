"""What the solvers without a Gram matrix share: lanes that go down their penalties side by side."""

import math
from collections.abc import Iterator

import numpy as np

from fastreg.design.limits import Floats, Indices, reserve
from fastreg.kernels.compressed import Columns
from fastreg.kernels.residual_descent import Room

LOOSE = 1e-4  # the tolerance of penalties that are only passed through
_LANES = 2  # a single path is dealt to so many, whatever the thread count, so that its bits don't vary
_WORK = 2**28  # stored entries visited between returns to Python


def deal_tasks(tasks: int, models: int, piece: int) -> Iterator[Indices]:
    """Yield the task of each lane, for so many tasks at a time."""
    width = _LANES if tasks == 1 and models > _LANES else 1
    for first in range(0, tasks, piece):
        yield np.repeat(np.arange(first, min(first + piece, tasks)), width)


def deal_models(tasks: Indices, models: int) -> Iterator[Indices]:
    """Yield the model that each lane is to solve next. The lanes of one task take turns."""
    width = int(np.count_nonzero(tasks == tasks[0]))
    for start in range(0, models, width):
        yield np.minimum(start + np.arange(len(tasks)) % width, models - 1)


def make_room(X: Columns, gradients: Floats, column_vectors: int, row_vectors: int) -> Room:
    """Allocate lanes that start from 0, where their gradients are as given."""
    (count, p), stored = gradients.shape, len(X.rows)
    reserve(count * (3 * stored + (column_vectors + 6) * p + row_vectors * X.n), f"{count} working set(s)")
    return Room(
        coefs=np.zeros((count, p)),
        before=np.zeros((count, p + 1)),
        gradients=gradients,
        work=np.empty((count, column_vectors, p)),
        residuals=np.empty((count, row_vectors, X.n)),
        lists=np.empty((3 * count, p + 1), np.int64),
        values=np.empty((count, 2, stored)),
        rows=np.empty((count, stored), np.uint32),
    )


def strong_rule(alphas: Floats, last: Floats) -> Floats:
    """Give the multiple of its l1 weight that a column's last gradient must pass to join the working set."""
    return np.clip(2 * alphas - last, 0.8 * alphas, alphas)


def reaches(earlier: Floats, last: Floats, ahead: Floats) -> Floats:
    """Give the next move of a descending quantity as a share of its last one, and at most 1."""
    return np.divide(last - ahead, earlier - last, out=np.zeros(len(last)), where=earlier > last).clip(0, 1)


def budget(X: Columns, lanes: int) -> int:
    """Count the products with X that each lane may take between returns to Python."""
    return max(_WORK // (lanes * max(len(X.values), X.n)), 32)


class Supports:
    """The non-zero coefficients of each task's models, whose columns stand in ``order``."""

    def __init__(self, tasks: int, models: int, order: Indices) -> None:
        self.shape, self.order, self.used = (tasks, models), order, np.zeros(len(order), bool)
        self.found: dict[tuple[int, int], tuple[Indices, Floats]] = {}

    def add(self, tasks: Indices, models: Indices, coefs: Floats) -> int:
        """Keep each lane's model, and count the columns of the smallest."""
        flags = coefs != 0
        self.used |= flags.any(axis=0)
        supports = [own.nonzero()[0] for own in flags]
        for task, model, coef, support in zip(tasks.tolist(), models.tolist(), coefs, supports):
            self.found[task, model] = support, coef[support]
        return min(map(len, supports))

    def table(self, spare: int = 0) -> tuple[Floats, Indices]:
        """Give the coefficients of the columns that any model uses, with room to spare, and those columns."""
        kept = np.zeros_like(self.used)
        kept[self.order] = self.used
        columns, places = np.flatnonzero(kept), (kept.cumsum() - 1)[self.order]
        reserve(math.prod(self.shape) * len(columns), "holding every model's coefficients")
        coefs = np.zeros((*self.shape, len(columns) + spare))
        for key, (support, values) in self.found.items():
            coefs[key][places[support]] = values
        return coefs, columns
