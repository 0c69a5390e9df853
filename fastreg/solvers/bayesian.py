"""Bayesian linear regression with a Gaussian prior, from ridge's spectrum."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.factor import factorise
from fastreg.design.limits import Floats, reserve
from fastreg.design.products import matmul
from fastreg.design.resampled import sample_sizes
from fastreg.fits import Fits
from fastreg.kernels.evidence import Evidence, maximise_evidence
from fastreg.kernels.runtime.threads import use_threads
from fastreg.solvers.least_squares import row_variances
from fastreg.solvers.ridge.equations import count_workers
from fastreg.solvers.ridge.options import RidgeOptions
from fastreg.solvers.ridge.solve import assemble, solve_ridge
from fastreg.solvers.ridge.spectrum import full_spectrum

_CANCELLED = 1e-6  # a residual sum of squares below this share of y's is recomputed from the rows


def solve_bayesian(batch: Batch, noise: Floats, prior: Floats, options: RidgeOptions) -> Fits:
    """Give the posterior means. A variance, (tasks, models), that is 0 is chosen by maximum evidence."""
    spectrum = full_spectrum(batch, options)
    squares, rest = spectrum.squares[:, 0], spectrum.rest[:, 0]
    left = batch.counts - options.fit_intercept
    close = (rest < _CANCELLED * squares.sum(axis=1)) & (spectrum.rank < left)
    if batch.data is not None and close.any():
        errors = solve_ridge(batch, np.zeros((batch.tasks, 1)), options).errors(batch)
        rest = np.where(close, errors[:, 0] * batch.response.weight, rest)
    counts = 1.0 * (sample_sizes(batch) - options.fit_intercept - np.count_nonzero(~spectrum.charged, axis=1))
    values, squares = spectrum.values * spectrum.charged, squares * spectrum.charged
    problem = Evidence(
        values, squares, rest.copy(), counts, noise.copy(), prior.copy(), np.empty(noise.shape)
    )
    with use_threads(count_workers(noise.size, 2**10 * (values.shape[1] + 16))):
        maximise_evidence(problem)
    alphas = problem.noise / problem.prior
    if batch.data is None:
        fits = solve_ridge(batch, alphas, options)  # which checks that the moments suffice
    else:
        fits = assemble(*spectrum.solve(alphas), spectrum.centres, alphas)
    fits.details.update(noise=problem.noise, prior=problem.prior, log_evidence=problem.log_evidence)
    return fits


@dataclass(frozen=True, eq=False)
class Posterior:
    """The spread of the coefficients about their mean, without a p x p matrix.

    Along the ``vectors`` the data has a say. In every other direction the prior is all there is.
    """

    vectors: Floats  # (rank, p)
    deviations: Floats  # (rank,), the posterior standard deviation along each
    penalties: Floats  # (p,), the prior precisions times the prior variance; 0 is a flat prior
    slopes: Floats  # (flat columns, p), each column's regression on those with a flat prior
    prior_variance: float
    centre: Floats  # (p,)
    level_variance: float  # of the prediction at the centre

    @classmethod
    def of(cls, batch: Batch, options: RidgeOptions, noise: float, prior: float) -> Self:
        """Find the posterior for a batch of one task."""
        spectrum, penalties = full_spectrum(batch, options).explicit(), options.task_penalties(batch)[0]
        used, flat = spectrum.values[0] > 0, penalties == 0
        slopes = np.zeros((0, batch.p))
        if flat.any():
            if np.count_nonzero(~spectrum.charged[0]) < flat.sum():
                raise ValueError(
                    "the columns in include are constant or dependent, so they have no posterior"
                )
            X, inverse = (
                factorise(batch, 0, options.fit_intercept).X,
                spectrum.vectors[0, ~spectrum.charged[0]],
            )
            slopes = inverse[:, flat].T @ ((X @ inverse.T).T @ X)
        deviations = np.sqrt(noise * spectrum.inverses(np.array([[noise / prior]]))[0, 0, used])
        level = options.fit_intercept * noise / float(batch.response.weight[0])
        centre = spectrum.centres[0, : batch.p]
        return cls(spectrum.vectors[0, used], deviations, penalties, slopes, prior, centre, level)

    def variances(self, X: Floats) -> Floats:
        """Give the variance of the mean prediction at each dense row."""
        total = self.level_variance + row_variances(X, self.centre, self.vectors * self.deviations[:, None])
        if len(self.vectors) < X.shape[1]:
            X = X - self.centre
            unseen = self._unseen((X - X[:, self.penalties == 0] @ self.slopes) * self._scales)
            total += self.prior_variance * np.einsum("ij,ij->i", unseen, unseen)
        return total

    def covariance(self) -> Floats:
        """Give the covariance of the coefficients."""
        p = len(self.centre)
        reserve(4 * p * p, f"the covariance of {p} coefficients")
        root = self.vectors * self.deviations[:, None]
        root = np.vstack([root, self._prior_part(np.eye(p))]) if len(root) < p else root
        return root.T @ root

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw departures of the coefficients, (count, p), and of the intercept, from their means."""
        rank, p = self.vectors.shape
        reserve(4 * count * p, f"{count} samples of {p} coefficients")
        coefs = matmul(rng.standard_normal((count, rank)) * self.deviations, self.vectors)
        if rank < p:
            coefs += self._prior_part(rng.standard_normal((count, p)))
        return coefs, self.level_variance**0.5 * rng.standard_normal(count) - coefs @ self.centre

    @property
    def _scales(self) -> Floats:
        return np.where(self.penalties > 0, self.penalties, np.inf) ** -0.5

    def _unseen(self, rows: Floats) -> Floats:
        """Project vectors, in the prior's units, on the directions that the data says nothing about."""
        seen = self.vectors * np.sqrt(self.penalties)
        return rows - matmul(matmul(rows, seen.T), seen)

    def _prior_part(self, normals: Floats) -> Floats:
        coefs = self._unseen(normals) * (self._scales * self.prior_variance**0.5)
        coefs[:, self.penalties == 0] = -coefs @ self.slopes.T
        return coefs
