"""What the entries of linear algebra share: matrices that are hard in known ways, and measures."""

import math

import numpy as np

from decomp.oracle.inputs.draws import Draw
from decomp.oracle.inputs.regimes import Regime, regimes
from decomp.oracle.residuals import Residual, Tolerance, holds
from prims import dtypes
from prims.core import Array, Shape

#: The squares of such elements leave the range.
SCALED = regimes("huge minute")
#: The kinds of matrix. The last two are singular: to within rounding, and exactly.
REGULAR = ("random", "graded", "repeated", "small diagonal")
ANY = (*REGULAR, "deficient", "zero column")
#: Past two tiles of 64. The work grows with its cube.
LARGEST = 131


def side(d: Draw, name: str = "n", least: int = 0, most: int = LARGEST) -> int:
    """A number of rows or of columns."""
    return d.size(name, least, most)


def batch_of(d: Draw) -> Shape:
    """The leading dims. Kernels have a path of their own for many tiny matrices."""
    many = () if any(size > 8 for size in d.plan.sizes.values()) else (131,)
    return d.pick("batch", (), (2,), (2, 1, 3), (0,), many)


def _normal(d: Draw, *shape: int) -> Array:
    x = d.rng.standard_normal(d.afforded(shape))
    return x + 1j * d.rng.standard_normal(shape) if d.dtype in dtypes.COMPLEX else x


def _spectrum(d: Draw, kind: str, count: int) -> Array:
    steps = np.arange(count)
    if kind == "graded":
        dtype = d.dtype if d.dtype in dtypes.INEXACT else dtypes.float32
        return np.geomspace(1, float(dtypes.finfo(dtypes.computation(dtype)).eps) ** 0.6, count)
    if kind in ("repeated", "deficient"):
        return np.where(2 * steps < count, 2.0, float(kind == "repeated"))
    return d.rng.uniform(1, 4, count)


def _stored(d: Draw, x: Array) -> Array:
    if d.plan.regime not in SCALED:
        return d.of(x)
    info = dtypes.finfo(d.dtype)
    return d.of(x * math.pow(info.max if d.plan.regime is Regime.HUGE else info.tiny, 0.6))


def _last_of(x: Array) -> Array:
    """The last matrix of a batch, so that the others are unlike it."""
    return x[(slice(-1, None),) * (x.ndim - 2)]


