"""Sums, extrema, moments and norms against NumPy, SciPy and worked values."""

from math import inf, nan

import numpy as np
import pytest
import scipy.special

import refs
import refs.nn.functional as F
from tests.refs.reductions.agreement import assert_gives, gradient, normal

X = normal(3, 4, 5)
HOLES = np.where(X > 1, nan, X)
f32 = np.float32

ALONG_DIMS = {
    "sum": (refs.sum, np.sum, X),
    "nansum": (refs.nansum, np.nansum, HOLES),
    "mean": (refs.mean, np.mean, X),
    "nanmean": (refs.nanmean, np.nanmean, HOLES),
    "amax": (refs.amax, np.max, HOLES),
    "amin": (refs.amin, np.min, HOLES),
    "all": (refs.all, np.all, X > -1),
    "any": (refs.any, np.any, X > 1),
    "logsumexp": (refs.logsumexp, scipy.special.logsumexp, X),
    "var": (refs.var, lambda x, **k: np.var(x, ddof=1, **k), normal(3, 4, 5, dtype=complex)),
    "std": (refs.std, lambda x, **k: np.std(x, ddof=1, **k), X),
    "norm": (refs.norm, np.linalg.vector_norm, X),
}


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("dim", [None, 0, -1, (2, 0)])
@pytest.mark.parametrize("name", ALONG_DIMS)
def test_reductions_agree_with_numpy(name, dim, keepdim):
    op, oracle, x = ALONG_DIMS[name]
    assert_gives(lambda: op(x, dim=dim, keepdim=keepdim), oracle(x, axis=dim, keepdims=keepdim))


VALUES = {
    "prod": (lambda: refs.prod(X, 1), X.prod(1)),
    "int8 sums in int64": (lambda: refs.sum(np.int8([100, 100])), 200),
    "uint8 any": (lambda: refs.any(np.uint8([0, 7])), np.uint8(1)),
    "any along no dim": (lambda: refs.any(np.array([0.0, 2.0]), ()), [False, True]),
    "all of none": (lambda: refs.all(np.zeros(0)), True),
    "count_nonzero": (lambda: refs.count_nonzero(X.round(), 1), np.count_nonzero(X.round(), 1)),
    "trace": (lambda: refs.trace(X[0]), np.trace(X[0])),
    "sum_to_size": (lambda: refs.tensor(X).sum_to_size(4, 1), X.sum((0, 2))[:, None]),
    "aminmax": (lambda: refs.aminmax(X, dim=1), (X.min(1), X.max(1))),
    "argmax": (lambda: refs.argmax(HOLES, 1), HOLES.argmax(1)),
    "argmin": (lambda: refs.argmin(X, keepdim=True), X.argmin(keepdims=True)),
    "max": (lambda: refs.max(X), X.max()),
    "max along": (lambda: refs.max(X, 1), (X.max(1), X.argmax(1))),
    "max of two": (lambda: refs.max(X, X[0]), np.maximum(X, X[0])),
    "min along": (lambda: refs.min(X, 0, True), (X.min(0)[None], X.argmin(0)[None])),
    "min of two": (lambda: refs.min(X, other=X[0]), np.minimum(X, X[0])),
    "min of 0-d": (lambda: refs.min(np.array(2.0), 0), (2.0, 0)),
    "biased var": (lambda: refs.var(X, False), X.var()),
    "var_mean": (lambda: refs.var_mean(X, 1, correction=2), (X.var(1, ddof=2), X.mean(1))),
    "std_mean": (lambda: refs.std_mean(X, 0, False), (X.std(0), X.mean(0))),
    "var without freedom": (lambda: refs.var(np.array([1.0, 3.0]), correction=3), inf),
    "mean of none": (lambda: refs.mean(np.zeros(0)), nan),
    "dist": (lambda: refs.dist(X, X[0], 3), np.linalg.vector_norm(X - X[0], ord=3)),
    "renorm": (
        lambda: refs.renorm(np.array([[3.0, 4.0], [0.3, 0.4]]), 2, 0, 1),
        [[3 / 5.0000001, 4 / 5.0000001], [0.3, 0.4]],
    ),
    "softmax": (lambda: refs.softmax(X, 1), scipy.special.softmax(X, 1)),
    "softmax of none": (lambda: refs.softmax(np.zeros((2, 0)), 1), np.zeros((2, 0))),
    "log_softmax": (lambda: refs.log_softmax(X, 0), scipy.special.log_softmax(X, 0)),
    "log_softmax of ties": (lambda: refs.log_softmax(np.ones(3), 0), np.log([1 / 3] * 3)),
    "implicit dim": (lambda: F.softmax(X[0]), scipy.special.softmax(X[0], 1)),
    "softmin": (lambda: F.softmin(X, 2), scipy.special.softmax(-X, 2)),
    "F.log_softmax": (lambda: F.log_softmax(X), scipy.special.log_softmax(X, 0)),
    "logsumexp of infinities": (
        lambda: refs.special.logsumexp(np.array([[-inf, -inf], [inf, 0]]), 1),
        [-inf, inf],
    ),
}


@pytest.mark.parametrize("name", VALUES)
def test_values(name):
    assert_gives(*VALUES[name])


@pytest.mark.parametrize("ord", [0, 1, 2, 3.5, -1, inf, -inf])
def test_vector_norm_agrees_with_numpy(ord):
    z = normal(3, 4, dtype=complex)
    assert_gives(lambda: refs.linalg.vector_norm(z, ord, 1), np.linalg.norm(z, ord, 1))


