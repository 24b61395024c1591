"""The example in each op's docstring gives the output shown."""

import doctest

import pytest

import refs
from tests.docstrings import WITH_EXAMPLES, examples_of, names_in


@pytest.mark.parametrize("op", WITH_EXAMPLES, ids=str)
def test_an_example_holds(op):
    names = names_in(refs, op, op.function)
    test = doctest.DocTest(examples_of(op), names, op.name, None, 0, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert attempted and not failed
