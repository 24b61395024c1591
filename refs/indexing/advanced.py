"""Reading and writing the elements that tensors of indices, or masks, pick out."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import prims
from prims import dtypes
from prims.core import STATE, Array
from prims.dtypes import bool_, int64
from prims.errors import OutOfRangeError, type_name
from prims.layout import (
    broadcast_shapes,
    broadcast_strides,
    equal_shapes,
    inverse_permutation,
    memory_order,
    reshaped_strides,
)
from prims.memory import storage_of
from prims.ops.rules import replaced
from prims.symbolic import definitely
from prims.writing import require_writable
from refs.core import (
    Shape,
    Tensor,
    cast,
    is_row_major,
    is_tensor,
    layout_of,
    method,
    ref,
    require_same_dtype,
    value_of,
    wrap,
)
from refs.core.orders import copy_in_order, like_input
from refs.core.variants import plain, run_in_place
from refs.elementwise import where
from refs.shapes.broadcasting import stretched
from refs.shapes.reshaping import flat, reshaped

__all__ = ["index_put", "index_put_"]

#: For each leading dim an index, or None to keep all of it. A mask covers as many dims as it has.
Indices = Sequence[Tensor | None]

_MASKS = (bool_, dtypes.uint8)
#: From this many elements on, copying a tensor costs more than a call that has no plan.
_LARGE = 2**16


def is_mask(index: Tensor) -> bool:
    """Whether `index` selects by truth, and not by position."""
    return index.dtype in _MASKS


def repeated_across(index: Tensor, shape: Shape, dim: int) -> Tensor:
    """A vector of indices along `dim`, repeated along the other dims of `shape`."""
    if len(shape) == 1:
        return index
    return prims.broadcast_in_dim(index, replaced(shape, dim, index.shape[0]), (dim,))


def require_within(op: str, index: Tensor, lowest: int, size: int) -> None:
    """Refuse an index below `lowest`, or beyond a dim of `size`."""
    message = f"{op}: an index is out of bounds for a dimension of size {size}."
    prims.check((index >= lowest) & (index < size), message=message, error=OutOfRangeError)


def from_start(op: str, index: Tensor, size: int) -> Tensor:
    """Indices counted from 0, where a negative one counts from the end. One out of range raises."""
    index = cast(index, int64)
    require_within(op, index, -size, size)
    return where(index < 0, index + size, index)


def coordinates(places: Tensor, shape: Shape) -> list[Tensor]:
    """For each dim of `shape`, the positions along it of the elements at the flat `places`."""
    found = []
    for size in reversed(shape[1:]):
        found.append(places.fmod(size))
        places = places.div(size, rounding_mode="trunc")
    return [places, *reversed(found)]


class Picked(NamedTuple):
    """A call's indices as one vector of positions, along one dim that merges the indexed dims."""

    #: The order of dims that brings the indexed ones together, at `dim`.
    order: Shape
    dim: int
    #: The shape once they are merged, and the shape of what is picked.
    merged: Shape
    result: Shape
    places: Tensor

    def full_index(self) -> Tensor:
        """The index of a gather or scatter along `dim`."""
        return repeated_across(self.places, self.merged, self.dim)

    def arranged(self, x: Tensor) -> Tensor:
        """`x` with its indexed dims merged."""
        in_order = self.order == tuple(range(x.ndim))
        return reshaped(x if in_order else prims.transpose(x, self.order), self.merged)

    def restored(self, x: Tensor, shape: Shape) -> Tensor:
        """The inverse of `arranged`, for a tensor of `shape`."""
        x = reshaped(x, [shape[dim] for dim in self.order])
        in_order = self.order == tuple(range(x.ndim))
        return x if in_order else prims.transpose(x, inverse_permutation(self.order))

    def located(self, array: Array, places: Array) -> tuple[Array, tuple[Any, ...]]:
        """A view of `array` and NumPy's index of `places` in it. Merging dims might copy."""
        view, count = array.transpose(self.order), array.ndim - len(self.merged) + 1
        indices = np.unravel_index(places, view.shape[self.dim :][:count])
        return view, (*[slice(None)] * self.dim, *indices)


