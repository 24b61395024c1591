"""The backward ops of softmax and of the norms.

Other backward ops differentiate their forward ref. These are written out, since they must use the
result or the statistics that the forward op saved, and cannot compute those again from its input.
"""

from collections.abc import Sequence

from prims.dtypes import float32
from refs.backward.rule import Gradients, masked, require_floats, require_shape
from refs.core import DType, Shape, Tensor, canonical_dim, cast, ref, widened
from refs.nn.functional.normalization import channels_of, last_dims, parameter_dtype, require_groups

__all__ = [
    "_fused_rms_norm_backward", "_log_softmax_backward_data", "_softmax_backward_data",
    "_weight_norm_interface_backward", "native_batch_norm_backward", "native_group_norm_backward",
    "native_layer_norm_backward",
]  # fmt: skip

_SOFTMAX = """
The two tensors have one shape and one floating dtype, and so has the result. The exception is a
float32 `output` with an `input_dtype` of half precision, which the result then has.
"""

_PARAMETERS = """
The input's gradient has the shape and the dtype of `input`, as `grad_out` must. Those of the weight
and the bias have the dtype of the parameters, or of `input` if there are none. A `weight` of None
is 1. A gradient that `output_mask` does not ask for is None.
"""


def _softmax_operands(grad: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
    require_floats(output, grad)
    require_shape("grad_output", grad, output.shape)
    return widened(grad), widened(output)


def _softmax_dtype(output: Tensor, input_dtype: DType) -> DType:
    """Only a softmax of half precision may have had a wider result than its input."""
    was_widened = output.dtype == float32 and input_dtype.itemsize == 2
    return input_dtype if was_widened else output.dtype


@ref(out="exact", notes=_SOFTMAX)
def _softmax_backward_data(
    grad_output: Tensor, output: Tensor, dim: int, input_dtype: DType
) -> Tensor:
    """`y * (g - sum(g * y))` along `dim`, for the result `y` of `softmax` and its gradient `g`.

    >>> _softmax_backward_data(tensor([4.0, 0.0]), tensor([0.5, 0.5]), 0, float32)
    tensor([ 1., -1.])
    """
    g, y = _softmax_operands(grad_output, output)
    dim = canonical_dim("_softmax_backward_data", dim, y.ndim)
    return cast(y * (g - (g * y).sum(dim, True)), _softmax_dtype(output, input_dtype))


@ref(out="exact", notes=_SOFTMAX)
def _log_softmax_backward_data(
    grad_output: Tensor, output: Tensor, dim: int, input_dtype: DType
) -> Tensor:
    """`g - exp(y) * sum(g)` along `dim`, for the result `y` of `log_softmax` and its gradient `g`.

    >>> _log_softmax_backward_data(tensor([1.0, 2.0]), tensor([0.0, -inf]), 0, float32)
    tensor([-2.,  2.])
    """
    g, y = _softmax_operands(grad_output, output)
    dim = canonical_dim("_log_softmax_backward_data", dim, y.ndim)
    return cast(g - y.exp() * g.sum(dim, True), _softmax_dtype(output, input_dtype))


def _standardisation(
    grad: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, weight: Tensor | None, dims: Shape | None
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradient of `x`, and the terms that sum to those of the weight and the bias.

    The statistics are those of `x` over `dims`, or constants if there are none.
    """
    grad, standard = widened(grad), (widened(x) - mean) * rstd
    scaled = grad if weight is None else grad * weight
    if dims is not None:
        scaled = scaled - scaled.mean(dims, True) - standard * (scaled * standard).mean(dims, True)
    return cast(scaled * rstd, x.dtype), grad * standard, grad


def _require_like(input: Tensor, grad: Tensor) -> None:
    require_floats(input, grad)
    require_shape("the gradient", grad, input.shape)


def _per_row(statistic: Tensor, input: Tensor, dims: Shape) -> Tensor:
    return statistic.reshape((*input.shape[: dims[0]], *[1] * len(dims)))


@ref(notes=_PARAMETERS)
def native_layer_norm_backward(
    grad_out: Tensor,
    input: Tensor,
    normalized_shape: Sequence[int],
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    output_mask: Sequence[bool],
) -> Gradients:
    """The gradients of `native_layer_norm` in its input, weight and bias, from its statistics.

    With `z = (x - mean) * rstd` and `h = grad_out * weight`, the input's is
    `rstd * (h - mean(h) - z * mean(h * z))`, with means over the normalised dims. The weight's and
    the bias's are the sums of `grad_out * z` and of `grad_out` over the other dims.

    >>> x, mask = tensor([-1.0, 1.0]), [False, True, False]
    >>> native_layer_norm_backward(tensor([2.0, 3.0]), x, [2], zeros(1), ones(1), x, None, mask)
    (None, tensor([-2.,  3.]), None)
    """
    op = "native_layer_norm_backward"
    _require_like(input, grad_out)
    dims, shape = last_dims(op, input, normalized_shape)
    dtype = parameter_dtype(op, input, shape, weight=weight, bias=bias)
    mean, rstd = (_per_row(x, input, dims) for x in (mean, rstd))
    of_input, *terms = _standardisation(grad_out, input, mean, rstd, weight, dims)
    return masked(output_mask, of_input, *(cast(x.sum_to_size(shape), dtype) for x in terms))


@ref()
def _fused_rms_norm_backward(
    grad_out: Tensor,
    input: Tensor,
    normalized_shape: Sequence[int],
    rstd: Tensor,
    weight: Tensor | None,
    output_mask: Sequence[bool],
) -> Gradients:
    """The gradients of `rms_norm` in its input and weight, from `rstd = 1 / sqrt(mean(x^2) + eps)`.

    With `z = x * rstd` and `h = grad_out * weight`, the input's is `rstd * (h - z * mean(h * z))`,
    with the mean over the normalised dims. The weight's is the sum of `grad_out * z` over the other
    dims. Each has the shape and the dtype of its tensor, and is None if that is None or
    `output_mask` does not ask for it.

    >>> _fused_rms_norm_backward(tensor([2.0, 0.0]), ones(2), [2], ones(1), None, [True, False])
    (tensor([ 1., -1.]), None)
    """
    _require_like(input, grad_out)
    dims, shape = last_dims("_fused_rms_norm_backward", input, normalized_shape)
    rstd = _per_row(rstd, input, dims)
    grad, z = widened(grad_out), widened(input) * rstd
    scaled = grad if weight is None else grad * weight
    of_input = cast((scaled - z * (scaled * z).mean(dims, True)) * rstd, input.dtype)
    of_weight = None if weight is None else cast((grad * z).sum_to_size(shape), weight.dtype)
    return masked(output_mask, of_input, of_weight)


@ref(notes=_PARAMETERS)
def native_group_norm_backward(
    grad_out: Tensor,
    input: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    output_mask: Sequence[bool],
) -> Gradients:
    """The gradients of `native_group_norm` in its input, weight and bias, from its statistics.

    `input` is read as `(N, C, HxW)`, and `mean` and `rstd` are `(N, group)`. With
    `z = (x - mean) * rstd` and `h = grad_out * weight`, the input's gradient is
    `rstd * (h - mean(h) - z * mean(h * z))`, with means over each group of each example. The
    weight's and the bias's are each channel's sums of `grad_out * z` and of `grad_out`.

    >>> x, g, mask = tensor([[-1.0, 1.0]]), tensor([[2.0, 3.0]]), [False, True, True]
    >>> native_group_norm_backward(g, x, zeros(1, 1), ones(1, 1), ones(2), 1, 2, 1, 1, mask)
    (None, tensor([-2.,  3.]), tensor([2., 3.]))
    """
    op = "native_group_norm_backward"
    _require_like(input, grad_out)
    require_groups(op, C, group)
    dtype = parameter_dtype(op, input, (C,), weight=weight)
    grad, x = (t.reshape(N, group, C // group, HxW) for t in (grad_out, input))
    mean, rstd = (t.reshape(N, group, 1, 1) for t in (mean, rstd))
    scale = weight if weight is None else weight.reshape(group, C // group, 1)
    of_input, *terms = _standardisation(grad, x, mean, rstd, scale, (2, 3))
    sums = (cast(t.sum((0, 3)).flatten(), dtype) for t in terms)
    return masked(output_mask, of_input.reshape(input.shape), *sums)


@ref(notes=_PARAMETERS)
def native_batch_norm_backward(
    grad_out: Tensor,
    input: Tensor,
    weight: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    save_mean: Tensor | None,
    save_invstd: Tensor | None,
    train: bool,
    eps: float,
    output_mask: Sequence[bool],
) -> Gradients:
    """The gradients of `native_batch_norm` in its input, weight and bias.

    If `train`, `mean` and `rstd` are `save_mean` and `save_invstd`. With `z = (x - mean) * rstd`
    and `h = grad_out * weight`, the input's gradient is then
    `rstd * (h - mean(h) - z * mean(h * z))`, with means over all dims but the channels. Otherwise
    they are `running_mean` and `1 / sqrt(running_var + eps)`, and it is `rstd * h`. The weight's
    and the bias's are each channel's sums of `grad_out * z` and of `grad_out`.

    >>> g, stats = tensor([[6.0]]), (zeros(1), tensor([4.0]), None, None)
    >>> native_batch_norm_backward(g, ones(1, 1), None, *stats, False, 0.0, [True, True, True])
    (tensor([[3.]]), tensor([3.]), tensor([6.]))
    """
    op = "native_batch_norm_backward"
    _require_like(input, grad_out)
    channels, dims = channels_of(op, input), (0, *range(2, input.ndim))
    running = {"running_mean": running_mean, "running_var": running_var}
    dtype = parameter_dtype(op, input, (channels,), weight=weight, **running)
    mean, spread = (save_mean, save_invstd) if train else (running_mean, running_var)
    if mean is None or spread is None:
        raise RuntimeError(f"{op}: pass the {'saved' if train else 'running'} statistics.")
    rstd = spread if train else (widened(spread) + eps).rsqrt()
    along = (channels, *[1] * (input.ndim - 2))
    scale = weight if weight is None else weight.reshape(along)
    statistics = mean.reshape(along), rstd.reshape(along)
    of_input, *terms = _standardisation(
        grad_out, input, *statistics, scale, dims if train else None
    )
    return masked(output_mask, of_input, *(cast(x.sum(dims), dtype) for x in terms))


@ref()
def _weight_norm_interface_backward(
    grad_w: Tensor, saved_v: Tensor, saved_g: Tensor, saved_norms: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    """The gradients of `v * g / norms` in `v` and `g`, with norms over all dims but `dim`.

    With `u = v / norms` and `s = sum(grad_w * u)`, they are `(grad_w - u * s) * g / norms` and `s`.

    >>> v, g = tensor([[2.0, 0.0]]), tensor([[4.0]])
    >>> _weight_norm_interface_backward(tensor([[3.0, 5.0]]), v, g, tensor([[2.0]]), 0)
    (tensor([[ 0., 10.]]), tensor([[3.]]))
    """
    _require_like(saved_v, grad_w)
    dim = canonical_dim("_weight_norm_interface_backward", dim, saved_v.ndim)
    along = [n if d == dim else 1 for d, n in enumerate(saved_v.shape)]
    grad, norms = widened(grad_w), widened(saved_norms).reshape(along)
    unit = saved_v / norms
    of_g = (grad * unit).sum_to_size(along)
    of_v = (grad - unit * of_g) * (saved_g.reshape(along) / norms)
    return cast(of_v, saved_v.dtype), cast(of_g.reshape(saved_g.shape), saved_g.dtype)
