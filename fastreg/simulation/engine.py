"""Run the replicates of a study, block by block: draw, fit, judge, and add up in a fixed order."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from fastreg.design.limits import reserve
from fastreg.kernels.runtime.loader import backend, use_backend
from fastreg.kernels.runtime.threads import use_threads
from fastreg.progress import Progress
from fastreg.scenarios.base import LONG_SAMPLE, Scenario
from fastreg.scenarios.samples import Sample, Summary
from fastreg.scenarios.streams import Streams
from fastreg.scenarios.tabular import FixedDesign
from fastreg.simulation.methods import Method, Outcome
from fastreg.simulation.scheduling import run_in_order
from fastreg.simulation.squared import SquaredError
from fastreg.simulation.tally import Judge, Tally
from fastreg.simulation.zero_one import ZeroOne

_BLOCK_SIZE = 2**20  # floats that a block works on: enough to repay its Python, and few enough for the cache
_LEAST_BLOCK = 32  # replicates, as long as they take no more floats than the next line allows
_LARGEST_BLOCK_SIZE = 2**23
_REFIT_BLOCK = 4  # replicates; plain refits gain nothing from more


@dataclass(frozen=True)
class Plan:
    """The checked arguments that all studies share."""

    n_repeats: int
    seed: int
    direct: bool  # whether moments may be drawn without rows
    threads: int
    executor: Any


class Study:
    """Some methods on the same training sets of n rows.

    Replicate 0 is fitted first and by itself. It shows any fault at once, and settles the grids, the
    centres of the sums and the size of a block. None of those depends on the threads or the executor, and
    every block runs on one thread, so neither do the bits of the result.
    """

    def __init__(self, methods: Sequence[Method], n: int, plan: Plan, examples: bool = False) -> None:
        self.methods, self.n = methods, methods[0].scenario._check_size(n)
        self.seed, self.backend = plan.seed, backend()
        self.summaries = [method.summary() for method in methods]
        self.form = self._choose_form(plan.direct)
        if self.form == "rows":
            self.summaries = [None] * len(methods)
        with use_threads(1):
            if self.form == "rows":
                reserve(2.0 * plan.threads * self._sample_size(), self._why_rows())
            outcomes = self._fit(range(1))
            self.judges = [_judge(*pair, plan.n_repeats, examples) for pair in zip(methods, outcomes)]
            self.first = [judge.start(range(1)) for judge in self.judges]
            self._add(self.first, outcomes, range(1))
        floats = self._sample_size() + sum(judge.footprint() for judge in self.judges)
        floats += sum(method.footprint(n, outcome) for method, outcome in zip(methods, outcomes))
        self.batched = all(method.batched for method in methods)
        wanted = max(_BLOCK_SIZE // floats, _LEAST_BLOCK) if self.batched else _REFIT_BLOCK
        if self.batched and plan.n_repeats > 64 * wanted:
            wanted *= 2  # a long study can spare the blocks, and threads then wait less for the interpreter
        self.block = max(min(wanted, _LARGEST_BLOCK_SIZE // floats), 1)
        if self.form == "chunks" or any(method.scenario._one_at_a_time for method in methods):
            self.block = 1

    def run(self, plan: Plan, progress: Progress) -> list[Tally]:
        """Give each method's tally of all the replicates."""
        blocks = math.ceil((plan.n_repeats - 1) / self.block)
        # A job is some blocks. Few jobs keep an executor's overhead small, and many keep its workers busy.
        jobs = _runs(range(1, plan.n_repeats), 4 * math.ceil(min(blocks / 4, math.sqrt(blocks))))
        threads = plan.threads if self.batched else 1
        totals = [judge.start(range(plan.n_repeats)) for judge in self.judges]

        def absorb(tallies: list[Tally]) -> None:
            for total, tally in zip(totals, tallies):
                total.absorb(tally)
            progress.advance(len(tallies[0].replicates))

        absorb(self.first)
        run_in_order(self, jobs, absorb, threads, plan.executor)
        return totals

    def __call__(self, replicates: range) -> list[Tally]:
        """Do one job, in whatever thread or process."""
        blocks = _runs(replicates, max(round(len(replicates) / self.block), 1))
        with use_backend(self.backend), use_threads(1), Progress(len(blocks), "blocks") as progress:
            tallies = [judge.start(replicates) for judge in self.judges]
            for block in blocks:
                self._add(tallies, self._fit(block), block)
                progress.advance()
        return tallies

    def _add(self, tallies: list[Tally], outcomes: list[Outcome], block: range) -> None:
        for judge, tally, outcome in zip(self.judges, tallies, outcomes):
            judge.add(tally, outcome, block)

    def _fit(self, replicates: range) -> list[Outcome]:
        streams = Streams(self.seed, replicates.start, len(replicates))
        drawn: dict[tuple[Scenario, int], Sample] = {}  # methods that see one scenario share its samples

        def sample(scenario: Scenario, family: int) -> Sample:
            if (scenario, family) not in drawn:
                drawn[scenario, family] = self._draw(scenario, replace(streams, family=family))
            return drawn[scenario, family]

        return [
            method.fit(
                sample(method.scenario, 0),
                sample(method.scenario, 1) if method.validated else None,
                streams,
                summary,
            )
            for method, summary in zip(self.methods, self.summaries)
        ]

    def _draw(self, scenario: Scenario, streams: Streams) -> Sample:
        if self.form == "rows":
            return scenario._draw(streams, self.n)
        draw = scenario._draw_moments if self.form == "moments" else scenario._draw_in_chunks
        return draw(streams, self.n, self._wanted())

    def _wanted(self) -> list[Summary]:
        return [summary for summary in dict.fromkeys(self.summaries) if summary is not None]

    def _choose_form(self, direct: bool) -> str:
        scenario, n = self.methods[0].scenario, self.n
        if None in self.summaries:
            return "rows"
        if direct and scenario._has_direct_moments(n, self._wanted()):
            return "moments"
        rows = n * (max(summary.width(scenario._p) for summary in self._wanted()) + 8)
        moments = sum(summary.k * summary.width(scenario._p) ** 2 for summary in self._wanted())
        return "chunks" if scenario._chunks and rows > max(LONG_SAMPLE, 4 * moments) else "rows"

    def _sample_size(self) -> int:
        """Estimate the floats in one replicate's training set."""
        scenario = self.methods[0].scenario
        if self.form == "rows":
            return scenario._floats(self.n)
        moments = 3 * math.lcm(*(summary.k for summary in self._wanted())) * (scenario._p + 1) ** 2
        return moments + (self.n if isinstance(scenario, FixedDesign) else 0)  # its responses are drawn

    def _why_rows(self) -> str:
        needy = any(method.summary() is None for method in self.methods)
        reason = ", for a method that can't work from moments," if needy else ""
        return f"holding samples of {self.n:,} rows{reason}"


def _judge(method: Method, first: Outcome, n_repeats: int, examples: bool) -> Judge:
    test = method.test_set(first)
    if method.scenario._classes is None:
        return SquaredError(method.scenario, test, first, n_repeats, examples)
    return ZeroOne(test, first, n_repeats)


def _runs(whole: range, count: int) -> list[range]:
    """Cut a range into so many nearly equal runs, leaving out empty ones."""
    edges = [whole.start + len(whole) * index // count for index in range(count + 1)]
    return [range(start, stop) for start, stop in pairwise(edges) if stop > start]
