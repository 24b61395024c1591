"""Sums and products of elements, and their logical counterparts."""

import prims
from prims.dtypes import bool_, int64, uint8
from prims.symbolic import definitely
from refs.core import Dims, DType, Result, Tensor, canonical_dim, cast, ref, sizes
from refs.core.access import chosen_from
from refs.elementwise import where
from refs.reductions.axes import reduce, reduced_dims, summand

__all__ = ["all", "any", "count_nonzero", "nansum", "prod", "sum", "trace"]


@ref(out="dtype", method=True)
def sum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum along `dim`, or of all elements. Bools and integers are summed in int64."""
    return reduce(summand(input, dtype), reduced_dims("sum", input, dim), "sum", keepdim)


@ref(out="dtype", method=True)
def nansum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum along `dim` of the elements that are not NaN."""
    numbers = where(input.isnan(), False, input)
    return sum(numbers, reduced_dims("nansum", input, dim), keepdim, dtype=dtype)


@ref(out="dtype", method=True)
def prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The product along `dim`, or of all elements. Bools and integers are multiplied in int64."""
    dim = None if dim is None else canonical_dim("prod", dim, input.ndim)
    return reduce(summand(input, dtype), reduced_dims("prod", input, dim), "prod", keepdim)


def _logical(op: str, x: Tensor, dim: Dims | None, keepdim: bool, combiner: str) -> Tensor:
    # Unlike in the other reductions, an empty list names no dim.
    dims = () if dim in ((), []) else reduced_dims(op, x, dim)
    result = reduce(cast(x, bool_), dims, combiner, keepdim)
    return cast(result, uint8) if x.dtype == uint8 else result


@ref(out=True, method=True)
def all(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    """Whether every element along `dim` is nonzero: as bool, or as uint8 for uint8."""
    return _logical("all", input, dim, keepdim, "prod")


@ref(out=True, method=True)
def any(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    """Whether some element along `dim` is nonzero: as bool, or as uint8 for uint8."""
    return _logical("any", input, dim, keepdim, "sum")


@ref(method=True)
def count_nonzero(input: Tensor, dim: Dims | None = None) -> Tensor:
    """How many elements along `dim` are not zero."""
    return sum(cast(input, bool_), reduced_dims("count_nonzero", input, dim), dtype=int64)


@ref(method=True)
def trace(input: Tensor) -> Tensor:
    """The sum of the diagonal of a matrix."""
    if input.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, got shape {input.shape}. Sum a diagonal().")
    return sum(input.diagonal())


@ref(result=Result.VIEW, method=True)
def sum_to_size(input: Tensor, *shape: Dims, size: Dims | None = None) -> Tensor:
    """Undo a broadcast from `size`: sum along every dim that it would add or stretch."""
    target = sizes("sum_to_size", shape if size is None else size)
    lead = input.ndim - len(target)
    dims = list(range(lead))
    for dim, wanted in enumerate(target, lead):
        if lead < 0 or not (definitely(wanted == 1) or wanted == input.shape[dim]):
            raise RuntimeError(f"sum_to_size: {target} is not expandable to {input.shape}.")
        if definitely(wanted == 1) and not definitely(input.shape[dim] == 1):
            dims.append(dim)
    if not dims and target:
        return input
    total = prims.reshape(sum(input, dims), target)
    # At a symbolic size of 1 there may be nothing to sum, and then the result is `input`.
    is_certain = lead or [dim for dim in dims if definitely(input.shape[dim] != 1)]
    return total if is_certain else chosen_from(total, input)
