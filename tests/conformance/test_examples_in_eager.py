"""Eager's opinion of the examples in the docstrings, whose output was printed by the refs."""

import ast
import builtins
import warnings

import numpy as np
import pytest
import torch

import refs
from decomp.names import find
from decomp.oracle.candidates import torch_function
from tests.conformance.conversion import is_tensor, leaves, to_torch
from tests.docstrings import WITH_EXAMPLES, examples_of, names_in

#: Marks a line of an example that shows a difference, or a call that eager cannot make on a CPU.
MARK = "# PyTorch"


class Eager(dict):
    """The names of an example. ATen has the ops that `torch` does not export."""

    def __missing__(self, name):
        if not hasattr(builtins, name) and (op := find(name)) and torch_function(op):
            return torch_function(op)
        raise KeyError(name)


def outcome(source, names):
    is_expression = isinstance(ast.parse(source).body[0], ast.Expr)
    try:
        with warnings.catch_warnings(action="ignore"):
            return (eval if is_expression else exec)(source, {}, names)
    except Exception as error:
        return error


def require_same(ours, eager, source):
    if isinstance(ours, Exception):
        assert isinstance(ours, type(eager)), (source, eager)
        return
    assert not isinstance(eager, Exception), (source, eager)
    for x, y in zip(leaves(ours), leaves(eager), strict=True):
        if is_tensor(x) and x.dtype.itemsize == 1 and y.is_floating_point():
            x, y = x.float(), y.float()
        if isinstance(x, np.dtype):
            assert to_torch(x) == y, source
        elif x is None or isinstance(x, str):
            assert x == y, source
        else:
            torch.testing.assert_close(to_torch(x), y, equal_nan=True, msg=f"{source}{x}\n{y}")


@pytest.mark.parametrize(
    "op", [op for op in WITH_EXAMPLES if not op.traits.random and torch_function(op)], ids=str
)
def test_eager_gives_what_an_example_shows(op):
    ours, eager = names_in(refs, op, op.function), Eager(names_in(torch, op, torch_function(op)))
    for example in examples_of(op):
        expected = outcome(example.source, ours)
        if MARK not in example.source:
            require_same(expected, outcome(example.source, eager), example.source)
