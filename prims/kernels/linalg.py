"""The kernels of the matrix prims, which call LAPACK through NumPy and SciPy.

A small matrix is carried in double precision, which costs it nothing, and so rounds only once.
NumPy then takes a whole batch in one call, if it has the routine. SciPy takes one matrix at a time
and keeps single precision single, and is imported on first use.
"""

import functools
import importlib
import itertools
import math
from collections.abc import Callable, Iterable
from types import ModuleType

import numpy as np

from prims import dtypes
from prims.core import CALLER, Array, several
from prims.errors import LinAlgError
from prims.kernels import tiny_matrices

Results = tuple[Array, ...]
Routine = Callable[[Array], Array | Results]

#: A matrix is small if its shorter side is at most this long.
_SMALL = 64
#: The block size for which LAPACK is given work space.
_BLOCK = 64


def _scipy() -> ModuleType:
    return importlib.import_module("scipy.linalg")


def _is_small(a: Array) -> bool:
    return min(a.shape[-2:]) <= _SMALL or not a.size


def _carried(a: Array) -> dtypes.DType:
    return dtypes.INFO[a.dtype].accumulation if _is_small(a) else a.dtype


def _matrices(a: Array) -> Iterable[Array]:
    """A view of each matrix in a batch; none if they are empty, which LAPACK refuses."""
    found: Iterable[Array] = [a] if a.size else []
    for _ in a.shape[:-2]:
        found = itertools.chain.from_iterable(found)
    return found


def _workspace(a: Array, dtype: dtypes.DType) -> Array:
    """A copy of `a` whose matrices are column-major, so that LAPACK can overwrite them."""
    return np.array(a.mT, dtype, order="C").mT


def _vectors(a: Array, rows: list[Array], length: int, dtype: dtypes.DType) -> Array:
    """`rows`, one for each matrix of `a`, in its batch shape. Zeros if the matrices are empty."""
    shape = (*a.shape[:-2], length)
    return np.array(rows, dtype).reshape(shape) if rows else np.zeros(shape, dtype)


def cholesky(a: Array) -> Array:
    """By `potrf`."""
    if tiny_matrices.suits(a):
        return tiny_matrices.cholesky(a)
    factor = _workspace(a, _carried(a))
    potrf = _scipy().get_lapack_funcs("potrf", dtype=factor.dtype)
    for matrix in _matrices(factor):
        potrf(matrix, lower=True, overwrite_a=True)
    return factor.astype(a.dtype, copy=False)


def lu(a: Array) -> Results:
    """By `getrf`."""
    if tiny_matrices.suits(a):
        return tiny_matrices.lu(a)
    factors, rows = _workspace(a, _carried(a)), np.arange(float(a.shape[-2]))[:, None]
    getrf = _scipy().get_lapack_funcs("getrf", dtype=factors.dtype)
    swaps = [getrf(matrix, overwrite_a=True)[1] for matrix in _matrices(factors)]
    orders = [*map(functools.partial(_scipy().lapack.dlaswp, rows), swaps)]
    return (
        factors.astype(a.dtype, copy=False),
        _vectors(a, swaps, min(a.shape[-2:]), dtypes.int32) + 1,
        _vectors(a, orders or [rows] * math.prod(a.shape[:-2]), len(rows), dtypes.int64),
    )


def ldl(a: Array, *, hermitian: bool) -> Results:
    """By `sytrf` or `hetrf`."""
    factors, n = _workspace(np.tril(a), _carried(a)), a.shape[-1]
    name = "hetrf" if hermitian and a.dtype in dtypes.COMPLEX else "sytrf"
    routine = _scipy().get_lapack_funcs(name, dtype=factors.dtype)
    pivots = [
        routine(matrix, lower=True, lwork=_BLOCK * n, overwrite_a=True)[1]
        for matrix in _matrices(factors)
    ]
    return factors.astype(a.dtype, copy=False), _vectors(a, pivots, n, dtypes.int32)


def triangular_solve(a: Array, b: Array, *, upper: bool, unit_diagonal: bool) -> Array:
    """By `trsm`, which unlike `trtrs` divides by a zero on the diagonal."""
    if tiny_matrices.suits(b):
        return tiny_matrices.triangular_solve(a, b, upper, unit_diagonal)
    x = _workspace(b, _carried(a))
    trsm = _scipy().get_blas_funcs("trsm", dtype=x.dtype)
    for matrix, columns in zip(_matrices(a), _matrices(x), strict=False):
        trsm(1, matrix, columns, lower=not upper, diag=unit_diagonal, overwrite_b=True)
    return x.astype(a.dtype, copy=False)


