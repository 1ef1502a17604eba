"""Timing for ratios within one run."""

import statistics
import time
from collections.abc import Callable


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(contenders: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """After one call each to warm up, they take turns, so that drift affects all alike."""
    rounds = [[seconds(work) for work in contenders.values()] for _ in range(repeats + 1)]
    return dict(zip(contenders, map(statistics.median, zip(*rounds[1:], strict=True)), strict=True))


def show(what: str, value: float, target: str = "") -> None:
    print(f"{what:68s}{value:9.3f}  {target}".rstrip(), flush=True)
