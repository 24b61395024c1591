"""`exact` is correctly rounded, as fractions, mpmath and worked values show."""

import math
import subprocess
import sys
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import decomp
import prims
import refs
from decomp.names import resolve
from decomp.oracle.entries import has_formula
from decomp.oracle.formulas.applying import application
from decomp.oracle.numerics.hardware import DOUBLE, EXTENDED, KERNELS
from decomp.oracle.numerics.multiprecision import multiprecision
from decomp.oracle.truth import formula_of, truth
from prims.dtypes import finfo
from refs.core.ref import REFS

inf, nan = math.inf, math.nan
FLOATS = [refs.float16, refs.bfloat16, refs.float32, refs.float64]
mp = mpmath.MPContext()
mp.prec = 3500


def nearest(number, dtype):
    """A Fraction or an mpf, rounded once."""
    info = finfo(dtype)
    if not isinstance(number, Fraction):
        if abs(number) < mp.ldexp(1, -1100) or abs(number) > mp.ldexp(1, 1100):
            return math.copysign(0.0 if abs(number) < 1 else inf, mp.sign(number))
        number = Fraction(int(mp.ldexp(number, 2400)), 2**2400)
    binade = abs(number.numerator).bit_length() - number.denominator.bit_length()
    binade -= abs(number) < Fraction(2) ** binade
    unit = Fraction(2) ** (max(binade, info.minexp) - info.nmant)
    rounded = round(number / unit) * unit
    return float(rounded) if abs(rounded) <= float(info.max) else inf if number > 0 else -inf


def spread(dtype, count, seed=0):
    """Numbers of every size, and as many of ordinary size."""
    rng, info = np.random.default_rng(seed), finfo(dtype)
    sizes = 2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 1, count)
    return np.concatenate([sizes * rng.choice([-1, 1], count), rng.normal(0, 6, count)]).astype(
        dtype
    )


def listed(x):
    return x.astype(np.float64).tolist()


def fractions(x):
    return np.vectorize(Fraction, otypes=[object])(x.astype(np.float64))


def assert_same(actual, expected):
    """Equal, in NaN and in the sign of zero too."""
    assert list(map(repr, np.ravel(listed(actual)))) == list(map(repr, np.ravel(expected) + -0.0))


def ndtr(x):
    return mp.ncdf(x) if abs(x) < 100 else mp.mpf(x > 0) + mp.exp(-5000)


TEXTBOOK = {
    "elu": lambda x: x if x > 0 else mp.expm1(x),
    "softplus": lambda x: x if x > 20 else mp.log1p(mp.exp(x)),
    "silu": lambda x: x / (1 + mp.exp(-x)),
    "gelu": lambda x: x * ndtr(x),
    "tanhshrink": lambda x: x - mp.tanh(x),
    "sinc": lambda x: mp.sincpi(x),
    "sin": mp.sin,
    "cosh": mp.cosh,
    "rad2deg": mp.degrees,
}


def test_every_pointwise_op_has_a_formula():
    pointwise = [op for op in (*REFS.values(), *prims.PRIMS.values()) if op.pointwise]
    # It reads bits, and is no function of a number.
    assert [op for op in pointwise if not has_formula(op)] == [prims.bitcast]
    assert all(formula_of(op) is not None for op in pointwise if op is not prims.bitcast)


