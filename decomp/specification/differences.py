"""The rows of the table of differences from PyTorch that name an op.

`differences.md` beside this file is a link to docs/differences.md, and a wheel holds its text.
"""

import fnmatch
import functools
import re
from dataclasses import dataclass
from importlib import resources

from decomp.names import NAMESPACES, all_names, find, named_exactly
from prims.core import Op

_NAME = re.compile(r"`([\w.*?\[\]]+)[`(]")
_LINK = re.compile(r"\[([^\]]*)\]\([^)]*\)")


@dataclass(frozen=True)
class Difference:
    """One row, as text with backticks."""

    where: str
    pytorch: str
    primref: str
    why: str


def differences_of(op: Op) -> list[Difference]:
    """The rows whose first cell has the op's name in backticks, or a pattern with `*` for it."""
    return [row for row, ops in _rows() if op in ops]


@functools.cache
def _rows() -> list[tuple[Difference, set[Op | None]]]:
    text = resources.files(__package__).joinpath("differences.md").read_text("utf-8")
    lines = [line for line in _LINK.sub(r"\1", text).splitlines() if line.startswith("| ")]
    cells = (re.split(r"(?<!\\)\|", line)[1:-1] for line in lines if not line.startswith("| **"))
    _, *rows = (Difference(*(x.strip().replace(r"\|", "|") for x in row)) for row in cells)
    return [(row, {op for x in _NAME.findall(row.where) for op in _named(x)}) for row in rows]


def _named(pattern: str) -> list[Op | None]:
    """A bare name also means the op of that name in `nn.functional`, as `softmax` does."""
    if pattern.replace(".", "_").isidentifier():
        functional = named_exactly(f"nn.functional.{pattern}")
        return [find(pattern) or find(pattern.removesuffix("_")), functional]
    names = (x for prefix in NAMESPACES[:2] for x in fnmatch.filter(all_names(), prefix + pattern))
    return [named_exactly(name) for name in names if not name.startswith("prims.")]
