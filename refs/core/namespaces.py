"""How ops get their names: in a namespace, at once or on first use, and from a factory."""

import functools
import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])
R = TypeVar("R")

#: The packages that have deferred members.
_DEFERRING: list[str] = []


def export(package: str, *names: str, deferred: bool = False) -> None:
    """Set the `__all__` of `package`: `names`, and that of each module that it imports with `*`.

    With `deferred`, whatever its module `_deferred` imports is public too, and loads on first use.
    """
    members, public, prefix = vars(sys.modules[package]), set(names), f"{package}."
    for path in [path for path in list(sys.modules) if path.startswith(prefix)]:
        module = vars(sys.modules[path])
        listed = module.get("__all__", ())
        if all(members.get(name) is module[name] for name in listed):
            public.update(listed)
    if deferred:
        _defer(package, public)
    else:
        members["__all__"] = sorted(public)


def _defer(package: str, public: set[str]) -> None:
    """Make `package` import its module `_deferred` when it is asked for a name that it lacks."""
    module = sys.modules[package]
    members = vars(module)

    def load() -> list[str]:
        if "__all__" not in members:
            imported = vars(import_module(f"{package}._deferred"))
            rest = {name: x for name, x in imported.items() if not name.startswith("__")}
            members.update(rest, __all__=sorted(public | rest.keys()))
        return sorted(members)

    def find(name: str) -> object:
        if name == "__all__" or (name.isidentifier() and not name.startswith("__")):
            if find_spec(f"{package}.{name}"):  # A namespace loads without the other members.
                return import_module(f"{package}.{name}")
            if name in load():
                return members[name]
        raise AttributeError(f"module {package!r} has no attribute {name!r}", name=name, obj=module)

    members.update(__getattr__=find, __dir__=load)
    _DEFERRING.append(package)


def load_deferred() -> None:
    """Load every deferred member, so that every op and every method of Tensor is declared."""
    for package in _DEFERRING:  # The list grows as namespaces load.
        dir(sys.modules[package])


def named(name: str, function: F, doc: str | None = None) -> F:
    """`function` under `name`, and with the docstring `doc` if that is given."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc or function.__doc__
    return function


def standing_for(ref: object) -> Callable[[F], F]:
    """Mark a function that picks a ref by its arguments as another name of the usual one, `ref`.

    If it has no docstring of its own, it takes that of `ref`.
    """

    def decorate(function: F) -> F:
        vars(function)["op"] = vars(ref)["op"]
        function.__doc__ = function.__doc__ or ref.__doc__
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
