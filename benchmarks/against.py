"""This checkout beside another, table by table: `python -m benchmarks.against PATH [TABLE ...]`.

Each checkout runs in a process of its own. The two take short turns, so that both meet the same
noise, and a row's figure is the median over those turns of our time over the other's.
"""

import functools
import multiprocessing
import os
import sys
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.timing import print_table


@functools.lru_cache(1)
def rows_of(table):
    """By name, the calls of primref that a table times. It is imported in the worker alone."""
    import numpy as np

    import decomp
    import refs
    from benchmarks import autograd, foreach, jit, lowering, operators, vmap
    from benchmarks.refs import core_calls

    def on(function, arrays):
        return functools.partial(function, *jit.jax.tree.map(refs.tensor, arrays))

    kind, _, exponent = table.partition(":")
    size = 2 ** int(exponent or 0)
    if kind in ("refs", "jit"):
        calls = core_calls(refs)
        if kind == "jit":
            calls = {name: decomp.jit(call) for name, call in jit.workloads(refs).items()}
            calls = {n: calls[n] for n in calls if size > jit.ROW or n in core_calls(refs)}
        return {name: on(call, jit.arrays_for(name, size)) for name, call in calls.items()}
    if kind == "operators":
        return {
            name: on(functools.partial(call, refs), operators.operands(name))
            for name, (call, _) in operators.CASES.items()
        }
    if kind == "autograd":
        steps = {f"summed={summed}": autograd.elu_step(refs, summed) for summed in (False, True)}
        return steps | {"chain": autograd.chain(refs, 1000)}
    if kind == "vmap":
        return {str(n): vmap.per_example_gradients(refs, *n) for n in vmap.LAYERS}
    if kind == "foreach":
        return {str(case): foreach.adam_step(refs, *case)[0] for case in foreach.CASES}
    x = np.ones(4, np.float32)
    trace = functools.partial(decomp.trace, functools.partial(lowering.chain, 400), x)
    low = decomp.lower(graph := trace())
    return {"trace": trace, "lower": lambda: decomp.lower(graph), "call": lambda: low(x)}


def names_in(table):
    return list(rows_of(table))


def seconds(table, row, repeats):
    """The time of some calls, which start on the same core in both workers: cores differ."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    os.sched_setaffinity(0, cores)
    return timeit.timeit(rows_of(table)[row], number=repeats)


def import_from(checkout):
    """Take the packages from `checkout`, and the benchmarks from here."""
    sys.path.insert(0, checkout)
    __import__("decomp")
    sys.path.pop(0)


def ratio(workers, table, row, turns=25):
    def turn(repeats):
        return [worker.submit(seconds, table, row, repeats).result() for worker in workers]

    turn(4)  # Warm caches and plans.
    repeats = max(1, int(0.002 / turn(1)[1]))
    return median(ours / theirs for ours, theirs in (turn(repeats) for _ in range(turns)))


TABLES = "refs:4 refs:24 operators autograd vmap foreach lowering jit:4 jit:20 jit:24"


def main(other, *tables):
    context, printed = multiprocessing.get_context("spawn"), []
    checkouts = str(Path(__file__).parents[1]), other
    with (
        ProcessPoolExecutor(1, context, import_from, checkouts[:1]) as ours,
        ProcessPoolExecutor(1, context, import_from, checkouts[1:]) as theirs,
    ):
        for table in tables or TABLES.split():
            rows = ours.submit(names_in, table).result()
            ratios = {row: ratio((ours, theirs), table, row) for row in rows}
            each = ", ".join(f"{row} {x:.2f}" for row, x in ratios.items())
            printed.append([table, f"{geometric_mean(ratios.values()):.2f}", each])
    print_table(["table", "our time over the other's, geometric mean", "each row"], printed)


if __name__ == "__main__":
    main(*sys.argv[1:])
