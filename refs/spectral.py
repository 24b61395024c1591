"""The short-time Fourier transform, and the windows that it is used with."""

import math

from prims import dtypes
from prims.symbolic import expect
from refs.core import (
    COMPLEX,
    FLOATING,
    INEXACT,
    DType,
    Result,
    Tensor,
    cast,
    ref,
    require_dtype,
    sizes,
)
from refs.creation import arange, ones
from refs.creation.filling import or_default
from refs.dtypes import promote_types
from refs.fft import fft, rfft
from refs.nn.functional import pad
from refs.shapes import view_as_real

__all__ = ["hamming_window", "hann_window", "stft"]


def _raised_cosine(
    op: str, length: int, periodic: bool, alpha: float, beta: float, dtype: DType | None
) -> Tensor:
    (length,), dtype = sizes(op, [length]), or_default(dtype)
    require_dtype(op, dtype, FLOATING, "a result")
    if not expect(length >= 0):
        raise RuntimeError(f"{op}: window_length cannot be negative, got {length}.")
    if length <= 1:
        return ones(length, dtype=dtype)
    places = arange(length, dtype=dtypes.computation(dtype))
    angles = places * (2 * math.pi / (length if periodic else length - 1))
    return (alpha - beta * angles.cos()).to(dtype)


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
    return _raised_cosine("hamming_window", window_length, periodic, alpha, beta, dtype)


@ref(factory=True)
def hann_window(window_length: int, periodic: bool = True, *, dtype: DType | None = None) -> Tensor:
    """`(1 - cos(2 pi k / n)) / 2`: the `hamming_window` whose `alpha` and `beta` are 0.5.

    >>> hann_window(4)
    tensor([0.0000, 0.5000, 1.0000, 0.5000])
    """
    return _raised_cosine("hann_window", window_length, periodic, 0.5, 0.5, dtype)


def _frames(signal: Tensor, n_fft: int, hop: int, window: Tensor, aligned: bool | None) -> Tensor:
    """Each frame of `signal` times `window`, which lies in the middle of the frame."""
    spare = n_fft - window.shape[0]
    margins = spare // 2, spare - spare // 2
    signal = pad(signal, margins) if aligned else signal
    return signal.unfold(-1, n_fft, hop) * pad(window, margins)


@ref(result=Result.STRIDED, method=True)
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The Fourier transform of each frame of `([B,] L)`, as `([B,] frequency, frame)`.

    Frame `t` is the `n_fft` points from `t * hop_length` (by default `n_fft // 4`), times `window`.
    That has `win_length` points (by default `n_fft` ones), with zeros on both sides up to `n_fft`,
    the odd one after. `center` first pads `n_fft // 2` points on both sides in `pad_mode`. Without
    it, `align_to_window` pads zeros so that the window, not the frame, starts at `t * hop_length`.

    `normalized` divides by `sqrt(n_fft)`. `onesided`, the default for real frames, keeps the first
    `n_fft // 2 + 1` frequencies. Real frames need `return_complex`; if it is False, the real and
    imaginary parts lie along a last dim of 2.

    >>> stft(arange(4.0), 2, 2, center=False, return_complex=True).real
    tensor([[ 1.,  5.],
            [-1., -1.]])
    """
    hop = n_fft // 4 if hop_length is None else hop_length
    n_fft, hop, width = sizes("stft", [n_fft, hop, n_fft if win_length is None else win_length])
    require_dtype("stft", input.dtype, INEXACT)
    if input.ndim not in (1, 2):
        raise RuntimeError(f"stft: expected a signal of ([B,] L), got shape {input.shape}.")
    if center and align_to_window is not None:
        raise RuntimeError("stft: align_to_window is only for center=False. Leave one out.")
    if center:
        input = pad(input[None], (n_fft // 2, n_fft // 2), pad_mode)[0]
    if not all(map(expect, (hop > 0, width > 0, width <= n_fft, n_fft <= input.shape[-1]))):
        raise RuntimeError(
            f"stft: expected hop_length > 0 and 0 < win_length <= n_fft <= {input.shape[-1]}, the "
            f"signal's length; got hop_length={hop}, win_length={width} and n_fft={n_fft}."
        )
    window = input.new_ones(width) if window is None else window
    if window.ndim != 1 or not expect(window.shape[0] == width):
        raise RuntimeError(f"stft: expected a window of win_length={width}, got {window.shape}.")
    dtype = promote_types(input.dtype, window.dtype)
    is_real = dtype not in COMPLEX
    if is_real and return_complex is None:
        raise RuntimeError("stft: a real signal needs return_complex. Pass return_complex=True.")
    if onesided and not is_real:
        raise RuntimeError("stft: a complex signal or window has no one-sided transform.")
    signal = cast(input, dtypes.computation(dtype))
    transform = rfft if is_real and onesided is not False else fft
    frames = _frames(signal, n_fft, hop, window, align_to_window)
    spectrum = transform(frames, norm="ortho" if normalized else None)
    spectrum = cast(spectrum, dtypes.INFO[dtype].complex).mT
    return view_as_real(spectrum) if return_complex is False else spectrum
