"""``stability``: how often a procedure selects each feature, over random subsamples of the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fastreg.design.batch import Batch, RowBatch
from fastreg.design.features import Features
from fastreg.design.limits import Floats, Indices, check_count, check_number, check_seed, reserve
from fastreg.design.rows import RowSets
from fastreg.display import Result, table
from fastreg.fits import Fits
from fastreg.kernels.runtime.threads import use_threads
from fastreg.progress import Progress
from fastreg.selection.grid import Candidates
from fastreg.selection.procedures import fit_procedure
from fastreg.selection.protocol import PathMethod, Values
from fastreg.selection.refits import Rows, Table, run_refits
from fastreg.selection.supports import Mask, column_labels, fitted_support, supports, used_columns

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_BLOCK = 20  # subsamples in one solver call; their counts must fit a byte


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Result):
    """The result of :func:`stability`. A factor is one feature.

    Attributes
    ----------
    frequency : ndarray of shape (columns,)
        The share of subsamples on which the model selects each column of X.
    feature_names : list of str
    forced : ndarray of shape (columns,)
        The columns that ``include`` or a penalty factor of 0 keeps in every model.
    mean_size : float
        The mean number of other columns selected on a subsample.
    n_eligible : int
        The number of columns that are neither forced nor excluded.
    params : list of dict
        The grid points of the path. Empty where there is no path.
    path_frequency : ndarray of shape (points, columns), or None
        The frequencies at each grid point.
    path_sizes : ndarray of shape (points,), or None
        The mean number of unforced columns selected at each grid point or any simpler one.
    """

    method: str
    frequency: Floats
    feature_names: list[str]
    forced: Mask
    mean_size: float
    n_eligible: int
    n_repeats: int
    fraction: float
    params: list[dict[str, Any]]
    path_frequency: Floats | None
    path_sizes: Floats | None

    def stable(self, threshold: float = 0.6) -> list[str]:
        """Name the features with a frequency of at least ``threshold``, the most frequent first."""
        count = np.count_nonzero(self.frequency >= check_number("threshold", threshold, 0, 1))
        return [self.feature_names[j] for j in np.argsort(-self.frequency, kind="stable")[:count]]

    def bound(self, threshold: float = 0.6) -> float:
        """Bound the expected number of noise features among ``stable(threshold)``, forced ones aside.

        This is Meinshausen and Bühlmann's ``q**2 / ((2 * threshold - 1) * p)``, with ``mean_size`` for q and
        ``n_eligible`` for p. It needs half samples and a threshold above 0.5, which are checked. It also
        assumes that noise features are all equally likely to be selected, and that the model does no worse
        than guessing.
        """
        if self.fraction != 0.5:
            raise ValueError(f"the bound holds for fraction=0.5 alone, and this run used {self.fraction}")
        if check_number("threshold", threshold, 0, 1) <= 0.5:
            raise ValueError(f"the bound needs a threshold above 0.5, got {threshold}")
        return self.mean_size**2 / ((2 * threshold - 1) * max(self.n_eligible, 1))

    def up_to(self, size: float) -> Self:
        """Select along the path instead, as far as a subsample picks ``size`` features on average.

        Each ``frequency`` of the result is the feature's highest on that stretch of the path.
        """
        if self.path_frequency is None or self.path_sizes is None:
            raise ValueError(f"{self.method} gave no path: pass grid=")
        kept = np.flatnonzero(self.path_sizes <= check_number("size", size))
        if not len(kept):
            raise ValueError(f"size must be at least {self.path_sizes.min():g}, where the path starts")
        path, sizes = self.path_frequency[kept], self.path_sizes[kept]
        return replace(
            self,
            frequency=path.max(axis=0),
            mean_size=float(sizes.max()),
            params=[self.params[point] for point in kept],
            path_frequency=path,
            path_sizes=sizes,
        )

    def to_frame(self) -> "pd.DataFrame":
        """Give a row for each feature, the most frequent first."""
        columns = {"frequency": self.frequency} | ({"forced": self.forced} if self.forced.any() else {})
        return table(columns, self.feature_names).sort_values("frequency", ascending=False, kind="stable")

    def plot(self, ax: "Axes | None" = None, *, threshold: float = 0.6, path: bool = False) -> "Axes":
        """Draw the highest frequencies or, with ``path``, all of them along the path. Return the axes."""
        from fastreg.plot.stability import draw_frequencies, draw_frequency_paths

        names = [f"{name} (forced)" if own else name for name, own in zip(self.feature_names, self.forced)]
        if not path:
            return draw_frequencies(self.frequency, names, threshold, ax)
        if self.path_frequency is None:
            raise ValueError(f"{self.method} gave no path: pass grid=")
        return draw_frequency_paths(self.params, self.path_frequency, self.frequency, names, threshold, ax)

    def __repr__(self) -> str:
        stable = f"{len(self.stable())} of {len(self.frequency)} features in at least 60%"
        return f"Stability({self.method}: {stable} of {self.n_repeats} subsamples)"


def stability(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    n_repeats: int = 100,
    fraction: float = 0.5,
    grid: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Stability:
    """Count how often a model selects each feature when it is fitted, and tuned, on random subsamples.

    Parameters
    ----------
    model : estimator
        fastreg's own are solved in batches. Any other linear model, selector or pipeline is refitted.
    X : array, sparse matrix or frame of shape (n, p)
    y : array of shape (n,)
    n_repeats : int
        The number of subsamples. Halves come in complementary pairs.
    fraction : float
        The share of the rows in a subsample: of each class for a classifier, or of the groups, if any.
    grid : dict, optional
        The path to follow as well, as in :func:`tune`. By default it is the model's grid for all the
        rows, and ``{}`` leaves it out.
    sample_weight, groups : array of shape (n,), optional
        A group is drawn whole, and stays whole in the model's own folds.
    random_state : int, Generator or None
    n_jobs : int, optional
        Threads, by default the model's. Plain refits go through joblib, by default one at a time.

    Returns
    -------
    Stability

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_diabetes
    >>> found = fr.stability(fr.LassoCV(), *load_diabetes(return_X_y=True, as_frame=True))
    >>> found.frequency.shape, found.path_frequency.shape
    ((10,), (100, 10))
    >>> sorted(found.up_to(3).stable(0.9))
    ['bmi', 's5']
    """
    n_repeats, seed = check_count("n_repeats", n_repeats), check_seed(random_state)
    fraction = check_number("fraction", fraction, 0, 1, strict=True)
    if isinstance(model, PathMethod):
        with use_threads(model.n_jobs if n_jobs is None else n_jobs):
            batch = model._read(X, y, sample_weight, groups)
            draws = islice(subsamples(batch, fraction, seed), n_repeats)
            tally = _Tally(model, grid, batch)
            with Progress(n_repeats, "subsamples") as progress:
                while block := list(islice(draws, _BLOCK)):
                    tally.add(RowBatch(batch.require_rows("stability"), RowSets.join(block)))
                    progress.advance(len(block))
        counts, labels, forced = tally.counts, batch.features.column_labels, tally.forced
        eligible, path = _eligible(model, batch.features, forced), tally.path(n_repeats)
    elif not (grid is None or _empty(grid)):
        raise ValueError(f"grid needs one of fastreg's estimators, got {type(model).__name__}")
    else:
        data, labels = Table.read(model, X, y, sample_weight, groups), column_labels(X)
        draws = islice(subsamples(data.batch, fraction, seed), n_repeats)
        counts = np.sum(run_refits(_refit_support, ((model, data, own, labels) for own in draws), n_jobs), 0)
        forced, eligible, path = np.zeros(len(labels), bool), len(labels), ([], None, None)
    frequency = counts / n_repeats
    size = float(frequency[~forced].sum())
    return Stability(
        type(model).__name__, frequency, labels, forced, size, eligible, n_repeats, fraction, *path
    )


def subsamples(batch: Batch, fraction: float, seed: int) -> Iterator[Rows]:
    """Yield endless subsamples, in pairs: the two ends of a shuffle of the rows, groups or each class."""
    data, (rows, weights) = batch.require_rows("stability"), batch.rows(0)
    units = (
        np.arange(len(rows)) if data.groups is None else np.unique(data.groups[rows], return_inverse=True)[1]
    )
    strata = [np.arange(units.max() + 1)]
    if data.classes is not None and data.groups is None:
        strata = [np.flatnonzero(data.y[rows, 0] == label) for label in np.unique(data.y[rows, 0])]
    sizes = [max(int(fraction * len(stratum) + 1e-9), len(strata) > 1) for stratum in strata]
    if not all(sizes):
        what = "rows" if data.groups is None else "groups"
        raise ValueError(f"fraction={fraction} of {len(strata[0])} {what} leaves a subsample empty")
    rng = np.random.default_rng(seed)
    while True:
        drawn = np.zeros((2, units.max() + 1), bool)
        for stratum, size in zip(strata, sizes):
            order = rng.permutation(stratum)
            drawn[0, order[:size]] = drawn[1, order[-size:]] = True
        for own in drawn:
            kept = np.flatnonzero(own[units])
            yield rows[kept], weights[kept]


class _Tally:
    """Counts the selections of a model, and those along one grid that all subsamples share."""

    def __init__(self, model: Any, grid: Any, batch: Batch) -> None:
        self.model, self.features, self.forced = model, batch.features, _forced(model, batch.features)
        template = model._template() if hasattr(model, "_template") else model
        if grid is None:
            grid = model._default_grid() if template is model else model._grid()
        self.candidates = None if _empty(grid) else Candidates(template, grid, batch)
        self.joint = _joint_values(model, self.candidates) if template is model else None
        points, columns = len(self.candidates or ()), len(self.forced)
        reserve(2 * points * columns, "the frequencies along the path")
        self.counts, self.path_counts = np.zeros(columns), np.zeros((points, columns))
        self.sizes = np.zeros(points)
        self.order: Indices | None = None  # the grid points, the simplest first

    def add(self, samples: Batch) -> None:
        if self.joint:
            values = {name: np.tile(own, (samples.tasks, 1)) for name, own in self.joint.items()}
            fits = self.model._solve(samples, values)
            own = fits.take(np.array([len(self.sizes)]))
        else:
            own = fit_procedure(self.model, samples)[0]
        if (used := supports(own, self.features)) is None:
            raise TypeError(
                f"{type(self.model).__name__} uses every column, so stability has no selection to count: "
                "expand the columns into terms, and pass those with Lasso or BestSubset"
            )
        self.counts += used.sum(axis=0)
        if self.candidates is not None:
            self._add_path(fits if self.joint else self.candidates.solve(samples))

    def _add_path(self, fits: Fits) -> None:
        points = len(self.sizes)
        if self.order is None:
            complexity = -fits.details["alpha"] if "alpha" in fits.details else fits.df
            self.order = np.argsort(complexity[:, :points].mean(axis=0), kind="stable")
        columns, used = used_columns(fits, self.features)
        self.path_counts[:, columns] += used[:, :points].sum(axis=0, dtype=np.uint8)
        reached = np.tile(self.forced[columns], (len(used), 1))
        forced = np.count_nonzero(reached)
        for point in self.order.tolist():
            reached |= used[:, point]
            self.sizes[point] += np.count_nonzero(reached) - forced

    def path(self, n_repeats: int) -> tuple[list[dict[str, Any]], Floats | None, Floats | None]:
        """Give the grid points, and the frequencies and mean sizes there."""
        if self.candidates is None:
            return [], None, None
        return self.candidates.params(), self.path_counts / n_repeats, self.sizes / n_repeats


def _joint_values(model: Any, candidates: Candidates | None) -> Values | None:
    """Give a path's values and then the model's own, where one solve can serve both."""
    if candidates is None or len(candidates.names) > 1 or not candidates.blocks[0].values:
        return None
    [(name, values)] = candidates.blocks[0].values.items()
    return {name: np.append(values, getattr(model, name))} if isinstance(getattr(model, name), Real) else None


def _empty(grid: Any) -> bool:
    return isinstance(grid, Mapping) and not grid


def _eligible(model: PathMethod, features: Features, forced: Mask) -> int:
    eligible = ~forced
    eligible[features.groups[features.indices("exclude", getattr(model, "exclude", None))]] = False
    return int(eligible.sum())


def _forced(model: PathMethod, features: Features) -> Mask:
    coding, forced = model._coding(), np.zeros(features.columns, bool)
    include = getattr(model, "include", coding.include)
    forced[features.groups[features.penalty_factors(coding.penalty_factor, include) == 0]] = True
    return forced


def _refit_support(model: Any, table: Table, rows: Rows, labels: list[str]) -> Mask:
    support = fitted_support(table.fit(model, rows), labels)
    if support is None:
        raise TypeError(
            f"stability can't tell which columns of X {type(model).__name__} selects: it needs coef_ or "
            "get_support(), after steps that only scale or drop columns"
        )
    return support
