"""Entries of Fourier transforms and their windows."""

import functools
from dataclasses import replace

import numpy as np

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.expected import Expected
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.regimes import regimes
from prims import dtypes
from refs import fft
from refs.signal import windows

FOURIER = regimes("offset constant zero")


@family(fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft, regimes=FOURIER)
def _fft(d: Draw) -> Calls:
    shape, dim = d.along(2, 1, 3, least=1, lanes=1)
    n = shape[dim]
    yield call(d(*shape), dim=dim, **d.options("norm", n=(1, 2, n + 3, max(n - 1, 1))))
    yield from (call(d(*shape)) for shape in ((2, 8), (0,), ()))
    yield call(d(3, 6), 0)


@family(fft.fft2, fft.ifft2, fft.rfft2, fft.irfft2, fft.hfft2, fft.ihfft2, regimes=FOURIER)
@family(fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn, fft.hfftn, fft.ihfftn, regimes=FOURIER)
def _fftn(d: Draw) -> Calls:
    shape = d.shape(2, 3, least=2)
    # Eager corrupts its heap on some calls that leave the last dim of a real tensor alone.
    options = d.options("norm", dim=((-2, -1), (len(shape) - 1, len(shape) - 2)))
    a, b = (shape[dim] for dim in options.get("dim", (-2, -1)))
    yield call(d(*shape), **options, **d.options(s=((a + 2, b - 1), (-1, b + 1), (1, 2))))
    yield from (call(d(2, 0)), call(d(3, 4), dim=(0, 0)), call(d(5)), call(d(1, 2)))
    yield call(d(3, 4, 5), (5, 3), (2, 0))


@family(fft.fftshift, fft.ifftshift)
def _fftshift(d: Draw) -> Calls:
    yield call(d(*d.shape(2, 3, 4)), **d.options(dim=(0, -1, (1, 0))))
    yield call(d(5))


@family(refs.stft, regimes=FOURIER)
def _stft(d: Draw) -> Calls:
    n = d.count("n_fft", 4, 4099, usual=8)
    x = d(*d.batch(d.pick("rank", 1, 0), 1, 4099), max(d.size("length", usual=21), n + 3))
    options = d.options("center", "normalized", hop_length=(3 * n // 4, n + 1), onesided=[False])
    options |= d.options(win_length=[n - 2], return_complex=[False])
    options |= d.optional(window=d.plain(options.get("win_length", n)))
    if "center" in options:
        options |= d.options(align_to_window=[True])
    else:
        options |= d.options(pad_mode=("constant", "circular", "replicate"))
    yield call(x, n, **{"return_complex": True} | options)
    for shape, n_fft in (((8,), 8), ((8,), 9), ((8,), 3), ((2, 2, 8), 4)):
        yield call(d(*shape), n_fft, center=False, return_complex=True)
    yield from (call(d(9), 4), call(d(9), 4, pad_mode="mirror", return_complex=True))


@family(refs.istft, regimes=FOURIER)
def _istft(d: Draw) -> Calls:
    """The input is complex whatever the dtype, which is that of the window."""
    n, frames = d.count("n_fft", 4, 4099, usual=8), d.size("frames", 2, 4099)
    options = d.options("center", "normalized", hop_length=[n // 2], length=(n + 1, 2))
    options |= d.pick("sides", {}, {"onesided": False}, {"onesided": False, "return_complex": True})
    options |= (
        d.options(win_length=[n - 2]) if "center" not in options and "length" not in options else {}
    )
    options |= d.optional(window=d.between(0.5, 2, options.get("win_length", n)))
    bins, kind = n if "onesided" in options else n // 2 + 1, dtypes.INFO[d.dtype].complex
    shape = (*d.batch(d.pick("rank", 1, 0), 1, 4099), bins, frames)
    x = d(*shape)
    yield call((x + 1j * d(*shape)).astype(kind) if d.dtype in dtypes.FLOATING else x, n, **options)
    yield from (call(x, n + 4), call(x, n, n + 1), call(x, n, window=d.of([0] * n)))


def _beside_its_peak(expected: Expected, **_: object) -> Expected:
    """The textbook's terms cancel towards the ends, and leave as much error as at the peak."""
    return replace(expected, scale=expected.scale + 2 * np.abs(expected.high).max(initial=1))


_cancelling = functools.partial(family, regimes=(), adjusted=_beside_its_peak)


@family(windows.exponential, windows.gaussian, windows.kaiser, regimes=())
@_cancelling(windows.bartlett, windows.cosine, windows.general_cosine, windows.nuttall)
@_cancelling(windows.blackman, windows.general_hamming, windows.hamming, windows.hann)
def _signal_windows(d: Draw) -> Calls:
    options = d.options("sym", a=([0.5, 0.25, 0.125], [1.0]), alpha=[0.3], beta=(0.0, 5.5))
    options |= d.options(tau=[40.0], std=[25.0]) | d.options(
        center=[2.5] * ("sym" in options) or [None]
    )
    yield call(d.size("length", usual=9), **options, dtype=d.dtype)
    yield from (call(2, **options), call(-1, **options), call(5, **options, dtype=d.wider))


@family(refs.kaiser_window, regimes=())
@_cancelling(refs.bartlett_window, refs.blackman_window, refs.hamming_window, refs.hann_window)
def _windows(d: Draw) -> Calls:
    more = [(False, 0.3, 0.9), (True, 0.75)] * d.takes("alpha") or [(False, 5.5)] * d.takes("beta")
    rest = d.pick("rest", (), (False,), *more)
    yield call(d.size("length", usual=9), *rest, dtype=d.dtype)
    yield from (call(2), call(-1), call(5, dtype=d.wider))


@family(fft.fftfreq, fft.rfftfreq, regimes=())
def _frequencies(d: Draw) -> Calls:
    yield call(d.size("n", least=1), **d.options(d=[0.25]), dtype=d.dtype)
    yield call(5, dtype=d.wider)
