"""``Ridge``."""

from typing import Any

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.features import Coding, Features
from fastreg.design.limits import Floats, check_choice, check_count, check_flag, check_number, check_numbers
from fastreg.estimators.base import Regressor
from fastreg.fits import Fits
from fastreg.selection.protocol import Values
from fastreg.solvers.ridge import RidgeOptions, solve_ridge
from fastreg.solvers.ridge.leave_out import leave_one_out_residuals, mean_squares
from fastreg.solvers.ridge.options import check_options
from fastreg.solvers.ridge.penalties import default_alphas, default_bounds, solve_bounded

_SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")
GRID_SIZE = 100


class RidgeModel(Regressor):
    """What ``Ridge`` and ``RidgeCV`` share: the penalty's options, and scikit-learn's shapes."""

    _response = "numbers"
    fit_intercept: bool
    standardize: bool
    penalty_factor: Any
    include: Any

    def _coding(self) -> Coding:
        return Coding(True, self.penalty_factor, self.include)

    def _options(self, batch: Batch, **rest: Any) -> RidgeOptions:
        return check_options(
            batch.features, self.fit_intercept, self.standardize, self.penalty_factor, self.include, **rest
        )

    def _adopt(self, fits: Fits, features: Features, batch: Batch) -> None:
        super()._adopt(fits, features, batch)
        if batch.targets == 1:
            self.coef_ = self.coef_.ravel()
        if not self.fit_intercept:
            self.intercept_ = 0.0


class Ridge(RidgeModel):
    """Minimise ``RSS + alpha * |w|^2``, or RSS subject to ``|w|^2 <= bound``.

    Parameters
    ----------
    alpha : float or array of shape (targets,)
        0 gives least squares of minimum norm.
    bound : float, optional
        If given, it replaces ``alpha``. With several targets it bounds the sum over them.
    fit_intercept, standardize : bool
        With ``standardize`` the norm is that of the coefficients of columns scaled to unit variance.
    penalty_factor : array of shape (p,) or mapping from columns, optional
        Multiplies each squared coefficient in the norm.
    include : column or list of columns, optional
        Columns that bear no penalty.
    positive : bool
        Keep the coefficients non-negative.
    tol, max_iter : optional
        The relative residual (1e-12 by default) and the steps allowed to conjugate gradients on large sparse
        data. If the steps run out, the problem is solved directly.
    solver, copy_X, random_state
        As in scikit-learn, and without effect: every solver has the same answer, and X is never changed.
    n_jobs : int, optional

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (targets, p)
    intercept_ : float or ndarray of shape (targets,)
    alpha_ : float or ndarray of shape (targets,)
        The penalty that was used. With ``bound`` it is the equivalent one, and 0 where the bound is slack.
    n_iter_ : ndarray of shape (targets,) or None
        Steps of conjugate gradients, where they were used.
    solver_ : {"direct", "sparse_cg"}

    Examples
    --------
    >>> import fastreg as fr
    >>> X, y = [[-1.0], [0.0], [1.0]], [0.0, 1.0, 4.0]
    >>> fr.Ridge(alpha=2.0).fit(X, y).coef_.round(6)
    array([1.])
    >>> round(fr.Ridge(bound=1.0).fit(X, y).alpha_, 6)
    2.0
    """

    _starts_from_moments = True
    _path_parameters = ("alpha", "bound")

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        bound: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        include: Any = None,
        positive: bool = False,
        tol: float | None = None,
        max_iter: int | None = None,
        solver: str = "auto",
        copy_X: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _options(self, batch: Batch, **rest: Any) -> RidgeOptions:
        check_choice("solver", self.solver, _SOLVERS)
        return super()._options(
            batch,
            positive=check_flag("positive", self.positive),
            tol=None if self.tol is None else check_number("tol", self.tol),
            max_iter=None if self.max_iter is None else check_count("max_iter", self.max_iter),
            **rest,
        )

    def _default_grid(self) -> dict[str, Any]:
        return {"alpha" if self.bound is None else "bound": GRID_SIZE}

    def _auto_values(self, name: str, batch: Batch, count: int) -> Floats:
        return (default_alphas if name == "alpha" else default_bounds)(batch, self._options(batch), count)

    def _solve(self, batch: Batch, values: Values, need_df: bool = True) -> Fits:
        options = self._options(batch, need_df=need_df)
        if self.bound is not None or "bound" in values:
            if "alpha" in values:
                raise ValueError("bound replaces alpha, so a grid of alpha would change nothing: drop one")
            return solve_bounded(batch, check_numbers("bound", self._along("bound", batch, values)), options)
        alphas = check_numbers("alpha", values.get("alpha", self.alpha))
        if "alpha" in values:
            return solve_ridge(batch, alphas, options)
        if alphas.shape not in ((1,), (batch.targets,)):
            raise ValueError(f"alpha must be one value, or one for each of the {batch.targets} targets")
        return solve_per_target(batch, np.tile(alphas, (batch.tasks, 1)), options)

    def _leave_one_out(self, batch: Batch, values: Values) -> Floats | None:
        # Scales, bounds and signs all depend on the row that is left out.
        if (
            self.standardize
            or self.positive
            or self.bound is not None
            or "bound" in values
            or np.ndim(self.alpha)
        ):
            return None
        alphas = check_numbers("alpha", self._along("alpha", batch, values))
        return mean_squares(leave_one_out_residuals(batch, alphas, self._options(batch)))

    def _fit_batch(self, batch: Batch) -> None:
        self._store(self._solve(batch, {}, need_df=False), batch)

    def _store(self, fits: Fits, batch: Batch) -> None:
        super()._store(fits, batch)
        own = self.bound is None and np.size(self.alpha) > 1
        self.alpha_ = np.array(self.alpha, float) if own else float(fits.details["alpha"][0, 0])
        steps = fits.details.get("steps")
        self.n_iter_ = None if steps is None else steps[0, 0].astype(int)
        self.solver_ = "direct" if steps is None else "sparse_cg"


def solve_per_target(batch: Batch, alphas: Floats, options: RidgeOptions) -> Fits:
    """Give one model a task, from a penalty for all targets, (tasks, 1), or for each, (tasks, targets)."""
    fits = solve_ridge(batch, alphas, options)
    if alphas.shape[1] == 1:
        return fits
    own = np.arange(batch.targets)
    df, details = fits.df.mean(axis=1, keepdims=True), {"alpha": alphas.mean(axis=1, keepdims=True)}
    return Fits(fits.coefs[:, own, own][:, None], fits.intercepts[:, own, own][:, None], df, details)
