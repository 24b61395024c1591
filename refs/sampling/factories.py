"""New random tensors, of a given size or like another."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import prims
from prims import dtypes
from prims.generator import Generator
from prims.layout import inverse_permutation
from refs.core import (
    FLOATING,
    INEXACT,
    INTEGER,
    DType,
    Result,
    Shape,
    Tensor,
    cast,
    ref,
    require_dtype,
    variadic,
)
from refs.creation.filling import new_shape, or_default
from refs.sampling import draws
from refs.sampling.fills import between
from refs.shapes.queries import MemoryFormat, order_like

__all__ = ["rand", "rand_like", "randint", "randint_like", "randn", "randn_like", "randperm"]

_LIKE = """
The result has the shape of `input`, and by default its dtype and its order in memory. The values of
`input` are not read.
"""

_UNIFORM = """
The dtype is floating or complex. No draw is rounded up to 1, and each part of a complex number is a
draw of its own.
"""

_NORMAL = """
The dtype is floating or complex. The parts of a complex number are independent, and each has the
variance 1/2.
"""

_INTEGERS = """
`low` is 0 if it is left out, and must be less than `high`. The dtype may be any real one that spans
the range. A floating dtype rounds the integers that it cannot hold, but never out of the range.
"""


def _standard_normal(op: str, shape: Shape, dtype: DType, generator: Generator | None) -> Tensor:
    require_dtype(op, dtype, INEXACT, "a result")
    return cast(draws.gaussian(shape, dtype, generator), dtype)


def _like(
    op: str,
    draw: Callable[[Shape, DType], Tensor],
    input: Tensor,
    dtype: DType | None,
    memory_format: MemoryFormat | None,
) -> Tensor:
    """`draw` of a shape and a dtype, lying in memory as `empty_like` would."""
    order = order_like(op, input, memory_format)
    drawn = draw(tuple(input.shape[dim] for dim in order), or_default(dtype, input.dtype))
    return prims.transpose(drawn, inverse_permutation(order))


@variadic
@ref(out=True, factory=True, random=True, notes=_UNIFORM)
def rand(
    size: Sequence[int],
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """A tensor of shape `size`, of independent draws that are uniform in `[0, 1)`.

    >>> x = rand((2, 3))
    >>> x.shape, ((x >= 0) & (x < 1)).all()
    ((2, 3), tensor(True))
    """
    return between("rand", 0, 1, new_shape("rand", size), or_default(dtype), generator)


@variadic
@ref(out=True, factory=True, random=True, notes=_NORMAL)
def randn(
    size: Sequence[int],
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """A tensor of shape `size`, of independent normal draws with mean 0 and variance 1.

    >>> randn((2, 3)).shape
    (2, 3)
    """
    return _standard_normal("randn", new_shape("randn", size), or_default(dtype), generator)


def _bounds(op: str, low: Any, high: Any) -> tuple[int, int]:
    """`low` and `high`, either of which may have been given alone to mean the upper bound."""
    if low is None and high is None:
        raise TypeError(f"{op}: the upper bound 'high' is missing.")
    return (0, low) if high is None else (0 if low is None else low, high)


@ref(out=True, factory=True, random=True, notes=_INTEGERS)
def randint(
    low: int | None = None,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """A tensor of shape `size`, of independent draws from the integers in `[low, high)`.

    It is called as `randint([low,] high, size)`, and is int64 by default.

    >>> randint(7, 8, (3,))
    tensor([7, 7, 7])
    """
    end, shape = (None, high) if size is None else (high, size)
    if not isinstance(shape, Sequence):
        raise TypeError(f"randint: size must be a sequence of ints, got {shape!r}.")
    bounds, dtype = _bounds("randint", low, end), or_default(dtype, dtypes.int64)
    return draws.integers("randint", *bounds, new_shape("randint", shape), dtype, generator)


@ref(out=True, factory=True, random=True)
def randperm(n: int, *, generator: Generator | None = None, dtype: DType | None = None) -> Tensor:
    """A vector of the integers from 0 to `n - 1`, in an order drawn uniformly from all orders.

    It is int64 by default. Any other `dtype` must hold each of those integers exactly.

    >>> randperm(4).sort().values
    tensor([0, 1, 2, 3])
    """
    dtype = or_default(dtype, dtypes.int64)
    require_dtype("randperm", dtype, INTEGER | FLOATING, "a result")
    (n,) = new_shape("randperm", (n,))
    if n - 1 > draws.highest_consecutive(dtype):
        raise RuntimeError(f"randperm: {dtype} cannot count to {n - 1}. Use a wider dtype.")
    return cast(prims.argsort(draws.bits((n,), generator), 0), dtype)


@ref(result=Result.STRIDED, factory=True, random=True, notes=_LIKE + _UNIFORM)
def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Independent draws that are uniform in `[0, 1)`.

    >>> rand_like(zeros(2, 3).T).stride()
    (1, 3)
    """
    draw = partial(between, "rand_like", 0, 1, generator=generator)
    return _like("rand_like", draw, input, dtype, memory_format)


@ref(result=Result.STRIDED, factory=True, random=True, notes=_LIKE + _NORMAL)
def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Independent normal draws with mean 0 and variance 1.

    >>> randn_like(zeros(2, 3)).shape
    (2, 3)
    """
    draw = partial(_standard_normal, "randn_like", generator=generator)
    return _like("randn_like", draw, input, dtype, memory_format)


@ref(result=Result.STRIDED, factory=True, random=True, notes=_LIKE + _INTEGERS)
def randint_like(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Independent draws from the integers in `[low, high)`: `randint_like(input, [low,] high)`.

    >>> randint_like(zeros(3), 7, 8)
    tensor([7., 7., 7.])
    """
    bounds = _bounds("randint_like", low, high)
    draw = partial(draws.integers, "randint_like", *bounds, generator=generator)
    return _like("randint_like", draw, input, dtype, memory_format)
