"""Grids of parameter values, and their grouping into as few solver calls as possible."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.limits import check_count
from fastreg.fits import Fits, concatenate
from fastreg.selection.protocol import PathMethod, Values


def check_grid(model: Any, grid: Any, automatic: tuple[str, ...] = ()) -> dict[str, Any]:
    """Check a grid's names, and list its values. An ``automatic`` parameter may be a count or function."""
    if not isinstance(grid, Mapping):
        raise TypeError(f"grid must map parameter names to lists of values, got {grid!r}")
    checked = {}
    known = model.get_params() if any(name not in automatic for name in grid) else automatic
    for name, values in grid.items():
        if name not in known:
            raise ValueError(f"grid names {name!r}, which is no parameter of {type(model).__name__}")
        if name in automatic and (isinstance(values, Integral) or callable(values)):
            checked[name] = values if callable(values) else check_count(f"grid[{name!r}]", values)
        elif isinstance(values, str) or not isinstance(values, Iterable):
            raise TypeError(f"grid[{name!r}] must be a list of values, got {values!r}")
        else:
            checked[name] = values.tolist() if isinstance(values, np.ndarray) else list(values)
            if not checked[name]:
                raise ValueError(f"grid[{name!r}] is empty")
    return checked


def grid_points(grid: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    """List every combination, the last parameter changing fastest."""
    return [dict(zip(grid, point)) for point in product(*grid.values())]


@dataclass(frozen=True, eq=False)
class Block:
    """The candidates that differ in path parameters alone."""

    model: PathMethod
    settings: dict[str, Any]
    values: Values


class Candidates:
    """The points of a grid, for each task of a batch.

    A path parameter's entry in the grid is a list of values, a count of automatic values, or a function
    from (model, batch) to values of shape (tasks, m). Automatic values differ from task to task.
    """

    def __init__(self, model: PathMethod, grid: Any, batch: Batch) -> None:
        grid = check_grid(model, model._default_grid() if grid is None else grid, model._path_parameters)
        self.names, self.tasks, self.blocks = list(grid), batch.tasks, []
        along = [name for name in grid if name in model._path_parameters and _numeric(grid[name])]
        ranks = {name: list(range(len(grid[name]))) for name in grid if name not in along}
        keys = []
        for point in grid_points(ranks):
            settings = {name: grid[name][rank] for name, rank in point.items()}
            twin = model._with(settings)
            axes = [_resolve(twin, name, grid[name], batch) for name in along]
            mesh: Any = np.indices([axis.shape[1] for axis in axes]).reshape(len(axes), -1) if axes else []
            self.blocks.append(Block(twin, settings, {n: a[:, i] for n, a, i in zip(along, axes, mesh)}))
            place = point | dict(zip(along, mesh))
            keys.append(np.column_stack(np.broadcast_arrays(0, *(place[name] for name in grid))))
        self.order = np.lexsort(np.vstack(keys).T[::-1])  # the grid's order, in the blocks' numbering

    def __len__(self) -> int:
        return len(self.order)

    def solve(self, batch: Batch) -> Fits:
        """Fit every candidate. ``batch`` may hold a run of several tasks, such as folds, for each of ours."""
        run = batch.tasks // self.tasks
        parts = [
            block.model._solve(
                batch, {name: np.repeat(own, run, axis=0) for name, own in block.values.items()}
            )
            for block in self.blocks
        ]
        return parts[0] if len(parts) == 1 else concatenate(parts, batch.p).take(self.order)

    def params(self, task: int = 0) -> list[dict[str, Any]]:
        """List one task's candidates, in the grid's order."""
        points = []
        for block in self.blocks:
            rows = zip(*(values[task].tolist() for values in block.values.values())) if block.values else [()]
            points += [block.settings | dict(zip(block.values, row)) for row in rows]
        return [{name: points[index][name] for name in self.names} for index in self.order]


def _numeric(values: Any) -> bool:
    return not isinstance(values, list) or all(issubclass(kind, Real) for kind in set(map(type, values)))


def _resolve(model: PathMethod, name: str, values: Any, batch: Batch) -> Any:
    if isinstance(values, list):
        return np.tile(values, (batch.tasks, 1))
    return values(model, batch) if callable(values) else model._auto_values(name, batch, values)
