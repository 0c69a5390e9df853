"""``RidgeCV``."""

import warnings
from dataclasses import dataclass, replace
from itertools import chain, islice
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from fastreg.design.batch import Batch
from fastreg.design.folds import Splitting, check_splitting, split
from fastreg.design.limits import Floats, Indices, check_choice, check_flag, check_numbers
from fastreg.estimators.base import SelfTuning
from fastreg.estimators.ridge.plain import GRID_SIZE, Ridge, RidgeModel, solve_per_target
from fastreg.fits import Fits
from fastreg.selection.grid import Candidates
from fastreg.selection.protocol import SQUARED_SCORINGS
from fastreg.selection.rules import RULES, FoldErrors
from fastreg.selection.scoring import Scoring, negated_score, scorer
from fastreg.selection.search import Search, validate
from fastreg.solvers.ridge.equations import padded_rows
from fastreg.solvers.ridge.leave_out import leave_one_out_residuals, mean_squares
from fastreg.solvers.ridge.spectrum import full_spectrum


@dataclass(frozen=True, eq=False)
class _Found(Search):
    """A search whose ``fits`` are the chosen models alone. A part is all the targets, or one of them."""

    parts: list[FoldErrors]
    choices: Indices  # (tasks, parts)
    by_row: Floats | None  # (rows, targets, candidates), for `cv_results_`
    scale: float  # turns the parts' mean errors into the scores that are reported

    @property
    def chosen(self) -> Fits:
        return self.fits


