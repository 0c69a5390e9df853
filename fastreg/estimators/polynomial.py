"""``PolynomialRegression``."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastreg.design.bases import PolynomialBasis, count_terms, term_names
from fastreg.design.batch import Batch
from fastreg.design.data import check_new_rows
from fastreg.design.features import Features
from fastreg.design.limits import Floats, Indices, check_choice, check_numbers
from fastreg.estimators.least_squares import Intervals, by_blocks
from fastreg.fits import Fits
from fastreg.kernels.runtime.threads import use_threads
from fastreg.path import coefficient_table
from fastreg.selection.protocol import Values
from fastreg.solvers.least_squares import Uncertainty, from_factor
from fastreg.solvers.polynomial import (
    Triangles,
    fit_polynomial,
    leave_one_out_errors,
    solve_polynomial,
    solve_triangles,
    to_powers,
)
from fastreg.summary import Summary

if TYPE_CHECKING:
    import pandas as pd

_TOP_DEGREE = 15  # of the default grid
_MOST_TERMS = 500


class PolynomialRegression(Intervals):
    """A polynomial in one variable or several, minimising ``RSS + alpha * penalty``.

    It is fitted and evaluated in an orthogonal basis, so high degrees and any units of x are safe.

    Parameters
    ----------
    degree : int
        The highest total degree.
    alpha : float
    penalty : {"orthogonal", "powers"}
        ``"orthogonal"`` is the variance of the polynomial over the box that the training rows span, which is
        the sum of its squared coefficients on orthonormal Legendre polynomials. It doesn't depend on the
        units of x. ``"powers"`` is the textbook form, the sum of the squares of ``coef_``. Where the rows
        don't determine the polynomial, ``alpha=0`` gives the best fit with the least penalty.
    n_jobs : int, optional

    Attributes
    ----------
    coef_ : ndarray of shape (terms,)
    intercept_ : float
        The polynomial in plain powers of x: ``coef_[j]`` multiplies ``prod(x ** powers_[j])``. Far from the
        origin these terms cancel, so use ``predict`` to evaluate it.
    powers_ : ndarray of shape (terms, variables)
        In the order of scikit-learn's ``PolynomialFeatures``, without the constant.
    df_ : float
        The effective degrees of freedom, without the intercept's.

    Examples
    --------
    >>> import numpy as np, fastreg as fr
    >>> x = np.arange(5.0)[:, None]
    >>> model = fr.PolynomialRegression(degree=2).fit(x, 1 + 2 * x[:, 0] + 3 * x[:, 0] ** 2)
    >>> round(model.intercept_, 6), model.coef_.round(6)
    (1.0, array([2., 3.]))
    """

    _path_parameters = ("degree", "alpha")

    def __init__(
        self, degree: int = 3, alpha: float = 0.0, *, penalty: str = "orthogonal", n_jobs: int | None = None
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any) -> Floats:
        """Evaluate the polynomial at each row of X."""
        with use_threads(self.n_jobs):
            rows = check_new_rows(X, self._features, type(self).__name__)
            basis, coefs = PolynomialBasis(**self._frame), self._coefs
            return by_blocks(lambda block, _: basis(block) @ coefs[1:] + coefs[0], rows, 8 * len(coefs))

    def summary(self, level: float = 0.95) -> Summary:
        """Give standard errors, t and p values and confidence intervals of the plain powers, and R²."""
        names, (uncertainty, basis) = self._names(), self._uncertainty()
        if len(uncertainty.null):
            raise ValueError(
                "the rows don't determine every coefficient of this polynomial: lower the degree"
            )
        root = to_powers(uncertainty.full_root()[None], basis.box[None], basis.terms)[0]
        return uncertainty.summary(names, np.r_[self.intercept_, self.coef_], root, 0, level)

    def to_frame(self) -> "pd.DataFrame":
        """Give the intercept and the coefficients of the plain powers, by name."""
        names = self._names()
        return coefficient_table(self.coef_, self.intercept_, Features(len(names), tuple(names)))

    def _names(self) -> list[str]:
        labels = self._features.labels
        return term_names(self.powers_, labels)

    def _uncertainty(self) -> tuple[Uncertainty, PolynomialBasis]:
        if self._triangle is None:
            raise ValueError(
                "tests and intervals need alpha=0, a degree of at least 1, and more rows than terms"
            )
        factor, weight = Triangles(**self._triangle).centred(self._rows)
        return from_factor(factor, weight, self._rows, True)[1], PolynomialBasis(**self._frame)

    def _works_from_moments(self) -> bool:
        return False

    def _default_grid(self) -> dict[str, Any]:
        return {"degree": _TOP_DEGREE + 1}

    def _auto_values(self, name: str, batch: Batch, count: int) -> Any:
        if name == "alpha":
            return np.outer(batch.response.weight, np.geomspace(1e2, 1e-10, count))
        room = min(_MOST_TERMS, batch.counts.min() * 3 // 4)
        degrees = [degree for degree in range(count) if degree < 2 or count_terms(batch.p, degree) <= room]
        return np.tile(degrees, (batch.tasks, 1))

    def _settings(self, batch: Batch, values: Values) -> tuple[Indices, Floats, bool]:
        check_choice("penalty", self.penalty, ("orthogonal", "powers"))
        degrees = self._along("degree", batch, values)
        if degrees.dtype.kind not in "iu" or degrees.min() < 0:
            raise ValueError(f"degree must be a non-negative integer, got {degrees[0].tolist()}")
        alphas = check_numbers("alpha", self._along("alpha", batch, values))
        return degrees, alphas, self.penalty == "powers"

    def _solve(self, batch: Batch, values: Values) -> Fits:
        return solve_polynomial(batch, *self._settings(batch, values))

    def _solve_expanded(self, batch: Batch, values: Values, basis: PolynomialBasis) -> Fits:
        """Fit from the moments of ``[basis(X) y]``. The basis's box stands for that of the rows."""
        return solve_triangles(Triangles.of_moments(batch, basis), *self._settings(batch, values), basis)

    def _leave_one_out(self, batch: Batch, values: Values) -> Floats | None:
        degrees, alphas, _ = self._settings(batch, values)
        return None if alphas.any() else leave_one_out_errors(batch, degrees)

    def _adopt(self, fits: Fits, features: Features, batch: Batch) -> None:
        self._frame, self._coefs = dict(vars(fits.basis)), np.r_[fits.intercepts[0, 0], fits.coefs[0, 0, 0]]
        self._remember(features)

    def _fit_batch(self, batch: Batch) -> None:
        degrees, alphas, on_powers = self._settings(batch, {})
        fits, triangles = fit_polynomial(batch, degrees, alphas, on_powers)
        self._adopt(fits, batch.features, batch)
        basis, count = PolynomialBasis(**self._frame), count_terms(batch.p, degrees.item())
        powers = to_powers(self._coefs[None, None].copy(), basis.box[None], basis.terms)[0, 0]
        self.intercept_, self.coef_ = float(powers[0]), powers[1:count]
        self.powers_, self.df_ = basis.terms.powers.T[1:count].copy(), float(fits.df[0, 0])
        self._rows = int(batch.counts[0])
        self._triangle = vars(triangles) if not alphas.any() and 1 < count < self._rows else None

    def _store(self, fits: Fits, batch: Batch) -> None:
        self._fit_batch(batch)  # `fits` is in the basis of the highest degree that was tried
