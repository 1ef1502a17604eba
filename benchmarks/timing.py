"""Timing for ratios within one run."""

import statistics
import time
from collections.abc import Callable


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(
    contenders: dict[str, Callable[[], object]], repeats: int, calls_per_turn: int = 1
) -> dict[str, float]:
    """After one turn each to warm up, they take turns, so that drift affects all alike.

    Only a turn's last call counts: a short one would otherwise pay for its predecessor's mess.
    """
    times = {name: [] for name in contenders}
    for _ in range(repeats + 1):
        for name, work in contenders.items():
            turn = [seconds(work) for _ in range(calls_per_turn)]
            times[name].append(turn[-1])
    return {name: statistics.median(own[1:]) for name, own in times.items()}


def show(what: str, value: float, target: str = "") -> None:
    print(f"{what:68s}{value:9.3f}  {target}".rstrip(), flush=True)
