"""How often `check` accuses an honest kernel: `python -m benchmarks.false_alarms [FIRST] STOP`."""

import collections
import statistics
import sys

import decomp
from tests.decomp.oracle.emulations import honest_case


def main(seeds):
    counts, sensitivities = collections.Counter(), collections.defaultdict(list)
    for seed in seeds:
        description, reference, kernel, like = honest_case(seed)
        report = decomp.check(reference, kernel, like=like, seed=seed)
        counts.update({report.status: 1, "calls": sum(x.calls for x in report.tallies.values())})
        counts["values"] += report.values
        sensitivities[like[0].dtype.name].append(report.sensitivity)
        if not report.ok:
            print(f"seed {seed}: {description}\n{report}", flush=True)
    print(", ".join(f"{count:,} {name}" for name, count in counts.items()))
    for dtype, found in sensitivities.items():
        print(f"{dtype}: median sensitivity {statistics.median(found):.2g}, worst {max(found):.2g}")
    return counts["FAILED"] > 0


if __name__ == "__main__":
    sys.exit(main(range(*map(int, sys.argv[1:] or [1000]))))
