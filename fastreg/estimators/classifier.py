"""What linear classifiers share: scores, labels, probabilities and error measures."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from fastreg.design.batch import Batch
from fastreg.design.data import Response
from fastreg.design.features import Features
from fastreg.design.limits import Floats, Indices
from fastreg.design.partitions import is_lazy, map_rows
from fastreg.estimators.base import LinearModel
from fastreg.fits import Fits, Loss
from fastreg.solvers.logistic.design import classes_of

_SIDES = np.array([-1.0, 1.0])


def predicted_codes(scores: Floats) -> Indices:
    """Turn scores, (..., outputs), into class indices. One output scores the second of two classes."""
    return (scores[..., 0] > 0).astype(np.int64) if scores.shape[-1] == 1 else scores.argmax(axis=-1)


def log_loss(scores: Floats, y: Floats) -> Floats:
    """Give minus the log of the probability of each row's class, (rows, models)."""
    if scores.shape[-1] == 1:
        margins = scores[..., 0] * (2 * y - 1)
        return np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0)
    return -log_softmax(scores, axis=-1)[np.arange(len(y)), :, y[:, 0].astype(np.int64)]


def error_rate(scores: Floats, y: Floats) -> Floats:
    """Give 1 for each misclassified row and 0 for the others, (rows, models)."""
    return (predicted_codes(scores) != y).astype(np.float64)


class Classifier(ClassifierMixin, LinearModel):
    """A linear classifier, with one score for two classes and otherwise one a class."""

    _response: ClassVar[Response] = "classes"
    _losses: ClassVar[Mapping[str | None, Loss]] = {
        None: log_loss,
        "log_loss": log_loss,
        "neg_log_loss": log_loss,
        "error_rate": error_rate,
    }
    classes_: NDArray[Any]

    def decision_function(self, X: Any) -> Floats:
        """Score each row: (rows,) in favour of ``classes_[1]``, or (rows, classes) for more than two."""
        if self._is_lazy(X):
            return map_rows(X, self.decision_function, self.intercept_.shape if len(self.coef_) > 1 else ())
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Give the most likely class of each row."""
        if self._is_lazy(X):
            return map_rows(X, self.predict, (), self.classes_.dtype)
        codes = predicted_codes(self._scores(X))
        return self.classes_[codes]

    def _is_lazy(self, X: Any) -> bool:
        """Tell whether X is on Dask, once the model is known to be fitted."""
        return is_lazy(X) and bool(self._features.count)

    def _adopt(self, fits: Fits, features: Features, batch: Batch) -> None:
        self.coef_, self.intercept_ = fits.dense(batch.p)[0, 0].copy(), fits.intercepts[0, 0].copy()
        self.classes_ = classes_of(batch)
        self._remember(features)

    def _has_probabilities(self) -> bool:
        return True

    def _log_odds(self, scores: Floats) -> Floats:
        """Turn the scores of three or more classes into log-probabilities, up to a constant a row."""
        return scores

    @available_if(lambda self: self._has_probabilities())
    def predict_proba(self, X: Any) -> Floats:
        """Give the probability of each class, (rows, classes), in the order of ``classes_``."""
        if self._is_lazy(X):
            return map_rows(X, self.predict_proba, self.classes_.shape)
        scores = self._scores(X)
        if scores.shape[1] > 1:
            return softmax(self._log_odds(scores), axis=1)
        # One exponential serves both classes, in both tails.
        with np.errstate(over="ignore", divide="ignore"):
            odds = np.exp(scores)
            return np.hstack([1 / (1 + odds), 1 / (1 + 1 / odds)])

    @available_if(lambda self: self._has_probabilities())
    def predict_log_proba(self, X: Any) -> Floats:
        """Give the logarithm of :meth:`predict_proba`, without underflow."""
        if self._is_lazy(X):
            return map_rows(X, self.predict_log_proba, self.classes_.shape)
        scores = self._scores(X)
        if scores.shape[1] == 1:
            return log_expit(scores * _SIDES)
        return log_softmax(self._log_odds(scores), axis=1)
