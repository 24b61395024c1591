"""The windows that PyTorch has at the top level, which are periodic by default."""

from refs.core import FLOATING, DType, Tensor, ref, require_dtype
from refs.creation.filling import or_default
from refs.signal.tapers import BLACKMAN, TRIANGLE, Taper, cosines, kaiser_of, sampled

__all__ = ["bartlett_window", "blackman_window", "hamming_window", "hann_window", "kaiser_window"]


def _window(op: str, taper: Taper, length: int, periodic: bool, dtype: DType | None) -> Tensor:
    require_dtype(op, dtype := or_default(dtype), FLOATING, "a result")
    return sampled(op, taper, length, not periodic, dtype)


@ref(factory=True)
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`alpha - beta * cos(2 pi k / n)` for each `k` from 0 up to `window_length`.

    `n` is `window_length` if the window is `periodic`, and one less if it is symmetric. A window of
    one element is `[1]`. Each element, however small, is within a few roundings of `alpha + beta`.

    >>> hamming_window(3, periodic=False)
    tensor([0.0800, 1.0000, 0.0800])
    """
    return _window("hamming_window", cosines(alpha, beta), window_length, periodic, dtype)


@ref(factory=True)
def hann_window(window_length: int, periodic: bool = True, *, dtype: DType | None = None) -> Tensor:
    """`(1 - cos(2 pi k / n)) / 2`: the `hamming_window` whose `alpha` and `beta` are 0.5.

    >>> hann_window(4)
    tensor([0.0000, 0.5000, 1.0000, 0.5000])
    """
    return _window("hann_window", cosines(0.5, 0.5), window_length, periodic, dtype)


@ref(factory=True)
def bartlett_window(
    window_length: int, periodic: bool = True, *, dtype: DType | None = None
) -> Tensor:
    """`signal.windows.bartlett`, with `sym = not periodic`.

    >>> bartlett_window(4)
    tensor([0.0000, 0.5000, 1.0000, 0.5000])
    """
    return _window("bartlett_window", TRIANGLE, window_length, periodic, dtype)


@ref(factory=True)
def blackman_window(
    window_length: int, periodic: bool = True, *, dtype: DType | None = None
) -> Tensor:
    """`signal.windows.blackman`, with `sym = not periodic`.

    >>> blackman_window(4)[1:]
    tensor([0.3400, 1.0000, 0.3400])
    """
    return _window("blackman_window", BLACKMAN, window_length, periodic, dtype)


@ref(factory=True)
def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, *, dtype: DType | None = None
) -> Tensor:
    """`signal.windows.kaiser`, with `sym = not periodic`. The sign of `beta` does not count.

    >>> kaiser_window(4, True, 1.0)
    tensor([0.7898, 0.9450, 1.0000, 0.9450])
    """
    return _window("kaiser_window", kaiser_of(beta), window_length, periodic, dtype)
