"""How ops get their names: in a namespace's `__all__`, and from a factory that makes several."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def export(namespace: str, *submodules: str) -> None:
    """Make public all that the package `namespace` has imported, and its `submodules`."""
    members = vars(sys.modules[namespace])
    members["__all__"] = sorted(
        name
        for name, member in members.items()
        if (not name.startswith("_") or name.startswith("_foreach_"))
        and member is not export
        and (name in submodules or not isinstance(member, ModuleType))
    )


def named(name: str, function: F, doc: str | None = None) -> F:
    """`function` under `name`, and with the docstring `doc` if that is given."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc or function.__doc__
    return function
