"""Stock rules for sorting and top-k. Like the prim, they are stable and put NaN above all."""

import math
from collections.abc import Iterator

import prims
import refs
from decomp.stock.rules import Goal, alternative, rule
from decomp.stock.structure import along, iota, take
from prims import dtypes, where
from prims.dtypes import BOOL, FLOATING, REAL, DType
from prims.ops.rules import replaced, without
from refs.core import Tensor, canonical_dim, cast
from refs.reductions.axes import Selection

#: Up to this length, comparing all pairs is about as much work as a network, in far fewer nodes.
_SHORT = 128
#: The most elements that top-k picks one by one.
_FEW = 64


def _keys(x: Tensor, dim: int, descending: bool) -> tuple[Tensor, Tensor]:
    """`x` with infinity for NaN, and distinct tags that put its equal elements in order.

    A tag is the position, plus the length where that puts a NaN past a real infinity.
    """
    tags = along(iota(x.shape[dim]), x.shape, dim)
    if x.dtype not in FLOATING:
        return x, tags
    is_number, later = prims.eq(x, x), tags + x.shape[dim]
    tags = where(is_number, later, tags) if descending else where(is_number, tags, later)
    return where(is_number, x, math.inf), tags


def _precedes(a: Tensor, a_tag: Tensor, b: Tensor, b_tag: Tensor, descending: bool) -> Tensor:
    is_ahead = prims.lt(b, a) if descending else prims.lt(a, b)
    return where(prims.eq(a, b), prims.lt(a_tag, b_tag), is_ahead)


def _by_rank(x: Tensor, dim: int, descending: bool) -> Tensor:
    """Count the elements that precede each, and scatter its position to that rank."""
    pairs, dims = (*x.shape, x.shape[dim]), tuple(range(x.ndim))
    keys = _keys(x, dim, descending)
    own, own_tag = (prims.broadcast_in_dim(key, pairs, dims) for key in keys)
    swapped = (*replaced(dims, dim, x.ndim), dim)
    other, other_tag = (prims.transpose(key, swapped) for key in (own, own_tag))
    ahead = cast(_precedes(other, other_tag, own, own_tag, descending), dtypes.int64)
    positions = along(iota(x.shape[dim]), x.shape, dim)
    return prims.scatter(positions, prims.reduce(ahead, [x.ndim], "sum"), positions, dim)


def _partners(length: int) -> Iterator[Tensor]:
    """For each stage of a bitonic network, the position that each one is compared with.

    All its comparators face one way, so those that reach past the end can be left out.
    """
    position, levels = iota(length), (length - 1).bit_length()
    offsets = [prims.fmod(position, 2 ** (level + 1)) for level in range(levels)]
    for level in range(levels):
        yield position + (2 ** (level + 1) - 1 - 2 * offsets[level])
        for step in reversed(range(level)):
            yield position + where(offsets[step] < 2**step, 2**step, -(2**step))


def _by_network(x: Tensor, dim: int, descending: bool) -> Tensor:
    """At each stage an element changes places with its partner, if they are out of order."""
    length = x.shape[dim]
    position, (x, tags) = iota(length), _keys(x, dim, descending)
    for beside in _partners(length):
        partner = where(beside < length, beside, position)
        other, other_tags = take(x, partner, dim), take(tags, partner, dim)
        is_first = along(position < partner, x.shape, dim)
        swaps = prims.eq(_precedes(other, other_tags, x, tags, descending), is_first)
        x, tags = prims.where(swaps, other, x), prims.where(swaps, other_tags, tags)
    return prims.fmod(tags, length)


@rule(prims.argsort, REAL)
def argsort(x: Tensor, *, dim: int, descending: bool, dtype: DType | None = None) -> Tensor:
    """A bitonic network, in `n log2(n)^2 / 2` comparisons for a length of `n`.

    A short length takes all `n^2` comparisons instead, and so must a symbolic one.
    """
    length = x.shape[dim]
    method = _by_network if type(length) is int and length > _SHORT else _by_rank
    return cast(method(x, dim, descending), dtype)


def _cannot_sort(goal: Goal, dtype: DType) -> bool:
    sorts = any(goal.supports(prims.argsort, x) for x in (dtype, dtypes.computation(dtype)))
    return not (sorts or goal.has_rule(prims.argsort))


@alternative(refs.topk, REAL - BOOL, _cannot_sort)
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Selection | None:
    """Pick a few from many in `k` rounds, each of which finds the first of the best that remain."""
    dim = canonical_dim("topk", dim, input.ndim)
    is_short = not input.ndim or (type(length := input.shape[dim]) is int and length <= _SHORT)
    if is_short or type(k) is not int or not 0 < k <= _FEW:
        return None
    length, (x, tags) = input.shape[dim], _keys(input, dim, largest)
    low, high = (-math.inf, math.inf) if x.dtype in FLOATING else dtypes.limits(x.dtype)
    taken, picks = 2 * length, []

    def spread(reduced: Tensor) -> Tensor:
        return prims.broadcast_in_dim(reduced, x.shape, without(tuple(range(x.ndim)), dim))

    for _ in range(k):
        best = spread(prims.reduce(x, [dim], "max" if largest else "min"))
        pick = prims.reduce(prims.where(prims.eq(x, best), tags, taken), [dim], "min")
        picks.append(prims.reshape(pick, replaced(x.shape, dim, 1)))
        is_pick = prims.eq(tags, spread(pick))
        x, tags = (
            prims.where(is_pick, low if largest else high, x),
            prims.where(is_pick, taken, tags),
        )
    found = prims.cat(*picks, dim=dim)
    found = where(found < length, found, found - length)
    return Selection(prims.gather(input, found, dim), found)
