"""Stock rules for the prims that rearrange elements or combine them along a dimension."""

import math
from typing import Any

import prims
from decomp.stock.rules import rule
from prims import dtypes, where
from prims.core import Number, Shape
from prims.dtypes import ALL, REAL, STORABLE, DType
from prims.layout import dense_strides
from prims.ops.rules import replaced, without
from prims.ops.shapes import slice_along
from prims.symbolic import definitely, expect
from refs.core import Tensor, as_tensor, cast, constant, widened

_COMBINERS = {"sum": prims.add, "prod": prims.mul, "max": prims.maximum, "min": prims.minimum}
#: A scan over a symbolic length takes the steps that this length needs, and guards on it.
_LONGEST_SCAN = 2**31


def iota(length: int) -> Tensor:
    """The integers below `length`."""
    return as_tensor(prims.iota(length))


def along(line: Tensor, shape: Shape, dim: int) -> Tensor:
    """A 1-d tensor laid along `dim` of `shape`, whatever size that has there."""
    return prims.broadcast_in_dim(line, replaced(shape, dim, line.shape[0]), [dim])


def take(x: Tensor, index: Tensor, dim: int) -> Tensor:
    """The slices of `x` along `dim` at the positions in a 1-d `index`."""
    return prims.gather(x, along(index, x.shape, dim), dim)


def _filled(like: Tensor, dim: int, size: int, value: Number) -> Tensor:
    return prims.broadcast_in_dim(constant(value, like.dtype), replaced(like.shape, dim, size), [])


def _lattice(shape: Shape, steps: Shape, start: int = 0) -> Tensor:
    """`start + i * steps[0] + j * steps[1] + ...` for each `[i, j, ...]` of `shape`, flattened."""
    places = constant(start, dtypes.int64)
    for dim, step in enumerate(steps):
        places = places + along(iota(shape[dim]) * step, shape, dim)
    return prims.reshape(places, [math.prod(shape)])


@rule(prims.flip, STORABLE)
def flip(x: Tensor, *, dims: Shape) -> Tensor:
    """Gather from the end."""
    for dim in dims:
        x = take(x, x.shape[dim] - 1 - iota(x.shape[dim]), dim)
    return x


@rule(prims.pad, STORABLE)
def pad(x: Tensor, *, low: Shape, high: Shape, interior: Shape, value: Number) -> Tensor:
    """Concatenate the padding; between elements, along a new dimension that is then merged."""
    for dim, (before, after, gap) in enumerate(zip(low, high, interior, strict=True)):
        if gap and x.shape[dim]:
            length = x.shape[dim] * (gap + 1)
            split = prims.reshape(x, (*x.shape[: dim + 1], 1, *x.shape[dim + 1 :]))
            spaced = prims.cat(split, _filled(split, dim + 1, gap, value), dim=dim + 1)
            merged: Any = prims.reshape(spaced, replaced(x.shape, dim, length))
            x = slice_along(merged, dim, 0, length - gap)
        pieces = (_filled(x, dim, before, value), x, _filled(x, dim, after, value))
        x = prims.cat(*(p for p in pieces if p is x or not definitely(p.shape[dim] == 0)), dim=dim)
    return x


@rule(prims.unfold, STORABLE)
def unfold(x: Tensor, *, dim: int, size: int, step: int, dilation: int) -> Tensor:
    """Gather the first element of every window, then the second, and so on."""
    count = (x.shape[dim] - dilation * (size - 1) - 1) // step + 1
    taken = take(x, _lattice((size, count), (dilation, step)), dim)
    windows = prims.reshape(taken, (*x.shape[:dim], size, count, *x.shape[dim + 1 :]))
    return prims.transpose(windows, (*without(tuple(range(windows.ndim)), dim), dim))


@rule(prims.fold, ALL)
def fold(x: Tensor, *, dim: int, length: int, step: int, dilation: int) -> Tensor:
    """Scatter each element to its place, and add."""
    index, last = _lattice((x.shape[-1], x.shape[dim]), (dilation, step)), x.ndim - 1
    windows = prims.transpose(x, (*range(dim), last, *range(dim, last)))
    source = prims.reshape(windows, replaced(x.shape[:-1], dim, index.shape[0]))
    zeros = _filled(source, dim, length, 0)
    return prims.scatter(zeros, along(index, source.shape, dim), source, dim, "sum")


@rule(prims.affine_view, STORABLE)
def affine_view(x: Tensor, *, shape: Shape, starts: Shape, steps: tuple[Shape, ...]) -> Tensor:
    """Gather from the flattened operand."""

    def distance(move: Shape) -> int:
        return sum(n * stride for n, stride in zip(move, dense_strides(x.shape), strict=True))

    places = _lattice(shape, tuple(map(distance, steps)), distance(starts))
    return prims.reshape(take(prims.reshape(x, [math.prod(x.shape)]), places, 0), shape)


@rule(prims.scan, ALL)
def scan(x: Tensor, *, dim: int, combiner: str) -> Tensor:
    """Combine each element with that 1 before it, then 2 before, then 4: a tree for each result.

    So a sum or a product of floats rounds up to `log2(length)` times, where the prim rounds once.
    """
    length = x.shape[dim]
    expect(length <= _LONGEST_SCAN)
    total, position = widened(x), iota(length)
    for doubling in range(((length if type(length) is int else _LONGEST_SCAN) - 1).bit_length()):
        source = position - 2**doubling
        reaches = source >= 0
        earlier = take(total, where(reaches, source, 0), dim)
        combined = _COMBINERS[combiner](earlier, total)
        if combiner in ("max", "min"):  # The derivative follows the last of equals.
            combined = where(earlier == total, total, combined)
        total = where(along(reaches, x.shape, dim), combined, total)
    return cast(total, x.dtype)


@rule(prims.argreduce, REAL)
def argreduce(x: Tensor, *, dim: int, combiner: str, dtype: DType | None = None) -> Tensor:
    """The least position that holds the extremum, which is NaN if any element is."""
    others = without(tuple(range(x.ndim)), dim)
    extremum = prims.broadcast_in_dim(prims.reduce(x, [dim], combiner), x.shape, others)
    positions = along(iota(x.shape[dim]), x.shape, dim)
    found = where((x == extremum) | (x != x), positions, x.shape[dim])
    return cast(prims.reduce(found, [dim], "min"), dtype)
