"""All that a kernel's code depends on, and the table of sizes and strides that it runs by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from prims.core import Op
from prims.dtypes import DType

#: The most vectors in a row whose costly values are kept from one pass to the next.
LONGEST_KEPT = 256


class Cursor(NamedTuple):
    """An address, or a position, that moves as the loops turn."""

    is_address: bool
    #: The bytes of an element, or 1 for a position.
    itemsize: int
    #: How many elements it moves from one lane to the next, if that is from -1 to 2.
    lane_step: int | None
    #: Whether it moves within a row.
    is_inner: bool


@dataclass(frozen=True)
class Number:
    """A constant: `value`, or without one, the next of the plan's numbers."""

    dtype: DType
    value: float | None


@dataclass(frozen=True)
class Position:
    """The value of a cursor."""

    dtype: DType
    cursor: int


@dataclass(frozen=True)
class Load:
    """The element at a cursor, or `shift` bytes from it; 0 where `mask` is false."""

    dtype: DType
    cursor: int
    mask: int | None
    shift: int | None


@dataclass(frozen=True)
class Apply:
    """A pointwise prim."""

    dtype: DType
    op: Op
    args: tuple[int, ...]


@dataclass(frozen=True)
class Reduce:
    """A reduction over the inner loops."""

    dtype: DType
    combiner: str
    arg: int


#: One value of a kernel. It names earlier steps, and cursors, by their positions.
Step: TypeAlias = Number | Position | Load | Apply | Reduce


def operands(step: Step) -> Sequence[int]:
    """The steps that `step` reads."""
    match step:
        case Apply():
            return step.args
        case Reduce():
            return [step.arg]
        case Load():
            return [i for i in (step.mask, step.shift) if i is not None]
    return []


class Description(NamedTuple):
    """A kernel. It holds no size, and of the strides only how each cursor moves along the lanes."""

    steps: tuple[Step, ...]
    cursors: tuple[Cursor, ...]
    #: Each step that is stored, and the cursor at which.
    stores: tuple[tuple[int, int], ...]
    #: How many inner loops there are.
    depth: int
    #: Whether the lanes of a vector lie along the last inner loop, and not the last outer one.
    lanes_in_row: bool
    width: int
    #: Whether a lane takes so many steps in a row that sums are carried in double precision.
    is_long: bool
    #: Whether it takes at most LONGEST_KEPT.
    keeps_values: bool


class Dim(NamedTuple):
    """A loop, and how far each cursor moves in one step of it."""

    size: int
    strides: list[int]


class Schedule(NamedTuple):
    """The numbers that a kernel runs by.

    A unit of work is one step of the `grid`. It covers a tile of the last two outer loops, and
    the first two dims of the grid count the tiles along those.
    """

    grid: list[Dim]
    tile: tuple[int, int]
    #: The last two outer loops, and then the inner loops.
    loops: list[Dim]
    #: The bits of each Number that has no value.
    numbers: list[int]

    def table(self, starts: Sequence[tuple[int, int]]) -> list[int]:
        """As the kernel reads it. A cursor starts at an offset from the array at some position."""
        dims = (entry for dim in (*self.loops, *self.grid) for entry in (dim.size, *dim.strides))
        places = (entry for start in starts for entry in start)
        return [len(self.grid), *self.tile, *self.numbers, *places, *dims]
