"""Random variates for simulation. Each is a function of its replicate's key and its position alone.

So a sample is the same however it is cut into blocks of replicates or of rows. A variate that needs
rejection takes its further bits from a stream of its own.
"""

from math import exp, log, sqrt
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from fastreg.kernels.runtime.language import (
    Array,
    Ints,
    OutCube,
    OutInts,
    OutMat,
    OutVec,
    Vec,
    kernel,
    prefetch,
)
from fastreg.kernels.streams import random_below, random_bits

Keys = Annotated[NDArray[np.uint64], Array("uint64", 1)]
OutKeys = Annotated[NDArray[np.uint64], Array("uint64", 1, True)]

STEP = 2.0**-52
CACHED = 2**17  # counts that stay in the cache


@kernel
def replicate_keys(seed: int, purpose: int, first: int, keys: OutKeys) -> None:
    """Give the keys of replicates ``first`` onwards in one of a seed's families of streams."""
    family = random_bits(random_bits(np.uint64(seed), 0), purpose)
    for i in range(keys.shape[0]):
        keys[i] = random_bits(family, first + i)


@kernel
def unit(bits: np.uint64) -> float:
    """Turn the top 52 bits into a uniform number strictly between 0 and 1."""
    return (np.int64(bits >> np.uint64(12)) + 0.5) * STEP


@kernel
def normal_beyond_core(bits: np.uint64, edges: Vec) -> float:
    """Finish a ziggurat draw (Marsaglia and Tsang) that may lie in a layer's wedge or in the tail."""
    key, used = bits, 0
    while True:
        layer = np.int64(bits & np.uint64(255))
        x = (2.0 * unit(bits) - 1.0) * edges[layer]
        if abs(x) < edges[layer + 1]:
            return x
        while layer == 0:
            excess = -log(unit(random_bits(key, used))) / edges[1]
            if -2.0 * log(unit(random_bits(key, used + 1))) > excess * excess:
                return edges[1] + excess if x > 0.0 else -edges[1] - excess
            used += 2
        low, high = exp(-0.5 * edges[layer] * edges[layer]), exp(-0.5 * edges[layer + 1] * edges[layer + 1])
        if low + unit(random_bits(key, used)) * (high - low) < exp(-0.5 * x * x):
            return x
        bits = random_bits(key, used + 1)
        used += 2


@kernel
def normals(key: np.uint64, first: int, edges: Vec, out: OutVec) -> None:
    """Write a stream's standard normal variates from position ``first`` on."""
    for i in range(out.shape[0]):
        bits = random_bits(key, first + i)
        layer = np.int64(bits & np.uint64(255))
        x = (2.0 * unit(bits) - 1.0) * edges[layer]
        out[i] = x if abs(x) < edges[layer + 1] else normal_beyond_core(bits, edges)


@kernel
def chi_square(key: np.uint64, df: float, edges: Vec) -> float:
    """Draw a chi-square variate with at least 2 degrees of freedom, by Marsaglia and Tsang's gamma method."""
    d, used = 0.5 * df - 1.0 / 3.0, 0
    while True:
        x = normal_beyond_core(random_bits(key, used), edges)
        root, u = 1.0 + x / sqrt(9.0 * d), unit(random_bits(key, used + 1))
        v = root * root * root
        if v > 0.0 and (u < 1.0 - 0.0331 * x * x * x * x or log(u) < 0.5 * x * x + d * (1.0 - v + log(v))):
            return 2.0 * d * v
        used += 2


@kernel
def fill_uniform(keys: Keys, first: int, low: float, high: float, out: OutMat) -> None:
    """Write each stream's uniform variates, from position ``first`` on, to its row."""
    for stream in range(out.shape[0]):
        key, row = keys[stream], out[stream]
        for i in range(row.shape[0]):
            row[i] = low + (high - low) * unit(random_bits(key, first + i))


@kernel
def fill_normal(keys: Keys, first: int, edges: Vec, out: OutMat) -> None:
    """Write each stream's standard normal variates, from position ``first`` on, to its row."""
    for stream in range(out.shape[0]):
        normals(keys[stream], first, edges, out[stream])


