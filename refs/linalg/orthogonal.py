"""The QR factorisation, and products of Householder reflectors."""

from typing import NamedTuple

import prims
from prims.symbolic import expect
from refs.core import Result, Tensor, ref, require_same_dtype
from refs.linalg.matrices import MATRICES, column_major, identity_like, require_matrices, unit_lower
from refs.linalg.triangular import substituted

__all__ = ["householder_product", "qr"]


class QR(NamedTuple):
    """Orthonormal columns, and an upper triangular matrix."""

    Q: Tensor
    R: Tensor


@ref(
    result=Result.STRIDED, out="exact", modes={"mode": ("reduced", "complete", "r")}, notes=MATRICES
)
def qr(A: Tensor, mode: str = "reduced") -> QR:
    """`A = Q @ R`, where `Q` has orthonormal columns and `R` is upper triangular.

    For `A` of `(*, m, n)`, `Q` has `min(m, n)` columns if `mode` is 'reduced' and `m` if it is
    'complete'. With 'r' it is empty. The sign or phase of each column of `Q` is free, and the row
    of `R` then follows. The gradient needs the first `min(m, n)` columns of `A` to be independent.
    There is none with 'r', nor with 'complete' if `m > n`.

    >>> linalg.qr(tensor([[3.], [4]])).R.abs()
    tensor([[5.]])
    """
    require_matrices("linalg.qr", A)
    if mode != "r":
        return QR(*map(column_major, prims.qr(A, mode)))
    packed, tau = prims.qr(A, "raw")
    return QR(A.new_empty(0), column_major(packed.narrow(-2, 0, tau.shape[-1]).triu()))


def require_reflectors(op: str, input: Tensor, tau: Tensor) -> None:
    """Refuse a `tau` that does not go with the matrices `input`."""
    require_matrices(op, input)
    require_same_dtype(op, input, tau)
    fits = tau.ndim == input.ndim - 1 and tau.shape[:-1] == input.shape[:-2]
    if not (fits and all(expect(tau.shape[-1] <= size) for size in input.shape[-2:])):
        raise RuntimeError(
            f"{op}: for input of shape {input.shape}, tau must be (*, k) with the same batch and "
            f"no more than one element for each row and column, got {tau.shape}."
        )


def reflected(input: Tensor, tau: Tensor, x: Tensor, adjoint: bool = False) -> Tensor:
    """`Q @ x`, or `Q.mH @ x`, for the product `Q` of all the reflectors.

    `Q = I - V @ T @ V.mH`, where `inv(T) = diag(1 / tau) + triu(V.mH @ V, 1)`. Each row of that is
    multiplied by its `tau`, which may be 0.
    """
    v, weights = unit_lower(input.narrow(-1, 0, tau.shape[-1])), tau.unsqueeze(-1)
    weighted = (weights.conj() if adjoint else weights) * v.mH
    return x - v @ substituted(weighted @ v, weighted @ x, not adjoint, unit_diagonal=True)


@ref(result=Result.STRIDED, out=True, notes=MATRICES)
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """The first `n` columns of `H[0] @ H[1] @ ...`, where `H[i] = I - tau[i] * outer(v, v.conj())`.

    `input` is `(*, m, n)` and `tau` is `(*, k)`, with `m >= n >= k`. The `v` of `H[i]` is `i`
    zeros, a one, and what lies below the diagonal in column `i`. Of `geqrf`'s results this is `Q`.

    >>> linalg.householder_product(tensor([[9.], [1]]), tensor([1.])).mT
    tensor([[ 0., -1.]])
    """
    op = "linalg.householder_product"
    require_reflectors(op, input, tau)
    if not expect(input.shape[-2] >= input.shape[-1]):
        raise RuntimeError(f"{op}: expected no more columns than rows, got shape {input.shape}.")
    return column_major(reflected(input, tau, identity_like(input)))
