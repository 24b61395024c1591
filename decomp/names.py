"""Finding an op from its function or its name."""

import difflib
import re
import weakref
from collections.abc import Callable, Iterable

import refs
from prims.control.ops import CONTROL
from prims.core import Op
from prims.prim import PRIMS
from prims.values import SCALAR
from refs.core.namespaces import load_deferred
from refs.core.ref import REFS, RESERVED

load_deferred()  # An op that is looked up by its name must have been declared.

#: Where a bare name is looked up, in order.
NAMESPACES = ("", "nn.functional.", "special.", "linalg.", "fft.")
#: By name, the `define_op` ops of loaded graphs, whether or not this process defines them.
LOADED: weakref.WeakValueDictionary[str, Op] = weakref.WeakValueDictionary()
#: Functions that find the op for another library's name or object. `decomp.aten.naming` adds
#: its own, since it lies above this module.
FOREIGN: list[Callable[[object], Op | None]] = []


class UnknownOpError(KeyError, ValueError):
    """No op has the given name."""

    def __str__(self) -> str:
        return str(self.args[0])


def _op_of(function: object) -> Op | None:
    if isinstance(function, Op):
        return function
    op = None if is_torch_op(function) else getattr(function, "op", None)
    return op if isinstance(op, Op) else None


def named_exactly(name: str) -> Op | None:
    """The op that has this full name, or this alias in the namespaces of `refs`."""
    if name.startswith("prims."):
        return SCALAR if name == SCALAR.name else PRIMS.get(name.removeprefix("prims."))
    if op := REFS.get(name) or CONTROL.get(name):
        return op
    found: object = refs
    for part in name.split("."):
        found = getattr(found, part, None)
    return _op_of(found)


def is_reserved(name: str) -> bool:
    """Whether no op of a user's may have this name."""
    return name.startswith("prims.") or named_exactly(name) in RESERVED


def _foreign(op: object) -> Op | None:
    return next(filter(None, (finder(op) for finder in FOREIGN)), None)


def find(name: str) -> Op | None:
    """The op called `name`, or None. An exact name wins over one in a namespace."""
    own = filter(None, (named_exactly(prefix + name) for prefix in NAMESPACES))
    return next(own, LOADED.get(name)) or _foreign(name)


def is_torch_op(x: object) -> bool:
    """Whether `x` is an overload from `torch.ops`, or a packet of them."""
    return type(x).__module__ == "torch._ops"


def resolve(op: object) -> Op:
    """The op that a function (`refs.elu`, `prims.add`), a name or an ATen overload stands for."""
    found = find(op) if isinstance(op, str) else _foreign(op) or _op_of(op)
    if found is not None:
        return found
    if isinstance(op, str) or is_torch_op(op):
        raise UnknownOpError(f"unknown op {str(op)!r}. {suggestion(str(op))}")
    raise TypeError(
        f"{getattr(op, '__name__', op)!r} is not an op. Pass a ref, a prim or the name of one, "
        "or make it an op with decomp.define_op."
    )


def all_names() -> list[str]:
    """The full name of every ref and prim."""
    return [*REFS, *(prim.name for prim in PRIMS.values())]


def suggestion(name: str, names: Iterable[str] | None = None) -> str:
    """A sentence that offers the `names`, by default those of all ops, that are near `name`."""
    name = re.sub(r".*\baten[.:]+(\w+).*", r"\1", name[-100:])
    by_tail: dict[str, list[str]] = {}
    for full in all_names() if names is None else names:
        by_tail.setdefault(full.rpartition(".")[2].lower(), []).append(full)
    tails = difflib.get_close_matches(name.rpartition(".")[2].lower(), by_tail)
    near = [repr(full) for tail in tails for full in by_tail[tail]][:4]
    return f"Did you mean {' or '.join(near)}?" if near else "`primref ops` lists them all."


def displayed(name: str) -> str:
    """`name` as it is, or quoted if it holds anything that could pass for other output."""
    return name if name.replace(".", "_").isidentifier() else repr(name)
