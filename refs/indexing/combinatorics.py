"""The tuples that can be picked from vectors."""

import math

import prims
from prims.symbolic import Symbolic, definitely, sym_max
from refs.core import NEVER, Result, Tensor, ref, require_same_dtype, sizes
from refs.creation import arange
from refs.reductions import searchsorted
from refs.shapes import constant_pad_nd, meshgrid, stack

__all__ = ["cartesian_prod", "combinations"]


@ref(result=Result.VIEW, rounding=NEVER)
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to pick one element from each vector. The last one varies fastest.

    The vectors have one dtype. A single vector is returned as it is.

    >>> cartesian_prod(tensor([1, 2]), tensor([3, 4])).tolist()
    [[1, 3], [1, 4], [2, 3], [2, 4]]
    """
    if not tensors or any(x.ndim != 1 for x in tensors):
        shapes = [x.shape for x in tensors]
        raise RuntimeError(f"cartesian_prod: expected one or more vectors, got shapes {shapes}.")
    require_same_dtype("cartesian_prod", *tensors)
    if len(tensors) == 1:
        return tensors[0]
    return stack([grid.flatten() for grid in meshgrid(*tensors, indexing="ij")], 1)


def _binomial(n: int, r: int) -> int:
    if isinstance(n, Symbolic):
        return math.prod(sym_max(n - i, 0) for i in range(r)) // math.factorial(r)
    return math.comb(n, r)


def _ascending(n: int, r: int, count: int) -> Tensor:
    """The `count` ascending `r`-tuples of numbers below `n`, in lexicographic order.

    The number of rows after one is the sum of `binomial(n - 1 - row[k], r - k)`, so each element
    of the row is found by a search in one column of Pascal's triangle.
    """
    columns = [arange(n)]
    while len(columns) < r:  # Entries above `count` are never found, and must not overflow.
        columns.append(constant_pad_nd(columns[-1].cumsum(0), (1, 0))[:-1].clamp(max=count))
    after, row = count - 1 - arange(count), []
    for column in reversed(columns):
        place = searchsorted(column, after, right=True) - 1
        after = after - prims.gather(column, place, 0)
        row.append(n - 1 - place)
    return stack(row, 1)


@ref(rounding=NEVER)
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to pick `r` elements of a vector, in the order of their positions.

    `with_replacement` lets a position repeat. For `r = 0` the result is an empty vector.

    >>> combinations(tensor([1, 2, 3])).tolist()
    [[1, 2], [1, 3], [2, 3]]
    """
    (r,) = map(int, sizes("combinations", [r]))
    if input.ndim != 1 or r < 0:
        raise RuntimeError(
            f"combinations: expected a vector and r >= 0, got {input.shape} and {r}."
        )
    if not r:
        return input.new_empty(0)
    n = input.shape[0] + (r - 1 if with_replacement else 0)
    if definitely(n < r):
        return input[:0].reshape(0, r)
    places = _ascending(n, r, _binomial(n, r))
    return input[places - arange(r) if with_replacement else places]
