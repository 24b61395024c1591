"""The greatest and the least elements, and their positions. NaN beats every number."""

from typing import Any, NamedTuple

import prims
from refs.core import (
    BOOL,
    NEVER,
    REAL,
    Dims,
    Shape,
    Tensor,
    canonical_dim,
    is_tensor,
    ref,
    require_dtype,
)
from refs.core.orders import pointwise_order
from refs.elementwise import maximum, minimum
from refs.reductions.axes import Selection, along, reduce, reduced_dims, require_elements, shaped

__all__ = ["amax", "amin", "aminmax", "argmax", "argmin", "max", "min"]


class Bounds(NamedTuple):
    """The least and the greatest elements."""

    min: Tensor
    max: Tensor


def _extremum(op: str, x: Tensor, dim: Dims | None, keepdim: bool, combiner: str) -> Tensor:
    dims = reduced_dims(op, x, dim)
    require_dtype(op, x.dtype, REAL)
    require_elements(op, x, dims)
    return reduce(x, dims, combiner, keepdim)


@ref(out="exact", rounding=NEVER, method=True)
def amax(input: Tensor, dim: Dims | None = (), keepdim: bool = False) -> Tensor:
    """The greatest element along `dim`. Elements that tie share its gradient evenly."""
    return _extremum("amax", input, dim, keepdim, "max")


@ref(out="exact", rounding=NEVER, method=True)
def amin(input: Tensor, dim: Dims | None = (), keepdim: bool = False) -> Tensor:
    """The least element along `dim`. Elements that tie share its gradient evenly."""
    return _extremum("amin", input, dim, keepdim, "min")


@ref(out="exact", rounding=NEVER, method=True)
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Bounds:
    """`amin` and `amax` together."""
    return Bounds(*(_extremum("aminmax", input, dim, keepdim, end) for end in ("min", "max")))


def _position(op: str, x: Tensor, dim: int | None, keepdim: bool, combiner: str) -> Tensor:
    rows, axis = (x.flatten(), 0) if dim is None else along(op, x, dim)
    dims = reduced_dims(op, x, dim)
    require_dtype(op, x.dtype, REAL)
    require_elements(op, x, dims)
    return shaped(prims.argreduce(rows, axis, combiner), x, dims, keepdim)


@ref(out="exact", method=True)
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first greatest element along `dim`, or in the flattened input."""
    require_dtype("argmax", input.dtype, REAL - BOOL)
    return _position("argmax", input, dim, keepdim, "max")


@ref(out="exact", method=True)
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first least element along `dim`, or in the flattened input."""
    require_dtype("argmin", input.dtype, REAL - BOOL)
    return _position("argmin", input, dim, keepdim, "min")


def picked(x: Tensor, dim: int, indices: Tensor, keepdim: bool) -> Selection:
    """The element of each row along `dim` at `indices`, which have size 1 along it."""
    dims = (dim,) if x.ndim else ()
    values = prims.gather(x, indices, dim) if x.ndim else x
    return Selection(shaped(values, x, dims, keepdim), shaped(indices, x, dims, keepdim))


def _binary_order(out: Tensor, input: Tensor, dim: object, other: Tensor | None) -> Shape | None:
    second = dim if other is None else other
    return pointwise_order(out, input, second) if is_tensor(second) else None


def _max_or_min(
    op: str, x: Tensor, dim: Any, keepdim: bool, other: Tensor | None
) -> Tensor | Selection:
    if other is not None and dim is not None:
        raise TypeError(f"{op}: got both dim and other. Pass one of them.")
    if other is not None or (is_tensor(dim) and not keepdim):
        return (maximum if op == "max" else minimum)(x, dim if other is None else other)
    if dim is None:
        if keepdim:
            raise TypeError(f"{op}: keepdim needs a dim. Pass one, or use a{op}.")
        return _extremum(op, x, None, False, op)
    dim = canonical_dim(op, dim, x.ndim)
    return picked(x, dim, _position(op, x, dim, True, op), keepdim)


@ref(out=True, rounding=NEVER, method=True, order=_binary_order)
def max(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Any:
    """`amax` of all; along a dim, the first greatest and its index; or `maximum` of two."""
    return _max_or_min("max", input, dim, keepdim, other)


@ref(out=True, rounding=NEVER, method=True, order=_binary_order)
def min(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Any:
    """`amin` of all; along a dim, the first least and its index; or `minimum` of two."""
    return _max_or_min("min", input, dim, keepdim, other)
