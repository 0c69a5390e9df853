"""Diagonalised ridge problems, which give every penalty's fit, degrees of freedom and leverages."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from fastreg.design.batch import Batch
from fastreg.design.factor import column_noise, factorise
from fastreg.design.limits import Floats, reserve
from fastreg.design.products import matmul
from fastreg.kernels.runtime.threads import thread_count
from fastreg.solvers.ridge.careful import diagonalise, warn_if_digits_lost
from fastreg.solvers.ridge.equations import Dual, is_wide, normal_equations
from fastreg.solvers.ridge.options import RidgeOptions

_SPREAD_LIMIT = 1e7  # eigenvalues of a Gram matrix that span more than this leave fewer than nine digits
_GAP = 1e4  # the span of the other eigenvalues within which a null space is found to rounding error
_EIGEN_WORK = 2**20  # cubed orders that repay a thread's turn
_known: WeakKeyDictionary[Batch, tuple[Any, "Spectrum"]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Each task's solution is ``(products / (values + alpha * charged)) @ vectors``.

    The directions have orthogonal fitted values, of squared length ``values``, and a penalty of 1 where they
    are ``charged``. With a ``dual`` they are vectors over the rows. Unused directions are all zero.
    """

    values: Floats  # (tasks, r)
    charged: NDArray[np.bool_]  # (tasks, r)
    products: Floats  # (tasks, targets, r)
    vectors: Floats  # (tasks, r, p), or (tasks, r, m) with a dual
    rest: Floats  # (tasks, targets), the residual sum of squares of least squares
    centres: Floats  # (tasks, p + targets)
    dual: Dual | None = None

    @property
    def rank(self) -> NDArray[np.int64]:
        """Each task's rank, without the intercept."""
        return np.count_nonzero(self.values, axis=1)

    @property
    def squares(self) -> Floats:
        """The sum of squares of y that each direction explains, (tasks, targets, r)."""
        return self.products**2 if self.dual else self.products**2 * self.inverses(np.zeros((1, 1)))

    def inverses(self, alphas: Floats) -> Floats:
        """Give ``1 / (values + alpha * charged)``, (tasks, models, r), with 0 for a sum of 0."""
        sums = np.add(
            self.values[:, None], np.where(self.charged[:, None], alphas[:, :, None], 0.0), order="C"
        )
        return np.divide(1.0, sums, out=sums, where=sums > 0)

    def solve(self, alphas: Floats) -> tuple[Floats, Floats]:
        """Give the coefficients, (tasks, models * targets, p), and the degrees of freedom."""
        inverses = self.inverses(alphas)
        weights = (inverses[:, :, None] * self.products[:, None]).reshape(len(alphas), -1, inverses.shape[2])
        solutions = matmul(weights, self.vectors)
        df = np.einsum("tmr,tr->tm", inverses, self.values)
        df = np.where(alphas == 0, self.rank[:, None], df)
        return self.dual.coefs(solutions) if self.dual else solutions, df

    def rss(self, alphas: Floats) -> Floats:
        """Give each target's residual sum of squares, (tasks, models, targets)."""
        lost = self.inverses(alphas) * (alphas[:, :, None] * self.charged[:, None])
        return self.rest[:, None] + lost**2 @ self.squares.mT

    def task(self, task: int) -> Self:
        """Keep one task of a spectrum without a dual."""
        return replace(self, **{name: own[task, None] for name, own in vars(self).items() if name != "dual"})

    def explicit(self) -> Self:
        """Give the same spectrum with its directions as coefficients."""
        if self.dual is None:
            return self
        reserve(3 * self.values.size * self.centres.shape[1], "the principal axes of X")
        lengths = np.sqrt(self.values)
        vectors = self.dual.coefs(self.vectors / np.where(lengths > 0, lengths, np.inf)[:, :, None])
        return replace(self, products=self.products * lengths[:, None], vectors=vectors, dual=None)

    def truncated(self, cutoff: float) -> Self:
        """Drop the directions whose singular value is below ``cutoff`` times the largest."""
        kept = self.values > cutoff**2 * self.values.max(axis=1, keepdims=True)
        return replace(
            self,
            values=self.values * kept,
            products=self.products * kept[:, None],
            vectors=self.vectors * kept[:, :, None],
            rest=self.rest + (self.squares * ~kept[:, None]).sum(axis=2),
        )


