"""The random streams of a run of replicates."""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache

import numpy as np
from numpy.typing import NDArray

from fastreg.design.limits import Floats, Indices
from fastreg.kernels.draws import fatten_tails, fill_bartlett, fill_normal, fill_uniform, replicate_keys


class Use(IntEnum):
    """What a replicate draws. Each use has its own stream, so that changing the noise leaves X alone."""

    DESIGN = 0
    NOISE = 1
    TAILS = 2
    MODEL = 3


@dataclass(frozen=True)
class Streams:
    """Replicates ``first`` to ``first + count`` of a seed. Arrays have one entry a replicate on axis 0."""

    seed: int
    first: int
    count: int
    family: int = 0  # 0 draws the training sets, and others draw independently of them

    def one(self, index: int) -> "Streams":
        """Keep one replicate."""
        return replace(self, first=self.first + index, count=1)

    def keys(self, use: Use) -> NDArray[np.uint64]:
        """Give each replicate's key."""
        keys = np.empty(self.count, np.uint64)
        replicate_keys(self.seed, self.family * len(Use) + use.value, self.first, keys)
        return keys

    def uniform(self, use: Use, rows: range, low: float = 0.0, high: float = 1.0) -> Floats:
        """Draw a uniform variate for each row."""
        out = np.empty((self.count, len(rows)))
        fill_uniform(self.keys(use), rows.start, low, high, out)
        return out

    def normal(self, use: Use, rows: range, width: int) -> Floats:
        """Draw ``width`` standard normal variates for each row."""
        out = np.empty((self.count, len(rows) * width))
        fill_normal(self.keys(use), rows.start * width, ziggurat(), out)
        return out.reshape(self.count, len(rows), width)

    def noise(self, rows: range, df: float | None) -> Floats:
        """Draw a variate with mean 0 and variance 1 for each row: normal, or Student's t."""
        out = self.normal(Use.NOISE, rows, 1).reshape(self.count, -1)
        if df is not None:
            fatten_tails(self.keys(Use.TAILS), rows.start, df, ziggurat(), out)
        return out

    def bartlett(self, counts: Indices, q: int) -> Floats:
        """Draw the moments of standard normal samples of the sizes ``counts``. See ``fill_bartlett``."""
        out = np.zeros((self.count * len(counts), q + 1, q))
        fill_bartlett(self.keys(Use.DESIGN), counts, ziggurat(), out)
        return out


@cache
def ziggurat() -> Floats:
    """Give the right edges of 256 layers of equal area under ``exp(-x^2 / 2)``, from the bottom up."""
    tail = 3.654152885361009  # the one start from which the layers end at the mode
    height = math.exp(-tail * tail / 2)
    area = tail * height + math.sqrt(math.pi / 2) * math.erfc(tail / math.sqrt(2))
    edges = [area / height, tail]
    while len(edges) < 256:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0])
