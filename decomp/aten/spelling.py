"""Spelling a call of one of our ops as a call of an ATen overload: the inverse of reading one.

It needs no PyTorch, and takes the tensors of any library, or the values of a graph.
"""

import re
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from decomp.aten.inverses import INVERSES, Inverse, Named, is_array
from decomp.aten.overloads import HINTS, modes_of, parameter_for
from decomp.aten.schemas import REQUIRED, Schema, SchemaParameter
from prims import dtypes
from prims.core import Op
from prims.graph import Node, leaves
from prims.signatures import Spelling
from prims.values import number_type
from refs.core import Tensor
from refs.shapes.queries import MemoryFormat

#: The ops whose `Tensor other` may be a Python number.
_TAKING_NUMBERS = ("add", "sub", "mul", "div")
_NUMBERS = {
    "Scalar": (bool, int, float, complex),
    "float": (int, float),
    "int": (int,),
    "SymInt": (int,),
    "bool": (bool,),
}
#: Our class for each of these types, and the name of PyTorch's.
_CONSTANTS = {"ScalarType": (np.dtype, "dtype"), "MemoryFormat": (MemoryFormat, "memory_format")}
_LIST = re.compile(r"(.*)\[(\d*)\]")


class _MisfitError(Exception):
    """An argument is not of the type that a schema has for it."""


class AtenCall(NamedTuple):
    """An overload, and an argument for each of its parameters."""

    schema: Schema
    arguments: Named
    #: Whether our op returns only the first of its results, if it has several.
    first_only: bool

    def spelling(self, by_position: int = 0, wanted: Container[str] = ()) -> Spelling:
        """The call as PyTorch makes it, less the last arguments and the keywords at their defaults.

        It keeps at least so many `by_position`, and the keywords that are `wanted`.
        """
        args, kwargs, kept = [], {}, by_position
        for name, _, default, keyword_only in self.schema.parameters:
            x = self.arguments[name]
            is_default = type(x) is type(default) and repr(x) == repr(default)
            if not keyword_only:
                args.append(x)
                kept = kept if is_default else max(kept, len(args))
            elif name in wanted or not is_default:
                kwargs[name] = x
        return args[:kept], kwargs

    def takes_number(self, name: str) -> bool:
        """Whether a Python number may stand for the tensor `name`."""
        return _takes_number(self.schema, name)


def _takes_number(schema: Schema, name: str) -> bool:
    return name == "other" and schema.packet in _TAKING_NUMBERS


def inverse_of(packet: str, overload: str | None) -> Inverse:
    """The Inverse of an ATen op. By default it passes our arguments on unchanged."""
    return INVERSES.get(f"{packet}.{overload}") or INVERSES.get(packet) or Inverse(dict)


def _is_a(kind: str, x: object) -> bool:
    if kind in _NUMBERS:
        return number_type(x) in _NUMBERS[kind]
    if kind in _CONSTANTS:
        ours, theirs = _CONSTANTS[kind]
        return isinstance(x, ours) or type(x).__name__ == theirs
    return is_array(x) if kind == "Tensor" else kind == "str" and isinstance(x, str)


def _as_type(kind: str, x: object) -> object:
    """`x` as ATen's type `kind`. A list of ints may be given as one, as in PyTorch's Python."""
    if kind.endswith("?"):
        return None if x is None else _as_type(kind[:-1], x)
    if listed := _LIST.fullmatch(kind):
        if not isinstance(x, list | tuple | range) and listed[1] not in ("int", "SymInt"):
            raise _MisfitError
        items = list(x) if isinstance(x, list | tuple | range) else [x]
        repeats = int(listed[2] or 1) if len(items) == 1 else 1
        return [_as_type(listed[1], item) for item in items * repeats]
    if not _is_a(kind, x):
        raise _MisfitError
    return x


def _argument(
    schema: Schema, parameter: SchemaParameter, x: object, modes: Sequence[object]
) -> object:
    if (x is None and not parameter.type.endswith("?")) or x is REQUIRED:
        if parameter.default is not REQUIRED:
            return parameter.default
        if parameter.name in HINTS:
            return None if parameter.type.endswith("?") else False
    if parameter.type == "int" and isinstance(x, str) and x in modes:
        return modes.index(x)
    if number_type(x) and _takes_number(schema, parameter.name):
        return x
    return _as_type(parameter.type, x)


def spelled(schema: Schema, op: Op, arguments: Mapping[str, object]) -> AtenCall | None:
    """A call of `op` as one of the overload `schema`, if that has the same results."""
    given = inverse_of(schema.packet, schema.overload).arguments(**arguments)
    if given is None or schema.mutates:
        return None
    names, modes, found = list(given), modes_of(op), {}
    try:
        for parameter in schema.parameters:
            key = parameter_for(parameter.name, names) or ""
            x = given.pop(key, REQUIRED)
            found[parameter.name] = _argument(schema, parameter, x, modes.get(key, ()))
    except _MisfitError:
        return None
    for name, x in given.items():
        is_unset = x is None and op.binder.defaults.get(name, REQUIRED) is REQUIRED
        if not (is_unset or op.binder.is_default(name, x)):
            return None
    is_single = op.signature.return_annotation is Tensor or arguments.get("return_indices") is False
    return AtenCall(schema, found, is_single)


def arguments_of(node: Node) -> Named | None:
    """The arguments of a node, unless ATen would give it another dtype by default."""
    arguments = node.op.arguments_of(node.args, node.kwargs)
    default, own = node.default_dtype, {x.dtype for x in leaves(node.args) if is_array(x)}
    if default in (None, dtypes.float32) or default in own or arguments.get("dtype") is not None:
        return arguments
    results = {dtypes.INFO[x.dtype].real for x in node.writes()}
    return None if default in results else arguments
