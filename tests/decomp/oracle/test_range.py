"""The oracle is right at the ends of float64's range, whether or not longdouble is any wider.

`make narrow` runs these tests, with others, where it is not.
"""

from fractions import Fraction

import mpmath
import numpy as np
import pytest

import decomp
import refs
from decomp.oracle.numerics.hardware import DOUBLE, EXTENDED
from decomp.oracle.numerics.multiprecision import multiprecision

mp = mpmath.MPContext()
mp.prec = 3000
F64 = ["float64"]
LEAST, MOST = 5e-324, np.finfo(np.float64).max


def nearest(x):
    sign, digits, exponent, _ = x._mpf_
    return float((-1) ** sign * int(digits) * Fraction(2) ** int(exponent))


@pytest.mark.parametrize(
    ("op", "points"),
    [
        ("exp", [-700, -708.5, -744, -745.2, 709.7]),
        ("tanh", [1e-300, -1e-310, LEAST]),
        ("erfc", [26, 27.2]),
        ("sqrt", [LEAST, 3e-310, MOST]),
        ("log", [LEAST, MOST]),
        ("sinh", [-710.4, 1e-320]),
    ],
)
def test_a_function_is_correctly_rounded_at_the_ends(op, points):
    expected = [nearest(getattr(mp, op)(x)) for x in points]
    assert decomp.exact(op, np.array(points, float)).tolist() == expected


@pytest.mark.parametrize(
    ("op", "args", "expected"),
    [
        ("sum", [[1e308, 1e308, 1e-300, -1e308, -1e308]], 1e-300),
        ("sum", [[MOST, MOST, LEAST, -MOST, -MOST]], LEAST),
        ("dot", [[1e300, 1e300, 3e-160], [1e300, -1e300, 1e-160]], 3e-320),
        ("dot", [[2.0**-538] * 4, [2.0**-538] * 4], LEAST),
        ("prod", [[2.0**1000] * 20 + [2.0**-1000] * 20 + [0.1]], 0.1),
        ("prod", [[2.0**-1000] * 2 + [2.0**1000] * 2], 1),
        ("mean", [[MOST, MOST]], MOST),
        ("vector_norm", [[3 * LEAST, 4 * LEAST]], 5 * LEAST),
    ],
)
def test_nothing_overflows_or_underflows_on_the_way(op, args, expected):
    assert decomp.exact(op, *map(np.array, args)) == expected


@pytest.mark.parametrize("power", [2.0**600, 2.0**-600])
def test_scaling_by_a_power_of_two_is_not_taken_for_exact_when_it_leaves_the_range(power):
    there_and_back = decomp.define_op("range.scaled", replace=True)(lambda x: x * power / power)
    x = np.array([1e300, 1e-300])
    assert decomp.exact(there_and_back, x).tolist() == x.tolist()


def test_the_fourier_transform_keeps_what_is_left_of_a_cancellation():
    x = np.array([1e300, 1e-300, -1e300, 0])
    assert decomp.exact("fft.fft", x).tolist()[::2] == [1e-300, -1e-300]


@pytest.mark.parametrize(
    ("op", "right", "wrong_where"),
    [
        ("tanh", np.tanh, lambda x: (abs(x) > 0) & (abs(x) < 1e-295)),
        ("exp", np.exp, lambda x: (x < -690) & (x > -730)),
        ("exp", np.exp, lambda x: (x > 700) & (x < 709.78)),
        ("sqrt", np.sqrt, lambda x: (x > 0) & (x < 1e-308)),
    ],
)
def test_a_fault_at_an_end_is_found_and_the_right_kernel_passes(op, right, wrong_where):
    report = decomp.check(op, right, dtypes=F64)
    assert report.ok and not report.notes
    wrong = decomp.check(op, lambda x: right(x) * np.where(wrong_where(x), 0.999, 1), dtypes=F64)
    assert wrong.status == "FAILED"


@pytest.mark.parametrize("op", ["sum", "dot"])
def test_every_call_in_float64_is_compared(op):
    report = decomp.check(op, dtypes=F64)
    assert report.ok and not report.notes, report


@pytest.mark.parametrize(("factor", "ok"), [(1, True), (0.999, False)])
def test_a_scale_that_overflows_does_not_excuse_every_value(factor, ok):
    huge = np.array([1.5e308])
    assert decomp.check("silu", lambda x: x * factor, dtypes=[], inputs=huge).ok == ok


NEAR_POLES = np.array(
    [-n + side * 2.0**-k for n in (1, 4, 37) for k in (5, 20, 44) for side in (1, -1)]
)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("digamma", [*NEAR_POLES, -1e-300, -0.5040830082644554, -1e15 - 0.25, 1.4616321449683623]),
        ("lgamma", [*NEAR_POLES, -1e-300, -2.4570247382208006, -1e15 - 0.25, 1 + 2.0**-40]),
        ("erfinv", [1 - 2.0**-53, -1 + 2.0**-30, 1e-300]),
        ("ndtri", [1e-300, 0.5 + 2.0**-53, 0.5 - 2.0**-30, 1 - 2.0**-53]),
        ("erfcx", [-26.5, -7.5, 0.505, 1e9, 1e290]),
        ("erfc", [-6, 0.4, 2.1, 25.9, 27]),
    ],
)
def test_a_special_kernel_is_within_its_stated_error_near_poles_and_zeros(name, points):
    precise, x = multiprecision(400), np.array(points, float)
    with np.errstate(all="ignore"):
        y = precise.split(precise.bounds(name, precise.lift(x))[0])[0]
        for hardware in (DOUBLE, EXTENDED):
            lo, hi = (end.astype(float) for end in hardware.bounds(name, hardware.lift(x)))
            assert np.all((lo <= y) & (y <= hi)), x[~((lo <= y) & (y <= hi))]


def test_a_function_of_refs_with_digamma_is_judged_rightly_near_a_pole():
    psi = decomp.define_op("range.psi", replace=True)(lambda x: refs.digamma(x))
    expected = np.array([nearest(mp.digamma(x)) for x in NEAR_POLES[:6]])
    for factor, ok in ((1, True), (1 + 1e-12, False)):
        kernel = lambda x, factor=factor: expected[: x.size] * factor  # noqa: E731
        assert decomp.check(psi, kernel, inputs=NEAR_POLES[:6], max_ulp=4).ok == ok
