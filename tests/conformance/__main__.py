"""Run PyTorch's OpInfo database against refs: `python -m tests.conformance [OP ...]`.

With no arguments it runs every check on every call of every op. For a quick look:

    python -m tests.conformance 'fft.*' sum --limit 5
    python -m tests.conformance softmax --check samples gradients --dtype float64

A call passes if each element is within `assert_close` of eager's or closer to the exact value, the
results alias the same arguments, and the arguments end up alike; or if both raise the same class.
Calls that are random or leave memory uninitialised are judged on shape and dtype.
"""

import argparse
import fnmatch
import re
import sys

import torch

from tests.conformance import catalogue, harness


def _parse():
    parser = argparse.ArgumentParser(
        "python -m tests.conformance",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("ops", nargs="*", default=["*"], help="names in the database, or globs")
    parser.add_argument("--check", nargs="+", choices=harness.CHECKS, default=list(harness.CHECKS))
    parser.add_argument("--dtype", nargs="+", type=lambda name: getattr(torch, name))
    parser.add_argument("--limit", type=int, help="the most calls for each check and dtype")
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


def _distinct(failures):
    """The failures, with one of each kind first."""
    kinds = {}
    for failure in failures:
        kinds.setdefault(re.sub(r"[-+\d.e, ]+", "", failure.problem)[:60], failure)
    first = list(kinds.values())
    return first + [failure for failure in failures if not any(failure is f for f in first)]


def _summarise(title, passed):
    print(f"\n{title}")
    for check, outcomes in passed.items():
        if outcomes:
            good, failing = sum(outcomes.values()), [n for n, ok in outcomes.items() if not ok]
            share = f"{good:3} of {len(outcomes):3} {good / len(outcomes):6.1%}"
            print(f"  {check:13} {share}  {' '.join(failing)}")


def main():
    """Run what the command line asks for, and return the exit status."""
    options = _parse()
    passed = {"operators": {}, "foreach": {}}
    shown_everywhere = set()
    for name in options.ops:
        for check in options.check:
            outcomes = harness.outcomes(name, check, options.dtype, options.limit)
            count, failures = len(outcomes), list(filter(None, outcomes))
            family = passed["foreach" if name in catalogue.FOREACH else "operators"]
            if count:
                family.setdefault(check, {})[name] = not failures
            fresh = [f for f in _distinct(failures) if (name, f.problem) not in shown_everywhere]
            if fresh:
                print(f"{name}: {check}: {len(failures)} of {count} calls fail", flush=True)
            for failure in fresh[: options.show]:
                if (name, failure.problem) not in shown_everywhere:
                    print(f"    {failure}")
                shown_everywhere.add((name, failure.problem))
    for family, checks in passed.items():
        if checks:
            ordered = {check: checks.get(check) for check in options.check}
            _summarise(f"Of the {family} with such calls, those that pass, and the rest:", ordered)
    return int(not all(all(o.values()) for checks in passed.values() for o in checks.values()))


if __name__ == "__main__":
    sys.exit(main())
