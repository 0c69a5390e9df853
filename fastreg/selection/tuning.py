"""``tune``: choose a model's parameters by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from fastreg.design.batch import Batch
from fastreg.design.folds import Splitting, check_splitting, split
from fastreg.design.limits import Floats, check_choice, check_number
from fastreg.display import Result, table
from fastreg.kernels.runtime.threads import use_threads
from fastreg.selection.grid import check_grid, grid_points
from fastreg.selection.protocol import PathMethod
from fastreg.selection.refits import Table, run_refits
from fastreg.selection.rules import RULES, FoldErrors
from fastreg.selection.scoring import Scoring
from fastreg.selection.search import search

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Result):
    """The result of :func:`tune`. Arrays have an entry for each grid point, in the grid's order.

    Attributes
    ----------
    params : list of dict
        The grid points.
    mean_error, std_error : ndarray of shape (candidates,)
        The mean of the folds' errors, and its standard error. With one holdout split, the standard error
        is across its rows.
    fold_errors : ndarray of shape (candidates, folds)
    train_error : ndarray of shape (candidates,)
        The error of each candidate on all the training rows, when fitted on them.
    df : ndarray of shape (candidates,) or None
        Each candidate's degrees of freedom, or its ``complexity``.
    best_index : int
    best_params : dict
    model : estimator
        The chosen candidate, fitted on all the training rows.
    test_error : float or None
        The error of ``model`` on the rows that ``test_size`` set aside.
    """

    params: list[dict[str, Any]]
    mean_error: Floats
    std_error: Floats
    fold_errors: Floats
    train_error: Floats
    df: Floats | None
    rule: str
    best_index: int
    model: Any
    test_error: float | None = None

    @property
    def best_params(self) -> dict[str, Any]:
        """The chosen grid point."""
        return self.params[self.best_index]

    def to_frame(self) -> "pd.DataFrame":
        """Give a row for each grid point."""
        columns: dict[str, Any] = {name: [point[name] for point in self.params] for name in self.params[0]}
        columns |= {} if self.df is None else {"df": self.df}
        columns |= {name: getattr(self, name) for name in ("mean_error", "std_error", "train_error")}
        return table(columns | {"chosen": np.arange(len(self.params)) == self.best_index})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the validation error with its error bars, the training error and the chosen point."""
        from fastreg.plot.tuning import draw_validation

        return draw_validation(
            self.params, self.mean_error, self.std_error, self.train_error, self.best_index, ax
        )

    def __repr__(self) -> str:
        best = self.best_index
        facts = [
            f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in self.best_params.items()
        ]
        facts.append(f"validation error {self.mean_error[best]:.4g} ± {self.std_error[best]:.2g}")
        facts += [] if self.test_error is None else [f"test error {self.test_error:.4g}"]
        how = f"by {self.rule!r} among {len(self.params)}"
        return f"Tuning({type(self.model).__name__} {how}: {', '.join(facts)})"


def tune(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    grid: Any = None,
    cv: Any = None,
    rule: str = "min",
    scoring: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    n_repeats: int = 1,
    shuffle: bool = True,
    random_state: Any = 0,
    test_size: float | None = None,
    complexity: str | Callable[[Any], float] | None = None,
    n_jobs: int | None = None,
) -> Tuning:
    """Choose a model's parameters by cross-validation, and refit it on all the training rows.

    Parameters
    ----------
    model : estimator
        fastreg's own are solved along whole paths, with the folds in parallel. Any other scikit-learn
        estimator or pipeline is cloned and refitted in every fold. ``model`` itself is left unchanged.
    X : array, sparse matrix or frame of shape (n, p), or Moments with folds
    y : array of shape (n,)
    grid : dict from parameter name to list of values, optional
        Several parameters combine as in ``itertools.product``. fastreg's estimators have a default grid,
        and take a count of automatic values in place of a list: ``{"alpha": 50}``.
    cv : int, float, "loo", splitter or list of (training rows, validation rows)
        A number of folds, or a share of the rows to hold out once. The default is 10 folds, or those that
        Moments hold.
    rule : "min" or "1se"
        "1se" takes the simplest candidate within one standard error of the least error.
    scoring : str or scorer, optional
        By default squared error, or log loss for a classifier, which also takes "error_rate". Any
        scikit-learn scorer is negated, so that lower is better.
    sample_weight, groups : array of shape (n,), optional
        Rows of one group are never split between training and validation.
    n_repeats : int
        Repeat the folds, or the holdout, so many times with other shuffles.
    shuffle : bool
        ``False`` gives contiguous folds, and holds out the last rows.
    random_state : int, Generator or None
    test_size : float or int, optional
        A share or number of the rows (of the groups, if any) to set aside before anything is learned.
    complexity : str or callable, optional
        What "1se" minimises for another library's estimator: a parameter's name, with "-" in front if
        larger values are simpler, or a function of the fitted estimator.
    n_jobs : int, optional
        Threads, by default the model's. Plain refits go through joblib, by default one at a time.

    Returns
    -------
    Tuning

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> t = fr.tune(fr.Lasso(), *load_diabetes(return_X_y=True), rule="1se", test_size=0.2)
    >>> t.fold_errors.shape
    (100, 10)
    >>> bool(t.df[t.best_index] <= t.df[t.mean_error.argmin()])
    True
    """
    check_choice("rule", rule, RULES)
    plan = _Plan(cv, shuffle, random_state, n_repeats, test_size, rule, scoring)
    if not isinstance(model, PathMethod) or complexity is not None:
        return _tune_by_refits(
            model, Table.read(model, X, y, sample_weight, groups), grid, plan, complexity, n_jobs
        )
    with use_threads(model.n_jobs if n_jobs is None else n_jobs):
        return _tune_paths(model, model._read(X, y, sample_weight, groups), grid, plan)


