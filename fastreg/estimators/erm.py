"""Empirical risk minimisation by the plain methods of optimisation, with their histories."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit
from sklearn.utils.metaestimators import available_if

from fastreg.design.batch import Batch, RowBatch
from fastreg.design.data import check_new_rows, check_response
from fastreg.design.features import Coding
from fastreg.design.limits import Floats, check_choice, check_numbers
from fastreg.estimators.base import LinearModel, Regressor
from fastreg.estimators.classifier import Classifier, error_rate, log_loss
from fastreg.fits import Fits, Loss
from fastreg.kernels.runtime.threads import use_threads
from fastreg.selection.protocol import Values
from fastreg.solvers.erm.options import Descent, ErmOptions
from fastreg.solvers.erm.solve import solve_erm, warn_if_short

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Erm(LinearModel):
    """What the classifier and the regressor share."""

    _path_parameters: ClassVar[tuple[str, ...]] = ("alpha",)
    solver: str
    alpha: float | None
    early_stopping: bool
    penalty_factor: Any
    include: Any
    history_: Floats

    def plot(
        self,
        others: Mapping[str, "_Erm"] | None = None,
        optimum: float | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw ``history_``, beside those of other fitted models, and return the axes.

        Parameters
        ----------
        others : mapping from label to fitted model, optional
            With these, each objective is drawn on a log scale as its excess over ``optimum``.
        optimum : float, optional
            By default the least objective that any of the models reached.
        """
        from fastreg.plot.history import draw_histories

        self._features  # noqa: B018  (it must be fitted)
        others = dict(others or {})
        name = self.solver if self.solver not in others else f"{self.solver} (this model)"
        histories = {label: model.history_ for label, model in ({name: self} | others).items()}
        if others and optimum is None:
            optimum = min(history.min() for history in histories.values())
        return draw_histories(histories, optimum, ax)

    @abstractmethod
    def _loss(self) -> str:
        """Check the loss, and name it."""

    def _options(self, batch: Batch) -> ErmOptions:
        return ErmOptions.check(batch, self._loss(), vars(self))

    def _alphas(self, batch: Batch, values: Values) -> Floats:
        if self.alpha is None and "alpha" not in values:
            return np.full((batch.tasks, 1), 0.0 if self._loss() == "perceptron" else 1e-4)
        return check_numbers("alpha", self._along("alpha", batch, values))

    def _solve(self, batch: Batch, values: Values) -> Fits:
        return self._run(batch, values)[1]

    def _run(self, batch: Batch, values: Values) -> tuple[Descent, Fits]:
        options, alphas = self._options(batch), self._alphas(batch, values)
        found = solve_erm(batch, options, alphas)
        warn_if_short(found, options)
        return found, _as_fits(found, alphas)

    def _fit_batch(self, batch: Batch) -> None:
        found, fits = self._run(batch, {})
        self._adopt(fits, batch.features, batch)
        self.n_iter_, self._memory = int(found.steps.max()), found.memory
        histories = found.history[0, 0, :, :, : self.n_iter_ + 1].copy()
        for own, last in zip(histories, found.steps[0, 0].astype(np.int64).tolist()):
            own[:, last + 1 :] = own[:, last, None]  # a class whose run ended early keeps its last objective
        histories = histories.sum(axis=0)
        self.history_ = histories[0]
        self.converged_ = bool(found.converged.all())
        self.__dict__.pop("validation_history_", None)
        if self.early_stopping:
            self.validation_history_ = histories[1]

    def _store(self, fits: Fits, batch: Batch) -> None:
        self._fit_batch(batch)  # `fits` lacks the history

    def _fit_chunk(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        """Run one epoch on a chunk, going on from the last fit, if any."""
        with use_threads(self.n_jobs):
            memory = getattr(self, "_memory", None)
            if memory is None:
                batch = self._read(X, y, sample_weight)
            else:
                features = self._features
                rows = check_new_rows(X, features, type(self).__name__)
                batch = RowBatch(check_response(rows, features, y, sample_weight, self._response, None))
            batch = batch if classes is None else _relabelled(batch, classes)
            options, alphas = self._options(batch), self._alphas(batch, {})
            if options.held_share or isinstance(options.class_weight, str):
                raise ValueError(
                    "partial_fit sees one chunk: it takes neither early_stopping nor class_weight='balanced'"
                )
            found = solve_erm(batch, replace(options, max_iter=1, tol=None), alphas, memory)
            self._adopt(_as_fits(found, alphas), batch.features, batch)
        start, end = found.history[0, 0, :, 0].sum(axis=0)
        self.history_ = np.append([start] if memory is None else self.history_, end)
        self.n_iter_, self.converged_, self._memory = len(self.history_) - 1, False, found.memory
        return self

    def _coding(self) -> Coding:
        unpenalised = self._loss() == "perceptron" if self.alpha is None else np.array_equal(self.alpha, 0)
        return Coding(not unpenalised, self.penalty_factor, self.include)

    def _works_from_moments(self) -> bool:
        return False

    def _default_grid(self) -> dict[str, Any]:
        return {"alpha": 9}

    def _auto_values(self, name: str, batch: Batch, count: int) -> Floats:
        return np.tile(np.geomspace(1, 1e-4, count), (batch.tasks, 1))


def _takes_chunks(model: _Erm) -> bool:
    return model.solver != "newton"


def _as_fits(found: Descent, alphas: Floats) -> Fits:
    coefs = found.coefs[..., :-1]
    return Fits(coefs, found.coefs[..., -1], (coefs != 0).sum(axis=(2, 3), dtype=float), {"alpha": alphas})


def _relabelled(batch: Batch, classes: Any) -> Batch:
    """Number a chunk's labels among all the classes."""
    data = batch.require_rows("partial_fit")
    assert data.classes is not None
    if not (known := np.isin(data.classes, classes)).all():
        raise ValueError(f"y holds {data.classes[~known].tolist()}, but the classes are {classes.tolist()}")
    codes = np.searchsorted(classes, data.classes).astype(float)
    return RowBatch(replace(data, y=codes[data.y.astype(np.int64)], classes=classes))


def _against_the_rest(scores: Floats, y: Floats) -> Floats:
    """Give the log loss of the probabilities that ``ERMClassifier`` predicts."""
    return log_loss(scores if scores.shape[-1] == 1 else log_expit(scores), y)


class ERMClassifier(_Erm, Classifier):
    """A linear classifier that minimises a mean loss of the margin, by the method of your choice.

    The objective is ``mean loss + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``. More than two
    classes go one against the rest, and ``history_`` sums their objectives.

    Parameters
    ----------
    loss : "hinge", "logistic" or "perceptron"
        Only "logistic" gives probabilities. The others are tuned by the error rate.
    solver : "sgd", "gd", "adam", "adamw" or "newton"
        The l2 term is weight decay: coupled in Adam, and decoupled in AdamW, whose fixed point therefore
        isn't the minimum. The l1 term is a proximal step. Newton's method has a line search.
    alpha : float, optional
        By default 1e-4, and 0 for the perceptron.
    l1_ratio : float in [0, 1]
    step_size : float, optional
        A number gives the textbook rule on X as it is. By default the step comes from the data, and the rule
        acts on centred and rescaled columns, with the same objective.
    schedule : "auto", "constant", "inverse_sqrt", "inverse" or "adaptive"
        After e epochs the two that decay divide the step by ``sqrt(1 + e)`` and ``1 + e``. "adaptive"
        halves it when the objective stalls. "auto" is "constant" for the perceptron and for "gd" on a smooth
        loss, and otherwise "adaptive".
    batch_size : int, optional
        By default 1 for SGD and 32 for Adam.
    momentum : float in [0, 1)
        The share of the last move that "gd" and "sgd" repeat.
    beta_1, beta_2, epsilon : float
        Adam's.
    max_iter : int, optional
        The most epochs: by default 10,000, and more on few rows. Stopping there gives a warning.
    tol : "auto", float or None
        On a smooth loss "gd" and "newton" stop at this gradient (1e-8 and 1e-10). Other runs stop once the
        objective stays within this share of itself (1e-4) for ``n_iter_no_change`` epochs or more,
        and the perceptron after an epoch with no mistake. ``None`` runs ``max_iter`` epochs.
    n_iter_no_change : int
    early_stopping : bool
        Hold out ``validation_fraction`` of the rows, stop after ``n_iter_no_change`` epochs that don't lower
        the loss on them, and keep the best coefficients.
    validation_fraction : float in (0, 1)
    shuffle : bool
        Visit the rows in a new order in each epoch.
    random_state : int, generator or None
    fit_intercept, standardize, penalty_factor, include, n_jobs
        As in :func:`logistic_path`.
    class_weight : dict or "balanced", optional

    Attributes
    ----------
    coef_ : ndarray of shape (1, p) for two classes, or (classes, p)
    intercept_ : ndarray of shape (1,) or (classes,)
    classes_ : ndarray of shape (classes,)
    history_ : ndarray of shape (n_iter_ + 1,)
        The objective at the start and after each epoch, or Newton step.
    validation_history_ : ndarray of shape (n_iter_ + 1,), with early stopping
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> import fastreg as fr
    >>> model = fr.ERMClassifier(loss="perceptron").fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    >>> model.predict([[1, 1], [1, 0]]), model.converged_
    (array([1, 0]), True)
    """

    loss: str

    def __init__(
        self,
        loss: str = "hinge",
        solver: str = "sgd",
        *,
        alpha: float | None = None,
        l1_ratio: float = 0.0,
        step_size: float | None = None,
        schedule: str = "auto",
        batch_size: int | None = None,
        momentum: float = 0.0,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        max_iter: int | None = None,
        tol: Any = "auto",
        n_iter_no_change: int = 5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        shuffle: bool = True,
        random_state: Any = 0,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        include: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    @available_if(_takes_chunks)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Run one epoch on a chunk of rows. The first call takes every label there is, as ``classes``.

        The first chunk sets the default step size and the scales of the columns.
        """
        if getattr(self, "_memory", None) is None:
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit")
            return self._fit_chunk(X, y, sample_weight, np.unique(classes))
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"classes={classes!r} isn't the same as on the first call: {self.classes_.tolist()}"
            )
        return self._fit_chunk(X, y, sample_weight, self.classes_)

    @property
    def _losses(self) -> Mapping[str | None, Loss]:  # type: ignore[override]
        if not self._has_probabilities():
            return {None: error_rate, "error_rate": error_rate}
        return dict.fromkeys([None, "log_loss", "neg_log_loss"], _against_the_rest) | {
            "error_rate": error_rate
        }

    def _loss(self) -> str:
        check_choice("loss", self.loss, ("hinge", "logistic", "perceptron"))
        return self.loss

    def _has_probabilities(self) -> bool:
        return self.loss == "logistic"

    def _log_odds(self, scores: Floats) -> Floats:
        return log_expit(scores)


class ERMRegressor(_Erm, Regressor):
    """A linear model that minimises the mean of ``residual^2 / 2``, by the method of your choice.

    The penalty is ``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``, as in :class:`ElasticNet`.

    Parameters
    ----------
    solver, alpha, l1_ratio, step_size, schedule, batch_size, momentum, beta_1, beta_2, epsilon, max_iter, tol
        As in :class:`ERMClassifier`, like all the others.

    Attributes
    ----------
    coef_ : ndarray of shape (p,)
    intercept_ : float
    history_, validation_history_, n_iter_, converged_
        As in :class:`ERMClassifier`.

    Examples
    --------
    >>> import fastreg as fr
    >>> model = fr.ERMRegressor(solver="gd", alpha=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.coef_.round(6), round(model.intercept_, 6)
    (array([2.]), 1.0)
    """

    def __init__(
        self,
        solver: str = "sgd",
        *,
        alpha: float | None = None,
        l1_ratio: float = 0.0,
        step_size: float | None = None,
        schedule: str = "auto",
        batch_size: int | None = None,
        momentum: float = 0.0,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        max_iter: int | None = None,
        tol: Any = "auto",
        n_iter_no_change: int = 5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        shuffle: bool = True,
        random_state: Any = 0,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        include: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    @available_if(_takes_chunks)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one epoch on a chunk of rows. The first sets the default step size and the columns' scales."""
        return self._fit_chunk(X, y, sample_weight)

    def _loss(self) -> str:
        return "squared"
