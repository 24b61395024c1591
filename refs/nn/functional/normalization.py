"""Normalisation layers: each standardises over some dimensions, then scales and shifts."""

import math
from collections.abc import Sequence

import prims
from prims.dtypes import INFO, finfo
from prims.layout import equal_shapes
from prims.symbolic import definitely, expect, sym_max
from refs.core import (
    FLOATING,
    INEXACT,
    DType,
    Shape,
    Tensor,
    cast,
    ref,
    require_dtype,
    sizes,
    widened,
)
from refs.core.orders import keeping_channels_last
from refs.elementwise import where

__all__ = ["batch_norm", "group_norm", "instance_norm", "layer_norm", "rms_norm"]

_STANDARDISING = """
`var` is the biased variance: the mean of `(x - mean)^2`. An infinity or a NaN among the elements of
a mean makes all their results NaN. A `weight` of None is 1, and a `bias` of None is 0. The input is
floating, and the result has its shape and dtype. The other tensors share one dtype: that of the
input, or float32 beside half precision, which is computed in float32 either way.
"""


def _moments(x: Tensor, dims: Shape) -> tuple[Tensor, Tensor, Tensor]:
    """`x - mean`, the mean and the biased variance over `dims`, which the last two keep."""
    if definitely(math.prod(x.shape) == 0):
        return x, x.sum(dims, True), x.sum(dims, True)
    # The rounding error of a large mean can swamp the deviations, so a second pass corrects it.
    count = math.prod(x.shape[dim] for dim in dims)
    rough = (prims.stop_gradient(x) * (1 / sym_max(count, 1))).sum(dims, True)
    shifted = x - rough
    rest = shifted.sum(dims, True) / sym_max(count, 1)
    deviation = shifted - rest
    mean = where(rough.isinf(), rough, rough + rest)
    return deviation, mean, (deviation * deviation).sum(dims, True) / count


def affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """`x * weight + bias`, without whichever is None."""
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def parameter_dtype(op: str, input: Tensor, shape: Shape, **parameters: Tensor | None) -> DType:
    """The one dtype of `parameters`: that of `input`, or float32 beside half precision."""
    require_dtype(op, input.dtype, FLOATING)
    given = {name: x for name, x in parameters.items() if x is not None}
    dtype = next((x.dtype for x in given.values()), input.dtype)
    for name, x in given.items():
        if not equal_shapes(x.shape, shape):
            raise RuntimeError(f"{op}: {name} must have shape {shape}, got {x.shape}.")
        if x.dtype != dtype or dtype not in (input.dtype, INFO[input.dtype].computation):
            raise RuntimeError(
                f"{op}: input is {input.dtype} but {name} is {x.dtype}. Give all parameters the "
                "dtype of the input, or float32 if that is half precision."
            )
    return dtype


def last_dims(op: str, input: Tensor, normalized_shape: Sequence[int]) -> tuple[Shape, Shape]:
    """The last dims of `input`, and their sizes, which must be `normalized_shape`."""
    shape = sizes(op, normalized_shape)
    if not shape or not equal_shapes(input.shape[-len(shape) :], shape):
        raise RuntimeError(
            f"{op}: normalized_shape must be one or more of the last sizes of the input's shape "
            f"{input.shape}, got {shape}."
        )
    return tuple(range(input.ndim - len(shape), input.ndim)), shape


@ref(name="native_layer_norm", notes=_STANDARDISING)
def native_layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """`layer_norm`, with the mean and the `rstd = 1 / sqrt(var + eps)` that it used.

    Those two have the shape of `input` with a size of 1 in each normalised dim, and the dtype of
    the parameters, or of `input` if there are none. No gradient flows through them. Over no
    elements, the mean is 0 and `rstd` is NaN.

    >>> native_layer_norm(tensor([1.0, 5.0]), [2], None, None, 0.0)
    (tensor([-1.,  1.]), tensor([3.]), tensor([0.5000]))
    """
    dims, shape = last_dims("layer_norm", input, normalized_shape)
    dtype = parameter_dtype("layer_norm", input, shape, weight=weight, bias=bias)
    deviation, mean, variance = _moments(widened(input), dims)
    if definitely(math.prod(shape) == 0):
        variance = variance + math.nan
    rstd = (variance + eps).rsqrt()
    result = affine(deviation * rstd, weight, bias)
    mean, rstd = (cast(prims.stop_gradient(x), dtype) for x in (mean, rstd))
    return cast(result, input.dtype), mean, rstd


