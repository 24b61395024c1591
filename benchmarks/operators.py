"""Time and peak memory of direct calls beside eager's, at a usual size and ten times it.

Run `python -m benchmarks.operators [NAME ...]`. Data is float32.
"""

import functools
import itertools
import statistics
import sys

import numpy as np
import torch

import refs
from benchmarks.timing import best_times, duration, peak_bytes, print_table


def _cumprod_backward(T, x):
    x = (1 + x / 1000).requires_grad_()
    return T.autograd.grad(T.cumprod(x, -1), x, x.detach())


#: For each op, its call in either library, and its operands' shapes. A first dim in a list grows.
LAYERS = {
    "softmax": (lambda T, x: T.softmax(x, -1), [[96, 128, 128]]),
    "log_softmax": (lambda T, x: T.log_softmax(x, -1), [[64, 32000]]),
    "layer_norm": (
        lambda T, x, weight, bias: T.nn.functional.layer_norm(x, (768,), weight, bias),
        [[4096, 768], (768,), (768,)],
    ),
    "group_norm": (
        lambda T, x, weight, bias: T.nn.functional.group_norm(x, 32, weight, bias),
        [[4, 64, 64, 64], (64,), (64,)],
    ),
    "cumsum": (lambda T, x: T.cumsum(x, -1), [[1024, 1024]]),
    "gather": (lambda T, x, index: T.gather(x, 1, index), [[1024, 1024]]),
    "depthwise conv2d": (
        lambda T, x, weight: T.nn.functional.conv2d(x, weight, padding=3, groups=96),
        [[2, 96, 56, 56], (96, 1, 7, 7)],
    ),
    "causal attention": (
        # With a batch dim, since only then does eager take its fused kernel.
        lambda T, *qkv: T.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True),
        [[1, 8, 1024, 64]] * 3,
    ),
    "var": (lambda T, x: T.var(x, -1), [[1024, 1024]]),
    "max_pool2d": (lambda T, x: T.nn.functional.max_pool2d(x, 3, 2, 1), [[4, 64, 112, 112]]),
}
OTHERS = {
    "cdist": (lambda T, x, y: T.cdist(x, y), [[1000, 128], (1000, 128)]),
    "antialiased interpolate": (
        lambda T, x: T.nn.functional.interpolate(x, (224, 224), mode="bilinear", antialias=True),
        [[2, 3, 512, 512]],
    ),
    "cumprod and backward": (_cumprod_backward, [[1024, 1024]]),
    "conv2d": (
        lambda T, x, weight: T.nn.functional.conv2d(x, weight, padding=1),
        [[4, 64, 56, 56], (64, 64, 3, 3)],
    ),
    "matmul": (lambda T, a, b: T.matmul(a, b), [[1024, 768], (768, 768)]),
    "sort": (lambda T, x: T.sort(x, -1), [[256, 1024]]),
}
CASES = LAYERS | OTHERS


def operands(name, factor=1):
    """Random arrays for a case, and for gather an index."""
    random = np.random.default_rng(0)
    shapes = [(x[0] * factor, *x[1:]) if type(x) is list else x for x in CASES[name][1]]
    arrays = [random.standard_normal(shape, np.float32) for shape in shapes]
    return [*arrays, random.integers(shapes[0][1], size=shapes[0])] if name == "gather" else arrays


def torch_peak_bytes(function):
    """The most memory that PyTorch's allocator, which tracemalloc cannot see, holds in a call."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        function()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(itertools.accumulate(event.nbytes() for event in events))


def measure(name, factor):
    """The ratio of the times, and a row of the table. A peak counts the operands too."""
    call, arrays = CASES[name][0], operands(name, factor)
    ours, theirs = (functools.partial(call, T, *map(T.from_numpy, arrays)) for T in (refs, torch))
    times = best_times({"refs": ours, "torch": theirs})
    ratio, given = times["refs"] / times["torch"], sum(x.nbytes for x in arrays)
    peaks = [f"{(given + x) / 1e6:.1f} MB" for x in (peak_bytes(ours), torch_peak_bytes(theirs))]
    shape = " x ".join(map(str, arrays[0].shape))
    return ratio, [name, shape, *map(duration, times.values()), f"{ratio:.1f}", *peaks]


if __name__ == "__main__":
    for factor in (1, 10):
        found = {name: measure(name, factor) for name in sys.argv[1:] or CASES}
        rows = [row for _, row in found.values()]
        if found.keys() >= LAYERS.keys():
            mean = statistics.geometric_mean(found[name][0] for name in LAYERS)
            rows.insert(len(LAYERS), ["geometric mean of those", "", "", "", f"{mean:.1f}", "", ""])
        print_table(["op", "input", "refs", "eager", "ratio", "our peak", "eager's peak"], rows)
