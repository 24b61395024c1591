"""Prims that rearrange elements. All are linear, and those with a layout rule are views."""

import math
from typing import Any

import numpy as np

from prims.core import Shape, Spec, Value, spec_of
from prims.dtypes import DType
from prims.kernels import shapes as kernels
from prims.layout import Layout, equal_shapes, inverse_permutation, reshaped_strides
from prims.ops.rules import (
    OperandDims,
    Tangents,
    beside_dim,
    common_dtype,
    linear,
    partials,
    replaced,
    require_dims,
    require_one_per_dim,
    shifted,
    without,
)
from prims.prim import PRIMS, Prim, require
from prims.symbolic import definitely, expect, match, same_shape
from prims.traits import Rounding
from prims.values import scalar


def expand(x: Value, shape: Shape) -> Any:
    """`x` broadcast to `shape` by NumPy's rule, which aligns the last dimensions."""
    if same_shape(x.shape, shape):
        return x
    return broadcast_in_dim(x, shape=shape, dims=range(len(shape) - x.ndim, len(shape)))


def full(shape: Shape, number: Any, dtype: DType) -> Any:
    """One number, broadcast to `shape`."""
    return expand(scalar(number, dtype), shape)


def slice_along(x: Value, dim: int, start: int, stop: int, step: int = 1) -> Any:
    """`x[start:stop:step]` along `dim`, for bounds that are within range."""
    return slice(
        x,
        starts=replaced((0,) * x.ndim, dim, start),
        stops=replaced(x.shape, dim, stop),
        steps=replaced((1,) * x.ndim, dim, step),
    )


def pad_along(x: Value, dim: int, low: int, high: int, value: Any = 0) -> Any:
    """`x` with `low` copies of `value` before it along `dim`, and `high` after."""
    none = (0,) * x.ndim
    low_, high_ = replaced(none, dim, low), replaced(none, dim, high)
    return pad(x, low=low_, high=high_, interior=none, value=value)


def require_sizes(shape: Shape) -> None:
    """Refuse a shape with a negative size, or with more elements than an index can count."""
    if not all(expect(size >= 0) for size in shape):
        raise RuntimeError(f"shape {shape} has a negative size.")
    if definitely(math.prod(size for size in shape if type(size) is int and size) >= 2**59):
        raise RuntimeError(f"shape {shape} is too large: its size in bytes overflows.")


def _broadcast_spec(x: Value, *, shape: Shape, dims: Shape) -> Spec:
    require_sizes(shape)
    require_one_per_dim(x, dims)
    ordered = all(a < b for a, b in zip((-1, *dims), (*dims, len(shape)), strict=True))
    require(ordered, "dims must ascend, and lie within the shape.")
    for size, dim in zip(x.shape, dims, strict=True):
        if not (definitely(size == 1) or match(size, shape[dim]) or size == 1):
            raise RuntimeError(f"shape {x.shape} cannot be broadcast to {shape}.")
    return Spec(shape, x.dtype)


def _broadcast_transpose(ct: Value, index: int, x: Value, shape: Shape, dims: Shape) -> Any:
    kept = [dim for dim, size in zip(dims, x.shape, strict=True) if match(size, shape[dim])]
    summed = [dim for dim in range(len(shape)) if dim not in kept]
    # Looked up by name, because the rules of reduce are in turn built on this prim.
    total = PRIMS["reduce"](ct, dims=summed, combiner="sum") if summed else ct
    return total if same_shape(total.shape, x.shape) else reshape(total, shape=x.shape)


def _broadcast_layout(x: Spec, layout: Layout, shape: Shape, dims: Shape) -> Layout:
    strides = [0] * len(shape)
    for dim, size, stride in zip(dims, x.shape, layout.strides, strict=True):
        kept = definitely(shape[dim] == 1) if definitely(size == 1) else match(size, shape[dim])
        strides[dim] = stride if kept else 0
    for dim in reversed(range(len(shape) - 1)):
        if dim not in dims and definitely(shape[dim] == 1) and dims:
            strides[dim] = strides[dim + 1] * shape[dim + 1]
    return Layout(tuple(strides), layout.offset)


def _broadcast_tile(along: int, x: Value, shape: Shape, dims: Shape) -> OperandDims:
    is_kept = along in dims and x.shape[dims.index(along)] == shape[along]
    return (dims.index(along) if is_kept else None,)


broadcast_in_dim: Prim = linear(
    "broadcast_in_dim",
    """`x` repeated to fill `shape`, with its dim `i` lying at dim `dims[i]` of the result.

    `dims` has one entry for each dim of `x`. The entries strictly ascend, so nothing is transposed.
    `x.shape[i]` is either `shape[dims[i]]` or 1. The elements repeat along each dim of size 1 and
    along each dim that `dims` does not name. A size in `shape` may be 0. The dtype is kept.

    >>> prims.broadcast_in_dim(np.array([1, 2]), shape=(2, 3), dims=(0,))
    array([[1, 1, 1],
           [2, 2, 2]])
    """,
    _broadcast_spec,
    kernels.broadcast_in_dim,
    _broadcast_transpose,
    batch=lambda x, shape, dims: broadcast_in_dim(x, (x.shape[0], *shape), (0, *shifted(dims))),
    layout=_broadcast_layout,
    rounding=Rounding.NEVER,
    tile=_broadcast_tile,
)


