"""Pointwise ops whose results are exact, against NumPy, Python and worked values."""

import itertools
import math
from math import inf, nan

import ml_dtypes
import numpy as np
import pytest
import scipy.special

import refs
from refs import special
from refs.nn import functional

FLOATS = [nan, -inf, -7.5, -2.0, -0.5, -0.0, 0.0, 1e-40, 0.1, 0.5, 1.0, 2.5, 3.0, 1e30, inf]
INTEGERS = [-128, -7, -3, -1, 0, 1, 2, 6, 127]
COMPLEXES = [0.3 + 0.4j, -1.5 + 0.2j, 2 - 3j, -0.01 - 0.02j]


def assert_same(got, expected):
    """Equal in dtype and in every value, with NaN equal to itself and -0 unequal to 0."""
    got = got.numpy()
    np.testing.assert_array_equal(got, expected, strict=True)
    if got.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def grid(values, dtype, arity=2):
    return np.array(list(itertools.product(values, repeat=arity)), dtype).T


def cases(dtype, values, names):
    """A case for each name, which is NumPy's too unless that follows a colon."""
    return [
        pytest.param(name.split(":")[0], name.split(":")[-1], values, dtype, id=f"{name}-{dtype}")
        for name in names.split()
    ]


ON_ALL = "add mul:multiply eq:equal ne:not_equal logical_and logical_or logical_xor logical_not"
ON_REALS = f"""{ON_ALL} sub:subtract neg:negative abs positive square lt:less le:less_equal
    gt:greater ge:greater_equal isnan isinf isfinite signbit floor ceil trunc conj_physical:conj"""
ON_COMPLEXES = """exp exp2 expm1 log log1p log2 log10 sqrt sin cos tan asin acos atan sinh cosh
    tanh asinh acosh atanh sinc abs angle real imag reciprocal square"""
ON_BITS = "bitwise_and bitwise_or bitwise_xor bitwise_not:invert maximum minimum fmax fmin"


@pytest.mark.parametrize(
    ("name", "numpy_name", "values", "dtype"),
    [
        *cases("float32", FLOATS, f"{ON_REALS} div:divide true_divide reciprocal round:rint"),
        *cases("float32", FLOATS, "fmod floor_divide copysign nextafter"),
        *cases("float64", FLOATS, "floor_divide nextafter"),
        *cases("int8", INTEGERS, f"{ON_REALS} {ON_BITS} sign sgn:sign gcd"),
        *cases("int8", INTEGERS, "bitwise_left_shift:left_shift bitwise_right_shift:right_shift"),
        *cases("int64", INTEGERS, "gcd lcm"),
        *cases("uint8", [0, 1, 144, 233, 255], "gcd bitwise_not:invert neg:negative sign"),
        *cases("int8", [-7, -3, -1, 1, 2, 6], "fmod remainder floor_divide"),
        *cases("float32", [nan, -inf, -1, 0, 2], "maximum minimum fmax fmin clamp_min:maximum"),
        *cases("float32", [nan, -inf, -1, 0, 2], "clamp_max:minimum"),
        *cases("bool", [False, True], f"{ON_ALL} {ON_BITS} lt:less ge:greater_equal"),
        *cases("complex64", [0, 1j, 2 - 1j], f"{ON_ALL} conj conj_physical:conj"),
        *cases("complex64", [1j, complex(0, inf), complex(nan, 1)], "isnan isinf isfinite"),
    ],
)
def test_op_equals_numpy(name, numpy_name, values, dtype):
    ufunc = getattr(np, numpy_name)
    operands = grid(values, dtype, ufunc.nin)
    with np.errstate(all="ignore"):
        expected = ufunc(*operands)
    for _ in range(3):  # Later calls replay a plan.
        assert_same(getattr(refs, name)(*operands), expected)


@pytest.mark.parametrize(
    ("op", "formula"),
    [
        *[(getattr(refs, name), getattr(np, name)) for name in ON_COMPLEXES.split()],
        (refs.sgn, lambda z: z / abs(z)),
        (refs.rsqrt, lambda z: z**-0.5),
        (refs.sigmoid, lambda z: 1 / (1 + np.exp(-z))),
        (functional.silu, lambda z: z / (1 + np.exp(-z))),
        (functional.softsign, lambda z: z / (1 + abs(z))),
        (functional.tanhshrink, lambda z: z - np.tanh(z)),
        (lambda z: refs.pow(z, 1.5j), lambda z: z**1.5j),
        (lambda z: refs.ldexp(z, 3), lambda z: z * 8),
        (lambda z: refs.lerp(z, 2 * z, 0.75j), lambda z: z + 0.75j * z),
        (lambda z: refs.logaddexp(z, z / 2), lambda z: np.log(np.exp(z) + np.exp(z / 2))),
        (lambda z: refs.complex(z.real, z.imag), lambda z: z),
        (lambda z: refs.polar(abs(z), np.angle(z)), lambda z: z),
    ],
)
def test_complex_op_matches_its_formula(op, formula):
    z = np.array(COMPLEXES)
    np.testing.assert_allclose(op(z).numpy(), formula(z), rtol=1e-11, strict=True)


