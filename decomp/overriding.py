"""Running a decomposition in place of its op, and checking its result's shape and dtype."""

from __future__ import annotations

import functools
import inspect

from prims.core import STATE, Op, Rule, using
from prims.errors import type_name
from prims.graph import leaves
from prims.ops.conversions import convert_element_type
from prims.ops.reductions import matmul
from prims.signatures import Arguments, Spelling
from prims.symbolic import Symbolic
from refs.core.expansion import NeedsRealTensorsError, Returned, expand
from refs.core.ref import Ref, holds_tensor
from refs.core.tensor import Tensor


class DecompositionError(RuntimeError):
    """A decomposition does not give what its op does."""


def spelled_for(function: Rule, op: Op, arguments: Arguments, keywords: bool = False) -> Spelling:
    """The args and kwargs with which to call a user's `function` for a call of `op`.

    Arguments go by position, so the function may name its parameters freely and leave out those
    that stay at their defaults. With `keywords`, attributes go to its `**kwargs` by name. A matrix
    product that takes no `dtype` gets its operands converted to that dtype.
    """
    if not isinstance(op, Ref):
        operands, attrs = op.normal_form(arguments)
        if op is matmul and attrs and not _takes(function, "dtype"):
            return [convert_element_type(x, **attrs) for x in operands], {}
        return list(operands), attrs
    try:
        own = dict(inspect.signature(function).parameters)
    except ValueError:  # Some built-in functions have no signature.
        return op.spelled(arguments)
    binder, kinds = op.binder, {p.kind for p in own.values()}
    places = [p for p in own.values() if p.kind < p.VAR_POSITIONAL]
    required = binder.positional[: sum(p.default is p.empty for p in places)]
    wanted = {
        name
        for name, x in arguments.items()
        if name in own or name in required or not binder.is_default(name, x)
    } - {"inplace"}.difference(required)
    count = 0
    for index, name in enumerate(binder.positional):
        has_place = index < len(places) or inspect.Parameter.VAR_POSITIONAL in kinds
        if not has_place or (name in own and places[index : index + 1] != [own[name]]):
            break
        is_attribute = index >= len(places) and name not in op.tensor_parameters
        by_name = keywords and is_attribute and inspect.Parameter.VAR_KEYWORD in kinds
        if name in wanted and (not by_name or holds_tensor(arguments[name])):
            count = index + 1
    args, kwargs = binder.spell(arguments, count)
    return args, {key: x for key, x in kwargs.items() if key in wanted or key not in arguments}


def label_of(rule: Rule) -> str:
    """What a message calls a decomposition."""
    return getattr(rule, "__qualname__", repr(rule))


def _takes(function: Rule, keyword: str) -> bool:
    try:
        inspect.signature(function).bind_partial(**{keyword: None})
    except (TypeError, ValueError):
        return False
    return True


def _own_result(op: Op, arguments: Arguments) -> object:
    operands, attrs = op.normal_form(arguments)
    return op.function(*operands, **attrs)


def decompose(op: Op, function: Rule, arguments: Arguments) -> object:
    """`function`'s result for a call of `op` on Tensors; an error if its form is not the op's."""
    try:
        if isinstance(op, Ref):
            expected = op.expansion(arguments).result
        else:
            expected = expand(op.name, functools.partial(_own_result, op), arguments).result
    except NeedsRealTensorsError:
        expected = NotImplemented
    args, kwargs = spelled_for(function, op, arguments)
    result = function(*args, **kwargs)
    if expected is NotImplemented or result is NotImplemented:
        return result
    if fault := _fault(expected, result, arguments):
        raise DecompositionError(f"the decomposition {label_of(function)} of {op} {fault}")
    return result


def _fault(expected: object, result: object, arguments: Arguments) -> str | None:
    wanted, given = leaves(expected), leaves(result)
    if len(wanted) != len(given):
        return f"returned {len(given)} results, where the op returns {len(wanted)}."
    for output, tensor in zip(wanted, given, strict=True):
        if not isinstance(output, Returned):
            continue
        shape, dtype = output.spec
        if not isinstance(tensor, Tensor):
            return f"returned a {type_name(tensor)}, where the op returns a Tensor."
        if tensor.dtype != dtype:
            return f"returned the dtype {tensor.dtype}, where the op gives {dtype}."
        sizes = zip(tensor.shape, shape, strict=False)
        if tensor.ndim != len(shape) or any(not _may_equal(*pair) for pair in sizes):
            return f"returned the shape {tensor.shape}, where the op gives {shape}."
        if output.steps and any(tensor is x for x in leaves(arguments)):
            return (
                "returned its own input, but a view op must return a new Tensor that shares the "
                "input's memory. Return a view, such as input[...]."
            )
    return None


def _may_equal(size: int, expected: int | Symbolic) -> bool:
    """A size that depends on data has a new symbol in each call, so it cannot be compared."""
    return (isinstance(expected, Symbolic) and expected.depends_on_data) or bool(size == expected)


def override(op: Op, function: Rule, arguments: Arguments) -> object:
    """Run `function` in place of `op`. Calls of `op` within `function` are not overridden.

    A decomposition that returns NotImplemented leaves the call to the op.
    """
    others = {other: run for other, run in STATE.get().overrides.items() if other is not op}
    with using(overrides=others):
        result = decompose(op, function, arguments)
        if result is not NotImplemented:
            return result
        return op.call(arguments) if isinstance(op, Ref) else _own_result(op, arguments)
