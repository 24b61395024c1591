"""The discrete Fourier transforms, `y[k] = sum(x[j] * exp(-2 pi i j k / n))`, and their inverses.

The spectrum of a real signal is Hermitian, `y[n - k] = conj(y[k])`, so along the last of the dims
only its first `n // 2 + 1` terms are stored.
"""

import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import prims
from prims.dtypes import INFO, get_default_dtype
from prims.errors import OutOfRangeError
from prims.ops.indexing import positions
from prims.ops.shapes import pad_along
from prims.symbolic import definitely, expect, sym_min
from refs.core import COMPLEX, INTEGRAL, Dims, Shape, Tensor, canonical_dims, cast, ref, sizes, wrap
from refs.core.namespaces import named
from refs.elementwise import where

__all__ = [
    "fft", "fft2", "fftn", "hfft", "hfft2", "hfftn", "ifft", "ifft2", "ifftn", "ihfft", "ihfft2",
    "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftn",
]  # fmt: skip


class Real(enum.Enum):
    """Which side of a transform is real, which makes the other side Hermitian."""

    NEITHER = enum.auto()
    INPUT = enum.auto()
    OUTPUT = enum.auto()


def _resized(x: Tensor, dim: int, length: int) -> Tensor:
    """`x` cut short, or padded with zeros, to `length` along `dim`."""
    x = x.narrow(dim, 0, sym_min(x.shape[dim], length))
    missing = length - x.shape[dim]
    return x if definitely(missing == 0) else pad_along(x, dim, 0, missing)  # type: ignore[arg-type]


def _folded(half: Tensor, dim: int, length: int) -> Tensor:
    """A one-sided signal whose transform has, as its real part, that of the Hermitian `half`."""
    half = _resized(half, dim, length // 2 + 1)
    place = wrap(positions(half.shape, dim))
    # Each term also stands for its mirror image. One that is its own image can only be real.
    paired = (place > 0) & (2 * place < length)
    real, imag = prims.real(half), prims.imag(half)
    return prims.complex(where(paired, 2 * real, real), where(paired, 2 * imag, 0))


def _divided(x: Tensor, divisor: float) -> Tensor:
    """`x / divisor`. A complex division would turn the part beside an infinite one into NaN."""
    if x.dtype in COMPLEX:
        return prims.complex(prims.real(x) / divisor, prims.imag(x) / divisor)
    return x / divisor


class _Transform(NamedTuple):
    """One of the six kinds of transform, along any dims."""

    real: Real
    inverse: bool

    def extents(self, op: str, x: Tensor, s: Dims | None, dim: Dims | None) -> tuple[Shape, Shape]:
        """The dims to transform, and the length of the signal along each."""
        given = None if s is None else sizes(op, s)
        if dim is None:
            dim = range(0 if given is None else x.ndim - len(given), x.ndim)
            if dim.start < 0:
                raise RuntimeError(f"{op}: s={given} has more sizes than shape {x.shape}.")
        dims = canonical_dims(op, dim, x.ndim)
        if dims and not x.ndim:
            raise OutOfRangeError(f"{op}: a 0-d tensor has no dim to transform.")
        if given is not None and len(given) != len(dims):
            raise RuntimeError(f"{op}: s={given} must have one size for each of the dims {dims}.")
        if not dims and self.real is not Real.NEITHER:
            raise RuntimeError(f"{op}: it must transform at least one dim.")
        lengths = [x.shape[d] for d in dims]
        if self.real is Real.OUTPUT:
            lengths[-1] = 2 * (lengths[-1] - 1)
        for i, n in enumerate(given or ()):
            lengths[i] = lengths[i] if definitely(n == -1) else n
        if not all(expect(n > 0) for n in lengths):
            raise RuntimeError(f"{op}: a signal needs at least one point, got lengths {lengths}.")
        return dims, tuple(lengths)

    def divisor(self, norm: str | None, points: int) -> Any:
        """What `norm` asks the result to be divided by."""
        if norm == "ortho":
            return points**0.5
        return points if (norm == "forward") != self.inverse else 1

    def apply(
        self, op: str, input: Tensor, s: Dims | None, dim: Dims | None, norm: str | None
    ) -> Tensor:
        """Transform one dim after another, with the Hermitian one next to the real side."""
        if self.real is Real.INPUT and input.dtype in COMPLEX:
            raise RuntimeError(f"{op}: expected a real input, got {input.dtype}. Use fftn.")
        dims, lengths = self.extents(op, input, s, dim)
        divisor = self.divisor(norm, math.prod(lengths))
        dtype = get_default_dtype() if input.dtype in INTEGRAL else input.dtype
        dtype = INFO[dtype].complex
        x = cast(input, prims.get_computation_dtype(dtype))
        steps = list(zip(dims, lengths, strict=True))
        for d, n in reversed(steps) if self.real is Real.INPUT else steps:
            halved = self.real if d == dims[-1] else Real.NEITHER
            x = _folded(x, d, n) if halved is Real.OUTPUT else x
            x = prims.fft(_resized(x, d, n), d, self.inverse)
            x = x.narrow(d, 0, n // 2 + 1) if halved is Real.INPUT else x
        if self.real is Real.OUTPUT:
            x, dtype = prims.real(x), INFO[dtype].real
        return cast(x if definitely(divisor == 1) else _divided(x, divisor), dtype)


def _family(name: str, summary: str, transform: _Transform) -> list[Callable[..., Tensor]]:
    """The refs of one transform along one dim, two, and any number."""

    def one(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
        if definitely(n == -1):
            raise RuntimeError(f"fft.{name}: a signal needs at least one point, got n=-1.")
        return transform.apply(f"fft.{name}", input, None if n is None else (n,), (dim,), norm)

    def two(
        input: Tensor, s: Dims | None = None, dim: Dims = (-2, -1), norm: str | None = None
    ) -> Tensor:
        return transform.apply(f"fft.{name}2", input, s, dim, norm)

    def many(
        input: Tensor, s: Dims | None = None, dim: Dims | None = None, norm: str | None = None
    ) -> Tensor:
        return transform.apply(f"fft.{name}n", input, s, dim, norm)

    found: list[Callable[..., Tensor]] = []
    modes = {"norm": (None, "backward", "forward", "ortho")}
    for body, suffix, along in ((one, "", "one dim"), (two, "2", "two dims"), (many, "n", "dims")):
        doc = f"""{summary}, along {along}.

        The signal is cut or padded with zeros to `{"s" if suffix else "n"}` points. `norm` names
        the direction that divides by their number, by default 'backward'; 'ortho' shares that out.
        """
        found.append(ref(out=True, modes=modes, saves={})(named(name + suffix, body, doc)))
    return found


fft, fft2, fftn = _family("fft", "The Fourier transform", _Transform(Real.NEITHER, False))
ifft, ifft2, ifftn = _family("ifft", "The inverse of `fft`", _Transform(Real.NEITHER, True))
rfft, rfft2, rfftn = _family(
    "rfft", "The first half of the transform of a real signal", _Transform(Real.INPUT, False)
)
irfft, irfft2, irfftn = _family("irfft", "The inverse of `rfft`", _Transform(Real.OUTPUT, True))
hfft, hfft2, hfftn = _family(
    "hfft",
    "The transform of a Hermitian signal from its first half",
    _Transform(Real.OUTPUT, False),
)
ihfft, ihfft2, ihfftn = _family("ihfft", "The inverse of `hfft`", _Transform(Real.INPUT, True))
