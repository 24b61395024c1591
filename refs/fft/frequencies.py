"""The frequency of each term of a spectrum, and moving zero frequency to the middle and back."""

from collections.abc import Sequence

import prims
from prims.errors import OutOfRangeError
from refs.core import INEXACT, NEVER, Dims, DType, Tensor, canonical_dim, cast, ref, require_dtype
from refs.creation import arange
from refs.creation.filling import or_default
from refs.elementwise import where

__all__ = ["fftfreq", "fftshift", "ifftshift", "rfftfreq"]


def _frequencies(op: str, n: int, d: float, dtype: DType | None, onesided: bool) -> Tensor:
    dtype = or_default(dtype)
    require_dtype(op, dtype, INEXACT, "a result")
    if n < 0:
        raise RuntimeError(f"{op}: the number of points cannot be negative, got {n}.")
    cycles = arange(n // 2 + 1 if onesided else n)
    cycles = cycles if onesided else where(2 * cycles < n, cycles, cycles - n)
    return cast(cast(cycles, prims.get_computation_dtype(dtype)) / (n * d), dtype)


@ref(out=True, factory=True)
def fftfreq(n: int, d: float = 1.0, *, dtype: DType | None = None) -> Tensor:
    """The frequency of each of the `n` terms of `fft`, for samples that are `d` apart.

    Term `k` has `k / (n * d)` if `k < n / 2`, and else `(k - n) / (n * d)`. `dtype` is floating or
    complex, by default the default dtype.

    >>> fftfreq(4)
    tensor([ 0.0000,  0.2500, -0.5000, -0.2500])
    """
    return _frequencies("fft.fftfreq", n, d, dtype, onesided=False)


@ref(out=True, factory=True)
def rfftfreq(n: int, d: float = 1.0, *, dtype: DType | None = None) -> Tensor:
    """The frequency of each of the `n // 2 + 1` terms of `rfft`, for samples that are `d` apart.

    Term `k` has `k / (n * d)`. `dtype` is floating or complex, by default the default dtype.

    >>> rfftfreq(4)
    tensor([0.0000, 0.2500, 0.5000])
    """
    return _frequencies("fft.rfftfreq", n, d, dtype, onesided=True)


def _rolled(op: str, x: Tensor, dim: Dims | None, direction: int) -> Tensor:
    given = range(x.ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    dims = [canonical_dim(op, d, x.ndim) for d in given]
    if not x.ndim or not dims:
        raise OutOfRangeError(f"{op}: no dim to shift in shape {x.shape} with dim={dim}.")
    return x.roll([direction * (x.shape[d] // 2) for d in dims], dims)


@ref(rounding=NEVER)
def fftshift(input: Tensor, dim: Dims | None = None) -> Tensor:
    """A spectrum rolled so that its frequencies ascend, with zero frequency in the middle.

    Along each `dim`, by default all, element `k` of `n` moves to `(k + n // 2) % n`.

    >>> fftshift(tensor([0, 1, 2, -2, -1]))
    tensor([-2, -1,  0,  1,  2])
    """
    return _rolled("fft.fftshift", input, dim, 1)


@ref(rounding=NEVER)
def ifftshift(input: Tensor, dim: Dims | None = None) -> Tensor:
    """The inverse of `fftshift`, from which it differs only along a dim of odd size.

    Along each `dim`, by default all, element `k` of `n` moves to `(k - n // 2) % n`.

    >>> ifftshift(tensor([-2, -1, 0, 1, 2]))
    tensor([ 0,  1,  2, -2, -1])
    """
    return _rolled("fft.ifftshift", input, dim, -1)
