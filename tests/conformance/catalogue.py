"""The entries of PyTorch's OpInfo database that we answer for, and how each is called."""

import functools
import operator
from pathlib import Path

import torch
from torch.testing._internal import common_methods_invocations as database

#: The names that must pass, whether or not refs has them.
OPERATORS = Path(__file__).with_name("operators.txt").read_text().split()

_FOREACH = [
    *database.foreach_unary_op_db,
    *database.foreach_binary_op_db,
    *database.foreach_pointwise_op_db,
    *database.foreach_reduce_op_db,
    *database.foreach_other_op_db,
]
FOREACH = [info.name for info in _FOREACH]

#: The entries whose samples are not the arguments of the function or method of that name.
_SPELLINGS = {
    "einsum": lambda lib, operands, equation: lib.einsum(equation, operands),
    "where": lambda lib, x, condition, y, **kw: lib.where(condition, x, y, **kw),
    "nn.functional.embedding": lambda lib, w, i, **kw: lib.nn.functional.embedding(i, w, **kw),
    "nn.functional.embedding_bag": lambda lib, w, i, **kw: lib.nn.functional.embedding_bag(
        i, w, **kw
    ),
    "normal@number_mean": lambda lib, std, mean, *a, **kw: lib.normal(mean, std, *a, **kw),
    "normal@in_place": lambda lib, x, *a, **kw: x.normal_(*a, **kw),
    "zero_": lambda lib, x: x.clone().zero_(),
    **{
        name: lambda lib, x, *a, name=name, **kw: getattr(x, f"{name}_")(*a, **kw)
        for name in ("cauchy", "exponential", "geometric", "log_normal", "uniform")
    },
}


def entries(name):
    """The variants of `name` in the database."""
    return [info for info in (*database.op_db, *_FOREACH) if info.name == name]


def label(info):
    """The name of an entry, with its variant."""
    return f"{info.name}@{info.variant_test_name}" if info.variant_test_name else info.name


def function_named(name):
    """A program that calls the function `name` of the library that it is handed."""
    return lambda lib, *args, **kwargs: operator.attrgetter(name)(lib)(*args, **kwargs)


def method_named(name):
    """A program that calls a method, or reads a property, of its first argument."""

    def program(lib, x, *args, **kwargs):
        member = getattr(x, name)
        return member(*args, **kwargs) if callable(member) else member

    return program


@functools.cache
def is_function(name):
    """Whether PyTorch has a function of this name."""
    return callable(functools.reduce(lambda x, n: getattr(x, n, None), name.split("."), torch))


def is_respelled(info):
    """Whether the samples of `info` suit only `program_of(info)`, and no other form."""
    return label(info) in _SPELLINGS


def program_of(info):
    """The entry as `program(lib, *args, **kwargs)`, where `lib` is torch or refs."""
    if is_respelled(info):
        return _SPELLINGS[label(info)]
    return function_named(info.name) if is_function(info.name) else method_named(info.name)