def test_a_formula_is_shown_without_its_special_cases():
    assert str(formula_of(resolve("hypot"))) == "sqrt(x**2 + y**2)"
    assert formula_of(resolve("sum")) is None


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("op", TEXTBOOK)
def test_a_function_is_correctly_rounded(op, dtype):
    x = spread(dtype, 12)
    expected = [nearest(TEXTBOOK[op](mp.mpf(v)), dtype) for v in listed(x)]
    result = decomp.exact(op, x)
    assert (result.dtype, listed(result)) == (dtype, expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_arithmetic_rounds_once(dtype):
    a, b, c = (spread(dtype, 100, seed) for seed in range(3))
    p, q, r = map(fractions, (a, b, c))
    for result, numbers in [
        (decomp.exact("addcmul", a, b, c), p + q * r),
        (decomp.exact("div", a, b), p / q),
        (decomp.exact("remainder", a, b), p % q),
        (decomp.exact("floor_divide", a, b), p // q),
    ]:
        assert listed(result) == [nearest(Fraction(x), dtype) for x in numbers]


@pytest.mark.parametrize(
    ("dtype", "half_ulp"), [(refs.float16, 2.0**-11), (refs.bfloat16, 2.0**-8)]
)
def test_a_half_is_not_rounded_twice(dtype, half_ulp):
    wide = 1 + half_ulp + np.array([2.0**-40, 0, -(2.0**-40)])
    assert listed(decomp.exact(prims.convert_element_type, wide, dtype)) == [1 + 2 * half_ulp, 1, 1]


@pytest.mark.parametrize(
    ("op", "args", "expected"),
    [
        ("exp2", [[-149, -150, -149.5, 128]], [2.0**-149, 0.0, 2.0**-149, inf]),
        ("gelu", [[-100, -inf, inf, -0.0]], [-0.0, nan, inf, -0.0]),
        ("tanhshrink", [[-1e-30, 1e-30]], [-0.0, 0.0]),
        ("logaddexp", [[-inf, inf, 2.0**127], [-inf, inf, 2.0**127]], [-inf, inf, 2.0**127]),
        ("hypot", [[inf, 3 * 2.0**100], [nan, 4 * 2.0**100]], [inf, 5 * 2.0**100]),
        ("pow", [[nan, 1, -0.0, -8], [0, nan, -1, 0.5]], [1, 1, -inf, nan]),
        ("xlogy", [[0, 0, 1], [0, nan, 0]], [0.0, nan, -inf]),
        ("floor_divide", [[1, inf, -1], [0, 2, inf]], [inf, nan, -1]),
        ("nextafter", [[0, -(2.0**-149), 1], [1, 0, 0]], [2.0**-149, -0.0, 1 - 2.0**-24]),
        ("ceil", [[-0.5]], [-0.0]),
        ("digamma", [[0.0, -0.0, -1]], [-inf, inf, nan]),
    ],
)
def test_edges_in_float32(op, args, expected):
    assert_same(decomp.exact(op, *(np.float32(x) for x in args)), np.array(expected, float))


def test_integers_are_exact_and_wrap():
    big = np.array([2**62 + 1, -7])
    assert decomp.exact("mul", big, 3).tolist() == [3 * (2**62 + 1) - 2**64, -21]
    assert decomp.exact("floor_divide", big, 2).tolist() == [2**61, -4]
    assert decomp.exact("pow", np.int8([3, -1, 2]), np.int8([101, -3, -1])).tolist() == [
        3**101 % 256,
        -1,
        0,
    ]
    assert decomp.exact("add", np.array([True, False]), True).tolist() == [True, True]


@pytest.mark.parametrize("op", ["exp", "log", "sqrt", "tanh", "asin", "log1p", "expm1", "atanh"])
def test_each_part_of_a_complex_result_is_correctly_rounded(op):
    z = np.complex64([1.5 - 2j, 1e-20 + 1e-30j, -3 + 1e-25j, 0.25 + 40j])
    numbers = [getattr(mp, op)(mp.mpc(v)) for v in z.tolist()]
    expected = [
        complex(nearest(w.real, refs.float32), nearest(w.imag, refs.float32)) for w in numbers
    ]
    assert decomp.exact(op, z).tolist() == expected


def test_the_sign_of_zero_picks_the_side_of_a_branch_cut():
    z = np.array([complex(-4, 0.0), complex(-4, -0.0)])
    assert decomp.exact("sqrt", z).tolist() == [2j, -2j]
    assert decomp.exact("log1p", z).imag.tolist() == [math.pi, -math.pi]
    assert decomp.exact("exp", z * -250).tolist() == [inf, inf]


@pytest.mark.parametrize("name", sorted(KERNELS.keys() - {"logb"}))
def test_the_bounds_from_hardware_hold_those_from_mpmath(name):
    binary = "add mul div pow atan2 fmod zeta igamma igammac polygamma"
    arity = 2 if name in (*binary.split(), *prims.polynomial.traits.modes["kind"]) else 1
    near = np.random.default_rng(1).uniform(-1.1, 1.1, 20)
    xs = [np.append(spread(refs.float32, 20, seed), near + seed) for seed in range(arity)]
    precise = multiprecision(400)
    with np.errstate(all="ignore"):
        middle = precise.floats(precise.bounds(name, *map(precise.lift, xs))[0])
        for hardware in (DOUBLE, EXTENDED):
            lo, hi = hardware.bounds(name, *map(hardware.lift, xs))
            # `floats` keeps 53 bits, and `lo` and `hi` then round to the same side of them.
            lo, hi, y = (end.astype(np.float64) for end in (lo, hi, middle))
            assert np.all((lo <= y) & (y <= hi) | np.isnan(lo) & np.isnan(y))


@pytest.mark.parametrize(
    "name",
    [
        "logaddexp", "logaddexp2", "logit", "sinc", "log_ndtr", "softplus", "gelu", "tanhshrink",
        "logsigmoid", "mish",
    ],
)  # fmt: skip
def test_a_stable_form_agrees_with_its_definition(name):
    x = np.array([-40, -2.5, -2e-4, 1e-5, 0.125, 0.3, 0.75, 3, 35])
    args = (x, x[::-1]) if name.startswith("logaddexp") else (x,)
    options = {"gelu": {"approximate": "tanh"}, "softplus": {"threshold": 99.0}}.get(name, {})
    applied = application(resolve(name), args, options)
    with np.errstate(all="ignore"):
        a, b = (applied.box(term, multiprecision(400)) for term in applied.terms)
        assert np.all((a.lo <= b.hi) & (b.lo <= a.hi) | (a.lo != a.lo) & (b.lo != b.lo))
        assert np.all(a.width < 1e-25)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ops_without_a_formula_round_once(dtype):
    a, b = (np.random.default_rng(seed).normal(3, 2, (5, 7)).astype(dtype) for seed in (0, 1))
    p, q = fractions(a), fractions(b)
    centred = p - p.sum(1, keepdims=True) / 7
    for result, numbers in [
        (decomp.exact("sum", a, 1), p.sum(1)),
        (decomp.exact("mean", a, 0), p.sum(0) / 5),
        (decomp.exact("var", a, 1), (centred**2).sum(1) / 6),
        (decomp.exact("cumsum", a, 1), p.cumsum(1)),
        (decomp.exact("cumprod", a, 0), p.cumprod(0)),
        (decomp.exact("prod", a, 1), p.prod(1)),
        (decomp.exact("matmul", a, b.T), p @ q.T),
        (decomp.exact("addmm", a[:, :5], a, b.T), p[:, :5] + p @ q.T),
    ]:
        assert listed(result.ravel()) == [nearest(x, dtype) for x in numbers.ravel()]


@pytest.mark.parametrize("dtype", [refs.float32, refs.float64], ids=str)
def test_softmax_and_the_fourier_transform_round_once(dtype):
    x = np.array([0.3, -7, 11.5, 2, -90], dtype)
    numbers = [mp.mpf(v) for v in listed(x)]
    total = sum(map(mp.exp, numbers))
    assert listed(decomp.exact("softmax", x, 0)) == [
        nearest(mp.exp(v) / total, dtype) for v in numbers
    ]
    waves = [
        sum(v * mp.expjpi(mp.mpf(-2) * j * k / 5) for j, v in enumerate(numbers)) for k in range(5)
    ]
    expected = [complex(nearest(w.real, dtype), nearest(w.imag, dtype)) for w in waves]
    assert decomp.exact("fft.fft", x).tolist() == expected


def test_cancellation_and_overflow_on_the_way_are_not_copied():
    assert decomp.exact("sum", np.array([1e308, 1e308, 1e-300, -1e308, -1e308])) == 1e-300
    assert decomp.exact("prod", np.float32([2.0**100] * 200 + [2.0**-100] * 200)) == 1

    @decomp.define_op("exactness.naive_softplus", replace=True)
    def naive_softplus(x):
        return refs.log(1 + refs.exp(x))

    expected = [nearest(mp.log1p(mp.exp(-80)), refs.float32), 1e5]
    assert listed(decomp.exact(naive_softplus, np.float32([-80, 1e5]))) == expected


def test_results_keep_their_structure_and_arguments_their_values():
    x = np.float32([3, -1, 2])
    values, indices = decomp.exact(refs.sort, refs.from_numpy(x))
    assert (values.tolist(), indices.tolist()) == ([-1, 2, 3], [1, 2, 0])
    assert decomp.exact("relu", x, inplace=True).tolist() == [3, 0, 2] and x[1] == -1
    assert decomp.exact("exp", np.zeros((0, 3), np.float32)).shape == (0, 3)
    assert type(decomp.exact("exp", 0.0)) is np.ndarray


def test_a_registered_decomposition_has_no_say():
    table = decomp.Table()
    decomp.register_decomposition("sum", table)(lambda input: input.amax())
    with decomp.use(table):
        assert decomp.exact("sum", np.float32([1, 2])) == 3


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: decomp.exact("celu", x, alpha=0), RuntimeError),
        (lambda x: decomp.exact("sum", x, 3), IndexError),
        (lambda x: decomp.exact("rand_like", x), ValueError),
        (lambda x: decomp.exact("exp", x, out=x), TypeError),
    ],
)
def test_a_call_without_an_exact_value_raises(call, error):
    with pytest.raises(error):
        call(np.ones(2, np.float32))


