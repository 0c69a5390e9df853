"""Turn measurements into lines and tables."""

import math
from dataclasses import dataclass

CYTHON_WITHIN = 1.5
_HEADER = ["Benchmark", "fastreg", "Against", "Ratio (target)", "Cython / Numba", "Two threads", "Missed"]


@dataclass(frozen=True)
class Figure:
    """A measured value beside its target. Without a ``target`` it is only reported."""

    name: str
    value: float
    target: float | None
    at_most: bool = False
    unit: str = "x"

    @property
    def margin(self):
        """The factor by which the target is met: below 1 is a miss."""
        if self.target is None:
            return math.inf
        return self.target / max(self.value, 1e-300) if self.at_most else self.value / self.target

    def __str__(self):
        target = f" ({'<=' if self.at_most else '>='} {self.target:g})" if self.target is not None else ""
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"{value}{self.unit}{target}"


def duration(seconds):
    """Write a time to three digits."""
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "us")
    return f"{seconds * scale:.3g} {unit}"


def describe(entry):
    """Write a contender's time, with its accuracy in brackets."""
    if entry.seconds is None:
        return "missing"
    if entry.capped:
        return f"over {entry.seconds:g} s"
    return duration(entry.seconds) + ("" if entry.accuracy is None else f" [{entry.accuracy:.2g}]")


def details(contest):
    """List every contender of a comparison."""
    entries = {f"fastreg, {name}": entry for name, entry in contest.backends.items()} | contest.peers
    lines = [f"  {name:<28}{describe(entry)}" for name, entry in entries.items()]
    return [contest.name, *lines, *([f"  {'floor':<28}{duration(contest.floor)}"] if contest.floor else [])]


def table(contests, figures):
    """Give a header and a row for each comparison and figure, the furthest below its target first."""
    rows = [_row(contest) for contest in contests]
    rows += [(f.margin, [f.name, "", "", str(f), "", "", "target" * bool(f.margin < 1)]) for f in figures]
    return [_HEADER, *(cells for _, cells in sorted(rows))]


def aligned(rows, markdown=False):
    """Lay out a table for a terminal, or as Markdown."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    padded = [map(str.ljust, row, widths) for row in rows]
    return [f"| {' | '.join(row)} |" if markdown else "  ".join(row).rstrip() for row in padded]


def _row(contest):
    ours = contest.backends.get("numba") or contest.backends["cython"]
    against, ratios, speeds = [], [], []
    if timed := {name: entry for name, entry in contest.peers.items() if entry.seconds}:
        name = min(timed, key=lambda name: timed[name].seconds)
        speeds.append(Figure("peer", timed[name].seconds / ours.seconds, contest.target))
        against.append(f"{name} {describe(timed[name])}")
        ratios.append(f"{'over ' * timed[name].capped}{speeds[-1]}")
    elif contest.peers:
        against.append("peers missing")
    if contest.floor:
        speeds.append(Figure("floor", ours.seconds / contest.floor, contest.within, True, "x floor"))
        against.append(f"floor {duration(contest.floor)}")
        ratios.append(str(speeds[-1]))
    # Either beating the peer or nearing the floor is enough.
    margin = max((speed.margin for speed in speeds if speed.target), default=math.inf)
    cython = threads = None
    if len(contest.backends) == 2:
        cython = Figure("Cython", contest.backends["cython"].seconds / ours.seconds, CYTHON_WITHIN, True)
    if contest.thread_gain:
        threads = Figure("threads", contest.thread_gain, contest.threads)
    missed = ["ratio"] * bool(margin < 1) + [f.name for f in (cython, threads) if f and f.margin < 1]
    cells = ["; ".join(against), "; ".join(ratios), str(cython or ""), str(threads or ""), ", ".join(missed)]
    return margin, [contest.name, describe(ours), *cells]
