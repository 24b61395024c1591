"""Pointwise ops and their derivatives against mpmath, over the whole range of each dtype."""

import itertools
import os

import ml_dtypes
import mpmath as mp
import numpy as np
import pytest

import refs
from refs.nn import functional
from tests.refs.elementwise.definitions import BINARY, UNARY

#: How many random points each range gets. Set it higher for a thorough run.
POINTS = int(os.environ.get("PRIMREF_POINTS", "12"))
DTYPES = [np.float32, np.float64]
FLAT = {"elu", "celu", "softplus", "leaky_relu"}
#: Where a plain formula cancels, overflows or underflows, in float32 or in float64.
HARD = [1e-20, 1e-4, 0.5 + 2**-20, 1 - 2**-22, 3 + 2**-20, 5.5, 10.25, 13.5, 21.4, 27, 38.2]
HARD += [89.1, 100.5, 710.2, 740.5, 1e5 + 0.5, 1e20, 1 - 5e-9, 0.8218, 1.5141, 2.61]


@pytest.fixture(autouse=True)
def _precision():
    with mp.workprec(200):
        yield


def points(dtype, count=POINTS):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    anywhere = 2 ** rng.uniform(info.minexp - info.nmant, info.maxexp, count)
    usual = [rng.uniform(0, top, count) for top in (1, 4, 40)]
    edges = [info.smallest_subnormal * 3, info.smallest_normal, info.max / 1.5, info.max]
    sizes = np.concatenate([anywhere, *usual, HARD, edges]).astype(dtype)
    return np.concatenate([sizes, -sizes])


def is_real(value):
    return value is not None and not isinstance(value, mp.mpc) and mp.isfinite(value)


def ulps(got, exact, dtype):
    """The error of `got`. An infinity counts as the first power of two past the largest float."""
    info = np.finfo(dtype)
    top = mp.ldexp(1, info.maxexp)
    if np.isnan(got):
        return mp.inf
    got, exact = (max(min(x, top), -top) for x in (mp.mpf(float(got)), exact))
    exponent = min(max(mp.frexp(exact)[1] - 1, info.minexp), info.maxexp - 1) if exact else None
    return abs(got - exact) / mp.ldexp(
        1, (info.minexp if exponent is None else exponent) - info.nmant
    )


def condition(definition, args, exact):
    step = mp.ldexp(1, -100)
    moved = [[x * (1 - step * (i == j)) for j, x in enumerate(args)] for i in range(len(args))]
    return sum(abs(definition(*near) / exact - 1) for near in moved) / step if exact else 0


def inaccurate(op, definition, operands, flat=False):
    """The inputs at which `op` is out by more than 4 ULP times the condition number."""
    found = []
    for got, *inputs in zip(op(*operands).numpy(), *operands, strict=True):
        args = [mp.mpf(float(x)) for x in inputs]
        error = ulps(got, exact, got.dtype) if is_real(exact := definition(*args)) else 0
        if error > 4 and (flat or error > 4 * condition(definition, args, exact)):
            found.append((*inputs, got, float(exact), float(error)))
    return found


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", UNARY)
def test_unary_op_is_within_4_ulp_times_its_condition_number(name, dtype):
    assert not inaccurate(*UNARY[name], [points(dtype)], flat=name in FLAT)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", BINARY)
def test_binary_op_is_within_4_ulp_times_its_condition_number(name, dtype):
    x, info = points(dtype), np.finfo(dtype)
    edges = [info.smallest_subnormal * 3, info.max / 2, -info.max, 0.7, info.maxexp * 1.5]
    corners = np.array(list(itertools.product(edges, repeat=2)), dtype).T
    a = np.concatenate([x, x, corners[0]])
    b = np.concatenate([np.random.default_rng(1).permutation(x), x * dtype(0.9), corners[1]])
    assert not inaccurate(*BINARY[name], [a, b])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("op", "formula"),
    [
        (functional.elu, lambda x: np.where(x > 0, x, np.expm1(x))),
        (functional.celu, lambda x: np.where(x > 0, x, np.expm1(x))),
        (functional.softplus, lambda x: np.where(x > 20, x, np.logaddexp(0, x))),
        (functional.leaky_relu, lambda x: np.where(x > 0, x, x / 100)),
    ],
)
def test_core_activation_is_within_1_ulp_on_every_half_precision_value(op, formula, dtype):
    x, info = np.arange(2**16, dtype=np.uint16).view(dtype), ml_dtypes.finfo(dtype)
    with np.errstate(all="ignore"):
        exact, got = formula(x.astype(np.float64)), op(x).numpy().astype(np.float64)
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(got[~finite], exact[~finite])
    exponent = np.frexp(np.maximum(abs(exact[finite]), float(info.smallest_normal)))[1] - 1
    assert (abs(got[finite] - exact[finite]) <= 2.0 ** (exponent - info.nmant)).all()


