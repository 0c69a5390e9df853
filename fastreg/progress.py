"""A progress bar for long work, in a terminal or a notebook, and silent elsewhere."""

import sys
from time import monotonic
from typing import Any, Self

_DELAY = 1.0  # seconds before a bar appears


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
