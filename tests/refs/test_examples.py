"""The example in each op's docstring gives the output shown."""

import doctest
import math

import pytest

import refs
from refs.core.namespaces import load_deferred
from refs.core.ref import REFS

load_deferred()
F = refs.nn.functional
NAMES = {"F": F, "inf": math.inf, "nan": math.nan} | vars(F) | vars(refs)


@pytest.mark.parametrize("name", [n for n, op in REFS.items() if ">>>" in (op.body.__doc__ or "")])
def test_an_example_holds(name):
    function = REFS[name].function
    names = NAMES | {function.__name__: function}
    test = doctest.DocTestParser().get_doctest(function.__doc__, names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert attempted and not failed
