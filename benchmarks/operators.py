"""Time and peak memory of the heavy operators beside PyTorch's, at a usual size and ten times it.

Run `python -m benchmarks.operators [NAME ...]`. Data is float32.
"""

import functools
import itertools
import sys

import numpy as np
import torch

import refs
from benchmarks.timing import best_times, duration, peak_bytes, print_table

#: For each op, its call in either library, and its operands' shapes. The first dim is what grows.
CASES = {
    "softmax": (lambda T, x: T.softmax(x, -1), [(96, 128, 128)]),
    "layer_norm": (
        lambda T, x, weight, bias: T.nn.functional.layer_norm(x, (768,), weight, bias),
        [(1024, 768), (768,), (768,)],
    ),
    "matmul": (lambda T, a, b: T.matmul(a, b), [(1024, 768), (768, 768)]),
    "conv2d": (
        lambda T, x, weight: T.nn.functional.conv2d(x, weight, padding=1),
        [(4, 64, 56, 56), (64, 64, 3, 3)],
    ),
    "cumsum": (lambda T, x: T.cumsum(x, -1), [(1024, 1024)]),
    "sort": (lambda T, x: T.sort(x, -1), [(256, 1024)]),
    "gather": (lambda T, x, index: T.gather(x, 1, index), [(1024, 1024)]),
}


def operands(name, shapes):
    """Random arrays of `shapes`, and for gather an index."""
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
    return [*arrays, random.integers(shapes[0][1], size=shapes[0])] if name == "gather" else arrays


def torch_peak_bytes(function):
    """The most memory that PyTorch's allocator, which tracemalloc cannot see, holds in a call."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        function()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events))


def measure(name, factor):
    """One row of the table."""
    call, ((rows, *rest), *others) = CASES[name]
    arrays = operands(name, [(rows * factor, *rest), *others])
    ours, theirs = (functools.partial(call, T, *map(T.from_numpy, arrays)) for T in (refs, torch))
    times = best_times({"refs": ours, "torch": theirs})
    return [
        name,
        "x".join(map(str, arrays[0].shape)),
        duration(times["refs"]),
        duration(times["torch"]),
        f"{times['refs'] / times['torch']:.1f}",
        f"{peak_bytes(ours) / 1e6:.0f} MB",
        f"{torch_peak_bytes(theirs) / 1e6:.0f} MB",
    ]


if __name__ == "__main__":
    print_table(
        ["op", "input", "refs", "torch", "ratio", "refs peak", "torch peak"],
        [measure(name, factor) for name in sys.argv[1:] or CASES for factor in (1, 10)],
    )
