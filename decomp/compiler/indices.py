"""Indices as affine functions of a kernel's loops, and how views map them to their operands."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeAlias

import prims
from prims.core import Shape, spec_of
from prims.graph import Node
from prims.layout import Layout


class Loop:
    """A counter that runs from 0 up to `size`. It may later be split into two nested loops."""

    __slots__ = ("_parts", "size")

    def __init__(self, size: int) -> None:
        self.size = size
        self._parts: tuple[Loop, Loop] | None = None

    def split(self, inner: int) -> None:
        """From here on, count in runs of `inner`, which divides the size."""
        self._parts = Loop(self.size // inner), Loop(inner)

    def leaves(self, step: int = 1) -> Iterator[tuple[Loop, int]]:
        """The loops that it has become, outermost first, and what one step of each adds."""
        if self._parts:
            outer, inner = self._parts
            yield from outer.leaves(step * inner.size)
            yield from inner.leaves(step)
        elif self.size != 1:
            yield self, step


class Affine:
    """An integer: `offset`, plus a multiple of each of some loops' counters."""

    __slots__ = ("_steps", "offset")

    def __init__(self, offset: int = 0, steps: dict[Loop, int] | None = None) -> None:
        self.offset, self._steps = offset, steps or {}

    def steps(self) -> dict[Loop, int]:
        """What one step of each loop adds, for the loops as they are now split."""
        return {leaf: n for loop, step in self._steps.items() for leaf, n in loop.leaves(step)}

    def key(self) -> Hashable:
        """Equal for equal functions, until another loop is split."""
        return self.offset, frozenset(self.steps().items())

    def plus(self, number: int) -> Affine:
        """The sum with a constant."""
        return Affine(self.offset + number, self._steps)

    def is_within(self, size: int) -> bool:
        """Whether it is always in `range(size)`."""
        reaches = [step * (loop.size - 1) for loop, step in self.steps().items()]
        low, high = sum(n for n in reaches if n < 0), sum(n for n in reaches if n > 0)
        return self.offset + low >= 0 and self.offset + high < size

    def enumerates(self, size: int) -> bool:
        """Whether it takes each value of `range(size)` once, given that it takes no other."""
        count = 1
        for step, length in sorted((abs(n), loop.size) for loop, n in self.steps().items()):
            if step != count:
                return False
            count *= length
        return count == size

    def divided(self, divisor: int) -> tuple[Affine, Affine] | None:
        """The quotient and the remainder, if splitting a loop is enough to make them affine."""
        for loop, step in self.steps().items():
            run, rest = divmod(divisor, abs(step))
            if not rest and 1 < run < loop.size and not loop.size % run:
                loop.split(run)
        steps = self.steps()
        whole = {loop: step // divisor for loop, step in steps.items() if not step % divisor}
        remainder = Affine(self.offset % divisor, {x: steps[x] for x in steps if x not in whole})
        if not remainder.is_within(divisor):
            return None
        return Affine(self.offset // divisor, whole), remainder


#: A position in a tensor: one function for each dim.
Index: TypeAlias = tuple[Affine, ...]


def counters(loops: Iterable[Loop]) -> Index:
    """The index that visits each element of a tensor with the sizes of `loops`."""
    return tuple(Affine(0, {loop: 1}) for loop in loops)


def dot(index: Sequence[Affine], strides: Sequence[int], offset: int = 0) -> Affine:
    """`offset + sum(index * strides)`."""
    steps: dict[Loop, int] = {}
    for position, stride in zip(index, strides, strict=True):
        if stride:
            offset += position.offset * stride
            for loop, step in position.steps().items():
                steps[loop] = steps.get(loop, 0) + step * stride
    return Affine(offset, {loop: step for loop, step in steps.items() if step})


def _unflattened(flat: Affine, shape: Sequence[int]) -> list[Affine] | None:
    index = []
    for size in reversed(shape[1:]):
        if (parts := flat.divided(size)) is None:
            return None
        flat, remainder = parts
        index.append(remainder)
    return [flat, *reversed(index)]


def reshaped(index: Index, shape: Shape, source: Shape) -> Index | None:
    """The same row-major position in the shape `source`; None if that is not affine.

    It treats by itself each run of dims that has as many elements as a run of the other shape.
    """
    given = iter([pair for pair in zip(index, shape, strict=True) if pair[1] != 1])
    found: list[Affine] = []
    flat, count, run = Affine(), 1, []
    for size in source:
        run.append(size)
        while count < math.prod(run):
            position, length = next(given)
            flat, count = dot((flat, position), (length, 1)), count * length
        if count == math.prod(run):
            if (positions := _unflattened(flat, run)) is None:
                return None
            found += positions
            flat, count, run = Affine(), 1, []
    return tuple(found)


def rearranged(node: Node, index: Index) -> Index | None:
    """Where in its operand a view or a flip finds its element at `index`; None if not affine."""
    (x,) = node.args
    if node.op is prims.reshape:
        return reshaped(index, node.result.shape, x.shape)
    if node.op is prims.flip:
        return tuple(
            dot([position], [-1], size - 1) if dim in node.kwargs["dims"] else position
            for dim, (position, size) in enumerate(zip(index, x.shape, strict=True))
        )
    # If only one dim of the operand has a stride, the view's layout gives the position along it.
    assert node.op.layout
    units = (Layout(tuple(int(k == dim) for k in range(x.ndim))) for dim in range(x.ndim))
    return tuple(dot(index, *node.op.layout(spec_of(x), unit, **node.kwargs)) for unit in units)
