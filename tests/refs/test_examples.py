"""Each op's docstring has an example, and each example gives the output shown."""

import doctest

import pytest

import decomp
import refs
from refs.core.ref import REFS, Ref
from refs.foreach.lifting import Foreach
from tests.docstrings import WITH_EXAMPLES, examples_in, examples_of, names_in, names_of
from tests.test_public_api import is_callable, public

#: A pointwise ref may be a one-line formula, and a foreach op is specified by the op that it maps.
NEED_EXAMPLES = [
    op for op in REFS.values() if op.is_built_in and not (op.pointwise or isinstance(op, Foreach))
]
_OF_OPS = {op.function.__doc__ for op in WITH_EXAMPLES}
#: The public functions that have examples of their own but are no ops, such as `cond`.
OTHER_FUNCTIONS = {
    path: x
    for path, x in public()
    if path.startswith("refs.") and is_callable(x) and x.__doc__ not in _OF_OPS and examples_in(x)
}


def require_outputs(name, examples, names):
    test = doctest.DocTest(examples, names, name, None, 0, None)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert attempted and not failed


@pytest.mark.parametrize("op", WITH_EXAMPLES, ids=str)
def test_an_example_holds(op):
    require_outputs(op.name, examples_of(op), names_in(refs, op, op.function))


@pytest.mark.parametrize("path", OTHER_FUNCTIONS)
def test_an_example_of_a_function_that_is_no_op_holds(path):
    require_outputs(path, examples_in(OTHER_FUNCTIONS[path]), names_of(refs))


def test_every_op_that_is_not_pointwise_has_an_example_that_calls_it(monkeypatch):
    running, called, call = [], set(), Ref.call

    def recording(op, arguments):
        if not running:  # A call from the body of another op does not count.
            called.add(op)
        running.append(op)
        try:
            return call(op, arguments)
        finally:
            running.pop()

    def calls_itself(op):
        called.clear()
        if examples_of(op):
            require_outputs(op.name, examples_of(op), names_in(refs, op, op.function))
        # A method may read a plain array itself and leave its op to traces, as `item` does.
        return op in called or any(f".{op.name}()" in x.source for x in examples_of(op))

    monkeypatch.setattr(Ref, "call", recording)
    with decomp.use(decomp.Table()):  # Under a table, no op takes a shortcut past `call`.
        assert [op.name for op in NEED_EXAMPLES if not calls_itself(op)] == []