def known_spectrum(batch: Batch, options: RidgeOptions) -> Spectrum | None:
    """Give the batch's full spectrum if it has been found already."""
    key, found = _known.get(batch, (None, None))
    return found if key == _key(options) else None


def full_spectrum(batch: Batch, options: RidgeOptions, least: Floats | None = None) -> Spectrum:
    """Diagonalise every task down to its smallest singular value, once for the life of the batch.

    ``least`` is each task's smallest penalty of interest, which decides whether moments alone will do.
    """
    found = known_spectrum(batch, options)
    if found is None:
        found = find_spectrum(batch, options, np.zeros(batch.tasks), least)
        _known[batch] = _key(options), found
    return found


def find_spectrum(
    batch: Batch, options: RidgeOptions, floors: Floats, least: Floats | None = None
) -> Spectrum:
    """Diagonalise every task, accurately enough for penalties of at least its floor."""
    if not options.all_penalised:
        return careful_spectrum(batch, options, np.arange(batch.tasks), least)
    spectrum, sound = _gram_spectrum(batch, options, floors)
    if len(unsound := np.flatnonzero(~sound)):
        better = careful_spectrum(batch, options, unsound, least)
        if len(unsound) == batch.tasks:
            return better
        spectrum = spectrum.explicit()
        for name in ("values", "charged", "products", "vectors", "rest"):
            getattr(spectrum, name)[unsound] = getattr(better, name)
    return spectrum


def careful_spectrum(batch: Batch, options: RidgeOptions, tasks: Any, least: Floats | None) -> Spectrum:
    """Diagonalise some tasks one at a time, from square roots of their cross-products."""
    count, p, targets = len(tasks), batch.p, batch.targets
    r = int(batch.counts.max()) if is_wide(batch) else p
    reserve((count + 6) * r * p, f"factorising {count} set(s) of {p} columns")
    out = Spectrum(
        np.zeros((count, r)), np.ones((count, r), bool), np.zeros((count, targets, r)),
        np.zeros((count, r, p)), np.empty((count, targets)), np.empty((count, p + targets)),
    )  # fmt: skip
    penalties = options.task_penalties(batch)
    for index, task in enumerate(tasks):
        factor = factorise(batch, task, options.fit_intercept)
        if least is not None:
            warn_if_digits_lost(batch, factor, options.fit_intercept, least[task] * penalties[task], task)
        axes = diagonalise(factor, penalties[task])
        rank = len(axes.values)
        out.values[index, :rank], out.vectors[index, :rank] = axes.values, axes.vectors
        out.products[index, :, :rank] = axes.loads * np.sqrt(axes.values)
        out.charged[index, : axes.free], out.rest[index], out.centres[index] = False, axes.rest, factor.centre
    return out


