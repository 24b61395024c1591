"""Kernels that round at every step as real ones do, and that are right.

They borrow only their refusals from the op. Every value is their own.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from tests.decomp.oracle.faulty_kernels import from_right

HONEST = []


def honest(op, dtypes=("float32",)):
    def register(compute):
        kernel = from_right(op, lambda _, *args, **kwargs: compute(*args, **kwargs))
        HONEST.extend((op, dtype, kernel) for dtype in dtypes)
        return compute

    return register


def single(x, dtype=None):
    x = x if dtype is None else x.astype(dtype)
    return x.astype(np.promote_types(x.dtype, np.float32))


def axes(x, dim):
    dims = tuple(np.atleast_1d(() if dim is None else dim).astype(int))
    return dims if dims and x.ndim else tuple(range(x.ndim))


HALF_TOO = ("float32", "float16")
for _op, _function in {"exp": np.exp, "tanh": np.tanh, "log": np.log, "sin": np.sin}.items():
    honest(_op, ("float32", "float16", "float64"))(_function)
honest("lcm", ("int32",))(np.lcm)
honest("erfc")(special.erfc)
honest("lgamma")(lambda x: np.where(np.isinf(x), np.inf, special.gammaln(x)))
honest("softsign", HALF_TOO)(lambda x: x / (1 + abs(x)))
honest("leaky_relu", HALF_TOO)(
    lambda x, negative_slope=0.01: np.where(x > 0, x, x * negative_slope)
)
honest("elu")(lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x)))
honest("mish")(lambda x: x * np.tanh(np.logaddexp(0, x)))
honest("logsigmoid")(lambda x: np.minimum(x, 0) - np.log1p(np.exp(-abs(x))))
honest("add")(lambda a, b, alpha=1: np.float32(a) + np.float32(alpha) * np.float32(b))


@honest("softplus")
def softplus(x, beta=1.0, threshold=20.0):
    return np.where(x * beta > threshold, x, np.logaddexp(0, x * beta) / beta)


@honest("silu")
def silu(x):
    small = np.exp(-abs(x))
    return x * np.where(x > 0, 1, small) / (1 + small)


@honest("lerp")
def lerp(start, end, weight):
    return np.where(
        abs(weight) < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight)
    )


@honest("sum", HALF_TOO)
def sum_one_by_one(x, dim=None, keepdim=False, *, dtype=None):
    total = single(x, dtype)
    for axis in axes(x, dim):
        running = np.cumsum(np.insert(total, 0, 0, axis), axis)
        total = np.take(running, [-1], axis)
    return total if keepdim else total.squeeze(axes(x, dim))


@honest("mean", HALF_TOO)
def mean(x, dim=None, keepdim=False, *, dtype=None):
    return np.mean(single(x, dtype), axes(x, dim), keepdims=keepdim)


@honest("var")
def variance(x, dim=None, unbiased=True, keepdim=False, *, correction=None):
    over = axes(x, dim)
    squares = np.sum((x - np.mean(x, over, keepdims=True)) ** 2, over, keepdims=keepdim)
    count = np.prod([x.shape[axis] for axis in over])
    return squares / np.float32(max(count - (unbiased if correction is None else correction), 0))


@honest("cumsum", HALF_TOO)
def cumsum(x, dim, *, dtype=None):
    return np.cumsum(np.atleast_1d(single(x, dtype)), dim).reshape(x.shape)


def shifted(x, dim, dtype=None):
    x = single(x, dtype)
    return x - np.max(x, axes(x, dim), keepdims=True, initial=-np.inf)


@honest("softmax", HALF_TOO)
def softmax(x, dim, dtype=None):
    powers = np.exp(shifted(x, dim, dtype))
    return powers * (1 / powers.sum(axes(x, dim), keepdims=True))


@honest("log_softmax")
def log_softmax(x, dim, dtype=None):
    z = shifted(x, dim, dtype)
    return z - np.log(np.exp(z).sum(axes(x, dim), keepdims=True))


@honest("layer_norm")
def layer_norm(x, shape, weight=1, bias=0, eps=1e-5):
    over = tuple(range(-len(shape), 0))
    scale = 1 / np.sqrt(np.var(x, over, keepdims=True) + np.float32(eps))
    return (x * scale - np.mean(x, over, keepdims=True) * scale) * weight + bias


@honest("mse_loss")
def mse_loss(x, target, reduction="mean"):
    return {"none": np.asarray, "mean": np.mean, "sum": np.sum}[reduction]((x - target) ** 2)


@honest("matmul", HALF_TOO)
def matmul(a, b):
    return np.matmul(single(a), single(b))


@honest("mm")
def mm_one_by_one(a, b):
    total = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for column, row in zip(a.T, b, strict=True):
        total += column[:, None] * row
    return total


@honest("index_add")
def index_add(x, dim, index, source, alpha=1):
    total = np.moveaxis(x.copy(), dim, 0)
    np.add.at(total, index[::-1], alpha * np.moveaxis(source, dim, 0)[::-1])
    return np.moveaxis(total, 0, dim)


@honest("adaptive_avg_pool1d")
def adaptive_avg_pool1d(x, size):
    count, length = np.ravel(size)[0], x.shape[-1]
    spans = [(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
    return np.stack([x[..., start:stop].mean(-1) for start, stop in spans], -1)


@honest("conv1d")
def conv1d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    stride, dilation = np.ravel(stride)[0], np.ravel(dilation)[0]
    reach = dilation * (weight.shape[-1] - 1)
    named = {"same": (reach // 2, reach - reach // 2), "valid": (0, 0)}
    amounts = named.get(padding) or (np.ravel(padding)[0],) * 2
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [amounts])
    windows = sliding_window_view(padded, reach + 1, -1)[..., ::stride, ::dilation]
    pairs = zip(np.split(windows, groups, -3), np.split(weight, groups), strict=True)
    total = np.concatenate([np.einsum("...ilk,oik->...ol", *pair) for pair in pairs], -2)
    return total if bias is None else total + bias[:, None]


def _sort_with_ties_reversed(right, x, dim=-1, descending=False, *, stable=False):
    if stable or not x.ndim:
        return right
    order = np.argsort(np.flip(x, dim), dim, kind="stable")
    index = np.argsort(x, dim, kind="stable") if descending else x.shape[dim] - 1 - order
    index = np.flip(index, dim).copy() if descending else index
    return np.take_along_axis(x, index, dim), index


HONEST.append(("sort", "float32", from_right("sort", _sort_with_ties_reversed)))
