"""Counter-based random numbers (SplitMix64), and the dealing of rows to folds."""

import numpy as np

from fastreg.kernels.runtime.language import Ints, OutInts, OutVec, Vec, kernel

# Numba turns uint64 mixed with int64 into float64, so every operand below is a uint64.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
FIRST_MIXER = np.uint64(0xBF58476D1CE4E5B9)
SECOND_MIXER = np.uint64(0x94D049BB133111EB)


@kernel
def random_bits(seed: np.uint64, counter: int) -> np.uint64:
    """Return output number ``counter``, from 0, of SplitMix64 started at ``seed``."""
    bits = seed + np.uint64(counter + 1) * GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * FIRST_MIXER
    bits = (bits ^ (bits >> np.uint64(27))) * SECOND_MIXER
    return bits ^ (bits >> np.uint64(31))


@kernel
def random_below(seed: np.uint64, counter: int, limit: int) -> int:
    """Return an integer in ``range(limit)``, for a limit under 2^32."""
    return int(((random_bits(seed, counter) >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


@kernel
def deal_runs(seed: int, first_run: int, k: int, labels: OutInts) -> None:
    """Fill each run of k labels with a permutation of ``range(k)`` set by the seed and the run's index."""
    key = random_bits(np.uint64(seed), 0)
    for run in range(labels.shape[0] // k):
        hand = labels[run * k : (run + 1) * k]
        for i in range(k):
            j = random_below(key, (first_run + run) * k + i, i + 1)
            hand[i] = hand[j]
            hand[j] = i


@kernel
def sort_by_label(
    labels: Ints, rows: Ints, weights: Vec, ends: OutInts, rows_out: OutInts, weights_out: OutVec
) -> None:
    """Stable counting sort. ``ends`` comes in as the start of each label's run and leaves as its end."""
    for i in range(labels.shape[0]):
        place = ends[labels[i]]
        rows_out[place], weights_out[place], ends[labels[i]] = rows[i], weights[i], place + 1
