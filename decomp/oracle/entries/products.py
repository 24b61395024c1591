"""Entries of matrix products, distances and Fourier transforms."""

import itertools
import math

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw, regimes
from prims.core import Shape
from refs import Tensor, fft
from refs.nn import functional as F

MULTIPLIED = regimes("negative offset large small constant ties nan infinite")
#: m, k and n: around the widths of tiles, a long sum, and each of them empty.
_SIZES = (
    *((3, 4, 5), (2, 300, 2), (4, 4, 4), (17, 9, 33), (2, 33, 3), (1, 1, 1), (5, 1, 3), (1, 65, 1)),
    *((33, 2, 2), (1, 2500, 1), (0, 3, 2), (2, 0, 3), (2, 3, 0)),
)


def _shapes_of(d: Draw, m: int, k: int, n: int, other: int) -> tuple[Shape, Shape, Shape]:
    """The factors' shapes, of which the second has `other` for `k`, and the product's."""
    if d.serves(refs.bmm, refs.baddbmm, refs.addbmm):
        return (2, m, k), (2, other, n), (m, n) if d.serves(refs.addbmm) else (2, m, n)
    if d.serves(refs.mv, refs.addmv):
        return (m, k), (other,), (m,)
    if d.serves(refs.dot, refs.vdot):
        return (k,), (other,), ()
    return ((m,), (n,), (m, n)) if d.serves(refs.outer, refs.addr) else ((m, k), (other, n), (m, n))


@family(refs.mm, refs.bmm, refs.mv, refs.dot, refs.vdot, refs.outer, regimes=MULTIPLIED)
def _product(d: Draw) -> Calls:
    for m, k, n, other in (*((*size, size[1]) for size in _SIZES), (2, 3, 2, 4), (2, 3, 2, 1)):
        a, b, _ = _shapes_of(d, m, k, n, other)
        yield call(d(*a), d(*b))
    a, b, _ = _shapes_of(d, 2, 2, 2, 2)
    yield call(d(2, *a), d(*b))


@family(refs.addmm, refs.addmv, refs.addr, refs.addbmm, refs.baddbmm, regimes=MULTIPLIED)
def _product_plus(d: Draw) -> Calls:
    a, b, result = _shapes_of(d, 3, 4, 5, 4)
    for beta, alpha in ((1, 1), (0, 1), (2, 3), (0.5, -2), (1, 0.25), (-1, 1)):
        yield call(d(*result), d.plain(*a), d.plain(*b), beta=d.number(beta), alpha=d.number(alpha))
    for bias in ((), result[-1:], (1,) * len(result), (7,)):
        yield call(d(*bias), d(*a), d(*b))
    for m, k, n in _SIZES:
        a, b, result = _shapes_of(d, m, k, n, k)
        yield call(d(*result), d(*a), d(*b), beta=d.number(2))


@family(refs.matmul, Tensor.__rmatmul__, regimes=MULTIPLIED)
def _matmul(d: Draw) -> Calls:
    pairs: list[tuple[Shape, Shape]] = [((m, k), (k, n)) for m, k, n in _SIZES]
    pairs += [((4,), (4,)), ((4,), (4, 3)), ((3, 4), (4,)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,))]
    pairs += [((2, 3, 4), (4, 5)), ((3, 4), (2, 4, 5)), ((2, 1, 3, 4), (3, 4, 2))]
    pairs += [((3, 3, 3), (3, 3, 3)), ((1, 3, 4), (2, 4, 1)), ((0, 3, 4), (4, 2)), ((0,), (0,))]
    pairs += [((2, 3), (4, 2)), ((2, 3), (1, 2)), ((2, 3, 4), (3, 4, 2)), ((), (3,))]
    for a, b in pairs:
        yield call(d(*a), d(*b)) if d.serves(refs.matmul) else call(d(*b), d(*a))


@family(F.linear, regimes=MULTIPLIED)
def _linear(d: Draw) -> Calls:
    for m, k, n in _SIZES:
        yield call(d(m, k), d.plain(n, k), d.plain(n))
    yield from (call(d(*shape), d(4, 4)) for shape in ((4,), (2, 3, 4), (3, 5)))
    yield call(d(2, 3, 4), d(5, 4), bias=d(5))
    yield call(d(3, 4), d(4))


@family(refs.inner, refs.kron, regimes=MULTIPLIED)
def _any_ranks(d: Draw) -> Calls:
    pairs = [((2, 4), (3, 4)), ((5,), (5,)), ((2, 3, 2), (2,)), ((2,), (3, 2)), ((), (3,))]
    yield from (call(d(*a), d(*b)) for a, b in (*pairs, ((2, 0), (3, 0)), ((2, 3), (2, 2))))


@family(refs.tensordot, regimes=MULTIPLIED)
def _tensordot(d: Draw) -> Calls:
    yield call(d(2, 3, 4), d(3, 4, 2))
    for dims in (1, 0, 3, ([0], [2]), ([2, 0], [0, 1]), ([0], [0, 1]), -1):
        yield call(d(3, 3, 3), d(3, 3, 3), dims=dims)
    yield call(d(2, 3), d(4, 2), 1)


@family(refs.einsum, regimes=regimes("negative large constant nan"))
def _einsum(d: Draw) -> Calls:
    sizes = {"i": 3, "j": 4, "k": 2, "b": 2, "B": 3, ".": 2}
    for equation in (
        *("ij,jk->ik", "bij,bjk->bki", "ij->ji", "ii", "ii->i", "ij->", "i,j", "ji", "ij,ij->i"),
        *("...ij,...j->...i", "ij,jk,kb->ib", "iij,j->i", "kB", "ij->ii", "ij->k"),
    ):
        terms = equation.replace("...", ".").partition("->")[0].split(",")
        yield call(equation, *(d(*(sizes[letter] for letter in term)) for term in terms))
    yield call("ij,jk->ik", d(2, 3), d(4, 2))


