"""Interpolation, grid sampling, padding and shuffles against SciPy, NumPy and worked values."""

import numpy as np
import pytest
from scipy import ndimage

from refs.nn import functional as F
from tests.refs.nn.comparing import assert_gives, gradient, normal


def keys(d, a):
    d = abs(d)
    far = np.where(d < 2, a * (d**3 - 5 * d**2 + 8 * d - 4), 0)
    return np.where(d <= 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, far)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("mode", "lengths", "size"),
    [("linear", (5,), (12,)), ("bilinear", (4, 9), (7, 4)), ("trilinear", (2, 3, 4), (5, 3, 3))],
)
def test_linear_modes_are_scipys_zoom(mode, lengths, size, align_corners):
    x, zoom = normal(2, 2, *lengths), (1, 1, *np.divide(size, lengths))
    expected = ndimage.zoom(x, zoom, order=1, mode="nearest", grid_mode=not align_corners)
    assert_gives(expected, F.interpolate, x, size, mode=mode, align_corners=align_corners)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"size": 3}, [0, 1, 3]),
        ({"size": 3, "mode": "nearest-exact"}, [0, 2, 4]),
        ({"size": 2, "mode": "area"}, [1, 3]),
        ({"scale_factor": 2}, [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]),
        ({"scale_factor": 0.5, "mode": "linear"}, [0.5, 2.5]),
        ({"scale_factor": 0.5, "mode": "linear", "recompute_scale_factor": True}, [0.75, 3.25]),
        ({"size": 1, "mode": "linear", "align_corners": True}, [0]),
    ],
)
def test_each_mode_places_its_samples(options, expected):
    assert_gives([[expected]], F.interpolate, np.arange(5.0)[None, None], **options)


def test_bicubic_weighs_four_samples_and_repeats_the_border():
    x, centres = normal(6), (np.arange(10) + 0.5) * 0.6 - 0.5
    expected = keys(centres[:, None] - np.arange(-2, 8), -0.75) @ np.pad(x, 2, "edge")
    assert_gives([[[expected]]], F.interpolate, x[None, None, None], (1, 10), mode="bicubic")


@pytest.mark.parametrize("count", [3, 17])
@pytest.mark.parametrize(
    ("mode", "weigh"),
    [
        ("bilinear", lambda d: (1 - abs(d)).clip(0)),
        ("bicubic", lambda d: keys(d, -0.5)),
        ("lanczos", lambda d: np.sinc(d) * np.sinc(d / 3) * (abs(d) < 3)),
    ],
)
def test_antialiasing_stretches_the_filter(mode, weigh, count):
    x, step = normal(1, 1, 11, 1), 11 / count
    distances = (np.arange(count)[:, None] + 0.5) * step - 0.5 - np.arange(11)
    weights = weigh(distances / max(step, 1))
    expected = weights / weights.sum(1, keepdims=True) @ x
    assert_gives(expected, F.interpolate, x, (count, 1), mode=mode, antialias=True)


def test_samples_far_from_the_origin_are_placed_exactly():
    x = np.float32(np.arange(100_000) % 2)
    expected = np.interp((np.arange(300_000) + 0.5) / 3 - 0.5, np.arange(100_000), x)
    result = F.interpolate(x[None, None], scale_factor=3, mode="linear")
    np.testing.assert_allclose(result[0, 0], expected, atol=1e-7)


def test_a_dimension_that_keeps_its_size_is_left_alone():
    x = np.array([[[1, np.inf, 2]]])
    assert_gives(x, F.interpolate, x, 3, mode="linear")


def test_nearest_rounds_alike_in_every_dtype_and_rank():
    # Single precision puts the middle of 82 outputs just before the second of two samples.
    expected = np.arange(82) > 41
    assert_gives([[expected]], F.interpolate, np.array([[[0.0, 1]]]), 82)
    assert_gives([[[expected]]], F.interpolate, np.float32([[[[0, 1]]]]), (1, 82))


def test_bytes_are_rounded_and_saturate():
    x = np.uint8([[[[0, 255]]]])
    assert F.interpolate(x, (1, 4), mode="bilinear").tolist() == [[[[0, 64, 191, 255]]]]
    assert F.interpolate(x, (1, 4), mode="bicubic").tolist() == [[[[0, 58, 197, 255]]]]