EDGES = np.array([nan, -inf, inf, -0.0, 0.0], np.float32)
HALF_LOG = -math.log(2)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (functional.relu, [nan, 0, inf, -0.0, 0]),
        (functional.relu6, [nan, 0, 6, -0.0, 0]),
        (functional.hardtanh, [nan, -1, 1, -0.0, 0]),
        (functional.hardsigmoid, [nan, 0, 1, 0.5, 0.5]),
        (functional.hardswish, [nan, nan, inf, -0.0, 0]),
        (functional.hardshrink, [nan, -inf, inf, 0, 0]),
        (functional.softshrink, [nan, -inf, inf, 0, 0]),
        (functional.tanhshrink, [nan, -inf, inf, 0, 0]),
        (functional.softsign, [nan, nan, nan, -0.0, 0]),
        (functional.elu, [nan, -1, inf, -0.0, 0]),
        (lambda x: functional.celu(x, 0.5), [nan, -0.5, inf, -0.0, 0]),
        (functional.leaky_relu, [nan, -inf, inf, -0.0, 0]),
        (functional.silu, [nan, nan, inf, -0.0, 0]),
        (functional.mish, [nan, nan, inf, -0.0, 0]),
        (functional.gelu, [nan, nan, inf, -0.0, 0]),
        (lambda x: functional.gelu(x, "tanh"), [nan, nan, inf, -0.0, 0]),
        (functional.softplus, [nan, 0, inf, -HALF_LOG, -HALF_LOG]),
        (functional.logsigmoid, [nan, -inf, 0, HALF_LOG, HALF_LOG]),
        (special.entr, [nan, -inf, -inf, 0, 0]),
        (special.erfcx, [nan, inf, 0, 1, 1]),
        (special.ndtr, [nan, 0, 1, 0.5, 0.5]),
        (special.log_ndtr, [nan, -inf, -0.0, HALF_LOG, HALF_LOG]),
        (refs.sinc, [nan, nan, nan, 1, 1]),
        (refs.logit, [nan, nan, nan, -inf, -inf]),
        (refs.digamma, [nan, nan, inf, inf, -inf]),
        (refs.erfinv, [nan, nan, nan, -0.0, 0]),
        (refs.lgamma, [nan, inf, inf, inf, inf]),
        (refs.sign, [0, -1, 1, 0, 0]),
        (refs.angle, [nan, math.pi, 0, 0, 0]),
        (refs.frac, [nan, nan, nan, 0, 0]),
        (lambda x: x**0.5, [nan, nan, inf, -0.0, 0]),
        (lambda x: refs.pow(x, -0.5), [nan, nan, 0, -inf, inf]),
        (lambda x: refs.hypot(x, nan), [nan, inf, inf, nan, nan]),
        (lambda x: refs.logaddexp(x, x), [nan, -inf, inf, -HALF_LOG, -HALF_LOG]),
        (lambda x: refs.xlogy(0, x), [nan, 0, 0, 0, 0]),
        (lambda x: special.xlog1py(x, -1), [nan, inf, -inf, 0, 0]),
        (lambda x: refs.heaviside(x, np.array(0.5, np.float32)), [0, 0, 1, 0.5, 0.5]),
        (lambda x: refs.nan_to_num(x, 1, 2), [1, np.finfo(np.float32).min, 2, -0.0, 0]),
        (lambda x: refs.clamp(x, min=nan), [nan] * 5),
    ],
)
def test_nan_infinities_and_zeros_give_what_pytorch_gives(op, expected):
    assert_same(op(refs.as_tensor(EDGES)), np.array(expected, np.float32))