def test_the_scale_is_the_value_plus_its_slopes():
    def scale(op, *args):
        return truth(resolve(op), args, {}).scale

    x = np.float32([-20, 0.5, 3])
    np.testing.assert_allclose(scale("exp", x), np.exp(x) * (1 + abs(x)), 1e-4)
    np.testing.assert_allclose(scale("floor", x), abs(np.floor(x)))
    np.testing.assert_allclose(scale("sum", x), 23.5)
    assert 1 <= scale("dot", x, x) / (x @ x) <= 4


def test_formulas_and_intervals_are_not_loaded_until_they_are_needed():
    heavy = {"decomp.oracle.formulas", "decomp.oracle.numerics", "decomp.oracle.proofs", "scipy"}
    program = f"import sys, decomp; sys.exit(bool({heavy} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize(
    ("op", "args", "defined"),
    [
        ("neg", [], True),
        ("maximum", [np.float32([-0.0])], False),
        ("elu", [2.0], True),
        ("elu", [-2.0], False),
        ("flip", [(0,)], True),
        ("amax", [], False),
    ],
)
def test_the_sign_of_zero_is_open_where_pytorch_leaves_it(op, args, defined):
    expected = truth(resolve(op), (np.float32([0]), *args), {})
    assert np.all(expected.zero_sign_defined) == defined