def _factored(a: Array, small: Routine, large: Routine, *kinds: dtypes.DType) -> Results:
    """Call `small` on a whole batch of small matrices, or else `large` on each matrix in turn.

    The results are converted to the dtypes `kinds`.
    """

    def stacked(parts: Results) -> Array:
        rows = np.stack([x.T for x in parts]).reshape(*a.shape[:-2], *parts[0].T.shape)
        return rows.mT if parts[0].ndim == 2 else rows

    try:
        if _is_small(a):
            found = small(a.astype(_carried(a), order="C", copy=False))
            results = found if isinstance(found, tuple) else (found,)  # It may be a named tuple.
        else:
            each = (several(large(matrix)) for matrix in _matrices(a))
            results = tuple(map(stacked, zip(*each, strict=True)))
    except np.linalg.LinAlgError as error:
        raise LinAlgError(f"{CALLER.get() or 'LAPACK'}: {error}.") from None
    return tuple(x.astype(kind, copy=False) for x, kind in zip(results, kinds, strict=False))


def _iterated(a: Array, small: Routine, large: Routine, *kinds: dtypes.DType) -> Array | Results:
    """`_factored`, but a matrix that is not finite gives NaN, since LAPACK could loop on it."""
    finite = np.asarray(np.isfinite(a).all((-2, -1)))
    safe = a if finite.all() else np.where(finite[..., None, None], a, 0)
    results = _factored(safe, small, large, *kinds)
    for x in results:
        x[~finite] = np.nan
    return results if len(results) > 1 else results[0]


def qr(a: Array, *, mode: str) -> Results:
    """By `geqrf`, and `orgqr` or `ungqr`."""

    def small(batch: Array) -> Results:
        if mode != "raw":
            return np.linalg.qr(batch, "complete" if mode == "complete" else "reduced")
        reflectors, tau = np.linalg.qr(batch, "raw")
        return reflectors.mT, tau

    def large(matrix: Array) -> Results:
        spelt = {"reduced": "economic", "complete": "full"}.get(mode, mode)
        found = _scipy().qr(matrix, mode=spelt, check_finite=False)
        return tuple(found[0] if mode == "raw" else found)

    return _factored(a, small, large, a.dtype, a.dtype)


def eigh(a: Array, *, upper: bool, vectors: bool) -> Array | Results:
    """By `syevd` or `heevd`."""
    small = np.linalg.eigh if vectors else np.linalg.eigvalsh
    return _iterated(
        a if np.isfinite(a).all() else np.triu(a) if upper else np.tril(a),
        lambda batch: small(batch, "U" if upper else "L"),
        lambda matrix: _scipy().eigh(
            matrix, lower=not upper, eigvals_only=not vectors, driver="evd"
        ),
        dtypes.INFO[a.dtype].real,
        a.dtype,
    )


def eig(a: Array, *, vectors: bool) -> Array | Results:
    """By `geev`."""
    small, kind = np.linalg.eig if vectors else np.linalg.eigvals, np.result_type(a, np.complex64)
    return _iterated(a, small, lambda matrix: _scipy().eig(matrix, right=vectors), kind, kind)


def svd(a: Array, *, full: bool, vectors: bool) -> Array | Results:
    """By `gesdd`."""
    real = dtypes.INFO[a.dtype].real
    return _iterated(
        a,
        lambda batch: np.linalg.svd(batch, full) if vectors else np.linalg.svdvals(batch),
        lambda matrix: _scipy().svd(matrix, full, vectors),
        *((a.dtype, real, a.dtype) if vectors else (real,)),
    )


def matrix_exp(a: Array, *direction: Array) -> Array:
    """By scaling and squaring. The derivative is a corner of `exp([[a, direction], [0, a]])`."""
    if not a.size:
        return a.copy()
    if not direction:
        return np.asarray(_iterated(a, _scipy().expm, _scipy().expm, a.dtype), order="C")
    # A large direction would add squarings, each of which costs accuracy.
    n, scale = a.shape[-1], np.abs(direction[0]).max((-2, -1), keepdims=True)
    scale = np.where(scale > 0, scale, 1)
    whole = matrix_exp(np.block([[a, direction[0] / scale], [np.zeros_like(a), a]]))
    return np.asarray(whole[..., :n, n:] * scale)