X = np.array([-2.5, -0.25, 0.75, 7.0])
N = np.array([-7, 7])
SCALES = np.array([2.0**-1074, 1, 2.0**1020])


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: refs.add(N, N, alpha=2), [-21, 21]),
        (lambda: refs.rsub(N, 1, alpha=2), [15, -13]),
        (lambda: refs.addcmul(N, N, N, value=2.9), [91, 105]),
        (lambda: refs.addcdiv(X, X, 4, value=2), [-3.75, -0.375, 1.125, 10.5]),
        (lambda: refs.div(N, 2, rounding_mode="trunc"), [-3, 3]),
        (lambda: refs.div(N, 2, rounding_mode="floor"), [-4, 3]),
        (lambda: refs.div(X, 0.5, rounding_mode="trunc"), [-5.0, -0.0, 1.0, 14.0]),
        (lambda: refs.floor_divide(np.ones(1), 0.1), [1 // 0.1]),
        (lambda: refs.remainder(X, -2), [-0.5, -0.25, -1.25, -1.0]),
        (lambda: refs.remainder(np.array([-1e300]), 0.1), [-1e300 % 0.1]),
        (lambda: refs.frac(X), [-0.5, -0.25, 0.75, 0.0]),
        (lambda: refs.round(X, decimals=1), [-2.5, -0.2, 0.8, 7.0]),
        (lambda: refs.round(X * 100, decimals=-2), [-200.0, -0.0, 100.0, 700.0]),
        (lambda: refs.round(np.array([1e308, 1.5]), decimals=400), [1e308, 1.5]),
        (lambda: refs.clamp(X, -1, 1), [-1.0, -0.25, 0.75, 1.0]),
        (lambda: refs.clamp(N, 2, 1), [1, 1]),
        (lambda: refs.clamp(N, max=N[::-1]), [-7, -7]),
        (lambda: refs.lcm(np.int8([100]), np.int8([8])), np.int8([200 - 256])),
        (lambda: refs.maximum(N, 0), [0, 7]),
        (lambda: refs.eq(2, 3), False),
        (lambda: refs.pow(np.array([0j]), np.array([0j])), [1 + 0j]),
        (lambda: refs.pow(np.float16([-inf, -0.0]), 0.5), np.float16([nan, -0.0])),
        (lambda: refs.pow(N > 0, N < 0), [False, True]),
        (lambda: refs.clamp(N > 0, True, True), [True, True]),
        (lambda: refs.polar(np.float16([2]), np.float16([0])).real, np.float16([2])),
        (lambda: refs.pow(2, N), [0, 128]),
        (lambda: refs.pow(N > 0, True), [False, True]),
        (lambda: refs.square(N > 0), [0, 1]),
        (lambda: refs.float_power(N, -2), [1 / 49, 1 / 49]),
        (lambda: refs.float_power(0.1, np.ones(1, np.float16)), [0.1]),
        (lambda: refs.hypot(5 * SCALES, 12 * SCALES), 13 * SCALES),
        (lambda: refs.ldexp(np.array([2.0**-1074, 0]), np.array([2097, 9999])), [2.0**1023, 0]),
        (lambda: refs.lerp(np.array([-1e308]), np.array([1e308]), 0.5), [0.0]),
        (lambda: refs.lerp(X, X * 0 + 1e-30, 1), [1e-30] * 4),
        (lambda: refs.isreal(np.array([1, 1j])), [True, False]),
        (lambda: refs.isposinf(EDGES), [False, False, True, False, False]),
        (lambda: refs.isneginf(EDGES), [False, True, False, False, False]),
        (lambda: refs.nan_to_num(np.array([complex(nan, inf)]), posinf=2), [2j]),
        (lambda: refs.isclose(EDGES, EDGES), [False, True, True, True, True]),
        (lambda: refs.isclose(EDGES, -EDGES, equal_nan=True), [True, False, False, True, True]),
        (lambda: refs.isclose(X, X + 0.5, rtol=0.1), [False, False, False, True]),
        (lambda: refs.isclose(N * 2**40, N * 2**40 + 1, rtol=0), [False, False]),
        (lambda: functional.relu(N), [0, 7]),
        (lambda: functional.relu6(X), [0, 0, 0.75, 6]),
        (lambda: functional.hardtanh(N, -1.5, 2.5), [-1, 2]),
        (lambda: functional.threshold(X, 0.75, 9), [9.0, 9, 9, 7]),
        (lambda: functional.hardshrink(X, 0.75), [-2.5, 0, 0, 7]),
        (lambda: functional.softshrink(X), [-2, 0, 0.25, 6.5]),
        (lambda: functional.prelu(X, np.array([2.0])), [-5, -0.5, 0.75, 7]),
        (lambda: functional.prelu(-np.ones((1, 2, 1)), X[2:]), [[[-0.75], [-7]]]),
    ],
)
def test_worked_value(call, expected):
    for _ in range(3):
        assert_same(call(), np.array(expected))


