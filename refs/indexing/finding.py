"""Ops whose result, or its shape, is known only once the data has been read."""

import math
from typing import Any

import prims
from prims.dtypes import bool_, int64
from prims.layout import broadcast_shapes
from prims.symbolic import expect, sym_max
from refs.core import BOOL, NEVER, Result, Tensor, cast, ref, require_dtype
from refs.creation import arange
from refs.indexing.advanced import coordinates
from refs.shapes import atleast_1d, stack, unbind
from refs.shapes.broadcasting import stretched
from refs.shapes.reshaping import flat, reshaped

__all__ = ["argwhere", "masked_select", "nonzero", "nonzero_static"]


@ref(cached=False)
def item(input: Tensor) -> Any:
    """The only element of a tensor of any number of dims, as a Python bool, int, float or complex.

    A tensor with more elements, or with none, raises an error.

    >>> tensor([[2.5]]).item()
    2.5
    """
    if not expect(math.prod(input.shape) == 1):
        raise RuntimeError(
            f"item: a tensor of shape {input.shape} is not one number. Use tolist()."
        )
    return prims.item(reshaped(input, ()))


@ref(cached=False, method=True, result=Result.STRIDED)
def argwhere(input: Tensor) -> Tensor:
    """A row of int64 coordinates for each element that is not zero, in row-major order.

    NaN counts as nonzero, and `-0.0` as zero. The result has the shape `(count, input.ndim)`, which
    depends on the data, and is column-major in memory.

    >>> argwhere(tensor([[0.0, 7.0], [nan, 0.0]]))
    tensor([[0, 1],
            [1, 0]])
    """
    places = prims.nonzero(flat(cast(input, bool_)))
    if not input.ndim:
        return prims.broadcast_in_dim(places, (places.shape[0], 0), (0,))
    return stack(coordinates(places, input.shape)).t()


@ref(out="exact", cached=False, method=True, result=Result.STRIDED)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """`argwhere`, or with `as_tuple` its columns, which are a vector of positions for each dim.

    The tuple can be used as an index, and for it a 0-d input counts as a vector of one element.

    >>> nonzero(tensor([0, 7, 0, 8]))
    tensor([[1],
            [3]])
    >>> nonzero(tensor([[0, 7], [8, 0]]), as_tuple=True)
    (tensor([0, 1]), tensor([1, 0]))
    """
    return unbind(argwhere(atleast_1d(input)), 1) if as_tuple else argwhere(input)


def compacted(values: Tensor, taken: Tensor, count: int, fill: int) -> Tensor:
    """The first `count` of the vector `values` that are `taken`, and then `fill`."""
    # A spare last element takes the values that are dropped, so no shape depends on the data.
    places = (taken.cumsum(0) - 1).where(taken, count).clamp(max=count)
    return values.new_full((count + 1,), fill).scatter(0, places, values)[:count]


@ref(out="exact", method=True)
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """The first `size` rows of `argwhere`, and rows of `fill_value` if there are fewer.

    Its shape, `(size, input.ndim)`, does not depend on the data.

    >>> nonzero_static(tensor([[0, 7], [0, 0]]), size=2)
    tensor([[ 0,  1],
            [-1, -1]])
    """
    if not expect(size >= 0):
        raise RuntimeError(f"nonzero_static: size cannot be negative, got {size}.")
    taken = flat(cast(input, bool_))
    if not input.ndim:
        return taken.new_full((size, input.ndim), fill_value, dtype=int64)
    places = compacted(arange(taken.shape[0]), taken, size, -1)
    shape = tuple(sym_max(n, 1) for n in input.shape)
    return stack(coordinates(places, shape), 1).where(places.unsqueeze(1) >= 0, fill_value)


@ref(out="exact", cached=False, rounding=NEVER, method=True)
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements of `input` at which the bool `mask` holds, in row-major order.

    The two tensors broadcast. The result is a copy, whose length depends on the data.

    >>> masked_select(tensor([[1, 2], [3, 4]]), tensor([False, True]))
    tensor([2, 4])
    """
    require_dtype("masked_select", mask.dtype, BOOL, "a mask")
    shape = broadcast_shapes("masked_select", [input.shape, mask.shape])
    input, mask = (flat(stretched("masked_select", x, shape)) for x in (input, mask))
    return prims.gather(input, prims.nonzero(mask), 0)
