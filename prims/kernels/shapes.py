"""Kernels that move or re-index elements without computing on them."""

import math
from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Array, Shape
from prims.kernels.structure import RUN
from prims.values import cast_number


def restride(x: Array, shape: Shape, strides: Shape) -> Array:
    """A view from the first element of `x`, with `strides` in bytes. Writable if `x` is."""
    if not math.prod(shape):
        return x[(slice(0),) * x.ndim].reshape(shape) if x.ndim else x[None][:0].reshape(shape)
    if x.flags.c_contiguous and min(strides, default=0) >= 0:
        return np.ndarray(shape, x.dtype, x, 0, strides)
    # as_strided passes the dtype as text, which loses those that NumPy does not know.
    opaque = x.view(f"V{x.itemsize}")
    return np.lib.stride_tricks.as_strided(opaque, shape, strides).view(x.dtype)


def broadcast_in_dim(x: Array, *, shape: Shape, dims: Shape) -> Array:
    """`np.broadcast_to` is slower, and read-only."""
    strides = [0] * len(shape)
    for dim, size, stride in zip(dims, x.shape, x.strides, strict=True):
        strides[dim] = stride if size == shape[dim] else 0
    return restride(x, shape, tuple(strides))


def affine_view(x: Array, *, shape: Shape, starts: Shape, steps: tuple[Shape, ...]) -> Array:
    """Start at `starts`, and let each dim of the result take its step through `x`."""
    strides = tuple(sum(s * n for s, n in zip(x.strides, step, strict=True)) for step in steps)
    corner = slice_(x, starts=starts, stops=x.shape, steps=(1,) * x.ndim)
    return restride(corner, shape, strides)


def slice_(x: Array, *, starts: Shape, stops: Shape, steps: Shape) -> Array:
    """The Ellipsis keeps a 0-d result an array."""
    index: Any = (*map(slice, starts, stops, steps), ...)
    view: Array = x[index]
    return view


def padded_shape(shape: Shape, low: Shape, high: Shape, interior: Shape) -> Shape:
    """The shape that `pad` gives."""
    return tuple(
        before + size + after + (gap * (size - 1) if gap and size else 0)
        for size, before, after, gap in zip(shape, low, high, interior, strict=True)
    )


def pad(x: Array, *, low: Shape, high: Shape, interior: Shape, value: Any) -> Array:
    """Fill, then copy `x` to its place."""
    result = np.full(padded_shape(x.shape, low, high, interior), cast_number(value, x.dtype))
    places = zip(low, high, interior, result.shape, strict=True)
    result[tuple(slice(before, n - after, gap + 1) for before, after, gap, n in places)] = x
    return result


def cat(*operands: Array, dim: int) -> Array:
    """Left to itself, NumPy would follow the operands' memory order."""
    shape = list(operands[0].shape)
    shape[dim] = sum(x.shape[dim] for x in operands)
    return np.concatenate(operands, dim, out=np.empty(shape, operands[0].dtype))


def unfold(x: Array, *, dim: int, size: int, step: int, dilation: int) -> Array:
    """The windows, as a view."""
    shape, strides = list(x.shape), list(x.strides)
    shape[dim] = (shape[dim] - dilation * (size - 1) - 1) // step + 1
    strides[dim] *= step
    return restride(x, (*shape, size), (*strides, x.strides[dim] * dilation))


def fold(x: Array, *, dim: int, length: int, step: int, dilation: int) -> Array:
    """Add up one position of all windows at a time, or one window, whichever loop is shorter."""
    overlap = min(x.shape[dim], x.shape[-1])
    carried = dtypes.INFO[x.dtype].accumulation if overlap > RUN else x.dtype
    result = np.zeros((*x.shape[:dim], length, *x.shape[dim + 1 : -1]), carried)
    target, windows = np.moveaxis(result, dim, -1), np.moveaxis(x, dim, -2)
    if windows.shape[-2] < windows.shape[-1]:
        windows, step, dilation = windows.swapaxes(-1, -2), dilation, step
    for position in range(overlap):
        target[..., position * dilation :: step][..., : windows.shape[-2]] += windows[..., position]
    return result.astype(x.dtype, copy=False)
