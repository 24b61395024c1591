"""Kernels with one fault each, of the kinds that are reported against real libraries.

Each is given `right`, the op's own result on the same call, and returns that with its fault. So it
refuses what the op refuses, and nothing but the fault can make a check of it fail.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from decomp.names import resolve
from decomp.oracle.candidates import as_numpy
from prims.graph import substitute

f16, f32, f64 = np.float16, np.float32, np.float64


class Fault(NamedTuple):
    name: str
    op: str
    dtype: str
    kind: str
    kernel: object


FAULTS = []


def run(op, *args, **kwargs):
    return substitute(resolve(op).function(*args, **kwargs), as_numpy)


def from_right(op, change):
    """The kernel `change(right, *args, **kwargs)`, with a lone result cast like `right`."""

    def kernel(*args, **kwargs):
        right = run(op, *args, **kwargs)
        result = change(right, *args, **kwargs)
        if isinstance(right, np.ndarray):
            return np.array(np.broadcast_to(result, right.shape), right.dtype)
        return result

    return kernel


def values(name, op, change, dtype="float32", kind="value"):
    FAULTS.append(Fault(name, op, dtype, kind, from_right(op, change)))


def specials(name, op, change, dtype="float32"):
    values(name, op, change, dtype, "special value")


def whole(name, op, kind, kernel, dtype="float32"):
    FAULTS.append(Fault(name, op, dtype, kind, kernel))


def ignoring(op, argument, dtype="float32", kind="value"):
    """The kernel takes `argument` by keyword and does nothing with it."""

    def kernel(*args, **kwargs):
        run(op, *args, **kwargs)
        return run(op, *args, **{key: x for key, x in kwargs.items() if key != argument})

    whole(f"ignores {argument}", op, kind, kernel, dtype)


def wide(x):
    return np.asarray(x, f64)


def where_finite(right, wrong):
    return np.where(np.isfinite(right) & np.isfinite(wrong), wrong, right)


def in_tail(x, width=8):
    return (np.arange(x.size) >= x.size // width * width).reshape(x.shape)


def tf32(x):
    return (np.array(x).view(np.int32) & ~0x1FFF).view(f32)


# Pointwise: cancellation, range and precision.
values("exp(x) - 1", "elu", lambda r, x, alpha=1.0: np.where(x > 0, r, alpha * (np.exp(x) - 1)))
values(
    "log(1 + exp(x))",
    "softplus",
    lambda r, x, beta=1.0, threshold=20.0: where_finite(
        r, np.where(x * beta > threshold, x, np.log(1 + np.exp(x * beta)) / beta)
    ),
)
values("log(1 + x)", "log1p", lambda r, x: where_finite(r, np.log(1 + x)))
values("1 - 2 / (exp(2x) + 1)", "tanh", lambda r, x: where_finite(r, 1 - 2 / (np.exp(2 * x) + 1)))
values("1 - erf(x)", "erfc", lambda r, x: 1 - special.erf(x))
values("(1 + tanh(x / 2)) / 2", "sigmoid", lambda r, x: (1 + np.tanh(x / 2)) / 2)
values("naive reduction", "sin", lambda r, x: where_finite(r, np.sin(x % f32(2 * np.pi))))
values("a short constant", "deg2rad", lambda r, x: x * 0.0174532)
values("log(x + sqrt(x*x + 1))", "asinh", lambda r, x: where_finite(r, np.log(x + np.hypot(x, 1))))
values("single precision", "exp", lambda r, x: np.where(abs(x) < 9, r.astype(f32), r), "float64")
values("flushes", "exp", lambda r, x: np.where(r < np.finfo(f32).tiny, 0, r))
values("by a reciprocal", "true_divide", lambda r, a, b: where_finite(r, a * (1 / f32(b))))
values(
    "one-sided",
    "lerp",
    lambda r, a, b, w: np.where(np.equal(w, 1), where_finite(r, a + (b - a)), r),
)
values(
    "a float32 slope",
    "leaky_relu",
    lambda r, x, negative_slope=None: (
        r if negative_slope is None else np.where(x > 0, r, x * f32(negative_slope))
    ),
    "float64",
)
values(
    "half products",
    "addcmul",
    lambda r, a, b, c, value=1: where_finite(r, wide(a) + value * wide(b * c)),
    "float16",
)
specials(
    "exp(x) / (1 + exp(x))",
    "sigmoid",
    lambda r, x: np.where(np.isinf(np.exp(x)) & np.isfinite(x), np.nan, r),
)
specials("overflows early", "cosh", lambda r, x: np.where(np.isinf(np.exp(abs(x))), np.inf, r))
specials(
    "a half cube",
    "gelu",
    lambda r, x, approximate="none": np.where(np.isinf(x**3) & np.isfinite(x), np.nan, r),
    "float16",
)

# Pointwise: special values, zeros and rules of rounding.
specials("drops NaN", "relu", lambda r, x: np.where(np.isnan(x), 0, r))
specials("drops NaN in the tail", "minimum", lambda r, a, b: np.where(in_tail(r), np.fmin(a, b), r))
specials("NaN ** 0", "pow", lambda r, a, b: np.where(np.isnan(a), np.nan, r))
specials(
    "0 * log(0)", "xlogy", lambda r, a, b: np.where(np.equal(a, 0) & np.equal(b, 0), np.nan, r)
)
specials("no pole", "digamma", lambda r, x: np.where((x < 0) & (x == np.floor(x)), 0, r))
specials("blends", "where", lambda r, c, a, b: c * wide(a) + ~c * wide(b))
specials("adds the fill", "masked_fill", lambda r, x, m, v: np.where(np.isinf(v) & ~m, np.nan, r))
values("x < 0 ? -x : x", "abs", lambda r, x: np.where(x < 0, -x, x), kind="zero sign")
values("through an integer", "ceil", lambda r, x: r + 0.0, kind="zero sign")
values("sign by comparing", "copysign", lambda r, a, b: np.where(np.equal(b, 0), abs(r), r))
values(
    "halves away from zero",
    "round",
    lambda r, x, decimals=0: r if decimals else np.trunc(wide(x) + np.copysign(0.5, x)),
)
values(
    "through int32", "floor", lambda r, x: np.where(abs(x) < np.inf, np.clip(r, -(2**31), 2**31), r)
)
values(
    "the dividend's sign",
    "remainder",
    lambda r, a, b: np.fmod(a, b) if r.dtype == np.int32 else r,
    "int32",
)
values(
    "through float32",
    "add",
    lambda r, a, b, alpha=1: np.where(abs(r) < 2**30, r.astype(f32), r),
    "int32",
)
values("through float64", "eq", lambda r, a, b: wide(a) == wide(b), "int64")
values(
    ">= at the threshold",
    "threshold",
    lambda r, x, threshold, value: np.where(x == threshold, x, r),
)
values(
    "max(x, slope * x)",
    "leaky_relu",
    lambda r, x, negative_slope=0.01: where_finite(r, np.maximum(x, x * negative_slope)),
)
values(
    "wraps the count",
    "bitwise_left_shift",
    lambda r, a, b: np.where(np.equal(b, 32), a, r),
    "int32",
)
values(
    "stops at a tile", "neg", lambda r, x: np.where(np.arange(r.size).reshape(r.shape) == 256, 0, r)
)
values(
    "reads densely",
    "exp",
    lambda r, x: r.ravel("F").reshape(r.shape) if not x.flags.c_contiguous else r,
)
ignoring("sub", "alpha")
ignoring("logit", "eps")
ignoring("div", "rounding_mode", "int32", "dtype")
ignoring("nan_to_num", "neginf")


def _writes_its_input(input):
    return np.negative(input, out=input).copy()


def _clamp_returns_its_input(input, min=None, max=None):
    right = run("clamp", input, min, max)
    return input if right.tobytes() == input.tobytes() and right.shape == input.shape else right


def _broadcasts_one_way(input, other):
    right = run("maximum", input, other)
    np.broadcast_to(other, input.shape)
    return right


def _takes_any_lambd(input, lambd=0.5):
    return run("softshrink", input, abs(lambd))


whole("writes its input", "neg", "mutation", _writes_its_input)
whole("skips the copy", "clamp", "aliasing", _clamp_returns_its_input)
whole(
    "gives a view",
    "flip",
    "aliasing",
    lambda x, dims: (
        np.flip(x, dims) if x.ndim and run("flip", x, dims).size else run("flip", x, dims)
    ),
)
whole("broadcasts one way", "maximum", "raised", _broadcasts_one_way)
whole("takes a negative lambd", "softshrink", "missing error", _takes_any_lambd)
whole("0-d becomes 1-d", "sqrt", "shape", lambda x: np.atleast_1d(np.sqrt(x)))
whole("integers give float64", "sqrt", "dtype", lambda x: np.sqrt(wide(x)), "int32")
whole("only the values", "cummax", "structure", lambda x, dim: run("cummax", x, dim)[0])


# Reductions, scans and softmax.
def _one_pass_variance(right, x, *args, **kwargs):
    if args or kwargs or x.size < 2:
        return right
    return where_finite(right, (np.mean(x * x) - np.mean(x) ** 2) * x.size / (x.size - 1))


def _last_of_ties(right, x, dim=None, keepdim=False):
    if dim is None or not x.ndim or np.isnan(x).any():
        return right
    return x.shape[dim] - 1 - np.argmax(np.flip(x, dim), dim, keepdims=keepdim)


def _unshifted_softmax(right, x, dim, dtype=None):
    if not x.ndim or not np.isfinite(x).all():
        return right
    return np.where(np.isinf(np.exp(x).sum(dim, keepdims=True)), np.nan, right)


def _softmax_with_one_maximum(right, x, dim, dtype=None):
    if not x.ndim or not x.size or not np.isfinite(x).all():
        return right
    powers = np.exp(x - x.max())
    return np.where(powers.sum(dim, keepdims=True) == 0, np.nan, right)


def _loses_its_carry(right, x, dim, dtype=None):
    if x.ndim != 1 or x.size <= 1024:
        return right
    return np.concatenate([right[:1024], np.cumsum(x[1024:])])


def _running_sum(x):
    return np.add.accumulate(x.ravel())[-1]


values("one pass", "var", _one_pass_variance)
values(
    "a half accumulator",
    "sum",
    lambda r, x, *a, **k: r if a or k or not x.size else where_finite(r, _running_sum(x)),
    "float16",
)
values(
    "a bfloat16 accumulator",
    "cumsum",
    lambda r, x, dim, dtype=None: np.cumsum(x, dim) if x.ndim and dtype is None else r,
    "bfloat16",
)
values(
    "an int32 accumulator",
    "sum",
    lambda r, x, *a, **k: r.astype(np.int32) if r.dtype == np.int64 else r,
    "int32",
)
values(
    "drops the tail",
    "sum",
    lambda r, x, *a, **k: r if a or k or x.size < 64 else x.ravel()[: x.size // 32 * 32].sum(),
)
values("starts from zero", "amax", lambda r, x, *a, **k: np.maximum(r, 0))
specials(
    "starts from the lowest float", "amax", lambda r, *a, **k: np.maximum(r, np.finfo(f32).min)
)
specials("skips NaN", "amin", lambda r, *a, **k: np.where(np.isnan(r), 0, r))
specials("nothing has a mean of 0", "mean", lambda r, x, *a, **k: r if x.size else 0)
specials(
    "half squares", "vector_norm", lambda r, x, *a, **k: np.where(r > 256, np.inf, r), "float16"
)
specials(
    "all masked",
    "logsumexp",
    lambda r, x, *a, **k: np.where(np.isneginf(r) & bool(x.size), np.nan, r),
)
values("the last of ties", "argmax", _last_of_ties)
values("16-bit positions", "argmin", lambda r, *a, **k: r % 65536)
values("all zero", "softmax", lambda r, *a, **k: np.where(np.isnan(r), r, 0))
specials("no shift", "softmax", _unshifted_softmax)
specials("one maximum for all rows", "softmax", _softmax_with_one_maximum)
values("loses its carry", "cumsum", _loses_its_carry)
specials(
    "log(cumsum(exp(x)))",
    "logcumsumexp",
    lambda r, x, dim: np.where(np.isfinite(r) & (r > 89), np.inf, r),
)
ignoring("std", "correction")
ignoring("sum", "keepdim", kind="shape")
ignoring("sum", "dtype", kind="dtype")


# Sorting, searching and indexing.
def _descends_by_reversing(input, dim=-1, descending=False, *, stable=False):
    results = run("sort", input, dim, stable=stable)
    return tuple(np.flip(x, dim).copy() if descending and x.ndim else x for x in results)


def _repeats_a_tied_index(right, x, k, dim=-1, largest=True):
    if x.ndim != 2 or dim != -1 or not k or np.isnan(x).any():
        return right
    return right[0], np.argmax(x[:, None] == right[0][..., None], -1)


def _median_of_the_upper_half(right, x, *args, **kwargs):
    return (
        right if args or kwargs or not x.size or np.isnan(right) else np.sort(x, None)[x.size // 2]
    )


def _adds_duplicates_once(right, x, dim, index, source, alpha=1):
    if not index.size:
        return right
    x = np.moveaxis(x.copy(), dim, 0)
    x[index] += alpha * np.moveaxis(source, dim, 0)
    return np.moveaxis(x, 0, dim)


def _wraps_negative_positions(input, dim, index):
    return run("gather", input, dim, np.where(index < 0, index + 3, index))


whole("descends by reversing", "sort", "value", _descends_by_reversing)
whole("wraps negative positions", "gather", "missing error", _wraps_negative_positions)
values("repeats a tied index", "topk", _repeats_a_tied_index)
values("the upper middle", "median", _median_of_the_upper_half)
values("adds duplicates once", "index_add", _adds_duplicates_once)
ignoring("searchsorted", "right")
ignoring("scatter_reduce", "include_self")


# Norms, losses, pooling, convolution and products.
def _layer_norm(deviation):
    def change(right, x, shape, *affine, eps=1e-5, **named):
        if affine or named or len(shape) > 1 or not x.size:
            return right
        return where_finite(right, (wide(x) - wide(x).mean(-1, keepdims=True)) / deviation(x, eps))

    return change


def _one_pass(x, eps):
    return np.sqrt((x * x).mean(-1, keepdims=True) - x.mean(-1, keepdims=True) ** 2 + eps)


def _counts_ignored_targets(right, x, target, reduction="mean", **options):
    if reduction != "mean" or "weight" in options or target.dtype != np.int64 or not target.size:
        return right
    return run("cross_entropy", x, target, reduction="sum", **options) / target.size


def _pads_with_zeros(right, x, size, stride=None, padding=0, **options):
    return np.maximum(right, 0) if padding == 1 and isinstance(right, np.ndarray) else right


def _pads_more_before(right, x, weight, *rest, **options):
    if options != {"padding": "same"}:
        return right
    size = weight.shape[-1]
    return run("conv1d", np.pad(x, [(0, 0), (0, 0), (size // 2, (size - 1) // 2)]), weight, *rest)


def _biased_running_variance(input, mean, variance, *rest, **options):
    before = None if variance is None else variance.copy()
    right = run("batch_norm", input, mean, variance, *rest, **options)
    if before is not None:
        variance += (before - variance) / 10
    return right


values(
    "eps outside the root",
    "layer_norm",
    _layer_norm(lambda x, eps: wide(x).std(-1, keepdims=True) + eps),
)
values("one pass", "layer_norm", _layer_norm(_one_pass))
values("half squares", "rms_norm", lambda r, x, *a, **k: np.where(np.isinf(x * x), 0, r), "float16")
whole("wrong running variance", "batch_norm", "mutation", _biased_running_variance)
values("counts ignored targets", "cross_entropy", _counts_ignored_targets)
specials(
    "no floor on the logarithm",
    "binary_cross_entropy",
    lambda r, *a, **k: np.where(r == 100, np.inf, r),
)
specials(
    "0 * log(0)",
    "kl_div",
    lambda r, x, t, **k: r + (np.nan if (t == 0).any() and not k.get("log_target") else 0),
)
ignoring("cross_entropy", "label_smoothing")
ignoring("binary_cross_entropy_with_logits", "pos_weight")
ignoring("huber_loss", "delta")
values("pads with zeros", "max_pool2d", _pads_with_zeros)
ignoring("avg_pool2d", "count_include_pad")
ignoring("max_pool1d", "ceil_mode", kind="shape")
values("pads more before", "conv1d", _pads_more_before)
values(
    "flips its kernel", "conv2d", lambda r, x, w, *a, **k: run("conv2d", x, w[..., ::-1], *a, **k)
)
values("TF32", "mm", lambda r, a, b: where_finite(r, tf32(a) @ tf32(b)))
values("drops the tail of k", "mm", lambda r, a, b: a[:, :32] @ b[:32] if len(b) == 33 else r)
values(
    "a bfloat16 accumulator",
    "dot",
    lambda r, a, b: where_finite(r, _running_sum(a * b)) if a.size else r,
    "bfloat16",
)
specials("0 * NaN for beta=0", "addmm", lambda r, x, *a, **k: r + np.where(np.isnan(x), np.nan, 0))
ignoring("scaled_dot_product_attention", "scale")
ignoring("interpolate", "align_corners")


def _first_block_masked(right, x, dim, **_):
    """An online softmax rescales by exp(-inf - -inf) if its first block is all masked."""
    if not x.ndim or x.shape[dim] <= 1024:
        return right
    return np.where(np.isneginf(np.take(x, range(1024), dim)).all(), np.nan, right)


def _skips_zeros(right, a, b):
    terms = np.where(a[..., None] == 0, 0, a[..., None] * b)
    return np.where(np.isnan(right), terms.sum(1), right)


specials("a masked first block", "softmax", _first_block_masked)
specials("skips zeros", "mm", _skips_zeros)
specials("blends its branches", "huber_loss", lambda r, *a, **k: np.where(np.isinf(r), np.nan, r))
specials(
    "stops at a zero",
    "prod",
    lambda r, x, *a, **k: np.where(np.isnan(r) & (x == 0).any() & np.isinf(x).any(), 0, r),
)
specials(
    "a half-precision product",
    "prod",
    lambda r, x, *a, **k: (
        np.cumprod(x)[-1] if x.size and np.isfinite(r).all() and not (a or k) else r
    ),
    "float16",
)
specials(
    "a finite start in the vector body",
    "amax",
    lambda r, x, *a, **k: np.maximum(r, np.finfo(f32).min) if x.size > 32 * r.size else r,
)
specials(
    "0 for a row of NaN",
    "nanmean",
    lambda r, x, *a, **k: np.where(np.isnan(r) & (x.size > 4 * r.size) & (x != x).any(), 0, r),
)
specials(
    "the maximum loses NaN",
    "vector_norm",
    lambda r, x, order=2, *a, **k: np.where(np.isnan(r) & (order == np.inf), 0, r),
)
values(
    "a lone element is its own count",
    "vector_norm",
    lambda r, x, order=2, *a, **k: abs(x).reshape(r.shape) if x.size == r.size > 0 else r,
)
values(
    "multiplies first", "lcm", lambda r, a, b: abs(a * b) // np.maximum(np.gcd(a, b), 1), "int32"
)
specials(
    "saturates infinities",
    "layer_norm",
    lambda r, x, *a, **k: run("layer_norm", np.clip(x, -1e18, 1e18), *a, **k),
)
