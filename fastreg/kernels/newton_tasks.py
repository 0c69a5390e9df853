"""Run the state machine of ``newton`` over many tasks, and make the passes that it asks for.

A worker makes its own passes for small tasks. For a large one they are made in lanes of rows.
"""

from math import inf
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastreg.kernels.active_set import ActiveSet
from fastreg.kernels.admission import (
    WIDTH,
    TaskColumns,
    WorkingSet,
    open_set,
)
from fastreg.kernels.columns import Matrix
from fastreg.kernels.compressed import Columns
from fastreg.kernels.linalg import fill
from fastreg.kernels.newton import (
    CURVE,
    EVALUATE,
    GAP,
    OPEN,
    REQUEST,
    TASK,
    WASTED,
    Settings,
    Task,
    advance,
    hessian_cost,
    open_model,
    pass_cost,
    try_step,
)
from fastreg.kernels.quasi_newton import (
    BUILT,
    MEMORY,
    NEWEST,
    SIZE,
    Iterate,
)
from fastreg.kernels.runtime.language import (
    Array,
    Cube,
    Mat,
    OutCube,
    OutIntMat,
    OutMat,
    Vec,
    inline_kernel,
    kernel,
    parallel_kernel,
    prange,
)
from fastreg.kernels.scores import (
    Sample,
    Transpose,
    Variables,
    curve_dense,
    curve_sparse,
    evaluate,
    evaluate_by_rows,
    freeze,
    transpose,
)

OutTables = Annotated[NDArray[np.float64], Array("float64", 4, True)]
OutIntCube = Annotated[NDArray[np.int64], Array("int64", 3, True)]

VECTORS = 18 + 2 * MEMORY
TRIAL = 4  # the table that holds the point to evaluate


class Tasks(NamedTuple):
    """The tasks, and room for their results. See ``TaskColumns`` for the arrays of shape (tasks, p)."""

    y: Mat  # (slabs, n)
    weights: Mat  # (tasks, n), each row summing to 1
    least: Vec  # a loss below this proves that the classes are separated
    centres: Mat
    inverses: Mat
    l1: Mat
    l2: Mat
    alphas: Cube  # (tasks, models, 2): the multiples of the two penalties
    starts: Cube  # (tasks, outputs, p + 1)
    coefs: OutTables  # (tasks, models, outputs, p + 1), zero to begin with
    reports: OutCube  # (tasks, models, 4): status, violation, steps and mean loss
    history: OutCube  # (tasks, models, entries): the objective after each step
    trail: OutCube  # (tasks, models * outputs, n): each solution's slopes, or no rows of them


class Arena(NamedTuple):
    """Work arrays, each with the workers along its first axis."""

    marks: OutIntMat
    values: OutMat
    vectors: OutCube  # (VECTORS, variables)
    indices: OutIntCube  # (6, variables)
    products: OutCube
    tables: OutTables  # (5, outputs, p + 1)
    rows: OutCube  # (2 * outputs + 3, n)
    panel: OutMat
    squares: OutTables  # (2, capacity, capacity): the Hessian and its factor
    scratch: OutCube
    ends: OutIntMat
    entries: OutIntMat
    entry_values: OutMat
    losses: OutMat  # (lanes,)
    sums: OutTables  # (lanes, outputs, p + 1)
    curvatures: OutTables  # (lanes, capacity, capacity)
    blocks: OutTables  # (lanes, capacity + 2, rows)


@inline_kernel
def make_pass(
    a: Arena,
    worker: int,
    lane: int,
    task: Task,
    ws: WorkingSet,
    sample: Sample,
    by_rows: Columns,
    intercepts: int,
) -> None:
    """Make one lane's share of the pass that is asked for."""
    marks, X, lanes = a.marks[worker], task.data.X, a.losses.shape[1]
    first, last, size, sparse = X.n * lane // lanes, X.n * (lane + 1) // lanes, marks[SIZE], len(X.starts) > 0
    if task.data.screened and not sparse:
        X = Matrix(ws.panel, 1, X.n, X.starts, X.rows, X.n, X.p)
    if marks[REQUEST] == EVALUATE and len(by_rows.rows):
        task.losses[lane] = evaluate_by_rows(by_rows, sample, task.table, first, last, task.sums[lane])
        return
    if marks[REQUEST] == EVALUATE:
        task.losses[lane] = evaluate(
            X, ws.columns, marks[WIDTH], sample, task.table, first, last, task.sums[lane]
        )
        return
    if sparse and lane:  # one lane makes a sparse Hessian, and the others' shares stay 0
        return
    if not marks[BUILT]:
        freeze(sample, first, X.n if sparse else last)
    if sparse:
        rows = Transpose(a.ends[worker], a.entries[worker], a.entry_values[worker])
        transpose(X, ws.columns, ws.of, intercepts, size, rows)
        curve_sparse(rows, sample, ws.of, intercepts, size, task.curvatures[lane])
    else:
        curve_dense(
            X, sample, ws.of, marks[BUILT], size, first, last, a.blocks[worker, lane], task.curvatures[lane]
        )


