"""Peers that live in their own environments. Each runs in a subprocess and is timed inside it."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import psutil

from benchmarks.harness import exchange, timing

_HERE = Path(__file__).parent
_MISSING = 3  # a runner's exit status when the adapter's imports fail


class Missing(Exception):
    """The peer isn't installed."""


class OverCap(BaseException):  # not an Exception, which a peer's own handlers could swallow
    """The peer's first call took longer than the cap."""


class Peer:
    """``Peer("glmnet.path", X=X, y=y)`` is the function ``path`` of the adapter peers/*/glmnet.*."""

    def __init__(self, job, /, **inputs):
        name, self.job = job.split(".")
        (self.adapter,) = (_HERE.parent / "peers").glob(f"*/{name}.*")
        self.inputs = inputs

    def measure(self, cap):
        """Give the peer's best time, and the values that its adapter returned, as attributes."""
        runner = _HERE / f"runner{self.adapter.suffix}"
        command = [self._interpreter(), runner, self.adapter, self.job]
        with TemporaryDirectory() as name:
            folder = Path(name)
            exchange.write(folder, "input", self.inputs)
            timing.settle()
            with (folder / "log").open("w") as log:
                process = subprocess.Popen([*command, folder], stdout=log, stderr=log)
            status = _wait(process, folder / "running", cap)
            if status == _MISSING:
                raise Missing
            if status:
                raise RuntimeError(f"{self.adapter.name} failed:\n{(folder / 'log').read_text()}")
            result = exchange.read(folder, "output")
        return result.pop("seconds"), SimpleNamespace(**result)

    def _interpreter(self):
        environment, is_r = self.adapter.parent.name, self.adapter.suffix == ".R"
        program = "Rscript" if is_r else sys.executable
        if folder := os.environ.get("FASTREG_PEERS"):
            program = Path(folder, environment, "bin", "Rscript" if is_r else "python")
        found = shutil.which(os.environ.get(f"FASTREG_PEER_{environment.upper()}", program))
        if not found:
            raise Missing
        return found


def _wait(process, marker, cap):
    """Wait for the exit status. The marker file exists during a first call, which ``cap`` limits."""
    try:
        while process.poll() is None:
            time.sleep(0.05)
            try:
                if time.time() - marker.stat().st_mtime > cap:
                    raise OverCap
            except FileNotFoundError:
                pass
        return process.returncode
    finally:
        if process.poll() is None:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                each.kill()
            process.wait()