def _covered(op: str, shape: Shape, indices: Indices) -> list[tuple[Tensor, range]]:
    """Each index tensor, with the dims of `shape` that it indexes."""
    found, dim = [], 0
    for index in indices:
        dims = range(dim, dim + (index.ndim if index is not None and is_mask(index) else 1))
        dim = dims.stop
        if dim > len(shape):
            raise OutOfRangeError(f"{op}: too many indices for a tensor of shape {shape}.")
        if index is None:
            continue
        if index.dtype not in (int64, dtypes.int32, *_MASKS):
            raise OutOfRangeError(
                f"{op}: an index must be int64, int32 or bool, not {index.dtype}."
            )
        if is_mask(index) and not equal_shapes(index.shape, shape[dims.start : dim]):
            raise OutOfRangeError(
                f"{op}: a mask of shape {index.shape} does not match the shape {shape} from dim "
                f"{dims.start} on."
            )
        found.append((index, dims))
    if not found:
        raise OutOfRangeError(f"{op}: expected at least one index.")
    return found


def _picked(op: str, shape: Shape, indices: Indices) -> Picked:
    covered = _covered(op, shape, indices)
    lengths = [math.prod(shape[d] for d in dims) for _, dims in covered]
    places = [
        prims.nonzero(flat(cast(index, bool_))) if is_mask(index) else from_start(op, index, size)
        for (index, _), size in zip(covered, lengths, strict=True)
    ]
    try:
        common = broadcast_shapes(op, [place.shape for place in places])
    except RuntimeError as error:
        raise OutOfRangeError(f"{error} They are the shapes of the indices.") from None
    index, *others = (stretched(op, x, common) for x in places)
    for place, size in zip(others, lengths[1:], strict=True):
        index = index * size + place
    # As in NumPy, the dims of the index replace adjacent indexed dims, and otherwise go first.
    indexed = [dim for _, dims in covered for dim in dims]
    start, stop = covered[0][1].start, covered[-1][1].stop
    dim = start if stop - start == len(indexed) else 0
    kept = [d for d in range(len(shape)) if d not in indexed]
    before, after = [shape[d] for d in kept[:dim]], [shape[d] for d in kept[dim:]]
    merged, result = (*before, math.prod(lengths), *after), (*before, *common, *after)
    return Picked((*kept[:dim], *indexed, *kept[dim:]), dim, merged, result, flat(index))


def _ordered(found: Tensor, x: Tensor, indices: Indices, picked: Picked) -> Tensor:
    """The gathered elements in their final shape, with the strides that PyTorch gives them."""
    result = reshaped(found, picked.result)
    positions = [index for index in indices if index is not None and not is_mask(index)]
    if all(map(is_row_major, (x, *positions))):
        return result
    strides = [layout_of(x).strides[dim] for dim in picked.order]
    before, after = picked.dim, len(picked.merged) - picked.dim - 1
    common = picked.result[before : result.ndim - after]
    operands = [(*strides[:before], *[0] * len(common), *strides[x.ndim - after :])]
    for index in positions:
        own = broadcast_strides(index.shape, layout_of(index).strides, common)
        shape = (1,) * before + common + (1,) * after
        own = reshaped_strides(common, own, shape) or (0,) * len(shape)
        operands.append(broadcast_strides(shape, own, result.shape))
    return copy_in_order(result, memory_order(result.shape, operands))


def take_indexed(op: str, x: Tensor, indices: Indices) -> Tensor:
    """A copy of `x[indices]`."""
    picked = _picked(op, x.shape, indices)
    found = prims.gather(picked.arranged(x), picked.full_index(), picked.dim)
    return _ordered(found, x, indices, picked)


def read_indexed(op: str, x: Tensor, indices: Indices) -> Tensor:
    """`take_indexed` for a tensor that `is_large_and_plain`, whatever its strides, by NumPy."""
    picked = _picked(op, x.shape, indices)
    view, key = picked.located(x.numpy(force=True), picked.places.numpy())
    found = _ordered(wrap(np.ascontiguousarray(view[key])), x, indices, picked)
    return wrap(value_of(found))


def without_leading_ones(x: Tensor, ndim: int) -> Tensor:
    """`x` without the dims of size 1 in front that it has beyond `ndim`, as assignment allows."""
    extra = x.ndim - ndim
    fits = extra > 0 and all(size == 1 for size in x.shape[:extra])
    return prims.reshape(x, x.shape[extra:]) if fits else x


