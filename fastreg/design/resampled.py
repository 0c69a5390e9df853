"""Samples with replacement, kept as weights on their distinct rows."""

import numpy as np

from fastreg.design.batch import Batch, RowBatch
from fastreg.design.limits import Indices


class Resampled(RowBatch):
    """Tasks whose weights count the copies of each row."""


def sample_sizes(batch: Batch) -> Indices:
    """Give each task's n in a likelihood: every copy of a row counts, where a weighted row counts once."""
    if isinstance(batch, Resampled):
        return np.add.reduceat(batch.sets.weights, batch.sets.starts[:-1]).astype(np.int64)
    return batch.counts
