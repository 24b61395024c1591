"""Fusion: which values are computed where they are used, and which are stored, and by whom.

It walks a graph backwards, so that at each node all the uses of its result are known. A use is a
term of a later nest. A view only changes the index of such a term, and any other node is computed
in the term's place unless that would repeat work. A value that must be in memory is stored by the
first nest that uses it, if that visits each element once, and else by a nest of its own.
"""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any

import prims
from decomp.compiler.indices import Affine, Index, dot, rearranged
from decomp.compiler.nests import Nest, NestTerm, Store
from decomp.compiler.placement import Placement, dense_place, rearranges
from prims.core import Op, Value
from prims.dtypes import DType, bool_, int32, int64
from prims.graph import Node, Variable
from prims.ops.rules import replaced, without
from prims.values import cast_number

#: How many times over the elements of a value may be computed, to spare storing them.
_MOST_REPEATS = 2
#: The most prims in one kernel, which bounds the time to compile it and its use of the stack.
_MOST_PRIMS = 128
#: A concatenation that is computed where it is used reads all its operands for each element.
_MOST_INLINED_PARTS = 3


def fused(placement: Placement, outputs: Sequence[object]) -> list[Nest | Node]:
    """In running order, the nests, the matrix products, and the nodes that are left to NumPy."""
    return _Fuser(placement, outputs).steps[::-1]


def _size(x: Value) -> int:
    return math.prod(x.shape)


def _row_lengths(nodes: Sequence[Node]) -> dict[Variable, int]:
    """For each value that has one element for each row of a reduction, the length of the rows."""
    lengths: dict[Variable, int] = {}
    for node in nodes:
        if node.op is prims.reduce:
            lengths[node.result] = _size(node.args[0]) // _size(node.result)
        elif node.op.pointwise or rearranges(node):
            for x in node.reads():
                if x in lengths and _size(x) == _size(node.result):
                    lengths[node.result] = lengths[x]
    return lengths


def _applied(nest: Nest, op: Op, dtype: DType, *args: NestTerm) -> NestTerm:
    return NestTerm(nest, dtype, op=op, args=args)


def _number(nest: Nest, number: Any, dtype: DType) -> NestTerm:
    return NestTerm(nest, dtype, cast_number(number, dtype))


def _within(nest: Nest, position: Affine, size: int, mask: NestTerm | None) -> NestTerm | None:
    """`mask`, but also false where `position` is not in `range(size)`."""
    if position.is_within(size):
        return mask
    at = NestTerm(nest, int32, index=(position,), op=prims.iota)
    above = _applied(nest, prims.le, bool_, _number(nest, 0, int32), at)
    below = _applied(nest, prims.lt, bool_, at, _number(nest, size, int32))
    inside = _applied(nest, prims.bitwise_and, bool_, above, below)
    inside = _applied(nest, prims.bitwise_and, bool_, mask, inside) if mask else inside
    inside.index, inside.mask = (position,), mask
    return inside


def _operand_index(node: Node, term: NestTerm) -> Index | None:
    """Where `node` reads its operands for the element `term`; None if no affine index says."""
    if rearranges(node):
        return rearranged(node, term.index)
    if node.op is not prims.reduce:
        return term.index
    (x,), dims = node.args, sorted(node.kwargs["dims"])
    within = term.nest.row_index(term, tuple(x.shape[dim] for dim in dims))
    if within is None:
        return None
    reduced, kept = iter(within), iter(term.index)
    return tuple(next(reduced if dim in dims else kept) for dim in range(x.ndim))


def _can_compute(node: Node, term: NestTerm) -> bool:
    if node.op is prims.cat and len(node.args) > _MOST_INLINED_PARTS:
        return False
    return len(term.nest.members) < _MOST_PRIMS and _operand_index(node, term) is not None