@dataclass(frozen=True, eq=False)
class _Plan:
    cv: Any
    shuffle: bool
    random_state: Any
    n_repeats: int
    test_size: float | None
    rule: str
    scoring: Any

    def divide(self, batch: Batch) -> tuple[Batch, Batch | None, Splitting]:
        """Give the training rows, the test rows, and the way to cross-validate."""
        splitting = check_splitting(
            batch,
            self.cv,
            default=10,
            shuffle=self.shuffle,
            random_state=self.random_state,
            n_repeats=self.n_repeats,
        )
        if self.test_size is None:
            return batch, None, splitting
        groups, share = batch.require_rows("test_size").groups, self.test_size
        if isinstance(share, Integral):
            units = batch.counts[0] if groups is None else len(np.unique(groups[batch.rows(0)[0]]))
            share = check_number("test_size", share, 1, units - 1) / units
        share = check_number("test_size", share, 0, 1, strict=True)
        [piece] = split(batch, replace(splitting, cv=float(share), n_repeats=1))
        return piece.train, piece.held, splitting

    def result(self, params: list[dict[str, Any]], validation: FoldErrors, **fields: Any) -> Tuning:
        errors = validation.mean[0], validation.standard_error[0], validation.errors[0]
        return Tuning(params, *errors, rule=self.rule, **fields)


def _tune_paths(model: PathMethod, batch: Batch, grid: Any, plan: _Plan) -> Tuning:
    train, test, splitting = plan.divide(batch)
    found = search(model, grid, train, splitting, plan.rule, plan.scoring)
    params, best, measure = found.candidates.params(), int(found.best[0]), Scoring(model, plan.scoring)
    final = clone(model).set_params(**params[best])
    final._store(found.chosen, train)
    return plan.result(
        params,
        found.validation,
        train_error=measure.train_errors(found.fits, train)[0],
        df=found.fits.df[0],
        best_index=best,
        model=final,
        test_error=None if test is None else measure.errors(found.chosen, test).item(),
    )


def _tune_by_refits(
    model: Any, data: Table, grid: Any, plan: _Plan, complexity: Any, n_jobs: int | None
) -> Tuning:
    params = grid_points(check_grid(model, {} if grid is None else grid))
    if isinstance(complexity, str) and complexity.lstrip("-") not in model.get_params():
        raise ValueError(f"complexity names {complexity!r}, which is no parameter of {type(model).__name__}")
    if plan.rule == "1se" and complexity is None:
        raise ValueError(
            f"rule='1se' needs complexity= for {type(model).__name__}: a parameter's name ('-alpha' if "
            "larger values are simpler), or a function of the fitted estimator"
        )
    train, test, splitting = plan.divide(data.batch)
    models, rows = [clone(model).set_params(**point) for point in params], train.rows(0)
    validation = data.cross_validate(models, train, splitting, plan.scoring, n_jobs)

    def describe(candidate: Any) -> tuple[float, float]:
        fitted = data.fit(candidate, rows)
        return data.error(fitted, rows, plan.scoring)[0], _complexity(fitted, complexity)

    train_error, df = np.transpose(run_refits(describe, zip(models), n_jobs))
    df = None if complexity is None else df
    best = int(validation.choose(plan.rule, None if df is None else df[None])[0])
    final = data.fit(models[best], rows)  # again, so that only one fitted model is ever held
    test_error = None if test is None else data.error(final, test.rows(0), plan.scoring)[0]
    return plan.result(
        params,
        validation,
        train_error=train_error,
        df=df,
        best_index=best,
        model=final,
        test_error=test_error,
    )


def _complexity(fitted: Any, measure: Any) -> float:
    if isinstance(measure, str):
        return float(fitted.get_params()[measure.lstrip("-")]) * (-1 if measure.startswith("-") else 1)
    return np.nan if measure is None else float(measure(fitted))