@kernel
def work_on_task(
    settings: Settings,
    X: Matrix,
    by_rows: Columns,
    tasks: Tasks,
    a: Arena,
    worker: int,
    lane: int,
    budget: float,
) -> float:
    """Make one lane of a pass or, with a lane of -1, advance. See ``run``. Return the budget left."""
    marks, vectors, indices, tables = a.marks[worker], a.vectors[worker], a.indices[worker], a.tables[worker]
    t, rows = marks[TASK], a.rows[worker]
    slab, outputs = t // (len(tasks.weights) // len(tasks.y)), tables.shape[1]
    own = Matrix(X.values[slab * X.n * X.row_step :], X.row_step, X.column_step, X.starts, X.rows, X.n, X.p)
    screened = settings.lasso and not settings.plain
    data = TaskColumns(own, tasks.centres[t], tasks.inverses[t], tasks.l1[t], tasks.l2[t], screened)
    of = Variables(indices[0], indices[1], vectors[0], vectors[1])
    ws = WorkingSet(of, indices[2], indices[3], a.panel[worker], tables[0], tables[1], tables[2], tables[3])
    sample = Sample(
        tasks.y[slab], tasks.weights[t], settings.loss, rows[:outputs], rows[outputs : 2 * outputs],
        rows[2 * outputs :],
    )  # fmt: skip
    task = Task(
        data, tasks.alphas[t], tasks.least[t], tasks.coefs[t], tasks.reports[t], tasks.history[t],
        tasks.trail[t],
        a.values[worker], vectors[2:4], tables[TRIAL], sample.slopes, a.losses[worker], a.sums[worker],
        a.curvatures[worker],
    )  # fmt: skip
    it = Iterate(
        vectors[4], vectors[5], vectors[6], vectors[7], vectors[8], vectors[16], vectors[17],
        vectors[18 : 18 + MEMORY], vectors[18 + MEMORY :],
        a.products[worker], vectors[9:13], a.squares[worker, 0], marks,
    )  # fmt: skip
    s = ActiveSet(
        vectors[13],
        vectors[14],
        vectors[15],
        indices[4],
        indices[5, :1],
        a.squares[worker, 1],
        a.scratch[worker],
    )
    while True:
        if marks[REQUEST] == OPEN:
            fill(task.values, 0.0)
            open_set(data, ws, it, settings.intercepts, tasks.starts[t])
            marks[BUILT], marks[NEWEST], marks[WASTED] = 0, 0, 8 * len(task.alphas) - 8
            open_model(task, ws, it, 0)
            task.values[GAP] = inf
            try_step(task, ws, it, 0.0)
        else:
            if lane >= 0 or budget > 0.0:
                make_pass(a, worker, max(lane, 0), task, ws, sample, by_rows, settings.intercepts)
                if lane >= 0:
                    return 0.0
                budget -= pass_cost(task, it) * (hessian_cost(task, it) if marks[REQUEST] == CURVE else 1.0)
            advance(settings, task, ws, it, s)
        if marks[REQUEST] == OPEN:
            marks[TASK] += len(a.marks)
            return budget
        if budget <= 0.0:
            return 0.0


@kernel
def work(
    settings: Settings,
    X: Matrix,
    by_rows: Columns,
    tasks: Tasks,
    a: Arena,
    lanes: int,
    budget: float,
    job: int,
) -> None:
    """Do one job of ``run``."""
    worker, lane = 0 if lanes else job, job if lanes else -1
    while a.marks[worker, TASK] < len(tasks.weights) and not (lanes and a.marks[0, REQUEST] == OPEN):
        budget = work_on_task(settings, X, by_rows, tasks, a, worker, lane, budget)
        if budget <= 0.0:
            return


@parallel_kernel
def run(
    settings: Settings,
    X: Matrix,
    by_rows: Columns,
    tasks: Tasks,
    a: Arena,
    lanes: int,
    budget: float,
    turns: int,
) -> None:
    """Let each worker go on with its tasks, for about ``budget`` multiplications in passes of its own.

    With no budget a worker only takes in a pass that was made for it. With ``lanes``, worker 0's is made in
    the first turn, and in every other turn from there.
    """
    for turn in range(turns):
        sharing = 0 if turn % 2 else lanes
        for job in prange(max(sharing, a.marks.shape[0])):
            work(settings, X, by_rows, tasks, a, sharing, budget, job)
