"""Time a call. Peers' own environments import this file too, so it uses the standard library alone."""

import time

BUDGET = 0.4  # seconds of repeated calls
SLOW = 1.5  # a peer that takes longer is called once


def settle():
    """Wait until idle BLAS and OpenMP threads stop spinning on the cores."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def once(call):
    """Give the seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def rounds(seconds):
    """Choose how often to repeat a call that takes so long."""
    return 1 if seconds > SLOW else min(max(int(BUDGET / max(seconds, 1e-7)), 2), 2000)


def best(call, cap):
    """Give the best time of repeated calls, and the result. The first call runs inside ``with cap``."""
    settle()
    with cap:
        seconds, result = once(call)
    if seconds <= SLOW:
        seconds = min(seconds, once(call)[0])
        seconds = min([seconds] + [once(call)[0] for _ in range(rounds(seconds) - 1)])
    return seconds, result
