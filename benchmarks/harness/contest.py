"""Measure the contenders of one comparison."""

import signal
import warnings
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

from benchmarks.harness import timing
from benchmarks.harness.outside import Missing, OverCap, Peer
from fastreg.kernels.runtime.threads import use_threads


@dataclass(frozen=True)
class Entry:
    """One contender's time, which is ``None`` for a missing peer and a lower bound if ``capped``."""

    seconds: float | None
    accuracy: float | None = None
    capped: bool = False


@dataclass
class Contest:
    """A comparison's targets, and what has been measured so far."""

    name: str
    target: float | None
    within: float
    threads: float | None
    backends: dict[str, Entry] = field(default_factory=dict)
    peers: dict[str, Entry] = field(default_factory=dict)
    floor: float | None = None
    thread_gain: float | None = None


def measure_ours(benchmark, call, slow):
    """Time fastreg through pytest-benchmark, after a call that compiles it, unless it is ``slow``."""
    count = 1
    if not slow:
        seconds = timing.once(call)[0]
        count = timing.rounds(min(seconds, timing.once(call)[0]) if seconds < 20 else seconds)
    timing.settle()
    result = benchmark.pedantic(call, rounds=count)
    return benchmark.stats.stats.min, result


def measure_peer(peer, accuracy, cap):
    """Time an outside ``Peer``, or a function in this process."""
    try:
        with warnings.catch_warnings(action="ignore"):
            seconds, result = peer.measure(cap) if isinstance(peer, Peer) else timing.best(peer, _alarm(cap))
    except (Missing, ModuleNotFoundError):
        return Entry(None)
    except OverCap:
        return Entry(cap, capped=True)
    return Entry(seconds, accuracy and accuracy(result))


def measure_floor(call):
    """Time the work that no method can avoid."""
    return timing.best(call, nullcontext())[0]


def measure_thread_gain(call):
    """Divide the time on one thread by the time on two."""
    one, two = (timing.best(lambda count=count: _on(count, call), nullcontext())[0] for count in (1, 2))
    return one / two


def _on(threads, call):
    with use_threads(threads):
        call()


@contextmanager
def _alarm(seconds):
    def ring(*_):
        raise OverCap

    previous = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
