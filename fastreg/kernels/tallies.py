"""Add up what many fitted models predict at a scenario's test points."""

from typing import NamedTuple

from fastreg.kernels.blas import PLAIN, dgemm
from fastreg.kernels.runtime.language import IntMat, Ints, Mat, OutCube, OutMat, Vec, kernel


class Target(NamedTuple):
    """What predictions are measured against."""

    truth: Vec  # (points,)
    weights: Vec  # (points,)
    centre: Mat  # (models, points): one replicate's predictions, so that the sums below don't cancel


class Sums(NamedTuple):
    """Sums over replicates of ``u = prediction - centre``."""

    errors: OutMat  # (replicates, models): the weighted squared distance from the truth
    groups: Ints  # (replicates,)
    firsts: OutCube  # (groups, models, points): u
    squares: OutMat  # (groups, models): the weighted sum of u^2 over the points
    powers: OutCube  # (models, 3, points): u^2, u^3 and u^4; with no points where they aren't wanted


@kernel
def add_predictions(predictions: Mat, first: int, target: Target, sums: Sums) -> None:
    """Add the predictions of the (replicate, model) pairs numbered from ``first``, a row for each."""
    models, truth, weights = target.centre.shape[0], target.truth, target.weights
    for i in range(predictions.shape[0]):
        replicate, model = (first + i) // models, (first + i) % models
        group = sums.groups[replicate]
        row, centre, firsts = predictions[i], target.centre[model], sums.firsts[group, model]
        error, square = 0.0, 0.0
        for t in range(row.shape[0]):
            u, miss = row[t] - centre[t], row[t] - truth[t]
            firsts[t] += u
            square += weights[t] * u * u
            error += weights[t] * miss * miss
        sums.errors[replicate, model] = error
        sums.squares[group, model] += square
        seconds, thirds, fourths = sums.powers[model, 0], sums.powers[model, 1], sums.powers[model, 2]
        for t in range(seconds.shape[0]):
            u = row[t] - centre[t]
            seconds[t] += u * u
            thirds[t] += u * u * u
            fourths[t] += u * u * (u * u)


@kernel
def add_linear(
    coefs: Mat, intercepts: Vec, features: Mat, level: Vec, target: Target, sums: Sums, scratch: OutMat
) -> None:
    """Add the predictions ``coefs @ features + outer(intercepts, level)``, a cacheful of rows at a time."""
    width, points, done = coefs.shape[1], level.shape[0], 0
    while done < coefs.shape[0]:
        count = min(scratch.shape[0], coefs.shape[0] - done)
        for i in range(count):
            row, intercept = scratch[i], intercepts[done + i]
            for t in range(points):
                row[t] = intercept * level[t]
        if width > 0:
            dgemm(
                PLAIN,
                PLAIN,
                points,
                count,
                width,
                1.0,
                features,
                points,
                coefs[done],
                width,
                1.0,
                scratch,
                points,
            )
        add_predictions(scratch[:count], done, target, sums)
        done += count


@kernel
def add_votes(classes: IntMat, target: Target, sums: Sums) -> None:
    """Add the predicted classes of (replicate, model) pairs, a row for each.

    ``truth`` holds each class's probabilities in turn, and ``firsts`` counts the votes in the same order.
    """
    models, points = sums.errors.shape[1], classes.shape[1]
    for i in range(classes.shape[0]):
        row, votes, error = classes[i], sums.firsts[sums.groups[i // models], i % models], 0.0
        for t in range(points):
            cell = row[t] * points + t
            votes[cell] += 1.0
            error += target.weights[t] * (1.0 - target.truth[cell])
        sums.errors[i // models, i % models] = error
