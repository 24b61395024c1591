"""The time to trace, lower, run, save and load a long chain: `python -m benchmarks.lowering`."""

import functools
import tempfile
import time

import numpy as np

import decomp
from benchmarks.timing import duration, print_table


def chain(nodes, x):
    """A graph in which nothing is dead, constant or repeated."""
    for _ in range(nodes // 4):
        x = (x * 0.5 - x.sin()).relu()
    return x


def timed(function, *args):
    """The result of a call, and its seconds of processor time."""
    start = time.process_time()
    return function(*args), time.process_time() - start


def main():
    """Print a row for each length. The time for a node should not grow with it."""
    x = np.ones(4, np.float32)
    rows = []
    for nodes in (1_000, 10_000, 100_000):
        graph, tracing = timed(decomp.trace, functools.partial(chain, nodes), x)
        low, lowering = timed(decomp.lower, graph)
        first, second = (timed(low, x)[1] for _ in range(2))
        with tempfile.TemporaryDirectory() as folder:
            saving = timed(low.save, path := f"{folder}/chain.safetensors")[1]
            loading = timed(decomp.load, path)[1]
        times = tracing, lowering, first, second, saving, loading
        rows.append([nodes, len(low.nodes), *map(duration, times)])
    print_table(
        ["refs", "prims", "trace", "lower", "first call", "next call", "save", "load"], rows
    )


if __name__ == "__main__":
    main()
