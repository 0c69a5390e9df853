"""A progress bar for long work, in a terminal or a notebook, and silent elsewhere."""

import sys
from contextvars import ContextVar
from threading import Event
from time import monotonic
from typing import Any, Self

_DELAY = 1.0  # seconds before a bar appears

# Set in worker threads, which Ctrl-C doesn't reach. They draw no bar, and stop at the next step after it.
abandoned: ContextVar[Event | None] = ContextVar("fastreg_abandoned", default=None)


class Progress:
    """Counts steps inside a ``with`` block. Nested blocks show their bars below the outermost one."""

    def __init__(self, total: float | None, description: str) -> None:
        self.total, self.description, self.done = total, description, 0.0
        self.bar: Any = None

    def __enter__(self) -> Self:
        self.start = monotonic()
        return self

    def advance(self, steps: float = 1) -> None:
        """Record so many more steps."""
        if (event := abandoned.get()) is not None:
            if event.is_set():
                raise KeyboardInterrupt
            return
        self.done += steps
        if self.bar is not None:
            self.bar.update(steps)
        elif monotonic() - self.start > _DELAY:
            from tqdm.auto import tqdm

            self.bar = tqdm(
                total=self.total,
                initial=self.done,
                desc=self.description,
                leave=False,
                unit_scale=True,
                disable=False if "ipykernel" in sys.modules else None,  # None: shown on a terminal alone
            )

    def __exit__(self, *error: object) -> None:
        if self.bar is not None:
            self.bar.close()
