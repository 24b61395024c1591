"""Telling from a function's code whether it is written with PyTorch's ops."""

import dis
import functools
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType

#: A function that names one of these takes arrays or our Tensors, even if it calls PyTorch too.
_OTHERS = frozenset({"refs", "prims", "numpy", "scipy", "jax", "from_numpy", "astype"})


def _package(x: object) -> str:
    module = x.__name__ if isinstance(x, ModuleType) else getattr(x, "__module__", None)
    return str(module or type(x).__module__).partition(".")[0]


def _names_used(code: CodeType) -> Iterator[tuple[str, str]]:
    """The name in each instruction that has one, and the kind of instruction."""
    yield from ((x.opname, x.argval) for x in dis.get_instructions(code) if x.opcode in dis.hasname)
    for inner in code.co_consts:
        yield from _names_used(inner) if isinstance(inner, CodeType) else ()


def mentions(function: object) -> set[str]:
    """The names in the code of `function`, and the packages of all that it refers to.

    It follows the functions that it refers to, as far as they are not those of a library.
    """
    found, pending, seen = set[str](), [function], {id(function)}
    for x in pending:
        found.add(package := _package(x))
        referred: list[object] = []
        if isinstance(x, functools.partial):
            referred = [x.func]
        elif isinstance(x, MethodType):
            referred = [x.__func__]
        elif package in ("torch", "decomp", *_OTHERS, *sys.stdlib_module_names):
            continue
        elif isinstance(x, FunctionType):
            words = list(_names_used(x.__code__))
            found.update(name.partition(".")[0] for _, name in words)
            referred = [x.__globals__.get(name) for kind, name in words if kind == "LOAD_GLOBAL"]
            for cell in x.__closure__ or ():
                with suppress(ValueError):  # It is still empty.
                    referred.append(cell.cell_contents)
        elif callable(x) and not inspect.isclass(x):
            referred = [type(x).__call__, getattr(x, "__wrapped__", None)]
        pending += [y for y in referred if id(y) not in seen]
        seen.update(map(id, referred))
    return found


def is_written_with_torch(function: object, presumed: bool = False) -> bool:
    """Whether `function` takes PyTorch's tensors. It is `presumed` if it names no library."""
    names = mentions(function)
    return names.isdisjoint(_OTHERS) and (presumed or "torch" in names)
