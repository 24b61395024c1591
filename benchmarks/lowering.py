"""The time to trace, lower and run a long chain of ops: `python -m benchmarks.lowering`."""

import functools
import time

import numpy as np

import decomp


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
    print("  nodes   prims   trace   lower  µs/node  call 1  call 2")
    for nodes in (1_000, 10_000, 100_000):
        graph, tracing = timed(decomp.trace, functools.partial(chain, nodes), x)
        low, lowering = timed(decomp.lower, graph)
        first, second = (timed(low, x)[1] for _ in range(2))
        print(
            f"{nodes:7} {len(low.flat.nodes):7} {tracing:6.2f}s {lowering:6.2f}s "
            f"{lowering / nodes * 1e6:8.0f} {first:6.2f}s {second:6.2f}s"
        )


if __name__ == "__main__":
    main()