@pytest.mark.parametrize("name", UNARY)
def test_half_precision_rounds_once(name):
    op, definition = UNARY[name]
    x = np.array([-9.1, -2.3, -0.51, -0.003, 0.02, 0.49, 0.9, 1.7, 6.3], np.float16)
    for got, value in zip(op(x).numpy(), x.tolist(), strict=True):
        if is_real(exact := definition(mp.mpf(value))):
            assert ulps(got, exact, np.float16) < 0.51


def derivatives(op, x):
    """The first and second derivatives of a pointwise op, in reverse mode."""
    first = refs.func.grad(lambda x: op(x).sum())
    return first(x).numpy(), refs.func.grad(lambda x: first(x).sum())(x).numpy()


@pytest.mark.parametrize("name", UNARY)
def test_first_and_second_derivatives_match_the_definition(name):
    op, definition = UNARY[name]
    x = np.array([-30.3, -7.3, -1.2, -0.3, -1e-3, 1e-3, 0.2, 0.6, 1.7, 6.5, 30.3])
    for value, *got in zip(x, *derivatives(op, refs.as_tensor(x)), strict=True):
        if is_real(definition(mp.mpf(value))):
            exact = [float(mp.diff(definition, value, n, h=mp.mpf(1e-12))) for n in (1, 2)]
            np.testing.assert_allclose(got, exact, rtol=1e-9, atol=1e-15, err_msg=f"at {value}")


#: The ops whose first two derivatives are bounded on the whole line.
TAME = ["sin", "cos", "atan", "asinh", "tanh", "sinc", "sigmoid", "erf", "erfc", "ndtr", "elu"]
TAME += ["celu", "celu 64", "selu", "leaky_relu", "softplus", "logsigmoid", "silu", "mish", "gelu"]
TAME += ["gelu tanh", "softsign", "tanhshrink", "hardsigmoid", "hardswish", "log_ndtr"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", TAME)
def test_bounded_derivatives_are_finite_over_the_whole_range(name, dtype):
    x = np.append(points(dtype, 100), dtype(0))
    x = x[x > -np.finfo(dtype).max / 4] if name == "log_ndtr" else x  # Its slope is nearly -x.
    for derivative in derivatives(UNARY[name][0], refs.as_tensor(x)):
        assert not x[~np.isfinite(derivative)].tolist()


@pytest.mark.parametrize("name", ["sinc", "sigmoid", "softplus", "logsigmoid", "mish", "log_ndtr"])
def test_a_branch_at_zero_leaves_the_derivatives_there_right(name):
    op, definition = UNARY[name]
    exact = [float(mp.diff(definition, 0, n, h=mp.mpf(1e-12))) for n in (1, 2)]
    got = derivatives(op, refs.as_tensor(np.zeros(1)))
    np.testing.assert_allclose(np.ravel(got), exact, rtol=1e-12, atol=1e-16)


@pytest.mark.parametrize("name", BINARY)
def test_binary_gradients_match_the_definition(name):
    op, definition = BINARY[name]
    for point in [(0.3, 1.7), (2.5, 0.4), (1.5, 1.5)]:
        got = refs.func.grad(op, (0, 1))(*(refs.as_tensor(np.array(x)) for x in point))
        exact = [float(mp.diff(definition, point, n, h=mp.mpf(1e-12))) for n in [(1, 0), (0, 1)]]
        np.testing.assert_allclose([float(x) for x in got], exact, rtol=1e-9)
