"""Run one job of a Python adapter in the peer's environment: ``runner.py ADAPTER JOB FOLDER``."""

import runpy
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path

import timing

MISSING = 3


def main(adapter, job, folder):
    try:
        import exchange

        function = runpy.run_path(adapter)[job]
    except ModuleNotFoundError:
        sys.exit(MISSING)
    runs = []

    @contextmanager
    def watched():
        (folder / "running").touch()
        yield
        (folder / "running").unlink()

    def timed(*calls):
        for call in calls:
            runs.append(timing.best(call, watched()))
            if runs[-1][0] > 3 * timing.SLOW:
                break
        return min(runs, key=lambda run: run[0])[1]

    warnings.simplefilter("ignore")
    result = function(timed, **exchange.read(folder, "input"))
    exchange.write(folder, "output", {**(result or {}), "seconds": min(run[0] for run in runs)})


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