@pytest.mark.parametrize("lengths", [(4, 5), (3, 4, 5)])
@pytest.mark.parametrize(("mode", "order"), [("nearest", 0), ("bilinear", 1)])
@pytest.mark.parametrize(
    ("padding_mode", "align_corners", "extension"),
    [
        ("zeros", False, "grid-constant"),
        ("border", True, "nearest"),
        ("reflection", False, "reflect"),
        ("reflection", True, "mirror"),
    ],
)
def test_grid_sample_is_scipys_map_coordinates(
    lengths, mode, order, padding_mode, align_corners, extension
):
    x, grid = normal(2, *lengths), 1.5 * normal(*[3] * len(lengths), len(lengths))
    pixels = ((grid[..., ::-1] + 1) * np.subtract(lengths, align_corners) - (not align_corners)) / 2
    expected = [ndimage.map_coordinates(c, pixels.T, order=order, mode=extension).T for c in x]
    assert_gives([expected], F.grid_sample, x[None], grid[None], mode, padding_mode, align_corners)


def test_bicubic_grid_sample_weighs_sixteen_pixels():
    x, point = normal(1, 1, 5, 5), np.array([0.3, -0.8])
    across, down = (keys(2 * (p + 1) - np.arange(5), -0.75) for p in point)
    expected = (down @ x @ across).reshape(1, 1, 1, 1)
    assert_gives(expected, F.grid_sample, x, point.reshape(1, 1, 1, 2), "bicubic", "zeros", True)


def test_a_point_has_the_images_slope_except_on_the_border():
    ramp, grid = np.arange(3.0).reshape(1, 1, 1, 3), np.array([[[[0.3, 0], [-1, 0], [2, 0]]]])
    slope = gradient(lambda g: F.grid_sample(ramp, g, "bilinear", "border", True), grid)
    assert slope.tolist() == [[[[1, 0], [0, 0], [0, 0]]]]


@pytest.mark.parametrize(
    ("mode", "numpys"),
    [("constant", "constant"), ("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")],
)
def test_pad_is_numpys_from_the_last_dim_backward(mode, numpys):
    x = normal(2, 3, 4)
    assert_gives(np.pad(x, [(0, 0), (0, 2), (3, 1)], numpys), F.pad, x, (3, 1, 0, 2), mode)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"value": 9}, [1, 2, 3, 9, 9]),
        ({"mode": "reflect"}, [1, 2, 3, 2, 1]),
        ({"mode": "replicate"}, [1, 2, 3, 3, 3]),
        ({"mode": "circular"}, [1, 2, 3, 1, 2]),
    ],
)
def test_negative_padding_crops(options, expected):
    assert_gives([expected], F.pad, np.arange(4)[None], (-1, 2), **options)


def test_pixel_shuffle_turns_channels_into_blocks():
    channels, image = np.arange(8).reshape(4, 1, 2), np.array([[[0, 2, 1, 3], [4, 6, 5, 7]]])
    assert_gives(image, F.pixel_shuffle, channels, 2)
    assert_gives(channels, F.pixel_unshuffle, image, 2)


def test_channel_shuffle_interleaves_the_groups():
    x = normal(2, 6, 2)
    assert_gives(x[:, [0, 3, 1, 4, 2, 5]], F.channel_shuffle, x, 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: F.interpolate(x), ValueError, "either size"),
        (lambda x: F.interpolate(x, (2,)), ValueError, "one entry"),
        (lambda x: F.interpolate(x, 0), RuntimeError, "positive"),
        (lambda x: F.interpolate(x, 2, mode="linear"), NotImplementedError, "bilinear"),
        (lambda x: F.interpolate(x, 2, align_corners=True), ValueError, "align_corners"),
        (lambda x: F.interpolate(x, 2, antialias=True), ValueError, "antialias"),
        (lambda x: F.grid_sample(x, x), RuntimeError, "expected shapes"),
        (lambda x: F.pad(x, (4, 0, 0, 0), "reflect"), RuntimeError, "at most 3"),
        (lambda x: F.pad(x, (5, 0, 0, 0), "circular"), RuntimeError, "at most 4"),
        (lambda x: F.pad(x, (3, -2, 0, 0), "circular"), RuntimeError, "at most 2"),
        (lambda x: F.pad(x, (1, 1), "replicate"), NotImplementedError, "spatial"),
        (lambda x: F.pad(x, (1,)), RuntimeError, "two amounts"),
        (lambda x: F.pixel_shuffle(x, 2), RuntimeError, "no multiple of 4"),
    ],
)
def test_bad_resizing_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((1, 2, 4, 4)))