def test_gcd_takes_enough_steps_for_the_largest_fibonacci_numbers():
    fibonacci = [1, 2]
    while sum(fibonacci[-2:]) < 2**63:
        fibonacci.append(sum(fibonacci[-2:]))
    for dtype in (np.uint8, np.int8, np.int16, np.int32, np.int64):
        a, b = np.array([n for n in fibonacci if n <= np.iinfo(dtype).max][-2:], dtype)[:, None]
        assert refs.gcd(a, b).tolist() == refs.gcd(b, a).tolist() == [1]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_frexp_splits_every_kind_of_float_and_ldexp_joins_it(dtype):
    info = ml_dtypes.finfo(dtype)
    x = np.array([nan, -inf, -0.0, -0.75, 1, info.smallest_subnormal * 3, info.max], dtype)
    parts = refs.frexp(x)
    mantissas, exponents = zip(*(math.frexp(float(value)) for value in x), strict=True)
    np.testing.assert_array_equal(parts.mantissa.tolist(), mantissas)
    assert_same(parts.exponent, np.array(exponents, np.int32))
    assert refs.ldexp(*parts).numpy()[1:].tobytes() == x[1:].tobytes()


def test_nextafter_steps_by_one_in_half_precision():
    x = np.array([0, 1, -1], ml_dtypes.bfloat16)
    assert refs.nextafter(x, inf).tolist() == [2.0**-133, 1 + 2.0**-7, -1 + 2.0**-8]


def test_logit_clamps_to_one_minus_eps_without_rounding_it():
    bound = scipy.special.logit(1e-10)
    got = refs.logit(np.array([0, 0.5, 1], np.float32), eps=1e-10)
    np.testing.assert_allclose(got.numpy(), [bound, 0, -bound], rtol=1e-6)


def test_allclose_and_equal_give_one_bool():
    assert refs.allclose(X, X + 1e-9) is True
    assert refs.allclose(X, X + 1e-3) is False
    assert refs.equal(N, N.astype(np.float32)) is True
    assert refs.equal(N, N[None]) is False
    assert refs.equal(EDGES, EDGES) is False


@pytest.mark.parametrize(
    ("op", "at", "slopes"),
    [
        (functional.relu, [-1, 0, 1], [0, 0, 1]),
        (functional.relu6, [0, 3, 6], [0, 1, 0]),
        (functional.hardtanh, [-1, 0, 1], [0, 1, 0]),
        (functional.hardsigmoid, [-3, 0, 3], [0, 1 / 6, 0]),
        (functional.hardswish, [-3, 0, 3], [0, 0.5, 1]),
        (functional.hardshrink, [-0.5, 0.5, 1], [0, 0, 1]),
        (functional.softshrink, [-0.5, 0.5, 1], [0, 0, 1]),
        (functional.leaky_relu, [0, 1], [0.01, 1]),
        (lambda x: functional.elu(x, 2), [0, 1000], [2, 1]),
        (lambda x: functional.threshold(x, 1, 5), [1, 2], [0, 1]),
        (lambda x: refs.clamp(x, 0, 2), [-1, 0, 2, 3], [0, 1, 1, 0]),
        (lambda x: refs.clamp_min(1, x), [0, 1, 2], [0, 0, 1]),
        (lambda x: refs.maximum(x, 1), [0, 1, 2], [0, 0.5, 1]),
        (lambda x: refs.fmax(x, 1), [0, 1, 2], [0, 1, 1]),
        (lambda x: refs.floor_divide(x, 2), [3], [0]),
        (lambda x: refs.heaviside(x, x), [0, 1], [1, 0]),
        (refs.abs, [-1, 0], [-1, 0]),
        (lambda x: refs.copysign(x, -1), [-1, 0, 1], [1, 0, -1]),
        (lambda x: refs.xlogy(0, x), [0, 2], [0, 0]),
        (lambda x: refs.xlogy(x, math.e), [0, 2], [1, 1]),
        (refs.logit, [-1, 0, 0.5], [nan, inf, 4]),
        (lambda x: refs.logit(x, 0.25), [0, 0.25, 0.75, 1], [0, 16 / 3, 16 / 3, 0]),
        (lambda x: refs.remainder(7, x), [2, -2], [-3, 4]),
        (lambda x: refs.frexp(x).mantissa, [3, 0.25], [0.25, 2]),
        (lambda x: refs.nextafter(x, 1), [0, 1], [1, 0]),
        (lambda x: refs.sqrt(functional.relu(x)), [-1, 0, 4], [0, 0, 0.25]),
    ],
)
def test_slopes_at_kinks_are_pytorchs(op, at, slopes):
    got = refs.func.grad(lambda x: op(x).sum())(refs.as_tensor(np.array(at, np.float64)))
    np.testing.assert_allclose(got.numpy(), slopes)
