"""Convolutions, each as one matrix product of the weights with the windows of the input."""

import math
from collections.abc import Sequence

import prims
from prims.symbolic import definitely, expect
from refs.core import (
    NUMERIC,
    Shape,
    Tensor,
    cast,
    is_int,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.core.orders import channels_last_order, has_channels_last
from refs.nn.functional.windows import (
    SLIDING,
    PerDim,
    Window,
    geometry,
    overlap_add,
    padded,
    per_dim,
    slide,
    swap_places_and_kernel,
    window_counts,
)
from refs.shapes.queries import is_channels_last

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]

_OPERANDS = """
The `C` channels and the `F` filters are each split into `groups` equal runs, and the filters of a
run see only the channels of the same run. `bias` is `(F,)`. All the tensors have one dtype, which
may be integer or complex too. Half precision is summed in float32 and rounded once.
"""

_FORWARD = """
Output `i` of filter `f` is `bias[f]` plus the sum of `weight[f, c, k]` times element `k` of window
`i` in channel `c` of the filter's group. This is a cross-correlation: the kernel is not flipped.
The padding is zeros, and `kernel_size` is the spatial shape of `weight`.
"""

_PADDING_BY_NAME = """
`padding` may also be 'valid', for none, or 'same', which needs a stride of 1 and keeps the size: it
pads by `dilation * (kernel_size - 1)` in all, half on each side, with an odd element at the end.
"""

_TRANSPOSED = """
In a transposed convolution, element `i` of channel `c`, times `weight[c, f, k]`, is added to output
`i * stride + k * dilation - padding` of filter `f` of its group, if there is such an output. Every
output starts from its filter's bias. A dim of `n` elements gives
`(n - 1) * stride - 2 * padding + dilation * (kernel_size - 1) + 1 + output_padding` outputs, and
must give at least one. `output_padding` must be less than the stride or the dilation.
"""


