"""Forward, backward and exchange steps on a tableau, in a driver that can stop and resume."""

import math
from typing import NamedTuple

from fastreg.kernels.linalg import axpy, copy, fill
from fastreg.kernels.runtime.language import (
    Ints,
    OutCube,
    OutIntMat,
    OutInts,
    OutMat,
    OutVec,
    inline_kernel,
    kernel,
    parallel_kernel,
    prange,
)
from fastreg.kernels.subset_roots import (
    TIE,
    Flags,
    OutFlagCube,
    OutFlagMat,
    Roots,
    copy_flags,
    measure,
    residual_squares,
)
from fastreg.kernels.tableau import MOVED, READY, STARVED, GramRows, Tableau, adjust, solve

FORWARD, BACKWARD, SWAP, REFIT = 0, 1, 2, 3
RANK, TASK, MODEL, QUIET, CURSOR, BEGUN, STATE = 0, 1, 2, 3, 4, 5, 16  # a worker's counters, and their room
_GAIN = 1e-10  # the share of the RSS that an exchange must save


class Plan(NamedTuple):
    """What to do on every task. SWAP improves on models that FORWARD found, and REFIT fits given ones."""

    method: int
    forced: Flags  # (groups,)
    first: int  # the size of model 0, which holds the forced groups
    owners: Ints


class Models(NamedTuple):
    """Each task's models, in scaled units. ``rss`` is infinite until a model is found."""

    members: OutFlagCube  # (tasks, models, groups)
    coefs: OutCube  # (tasks, models, p)
    rss: OutMat
    ranks: OutIntMat


class Workers(NamedTuple):
    """The arrays of each worker's tableau. Worker w of W takes tasks w, w + W and so on."""

    rows: OutCube
    inverses: OutCube
    regressions: OutCube
    vectors: OutCube  # (workers, 3, p + 1)
    bases: OutIntMat
    members: OutFlagMat
    states: OutIntMat
    blocks: OutCube  # scratch for one group and y
    columns: OutIntMat  # likewise


@kernel
def gram_gain(t: Tableau, start: int, width: int, block: OutMat) -> float:
    """Give the fall in RSS from adding a group to a wide tableau, by a Cholesky factor of its residuals."""
    gain = 0.0
    for a in range(width):
        row = block[a, a : width + 1]
        copy(t.gram.band[start + a, : width - a], row)
        for r in range(t.rank[0]):
            axpy(-t.rows[r, start + a], t.rows[r, start + a : start + width], row)
        row[width - a] = t.dots[start + a]
        for b in range(a):
            if block[b, b] > t.noise[start + b]:
                axpy(-block[b, a] / block[b, b], block[b, a : width + 1], row)
        if row[0] > t.noise[start + a]:
            gain += row[width - a] * row[width - a] / row[0]
    return gain


@inline_kernel
def best_addition(t: Tableau, starts: Ints, block: OutMat, columns: OutInts) -> int:
    """Find the group that lowers the RSS most, the first among ties."""
    p = t.owners.shape[0]
    best, most = 0, -1.0
    for group in range(t.member.shape[0]):
        if t.member[group]:
            continue
        j, width, gain = starts[group], starts[group + 1] - starts[group], 0.0
        if t.norms[p] <= t.noise[p]:
            return group
        if width == 1:
            gain = t.dots[j] * t.dots[j] / t.norms[j] if t.norms[j] > t.noise[j] else 0.0
        elif t.gram.slots.shape[0]:
            gain = gram_gain(t, j, width, block)
        else:
            for a in range(width):
                columns[a] = j + a
            columns[width] = p
            left = residual_squares(t.rows[t.rank[0] :], columns[: width + 1], t.noise, block)
            gain = float(t.norms[p]) - left
        if gain > most + TIE * t.norms[p]:
            best, most = group, gain
    return best


@kernel
def inverse_diagonal(t: Tableau, out: OutVec) -> None:
    """Write the diagonal of the basis's inverse Gram matrix."""
    fill(out[: t.rank[0]], 0.0)
    for r in range(t.rank[0]):
        row = t.inverse[r, : r + 1]
        for i in range(r + 1):
            out[i] += row[i] * row[i]


@kernel
def cheapest_removal(t: Tableau, forced: Flags, size: int, coef: OutVec) -> int:
    """Find the group whose removal raises the RSS least, the last among ties."""
    p = t.owners.shape[0]
    best, least, rss = 0, math.inf, t.norms[p]
    singles = t.member.shape[0] == p
    if singles:
        solve(t, coef)
        inverse_diagonal(t, t.sums)
        for i in range(t.rank[0]):
            coef[t.basis[i]] *= coef[t.basis[i]] / t.sums[i]
    for group in range(t.member.shape[0] - 1, -1, -1):
        if not t.member[group] or forced[group]:
            continue
        if singles and (t.rank[0] == size or not coef[group]):
            cost = coef[group]
        else:  # a dependent column may stand in for this one, so try it
            t.member[group] = 0
            while adjust(t) == MOVED:
                pass
            t.member[group], cost = 1, t.norms[p] - rss
            while adjust(t) == MOVED:
                pass
        if cost < least - TIE * rss - t.noise[p]:
            best, least = group, cost
        if least <= t.noise[p]:
            break
    return best


