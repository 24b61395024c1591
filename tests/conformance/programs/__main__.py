"""Run random programs by every route: `python -m tests.conformance.programs [COUNT]`.

It prints each program that fails, shrunk, as code that runs from the root of the repository, and
then the table of docs/operators.md. It exits with 1 if any failed.
"""

import argparse
import gc
import signal
import sys
import time

from tests.conformance.programs.generation import generated
from tests.conformance.programs.judging import FAILED, ROUTES, Tally

#: The seconds of CPU time after which a program counts as a hang.
_PATIENCE = 20


class _TooSlow(BaseException):
    """It passes the handlers that take an exception for a route's answer."""


def _give_up(*_):
    raise _TooSlow


def main():
    """Run what the command line asks for, and return the exit status."""
    parser = argparse.ArgumentParser("python -m tests.conformance.programs", description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=100, help="how many programs")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first")
    parser.add_argument("--seeds", type=int, nargs="+", help="run these, in place of a count")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=ROUTES)
    options = parser.parse_args()
    gc.freeze()  # Each full collection would walk all that PyTorch has loaded.
    signal.signal(signal.SIGPROF, _give_up)
    tally, slow = Tally(), []
    for seed in options.seeds or range(options.first, options.first + options.count):
        signal.setitimer(signal.ITIMER_PROF, _PATIENCE)
        try:
            report = tally.add(seed, options.routes)
        except _TooSlow:
            slow.append(seed)
            report = f"# Seed {seed} took too long.\n{generated(seed).function_source()}"
        signal.setitimer(signal.ITIMER_PROF, 0)
        if report:
            print(report, end="\n\n", flush=True)
        if tally.programs % 500 == 0:
            print(f"{tally.programs} programs in {time.process_time():.0f} s", file=sys.stderr)
    print(tally.table())
    print(f"\n{tally.programs} programs of {len(tally.ops)} ops took {time.process_time():.0f} s.")
    return int(bool(slow) or any(counts[FAILED] for counts in tally.routes.values()))


if __name__ == "__main__":
    sys.exit(main())
