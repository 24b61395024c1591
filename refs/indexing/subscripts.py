"""`x[index]` and `x[index] = value`.

Ints, slices, None and `...` are applied first, and give a view. Tensors, lists and bools then pick
elements out of that view, and give a copy.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import prims
from prims.dtypes import int64
from prims.errors import OutOfRangeError
from prims.interpreters.batching import Batched
from prims.symbolic import same_shape
from prims.values import array_under, layers, number_type
from refs.core import INTEGER, Result, as_tensor, cast, constant, is_int, is_tensor, ref
from refs.core.variants import run_in_place
from refs.creation import tensor
from refs.creation.copying import write_broadcast
from refs.indexing.advanced import Indices, index_put, is_mask, take_indexed, without_leading_ones
from refs.shapes.reshaping import alias, regrouped
from refs.shapes.slicing import bounds, position

if TYPE_CHECKING:
    from refs import Tensor

_BASIC = (int, slice, type(None), type(...), bool)
#: PyTorch reads a shorter list as a tuple of indices, if it holds anything but numbers.
_MOST_ITEMS = 32


def _item(item: Any) -> Any:
    """One item of an index as an int, a bool, a slice, None, `...` or a Tensor."""
    if type(item) in _BASIC or number_type(item) is int:
        return item
    if isinstance(item, np.bool_ | np.integer):
        return item.item()
    if isinstance(item, Sequence) and not isinstance(item, str):
        listed = tensor(item)
        return listed if is_mask(listed) else cast(listed, int64)
    if isinstance(item, np.ndarray):
        item = as_tensor(
            item if item.dtype.kind not in "iu" or item.dtype == "u1" else item.astype(int64)
        )
    if not is_tensor(item):
        raise OutOfRangeError(
            "only ints, slices, None, `...`, bools, and tensors or lists of ints or bools are valid "
            f"indices, got {type(item).__name__}."
        )
    if item.ndim or item.dtype not in INTEGER or is_mask(item):
        return item
    value = item._current()
    readable = array_under(value) is not None and Batched not in map(type, layers(value))
    return item.item() if readable else cast(item, int64)


def _items(index: Any) -> tuple[Any, ...]:
    if type(index) is list and len(index) < _MOST_ITEMS:
        nested = (Sequence, slice, np.ndarray, type(None), type(...))
        if any(is_tensor(x) or isinstance(x, nested) for x in index):
            index = tuple(index)
    return tuple(map(_item, index)) if isinstance(index, tuple) else (_item(index),)


def _dims_used(item: Any) -> int:
    if is_tensor(item):
        return item.ndim if is_mask(item) else 1
    return int(type(item) is slice or is_int(item))


def _basic(op: str, x: Tensor, items: Sequence[Any]) -> tuple[Tensor, Indices]:
    """The view that the basic items give, or `x`, and the indices that remain to be applied to it."""
    spare = x.ndim - sum(map(_dims_used, items))
    if spare < 0:
        raise OutOfRangeError(f"{op}: too many indices for a tensor of shape {x.shape}.")
    ranges = [(0, size, 1) for size in x.shape]
    #: For each dim of the view, the dim of `x` that it shows, or stands before if it is new.
    origins: list[tuple[int, bool]] = []
    indices: list[Tensor | None] = []
    dim = 0
    for item in (*items, ...):
        used = spare if item is ... else _dims_used(item)
        if item is ...:
            spare = 0
        elif type(item) is slice:
            ranges[dim] = bounds(op, item, x.shape[dim])
        elif is_int(item):
            place = position(op, item, x.shape[dim], dim)
            ranges[dim], dim = (place, place + 1, 1), dim + 1
            continue
        elif not used:
            origins.append((dim, True))
            indices.append(None if item is None else as_tensor(item).reshape(1))
            continue
        origins += [(d, False) for d in range(dim, dim + used)]
        indices += [item] if is_tensor(item) else [None] * used
        dim += used
    whole = all(same_shape(r, (0, size, 1)) for r, size in zip(ranges, x.shape, strict=True))
    view = x if whole else prims.slice(x, *zip(*ranges, strict=True))
    if origins != [(d, False) for d in range(x.ndim)]:
        own, strides = x._layout().strides, view._layout().strides
        outer = [size * stride for size, stride in zip(x.shape, own, strict=True)] + [1]
        shape = [1 if new else view.shape[d] for d, new in origins]
        view = regrouped(view, shape, [outer[d] if new else strides[d] for d, new in origins])
    while indices and indices[-1] is None:
        indices.pop()
    return view, indices


@ref(name="__getitem__", result=Result.VIEW)
def subscript(input: Tensor, index: Any) -> Tensor:
    """`input[index]`: a view if the index has only ints, slices, None and `...`, else a copy."""
    view, indices = _basic("index", input, _items(index))
    if indices:
        return take_indexed("index", view, indices)
    return alias(view) if view is input else view


def getitem(input: Tensor, index: Any) -> Tensor:
    """`input[index]`: a view if the index has only ints, slices, None and `...`, else a copy."""
    return subscript(input, _items(index))


def setitem(input: Tensor, index: Any, value: Any) -> None:
    """`input[index] = value`, where `value` is broadcast to the shape of `input[index]`."""
    view, indices = _basic("setitem", input, _items(index))
    if isinstance(value, np.generic):
        value = value.item()
    if not (is_tensor(value) or number_type(value)):
        raise TypeError(f"cannot assign a {type(value).__name__} to a tensor. Use refs.tensor().")
    source = value if is_tensor(value) else constant(value, input.dtype, checked=True)
    if indices:
        source = source if source.ndim else cast(source, input.dtype)
        run_in_place("index_put_", index_put, (view, indices, source), {})
    else:
        write_broadcast("setitem", view, without_leading_ones(source, view.ndim), not source.ndim)
