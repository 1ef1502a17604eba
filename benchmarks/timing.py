"""Timing for ratios within one run."""

import statistics
import sys
import time
from collections.abc import Callable
from operator import truediv


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _turns(
    contenders: dict[str, Callable[[], object]], repeats: int, calls_per_turn: int
) -> dict[str, list[float]]:
    """After one turn each to warm up, they take turns, so that drift affects all alike.

    Only a turn's last call counts: a short one would otherwise pay for its predecessor's mess.
    """
    times = {name: [] for name in contenders}
    for _ in range(repeats + 1):
        for name, work in contenders.items():
            turn = [seconds(work) for _ in range(calls_per_turn)]
            times[name].append(turn[-1])
    return {name: own[1:] for name, own in times.items()}


def median_seconds(
    contenders: dict[str, Callable[[], object]], repeats: int, calls_per_turn: int = 1
) -> dict[str, float]:
    times = _turns(contenders, repeats, calls_per_turn)
    return {name: statistics.median(own) for name, own in times.items()}


def median_ratios(
    contenders: dict[str, Callable[[], object]], repeats: int, calls_per_turn: int = 1
) -> dict[str, float]:
    """Each one's time over the first one's in the same turn, which cancels slow drift."""
    times = _turns(contenders, repeats, calls_per_turn)
    first = times.pop(next(iter(times)))
    return {name: statistics.median(map(truediv, own, first)) for name, own in times.items()}


def run_sections(*sections: Callable[[], None]) -> None:
    """Those that are named on the command line, or else all."""
    by_name = {section.__name__: section for section in sections}
    for name in sys.argv[1:] or by_name:
        by_name[name]()


def show(what: str, value: float, target: str = "") -> None:
    print(f"{what:68s}{value:9.3f}  {target}".rstrip(), flush=True)
