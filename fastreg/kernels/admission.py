"""The working set of Newton's method: the coefficients that are variables, in standardised units.

Without an l1 penalty every coefficient is one, and passes read X where it lies. With one, a coefficient is
admitted when a scan finds that it should leave zero, and its column is then copied to a panel.
"""

from typing import NamedTuple

from fastreg.kernels.columns import Matrix, load_column
from fastreg.kernels.linalg import copy
from fastreg.kernels.quasi_newton import PAIRS, SIZE, Iterate
from fastreg.kernels.runtime.language import Ints, Mat, OutInts, OutMat, OutVec, Vec, inline_kernel, kernel
from fastreg.kernels.scores import Variables, clear_table, correlate_rows

WIDTH, STORED = 4, 5  # entries of `marks`: the slots in use, and the entries of X that variables weigh
TAKEN = 1e300  # the threshold of a coefficient that can't be admitted (again)


class TaskColumns(NamedTuple):
    """One task's view of the columns of X."""

    X: Matrix
    centres: Vec
    inverses: Vec  # 1 / scale, and 0 for a column that carries nothing
    l1: Vec  # the weights of the penalties on standardised coefficients
    l2: Vec
    screened: bool


class WorkingSet(NamedTuple):
    """The variables, and what scans know of the other coefficients. Tables are (outputs, p + 1)."""

    of: Variables
    columns: OutInts  # the column in each slot
    places: OutInts  # the slot of each column, or -1
    panel: OutVec
    thresholds: OutMat  # the l1 weight, or TAKEN
    pulls: OutMat  # the gradient at the last scan
    earlier: OutMat  # and at the solution for the penalty before
    excess: OutMat


@kernel
def add_variable(data: TaskColumns, ws: WorkingSet, it: Iterate, k: int, j: int) -> None:
    """Admit output k's coefficient of column j, at zero. Column p is the intercept's."""
    X, v = data.X, it.marks[SIZE]
    ws.of.outputs[v], ws.thresholds[k, j] = k, TAKEN
    it.x[v], it.miss[v], it.gradient[v] = 0.0, 0.0, ws.pulls[k, j]
    it.marks[SIZE], it.marks[PAIRS] = v + 1, 0
    if j == X.p:
        ws.of.slots[v], ws.of.centres[v], ws.of.inverses[v] = j, 0.0, 1.0
        return
    if ws.places[j] < 0:
        slot = it.marks[WIDTH]
        ws.places[j], ws.columns[slot], it.marks[WIDTH] = slot, j, slot + 1
        if not X.starts.shape[0]:
            load_column(X, 0, j, ws.panel[slot * X.n :])
    ws.of.slots[v], ws.of.centres[v], ws.of.inverses[v] = ws.places[j], data.centres[j], data.inverses[j]
    it.marks[STORED] += X.starts[j + 1] - X.starts[j] if X.starts.shape[0] else X.n


@kernel
def open_set(data: TaskColumns, ws: WorkingSet, it: Iterate, intercepts: int, start: Mat) -> None:
    """Begin a task at the coefficients ``start``, a table in the units of X."""
    p = data.X.p
    it.marks[SIZE], it.marks[STORED], it.marks[WIDTH] = 0, 0, 0 if data.screened else p
    for j in range(p):
        ws.columns[j], ws.places[j] = j, -1 if data.screened else j
    for k in range(intercepts):
        add_variable(data, ws, it, k, p)
        it.x[k] = start[k, p]
    for k in range(start.shape[0]):
        for j in range(p):
            ws.thresholds[k, j] = data.l1[j] if data.inverses[j] > 0.0 else TAKEN
            if data.inverses[j] > 0.0 and (not data.screened or data.l1[j] == 0.0 or start[k, j] != 0.0):
                add_variable(data, ws, it, k, j)
                it.x[it.marks[SIZE] - 1] = start[k, j] / data.inverses[j]
                if intercepts:
                    it.x[k] += start[k, j] * data.centres[j]


@inline_kernel
def set_penalties(data: TaskColumns, ws: WorkingSet, it: Iterate, first: int, l1: float, l2: float) -> None:
    """Set the penalties of the variables from ``first`` on, and keep their gradients current."""
    for v in range(first, it.marks[SIZE]):
        slot, before = ws.of.slots[v], it.l2[v]
        it.l1[v] = 0.0 if slot == data.X.p else l1 * data.l1[ws.columns[slot]]
        it.l2[v] = 0.0 if slot == data.X.p else l2 * data.l2[ws.columns[slot]]
        if it.x[v] != 0.0:
            it.gradient[v] += (it.l2[v] - before) * it.x[v]


