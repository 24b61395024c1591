"""What reductions share: which dims they run along, and the shape and dtype that they leave."""

import math
from typing import NamedTuple

import prims
from prims.dtypes import ANY_INTEGRAL, int64
from prims.errors import OutOfRangeError
from prims.symbolic import Symbolic, definitely, expect, sym_max, sym_min
from refs.core import Dims, DType, Shape, Tensor, canonical_dim, canonical_dims, cast

#: A symbolic length is assumed to fit in this many bits, as any row that fits in memory does.
_MOST_BITS = 40

#: The notes that the reductions share.
ALONG_DIMS = """
The result has the shape of the input without the reduced dims, or with size 1 along them if
`keepdim` is set. A negative dim counts from the end, and a 0-d tensor counts as having one dim of
size 1. Where `dim` may be a list, its dims must differ, and None or an empty list names them all.
"""

ACCUMULATED = """
The input is first converted to `dtype`, which is the dtype of the result. By default that is int64
for bools and integers, and otherwise the input's own. Integers wrap on overflow. Half precision is
accumulated in float32, and each result is rounded once.
"""


class Selection(NamedTuple):
    """Elements, and their positions along the dim from which they were picked."""

    values: Tensor
    indices: Tensor


def reduced_dims(op: str, x: Tensor, dim: Dims | None) -> Shape:
    """The dims that `dim` names, in ascending order. None and an empty list name them all."""
    dims = canonical_dims(op, () if dim is None else dim, x.ndim)
    return tuple(sorted(dims) if dims and x.ndim else range(x.ndim))


def count(x: Tensor, dims: Shape) -> int:
    """How many elements make up each result."""
    return math.prod(x.shape[dim] for dim in dims)


def bit_length(length: int) -> int:
    """How many halvings bring `length` to 0: enough for every size, if it is symbolic."""
    if not isinstance(length, Symbolic):
        return length.bit_length()
    expect(length < 2**_MOST_BITS)
    return _MOST_BITS


def require_elements(op: str, x: Tensor, dims: Shape) -> None:
    """Raise if `dims` are empty, for a reduction that has no identity."""
    if definitely(count(x, dims) == 0):
        raise OutOfRangeError(
            f"{op}: shape {x.shape} has no elements to pick from along dims {dims}. "
            "Reduce along dims of non-zero size."
        )


def shaped(result: Tensor, x: Tensor, dims: Shape, keepdim: bool) -> Tensor:
    """A reduction of `x` in its final shape: with size 1 along `dims`, or without them."""
    sizes = enumerate(x.shape)
    shape = [1 if dim in dims else size for dim, size in sizes if keepdim or dim not in dims]
    return result if len(shape) == result.ndim else prims.reshape(result, shape)


def reduce(x: Tensor, dims: Shape, combiner: str, keepdim: bool) -> Tensor:
    """`prims.reduce`, which can keep the dims."""
    return shaped(prims.reduce(x, dims, combiner), x, dims, keepdim)


def along(op: str, x: Tensor, dim: int) -> tuple[Tensor, int]:
    """`x` and `dim`, counted from 0, for a prim that needs a dim: a 0-d `x` becomes a vector."""
    dim = canonical_dim(op, dim, x.ndim)
    return (x if x.ndim else prims.reshape(x, (1,))), dim


def unpadded(result: Tensor, x: Tensor) -> Tensor:
    """`result` without the dim that `along` gave to a 0-d `x`."""
    return result if x.ndim else prims.reshape(result, ())


def neighbours(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Each element along `dim` but the last, and the one after it."""
    length = sym_max(x.shape[dim] - 1, 0)
    return x.narrow(dim, 0, length), x.narrow(dim, sym_min(x.shape[dim], 1), length)


def summand(x: Tensor, dtype: DType | None) -> Tensor:
    """`x` in `dtype`. By default, bools and integers are added and multiplied in int64."""
    return cast(x, int64 if dtype is None and x.dtype in ANY_INTEGRAL else dtype)
