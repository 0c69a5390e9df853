"""Best-subset and stepwise regression, of a given size or of one that is chosen."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastreg.criteria import CRITERIA
from fastreg.design.batch import Batch
from fastreg.design.features import Coding, Features
from fastreg.design.limits import Indices, check_choice, check_count, check_flag, check_numbers
from fastreg.estimators.base import Regressor, SelfTuning
from fastreg.fits import Fits
from fastreg.selection.protocol import Values
from fastreg.selection.search import Search
from fastreg.solvers.subset.options import Layout, SubsetOptions
from fastreg.solvers.subset.scoring import Scoring, by_criterion
from fastreg.solvers.subset.solve import solve_best, solve_sizes


class _Subset(Regressor):
    """What both estimators take and report."""

    max_size: int | None
    method: str
    include: Any
    exclude: Any
    column_groups: Any
    time_limit: float | None
    fit_intercept: bool
    standardize: bool

    def _adopt(self, fits: Fits, features: Features, batch: Batch) -> None:
        super()._adopt(fits, features, batch)
        self.support_ = fits.details["subset"][0, 0].copy()
        self.size_, self.rss_, self.optimal_ = (
            fits.details[key].item(0) for key in ("size", "rss", "optimal")
        )

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        text = super().__repr__(N_CHAR_MAX)
        if not self.__sklearn_is_fitted__():
            return text
        return f"{text}  # size {self.size_}, {'proven best' if self.optimal_ else 'not proven best'}"


class BestSubset(_Subset):
    """Least squares on the best subset of the columns.

    Parameters
    ----------
    size : int or {"aic", "aicc", "bic", "ebic", "cp", "gcv"}, optional
        The number of columns, with forced ones counted and a group as one, or a criterion to minimise over
        all subsets. Without ``alpha`` the default is a tenth of the columns, and at least 1.
    alpha : float, optional
        Minimise ``RSS + alpha * size`` instead.
    max_size : int, optional
        The largest size that a criterion, ``alpha`` or ``tune`` may choose.
    noise_variance : float, optional
        For ``"cp"``, which otherwise estimates it from least squares on all the columns.
    method, include, exclude, column_groups, time_limit, fit_intercept, standardize, n_jobs
        As in :func:`subset_path`.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    support_ : ndarray of shape (p,)
        Which columns are in the subset.
    size_ : int
    rss_ : float
    optimal_ : bool
        Whether the subset is proven the best of its size, or the best by the criterion or penalty.

    Examples
    --------
    >>> import numpy as np, fastreg as fr
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 8))
    >>> model = fr.BestSubset(size="bic").fit(X, X[:, 2] - X[:, 5] + rng.normal(size=200))
    >>> np.flatnonzero(model.support_), model.optimal_
    (array([2, 5]), True)
    """

    _starts_from_moments = True
    _path_parameters = ("size", "alpha")

    def __init__(
        self,
        size: int | str | None = None,
        *,
        alpha: float | None = None,
        max_size: int | None = None,
        method: str = "auto",
        include: Any = None,
        exclude: Any = None,
        column_groups: Any = None,
        time_limit: float | None = None,
        noise_variance: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _coding(self) -> Coding:
        return Coding(include=self.include)

    def _plan(self, batch: Batch) -> tuple[SubsetOptions, Layout]:
        check_flag("standardize", self.standardize)
        if self.max_size is not None:
            check_count("max_size", self.max_size, 0)
        options = SubsetOptions(
            self.method,
            self.fit_intercept,
            self.include,
            self.exclude,
            self.column_groups,
            1,
            self.time_limit,
        )
        return options, Layout.from_options(batch.features, options)

    def _default_grid(self) -> dict[str, Any]:
        return {"size": partial(_all_sizes, count=None)} if self.alpha is None else {"alpha": 50}

    def _auto_values(self, name: str, batch: Batch, count: int) -> NDArray[Any]:
        if name == "size":
            return _all_sizes(self, batch, count)
        return batch.response.squares * np.geomspace(1, 1e-6, count)  # no column saves more than y's squares

    def _solve(self, batch: Batch, values: Values) -> Fits:
        options, layout = self._plan(batch)
        penalised = "alpha" in values or self.alpha is not None
        if penalised and ("size" in values or self.size is not None):
            raise ValueError("give size or alpha, not both: alpha chooses the size")
        if penalised:
            scoring = Scoring(alphas=check_numbers("alpha", self._along("alpha", batch, values)))
            return solve_best(batch, layout, self.max_size, scoring, options)
        if "size" not in values and isinstance(self.size, str):
            check_choice("size, unless it is an integer,", self.size, CRITERIA)
            scoring = by_criterion(batch, layout, self.size, self.noise_variance, self.fit_intercept)
            return solve_best(batch, layout, self.max_size, scoring, options)
        if "size" not in values and self.size is None:
            values = {"size": np.full((batch.tasks, 1), max(layout.groups // 10, layout.first, 1))}
        sizes = _check_sizes(self._along("size", batch, values), layout)
        wanted = np.unique(sizes)
        fits = solve_sizes(batch, layout, wanted, options)
        in_order = sizes.shape[1] == len(wanted) and (sizes == wanted).all()
        return fits if in_order else fits.take(wanted.searchsorted(sizes))


class BestSubsetCV(SelfTuning, _Subset):
    """Best-subset regression with the size chosen by cross-validation. Every fold repeats the whole search.

    Parameters
    ----------
    max_size : int, optional
        The largest size tried. The default is as in :func:`subset_path`, but at most half the rows where
        the columns number over 70% of them. On wide data it is raised while the choice is close to it.
    cv : int, float, "loo", splitter or iterable of splits, optional
        Five folds by default.
    rule : {"min", "1se"}
        The size with the least error, or the smallest within one standard error of that.
    scoring : str or callable, optional
        Squared error by default.
    shuffle : bool
    random_state : int
        How rows are dealt to the folds.
    method, include, exclude, column_groups, time_limit, fit_intercept, standardize, n_jobs
        As in :func:`subset_path`. ``time_limit`` applies to the folds together, and again to the last fit.

    Attributes
    ----------
    coef_, intercept_, support_, size_, rss_, optimal_
        As in :class:`BestSubset`, for the chosen size on all the rows.
    sizes_ : ndarray of shape (sizes,)
    mse_path_ : ndarray of shape (sizes, folds)
        The validation errors.

    Examples
    --------
    >>> import numpy as np, fastreg as fr
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 6))
    >>> fr.BestSubsetCV(rule="1se").fit(X, X[:, 1] - X[:, 4] + rng.normal(size=100)).size_
    2
    """

    def __init__(
        self,
        max_size: int | None = None,
        *,
        method: str = "auto",
        cv: Any = None,
        rule: str = "min",
        scoring: Any = None,
        include: Any = None,
        exclude: Any = None,
        column_groups: Any = None,
        time_limit: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        shuffle: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _template(self) -> BestSubset:
        return BestSubset(**{name: getattr(self, name) for name in _Subset.__annotations__})

    def _grid(self) -> dict[str, Any]:
        return self._template()._default_grid()

    def _search(self, batch: Batch) -> Search:
        found, (options, layout) = super()._search(batch), self._template()._plan(batch)
        limit = min(layout.groups, int(batch.counts.min()) // 2)
        while self.max_size is None and layout.is_wide(batch, options):
            last = int(found.fits.details["size"].max())
            if last >= limit or not layout.is_crowded(found.chosen.details["size"].max(), last):
                break
            found = self._with({"max_size": min(2 * last, limit)})._search(batch)
        return found

    def _record(self, found: Search, batch: Batch) -> None:
        self.sizes_, self.mse_path_ = found.fits.details["size"][0], found.validation.errors[0]


def _all_sizes(model: BestSubset, batch: Batch, count: int | None) -> Indices:
    """List the sizes to try, or so many of them, evenly spread."""
    (options, layout), n = model._plan(batch), _distinct_rows(batch)
    last = layout.last_size(model.max_size, batch, options)
    if model.max_size is None and layout.groups > 0.7 * n:  # larger subsets would nearly interpolate a fold
        last = max(min(last, n // 2), layout.first)
    steps = last + 1 - layout.first
    sizes = np.linspace(layout.first, last, min(count or steps, steps)).round().astype(np.int64)
    return np.tile(sizes, (batch.tasks, 1))


def _distinct_rows(batch: Batch) -> int:
    """Count copies of a row once, as a weight is, where the rows are few enough for that to matter."""
    n, data = int(batch.counts.min()), batch.data
    if data is None or batch.tasks > 1 or n > 10 * batch.p:
        return n
    rows = batch.rows(0)[0]
    if len(np.unique(data.y[rows])) == n:
        return n
    mix = np.random.default_rng(0).random(batch.p)
    keys = data.raw @ mix if data.sparse else np.einsum("ij,j->i", data.raw, mix)
    return len(np.unique(keys[rows] + 1j * data.y[rows, 0]))


def _check_sizes(sizes: NDArray[Any], layout: Layout) -> Indices:
    if check_count("size", sizes.min().item(), 0) < layout.first:
        raise ValueError(f"size={sizes.min()} is too small for the {layout.first} columns of include")
    if sizes.max() > layout.groups:
        raise ValueError(f"size={sizes.max()} is too large: X has n_features={layout.groups} to choose from")
    return sizes
