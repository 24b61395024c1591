"""The windows that PyTorch has at the top level, which are periodic by default."""

from refs.core import FLOATING, DType, Tensor, ref, require_dtype
from refs.creation.filling import or_default
from refs.signal.tapers import BLACKMAN, TRIANGLE, Taper, cosines, kaiser_of, sampled

__all__ = ["bartlett_window", "blackman_window", "hamming_window", "hann_window", "kaiser_window"]

_PLACES = """
The result is `(window_length,)`, with `k` counting from 0. `n` is `window_length` if the window is
`periodic`, and one less if it is symmetric. A window of one element is `[1]`. `dtype` is floating,
by default the default dtype.
"""


def _window(op: str, taper: Taper, length: int, periodic: bool, dtype: DType | None) -> Tensor:
    require_dtype(op, dtype := or_default(dtype), FLOATING, "a result")
    return sampled(op, taper, length, not periodic, dtype)


@ref(factory=True, notes=_PLACES)
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`alpha - beta * cos(2 pi k / n)`.

    The error of an element, however small that is, is within a few roundings of `alpha + beta`.

    >>> hamming_window(3, periodic=False)
    tensor([0.0800, 1.0000, 0.0800])
    """
    return _window("hamming_window", cosines(alpha, beta), window_length, periodic, dtype)


@ref(factory=True, notes=_PLACES)
def hann_window(window_length: int, periodic: bool = True, *, dtype: DType | None = None) -> Tensor:
    """`(1 - cos(2 pi k / n)) / 2`.

    >>> hann_window(4)
    tensor([0.0000, 0.5000, 1.0000, 0.5000])
    """
    return _window("hann_window", cosines(0.5, 0.5), window_length, periodic, dtype)


@ref(factory=True, notes=_PLACES)
def bartlett_window(
    window_length: int, periodic: bool = True, *, dtype: DType | None = None
) -> Tensor:
    """The triangle `1 - |2k / n - 1|`.

    >>> bartlett_window(4)
    tensor([0.0000, 0.5000, 1.0000, 0.5000])
    """
    return _window("bartlett_window", TRIANGLE, window_length, periodic, dtype)


@ref(factory=True, notes=_PLACES)
def blackman_window(
    window_length: int, periodic: bool = True, *, dtype: DType | None = None
) -> Tensor:
    """`0.42 - 0.5 cos(2 pi k / n) + 0.08 cos(4 pi k / n)`.

    >>> blackman_window(4)[1:]
    tensor([0.3400, 1.0000, 0.3400])
    """
    return _window("blackman_window", BLACKMAN, window_length, periodic, dtype)


@ref(factory=True, notes=_PLACES)
def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, *, dtype: DType | None = None
) -> Tensor:
    """`i0(beta * sqrt(1 - (2k / n - 1)^2)) / i0(beta)`, which a large `beta` does not overflow.

    >>> kaiser_window(4, True, 1.0)
    tensor([0.7898, 0.9450, 1.0000, 0.9450])
    """
    return _window("kaiser_window", kaiser_of(beta), window_length, periodic, dtype)
