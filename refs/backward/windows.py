"""The backward ops of the layers that slide a window: convolution, pooling and padding."""

from collections.abc import Callable, Sequence

from prims.dtypes import int64
from refs.backward.rule import (
    Gradients,
    gradient,
    gradients,
    masked,
    require_floats,
    require_shape,
)
from refs.core import Tensor, cast, ref, require_dtype, widened
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.nn import functional as F
from refs.nn.functional.adaptive_pooling import ADAPTIVE
from refs.nn.functional.convolutions import convolution
from refs.nn.functional.pooling import pool_windows
from refs.nn.functional.windows import PerDim, require_channels, window_counts

__all__ = [
    "_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward",
    "adaptive_max_pool2d_backward", "adaptive_max_pool3d_backward", "avg_pool2d_backward",
    "avg_pool3d_backward", "convolution_backward", "fractional_max_pool2d_backward",
    "fractional_max_pool3d_backward", "max_pool2d_with_indices_backward",
    "max_pool3d_with_indices_backward", "reflection_pad1d_backward", "reflection_pad2d_backward",
    "reflection_pad3d_backward", "replication_pad1d_backward", "replication_pad2d_backward",
    "replication_pad3d_backward",
]  # fmt: skip

_TO_MAXIMA = """
The result starts as zeros in the shape of `input`, whose values are not read. Each element of
`grad_output` is added at its index among the flattened spatial dims of its channel, so an element
that is the maximum of several windows gets their sum. `indices` is int64, and has the shape of
`grad_output`, which has the floating dtype of `input`.
"""


@ref()
def convolution_backward(
    grad_output: Tensor,
    input: Tensor,
    weight: Tensor,
    bias_sizes: Sequence[int] | None,
    stride: PerDim,
    padding: PerDim,
    dilation: PerDim,
    transposed: bool,
    output_padding: PerDim,
    groups: int,
    output_mask: Sequence[bool],
) -> Gradients:
    """The gradients of `convolution` in its input, weight and bias, in the shapes of those.

    Each product `weight[f, c, k] * input[n, c, j]` of the forward op was added to one output. It
    adds that output's gradient times the weight to the input's gradient, and times the input to the
    weight's. The bias's is the sum of `grad_output` over all dims but the channels.

    `grad_output` has the shape of the forward op's result, and the three tensors have one floating
    dtype. A gradient that `output_mask` does not ask for is None. `bias_sizes` is not read.

    >>> x, w, steps = tensor([[[1.0, 2.0]]]), tensor([[[3.0]]]), ([1], [0], [1], False, [0], 1)
    >>> convolution_backward(ones(1, 1, 2), x, w, [1], *steps, [True, True, True])
    (tensor([[[3., 3.]]]), tensor([[[3.]]]), tensor([2.]))
    """
    require_floats(input)
    options = stride, padding, dilation, transposed, output_padding, groups
    found = gradients(lambda x, w: convolution(x, w, None, *options), grad_output, input, weight)
    of_bias = widened(grad_output).sum((0, *range(2, grad_output.ndim)))
    return masked(output_mask, *found, cast(of_bias, input.dtype))


def _row(rank: int, length: int) -> str:
    """For an example: the shape of one channel that has all its elements along the last dim."""
    return "1, " * rank + str(length)


def _avg_pool(pool: RefFunction[..., Tensor], rank: int) -> RefFunction[..., Tensor]:
    op = f"avg_pool{rank}d_backward"

    def backward(
        grad_output: Tensor,
        input: Tensor,
        kernel_size: PerDim,
        stride: PerDim,
        padding: PerDim,
        ceil_mode: bool,
        count_include_pad: bool,
        divisor_override: int | None,
    ) -> Tensor:
        options = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
        return gradient(lambda x: pool(x, *options), grad_output, input)

    doc = f"""The gradient of `avg_pool{rank}d`, in the shape of `input`, whose values are not read.

    `grad_output` has an element for each window of the forward op. That is divided by the window's
    divisor, and added to each element of the window. What falls on the padding is dropped.

    >>> g, x = ones({_row(rank, 2)}), zeros({_row(rank, 3)})
    >>> {op}(g, x, [{_row(rank - 1, 2)}], [1], [0], False, True, None).flatten()
    tensor([0.5000, 1.0000, 0.5000])
    """
    return ref()(named(op, backward, doc))


def _adaptive_avg_pool(pool: RefFunction[..., Tensor], rank: int) -> RefFunction[..., Tensor]:
    op = f"_adaptive_avg_pool{rank}d_backward"

    def backward(grad_output: Tensor, input: Tensor) -> Tensor:
        return gradient(lambda x: pool(x, grad_output.shape[-rank:]), grad_output, input)

    doc = f"""The gradient of `adaptive_avg_pool{rank}d`, in the shape of `input`.

    `grad_output` has an element for each window. That is divided by the window's size, and added to
    each element of the window. The values of `input` are not read.

    >>> {op}(full(({_row(rank, 2)}), 4.0), zeros({_row(rank, 3)})).flatten()
    tensor([2., 4., 2.])
    """
    return ref(notes=ADAPTIVE)(named(op, backward, doc))


