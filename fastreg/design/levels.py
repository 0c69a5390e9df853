"""Decide what a frame's non-numeric column is: a factor, numbers held as objects, or a mistake."""

import re
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastreg.design.features import FIRST_CHUNK
from fastreg.design.limits import Floats, Indices
from fastreg.design.tables import Table

# Numbers and dates left in a text column: "1,234.5", "$12", "(3)", "40 %", "2024-01-31", "1 Feb 24".
_NUMBER = re.compile(r"[-+−(<>'$€£¥\s]*[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?[-)%$€£¥\s]*", re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\s*(\d{{1,4}}([-/.])\d\d?\2\d{{1,4}}|\d\d?[- ]{_MONTH}[- ]\d\d+|{_MONTH} \d\d?, \d{{4}})"
    r"([ T]\d.*)?\s*",
    re.IGNORECASE,
)
_FEW_LEVELS = 10  # a small table may have so many levels, however seldom each occurs
_DECLARE = "If it is a factor, give it a categorical type."


class Column:
    """A column as its distinct values, and each row's index into them."""

    def __init__(self, table: Table, position: int, name: str) -> None:
        self.subject = f"X column {name!r}"
        try:
            self.codes, self.values, self.declared = table.distinct(position)
        except TypeError as error:
            raise TypeError(f"{self.subject} must hold numbers or text: {error}") from None
        blank = [j for j, value in enumerate(self.values) if isinstance(value, str) and not value.strip()]
        missing = np.isin(self.codes, [-1, *blank]) if blank and not self.declared else self.codes < 0
        if missing.any():
            raise ValueError(
                f"{self.subject} has a missing value in row {missing.argmax()}. "
                "Drop or fill those rows, or give them a level of their own."
            )

    @property
    def numeric(self) -> bool:
        """Whether every value is a real number."""
        return all(issubclass(kind, Real | Decimal | np.bool_) for kind in set(map(type, self.values)))

    def numbers(self) -> Floats:
        """Give the column as numbers, where a model was fitted on numbers or it holds nothing else."""
        if not self.numeric:
            raise TypeError(
                f"{self.subject} holds {self._example()}, but the model was fitted on numbers there"
            )
        return np.array(self.values, np.float64)[self.codes]

    def levels(self, counted: NDArray[np.bool_] | None) -> tuple[tuple[str, ...], Indices]:
        """Give the levels that occur in the rows that count, and each row's level, or -1 if it has none."""
        if not self.declared:
            self._require_factor()
        codes = self.codes if counted is None else self.codes[counted]
        used = np.bincount(codes, minlength=len(self.values)) > 0
        levels = tuple(_level(self.values[j]) for j in np.flatnonzero(used).tolist())
        if len(set(levels)) < len(levels):
            raise ValueError(f"{self.subject} has different levels that print alike. Give them one type.")
        return levels, self.codes if used.all() else np.where(used, used.cumsum() - 1, -1)[self.codes]

    def all_levels(self) -> tuple[str, ...]:
        """Give the levels that the column's type declares, or else those that occur."""
        return tuple(map(_level, self.values)) if self.declared else self.levels(None)[0]

    def match(self, levels: tuple[str, ...], owner: str) -> Indices:
        """Give each row's index into the ``levels`` that ``owner`` was fitted on."""
        known = {level: j for j, level in enumerate(levels)}
        codes = np.array([known.get(_level(value), -1) for value in self.values], np.int64)[self.codes]
        if codes.min() < 0:
            row = codes.argmin()
            found = f"{self.subject} has the level {_level(self.values[self.codes[row]])!r} in row {row}"
            if owner == FIRST_CHUNK:
                raise ValueError(
                    f"{found}, which {owner} lacks. Give it a categorical type that lists every level."
                )
            raise ValueError(
                f"{found}, which {owner} wasn't fitted on: it knows {_listed(levels)}. Drop those rows, map "
                "the level to a known one, or refit with it."
            )
        return codes

    def _require_factor(self) -> None:
        """Refuse a column that nobody would mean as a factor."""
        values, rows = self.values, len(self.codes)
        dates = (
            "Turn them into numbers, such as days since a start, or into a categorical, such as the month."
        )
        if isinstance(values[0], date | time | timedelta) or hasattr(values[0], "to_timestamp"):
            raise TypeError(f"{self.subject} holds dates or times. {dates}")
        if any(isinstance(value, complex) for value in values):
            raise ValueError(f"Complex data not supported: {self.subject} holds {self._example()}")
        if not all(isinstance(value, str) for value in values):
            kinds = " and ".join(sorted({type(value).__name__ for value in values}))
            raise TypeError(f"{self.subject} must hold either numbers or text, got {kinds}. Convert it.")
        sample = values[:: len(values) // 1000 + 1]
        if 2 * sum(bool(_DATE.fullmatch(value)) for value in sample) >= len(sample):
            raise ValueError(f"{self.subject} holds dates as text, such as {self._example()}. {dates}")
        if 2 * sum(bool(_NUMBER.fullmatch(value)) for value in sample) >= len(sample):
            odd = next((value for value in values if not _parses(value)), values[0])
            raise ValueError(
                f"{self.subject} holds numbers as text, such as {odd!r} in row "
                f"{np.argmax(self.codes == values.index(odd))}. Convert it to numbers. {_DECLARE}"
            )
        if len(values) == rows > 2 or len(values) > max(rows / 2, _FEW_LEVELS):
            raise ValueError(
                f"{self.subject} looks like row labels, with {len(values)} different values in {rows} rows, "
                f"such as {self._example()}. Drop it. {_DECLARE}"
            )

    def _example(self) -> str:
        return repr(self.values[self.codes[0]])


def _level(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _listed(levels: tuple[str, ...]) -> str:
    return ", ".join(map(repr, levels[:_FEW_LEVELS])) + (", ..." if len(levels) > _FEW_LEVELS else "")


def _parses(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
