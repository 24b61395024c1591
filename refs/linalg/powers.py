"""Repeated products: powers of matrices and of elements, the exponential, and chains."""

import itertools
from collections.abc import Sequence

import prims
from prims import dtypes
from prims.ops.matrices import FACTORABLE
from prims.symbolic import example_of, expect
from refs.core import (
    ALL,
    INEXACT,
    INTEGER,
    Result,
    Tensor,
    cast,
    constant,
    ref,
    require_dtype,
    widened,
)
from refs.elementwise import where
from refs.linalg.elimination import inv
from refs.linalg.matrices import identity_like, require_matrices
from refs.shapes.joining import cat

__all__ = ["matrix_exp", "matrix_power", "multi_dot", "vander"]


@ref(result=Result.STRIDED, out="exact", method=True)
def matrix_power(input: Tensor, n: int) -> Tensor:
    """The product of `n` copies of each square matrix, or of `-n` copies of its `inv`.

    For an `n` of 0 it is the identity. The products are taken by repeated squaring, in the dtype of
    the input or in float32 for half precision. A negative `n` needs a dtype that `inv` takes.

    >>> linalg.matrix_power(tensor([[1, 1], [1, 0]]), 10)
    tensor([[89, 55],
            [55, 34]])
    """
    require_matrices("linalg.matrix_power", input, square=True, accepted=ALL)
    if n == 0:  # Unlike leaving the input out, this gives it a gradient: zero.
        return where(constant(True, dtypes.bool_), identity_like(input), input).contiguous()
    base = inv(input) if n < 0 else widened(input).contiguous()
    found = base
    for digit in f"{abs(n):b}"[1:]:
        found = found @ found @ base if digit == "1" else found @ found
    return cast(found, input.dtype)


@ref(method=True)
def matrix_exp(input: Tensor) -> Tensor:
    """`I + A + A @ A / 2! + ...` for each square matrix `A`, which is floating or complex.

    A matrix that is not finite gives all NaN, except that one of 1 by 1 gives `exp` of its element.

    >>> linalg.matrix_exp(tensor([[0., 2], [0, 0]]))
    tensor([[1., 2.],
            [0., 1.]])
    """
    require_matrices("linalg.matrix_exp", input, square=True, accepted=INEXACT)
    if input.shape[-1] == 1:
        return input.exp()
    return cast(prims.matrix_exp(widened(input)), input.dtype)


def _cheapest_splits(sizes: Sequence[int]) -> dict[tuple[int, int], int]:
    """For the factors from `i` up to `j`, where to split them so as to multiply the least."""
    count = len(sizes) - 1
    costs, splits = {(i, i + 1): 0 for i in range(count)}, {}
    for length in range(2, count + 1):
        for i, j in zip(itertools.count(), range(length, count + 1)):
            costs[i, j], splits[i, j] = min(
                (costs[i, k] + costs[k, j] + sizes[i] * sizes[k] * sizes[j], k)
                for k in range(i + 1, j)
            )
    return splits


@ref(out="exact", autocast=True)
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """`tensors[0] @ tensors[1] @ ...`, bracketed so that it takes the fewest multiplications.

    There are at least two, and all are matrices, but that the first and the last may be vectors.

    >>> linalg.multi_dot([tensor([1, 2]), tensor([[1, 0], [0, 3]]), tensor([1, 1])])
    tensor(7)
    """
    op, shapes = "linalg.multi_dot", [x.shape for x in tensors]
    if len(tensors) < 2:
        raise RuntimeError(f"{op}: expected at least 2 tensors, got {len(tensors)}.")
    first, *inner, last = tensors
    if any(x.ndim != 2 for x in inner) or not {first.ndim, last.ndim} <= {1, 2}:
        raise RuntimeError(f"{op}: expected matrices, or a vector at either end, got {shapes}.")
    if any(x.dtype != first.dtype for x in tensors):
        raise RuntimeError(f"{op}: the tensors must have the same dtype. Use .to().")
    sizes = [(1, *first.shape)[-2], *(x.shape[0] for x in tensors[1:]), (*last.shape, 1)[1]]
    splits = _cheapest_splits([*map(example_of, sizes)])

    def product(i: int, j: int) -> Tensor:
        return (
            widened(tensors[i])
            if j == i + 1
            else product(i, splits[i, j]) @ product(splits[i, j], j)
        )

    return cast(product(0, len(tensors)), first.dtype)


@ref()
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The powers from 0 to `N - 1` of each element of `(*, n)`, along a new last dim.

    `N` is `n` by default, and at least 2. Integers give int64, and a 0-d `x` counts as one element.

    >>> linalg.vander(tensor([2, 3]), N=3)
    tensor([[1, 2, 4],
            [1, 3, 9]])
    """
    require_dtype("linalg.vander", x.dtype, FACTORABLE | INTEGER)
    column = cast(x, dtypes.int64 if x.dtype in INTEGER else None).reshape(*(x.shape or (1,)), 1)
    count = column.shape[-2] if N is None else N
    if not expect(count > 1):
        raise RuntimeError(f"linalg.vander: N must be at least 2, got {count}.")
    powers = column.expand(*column.shape[:-1], count - 1).cumprod(-1)
    return cat([column.new_ones(column.shape), powers], -1)
