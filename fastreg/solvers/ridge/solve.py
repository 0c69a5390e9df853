"""Solve ridge problems, each by the quickest route that keeps its digits."""

import numpy as np
from numpy.typing import NDArray

from fastreg.design.batch import Batch
from fastreg.design.factor import factorise
from fastreg.design.limits import Floats, reserve
from fastreg.fits import Fits
from fastreg.kernels.ridge import LANES, Scratch, Solutions, Systems, solve_systems
from fastreg.kernels.runtime.threads import use_threads
from fastreg.solvers.ridge.careful import warn_if_digits_lost
from fastreg.solvers.ridge.equations import ROUND_WORK, Dual, count_workers, is_wide, normal_equations
from fastreg.solvers.ridge.options import RidgeOptions
from fastreg.solvers.ridge.refined import solve_refined
from fastreg.solvers.ridge.sparse import SparseTask
from fastreg.solvers.ridge.spectrum import careful_spectrum, find_spectrum, known_spectrum

_REDUCED_SIZE = 400  # the largest matrix that our own loops reduce quicker than LAPACK diagonalises it
_FEW_MODELS = 4  # penalties that are quicker solved one by one
_DENSE_SIZE = 4096  # sparse data with a larger Gram matrix is solved by iteration
_ITERATED_SIZE = 200  # ... and with a smaller one than this, never


def solve_ridge(batch: Batch, alphas: Floats, options: RidgeOptions) -> Fits:
    """Minimise ``RSS + alpha * sum(factors * w**2)`` for each of ``alphas``, (tasks, models).

    An alpha of 0 gives the limit of small penalties: least squares of minimum norm, with its rank as df.
    """
    alphas = np.ascontiguousarray(alphas, np.float64)
    reserve(2.0 * alphas.size * batch.targets * batch.p, "holding every model's coefficients")
    if options.positive:
        return _solve_positive(batch, alphas, options)
    spectrum, least = known_spectrum(batch, options), alphas.min(axis=1)
    if spectrum is None or batch.data is None:
        if (fits := solve_iteratively(batch, alphas, options)) is not None:
            return fits
        if refined := solve_refined(batch, alphas, options):
            return assemble(refined[0][None, None], np.full((1, 1), np.nan), refined[1][None], alphas)
        size = min(int(batch.counts.max()), batch.p) if batch.data is not None else batch.p
        quick = (
            alphas.shape[1] < _FEW_MODELS or (size <= _REDUCED_SIZE and options.all_penalised) or size <= 32
        )
        if quick and (options.all_penalised or not is_wide(batch)):
            return _solve_directly(batch, alphas, options)
        spectrum = find_spectrum(batch, options, least, least)
    return assemble(*spectrum.solve(alphas), spectrum.centres, alphas)


def assemble(coefs: Floats, df: Floats, centres: Floats, alphas: Floats) -> Fits:
    """Add the intercepts to coefficients of shape (tasks, models * targets, p)."""
    p = coefs.shape[-1]
    intercepts = centres[:, None, p:] - np.einsum("tkj,tj->tk", coefs, centres[:, :p]).reshape(*df.shape, -1)
    return Fits(coefs.reshape(*intercepts.shape, p), intercepts, df, {"alpha": alphas})


def must_iterate(batch: Batch) -> bool:
    """Tell whether the data is sparse, and its Gram matrix too large to be worth forming."""
    return batch.data is not None and batch.data.sparse and min(batch.counts.max(), batch.p) > _DENSE_SIZE