HARD = {
    "log_softmax, dominant": (lambda: refs.log_softmax(f32([0, -40]), 0), [-np.exp(-40), -40]),
    "logsumexp, dominant": (lambda: refs.logsumexp(f32([0, -40]), 0), np.exp(-40)),
    "var, large mean": (lambda: refs.var(f32(2**24 - 1) + f32([0, 0, 1] * 1000), False), 2 / 9),
    "var, sum overflows": (lambda: refs.var(f32([1.5e19, -1.5e19] * 4), False), 2.25e38),
    "std, large": (lambda: refs.std(f32([3e38, -3e38]), False), 3e38),
    "std, small": (lambda: refs.std(f32([1e-30, -1e-30]), False), 1e-30),
    "mean, large": (lambda: refs.mean(f32([3e38] * 5)), 3e38),
    "mean, subnormal": (lambda: refs.mean(f32([1e-44] * 5)), 1e-44),
    "nanmean, large": (lambda: refs.nanmean(f32([3e38, nan, 3e38])), 3e38),
    "norm, large": (lambda: refs.norm(f32([3e30, 4e30])), 5e30),
    "norm, small": (lambda: refs.norm(f32([3e-30, 4e-30])), 5e-30),
    "norm, high order": (lambda: refs.norm(f32([30, 40]), 1000), 40),
    "norm, negative order": (lambda: refs.norm(f32([3e-30, 4e-30]), -2), 2.4e-30),
}


@pytest.mark.parametrize("name", HARD)
def test_float32_is_accurate_where_the_plain_formula_is_not(name):
    call, expected = HARD[name]
    assert_gives(call, f32(expected), rtol=4e-7)


@pytest.mark.parametrize("dim", [0, 1])
def test_long_sums_do_not_drift_along_any_axis(dim):
    x = np.moveaxis(np.full((10**6, 2), f32(0.1)), 0, dim).copy()
    assert_gives(lambda: refs.sum(x, dim), f32([1e5, 1e5]), rtol=5e-7)


@pytest.mark.parametrize("dtype", [refs.float16, refs.bfloat16])
def test_halves_accumulate_in_float32(dtype):
    ones = np.ones((4096, 2), dtype)
    assert_gives(lambda: refs.sum(ones, 0), np.full(2, 4096, dtype))
    assert_gives(lambda: refs.mean(np.full((4096, 2), 256, dtype), 0), np.full(2, 256, dtype))
    assert_gives(lambda: refs.softmax(ones, 0), np.full((4096, 2), 2.0**-12, dtype))
    assert_gives(lambda: refs.cumsum(ones, 0)[-1], np.full(2, 4096, dtype))


def test_a_sum_is_computed_in_the_dtype_of_out():
    assert refs.sum(np.float16([60000, 60000]), 0, out=refs.empty(())).item() == 120000
    with pytest.raises(RuntimeError, match="out= must have the dtype float64"):
        refs.sum(X, 0, dtype=refs.float64, out=refs.empty(0))


GRADIENTS = {
    "amax shares": (refs.amax, [2, 1, 2], [0.5, 0, 0.5]),
    "max shares": (refs.max, [2, 1, 2], [0.5, 0, 0.5]),
    "max along picks": (lambda x: x.max(0).values, [2, 1, 2], [1, 0, 0]),
    "median shares": (refs.median, [2, 1, 2, 5], [0.5, 0, 0.5, 0]),
    "prod at a zero": (refs.prod, [2, 0, 3], [0, 6, 0]),
    "std of a constant": (refs.std, [2, 2], [0, 0]),
    "norm at zero": (refs.norm, [0, 0], [0, 0]),
    "norm below 1 at a zero": (lambda x: x.norm(0.5), [0, 4], [0, 1]),
    "norm of tiny numbers": (refs.norm, [3e-200, 4e-200], [0.6, 0.8]),
    "var of tiny numbers": (refs.var, [1e-200, 3e-200], [-2e-200, 2e-200]),
    "mean with an infinity": (refs.mean, [inf, 1], [0.5, 0.5]),
    "logsumexp at a tie": (lambda x: x.logsumexp(0), [1, 1, -inf], [0.5, 0.5, 0]),
    "softmax": (lambda x: x.softmax(0)[0], [0, 0, -inf], [0.25, -0.25, 0]),
    "log_softmax": (lambda x: x.log_softmax(0)[0], [0, 0], [0.5, -0.5]),
    "logcumsumexp": (lambda x: x.logcumsumexp(0), [0, 0, -inf, -inf], [2.5, 1.5, 0, 0]),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients_at_ties_and_zeros(name):
    function, values, expected = GRADIENTS[name]
    np.testing.assert_allclose(gradient(function, values), expected, rtol=1e-14)


REFUSED = [
    (lambda: refs.sum(X, 3), IndexError, "sum: dim 3 is out of range"),
    (lambda: refs.sum(X, (0, -3)), RuntimeError, "more than once"),
    (lambda: refs.amax(np.zeros((0, 2)), 0), IndexError, "amax: .* no elements"),
    (lambda: refs.max(np.zeros(0)), RuntimeError, "max: .* no elements"),
    (lambda: refs.argmax(X > 0), RuntimeError, "argmax: .* bool"),
    (lambda: refs.mean(np.arange(3)), RuntimeError, "mean: .* int64"),
    (lambda: refs.var(X, unbiased=True, correction=1), TypeError, "both"),
    (lambda: refs.softmax(np.arange(3), 0), RuntimeError, "softmax: .* int64"),
    (lambda: refs.norm(X, "nuc"), RuntimeError, "two dims"),
    (lambda: refs.linalg.vector_norm(X, dtype=f32), RuntimeError, "wider"),
    (lambda: refs.renorm(X, 0, 0, 1), RuntimeError, "p > 0"),
    (lambda: refs.tensor(X).sum_to_size(2, 5), RuntimeError, "not expandable"),
]


@pytest.mark.parametrize(("call", "error", "message"), REFUSED)
def test_bad_calls_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
