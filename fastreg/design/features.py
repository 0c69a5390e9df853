"""What is known of the columns of X: how many, their names, and how arguments refer to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastreg.design.limits import Floats, Indices, check_number, check_numbers


@dataclass(frozen=True, eq=False)
class Coding:
    """What a method will do to each column, which decides whether a factor keeps all its levels."""

    penalised: bool = False
    penalty_factor: Any = None
    include: Any = None


UNPENALISED = Coding()


@dataclass(frozen=True)
class Features:
    """The columns that a model was fitted on."""

    count: int  # coefficients
    names: tuple[str, ...] | None = None  # of the caller's columns

    @property
    def groups(self) -> Indices:
        """The caller's column that each coefficient comes from, in ascending order."""
        return np.arange(self.count)

    @property
    def labels(self) -> list[str]:
        """A name for each coefficient, made up where X had none."""
        return list(self.names or (f"x{j}" for j in range(self.count)))

    def indices(self, argument: str, columns: Any) -> Indices:
        """Find the sorted coefficient positions of a column, or several, given by name or index."""
        if columns is None:
            return np.empty(0, np.int64)
        columns = [columns] if isinstance(columns, str | Integral) else columns
        return np.unique(np.array([self._index(argument, column) for column in columns], np.int64))

    def penalty_factors(self, penalty_factor: Any, include: Any = None) -> Floats:
        """Give each coefficient's penalty factor, from a value a column or a mapping. ``include`` gets 0."""
        factors = np.ones(self.count)
        if hasattr(penalty_factor, "items") and isinstance(next(iter(penalty_factor.keys()), ""), str):
            penalty_factor = dict(penalty_factor.items())  # a pandas Series indexed by name, too
        if isinstance(penalty_factor, Mapping):
            for column, factor in penalty_factor.items():
                factors[self.indices("penalty_factor", column)] = check_number("penalty_factor", factor)
        elif penalty_factor is not None:
            factors = check_numbers("penalty_factor", penalty_factor)
            if factors.shape != (self.count,):
                raise ValueError(f"penalty_factor has shape {factors.shape}, but X has {self.count} columns")
        if include is not None:
            factors[self.indices("include", include)] = 0.0
        return factors

    def require_same(self, other: "Features", owner: str) -> None:
        """Refuse new data whose columns aren't the ones that ``owner`` was fitted on."""
        if self.names and other.names and self.names != other.names:
            missing = [name for name in self.names if name not in other.names]
            unseen = [name for name in other.names if name not in self.names]
            if not missing and not unseen:
                raise ValueError(
                    f"X has its columns in another order than {owner} was fitted on: {list(self.names)}"
                )
            raise ValueError(f"X has other columns than {owner} was fitted on: {missing=}, {unseen=}")
        if self.count != other.count:
            raise ValueError(
                f"X has {other.count} features, but {owner} is expecting {self.count} features as input"
            )

    def _index(self, argument: str, column: Any) -> int:
        if isinstance(column, str):
            if not self.names or column not in self.names:
                raise ValueError(f"{argument} names the column {column!r}, which X doesn't have")
            return self.names.index(column)
        if not isinstance(column, Integral) or isinstance(column, bool):
            raise TypeError(f"{argument} takes column names or indices, got {column!r}")
        if not -self.count <= int(column) < self.count:
            raise ValueError(f"{argument} holds the index {column}, but X has {self.count} columns")
        return int(column) % self.count
