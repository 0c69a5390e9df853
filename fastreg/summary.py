"""``Summary``: a fitted model's coefficients with their standard errors, tests and confidence intervals."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from fastreg.design.limits import Floats, check_number
from fastreg.display import Result, table

if TYPE_CHECKING:
    import pandas as pd


def critical_value(level: Any, residual_df: float | None = None) -> float:
    """Give the standard errors that a two-sided interval spans each way: Student's, or else the normal's."""
    tail = (1 - check_number("level", level, 0, 1, strict=True)) / 2
    return -float(ndtri(tail) if residual_df is None else stdtrit(residual_df, tail))


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Result):
    """Coefficients and Wald tests. Each array has an entry a term, the intercept first if there is one.

    Attributes
    ----------
    names : list of str
    coef, std_error, statistic, p_value, lower, upper : ndarray of shape (terms,)
        ``statistic`` is t, or z where ``residual_df`` is ``None``. ``lower`` and ``upper`` bound the
        confidence interval at ``level``.
    aliased : list of str
        The terms that take part in a linear dependence. The data doesn't determine their coefficients, so
        their standard errors are NaN.
    measures : dict
        Figures of the whole fit, such as ``r_squared``. Each is also an attribute.
    """

    names: list[str]
    coef: Floats
    std_error: Floats
    residual_df: float | None = None
    level: float = 0.95
    measures: dict[str, float] = field(default_factory=dict)
    aliased: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_number("level", self.level, 0, 1, strict=True)

    def __getattr__(self, name: str) -> float:
        if name not in vars(self).get("measures", ()):
            raise AttributeError(f"this summary has no {name!r}")
        return self.measures[name]

    @property
    def statistic(self) -> Floats:
        """Each coefficient over its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has errors of 0
            return self.coef / self.std_error

    @property
    def p_value(self) -> Floats:
        """Two-sided p values for a coefficient of 0."""
        tail = -abs(self.statistic)
        return 2 * (ndtr(tail) if self.residual_df is None else stdtr(self.residual_df, tail))

    @property
    def lower(self) -> Floats:
        """The lower ends of the confidence intervals."""
        return self.coef - critical_value(self.level, self.residual_df) * self.std_error

    @property
    def upper(self) -> Floats:
        """The upper ends of the confidence intervals."""
        return self.coef + critical_value(self.level, self.residual_df) * self.std_error

    def to_frame(self) -> "pd.DataFrame":
        """Give a row for each term."""
        return table(self._columns(), self.names)

    def _columns(self) -> dict[str, Floats]:
        test = "z" if self.residual_df is None else "t"
        names = "coef", "std_error", "statistic", "p_value", "lower", "upper"
        return {test if name == "statistic" else name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        facts = [f"{len(self.names)} terms", *(f"{key}={value:.4g}" for key, value in self.measures.items())]
        return f"Summary({', '.join(facts + [f'aliased={self.aliased}'] * bool(self.aliased))})"

    def __str__(self) -> str:
        columns, width = self._columns(), max(map(len, self.names))
        lines = [" " * width + "".join(f"{name:>12}" for name in columns)]
        for name, *values in zip(self.names, *columns.values()):
            lines.append(name.ljust(width) + "".join(f"{value:12.4g}" for value in values))
        lines += ["", ", ".join(f"{name} = {value:.4g}" for name, value in self.measures.items())]
        lines += [f"Aliased: {', '.join(self.aliased)}"] if self.aliased else []
        return "\n".join(lines).rstrip()
