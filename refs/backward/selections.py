"""The backward ops of views and look-ups: each gradient goes back to where its element lay."""

import math
from collections.abc import Sequence

from refs.backward.rule import gradient, require_floats, require_shape, transposed
from refs.core import BOOL, NEVER, Number, Tensor, ref, require_dtype
from refs.indexing.finding import compacted
from refs.indexing.segments import segment_reduce
from refs.nn.top_level import embedding

__all__ = [
    "_segment_reduce_backward", "diagonal_backward", "embedding_dense_backward",
    "masked_scatter_backward", "select_backward", "slice_backward", "unfold_backward",
]  # fmt: skip


@ref(rounding=NEVER)
def slice_backward(
    grad_output: Tensor, input_sizes: Sequence[int], dim: int, start: int, end: int, step: int
) -> Tensor:
    """Zeros of `input_sizes`, with `grad_output` at `start:end:step` along `dim`.

    >>> slice_backward(tensor([1.0, 2.0]), [4], 0, 1, 4, 2)
    tensor([0., 1., 0., 2.])
    """
    return grad_output.new_zeros(input_sizes).slice_scatter(grad_output, dim, start, end, step)


@ref(rounding=NEVER)
def select_backward(
    grad_output: Tensor, input_sizes: Sequence[int], dim: int, index: int
) -> Tensor:
    """Zeros of `input_sizes`, with `grad_output` at `index` along `dim`.

    >>> select_backward(tensor(5.0), [3], 0, -1)
    tensor([0., 0., 5.])
    """
    return grad_output.new_zeros(input_sizes).select_scatter(grad_output, dim, index)


@ref(rounding=NEVER)
def diagonal_backward(
    grad_output: Tensor, input_sizes: Sequence[int], offset: int, dim1: int, dim2: int
) -> Tensor:
    """Zeros of `input_sizes`, with `grad_output` where `diagonal(offset, dim1, dim2)` lies.

    >>> diagonal_backward(tensor([5.0]), [1, 2], 1, 0, 1)
    tensor([[0., 5.]])
    """
    return grad_output.new_zeros(input_sizes).diagonal_scatter(grad_output, offset, dim1, dim2)


@ref()
def unfold_backward(
    grad_in: Tensor, input_sizes: Sequence[int], dim: int, size: int, step: int
) -> Tensor:
    """The transpose of `Tensor.unfold`: each window is added at its place in `input_sizes`.

    >>> unfold_backward(tensor([[1.0, 2.0], [3.0, 4.0]]), [3], 0, 2, 1)
    tensor([1., 5., 4.])
    """
    return transposed(lambda x: x.unfold(dim, size, step), grad_in, input_sizes)


@ref(rounding=NEVER)
def masked_scatter_backward(grad_output: Tensor, mask: Tensor, sizes: Sequence[int]) -> Tensor:
    """The gradient of the source of `masked_scatter`, whose shape is `sizes`.

    In row-major order it holds the elements of `grad_output` where `mask` is true, and then zeros.

    >>> masked_scatter_backward(tensor([1.0, 2.0, 3.0]), tensor([False, True, True]), [4])
    tensor([2., 3., 0., 0.])
    """
    require_dtype("masked_scatter_backward", mask.dtype, BOOL, "a mask")
    taken = mask.expand(grad_output.shape).flatten()
    return compacted(grad_output.flatten(), taken, math.prod(sizes), 0).reshape(sizes)


@ref()
def embedding_dense_backward(
    grad_output: Tensor,
    indices: Tensor,
    num_weights: int,
    padding_idx: int,
    scale_grad_by_freq: bool,
) -> Tensor:
    """A table of `num_weights` rows, each the sum of the rows of `grad_output` that have its index.

    The row `padding_idx` is zeros, and a negative one names no row. With `scale_grad_by_freq` each
    sum is a mean.

    >>> embedding_dense_backward(tensor([[1.0], [2.0]]), tensor([1, 1]), 2, -1, False)
    tensor([[0.],
            [3.]])
    """
    require_floats(grad_output)
    require_shape("grad_output", grad_output, (*indices.shape, *(grad_output.shape[-1:] or (1,))))
    options = padding_idx, scale_grad_by_freq
    table = num_weights, grad_output.shape[-1]
    return transposed(lambda x: embedding(x, indices, *options), grad_output, table)


@ref(modes=segment_reduce.op.traits.modes)
def _segment_reduce_backward(
    grad: Tensor,
    output: Tensor,
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    initial: Number | None = None,
) -> Tensor:
    """The gradient of `segment_reduce`. Equal extrema share theirs, and `output` is not needed.

    >>> _segment_reduce_backward(tensor([4.0]), ones(1), ones(2), "mean", lengths=tensor([2]))
    tensor([2., 2.])
    """
    options = {"lengths": lengths, "offsets": offsets, "axis": axis, "initial": initial}
    return gradient(lambda x: segment_reduce(x, reduce, unsafe=True, **options), grad, data)
