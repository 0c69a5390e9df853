"""What all estimators share: ``fit`` over a solver, fitted coefficients, and linear predictions."""

import warnings
from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils import Tags

from fastreg.design.batch import Batch
from fastreg.design.features import Coding, Features
from fastreg.design.folds import Splitting, check_splitting
from fastreg.design.limits import Floats
from fastreg.fits import Fits
from fastreg.kernels.runtime.threads import use_threads
from fastreg.path import coefficient_table, linear_scores
from fastreg.selection.protocol import PathMethod, Values
from fastreg.selection.search import Search, search

if TYPE_CHECKING:
    import pandas as pd


class LinearModel(PathMethod, BaseEstimator):
    """An estimator whose fitted state is ``coef_``, ``intercept_`` and other plain arrays and scalars."""

    _starts_from_moments: ClassVar[bool] = False  # a plain fit on tall data does
    coef_: Floats
    intercept_: Any

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...  # the parameters that `_keep` stores

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p), or Moments
        y : array of shape (n,), left out with Moments
        sample_weight : array of shape (n,), optional
            An integer weight equals repeating the row.
        """
        return self._fit(X, y, sample_weight)

    def to_frame(self) -> "pd.DataFrame":
        """Give the intercept and the coefficients by name."""
        features = self._features
        return coefficient_table(self.coef_, self.intercept_, features, getattr(self, "classes_", None))

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's arguments, given as its ``locals()``, unchanged."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any = None) -> Self:
        with use_threads(self.n_jobs):
            batch = self._read(X, y, sample_weight, groups, self._starts_from_moments)
            if batch.data is not None and not batch.data.flat_y and self._response != "numbers":
                message = (
                    "A column-vector y was passed when a 1d array was expected. It is read as y.ravel()."
                )
                warnings.warn(message, DataConversionWarning, stacklevel=3)
            self._fit_batch(batch)
        return self

    def _fit_batch(self, batch: Batch) -> None:
        self._store(self._solve(batch, {}), batch)

    def _adopt(self, fits: Fits, features: Features, batch: Batch) -> None:
        coef, intercept = fits.dense(batch.p)[0, 0].copy(), fits.intercepts[0, 0].copy()
        flat = self._response == "number" or (
            batch.targets == 1 and (batch.data is None or batch.data.flat_y)
        )
        self.coef_, self.intercept_ = (coef[0], float(intercept[0])) if flat else (coef, intercept)
        self._remember(features)

    def _remember(self, features: Features) -> None:
        """Record the columns of X."""
        self._columns = dict(vars(features))
        self.n_features_in_ = features.columns
        self.__dict__.pop("feature_names_in_", None)
        if features.names:
            self.feature_names_in_ = np.array(features.names, object)

    @property
    def _features(self) -> Features:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet: call fit first.")
        return Features(**self._columns)

    def _scores(self, X: Any) -> Floats:
        """Check new rows and give their linear predictions."""
        features = self._features
        with use_threads(self.n_jobs):
            return linear_scores(X, self.coef_, self.intercept_, features, type(self).__name__)

    def __sklearn_is_fitted__(self) -> bool:
        return "_columns" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._response == "numbers"
        return tags


class Regressor(RegressorMixin, LinearModel):
    """A linear model of a numeric response."""

    def predict(self, X: Any) -> Floats:
        """Predict y for each row of X."""
        return self._scores(X)


class SelfTuning(LinearModel):
    """An estimator that cross-validates another, its template, over a grid."""

    cv: Any
    rule: str
    shuffle: bool
    random_state: Any

    @abstractmethod
    def _template(self) -> PathMethod:
        """Make the estimator to tune."""

    @abstractmethod
    def _grid(self) -> dict[str, Any]:
        """Give the grid. See ``Candidates``."""

    @abstractmethod
    def _record(self, found: Search, batch: Batch) -> None:
        """Set the fitted attributes that describe the search and its choice."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the parameters by cross-validation, and fit the chosen model on all rows.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n, p), or Moments with folds
        y : array of shape (n,), left out with Moments
        sample_weight : array of shape (n,), optional
        groups : array of shape (n,), optional
            Rows with one label are never split between folds.
        """
        return self._fit(X, y, sample_weight, groups)

    def _splitting(self, batch: Batch) -> Splitting:
        return check_splitting(batch, self.cv, shuffle=self.shuffle, random_state=self.random_state)

    def _search(self, batch: Batch) -> Search:
        splitting, scoring = self._splitting(batch), getattr(self, "scoring", None)
        return search(self._template(), self._grid(), batch, splitting, self.rule, scoring)

    def _coding(self) -> Coding:
        return self._template()._coding()

    def _solve(self, batch: Batch, values: Values) -> Fits:
        return self._search(batch).chosen

    def _fit_batch(self, batch: Batch) -> None:
        found = self._search(batch)
        self._adopt(found.chosen, batch.features, batch)
        self._record(found, batch)

    def _store(self, fits: Fits, batch: Batch) -> None:
        self._fit_batch(batch)  # `fits` lacks the search, which the fitted attributes describe