def _reshape_spec(x: Value, *, shape: Shape) -> Spec:
    require_sizes(shape)
    if not expect(math.prod(shape) == math.prod(x.shape)):
        raise RuntimeError(f"shapes {x.shape} and {shape} differ in their number of elements.")
    return Spec(shape, x.dtype)


def _reshape_layout(x: Spec, layout: Layout, shape: Shape) -> Layout | None:
    strides = reshaped_strides(x.shape, layout.strides, shape)
    return None if strides is None else Layout(strides, layout.offset)


def _reshape_tile(along: int, x: Value, shape: Shape) -> OperandDims:
    """Two dims with as many elements before them divide the same runs of elements."""
    before = math.prod(shape[:along])
    dims = (d for d in range(x.ndim) if math.prod(x.shape[:d]) == before and x.shape[d] > 1)
    return next(((dim,) for dim in dims), None)


reshape: Prim = linear(
    "reshape",
    """The elements of `x`, read in row-major order and laid out in that order in `shape`.

    `shape` has as many elements as `x`. Every size is given, so none is -1. The dtype is kept.

    >>> prims.reshape(np.array([[1, 2, 3], [4, 5, 6]]), shape=(3, 2))
    array([[1, 2],
           [3, 4],
           [5, 6]])
    """,
    _reshape_spec,
    lambda x, shape: x.reshape(shape),
    lambda ct, index, x, shape: reshape(ct, shape=x.shape),
    batch=lambda x, shape: reshape(x, shape=(x.shape[0], *shape)),
    layout=_reshape_layout,
    rounding=Rounding.NEVER,
    tile=_reshape_tile,
)


def _transpose_spec(x: Value, *, order: Shape) -> Spec:
    require_one_per_dim(x, order)
    require_dims(x, *order)
    return Spec(tuple(x.shape[dim] for dim in order), x.dtype)


transpose: Prim = linear(
    "transpose",
    """`x` with its dims permuted: dim `i` of the result is dim `order[i]` of `x`.

    `order` names each dim of `x` once. The dtype is kept, and nothing is conjugated.

    >>> prims.transpose(np.zeros((2, 3, 4)), order=(2, 0, 1)).shape
    (4, 2, 3)
    """,
    _transpose_spec,
    lambda x, order: x.transpose(order),
    lambda ct, index, x, order: transpose(ct, order=inverse_permutation(order)),
    batch=lambda x, order: transpose(x, order=(0, *shifted(order))),
    layout=lambda x, at, order: Layout(tuple(at.strides[dim] for dim in order), at.offset),
    rounding=Rounding.NEVER,
    tile=lambda along, x, order: (order[along],),
)


