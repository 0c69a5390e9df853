"""Add up what many fitted models predict at a scenario's test points.

Predictions are laid out with the replicates along the last axis, so that the sums stay in registers.
"""

from math import sqrt
from typing import NamedTuple

from fastreg.kernels.blas import PLAIN, TRANSPOSED, dgemm
from fastreg.kernels.linalg import fill
from fastreg.kernels.runtime.language import Cube, IntMat, Ints, Mat, OutCube, OutMat, OutVec, Vec, kernel


class Models(NamedTuple):
    """Linear models. Those of one replicate are consecutive, and each starts ``step`` after the last."""

    coefs: Vec
    step: int
    intercepts: Mat  # (replicates, models)
    columns: Ints  # the column of X that each coefficient weighs


class Points(NamedTuple):
    """Where linear models are evaluated: at the columns of ``autoregress``'s L, if any, and at some rows."""

    axes: int  # the order of L
    rho: float
    rows: Mat  # (rows, coefficients)
    level: Vec  # (rows,): the intercept's weight


class Target(NamedTuple):
    """What predictions are measured against."""

    truth: Vec  # (points,)
    weights: Vec  # (points,)
    centre: Mat  # (models, points): one replicate's predictions, so that the sums below don't cancel


class Sums(NamedTuple):
    """Sums over replicates of ``u = prediction - centre``."""

    errors: OutMat  # (models, replicates): the weighted squared distance from the truth
    groups: Ints  # (replicates,)
    firsts: OutCube  # (groups, models, points): u
    squares: OutMat  # (groups, models): the weighted sum of u^2 over the points
    powers: OutCube  # (models, points, 3): u^2, u^3 and u^4


@kernel
def predict_axes(models: Models, model: int, first: int, count: int, points: Points, out: OutMat) -> None:
    """Write ``L' w`` to the first rows of ``out``, as ``autoregress_transposed`` would."""
    rho, fresh, each = points.rho, sqrt(1.0 - points.rho * points.rho), models.intercepts.shape[1]
    for j in range(points.axes):
        fill(out[j, :count], 0.0)
    for i in range(count):
        coefs = models.coefs[((first + i) * each + model) * models.step :]
        for j in range(models.columns.shape[0]):
            out[models.columns[j], i] = coefs[j]
    for j in range(points.axes - 1, 0, -1):
        row, above = out[j], out[j - 1]
        for i in range(count):
            value = row[i]
            above[i] += rho * value if abs(value) > 1e-140 else 0.0  # subnormal numbers are slow
            row[i] = fresh * value


@kernel
def used_width(coefs: Vec, step: int, count: int, width: int) -> int:
    """Leave out the last coefficients where they are 0 in every replicate, as at a low degree."""
    for j in range(width, 0, -1):
        for i in range(count):
            if coefs[i * step + j - 1] != 0.0:
                return j
    return 0


@kernel
def predict(models: Models, model: int, first: int, count: int, points: Points, out: OutMat) -> None:
    """Evaluate one model of ``count`` replicates from ``first`` on, into the first columns of ``out``."""
    rows, width, each = points.rows.shape[0], points.rows.shape[1], models.intercepts.shape[1]
    coefs, step = models.coefs[(first * each + model) * models.step :], each * models.step
    intercepts = out[points.axes]
    for i in range(count):
        intercepts[i] = models.intercepts[first + i, model]
    for t in range(rows - 1, -1, -1):  # the row that holds the intercepts is overwritten last
        row, level = out[points.axes + t], points.level[t]
        for i in range(count):
            row[i] = level * intercepts[i]
    used = used_width(coefs, step, count, width)
    if used:
        dgemm(
            TRANSPOSED, PLAIN, count, rows, used, 1.0, coefs, step, points.rows, width,
            1.0, out[points.axes], out.shape[1],
        )  # fmt: skip
    if points.axes:
        predict_axes(models, model, first, count, points, out)


@kernel
def add_run(
    values: Mat, start: int, model: int, group: int, target: Target, sums: Sums, errors: OutVec
) -> None:
    """Add the predictions in ``len(errors)`` columns from ``start`` on, which belong to one group."""
    square = 0.0
    fill(errors, 0.0)
    for t in range(values.shape[0]):
        row, centre, weight = values[t, start:], target.centre[model, t], target.weights[t]
        truth = target.truth[t]
        first, second, third, fourth = 0.0, 0.0, 0.0, 0.0
        for i in range(errors.shape[0]):
            u, miss = row[i] - centre, row[i] - truth
            errors[i] += weight * miss * miss
            first += u
            second += u * u
            third += u * u * u
            fourth += u * u * (u * u)
        square += weight * second
        sums.firsts[group, model, t] += first
        sums.powers[model, t, 0] += second
        sums.powers[model, t, 1] += third
        sums.powers[model, t, 2] += fourth
    sums.squares[group, model] += square


@kernel
def add_model(values: Mat, model: int, first: int, count: int, target: Target, sums: Sums) -> None:
    """Add one model's predictions, (points, replicates), for ``count`` replicates from ``first`` on."""
    groups, errors, start = sums.groups[first : first + count], sums.errors[model, first:], 0
    for stop in range(1, count + 1):
        if stop == count or groups[stop] != groups[start]:
            add_run(values, start, model, groups[start], target, sums, errors[start:stop])
            start = stop


@kernel
def add_predictions(predictions: Cube, target: Target, sums: Sums) -> None:
    """Add predictions of shape (models, points, replicates)."""
    for model in range(predictions.shape[0]):
        add_model(predictions[model], model, 0, predictions.shape[2], target, sums)


@kernel
def predict_all(models: Models, points: Points, out: OutCube) -> None:
    """Give the predictions of the first replicates, (models, points, replicates)."""
    for model in range(out.shape[0]):
        predict(models, model, 0, out.shape[2], points, out[model])


@kernel
def add_linear(models: Models, points: Points, target: Target, sums: Sums, scratch: OutMat) -> None:
    """Add the predictions of linear models, as many replicates at a time as ``scratch`` has columns."""
    replicates, room = models.intercepts.shape[0], scratch.shape[1]
    for turn in range((replicates + room - 1) // room):
        count = min(room, replicates - turn * room)
        for model in range(models.intercepts.shape[1]):
            predict(models, model, turn * room, count, points, scratch)
            add_model(scratch, model, turn * room, count, target, sums)


@kernel
def add_votes(classes: IntMat, target: Target, sums: Sums) -> None:
    """Add the predicted classes of (replicate, model) pairs, a row for each.

    ``truth`` holds each class's probabilities in turn, and ``firsts`` counts the votes in the same order.
    """
    models, points = sums.errors.shape[0], classes.shape[1]
    for i in range(classes.shape[0]):
        row, votes, error = classes[i], sums.firsts[sums.groups[i // models], i % models], 0.0
        for t in range(points):
            cell = row[t] * points + t
            votes[cell] += 1.0
            error += target.weights[t] * (1.0 - target.truth[cell])
        sums.errors[i % models, i // models] = error
