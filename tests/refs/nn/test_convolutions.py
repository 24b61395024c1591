"""Convolution, unfold and fold against loops over the kernel, and against SciPy."""

import numpy as np
import pytest
from scipy import signal

import refs
from refs.nn import functional as F
from tests.refs.nn.comparing import assert_gives, gradient, normal

CONV = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}
TRANSPOSED = {1: F.conv_transpose1d, 2: F.conv_transpose2d, 3: F.conv_transpose3d}

# Input shape, weight shape, stride, padding, dilation, groups.
CASES = [
    ((2, 3, 9), (4, 3, 3), 1, 0, 1, 1),
    ((2, 4, 11), (6, 2, 3), 2, 3, 2, 2),
    ((2, 3, 6, 7), (5, 3, 1, 1), 1, 0, 1, 1),
    ((2, 3, 6, 7), (5, 3, 1, 1), 2, 0, 1, 1),
    ((1, 4, 6, 7), (4, 1, 3, 3), 1, 1, 1, 4),
    ((3, 4, 4, 3), (24, 2, 3, 2), (2, 1), (1, 0), (1, 2), 2),
    ((2, 2, 4, 5, 6), (3, 2, 2, 3, 2), (1, 2, 3), (0, 1, 2), (2, 1, 1), 1),
]


def correlation(x, w, stride, padding, dilation, groups):
    rank = x.ndim - 2
    stride, padding, dilation = (np.broadcast_to(v, rank) for v in (stride, padding, dilation))
    x = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
    places = (x.shape[2:] - dilation * (np.array(w.shape[2:]) - 1) - 1) // stride + 1
    y = np.zeros((len(x), len(w), *places), x.dtype)
    for f, c, *k in np.ndindex(w.shape):
        channel = f // (len(w) // groups) * w.shape[1] + c
        at = map(slice, k * dilation, k * dilation + (places - 1) * stride + 1, stride)
        y[:, f] += w[f, c, *k] * x[:, channel, *at]
    return y


@pytest.mark.parametrize("case", CASES)
def test_convolution_is_a_sum_over_the_kernel(case):
    x, w, bias, options = normal(*case[0]), normal(*case[1]), normal(case[1][0]), case[2:]
    expected = correlation(x, w, *options) + bias.reshape(-1, *[1] * (x.ndim - 2))
    assert_gives(expected, CONV[x.ndim - 2], x, w, bias, *options)
    assert_gives(expected[0], CONV[x.ndim - 2], x[0], w, bias, *options)


@pytest.mark.parametrize("case", CASES)
def test_transposed_convolution_is_the_adjoint_and_the_gradient(case):
    x, w, (stride, padding, dilation, groups) = normal(*case[0]), normal(*case[1]), case[2:]
    y = correlation(x, w, *case[2:])
    spans = np.multiply(dilation, np.array(w.shape[2:]) - 1) + 1
    extra = ((x.shape[2:] + 2 * np.array(padding) - spans) % stride).tolist()
    back = TRANSPOSED[x.ndim - 2](y, w, None, stride, padding, extra, groups, dilation).numpy()
    probe = normal(*x.shape, seed=1)
    assert np.vdot(back, probe) == pytest.approx(np.vdot(y, correlation(probe, w, *case[2:])))
    slope = gradient(lambda t: CONV[x.ndim - 2](t, w, None, *case[2:]) * y, x)
    np.testing.assert_allclose(slope, back, atol=1e-11)


def test_output_padding_may_reach_the_dilation():
    x, w = np.array([[1.0, 2.0]]), np.array([[[1.0, 10.0]]])
    assert_gives([[1, 2, 0, 10, 20, 0, 0]], F.conv_transpose1d, x, w, output_padding=2, dilation=3)


@pytest.mark.parametrize("mode", ["same", "valid"])
@pytest.mark.parametrize("kernel", [(3, 3), (2, 4)])
def test_named_paddings_are_scipys(mode, kernel):
    x, w = normal(6, 7), normal(*kernel)
    expected = signal.correlate2d(x, w, mode)
    assert_gives(expected[None], F.conv2d, x[None], w[None, None], padding=mode)


@pytest.mark.parametrize("dtype", [np.int64, np.complex128])
def test_convolution_takes_integers_and_complex_numbers(dtype):
    x, w = ((9 * normal(*s) + 9j * normal(*s, seed=1)) for s in [(1, 2, 5), (3, 2, 2)])
    x, w = (v if dtype is np.complex128 else v.real.astype(dtype) for v in (x, w))
    assert_gives(correlation(x, w, 1, 0, 1, 1), refs.convolution, x, w, None, 1, 0, 1, False, 0, 1)


def test_a_convolution_of_no_channels_is_its_bias():
    assert_gives([[[7, 7]]], F.conv1d, np.ones((1, 0, 3)), np.ones((1, 0, 2)), np.array([7.0]))


def test_half_precision_rounds_once_after_the_bias():
    x, bias = np.float16([[2048, 1]]), np.float16([-2048])
    assert F.conv1d(x, np.ones((1, 1, 2), np.float16), bias).tolist() == [[1]]
    assert F.linear(x, np.ones((1, 2), np.float16), bias).tolist() == [[1]]


def test_unfold_lists_each_window_as_a_column():
    x = np.arange(6.0).reshape(1, 2, 3)
    assert_gives([[0, 1], [1, 2], [3, 4], [4, 5]], F.unfold, x, 2)
    x, w = normal(2, 3, 6, 7), normal(4, 3, 2, 3)
    columns = F.unfold(x, (2, 3), dilation=2, padding=1, stride=(1, 2)).numpy()
    expected = correlation(x, w, (1, 2), 1, 2, 1).reshape(2, 4, -1)
    np.testing.assert_allclose(w.reshape(4, -1) @ columns, expected)


def test_fold_adds_where_windows_overlap():
    assert_gives([[[1, 2, 1], [2, 4, 2], [1, 2, 1]]], F.fold, np.ones((4, 4)), 3, 2)
    assert_gives([[[0, 2], [4, 6]]], F.fold, np.arange(8.0).reshape(4, 2)[:, :1], 2, 2)


X, W = np.ones((1, 4, 5, 5)), np.ones((6, 4, 3, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.conv2d(X[:, :3], W), "takes 4 channels"),
        (lambda: F.conv2d(X, W, groups=4), "4 groups"),
        (lambda: F.conv2d(X, W, dilation=3), "does not fit"),
        (lambda: F.conv2d(X, W, stride=0), "stride must be at least 1"),
        (lambda: F.conv2d(X, W, stride=(1, 1, 1)), "one int, or 2"),
        (lambda: F.conv2d(X, W, stride=2, padding="same"), "stride of 1"),
        (lambda: F.conv2d(X, W, padding="full"), "'same', 'valid'"),
        (lambda: F.conv2d(X, W, np.ones(1)), "bias must have shape"),
        (lambda: F.conv2d(X, W.astype(np.float32)), "float32"),
        (lambda: F.conv1d(X, W), "2-d input"),
        (lambda: F.conv_transpose2d(X, W[:4], output_padding=1), "output_padding"),
        (lambda: F.conv_transpose2d(X, W[:4], padding=4), "leaves a size"),
        (lambda: F.fold(np.ones((4, 5)), 3, 2), "4 columns"),
    ],
)
def test_bad_geometry_is_refused(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
