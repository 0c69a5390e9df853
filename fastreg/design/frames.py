"""Turn data frames into matrices, with a 0/1 column for each level of a factor."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastreg.design.features import Coding, Factor, Features
from fastreg.design.levels import Column
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.design.tables import Table, open_table

_SPARSE_SIZE = 2**20  # entries, and
_SPARSE_RATIO = 20  # coefficients for each of the caller's columns, above which the matrix is sparse


def read_frame(
    X: Any, coding: Coding | Features, counted: NDArray[np.bool_] | None = None, owner: str = "the model"
) -> tuple[Any, Features]:
    """Give a frame as a matrix, without a copy where its layout allows, and its columns.

    Under a ``Coding``, levels are learned from the ``counted`` rows. Fitted ``Features`` supply them.
    """
    table = open_table(X)
    names, others = _names(table), table.non_numeric()
    if isinstance(coding, Features):
        coding.require_names(names, owner)
    fitted = coding.factors if isinstance(coding, Features) else ()
    if 0 in X.shape:
        return np.empty(X.shape), Features(len(names), names)
    if not others and not fitted:
        return table.numbers(), Features(len(names), names)
    columns = {j: Column(table, j, names[j]) for j in sorted({*others, *(factor[0] for factor in fitted)})}
    if isinstance(coding, Features):
        features = _features(names, fitted)
        codes = {j: columns[j].match(levels, owner) for j, levels, _ in fitted}
    else:
        found = {j: own.levels(counted) for j, own in columns.items() if own.declared or not own.numeric}
        features = choose_coding(names, {j: levels for j, (levels, _) in found.items()}, coding)
        codes = {j: own for j, (_, own) in found.items()}
    objects = {j: column.numbers() for j, column in columns.items() if j not in codes}
    return _encode(table, features, codes, objects), features


def every_level(X: Any) -> Features:
    """Give a frame's columns with a 0/1 column for every level, used or not, of a categorical type."""
    table = open_table(X)
    names = _names(table)
    columns = {j: Column(table, j, names[j]) for j in table.non_numeric()}
    factors = [(j, own.all_levels(), 0) for j, own in columns.items() if own.declared or not own.numeric]
    return _features(names, tuple(factors))


def _names(table: Table) -> tuple[str, ...]:
    plain = set(map(type, table.names)) == {str}
    names = tuple(table.names if plain else map(str, table.names))
    if not (plain and table.unique_names) and len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise ValueError(f"X has {count} columns named {name!r}. Rename or drop all but one.")
    return names


def _features(names: tuple[str, ...], factors: tuple[Factor, ...]) -> Features:
    extra = sum(len(levels) - first - 1 for _, levels, first in factors)
    return Features(len(names) + extra, names, factors)


def choose_coding(names: tuple[str, ...], found: dict[int, tuple[str, ...]], coding: Coding) -> Features:
    """Drop a factor's first level, unless a penalty would make the predictions depend on which that is."""
    whole = _features(names, tuple((j, levels, int(len(levels) == 2)) for j, levels in found.items()))
    shrunk = np.zeros(len(names), bool)
    if coding.penalised:
        shrunk[whole.groups[whole.penalty_factors(coding.penalty_factor, coding.include) > 0]] = True
    return _features(
        names,
        tuple(
            (j, levels, first if shrunk[j] else int(len(levels) > 1)) for j, levels, first in whole.factors
        ),
    )


def _encode(table: Table, features: Features, codes: dict[int, Indices], objects: dict[int, Floats]) -> Any:
    """Join the numeric columns, the factors' 0/1 columns and the numbers held as ``objects``."""
    n, starts = len(table.frame), np.searchsorted(features.groups, np.arange(features.columns))
    plain = [j for j in range(features.columns) if j not in codes and j not in objects]
    blocks = [(starts[[j]], values[:, None]) for j, values in objects.items()]
    blocks += [(starts[plain], table.numbers(plain))] if plain else []
    ones = []  # each factor's rows with a 1, and the columns of those
    for j, _, first in features.factors:
        rows = np.flatnonzero(codes[j] >= first)
        ones.append((rows, codes[j][rows] + (starts[j] - first)))
    if n * features.count > _SPARSE_SIZE and features.count > _SPARSE_RATIO * features.columns:
        parts = [(np.ones(len(rows)), rows, places) for rows, places in ones]
        for places, block in blocks:
            stored = sparse.coo_array(block)
            parts.append((stored.data, stored.row, places[stored.col]))
        values, rows, places = map(np.concatenate, zip(*parts))
        return sparse.csc_array((values, (rows, places)), (n, features.count))
    reserve(n * features.count, f"encoding X as {features.count} columns")
    transposed = np.zeros((features.count, n))
    for places, block in blocks:
        transposed[places] = block.T
    for rows, places in ones:
        transposed.ravel()[places * n + rows] = 1.0
    return transposed.T