def test_the_bits_of_a_float64_are_not_taken_for_complex_parts():
    x = np.array([np.finfo(np.float64).max, 5e-324])
    np.testing.assert_array_equal(decomp.exact("frexp", x), np.frexp(x))


@pytest.mark.parametrize(
    ("op", "args", "wanted", "wrong"),
    [
        ("item", [np.float32([2.5])], 2.5, lambda x: 0.0),
        ("equal", [np.float32([1, 2]), np.float32([1, 3])], False, lambda a, b: True),
        ("one_hot", [np.array([2, 0])], [[0, 0, 1], [1, 0, 0]], lambda x: np.eye(3, dtype=int)[:2]),
        ("bincount", [np.array([3, 1, 1])], [0, 2, 0, 1], lambda x: np.bincount(x)[::-1]),
        (
            "repeat_interleave",
            [np.float32([5, 7]), np.array([1, 2])],
            [5, 7, 7],
            lambda x, n: np.repeat(x, n[::-1]),
        ),
    ],
)
def test_an_op_that_reads_its_data_has_an_exact_value(op, args, wanted, wrong):
    assert np.asarray(decomp.exact(op, *args)).tolist() == wanted
    assert decomp.check(op, dtypes=[], inputs=[tuple(args)]).ok
    assert decomp.check(op, wrong, dtypes=[], inputs=[tuple(args)]).status == "FAILED"


@pytest.mark.skipif(EXTENDED.bits < 64, reason="it is too long for mpmath")
@pytest.mark.parametrize(("gain", "wanted"), [(1, "ok"), (1 + 1e-11, "FAILED")])
def test_a_long_fourier_transform_in_float64_gets_a_verdict(gain, wanted):
    x = np.random.default_rng(0).standard_normal(4099)
    report = decomp.check("fft.fft", lambda x: np.fft.fft(x) * gain, dtypes=[], inputs=x)
    assert report.status == wanted
