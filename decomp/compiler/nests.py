"""A loop nest: what one kernel computes, before the order of its loops is chosen.

Its outer loops run over independent rows. Its inner loops run within a row, and every reduction in
the nest is over those. A term that does not depend on them has one value for each row.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from decomp.compiler.indices import Affine, Index, Loop, counters, dot, reshaped
from prims.core import Op, Shape, Value
from prims.dtypes import DType
from prims.graph import Node, Variable
from prims.layout import dense_strides

#: With fewer rows than this, a nest of more elements than that would leave threads idle.
_FEW_ROWS, _MANY_ELEMENTS = 4, 2**16


@dataclass(eq=False, slots=True)
class NestTerm:
    """One element in a nest. It starts as a load from `source`, until fusion gives it an `op`."""

    nest: Nest
    dtype: DType
    source: Value | None = None
    index: Index = ()
    #: A bool that is false wherever `index` is out of bounds. The value is not used there.
    mask: NestTerm | None = None
    #: For a gather, the bytes to add to the address.
    shift: NestTerm | None = None
    #: A pointwise prim, or reduce; iota for the value of `index[0]`; clone for its one argument.
    op: Op | None = None
    args: tuple[NestTerm, ...] = ()
    combiner: str = ""

    def key(self) -> Hashable:
        """Equal for two terms of one source that are the same element."""
        return self.nest, self.mask, *(position.key() for position in self.index)

    def loops(self) -> set[Loop]:
        """The loops that it depends on."""
        own = {loop for position in self.index for loop in position.steps()}
        return own | self.mask.loops() if self.mask else own


class Store(NamedTuple):
    """A term that is written to the memory of `base`, at `address` bytes from its start."""

    term: NestTerm
    base: Variable
    address: Affine
    #: Whether other nests write the rest of `base`.
    is_part: bool = False


def _leaves(loops: Iterable[Loop]) -> list[Loop]:
    return [leaf for loop in loops for leaf, _ in loop.leaves()]


def _count(loops: Iterable[Loop]) -> int:
    return math.prod(loop.size for loop in loops)


class Nest:
    """Loops over `shape`, which run in the place of the node at position `time` of a graph."""

    def __init__(self, shape: Shape, time: int) -> None:
        self.shape, self.time = shape, time
        self._outer = [Loop(size) for size in shape]
        self._inner: list[Loop] = []
        self.index = counters(self._outer)
        self.stores: list[Store] = []
        #: The nodes that it computes, last first, and one as often as it is computed.
        self.members: list[Node] = []

    @property
    def outer(self) -> list[Loop]:
        """The loops over the rows."""
        return _leaves(self._outer)

    @property
    def inner(self) -> list[Loop]:
        """The loops within a row."""
        return _leaves(self._inner)

    def evaluations(self, term: NestTerm) -> int:
        """How often `term` is computed."""
        per_row = 1 if term.loops().isdisjoint(self.inner) else _count(self._inner)
        return _count(self._outer) * per_row

    def visits_once(self, term: NestTerm, shape: Shape) -> bool:
        """Whether `term` is computed exactly once for each element of `shape`."""
        size = math.prod(shape)
        is_exact = term.mask is None and self.evaluations(term) == size
        return is_exact and dot(term.index, dense_strides(shape)).enumerates(size)

    def make_rows(self, term: NestTerm, length: int) -> None:
        """Make the loops that `term` does not depend on the inner ones, if they count `length`."""
        if self._inner:
            return
        used = term.loops()
        outer = [loop for loop in self.outer if loop in used]
        inner = [loop for loop in self.outer if loop not in used]
        rows = _count(outer)
        if _count(inner) == length and (rows >= _FEW_ROWS or rows * length < _MANY_ELEMENTS):
            self._outer, self._inner = outer, inner

    def row_index(self, term: NestTerm, shape: Shape) -> Index | None:
        """An index over `shape` by the inner loops, for a `term` that reduces it; None if none.

        A nest that has no inner loops yet is given them.
        """
        self._inner = self._inner or [Loop(size) for size in shape]
        inner = self.inner
        if _count(inner) != math.prod(shape) or not term.loops().isdisjoint(inner):
            return None
        return reshaped(counters(inner), tuple(loop.size for loop in inner), shape)
