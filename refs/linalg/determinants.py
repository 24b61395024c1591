"""Determinants: the product of the pivots of an LU factorisation, negated for each row swap."""

from typing import NamedTuple

import prims
from prims.ops.factorisations import least_pivot
from refs.core import Tensor, ref
from refs.creation import arange
from refs.elementwise import where
from refs.linalg.elimination import eliminated
from refs.linalg.matrices import MATRICES, diagonal_of

__all__ = ["det", "slogdet"]


class SignedLog(NamedTuple):
    """A number as `sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


def _pivots(op: str, a: Tensor) -> tuple[Tensor, Tensor]:
    """The diagonal of `U`, and whether the number of swaps is odd."""
    factors, swaps, _ = eliminated(op, a, square=True)
    return diagonal_of(factors), (swaps != arange(1, a.shape[-1] + 1)).sum(-1) % 2 == 1


@ref(out="exact", method=True, notes=MATRICES)
def det(A: Tensor) -> Tensor:
    """The determinant of each matrix of `(*, n, n)`; 1 if `n` is 0.

    The gradient is the matrix of cofactors, for a singular matrix too.

    >>> linalg.det(tensor([[1., 3], [2, 4]]))
    tensor(-2.)
    """
    pivots, is_odd = _pivots("linalg.det", A)
    # The derivative of `prims.lu` takes a zero pivot for a tiny one, so the product must too. Its
    # value is then set back to 0, which leaves the derivative as it is.
    zeros = pivots == 0
    product = where(zeros, pivots + least_pivot(A.dtype), pivots).prod(-1)
    product = product - where(zeros.any(-1), prims.stop_gradient(product), 0)
    return where(is_odd, -product, product)


@ref(out="exact", method=True, notes=MATRICES)
def slogdet(A: Tensor) -> SignedLog:
    """`sgn(det(A))` and the real `log(abs(det(A)))`, which stay in range where `det` does not.

    For a singular matrix they are 0 and minus infinity.

    >>> linalg.slogdet(tensor([[1., 3], [2, 4]])).logabsdet
    tensor(0.6931)
    """
    pivots, is_odd = _pivots("linalg.slogdet", A)
    sign = pivots.sgn().prod(-1)
    return SignedLog(where(is_odd, -sign, sign), pivots.abs().log().sum(-1))
