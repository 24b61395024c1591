"""What is public is promised for good. After adding to it: `make lists`."""

import inspect
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import decomp
import prims
import refs

PINNED = Path(__file__).with_name("public_api.txt")
PACKAGES = ("prims", "refs", "decomp")


def is_ours(x):
    return getattr(x, "__module__", "").split(".")[0] in PACKAGES


def members(path, x):
    """`x` and all that is public in it, by name."""
    yield path, x
    if isinstance(x, ModuleType):
        for name in x.__all__:
            yield from members(f"{path}.{name}", getattr(x, name))
    elif isinstance(x, type) and is_ours(x):
        own = {name for base in x.__mro__ if is_ours(base) for name in vars(base)}
        for name in sorted(own):
            member = getattr(x, name, None)
            operator = re.fullmatch(r"__\w+__", name) and inspect.isfunction(member)
            if not name.startswith("_") or (operator and x is refs.Tensor):
                yield f"{path}.{name}", member


def public():
    return [
        pair for package in (prims, refs, decomp) for pair in members(package.__name__, package)
    ]


def is_callable(x):
    plain_error = isinstance(x, type) and issubclass(x, Exception | tuple)
    is_enum = hasattr(x, "__members__")
    return callable(x) and is_ours(x) and not plain_error and not is_enum


def line(path, x):
    if not is_callable(x):
        return path
    parameters = inspect.signature(x).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return path + re.sub(r" at 0x\w+", "", str(bare))


def listing():
    return sorted(line(*pair) for pair in public())


def test_public_names_and_signatures_are_those_pinned():
    pinned, current = set(PINNED.read_text("utf-8").splitlines()), set(listing())
    assert sorted(pinned - current) == [], "these would break programs that use them"
    assert sorted(current - pinned) == [], __doc__


def test_every_public_name_has_a_docstring():
    documented = (pair for pair in public() if is_callable(pair[1]) or type(pair[1]) is property)
    assert [path for path, x in documented if not x.__doc__ and "__" not in path] == []


def test_importing_refs_loads_nothing_heavy():
    heavy = {"sympy", "scipy", "rich", "llvmlite", "torch", "mpmath", "decomp"}
    code = f"import sys, refs; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


if __name__ == "__main__":
    PINNED.write_text("\n".join(listing()) + "\n", "utf-8")
