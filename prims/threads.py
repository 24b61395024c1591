"""The worker threads that large jobs share, and their truce with the threads of BLAS."""

import collections
import contextlib
import functools
import itertools
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from prims.values import quiet


def usable_cores() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool() -> Any:
    """It starts its threads on demand, and a forked child inherits none of them."""
    from concurrent.futures import ThreadPoolExecutor  # With logging, a tenth of `import refs`.

    return ThreadPoolExecutor(256, "primref")


_COUNT = [usable_cores()]


def get_num_threads() -> int:
    """How many threads a large op uses: by default, one for each usable core."""
    return _COUNT[0]


def set_num_threads(count: int) -> None:
    """Set how many threads a large op uses. Results do not depend on it."""
    if operator.index(count) < 1:
        raise RuntimeError(f"set_num_threads: expected a positive count, got {count}.")
    _COUNT[0] = count


class _Share(threading.local):
    """Inside a parallel job, how many threads this one may spread a job of its own over."""

    threads: int | None = None


_SHARE = _Share()


def _claimed(queues: Sequence[collections.deque[int]], own: int) -> Iterator[int]:
    """The items of one queue from its front, and then what is left of the others from the back."""
    for turn in range(len(queues)):
        queue = queues[(own + turn) % len(queues)]
        with contextlib.suppress(IndexError):
            while True:
                yield queue.pop() if turn else queue.popleft()


def in_parallel(task: Callable[[Iterable[int]], None], length: int, grain: int = 1) -> None:
    """Share `range(length)` among calls of `task`, with one thread for each `grain` at most."""
    before = _SHARE.threads
    threads = before or _COUNT[0]
    parts = min(threads, length // grain)
    # Once the main thread has ended, as in an exit handler, a pool takes no more work.
    if parts < 2 or not threading.main_thread().is_alive():
        task(range(length))
        return
    bounds = itertools.pairwise(length * part // parts for part in range(parts + 1))
    queues = [collections.deque(range(*bound)) for bound in bounds]

    def work(own: int) -> None:
        _SHARE.threads = threads // parts
        task(_claimed(queues, own))

    others = [_pool().submit(quiet().run, work, own) for own in range(1, parts)]
    try:
        work(0)
    finally:
        _SHARE.threads = before
        for queue in queues:
            queue.clear()
        errors = [future.exception() for future in others if not future.cancel()]  # It waits.
    for error in filter(None, errors):
        raise error


def in_background(task: Callable[[], None]) -> None:
    """Start `task` on a worker. At exit it never runs, so nothing may wait for it."""
    if threading.main_thread().is_alive():
        _pool().submit(task)


@functools.cache
def blas_libraries() -> Any:
    """The control of each BLAS that is loaded. Whoever loads another clears this cache."""
    from threadpoolctl import ThreadpoolController  # It searches the loaded libraries.

    return ThreadpoolController().select(user_api="blas")


def _set_blas_threads(counts: Iterable[tuple[Any, int]]) -> None:
    for library, count in counts:
        library.set_num_threads(count)
    # Once a thread has set a count, threadpoolctl ignores all others until it leaves a `with`.
    with blas_libraries().select(user_api=[]).limit():
        pass


class _SerialBlas:
    """A block in which BLAS computes on the thread that calls it, so that ours have the cores.

    The setting belongs to the whole process, so it is undone when the last such block ends.
    """

    def __init__(self) -> None:
        self._lock, self._blocks = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._blocks:
                libraries = blas_libraries().lib_controllers
                self._counts = [(x, x.get_num_threads()) for x in libraries]
                _set_blas_threads((x, 1) for x in libraries)
            self._blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                _set_blas_threads(self._counts)


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=serial_blas.__init__)  # type: ignore[misc]
