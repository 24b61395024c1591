"""How a namespace gets its `__all__`, so that an op is exported in one place: its own module's."""

import sys
from types import ModuleType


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