@ref(notes=_STANDARDISING)
def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(var + eps) * weight + bias`, with statistics over the last dims.

    `normalized_shape` holds the sizes of those dims, of which there is at least one, and it is the
    shape of `weight` and `bias`.

    >>> layer_norm(tensor([[1.0, 5.0], [30.0, 10.0]]), [2], eps=0.0)
    tensor([[-1.,  1.],
            [ 1., -1.]])
    """
    return native_layer_norm(input, normalized_shape, weight, bias, eps)[0]


@ref(order=keeping_channels_last(4, 5))
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """`x / sqrt(mean(x * x) + eps) * weight`, with the mean over the last dims.

    `normalized_shape` holds the sizes of those dims, and is the shape of `weight`, which may have
    any dtype. The input is floating or complex, and the result has its shape and dtype. Half
    precision is computed in float32 and rounded once, after the product with `weight`. `eps`
    defaults to the machine epsilon of the dtype that `x` is computed in.

    >>> rms_norm(tensor([1.0, 7.0]), [2], tensor([1.0, 10.0]))
    tensor([ 0.2000, 14.0000])
    """
    require_dtype("rms_norm", input.dtype, INEXACT)
    dims, shape = last_dims("rms_norm", input, normalized_shape)
    if weight is not None and not equal_shapes(weight.shape, shape):
        raise RuntimeError(f"rms_norm: weight must have shape {shape}, got {weight.shape}.")
    x = widened(input)
    eps = float(finfo(x.dtype).eps) if eps is None else eps
    return cast(affine(x * ((x * x).mean(dims, True) + eps).rsqrt(), weight, None), input.dtype)


def channels_of(op: str, input: Tensor) -> int:
    """The `C` of `(N, C, ...)`."""
    if input.ndim < 2:
        raise RuntimeError(f"{op}: expected an input of shape (N, C, ...), got {input.shape}.")
    return input.shape[1]


def require_groups(op: str, channels: int, groups: int) -> None:
    """Refuse a number of groups that does not divide the channels."""
    if groups <= 0 or not expect(channels % groups == 0):
        raise RuntimeError(f"{op}: {channels} channels do not split into {groups} equal groups.")


def _require_several(op: str, input: Tensor, count: int) -> None:
    if not expect(count != 1):
        raise ValueError(
            f"{op}: statistics need more than one value each, which shape {input.shape} does not "
            "give. Pass a larger input."
        )


@ref(name="native_group_norm", order=keeping_channels_last(4, 5), notes=_STANDARDISING)
def native_group_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """`group_norm` in `group` groups, with the mean and the `1 / sqrt(var + eps)` that it used.

    `input` is read as `(N, C, HxW)`. The two statistics are `(N, group)`, and have the dtype of the
    parameters, or of `input` if there are none.

    >>> native_group_norm(tensor([[1.0, 5.0]]), None, None, 1, 2, 1, 1, 0.0)
    (tensor([[-1.,  1.]]), tensor([[3.]]), tensor([[0.5000]]))
    """
    require_groups("group_norm", C, group)
    dtype = parameter_dtype("group_norm", input, (C,), weight=weight, bias=bias)
    deviation, mean, variance = _moments(widened(input).reshape(N, group, C // group, HxW), (2, 3))
    rstd = (variance + eps).rsqrt()
    weight, bias = (p if p is None else p.reshape(group, C // group, 1) for p in (weight, bias))
    result = affine(deviation, affine(rstd, weight, None), bias).reshape(input.shape)
    mean, rstd = (cast(x, dtype).reshape(N, group) for x in (mean, rstd))
    return cast(result, input.dtype), mean, rstd


@ref(order=keeping_channels_last(4, 5), notes=_STANDARDISING)
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(var + eps) * weight + bias`, with statistics over groups of channels.

    The channels of `(N, C, ...)` are split into `num_groups` equal runs. Each example has a mean
    and a variance for each run, over its channels and all later dims. `weight` and `bias` are
    `(C,)`. One example with one element in each group is an error.

    >>> group_norm(tensor([[1.0, 5.0, 30.0, 10.0]]), 2, eps=0.0)
    tensor([[-1.,  1.,  1., -1.]])
    """
    channels = channels_of("group_norm", input)
    batch, area = input.shape[0], math.prod(input.shape[2:])
    if num_groups > 0:
        _require_several("group_norm", input, batch * channels // num_groups * area)
    return native_group_norm(input, weight, bias, batch, channels, area, num_groups, eps)[0]


def _track(running: Tensor, observed: Tensor, momentum: float) -> None:
    """Move `running` toward the mean over the batch of `observed`."""
    target = prims.stop_gradient(observed).mean(0).reshape(running.shape)
    running.copy_((1 - momentum) * widened(running) + momentum * target)


def channel_norm(
    op: str,
    input: Tensor,
    dims: Shape | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    eps: float,
) -> Tensor:
    """Standardise by the statistics over `dims`, and track them; with no dims, by those tracked."""
    channels = channels_of(op, input)
    running = {"running_mean": running_mean, "running_var": running_var}
    parameter_dtype(op, input, (channels,), weight=weight, bias=bias, **running)
    if (running_mean is None) != (running_var is None):
        raise ValueError(f"{op}: pass both running_mean and running_var, or neither.")
    along_channels = (channels, *[1] * (input.ndim - 2))
    if dims is not None:
        count = math.prod(input.shape[dim] for dim in dims)
        deviation, mean, variance = _moments(widened(input), dims)
        if running_mean is not None and running_var is not None and math.prod(input.shape) > 0:
            _track(running_mean, mean, momentum)
            _track(running_var, variance * count / (count - 1), momentum)
    elif running_mean is not None and running_var is not None:
        deviation = widened(input) - running_mean.reshape(along_channels)
        variance = widened(running_var).reshape(along_channels)
    else:
        raise RuntimeError(f"{op}: evaluation needs running_mean and running_var. Pass them.")
    weight, bias = (p if p is None else p.reshape(along_channels) for p in (weight, bias))
    scale = affine((variance + eps).rsqrt(), weight, None)
    return cast(affine(deviation, scale, bias), input.dtype)


@ref(
    nondifferentiable=["running_mean", "running_var"],
    mutates=["running_mean", "running_var"],
    order=keeping_channels_last(4, 5),
    notes=_STANDARDISING,
)
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(var + eps) * weight + bias`, for each channel of `(N, C, ...)`.

    The other tensors are `(C,)`. Outside `training`, `mean` and `var` are the running statistics.
    In `training` they are the input's, over all dims but `C`; one element in a channel is an error,
    and `eps` must be positive. The running statistics may then both be None. If they are given,
    each becomes `(1 - momentum) * running + momentum * new` in place, where the new variance is the
    unbiased one. An empty input leaves them as they are.

    >>> mean, var = zeros(1), ones(1)
    >>> batch_norm(tensor([[1.0], [5.0]]), mean, var, training=True, momentum=0.5)
    tensor([[-1.0000],
            [ 1.0000]])
    >>> mean, var
    (tensor([1.5000]), tensor([4.5000]))
    """
    if eps < 0 or (training and eps == 0):
        raise ValueError(f"batch_norm: eps must be positive, or 0 outside training, got {eps}.")
    if input.ndim == 1 and definitely(input.shape[0] == 0):
        return input
    dims = (0, *range(2, input.ndim)) if training else None
    if training and input.ndim > 1:
        _require_several("batch_norm", input, input.shape[0] * math.prod(input.shape[2:]))
    return channel_norm(
        "batch_norm", input, dims, running_mean, running_var, weight, bias, momentum, eps
    )


@ref(
    nondifferentiable=["running_mean", "running_var"],
    mutates=["running_mean", "running_var"],
    saves={"input": ["input"], "weight": ["input"]},
    notes=_STANDARDISING,
)
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(var + eps) * weight + bias`, for each channel of each example.

    `input` is `(N, C, ...)`, and the other tensors are `(C,)`. With `use_input_stats`, the
    statistics are over the dims after `C`, and one element in a channel is an error. Running
    statistics that are given are then updated as in `batch_norm`, with the average over the
    examples of their means and of their unbiased variances. Without it, this is `batch_norm`
    outside training.

    >>> instance_norm(tensor([[[1.0, 5.0], [30.0, 10.0]]]))
    tensor([[[-1.0000,  1.0000],
             [ 1.0000, -1.0000]]])
    """
    dims = tuple(range(2, input.ndim)) if use_input_stats else None
    if use_input_stats and input.ndim > 1:
        _require_several("instance_norm", input, math.prod(input.shape[2:]))
    return channel_norm(
        "instance_norm", input, dims, running_mean, running_var, weight, bias, momentum, eps
    )
