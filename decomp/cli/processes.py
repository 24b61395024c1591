"""Checking many ops in several processes, any of which a kernel may kill."""

import contextlib
import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

from decomp.oracle.report import Report

#: For fewer ops than this, starting processes costs more than it saves.
_OPS_FOR_PROCESSES = 16


def reports_for(
    check: Callable[[str], Report], names: list[str], jobs: int | None
) -> Iterator[Report]:
    """`check` of each name in order, in `jobs` processes, or in as many as are worth starting."""
    if jobs is None:
        jobs = (os.cpu_count() or 1) if len(names) >= _OPS_FOR_PROCESSES else 1
    if jobs == 1:
        yield from map(check, names)
        return
    done = 0
    while done < len(names):
        for report in _until_one_dies(check, names[done:], jobs):
            done += 1
            yield report
        if done < len(names):
            # A process died. Checking the next op by itself shows whether that op was the cause.
            died = Report(names[done], notes=["the process that checked it died."])
            yield from list(_until_one_dies(check, [names[done]], 1)) or [died]
            done += 1


def _until_one_dies(
    check: Callable[[str], Report], names: list[str], jobs: int
) -> Iterator[Report]:
    pool = ProcessPoolExecutor(min(jobs, len(names)), multiprocessing.get_context("spawn"))
    try:
        with contextlib.suppress(BrokenExecutor):
            yield from pool.map(check, names)
    finally:
        pool.shutdown(cancel_futures=True)
