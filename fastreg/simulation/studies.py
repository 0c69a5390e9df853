"""``bias_variance``, ``learning_curve`` and ``compare``."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastreg.design.limits import check_choice, check_count, check_seed
from fastreg.kernels.runtime.threads import use_threads
from fastreg.progress import Progress
from fastreg.scenarios.base import Scenario
from fastreg.scenarios.own import as_scenario
from fastreg.scenarios.tabular import Bootstrap
from fastreg.selection.protocol import PathMethod
from fastreg.simulation.engine import Plan, Study
from fastreg.simulation.fast import Paths
from fastreg.simulation.methods import Method
from fastreg.simulation.plain import Refits
from fastreg.simulation.results import BiasVariance, Comparison, LearningCurve, Pointwise
from fastreg.simulation.scheduling import check_executor
from fastreg.simulation.tally import Terms


def bias_variance(
    model: Any,
    scenario: Any,
    grid: Any = None,
    *,
    n_repeats: int = 1000,
    random_state: Any = 0,
    draw: str = "auto",
    n_jobs: int | None = None,
    executor: Any = None,
) -> BiasVariance:
    """Split a model's test error into bias, variance and noise, by fitting it to many training sets.

    Parameters
    ----------
    model : estimator
        fastreg's own are solved for a block of replicates at a time, and one that tunes itself does so in
        each replicate. Any other scikit-learn estimator or pipeline is cloned and refitted. Classifiers get
        Domingos's decomposition of the 0-1 loss.
    scenario : one of ``fr.scenarios``, or a :class:`~fastreg.scenarios.Generator`
    grid : dict from parameter name to list of values, optional
        Several parameters combine as in ``itertools.product``. fastreg's estimators also take a count of
        automatic values, ``{"alpha": 50}``, which the first replicate sets. By default the model is
        studied as it is.
    n_repeats : int
        The number of training sets.
    random_state : int, Generator or None
    draw : "auto" or "rows"
        "auto" draws the moments of a Gaussian linear scenario directly where the model can work from them,
        at a cost that doesn't grow with n. "rows" always uses the rows that ``scenario.sample`` gives.
    n_jobs : int, optional
        Threads, by default the model's. Plain refits run one at a time, unless there is an executor.
    executor : Dask Client or concurrent.futures executor, optional
        Runs the blocks of replicates, each on one thread. The result is the same as without it.

    Returns
    -------
    BiasVariance

    Examples
    --------
    >>> import fastreg as fr
    >>> s = fr.scenarios.Curve(lambda x: 4 * x**2, n=30, noise_sd=0.3, low=-1.0, high=1.0)
    >>> bv = fr.bias_variance(fr.PolynomialRegression(), s, grid={"degree": [1, 2, 5]})
    >>> bv.best_params
    {'degree': 2}
    >>> bv.bias2.round(1) + 0
    array([1.4, 0. , 0. ])
    """
    with use_threads(_n_jobs(n_jobs, [model])) as threads:
        plan, scenario = _plan(n_repeats, random_state, draw, threads, executor), as_scenario(scenario)
        method = _method(model, grid, scenario)
        with Progress(plan.n_repeats, "replicates") as progress:
            study = Study([method], scenario.n, plan, examples=True)
            [judge], [tally] = study.judges, study.run(plan, progress)
        terms, fields = judge.by_point(tally)
        pointwise = Pointwise(terms, method.scenario._points(judge.test, judge.shown), **fields)
        return BiasVariance(judge.terms(tally), tally.errors.T, method.params, pointwise)


def learning_curve(
    model: Any,
    scenario: Any,
    sizes: Iterable[int],
    *,
    n_repeats: int = 1000,
    random_state: Any = 0,
    draw: str = "auto",
    n_jobs: int | None = None,
    executor: Any = None,
) -> LearningCurve:
    """Follow a model's training error, test error, bias and variance as the training set grows.

    Parameters
    ----------
    sizes : list of int
        The numbers of rows, which take the place of the scenario's own. They may run through n = p.
    model, scenario, n_repeats, random_state, draw, n_jobs, executor
        As in :func:`bias_variance`.

    Returns
    -------
    LearningCurve

    Examples
    --------
    >>> import fastreg as fr
    >>> s = fr.scenarios.Linear([1.0] * 10, n=100)
    >>> curve = fr.learning_curve(fr.LinearRegression(), s, sizes=[11, 100, 10**9])
    >>> curve.dominated
    array([ True, False, False])
    >>> curve.test_error[1:].round(1)
    array([1.1, 1. ])
    """
    with use_threads(_n_jobs(n_jobs, [model])) as threads:
        plan, scenario = _plan(n_repeats, random_state, draw, threads, executor), as_scenario(scenario)
        method = _method(model, None, scenario)
        if isinstance(sizes, str) or not isinstance(sizes, Iterable):
            raise TypeError(f"sizes must be a list of numbers of rows, got {sizes!r}")
        counts = [check_count("each of sizes", n) for n in sizes]
        if not counts:
            raise ValueError("sizes is empty")
        rows, errors = [], []
        with Progress(plan.n_repeats * len(counts), "replicates") as progress:
            # Every size is tried on one replicate before any is run, so that a fault shows at once.
            for study in [Study([method], n, plan) for n in counts]:
                [judge], [tally] = study.judges, study.run(plan, progress)
                rows.append(judge.terms(tally))
                errors.append(tally.errors.T)
        return LearningCurve(_joined(rows), np.hstack(errors), np.array(counts))


def compare(
    methods: Mapping[Any, Any],
    scenario: Any,
    *,
    grids: Mapping[Any, Any] | None = None,
    n_repeats: int = 1000,
    random_state: Any = 0,
    draw: str = "auto",
    n_jobs: int | None = None,
    executor: Any = None,
) -> Comparison:
    """Fit several methods to the same training sets, and pair their test errors.

    Parameters
    ----------
    methods : dict from name to estimator
        All regressors, or all classifiers.
    grids : dict from name to grid, optional
        In each replicate, a method named here is fitted at every point of its grid and keeps the one with
        the least error on an independent validation set of n rows.
    scenario, n_repeats, random_state, draw, n_jobs, executor
        As in :func:`bias_variance`. Moments are drawn only if every method can work from them.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import fastreg as fr
    >>> s = fr.scenarios.Linear([2.0, 1.0] + [0.0] * 18, n=60, rho=0.35)
    >>> result = fr.compare({"least squares": fr.LinearRegression(), "lasso": fr.LassoCV()}, s, n_repeats=100)
    >>> result.best, result.true_positives
    ('lasso', array([2., 2.]))
    """
    if not isinstance(methods, Mapping) or not methods:
        raise TypeError(f"methods must map names to estimators, got {methods!r}")
    grids = {} if grids is None else grids
    if not isinstance(grids, Mapping) or any(name not in methods for name in grids):
        raise ValueError(f"grids must map names of methods, {list(methods)}, to grids, got {grids!r}")
    if grids and isinstance(scenario, Bootstrap):
        raise ValueError("a bootstrap has no independent validation set for grids: use a self-tuning model")
    with use_threads(_n_jobs(n_jobs, methods.values())) as threads:
        plan, scenario = _plan(n_repeats, random_state, draw, threads, executor), as_scenario(scenario)
        entrants = [
            _method(model, grids.get(name), scenario, name in grids, supports=True)
            for name, model in methods.items()
        ]
        if len({method.scenario._classes is None for method in entrants}) > 1:
            raise TypeError("methods must be all regressors or all classifiers")
        with Progress(plan.n_repeats, "replicates") as progress:
            study = Study(entrants, scenario.n, plan)
            tallies = study.run(plan, progress)
        terms = _joined([judge.terms(tally) for judge, tally in zip(study.judges, tallies)])
    errors = np.hstack([tally.errors.T for tally in tallies])
    spread = np.array([(column[:, None] - errors).std(axis=0, ddof=1) for column in errors.T])
    difference = terms["test_error"][:, None] - terms["test_error"]
    return Comparison(terms, errors, list(methods), difference, spread / np.sqrt(plan.n_repeats))


def _method(
    model: Any, grid: Any, scenario: Scenario, validated: bool = False, supports: bool = False
) -> Method:
    """Take the fast route for fastreg's own estimators, unless a subclass fits or predicts in its own way."""
    if isinstance(model, type) or not all(hasattr(model, name) for name in ("fit", "predict", "get_params")):
        raise TypeError(f"model must be an estimator instance, such as fr.Ridge(), got {model!r}")
    own = isinstance(model, PathMethod) and all(
        getattr(model, name).__module__.startswith("fastreg.") for name in ("fit", "predict")
    )
    route = Paths if own else Refits
    return route(model, {} if grid is None else grid, scenario, validated, supports)


def _plan(n_repeats: Any, random_state: Any, draw: Any, threads: int, executor: Any) -> Plan:
    check_choice("draw", draw, ("auto", "rows"))
    repeats, seed = check_count("n_repeats", n_repeats, 2), check_seed(random_state)
    return Plan(repeats, seed, draw == "auto", threads, check_executor(executor))


def _n_jobs(n_jobs: int | None, models: Iterable[Any]) -> int | None:
    """Give the caller's ``n_jobs``, or else the first that a model sets."""
    given = [n_jobs, *(getattr(model, "n_jobs", None) for model in models)]
    return next((count for count in given if count is not None), None)


def _joined(rows: Sequence[Terms]) -> Terms:
    """Join the terms of several single settings, with NaN where one lacks a term."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: np.concatenate([row.get(name, [np.nan]) for row in rows]) for name in names}
