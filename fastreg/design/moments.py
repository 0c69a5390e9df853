"""``Moments``: all that a least-squares method needs to know of the rows."""

from dataclasses import dataclass
from typing import Any, Self

from fastreg.design.batch import Batch, MomentBatch, RowBatch
from fastreg.design.data import Response, check_data
from fastreg.design.features import UNPENALISED, Coding, Features
from fastreg.design.limits import Floats, Indices
from fastreg.kernels.moments import Stack
from fastreg.kernels.runtime.threads import use_threads


@dataclass(frozen=True, eq=False)
class Moments:
    """Row count, total weight, means and centred cross-products of ``[X y]``."""

    counts: Indices
    weights: Floats
    origins: Floats
    offsets: Floats
    crosses: Floats
    features: Features

    @classmethod
    def from_data(cls, X: Any, y: Any, sample_weight: Any = None, *, n_jobs: int | None = None) -> Self:
        """Compute the moments of data in memory."""
        with use_threads(n_jobs):
            batch = RowBatch(check_data(X, y, sample_weight, "numbers"))
            return cls(batch.counts, *batch.moments, batch.features)

    def batch(self) -> Batch:
        """Give the one task that these moments describe."""
        return MomentBatch(
            Stack(self.weights, self.origins, self.offsets, self.crosses), self.counts, self.features
        )


def check_input(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    response: Response = "number",
    coding: Coding = UNPENALISED,
    groups: Any = None,
) -> Batch:
    """Turn whatever a caller passes as training data into a batch of one task."""
    if isinstance(X, Moments):
        if y is not None or sample_weight is not None:
            raise ValueError("Moments already hold y and the weights: leave out y and sample_weight")
        return X.batch()
    return RowBatch(check_data(X, y, sample_weight, response, coding, groups))
