"""Eigenvalues and singular values, and their vectors."""

from typing import NamedTuple

import prims
from prims.errors import LinAlgError
from refs.core import Result, Tensor, ref, refuse_if
from refs.linalg.matrices import MATRICES, column_major, require_matrices

__all__ = ["eig", "eigh", "eigvals", "eigvalsh", "svd", "svdvals"]

_TRIANGLES = {"UPLO": ("L", "U", "l", "u")}


class Eigenpairs(NamedTuple):
    """Eigenvalues, and a matrix with the eigenvector of each as a column."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class SVD(NamedTuple):
    """A matrix as `U @ diag(S) @ Vh`."""

    U: Tensor
    S: Tensor
    Vh: Tensor


@ref(result=Result.STRIDED, out="exact", modes=_TRIANGLES, notes=MATRICES)
def eigh(input: Tensor, UPLO: str = "L") -> Eigenpairs:
    """`input = V @ diag(w) @ V.mH`, with real eigenvalues `w` in ascending order and a unitary `V`.

    `input` is `(*, n, n)` and counts as Hermitian: only the triangle `UPLO` is read. The sign or
    phase of each vector is free, and so is the basis of a repeated eigenvalue, where the gradient
    of `V` is not finite. A matrix that is not finite gives NaN. The gradient is Hermitian.

    >>> linalg.eigh(tensor([[2., 1], [1, 2]])).eigenvalues
    tensor([1., 3.])
    """
    require_matrices("linalg.eigh", input, square=True)
    values, vectors = prims.eigh(input, UPLO.upper() == "U")
    return Eigenpairs(values, column_major(vectors))


@ref(out="exact", modes=_TRIANGLES, notes=MATRICES)
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh` alone. Their gradient is finite even if some are repeated.

    >>> linalg.eigvalsh(tensor([[2., 1], [1, 2]]))
    tensor([1., 3.])
    """
    require_matrices("linalg.eigvalsh", input, square=True)
    return prims.eigh(input, UPLO.upper() == "U", vectors=False)


def _require_finite(op: str, x: Tensor) -> None:
    require_matrices(op, x, square=True)
    refuse_if(~x.isfinite(), "{}: a matrix holds an infinity or a NaN.", op)


@ref(result=Result.STRIDED, out=True, notes=MATRICES)
def eig(input: Tensor) -> Eigenpairs:
    """`input @ V = V @ diag(w)` for `(*, n, n)`. Both results are complex, even for real input.

    The eigenvalues are in any order. Each vector has the length 1 and any phase, and those of a
    defective matrix are dependent. A matrix that is not finite raises RuntimeError.

    >>> linalg.eig(tensor([[0., -2], [2, 0]])).eigenvalues.imag.sort().values
    tensor([-2.,  2.])
    """
    _require_finite("linalg.eig", input)
    values, vectors = prims.eig(input)
    return Eigenpairs(values, column_major(vectors))


@ref(out=True, notes=MATRICES)
def eigvals(input: Tensor) -> Tensor:
    """The eigenvalues of `eig` alone.

    >>> linalg.eigvals(tensor([[1., 5], [0, 2]])).real.sort().values
    tensor([1., 2.])
    """
    _require_finite("linalg.eigvals", input)
    return prims.eig(input, vectors=False)


def require_decomposable(op: str, x: Tensor, driver: str | None = None) -> None:
    """Refuse what has no singular values."""
    require_matrices(op, x)
    if driver is not None:
        raise RuntimeError(f"{op}: driver={driver!r} picks a routine of CUDA's. Leave it out.")
    refuse_if(x.isnan(), "{}: a matrix holds a NaN, so no SVD converges.", op, error=LinAlgError)


def singular_values(op: str, x: Tensor, driver: str | None = None) -> Tensor:
    """`svdvals`, in the name of `op`."""
    require_decomposable(op, x, driver)
    return prims.svd(x, vectors=False)


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> SVD:
    """`A = U @ diag(S) @ Vh`, with orthonormal columns in `U` and rows in `Vh`.

    For `A` of `(*, m, n)`, `S` holds `k = min(m, n)` real values in descending order, none
    negative. `U` is `(m, k)` and `Vh` is `(k, n)`; with `full_matrices` both are square, and the
    further vectors get no gradient. A common sign or phase of each pair of vectors is free, and so
    is the basis of a repeated value, where the gradient of the vectors is not finite. A NaN raises
    LinAlgError, and an infinity gives NaN.

    >>> linalg.svd(tensor([[0., -2], [3, 0]])).S
    tensor([3., 2.])
    """
    require_decomposable("linalg.svd", A, driver)
    u, s, vh = prims.svd(A, bool(full_matrices))
    return SVD(column_major(u), s, column_major(vh))


@ref(out="exact", notes=MATRICES)
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The `S` of `linalg.svd` alone. Its gradient is finite even if some values are repeated.

    >>> linalg.svdvals(tensor([[3., 4]]))
    tensor([5.])
    """
    return singular_values("linalg.svdvals", A, driver)
