"""The worker threads that large pointwise jobs share."""

import functools
import itertools
import operator
import os
import threading
from collections.abc import Callable
from typing import Any

from prims.values import quiet


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool() -> Any:
    """It starts its threads on demand, and a forked child inherits none of them."""
    from concurrent.futures import ThreadPoolExecutor  # With logging, a tenth of `import refs`.

    return ThreadPoolExecutor(256, "primref")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)

_COUNT = [_usable_cores()]


def get_num_threads() -> int:
    """How many threads a large pointwise op uses: by default, one for each usable core."""
    return _COUNT[0]


def set_num_threads(count: int) -> None:
    """Set how many threads a large pointwise op uses. Results do not depend on it."""
    if operator.index(count) < 1:
        raise RuntimeError(f"set_num_threads: expected a positive count, got {count}.")
    _COUNT[0] = count


def in_parallel(task: Callable[[int, int], None], length: int, grain: int) -> None:
    """Call `task(start, stop)` on even parts of `range(length)`, none shorter than `grain`."""
    parts = min(_COUNT[0], length // grain)
    # Once the main thread has ended, as in an exit handler, a pool takes no more work.
    if parts < 2 or not threading.main_thread().is_alive():
        task(0, length)
        return
    bounds = [length * part // parts for part in range(parts + 1)]
    others = [
        _pool().submit(quiet().run, task, start, stop)
        for start, stop in itertools.pairwise(bounds[1:])
    ]
    try:
        task(0, bounds[1])
    finally:
        for future in others:
            future.exception()  # It waits.
    for future in others:
        future.result()


def in_background(task: Callable[[], None]) -> None:
    """Start `task` on a worker. At exit it never runs, so nothing may wait for it."""
    if threading.main_thread().is_alive():
        _pool().submit(task)
