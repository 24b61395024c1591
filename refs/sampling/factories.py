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
@ref(out=True, factory=True, random=True)
def rand(
    size: Sequence[int],
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """Uniform in [0, 1)."""
    return between("rand", 0, 1, new_shape("rand", size), or_default(dtype), generator)


@variadic
@ref(out=True, factory=True, random=True)
def randn(
    size: Sequence[int],
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """Normal with mean 0 and variance 1."""
    return _standard_normal("randn", new_shape("randn", size), or_default(dtype), generator)


def _bounds(op: str, low: Any, high: Any) -> tuple[int, int]:
    """`low` and `high`, either of which may have been given alone to mean the upper bound."""
    if low is None and high is None:
        raise TypeError(f"{op}: the upper bound 'high' is missing.")
    return (0, low) if high is None else (0 if low is None else low, high)


@ref(out=True, factory=True, random=True)
def randint(
    low: int | None = None,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """Uniform over the integers in [low, high), called as `randint([low,] high, size)`."""
    end, shape = (None, high) if size is None else (high, size)
    if not isinstance(shape, Sequence):
        raise TypeError(f"randint: size must be a sequence of ints, got {shape!r}.")
    bounds, dtype = _bounds("randint", low, end), or_default(dtype, dtypes.int64)
    return draws.integers("randint", *bounds, new_shape("randint", shape), dtype, generator)


@ref(out=True, factory=True, random=True)
def randperm(n: int, *, generator: Generator | None = None, dtype: DType | None = None) -> Tensor:
    """The integers from 0 to `n - 1` in random order: the order that sorts `n` random keys."""
    dtype = or_default(dtype, dtypes.int64)
    require_dtype("randperm", dtype, INTEGER | FLOATING, "a result")
    (n,) = new_shape("randperm", (n,))
    if n - 1 > draws.highest_consecutive(dtype):
        raise RuntimeError(f"randperm: {dtype} cannot count to {n - 1}. Use a wider dtype.")
    return cast(prims.argsort(draws.bits((n,), generator), 0), dtype)


@ref(result=Result.STRIDED, factory=True, random=True)
def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Uniform in [0, 1), with the shape, dtype and layout of `input`."""
    draw = partial(between, "rand_like", 0, 1, generator=generator)
    return _like("rand_like", draw, input, dtype, memory_format)


@ref(result=Result.STRIDED, factory=True, random=True)
def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Normal with mean 0 and variance 1, with the shape, dtype and layout of `input`."""
    draw = partial(_standard_normal, "randn_like", generator=generator)
    return _like("randn_like", draw, input, dtype, memory_format)


@ref(result=Result.STRIDED, factory=True, random=True)
def randint_like(
    input: Tensor,
    low: int | None = None,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """Uniform over the integers in [low, high), called as `randint_like(input, [low,] high)`."""
    bounds = _bounds("randint_like", low, high)
    draw = partial(draws.integers, "randint_like", *bounds, generator=generator)
    return _like("randint_like", draw, input, dtype, memory_format)