def _to_maxima(op: str, rank: int, grad: Tensor, input: Tensor, indices: Tensor) -> Tensor:
    """The gradient of any max pooling. Given the indices, the windows do not matter."""
    require_floats(input)
    require_channels(op, input, rank)
    require_dtype(op, indices.dtype, frozenset({int64}), "indices")
    require_shape("indices", indices, (*input.shape[:-rank], *grad.shape[-rank:]))

    def maxima(x: Tensor) -> Tensor:
        return x.flatten(-rank).gather(-1, indices.flatten(-rank)).reshape(indices.shape)

    return gradient(maxima, grad, input)


def _of_maxima(
    op: str, rank: int, backward: Callable[..., Tensor], forward: str, *options: object
) -> RefFunction[..., Tensor]:
    """Declare the backward op of the max pooling `forward`. Its example passes `options`."""
    doc = f"""The gradient of `{forward}`, from the indices that it returned.

    >>> x, g = zeros({_row(rank, 3)}), tensor([1.0, 2.0]).view({_row(rank, 2)})
    >>> indices = ones_like(g, dtype=int64)
    >>> {op}({", ".join(map(str, ("g", "x", *options, "indices")))}).flatten()
    tensor([0., 3., 0.])
    """
    return ref(notes=_TO_MAXIMA)(named(op, backward, doc))


def _max_pool(rank: int) -> RefFunction[..., Tensor]:
    op = f"max_pool{rank}d_with_indices_backward"

    def backward(
        grad_output: Tensor,
        input: Tensor,
        kernel_size: PerDim,
        stride: PerDim,
        padding: PerDim,
        dilation: PerDim,
        ceil_mode: bool,
        indices: Tensor,
    ) -> Tensor:
        windows = pool_windows(op, rank, input, kernel_size, stride, padding, dilation, ceil_mode)
        counts = window_counts(op, windows, input.shape[-rank:])
        require_shape("grad_output", grad_output, (*input.shape[:-rank], *counts))
        return _to_maxima(op, rank, grad_output, input, indices)

    kernel = f"[{_row(rank - 1, 2)}]"
    return _of_maxima(op, rank, backward, f"max_pool{rank}d", kernel, [1], [0], [1], False)


def _adaptive_max_pool(rank: int) -> RefFunction[..., Tensor]:
    op = f"adaptive_max_pool{rank}d_backward"

    def backward(grad_output: Tensor, input: Tensor, indices: Tensor) -> Tensor:
        return _to_maxima(op, rank, grad_output, input, indices)

    return _of_maxima(op, rank, backward, f"adaptive_max_pool{rank}d")


def _fractional_max_pool(rank: int) -> RefFunction[..., Tensor]:
    op = f"fractional_max_pool{rank}d_backward"

    def backward(
        grad_output: Tensor,
        input: Tensor,
        kernel_size: PerDim,
        output_size: PerDim,
        indices: Tensor,
    ) -> Tensor:
        return _to_maxima(op, rank, grad_output, input, indices)

    kernel = counts = f"[{_row(rank - 1, 2)}]"
    return _of_maxima(op, rank, backward, f"fractional_max_pool{rank}d", kernel, counts)


def _pad(kind: str, mode: str, rank: int, shown: str) -> RefFunction[..., Tensor]:
    op = f"{kind}_pad{rank}d_backward"

    def backward(grad_output: Tensor, input: Tensor, padding: Sequence[int]) -> Tensor:
        if len(padding) != 2 * rank:
            raise RuntimeError(f"{op}: padding must be {2 * rank} ints, got {padding}.")
        return gradient(lambda x: F.pad(x, padding, mode), grad_output, input)

    doc = f"""The gradient of `nn.functional.pad` in the mode {mode!r}, in the shape of `input`.

    Each element gets the sum of `grad_output` at the places that held a copy of it, its own among
    them. `padding` is {2 * rank} ints, from the last dim backward. No value of `input` is read.

    >>> g = tensor([1.0, 2.0, 4.0]).view({_row(rank, 3)})
    >>> {op}(g, zeros({_row(rank, 2)}), [1{", 0" * (2 * rank - 1)}]).flatten()
    tensor([{shown}])
    """
    return ref()(named(op, backward, doc))


avg_pool2d_backward = _avg_pool(F.avg_pool2d, 2)
avg_pool3d_backward = _avg_pool(F.avg_pool3d, 3)
_adaptive_avg_pool2d_backward = _adaptive_avg_pool(F.adaptive_avg_pool2d, 2)
_adaptive_avg_pool3d_backward = _adaptive_avg_pool(F.adaptive_avg_pool3d, 3)
max_pool2d_with_indices_backward, max_pool3d_with_indices_backward = map(_max_pool, (2, 3))
adaptive_max_pool2d_backward, adaptive_max_pool3d_backward = map(_adaptive_max_pool, (2, 3))
fractional_max_pool2d_backward, fractional_max_pool3d_backward = map(_fractional_max_pool, (2, 3))
reflection_pad1d_backward, reflection_pad2d_backward, reflection_pad3d_backward = (
    _pad("reflection", "reflect", rank, "2., 5.") for rank in (1, 2, 3)
)
replication_pad1d_backward, replication_pad2d_backward, replication_pad3d_backward = (
    _pad("replication", "replicate", rank, "3., 4.") for rank in (1, 2, 3)
)
