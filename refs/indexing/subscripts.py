"""`x[index]` and `x[index] = value`.

Ints, slices, None and `...` are applied first, and give a view. Tensors, lists and bools then pick
elements out of that view, and give a copy.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import prims
from prims.core import STATE, Attrs
from prims.dtypes import int64
from prims.errors import OutOfRangeError, type_name
from prims.layout import Layout
from prims.prim import Prim
from prims.symbolic import definitely
from prims.values import number_type
from refs.core import (
    INTEGER,
    NEVER,
    Result,
    Tensor,
    as_tensor,
    cast,
    is_int,
    is_number,
    is_row_major,
    is_tensor,
    layout_of,
    method,
    ref,
)
from refs.core.access import is_readable, viewed
from refs.creation import tensor
from refs.creation.copying import write_broadcast
from refs.creation.filling import assigned
from refs.indexing.advanced import (
    Indices,
    index_put_,
    is_large_and_plain,
    is_mask,
    read_indexed,
    take_indexed,
    without_leading_ones,
)
from refs.shapes.slicing import bounds, position

_BASIC = (int, slice, type(None), type(...))
#: PyTorch reads a shorter list as a tuple of indices, if it holds anything but numbers.
_MOST_ITEMS = 32


def _item(item: object) -> object:
    """One item of an index as an int, a slice, None, `...` or a Tensor."""
    if type(item) in _BASIC or number_type(item) is int:
        return item
    if isinstance(item, np.integer):
        return item.item()
    if isinstance(item, bool | np.bool_ | np.ndarray | Sequence) and not isinstance(item, str):
        item = _listed(item)
    if not is_tensor(item):
        raise OutOfRangeError(
            "index: only ints, slices, None, `...`, bools, and tensors or lists of ints or bools "
            f"are valid indices, got {type_name(item)}."
        )
    if item.ndim or item.dtype not in INTEGER or is_mask(item):
        return item
    return item.tolist() if is_readable(item) else cast(item, int64)


def _listed(data: object) -> Tensor:
    """Bools as a mask, and any other numbers as int64 positions."""
    if isinstance(data, np.ndarray) and data.dtype.kind == "u" and data.itemsize > 1:
        data = data.tolist()  # A cast to int64 could wrap.
    listed = tensor(data)
    return listed if is_mask(listed) else cast(listed, int64)


def _items(index: object) -> tuple[object, ...]:
    if type(index) is list and len(index) < _MOST_ITEMS:
        nested = (Sequence, slice, np.ndarray, type(None), type(...))
        if any(is_tensor(x) or isinstance(x, nested) for x in index):
            index = tuple(index)
    return tuple(map(_item, index)) if isinstance(index, tuple) else (_item(index),)


def _dims_used(item: object) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if is_tensor(item) and is_mask(item) else 1


def _basic(op: str, x: Tensor, items: Sequence[Any]) -> tuple[Tensor, Indices]:
    """The view that the basic items give, and the indices that remain to be applied to it."""
    sizes, (own, offset) = x.shape, layout_of(x)
    spare = len(sizes) - sum(map(_dims_used, items))
    if spare < 0:
        raise OutOfRangeError(f"{op}: too many indices for a tensor of shape {sizes}.")
    if spare and len(items) > 2 and sum(item is ... for item in items[:-1]) > 1:
        raise OutOfRangeError(f"{op}: it is unclear which dims each `...` stands for. Use one.")
    starts, stops, steps = [0] * len(sizes), list(sizes), [1] * len(sizes)
    shape: list[int] = []
    strides: list[int] = []
    indices: list[Tensor | None] = []
    dim, is_cut, is_regrouped = 0, False, False
    for item in (*items, ...):
        if type(item) is slice and not (item.start is item.stop is item.step is None):
            start, stop, step = starts[dim], stops[dim], steps[dim] = bounds(op, item, sizes[dim])
            shape.append((stop - start + step - 1) // step)
            strides.append(own[dim] * step)
            indices.append(None)
            dim, is_cut, offset = dim + 1, True, offset + own[dim] * start
        elif is_int(item):
            start = position(op, item, sizes[dim], dim)
            starts[dim], stops[dim] = start, start + 1
            is_regrouped = True
            dim, is_cut, offset = dim + 1, True, offset + own[dim] * start
        elif item is ... or _dims_used(item):
            count, spare = (spare, 0) if item is ... else (_dims_used(item), spare)
            shape += sizes[dim : dim + count]
            strides += own[dim : dim + count]
            indices += [item] if is_tensor(item) else [None] * count
            dim += count
        else:  # None adds a dim, and so does a 0-d mask, which then picks from it.
            shape.append(1)
            strides.append(sizes[dim] * own[dim] if dim < len(sizes) else 1)
            indices.append(None if item is None else item.reshape(1))
            is_regrouped = True
    while indices and indices[-1] is None:
        indices.pop()
    ranges = {"starts": tuple(starts), "stops": tuple(stops), "steps": tuple(steps)}
    moves: list[tuple[Prim, Attrs]] = [(prims.slice, ranges)] if is_cut else []
    if is_regrouped or not (moves or indices):
        moves.append((prims.reshape, {"shape": tuple(shape)}))
    return viewed(x, Layout(tuple(strides), offset), *moves) if moves else x, indices


@ref(name="__getitem__", result=Result.VIEW, rounding=NEVER)
def subscript(input: Tensor, index: object) -> Tensor:
    """`input[index]`: a view if the index has only ints, slices, None and `...`, else a copy.

    The items of a tuple apply to the dims in turn, and the dims that are left over stay whole.

    - An int picks one position and drops its dim. A 0-d integer tensor counts as an int.
    - A slice is clamped to its dim as Python does for a list, but its step must be positive.
    - None adds a dim of size 1, and `...` stands for the dims that no other item takes.
    - A tensor or a list of integers holds positions. A bool mask covers as many dims as it has, and
      stands for the positions at which it holds.

    Ints and slices are applied first. The tensors of positions then broadcast together, and their
    shape replaces the dims that they index. It goes where those dims were if they are adjacent, and
    otherwise in front. A negative position counts from the end, and one that is out of range raises
    IndexError.

    >>> x = tensor([[1, 2, 3], [4, 5, 6]])
    >>> x[1, ::2]
    tensor([4, 6])
    >>> x[[0, 1, 1], [2, 0, -1]]
    tensor([3, 4, 6])
    >>> x[x > 4]
    tensor([5, 6])
    """
    view, indices = _basic("index", input, _items(index))
    return take_indexed("index", view, indices) if indices else view


def getitem(input: Tensor, index: object) -> Tensor:
    """`input[index]`: a view if the index has only ints, slices, None and `...`, else a copy."""
    items = _items(index)
    # Loops seldom repeat an index, so a plan for a view would not pay.
    if STATE.get().direct and not any(map(is_tensor, items)):
        return _basic("index", input, items)[0]
    if is_large_and_plain(input, *items) and not is_row_major(input):
        view, indices = _basic("index", input, items)  # The ref would copy all of it.
        return read_indexed("index", view, indices) if indices else view
    return subscript(input, items)


def setitem(input: Tensor, index: object, value: object) -> None:
    """`input[index] = value`, where `value` is broadcast to the shape of `input[index]`."""
    view, indices = _basic("setitem", input, _items(index))
    if isinstance(value, np.generic):
        value = value.item()
    if is_number(value):
        value = assigned(value, input.dtype)
    elif not is_tensor(value) and not isinstance(value, np.ndarray):
        raise TypeError(f"cannot assign a {type_name(value)} to a tensor. Use refs.tensor().")
    source = as_tensor(value)
    if indices:
        # What stands for one number is converted. Other values must have the target's dtype.
        masks = [is_mask(index) for index in indices if index is not None]
        is_fill = not source.ndim or (masks == [True] and definitely(source.numel() == 1))
        index_put_(view, indices, cast(source, input.dtype) if is_fill else source)
    else:
        write_broadcast("setitem", view, without_leading_ones(source, view.ndim), not source.ndim)


method(getitem, "__getitem__")
method(setitem, "__setitem__")
