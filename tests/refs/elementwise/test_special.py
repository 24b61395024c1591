"""Bessel's functions, the relatives of gamma and the orthogonal polynomials, against mpmath."""

import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import decomp
import prims
import refs
from refs import special

inf, nan = math.inf, math.nan
POSITIVE = [1e-200, 0.3, 1.9, 7.25, 24.0, 26.5, 300.0]
UNARY = {
    "bessel_j0": lambda x: mp.besselj(0, x),
    "bessel_j1": lambda x: mp.besselj(1, x),
    "bessel_y0": lambda x: mp.bessely(0, x),
    "bessel_y1": lambda x: mp.bessely(1, x),
    "i0": lambda x: mp.besseli(0, x),
    "i1": lambda x: mp.besseli(1, x),
    "modified_bessel_i0": lambda x: mp.besseli(0, x),
    "modified_bessel_i1": lambda x: mp.besseli(1, x),
    "i0e": lambda x: mp.besseli(0, x) / mp.exp(abs(x)),
    "i1e": lambda x: mp.besseli(1, x) / mp.exp(abs(x)),
    "modified_bessel_k0": lambda x: mp.besselk(0, x),
    "modified_bessel_k1": lambda x: mp.besselk(1, x),
    "scaled_modified_bessel_k0": lambda x: mp.besselk(0, x) * mp.exp(x),
    "scaled_modified_bessel_k1": lambda x: mp.besselk(1, x) * mp.exp(x),
    "spherical_bessel_j0": mp.sinc,
    "airy_ai": mp.airyai,
}
POLYNOMIALS = {
    "chebyshev_polynomial_t": mp.chebyt,
    "chebyshev_polynomial_u": mp.chebyu,
    "chebyshev_polynomial_v": lambda n, x: mp.jacobi(n, -0.5, 0.5, x) * 4**n / math.comb(2 * n, n),
    "chebyshev_polynomial_w": lambda n, x: mp.jacobi(n, 0.5, -0.5, x) * 4**n / math.comb(2 * n, n),
    "hermite_polynomial_h": mp.hermite,
    "hermite_polynomial_he": lambda n, x: mp.hermite(n, x / mp.sqrt(2)) / mp.sqrt(2) ** n,
    "laguerre_polynomial_l": lambda n, x: mp.laguerre(n, 0, x),
    "legendre_polynomial_p": mp.legendre,
}
POLYNOMIALS |= {
    f"shifted_{name}": lambda n, x, plain=plain: plain(n, 2 * x - 1)
    for name, plain in POLYNOMIALS.items()
    if "chebyshev" in name
}


@np.vectorize(excluded=[0], otypes=[float])
def by_mpmath(function, *xs):
    with mp.workprec(120):
        return float(function(*(x if isinstance(x, int) else mp.mpf(x) for x in xs)))


def assert_op_and_oracle_give(op, args, wanted, rtol):
    assert_allclose(op(*args), wanted, rtol)
    assert_array_equal(decomp.exact(op, *args), wanted)


@pytest.mark.parametrize("name", UNARY)
def test_a_function_of_one_operand_is_its_definition(name):
    x = np.array(POSITIVE if "_k" in name or "_y" in name else [*POSITIVE, -0.7, -13.0, -40.5])
    assert_op_and_oracle_give(getattr(special, name), [x], by_mpmath(UNARY[name], x), 1e-13)


@pytest.mark.parametrize("name", POLYNOMIALS)
def test_a_polynomial_is_its_definition(name):
    x, n = np.array([[-2.3], [-0.35], [0.15], [0.9], [7.0]]), np.array([3, 0, 17, 1, 2, 3])
    wanted = by_mpmath(POLYNOMIALS[name], n, x)
    assert_op_and_oracle_give(getattr(special, name), [x, n], wanted, 1e-12)


def test_a_degree_is_truncated_and_has_a_limit():
    degrees = np.array([2.9, -0.5, -1, nan, inf, 10_000, 10_001])
    assert_array_equal(special.chebyshev_polynomial_u(1, degrees), [3, 1, 0, 0, 0, 10_001, nan])


def test_a_polynomial_overflows_with_its_sign():
    assert special.legendre_polynomial_p(np.array([-1e308, -9, 9]), 999).tolist() == [
        -inf,
        -inf,
        inf,
    ]
    signs = [float(mp.sign(mp.hermite(n, 0.5))) for n in range(400, 404)]
    assert_array_equal(
        special.hermite_polynomial_h(0.5, np.arange(400, 404)), np.multiply(signs, inf)
    )


