"""Run PyTorch's OpInfo database against refs: `python -m tests.conformance [OP ...]`.

With no arguments it runs every check on every op, and prints the table of docs/operators.md, which
also gives the method. For a quick look:

    python -m tests.conformance 'fft.*' sum --limit 5
    python -m tests.conformance softmax --check samples gradients --dtype float64

It exits with 1 if a call differs in a way that known.py does not account for.
"""

import argparse
import collections
import fnmatch
import gc
import re
import sys
import time

import torch

from tests.conformance import catalogue, harness
from tests.conformance.harness import Status


def _parse():
    parser = argparse.ArgumentParser(
        "python -m tests.conformance",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("ops", nargs="*", default=["*"], help="names in the database, or globs")
    parser.add_argument("--check", nargs="+", choices=harness.CHECKS, default=list(harness.CHECKS))
    parser.add_argument("--dtype", nargs="+", type=lambda name: getattr(torch, name))
    parser.add_argument("--limit", type=int, help="the most samples for each check and dtype")
    parser.add_argument("--show", type=int, default=2, help="failures to print for each check")
    options = parser.parse_args()
    names = []
    for pattern in options.ops:
        found = fnmatch.filter([*catalogue.OPERATORS, *catalogue.FOREACH], pattern)
        if not found and not catalogue.entries(pattern):
            parser.error(f"no op matches {pattern!r}")
        names += found or [pattern]
    options.ops = list(dict.fromkeys(names))
    return options


def _show_failures(name, check, outcomes, most):
    """Print one failure of each kind."""
    failures = [x.text for x in outcomes if x.status is Status.FAILED]
    kinds = {re.sub(r"[-+\d.e, ]+", "", x.partition("\n")[2])[:60]: x for x in reversed(failures)}
    if failures:
        print(f"{name}: {check}: {len(failures)} of {len(outcomes)} calls fail", flush=True)
    for text in list(kinds.values())[:most]:
        print(f"    {text}", flush=True)


def main():
    """Run what the command line asks for, and return the exit status."""
    options = _parse()
    gc.freeze()  # Each full collection would walk all that PyTorch has loaded.
    tallies = collections.defaultdict(harness.Tally)
    for done, name in enumerate(options.ops):
        if done % 25 == 24:
            print(f"{done} ops in {time.process_time():.0f} s", file=sys.stderr, flush=True)
        for check in options.check:
            outcomes = harness.outcomes(name, check, options.dtype, options.limit)
            tallies[check].add(name, check, outcomes)
            _show_failures(name, check, outcomes, options.show)
    print(f"\n{harness.table(tallies)}\n")
    for check, tally in tallies.items():
        for status, names in tally.ops.items():
            if status is not Status.COMPARED:
                print(f"{check}, {status.value}: {' '.join(names)}")
    print(f"\n{len(options.ops)} ops took {time.process_time():.0f} s of CPU time.")
    return int(any(tally.calls[Status.FAILED] for tally in tallies.values()))


if __name__ == "__main__":
    sys.exit(main())
