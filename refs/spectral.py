"""The short-time Fourier transform and its inverse."""

import prims
from prims import dtypes
from prims.symbolic import expect, sym_min
from refs.core import (
    COMPLEX,
    INEXACT,
    Result,
    Tensor,
    cast,
    ref,
    refuse_if,
    require_dtype,
    sizes,
    widened,
)
from refs.dtypes import promote_types
from refs.fft import fft, ifft, irfft, rfft
from refs.nn.functional import pad
from refs.shapes import view_as_real

__all__ = ["istft", "stft"]


def _margins(n_fft: int, window: Tensor) -> tuple[int, int]:
    """The zeros on each side of a window that lies in the middle of its frame."""
    spare = n_fft - window.shape[0]
    return spare // 2, spare - spare // 2


def _require_window(op: str, window: Tensor, width: int) -> None:
    if window.ndim != 1 or not expect(window.shape[0] == width):
        raise RuntimeError(f"{op}: expected a window of win_length={width}, got {window.shape}.")


def _frames(signal: Tensor, n_fft: int, hop: int, window: Tensor, aligned: bool | None) -> Tensor:
    """Each frame of `signal` times `window`, which lies in the middle of the frame."""
    margins = _margins(n_fft, window)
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
    imaginary parts lie along a last dim of 2. If the padded signal has `n` points, there are
    `(n - n_fft) // hop_length + 1` frames.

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
    _require_window("stft", window, width)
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


def _overlap_added(frames: Tensor, hop: int) -> Tensor:
    """The sum of the rows of `frames`, each starting `hop` later than the one before."""
    *_, count, n_fft = frames.shape
    return prims.fold(frames, frames.ndim - 2, n_fft + hop * (count - 1), hop)


@ref(method=True)
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal `([B,] L)` whose `stft`, with these arguments, is nearest to a complex `input`.

    Each frame is transformed back, multiplied by the window, and added in at its place. That sum
    is divided by the like sum of the window's squares, which may nowhere be below 1e-11 in size.
    `center` drops `n_fft // 2` points at both ends. `length` replaces the drop at the end: the
    signal is cut there, or padded with zeros. Before that, `T` frames cover
    `n_fft + hop_length * (T - 1)` points.

    The input is `onesided`, by default, if it has not `n_fft` frequencies. Only the first
    `n_fft // 2 + 1` are read, unless `return_complex`, which needs them all.

    >>> istft(tensor([[1, 5], [-1, -1]]).cfloat(), 2, 2, center=False)
    tensor([0., 1., 2., 3.])
    """
    hop = n_fft // 4 if hop_length is None else hop_length
    n_fft, hop, width = sizes("istft", [n_fft, hop, n_fft if win_length is None else win_length])
    require_dtype("istft", input.dtype, COMPLEX)
    if input.ndim not in (2, 3) or not all(expect(size > 0) for size in input.shape):
        raise RuntimeError(
            f"istft: expected ([B,] frequency, frame), not empty; got {input.shape}."
        )
    *_, bins, count = input.shape
    onesided = bool(bins != n_fft) if onesided is None else onesided
    if not expect(bins == (wanted := n_fft // 2 + 1 if onesided else n_fft)):
        raise RuntimeError(f"istft: with {onesided=}, expected {wanted} frequencies, got {bins}.")
    if not all(map(expect, (hop > 0, hop <= width, width <= n_fft))):
        raise RuntimeError(
            f"istft: expected 0 < hop_length <= win_length <= n_fft, got {hop}, {width}, {n_fft}."
        )
    real = dtypes.INFO[input.dtype].real
    window = input.new_ones(width, dtype=real) if window is None else window
    _require_window("istft", window, width)
    if onesided if return_complex else window.dtype in COMPLEX:
        raise RuntimeError(
            "istft: return_complex=True is needed for a complex window, and needs onesided=False."
        )
    dtype = promote_types(input.dtype if return_complex else real, window.dtype)
    transform, norm = ifft if return_complex else irfft, "ortho" if normalized else None
    window = pad(
        cast(window, promote_types(dtypes.computation(real), window.dtype)), _margins(n_fft, window)
    )
    signal = _overlap_added(transform(widened(input).mT, n_fft, norm=norm) * window, hop)
    envelope = _overlap_added(window.square().expand(count, n_fft), hop)
    start, whole = n_fft // 2 if center else 0, envelope.shape[0]
    (length,) = sizes("istft", [whole - 2 * start if length is None else length])
    if not expect(length > 0):
        raise RuntimeError(f"istft: the signal would have a length of {length}.")
    kept = sym_min(length, whole - start)
    signal, envelope = (x.narrow(-1, start, kept) for x in (signal, envelope))
    refuse_if(abs(envelope) < 1e-11, "istft: the windows leave a gap, where no signal is defined.")
    return cast(pad(signal / envelope, (0, length - kept)), dtype)