def _slice_spec(x: Value, *, starts: Shape, stops: Shape, steps: Shape) -> Spec:
    require_one_per_dim(x, starts, stops, steps)
    shape = []
    for size, start, stop, step in zip(x.shape, starts, stops, steps, strict=True):
        if not (expect(start >= 0) and expect(start <= stop) and expect(stop <= size) and step > 0):
            raise RuntimeError(f"{start}:{stop}:{step} is not an ascending range within {size}.")
        shape.append((stop - start + step - 1) // step)
    return Spec(tuple(shape), x.dtype)


def _slice_transpose(
    ct: Value, index: int, x: Value, starts: Shape, stops: Shape, steps: Shape
) -> Any:
    gaps = tuple(step - 1 for step in steps)
    ends = kernels.padded_shape(ct.shape, starts, (0,) * x.ndim, gaps)
    high = [size - end for size, end in zip(x.shape, ends, strict=True)]
    return pad(ct, low=starts, high=high, interior=gaps)


def _slice_layout(x: Spec, layout: Layout, starts: Shape, stops: Shape, steps: Shape) -> Layout:
    strides = tuple(s * step for s, step in zip(layout.strides, steps, strict=True))
    skipped = sum(s * start for s, start in zip(layout.strides, starts, strict=True))
    return Layout(strides, layout.offset + skipped)


def _slice_tile(along: int, x: Value, starts: Shape, stops: Shape, steps: Shape) -> OperandDims:
    is_whole = (starts[along], stops[along], steps[along]) == (0, x.shape[along], 1)
    return (along,) if is_whole else None


slice: Prim = linear(
    "slice",
    """The elements of `x` from `starts` up to, and not including, `stops`, in `steps`.

    Each attribute has one entry for each dim, with `0 <= start <= stop <= size` and `step >= 1`.
    Nothing is clamped or counted from the end. Along each dim the result has
    `ceil((stop - start) / step)` elements, of which number `i` is number `start + i * step` of `x`.
    The dtype is kept.

    >>> prims.slice(np.arange(10), starts=(1,), stops=(8,), steps=(3,))
    array([1, 4, 7])
    """,
    _slice_spec,
    kernels.slice_,
    _slice_transpose,
    batch=lambda x, starts, stops, steps: slice(x, (0, *starts), (x.shape[0], *stops), (1, *steps)),
    layout=_slice_layout,
    rounding=Rounding.NEVER,
    tile=_slice_tile,
)


def _flip_spec(x: Value, *, dims: Shape) -> Spec:
    require_dims(x, *dims)
    return spec_of(x)


flip: Prim = linear(
    "flip",
    """`x` with the order of its elements reversed along each of `dims`.

    `dims` are distinct, and there may be none. The shape and the dtype are kept.

    >>> prims.flip(np.array([[1, 2], [3, 4]]), dims=(1,))
    array([[2, 1],
           [4, 3]])
    """,
    _flip_spec,
    lambda x, dims: np.array(np.flip(x, dims), order="C"),
    lambda ct, index, x, dims: flip(ct, dims=dims),
    batch=lambda x, dims: flip(x, dims=shifted(dims)),
    rounding=Rounding.NEVER,
    tile=lambda along, x, dims: None if along in dims else (along,),
)


def _pad_spec(x: Value, *, low: Shape, high: Shape, interior: Shape, value: Any = 0) -> Spec:
    require_one_per_dim(x, low, high, interior)
    require(all(expect(n >= 0) for n in low + high + interior), "padding cannot be negative.")
    return Spec(kernels.padded_shape(x.shape, low, high, interior), x.dtype)


def _pad_transpose(
    ct: Value, index: int, x: Value, low: Shape, high: Shape, interior: Shape, value: Any
) -> Any:
    stops = [size - after for size, after in zip(ct.shape, high, strict=True)]
    return slice(ct, starts=low, stops=stops, steps=[gap + 1 for gap in interior])


def _pad_tile(along: int, x: Value, value: Any, **amounts: Shape) -> OperandDims:
    return None if any(amount[along] for amount in amounts.values()) else (along,)


pad: Prim = Prim(
    "pad",
    """`x` with copies of `value` around and between its elements.

    `low`, `high` and `interior` have one entry for each dim, and none is negative. Along a dim of
    `n` elements there are `low` copies before the first, `high` after the last, and `interior`
    between each two. So the result has `low + n + interior * max(n - 1, 0) + high` elements there,
    and element `i` of `x` lies at `low + i * (interior + 1)`. The dtype is kept. `value` is a
    Python number, which is converted to that dtype as by `prims.scalar`.

    >>> prims.pad(np.array([1, 2, 3]), low=(2,), high=(1,), interior=(1,), value=9)
    array([9, 9, 1, 9, 2, 9, 3, 9])
    """,
    _pad_spec,
    kernels.pad,
    jvp=partials(lambda t, y, x, value, **amounts: pad(t, **amounts)),
    transpose=_pad_transpose,
    batch=lambda x, value, **amounts: pad(
        x, value=value, **{name: (0, *amount) for name, amount in amounts.items()}
    ),
    rounding=Rounding.NEVER,
    tile=_pad_tile,
)


def _cat_spec(*operands: Value, dim: int) -> Spec:
    require(operands, "expected at least one operand.")
    first = operands[0]
    for x in operands:
        require_dims(x, dim)
        if not equal_shapes(without(x.shape, dim), without(first.shape, dim)):
            raise RuntimeError(f"shapes {first.shape} and {x.shape} differ outside dim {dim}.")
    length = sum(x.shape[dim] for x in operands)
    return Spec(replaced(first.shape, dim, length), common_dtype(operands))


def _cat_jvp(tangents: Tangents, y: Value, *operands: Value, dim: int) -> Any:
    pairs = zip(tangents, operands, strict=True)
    return cat(*(full(x.shape, 0, x.dtype) if t is None else t for t, x in pairs), dim=dim)


def _cat_transpose(ct: Value, index: int, *operands: Value, dim: int) -> Any:
    start = sum(x.shape[dim] for x in operands[:index])
    return slice_along(ct, dim, start, start + operands[index].shape[dim])


cat: Prim = Prim(
    "cat",
    """The operands, joined in their order along `dim`.

    There is at least one. They all have the result's dtype and rank, and its sizes outside `dim`,
    even if they are empty. Along `dim` the result's size is the sum of theirs.

    >>> prims.cat(np.array([[1], [2]]), np.array([[3, 4], [5, 6]]), dim=1)
    array([[1, 3, 4],
           [2, 5, 6]])
    """,
    _cat_spec,
    kernels.cat,
    jvp=_cat_jvp,
    transpose=_cat_transpose,
    rounding=Rounding.NEVER,
    tile=beside_dim,
)
