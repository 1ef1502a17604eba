"""Share the work on many rows among threads: the host's own, if a host is calling.

Between two steps of a training, the host's OpenMP threads spin on their cores. Threads of ours
would compete with them, so they serve only where the host's cannot be borrowed.
"""

import ctypes
import functools
import itertools
import math
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Integral

_ROWS_PER_THREAD = 200_000  # Fewer rows do not repay asking for a thread.

# GNU OpenMP hangs in a forked process if its parent has used threads.
_was_forked = threading.Event()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_was_forked.set)


def as_thread_limit(n_threads: object) -> int | None:
    if n_threads is None:
        return None
    if not isinstance(n_threads, Integral) or int(n_threads) < 1:
        raise ValueError(f"n_threads must be a positive integer or None; got {n_threads!r}.")
    return int(n_threads)


@functools.cache
def _cores() -> int:
    from joblib import cpu_count  # It knows a container's limit, and is slow to import.

    return int(cpu_count())


def _environment_limit() -> float:
    """Return the limit in OMP_NUM_THREADS, which Joblib and Dask set in their workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() else math.inf


@dataclass(frozen=True)
class Team:
    """The threads that may share the work."""

    size: int
    openmp: ctypes.CDLL | None = None  # The host's library, if its threads may be used.

    def run(self, work: Callable[[], None], n_workers: int) -> None:
        """Call ``work`` on at least ``n_workers`` threads, and wait. It must not raise."""
        if self.openmp is None:
            with ThreadPoolExecutor(n_workers - 1) as pool:  # No pool is left for a fork to break.
                for _ in range(n_workers - 1):
                    pool.submit(work)
                work()
            return
        # This thread stays out of the callback, where ctypes would drop a KeyboardInterrupt.
        callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: work())
        start, wait = self.openmp.GOMP_parallel_start, self.openmp.GOMP_parallel_end
        try:
            # A smaller team would make OpenMP end the other threads, and start them again.
            start(callback, None, self.size)
            work()
        finally:
            wait()


def own_team() -> Team:
    return Team(_cores())


@functools.cache
def library_in(module: str) -> ctypes.CDLL | None:
    """Return the compiled code that a host's module has loaded."""
    values = vars(sys.modules[module]).values()
    return next((each for each in values if isinstance(each, ctypes.CDLL)), None)


def host_team(module: str, size: int) -> Team:
    """Return the threads of the host that this module belongs to. A size of 0 means all."""
    library = library_in(module)
    if size <= 0:
        size = getattr(library, "omp_get_max_threads", _cores)()
    is_gnu = hasattr(library, "GOMP_parallel_start") and hasattr(library, "GOMP_parallel_end")
    may_borrow = is_gnu and not _was_forked.is_set()
    return Team(min(size, _cores()), library if may_borrow else None)


def map_blocks(
    work: Callable[[slice], float],
    n_rows: int,
    n_threads: int | None,
    find_team: Callable[[], Team] = own_team,
) -> list[float]:
    """Run ``work`` on blocks that together hold all rows. The results come in no fixed order."""
    n_workers = int(min(n_rows // _ROWS_PER_THREAD, n_threads or _environment_limit()))
    if n_workers < 2 or (team := find_team()).size < 2:
        return [work(slice(None))]
    n_workers = min(n_workers, team.size)
    numbers = itertools.count()  # Threads may share a count: no two get the same number.
    results: list[float] = []
    errors: list[BaseException] = []

    def take_blocks() -> None:
        try:
            while (k := next(numbers)) < n_workers:
                results.append(work(slice(k * n_rows // n_workers, (k + 1) * n_rows // n_workers)))
        except BaseException as error:  # Nothing can be raised through OpenMP.
            errors.append(error)

    team.run(take_blocks, n_workers)
    if errors:
        raise errors[0]
    return results
