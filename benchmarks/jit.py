"""decomp.jit on twelve float32 workloads, beside torch eager, torch.compile and jax.jit.

python -m benchmarks.jit [LOG2_OF_SIZE ...]
"""

import sys
import time
from statistics import geometric_mean

import jax
import jax.numpy as jnp
import numpy as np
import torch

import decomp
import refs
from benchmarks.refs import core_calls
from benchmarks.timing import best_times, duration, print_table

ROW, TENSORS = 1024, 16
RATE, BETA1, BETA2, EPS = 1e-3, 0.9, 0.999, 1e-8


def workloads(module):
    F = module.nn.functional

    def adam(params, grads, means, squares):
        module._foreach_lerp_(means, grads, 1 - BETA1)
        module._foreach_mul_(squares, BETA2)
        module._foreach_addcmul_(squares, grads, grads, 1 - BETA2)
        roots = module._foreach_add(module._foreach_sqrt(squares), EPS)
        module._foreach_addcdiv_(params, means, roots, -RATE)
        return params[0]

    return core_calls(module) | {
        "gelu": lambda x, y, m: F.gelu(x),
        "chain": lambda x, y, m: F.leaky_relu(F.softplus(x) - 2 * F.elu(y)),
        "softmax": lambda x, w, b: F.softmax(x, -1),
        "layer_norm": lambda x, w, b: F.layer_norm(x, (ROW,), w, b),
        "adam": adam,
    }


def jax_adam(params, grads, means, squares):
    means = [m + (1 - BETA1) * (g - m) for m, g in zip(means, grads, strict=True)]
    squares = [BETA2 * v + (1 - BETA2) * g * g for v, g in zip(squares, grads, strict=True)]
    triples = zip(params, means, squares, strict=True)
    return [p - RATE * m / (jnp.sqrt(v) + EPS) for p, m, v in triples], grads, means, squares


JAX = {
    "celu": lambda x, y, m: jax.nn.celu(x, 0.5),
    "elu": lambda x, y, m: jax.nn.elu(x),
    "softplus": lambda x, y, m: jax.nn.softplus(x),
    "leaky_relu": lambda x, y, m: jax.nn.leaky_relu(x),
    "sub": lambda x, y, m: x - 2 * y,
    "where": lambda x, y, m: jnp.where(m, x, y),
    "masked_fill": lambda x, y, m: jnp.where(m, 1.5, x),
    "gelu": lambda x, y, m: jax.nn.gelu(x, approximate=False),
    "chain": lambda x, y, m: jax.nn.leaky_relu(jax.nn.softplus(x) - 2 * jax.nn.elu(y)),
    "softmax": lambda x, w, b: jax.nn.softmax(x),
    "layer_norm": lambda x, w, b: jax.nn.standardize(x, epsilon=1e-5) * w + b,
}


def arrays_for(name, size):
    random = np.random.default_rng(0)

    def normal(*shape):
        return random.standard_normal(shape, np.float32)

    if name == "adam":
        return [[np.abs(normal(size // TENSORS)) for _ in range(TENSORS)] for _ in range(4)]
    if name in ("softmax", "layer_norm"):
        return [normal(size // ROW, ROW), normal(ROW), normal(ROW)]
    return [normal(size), normal(size), random.random(size) < 0.5]


def jax_call(name, args):
    if name != "adam":
        function = jax.jit(JAX[name])
        return lambda: function(*args).block_until_ready()
    step = jax.jit(jax_adam, donate_argnums=(0, 1, 2, 3))  # So that it too updates in place.

    def run():
        args[:] = jax.block_until_ready(step(*args))
        return args[0][0]

    return run


def calls_for(name, size):
    arrays = arrays_for(name, size)
    ours, eager, compiled, theirs = (
        jax.tree.map(convert, arrays)
        for convert in (refs.tensor, torch.tensor, torch.tensor, jnp.array)
    )
    fast, plain = decomp.jit(workloads(refs)[name]), workloads(torch)[name]
    optimised = torch.compile(plain, dynamic=False)
    return {
        "decomp.jit": lambda: fast(*ours),
        "eager": lambda: plain(*eager),
        "torch.compile": lambda: optimised(*compiled),
        "jax.jit": jax_call(name, theirs),
    }


def compare(size):
    rows, gains, source = [], [], np.ones(size, np.float32)
    for name in workloads(refs):
        calls = calls_for(name, size)
        first, *others = (np.asarray(call()).copy() for call in calls.values())
        for other in others:
            np.testing.assert_allclose(first, other, rtol=1e-4, atol=1e-5)
        ours, *peers, copy = best_times(calls | {"copy": source.copy}).values()
        gains.append(min(peers) / ours)
        rows.append([name, *map(duration, (ours, *peers, copy)), f"{gains[-1]:.2f}"])
    rows.append(["geometric mean", *[""] * 5, f"{geometric_mean(gains):.2f}"])
    print_table(
        [f"2^{size.bit_length() - 1} elements", *calls, "copy", "fastest peer / ours"], rows
    )


def overheads():
    rows, args = [], list(map(refs.tensor, arrays_for("elu", 16)))
    for name in ("elu", "softplus", "gelu", "chain"):
        fast, start = decomp.jit(workloads(refs)[name]), time.perf_counter()
        fast(*args)
        first = time.perf_counter() - start
        warm = best_times({name: lambda fast=fast: fast(*args)})[name]
        rows.append([name, duration(first), duration(warm)])
    print_table(["16 elements", "first call: trace and compile", "warm call"], rows)


if __name__ == "__main__":
    overheads()
    for exponent in sys.argv[1:] or (20, 24):
        compare(2 ** int(exponent))
