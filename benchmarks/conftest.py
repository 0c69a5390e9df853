"""The command-line options, the ``compare`` and ``figure`` fixtures, and the closing report."""

import re
from pathlib import Path

import pytest

import fastreg as fr
from benchmarks.harness import Peer, contest, report, settings

_contests, _figures = {}, []


def pytest_addoption(parser):
    add = parser.getgroup("fastreg").addoption
    add("--backend", choices=["numba", "cython"], help="run one backend, not both")
    add("--no-peers", action="store_true", help="time fastreg and floors alone")
    add("--cap", type=float, default=20.0, help="seconds after which a peer is stopped (default 20)")
    add("--race", action="store_true", help="also stop a peer that is twice as slow as an earlier one")
    add("--tiny", action="store_true", help="run everything once, small and untimed, without outside peers")
    add("--markdown", type=Path, help="also write the closing table to this file")


def pytest_configure(config):
    settings.tiny = config.option.tiny


@pytest.hookimpl(trylast=True)  # so that the backend varies fastest, and both find the problem cached
def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        chosen = metafunc.config.option.backend
        metafunc.parametrize("backend", [chosen] if chosen else ["numba", "cython"], indirect=True)


@pytest.fixture
def backend(request):
    with fr.use_backend(request.param):
        yield request.param


@pytest.fixture
def compare(request, benchmark, backend):
    """Time one call of fastreg's beside its peers, and give its result. See README.md."""
    options = request.config.option
    name = re.sub(rf"\[{backend}\]$|-{backend}(?=\]$)", "", _name(request))

    def run(call, peers=None, *, accuracy=None, target=2, floor=None, within=1.3, threads=None, slow=False):
        peers = {} if options.no_peers else peers or {}
        if options.tiny:
            benchmark.disabled = True
            result = benchmark(call)
            local = [peer() for peer in peers.values() if not isinstance(peer, Peer)]
            for each in [result, *local] if accuracy else []:
                accuracy(each)
            if floor:
                floor()
            return result
        seconds, result = contest.measure_ours(benchmark, call, slow)
        first = name not in _contests
        record = _contests.setdefault(name, contest.Contest(name, target, within, threads))
        record.backends[backend] = contest.Entry(seconds, accuracy and accuracy(result))
        if first:
            record.floor = floor and contest.measure_floor(floor)
            record.thread_gain = threads and contest.measure_thread_gain(call)
            cap = options.cap
            for key, peer in peers.items():
                record.peers[key] = entry = contest.measure_peer(peer, accuracy, cap)
                if options.race and entry.seconds:
                    cap = min(cap, max(round(2 * entry.seconds, 1), 1.0))
        return result

    return run


@pytest.fixture
def figure(request):
    """Report a value that the benchmark measured by itself, beside its target."""

    def add(label, value, *, at_least=None, at_most=None, unit="x"):
        if not settings.tiny:
            target = at_least if at_most is None else at_most
            _figures.append(
                report.Figure(f"{_name(request)}: {label}", value, target, at_most is not None, unit)
            )

    return add


def pytest_terminal_summary(terminalreporter, config):
    if not _contests and not _figures:
        return
    terminalreporter.section("best times [accuracy]")
    for record in _contests.values():
        terminalreporter.line("\n".join(report.details(record)))
    terminalreporter.section("ratios, furthest from the target first")
    rows = report.table(_contests.values(), _figures)
    terminalreporter.line("\n".join(report.aligned(rows)))
    if config.option.markdown:
        config.option.markdown.write_text("\n".join(report.aligned(rows, markdown=True)) + "\n")


def _name(request):
    return f"{request.path.stem.removeprefix('test_')}: {request.node.name.removeprefix('test_')}"