def solve_iteratively(
    batch: Batch, alphas: Floats, options: RidgeOptions, force: bool = False
) -> Fits | None:
    """Try conjugate gradients where the data is sparse and they promise to be quicker. df is then NaN."""
    if batch.data is None or not batch.data.sparse:
        return None
    size = min(int(batch.counts.max()), batch.p)
    if not (force or must_iterate(batch)) and (options.need_df or size < _ITERATED_SIZE or not alphas.all()):
        return None
    # Give up after about the time that a factorisation would take.
    entries = batch.data.raw.nnz + 4 * size + 2**14
    budget = (size**3 // 150 + 8 * size**2) // (entries * alphas.shape[1] * batch.targets) + 40
    limit = options.max_iter or min(max(budget, 1000 * must_iterate(batch)), 20 * size)
    found = []
    for task, own in enumerate(alphas):
        problem = SparseTask(batch, task, options)
        if (solution := problem.iterate(own, options.tol, limit)) is None:
            return None
        found.append((solution[0].reshape(-1, batch.p), solution[1], problem.centre))
    coefs, steps, centres = map(np.array, zip(*found))
    fits = assemble(coefs, np.full(alphas.shape, np.nan), centres, alphas)
    fits.details["steps"] = steps
    return fits


def _solve_directly(batch: Batch, alphas: Floats, options: RidgeOptions) -> Fits:
    """Factor the normal equations, and redo the ill-conditioned tasks carefully."""
    equations, shifts = normal_equations(batch, options), None
    m = equations.penalties.shape[1]
    if isinstance(equations, Dual) and options.fit_intercept:
        # Centring left an eigenvalue of 0 that y has no part in. Raise it to a typical one.
        gram, roots = equations.products[:, :m, :m], equations.roots
        shifts = np.einsum("tii->t", gram)[:, None] / batch.counts[:, None]
        gram += (shifts / np.sum(roots**2, axis=1, keepdims=True) * roots)[:, :, None] * roots[:, None]
    systems = Systems(equations.products, equations.penalties, equations.noise, alphas, options.need_df)
    solutions, df, solved = _run(systems, batch.targets)
    if shifts is not None:
        df -= shifts / np.where(shifts > 0, shifts + alphas, 1.0)
    if isinstance(equations, Dual) and not solved.any():  # dependent rows may be all that is wrong
        spectrum = find_spectrum(batch, options, np.zeros(batch.tasks))
        return assemble(*spectrum.solve(alphas), spectrum.centres, alphas)
    coefs = equations.coefs(solutions)
    if not solved.all():
        tasks = np.flatnonzero(solved == 0)
        coefs[tasks], df[tasks] = careful_spectrum(batch, options, tasks, alphas.min(axis=1)).solve(
            alphas[tasks]
        )
    df = np.where(alphas == 0, np.rint(df), np.maximum(df, 0.0) if options.need_df else np.nan)
    return assemble(coefs, df, equations.centres, alphas)


def _run(systems: Systems, targets: int) -> tuple[Floats, Floats, NDArray[np.int64]]:
    (tasks, models), m = systems.alphas.shape, systems.penalties.shape[1]
    work = 4 * m * m * (m + models * targets) + 2**12
    workers = count_workers(tasks, work)
    reserve((workers + tasks) * m * m, f"factorising matrices of order {m}")
    out = Solutions(
        np.zeros((tasks, models * targets, m)), np.zeros((tasks, models)), np.empty(tasks, np.int64)
    )
    shapes = (m, m), (5 + targets, m), (2 * m + 3, LANES)
    scratch = Scratch(*(np.empty((workers, *shape)) for shape in shapes))
    step = max(ROUND_WORK // work, workers)
    for start in range(0, tasks, step):
        span = slice(start, start + step)
        products, penalties, noise, alphas = (array[span] for array in systems[:4])
        some = Solutions(out.values[span], out.df[span], out.solved[span])
        with use_threads(workers):
            solve_systems(Systems(products, penalties, noise, alphas, systems.need_df), some, scratch)
    return out


def _solve_positive(batch: Batch, alphas: Floats, options: RidgeOptions) -> Fits:
    """Solve non-negative least squares on a factor stacked over the penalty, its columns of unit length."""
    from scipy.optimize import nnls

    p, penalties = batch.p, options.task_penalties(batch)
    reserve(4 * p * p, f"positive=True with {p} columns")
    coefs, df = np.empty((*alphas.shape, batch.targets, p)), np.zeros(alphas.shape)
    centres = np.empty((batch.tasks, p + batch.targets))
    for task in range(batch.tasks):
        factor = factorise(batch, task, options.fit_intercept)
        warn_if_digits_lost(batch, factor, options.fit_intercept, alphas[task].min() * penalties[task], task)
        centres[task], real = factor.centre, np.linalg.norm(factor.X, axis=0) > factor.noise
        for model, alpha in enumerate(alphas[task]):
            stacked = np.vstack([factor.X, np.diag(np.sqrt(alpha * penalties[task]))]) if alpha else factor.X
            scales = 1 / np.where(real, np.linalg.norm(stacked, axis=0), np.inf)
            for target, y in enumerate(factor.y.T):
                w = nnls(stacked * scales, np.r_[y, np.zeros(len(stacked) - len(y))], maxiter=30 * p)[0]
                coefs[task, model, target] = w * scales
                leverages = np.linalg.qr(stacked[:, w > 0])[0][: len(y)] ** 2
                df[task, model] += leverages.sum() / batch.targets
    return assemble(coefs.reshape(batch.tasks, -1, p), df, centres, alphas)
