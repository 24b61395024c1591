"""A prim's docstring, its kernel and `decomp.check` say the same."""

import doctest
import re

import numpy as np
import pytest

import prims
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
