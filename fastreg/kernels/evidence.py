"""Maximise the evidence of Bayesian ridge over ``alpha = noise variance / prior variance``.

With eigenvalues d, the squares z of y along their directions, and n degrees of freedom in y,

    -2 log evidence = n log(2 pi noise) + Q / noise + sum(log(1 + d / alpha))
    Q = rest + sum(z * alpha / (d + alpha))

The noise variance is given, or alpha times a given prior variance, or else at its best, Q / n.
"""

from math import exp, log, log1p, pi
from typing import NamedTuple

from fastreg.kernels.runtime.language import Mat, OutMat, Vec, kernel, parallel_kernel, prange

MARGIN = 30.0  # how far past the eigenvalues log alpha is searched
STEP = 0.5  # in log alpha, finer than any feature of the evidence
TINY = 1e-300


class Evidence(NamedTuple):
    """Each task's problem. A variance of 0 is one to be chosen, and each is then filled in."""

    values: Mat  # (tasks, r), 0 for a direction that is unused or unpenalised
    squares: Mat  # (tasks, r), 0 there too
    rest: Vec
    counts: Vec
    noise: OutMat  # (tasks, models)
    prior: OutMat
    log_evidence: OutMat


@kernel
def noise_at(problem: Evidence, task: int, model: int, alpha: float, misfit: float) -> float:
    """Give the noise variance that goes with alpha."""
    if problem.noise[task, model] > 0.0:
        return problem.noise[task, model]
    if problem.prior[task, model] > 0.0:
        return alpha * problem.prior[task, model]
    return max(misfit / max(problem.counts[task], 1.0), TINY)


@kernel
def misfit_at(problem: Evidence, task: int, alpha: float) -> float:
    """Give Q."""
    values, squares, total = problem.values[task], problem.squares[task], 0.0
    for k in range(values.shape[0]):
        total += squares[k] * alpha / (values[k] + alpha)
    return problem.rest[task] + total


@kernel
def deviance(problem: Evidence, task: int, model: int, alpha: float) -> float:
    """Give -2 log evidence."""
    misfit = misfit_at(problem, task, alpha)
    noise = noise_at(problem, task, model, alpha, misfit)
    total = problem.counts[task] * log(2.0 * pi * noise) + misfit / noise
    for k in range(problem.values.shape[1]):
        total += log1p(problem.values[task, k] / alpha)
    return total


@kernel
def slope(problem: Evidence, task: int, model: int, position: float) -> float:
    """Give the derivative of ``deviance`` in log alpha."""
    values, squares, alpha = problem.values[task], problem.squares[task], exp(position)
    misfit, rise, df = 0.0, 0.0, 0.0
    for k in range(values.shape[0]):
        inverse = 1.0 / (values[k] + alpha)
        lost, kept = squares[k] * (alpha * inverse), values[k] * inverse
        misfit += lost
        rise += lost * kept
        df += kept
    misfit += problem.rest[task]
    noise = noise_at(problem, task, model, alpha, misfit)
    follows = problem.counts[task] - misfit / noise if problem.prior[task, model] > 0.0 else 0.0
    return rise / noise - df + follows


@kernel
def best_alpha(problem: Evidence, task: int, model: int) -> float:
    """Bisect every local maximum that a scan brackets, and compare them with the scan's two ends."""
    least, most, total = 1e300, 0.0, problem.rest[task] + TINY
    for k in range(problem.values.shape[1]):
        total += problem.squares[task, k]
        if problem.values[task, k] > 0.0:
            least, most = min(least, problem.values[task, k]), max(most, problem.values[task, k])
    low, high = log(least) if most > 0.0 else 0.0, log(most) if most > 0.0 else 0.0
    if problem.prior[task, model] > 0.0:
        all_noise = log(total) - log(max(problem.counts[task], 1.0) * problem.prior[task, model])
        low, high = min(low, all_noise), max(high, all_noise)
    quiet = problem.noise[task, model]  # the less noise, the further below the eigenvalues alpha may lie
    quiet = quiet if quiet > 0.0 else problem.rest[task] / max(problem.counts[task], 1.0)
    low += min(log(quiet) - log(total), 0.0) if quiet > 0.0 else 0.0
    low, high = max(low - MARGIN, -650.0), high + MARGIN
    best = exp(high)
    least = deviance(problem, task, model, best)
    rising, position = slope(problem, task, model, high) > 0.0, high
    while position > low:
        left, right = position - STEP, position
        position, was_rising = left, rising
        rising = slope(problem, task, model, left) > 0.0
        if was_rising and not rising:
            for _ in range(42):
                middle = 0.5 * (left + right)
                if slope(problem, task, model, middle) > 0.0:
                    right = middle
                else:
                    left = middle
        elif position > low:
            continue
        value = deviance(problem, task, model, exp(left))
        if value < least - 1e-9:
            best, least = exp(left), value
    return best


@kernel
def settle(problem: Evidence, task: int, model: int) -> None:
    """Fill in one model's variances and log evidence."""
    noise, prior = problem.noise[task, model], problem.prior[task, model]
    alpha = noise / prior if noise > 0.0 and prior > 0.0 else best_alpha(problem, task, model)
    problem.log_evidence[task, model] = -0.5 * deviance(problem, task, model, alpha)
    noise = noise_at(problem, task, model, alpha, misfit_at(problem, task, alpha))
    problem.noise[task, model] = noise
    problem.prior[task, model] = prior if prior > 0.0 else noise / alpha


@parallel_kernel
def maximise_evidence(problem: Evidence) -> None:
    """Choose the variances that are 0, for every task and model."""
    models = problem.noise.shape[1]
    for job in prange(problem.noise.shape[0] * models):
        settle(problem, job // models, job % models)
