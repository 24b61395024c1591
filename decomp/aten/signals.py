"""ATen's Fourier transforms and windows, with the parameters of ATen's schema."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import refs
from refs import Tensor
from refs.core import DType, Shape
from refs.nn.functional import pad


def _scaling(normalization: int, forward: bool) -> str:
    """The `norm` that divides by 1, by the root of the length, or by the length."""
    modes = {0: "backward", 1: "ortho", 2: "forward"}
    return modes[normalization if forward else 2 - normalization]


def _fft_c2c(self: Tensor, dim: Shape, normalization: int, forward: bool) -> Tensor:
    transform = refs.fft.fftn if forward else refs.fft.ifftn
    return transform(self, None, dim, _scaling(normalization, forward)) if dim else self.clone()


def _fft_r2c(self: Tensor, dim: Shape, normalization: int, onesided: bool) -> Tensor:
    transform = refs.fft.rfftn if onesided else refs.fft.fftn
    return transform(self, None, dim, _scaling(normalization, True))


def _fft_c2r(self: Tensor, dim: Shape, normalization: int, last_dim_size: int) -> Tensor:
    lengths = [*(self.shape[d] for d in dim[:-1]), last_dim_size]
    return refs.fft.irfftn(self, lengths, dim, _scaling(normalization, False))


def _stft(
    self: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The transform of each frame of `self` times `window`, as `(..., frequency, frame)`."""
    window = self.new_ones(win_length or n_fft) if window is None else window
    spare = n_fft - window.shape[0]
    if align_to_window:
        self = pad(self, (spare // 2, spare // 2))
    frames = self.unfold(-1, n_fft, hop_length or n_fft // 4)
    frames = frames * pad(window, (spare // 2, spare - spare // 2))
    is_real = not frames.is_complex()
    transform = refs.fft.rfft if (is_real if onesided is None else onesided) else refs.fft.fft
    spectrum = transform(frames, norm="ortho" if normalized else None).mT
    as_complex = not is_real if return_complex is None else return_complex
    return spectrum if as_complex else refs.view_as_real(spectrum)


def _hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    dtype: DType | None = None,
) -> Tensor:
    if window_length <= 1:
        return refs.ones(window_length, dtype=dtype)
    places = refs.arange(
        window_length, dtype=refs.float64 if dtype == refs.float64 else refs.float32
    )
    angles = places * (2 * math.pi / (window_length - (not periodic)))
    return (alpha - beta * angles.cos()).to(dtype or refs.get_default_dtype())


TABLE: dict[str, Callable[..., Any]] = {
    "_fft_c2c": _fft_c2c,
    "_fft_r2c": _fft_r2c,
    "_fft_c2r": _fft_c2r,
    "stft.default": _stft,
    "hamming_window": _hamming_window,
    "hann_window": lambda window_length, periodic=True, dtype=None: _hamming_window(
        window_length, periodic, 0.5, 0.5, dtype
    ),
}
