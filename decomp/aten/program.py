"""An exported program as plain data, which a file and an ExportedProgram are both read into."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from prims.core import Array
from prims.dtypes import DType

#: The most elements, and the most dims, of any one tensor.
MOST_ELEMENTS = 2**40
MOST_DIMS = 32


class ProgramError(ValueError, RuntimeError):
    """An exported program is damaged, is past a limit, or needs something that we lack."""


def quoted(text: object, most: int = 80) -> str:
    """Something from a program, as it may stand in a message of one line."""
    shown = repr(text)
    return shown if len(shown) <= most else f"{shown[:most]}..."


@dataclass(frozen=True)
class Name:
    """An argument that is an input of its block, or a result of an earlier call."""

    name: str


@dataclass(frozen=True)
class Size:
    """A symbolic number, in SymPy's `srepr` notation, and its value at export if that is known."""

    text: str
    example: int | None


def example_of(size: int | Size) -> int | None:
    """The value that a size had at export."""
    return size.example if isinstance(size, Size) else size


@dataclass(frozen=True)
class TensorType:
    """What PyTorch recorded of a tensor. Strides and the offset count elements."""

    dtype: DType
    shape: tuple[int | Size, ...]
    strides: tuple[int | Size, ...]
    offset: int | Size

    def __post_init__(self) -> None:
        shape = [n for n in map(example_of, self.shape) if n is not None]
        places = [n for n in map(example_of, (*self.strides, self.offset)) if n is not None]
        if len(self.shape) > MOST_DIMS or math.prod(filter(None, shape)) > MOST_ELEMENTS:
            raise ProgramError(
                f"a tensor of shape {quoted(shape)} is past the limit of {MOST_DIMS} dims and "
                f"{MOST_ELEMENTS} elements."
            )
        if len(self.strides) != len(self.shape) or min(shape + places, default=0) < 0:
            raise ProgramError(
                f"no tensor has the shape {quoted(shape)} with the strides and offset "
                f"{quoted(places)}."
            )

    def over(self, storage: Array, name: str) -> Array:
        """The tensor of this type that lies in the bytes `storage`, without a copy."""
        shape: Any = self.shape
        strides: Any = self.strides
        offset: Any = self.offset
        if any(isinstance(n, Size) for n in (*shape, *strides, offset)):
            raise ProgramError(f"the weight {quoted(name)} has a symbolic size.")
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


class Call(NamedTuple):
    """One node."""

    #: As "aten.add.Tensor", "higher_order.wrap_with_autocast" or "_operator.mul".
    target: str
    #: Under the names that the op's schema gives them, or "" if it has none. A list is a tuple.
    arguments: Sequence[tuple[str, Any]]
    #: How many of the arguments were passed by position.
    positional: int = 0
    #: The Names that the results take, in order; None for one that has none.
    results: Sequence[Name | None] = ()
    module: str = ""


@dataclass(frozen=True)
class Block:
    """Calls in order: the program's own, or the body of a wrapper such as `no_grad`."""

    inputs: Sequence[Any]
    calls: Sequence[Call]
    outputs: Sequence[Any]
    types: dict[str, TensorType | Size]

    def all_calls(self) -> Iterator[Call]:
        """The calls of this block and of those within it."""
        for call in self.calls:
            yield call
            for _, argument in call.arguments:
                if isinstance(argument, Block):
                    yield from argument.all_calls()


class Program(NamedTuple):
    """A block, where its inputs come from, and what it assumes of their sizes."""

    block: Block
    #: The parameters, buffers and constants by their names in the block. Tied ones are one array.
    weights: dict[str, Array]
    #: The model's arguments by name and its result, nested as it has them, of Names and constants.
    arguments: dict[str, Any]
    result: Any
    #: Each input or weight that a functional program updates, and its new value.
    updates: Sequence[tuple[Name, Name]]
    #: The least and the greatest value of each symbol, or None.
    ranges: dict[str, tuple[int | None, int | None]]
    #: Further conditions, in Python's notation.
    guards: Sequence[str]
