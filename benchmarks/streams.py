"""A long stream of rows, in a module of its own so that a fresh process can import it."""

import time
from itertools import cycle, islice

import numpy as np
import psutil

import fastreg as fr


def blocks(rows, p=50, count=8):
    """Draw the chunks that a stream goes round: far more than the caches hold."""
    rng = np.random.default_rng(0)
    coef = rng.normal(size=p) * (np.arange(p) % 5 == 0)
    return [(X, X @ coef + rng.normal(size=rows)) for X in rng.standard_normal((count, rows, p))]


def stream(chunks, count):
    """Go round ``chunks`` for so many in all."""
    return islice(cycle(chunks), count)


def cross_validate(chunks):
    """Fit a lasso by 10-fold cross-validation in one pass."""
    return fr.LassoCV(cv=10).fit(fr.Moments.from_chunks(chunks, folds=10))


def footprints(rows, counts):
    """Give the seconds, and this process's peak resident bytes, for a stream of each number of chunks."""
    chunks, process, sizes, found = blocks(rows), psutil.Process(), [], []

    def watched(count):
        for chunk in stream(chunks, count):
            yield chunk
            sizes.append(process.memory_info().rss)

    cross_validate(watched(len(chunks)))
    for count in counts:
        start = time.perf_counter()
        cross_validate(watched(count))
        found.append((time.perf_counter() - start, max(*sizes, process.memory_info().rss)))
    return found
