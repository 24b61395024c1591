import itertools

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import decomp
import refs

RNG = np.random.default_rng(0)
E4M3 = refs.float8_e4m3fn


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def minimal(function, *args):
    return decomp.lower(decomp.trace(function, *args), "minimal")


def test_an_integer_product_is_exact_beyond_float32():
    a, b = np.full((2, 3001), 255, np.uint8), np.full((3001, 1), -127, np.int8)
    got = refs._int_mm(a, b)
    assert (got.dtype, got.tolist()) == (refs.int32, [[-255 * 127 * 3001]] * 2)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((130, 300), (300, 140)), ((1, 300), (300, 1)), ((1, 128), (128, 128)),
        ((1, 128), (128, 1)), ((128, 128), (128, 1)),
    ],
)  # fmt: skip
def test_each_scale_serves_its_block(left, right):
    a, b, bias = normal(130, 300).astype(E4M3), normal(300, 140).astype(E4M3), normal(140)
    scales, scaled = [], []
    for x, block in ((a, left), (b, right)):
        scales.append(normal(*-(-np.array(x.shape) // block)))
        scaled.append(x.astype(float) * np.kron(scales[-1], np.ones(block))[: len(x), : x.shape[1]])
    arguments = a, b, *scales, bias

    def product(*xs):
        return refs._scaled_mm(*xs, out_dtype=refs.float32)

    for function in (product, minimal(product, *arguments)):
        assert_allclose(function(*arguments), scaled[0] @ scaled[1] + bias, 1e-5, 1e-4)


def test_mx_scales_are_read_from_swizzled_tiles():
    a, b = normal(130, 160).astype(E4M3), normal(3, 160).astype(E4M3)
    scales, scaled = [], []
    for x in (a, b):
        powers = 2.0 ** RNG.integers(-3, 3, (len(x), 5))
        stored = np.ones((-(-len(x) // 128), 2, 512))
        for (r, c), power in np.ndenumerate(powers):
            stored[r // 128, c // 4, r % 32 * 16 + r % 128 // 32 * 4 + c % 4] = power
        scales.append(stored.ravel().astype(refs.float8_e8m0fnu))
        scaled.append(x.astype(float) * powers.repeat(32, 1))
    got = refs._scaled_mm(a, b.T, *scales, out_dtype=refs.float32)
    assert_allclose(got, scaled[0] @ scaled[1].T, 1e-5, 1e-4)
    with pytest.raises(ValueError, match="take 2048 float8_e8m0fnu scales"):
        refs._scaled_mm(a, b.T, scales[1], scales[1])


def test_a_scaled_product_saturates_in_float8_and_refuses_other_scales():
    x, one = refs.full((2, 2), 100.0).to(E4M3), refs.ones(())
    got = refs._scaled_mm(x, x, one, one)
    assert (got.dtype, got.tolist()) == (E4M3, [[448, 448]] * 2)
    for scales in ((refs.ones(2, 1), one), (refs.ones(2), refs.ones(2)), (one.double(), one)):
        with pytest.raises(ValueError, match="do not suit"):
            refs._scaled_mm(x, x, *scales)


def by_slices(a, b, offs):
    parts = [slice(*ends) for ends in itertools.pairwise([0, *offs])]
    if a.ndim == b.ndim:
        return np.stack([a[:, s] @ b[s] for s in parts])
    if a.ndim == 3:
        return by_slices(b.T, a.mT, offs).T
    result = np.zeros((len(a), b.shape[2]), a.dtype)
    for s, matrix in zip(parts, b, strict=True):
        result[s] = a[s] @ matrix
    return result


@pytest.mark.parametrize("ranks", [(2, 3), (3, 2), (2, 2)])
def test_a_grouped_product_takes_every_split_in_one_lowered_graph(ranks):
    a, b = (normal(*(3, 6, 6)[-rank:]) for rank in ranks)
    low = minimal(refs._grouped_mm, a, b, np.zeros(3, np.int32))
    for offs in itertools.combinations_with_replacement(range(8), 3):
        assert_allclose(low(a, b, np.int32(offs)), by_slices(a, b, offs), 1e-5, 1e-5)
    with pytest.raises(RuntimeError, match="decrease"):
        low(a, b, np.int32([2, 1, 6]))


def test_a_grouped_product_lowers_once_for_any_number_of_rows():
    b, offs = normal(3, 4, 2), np.zeros(3, np.int32)
    low = minimal(refs._grouped_mm, decomp.TensorSpec((sympy.Symbol("m"), 4)), b, offs)
    for offs in ([0, 0, 0], [0, 1, 1], [1, 2, 3], [20, 20, 41]):
        a = normal(offs[-1], 4)
        assert_allclose(low(a, b, np.int32(offs)), by_slices(a, b, offs), 1e-5, 1e-5)


def test_a_nan_stays_in_its_group_in_both_directions():
    a, b, offs = refs.ones(5, 2), refs.ones(3, 2, 2), refs.tensor([1, 3, 4], dtype=refs.int32)
    a[0], a[4], b[2] = np.nan, np.nan, np.nan
    y = refs.nn.functional.grouped_mm(a.requires_grad_(), b.requires_grad_(), offs=offs)
    y.sum().backward()
    assert_array_equal(y.detach()[:, 0], [np.nan, 2, 2, np.nan, 0])
    assert_array_equal(a.grad[:, 0], [2, 2, 2, np.nan, 0])
    assert_array_equal(b.grad[:, 0, 0], [np.nan, 2, 1])


def test_a_grouped_product_lowers_to_a_unit_without_int64():
    arguments = normal(6, 4), normal(2, 4, 4), np.int32([1, 6])
    unit = dict.fromkeys(decomp.TARGETS["minimal"], (bool, "int32", "float32"))
    low = decomp.lower(decomp.trace(refs._grouped_mm, *arguments), unit, index_dtype=refs.int32)
    assert_allclose(low(*arguments), by_slices(*arguments), 1e-5, 1e-5)
