"""``Lasso``, ``ElasticNet`` and their cross-validated forms."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from fastreg.design.batch import Batch
from fastreg.design.features import Coding
from fastreg.design.limits import Floats, check_choice, check_count, check_numbers
from fastreg.estimators.base import Regressor, SelfTuning
from fastreg.fits import Fits, concatenate
from fastreg.selection.protocol import Values
from fastreg.selection.search import Search
from fastreg.solvers.lasso import geometric_grid, models_within
from fastreg.solvers.lasso.bound import norms, solve_bounded
from fastreg.solvers.lasso.problem import LassoOptions, Problem
from fastreg.solvers.lasso.routes import solve_lasso

_SHARED = "fit_intercept standardize positive penalty_factor include tol max_iter solver".split()


class ElasticNet(Regressor):
    """Least squares with l1 and l2 penalties, solved exactly.

    It minimises ``RSS/(2n) + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``.

    Parameters
    ----------
    alpha : float
    l1_ratio : float in [0, 1]
    fit_intercept, standardize, positive, penalty_factor, include, relax, solver, tol, max_iter, n_jobs
        As in :func:`fastreg.lasso_path`.
    precompute, copy_X, warm_start, random_state, selection
        scikit-learn's hints to its solver. They can't change an exact answer, and have no effect.

    Attributes
    ----------
    coef_ : ndarray of shape (p,), or (targets, p)
    intercept_ : float, or ndarray of shape (targets,)
    alpha_ : float
        The penalty that the model was solved at.
    dual_gap_ : float
        The duality gap, in the units of the objective.
    n_iter_ : int

    Examples
    --------
    >>> import fastreg as fr
    >>> fr.ElasticNet(alpha=0.5).fit([[0], [1], [2]], [0, 2, 4]).coef_.round(4)
    array([1.1818])
    """

    _starts_from_moments = True
    _response = "numbers"
    _path_parameters: ClassVar[tuple[str, ...]] = ("alpha", "relax")

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factor: Any = None,
        include: Any = None,
        relax: float = 0.0,
        solver: str = "auto",
        tol: float = 1e-9,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        precompute: Any = False,
        copy_X: bool = True,
        warm_start: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self._keep(locals())

    @property
    def sparse_coef_(self) -> Any:
        """``coef_`` as a sparse matrix."""
        return sparse.csr_matrix(np.atleast_2d(self.coef_))

    def _coding(self) -> Coding:
        return Coding(True, self.penalty_factor, self.include)

    def _default_grid(self) -> dict[str, Any]:
        return {"alpha": 100}

    def _problems(self, batch: Batch, models: int, max_size: int | None = None) -> list[Problem]:
        """State the problem of each target."""
        check_choice("selection", self.selection, ("cyclic", "random"))
        given = {name: getattr(self, name) for name in (*_SHARED, "l1_ratio")}
        options = LassoOptions.check(batch.features, max_size=max_size, **given)
        if batch.targets == 1:
            return [Problem(batch, options, models)]
        targets = np.arange(batch.targets)[:, None]
        return [
            Problem(batch.with_columns(np.arange(batch.p), target), options, models) for target in targets
        ]

    def _auto_values(
        self, name: str, batch: Batch, count: int, eps: float = 1e-3, max_size: int | None = None
    ) -> Floats:
        if name == "relax":
            return np.tile(np.linspace(0, 1, count), (batch.tasks, 1))
        problems = self._problems(batch, count, max_size)
        largest = np.max([problem.largest_alphas for problem in problems], axis=0)
        grid = geometric_grid(largest, eps, count)
        if max_size is None:
            return grid
        last = grid[np.arange(batch.tasks), models_within(solve_lasso(problems[0], grid), max_size) - 1]
        return geometric_grid(largest, (last / largest)[:, None], count)

    def _solve(self, batch: Batch, values: Values) -> Fits:
        relax = check_numbers("relax", self._along("relax", batch, values), 0, 1)
        each = [self._solve_one(problem, values, relax) for problem in self._problems(batch, relax.shape[1])]
        if len(each) == 1:
            return each[0]
        joined, shape = concatenate(each, batch.p), (batch.tasks, len(each), relax.shape[1], -1)
        coefs, intercepts = (
            array.reshape(shape).swapaxes(1, 2) for array in (joined.coefs, joined.intercepts)
        )
        details = {
            name: np.stack([fits.details[name] for fits in each], 2) for name in ("dual_gap", "rounds")
        }
        details["alpha"] = np.max([fits.details["alpha"] for fits in each], axis=0)
        df = np.mean([fits.df for fits in each], axis=0)
        return replace(joined, coefs=coefs.copy(), intercepts=intercepts[..., 0], df=df, details=details)

    def _solve_one(self, problem: Problem, values: Values, relax: Floats) -> Fits:
        return solve_lasso(
            problem, check_numbers("alpha", self._along("alpha", problem.batch, values)), relax
        )

    def _store(self, fits: Fits, batch: Batch) -> None:
        super()._store(fits, batch)
        self.coef_ = self.coef_.ravel() if batch.targets == 1 else self.coef_
        _describe(self, fits)


class Lasso(ElasticNet):
    """Least squares with an l1 penalty, ``RSS/(2n) + alpha * |w|_1``, or an l1 bound, solved exactly.

    Parameters
    ----------
    alpha : float
    bound : float, optional
        Minimise RSS subject to ``|w|_1 <= bound`` instead. ``alpha_`` is then the equivalent penalty, and
        0 where the bound is slack and the fit is least squares.

    The other parameters, and the attributes, are those of :class:`ElasticNet`.

    Examples
    --------
    >>> import fastreg as fr
    >>> X, y = [[0], [1], [2]], [0, 2, 4]
    >>> fr.Lasso(alpha=0.5).fit(X, y).coef_.round(4)
    array([1.25])
    >>> round(fr.Lasso(bound=1.25).fit(X, y).alpha_, 10)
    0.5
    """

    _path_parameters = ("alpha", "relax", "bound")
    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        bound: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factor: Any = None,
        include: Any = None,
        relax: float = 0.0,
        solver: str = "auto",
        tol: float = 1e-9,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        precompute: Any = False,
        copy_X: bool = True,
        warm_start: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self._keep(locals())

    def _default_grid(self) -> dict[str, Any]:
        return {"alpha" if self.bound is None else "bound": 100}

    def _auto_values(self, name: str, batch: Batch, count: int, *limits: Any, **named: Any) -> Floats:
        alphas = super()._auto_values(name, batch, count, *limits, **named)
        if name != "bound":
            return alphas
        return np.max(
            [norms(each, solve_lasso(each, alphas)) for each in self._problems(batch, count)], axis=0
        )

    def _solve_one(self, problem: Problem, values: Values, relax: Floats) -> Fits:
        if self.bound is None and "bound" not in values:
            return super()._solve_one(problem, values, relax)
        if "alpha" in values:
            raise ValueError("a bound takes the place of alpha: tune one or the other")
        return solve_bounded(
            problem, check_numbers("bound", self._along("bound", problem.batch, values)), relax
        )


class ElasticNetCV(SelfTuning, Regressor):
    """An elastic net whose penalty is chosen by cross-validation.

    Parameters
    ----------
    l1_ratio, relax : float or list of float
        A list is tuned too.
    alphas, eps, max_size
        The grid, as in :func:`fastreg.lasso_path`. With ``max_size``, a count of penalties is spread over
        the part of the path that keeps within it.
    cv, rule, shuffle, random_state
        As in :func:`fastreg.tune`, but with 5 folds by default.
    verbose
        Has no effect: long work shows a progress bar.

    The other parameters are those of :class:`ElasticNet`.

    Attributes
    ----------
    coef_, intercept_, dual_gap_, n_iter_
        Of the chosen model, fitted on all rows.
    alpha_, l1_ratio_, relax_ : float
    alphas_ : ndarray of shape (alphas,), or (l1 ratios, alphas) where several ratios have their own grids
    mse_path_ : ndarray of shape (l1 ratios, relax values, alphas, folds), less the first two if they are 1

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> fr.ElasticNetCV(l1_ratio=[0.5, 1.0]).fit(*load_diabetes(return_X_y=True)).l1_ratio_
    1.0
    """

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        alphas: Any = 100,
        eps: float = 1e-3,
        max_size: int | None = None,
        cv: Any = None,
        rule: str = "min",
        shuffle: bool = True,
        random_state: Any = 0,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factor: Any = None,
        include: Any = None,
        relax: Any = 0.0,
        solver: str = "auto",
        tol: float = 1e-9,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        precompute: Any = "auto",
        copy_X: bool = True,
        selection: str = "cyclic",
        verbose: Any = 0,
    ) -> None:
        self._keep(locals())

    def _template(self) -> ElasticNet:
        return ElasticNet(selection=self.selection, **{name: getattr(self, name) for name in _SHARED})

    def _grid(self) -> dict[str, Any]:
        grid = {name: check_numbers(name, getattr(self, name), 0, 1) for name in ("l1_ratio", "relax")}
        if isinstance(self.alphas, int | np.integer):
            return grid | {"alpha": partial(self._alphas, count=check_count("alphas", self.alphas))}
        if self.max_size is not None:
            raise ValueError("max_size sets the end of an automatic grid: give alphas as a count")
        return grid | {"alpha": np.sort(check_numbers("alphas", self.alphas).ravel())[::-1]}

    def _alphas(self, model: ElasticNet, batch: Batch, count: int) -> Floats:
        return model._auto_values("alpha", batch, count, self.eps, self.max_size)

    def _record(self, found: Search, batch: Batch) -> None:
        _describe(self, found.chosen)
        ratios, blends = np.ravel(self.l1_ratio), np.ravel(self.relax)
        errors = found.validation.errors[0].reshape(
            len(ratios), len(blends), -1, found.validation.errors.shape[2]
        )
        ratio, blend, _ = np.unravel_index(found.best[0], errors.shape[:3])
        self.l1_ratio_, self.relax_ = float(ratios[ratio]), float(blends[blend])
        self.mse_path_ = errors.squeeze(tuple(axis for axis in (0, 1) if errors.shape[axis] == 1))
        alphas = found.fits.details["alpha"].reshape(errors.shape[:3])[:, 0]
        self.alphas_ = alphas.copy() if len(ratios) > 1 and np.ndim(self.alphas) == 0 else alphas[0].copy()


class LassoCV(ElasticNetCV):
    """A lasso whose penalty is chosen by cross-validation.

    Its parameters and attributes are those of :class:`ElasticNetCV`, with ``l1_ratio`` fixed at 1.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> model = fr.LassoCV(cv=10, rule="1se").fit(*load_diabetes(return_X_y=True))
    >>> model.mse_path_.shape, int((model.coef_ != 0).sum()) < 10
    ((100, 10), True)
    """

    l1_ratio = 1.0

    def __init__(
        self,
        *,
        alphas: Any = 100,
        eps: float = 1e-3,
        max_size: int | None = None,
        cv: Any = None,
        rule: str = "min",
        shuffle: bool = True,
        random_state: Any = 0,
        fit_intercept: bool = True,
        standardize: bool = False,
        positive: bool = False,
        penalty_factor: Any = None,
        include: Any = None,
        relax: Any = 0.0,
        solver: str = "auto",
        tol: float = 1e-9,
        max_iter: int | None = None,
        n_jobs: int | None = None,
        precompute: Any = "auto",
        copy_X: bool = True,
        selection: str = "cyclic",
        verbose: Any = False,
    ) -> None:
        self._keep(locals())


def _describe(model: Any, fits: Fits) -> None:
    gap, rounds = fits.details["dual_gap"][0, 0], np.maximum(fits.details["rounds"][0, 0], 1)
    model.alpha_, model.n_iter_ = float(fits.details["alpha"][0, 0]), rounds.tolist()
    model.dual_gap_ = gap.copy() if gap.ndim else float(gap)