@kernel
def fatten_tails(keys: Keys, first: int, df: float, edges: Vec, out: OutMat) -> None:
    """Turn standard normal variates into Student's t, scaled to variance 1."""
    for stream in range(out.shape[0]):
        for i in range(out.shape[1]):
            out[stream, i] *= sqrt((df - 2.0) / chi_square(random_bits(keys[stream], first + i), df, edges))


@kernel
def fill_bartlett(keys: Keys, counts: Ints, edges: Vec, out: OutCube) -> None:
    """Draw the moments of ``counts[part] > q + 1`` standard normal rows, for each stream and part.

    ``out`` is (streams * parts, q + 1, q) and comes in as zeros. The first q rows of each entry become a
    triangular factor of the centred cross-products, and the last row the mean.
    """
    parts, q = counts.shape[0], out.shape[2]
    for task in range(out.shape[0]):
        key, count = random_bits(keys[task // parts], task % parts), counts[task % parts]
        for i in range(q):
            out[task, i, i] = sqrt(chi_square(random_bits(key, 2 * i), count - 1.0 - i, edges))
            normals(random_bits(key, 2 * i + 1), 0, edges, out[task, i, i + 1 :])
        normals(random_bits(key, 2 * q), 0, edges, out[task, q])
        for j in range(q):
            out[task, q, j] /= sqrt(count)


@kernel
def autoregress(rho: float, p: int, rows: OutMat) -> None:
    """Multiply each row's first p entries by L, where ``L L'`` has the entries ``rho ** |i - j|``."""
    fresh = sqrt(1.0 - rho * rho)
    for i in range(rows.shape[0]):
        row = rows[i]
        value = row[0]
        for j in range(1, p):
            value = rho * value + fresh * row[j]
            row[j] = value


@kernel
def autoregress_transposed(rho: float, rows: OutMat) -> None:
    """Multiply each row by the transpose of ``autoregress``'s L."""
    fresh, p = sqrt(1.0 - rho * rho), rows.shape[1]
    for i in range(rows.shape[0]):
        row, value = rows[i], 0.0
        for j in range(p - 1, 0, -1):
            value = row[j] + rho * value
            row[j] = fresh * value
        row[0] += rho * value


@kernel
def count_draws(key: np.uint64, size: int, class_rows: Ints, ends: Ints, counts: OutInts) -> None:
    """Count the copies of each row in a sample with replacement. See ``resample`` for the classes."""
    classes = ends.shape[0] - 1
    for i in range(size):
        if counts.shape[0] > CACHED:
            prefetch(counts[random_below(key, i + 48, counts.shape[0]) :])
        counts[random_below(key, i, counts.shape[0])] += 1
    lacking = False
    for label in range(classes):
        at = ends[label]
        while at < ends[label + 1] and counts[class_rows[at]] == 0:
            at += 1
        lacking = lacking or at == ends[label + 1]
    if lacking:
        for i in range(size):
            counts[random_below(key, i, counts.shape[0])] = 0
        for label in range(classes):
            at = ends[label] + random_below(key, size + label, ends[label + 1] - ends[label])
            counts[class_rows[at]] += 1
        for i in range(size - classes):
            counts[random_below(key, size + classes + i, counts.shape[0])] += 1


@kernel
def resample(
    keys: Keys, size: int, class_rows: Ints, ends: Ints, counts: OutInts, starts: OutInts, rows: OutInts,
    copies: OutVec,
) -> None:  # fmt: skip
    """Draw ``size`` rows with replacement for each key, as ascending distinct ``rows`` and their ``copies``.

    Class c has the rows ``class_rows[ends[c]:ends[c + 1]]``. A sample that lacks a class is drawn again,
    starting with one row of each. ``counts`` has a zero for each row, and the outputs one spare entry.
    """
    kept = 0
    for stream in range(keys.shape[0]):
        count_draws(keys[stream], size, class_rows, ends, counts)
        for row in range(counts.shape[0]):
            rows[kept], copies[kept] = row, counts[row]
            kept += counts[row] > 0
            counts[row] = 0
        starts[stream + 1] = kept
