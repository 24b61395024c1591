"""How every benchmark measures and prints. Run one from the root: `python -m benchmarks.NAME`."""

import math
import time
import tracemalloc


def best_times(functions, seconds=0.5, rounds=7, pause=0.02):
    """The seconds per call of each function in a dict: the best of `rounds` that take turns.

    Taking turns spreads a noisy machine's slow spells over all of them.
    """
    repeats = {}
    for name, function in functions.items():
        for _ in range(4):  # Warm caches and plans.
            once = _time(function, 1)
        repeats[name] = max(1, int(seconds / rounds / once))
    best = dict.fromkeys(functions, math.inf)
    for _ in range(rounds):
        for name, function in functions.items():
            time.sleep(pause)  # Let the threads of the last one stop spinning.
            best[name] = min(best[name], _time(function, repeats[name]))
    return best


def _time(function, repeats):
    start = time.perf_counter()
    for _ in range(repeats):
        function()
    return (time.perf_counter() - start) / repeats


def peak_bytes(function):
    """The most memory that Python and NumPy hold during a call, beyond what they held before."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def duration(seconds):
    """A time in the unit that suits it."""
    units = ((1e6, "µs"), (1e3, "ms"), (1, "s"))
    scale, unit = next((pair for pair in units if seconds * pair[0] < 999.5), units[-1])
    return f"{seconds * scale:.3g} {unit}"


def print_table(header, rows):
    """Print a table in Markdown, ready for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()
