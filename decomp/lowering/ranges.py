"""Range analysis: the least and the greatest value that an integer prim can give."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

import prims
from prims import dtypes
from prims.core import Array, Op
from prims.dtypes import DType
from prims.graph import Node
from prims.layout import unbroadcast_view
from prims.traits import Rounding


class Range(NamedTuple):
    """The integers from `low` to `high`."""

    low: int
    high: int

    @classmethod
    def of_dtype(cls, dtype: DType) -> "Range":
        """The range of an integral dtype."""
        return cls(*map(int, dtypes.limits(dtype)))

    @classmethod
    def of_array(cls, x: Array) -> "Range":
        """From its least element to its greatest."""
        distinct = unbroadcast_view(x) if x.size else np.zeros(1)
        return cls(int(distinct.min()), int(distinct.max()))

    @classmethod
    def around(cls, *numbers: int) -> "Range":
        """The least range that has `numbers`."""
        return cls(min(numbers), max(numbers))

    @property
    def magnitude(self) -> int:
        """The greatest absolute value in it."""
        return max(-self.low, self.high)

    def holds(self, other: "Range") -> bool:
        """Whether `other` lies within it."""
        return self.low <= other.low and other.high <= self.high


ANY = Range.of_dtype(dtypes.int64)
#: The prims that take their extremes where their operands do.
_MONOTONIC: dict[Op, Callable[..., int]] = {
    prims.add: operator.add,
    prims.sub: operator.sub,
    prims.mul: operator.mul,
    prims.neg: operator.neg,
    prims.maximum: max,
    prims.minimum: min,
}
#: The prims that give positions, in the dtype that their attribute `dtype` names.
COUNTING = (prims.iota, prims.argreduce, prims.argsort, prims.nonzero)


def extent(node: Node) -> int:
    """How many positions a prim counts, or how many terms it adds at most; else 0."""
    op, attrs = node.op, node.kwargs
    if op is prims.iota:
        count: int = attrs["length"]
    elif op is prims.fold:
        count = node.args[0].shape[-1]
    elif op in COUNTING or attrs.get("combiner") == "sum":
        dims = attrs.get("dims", [attrs.get("dim", 0)])
        count = math.prod(node.args[-1].shape[dim] for dim in dims)
    else:
        count = 0
    return count


def range_of(node: Node, terms: Sequence[Range], count: int) -> Range:
    """The range of a prim's int64 result, from those of its int64 operands other than indices.

    `count` is the most that its `extent` can be.
    """
    found = _unwrapped(node, terms, count)
    return found if ANY.holds(found) else ANY


def _unwrapped(node: Node, terms: Sequence[Range], count: int) -> Range:
    op, combiner = node.op, node.kwargs.get("combiner")
    ends = [n for term in terms for n in term]
    if op in COUNTING:
        return Range(0, max(count - 1, 0))
    if op is prims.convert_element_type and (source := node.args[0].dtype) in dtypes.ANY_INTEGRAL:
        return Range.of_dtype(source)
    if not terms or op is prims.bitcast:
        return ANY
    if op in _MONOTONIC:
        return Range.around(*itertools.starmap(_MONOTONIC[op], itertools.product(*terms)))
    if op is prims.idiv and terms[1].low >= 0:
        return Range.around(*terms[0], 0)
    if op in (prims.abs, prims.idiv, prims.fmod):
        most = min(x.magnitude for x in terms) if op is prims.fmod else terms[0].magnitude
        return Range(-most if op is not prims.abs and min(ends) < 0 else 0, most)
    if op in (prims.bitwise_and, prims.bitwise_or, prims.bitwise_xor):
        size = 2 ** max((~n if n < 0 else n).bit_length() for n in ends)
        return Range(-size if min(ends) < 0 else 0, size - 1)
    if op is prims.shift_right:
        return Range.around(*terms[0], 0)
    if op is prims.fold or combiner == "sum":
        start = terms[0] if op is prims.scatter else Range(0, 0)
        low, high = Range.around(*terms[-1], 0)
        return Range(start.low + count * low, start.high + count * high)
    if op is prims.pad:
        value = node.kwargs["value"]
        return Range.around(*ends, value) if isinstance(value, int) else ANY
    moves = op.traits.rounding is Rounding.NEVER or combiner in ("set", "max", "min")
    return Range.around(*ends) if moves else ANY
