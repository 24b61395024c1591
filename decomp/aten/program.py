"""An exported program as plain data, which a file and an ExportedProgram are both read into."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decomp.files import one_line
from decomp.graphs.records import record
from prims.core import Array, Shape
from prims.dtypes import DType
from prims.layout import Layout, is_dense
from prims.symbolic import example_of

#: The most elements, and the most dims, of any one tensor.
_MOST_ELEMENTS = 2**40
_MOST_DIMS = 32
#: What a joint program's result calls each kind of output.
_FIELDS = {
    "user_output": "output_{place}",
    "loss_output": "loss",
    "gradient_to_parameter": "{target}.grad",
    "gradient_to_user_input": "{target}.grad",
}


class ProgramError(ValueError, RuntimeError):
    """An exported program is damaged, is past a limit, or needs something that we lack."""


@contextmanager
def refusing(context: str) -> Iterator[None]:
    """Whatever goes wrong in the block is a ProgramError that starts with `context`.

    A damaged program may hold anything anywhere, so no list of exceptions would be complete.
    """
    try:
        yield
    except ProgramError as error:
        error.args = (f"{context}: {error}",)
        raise
    except Exception as error:
        said = one_line(error)
        raise ProgramError(f"{context}: it is not valid. {type(error).__name__}: {said}") from error


def quoted(text: object, most: int = 80) -> str:
    """Something from a program, as it may stand in a message of one line."""
    shown = repr(text)
    return shown if len(shown) <= most else f"{shown[:most]}..."


@dataclass(frozen=True)
class Name:
    """An argument that is an input of its block, or a result of an earlier call."""

    name: str


@dataclass(frozen=True)
class SizeText:
    """A symbolic number, in SymPy's `srepr` notation, and its value at export if that is known."""

    text: str
    example: int | None


@dataclass(frozen=True)
class TensorType:
    """What PyTorch recorded of a tensor. Strides and the offset count elements."""

    dtype: DType
    shape: tuple[int | SizeText, ...]
    strides: tuple[int | SizeText, ...]
    offset: int | SizeText

    def __post_init__(self) -> None:
        shape = [n for n in map(example_of, self.shape) if n is not None]
        places = [n for n in map(example_of, (*self.strides, self.offset)) if n is not None]
        if len(self.shape) > _MOST_DIMS or math.prod(filter(None, shape)) > _MOST_ELEMENTS:
            raise ProgramError(
                f"a tensor of shape {quoted(shape)} is past the limit of {_MOST_DIMS} dims and "
                f"{_MOST_ELEMENTS} elements."
            )
        if len(self.strides) != len(self.shape) or min(shape + places, default=0) < 0:
            raise ProgramError(
                f"no tensor has the shape {quoted(shape)} with the strides and offset "
                f"{quoted(places)}."
            )

    def fixed(self) -> tuple[Shape, Layout] | None:
        """The shape and the layout, unless something in them is symbolic."""
        given, ndim = (*self.shape, *self.strides, self.offset), len(self.shape)
        known = tuple(n for n in given if isinstance(n, int))
        return (known[:ndim], Layout(known[ndim:-1], known[-1])) if known == given else None

    def is_contiguous(self) -> bool:
        """Whether it was row-major at the sizes of the export."""
        shape, strides = (tuple(map(example_of, x)) for x in (self.shape, self.strides))
        if None in (*shape, *strides):
            raise ProgramError("it depends on the strides of a tensor whose size depends on data.")
        return is_dense(shape, strides)

    def over(self, storage: Array, name: str) -> Array:
        """The tensor of this type that lies in the bytes `storage`, without a copy."""
        if (fixed := self.fixed()) is None:
            raise ProgramError(f"the weight {quoted(name)} has a symbolic size.")
        shape, (strides, offset) = fixed
        if not math.prod(shape):
            return np.ndarray(shape, self.dtype, b"")
        width = self.dtype.itemsize
        end = (offset + 1 + sum((n - 1) * s for n, s in zip(shape, strides, strict=True))) * width
        if end > storage.size:
            raise ProgramError(
                f"the weight {quoted(name)} of shape {shape} needs {end} bytes, but has "
                f"{storage.size}. Export the model with real weights, and save it again."
            )
        steps = [stride * width for stride in strides]
        return np.ndarray(shape, self.dtype, storage, offset * width, steps)


class AtenNode(NamedTuple):
    """One call."""

    #: As "aten.add.Tensor", "higher_order.wrap_with_autocast" or "_operator.mul".
    target: str
    #: Names, constants and blocks. A list is a tuple.
    arguments: Sequence[object]
    #: What the op's schema calls each argument, or "" if it has no schema.
    names: tuple[str, ...]
    #: How many of the arguments were passed by position.
    positional: int
    #: The Names that the results take, in order; None for one that has none.
    results: Sequence[Name | None]
    module: str


@dataclass(frozen=True)
class AtenBlock:
    """Nodes in order: the program's own, or the body of a wrapper such as `no_grad`."""

    inputs: Sequence[object]
    nodes: Sequence[AtenNode]
    outputs: Sequence[object]
    types: Mapping[str, TensorType | int | SizeText]

    def walk(self) -> Iterator[AtenNode]:
        """The nodes of this block and of those within it."""
        for node in self.nodes:
            yield node
            for argument in node.arguments:
                if isinstance(argument, AtenBlock):
                    yield from argument.walk()


class AtenProgram(NamedTuple):
    """A block, where its inputs come from, and what it assumes of their sizes."""

    block: AtenBlock
    #: The parameters, buffers and constants by their names in the block. Tied ones are one array.
    weights: dict[str, Array]
    #: The model's arguments by name and its result, nested as it has them, of Names and constants.
    arguments: dict[str, object]
    result: object
    #: Each input or weight that a functional program updates, and its new value.
    updates: Sequence[tuple[Name, object]]
    #: The least and the greatest value of each symbol, or None.
    ranges: dict[str, tuple[int | None, int | None]]
    #: Further conditions, in Python's notation.
    guards: Sequence[str]
    #: The model's name for each weight.
    paths: Mapping[str, str]


def split_outputs(
    block: AtenBlock,
    specs: Iterable[tuple[str, str]],
    paths: Mapping[str, str],
    nested: Callable[[list[object]], object],
) -> tuple[object, list[tuple[Name, object]]]:
    """The model's result and the program's updates, from the kind and target of each output.

    `paths` gives the model's name for each weight of the block, and `nested` puts its outputs in
    their containers. Those have no place for gradients, so a joint program gives one flat Record.
    """
    results: dict[str, object] = {}
    updates, weights = [], {path: name for name, path in paths.items()}
    for (kind, target), value in zip(specs, block.outputs, strict=True):
        if kind in _FIELDS:
            if (field := _FIELDS[kind].format(place=len(results), target=target)) in results:
                raise ProgramError(f"it has the output {quoted(field)} twice.")
            results[field] = value
        elif kind.endswith("_mutation"):
            updates.append((Name(target if "input" in kind else weights[target]), value))
        elif kind != "token":
            raise ProgramError(f"it has an output of the kind {quoted(kind)}, which we lack.")
    values = list(results.values())
    return record(list(results), values) if "loss" in results else nested(values), updates


def name_of(leaf: object) -> str:
    """The name of an input that must have one."""
    if not isinstance(leaf, Name):
        raise ProgramError(f"{quoted(leaf)} stands where it needs a tensor.")
    return leaf.name
