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
    """`[0, 1, ..., -2, -1] / (n * d)`: the frequencies of `fft` for `n` points `d` apart."""
    return _frequencies("fft.fftfreq", n, d, dtype, onesided=False)


@ref(out=True, factory=True)
def rfftfreq(n: int, d: float = 1.0, *, dtype: DType | None = None) -> Tensor:
    """`[0, 1, ..., n // 2] / (n * d)`: the frequencies of `rfft` for `n` points `d` apart."""
    return _frequencies("fft.rfftfreq", n, d, dtype, onesided=True)


def _rolled(op: str, x: Tensor, dim: Dims | None, direction: int) -> Tensor:
    given = range(x.ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    dims = [canonical_dim(op, d, x.ndim) for d in given]
    if not x.ndim or not dims:
        raise OutOfRangeError(f"{op}: no dim to shift in shape {x.shape} with dim={dim}.")
    return x.roll([direction * (x.shape[d] // 2) for d in dims], dims)


@ref(rounding=NEVER)
def fftshift(input: Tensor, dim: Dims | None = None) -> Tensor:
    """A spectrum rolled along `dim`, or all dims, so that its frequencies ascend."""
    return _rolled("fft.fftshift", input, dim, 1)


@ref(rounding=NEVER)
def ifftshift(input: Tensor, dim: Dims | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _rolled("fft.ifftshift", input, dim, -1)
