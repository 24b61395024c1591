import numpy as np
import pytest

import prims
import refs
from prims.core import several
from prims.traits import Rounding
from refs.core import as_tensor
from refs.func import jvp, vjp
from tests.prims.samples import PURE

STEP = 1e-6
#: For each prim, the operands in which it has, by design, no true derivative.
CONSTANT = {"prims.stop_gradient": {0}, "prims.polynomial": {0, 1}}
CONSTANT |= {f"prims.{name}": {0} for name in ("airy_ai", "igamma", "igammac", "polygamma", "zeta")}
CONSTANT["prims.ldl"] = {0}


def observed(prim):
    """`prim` with one result, which has no free phase, on the matrices that it is defined for."""
    if prim.traits.rounding is not Rounding.NORMWISE:
        return prim

    def function(a, *rest, **attrs):
        a = as_tensor(a)
        results = several(
            prim(a + a.mH if prim in (prims.cholesky, prims.eigh) else a, *rest, **attrs)
        )
        if prim is prims.svd and len(results) > 1:
            u, s, v = results[0][:, :2], results[1], results[2][:2].mH
            results = u.abs(), s, v.abs(), u @ v.mH
        elif prim in (prims.eig, prims.eigh):
            results = results[0], *(x.abs() for x in results[1:])
        return refs.cat([x.flatten() for x in results])

    function.name, function.__name__ = prim.name, prim.__name__
    return function


CASES = [
    pytest.param(observed(prim), operands, attrs, index, id=f"{prim}-{index}")
    for prim, operands, attrs in PURE
    for index, x in enumerate(operands)
    if x.dtype.kind in "fc"
    and observed(prim)(*operands, **attrs).dtype.kind in "fc"
    and index not in CONSTANT.get(prim.name, ())
]


def direction(like, seed):
    random = np.random.default_rng(seed)
    step = random.normal(size=like.shape)
    return np.asarray(
        step + 1j * random.normal(size=like.shape) if like.dtype.kind == "c" else step
    )


def inner(a, b):
    return np.vdot(np.asarray(a), np.asarray(b)).real


def assert_both_modes_match_differences(function, x):
    u = direction(x, 1)
    above, below = (np.asarray(function(refs.tensor(x + h * u))) for h in (STEP, -STEP))
    difference = (above - below) / (2 * STEP)
    np.testing.assert_allclose(jvp(function, (x,), (u,))[1], difference, rtol=1e-5, atol=1e-7)
    v = direction(above, 2)
    (pulled,) = vjp(function, x)[1](v)
    assert (pulled.shape, pulled.dtype) == (x.shape, x.dtype)
    assert inner(pulled, u) == pytest.approx(inner(v, difference), rel=1e-5, abs=1e-7)


def with_operand(operands, index, x):
    return [x if i == index else operand for i, operand in enumerate(operands)]


@pytest.mark.parametrize(("prim", "operands", "attrs", "index"), CASES)
def test_first_derivatives_match_finite_differences(prim, operands, attrs, index):
    assert_both_modes_match_differences(
        lambda x: prim(*with_operand(operands, index, x), **attrs), operands[index]
    )


@pytest.mark.parametrize("mode", ["forward", "reverse"])
@pytest.mark.parametrize(("prim", "operands", "attrs", "index"), CASES)
def test_second_derivatives_match_finite_differences(prim, operands, attrs, index, mode):
    cotangent = direction(prim(*operands, **attrs), 3)
    others = [i for i, x in enumerate(operands) if x.dtype.kind in "fc"]
    for first in set(others) - CONSTANT.get(prim.name, set()):

        def derivative(x, first=first):
            point = with_operand(operands, index, x)

            def function(y):
                return prim(*with_operand(point, first, y), **attrs)

            if mode == "forward":
                return jvp(function, (point[first],), (direction(operands[first], 4),))[1]
            return vjp(function, point[first])[1](cotangent)[0]

        assert_both_modes_match_differences(derivative, operands[index])


def test_every_prim_with_an_inexact_operand_and_result_is_checked():
    checked = {case.values[0].__name__ for case in CASES}
    integral = (
        "idiv bitwise_and bitwise_or bitwise_xor shift_left shift_right iota argreduce argsort"
    )
    others = "eq lt le stop_gradient airy_ai polynomial ldl random nonzero item check"
    assert prims.PRIMS.keys() - checked == {*integral.split(), *others.split()}


def test_stop_gradient_is_constant_in_both_modes():
    x = np.array(2.0)
    assert refs.func.grad(lambda x: x * prims.stop_gradient(x))(x).item() == 2
    assert jvp(lambda x: x * prims.stop_gradient(x), (x,), (np.array(1.0),))[1].item() == 2


def test_zeta_refuses_a_derivative_in_its_exponent():
    with pytest.raises(NotImplementedError, match="not differentiable"):
        refs.func.grad(lambda a: prims.zeta(a, np.array(1.0)))(np.array(2.0))
