"""The discrete Fourier transforms and their inverses, of complex, real and Hermitian signals."""

import enum
import math
import textwrap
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

_SEVERAL_DIMS = """
The dims are transformed one after another, and `s` holds the `n` of each, or -1 for its default. A
`dim` of None means the last `len(s)` dims, or all of them without `s`. Only the last of the dims is
ever one-sided: it is transformed first for a real input, and last for a real result. Along the
others, the transform is the complex one in the same direction.
"""

_SCALING = """
`norm` names the direction that is divided by the number of points: 'backward', the default, for the
inverse transforms, and 'forward' for the others. With 'ortho', both are divided by its square root.
Each transformed dim needs at least one point. The result has the precision of the input, or the
default one for integers and bools.
"""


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
    """`half` with each term doubled that stands for its mirror image too.

    The real part of its transform is then the transform of the whole Hermitian signal.
    """
    half = _resized(half, dim, length // 2 + 1)
    place = wrap(positions(half.shape, dim))
    # A term that is its own mirror image can only be real.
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


def _family(
    name: str, transform: _Transform, definition: str, *docs: str
) -> list[Callable[..., Tensor]]:
    """The refs of one transform along one dim, two and any number.

    All three share the `definition` along a dim, and each has its summary and example in `docs`.
    """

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

    modes = {"norm": (None, "backward", "forward", "ortho")}
    found: list[Callable[..., Tensor]] = []
    for body, suffix, doc in zip((one, two, many), ("", "2", "n"), docs, strict=True):
        notes = textwrap.dedent(definition) + (_SEVERAL_DIMS if suffix else "") + _SCALING
        declare = ref(out=True, modes=modes, saves={}, notes=notes)
        found.append(declare(named(name + suffix, body, doc)))
    return found


fft, fft2, fftn = _family(
    "fft",
    _Transform(Real.NEITHER, False),
    """
    Along a dim, the signal is cut or padded with zeros to `n` points, by default its size. The
    result has `n` complex terms, `y[k] = sum(x[j] * exp(-2 pi i j k / n))`.
    """,
    """The discrete Fourier transform, along one dim.

    >>> fft(tensor([0.0, 1.0]), 4)
    tensor([ 1.+0.j,  0.-1.j, -1.+0.j,  0.+1.j])
    """,
    """The discrete Fourier transform, along two dims.

    >>> fft2(tensor([[1.0, 2.0], [3.0, 5.0]])).real
    tensor([[11., -3.],
            [-5.,  1.]])
    """,
    """The discrete Fourier transform, along any number of dims.

    >>> fftn(ones(2, 2, 2)).real.flatten()
    tensor([8., 0., 0., 0., 0., 0., 0., 0.])
    """,
)
ifft, ifft2, ifftn = _family(
    "ifft",
    _Transform(Real.NEITHER, True),
    """
    Along a dim, the spectrum is cut or padded with zeros to `n` terms, by default its size. The
    result has `n` complex points, `x[j] = sum(y[k] * exp(2 pi i j k / n))`, before it is scaled.
    """,
    """The inverse discrete Fourier transform, along one dim.

    >>> ifft(tensor([0.0, 4.0]), 4)
    tensor([ 1.+0.j,  0.+1.j, -1.+0.j,  0.-1.j])
    """,
    """The inverse discrete Fourier transform, along two dims.

    >>> ifft2(tensor([[11.0, -3.0], [-5.0, 1.0]])).real
    tensor([[1., 2.],
            [3., 5.]])
    """,
    """The inverse discrete Fourier transform, along any number of dims.

    >>> ifftn(ones(2, 2, 2)).real.flatten()
    tensor([1., 0., 0., 0., 0., 0., 0., 0.])
    """,
)
rfft, rfft2, rfftn = _family(
    "rfft",
    _Transform(Real.INPUT, False),
    """
    The signal is cut or padded with zeros to `n` points, by default its size. Its spectrum,
    `y[k] = sum(x[j] * exp(-2 pi i j k / n))`, is Hermitian: `y[n - k] = conj(y[k])`. So along the
    last of the dims only the first `n // 2 + 1` terms are returned. A complex input is an error.
    """,
    """The one-sided Fourier transform of a real signal, along one dim.

    >>> rfft(tensor([1.0, 2.0, 3.0, 5.0]))
    tensor([11.+0.j, -2.+3.j, -3.+0.j])
    """,
    """The one-sided Fourier transform of a real signal, along two dims.

    >>> rfft2(ones(2, 4)).real
    tensor([[8., 0., 0.],
            [0., 0., 0.]])
    """,
    """The one-sided Fourier transform of a real signal, along any number of dims.

    >>> rfftn(ones(2, 3, 4), s=(5, 6)).shape
    (2, 5, 4)
    """,
)
irfft, irfft2, irfftn = _family(
    "irfft",
    _Transform(Real.OUTPUT, True),
    """
    This inverts `rfft`: `x[j] = sum(y[k] * exp(2 pi i j k / n))` for `n` real points, before it is
    scaled. Along the last of the dims the input holds `m` terms, and `n` is `2 * (m - 1)` by
    default, so an odd length must be given. They are cut or padded with zeros to `n // 2 + 1`, and
    the rest are `y[n - k] = conj(y[k])`. The imaginary parts of `y[0]` and, for an even `n`, of
    `y[n / 2]` are ignored.
    """,
    """The real signal that has a one-sided spectrum, along one dim.

    >>> irfft(tensor([11, -2 + 3j, -3]))
    tensor([1., 2., 3., 5.])
    """,
    """The real signal that has a one-sided spectrum, along two dims.

    >>> irfft2(ones(2, 3))
    tensor([[1., 0., 0., 0.],
            [0., 0., 0., 0.]])
    """,
    """The real signal that has a one-sided spectrum, along any number of dims.

    >>> irfftn(ones(2, 3, 4)).shape
    (2, 3, 6)
    """,
)
hfft, hfft2, hfftn = _family(
    "hfft",
    _Transform(Real.OUTPUT, False),
    """
    It is `y[k] = sum(x[j] * exp(-2 pi i j k / n))` for `n` real terms. Along the last of the dims
    the input holds the first `m` points, and `n` is `2 * (m - 1)` by default. They are cut or
    padded with zeros to `n // 2 + 1`, and the rest are `x[n - j] = conj(x[j])`. The imaginary parts
    of `x[0]` and, for an even `n`, of `x[n / 2]` are ignored.
    """,
    """The real Fourier transform of a Hermitian signal, along one dim.

    >>> hfft(tensor([1, 1j, 0]))
    tensor([ 1.,  3.,  1., -1.])
    """,
    """The real Fourier transform of a Hermitian signal, along two dims.

    >>> hfft2(ones(2, 3))
    tensor([[8., 0., 0., 0.],
            [0., 0., 0., 0.]])
    """,
    """The real Fourier transform of a Hermitian signal, along any number of dims.

    >>> hfftn(ones(2, 3, 4), s=(3, 7)).shape
    (2, 3, 7)
    """,
)
ihfft, ihfft2, ihfftn = _family(
    "ihfft",
    _Transform(Real.INPUT, True),
    """
    This inverts `hfft`. The spectrum is cut or padded with zeros to `n` terms, by default its size.
    The signal, `x[j] = sum(y[k] * exp(2 pi i j k / n))` before it is scaled, is Hermitian, so along
    the last of the dims only its first `n // 2 + 1` points are returned. A complex input is an
    error.
    """,
    """The one-sided inverse transform of a real spectrum, along one dim.

    >>> ihfft(tensor([1.0, 3.0, 1.0, -1.0])).imag
    tensor([0., 1., 0.])
    """,
    """The one-sided inverse transform of a real spectrum, along two dims.

    >>> ihfft2(ones(2, 4)).real
    tensor([[1., 0., 0.],
            [0., 0., 0.]])
    """,
    """The one-sided inverse transform of a real spectrum, along any number of dims.

    >>> ihfftn(ones(2, 3, 4)).shape
    (2, 3, 3)
    """,
)
