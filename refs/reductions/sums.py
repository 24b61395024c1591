"""Sums and products of elements, and their logical counterparts."""

import prims
from prims.dtypes import bool_, int64, uint8
from prims.symbolic import definitely
from refs.core import Dims, DType, Result, Tensor, canonical_dim, cast, ref, sizes
from refs.core.access import chosen_from
from refs.elementwise import where
from refs.reductions.axes import ACCUMULATED, ALONG_DIMS, reduce, reduced_dims, summand

__all__ = ["all", "any", "count_nonzero", "nansum", "prod", "sum", "trace"]

_LOGICAL = """
NaN counts as nonzero. The result is bool, except that uint8 input gives uint8. It has the shape of
the input without the dims in `dim`, or with size 1 along them if `keepdim` is set. None names every
dim, but unlike in `sum`, an empty list names none.
"""


@ref(out="dtype", method=True, notes=ALONG_DIMS + ACCUMULATED)
def sum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum of the elements along `dim`, or of all elements.

    The sum of no elements is 0. It is NaN if a term is NaN, or if infinities of both signs meet.
    The order of the additions is left open.

    >>> sum(tensor([[1, 2, 3], [4, 5, 6]]), 1, keepdim=True)
    tensor([[ 6],
            [15]])
    """
    return reduce(summand(input, dtype), reduced_dims("sum", input, dim), "sum", keepdim)


@ref(out="dtype", method=True, notes=ALONG_DIMS + ACCUMULATED)
def nansum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum along `dim` of the elements that are not NaN.

    It is 0 if there are none. Infinities are kept, so those of both signs still give NaN.

    >>> nansum(tensor([[1.0, nan, 2.0], [nan, nan, nan]]), 1)
    tensor([3., 0.])
    """
    numbers = where(input.isnan(), False, input)
    return sum(numbers, reduced_dims("nansum", input, dim), keepdim, dtype=dtype)


@ref(out="dtype", method=True, notes=ALONG_DIMS + ACCUMULATED)
def prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The product of the elements along one `dim`, or of all elements.

    The product of no elements is 1. It is NaN if a factor is NaN, or if a zero meets an infinity.
    The order of the multiplications is left open.

    >>> prod(tensor([[1, 2, 3], [4, 5, 6]]), 1)
    tensor([  6, 120])
    """
    dim = None if dim is None else canonical_dim("prod", dim, input.ndim)
    return reduce(summand(input, dtype), reduced_dims("prod", input, dim), "prod", keepdim)


def _logical(op: str, x: Tensor, dim: Dims | None, keepdim: bool, combiner: str) -> Tensor:
    # Unlike in the other reductions, an empty list names no dim.
    dims = () if dim in ((), []) else reduced_dims(op, x, dim)
    result = reduce(cast(x, bool_), dims, combiner, keepdim)
    return cast(result, uint8) if x.dtype == uint8 else result


@ref(out=True, method=True, notes=_LOGICAL)
def all(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    """Whether every element along `dim` is nonzero, which is true of no elements.

    >>> all(tensor([[1.0, nan], [1.0, 0.0]]), 1)
    tensor([ True, False])
    """
    return _logical("all", input, dim, keepdim, "prod")


@ref(out=True, method=True, notes=_LOGICAL)
def any(input: Tensor, dim: Dims | None = None, keepdim: bool = False) -> Tensor:
    """Whether some element along `dim` is nonzero, which is false of no elements.

    >>> any(tensor([[0, 2], [0, 0]]), 1)
    tensor([ True, False])
    """
    return _logical("any", input, dim, keepdim, "sum")


@ref(method=True)
def count_nonzero(input: Tensor, dim: Dims | None = None) -> Tensor:
    """How many elements along `dim` are not zero, as int64.

    NaN is counted, and `-0.0` is not. The result has the shape of the input without the dims in
    `dim`. None or an empty list names them all.

    >>> count_nonzero(tensor([[0.0, nan, 2.0], [0.0, -0.0, 1.0]]), 1)
    tensor([2, 1])
    """
    return sum(cast(input, bool_), reduced_dims("count_nonzero", input, dim), dtype=int64)


@ref(method=True)
def trace(input: Tensor) -> Tensor:
    """The sum of `input[i, i]` over the diagonal of a matrix, which need not be square.

    The result is 0-d, and 0 for an empty matrix. Bools and integers give int64.

    >>> trace(tensor([[1, 2, 3], [4, 5, 6]]))
    tensor(6)
    """
    if input.ndim != 2:
        raise RuntimeError(f"trace: expected a matrix, got shape {input.shape}. Sum a diagonal().")
    return sum(input.diagonal())


@ref(result=Result.VIEW, method=True)
def sum_to_size(input: Tensor, *shape: Dims, size: Dims | None = None) -> Tensor:
    """Undo a broadcast from `size`, by summing along every dim that it would add or stretch.

    `size` must broadcast to the shape of the input, and is the shape of the result. As in `sum`,
    bools and integers give int64. If there is nothing to sum and `size` is not empty, the result is
    the input itself.

    >>> tensor([[1, 2, 3], [4, 5, 6]]).sum_to_size(1, 3)
    tensor([[5, 7, 9]])
    """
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
