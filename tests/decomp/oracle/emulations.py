"""Honest kernels on NumPy arrays that round as hardware does, each beside its function of refs.

`honest_case(seed)` draws one: an operator, its sizes, a dtype, an order of summation and a library.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

import refs

F = refs.nn.functional
f32, f64 = np.float32, np.float64


def chain(x):
    """One by one along the last axis, as all of these add."""
    return np.cumsum(x, -1, dtype=f32)[..., -1]


def padded(x, width):
    x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % width)])
    return x.reshape(*x.shape[:-1], -1, width)


def tree(x):
    while x.shape[-1] > 1:
        x = chain(padded(x, 2))
    return x[..., 0]


ORDERS = {
    "chain": chain,
    "backward chain": lambda x: chain(x[..., ::-1]),
    "tree": tree,
    "32 lanes": lambda x: tree(chain(padded(x, 32).swapaxes(-1, -2))),
    "tiles of 64": lambda x: chain(tree(padded(x, 64))),
}


def fused_multiply_add(a, b):
    """A matrix product that rounds once for each term."""
    total = np.zeros((len(a), b.shape[1]), f32)
    for column, row in zip(a.T.astype(f64), b.astype(f64), strict=True):
        total = (total + column[:, None] * row).astype(f32)
    return total


def truncated(x, bits, largest=None):
    """`x` cut to the first `bits` of `largest`, or of itself."""
    step = np.ldexp(1.0, np.frexp(x if largest is None else largest)[1] - bits)
    return np.trunc(x / step) * step


def matrix_unit(a, b, bits=24, block=8):
    """Exact products are aligned with the accumulator, cut to `bits`, added, and cut again."""
    total = np.zeros((len(a), b.shape[1]))
    a, b = a.astype(f64), b.astype(f64)
    for k in range(0, len(b), block):
        terms = np.concatenate([total[:, None], a[:, k : k + block, None] * b[k : k + block]], 1)
        aligned = truncated(terms, bits, abs(terms).max(1, keepdims=True))
        total = truncated(aligned.sum(1), min(bits + 1, 24))
    return total.astype(f32)


def tf32(x, truncate=False):
    bits = np.ascontiguousarray(x, f32).view(np.int32)
    return ((bits + (0 if truncate else 0x1000)) & ~0x1FFF).view(f32)


@dataclass
class Machine:
    """The choices that one honest kernel makes."""

    order: str
    #: By how many ULPs a library function is off: always this many, or at random if None.
    ulps: int | None
    #: "order", "fma", "split-K", or the bits that a matrix unit keeps.
    product: str | int
    dtype: np.dtype

    def sum(self, x):
        return ORDERS[self.order](x)[..., None]

    def library(self, function, x):
        exact = function(x.astype(f64))
        rounded = exact.astype(f32)
        bits = np.ascontiguousarray(x).view(np.uint32)
        ulps = ((bits * np.uint32(2654435761)) >> 20) % 5 - 2.0 if self.ulps is None else self.ulps
        # The whole error is up to 2 ULP, the last rounding's half included.
        off = (exact + 0.75 * ulps * np.spacing(abs(rounded))).astype(f32)
        return np.where(abs(rounded) > 1e-37, np.where(np.isfinite(off), off, rounded), rounded)

    def exp(self, x):
        return self.library(np.exp2, x * f32(np.log2(np.e)))

    def rsqrt(self, x):
        return self.library(lambda x: x**-0.5, x)

    def narrow(self, x):
        return x.astype(self.dtype).astype(f32)

    def matmul(self, a, b):
        a, b = self.narrow(a), self.narrow(b)
        if self.product == "fma":
            return fused_multiply_add(a, b)
        if self.product == "split-K":
            parts = zip(np.array_split(a, 4, 1), np.array_split(b, 4), strict=True)
            return sum(x @ y for x, y in parts)
        if self.product == "order":
            return self.sum(a[:, None] * b.T)[..., 0]
        return matrix_unit(a, b, self.product)

    def silu(self, x):
        small = self.exp(-abs(x))
        return x * np.where(x > 0, 1, small) / (1 + small)

    def softmax(self, x):
        powers = self.exp(x - x.max(-1, keepdims=True))
        return powers * (1 / self.sum(powers))

    def layer_norm(self, x, weight, bias):
        mean = self.sum(x) * f32(1 / x.shape[-1])
        rstd = self.rsqrt(self.sum((x - mean) ** 2) / f32(x.shape[-1]) + f32(1e-5))
        return (x * rstd - mean * rstd) * weight + bias

    def rms_norm(self, x, weight):
        rstd = self.rsqrt(self.sum(x * x) / f32(x.shape[-1]) + f32(1e-6))
        return self.narrow(x * rstd) * weight

    def attention(self, q, k, v, tile=16):
        """Causal, with the online softmax of flash attention."""
        peak, total, out = np.full((len(q), 1), -np.inf, f32), f32(0), f32(0)
        for start in range(0, len(k), tile):
            scores = self.matmul(q, k[start : start + tile].T) * f32(q.shape[1] ** -0.5)
            hidden = start + np.arange(scores.shape[1]) > np.arange(len(q))[:, None]
            scores = np.where(hidden, -np.inf, scores)
            new = np.maximum(peak, scores.max(1, keepdims=True))
            weights, shrink = self.exp(scores - new), self.exp(peak - new)
            total = total * shrink + self.sum(weights)
            out, peak = out * shrink + self.matmul(weights, v[start : start + tile]), new
        return out / total

    def cross_entropy(self, x, target):
        peak = x.max(-1, keepdims=True)
        log_total = self.library(np.log, self.sum(self.exp(x - peak))) + peak
        losses = log_total[:, 0] - x[np.arange(len(x)), target]
        return self.sum(losses)[0] / f32(len(x))

    def conv_transpose(self, x, weight, bias):
        """All channels and taps in one chain that starts from the bias."""
        out = np.repeat(bias[:, None], x.shape[1] + weight.shape[2] - 1, 1)
        for channel, tap in np.ndindex(len(x), weight.shape[2]):
            out[:, tap : tap + x.shape[1]] += weight[channel, :, tap, None] * x[channel]
        return out

    def network(self, x, up, down, gain, bias):
        for _ in range(3):
            hidden = self.narrow(self.silu(self.narrow(self.matmul(x, up))))
            x = self.narrow(self.layer_norm(x + self.matmul(hidden, down), gain, bias))
        return x

    def quantise(self, x):
        return np.rint(x * (f32(127) / abs(x).max(-1, keepdims=True))).astype(np.int8)

    def route(self, x, gate, experts):
        """Of experts that score the same, the last is taken."""
        scores = self.matmul(x, gate)
        best = scores.shape[1] - 1 - scores[:, ::-1].argmax(1)
        return x * experts[best]


def network(x, up, down, gain, bias):
    for _ in range(3):
        x = F.layer_norm(x + F.silu(x @ up) @ down, gain.shape, gain, bias)
    return x


def quantise(x):
    x = x.float()
    return (x / (x.abs().amax(-1, True) / 127)).round().to(refs.int8)


#: For each operator: the reference, the kernel, and the shapes of the operands from a few rows `m`,
#: a long `n`, and a short `k`.
OPERATORS = {
    "sum": (lambda x: x.sum(-1, True), Machine.sum, lambda m, n, k: [(m, 8 * n)]),
    "cumsum": (lambda x: x.cumsum(-1), lambda _, x: np.cumsum(x, -1), lambda m, n, k: [(m, n)]),
    "matmul": (lambda a, b: a @ b, Machine.matmul, lambda m, n, k: [(m, n), (n, 5)]),
    "swiglu": (
        lambda a, b: F.silu(a) * b,
        lambda machine, a, b: machine.silu(a) * b,
        lambda m, n, k: [(m, n), (m, n)],
    ),
    "erf": (
        lambda x: (x * 0.3).erf() * x,
        lambda machine, x: machine.library(special.erf, x * f32(0.3)) * x,
        lambda m, n, k: [(m, n)],
    ),
    "softmax": (lambda x: x.softmax(-1), Machine.softmax, lambda m, n, k: [(m, n)]),
    "layer_norm": (
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        Machine.layer_norm,
        lambda m, n, k: [(m, n), (n,), (n,)],
    ),
    "rms_norm": (
        lambda x, w: F.rms_norm(x, w.shape, w, 1e-6),
        Machine.rms_norm,
        lambda m, n, k: [(m, n), (n,)],
    ),
    "attention": (
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
        Machine.attention,
        lambda m, n, k: [(8 * m, k)] * 3,
    ),
    "cross_entropy": (
        lambda x: F.cross_entropy(x, refs.arange(len(x))),
        lambda machine, x: machine.cross_entropy(x, np.arange(len(x))),
        lambda m, n, k: [(m, n)],
    ),
    "conv_transpose": (
        lambda x, weight, bias: F.conv_transpose1d(x, weight, bias),
        Machine.conv_transpose,
        lambda m, n, k: [(k, 20), (k, m, 9), (m,)],
    ),
    "network": (
        network,
        Machine.network,
        lambda m, n, k: [(m, k), (k, 2 * k), (2 * k, k), (k,), (k,)],
    ),
    "quantise": (quantise, Machine.quantise, lambda m, n, k: [(m, n)]),
    "route": (
        lambda x, gate, experts: x * experts[(x @ gate).argmax(1)],
        Machine.route,
        lambda m, n, k: [(32 * m, k), (k, 8), (8, k)],
    ),
}


def as_kernel(compute, machine):
    """It computes in float32, and rounds a floating result to the dtype once."""

    def kernel(*arrays):
        result = np.asarray(compute(machine, *(x.astype(f32) for x in arrays)))
        return result.astype(machine.dtype) if result.dtype.kind == "f" else result

    return kernel


def honest_case(seed):
    """A description, a reference, a kernel and an example."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    name = list(OPERATORS)[seed % len(OPERATORS)]
    reference, compute, shapes = OPERATORS[name]
    dtype = pick(refs.float32, refs.float32, refs.bfloat16, refs.float16)
    units = () if dtype == refs.float32 else (23, 25)
    product = pick("order", "fma", "split-K", *units)
    machine = Machine(pick(*ORDERS), pick(None, 2, -2), product, dtype)
    sizes = int(rng.integers(1, 9)), int(2 ** rng.uniform(4, 11)), int(rng.integers(8, 49))
    draw = pick(rng.standard_normal, rng.standard_normal, rng.random)
    like = tuple((draw(shape) / pick(1, 1, 8)).astype(dtype) for shape in shapes(*sizes))
    return f"{name} {sizes} {machine}", reference, as_kernel(compute, machine), like
