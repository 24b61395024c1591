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
from refs.reductions.axes import (
    ALONG_DIMS,
    Selection,
    along,
    reduce,
    reduced_dims,
    require_elements,
    shaped,
)

__all__ = ["amax", "amin", "aminmax", "argmax", "argmin", "max", "min"]

_EXTREME = """
NaN wins over every number. `-0.0` and `0.0` tie. Reducing a dim of size 0 raises IndexError, and
complex input is refused.
"""


class Bounds(NamedTuple):
    """The least and the greatest elements."""

    min: Tensor
    max: Tensor


def _extremum(op: str, x: Tensor, dim: Dims | None, keepdim: bool, combiner: str) -> Tensor:
    dims = reduced_dims(op, x, dim)
    require_dtype(op, x.dtype, REAL)
    require_elements(op, x, dims)
    return reduce(x, dims, combiner, keepdim)


@ref(out="exact", rounding=NEVER, method=True, notes=ALONG_DIMS + _EXTREME)
def amax(input: Tensor, dim: Dims | None = (), keepdim: bool = False) -> Tensor:
    """The greatest element along `dim`. Elements that tie share its gradient evenly.

    >>> amax(tensor([[1.0, 3.0], [nan, 2.0]]), 1)
    tensor([3., nan])
    """
    return _extremum("amax", input, dim, keepdim, "max")


@ref(out="exact", rounding=NEVER, method=True, notes=ALONG_DIMS + _EXTREME)
def amin(input: Tensor, dim: Dims | None = (), keepdim: bool = False) -> Tensor:
    """The least element along `dim`. Elements that tie share its gradient evenly.

    >>> amin(tensor([[1.0, 3.0], [nan, 2.0]]), 1)
    tensor([1., nan])
    """
    return _extremum("amin", input, dim, keepdim, "min")


@ref(out="exact", rounding=NEVER, method=True, notes=ALONG_DIMS + _EXTREME)
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Bounds:
    """The least and the greatest element along one `dim`, or of all elements.

    >>> aminmax(tensor([[1, 3], [5, 2]]), dim=1)
    Bounds(min=tensor([1, 2]), max=tensor([3, 5]))
    """
    return Bounds(*(_extremum("aminmax", input, dim, keepdim, end) for end in ("min", "max")))


def _position(op: str, x: Tensor, dim: int | None, keepdim: bool, combiner: str) -> Tensor:
    rows, axis = (x.flatten(), 0) if dim is None else along(op, x, dim)
    dims = reduced_dims(op, x, dim)
    require_dtype(op, x.dtype, REAL)
    require_elements(op, x, dims)
    return shaped(prims.argreduce(rows, axis, combiner), x, dims, keepdim)


@ref(out="exact", method=True, notes=ALONG_DIMS + _EXTREME)
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The int64 position of the greatest element along `dim`, or in the flattened input.

    Of several that tie, or of several NaNs, it is the first. Bools are refused.

    >>> argmax(tensor([[1.0, 3.0, 3.0], [9.0, nan, nan]]), 1)
    tensor([1, 1])
    """
    require_dtype("argmax", input.dtype, REAL - BOOL)
    return _position("argmax", input, dim, keepdim, "max")


@ref(out="exact", method=True, notes=ALONG_DIMS + _EXTREME)
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The int64 position of the least element along `dim`, or in the flattened input.

    Of several that tie, or of several NaNs, it is the first. Bools are refused.

    >>> argmin(tensor([[3.0, 1.0, 1.0], [0.0, nan, nan]]), 1)
    tensor([1, 1])
    """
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


@ref(out=True, rounding=NEVER, method=True, order=_binary_order, notes=ALONG_DIMS + _EXTREME)
def max(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Any:
    """The greatest element of all, the greatest along a dim, or the greater of two tensors.

    - `max(input)` is `amax(input)`, a 0-d tensor.
    - `max(input, dim)` gives the greatest element of each row and its int64 position. Of several
      that tie it picks the first, which gets the whole gradient.
    - `max(input, other)` is `maximum(input, other)`.

    >>> max(tensor([[1, 3, 3], [5, 2, 4]]), 1)
    Selection(values=tensor([3, 5]), indices=tensor([1, 0]))
    """
    return _max_or_min("max", input, dim, keepdim, other)


@ref(out=True, rounding=NEVER, method=True, order=_binary_order, notes=ALONG_DIMS + _EXTREME)
def min(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Any:
    """The least element of all, the least along a dim, or the lesser of two tensors.

    - `min(input)` is `amin(input)`, a 0-d tensor.
    - `min(input, dim)` gives the least element of each row and its int64 position. Of several that
      tie it picks the first, which gets the whole gradient.
    - `min(input, other)` is `minimum(input, other)`.

    >>> min(tensor([[3, 1, 1], [5, 2, 4]]), 1)
    Selection(values=tensor([1, 2]), indices=tensor([1, 1]))
    """
    return _max_or_min("min", input, dim, keepdim, other)
