"""The short-time Fourier transform and the windows, against sums written out and against SciPy."""

import numpy as np
import pytest
import scipy.signal
import sympy

import decomp
import refs
from tests.refs.reductions.agreement import assert_gives, gradient, normal


def summed(x, n_fft, hop, window):
    """The definition, for a signal that is already padded and a window of `n_fft`."""
    phases = np.exp(-2j * np.pi * np.outer(range(n_fft), range(n_fft)) / n_fft)
    starts = range(0, x.shape[-1] - n_fft + 1, hop)
    return np.stack([(x[..., t : t + n_fft] * window) @ phases for t in starts], -1)


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("length", [0, 1, 2, 9, 400])
@pytest.mark.parametrize("name", ["hann", "hamming"])
def test_windows_agree_with_scipy(name, length, periodic):
    window = getattr(refs, f"{name}_window")
    wanted = getattr(scipy.signal.windows, name)(length, sym=not periodic)
    assert_gives(lambda: window(length, periodic, dtype=refs.float64), wanted, atol=1e-15)
    assert_gives(lambda: window(length, periodic, dtype=refs.half), np.half(wanted), 1e-3, 1e-7)


def test_a_centred_transform_reflects_the_signal_and_centres_the_window():
    x, window = normal(2, 21), normal(5)
    wanted = summed(np.pad(x, [(0, 0), (4, 4)], "reflect"), 8, 2, np.pad(window, (1, 2)))[:, :5]
    assert_gives(lambda: refs.stft(x, 8, None, 5, window, return_complex=True), wanted, atol=1e-13)
    parts = np.stack([wanted.real, wanted.imag], -1) / np.sqrt(8)
    options = {"normalized": True, "return_complex": False}
    assert_gives(lambda: refs.tensor(x).stft(8, 2, 5, window, **options), parts, atol=1e-13)


def test_aligned_to_the_window_every_whole_window_has_a_frame():
    x = normal(9, dtype=complex)
    wanted = summed(np.pad(x, (1, 2)), 8, 1, np.pad(np.ones(5), (1, 2)))
    assert wanted.shape == (8, 5)
    options = {"center": False, "align_to_window": True}
    assert_gives(lambda: refs.stft(x, 8, 1, 5, **options), wanted, atol=1e-13)


def test_the_gradient_of_the_power_follows_from_parsevals_theorem():
    def power(x):
        return refs.stft(x, 4, 2, center=False, onesided=False, return_complex=False) ** 2

    x = normal(8)
    np.testing.assert_allclose(gradient(power, x), 8 * x * [1, 1, 2, 2, 2, 2, 1, 1])


def test_a_spectrogram_is_mapped_and_lowered_for_any_length():
    def spectrogram(x):
        return refs.stft(x, 4, 3, window=refs.hann_window(4, dtype=x.dtype), return_complex=True)

    spec = decomp.TensorSpec((2, sympy.Symbol("n")), refs.float64)
    lowered = decomp.lower(decomp.trace(refs.vmap(spectrogram), spec))
    for x in (normal(2, 3), normal(2, 17)):
        wanted = summed(np.pad(x, [(0, 0), (2, 2)], "reflect"), 4, 3, [0, 0.5, 1, 0.5])[:, :3]
        np.testing.assert_allclose(lowered(x), wanted, atol=1e-13)


def test_a_window_may_have_a_symbolic_length():
    graph = decomp.trace(
        lambda x: refs.hamming_window(x.shape[0], False), decomp.TensorSpec((sympy.Symbol("n"),))
    )
    np.testing.assert_allclose(decomp.lower(graph)(np.ones(6, np.float32)), np.hamming(6), 1e-6)


PARAMETERS = {"general_cosine": {"a": [0.3, 0.2, 0.4]}, "general_hamming": {"alpha": 0.7}}
PARAMETERS |= {"gaussian": {"std": 2.5}, "kaiser": {"beta": 7}, "exponential": {"tau": 3}}


@pytest.mark.parametrize("name", refs.signal.windows.__all__)
def test_a_window_of_signal_is_scipys(name):
    ours, theirs = (getattr(x.signal.windows, name) for x in (refs, scipy))
    for length, sym in ((0, True), (1, False), (2, True), (9, True), (12, False)):
        options = PARAMETERS.get(name, {}) | {"sym": sym}
        got = ours(length, **options, dtype=refs.float64)
        np.testing.assert_allclose(got, theirs(length, **options), 1e-14, 1e-15, strict=True)


@pytest.mark.parametrize(("name", "rest"), [("bartlett", ()), ("blackman", ()), ("kaiser", (600,))])
def test_a_window_at_the_top_level_is_periodic(name, rest):
    wanted = getattr(scipy.signal.windows, name)(50, *rest, sym=False)
    np.testing.assert_allclose(getattr(refs, f"{name}_window")(50, True, *rest), wanted, 1e-5, 1e-9)


def test_the_small_values_of_hann_keep_their_digits():
    wanted = np.sin(np.pi * np.arange(4096) / 4096) ** 2
    np.testing.assert_allclose(refs.hann_window(4096), wanted, 1e-6)


@pytest.mark.parametrize("is_complex", [False, True])
def test_istft_undoes_the_transform_and_pads_to_a_length(is_complex):
    x, window = normal(2, 22) * (1 + 2j if is_complex else 1), np.hamming(5)
    spectrum = summed(np.pad(x, [(0, 0), (4, 4)]), 8, 2, np.pad(window, (1, 2)))
    spectrum = spectrum if is_complex else spectrum[:, :5]
    options = {"window": window, "return_complex": is_complex}
    np.testing.assert_allclose(refs.istft(spectrum, 8, 2, 5, **options), x, 0, 1e-13)
    full = summed(x[0, :12], 8, 4, np.ones(8))
    padded = refs.istft(full, 8, 4, center=False, length=15, return_complex=is_complex)
    np.testing.assert_allclose(padded, np.pad(x[0, :12], (0, 3)), 0, 1e-13)


def test_istft_refuses_windows_that_leave_a_gap():
    with pytest.raises(RuntimeError, match="leave a gap"):
        refs.istft(np.ones((3, 4), np.complex64), 4, 4, window=refs.hann_window(4))