@pytest.mark.parametrize("name", ["bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1"])
def test_a_far_operand_keeps_its_phase(name):
    x = np.float32([1e9, 3e17, 2e38])
    assert_allclose(getattr(special, name)(x), by_mpmath(UNARY[name], x.astype(float)), 1e-7)


def test_i0_overflows_no_sooner_than_its_value():
    assert_allclose(
        refs.i0(np.float32([91, -91, 92])), [float(mp.besseli(0, 91))] * 2 + [inf], 1e-6
    )


@pytest.mark.parametrize(("op", "upper"), [(refs.igamma, False), (refs.igammac, True)])
def test_the_incomplete_gamma_functions_are_their_integrals(op, upper):
    def integral(a, x):
        return mp.gammainc(a, *((x, mp.inf) if upper else (0, x)), regularized=True)

    a, x = np.array([0.01, 1, 4.5, 40, 1500, 1e-200]), np.array([3, 1e-9, 4, 90, 1450, 2])
    assert_op_and_oracle_give(op, [a, x], by_mpmath(integral, a, x), 1e-12)


def test_igamma_is_right_in_the_tail_of_a_large_shape_and_for_subnormal_results():
    a, x = 4e7, 4e7 - 35_000
    # Kummer's series, with as many terms as it needs.
    series = 1 + np.cumprod(x / (a + np.arange(1, 60_000))).sum()
    first = by_mpmath(lambda a, x: x**a / mp.exp(x) / mp.gamma(a + 1), a, x)
    assert_allclose(refs.igamma(np.array(a), np.array(x)), first * series, 1e-11)
    assert_allclose(refs.igammac(np.array(1.0), np.array(720.0)), math.exp(-720), 1e-10)


@pytest.mark.parametrize("n", [0, 1, 2, 5, 20])
def test_polygamma_is_a_derivative_of_digamma(n):
    x = np.array([0.25, 3, 100, -0.3, -20.75])
    wanted = by_mpmath(mp.polygamma, n, x)
    assert_op_and_oracle_give(refs.polygamma, [n, x], wanted, 1e-13)
    assert_allclose(refs.tensor(x).float().polygamma_(n), wanted, 1e-5)


def test_polygamma_is_finite_where_its_factors_are_not():
    assert_allclose(refs.polygamma(200, np.array(80.0)), by_mpmath(mp.polygamma, 200, 80), 1e-12)
    assert_allclose(refs.polygamma(20, np.array(1e16)), -math.factorial(19) / 1e300 / 1e20, 1e-13)


def test_zeta_takes_no_time_far_below_zero():
    # All but a negligible part of the sum over the integers, which is pi^2 / sin(pi q)^2.
    assert_allclose(special.zeta(2, np.array(-1e15 - 0.25)), 2 * math.pi**2, 1e-14)


def test_polygamma_refuses_an_order_that_is_no_count():
    with pytest.raises(RuntimeError, match="cannot be -1"):
        refs.polygamma(-1, refs.ones(1))
    with pytest.raises(TypeError, match="must be an int"):
        refs.polygamma(1.5, refs.ones(1))


@pytest.mark.parametrize("name", ["i0", "i1", "i0e", "i1e"])
def test_a_gradient_is_the_slope_at_zero_too(name):
    x = np.array([0, 1e-12, -0.7, 30])
    slopes = refs.func.grad(lambda x: getattr(special, name)(x).sum())(x)
    wanted = by_mpmath(lambda x: mp.diff(UNARY[name], x), x)
    assert_allclose(slopes, wanted, 1e-12, 1e-16)


def test_only_what_pytorch_differentiates_has_a_gradient():
    x = refs.ones(2, requires_grad=True)
    tracked = {name for name in UNARY if getattr(special, name)(x).requires_grad}
    assert tracked == {"i0", "i1", "i0e", "i1e"}
    assert not special.legendre_polynomial_p(x, x).requires_grad


def test_fused_groups_that_differ_only_in_a_kind_are_not_one():
    def f(x):
        return (special.bessel_j0(x) * 2).flip(0), (special.bessel_y0(x.flip(0)) * 2).flip(0)

    x = np.linspace(1, 2, 200_000)
    for got, wanted in zip(decomp.lower(decomp.trace(f, x))(x), f(refs.tensor(x)), strict=True):
        assert_array_equal(got, wanted)


def test_a_prim_refuses_an_unknown_kind():
    with pytest.raises(RuntimeError, match="kind must be one of j0, j1"):
        prims.bessel(np.ones(1), kind="j2")
