"""Screen the columns of a batch against residuals, on a float32 copy of X."""

from weakref import WeakKeyDictionary

import numpy as np

from fastreg.design.batch import Batch
from fastreg.design.data import Data
from fastreg.design.limits import Floats, Indices, reserve
from fastreg.kernels.runtime.threads import thread_count
from fastreg.kernels.scan import TILE, Scan, Sketch, make_sketch, scan_columns

_screens: "WeakKeyDictionary[Data, dict[tuple[bool, int], Screen]]" = WeakKeyDictionary()


class Screen:
    """The float32 copy of a batch's X. Dense columns are shifted by a row of their own if ``centred``."""

    def __init__(self, batch: Batch, centred: bool) -> None:
        X, values = batch.matrix, batch.require_rows("this route").X
        size = len(X.values) if len(X.starts) else -(-X.p // TILE) * TILE * X.n * batch.slabs
        reserve(size / 2, "a float32 copy of X")
        origins = values[:: X.n].copy() if centred and not len(X.starts) else np.zeros((batch.slabs, X.p))
        sketch = Sketch(np.empty(size, np.float32), origins, np.ones(X.p), np.empty(origins.shape))
        make_sketch(X, sketch)
        squares = sketch.squares.max(axis=0)
        if (
            squares.max() > 1e40 or squares.min(where=squares > 0, initial=1.0) < 1e-40
        ):  # past float32's range
            sketch = sketch._replace(scales=np.where(squares > 0, squares, 1.0) ** -0.5)
            make_sketch(X, sketch)
        self.X, self.values, self.scales = X, sketch.values, sketch.scales
        # Rounding errors add up like a random walk, and this is many times their spread.
        self.margins = np.sqrt(sketch.squares) * (2.0**-23 * (4 + np.sqrt(X.n)))

    def scan(
        self,
        residuals: Floats,
        starts: Indices,
        slabs: Indices,
        alphas: Floats,
        ahead: Floats,
        inverses: Floats,
        positive: bool,
        scores: Floats,
    ) -> np.ndarray:
        """Score the columns for each task, and tell which residuals have violators. See ``Scan``."""
        lengths = np.sqrt(np.vecdot(residuals, residuals))
        units = np.zeros((len(residuals) + 1, self.X.n + 3), np.float32)
        units[:-1, :-3] = residuals / np.where(lengths > 0, lengths, 1.0)[:, None]
        units = units.T.copy() if len(self.X.starts) else units
        groups, workers = np.arange(slabs[0], slabs[-1] + 1), thread_count()
        scan = Scan(units, starts, groups, lengths, alphas, self.margins, inverses, ahead, positive)
        rows = (
            len(residuals) if len(groups) == 1 else int(np.diff(starts[:: len(slabs) // len(groups)]).max())
        )
        violations, scratch = (
            np.zeros((workers, len(residuals))),
            np.empty((workers, rows + 1, TILE), np.float32),
        )
        scan_columns(self.X, self.values, scan, scores, violations, scratch)
        return violations.sum(axis=0) > 0


def screen_of(batch: Batch, centred: bool) -> Screen:
    """Make the screen once for all the batches over the same data."""
    made = _screens.setdefault(batch.require_rows("this route"), {})
    if (centred, batch.slabs) not in made:
        made[centred, batch.slabs] = Screen(batch, centred)
    return made[centred, batch.slabs]
