"""The backward ops of views and look-ups: each gradient goes back to where its element lay."""

import functools
import math
from collections.abc import Callable, Sequence

from prims.symbolic import expect
from refs.backward.rule import gradient, require_floats, require_shape, transposed
from refs.core import BOOL, NEVER, Number, Tensor, ref, require_dtype, widened
from refs.indexing.finding import compacted
from refs.indexing.segments import segment_reduce
from refs.nn.functional import embedding_bag
from refs.nn.top_level import embedding

__all__ = [
    "_embedding_bag_backward", "_embedding_bag_per_sample_weights_backward",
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

    Element `k` of window `i` goes to index `i * step + k` of `dim`. `grad_in` has the windows along
    `dim`, and their elements along a further last dim. What no window covers is 0.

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

    `grad_output` is `(*indices.shape, D)`, and the result is `(num_weights, D)`. A row that no
    index names is zeros. So is the row `padding_idx`, unless that is negative. With
    `scale_grad_by_freq`, each sum is divided by the number of its terms.

    >>> embedding_dense_backward(tensor([[1.0], [2.0]]), tensor([1, 1]), 2, -1, False)
    tensor([[0.],
            [3.]])
    """
    require_floats(grad_output)
    require_shape("grad_output", grad_output, (*indices.shape, *(grad_output.shape[-1:] or (1,))))
    options = padding_idx, scale_grad_by_freq
    table = num_weights, grad_output.shape[-1]
    return transposed(lambda x: embedding(x, indices, *options), grad_output, table)


_BAG_MODES = embedding_bag.op.traits.modes["mode"]
_SUM, _MEAN, _MAX = _BAG_CODES = tuple(range(len(_BAG_MODES)))


def _bagged(
    grad: Tensor, indices: Tensor, offsets: Tensor, mode: int, padding_idx: int
) -> Callable[..., Tensor]:
    """The forward op as a function of the table. The last offset may be one past the bags."""
    require_floats(grad)
    return functools.partial(
        embedding_bag,
        indices,
        offsets=offsets,
        mode=_BAG_MODES[mode],
        include_last_offset=not expect(offsets.size(0) == grad.size(0)),
        padding_idx=padding_idx if padding_idx >= 0 else None,
    )


@ref(modes={"mode": _BAG_CODES})
def _embedding_bag_backward(
    grad: Tensor,
    indices: Tensor,
    offsets: Tensor,
    offset2bag: Tensor,
    bag_size: Tensor,
    maximum_indices: Tensor,
    num_weights: int,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Tensor | None,
    padding_idx: int = -1,
) -> Tensor:
    """The dense gradient of `embedding_bag` in its table, as `(num_weights, D)`.

    `grad` is `(bags, D)`, and `mode` is 0 for 'sum', 1 for 'mean' and 2 for 'max'. In the first
    two, each index but `padding_idx` adds its bag's gradient to its row of the table: times its
    element of `per_sample_weights` for the sum, and divided by the bag's size for the mean.
    `scale_grad_by_freq` divides a row by the number of times that `indices` names it. A negative
    `padding_idx` names no row.

    Only 'max' reads what the forward op saved. Each element of a bag whose `bag_size` is not 0 is
    added in its own column, at the row that `maximum_indices` gives.

    >>> bag, saved = (tensor([0, 2]), tensor([0])), (tensor([0, 0]), tensor([2]), tensor([0]))
    >>> _embedding_bag_backward(tensor([[4.0]]), *bag, *saved, 3, False, 1, False, None).flatten()
    tensor([2., 0., 2.])
    """
    forward = _bagged(grad, indices, offsets, mode, padding_idx)
    factors = None if per_sample_weights is None else widened(per_sample_weights)

    def bags(table: Tensor) -> Tensor:
        if mode != _MAX:
            return forward(table, scale_grad_by_freq=scale_grad_by_freq, per_sample_weights=factors)
        is_filled = (bag_size[: grad.shape[0]] > 0).unsqueeze(1)
        return table.gather(0, maximum_indices.long().where(is_filled, 0)).where(is_filled, 0)

    return transposed(bags, grad, (num_weights, grad.size(1)))


@ref(modes={"mode": _BAG_CODES})
def _embedding_bag_per_sample_weights_backward(
    grad: Tensor,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    offset2bag: Tensor,
    mode: int,
    padding_idx: int = -1,
) -> Tensor:
    """For each index, the dot product of its row of `weight` and its bag's row of `grad`.

    It is 0 for `padding_idx`. `mode` must be 0, for 'sum', and `offset2bag` is not needed.

    >>> table, at = tensor([[1.0], [3.0]]), (tensor([1, 0]), tensor([0]), tensor([0, 0]))
    >>> _embedding_bag_per_sample_weights_backward(tensor([[2.0]]), table, *at, 0)
    tensor([6., 2.])
    """
    forward = _bagged(grad, indices, offsets, mode, padding_idx)
    return transposed(lambda x: forward(widened(weight), per_sample_weights=x), grad, indices.shape)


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
    """The gradient of `segment_reduce`, in the shape of `data`.

    Each element gets its segment's `grad`: whole for 'sum', divided by the segment's length for
    'mean', and times the product of the other elements and `initial` for 'prod'. For 'max' and
    'min', the elements that equal the extremum share it evenly, and the rest get 0. `output` is not
    read.

    >>> _segment_reduce_backward(tensor([4.0]), ones(1), ones(2), "mean", lengths=tensor([2]))
    tensor([2., 2.])
    """
    options = {"lengths": lengths, "offsets": offsets, "axis": axis, "initial": initial}
    return gradient(lambda x: segment_reduce(x, reduce, unsafe=True, **options), grad, data)
