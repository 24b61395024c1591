import numpy as np
import pytest
from scipy import special

import decomp
import prims
from decomp.compiler import coefficients
from scripts.fit_coefficients import polynomials

#: Each function in float64, and the bound in ULPs on its approximation.
TRUTHS = {
    "exp": (np.exp, 1.5),
    "expm1": (np.expm1, 2),
    "log": (np.log, 1.5),
    "log1p": (np.log1p, 2),
    "tanh": (np.tanh, 3),
    "erf": (special.erf, 1.5),
    "erfc": (special.erfc, 7),
}
SPECIAL = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 3.4e38, 88.72, -103])


@pytest.mark.parametrize("jitted", [True, False])
@pytest.mark.parametrize("name", TRUTHS)
def test_approximations_hold_with_and_without_fused_multiply_adds(name, jitted):
    x = np.append(np.arange(0, 2**32, 16411).astype(np.uint32).view(np.float32), SPECIAL)
    prim, (truth, bound) = prims.PRIMS[name], TRUTHS[name]
    found = np.asarray((decomp.jit(prim) if jitted else decomp.approximation_table[prim])(x))
    with np.errstate(all="ignore"):
        exact = truth(x.astype(np.float64))
        rounded = exact.astype(np.float32)
        errors = np.abs(found - exact) / np.spacing(np.abs(rounded))
        if name == "erfc" and not jitted:  # Its argument's square is then rounded.
            errors -= np.clip(x, 0, 10) ** 2
    finite = np.isfinite(rounded)
    assert errors[finite].max() <= bound
    np.testing.assert_array_equal(found[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(found[x == 0]), np.signbit(rounded[x == 0]))


def test_a_back_end_can_lower_with_the_table():
    x = np.float32([-3, 0.5])
    supported = decomp.TARGETS["prims"] - {"prims.tanh", "prims.exp", "prims.expm1"}
    low = decomp.lower(decomp.trace(prims.tanh, x), supported, decomp.approximation_table)
    assert "prims.bitcast" in low.op_counts()
    np.testing.assert_allclose(low(x), np.tanh(x), rtol=4e-7)


def test_the_coefficients_are_those_that_the_script_derives():
    grid = np.linspace(0, 0.3, 7)
    for name, _, derived in polynomials():
        found, expected = (
            np.polyval(c[::-1], grid) for c in (getattr(coefficients, name), derived)
        )
        np.testing.assert_allclose(found, expected, rtol=1e-5)
