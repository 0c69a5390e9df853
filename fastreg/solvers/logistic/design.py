"""The options of a logistic fit, and a batch in the form that Newton's method takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import log
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastreg.design.batch import Batch
from fastreg.design.cluster import ClusterBatch
from fastreg.design.features import Features
from fastreg.design.limits import Floats, Indices, check_count, check_flag, check_number, reserve
from fastreg.design.rows import subtract_row

_FAR = 16.0  # standard deviations from zero, past which a column is shifted before it is centred implicitly


@dataclass(frozen=True, eq=False)
class LogisticOptions:
    """Checked options. ``factors`` multiply each column's penalty."""

    factors: Floats
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    standardize: bool = False
    class_weight: Any = None
    tol: float = 1e-10
    max_iter: int = 10_000

    @classmethod
    def check(cls, features: Features, penalty_factor: Any, include: Any, **given: Any) -> Self:
        """Check a caller's arguments. A gradient below 1e-14 can't be told from rounding."""
        return cls(
            features.penalty_factors(penalty_factor, include),
            check_number("l1_ratio", given["l1_ratio"], 0, 1),
            check_flag("fit_intercept", given["fit_intercept"]),
            check_flag("standardize", given["standardize"]),
            class_weight=given["class_weight"],
            tol=max(check_number("tol", given["tol"]), 1e-14),
            max_iter=cls.max_iter
            if given["max_iter"] is None
            else check_count("max_iter", given["max_iter"], 0),
        )


@dataclass(frozen=True, eq=False)
class Design:
    """Tasks over X less ``origins``. The arrays of shape (tasks, p) are as in ``admission.TaskColumns``."""

    X: Any  # (slabs * n, p), contiguous or CSC
    y: Floats  # (slabs, n)
    weights: Floats  # (tasks, n), each row summing to 1
    least: Floats  # (tasks,): a mean loss below this leaves no row misclassified
    origins: Floats  # (slabs, p)
    centres: Floats
    inverses: Floats
    l1: Floats
    l2: Floats

    def with_columns(self, columns: Indices) -> Self:
        """Keep some columns."""
        X = (
            self.X.take(columns, axis=1)
            if isinstance(self.X, np.ndarray) and self.X.flags.c_contiguous
            else self.X[:, columns]
        )
        names = "origins", "centres", "inverses", "l1", "l2"
        return replace(self, X=X, **{name: getattr(self, name).take(columns, axis=1) for name in names})

    def unshift(self, coefs: Floats, columns: Indices | None = None) -> Floats:
        """Give the intercepts, (tasks, models, outputs), for the caller's own X."""
        if not self.origins.any():
            return coefs[..., -1].copy()
        origins = self.origins if columns is None else self.origins[:, columns]
        origins = np.repeat(origins, len(coefs) // len(origins), axis=0)
        return coefs[..., -1] - np.vecdot(coefs[..., :-1], origins[:, None, None])


def classes_of(batch: Batch) -> NDArray[Any]:
    """Give a batch's labels, of which there must be two or more."""
    classes = batch.classes if isinstance(batch, ClusterBatch) else batch.require_rows("a classifier").classes
    assert classes is not None
    if len(classes) < 2:
        raise ValueError(
            f"a classifier needs 2 classes or more, but y has only one class: {classes.tolist()}"
        )
    return classes


def class_totals(batch: Batch) -> Floats:
    """Give each task's total weight in each class, (tasks, classes)."""
    if isinstance(batch, ClusterBatch):
        return batch.class_weights[None]
    count = len(classes_of(batch))
    codes = batch.require_rows("a classifier").y.reshape(batch.slabs, 1, -1).astype(np.int64)
    cells = codes + count * np.arange(batch.tasks).reshape(batch.slabs, -1, 1)
    totals = np.bincount(cells.ravel(), batch.weights.ravel(), batch.tasks * count)
    return totals.astype(np.float64, copy=False).reshape(-1, count)


def class_factors(class_weight: Any, classes: NDArray[Any], totals: Floats) -> Floats:
    """Give the factor on the weights of each task's classes, (tasks, classes), as scikit-learn defines it."""
    if class_weight is None:
        return np.ones(totals.shape)
    if isinstance(class_weight, str) and class_weight == "balanced":
        shares = totals.sum(axis=1, keepdims=True) / np.count_nonzero(totals, axis=1, keepdims=True)
        return np.divide(shares, totals, out=np.zeros(totals.shape), where=totals > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict by class, got {class_weight!r}")
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}")
    factors = np.array([check_number("class_weight", class_weight.get(label, 1.0)) for label in labels])
    if not (totals @ factors).all():
        raise ValueError("class_weight leaves no row with positive weight")
    return np.tile(factors, (len(totals), 1))


def row_weights(batch: Batch, factors: Floats | None) -> Floats:
    """Give each task's weights, (tasks, n), with the factors of its classes."""
    if factors is None:
        return batch.weights
    codes = batch.require_rows("a classifier").y.reshape(batch.slabs, -1).astype(np.int64)
    return batch.weights * np.take_along_axis(factors, np.repeat(codes, batch.tasks // batch.slabs, 0), 1)


def column_moments(batch: Batch) -> tuple[Floats, Floats]:
    """Give each task's column means and variances, (tasks, p). A constant column has variance 0."""
    found = batch.column_statistics
    return found.means, found.squares / found.weight[:, None]


def column_units(means: Floats, variances: Floats, slabs: int, options: LogisticOptions) -> list[Floats]:
    """Give the arrays of a ``Design`` from ``origins`` on."""
    origins, squares = np.zeros((slabs, means.shape[1])), means * means
    spreads = variances if options.fit_intercept else variances + squares
    inverses = np.divide(1.0, np.sqrt(spreads), out=np.zeros(spreads.shape), where=spreads > 0)
    centres = means * options.fit_intercept
    if (far := np.abs(centres) * inverses > _FAR).any():
        # The task in which a column varies least is the one that most needs its digits.
        shape = slabs, -1, means.shape[1]
        tightest = inverses.reshape(shape).argmax(axis=1, keepdims=True)
        origins = np.take_along_axis(means.reshape(shape), tightest, 1)[:, 0] * far.reshape(shape).any(axis=1)
        centres = (means.reshape(shape) - origins[:, None]).reshape(means.shape)
    units = inverses * np.sqrt(np.where(variances > 0, variances, 1.0)) if options.standardize else inverses
    l1 = options.factors * units
    return [origins, centres, inverses, l1, l1 * units]


def shifted(X: Any, origins: Floats) -> Any:
    """Subtract each slab's origin. The columns of a sparse X that have one are nearly full already."""
    if not origins.any():
        return X
    if isinstance(X, np.ndarray):
        reserve(X.size, "a centred copy of X")
        return (X.reshape(len(origins), -1, X.shape[1]) - origins[:, None]).reshape(X.shape)
    return subtract_row(X, origins[0])


def make_design(batch: Batch, options: LogisticOptions, weights: Floats) -> Design:
    """Prepare a batch, whose rows count with ``weights``. Scales come from the batch's own weights."""
    data = batch.require_rows("this method")
    origins, *units = column_units(*column_moments(batch), batch.slabs, options)
    weights = weights / weights.sum(axis=1, keepdims=True)
    least = log(2) * weights.min(axis=1, where=weights > 0, initial=1.0)
    return Design(shifted(data.X, origins), data.y.reshape(batch.slabs, -1), weights, least, origins, *units)
