"""The options of a subset search, and the groups of columns that it chooses among."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastreg.caching import cached_property
from fastreg.design.batch import Batch
from fastreg.design.features import Features
from fastreg.design.limits import Indices, check_choice, check_count, check_flag, check_number

METHODS = ("auto", "exhaustive", "forward", "backward", "swap")
_WIDE = 2**19  # entries of a root past which forward and swap searches do without one
_DEFAULT_SIZES = 100  # beyond the forced groups, where they do

Flags = NDArray[np.int8]


@dataclass(frozen=True, eq=False)
class SubsetOptions:
    """How to search. The fields are the arguments of ``subset_path``, and the time of the call."""

    method: str = "auto"
    fit_intercept: bool = True
    include: Any = None
    exclude: Any = None
    column_groups: Any = None
    n_best: int = 1
    time_limit: float | None = None
    began: float = field(default_factory=monotonic)

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_flag("fit_intercept", self.fit_intercept)
        if check_count("n_best", self.n_best) > 1 and not self.proves:
            raise ValueError(
                f"n_best needs an exhaustive search, and method={self.method!r} keeps one subset a size"
            )
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit)
            if not self.proves:
                raise ValueError(
                    f"time_limit bounds an exhaustive search, and method={self.method!r} runs none"
                )

    @property
    def deadline(self) -> float:
        """The time, by ``monotonic``, at which to stop improving on forward selection."""
        return math.inf if self.time_limit is None else self.began + self.time_limit

    @property
    def proves(self) -> bool:
        """Whether the method runs branch and bound."""
        return self.method in ("auto", "exhaustive")

    @property
    def persists(self) -> bool:
        """Whether branch and bound goes on until it ends, or time does."""
        return self.method == "exhaustive" or self.time_limit is not None


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns in play, arranged so that each group is a run."""

    columns: Indices  # positions among the coefficients
    starts: Indices  # group g is columns[starts[g]:starts[g + 1]]
    forced: Flags  # (groups,)

    @classmethod
    def from_options(cls, features: Features, options: SubsetOptions) -> Self:
        """Resolve ``column_groups``, ``include`` and ``exclude``. Naming a column names its whole group."""
        labels = _group_labels(features, options.column_groups)
        if options.column_groups is options.include is options.exclude is None:
            return cls.from_labels(np.arange(features.count), labels, np.zeros(features.count, np.int8))
        forced, barred = np.zeros((2, features.count), np.int8)
        for flags, name in (forced, "include"), (barred, "exclude"):
            if getattr(options, name) is not None:
                flags[labels[features.indices(name, getattr(options, name))]] = 1
        if (clash := (forced & barred)[labels]).any():
            raise ValueError(
                f"include and exclude both name {features.labels[clash.argmax()]!r}, or its group"
            )
        if barred[labels].all():
            raise ValueError("exclude leaves no column to choose from")
        columns = np.argsort(labels, kind="stable")
        columns = columns[barred[labels[columns]] == 0]
        return cls.from_labels(columns, labels[columns], forced)

    @classmethod
    def from_labels(cls, columns: Indices, labels: Indices, forced: Flags) -> Self:
        """Make a group of each run of equal ``labels``, which index ``forced``."""
        edges = np.ones(len(labels) + 1, bool)
        edges[1:-1] = labels[1:] != labels[:-1]
        starts = np.flatnonzero(edges)
        return cls(columns, starts, forced[labels[starts[:-1]]])

    @property
    def groups(self) -> int:
        """The number of groups."""
        return len(self.forced)

    @cached_property
    def first(self) -> int:
        """The smallest size: the number of forced groups."""
        return int(np.count_nonzero(self.forced))

    @cached_property
    def widths(self) -> Indices:
        """The number of columns in each group."""
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def owners(self) -> Indices:
        """The group of each of ``columns``."""
        return np.repeat(np.arange(self.groups), self.widths)

    def is_whole(self, p: int) -> bool:
        """Tell whether ``columns`` is all p columns, in order."""
        return len(self.columns) == p and bool((self.columns[1:] > self.columns[:-1]).all())

    def restrict(self, batch: Batch) -> Batch:
        """Give the batch over ``columns``."""
        return batch if self.is_whole(batch.p) else batch.with_columns(self.columns)

    def is_large(self, batch: Batch, options: SubsetOptions) -> bool:
        """Tell whether a step on the root is too slow for every size to be visited by default."""
        p = len(self.columns)
        height = p if batch.data is None else min(int(batch.counts.max()), p)
        return height * p > _WIDE and options.method != "backward"

    def is_wide(self, batch: Batch, options: SubsetOptions) -> bool:
        """Tell whether the search is to do without a root."""
        return self.is_large(batch, options) and not options.persists

    def last_size(self, max_size: Any, batch: Batch, options: SubsetOptions) -> int:
        """Check ``max_size``, or choose it. Sizes stop where the rows are fitted exactly."""
        last = max(min(self.groups, int(batch.counts.max()) - options.fit_intercept), self.first)
        if max_size is None:
            return min(last, self.first + _DEFAULT_SIZES) if self.is_large(batch, options) else last
        if check_count("max_size", max_size, 0) < self.first:
            raise ValueError(f"max_size={max_size} is too small for the {self.first} columns of include")
        return min(int(max_size), last)

    def is_crowded(self, chosen: int, last: int) -> bool:
        """Tell whether a chosen size is so near the last one tried that a larger one may be better."""
        return chosen - self.first > 0.8 * (last - self.first)


def _group_labels(features: Features, column_groups: Any) -> Indices:
    """Label each coefficient with its group's first column. A factor is a group already."""
    labels = features.groups
    if column_groups is None:
        return labels
    listed = column_groups.values() if isinstance(column_groups, Mapping) else column_groups
    labels, seen = labels.copy(), np.zeros(features.count, bool)
    for group in listed if isinstance(listed, Iterable) else [listed]:
        if isinstance(group, str) or not isinstance(group, Iterable):
            raise TypeError(
                f"column_groups must hold lists of columns, such as [[0, 1], [4, 5]], got {group!r}"
            )
        columns = features.indices("column_groups", group)
        if seen[columns].any():
            twice = features.labels[columns[seen[columns].argmax()]]
            raise ValueError(f"column_groups has {twice!r} in two groups")
        seen[columns], labels[columns] = True, labels[columns[:1]]
    return labels
