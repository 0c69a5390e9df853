"""``logistic_path``."""

from typing import Any

import numpy as np

from fastreg.design.features import Coding
from fastreg.design.limits import check_count, check_number, check_numbers
from fastreg.design.moments import check_input
from fastreg.kernels.runtime.threads import use_threads
from fastreg.path import Path
from fastreg.solvers.logistic.cluster import logistic_problem
from fastreg.solvers.logistic.design import LogisticOptions


def logistic_path(
    X: Any,
    y: Any,
    *,
    alphas: Any = 100,
    l1_ratio: float = 1.0,
    eps: float | None = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    sample_weight: Any = None,
    class_weight: Any = None,
    penalty_factor: Any = None,
    include: Any = None,
    tol: float = 1e-8,
    max_iter: int | None = None,
    n_jobs: int | None = None,
) -> Path:
    """Fit logistic regression, two-class or multinomial, along a path of penalties.

    Each model minimises ``mean log loss + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 / 2)``.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n, p)
    y : array of shape (n,)
        Labels of any one type. With two classes the scores favour the one that sorts last. With more,
        there is a score for each, in sorted order.
    alphas : int or array
        The penalties, or how many to space geometrically downwards from the one at which the first column
        enters. The path holds them in descending order.
    l1_ratio : float in [0, 1]
    eps : float in (0, 1), optional
        The last automatic penalty over the first. By default 1e-4, or 1e-2 with more columns than rows.
        Without an l1 term the default range follows the scales of the columns.
    fit_intercept : bool
        The intercept is never penalised.
    standardize : bool
        Penalise the coefficients of columns scaled to unit variance. They come back in X's own units.
    sample_weight : array of shape (n,), optional
        An integer weight equals repeating the row.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    penalty_factor : array of shape (p,), or mapping from column to factor, optional
        Multiplies each column's penalty. 0 leaves a column unpenalised.
    include : column name or index, or a list of them, optional
        Columns that are always in the model and never shrunk.
    tol : float
        The largest entry allowed in the gradient (the least subgradient, with l1) over standardised columns.
    max_iter : int, optional
        The most steps at one penalty, by default 10,000. Stopping short of ``tol`` gives a warning.
    n_jobs : int, optional
        Threads. The default is every core that the process may use.

    Returns
    -------
    Path
        ``coefs`` has shape (models, p), or (models, classes, p). ``gaps`` holds the gradient that each model
        reached, ``df`` its non-zero coefficients, and ``predict`` gives scores.

    Examples
    --------
    >>> import fastreg as fr
    >>> from sklearn.datasets import load_breast_cancer
    >>> path = fr.logistic_path(*load_breast_cancer(return_X_y=True), standardize=True)
    >>> path.coefs.shape, bool(path.gaps.max() < 1e-8)
    ((100, 30), True)
    >>> path.at(alpha=0.1).support
    array([ 7, 20, 21, 27])
    """
    with use_threads(n_jobs):
        automatic = isinstance(alphas, int | np.integer)
        given = None if automatic else np.sort(check_numbers("alphas", alphas).ravel())[None, ::-1]
        coding = Coding(given is None or bool(given.all()), penalty_factor, include)
        batch = check_input(X, y, sample_weight, "classes", coding)
        options = LogisticOptions.check(
            batch.features, penalty_factor, include, l1_ratio=l1_ratio, fit_intercept=fit_intercept,
            standardize=standardize, class_weight=class_weight, tol=tol, max_iter=max_iter,
        )  # fmt: skip
        eps = None if eps is None else check_number("eps", eps, 0, 1, strict=True)
        problem = logistic_problem(batch, options)
        grid = problem.automatic_alphas(check_count("alphas", alphas), eps) if given is None else given
        return Path.from_fits("logistic", problem.solve(grid), batch, fit_intercept, problem.solve)
