"""The plain formulas that `lower(..., inference=True)` takes in place of the refs' careful ones.

Each saves passes over the data, and is as accurate as its op within the range that it states.
"""

import math
from collections.abc import Callable, Sequence

import refs
from decomp.stock.rules import Alternative, alternative
from prims.core import Rule
from prims.dtypes import FLOATING, DType
from prims.symbolic import definitely, sym_max
from refs.core import Dims, Number, Shape, Tensor, cast, sizes, widened
from refs.elementwise import exp, log1p, tanh, where
from refs.nn import functional as F
from refs.nn.functional.activations import GELU_CUBIC, GELU_LINEAR
from refs.nn.functional.normalization import affine
from refs.nn.functional.pooling import pool_windows
from refs.nn.functional.windows import PerDim, padded
from refs.reductions.axes import count, reduced_dims, shaped
from refs.reductions.scaling import peak

_ANY_INPUT = "`x` is any number"
_SQUARES_FIT = "the largest magnitude of a row is from 1e-12 to 1e14"
_MODERATE_MEAN = f"{_SQUARES_FIT}, and its mean is at most 100 standard deviations"
_NO_DOMINANT_TERM = "no term is more than 90% of its row's sum of exponentials"


def _plain(op: object, within: str) -> Callable[[Rule], Alternative]:
    return alternative(op, FLOATING, lambda goal, _: goal.inference, within)


def _mean(x: Tensor, dims: Shape) -> Tensor:
    return x.sum(dims, True) / count(x, dims)


