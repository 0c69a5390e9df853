"""``Moments``: all that a least-squares method needs to know of the rows."""

from collections.abc import Iterable, Sized
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastreg.design.batch import Batch, MomentBatch, RowBatch
from fastreg.design.chunks import (
    FoldMoments,
    coded_batch,
    first_features,
    is_empty,
    naming_chunk,
    read_chunk,
    require_filled,
    unpack,
)
from fastreg.design.cluster import ClusterBatch
from fastreg.design.data import Response, check_data, check_response, read_matrix, require_finite
from fastreg.design.features import UNPENALISED, Coding, Features
from fastreg.design.limits import Floats, Indices, check_count, check_seed
from fastreg.design.partitions import is_lazy
from fastreg.design.rows import is_finite, merge, pool, writable
from fastreg.display import Result, table
from fastreg.kernels.moments import Stack
from fastreg.kernels.runtime.threads import use_threads
from fastreg.progress import Progress

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Moments(Result):
    """Row count, total weight, means and centred cross-products of ``[X y]``, whole or for each fold.

    Least-squares methods take it in place of ``(X, y)`` and give the same answer. Make one with
    :meth:`from_chunks` or :meth:`from_data`. ``a + b`` is the moments of both sets of rows, fold by fold.

    Attributes
    ----------
    n : int
        The number of rows with positive weight.
    weight : float
        Their total weight.
    mean : ndarray of shape (p + targets,)
    cross : ndarray of shape (p + targets, p + targets)
        The sum over rows of ``weight * outer(row - mean)``.
    feature_names : list of str
        A name for each of the p columns. A factor has a column for every level.
    folds : int or None

    Examples
    --------
    >>> import fastreg as fr
    >>> a = fr.Moments.from_data([[0.0], [1.0]], [1.0, 3.0])
    >>> b = fr.Moments.from_data([[2.0], [5.0]], [5.0, 11.0])
    >>> a + b
    Moments(4 rows, 1 features)
    >>> (a + b).mean
    array([2., 5.])
    """

    counts: Indices  # this array and the next four have an entry for each fold, as in `Stack`
    weights: Floats
    origins: Floats
    offsets: Floats
    crosses: Floats
    features: Features
    seed: int = 0

    @classmethod
    def from_chunks(
        cls,
        chunks: Iterable[Any],
        *,
        folds: int | None = None,
        random_state: Any = 0,
        first_row: int = 0,
        n_jobs: int | None = None,
    ) -> Self:
        """Compute the moments of rows that arrive in chunks, in one pass that keeps none of them.

        Parameters
        ----------
        chunks : iterable of (X, y) or (X, y, weight)
            X is an array, sparse matrix, frame or Arrow record batch of shape (rows, p), and y has shape
            (rows,) or (rows, targets). The first chunk with any rows sets the columns. It also sets a
            factor's levels: those that its categorical type declares, or else those that it holds.
        folds : int, optional
            Keep moments for each of so many folds, for ``tune`` and the CV estimators. They are the folds
            that ``cv=folds`` gives in memory, however the rows are cut into chunks.
        random_state : int or Generator
            Seeds the folds. Cross-validation must be given the same value.
        first_row : int
            The number of rows of positive weight that come before these, where parts of one data set are
            read separately and added. Their folds are then those of the whole.
        n_jobs : int, optional
            Threads, by default one for each core.

        Examples
        --------
        >>> import numpy as np
        >>> import fastreg as fr
        >>> rng = np.random.default_rng(0)
        >>> blocks = (rng.standard_normal((1000, 3)) for _ in range(20))
        >>> fr.Moments.from_chunks(((X, X[:, 0]) for X in blocks), folds=10)
        Moments(20,000 rows, 3 features, 10 folds)
        """
        k, seed, first_row = (
            _check_folds(folds),
            check_seed(random_state),
            check_count("first_row", first_row, 0),
        )
        features = sums = None
        with (
            use_threads(n_jobs),
            Progress(len(chunks) if isinstance(chunks, Sized) else None, "chunks") as bar,
        ):
            for index, chunk in enumerate(chunks):
                with naming_chunk(index):
                    X, y, weights = unpack(chunk)
                    if not is_empty(X, y):
                        features = features or first_features(X)
                        data = read_chunk(X, y, weights, features, "numbers")
                        sums = sums or FoldMoments(features.count + data.y.shape[1], k, seed, first_row)
                        sums.add(data)
                bar.advance()
            if not features or not sums or not sums.counts.any():
                raise ValueError(
                    "the chunks hold no rows of positive weight. A generator can be read only once."
                )
            counts, stack = sums.total()
            return cls(counts, *stack, features, seed)

    @classmethod
    def from_data(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        folds: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> Self:
        """Compute the moments of one data set: in memory, in a memory map, or on Dask.

        Parameters
        ----------
        X : array, sparse matrix, frame, Dask array or Dask frame of shape (n, p)
        y : array of shape (n,) or (n, targets)
        sample_weight : array of shape (n,), optional
        folds, random_state, n_jobs
            As in :meth:`from_chunks`.

        Examples
        --------
        >>> import fastreg as fr
        >>> fr.Moments.from_data([[0.0], [2.0]], [1.0, 5.0]).cross
        array([[2., 4.],
               [4., 8.]])
        """
        k, seed = _check_folds(folds), check_seed(random_state)
        with use_threads(n_jobs):
            if is_lazy(X):
                batch = ClusterBatch(X, y, sample_weight, "numbers", UNPENALISED)
                counts, stack = batch.fold_moments(k, seed)
                return cls(counts, *stack, batch.every_level, seed)
            data = read_chunk(X, y, sample_weight, first_features(X), "numbers")
            sums = FoldMoments(data.features.count + data.y.shape[1], k, seed, 0)
            sums.add(data)
            if not sums.counts.any():
                raise ValueError("sample_weight is zero in every row: at least one weight must be positive")
            counts, stack = sums.total()
            return cls(counts, *stack, data.features, seed)

    n = property(lambda self: int(self.counts.sum()))
    weight = property(lambda self: float(self.weights.sum()))
    mean = property(lambda self: self._whole.origin[0] + self._whole.offset[0])
    cross = property(lambda self: self._whole.cross[0].copy())
    feature_names = property(lambda self: self.features.labels)
    folds = property(lambda self: len(self.counts) if len(self.counts) > 1 else None)

    def __add__(self, other: "Moments") -> Self:
        if not isinstance(other, Moments):
            return NotImplemented
        ours, theirs = self.features, other.features
        for what, mine, its in (
            ("numbers of columns", ours.columns, theirs.columns),
            ("column names or orders", ours.names or theirs.names, theirs.names or ours.names),
            (
                "factor levels",
                ours.labels if ours.factors else None,
                theirs.labels if theirs.factors else None,
            ),
            ("numbers of targets", self._targets, other._targets),
            ("numbers of folds", self.folds, other.folds),
            ("random_state values", self.folds and self.seed, other.folds and other.seed),
        ):
            if mine != its:
                raise ValueError(f"Moments with different {what} can't be added: {mine} and {its}")
        with use_threads():
            stack = merge([self._stack, other._stack])
        return type(self)(self.counts + other.counts, *stack, ours if ours.names else theirs, self.seed)

    def __radd__(self, other: Any) -> Self:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # where `sum` starts

    def to_frame(self) -> "pd.DataFrame":
        """Give the mean and standard deviation (ddof=0) of each column of ``[X y]``."""
        targets = ["y"] if self._targets == 1 else [f"y{j}" for j in range(self._targets)]
        spread = np.sqrt(self.cross.diagonal() / self.weight)
        return table({"mean": self.mean, "std": spread}, [*self.feature_names, *targets])

    def __repr__(self) -> str:
        facts = [f"{self.n:,} rows", f"{self.features.count} features"]
        facts += [f"{self._targets} targets"] * (self._targets > 1) + [f"{self.folds} folds"] * bool(
            self.folds
        )
        return f"Moments({', '.join(facts)})"

    @property
    def _targets(self) -> int:
        return self.origins.shape[1] - self.features.count

    @property
    def _stack(self) -> Stack:
        return writable(self.weights, self.origins, self.offsets, self.crosses)

    @property
    def _whole(self) -> Stack:
        return pool(self._stack, np.ones((1, self.folds))) if self.folds else self._stack


class _StoredBatch(MomentBatch):
    """The one task that ``Moments`` describe, with their folds, in the columns that a method wants."""

    def __init__(self, moments: Moments, coding: Coding) -> None:
        parts = coded_batch(moments.counts, moments._stack, moments.features, coding)
        whole = pool(parts.moments, np.ones((1, parts.tasks))) if moments.folds else parts.moments
        super().__init__(whole, np.array([moments.n]), parts.features)
        self.folds, self.seed = parts if moments.folds else None, moments.seed

    def stored_folds(self, k: int, seed: int) -> Batch:
        folds = super().stored_folds(k, seed)
        if seed != self.seed:
            raise ValueError(
                f"the moments' folds were dealt with random_state={self.seed}: cross-validate with the same"
            )
        return require_filled(folds)


def _check_folds(folds: int | None) -> int:
    return 1 if folds is None else check_count("folds", folds, 2)


def _is_tall(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 2 and X.size > 2**18 and X.shape[1] <= 256


def check_input(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    response: Response = "number",
    coding: Coding = UNPENALISED,
    groups: Any = None,
    by_moments: bool = False,
) -> Batch:
    """Turn whatever a caller passes as training data into a batch of one task.

    ``by_moments`` says that the method starts from the moments of tall data. A NaN shows in those, which
    saves a pass over X.
    """
    if by_moments and sample_weight is None and _is_tall(X):
        raw, features = read_matrix(X, coding)
        batch = RowBatch(check_response(raw, features, y, None, response, groups))
        if not is_finite(batch.moments):
            require_finite("X", raw, features)
        return batch
    if not isinstance(X, Moments) and not is_lazy(X):
        return RowBatch(check_data(X, y, sample_weight, response, coding, groups))
    if groups is not None:
        raise ValueError("groups needs the rows in memory: Moments and Dask inputs deal single rows to folds")
    if not isinstance(X, Moments):
        return ClusterBatch(X, y, sample_weight, response, coding)
    if y is not None or sample_weight is not None:
        raise ValueError("Moments already hold y and the weights: leave out y and sample_weight")
    if response == "classes":
        raise ValueError("a classifier needs the rows, and Moments don't hold them: pass X and y")
    if response == "number" and X._targets > 1:
        raise ValueError(f"y must have one value a row, but these Moments hold {X._targets} targets")
    return _StoredBatch(X, coding)
