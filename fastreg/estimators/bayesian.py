"""``BayesianLinearRegression``."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastreg.design.batch import Batch
from fastreg.design.data import check_new_rows
from fastreg.design.features import Coding
from fastreg.design.limits import Floats, check_count, check_flag, check_number, check_numbers, check_seed
from fastreg.design.products import matmul
from fastreg.estimators.base import Regressor
from fastreg.estimators.least_squares import by_blocks
from fastreg.fits import Fits
from fastreg.kernels.runtime.threads import use_threads
from fastreg.selection.protocol import Values
from fastreg.solvers.bayesian import Posterior, solve_bayesian
from fastreg.solvers.ridge.options import RidgeOptions, check_options


class BayesianLinearRegression(Regressor):
    """Linear regression with Gaussian noise and a Gaussian prior ``w ~ N(0, prior_variance * I)``.

    The posterior mean is ridge's solution at ``alpha = noise_variance / prior_variance``. The intercept has
    a flat prior. A row's noise variance is ``noise_variance`` over its weight.

    Parameters
    ----------
    prior_variance, noise_variance : float, optional
        Each that is left out is chosen by maximum evidence.
    fit_intercept, standardize : bool
        With ``standardize`` the prior is on the coefficients of columns scaled to unit variance.
    penalty_factor : array of shape (p,) or mapping from columns, optional
        Divides each coefficient's prior variance.
    include : column or list of columns, optional
        Columns whose prior is flat.
    n_jobs : int, optional

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
        The posterior means, which are also the MAP estimates.
    covariance_ : ndarray of shape (p, p)
        The posterior covariance of the coefficients, computed when it is read.
    prior_variance_, noise_variance_, alpha_, df_ : float
        The variances, the equivalent ridge penalty, and its effective degrees of freedom.
    log_evidence_ : float
        The log density of y's contrasts: the part of y, scaled by the roots of the weights, that the
        intercept and the included columns can't fit.

    Examples
    --------
    >>> import fastreg as fr
    >>> model = fr.BayesianLinearRegression(prior_variance=0.5, noise_variance=1.0)
    >>> model = model.fit([[-1.0], [0.0], [1.0]], [0.0, 1.0, 4.0])
    >>> model.coef_.round(6), model.covariance_.round(6)
    (array([1.]), array([[0.25]]))
    """

    _starts_from_moments = True
    _path_parameters = ("prior_variance", "noise_variance")

    def __init__(
        self,
        prior_variance: float | None = None,
        noise_variance: float | None = None,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        include: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    @property
    def covariance_(self) -> Floats:
        """The posterior covariance of the coefficients."""
        return self._posterior().covariance()

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict y for each row of X and, with ``return_std``, give the predictive standard deviation too.

        That holds the noise of a new row of the mean training weight, as well as the doubt about its mean.
        """
        if not check_flag("return_std", return_std):
            return self._scores(X)
        with use_threads(self.n_jobs):
            rows, posterior = check_new_rows(X, self._features, type(self).__name__), self._posterior()
            mean = matmul(rows, self.coef_[:, None])[:, 0] + self.intercept_
            variances = by_blocks(lambda block, _: posterior.variances(block), rows, rows.shape[1])
        return mean, np.sqrt(variances + self.noise_variance_ / self._mean_weight)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Floats, Floats]:
        """Draw coefficients, (n_samples, p), and intercepts, (n_samples,), from their joint posterior."""
        rng = np.random.default_rng(check_seed(random_state))
        with use_threads(self.n_jobs):
            coefs, intercepts = self._posterior().draw(check_count("n_samples", n_samples), rng)
        return coefs + self.coef_, intercepts + self.intercept_

    def _posterior(self) -> Posterior:
        check_is_fitted(self)
        return Posterior(**self._spread)

    def _coding(self) -> Coding:
        return Coding(True, self.penalty_factor, self.include)

    def _options(self, batch: Batch) -> RidgeOptions:
        return check_options(
            batch.features, self.fit_intercept, self.standardize, self.penalty_factor, self.include
        )

    def _solve(self, batch: Batch, values: Values) -> Fits:
        def variances(name: str) -> Floats:
            given = self._along(name, batch, values)
            if name not in values and getattr(self, name) is None:
                return np.zeros(given.shape)
            check_number(name, (checked := check_numbers(name, given)).min().item(), strict=True)
            return np.ascontiguousarray(checked)

        return solve_bayesian(
            batch, variances("noise_variance"), variances("prior_variance"), self._options(batch)
        )

    def _store(self, fits: Fits, batch: Batch) -> None:
        found = {name: float(values[0, 0]) for name, values in fits.details.items()}
        self._spread = vars(Posterior.of(batch, self._options(batch), found["noise"], found["prior"]))
        self._mean_weight = float(batch.response.weight[0] / batch.counts[0])
        self.noise_variance_, self.prior_variance_ = found["noise"], found["prior"]
        self.alpha_, self.df_, self.log_evidence_ = (
            found["alpha"],
            float(fits.df[0, 0]),
            found["log_evidence"],
        )
        super()._store(fits, batch)
