"""Views that keep the order of the elements and regroup their dims."""

import math
from collections.abc import Sequence
from typing import Any

import prims
from prims.errors import type_name
from prims.layout import Layout, reshaped_strides
from prims.symbolic import definitely, expect, same_shape
from refs.core import (
    NEVER,
    Dims,
    Result,
    Shape,
    Tensor,
    canonical_dim,
    canonical_dims,
    inplace_view,
    is_row_major,
    layout_of,
    ref,
    sizes,
    variadic,
)
from refs.core.access import chosen_from, viewed

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "flatten", "ravel", "reshape", "squeeze", "unflatten",
    "unsqueeze",
]  # fmt: skip

_AT_LEAST = """
A tensor that has enough dims is returned itself. Several tensors, or a list of them, give a tuple
of results.
"""


def reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    """`x` in `shape`: itself if it has it, which keeps a graph short."""
    return x if same_shape(x.shape, tuple(shape)) else prims.reshape(x, shape)


def flat(x: Tensor) -> Tensor:
    """`x` in one dim."""
    return reshaped(x, (math.prod(x.shape),))


def _view_or_copy(x: Tensor, shape: Shape) -> Tensor:
    result = prims.reshape(x, shape)
    return chosen_from(result, x) if x.ndim > 1 else result


def _inferred(op: str, given: Sequence[int], count: int) -> Shape:
    """The shape `given`, with the size in place of its -1 that makes `count` elements."""
    shape = sizes(op, given)
    known = [size for size in shape if not definitely(size == -1)]
    if len(known) < len(shape) - 1 or any(definitely(size < 0) for size in known):
        raise RuntimeError(f"{op}: {shape} is no shape: one size may be -1, and none be below it.")
    product = math.prod(known)
    if len(known) < len(shape):
        if definitely(product == 0):
            raise RuntimeError(f"{op}: beside a 0, the -1 in {shape} could be any size. Give it.")
        shape = tuple(count // product if definitely(size == -1) else size for size in shape)
    if not expect(math.prod(shape) == count):
        raise RuntimeError(f"{op}: the shape {tuple(given)} is invalid for {count} elements.")
    return shape


@ref(result=Result.VIEW, rounding=NEVER, method=variadic)
def reshape(input: Tensor, shape: Sequence[int]) -> Tensor:
    """The elements of `input`, in row-major order, in a `shape` that has as many.

    One size may be -1, which stands for whatever makes the count right. It is refused beside a size
    of 0. The result is a view if `view` would succeed, and otherwise a row-major copy.

    >>> reshape(arange(6), (2, -1))
    tensor([[0, 1, 2],
            [3, 4, 5]])
    """
    return _view_or_copy(input, _inferred("reshape", shape, math.prod(input.shape)))


@ref(result=Result.VIEW, rounding=NEVER)
def view(input: Tensor, size: Sequence[int]) -> Tensor:
    """`reshape`, but always as a view: it raises an error where that would have to copy.

    Any dim can be split, and dims of size 1 can come and go. Two neighbouring dims can be merged
    only if `stride[d] == stride[d + 1] * size[d + 1]`, which a contiguous tensor always satisfies.

    >>> arange(6).view(2, -1)
    tensor([[0, 1, 2],
            [3, 4, 5]])
    """
    shape, strides = _inferred("view", size, math.prod(input.shape)), layout_of(input).strides
    if reshaped_strides(input.shape, strides, shape) is None:
        raise RuntimeError(
            f"view: the size {shape} is not compatible with a tensor of shape {input.shape} and "
            f"strides {strides}. Use reshape(), which copies where it must."
        )
    return prims.reshape(input, shape)


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape` to the shape of `other`, whose values are not read.

    >>> arange(4).reshape_as(zeros(2, 2))
    tensor([[0, 1],
            [2, 3]])
    """
    return reshape(input, other.shape)


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view` in the shape of `other`, whose values are not read.

    >>> arange(4).view_as(zeros(2, 2))
    tensor([[0, 1],
            [2, 3]])
    """
    return view(input, other.shape)


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """`input` with its dims from `start_dim` to `end_dim`, both included, merged into one.

    As in `reshape`, the result is a view if the strides allow it, and otherwise a copy. If the two
    name the same dim it is `input` itself. A 0-d tensor gets the shape `(1,)`.

    >>> flatten(zeros(2, 3, 4), 1).shape
    (2, 12)
    """
    first, last = (canonical_dim("flatten", dim, input.ndim) for dim in (start_dim, end_dim))
    if first > last:
        raise RuntimeError(f"flatten: start_dim={start_dim} cannot come after end_dim={end_dim}.")
    if first == last and input.ndim:
        return input
    shape, end = input.shape, last + 1
    return _view_or_copy(input, (*shape[:first], math.prod(shape[first:end]), *shape[end:]))


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def ravel(input: Tensor) -> Tensor:
    """The elements in row-major order as a contiguous vector.

    It is a view if `input` is contiguous, and otherwise a copy.

    >>> ravel(tensor([[1, 2], [3, 4]]).T)
    tensor([1, 3, 2, 4])
    """
    dense = input if is_row_major(input) else prims.clone(input)
    return chosen_from(prims.reshape(dense, (math.prod(input.shape),)), input)


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """A view with `dim` split into dims of `sizes`, whose product is its size. One may be -1.

    >>> unflatten(zeros(2, 12), 1, (3, -1)).shape
    (2, 3, 4)
    """
    dim = canonical_dim("unflatten", dim, input.ndim)
    if not input.ndim or not sizes:
        raise RuntimeError(f"unflatten: cannot split a dim of shape {input.shape} into {sizes}.")
    parts = _inferred("unflatten", sizes, input.shape[dim])
    return prims.reshape(input, (*input.shape[:dim], *parts, *input.shape[dim + 1 :]))


@ref(result=Result.VIEW, rounding=NEVER, method=variadic, inplace=inplace_view)
def squeeze(input: Tensor, dim: Dims | None = None) -> Tensor:
    """A view without the dims of size 1, or without those of them that `dim` names.

    `dim` is one dim or a list of them. A dim that it names and that has another size is kept.

    >>> squeeze(zeros(1, 3, 1)).shape
    (3,)
    >>> squeeze(zeros(1, 3, 1), (0, 1)).shape
    (3, 1)
    """
    dims = range(input.ndim) if dim is None else canonical_dims("squeeze", dim, input.ndim)
    kept = [d for d, size in enumerate(input.shape) if d not in dims or size != 1]
    strides, offset = layout_of(input)
    layout = Layout(tuple(strides[d] for d in kept), offset)
    return viewed(input, layout, (prims.reshape, {"shape": tuple(input.shape[d] for d in kept)}))


@ref(result=Result.VIEW, rounding=NEVER, method=True, inplace=inplace_view)
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a new dim of size 1. `dim` is its place in the result, so -1 puts it last.

    >>> unsqueeze(zeros(2, 3), -1).shape
    (2, 3, 1)
    """
    dim = canonical_dim("unsqueeze", dim, input.ndim + 1)
    shape, (strides, offset) = input.shape, layout_of(input)
    stride = shape[dim] * strides[dim] if dim < input.ndim else 1
    layout = Layout((*strides[:dim], stride, *strides[dim:]), offset)
    return viewed(input, layout, (prims.reshape, {"shape": (*shape[:dim], 1, *shape[dim:])}))


def _at_least(tensors: Sequence[Any], new_dims: Sequence[Shape]) -> Any:
    """Each tensor, unsqueezed at the `new_dims` for its rank. A lone tensor gives a lone result."""
    if len(tensors) == 1 and isinstance(tensors[0], tuple | list):
        return tuple(_at_least([x], new_dims) for x in tensors[0])
    if len(tensors) != 1:
        return _at_least([tensors], new_dims)
    x = tensors[0]
    if not hasattr(x, "ndim"):
        raise TypeError(f"atleast_{len(new_dims)}d: expected tensors, got {type_name(x)}.")
    for dim in new_dims[x.ndim] if x.ndim < len(new_dims) else ():
        x = unsqueeze(x, dim)
    return x


@ref(result=Result.VIEW, rounding=NEVER, notes=_AT_LEAST)
def atleast_1d(*tensors: object) -> Any:
    """A view of a 0-d tensor in the shape `(1,)`.

    >>> atleast_1d(tensor(7))
    tensor([7])
    """
    return _at_least(tensors, [(0,)])


@ref(result=Result.VIEW, rounding=NEVER, notes=_AT_LEAST)
def atleast_2d(*tensors: object) -> Any:
    """A view of a 0-d tensor in the shape `(1, 1)`, or of a vector in the shape `(1, n)`.

    >>> atleast_2d(tensor([7, 8]))
    tensor([[7, 8]])
    """
    return _at_least(tensors, [(0, 0), (0,)])


@ref(result=Result.VIEW, rounding=NEVER, notes=_AT_LEAST)
def atleast_3d(*tensors: object) -> Any:
    """A view in the shape `(1, 1, 1)`, `(1, n, 1)` or `(m, n, 1)` of a tensor of 0, 1 or 2 dims.

    >>> atleast_3d(zeros(5)).shape
    (1, 5, 1)
    """
    return _at_least(tensors, [(0, 0, 0), (0, 2), (2,)])
