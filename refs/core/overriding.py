"""Running a decomposition in place of its op, and holding its result against the op's."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from prims.core import STATE, Attrs, using
from prims.graph import leaves
from prims.prim import Prim
from prims.symbolic import Symbolic
from refs.core.expansion import NeedsRealTensorsError, Output, expand
from refs.core.tensor import Hooks, Tensor


class DecompositionError(RuntimeError):
    """A decomposition does not give what its op does."""


def _fitted(function: Callable[..., Any], op: Any, args: Sequence[Any], kwargs: Attrs) -> Any:
    """The arguments by position where they can be, with the defaults that `function` lacks.

    So a decomposition may name its parameters freely, and leave out those it is never given.
    """
    if isinstance(op, Prim):
        return args, kwargs
    bound = op.signature.bind(*args, **kwargs)
    own = inspect.signature(function).parameters
    by_position = [
        p for p in own.values() if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    required = sum(p.default is p.empty for p in by_position)
    for index, (name, parameter) in enumerate(op.signature.parameters.items()):
        lacks = index < required or (name in own and own[name].default is parameter.empty)
        if lacks and parameter.default is not parameter.empty:
            bound.arguments.setdefault(name, parameter.default)
    return bound.args, bound.kwargs


def decompose(op: Any, function: Callable[..., Any], args: Sequence[Any], kwargs: Attrs) -> Any:
    """`function`'s result for a call of `op` on Tensors; an error if its form is not the op's."""
    try:
        if isinstance(op, Prim):
            expected = expand(lambda a, k: op(*a, **k), args, kwargs).result
        else:
            expected = op.expansion(args, kwargs).result
    except NeedsRealTensorsError:
        expected = NotImplemented
    fitted_args, fitted_kwargs = _fitted(function, op, args, kwargs)
    result = function(*fitted_args, **fitted_kwargs)
    if expected is NotImplemented or result is NotImplemented:
        return result
    if fault := _fault(expected, result, (args, kwargs)):
        label = getattr(function, "__qualname__", repr(function))
        raise DecompositionError(f"the decomposition {label} of {op} {fault}")
    return result


def _fault(expected: Any, result: Any, arguments: Any) -> str | None:
    wanted, given = leaves(expected), leaves(result)
    if len(wanted) != len(given):
        return f"returned {len(given)} results, where the op returns {len(wanted)}."
    for output, tensor in zip(wanted, given, strict=True):
        if not isinstance(output, Output):
            continue
        shape, dtype = output.spec
        if not isinstance(tensor, Tensor):
            return f"returned a {type(tensor).__name__}, where the op returns a Tensor."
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


def _may_equal(size: Any, expected: Any) -> bool:
    """A size that depends on data has a new symbol in each call, so it cannot be compared."""
    return (isinstance(expected, Symbolic) and expected.depends_on_data) or bool(size == expected)


def override(op: Any, args: Sequence[Any], kwargs: Attrs) -> Any:
    """Run the active decomposition of `op`. Inside it, `op` is its own self again.

    A decomposition that returns NotImplemented leaves the call to the op.
    """
    others = dict(STATE.get().overrides)
    function = others.pop(op)
    with using(overrides=others):
        result = decompose(op, function, args, kwargs)
        if result is NotImplemented:
            return (op if isinstance(op, Prim) else op.function)(*args, **kwargs)
        return result


Hooks.override = override