def _gram_spectrum(batch: Batch, options: RidgeOptions, floors: Floats) -> tuple[Spectrum, NDArray[np.bool_]]:
    """Diagonalise the normal equations, and tell for which tasks that is accurate."""
    equations = normal_equations(batch, options)
    (tasks, m), dual = equations.penalties.shape, equations if isinstance(equations, Dual) else None
    diagonal = np.diagonal(equations.products, axis1=1, axis2=2)
    scales = (
        np.where(diagonal[:, :m] > 0, equations.penalties**-0.5, 0.0) if not dual else 1.0 * (dual.roots > 0)
    )
    reserve((tasks + 2 * thread_count()) * m * m, f"diagonalising {tasks} matrices of order {m}")
    vectors = equations.products[:, :m, :m] * scales[:, None]
    vectors *= scales[:, :, None]
    values = _diagonalise(vectors)
    vectors *= scales[:, None]
    # Constant columns and a shortage of rows give eigenvalues that are known to be 0.
    rank = np.minimum(np.count_nonzero(scales, axis=1), batch.counts - options.fit_intercept)
    size = values[:, -1] + (equations.noise * scales**2).max(axis=1)
    smallest = values[np.arange(tasks), np.minimum(m - rank, m - 1)]
    resolved = smallest * _SPREAD_LIMIT > size
    if dual and not (resolved | (floors * _SPREAD_LIMIT > size)).all():
        strong = np.count_nonzero(values * _GAP > size[:, None], axis=1)
        weak = ~resolved[:, None] & (np.arange(m) < m - strong[:, None])
        clear = ~resolved & ~(weak & (values * _SPREAD_LIMIT > size[:, None])).any(axis=1) & (strong > 0)
        if clear.any():
            clear &= _are_null(batch, options, dual, vectors, weak & clear[:, None])
            rank, resolved = np.where(clear, strong, rank), resolved | clear
    used = ~resolved[:, None] | (np.arange(m) >= m - rank[:, None])
    values = np.maximum(values, 0.0) * used
    vectors *= used[:, :, None]
    products = equations.products[:, m:, :m] @ vectors.mT
    rest = np.zeros((tasks, batch.targets))
    spectrum = Spectrum(values, np.ones((tasks, m), bool), products, vectors, rest, equations.centres, dual)
    if not dual:
        rest[:] = np.maximum(diagonal[:, m:] - spectrum.squares.sum(axis=2), 0.0)
    elif (batch.counts - options.fit_intercept > rank).any():
        rest[:] = np.square(equations.products[:, m:, :m] - products @ vectors).sum(axis=2)
    rest *= (batch.counts - options.fit_intercept > rank)[:, None]
    return spectrum, resolved | ((floors * _SPREAD_LIMIT > size) & (size > 0))


def _are_null(
    batch: Batch, options: RidgeOptions, dual: Dual, vectors: Floats, weak: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Measure each task's weak directions on the rows, and tell whether they are exact dependences.

    That takes O(np) time for each. Every column is judged by its own rounding, whatever its scale.
    """
    count, p, n, found = int(weak.sum(axis=1).max()), batch.p, batch.counts[:, None], batch.statistics
    reserve(2 * batch.tasks * count * p, f"measuring {count} directions of {p} columns")
    loads = abs(dual.coefs(vectors[:, :count] * weak[:, :count, None])).max(axis=1)
    levels = found.weight[:, None] ** 0.5 * abs(found.means[:, :p])
    lengths = np.sqrt(found.squares[:, :p] + (0.0 if options.fit_intercept else levels**2))
    noise = column_noise(batch, n, lengths, levels)
    return np.all(loads * options.task_penalties(batch) <= noise, axis=1)


def _diagonalise(matrices: Floats) -> Floats:
    """Replace each lower triangle by its eigenvectors, one a row, and give the ascending eigenvalues."""
    (tasks, m, _), values = matrices.shape, np.empty(matrices.shape[:2])
    step = max(_EIGEN_WORK // (m**3 + 2**12), 1)

    def run(start: int) -> None:
        span = slice(start, start + step)
        values[span], vectors = np.linalg.eigh(matrices[span])
        matrices[span] = vectors.mT

    if tasks <= step:
        run(0)
    else:
        with ThreadPoolExecutor(thread_count()) as pool:
            list(pool.map(run, range(0, tasks, step)))
    return values


def _key(options: RidgeOptions) -> Any:
    return (
        options.fit_intercept,
        options.standardize,
        None if options.factors is None else options.factors.tobytes(),
    )
