"""Calls made of the inputs that a user gives."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from decomp.names import function_of
from decomp.oracle.calls import Call
from decomp.oracle.candidates import as_numpy
from prims.core import Op
from prims.values import as_value


def given_calls(op: Op, inputs: Any) -> list[Call]:
    """The calls in `inputs`, which is one of them or an iterable of them.

    A call is an array, a tuple of arguments, a dict of them by name, or a pair `(args, kwargs)`.
    """
    if _is_array(inputs) or isinstance(inputs, Mapping) or _is_pair(inputs):
        inputs = [inputs]
    if isinstance(inputs, str) or not isinstance(inputs, Iterable):
        raise TypeError(f"check: inputs must be arrays or tuples of arguments, got {inputs!r}.")
    items, signature = list(inputs), inspect.signature(function_of(op))
    whole = Call(tuple(items), {})
    if items and _is_array(items[0]) and _problem(signature, whole) is None:
        alone = all(map(_is_array, items)) and not _problem(signature, Call(whole.args[:1], {}))
        items = items if alone else [whole.args]
    return [_checked(op, signature, _as_call(op, signature, item)) for item in items]


def _is_array(x: Any) -> bool:
    return isinstance(as_numpy(x), np.ndarray)


def _is_pair(x: Any) -> bool:
    is_two = isinstance(x, tuple) and len(x) == 2
    return is_two and isinstance(x[0], tuple | list) and isinstance(x[1], Mapping)


def _as_call(op: Op, signature: inspect.Signature, item: Any) -> Call:
    if _is_pair(item):
        return Call(tuple(item[0]), dict(item[1]))
    if isinstance(item, Mapping):
        # A candidate may have its own names for the tensors that it cannot do without.
        kwargs, args = dict(item), []
        for name, p in signature.parameters.items():
            if name not in kwargs or p.default is not p.empty or p.kind is p.KEYWORD_ONLY:
                break
            args.append(kwargs.pop(name))
        return Call(tuple(args), kwargs)
    if isinstance(item, tuple | list):
        return Call(tuple(item), {})
    if not _is_array(item):
        raise TypeError(f"check: an input must be an array or a tuple of arguments, got {item!r}.")
    # Activations alone stand for a call along their last dim, or with themselves reversed.
    x, required = (
        as_numpy(item),
        [n for n, p in signature.parameters.items() if p.default is p.empty],
    )
    if required[1:] == ["dim"]:
        return Call((x, -1), {})
    if required[1:] == ["other"] and op.pointwise:
        return Call((x, np.array(np.flip(x))), {})
    return Call((x,), {})


def _problem(signature: inspect.Signature, call: Call) -> TypeError | None:
    try:
        signature.bind(*call.args, **call.kwargs)
    except TypeError as error:
        return error
    return None


def _checked(op: Op, signature: inspect.Signature, call: Call) -> Call:
    if problem := _problem(signature, call):
        names = ", ".join(signature.parameters)
        raise TypeError(f"check: an input is no call of {op}({names}): {problem}.")

    def plain(x: Any) -> Any:
        if isinstance(x, np.generic):
            return x.item()
        if isinstance(x, type) and issubclass(x, np.generic):
            return np.dtype(x)
        return as_value(x if isinstance(x, np.ndarray) else as_numpy(x)) if _is_array(x) else x

    return call.map(plain, object)
