"""Whether a user's function evidently does nothing but call refs, so that a plan can stand for it.

The test reads bytecode, and errs on the safe side: a function that fails it merely runs as written.
"""

import builtins
import dis
import functools
import inspect
import itertools
import math
from collections.abc import Hashable, Iterator
from types import CodeType, FunctionType, ModuleType

import numpy as np

from prims import dtypes
from prims.cache import frozen
from prims.core import Op
from prims.prim import Prim
from refs.core.tensor import Tensor

#: A free variable, and the attributes that are then taken of it, as in `refs.special.erf`.
Path = tuple[str, ...]

_HARMLESS = {abs, bool, enumerate, float, int, len, list, max, min, range, sum, tuple, zip}
#: The attributes, beside ops, that are the same for a tensor and for its stand-in.
_QUERIES = {"shape", "ndim", "dtype", "size", "dim", "numel", "values", "indices", "append"}
#: Instructions that change what is outside a function, or that catch the errors of a stand-in.
_IMPURE = ("STORE_GLOBAL", "STORE_ATTR", "DELETE_GLOBAL", "DELETE_ATTR", "IMPORT", "PUSH_EXC_INFO")


class ImpureError(Exception):
    """A function may have an effect, or read something that may change."""


def _is_op_method(name: str) -> bool:
    member = getattr(Tensor, name.removesuffix("_"), None)
    return isinstance(getattr(getattr(member, "fget", member), "op", None), Op)


def _paths(code: CodeType, outer: frozenset[str]) -> Iterator[Path]:
    """What `code` reads of the globals, and of the `outer` variables that it closes over."""
    outer = outer.intersection(code.co_freevars)
    path: Path = ()
    for before, step in itertools.pairwise(dis.get_instructions(code)):
        is_attribute = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if path and is_attribute:
            path += (step.argval,)
            continue
        if path:
            yield path
        is_outer = step.opname.endswith("DEREF") and step.argval in outer
        path = (step.argval,) if is_outer or step.opname == "LOAD_GLOBAL" else ()
        if (
            step.opname.startswith(_IMPURE)
            or (is_outer and step.opname != "LOAD_DEREF")
            or (is_attribute and not (step.argval in _QUERIES or _is_op_method(step.argval)))
            or (step.opname == "IS_OP" and before.opname != "LOAD_CONST")
        ):
            raise ImpureError
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _paths(inner, outer)


@functools.lru_cache(256)
def _free_paths(code: CodeType) -> list[Path]:
    return [*dict.fromkeys(_paths(code, frozenset(code.co_freevars)))]


def _followed(x: object, names: Path) -> object:
    for name in names:
        if not isinstance(x, ModuleType):
            raise ImpureError
        x = getattr(x, name, x)
    return x


def constants_of(x: object, depth: int = 8) -> Hashable:
    """A key for a value that cannot change, or for all that a pure function reads from outside.

    It raises ImpureError for anything else.
    """
    if x is None or type(x) in (*dtypes.TYPES, str) or isinstance(x, np.dtype):
        return frozen(x)
    if type(x) is tuple:
        return tuple(constants_of(item, depth) for item in x)
    if isinstance(op := getattr(x, "op", None), Op):
        return op if getattr(op, "is_built_in", True) else constants_of(vars(op)["body"], depth)
    is_builtin = isinstance(x, type) or inspect.isbuiltin(x)
    if isinstance(x, Prim) or (is_builtin and (x in _HARMLESS or inspect.getmodule(x) is math)):
        return x
    if type(x) is not FunctionType or not depth:
        raise ImpureError
    scope = vars(builtins) | x.__globals__
    try:
        cells = (cell.cell_contents for cell in x.__closure__ or ())
        scope |= zip(x.__code__.co_freevars, cells, strict=True)
        read = [_followed(scope[root], tuple(names)) for root, *names in _free_paths(x.__code__)]
    except (KeyError, ValueError):  # A name that is not bound yet.
        raise ImpureError from None
    read += [*(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()]
    return x.__code__, constants_of(tuple(read), depth - 1)
