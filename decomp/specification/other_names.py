"""What else an op is called: in the namespaces of `refs`, as a method, and in ATen."""

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from typing import Any

import refs
from decomp.aten.inverses import INVERSES
from decomp.aten.naming import AtenName, core_names
from decomp.aten.overloads import OVERLOADS
from prims.core import Op
from refs.core.ref import REFS, Ref


def python_names(op: Op) -> list[str]:
    """Each function, method and property in `refs` that is this op, or its in-place variant."""
    # A method may also be a wrapper that has only its name from the op, as `uniform_` is.
    methods = [f"Tensor.{x}" for x in (op.name, f"{op.name}_") if x in dir(refs.Tensor)]
    return _python_names().get(op, methods)


def core_aten_names(op: Op) -> list[str]:
    """The overloads of core ATen that are calls of this op."""
    return [str(name) for name in core_names().get(op, ())]


def aten_names(op: Op) -> list[str]:
    """Each operator of ATen, core or not, that names this op wherever a name is taken."""
    return _aten_names().get(op, [])


@functools.cache
def _python_names() -> dict[Op, list[str]]:
    built_in = (name for name, op in REFS.items() if isinstance(op, Ref) and op.is_built_in)
    paths = sorted({name.rpartition(".")[0] for name in built_in} - {""})
    found: defaultdict[Op, list[str]] = defaultdict(list)

    def search(path: str, owner: object, public: Sequence[str]) -> None:
        for name in public:
            member = getattr(owner, name, None)
            if isinstance(op := getattr(getattr(member, "fget", member), "op", None), Op):
                found[op] += [f"{path}.{x}" for x in (name, f"{name}_") if x in public]

    for path in ("", *paths):
        namespace: Any = operator.attrgetter(path)(refs) if path else refs
        search(f"refs.{path}".rstrip("."), namespace, namespace.__all__)
    search("Tensor", refs.Tensor, dir(refs.Tensor))
    return {op: list(dict.fromkeys(names)) for op, names in found.items()}


@functools.cache
def _aten_names() -> dict[Op | None, list[str]]:
    """We read an ATen op by its name, so only PyTorch's own list says which names exist."""
    packets = resources.files(__package__).joinpath("aten_packets.txt").read_text("utf-8").split()
    names = [AtenName(packet, None) for packet in packets]
    for packet, _, overload in (key.partition(".") for key in sorted({*OVERLOADS, *INVERSES})):
        if overload and packet in packets:
            name = AtenName(packet, overload)
            names += [name] * (name.op is not AtenName(packet, None).op)
    found = defaultdict(list)
    for name in names:
        found[name.op].append(str(name))
    return found
