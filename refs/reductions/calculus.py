"""Integrals and derivatives of a function that is known at some points."""

import functools
from collections.abc import Sequence

from prims import dtypes
from prims.errors import OutOfRangeError
from prims.promotion import promoted_dtype
from prims.symbolic import definitely, expect, sym_min
from refs.core import (
    INEXACT,
    NUMERIC,
    Dims,
    DType,
    Number,
    Tensor,
    canonical_dim,
    canonical_dims,
    cast,
    is_number,
    is_tensor,
    ref,
    require_dtype,
    widened,
)
from refs.reductions.axes import neighbours
from refs.shapes import cat

__all__ = ["cumulative_trapezoid", "gradient", "trapezoid", "trapz"]


def _along(vector: Tensor, dim: int, ndim: int) -> Tensor:
    return vector.reshape([vector.shape[0] if d == dim else 1 for d in range(ndim)])


def _result_dtype(*operands: Tensor | Number) -> DType:
    dtype = promoted_dtype(*operands)
    return dtype if dtype in INEXACT else dtypes.get_default_dtype()


def _checked(op: str, y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> tuple[int, DType]:
    """The dim, counted from 0, and the dtype of the result."""
    if x is not None and dx is not None:
        raise TypeError(f"{op}: got both x and dx. Pass one of them.")
    if isinstance(dx, bool | complex):
        raise RuntimeError(f"{op}: dx must be a real number, got {dx}.")
    if not y.ndim:
        raise OutOfRangeError(f"{op}: y is 0-d, and has no dim to integrate along.")
    operands = [y] if x is None else [y, x.flatten()]
    for operand in operands:
        require_dtype(op, operand.dtype, NUMERIC)
    return canonical_dim(op, dim, y.ndim), _result_dtype(*operands)


def _areas(op: str, y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> Tensor:
    """Twice the area of each trapezoid."""
    left, right = neighbours(widened(y), dim)
    if x is None:
        return (left + right) * (1.0 if dx is None else 1.0 * dx)
    if x.ndim == 1 and not expect(x.shape[0] == y.shape[dim]):
        raise RuntimeError(f"{op}: y has {y.shape[dim]} points along dim {dim}, x {x.shape[0]}.")
    x = _along(x, dim, y.ndim) if x.ndim == 1 else x[(None,) * (y.ndim - x.ndim)]
    start, end = neighbours(widened(x), dim)
    return (left + right) * (end - start)


@ref()
def trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1
) -> Tensor:
    """The sum of `(y[i] + y[i + 1]) * (x[i + 1] - x[i]) / 2` along `dim`.

    A 1-d `x` lies along `dim`, and any other broadcasts with `y`. Without `x` the points are `dx`
    apart, by default 1, and half of each end is taken from the sum, so an infinite end gives NaN.
    With `x`, integers stay integers until they are halved. No points give zeros of `y`'s dtype.

    >>> trapezoid(tensor([1, 5, 10]), tensor([1, 3, 6]))
    tensor(28.5000)
    """
    dim, dtype = _checked("trapezoid", y, x, dx, dim)
    if definitely(y.shape[dim] == 0):
        return y.sum(dim, dtype=y.dtype)
    if y.dtype not in INEXACT:
        expect(y.shape[dim] > 0)  # With no points, the result has another dtype.
    if x is not None:
        return cast(_areas("trapezoid", y, x, dx, dim).sum(dim) / 2, dtype)
    y, one = widened(cast(y, dtype)), sym_min(y.shape[dim], 1)
    ends = y.narrow(dim, 0, one) + y.narrow(dim, y.shape[dim] - one, one)
    return cast((y.sum(dim) - ends.sum(dim) / 2) * (1 if dx is None else dx), dtype)


trapz = trapezoid


@ref()
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1
) -> Tensor:
    """The running sums of the terms of `trapezoid`: one fewer than there are points along `dim`.

    >>> cumulative_trapezoid(tensor([1, 5, 10]), dx=2)
    tensor([ 6., 21.])
    """
    dim, dtype = _checked("cumulative_trapezoid", y, x, dx, dim)
    return cast(_areas("cumulative_trapezoid", y, x, dx, dim).cumsum(dim) / 2, dtype)


def _slopes(y: Tensor, spacing: Tensor | Number, edge_order: int) -> Tensor:
    """Along the last dim, from the slopes of the chords between neighbours."""
    rises = y.diff()
    if is_tensor(spacing) and spacing.ndim:
        steps = spacing.diff()
        chords, (before, after) = rises / steps, neighbours(steps, 0)
        early, late = neighbours(chords, -1)
        # Terms that cancel give 0.0, also where the coordinates descend.
        inner = (early * after + late * before) / (before + after) + 0.0
    else:
        chords, inner = rises / spacing, (y[..., 2:] - y[..., :-2]) / spacing / 2
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:  # A chord of a parabola has the mean of the slopes at its ends.
        first, last = 2 * first - inner[..., :1], 2 * last - inner[..., -1:]
    return cat([first, inner, last], -1)


def _partial(input: Tensor, edge_order: int, dim: int, spacing: Tensor | Number) -> Tensor:
    length = input.shape[dim] if input.ndim else 0
    if not expect(length > edge_order):
        raise RuntimeError(f"gradient: dim {dim} has {length} points, and needs {edge_order + 1}.")
    if not (is_tensor(spacing) or is_number(spacing)):
        raise TypeError(f"gradient: a spacing must be a number or a tensor, got {spacing!r}.")
    dtype = _result_dtype(input, spacing)
    if is_tensor(spacing):
        if spacing.ndim > 1 or (spacing.ndim and not expect(spacing.shape[0] == length)):
            raise RuntimeError(
                f"gradient: dim {dim} needs {length} coordinates, got {spacing.shape}."
            )
        spacing = cast(spacing, dtypes.computation(dtype))
    y = cast(input, dtypes.computation(dtype)).transpose(dim, -1)
    return cast(_slopes(y, spacing, edge_order).transpose(dim, -1), dtype)


@ref()
def gradient(
    input: Tensor,
    *,
    spacing: Tensor | Number | Sequence[Tensor | Number] | None = None,
    dim: Dims | None = None,
    edge_order: int = 1,
) -> tuple[Tensor, ...]:
    """Estimates of the derivative of `input` along each of `dim`, by default along every dim.

    Each is the slope of the parabola through a point and its two neighbours. At an end it is the
    slope of the first chord, or for `edge_order=2` of the nearest parabola. `spacing` is the step
    between points, by default 1; or a list, with a step or a vector of coordinates for each dim.

    >>> gradient(tensor([0, 1, 4, 9]), edge_order=2)
    (tensor([0., 2., 4., 6.]),)
    """
    require_dtype("gradient", input.dtype, NUMERIC - {dtypes.uint8})
    if edge_order not in (1, 2):
        raise RuntimeError(f"gradient: edge_order must be 1 or 2, got {edge_order}.")
    dims = canonical_dims("gradient", range(input.ndim) if dim is None else dim, input.ndim)
    if not isinstance(spacing, Sequence):
        spacing = [1 if spacing is None else spacing] * len(dims)
    if len(spacing) != len(dims):
        raise RuntimeError(f"gradient: {len(dims)} dims need as many spacings, got {len(spacing)}.")
    return tuple(map(functools.partial(_partial, input, edge_order), dims, spacing))