@_plain(refs.mean, "magnitudes are at most 1e28")
def mean(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor | None:
    """`sum(x) / n`."""
    if dtype is not None and dtype not in FLOATING:
        return None
    dtype, dims = input.dtype if dtype is None else dtype, reduced_dims("mean", input, dim)
    x = cast(input, refs.promote_types(dtype, refs.float32))
    return cast(x.sum(dims, keepdim) / count(x, dims), dtype)


def _statistic(name: str) -> Alternative:
    def statistic(
        input: Tensor,
        dim: Dims | None = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """The mean, and then the squares of the deviations from it."""
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        lost = int(unbiased is None or unbiased) if correction is None else correction
        x, dims = widened(input), reduced_dims(name, input, dim)
        centre = _mean(x, dims)
        spread = (x - centre).square().sum(dims, True) / sym_max(count(x, dims) - lost, 0)
        spread = spread.sqrt() if name.startswith("std") else spread
        spread, centre = (shaped(cast(y, input.dtype), x, dims, keepdim) for y in (spread, centre))
        return (spread, centre) if name.endswith("_mean") else spread

    statistic.__name__ = statistic.__qualname__ = name
    return _plain(name, _MODERATE_MEAN)(statistic)


var, std, var_mean, std_mean = map(_statistic, ("var", "std", "var_mean", "std_mean"))


@_plain(refs.linalg.vector_norm, _SQUARES_FIT)
def vector_norm(
    x: Tensor,
    ord: Number = 2,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor | None:
    """`sqrt(sum(x^2))`, for the Euclidean norm alone."""
    if ord != 2:
        return None
    x = cast(x, dtype)
    return cast(widened(x).square().sum(reduced_dims("norm", x, dim), keepdim).sqrt(), x.dtype)


def _moments(x: Tensor, dims: Shape, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """`x - mean`, the mean, and `1 / sqrt(var + eps)`."""
    centre = _mean(x, dims)
    deviation = x - centre
    return deviation, centre, (_mean(deviation.square(), dims) + eps).rsqrt()


def _statistics_dtype(input: Tensor, *parameters: Tensor | None) -> DType:
    return next((x.dtype for x in parameters if x is not None), input.dtype)


@_plain(refs.native_layer_norm, _MODERATE_MEAN)
def native_layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> tuple[Tensor, ...] | None:
    """`(x - mean) * rsqrt(var + eps)`, with no rescaling and no second pass over the mean."""
    if definitely(input.numel() == 0):
        return None
    dims = tuple(range(input.ndim - len(sizes("layer_norm", normalized_shape)), input.ndim))
    deviation, centre, rstd = _moments(widened(input), dims, eps)
    dtype = _statistics_dtype(input, weight, bias)
    result = cast(affine(deviation * rstd, weight, bias), input.dtype)
    return result, cast(centre, dtype), cast(rstd, dtype)


@_plain(refs.native_group_norm, _MODERATE_MEAN)
def native_group_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> tuple[Tensor, ...] | None:
    """The plain formula of `native_layer_norm`, over each group."""
    if definitely(input.numel() == 0):
        return None
    groups = widened(input).reshape(N, group, C // group, HxW)
    deviation, centre, rstd = _moments(groups, (2, 3), eps)
    dtype = _statistics_dtype(input, weight, bias)
    weight, bias = (p if p is None else p.reshape(group, C // group, 1) for p in (weight, bias))
    result = affine(deviation, affine(rstd, weight, None), bias).reshape(input.shape)
    return cast(result, input.dtype), *(cast(x, dtype).reshape(N, group) for x in (centre, rstd))


@_plain(F.instance_norm, _MODERATE_MEAN)
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor | None:
    """A group norm with a group for each channel."""
    if running_mean is not None or definitely(input.numel() == 0):
        return None
    (batch, channels), area = input.shape[:2], math.prod(input.shape[2:])
    return refs.native_group_norm(input, weight, bias, batch, channels, area, channels, eps)[0]


@_plain(refs.log_softmax, _NO_DOMINANT_TERM)
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """`z - log(sum(exp(z)))`, where `z` is `x` less its maximum."""
    input, dims = cast(input, dtype), reduced_dims("log_softmax", input, dim)
    shifted = widened(input) - peak(widened(input), dims)
    return cast(shifted - shifted.exp().sum(dims, True).log(), input.dtype)


@_plain(refs.logsumexp, _NO_DOMINANT_TERM)
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """`m + log(sum(exp(x - m)))`, where `m` is the maximum if that is finite."""
    x, dims = widened(input), reduced_dims("logsumexp", input, dim)
    shift = peak(x, dims)
    shift = where(shift.isfinite(), shift, 0)
    total = (x - shift).exp().sum(dims, True).log() + shift
    return shaped(cast(total, input.dtype), x, dims, keepdim)


@_plain(refs.sigmoid, "`x` is at least -88")
def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return cast(1 / (1 + exp(-widened(input))), input.dtype)


@_plain(F.silu, "`x` is at least -88")
def silu(input: Tensor) -> Tensor:
    """`x / (1 + exp(-x))`."""
    x = widened(input)
    return cast(x / (1 + exp(-x)), input.dtype)


@_plain(F.gelu, "`x` is at least -10")
def gelu(input: Tensor, approximate: str = "none") -> Tensor | None:
    """`x / (1 + exp(-2 u))`, for the form with `tanh(u)` alone."""
    if approximate != "tanh":
        return None
    x = widened(input)
    return cast(x / (1 + exp(x * (-GELU_LINEAR - GELU_CUBIC * x * x))), input.dtype)


@_plain(F.softplus, "`beta * x` is at most 88, or above `threshold`")
def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log1p(exp(beta * x)) / beta` up to the threshold."""
    x = widened(input)
    z = x * beta
    return cast(where(z > threshold, x, log1p(exp(z)) / beta), input.dtype)


@_plain(F.mish, _ANY_INPUT)
def mish(input: Tensor) -> Tensor:
    """`x * tanh(log1p(exp(x)))`. Where `exp` overflows, `tanh` is 1 all the same."""
    x = widened(input)
    return cast(x * tanh(log1p(exp(x))), input.dtype)


@_plain(refs.clamp_min, _ANY_INPUT)
def clamp_min(input: Tensor, min: Tensor) -> Tensor:
    """`maximum(x, min)`. Only the gradient cares which of two equals it is."""
    return refs.maximum(input, min)


@_plain(refs.clamp_max, _ANY_INPUT)
def clamp_max(input: Tensor, max: Tensor) -> Tensor:
    """`minimum(x, max)`."""
    return refs.minimum(input, max)


def _max_pool(rank: int) -> Alternative:
    name = f"max_pool{rank}d"

    def max_pool(
        input: Tensor,
        kernel_size: PerDim,
        stride: PerDim | None = None,
        padding: PerDim = 0,
        dilation: PerDim = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor | None:
        """A reduction along each dim of the window, where no position is asked for."""
        if return_indices:
            return None
        windows = pool_windows(name, rank, input, kernel_size, stride, padding, dilation, ceil_mode)
        result = padded(input, windows, -math.inf)
        for dim, window in enumerate(windows, -rank):
            result = window.along(result, dim).amax(-1)
        return result

    max_pool.__name__ = max_pool.__qualname__ = name
    return _plain(name, _ANY_INPUT)(max_pool)


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
