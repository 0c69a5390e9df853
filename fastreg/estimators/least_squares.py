"""``LinearRegression``, and the intervals that it shares with unpenalised polynomials."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.data import check_new_rows, check_weights
from fastreg.design.limits import Floats, check_choice, check_count, check_flag, check_number
from fastreg.estimators.base import Regressor
from fastreg.fits import Fits
from fastreg.kernels.runtime.threads import use_threads
from fastreg.selection.protocol import Values
from fastreg.solvers.least_squares import Uncertainty, solve_least_squares, solve_truncated
from fastreg.solvers.ridge import RidgeOptions, solve_ridge
from fastreg.solvers.ridge.leave_out import leave_one_out_residuals, mean_squares
from fastreg.summary import Summary

_BLOCK_SIZE = 2**20  # entries of new rows held at a time


def by_blocks(function: Callable[[Floats, slice], Floats], rows: Any, width: int) -> Floats:
    """Apply a function to dense float blocks of checked rows, each with its place, and join the results."""
    rows = rows if isinstance(rows, np.ndarray) else rows.tocsr()
    step = _BLOCK_SIZE // width + 1
    spans = [slice(start, start + step) for start in range(0, rows.shape[0], step)]
    dense = np.asarray if isinstance(rows, np.ndarray) else type(rows).toarray
    return np.concatenate(
        [function(dense(rows[span]).astype(np.float64, copy=False), span) for span in spans]
    )


class Intervals(Regressor):
    """A least-squares model with Student's intervals."""

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", sample_weight: Any = None
    ) -> tuple[Floats, Floats]:
        """Give the lower and upper ends of an interval for each row, each shaped like ``predict(X)``.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p)
            A row that breaks a linear dependence of the training columns gets NaN.
        level : float
        kind : {"prediction", "confidence"}
            An interval for a new observation, or for its mean.
        sample_weight : array of shape (n,), optional
            The new rows' weights, which are inverse to their noise. The default is the mean training weight.
        """
        check_choice("kind", kind, ("prediction", "confidence"))
        with use_threads(self.n_jobs):
            rows = check_new_rows(X, self._features, type(self).__name__)
            uncertainty, expand = self._uncertainty()
            weights = check_weights(
                uncertainty.weight / uncertainty.n if sample_weight is None else sample_weight, rows.shape[0]
            )
            if weights is None or not weights.all():
                raise ValueError("sample_weight must be positive for an interval")
            noise = (kind == "prediction") / weights
            margins = by_blocks(
                lambda block, span: uncertainty.margins(expand(block), level, noise[span]),
                rows,
                len(uncertainty.centre) + 1,
            )
            fitted = self.predict(X)
        return fitted - margins.reshape(fitted.shape), fitted + margins.reshape(fitted.shape)

    @abstractmethod
    def _uncertainty(self) -> tuple[Uncertainty, Callable[[Floats], Floats]]:
        """Give the fit's uncertainty, and the map from rows of X to the columns that it describes."""


class LinearRegression(Intervals):
    """Ordinary or weighted least squares, of minimum norm where the solution isn't unique.

    Parameters
    ----------
    fit_intercept : bool
    copy_X : bool
        Has no effect: X is never changed.
    tol : float, optional
        By default only directions that are lost in the rounding of the columns are dropped, whatever their
        scales. If given, so are singular values of a dense X below ``tol`` times the largest. For a large
        sparse X it is the relative residual at which iteration stops.
    n_jobs : int, optional
    positive : bool
        Keep the coefficients non-negative.

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (targets, p)
    intercept_ : float or ndarray of shape (targets,)
    rank_ : int
        The rank of the centred X. Absent with ``positive=True``, and after iteration on a large sparse X.
    singular_ : ndarray of shape (min(n, p),)
        Its singular values, where ``rank_`` is there.

    Examples
    --------
    >>> import fastreg as fr
    >>> model = fr.LinearRegression().fit([[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 4.0, 8.0])
    >>> model.coef_.round(2), model.summary().std_error.round(2)
    (array([2.2]), array([0.79, 0.42]))
    """

    _starts_from_moments = True
    _response = "numbers"

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float | None = None,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self._keep(locals())

    @property
    def singular_(self) -> Floats:
        """The singular values of the centred, weighted X, in descending order."""
        if "rank_" not in vars(self):
            raise AttributeError(
                "this model has no singular_: it is unfitted, positive or solved by iteration"
            )
        values = self._singular
        if values is None:
            values = 1 / np.linalg.svd(self._uncertainty()[0].root, compute_uv=False)
        return np.r_[np.sort(values)[::-1], np.zeros(self._size)][: self._size]

    def summary(self, level: float = 0.95, target: int | None = None) -> Summary:
        """Give standard errors, t and p values, confidence intervals, R², and the aliased columns.

        Parameters
        ----------
        level : float
            Of the confidence intervals.
        target : int, optional
            The column of y, where there are several.
        """
        labels, (uncertainty, _) = self._features.labels, self._uncertainty()
        coefs = np.insert(np.atleast_2d(self.coef_), 0, self.intercept_, axis=1)
        target = 0 if target is None and len(coefs) == 1 else target
        if target is None or check_count("target", target, 0) >= len(coefs):
            raise ValueError(f"target must say which of the {len(coefs)} columns of y to summarise")
        return uncertainty.summary(labels, coefs[target], uncertainty.full_root(), target, level)

    def _uncertainty(self) -> tuple[Uncertainty, Callable[[Floats], Floats]]:
        if isinstance(self._inference, str):
            raise ValueError(self._inference)
        return Uncertainty(**self._inference), np.asarray

    def _options(self) -> RidgeOptions:
        check_flag("copy_X", self.copy_X)
        return RidgeOptions(
            check_flag("fit_intercept", self.fit_intercept),
            positive=check_flag("positive", self.positive),
            tol=None if self.tol is None else check_number("tol", self.tol),
        )

    def _truncates(self, batch: Batch) -> bool:
        return bool(self.tol) and not self.positive and (batch.data is None or not batch.data.sparse)

    def _solve(self, batch: Batch, values: Values) -> Fits:
        options = self._options()
        if options.tol and self._truncates(batch):
            return solve_truncated(batch, options, options.tol).fits
        return solve_ridge(batch, np.zeros((batch.tasks, 1)), options)

    def _leave_one_out(self, batch: Batch, values: Values) -> Floats | None:
        if self.positive or self._truncates(batch):
            return None
        return mean_squares(leave_one_out_residuals(batch, np.zeros((batch.tasks, 1)), self._options()))

    def _fit_batch(self, batch: Batch) -> None:
        options = self._options()
        found = solve_least_squares(batch, options)
        if options.tol and self._truncates(batch):
            cut = solve_truncated(batch, options, options.tol)
            found = cut if cut.fits.df[0, 0] < found.fits.df[0, 0] else replace(found, singular=cut.singular)
        self._adopt(found.fits, batch.features, batch)
        if not self.fit_intercept:
            self.intercept_ = 0.0
        self._inference = found.uncertainty if isinstance(found.uncertainty, str) else vars(found.uncertainty)
        self._singular, self._size = found.singular, min(int(batch.counts[0]), batch.p)
        self.__dict__.pop("rank_", None)
        if not (options.positive or np.isnan(rank := found.fits.df[0, 0])):
            self.rank_ = int(rank)

    def _store(self, fits: Fits, batch: Batch) -> None:
        self._fit_batch(batch)  # `fits` lacks the uncertainty
