"""How ops get their names: in a namespace's `__all__`, and from a factory that makes several."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])
R = TypeVar("R")


def export(package: str, *names: str) -> None:
    """Set the `__all__` of `package`: `names`, and that of each module that it imports with `*`."""
    members, public, prefix = vars(sys.modules[package]), set(names), f"{package}."
    for path in [path for path in list(sys.modules) if path.startswith(prefix)]:
        module = vars(sys.modules[path])
        listed = module.get("__all__", ())
        if all(members.get(name) is module[name] for name in listed):
            public.update(listed)
    members["__all__"] = sorted(public)


def named(name: str, function: F, doc: str | None = None) -> F:
    """`function` under `name`, and with the docstring `doc` if that is given."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc or function.__doc__
    return function


def standing_for(ref: object) -> Callable[[F], F]:
    """Mark a function that picks a ref by its arguments as another name of the usual one, `ref`."""

    def decorate(function: F) -> F:
        vars(function)["op"] = vars(ref)["op"]
        return function

    return decorate


def variadic(op: Callable[..., R]) -> Callable[..., R]:
    """`op`, with the sequence that is its last positional parameter also taken item by item."""
    parameters = inspect.signature(op).parameters.values()
    position = sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters) - 1

    @functools.wraps(op)
    def spread(*args: object, **kwargs: object) -> R:
        if len(args) > position and not isinstance(args[position], tuple | list):
            return op(*args[:position], args[position:], **kwargs)
        return op(*args, **kwargs)

    return spread
