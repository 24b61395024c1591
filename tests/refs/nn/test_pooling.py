"""Pooling against a loop over the windows."""

import itertools
import math

import numpy as np
import pytest

from refs.nn import functional as F
from tests.refs.nn.comparing import assert_gives, gradient, normal

# Spatial sizes, kernel size, stride, padding.
CASES = [
    ((7,), 2, 2, 0),
    ((5,), 2, 2, 1),
    ((23,), 10, 4, 3),
    ((6, 7), 3, 2, 1),
    ((4, 5, 6), 3, 3, 1),
]


def sliding(length, size, stride, padding, dilation, ceil_mode):
    steps = (length + 2 * padding - dilation * (size - 1) - 1) / stride
    starts = [i * stride - padding for i in range((math.ceil if ceil_mode else int)(steps) + 1)]
    return [range(start, start + size * dilation, dilation) for start in starts if start < length]


def adaptive(length, count):
    return [range(i * length // count, math.ceil((i + 1) * length / count)) for i in range(count)]


def pooled(x, windows, combine):
    """`combine(values, flat indices, ranges)` of each window of each channel."""
    results = []
    for channel in x.reshape(-1, *x.shape[2:]):
        for ranges in itertools.product(*windows):
            inside = [
                [i for i in r if 0 <= i < n] for r, n in zip(ranges, x.shape[2:], strict=True)
            ]
            flat = np.ravel_multi_index(np.ix_(*inside), channel.shape).ravel()
            results.append(combine(channel.ravel()[flat], flat, ranges))
    return np.reshape(results, (*x.shape[:2], *map(len, windows)))


def assert_maxima(x, windows, op, *args):
    assert_gives(pooled(x, windows, lambda v, *_: v.max()), op, x, *args)
    indices = pooled(x, windows, lambda v, flat, _: flat[v.argmax()])
    assert_gives(indices, lambda: op(x, *args, return_indices=True)[1])
    chosen = [
        np.bincount(i.ravel(), minlength=x[0, 0].size) for example in indices for i in example
    ]
    np.testing.assert_array_equal(gradient(lambda t: op(t, *args), x), np.reshape(chosen, x.shape))


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("dilation", [1, 2])
@pytest.mark.parametrize("case", CASES)
def test_max_pool_picks_the_first_of_equal_maxima(case, dilation, ceil_mode):
    x = normal(2, 2, *case[0]).round()
    windows = [sliding(n, *case[1:], dilation, ceil_mode) for n in case[0]]
    assert_maxima(x, windows, getattr(F, f"max_pool{x.ndim - 2}d"), *case[1:], dilation, ceil_mode)


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_avg_pool_counts_padding_only_if_asked(case, ceil_mode):
    x, op = normal(2, 2, *case[0]), getattr(F, f"avg_pool{len(case[0])}d")
    windows = [sliding(n, *case[1:], 1, ceil_mode) for n in case[0]]

    def with_padding(values, _, ranges):
        pairs = zip(ranges, case[0], strict=True)
        return values.sum() / math.prod(min(r.stop, n + case[3]) - r.start for r, n in pairs)

    assert_gives(pooled(x, windows, with_padding), op, x, *case[1:], ceil_mode)
    assert_gives(pooled(x, windows, lambda v, *_: v.mean()), op, x, *case[1:], ceil_mode, False)


@pytest.mark.parametrize(
    ("lengths", "counts"), [((7,), (3,)), ((3,), (5,)), ((6, 7), (2, 1)), ((4, 5, 6), (3, 5, 4))]
)
def test_adaptive_windows_cover_the_input(lengths, counts):
    x, windows = normal(2, 2, *lengths).round(), list(map(adaptive, lengths, counts))
    means = pooled(x, windows, lambda v, *_: v.mean())
    assert_gives(means, getattr(F, f"adaptive_avg_pool{len(counts)}d"), x, counts)
    assert_maxima(x, windows, getattr(F, f"adaptive_max_pool{len(counts)}d"), counts)


def test_an_output_size_of_none_keeps_the_inputs():
    x = normal(2, 3, 4)
    assert_gives(x.mean(2, keepdims=True), F.adaptive_avg_pool2d, x, (None, 1))


def test_max_pool_points_at_the_last_nan_and_never_at_padding():
    x = np.array([[-np.inf, -np.inf, np.nan, np.nan, 5, 1]])
    values, indices = F.max_pool1d(x, 3, 3, 1, return_indices=True)
    np.testing.assert_array_equal(values, [[-np.inf, np.nan]])
    assert indices.tolist() == [[0, 3]]


def test_integers_are_pooled_as_integers():
    x = np.array([[[-3, -4], [-1, -3]]])
    assert F.max_pool2d(x, 3, padding=1).tolist() == [[[-1]]]
    assert F.avg_pool2d(x, 2).tolist() == [[[-2]]]
    assert F.avg_pool2d(x, 2, divisor_override=2).tolist() == [[[-5]]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.max_pool2d(x, 2, padding=2), "half the kernel"),
        (lambda x: F.max_pool2d(x, 5), "does not fit"),
        (lambda x: F.max_pool3d(x, 1), "4-d input"),
        (lambda x: F.avg_pool2d(x, 2, divisor_override=0), "cannot be 0"),
        (lambda x: F.adaptive_avg_pool2d(x, (-1, 1)), "output_size"),
    ],
)
def test_bad_windows_are_refused(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(np.ones((1, 4, 4)))
