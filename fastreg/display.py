"""How results show themselves: as a line of text, a pandas table, and HTML in a notebook."""

from abc import ABC, abstractmethod
from html import escape
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def table(data: Any, index: Any = None, columns: Any = None) -> "pd.DataFrame":
    """Make a pandas frame, importing pandas only now."""
    import pandas as pd

    return pd.DataFrame(data, index, columns)


class Result(ABC):
    """A result with a one-line ``repr`` and a table."""

    @abstractmethod
    def to_frame(self) -> "pd.DataFrame":
        """Give the result as a pandas frame."""

    def _repr_html_(self) -> str | None:
        if not find_spec("pandas"):
            return None
        body = self.to_frame().to_html(max_rows=20, max_cols=16, float_format="{:.4g}".format)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><code>{escape(repr(self))}</code></p>{body}</div>'
        )
