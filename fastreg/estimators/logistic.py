"""Logistic regression, at one penalty or at the one that cross-validation chooses."""

from math import inf
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.features import Coding
from fastreg.design.limits import Floats, check_choice, check_count, check_flag, check_numbers
from fastreg.estimators.base import SelfTuning
from fastreg.estimators.classifier import Classifier
from fastreg.fits import Fits, concatenate
from fastreg.selection.protocol import Values
from fastreg.selection.scoring import scorer
from fastreg.selection.search import Search
from fastreg.solvers.logistic.cluster import logistic_problem
from fastreg.solvers.logistic.design import LogisticOptions
from fastreg.solvers.logistic.engine import HESSIAN_LIMIT
from fastreg.solvers.logistic.inference import standard_errors
from fastreg.solvers.logistic.problem import LogisticProblem
from fastreg.summary import Summary

_SOLVERS = "newton", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"
_RATIOS = {"l1": 1.0, "l2": 0.0, None: 0.0}


class LogisticRegression(Classifier):
    """Logistic regression, two-class or multinomial, converged by default.

    It minimises ``C * total log loss + l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2`` by Newton's method.

    Parameters
    ----------
    penalty : "auto", "l2", "l1", "elasticnet" or None
        scikit-learn's older spelling. Any but "auto" and "elasticnet" overrides ``l1_ratio``, and ``None``
        overrides ``C``.
    C : float
        The inverse of the penalty. ``np.inf`` is no penalty.
    l1_ratio : float in [0, 1]
    fit_intercept, standardize, class_weight, penalty_factor, include, tol, max_iter, n_jobs
        As in :func:`logistic_path`.
    solver, dual, intercept_scaling, warm_start, random_state, verbose
        scikit-learn's ways to the same answer, accepted and not needed. ``solver="liblinear"`` with an
        intercept is refused, because there it is penalised.

    Attributes
    ----------
    coef_ : ndarray of shape (1, p) for two classes, or (classes, p)
    intercept_ : ndarray of shape (1,) or (classes,)
    classes_ : ndarray of shape (classes,)
    n_iter_ : ndarray of shape (1,)
    gradient_norm_ : float
        The certificate: the largest entry of the mean objective's least subgradient, on standardised columns.
    separable_ : bool
        Whether columns without a penalty separate the classes, so that there is no minimum.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = fr.LogisticRegression().fit(X, y)
    >>> round(model.score(X, y), 3), model.gradient_norm_ < 1e-10
    (0.958, True)
    """

    _path_parameters: ClassVar[tuple[str, ...]] = ("C",)
    penalty: str | None
    C: float
    l1_ratio: float | None
    fit_intercept: bool
    penalty_factor: Any
    include: Any
    solver: str

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        fit_intercept: bool = True,
        standardize: bool = False,
        class_weight: Any = None,
        penalty_factor: Any = None,
        include: Any = None,
        tol: float = 1e-10,
        max_iter: int | None = 10_000,
        n_jobs: int | None = None,
        solver: str = "newton",
        dual: bool = False,
        intercept_scaling: float = 1,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def summary(self, level: float = 0.95) -> Summary:
        """Give the coefficients of an unpenalised fit with standard errors, z tests and intervals.

        With three or more classes each term is that of a class less that of the first.

        Examples
        --------
        >>> import numpy as np, fastreg as fr
        >>> model = fr.LogisticRegression(C=np.inf).fit([[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1])
        >>> model.summary().std_error.round(3)
        array([1.225, 1.732])
        """
        names = ["(Intercept)", *self._features.labels]
        if self.separable_:
            raise ValueError("the classes are separable, so the coefficients have no standard errors")
        if self._errors is None:
            raise ValueError(
                f"summary needs a fit without a penalty (C=np.inf) of at most {HESSIAN_LIMIT} terms"
            )
        skip = len(names) - self._errors.shape[1]
        coefs, names = np.column_stack([self.intercept_, self.coef_])[:, skip:], names[skip:]
        if len(coefs) > 1:
            coefs, names = (
                coefs[1:] - coefs[0],
                [f"{label}: {name}" for label in self.classes_[1:] for name in names],
            )
        errors = self._errors.ravel()
        aliased = [name for name, error in zip(names, errors) if np.isnan(error)]
        return Summary(names, coefs.ravel(), errors, None, level, dict(self._measures), aliased)

    def _problem(self, batch: Batch) -> LogisticProblem:
        check_choice("penalty", self.penalty, ("auto", "elasticnet", *_RATIOS))
        check_choice("solver", self.solver, _SOLVERS)
        if self.solver == "liblinear" and self.fit_intercept:
            raise ValueError(
                "solver='liblinear' would penalise the intercept, which fastreg never does: leave it out"
            )
        ratio = 0.0 if self.l1_ratio is None and self.penalty == "auto" else self.l1_ratio
        given = vars(self) | {"l1_ratio": _RATIOS.get(self.penalty, ratio)}
        return logistic_problem(batch, LogisticOptions.check(batch.features, **given))

    def _solve(self, batch: Batch, values: Values) -> Fits:
        Cs = self._along("C", batch, values)
        if Cs.dtype.kind not in "fiu" or not (Cs > 0).all():
            raise ValueError(
                f"C must be a positive number, or np.inf for no penalty, got {np.unique(Cs).tolist()}"
            )
        problem = self._problem(batch)
        return problem.solve((self.penalty is not None) / (Cs * problem.totals[:, None]))

    def _store(self, fits: Fits, batch: Batch) -> None:
        super()._store(fits, batch)
        found = {name: values.item() for name, values in fits.details.items()}
        self.n_iter_, self.gradient_norm_ = np.array([found["n_iter"]], np.int32), found["gap"]
        self.separable_, self._errors = found["separable"], None
        free = (
            not found["alpha"] or not batch.features.penalty_factors(self.penalty_factor, self.include).any()
        )
        if free and not self.separable_ and self.coef_.size + len(self.coef_) <= HESSIAN_LIMIT:
            problem, n = self._problem(batch), int(batch.counts[0])
            errors, loss, rank = standard_errors(problem, self.coef_, self.intercept_)
            self._errors = np.roll(errors, 1, axis=1) if self.fit_intercept else errors[:, :-1]
            shares = problem.shares[problem.shares > 0]
            null = -shares @ np.log(shares) if self.fit_intercept else np.log(len(self.classes_))
            self._measures = {
                "n": n,
                "log_likelihood": -n * loss,
                "deviance": 2 * n * loss,
                "null_deviance": 2 * n * float(null),
                "aic": 2 * n * loss + 2 * rank,
                "bic": 2 * n * loss + float(np.log(n)) * rank,
            }

    def _coding(self) -> Coding:
        return Coding(
            self.penalty is not None and not np.array_equal(self.C, inf), self.penalty_factor, self.include
        )

    def _default_grid(self) -> dict[str, Any]:
        return {} if self.penalty is None else {"C": 50}

    def _auto_values(self, name: str, batch: Batch, count: int) -> Floats:
        problem = self._problem(batch)
        return 1 / (problem.automatic_alphas(count) * problem.totals[:, None])


