"""The Fourier transforms against SciPy's."""

import numpy as np
import pytest
import scipy.fft

import refs
from tests.refs.reductions.agreement import assert_gives, normal

KINDS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


@pytest.mark.parametrize("norm", [None, "forward", "ortho"])
@pytest.mark.parametrize(
    ("suffix", "arguments"),
    [
        ("", ()),
        ("", (7, 0)),
        ("", (4, 1)),
        ("2", ()),
        ("2", ((3, 8), (2, 0))),
        ("n", ()),
        ("n", ((6, 3),)),
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_transforms_agree_with_scipy(kind, suffix, arguments, norm):
    x = normal(3, 4, 5, dtype=float if kind in ("rfft", "ihfft") else complex)
    ours, theirs = (getattr(library, kind + suffix) for library in (refs.fft, scipy.fft))
    assert_gives(
        lambda: ours(x, *arguments, norm=norm), theirs(x, *arguments, norm=norm), atol=1e-13
    )


def test_irfft_ignores_imaginary_parts_that_a_real_signal_cannot_have():
    spectrum = np.array([complex(4, np.inf), 0, complex(0, np.nan)])
    assert_gives(lambda: refs.fft.irfft(spectrum), np.ones(4))


@pytest.mark.parametrize(
    ("given", "result"),
    [(refs.int32, refs.complex64), (refs.float16, refs.complex32), (refs.bfloat16, refs.complex64)],
)
def test_integers_and_halves_are_transformed(given, result):
    spectrum = refs.fft.fft(refs.ones(4, dtype=given))
    assert (spectrum.dtype, spectrum.to(refs.complex64).tolist()) == (result, [4, 0, 0, 0])


@pytest.mark.parametrize("n", [4, 5])
@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies(name, n):
    expected = getattr(np.fft, name)(n, 0.3)
    assert_gives(lambda: getattr(refs.fft, name)(n, 0.3, dtype=refs.float64), expected)


@pytest.mark.parametrize("dim", [None, -1, (0, 1)])
@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
def test_shifts(name, dim):
    x = normal(3, 4, 5)
    assert_gives(lambda: getattr(refs.fft, name)(x, dim), getattr(np.fft, name)(x, dim))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: refs.fft.fft(x, 0), "at least one point"),
        (lambda x: refs.fft.fft(x, norm="unit"), "norm must be"),
        (lambda x: refs.fft.rfft(x + 1j), "real input"),
        (lambda x: refs.fft.fftn(x, (2, 2), (0,)), "one size for each"),
        (lambda x: refs.fft.fftn(x, (2, 2, 2)), "more sizes"),
        (lambda x: refs.fft.irfftn(x, dim=()), "at least one dim"),
    ],
)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(normal(2, 3))