@family(refs.linalg.vecdot, regimes=MULTIPLIED)
@family(refs.cross, refs.linalg.cross, regimes=MULTIPLIED)
def _along_vectors(d: Draw) -> Calls:
    for a, b, dim in (((4, 3), (4, 3), -1), ((3, 3), (3, 3), 0), ((2, 3, 1), (1, 3, 4), 1)):
        yield call(d(*a), d(*b), dim=dim)
    yield from (call(d(*shape), d(*shape)) for shape in ((3,), (3, 2, 3), (0, 3), (2, 300)))
    yield call(d(2, 3), d(2, 3), dim=2)


_POWERS = (2.0, 1.0, 3.0, 0.0, 0.5, math.inf)
_APART = regimes("offset large small ties constant")


@family(refs.cdist, regimes=_APART)
def _cdist(d: Draw) -> Calls:
    yield from (call(d(3, 4), d(5, 4), p) for p in (*_POWERS, -1.0))
    yield call(d(27, 3), d(26, 3))
    yield from (
        call(d(*a), d(*b))
        for a, b in (((2, 1, 3, 2), (3, 4, 2)), ((0, 2), (3, 2)), ((2, 3), (2, 4)))
    )


@family(F.pdist, regimes=_APART)
def _pdist(d: Draw) -> Calls:
    yield from (call(d(5, 4), p) for p in (*_POWERS, -1.0))
    yield from (call(d(*shape)) for shape in ((3, 40), (1, 3), (3,)))


_FOURIER = regimes("offset constant zero")


@family(fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft, regimes=_FOURIER)
def _fft(d: Draw) -> Calls:
    yield from (call(d(*shape)) for shape in ((2, 8), (7,), (12,), (33,), (2,), (1,), (0,), ()))
    for n, dim in ((4, -1), (9, 0), (5, 1), (0, 0), (None, 2)):
        yield call(d(3, 6), n, dim)
    yield from (call(d(6), norm=norm) for norm in ("forward", "backward", "ortho", "unit"))


@family(fft.fft2, fft.ifft2, fft.rfft2, fft.irfft2, fft.hfft2, fft.ihfft2, regimes=_FOURIER)
@family(fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn, fft.hfftn, fft.ihfftn, regimes=_FOURIER)
def _fftn(d: Draw) -> Calls:
    yield from (call(d(*shape)) for shape in ((4, 6), (2, 3, 5), (2, 0)))
    for s, dim in (
        ((3, 4), (0, 1)),
        ((5, 3), (2, 0)),
        (None, (1, 0)),
        ((-1, 4), (1, 2)),
        (None, (0, 0)),
    ):
        yield call(d(3, 4, 5), s, dim)
    yield from (call(d(3, 4), norm=norm) for norm in ("forward", "ortho", "unit"))


@family(fft.fftshift, fft.ifftshift)
def _fftshift(d: Draw) -> Calls:
    for shape, dim in itertools.product(((5, 4), (3, 1)), (None, 0, -1, (0, 1), 2)):
        yield call(d(*shape), dim)


@family(refs.stft, regimes=_FOURIER)
def _stft(d: Draw) -> Calls:
    yield call(d(2, 21), 8, 3, window=d.plain(8), return_complex=True)
    yield call(d(13), 7, 2, 4, d.plain(4), normalized=True, onesided=False, return_complex=False)
    yield call(d(12), 6, 2, 4, d.plain(4), False, align_to_window=True, return_complex=True)
    for pad_mode in ("constant", "circular", "replicate", "mirror"):
        yield call(d(9), 4, win_length=3, pad_mode=pad_mode, return_complex=True)
    for shape, n_fft in (((8,), 8), ((8,), 9), ((8,), 3), ((2, 2, 8), 4)):
        yield call(d(*shape), n_fft, center=False, return_complex=True)
    yield call(d(9), 4)


@family(refs.hann_window, refs.hamming_window, regimes=(), strided=False)
def _windows(d: Draw) -> Calls:
    for length, periodic in itertools.product((9, 400, 2, 1, 0, -1), (True, False)):
        yield call(length, periodic, dtype=d.dtype)
    if d.takes("alpha"):
        yield call(7, False, 0.3, 0.9, dtype=d.dtype)


@family(refs.bilinear, regimes=MULTIPLIED)
def _bilinear(d: Draw) -> Calls:
    for batch, i, j in (((2,), 3, 4), ((), 33, 2), ((2, 3), 1, 5), ((0,), 2, 2)):
        yield call(d(*batch, i), d.plain(*batch, j), d.plain(3, i, j), d.plain(3))
    yield call(d.plain(2, 3), d(2, 4), d(1, 3, 4))
    yield call(d(1, 3), d(2, 4), d(5, 3, 4))
    yield call(d(2, 1), d(2, 4), d(5, 3, 4))


@family(refs._weight_norm, regimes=regimes("negative offset large small constant zero nan"))
def _weight_norm(d: Draw) -> Calls:
    for dim, lengths in ((0, (3, 1, 1)), (1, (1, 4, 1)), (2, (1, 1, 5)), (-1, ()), (3, ())):
        yield call(d(3, 4, 5), d.plain(*lengths), dim)
    yield from (call(d(2, 300), d.plain(2, 1)), call(d(4), d.plain(4)))