class _Recorded(LogisticRegression):
    """Keeps what it solves, as the copies that a search makes of it do too."""

    solved: list[Fits]

    def _solve(self, batch: Batch, values: Values) -> Fits:
        self.solved.append(super()._solve(batch, values))
        return self.solved[-1]


class LogisticRegressionCV(SelfTuning, Classifier):
    """Logistic regression whose penalty is chosen by cross-validation, with the folds in parallel.

    Parameters
    ----------
    Cs : int or array
        The values of ``C``, or how many to space geometrically over a range that suits the data.
    l1_ratios : list of floats in [0, 1], optional
        By default l2 alone.
    cv : int, float, "loo", splitter or iterable of splits, optional
        By default 5 folds, to which each class's rows are dealt.
    scoring : str or scorer, optional
        The log loss by default. "error_rate", or any scikit-learn scorer.
    rule : "min" or "1se"
    shuffle : bool
        ``False`` gives scikit-learn's stratified folds.
    random_state : int, generator or None
        Seeds the folds.
    use_legacy_attributes : bool
        ``True`` gives the attributes below the shapes that scikit-learn gave them before 1.10.
    refit : bool
        Only ``True``: the chosen model is always fitted on all rows.
    penalty, fit_intercept, standardize, class_weight, penalty_factor, include, tol, max_iter, n_jobs
    solver, dual, intercept_scaling, verbose
        As in :class:`LogisticRegression`.

    Attributes
    ----------
    coef_, intercept_, classes_, gradient_norm_
        As in :class:`LogisticRegression`.
    C_, l1_ratio_ : float
    Cs_, l1_ratios_ : ndarray
    scores_, n_iter_ : ndarray of shape (folds, l1_ratios, Cs)
        Higher scores are better, so errors are negated.
    coefs_paths_ : ndarray of shape (folds, l1_ratios, Cs, outputs, p + fit_intercept)

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> model = fr.LogisticRegressionCV(l1_ratios=[1], standardize=True).fit(X, y)
    >>> model.coef_.shape, model.score(X, y) > 0.98
    ((3, 13), True)
    """

    Cs: Any
    l1_ratios: Any
    penalty: str
    scoring: Any
    refit: bool
    fit_intercept: bool
    use_legacy_attributes: bool

    def __init__(
        self,
        *,
        Cs: Any = 20,
        l1_ratios: Any = None,
        cv: Any = None,
        scoring: Any = None,
        rule: str = "min",
        shuffle: bool = True,
        random_state: Any = 0,
        use_legacy_attributes: bool = True,
        refit: bool = True,
        penalty: str = "auto",
        fit_intercept: bool = True,
        standardize: bool = False,
        class_weight: Any = None,
        penalty_factor: Any = None,
        include: Any = None,
        tol: float = 1e-9,
        max_iter: int | None = 10_000,
        n_jobs: int | None = None,
        solver: str = "newton",
        dual: bool = False,
        intercept_scaling: float = 1.0,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the score that ``scoring`` names, and by default the accuracy."""
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        if self.scoring == "error_rate":
            return super().score(X, y, sample_weight) - 1
        measure = scorer("neg_log_loss" if self.scoring == "log_loss" else self.scoring)
        return float(
            measure(self, X, y, **({} if sample_weight is None else {"sample_weight": sample_weight}))
        )

    def _template(self) -> _Recorded:
        names = _Recorded._get_param_names()
        template = _Recorded(**{name: value for name, value in vars(self).items() if name in names})
        template.penalty, template.solved = "auto", []
        return template

    def _ratios(self) -> list[float]:
        check_choice("penalty", self.penalty, ("auto", "elasticnet", "l1", "l2"))
        if self.penalty in _RATIOS or (self.l1_ratios is None and self.penalty == "auto"):
            return [_RATIOS.get(self.penalty, 0.0)]
        return check_numbers("l1_ratios", self.l1_ratios, 0, 1).ravel().tolist()

    def _grid(self) -> dict[str, Any]:
        ratios = self._ratios()
        if not check_flag("refit", self.refit):
            raise ValueError("refit=False isn't supported: the chosen model is always fitted on all rows")
        if not isinstance(self.Cs, Integral):
            return {"l1_ratio": ratios, "C": np.ravel(self.Cs)}
        count, found = check_count("Cs", self.Cs), list[Floats]()

        def spanning(model: LogisticRegression, batch: Batch) -> Floats:
            """One grid serves every ratio."""
            if not found:
                ends = np.hstack(
                    [model._with({"l1_ratio": ratio})._auto_values("C", batch, 2) for ratio in ratios]
                )
                found.append(np.geomspace(ends.min(axis=1), ends.max(axis=1), count, axis=1))
            return found[0]

        return {"l1_ratio": ratios, "C": spanning}

    def _search(self, batch: Batch) -> Search:
        batch.require_rows("cross-validating a classifier")
        return super()._search(batch)

    def _record(self, found: Search, batch: Batch) -> None:
        ratios, points = self._ratios(), found.candidates.params()
        best, folds = points[found.best[0]], found.validation.errors.shape[2]
        self.Cs_ = np.array([point["C"] for point in points[: len(points) // len(ratios)]], float)
        self.gradient_norm_ = found.chosen.details["gap"].item()
        template: Any = found.candidates.blocks[0].model
        solved, shape = template.solved[len(ratios) :], (folds, len(ratios), len(self.Cs_))
        by_ratio = [
            concatenate(solved[index :: len(ratios)], batch.p, axis=0) for index in range(len(ratios))
        ]
        fits = concatenate(by_ratio, batch.p)
        paths = np.zeros((*fits.intercepts.shape, batch.p + 1))
        paths[..., slice(-1) if fits.columns is None else fits.columns], paths[..., -1] = (
            fits.coefs,
            fits.intercepts,
        )
        paths = paths.reshape(*shape, len(self.coef_), -1)[..., : batch.p + self.fit_intercept]
        scores, steps = -found.validation.errors[0].T.reshape(shape), fits.details["n_iter"].reshape(shape)
        self.C_: Any = float(best["C"])
        self.l1_ratio_: Any = best["l1_ratio"]
        self.l1_ratios_, self.n_iter_ = np.array(ratios), steps
        self.scores_: Any = scores
        self.coefs_paths_: Any = paths
        if check_flag("use_legacy_attributes", self.use_legacy_attributes):
            self._spread_over_classes()

    def _spread_over_classes(self) -> None:
        """Give each output its own attributes, with the ratios after the Cs, if any were given."""
        labels = self.classes_[-len(self.coef_) :]

        def turned(array: Any) -> Any:
            return array[:, 0] if self.l1_ratios is None else array.swapaxes(1, 2)

        self.C_, self.l1_ratio_ = np.full(len(labels), self.C_), np.full(len(labels), self.l1_ratio_)
        self.scores_, self.n_iter_ = dict.fromkeys(labels, turned(self.scores_)), turned(self.n_iter_)[None]
        self.coefs_paths_ = {label: turned(self.coefs_paths_[:, :, :, k]) for k, label in enumerate(labels)}
