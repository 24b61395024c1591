"""Calls made of the inputs that a user gives."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from decomp.oracle import pytorch
from decomp.oracle.calls import GIVEN, Call
from decomp.oracle.candidates import as_numpy
from prims.core import Op
from prims.values import as_value


def given_calls(op: Op, inputs: object) -> list[Call]:
    """The calls in `inputs`, which is one of them or an iterable of them.

    A call is an array, a tuple of arguments, a dict of them by name, or a pair `(args, kwargs)`.
    """
    if _is_array(inputs) or isinstance(inputs, Mapping) or as_pair(inputs):
        inputs = [inputs]
    if isinstance(inputs, str) or not isinstance(inputs, Iterable):
        raise TypeError(f"check: inputs must be arrays or tuples of arguments, got {inputs!r}.")
    items = list(inputs)
    whole = Call(tuple(items), {})
    if items and _is_array(items[0]) and _problem(op, whole) is None:
        alone = all(map(_is_array, items)) and not _problem(op, Call(whole.args[:1], {}))
        items = items if alone else [whole.args]
    return [_checked(op, _as_call(op, item)) for item in items]


def _is_array(x: object) -> bool:
    return pytorch.is_tensor(x) or isinstance(as_numpy(x), np.ndarray)


def as_pair(x: object) -> Call | None:
    """The call that `x` stands for, if it is a pair `(args, kwargs)`."""
    match x:
        case tuple((tuple() | list() as args, Mapping() as kwargs)):
            return Call(tuple(args), dict(kwargs))
    return None


def _as_call(op: Op, item: object) -> Call:
    if call := as_pair(item):
        return call
    if isinstance(item, Mapping):
        # A candidate may have its own names for the tensors that it cannot do without.
        kwargs, args = dict(item), []
        for name, p in op.signature.parameters.items():
            if name not in kwargs or p.default is not p.empty or p.kind is p.KEYWORD_ONLY:
                break
            args.append(kwargs.pop(name))
        return Call(tuple(args), kwargs)
    if isinstance(item, tuple | list):
        return Call(tuple(item), {})
    if not _is_array(item):
        raise TypeError(f"check: an input must be an array or a tuple of arguments, got {item!r}.")
    # Activations alone stand for a call along their last dim, or with themselves reversed.
    x, required = np.asarray(as_numpy(item)), op.binder.required
    if required[1:] == ["dim"]:
        return Call((x, -1), {})
    if required[1:] == ["other"] and op.pointwise:
        return Call((x, np.array(np.flip(x))), {})
    return Call((x,), {})


def _problem(op: Op, call: Call) -> TypeError | None:
    # The function takes some keywords, such as `device`, that never reach the op.
    options = inspect.signature(op.function).parameters.keys() - op.signature.parameters.keys()
    try:
        op.arguments(call.args, {k: x for k, x in call.kwargs.items() if k not in options})
    except TypeError as error:
        return error
    return None


def _checked(op: Op, call: Call) -> Call:
    if problem := _problem(op, call):
        raise TypeError(f"check: an input is no call of {op}: {problem}")
    return replace(call.map(plain, object), label=GIVEN)


def plain(x: object) -> object:
    """An argument as a Call holds it, whichever library it came from."""
    if isinstance(x, np.generic):
        return x.item()
    if isinstance(x, type) and issubclass(x, np.generic):
        return np.dtype(x)
    if _is_array(x):
        return as_value(x if isinstance(x, np.ndarray) else as_numpy(x))
    return pytorch.from_dtype(x)
