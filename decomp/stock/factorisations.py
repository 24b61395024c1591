"""The raising rules that write the prims of linear algebra as the operators of `refs.linalg`."""

import prims
import refs
from decomp.stock.raising import raising
from refs import linalg
from refs.core import Tensor


@raising(prims.triangular_solve, linalg.solve_triangular)
def triangular_solve(a: Tensor, b: Tensor, *, upper: bool, unit_diagonal: bool) -> Tensor:
    """`solve_triangular`."""
    return linalg.solve_triangular(a, b, upper=upper, unitriangular=unit_diagonal)


@raising(prims.cholesky, linalg.cholesky_ex)
def cholesky(a: Tensor) -> Tensor:
    """`cholesky_ex`. The prim reports a failure by zeros in the row at which it failed."""
    factor, info = linalg.cholesky_ex(a)
    rows = refs.arange(1, a.shape[-1] + 1, dtype=info.dtype)
    return factor.masked_fill((rows == info.unsqueeze(-1)).unsqueeze(-1), 0)


@raising(prims.lu, linalg.lu_factor_ex)
def lu(a: Tensor) -> tuple[Tensor, ...]:
    """`lu_factor_ex`, and the order of the rows from their permutation matrix."""
    factors, pivots, _ = linalg.lu_factor_ex(a)
    return factors, pivots, refs.lu_unpack(factors, pivots)[0].abs().argmax(-2)


@raising(prims.ldl, linalg.ldl_factor_ex)
def ldl(a: Tensor, *, hermitian: bool) -> object:
    """`ldl_factor_ex`."""
    return linalg.ldl_factor_ex(a, hermitian=hermitian)[:2]


@raising(prims.qr, linalg.qr, refs.geqrf)
def qr(a: Tensor, *, mode: str) -> object:
    """`qr`, or `geqrf` for the reflectors."""
    return refs.geqrf(a) if mode == "raw" else linalg.qr(a, mode)


@raising(prims.eigh, linalg.eigh, linalg.eigvalsh)
def eigh(a: Tensor, *, upper: bool, vectors: bool) -> object:
    """`eigh` or `eigvalsh`."""
    return (linalg.eigh if vectors else linalg.eigvalsh)(a, "U" if upper else "L")


@raising(prims.eig, linalg.eig, linalg.eigvals)
def eig(a: Tensor, *, vectors: bool) -> object:
    """`eig` or `eigvals`."""
    return linalg.eig(a) if vectors else linalg.eigvals(a)


@raising(prims.svd, linalg.svd, linalg.svdvals)
def svd(a: Tensor, *, full: bool, vectors: bool) -> object:
    """`svd` or `svdvals`."""
    return linalg.svd(a, full) if vectors else linalg.svdvals(a)


@raising(prims.matrix_exp, linalg.matrix_exp)
def matrix_exp(a: Tensor, direction: Tensor | None = None) -> Tensor:
    """`matrix_exp`. That of `[[a, direction], [0, a]]` has the derivative at its upper right."""
    if direction is None:
        return linalg.matrix_exp(a)
    size, rows = a.shape[-1], (refs.cat([a, direction], -1), refs.cat([refs.zeros_like(a), a], -1))
    return linalg.matrix_exp(refs.cat(rows, -2)).narrow(-2, 0, size).narrow(-1, size, size)
