import math

import numpy as np
import pytest

import decomp
import refs
from refs import quantized_decomposed as pt2e

X = [math.nan, math.inf, -math.inf, -0.1, 0.25, 0.75, 1.25, 300]
INT8 = -128, 127, refs.int8


def test_fake_quantisation_rounds_to_even_and_passes_the_gradient_inside_its_range():
    x = refs.tensor(X, requires_grad=True)
    y = refs.fake_quantize_per_tensor_affine(x, 0.5, 1, -3, 3)
    assert y.tolist() == [-2, 1, -2, 0, 0, 1, 1, 1]
    assert refs.autograd.grad(y.sum(), x)[0].tolist() == [0, 0, 0, 1, 1, 1, 1, 0]


@pytest.mark.parametrize(("zero", "wanted"), [(1, [0, 1, 1]), (1.0, [0.5, 0.5, 1])])
def test_a_floating_zero_point_is_added_before_rounding(zero, wanted):
    zero = refs.tensor([zero], dtype=refs.int32 if type(zero) is int else None)
    x, scale = refs.tensor([X[4:7]]), refs.tensor([0.5])
    assert refs.fake_quantize_per_channel_affine(x, scale, zero, 0, -3, 3).tolist() == [wanted]


def test_a_learned_scale_and_zero_point_get_their_gradients():
    leaves = [refs.tensor(x, requires_grad=True) for x in ([0.375, 9.0], [0.5], [0.7])]
    y = refs._fake_quantize_learnable_per_tensor_affine(*leaves, -3, 3, 2.0)
    gradients = [x.tolist() for x in refs.autograd.grad(y.sum(), leaves)]
    assert gradients == [[1, 0], [2 * (0.25 + 2)], [2 * -0.5]]


def test_the_highest_level_of_int32_does_not_wrap():
    levels = pt2e.quantize_per_tensor(
        refs.tensor([1e20, -1e20]), 1.0, 0, -(2**31), 2**31 - 1, refs.int32
    )
    assert levels.tolist() == [2**31 - 1, -(2**31)]


@pytest.mark.parametrize("dtype", [refs.uint16, refs.float8_e4m3fn], ids=str)
def test_levels_may_have_a_storage_dtype(dtype):
    levels = pt2e.quantize_per_tensor(refs.tensor([1.3, 999.0]), 0.5, 0, 0, 448, dtype)
    assert pt2e.dequantize_per_tensor(levels, 0.5, 0, 0, 448, dtype).tolist() == [1.5, 224]


def test_a_level_less_its_zero_point_does_not_wrap():
    level, zero, scale = np.int8([127]), np.int8([-128]), np.float32([1])
    assert pt2e.dequantize_per_channel(level, scale, zero, 0, *INT8).tolist() == [255]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: pt2e.quantize_per_tensor(x, 1.0, 0, 0, 255, refs.int8), "cannot hold"),
        (lambda x: pt2e.quantize_per_tensor(x.double(), 1.0, 0, *INT8), "input is float64"),
        (lambda x: pt2e.dequantize_per_tensor(x.byte(), 1.0, 0, *INT8), "input is uint8"),
        (lambda x: pt2e.quantize_per_channel(x, x[0], x[0], 0, *INT8), "each index of axis 0"),
        (lambda x: pt2e.quantize_per_channel_group(x, x, x, *INT8, 2), "whole groups"),
        (lambda x: pt2e.choose_qparams(x, 1, 9, 0.1, refs.int8), "must hold 0"),
    ],
)
def test_a_wrong_call_is_refused(call, message):
    with pytest.raises(AssertionError, match=message):
        call(refs.ones(2, 3))


def quantizer(steps=lambda x, scale: x * (1 / scale), nearest=np.rint, clip=np.clip):
    def kernel(x, scale, zero_point, low, high, dtype):
        if high > np.iinfo(dtype).max:
            raise ValueError
        scale, zero_point = np.float32(scale).reshape(()), np.float32(zero_point).reshape(())
        return np.asarray(clip(nearest(steps(x, scale)) + zero_point, low, high)).astype(dtype)

    return kernel


@pytest.mark.parametrize(
    ("kernel", "status"),
    [
        (quantizer(), "ok"),
        (quantizer(steps=np.divide), "ok"),
        (quantizer(nearest=lambda x: np.trunc(x + np.copysign(0.5, x))), "FAILED"),
        (quantizer(clip=lambda x, low, high: np.clip(x, low + 1, high)), "FAILED"),
    ],
    ids=["multiplies", "divides", "rounds ties away", "lacks the lowest level"],
)
def test_check_judges_a_quantiser(kernel, status):
    report = decomp.check(pt2e.quantize_per_tensor, kernel, dtypes=["float32"])
    assert report.status == status