class _Fuser:
    def __init__(self, placement: Placement, outputs: Sequence[object]) -> None:
        self.places, nodes = placement, placement.nodes
        self.steps: list[Nest | Node] = []
        self.uses: dict[Variable, list[NestTerm]] = collections.defaultdict(list)
        #: For each value that must be in memory, the position of the first step that needs it so.
        self.needed = {x: len(nodes) for x in outputs if isinstance(x, Variable)}
        fusable = [n for n in nodes if n not in placement.reasons and n.op is not prims.matmul]
        self.row_lengths = _row_lengths(fusable)
        self.fusable = {node.result for node in fusable}
        for time, node in reversed(list(enumerate(nodes))):
            if not (isinstance(node.result, Variable) and node.result in self.fusable):
                self.steps.append(node)
                for x in node.reads():
                    self._need(x, time)
            elif placement[node.result].base is node.result:
                self._computed(node, time)
            else:
                self._viewed(node)

    def _need(self, x: Value, time: int) -> None:
        if isinstance(x, Variable):
            self.needed[x] = min(self.needed.get(x, time), time)

    def _read(self, nest: Nest, x: Value, index: Index, mask: NestTerm | None) -> NestTerm:
        """A new use of `x`."""
        return self._point(NestTerm(nest, x.dtype, mask=mask), x, index if x.ndim else ())

    def _point(self, term: NestTerm, x: Value, index: Index) -> NestTerm:
        """Make `term` a use of `x` at `index`."""
        term.source, term.index = x, index
        if term.mask and all(map(Affine.is_within, index, x.shape)):
            term.mask = None
        if isinstance(x, Variable):
            self.uses[x].append(term)
        return term

    def _distinct_uses(self, x: Variable) -> list[NestTerm]:
        """The uses of `x`, earliest first. Any that repeats another becomes a copy of that."""
        uses = self.uses.pop(x, [])
        if len(uses) < 2:
            return uses
        firsts: dict[object, NestTerm] = {}
        for term in uses:
            if (first := firsts.setdefault(term.key(), term)) is not term:
                term.op, term.args = prims.clone, (first,)
        return sorted(firsts.values(), key=lambda term: term.nest.time)

    def _viewed(self, node: Node) -> None:
        """Pass the uses of a view on to its operand. One that cannot be passed stays a load."""
        x, (operand,) = node.result, node.args
        base = self.places[x].base
        if not (isinstance(base, Variable) and base in self.fusable):
            return
        if x in self.needed:
            self._need(operand, self.needed[x])
        for term in self._distinct_uses(x):
            if (index := rearranged(node, term.index)) is None:
                self._need(operand, term.nest.time)
            else:
                self._point(term, operand, index)

    def _computed(self, node: Node, time: int) -> None:
        x = node.result
        uses = self._distinct_uses(x)
        if uses and x in self.row_lengths:
            uses[0].nest.make_rows(uses[0], self.row_lengths[x])
        is_inlined = x not in self.needed and self._is_worth_inlining(node, uses)
        if is_inlined and all(_can_compute(node, term) for term in uses):
            for term in uses:
                self._compute(node, term)
            return
        for term in self._homes(node, uses):
            if term.nest.visits_once(term, x.shape) and _can_compute(node, term):
                self._store(x, term)
                self._compute(node, term)
                return
        if node.op is prims.cat:
            self._store_parts(node, time)
        else:
            self._start_nest(node, time)

    def _is_worth_inlining(self, node: Node, uses: Sequence[NestTerm]) -> bool:
        x = node.result
        if rearranges(node) or node.op is prims.iota or not (x.ndim or x in self.row_lengths):
            return True
        if len({term.nest for term in uses}) > 1 or (node.op is prims.reduce and len(uses) > 1):
            return False
        return sum(term.nest.evaluations(term) for term in uses) <= _MOST_REPEATS * _size(x)

    def _homes(self, node: Node, uses: Sequence[NestTerm]) -> Iterator[NestTerm]:
        """The terms of later nests from which the result could be stored before anything reads it.

        They are its first use, and its element beside any use of the same operands.
        """
        x = node.result
        deadline = min([self.needed.get(x, math.inf), *(term.nest.time for term in uses[1:])])
        if uses and uses[0].nest.time < deadline:
            yield uses[0]
        deadline = min([deadline, *(term.nest.time for term in uses[:1])])
        for operand in node.reads():
            for sibling in tuple(self.uses.get(operand, ())):
                if sibling.nest.time >= deadline or sibling.mask:
                    continue
                if node.op.pointwise and operand.shape == x.shape:
                    yield NestTerm(sibling.nest, x.dtype, index=sibling.index)
                elif node.op is prims.reduce and sibling.nest.inner:
                    index = without(sibling.index, *node.kwargs["dims"])
                    yield NestTerm(sibling.nest, x.dtype, index=index)

    def _start_nest(self, node: Node, time: int) -> None:
        x = node.result
        if node.op is prims.reshape:  # Its operand's index gives the address, but not vice versa.
            (operand,) = node.args
            nest = Nest(operand.shape, time)
            term = self._read(nest, operand, nest.index, None)
            nest.stores.append(Store(term, x, dot(nest.index, dense_place(operand).strides)))
            nest.members.append(node)
        else:
            nest = Nest(x.shape, time)
            self._store(x, term := NestTerm(nest, x.dtype, index=nest.index))
            self._compute(node, term)
        self.steps.append(nest)

    def _store_parts(self, node: Node, time: int) -> None:
        """A nest for each operand of a concatenation, which writes its part of the result."""
        x, dim = node.result, node.kwargs["dim"]
        strides, start = self.places[x].strides, x.shape[dim]
        for operand in reversed(node.args):
            nest, start = Nest(operand.shape, time), start - operand.shape[dim]
            term = self._read(nest, operand, nest.index, None)
            address = dot(nest.index, strides, start * strides[dim])
            nest.stores.append(Store(term, x, address, is_part=True))
            nest.members.append(node)
            self.steps.append(nest)

    def _store(self, x: Variable, term: NestTerm) -> None:
        term.nest.stores.append(Store(term, x, dot(term.index, self.places[x].strides)))

    def _compute(self, node: Node, term: NestTerm) -> None:
        """Turn a load of the node's result into the node's work on loads of its operands."""
        op, nest = node.op, term.nest
        nest.members.append(node)
        if op is prims.pad:
            fill = _number(nest, node.kwargs["value"], term.dtype)
            self._overlay(term, fill, node.args[0], node.kwargs["low"])
        elif op is prims.cat:
            self._join(term, node.args, node.kwargs["dim"])
        elif op is prims.gather:
            self._gather(term, node.args[0], node.args[1], node.kwargs["dim"])
        else:
            index = _operand_index(node, term)
            assert index is not None
            term.op = prims.clone if rearranges(node) else op
            term.args = tuple(self._read(nest, x, index, term.mask) for x in node.args)
            term.combiner = node.kwargs.get("combiner", "")

    def _overlay(
        self, term: NestTerm, beneath: NestTerm | None, x: Value, corner: Sequence[int]
    ) -> None:
        """Make `term` the element of `x`, which starts at `corner`, and outside it `beneath`."""
        index, mask = tuple(map(Affine.plus, term.index, (-n for n in corner))), None
        for position, size in zip(index, x.shape, strict=True):
            mask = _within(term.nest, position, size, mask)
        value = self._read(term.nest, x, index, mask)
        if beneath and mask:
            term.op, term.args = prims.where, (mask, value, beneath)
        else:
            term.op, term.args = prims.clone, (value,)

    def _join(self, term: NestTerm, operands: Sequence[Value], dim: int) -> None:
        joined, start = None, 0
        for x in operands:
            part = NestTerm(term.nest, term.dtype, index=term.index)
            self._overlay(part, joined, x, replaced((0,) * x.ndim, dim, start))
            joined, start = part, start + x.shape[dim]
        assert joined
        term.op, term.args = prims.clone, (joined,)

    def _gather(self, term: NestTerm, x: Value, positions: Value, dim: int) -> None:
        """It stays a load: from `x`, which must be in memory, at an address that is computed."""
        nest = term.nest
        position = self._read(nest, positions, term.index, term.mask)
        wide = _applied(nest, prims.convert_element_type, int64, position)
        stride = _number(nest, self.places[x].strides[dim], int64)
        term.shift = _applied(nest, prims.mul, int64, wide, stride)
        term.source, term.index = x, replaced(term.index, dim, Affine())
        self._need(x, nest.time)
