"""The LDL factorisation of symmetric and Hermitian matrices that need not be definite."""

from typing import NamedTuple

import prims
from prims import dtypes
from prims.errors import LinAlgError
from refs.core import INTEGER, Result, Tensor, cast, ref, refuse_if, require_dtype
from refs.creation import arange
from refs.elementwise import where
from refs.linalg.matrices import (
    MATRICES,
    broadcast_batches,
    column_major,
    diagonal_of,
    first_failure,
    require_matrices,
    require_shape,
    require_system,
    rows_of,
)
from refs.linalg.pivots import final_order, running_orders
from refs.linalg.triangular import substituted

__all__ = ["ldl_factor", "ldl_factor_ex", "ldl_solve"]


class PackedLDL(NamedTuple):
    """The triangular and the block diagonal factor in one matrix, and the swaps."""

    LD: Tensor
    pivots: Tensor


class PackedLDLInfo(NamedTuple):
    """A PackedLDL, and whether the matrix is singular."""

    LD: Tensor
    pivots: Tensor
    info: Tensor


def _factored(op: str, a: Tensor, hermitian: bool, checked: bool) -> PackedLDLInfo:
    require_matrices(op, a, square=True)
    factors, pivots = prims.ldl(a, bool(hermitian))
    fails = (pivots > 0) & ~(diagonal_of(factors).abs() > 0)
    if checked:
        message = "{}: a matrix is singular or has a NaN. linalg.ldl_factor_ex reports which one."
        refuse_if(fails, message, op, error=LinAlgError)
    return PackedLDLInfo(column_major(factors), pivots, first_failure(fails))


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def ldl_factor(input: Tensor, *, hermitian: bool = False) -> PackedLDL:
    """`input = L @ D @ L.mT`, or `L.mH` if `hermitian`, as LAPACK's `sytrf` and `hetrf` pack it.

    Only the lower triangle of `(*, n, n)` is read. `D` has blocks of 1 and of 2 rows, which lie on
    the diagonal of `LD`. `L` is the product, over the blocks in turn, of a swap and of the identity
    with the columns of `LD` that lie below that block. The pivots are int32. A positive
    `pivots[i]` marks a block of 1, and swaps the rows `i` and `pivots[i] - 1`. Two equal negative
    ones at `i` and `i + 1` mark a block of 2, and swap the rows `i + 1` and `-pivots[i] - 1`.
    A block that is 0 or NaN raises LinAlgError. There is no gradient.

    >>> linalg.ldl_factor(tensor([[0., 1], [1, 0]])).pivots
    tensor([-2, -2], dtype=int32)
    """
    return PackedLDL(*_factored("linalg.ldl_factor", input, hermitian, checked=True)[:2])


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def ldl_factor_ex(
    input: Tensor, *, hermitian: bool = False, check_errors: bool = False
) -> PackedLDLInfo:
    """`ldl_factor` and an int32 `info` for each matrix. It raises only with `check_errors`.

    `info` is 0, or else the row, from 1, of the first block that is 0 or NaN.

    >>> linalg.ldl_factor_ex(tensor([[1., 2], [2, 4]])).info
    tensor(2, dtype=int32)
    """
    return _factored("linalg.ldl_factor_ex", input, hermitian, check_errors)


def _over_blocks(ld: Tensor, y: Tensor, partner: Tensor, hermitian: bool) -> Tensor:
    """`inv(D) @ y`, where each row shares its block with the row `partner`, which may be itself."""
    rows, last = arange(ld.shape[-1]), ld.ndim - 1
    d = diagonal_of(ld)
    d = cast(d.real, d.dtype) if hermitian else d
    below = prims.gather(rows_of(ld, rows.maximum(partner)), rows.minimum(partner)[..., None], last)
    beside = below.squeeze(-1)
    beside = where(partner > rows, beside.conj(), beside) if hermitian else beside
    # Cramer's rule on rows that are divided by their off-diagonal element, which is the largest.
    is_alone = (partner == rows).unsqueeze(-1)
    scale = where(is_alone, 1, beside.unsqueeze(-1))
    d, y = d.unsqueeze(-1) / scale, y / scale
    other = where(is_alone, 0, rows_of(d, partner))
    numerator = where(is_alone, y, other * y - rows_of(y, partner))
    return numerator / where(is_alone, d, d * other - 1)


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """The `X` of `A @ X = B`, given `ldl_factor` of `A` with the same `hermitian`.

    `B` is `(*, n, k)`, and its batch broadcasts with that of `LD`. A singular `A` gives infinities
    or NaN.

    >>> linalg.ldl_solve(*linalg.ldl_factor(tensor([[0., 1], [1, 0]])), tensor([[1.], [2]])).mT
    tensor([[2., 1.]])
    """
    op = "linalg.ldl_solve"
    require_system(op, LD, B)
    require_dtype(op, pivots.dtype, INTEGER, "pivots")
    require_shape(op, "the pivots", pivots, LD.shape[:-1])
    n, pivots = LD.shape[-1], cast(pivots, dtypes.int64)
    rows, is_paired = arange(n), pivots < 0
    opens = is_paired & (is_paired.cumsum(-1) % 2 == 1)
    partner = where(is_paired, where(opens, rows + 1, rows - 1), rows)
    first, is_broken = rows.maximum(partner), opens & (pivots.roll(-1, -1) != pivots)
    message = "{}: a pivot names an earlier row or none, or lacks its pair. Pass ldl_factor's."
    refuse_if((pivots.abs() <= first) | (pivots.abs() > n) | is_broken, message, op)
    second = where(is_paired & ~opens, first, pivots.abs() - 1)
    # A column of LD has its rows as its own swap left them. The later swaps make it one of L.
    columns, order = (
        where(rows[:, None] > first.unsqueeze(-2), LD, 0),
        final_order(first, second, n),
    )
    places = running_orders(first, second, n)
    lower = rows_of(prims.scatter(columns, places, columns, LD.ndim - 2), order)
    y = substituted(lower, rows_of(broadcast_batches(op, LD, B)[1], order), False, True)
    x = _over_blocks(LD, y, partner, hermitian)
    x = substituted(lower.mH if hermitian else lower.mT, x, True, True)
    return column_major(rows_of(x, prims.argsort(order, order.ndim - 1)))
