"""Time one call beside another, within one run."""

import statistics
import time


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ratio(ours, peer, budget=0.5):
    """The median over alternating turns. A first turn that is short only warms up."""
    turns = [(seconds(ours), seconds(peer))]
    if (spent := sum(turns[0])) < 4 * budget:
        turns = [(seconds(ours), seconds(peer)) for _ in range(min(int(budget / spent) + 3, 51))]
    return statistics.median(a / b for a, b in turns)
