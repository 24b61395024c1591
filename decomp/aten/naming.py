"""ATen's overloads and packets as names of our ops. A string does not import PyTorch."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from decomp import names
from decomp.aten import overloads
from decomp.aten.inverses import INVERSES
from decomp.aten.schemas import KNOWN, Schema, schema_of
from decomp.aten.spelling import AtenCall, arguments_of, inverse_of, spelled
from prims.core import Op
from prims.graph import Node
from prims.values import SCALAR
from refs.core.ref import REFS

_NAME = re.compile(r"(?:torch\.ops\.)?aten(?:\.|::)(\w+)(?:\.(\w+))?", re.ASCII)


@dataclass(frozen=True)
class AtenName:
    """An overload of ATen, or a packet of them."""

    packet: str
    #: None for a packet.
    overload: str | None
    #: Empty for a string that is not that of a core overload.
    schemas: tuple[Schema, ...] = ()

    @staticmethod
    def of(schema: Schema) -> "AtenName":
        """The name of one overload."""
        return AtenName(schema.packet, schema.overload, (schema,))

    def __str__(self) -> str:
        return ".".join(filter(None, ("aten", self.packet, self.overload)))

    @property
    def op(self) -> Op | None:
        """The op that it stands for. None if it is read as several, as nothing, or not at all."""
        return _op(self.packet, self.overload or "default")

    @property
    def is_known(self) -> bool:
        """Whether there is such an op, as far as can be told."""
        return bool(
            self.schemas or self.op or overloads.find(self.packet, self.overload or "default")
        )

    @property
    def is_whole(self) -> bool:
        """Whether it stands for every call of its op, with the op's own signature."""
        return not self.schemas and inverse_of(self.packet, self.overload).arguments is dict

    def with_schemas(self) -> "AtenName":
        """The same name, with the schemas that PyTorch has for it."""
        import torch

        if self.schemas:
            return self
        found = getattr(torch.ops.aten, self.packet, None)
        if not (name := aten_name(getattr(found, self.overload, None) if self.overload else found)):
            raise names.UnknownOpError(f"PyTorch has no op {str(self)!r}.")
        return name

    def spell(self, arguments: Mapping[str, object]) -> AtenCall | None:
        """A call of its op, written as the first of its overloads that can express it."""
        op = self.op
        calls = (
            spelled(x, op, arguments)
            for x in self.schemas
            if op and _op(x.packet, x.overload) is op
        )
        return next(filter(None, calls), None)

    def covers(self, node: Node) -> bool:
        """Whether a back end that has this ATen op can run `node`, which is a call of its op."""
        return (arguments := arguments_of(node)) is not None and self.takes(arguments)

    def takes(self, arguments: Mapping[str, object]) -> bool:
        """Whether it stands for this call of its op."""
        if self.schemas:
            return self.spell(arguments) is not None
        return inverse_of(self.packet, self.overload).arguments(**arguments) is not None


@functools.lru_cache(4096)
def _op(packet: str, overload: str) -> Op | None:
    if stated := inverse_of(packet, overload).op:
        return stated
    for found in (overloads.find(packet, overload), overloads.same_name(packet)):
        if found and found.op:
            return found.op
    stem = packet.removesuffix("_")  # A graph is functional.
    return _op(stem, overload) if stem != packet and not stem.endswith("_") else None


def aten_name(x: object) -> AtenName | None:
    """What an overload, a packet or the text of either names; None for anything else."""
    if isinstance(x, AtenName):
        return x
    match = _NAME.fullmatch(str(x)) if isinstance(x, str) or names.is_torch_op(x) else None
    if match is None:
        return None
    packet, overload = match.groups()
    if isinstance(x, str):
        known = KNOWN.get(f"aten.{packet}.{overload}")
        return AtenName(packet, overload, (known,) if known else ())
    members = [x] if overload else [getattr(x, name) for name in getattr(x, "overloads")()]  # noqa: B009
    return AtenName(packet, overload, _core_first(*map(schema_of, members)))


def _core_first(*schemas: Schema) -> tuple[Schema, ...]:
    return tuple(sorted(schemas, key=lambda x: str(x) not in KNOWN))


class CoreName(str):
    """The name of one of our ops, which stands only for the calls that core ATen can spell."""

    __slots__ = ()


@functools.cache
def core_names() -> dict[Op, list[AtenName]]:
    """The ops that core ATen has, each with its overloads there."""
    found: dict[Op, list[AtenName]] = {}
    for name in map(AtenName.of, KNOWN.values()):
        if name.op and name.op is not SCALAR:
            found.setdefault(name.op, []).append(name)
    return found


def names_in(x: object) -> list[AtenName]:
    """The ATen names that `x` stands for. There are none if it is one of our own."""
    if isinstance(x, CoreName):
        return core_names()[names.resolve(x)]
    name = aten_name(x)
    return [name] if name and name.is_known else []


def packets_for(op: Op) -> Iterator[AtenName]:
    """The ATen ops that a call of `op` may be written as, core or not."""
    own = op.name.removeprefix("nn.functional.").replace(".", "_")
    for name in dict.fromkeys((own, *INVERSES)):
        packet, _, overload = name.partition(".")
        if _op(packet, overload or "default") is op:
            yield AtenName(packet, overload or None)


def _named_op(x: object) -> Op | None:
    """A custom op of PyTorch's stands for the `define_op` of its name."""
    if name := aten_name(x):
        return name.op
    is_printed = isinstance(x, str) and x.endswith((".default", ".tensor", ".tensor2"))
    spellings = overloads.custom_names(str(x)) if is_printed or names.is_torch_op(x) else ()
    return next(filter(None, map(REFS.get, spellings)), None)


names.FOREIGN.append(_named_op)
