"""The kernels behind ATen's linear algebra, which return what their derivatives reuse too."""

import refs
from decomp.aten import recorded
from decomp.aten.declaration import Overloads, call_of
from prims.errors import LinAlgError
from refs import linalg
from refs.core import Shape, Tensor, refuse_if

Results = tuple[Tensor, ...]


def _factors(A: Tensor) -> Results:
    return linalg.lu_factor_ex(A)[:2]


def _determinant_factors(A: Tensor) -> Results:
    """The kernels factor the transpose of a real row-major matrix, and backward relies on that."""
    kind = recorded.operand(0)
    is_contiguous = kind.is_contiguous() if kind else A.is_contiguous()
    return _factors(A.mT if is_contiguous and not A.is_complex() else A)


def _solve_ex(A: Tensor, B: Tensor, left: bool = True, check_errors: bool = False) -> Results:
    result, info = linalg.solve_ex(A, B, left=left, check_errors=check_errors)
    return result, *_factors(A), info


def _eigh(A: Tensor, UPLO: str = "L", compute_v: bool = True) -> Results:
    return linalg.eigh(A, UPLO) if compute_v else (linalg.eigvalsh(A, UPLO), A.new_empty(0))


def _svd(
    A: Tensor, full_matrices: bool = False, compute_uv: bool = True, driver: str | None = None
) -> Results:
    """The driver of a program from a GPU says how to compute, and not what."""
    if compute_uv:
        return linalg.svd(A, full_matrices)
    return A.new_empty(0), linalg.svdvals(A), A.new_empty(0)


def _check_errors(info: Tensor, api_name: str, is_matrix: bool) -> None:
    message = "{}: a matrix is singular or not positive definite, or did not converge."
    refuse_if(info != 0, message, api_name, error=LinAlgError)


def _nuclear_norm(self: Tensor, dim: Shape = (0, 1), keepdim: bool = False) -> Tensor:
    return refs.norm(self, "nuc", dim, keepdim)


TABLE: Overloads = {
    "_linalg_check_errors": _check_errors,
    "_linalg_det": call_of(linalg.det, lambda A: (linalg.det(A), *_determinant_factors(A))),
    "_linalg_eigh": call_of(linalg.eigh, _eigh),
    "_linalg_eigvals": linalg.eigvals,
    "_linalg_slogdet": call_of(
        linalg.slogdet, lambda A: (*linalg.slogdet(A), *_determinant_factors(A))
    ),
    "_linalg_solve_ex": call_of(linalg.solve_ex, _solve_ex),
    "_linalg_svd": call_of(linalg.svd, _svd),
    "_lu_with_info": call_of(
        refs.lu, lambda self, pivot=True, check_errors=True: refs.lu(self, pivot, get_infos=True)
    ),
    "_cholesky_solve_helper": lambda self, A, upper: refs.cholesky_solve(self, A, upper),
    "nuclear_norm": _nuclear_norm,
}