@inline_kernel
def tabulate(of: Variables, x: Vec, columns: Ints, coefs: OutMat) -> None:
    """Add x to a table in the units of X: by slot or, given ``columns``, by column."""
    p = coefs.shape[1] - 1
    for v in range(x.shape[0]):
        if x[v] != 0.0:
            k, slot, coef = of.outputs[v], of.slots[v], x[v] * of.inverses[v]
            coefs[k, columns[slot] if columns.shape[0] and slot < p else slot] += coef
            coefs[k, p] -= coef * of.centres[v]


@inline_kernel
def scan(data: TaskColumns, ws: WorkingSet, slopes: Mat) -> None:
    """Find the gradient in every coefficient."""
    X = data.X
    clear_table(ws.pulls, X.p)
    correlate_rows(X, ws.columns[:0], X.p, slopes, 0, X.n, ws.pulls)
    for k in range(slopes.shape[0]):
        pulls, total = ws.pulls[k], ws.pulls[k, X.p]
        for j in range(X.p):
            pulls[j] = (pulls[j] - data.centres[j] * total) * data.inverses[j]


@kernel
def sparse_diagonal(X: Matrix, ws: WorkingSet, it: Iterate, slopes: Mat) -> None:
    """Estimate the diagonal of the Hessian. On average a row's curvature is half the size of its slope.

    A sparse column meets few rows, so its curvature can be far from that of the others.
    """
    for k in range(len(slopes)):
        total, own = 0.0, slopes[k]
        for i in range(X.n):
            total += abs(own[i])
        ws.excess[k, X.p] = total
    for v in range(it.marks[SIZE]):
        own, total, centre = slopes[ws.of.outputs[v]], ws.excess[ws.of.outputs[v], X.p], ws.of.centres[v]
        square = total
        if ws.of.slots[v] < X.p:
            j, square = ws.columns[ws.of.slots[v]], total * centre * centre
            for entry in range(X.starts[j], X.starts[j + 1]):
                square += abs(own[X.rows[entry]]) * X.values[entry] * (X.values[entry] - 2.0 * centre)
        it.diagonal[v] = 0.5 * max(square * ws.of.inverses[v] * ws.of.inverses[v], 0.05 * total) + 1e-100


@kernel
def count_above(excess: Mat, level: float) -> int:
    """Count the entries over ``level``."""
    count = 0
    for k in range(excess.shape[0]):
        row = excess[k]
        for j in range(row.shape[0]):
            count += row[j] > level
    return count


@inline_kernel
def admit(
    data: TaskColumns,
    ws: WorkingSet,
    it: Iterate,
    l1: float,
    l2: float,
    level: float,
    ahead: float,
    margin: float,
) -> float:
    """Admit the coefficients whose gradient exceeds the penalty by over ``level``, or the worst of them.

    With ``ahead`` the gradient is first carried on along its last change. ``margin`` is a share of the
    penalty to leave out. Return the largest excess.
    """
    p, size, worst = data.X.p, it.marks[SIZE], 0.0
    for k in range(ws.pulls.shape[0]):
        pulls, earlier, thresholds, excess = ws.pulls[k], ws.earlier[k], ws.thresholds[k], ws.excess[k]
        for j in range(p):
            pull = abs(pulls[j] + ahead * (pulls[j] - earlier[j]))
            excess[j] = pull - (1.0 - margin) * l1 * thresholds[j] if thresholds[j] < TAKEN else 0.0
        excess[p] = 0.0
    if not count_above(ws.excess, level):
        return 0.0
    for k in range(ws.pulls.shape[0]):
        for j in range(p):
            worst = max(worst, ws.excess[k, j])
    for _ in range(24):
        if count_above(ws.excess, level) <= 16 + size // 2:
            break
        level += 0.15 * (worst - level)
    for k in range(ws.pulls.shape[0]):
        for j in range(p):
            if ws.excess[k, j] > level:
                add_variable(data, ws, it, k, j)
    set_penalties(data, ws, it, size, l1, l2)
    return worst


@inline_kernel
def keep_pulls(ws: WorkingSet, into: OutMat) -> None:
    """Copy the last scan."""
    for k in range(into.shape[0]):
        copy(ws.pulls[k], into[k])