def general(d: Draw, kind: str, *shape: int) -> Array:
    """Matrices of one kind. With a small diagonal, elimination needs pivoting."""
    *batch, m, n = shape
    x, k = _normal(d, *shape), min(m, n)
    if kind in ("graded", "repeated", "deficient"):
        u, v = (np.linalg.qr(_normal(d, *batch, size, k)).Q for size in (m, n))
        x = u * _spectrum(d, kind, k) @ adjoint(v)
    elif kind == "small diagonal":
        x = np.where(np.eye(m, n, dtype=bool), x * 1e-5, x)
    elif kind == "zero column" and k:
        _last_of(x)[..., k // 2] = 0
    return _stored(d, x)


def symmetric(
    d: Draw, kind: str, *shape: int, definite: bool = False, hermitian: bool = True
) -> Array:
    """Hermitian or else complex symmetric matrices of one kind, of `shape` but for the last dim."""
    n = shape[-1]
    q, values = np.linalg.qr(_normal(d, *shape, n)).Q, _spectrum(d, kind, n)
    if not definite or kind == "indefinite":
        values = values * np.where(np.arange(n) % 3 == 1, -1, 1)
    mirror = adjoint if hermitian else np.matrix_transpose
    x = q * values @ mirror(q)
    if kind == "small diagonal":
        x = np.where(np.eye(n, dtype=bool), x * 1e-5, x)
    elif kind == "zero column" and n:
        _last_of(x)[..., n // 2] = _last_of(x)[..., n // 2, :] = 0
    return _stored(d, (x + mirror(x)) / 2)


def with_junk(d: Draw, x: Array, upper: bool, unit_diagonal: bool = False) -> Array:
    """`x` with other numbers where an op that reads one triangle must not look."""
    is_read = triangle(np.ones(x.shape[-2:], bool), upper, strict=unit_diagonal)
    return np.where(is_read, x, d.between(2, 9, *x.shape))


def adjoint(x: Array) -> Array:
    """The conjugate transpose."""
    return x.conj().mT


def triangle(x: Array, upper: bool, strict: bool = False) -> Array:
    """`x` with zeros outside one triangle."""
    return np.triu(x, int(strict)) if upper else np.tril(x, -int(strict))


def mirrored(x: Array, upper: bool = False, hermitian: bool = True) -> Array:
    """The Hermitian or symmetric matrix that has this triangle of `x`."""
    half, eye = triangle(x, upper, strict=True), identity(x)
    return np.asarray(half + (adjoint(half) + x.real * eye if hermitian else half.mT + x * eye))


def identity(x: Array) -> Array:
    """That of the size of `x`."""
    return np.eye(*x.shape[-2:])


def diagonal(x: Array) -> Array:
    """That of each matrix."""
    return np.diagonal(x, 0, -2, -1)


def norm(x: Array) -> Array:
    """The 1-norm of each matrix, which squares nothing."""
    return np.asarray(np.abs(x).sum(-2).max(-1, initial=0))


def largest(x: Array) -> Array:
    """The greatest magnitude in each vector."""
    return np.asarray(np.abs(x).max(-1, initial=0))


def singular_values(x: Array) -> Array:
    """In descending order."""
    return np.linalg.svd(x, compute_uv=False)


def svd_size(x: Array) -> int:
    """The size to allow an SVD for. LAPACK's stops once what is left is some 50 epsilons."""
    return int(max(x.shape[-2:])) + 12


def is_nearly_singular(tolerance: Tolerance, x: Array) -> Array:
    """Whether the roundings of an elimination could make the columns dependent."""
    values = singular_values(x)
    return np.asarray(
        values.min(-1, initial=np.inf) <= 2 * x.shape[-2] * tolerance.eps * largest(values)
    )


def has_zero_line(x: Array) -> Array:
    """Whether a column is zero, or a row of a square: then every elimination meets a zero pivot."""
    zero, is_square = x == 0, x.shape[-2] == x.shape[-1]
    return np.asarray(zero.all(-2).any(-1) | (zero.all(-1).any(-1) & is_square))


def may_be_singular(tolerance: Tolerance, a: Array, *_: object) -> bool:
    """Whether it takes rounding to decide if some matrix has a zero pivot."""
    a = a[..., : a.shape[-2]]
    return bool(is_nearly_singular(tolerance, a).any() and not has_zero_line(a).any())


def first_place(fails: Array) -> Array:
    """The place, from 1, of the first True in each vector, or else 0."""
    return np.asarray(((np.cumsum(fails, -1) == 0).sum(-1) + 1) * fails.any(-1))


def is_triangular(name: str, x: Array, upper: bool) -> Residual:
    """That the other triangle is exactly zero."""
    other = triangle(x, not upper, strict=True)
    return holds(f"{name} to be {'upper' if upper else 'lower'} triangular", norm(other) == 0)


def is_orthonormal(tolerance: Tolerance, name: str, x: Array) -> Residual:
    """That the columns are."""
    gram = adjoint(x) @ x
    return Residual(f"|{name}^H {name} - I|", norm(gram - identity(gram)), tolerance(x.shape[-2]))


def reproduces(tolerance: Tolerance, name: str, product: Array, a: Array) -> Residual:
    """That the `product` of some factors is `a`."""
    return Residual(f"|A - {name}|", norm(a - product), tolerance(max(a.shape[-2:]), norm(a)))


def unpivoted(x: Array, pivots: Array) -> Array:
    """`P @ x`, for the `P` of `A = P @ L @ U`: the swaps are undone, the last one first."""
    x = x.copy()
    for index in np.ndindex(x.shape[:-2]):
        for row, other in reversed(list(enumerate(np.clip(pivots[index], 1, x.shape[-2]) - 1))):
            x[index][[row, other]] = x[index][[other, row]]
    return x


def unpacked_lu(factors: Array) -> tuple[Array, Array]:
    """`L` and `U`."""
    k = min(factors.shape[-2:])
    return np.tril(factors[..., :k], -1) + identity(factors[..., :k]), np.triu(factors[..., :k, :])


def unpacked_ldl(factors: Array, pivots: Array, hermitian: bool) -> tuple[Array, Array]:
    """`L` and `D`, by LAPACK's definition: `L` is a swap and an elimination for each block."""
    n = factors.shape[-1]
    lower, blocks = np.zeros_like(factors) + np.eye(n), np.zeros_like(factors)
    for index in np.ndindex(factors.shape[:-2]):
        packed, product, start = factors[index], lower[index], 0
        while start < n:
            stop = min(start + (1 if pivots[index][start] > 0 else 2), n)
            block, other = slice(start, stop), min(abs(pivots[index][start]), n) - 1
            product[:, [stop - 1, other]] = product[:, [other, stop - 1]]
            product[:, block] += product[:, stop:] @ packed[stop:, block]
            blocks[index][block, block], start = packed[block, block], stop
    return lower, mirrored(blocks, hermitian=hermitian)


def reflected(reflectors: Array, tau: Array, x: Array) -> Array:
    """`H[0] @ H[1] @ ... @ x`, one reflector at a time."""
    vectors = np.tril(reflectors, -1) + identity(reflectors)
    for i in reversed(range(tau.shape[-1])):
        v = vectors[..., i : i + 1]
        x = x - tau[..., i, None, None] * v * (adjoint(v) @ x)
    return x