def _put_through_mask(x: Tensor, mask: Tensor, dims: range, values: Tensor, add: bool) -> Tensor:
    """The same `values` wherever `mask` holds. No shape depends on the mask, so this can batch."""
    condition = prims.broadcast_in_dim(cast(mask, bool_), x.shape, dims)
    if values.ndim:
        rest = x.shape[dims.stop :]
        values = stretched("index_put", stretched("index_put", values, rest), x.shape)
    return where(condition, x + values if add else values, x)


def _require_fit(x: Tensor, indices: Indices, values: Tensor) -> None:
    if not isinstance(indices, tuple | list):
        raise TypeError(f"index_put: indices must be a tuple, got {type_name(indices)}.")
    require_same_dtype("index_put", x, values)


def _spread(values: Tensor, picked: Picked) -> Tensor:
    """One of `values` for each element that is picked, with the indexed dims merged."""
    values = stretched("index_put", without_leading_ones(values, len(picked.result)), picked.result)
    return reshaped(values, replaced(picked.merged, picked.dim, picked.places.shape[0]))


@ref(method=True, order=like_input)
def index_put(input: Tensor, indices: Indices, values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy of `input` with `y[indices] = values`, or with `y[indices] += values`.

    `indices` has an item for each leading dim: a tensor of int64 or int32 positions, or None to
    keep the whole dim. A bool mask covers as many dims as it has, and stands for the positions at
    which it holds. The positions broadcast together. A negative one counts from the end, and one
    that is out of range raises IndexError.

    `values` has the dtype of `input`, and broadcasts to the shape of `input[indices]`. Where
    positions repeat the last value wins, or with `accumulate` all are added to what is there.

    >>> rows, columns = tensor([0, 1, 1]), tensor([1, 0, 0])
    >>> index_put(zeros(2, 2), (rows, columns), tensor([1.0, 2.0, 3.0]), accumulate=True)
    tensor([[0., 1.],
            [5., 0.]])
    """
    _require_fit(input, indices, values)
    (first, dims), *others = _covered("index_put", input.shape, indices)
    trailing = input.ndim - dims.stop
    alike = all(definitely(size == 1) for size in values.shape[: -trailing or None])
    if is_mask(first) and alike and not others:
        values = without_leading_ones(values, trailing)
        return _put_through_mask(input, first, dims, values, accumulate)
    picked = _picked("index_put", input.shape, indices)
    source, combiner = _spread(values, picked), "sum" if accumulate else "set"
    result = prims.scatter(
        picked.arranged(input), picked.full_index(), source, picked.dim, combiner
    )
    return picked.restored(result, input.shape)


def is_large_and_plain(target: object, *arguments: object) -> bool:
    """Whether to index `target` with NumPy directly: it is large, and no transform is watching."""
    state = STATE.get()
    if not (state.direct and is_tensor(target) and target.numel() >= _LARGE):
        return False
    return all(plain(x, state.grad) is not None for x in (target, *arguments) if is_tensor(x))


@method
def index_put_(input: Tensor, indices: Indices, values: Tensor, accumulate: bool = False) -> Tensor:
    """`index_put` in place: its result is written into the first argument."""
    given = [index for index in indices if index is not None]
    is_direct = all(map(is_tensor, (values, *given))) and is_large_and_plain(input, values, *given)
    if not is_direct or any(
        is_mask(x) and (not x.ndim or x.numel() == input.numel()) for x in given
    ):
        return run_in_place("index_put_", index_put, (input, indices, values, accumulate), {})
    _require_fit(input, indices, values)
    array = input.numpy(force=True)
    require_writable(array, "index_put_")
    picked = _picked("index_put", input.shape, indices)
    places = picked.places.numpy()
    new = _spread(values, picked).numpy(force=True).copy()  # The values may lie in the target.
    if accumulate:
        places, slots = np.unique(places, return_inverse=True)
    target, key = picked.located(array, places)
    if accumulate:
        index = repeated_across(wrap(slots), picked.merged, picked.dim)
        new = prims.scatter(target[key], index, new, picked.dim, "sum").numpy()
    storage_of(array).write(target, new, key)
    return input
