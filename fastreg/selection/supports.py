"""Which of the caller's columns a fitted model uses. A factor counts once, whichever levels it uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from fastreg.design.features import Features
from fastreg.design.limits import Indices
from fastreg.fits import Fits

Mask = NDArray[np.bool_]


def used_columns(fits: Fits, features: Features) -> tuple[Indices, Mask]:
    """Give some of the caller's columns, and whether each model uses each, (tasks, models, some).

    No model uses any other column.
    """
    used: Any = fits.coefs[:, :, 0] != 0 if fits.coefs.shape[2] == 1 else fits.coefs.any(axis=2)
    groups = features.groups if fits.columns is None else features.groups[fits.columns]
    columns, starts = np.unique(groups, return_index=True)
    return columns, used if len(columns) == len(groups) else np.logical_or.reduceat(used, starts, axis=2)


def supports(fits: Fits, features: Features) -> Mask | None:
    """Tell which columns each task's one model uses, (tasks, columns). A model in a basis doesn't say."""
    if fits.basis is not None:
        return None
    columns, used = used_columns(fits, features)
    out = np.zeros((len(used), features.columns), bool)
    out[:, columns] = used[:, 0]
    return out


def column_labels(X: Any) -> list[str]:
    """Name the columns of an X that only another library's estimator will check."""
    if hasattr(type(X), "columns"):
        return [str(name) for name in getattr(X, "column_names", X.columns)]
    shape = X.shape if hasattr(X, "shape") else np.shape(X[:1])
    return Features(shape[1]).column_labels if len(shape) == 2 else []


def final_step(fitted: Any) -> tuple[Any, list[Any]]:
    """Look through searches and pipelines. Give the last estimator, and the transformers before it."""
    if hasattr(fitted, "best_estimator_"):
        return final_step(fitted.best_estimator_)
    if not isinstance(fitted, Pipeline):
        return fitted, []
    last, earlier = final_step(fitted[-1])
    return last, [step for _, step in fitted.steps[:-1] if step not in (None, "passthrough")] + earlier


def fitted_support(fitted: Any, labels: list[str]) -> Mask | None:
    """Tell which columns any library's linear model or selector uses, if they can be traced by name."""
    last, transformers = final_step(fitted)
    if hasattr(last, "get_support"):
        used = np.flatnonzero(last.get_support())
    elif hasattr(last, "coef_"):
        used = np.flatnonzero(np.atleast_2d(last.coef_).any(axis=0))
        used = last._features.groups[used] if isinstance(getattr(last, "_features", None), Features) else used
    else:
        return None
    names: Any = labels
    for step in transformers:
        if not hasattr(step, "get_feature_names_out"):
            return None
        names = step.get_feature_names_out(names)
    if not set(names) <= set(labels) or getattr(last, "n_features_in_", None) != len(names):
        return None
    return np.isin(labels, np.asarray(names, str)[used])
