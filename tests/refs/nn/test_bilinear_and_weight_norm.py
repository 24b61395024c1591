"""`bilinear` and weight normalisation against their definitions in NumPy."""

import numpy as np
import pytest
import sympy

import decomp
import refs
from tests.refs.reductions.agreement import assert_gives, gradient, normal

A, B, WEIGHT, BIAS = normal(2, 3), normal(2, 4), normal(5, 3, 4), normal(5)


def bilinear(a, b):
    return np.array([[x @ w @ y for w in WEIGHT] for x, y in zip(a, b, strict=True)]) + BIAS


def test_bilinear_is_one_form_for_each_output():
    assert_gives(lambda: refs.bilinear(A, B, WEIGHT, BIAS), bilinear(A, B))
    assert_gives(
        lambda: refs.vmap(lambda a, b: refs.bilinear(a, b, WEIGHT, BIAS))(A, B), bilinear(A, B)
    )
    found = gradient(lambda a: refs.nn.functional.bilinear(a, B, WEIGHT), A)
    np.testing.assert_allclose(found, B @ WEIGHT.sum(0).T)


def test_bilinear_in_half_precision_rounds_once():
    a, b, weight, bias = map(np.half, ([2048, 1], [1], [[[1], [1]]], [-2048]))
    assert refs.bilinear(a, b, weight, bias).tolist() == [1]


def test_bilinear_is_lowered_for_any_batch():
    specs = (decomp.TensorSpec((sympy.Symbol("n"), k), refs.float64) for k in (3, 4))
    lowered = decomp.lower(decomp.trace(lambda a, b: refs.bilinear(a, b, WEIGHT, BIAS), *specs))
    for n in (1, 6):
        a, b = normal(n, 3), normal(n, 4)
        np.testing.assert_allclose(lowered(a, b), bilinear(a, b))


@pytest.mark.parametrize(("dim", "others"), [(0, (1, 2)), (1, (0, 2)), (2, (0, 1)), (-1, None)])
def test_weight_norm_gives_each_slice_the_norm_g(dim, others):
    norm = np.sqrt((WEIGHT**2).sum(others, keepdims=dim != -1))
    g = normal(*norm.shape)
    assert_gives(lambda: refs._weight_norm(WEIGHT, g, dim), WEIGHT * g / norm)
    found = gradient(lambda v: refs._weight_norm(v, g, dim), WEIGHT)
    total = WEIGHT.sum(others, keepdims=True)
    np.testing.assert_allclose(found, g / norm * (1 - WEIGHT * total / norm**2))


def test_weight_norm_is_mapped_and_lowered_for_any_size():
    specs = (decomp.TensorSpec((2, sympy.Symbol("n"), k), refs.float64) for k in (3, 1))
    lowered = decomp.lower(decomp.trace(refs.vmap(refs._weight_norm), *specs))
    for n in (1, 4):
        v, g = normal(2, n, 3), normal(2, n, 1)
        np.testing.assert_allclose(lowered(v, g), v * g / np.linalg.norm(v, axis=2, keepdims=True))
