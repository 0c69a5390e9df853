"""Best-subset and stepwise regression."""

from typing import Any

import numpy as np

from fastreg.design.features import Coding
from fastreg.design.limits import check_flag
from fastreg.design.moments import check_input
from fastreg.kernels.runtime.threads import use_threads
from fastreg.path import Path
from fastreg.solvers.subset.options import Layout, SubsetOptions
from fastreg.solvers.subset.path import SubsetPath
from fastreg.solvers.subset.solve import solve_sizes


def subset_path(
    X: Any,
    y: Any = None,
    max_size: int | None = None,
    method: str = "auto",
    *,
    include: Any = None,
    exclude: Any = None,
    column_groups: Any = None,
    n_best: int = 1,
    time_limit: float | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> SubsetPath:
    """Find the subset of columns with the least residual sum of squares, for each size.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, p), or Moments
    y : array of shape (n,), left out with Moments
    max_size : int, optional
        The largest size. A size counts forced columns too, and a group as one. The default is every size
        that the rows can fit. On wide data, where ``p * min(n, p)`` is over 2^19, it is 100 more than
        ``include`` unless the search is backward.
    method : {"auto", "exhaustive", "forward", "backward", "swap"}
        ``"exhaustive"`` proves every size by branch and bound. ``"forward"`` and ``"backward"`` add or
        remove the column that is best for the RSS. ``"swap"`` goes forward, and exchanges columns until no
        exchange helps. ``"auto"`` swaps, and then proves as many sizes as a fixed amount of work allows.
    include, exclude : names or indices, optional
        Columns that are in every model, or in none. Naming a column names its whole group.
    column_groups : lists of names or indices, optional
        Columns that enter and leave together, such as ``[["x", "x2"], [4, 5]]``. So do a factor's dummies.
    n_best : int
        The number of subsets of each size to keep. See :meth:`SubsetPath.ranked`.
    time_limit : float, optional
        Seconds to go on proving for, with ``"auto"`` too. At the limit the path holds the best subsets so
        far, which are no worse than forward selection's, and lower bounds.
    fit_intercept : bool
    standardize : bool
        Accepted as on other paths. Subsets and their fits don't depend on the columns' scales.
    sample_weight : array of shape (n,), optional
    n_jobs : int, optional
        Threads. The subsets are the same for any number.

    Returns
    -------
    SubsetPath
        ``coefs`` has shape (sizes, p), and ``optimal`` says which sizes are proven.

    Examples
    --------
    >>> import numpy as np, fastreg as fr
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 12))
    >>> path = fr.subset_path(X, X[:, 3] - 2 * X[:, 7] + rng.normal(size=100))
    >>> path
    SubsetPath(auto, sizes 0-12, 12 features, all proven best)
    >>> path.at(size=2).support
    array([3, 7])
    """
    options = SubsetOptions(method, fit_intercept, include, exclude, column_groups, n_best, time_limit)
    check_flag("standardize", standardize)
    with use_threads(n_jobs):
        batch = check_input(X, y, sample_weight, coding=Coding(include=include))
        layout = Layout.from_options(batch.features, options)
        sizes = np.arange(layout.first, layout.last_size(max_size, batch, options) + 1)
        fits, runners_up = solve_sizes(batch, layout, sizes, options), None
        if n_best > 1:
            others = np.flatnonzero(
                (fits.details["rss"][0] < np.inf) & (np.arange(fits.df.size) % n_best > 0)
            )
            fits.details["optimal"][0, others] = False
            runners_up = Path.from_fits("runners-up", fits.take(others), batch, fit_intercept)
            fits = fits.take(np.arange(len(sizes)) * n_best)
        return SubsetPath.from_fits(
            method, fits, batch, fit_intercept,
            subsets=fits.details["subset"][0], lower_bounds=fits.details["bound"][0], runners_up=runners_up,
        )  # fmt: skip
