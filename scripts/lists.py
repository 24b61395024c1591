"""Write every generated list anew from the declarations: `make lists`."""

import collections
import inspect
import re
import subprocess
import sys
import textwrap
import typing
from pathlib import Path

ROOT = Path(__file__).parents[1]
_NOTICE = "`make lists` generates this file from their declarations."


def _names_of(name, table):
    """A method's name and then its aliases. An in-place method has those of its pure form."""
    if name.endswith("_") and name[:-1] in table:
        return [f"{alias}_" for alias in _names_of(name[:-1], table)]
    member = table[name]
    module = {} if isinstance(member, property) else vars(sys.modules[member.__module__])
    aliases = {alias for alias, x in module.items() if name in module and x is module[name]}
    return [name, *sorted(aliases - table.keys())]


def _spelled(hint):
    """A type as source text. The generated class cannot import Tensor, so that is `Own`."""
    from prims.core import Array
    from refs import Tensor

    plain = {Tensor: "Own", Array: "Array", None: "None", type(None): "None", ...: "..."}
    plain |= {kind: f"builtins.{kind.__name__}" for kind in (bool, int, float, complex, str)}
    parts = list(map(_spelled, typing.get_args(hint)))
    if hint in plain or "Any" in parts or not parts:
        return plain.get(hint, "Any")
    return f"tuple[{', '.join(parts)}]" if typing.get_origin(hint) is tuple else " | ".join(parts)


def _kind_of(member):
    kind, function = ("Property", member.fget) if type(member) is property else ("Method", member)
    hint = inspect.signature(function).return_annotation
    return f"{kind}[{_spelled(hint)}]"


def _packed(items, indent):
    return textwrap.fill(
        ", ".join(items) + ",", 100, initial_indent=indent, subsequent_indent=indent
    )


def _declared_methods():
    from refs.core.dispatch import METHODS
    from refs.core.namespaces import load_deferred

    load_deferred()
    return METHODS


def methods():
    """The source of the class that lists Tensor's methods."""
    groups, aliases, table = collections.defaultdict(list), [], _declared_methods()
    for name in sorted(table.keys() - {"__eq__", "__ne__"}):
        groups[_kind_of(table[name])].append(name)
        aliases += [f"{alias} = {name}" for alias in _names_of(name, table)[1:]]
    lines = []
    for kind, names in sorted(groups.items(), key=lambda group: (-len(group[1]), group[0])):
        made = f"{kind}.several({len(names)})" if names[1:] else f"{kind}()"
        line = f"    {', '.join(names)} = {made}"
        packed = f"    (\n{_packed(names, ' ' * 8)}\n    ) = {made}  # fmt: skip"
        lines.append(line if len(line) <= 100 else packed)
    listed, aliased = "\n".join(lines), "\n    ".join(sorted(aliases))
    return f'''"""The methods of Tensor. {_NOTICE}"""

import builtins
from typing import Any

from prims.core import Array
from refs.core.dispatch import Method, Own, Property


class Methods:
    """Their names, by the type of their result, in which `Own` stands for Tensor."""

{listed}
    __eq__, __ne__ = Method[Own].several(2)  # type: ignore[assignment]

    {aliased}
'''


def _natural(name):
    """A key that sorts `log2` before `log10`, as ruff wants of `__all__`."""
    return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def in_place_functions():
    """The source of the module that makes functions of some in-place methods."""
    from refs.core.variants import IN_PLACE_FUNCTIONS

    table = _declared_methods()
    groups = [_names_of(name, table) for name in sorted(IN_PLACE_FUNCTIONS)]
    names = sorted((name for group in groups for name in group), key=_natural)
    listed = _packed((f'"{name}"' for name in names), " " * 4)
    assignments = "".join(f"{' = '.join(group)} = Tensor.{group[0]}\n" for group in groups)
    return f'''"""The in-place methods that PyTorch also has as functions.

{_NOTICE}
"""

from refs.core import Tensor

__all__ = [
{listed}
]  # fmt: skip

{assignments}'''


SOURCES = {"refs/core/methods.py": methods, "refs/_in_place.py": in_place_functions}

if __name__ == "__main__":
    # `refs` imports these, and must load even if they are stale or a merge has left them broken.
    saved = {ROOT / path: (ROOT / path).read_bytes() for path in SOURCES}
    try:
        for path in saved:
            path.write_text("__all__ = []\nclass Methods: ...\n", "utf-8")
        saved = {ROOT / path: source().encode() for path, source in SOURCES.items()}
    finally:
        for path, content in saved.items():
            path.write_bytes(content)
    # These see the new sources only in an interpreter that starts now.
    for module in ("tests.test_public_api", "tests.operator_table"):
        subprocess.run([sys.executable, "-m", module], cwd=ROOT, check=True)
