"""The seven core refs in float32, beside PyTorch's eager ops, its refs, and NumPy one-liners."""

from statistics import geometric_mean

import numpy as np
import torch
import torch._refs.nn.functional

import refs
from benchmarks.timing import best_times, duration, peak_bytes, print_table

NUMPY = {
    "celu": lambda x, y, m: np.where(x > 0, x, 0.5 * np.expm1(x / 0.5)),
    "elu": lambda x, y, m: np.where(x > 0, x, np.expm1(x)),
    "softplus": lambda x, y, m: np.where(x > 20, x, np.log1p(np.exp(x))),
    "leaky_relu": lambda x, y, m: np.where(x > 0, x, 0.01 * x),
    "sub": lambda x, y, m: x - 2 * y,
    "where": lambda x, y, m: np.where(m, x, y),
    "masked_fill": lambda x, y, m: np.where(m, 1.5, x),
}


def core_calls(module):
    """Each of the seven as a function of two operands and a mask."""
    F = module.nn.functional
    return {
        "celu": lambda x, y, m: F.celu(x, 0.5),
        "elu": lambda x, y, m: F.elu(x),
        "softplus": lambda x, y, m: F.softplus(x),
        "leaky_relu": lambda x, y, m: F.leaky_relu(x),
        "sub": lambda x, y, m: module.sub(x, y, alpha=2),
        "where": lambda x, y, m: module.where(m, x, y),
        "masked_fill": lambda x, y, m: module.masked_fill(x, m, 1.5),
    }


def compare(size):
    random = np.random.default_rng(0)
    arrays = [*random.standard_normal((2, size), np.float32), random.random(size) < 0.5]
    ours, theirs = ([m.from_numpy(x) for x in arrays] for m in (refs, torch))
    peers = {
        "primref": (core_calls(refs), ours),
        "eager": (core_calls(torch), theirs),
        "torch._refs": (core_calls(torch._refs), theirs),
        "NumPy": (NUMPY, arrays),
    }
    rows, all_times = [], []
    for name in NUMPY:
        calls = {p: (lambda f=fs[name], a=args: f(*a)) for p, (fs, args) in peers.items()}
        np.testing.assert_allclose(calls["primref"](), calls["eager"](), rtol=1e-5, atol=1e-6)
        all_times.append(times := best_times(calls))
        memory = f"{peak_bytes(calls['primref']) / (4 * size):.2f}" if size > 2**20 else ""
        rows.append([name, *map(duration, times.values()), memory])
    means = [geometric_mean(t[peer] / t["primref"] for t in all_times) for peer in peers]
    rows.append(["time over ours, geometric mean", *(f"{mean:.2f}" for mean in means), ""])
    print_table([f"{size} elements", *peers, "our peak memory / output"], rows)


if __name__ == "__main__":
    compare(16)
    compare(2**24)
