"""A prim's docstring, its kernel and `decomp.check` say the same."""

import doctest
import itertools
import math
import re

import numpy as np
import pytest

import decomp
import prims
from prims.core import each
from tests.docstrings import examples_of

OPS = [*prims.PRIMS.values(), prims.scalar]


@pytest.mark.parametrize("op", [op for op in OPS if examples_of(op)], ids=str)
def test_an_example_holds(op):
    test = doctest.DocTest(examples_of(op), {"np": np, "prims": prims}, op.name, None, 0, None)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed


def test_every_prim_that_is_not_a_pointwise_formula_has_an_example():
    has_attributes = [op for op in OPS if not op.pointwise or "*" in str(op.signature)]
    assert [op for op in has_attributes if not examples_of(op)] == []


@pytest.mark.parametrize("op", OPS, ids=str)
def test_the_text_names_every_operand_attribute_and_mode(op):
    words = set(re.findall(r"\w+", op.__doc__.partition(">>>")[0]))
    modes = [mode for choices in op.traits.modes.values() for mode in choices]
    assert [name for name in (*op.signature.parameters, *modes) if name not in words] == []


inf, nan = math.inf, math.nan
EDGES = [-inf, -3.0, -1.5, -0.0, 0.0, 0.25, 1.0, 2.0, 2.5, inf, nan]


def zeta_rules(a, b):
    yield a == 1, inf
    yield a < 1, nan
    yield b <= 0 and (b == -inf or b.is_integer()), inf
    yield b < 0 and not (a.is_integer() or a == inf), nan
    yield a == inf, inf if b < 1 else 1 if b == 1 else nan
    yield b == inf and a == a, 0


def igamma_rules(a, b):
    yield a < 0 or b < 0, nan
    yield a == 0, 1 if b > 0 else nan
    yield b == 0, 0
    yield a == inf, nan if b == inf else 0
    yield b == inf, 1


def igammac_rules(a, b):
    return ((applies, 1 - value) for applies, value in igamma_rules(a, b))


@pytest.mark.parametrize(
    ("prim", "rules"),
    [(prims.zeta, zeta_rules), (prims.igamma, igamma_rules), (prims.igammac, igammac_rules)],
)
def test_the_numbered_rules_give_every_special_value(prim, rules):
    for a, b in itertools.product(EDGES, repeat=2):
        got = prim(np.array(a), np.array(b)).item()
        wanted = [value for applies, value in [*rules(a, b), (a != a or b != b, nan)] if applies]
        assert repr(got) == repr(float(wanted[0])) if wanted else math.isfinite(got), (a, b)


def with_zeros_flipped(prim):
    def kernel(*operands, **attrs):
        result = prim(*operands, **attrs)
        return np.where(result == 0, -result, result)

    return kernel


def saturating(x, *, dtype):
    if dtype.kind in "iu":
        x = np.clip(np.nan_to_num(x), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return prims.convert_element_type(x, dtype=dtype)


def with_other_signs(a, *, mode="reduced"):
    q, r = prims.qr(a, mode=mode)
    return (q, r) if mode == "raw" else (-q, -r)


def in_reverse(a, *, vectors=True):
    return each(lambda x: x[..., ::-1], prims.eig(a, vectors=vectors))


OTHER_CHOICES = [
    (prims.maximum, lambda a, b: np.where(a == b, a, np.maximum(a, b))),
    (prims.maximum, lambda a, b: np.where(a == b, b, np.maximum(a, b))),
    *((x, with_zeros_flipped(x)) for x in (prims.reduce, prims.scan, prims.matmul, prims.fold)),
    (prims.convert_element_type, saturating),
    (prims.qr, with_other_signs),
    (prims.eig, in_reverse),
]


@pytest.mark.parametrize(("prim", "kernel"), OTHER_CHOICES, ids=[str(x) for x, _ in OTHER_CHOICES])
def test_check_accepts_another_choice_where_the_text_leaves_one_open(prim, kernel):
    assert decomp.check(prim, kernel, dtypes=[np.float32]).ok


def junk_where_it_does_not_fit(x, *, dtype):
    result = prims.convert_element_type(x, dtype=dtype)
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return result
    fits = (np.trunc(x) >= np.iinfo(dtype).min) & (np.trunc(x) < float(np.iinfo(dtype).max + 1))
    return np.where(fits, result, 77)


@pytest.mark.parametrize(
    "name", ["floor", "round", "fmod", "pow", "abs", "tan", "atan2", "expm1", "maximum", "erfc"]
)
def test_a_stock_rule_relies_on_no_choice_of_ours(name):
    values = np.float32([*EDGES, 1e-40, 2.0**31, -(2.0**31), 2.0**63, 1e30, -1e30])
    prim = prims.PRIMS[name]
    operands = [x.ravel() for x in np.meshgrid(*[values] * len(prim.signature.parameters))]
    low = decomp.lower(decomp.trace(prim, *operands), "minimal")
    got = low.run(*operands, kernels={prims.convert_element_type: junk_where_it_does_not_fit})
    np.testing.assert_allclose(got, prim(*operands), rtol=2e-6, atol=1e-44)


def first_wins(x, index, source, *, dim, combiner="set"):
    return prims.scatter(x, np.flip(index, dim), np.flip(source, dim), dim, combiner)


def last_of_equals(x, *, dim, **attrs):
    return x.shape[dim] - 1 - prims.argreduce(np.flip(x, dim), dim, **attrs)


def unstable(x, *, dim, descending=False, **attrs):
    order = prims.argsort(x, dim, **attrs)
    return np.flip(order, dim) if descending else order


BREACHES = [
    (prims.scatter, first_wins, np.float32),
    (prims.argreduce, last_of_equals, np.float32),
    (prims.argsort, unstable, np.float32),
    (prims.maximum, np.fmax, np.float32),
    (prims.floor, lambda x: np.floor(x) + 0, np.float32),
    (prims.fmod, with_zeros_flipped(prims.fmod), np.float32),
    (prims.idiv, np.floor_divide, np.int32),
    (prims.shift_left, lambda a, b: np.left_shift(a, b & 31), np.int32),
]


@pytest.mark.parametrize(("prim", "kernel", "dtype"), BREACHES, ids=[str(x[0]) for x in BREACHES])
def test_check_finds_a_wrong_value_where_the_text_settles_an_edge_case(prim, kernel, dtype):
    kinds = {failure.kind for failure in decomp.check(prim, kernel, dtypes=[dtype]).failures}
    assert kinds and kinds <= {"value", "special value", "zero sign"}
