"""ATen's Fourier transforms, with the parameters of ATen's schema."""

import functools

import refs
from decomp.aten.declaration import Overloads, call_of
from refs.core import Shape, Tensor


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


TABLE: Overloads = {
    "_fft_c2c": _fft_c2c,
    "_fft_r2c": call_of(refs.fft.rfftn, _fft_r2c),
    "_fft_c2r": call_of(refs.fft.irfftn, _fft_c2r),
    "stft.default": call_of(refs.stft, functools.partial(refs.stft, center=False)),
}
