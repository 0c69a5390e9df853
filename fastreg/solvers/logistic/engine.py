"""Set up and drive the Newton kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.batch import as_matrix
from fastreg.design.limits import Floats, reserve
from fastreg.design.products import as_columns
from fastreg.kernels.active_set import SCRATCH_ROWS
from fastreg.kernels.columns import Matrix
from fastreg.kernels.compressed import Columns
from fastreg.kernels.newton import CURVE, EVALUATE, MARKS, REQUEST, TASK, VALUES, Settings
from fastreg.kernels.newton_tasks import VECTORS, Arena, Tasks, run
from fastreg.kernels.quasi_newton import MEMORY, SIZE
from fastreg.kernels.runtime.threads import thread_count
from fastreg.progress import Progress
from fastreg.solvers.logistic.design import Design

HESSIAN_LIMIT = 3000  # variables; more than these make do with a diagonal model
_BUDGET = 1e9  # multiplications between returns to Python
_LANE_SIZE = 2**17  # entries of X that repay a lane
_NO_ROWS = Columns(np.empty(0), np.empty(0, np.uint32), np.empty(0, np.int64), 0)


class Problem(NamedTuple):
    """The kernel's first arguments."""

    settings: Settings
    X: Matrix
    by_rows: Columns  # a sparse X again, as CSR, where its passes are to be made in lanes
    tasks: Tasks


def pose(
    design: Design, settings: Settings, alphas: Floats, starts: Floats, entries: int = 0, trail: bool = False
) -> Problem:
    """Make the kernel's problem, with room for its results. See ``Tasks`` for the arguments."""
    (tasks, models, _), X, outputs = alphas.shape, as_matrix(design.X, len(design.y)), starts.shape[1]
    reserve(models * (starts.size + tasks * entries), "holding every model's coefficients")
    inputs = design.y, design.weights, design.least, design.centres, design.inverses, design.l1, design.l2
    arrays: Any = [
        *map(np.ascontiguousarray, (*inputs, alphas, starts)),
        np.zeros((tasks, models, outputs, X.p + 1)),
        np.zeros((tasks, models, 4)),
        np.full((tasks, models, entries), np.nan),
        np.empty((tasks, models * outputs * trail, X.n)),
    ]
    long = tasks == 1 and not settings.lasso and len(X.rows) > max(_LANE_SIZE, 8 * X.p * outputs)
    return Problem(settings, X, as_columns(design.X.tocsr().T) if long else _NO_ROWS, Tasks(*arrays))


def allocate(problem: Problem, workers: int, lanes: int) -> Arena:
    """Make the work arrays. Much of their room is for large working sets, and stays untouched."""
    settings, X, outputs = problem.settings, problem.X, problem.tasks.starts.shape[1]
    variables, sparse = outputs * (X.p + 1), len(X.starts) > 0
    capacity = variables
    if variables > HESSIAN_LIMIT and not settings.plain:
        capacity = HESSIAN_LIMIT if settings.lasso else 0
    if settings.lasso and not settings.plain and not problem.tasks.alphas[..., 1].any():
        capacity = min(capacity, 3 * X.n * outputs + 64)
    panel = X.n * X.p * (settings.lasso and not settings.plain and not sparse)
    entries = outputs * (len(X.rows) + X.n) * (sparse and capacity > 0)
    floats = {
        "values": (VALUES,),
        "vectors": (VECTORS, variables),
        "products": (2, MEMORY),
        "tables": (5, outputs, X.p + 1),
        "rows": (2 * outputs + 3, X.n),
        "panel": (panel,),
        "squares": (2, capacity, capacity),
        "scratch": (SCRATCH_ROWS, capacity),
        "entry_values": (entries,),
        "losses": (lanes,),
        "sums": (lanes, outputs, X.p + 1),
        "curvatures": (lanes, capacity, capacity),
        "blocks": (lanes, capacity + 2, min(X.n, 200)),
    }
    reserve(workers * (panel + 2 * entries + (lanes + 2) * capacity**2 + 50 * variables), "Newton's method")
    integers = {
        "marks": (MARKS,),
        "indices": (6, variables),
        "ends": (X.n + 1,),
        "entries": (entries,),
    }
    arrays: dict[str, Any] = {name: np.zeros((workers, *shape)) for name, shape in floats.items()}
    arrays |= {name: np.zeros((workers, *shape), np.int64) for name, shape in integers.items()}
    arrays["marks"][:, TASK] = np.arange(workers)
    return Arena(**arrays)


def drive(problem: Problem, arena: Arena, go_on: Callable[[], None]) -> Tasks:
    """Call ``go_on`` until every task is solved."""
    (tasks, models, _), done = problem.tasks.alphas.shape, 0
    with Progress(tasks * models, "models") as progress:
        while arena.marks[:, TASK].min() < tasks:
            go_on()
            before, done = done, int(np.count_nonzero(problem.tasks.reports[..., 0]))
            progress.advance(done - before)
    return problem.tasks


def minimise(problem: Problem) -> Tasks:
    """Fill in the problem's results: many tasks a worker each, and one large task in lanes of rows."""
    tasks, lanes = len(problem.tasks.weights), _lanes(problem)
    arena = allocate(problem, min(thread_count(), tasks), lanes)
    if lanes == 1:
        return drive(problem, arena, lambda: run(*problem, arena, 0, _BUDGET, 1))
    size, outputs = min(arena.squares.shape[2], problem.X.n), problem.tasks.starts.shape[1]
    longest = problem.X.values.size * outputs * 8 + size * size * (problem.X.n + size) // 16  # has a Hessian
    turns = 2 * int(min(_BUDGET // longest + 1, 8))
    return drive(problem, arena, lambda: run(*problem, arena, lanes, 0.0, turns))


def derivatives(design: Design, settings: Settings, coefs: Floats) -> tuple[float, Floats, Floats]:
    """Make one pass for one task at ``coefs``, (outputs, p + 1).

    Give the loss, its gradient in those coefficients, and the lower triangle of its Hessian in the variables:
    the intercepts, and then output by output the standardised columns that carry something.
    """
    problem = pose(design, settings._replace(lasso=False, plain=True), np.zeros((1, 1, 2)), coefs[None])
    lanes = _lanes(problem)
    arena = allocate(problem, 1, lanes)
    run(*problem, arena, 0, 0.0, 1)
    for request in EVALUATE, CURVE:
        arena.marks[0, REQUEST] = request
        run(*problem, arena, lanes, 0.0, 1)
    size = arena.marks[0, SIZE]
    return arena.losses.sum(), arena.sums[0].sum(axis=0), arena.curvatures[0, :, :size, :size].sum(axis=0)


def _lanes(problem: Problem) -> int:
    """Count the lanes. Each holds a Hessian. They don't depend on the threads, so neither do the bits."""
    X, tasks, outputs = problem.X, *problem.tasks.starts.shape[:2]
    if len(X.starts):
        return 2 if len(problem.by_rows.rows) else 1
    width = min(X.p, X.n // 3) if problem.settings.lasso else X.p
    lanes = min(X.n * (width + 20) * outputs // _LANE_SIZE, X.n // 64)
    if tasks > 1 or lanes < 2:
        return 1
    return 8 if lanes >= 64 and X.n >= 32 * min(X.p * outputs, HESSIAN_LIMIT) else 2