@kernel
def best_exchange(t: Tableau, forced: Flags) -> int:
    """Find the column whose replacement by another lowers the RSS most, or -1. Groups are single columns."""
    p = t.owners.shape[0]
    norms, dots, noise = t.norms[:p], t.dots[:p], t.noise[:p]
    best, most = -1, _GAIN * t.norms[p] + t.noise[p]
    inverse_diagonal(t, t.sums)
    for i in range(t.rank[0]):
        if forced[t.basis[i]]:
            continue
        # Removing column i gives back to every residual its part along one direction.
        row, scale = t.regressions[i], 1.0 / t.sums[i]
        shift = row[p] * scale
        cost, found = row[p] * shift, 0
        for j in range(p):
            product, norm = dots[j] + row[j] * shift, norms[j] + row[j] * row[j] * scale
            found += (product * product > (cost + most) * norm) & (norm > noise[j])
        for j in range(p if found else 0):
            product, norm = dots[j] + row[j] * shift, norms[j] + row[j] * row[j] * scale
            if product * product > (cost + most) * norm and norm > noise[j]:
                best, most = t.basis[i], product * product / norm - cost
    return best


@kernel
def start_exchange(t: Tableau, forced: Flags, size: int, state: OutInts) -> bool:
    """Take out a group for the best addition to replace, unless no exchange can help."""
    groups, p = t.member.shape[0], t.owners.shape[0]
    if t.norms[p] <= t.noise[p] or size == groups:
        return False
    if groups == p:
        group = best_exchange(t, forced) if state[QUIET] < 3 else -1
    else:  # try each group in turn, until a whole round brings nothing
        group = -1
        for step in range(groups if state[QUIET] <= size else 0):
            turn = (state[CURSOR] + step) % groups
            if t.member[turn] and not forced[turn]:
                group, state[CURSOR] = turn, turn + 1
                break
    if group >= 0:
        t.member[group] = 0
    return group >= 0


@inline_kernel
def decide(t: Tableau, plan: Plan, starts: Ints, out: Models, state: OutInts, work: Workers, w: int) -> None:
    """Change the members of an up-to-date tableau, or record its model, or move on to the next model."""
    task, model, p, size = state[TASK], state[MODEL], t.owners.shape[0], 0
    members, known, rss = out.members[task, model], out.rss[task, model], max(float(t.norms[p]), 0.0)
    for group in range(t.member.shape[0]):
        size += t.member[group]
    if plan.method != REFIT and size < plan.first + model:
        t.member[best_addition(t, starts, work.blocks[w], work.columns[w])] = 1
    elif plan.method != REFIT and size > plan.first + model:
        t.member[cheapest_removal(t, plan.forced, size, out.coefs[task, model])] = 0
    elif rss < known * (1.0 - _GAIN / 2) - t.noise[p]:
        copy_flags(t.member, members)
        solve(t, out.coefs[task, model])
        out.rss[task, model], out.ranks[task, model], state[QUIET] = rss, t.rank[0], 0
    elif plan.method == SWAP and not state[QUIET] and rss > known * (1.0 + _GAIN) + t.noise[p]:
        copy_flags(members, t.member)  # forward selection did better, so exchange from there
        state[QUIET] = 1
    elif plan.method == SWAP and start_exchange(t, plan.forced, size, state):
        state[QUIET] += 1
    else:
        model += -1 if plan.method == BACKWARD else 1
        state[MODEL], state[QUIET] = model, 0
        if model < 0 or model == out.rss.shape[1]:
            state[TASK], state[BEGUN] = task + work.states.shape[0], 0
        elif plan.method == REFIT:
            copy_flags(out.members[task, model], t.member)


@kernel
def begin(t: Tableau, roots: Roots, plan: Plan, out: Models, state: OutInts) -> None:
    """Set a tableau to its task's first model. A wide task's root is just its ``norms`` and ``dots``."""
    root = roots.rows[state[TASK]]
    if t.gram.slots.shape[0]:
        copy(root[0], t.norms)
        copy(root[1], t.dots)
    else:
        for i in range(root.shape[0]):
            copy(root[i], t.rows[i])
        fill(t.norms, 0.0)
        fill(t.dots, 0.0)
        measure(root, 0, t.norms, t.dots)
    for group in range(t.member.shape[0]):
        if plan.method == REFIT:
            t.member[group] = out.members[state[TASK], 0, group]
        else:
            t.member[group] = 1 if plan.method == BACKWARD else plan.forced[group]
    state[RANK], state[QUIET], state[CURSOR], state[BEGUN] = 0, 0, 0, 1
    state[MODEL] = out.rss.shape[1] - 1 if plan.method == BACKWARD else 0


@kernel
def walk_share(
    roots: Roots, gram: GramRows, plan: Plan, out: Models, work: Workers, steps: int, w: int
) -> None:
    """Do one worker's share of ``walk``."""
    state, vectors = work.states[w], work.vectors[w]
    for _ in range(steps):
        if state[TASK] >= roots.rows.shape[0]:
            return
        t = Tableau(
            work.rows[w], work.inverses[w], work.regressions[w], vectors[0], vectors[1], vectors[2],
            work.bases[w], state[RANK : RANK + 1], work.members[w], plan.owners, roots.noise[state[TASK]],
            gram,
        )  # fmt: skip
        if not state[BEGUN]:
            begin(t, roots, plan, out, state)
        status = adjust(t)
        if status == STARVED:
            return
        if status == READY:
            decide(t, plan, roots.starts, out, state, work, w)


@parallel_kernel
def walk(roots: Roots, gram: GramRows, plan: Plan, out: Models, work: Workers, steps: int) -> None:
    """Take up to so many steps on each worker. One that needs a Gram row stops early."""
    for w in prange(work.states.shape[0]):
        walk_share(roots, gram, plan, out, work, steps, w)