class RidgeCV(RidgeModel, SelfTuning):
    """Ridge regression with the penalty chosen by exact leave-one-out, k-fold cross-validation or GCV.

    Parameters
    ----------
    alphas : float or array of shape (candidates,), optional
        The penalties, by default 100 spread over the spectrum of X. A number is one penalty, as in
        scikit-learn. A choice at either end of penalties that were given draws a warning.
    fit_intercept, standardize, penalty_factor, include
        As in :class:`Ridge`.
    scoring : str or scorer, optional
        As in scikit-learn, the default is squared error under leave-one-out, and R² when ``cv`` gives folds.
        A scorer sees all the leave-one-out predictions at once.
    cv : int, "loo", "gcv", splitter or splits, optional
        The default is leave-one-out, from its closed form. That isn't exact with ``standardize`` or
        ``groups``, so there the default is 10 folds and squared error, and ``"loo"`` refits. Moments use
        their stored folds, or ``"gcv"``.
    rule : {"min", "1se"}
    shuffle, random_state
        How rows are dealt to an integer number of folds.
    gcv_mode : {None, "auto", "svd", "eigen"}
        As in scikit-learn, and without effect: the route follows the shape and condition of X.
    store_cv_results, alpha_per_target : bool
        Keep each row's result, and choose a penalty for each target. Both need the closed form.
    n_jobs : int, optional

    Attributes
    ----------
    coef_ : ndarray of shape (p,) or (targets, p)
    intercept_ : float or ndarray of shape (targets,)
    alpha_, best_score_ : float, or ndarray of shape (targets,) with ``alpha_per_target``
        The choice and its score, which is negated where it is an error. As in scikit-learn, the default
        leave-one-out score divides the weighted squared errors by the number of rows.
    df_ : float
        The effective degrees of freedom at ``alpha_``.
    alphas_, scores_ : ndarray of shape (candidates,)
        Every penalty and its score. With ``alpha_per_target`` the scores are (targets, candidates).
    cv_results_ : ndarray of shape (n, candidates) or (n, targets, candidates)
        With ``store_cv_results``: each row's weighted squared error, or its prediction if there is a scorer.

    Examples
    --------
    >>> import numpy as np, fastreg as fr
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(50, 20))
    >>> model = fr.RidgeCV().fit(X, X.mean(axis=1) + 0.2 * rng.normal(size=50))
    >>> bool(0 < model.df_ < 20), model.alphas_.shape
    (True, (100,))
    """

    def __init__(
        self,
        alphas: Any = None,
        *,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        include: Any = None,
        scoring: Any = None,
        cv: Any = None,
        rule: str = "min",
        shuffle: bool = True,
        random_state: Any = 0,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _template(self) -> Ridge:
        shared = "fit_intercept", "standardize", "penalty_factor", "include"
        return Ridge(**{name: getattr(self, name) for name in shared})

    def _grid(self) -> dict[str, Any]:
        if self.alphas is None:
            return {"alpha": GRID_SIZE}
        return {"alpha": check_numbers("alphas", self.alphas).ravel().tolist()}

    def _works_from_moments(self) -> bool:
        by_folds = isinstance(self.cv, Integral) or (self.cv is None and self.standardize)
        return (by_folds and self.scoring in SQUARED_SCORINGS) or self._named("gcv")

    def _named(self, name: str) -> bool:
        return isinstance(self.cv, str) and self.cv == name

    def _splitting(self, batch: Batch) -> Splitting:
        if self._named("gcv"):
            return Splitting("gcv")
        cv, groups = self.cv, None if batch.data is None else batch.data.groups
        if cv is None and batch.folds is None:
            if batch.data is None:
                raise ValueError(
                    "RidgeCV's leave-one-out needs the rows, and Moments don't hold them: "
                    "store folds in the moments, or use cv='gcv'"
                )
            units = batch.counts.min() if groups is None else groups.max() + 1
            cv = 10 if (self.standardize or groups is not None) and units >= 10 else "loo"
        return check_splitting(batch, cv, shuffle=self.shuffle, random_state=self.random_state)

    def _record(self, found: Search, batch: Batch) -> None:
        assert isinstance(found, _Found)
        self.alphas_, best = found.candidates.blocks[0].values["alpha"][0], found.choices[0]
        scores = -found.scale * np.array([part.mean[0] for part in found.parts])
        chosen, top = self.alphas_[best], scores[np.arange(len(best)), best]
        self.alpha_, self.best_score_ = (chosen, top) if len(best) > 1 else (chosen.item(), top.item())
        self.scores_, self.df_ = scores if len(best) > 1 else scores[0], float(found.fits.df[0, 0])
        self.__dict__.pop("cv_results_", None)
        if found.by_row is not None and batch.data is not None:
            self.cv_results_ = np.zeros((len(batch.data.y), *found.by_row.shape[1:]))
            self.cv_results_[batch.rows(0)[0]] = found.by_row
            self.cv_results_ = self.cv_results_[:, 0] if batch.data.flat_y else self.cv_results_
        low, high = self.alphas_.min(), self.alphas_.max()
        ends = chosen[(chosen == high) | ((chosen == low) & (low > 0))]
        if self.alphas is not None and low < high and len(ends):
            warnings.warn(
                f"the best penalty, {ends[0]:g}, lies at the end of alphas, so a better one may lie beyond: "
                "widen the grid, or leave alphas out",
                stacklevel=5,
            )

    def _search(self, batch: Batch) -> Search:
        check_choice("rule", self.rule, RULES)
        check_choice("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        splitting, template = self._splitting(batch), self._template()
        closed = (
            splitting.cv == "loo"
            and not self.standardize
            and batch.require_rows("leave-one-out").groups is None
            and 1 < batch.counts.min() == batch.counts.max()
        )
        for name in "store_cv_results", "alpha_per_target":
            if check_flag(name, getattr(self, name)) and not closed:
                raise ValueError(
                    f"{name}=True needs leave-one-out in closed form: cv=None, without standardize"
                )
        splits = iter(()) if closed or splitting.cv == "gcv" else split(batch, splitting)
        first = list(
            islice(splits, 1)
        )  # cut before the grid's pass over the rows, which then serves the folds
        candidates, by_row, scale = Candidates(template, self._grid(), batch), None, 1.0
        alphas = candidates.blocks[0].values["alpha"]
        if closed:
            parts, by_row = self._leave_out(batch, alphas)
            if self.scoring is None and (weights := batch.require_rows("leave-one-out").weights) is not None:
                scale = float(weights.mean())
        elif splitting.cv == "gcv":
            parts = [self._gcv(batch, alphas)]
        else:
            by_r2 = self.scoring == "r2" or (
                self.scoring is None and not (self.cv is None or self._named("loo"))
            )
            measure = _R2(template) if by_r2 else Scoring(template, self.scoring)
            parts = [validate(candidates, chain(first, splits), measure, splitting.cv == "loo")]
        choices = np.column_stack([part.choose(self.rule, None, alphas) for part in parts])
        fits = solve_per_target(batch, np.take_along_axis(alphas, choices, 1), self._options(batch))
        return _Found(candidates, fits, parts[0], choices[:, 0], parts, choices, by_row, scale)

    def _gcv(self, batch: Batch, alphas: Floats) -> FoldErrors:
        if self.scoring not in SQUARED_SCORINGS or self.rule != "min":
            raise ValueError(
                "cv='gcv' estimates squared error without a standard error: leave out scoring and rule"
            )
        spectrum, n = full_spectrum(batch, self._options(batch), alphas.min(axis=1)), batch.counts[:, None]
        # Summing what each direction loses keeps the digits of n - df as the fit nears interpolation.
        lost = (spectrum.inverses(alphas) * (spectrum.charged & (spectrum.values > 0))[:, None]).sum(axis=2)
        left = n - self.fit_intercept - spectrum.rank[:, None] + alphas * lost
        errors = spectrum.rss(alphas).mean(axis=2) / batch.response.weight[:, None]
        return FoldErrors((errors * (n / np.where(left > 0, left, np.nan)) ** 2)[:, :, None])

    def _leave_out(self, batch: Batch, alphas: Floats) -> tuple[list[FoldErrors], Floats | None]:
        data, residuals = (
            batch.require_rows("leave-one-out"),
            leave_one_out_residuals(batch, alphas, self._options(batch)),
        )
        rows, weights = padded_rows(batch)
        spans = [slice(t, t + 1) for t in range(batch.targets)] if self.alpha_per_target else [slice(None)]
        if self.scoring in SQUARED_SCORINGS:
            by_row = residuals[0].T ** 2 * weights[0, :, None, None] if self.store_cv_results else None
            return [FoldErrors(mean_squares(residuals[:, :, span]), weights) for span in spans], by_row
        score, y, parts = scorer(self.scoring), data.y[rows], []
        predictions = y[:, None] - residuals.mT
        for span in spans:
            errors = [
                negated_score(
                    score, _Identity(), own[:, span].squeeze(), y[task, :, span].squeeze(), weights[task]
                )
                for task in range(batch.tasks)
                for own in predictions[task]
            ]
            parts.append(FoldErrors(np.reshape(errors, (*alphas.shape, 1))))
        return parts, predictions[0].transpose(1, 2, 0) if self.store_cv_results else None


class _R2(Scoring):
    """Each fold's negated R², averaged over the targets, without a pass over its rows."""

    def errors(self, fits: Fits, rows: Batch, trained: Batch | None = None) -> Floats:
        variances, total = rows.response.squares / rows.response.weight[:, None], np.zeros(fits.df.shape)
        for target, variance in enumerate(variances.T):
            own, held, source = fits, rows, trained
            if rows.targets > 1:
                kept, span = (np.arange(rows.p), np.array([target])), slice(target, target + 1)
                own = replace(fits, coefs=fits.coefs[:, :, span], intercepts=fits.intercepts[:, :, span])
                held, source = rows.with_columns(*kept), trained and trained.with_columns(*kept)
            # A fold of one row, or of equal y, has no R², and is judged by its squared error.
            total += own.errors(held, trained=source) / np.where(variance > 0, variance, 1.0)[:, None] - 1
        return total / rows.targets

    def spread(self, fits: Fits, rows: Batch) -> Floats | None:
        spread, variances = (
            super().spread(fits, rows),
            rows.response.squares.mean(axis=1) / rows.response.weight,
        )
        return None if spread is None else spread / np.where(variances > 0, variances, 1.0)[:, None]


class _Identity(RegressorMixin, BaseEstimator):
    """Hands a scorer the predictions that are passed to it as X."""

    def predict(self, X: Floats) -> Floats:
        return X
