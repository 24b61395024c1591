"""Randomised approximations of the leading singular vectors (Halko, Martinsson and Tropp, 2011)."""

import prims
from prims.errors import ArgumentError
from refs.core import Tensor, ref, require_same_dtype
from refs.linalg.matrices import MATRICES, require_matrices
from refs.linalg.spectra import svd
from refs.sampling import randn
from refs.shapes.broadcasting import stretched

__all__ = ["pca_lowrank", "svd_lowrank"]


def _basis(x: Tensor) -> Tensor:
    q: Tensor = prims.qr(x)[0]
    return q


@ref(name="svd_lowrank", random=True, notes=MATRICES)
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`(U, S, V)` with `U @ diag(S) @ V.mH` near `A - M`, and `min(q, m, n)` columns in each.

    It is the SVD of the matrix projected onto its product with `q` normal random vectors, after
    `niter` rounds of subspace iteration. That is exact if the rank is at most `q`.

    >>> svd_lowrank(ones(4, 9), q=1)[1]
    tensor([6.])
    """
    require_matrices("svd_lowrank", A)
    require_same_dtype("svd_lowrank", A, M)
    a = A if M is None else A - stretched("svd_lowrank", M, A.shape)
    is_wide = a.shape[-2] < a.shape[-1]
    tall = a.mH if is_wide else a
    basis = _basis(tall @ randn(tall.shape[-1], 6 if q is None else q, dtype=a.dtype))
    for _ in range(2 if niter is None else niter):
        basis = _basis(tall @ _basis(tall.mH @ basis))
    u, s, vh = svd(basis.mH @ tall, full_matrices=False)
    return (vh.mH, s, basis @ u) if is_wide else (basis @ u, s, vh.mH)


@ref(name="pca_lowrank", random=True, notes=MATRICES)
def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of `(*, m, n)`, if `center` after each column has lost its mean.

    The columns of `V` are the principal directions of the `m` samples, and `S ** 2 / (m - 1)` the
    variances along them. `q` is at most `min(m, n)`, and by default that or 6 if that is less.

    >>> pca_lowrank(tensor([[1., 1], [3, 3]]), q=1)[1]
    tensor([2.])
    """
    require_matrices("pca_lowrank", A)
    most = min(A.shape[-2:])
    if niter < 0 or not (q is None or 0 <= q <= most):
        raise ArgumentError(
            f"pca_lowrank: expected 0 <= q <= {most} and niter >= 0, got {q}, {niter}."
        )
    centred = A - A.mean(-2, keepdim=True) if center else A
    return svd_lowrank(centred, min(6, most) if q is None else q, niter)
