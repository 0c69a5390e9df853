"""Standard errors of an unpenalised fit, from the observed information."""

import numpy as np

from fastreg.design.limits import Floats
from fastreg.solvers.logistic.problem import LogisticProblem

_SINGULAR = 1e-12  # an eigenvalue of the information, scaled to a unit diagonal, that counts as 0


def standard_errors(problem: LogisticProblem, coef: Floats, intercept: Floats) -> tuple[Floats, float, int]:
    """Give the standard errors, (contrasts, p + 1) with the intercept last, the mean loss and the rank.

    With three or more classes a contrast is a class less the first. An aliased term gets NaN. The number of
    observations is that of the rows with positive weight.
    """
    design, outputs, p = problem.design, problem.outputs, problem.batch.p
    loss, _, lower = problem.derivatives(np.column_stack([coef, intercept + coef @ design.origins[0]]))
    live, lead = np.flatnonzero(design.inverses[0]), int(problem.options.fit_intercept)
    places = np.arange(outputs * len(live)).reshape(outputs, -1) + lead * outputs
    places = np.column_stack([places, np.arange(outputs)]) if lead else places
    places = places[outputs > 1 :]
    information = (np.tril(lower) + np.tril(lower, -1).T)[np.ix_(places.ravel(), places.ravel())]
    scales = 1 / np.sqrt(np.maximum(information.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(information * scales * scales[:, None])
    kept = values > _SINGULAR * values.max(initial=0.0)

    # Each term as a combination of the standardised variables.
    terms, inverses = np.zeros((p + 1, places.shape[1])), design.inverses[0, live]
    terms[live, np.arange(len(live))] = inverses
    if lead:
        terms[p] = np.append(-(design.centres + design.origins)[0, live] * inverses, 1.0)
    loadings = terms @ (vectors * scales[:, None]).reshape(*places.shape, len(values))
    squares = loadings * loadings
    errors = np.sqrt(squares[..., kept] @ (1 / values[kept]) / problem.batch.counts[0])
    errors[squares[..., ~kept].sum(axis=2) >= _SINGULAR * squares.sum(axis=2)] = np.nan
    return errors, float(loss), int(kept.sum())
