"""Cross-validate a grid on every task of a batch, with all folds in one solver call."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.folds import Split, Splitting, split
from fastreg.design.limits import Indices, check_choice
from fastreg.fits import Fits, squared_error
from fastreg.kernels.linalg import EPS
from fastreg.progress import Progress
from fastreg.selection.grid import Candidates
from fastreg.selection.protocol import PathMethod
from fastreg.selection.rules import RULES, FoldErrors
from fastreg.selection.scoring import Scoring


@dataclass(frozen=True, eq=False)
class Search:
    """Every candidate fitted on all of each task's rows, its validation errors, and each task's choice."""

    candidates: Candidates
    fits: Fits
    validation: FoldErrors
    best: Indices

    @property
    def chosen(self) -> Fits:
        """Each task's chosen model."""
        return self.fits.take(self.best[:, None])


def search(
    model: PathMethod, grid: Any, batch: Batch, splitting: Splitting, rule: str = "min", scoring: Any = None
) -> Search:
    """Cross-validate ``grid``, or the model's default grid, and choose by ``rule``."""
    check_choice("rule", rule, RULES)
    measure, loo = Scoring(model, scoring), splitting.cv == "loo"
    splits = split(batch, splitting)
    if not loo:  # cut first, so that the automatic grid's pass over the rows serves the folds too
        splits = chain([next(splits)], splits)
    candidates = Candidates(model, grid, batch)
    fits = candidates.solve(batch)
    validation = _closed_form(candidates, batch) if loo and measure.loss is model._losses[None] else None
    validation = validation or validate(candidates, splits, measure, weighted=loo)
    # Squared errors that differ by no more than the rounding of y's variance are equal.
    floor = 0.0
    if measure.loss is squared_error:
        floor = 16 * EPS * batch.response.squares.mean(axis=1) / batch.response.weight
    return Search(
        candidates, fits, validation, validation.choose(rule, fits.df, fits.details.get("alpha"), floor)
    )


def _closed_form(candidates: Candidates, batch: Batch) -> FoldErrors | None:
    data, parts = batch.require_rows("leave-one-out"), []
    if data.groups is not None or batch.counts.min() < 2 or np.ptp(batch.counts):
        return None
    for block in candidates.blocks:
        errors = block.model._leave_one_out(batch, block.values)
        if errors is None:
            return None
        parts.append(errors)
    weights = np.array([batch.rows(task)[1] for task in range(batch.tasks)])
    return FoldErrors(parts[0] if len(parts) == 1 else np.concatenate(parts, 1)[:, candidates.order], weights)


def validate(candidates: Candidates, splits: Iterable[Split], measure: Scoring, weighted: bool) -> FoldErrors:
    """Refit and score the candidates on every split. With ``weighted``, a fold counts as its rows' weight."""
    tasks, errors, weights = candidates.tasks, [], []
    with Progress(None, "folds") as progress:
        for piece in splits:
            fits = candidates.solve(piece.train)
            found = measure.errors(fits, piece.held, piece.train)
            errors.append(found.reshape(tasks, -1, len(candidates)).mT)
            if weighted:
                weights.append(
                    np.reshape([piece.held.rows(t)[1].sum() for t in range(piece.held.tasks)], (tasks, -1))
                )
            progress.advance(piece.held.tasks)
    joined = np.concatenate(errors, axis=2)
    spread = measure.spread(fits, piece.held) if joined.shape[2] == 1 else None
    return FoldErrors(joined, np.hstack(weights) if weighted else None, spread)
