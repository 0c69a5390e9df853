"""What is known of the columns of X: how many, their names and levels, and how arguments refer to them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastreg.design.limits import Floats, Indices, check_number, check_numbers

# A factor's position in the caller's frame, its levels, and the first level that has a 0/1 column: 0 or 1.
Factor = tuple[int, tuple[str, ...], int]


@dataclass(frozen=True, eq=False)
class Coding:
    """What a method will do to each column, which decides whether a factor keeps all its levels."""

    penalised: bool = False
    penalty_factor: Any = None
    include: Any = None


UNPENALISED = Coding()
FIRST_CHUNK = "the first chunk"  # the owner of a stream's columns, in messages


@dataclass(frozen=True)
class Features:
    """The columns that a model was fitted on. Estimators store the fields, so they stay plain values."""

    count: int  # coefficients
    names: tuple[str, ...] | None = None  # of the caller's columns
    factors: tuple[Factor, ...] = ()

    @property
    def columns(self) -> int:
        """The number of the caller's columns."""
        return len(self.names) if self.names else self.count

    @property
    def groups(self) -> Indices:
        """The caller's column that each coefficient comes from, in ascending order."""
        if self.columns == self.count:
            return np.arange(self.count)
        widths = np.ones(self.columns, np.int64)
        for column, levels, first in self.factors:
            widths[column] = len(levels) - first
        return np.repeat(np.arange(self.columns), widths)

    @property
    def column_labels(self) -> list[str]:
        """A name for each of the caller's columns, made up where X had none."""
        return list(self.names or (f"x{j}" for j in range(self.count)))

    @property
    def labels(self) -> list[str]:
        """A name for each coefficient: its column's, or ``column[level]``."""
        labels = self.column_labels
        for column, levels, first in reversed(self.factors):
            labels[column : column + 1] = [f"{labels[column]}[{level}]" for level in levels[first:]]
        return labels

    def indices(self, argument: str, columns: Any) -> Indices:
        """Find the sorted coefficient positions of a column, or several, given by name or index."""
        if columns is None:
            return np.empty(0, np.int64)
        if isinstance(columns, str) or not isinstance(columns, Iterable):
            columns = [columns]
        chosen = np.zeros(self.columns, bool)
        chosen[self._positions(argument, columns)] = True
        return np.flatnonzero(chosen[self.groups])

    def penalty_factors(self, penalty_factor: Any, include: Any = None) -> Floats:
        """Give each coefficient's penalty factor. ``include`` gets 0.

        ``penalty_factor`` has a value for each column or each coefficient, or maps some of them to values.
        """
        if hasattr(penalty_factor, "items") and isinstance(next(iter(penalty_factor.keys()), ""), str):
            penalty_factor = dict(penalty_factor.items())  # a pandas Series indexed by name, too
        if penalty_factor is None:
            factors = np.ones(self.count)
        elif isinstance(penalty_factor, Mapping):
            factors = self._mapped_factors(penalty_factor)
        else:
            factors = check_numbers("penalty_factor", penalty_factor)
            if factors.shape == (self.columns,):
                factors = factors[self.groups]
            elif factors.shape != (self.count,):
                raise ValueError(
                    f"penalty_factor has shape {factors.shape}, but X has {self.columns} columns"
                )
        if include is not None:
            factors[self.indices("include", include)] = 0.0
        return factors

    def require_names(self, names: tuple[str, ...] | None, owner: str) -> None:
        """Refuse a frame whose column names aren't the ones that ``owner`` was fitted on."""
        if self.names and names and self.names != names:
            missing, unseen = _absent(self.names, names), _absent(names, self.names)
            if not missing and not unseen:
                place = next(j for j, pair in enumerate(zip(self.names, names)) if pair[0] != pair[1])
                raise ValueError(
                    f"X has its columns in another order than {_source(owner)}: column {place} is "
                    f"{names[place]!r}, not {self.names[place]!r}. Select them in that order."
                )
            raise ValueError(f"X has other columns than {_source(owner)}: {missing=}, {unseen=}")

    def require_same(self, other: "Features", owner: str) -> None:
        """Refuse new data whose columns aren't the ones that ``owner`` was fitted on."""
        self.require_names(other.names, owner)
        if self.count != other.count:
            raise ValueError(
                f"X has {other.count} features, but {owner} is expecting {self.count} features as input"
                + (": pass a frame, whose factors it will encode" if self.factors else "")
            )

    def _mapped_factors(self, mapping: Mapping[Any, Any]) -> Floats:
        values = {key: check_number(f"penalty_factor[{key!r}]", value) for key, value in mapping.items()}
        dummies = {label: j for j, label in enumerate(self.labels) if label in values} if self.factors else {}
        whole = {key: value for key, value in values.items() if key not in dummies}
        factors = np.ones(self.columns)
        factors[self._positions("penalty_factor", whole)] = list(whole.values())
        factors = factors[self.groups]
        factors[list(dummies.values())] = [values[label] for label in dummies]
        return factors

    def _positions(self, argument: str, columns: Iterable[Any]) -> list[int]:
        """Find the caller's columns by name or index."""
        positions: list[int] = []
        lookup: dict[str, int] = {}
        for column in columns:
            if isinstance(column, str):
                lookup = lookup or dict(zip(self.names or (), range(self.columns)))
                if column not in lookup:
                    raise ValueError(
                        f"{argument} names the column {column!r}, which X doesn't have"
                        + (suggestion(column, self.names) if self.names else ": X has no column names")
                    )
                positions.append(lookup[column])
            elif not isinstance(column, Integral) or isinstance(column, bool):
                raise TypeError(f"{argument} takes column names or indices, got {column!r}")
            elif not -self.columns <= int(column) < self.columns:
                raise ValueError(f"{argument} holds the index {column}, but X has {self.columns} columns")
            else:
                positions.append(int(column))
        return positions


def suggestion(name: str, names: Iterable[str]) -> str:
    """Offer the closest of ``names``, if any is close, as the end of an error message."""
    from difflib import get_close_matches

    folded = {known.casefold(): known for known in names}
    close = get_close_matches(name.casefold(), folded, 1)
    return f". Did you mean {folded[close[0]]!r}?" if close else ""


def _source(owner: str) -> str:
    return owner if owner == FIRST_CHUNK else f"{owner} was fitted on"


def _absent(names: tuple[str, ...], others: tuple[str, ...]) -> list[str]:
    present = set(others)
    absent = [name for name in names if name not in present]
    return absent if len(absent) <= 10 else [*absent[:10], "..."]