def _correlate(input: Tensor, weight: Tensor, windows: Sequence[Window], groups: int) -> Tensor:
    """Each group's filters, as rows, times its windows, as columns."""
    batch, filters, depth = input.shape[0], weight.shape[0], math.prod(weight.shape[1:])
    places = window_counts("convolution", windows, input.shape[2:])
    rows = weight.reshape(groups, filters // groups, depth)
    # Reshaping these is the one copy of the input; for a 1 x 1 kernel it is a view.
    columns = swap_places_and_kernel(slide(input, windows), len(windows))
    if definitely(math.prod(places) < filters // groups):
        # Small images share one product, so that the weights are not read once for each.
        columns = columns.movedim(0, -len(places) - 1)
        product = rows @ columns.reshape(groups, depth, batch * math.prod(places))
        return product.reshape(filters, batch, *places).transpose(0, 1)
    product = rows @ columns.reshape(batch, groups, depth, math.prod(places))
    return product.reshape(batch, filters, *places)


def _correlate_channels(input: Tensor, weight: Tensor, windows: Sequence[Window]) -> Tensor:
    """A depthwise `_correlate`: each channel's filter times the windows of one row of results.

    Only the windows along the last dim are copied. Those along the others are then runs of whole
    rows of that copy, so the matrix of each row of results is a view.
    """
    *outer, last = windows
    batch, channels, depth = *input.shape[:2], math.prod(weight.shape[1:])
    *rows, width = window_counts("convolution", windows, input.shape[2:])
    x = prims.clone(last.along(padded(input, windows), -1).mT)
    for dim, window in enumerate(outer, 2):
        x = window.along(x, dim)
    # From (N, C, *rows, last kernel dim, width, *other kernel dims).
    columns = x.movedim((len(rows) + 2, len(rows) + 3), (-2, -1))
    filters = weight.reshape(channels, *[1] * len(rows), 1, depth)
    return (filters @ columns.reshape(batch, channels, *rows, depth, width)).squeeze(-2)


def _spread(
    input: Tensor, weight: Tensor, windows: Sequence[Window], groups: int, output_padding: Shape
) -> Tensor:
    """The transpose of `_correlate`: each input element adds its multiple of the filters."""
    batch, channels, *places = input.shape
    lengths = tuple(
        (count - 1) * w.stride + w.span - w.low - w.high + extra
        for count, w, extra in zip(places, windows, output_padding, strict=True)
    )
    if not all(expect(n > 0) for n in lengths):
        raise RuntimeError(f"convolution: the padding leaves a size of {lengths}. Use less of it.")
    rows = weight.reshape(groups, channels // groups, math.prod(weight.shape[1:])).mT
    product = rows @ input.reshape(batch, groups, channels // groups, math.prod(places))
    columns = product.reshape(batch, groups * weight.shape[1], *weight.shape[2:], *places)
    # An output padding of a stride or more makes room for further windows, which hold zeros.
    further = [
        w._replace(low=0, high=extra // w.stride)
        for w, extra in zip(windows, output_padding, strict=True)
    ]
    columns = swap_places_and_kernel(padded(columns, further), len(windows))
    return overlap_add(columns, windows, lengths)


def _check_operands(
    input: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool, groups: int
) -> None:
    require_dtype("convolution", input.dtype, NUMERIC)
    require_same_dtype("convolution", input, weight, bias)
    if not is_int(groups):
        raise TypeError(f"convolution: groups must be an int, got {groups!r}.")
    if not 3 <= weight.ndim == input.ndim:
        raise RuntimeError(
            "convolution: input and weight need the same number of dimensions, at least 3, got "
            f"shapes {input.shape} and {weight.shape}."
        )
    if not 0 < groups <= weight.shape[0] or weight.shape[0] % groups:
        raise RuntimeError(
            f"convolution: weight of shape {weight.shape} does not split into {groups} groups "
            "along dim 0."
        )
    channels, filters = weight.shape[1] * groups, weight.shape[0]
    if transposed:
        channels, filters = filters, channels
    if not expect(input.shape[1] == channels):
        raise RuntimeError(
            f"convolution: weight of shape {weight.shape} with groups={groups} takes {channels} "
            f"channels, but input of shape {input.shape} has {input.shape[1]}."
        )
    if not all(expect(n > 0) for n in input.shape[2:]) and input.shape[0] * channels:
        raise RuntimeError(f"convolution: input of shape {input.shape} has a spatial size of 0.")
    if bias is not None and bias.shape != (filters,):
        raise RuntimeError(f"convolution: bias must have shape ({filters},), got {bias.shape}.")


def _order(out: Tensor, input: Tensor, weight: Tensor) -> Shape | None:
    """The channels are last if they are in the weight, or in an input of images or volumes."""
    is_batch = input.ndim == weight.ndim
    batch = input if is_batch else input.unsqueeze(0)
    if not (has_channels_last(weight) or is_channels_last(batch)):
        return None
    return channels_last_order(out.ndim) if is_batch else (*range(1, out.ndim), 0)


@ref(
    order=_order,
    autocast=True,
    name="convolution",
    notes=_FORWARD + SLIDING + _TRANSPOSED + _OPERANDS,
)
def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerDim,
    padding: PerDim,
    dilation: PerDim,
    transposed: bool,
    output_padding: PerDim,
    groups: int,
) -> Tensor:
    """The convolution of `(N, C, *spatial)`, or its transpose, in any number of spatial dims.

    `weight` is `(F, C / groups, *kernel_size)`, or `(C, F / groups, *kernel_size)` if `transposed`.
    The result is `(N, F, *outputs)`. Only a transposed convolution uses `output_padding`.

    >>> x, w = tensor([[[1.0, 2.0, 3.0]]]), tensor([[[1.0, 10.0]]])
    >>> convolution(x, w, None, [1], [0], [1], False, [0], 1)
    tensor([[[21., 32.]]])
    >>> convolution(x, w, None, [1], [0], [1], True, [0], 1)
    tensor([[[ 1., 12., 23., 30.]]])
    """
    _check_operands(input, weight, bias, transposed, groups)
    rank = weight.ndim - 2
    windows = geometry("convolution", rank, weight.shape[2:], stride, padding, dilation)
    extra = per_dim("convolution", "output_padding", output_padding, rank, 0)
    if (
        not transposed
        and definitely(weight.shape[0] == groups)
        and definitely(weight.shape[1] == 1)
    ):
        result = _correlate_channels(widened(input), widened(weight), windows)
    elif not transposed:
        result = _correlate(widened(input), widened(weight), windows, groups)
    elif all(n < max(w.stride, w.dilation) for n, w in zip(extra, windows, strict=True)):
        result = _spread(widened(input), widened(weight), windows, groups, extra)
    else:
        raise RuntimeError(
            f"convolution: output_padding {extra} must be less than the stride or the dilation."
        )
    if bias is not None:
        result = result + bias.reshape(-1, *[1] * rank)
    return cast(result, input.dtype)


def _batched(op: str, input: Tensor, rank: int) -> Tensor:
    if input.ndim not in (rank + 1, rank + 2):
        raise RuntimeError(
            f"{op}: expected a {rank + 1}-d input or a batch of them, got shape {input.shape}."
        )
    return input if input.ndim == rank + 2 else input.unsqueeze(0)


def _same_padding(op: str, x: Tensor, windows: Sequence[Window]) -> tuple[Tensor, Shape]:
    """The padding that keeps the size, and `x` with the odd element of it at its far ends."""
    if any(w.stride != 1 for w in windows):
        raise RuntimeError(f"{op}: padding='same' needs a stride of 1. Give the padding as ints.")
    odd = [w._replace(high=(w.span - 1) % 2) for w in windows]
    return padded(x, odd), tuple((w.span - 1) // 2 for w in windows)


def _conv(rank: int, doc: str) -> RefFunction[..., Tensor]:
    op = f"conv{rank}d"

    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerDim = 1,
        padding: PerDim | str = 0,
        dilation: PerDim = 1,
        groups: int = 1,
    ) -> Tensor:
        x = _batched(op, input, rank)
        if padding == "same":
            windows = geometry(op, rank, weight.shape[2:], stride, 0, dilation)
            x, padding = _same_padding(op, x, windows)
        elif padding == "valid":
            padding = 0
        elif isinstance(padding, str):
            raise RuntimeError(f"{op}: padding must be 'same', 'valid' or ints, got {padding!r}.")
        result = convolution(x, weight, bias, stride, padding, dilation, False, 0, groups)
        return result if input.ndim == x.ndim else result.squeeze(0)

    notes = _FORWARD + SLIDING + _PADDING_BY_NAME + _OPERANDS
    return ref(order=_order, autocast=True, notes=notes)(named(op, conv, doc))


def _conv_transpose(rank: int, doc: str) -> RefFunction[..., Tensor]:
    op = f"conv_transpose{rank}d"

    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerDim = 1,
        padding: PerDim = 0,
        output_padding: PerDim = 0,
        groups: int = 1,
        dilation: PerDim = 1,
    ) -> Tensor:
        x = _batched(op, input, rank)
        result = convolution(
            x, weight, bias, stride, padding, dilation, True, output_padding, groups
        )
        return result if input.ndim == x.ndim else result.squeeze(0)

    return ref(order=_order, autocast=True, notes=_TRANSPOSED + _OPERANDS)(
        named(op, conv_transpose, doc)
    )


conv1d = _conv(
    1,
    """The convolution of `([N,] C, L)` with `(F, C / groups, kL)`, which is `([N,] F, oL)`.

    >>> conv1d(tensor([[1.0, 2.0, 3.0]]), tensor([[[1.0, 10.0]]]), padding=1)
    tensor([[10., 21., 32.,  3.]])
    """,
)
conv2d = _conv(
    2,
    """The convolution of `([N,] C, H, W)` with `(F, C / groups, kH, kW)`: `([N,] F, oH, oW)`.

    >>> conv2d(arange(9.0).view(1, 3, 3), tensor([[[[1.0, 0.0], [0.0, 10.0]]]]))
    tensor([[[40., 51.],
             [73., 84.]]])
    """,
)
conv3d = _conv(
    3,
    """The convolution of `([N,] C, D, H, W)` with `(F, C / groups, kD, kH, kW)`.

    The result is `([N,] F, oD, oH, oW)`.

    >>> conv3d(ones(1, 2, 2, 4), ones(1, 1, 2, 2, 2), tensor([0.5]), stride=2)
    tensor([[[[8.5000, 8.5000]]]])
    """,
)
conv_transpose1d = _conv_transpose(
    1,
    """The transposed convolution of `([N,] C, L)` with `(C, F / groups, kL)`: `([N,] F, oL)`.

    >>> conv_transpose1d(tensor([[1.0, 2.0]]), tensor([[[1.0, 10.0]]]), stride=3)
    tensor([[ 1., 10.,  0.,  2., 20.]])
    """,
)
conv_transpose2d = _conv_transpose(
    2,
    """The transposed convolution of `([N,] C, H, W)` with `(C, F / groups, kH, kW)`.

    The result is `([N,] F, oH, oW)`.

    >>> conv_transpose2d(tensor([[[1.0, 2.0]]]), ones(1, 1, 2, 2))
    tensor([[[1., 3., 2.],
             [1., 3., 2.]]])
    """,
)
conv_transpose3d = _conv_transpose(
    3,
    """The transposed convolution of `([N,] C, D, H, W)` with `(C, F / groups, kD, kH, kW)`.

    The result is `([N,] F, oD, oH, oW)`.

    >>> conv_transpose3d(ones(4, 2, 3, 4), ones(4, 5, 3, 3, 3), stride=2, padding=1).shape
    (5, 3, 5, 7)
    """,
)
