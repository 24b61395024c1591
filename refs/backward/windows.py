"""The backward ops of the layers that slide a window: convolution, pooling and padding."""

from collections.abc import Sequence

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
    """The gradients of `convolution` in its input, weight and bias, or None, by `output_mask`.

    Each product of an input and a weight goes into one output, and passes that output's gradient
    to each of the two, times the other. That of the bias is the sum over all but the channels.

    >>> x, w, steps = tensor([[[1.0, 2.0]]]), tensor([[[3.0]]]), ([1], [0], [1], False, [0], 1)
    >>> convolution_backward(ones(1, 1, 2), x, w, [1], *steps, [True, True, True])
    (tensor([[[3., 3.]]]), tensor([[[3.]]]), tensor([2.]))
    """
    require_floats(input)
    options = stride, padding, dilation, transposed, output_padding, groups
    found = gradients(lambda x, w: convolution(x, w, None, *options), grad_output, input, weight)
    of_bias = widened(grad_output).sum((0, *range(2, grad_output.ndim)))
    return masked(output_mask, *found, cast(of_bias, input.dtype))


def _avg_pool(pool: RefFunction[..., Tensor]) -> RefFunction[..., Tensor]:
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
        """Each window's gradient over that window's divisor, added to each of its elements.

        Only the shape of `input` matters. The windows are those of the forward op.

        >>> avg_pool2d_backward(ones(1, 1, 2), zeros(1, 1, 3), [1, 2], 1, 0, False, True, None)
        tensor([[[0.5000, 1.0000, 0.5000]]])
        """
        options = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
        return gradient(lambda x: pool(x, *options), grad_output, input)

    return ref()(named(f"{pool.__name__}_backward", backward))


def _adaptive_avg_pool(pool: RefFunction[..., Tensor], rank: int) -> RefFunction[..., Tensor]:
    def backward(grad_output: Tensor, input: Tensor) -> Tensor:
        """Each window's gradient over that window's size, added to each of its elements.

        Only the shape of `input` matters. The windows are those of adaptive pooling from it to the
        shape of `grad_output`.

        >>> _adaptive_avg_pool2d_backward(tensor([[[2.0, 4.0]]]), zeros(1, 1, 3))
        tensor([[[1., 3., 2.]]])
        """
        return gradient(lambda x: pool(x, grad_output.shape[-rank:]), grad_output, input)

    return ref()(named(f"_{pool.__name__}_backward", backward))


def _to_maxima(op: str, rank: int, grad: Tensor, input: Tensor, indices: Tensor) -> Tensor:
    """The indices say all that the windows' geometry would."""
    require_floats(input)
    require_channels(op, input, rank)
    require_dtype(op, indices.dtype, frozenset({int64}), "indices")
    require_shape("indices", indices, (*input.shape[:-rank], *grad.shape[-rank:]))

    def maxima(x: Tensor) -> Tensor:
        return x.flatten(-rank).gather(-1, indices.flatten(-rank)).reshape(indices.shape)

    return gradient(maxima, grad, input)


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
        """Zeros like `input`, with each window's gradient added at its index in the channel.

        >>> g, at = tensor([[[1.0, 2.0]]]), tensor([[[1, 1]]])
        >>> max_pool2d_with_indices_backward(g, zeros(1, 1, 3), [1, 2], 1, 0, 1, False, at)
        tensor([[[0., 3., 0.]]])
        """
        windows = pool_windows(op, rank, input, kernel_size, stride, padding, dilation, ceil_mode)
        counts = window_counts(op, windows, input.shape[-rank:])
        require_shape("grad_output", grad_output, (*input.shape[:-rank], *counts))
        return _to_maxima(op, rank, grad_output, input, indices)

    return ref()(named(op, backward))


def _adaptive_max_pool(rank: int) -> RefFunction[..., Tensor]:
    op = f"adaptive_max_pool{rank}d_backward"

    def backward(grad_output: Tensor, input: Tensor, indices: Tensor) -> Tensor:
        """Zeros like `input`, with each window's gradient added at its index in the channel.

        >>> adaptive_max_pool2d_backward(tensor([[[1.0, 2.0]]]), zeros(1, 1, 3), tensor([[[1, 1]]]))
        tensor([[[0., 3., 0.]]])
        """
        return _to_maxima(op, rank, grad_output, input, indices)

    return ref()(named(op, backward))


def _fractional_max_pool(rank: int) -> RefFunction[..., Tensor]:
    op = f"fractional_max_pool{rank}d_backward"

    def backward(
        grad_output: Tensor,
        input: Tensor,
        kernel_size: PerDim,
        output_size: PerDim,
        indices: Tensor,
    ) -> Tensor:
        """Zeros like `input`, with each window's gradient added at its index in the channel.

        >>> g, at = tensor([[[1.0, 2.0]]]), tensor([[[1, 1]]])
        >>> fractional_max_pool2d_backward(g, zeros(1, 1, 3), [1, 2], [1, 2], at)
        tensor([[[0., 3., 0.]]])
        """
        return _to_maxima(op, rank, grad_output, input, indices)

    return ref()(named(op, backward))


def _pad(kind: str, mode: str, rank: int) -> RefFunction[..., Tensor]:
    op = f"{kind}_pad{rank}d_backward"

    def backward(grad_output: Tensor, input: Tensor, padding: Sequence[int]) -> Tensor:
        """For each element of `input`, the sum of the gradients of its copies in the padded tensor.

        Only the shape of `input` matters. `padding` is as in `nn.functional.pad`.

        >>> reflection_pad1d_backward(tensor([[1.0, 2.0, 4.0]]), zeros(1, 2), [1, 0])
        tensor([[2., 5.]])
        """
        if len(padding) != 2 * rank:
            raise RuntimeError(f"{op}: padding must be {2 * rank} ints, got {padding}.")
        return gradient(lambda x: F.pad(x, padding, mode), grad_output, input)

    return ref()(named(op, backward))


avg_pool2d_backward, avg_pool3d_backward = map(_avg_pool, (F.avg_pool2d, F.avg_pool3d))
_adaptive_avg_pool2d_backward = _adaptive_avg_pool(F.adaptive_avg_pool2d, 2)
_adaptive_avg_pool3d_backward = _adaptive_avg_pool(F.adaptive_avg_pool3d, 3)
max_pool2d_with_indices_backward, max_pool3d_with_indices_backward = map(_max_pool, (2, 3))
adaptive_max_pool2d_backward, adaptive_max_pool3d_backward = map(_adaptive_max_pool, (2, 3))
fractional_max_pool2d_backward, fractional_max_pool3d_backward = map(_fractional_max_pool, (2, 3))
reflection_pad1d_backward, reflection_pad2d_backward, reflection_pad3d_backward = (
    _pad("reflection", "reflect", rank) for rank in (1, 2, 3)
)
replication_pad1d_backward, replication_pad2d_backward, replication_pad3d_backward = (
    _pad("replication", "replicate", rank) for rank in (1, 2, 3)
)
