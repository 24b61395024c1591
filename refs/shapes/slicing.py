"""Views of a part of one dim, and the ways to cut a dim into several such parts."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import prims
from prims.dtypes import int64
from prims.errors import OutOfRangeError
from prims.layout import Layout
from prims.ops.rules import replaced, without
from prims.symbolic import definitely, expect, sym_max, sym_min
from refs.core import (
    NEVER,
    Result,
    Shape,
    Tensor,
    canonical_dim,
    is_int,
    is_tensor,
    layout_of,
    ref,
    sizes,
)
from refs.core.access import viewed
from refs.shapes.reshaping import unsqueeze

__all__ = [
    "chunk", "dsplit", "hsplit", "narrow", "select", "split", "split_with_sizes", "tensor_split",
    "unbind", "unsafe_chunk", "unsafe_split", "vsplit",
]  # fmt: skip

_PLAIN = {int, type(None)}

_EVEN_SPLIT = """
A list holds the positions at which to cut. A number of sections must divide the size evenly.
"""


def existing_dim(op: str, x: Tensor, dim: int) -> int:
    """`dim`, counted from 0, for an op that cannot take a 0-d tensor."""
    if not x.ndim:
        raise OutOfRangeError(f"{op}: a 0-d tensor has no dim {dim}. Unsqueeze it, or use item().")
    return canonical_dim(op, dim, x.ndim)


def position(op: str, index: int, size: int, dim: int) -> int:
    """`index` counted from 0, where a negative one counts from the end."""
    if type(index) is type(size) is int and -size <= index < size:
        return index % size
    place = index + size if index < 0 else index
    if not (expect(place >= 0) and expect(place < size)):
        raise OutOfRangeError(f"{op}: index {index} is out of bounds for dim {dim} of size {size}.")
    return place


def bounds(op: str, part: slice, size: int) -> tuple[int, int, int]:
    """The start, stop and step of a slice, brought within `size` as Python does for a list."""
    if {type(part.start), type(part.stop), type(part.step), type(size)} <= _PLAIN:
        start, stop, step = part.indices(size)
        if step > 0:
            return start, max(start, stop), step

    def clamped(bound: Any, default: int) -> Any:
        if bound is None or definitely(bound >= 2**62):
            return default if bound is None else size
        (bound,) = sizes(op, [bound])
        if getattr(bound, "depends_on_data", False):  # Its sign is not known either.
            is_negative = sym_min(sym_max(-bound, 0), 1)
            return sym_min(sym_max(bound + size * is_negative, 0), size)
        return sym_max(bound + size, 0) if bound < 0 else sym_min(bound, size)

    (step,) = sizes(op, [1 if part.step is None else part.step])
    if not expect(step > 0):
        raise ValueError(f"{op}: the step must be greater than zero, got {step}. Use flip().")
    start, stop = clamped(part.start, 0), clamped(part.stop, size)
    return start, stop if part.start is None or part.stop is None else sym_max(start, stop), step


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def narrow(input: Tensor, dim: int, start: int | Tensor, length: int) -> Tensor:
    """A view of the `length` positions from `start` on along `dim`.

    A negative `start` counts from the end, and it may be a 0-d integer tensor. Unlike a slice, the
    range is not clamped: it must lie within the dim. `length` may be 0.

    >>> narrow(arange(5), 0, -3, 2)
    tensor([2, 3])
    """
    dim = existing_dim("narrow", input, dim)
    if is_tensor(start) and (start.ndim or start.dtype.kind not in "iu"):
        raise RuntimeError("narrow: a tensor for start must be a 0-d integer.")
    (given, length), size = sizes("narrow", [start, length]), input.shape[dim]
    first = given + size if given < 0 else given
    if not (expect(first >= 0) and expect(length >= 0) and expect(first + length <= size)):
        raise OutOfRangeError(
            f"narrow: {length} elements from {given} do not lie within dim {dim} of size {size}."
        )
    return prims.slice(input, **ranges_along(input.shape, dim, first, first + length))


def ranges_along(shape: Shape, dim: int, start: int, stop: int, step: int = 1) -> dict[str, Shape]:
    """The attributes of the `prims.slice` that cuts only `dim`."""
    return {
        "starts": replaced((0,) * len(shape), dim, start),
        "stops": replaced(shape, dim, stop),
        "steps": replaced((1,) * len(shape), dim, step),
    }


def _at(x: Tensor, dim: int, place: int) -> Tensor:
    strides, offset = layout_of(x)
    return viewed(
        x,
        Layout(without(strides, dim), offset + place * strides[dim]),
        (prims.slice, ranges_along(x.shape, dim, place, place + 1)),
        (prims.reshape, {"shape": without(x.shape, dim)}),
    )


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """A view of position `index` along `dim`, without that dim.

    A negative index counts from the end, and one that is out of range raises IndexError.

    >>> select(tensor([[1, 2, 3], [4, 5, 6]]), 1, -1)
    tensor([3, 6])
    """
    dim = existing_dim("select", input, dim)
    return _at(input, dim, position("select", sizes("select", [index])[0], input.shape[dim], dim))


@ref(result=Result.VIEWS, cached=False, rounding=NEVER, method=True)
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """A tuple of views: `select(input, dim, i)` for each position `i` along `dim`.

    >>> unbind(tensor([[1, 2], [3, 4]]), 1)
    (tensor([1, 3]), tensor([2, 4]))
    """
    dim = existing_dim("unbind", input, dim)
    return tuple(_at(input, dim, place) for place in range(input.shape[dim]))


def _cut(x: Tensor, dim: int, edges: Iterable[int]) -> tuple[Tensor, ...]:
    """The views between consecutive `edges`."""
    parts = (ranges_along(x.shape, dim, *ends) for ends in itertools.pairwise(edges))
    return tuple(prims.slice(x, **part) for part in parts)


@ref(result=Result.VIEWS, rounding=NEVER, method=True)
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Consecutive views along `dim`, of the lengths `split_sizes`.

    The lengths are 0 or more, and must sum to the size of that dim.

    >>> split_with_sizes(arange(5), [1, 4])
    (tensor([0]), tensor([1, 2, 3, 4]))
    """
    dim = existing_dim("split_with_sizes", input, dim)
    lengths, size = sizes("split_with_sizes", split_sizes), input.shape[dim]
    if not (all(expect(n >= 0) for n in lengths) and expect(sum(lengths) == size)):
        raise RuntimeError(
            f"split_with_sizes: {lengths} must be 0 or more each, and sum to {size}, the size of "
            f"dim {dim}."
        )
    return _cut(input, dim, itertools.accumulate(lengths, initial=0))


@ref(result=Result.VIEWS, rounding=NEVER)
def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Consecutive views along `dim`, all of one length or of a list of lengths.

    One length `k` cuts a size `n` into `ceil(n / k)` parts, of which the last may be shorter. An
    empty dim gives one empty part, and only there may `k` be 0. A list must sum to `n`.

    >>> split(arange(5), 2)
    (tensor([0, 1]), tensor([2, 3]), tensor([4]))
    """
    if isinstance(split_size_or_sections, Sequence):
        return split_with_sizes(tensor, split_size_or_sections, dim)
    dim = existing_dim("split", tensor, dim)
    (length,), size = sizes("split", split_size_or_sections), tensor.shape[dim]
    if length < 0 or (length == 0 and size != 0):
        raise RuntimeError(f"split: a dim of size {size} cannot be cut into parts of {length}.")
    count = -(-size // length) if size != 0 else 1
    return _cut(tensor, dim, [*(i * length for i in range(count)), size])


@ref(result=Result.VIEWS, rounding=NEVER, method=True)
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`split` into views of length `ceil(n / chunks)`, where `n` is the size of `dim`.

    The last may be shorter, and there may be fewer than `chunks` of them. An empty dim gives
    `chunks` empty parts. `tensor_split` always gives the number that is asked for.

    >>> chunk(arange(4), 3)
    (tensor([0, 1]), tensor([2, 3]))
    """
    size = input.shape[existing_dim("chunk", input, dim)]
    if sizes("chunk", chunks)[0] <= 0:
        raise RuntimeError(f"chunk: chunks must be greater than 0, got {chunks}.")
    return split(input, [0] * chunks if size == 0 else (size + chunks - 1) // chunks, dim)


def _writable(op: str, x: Tensor, dim: int, parts: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """The same views as `parts`, without the mark that makes autograd refuse a write to one."""
    lengths = (part.shape[dim] for part in parts)
    return _cut(x, existing_dim(op, x, dim), itertools.accumulate(lengths, initial=0))


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`split` into parts of one length and then the rest, which may be written under autograd.

    >>> unsafe_split(arange(3), 2)
    (tensor([0, 1]), tensor([2]))
    """
    (length,) = sizes("unsafe_split", [split_size])
    return _writable("unsafe_split", input, dim, split(input, length, dim))


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`chunk`, whose parts may be written under autograd.

    >>> unsafe_chunk(arange(3), 2)
    (tensor([0, 1]), tensor([2]))
    """
    return _writable("unsafe_chunk", input, dim, chunk(input, chunks, dim))


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def tensor_split(
    input: Tensor, indices_or_sections: int | Sequence[int] | Tensor, dim: int = 0
) -> tuple[Tensor, ...]:
    """Views along `dim`: a number of nearly equal sections, or the parts between some positions.

    Of `k` sections of a size `n`, the first `n % k` have the length `n // k + 1`, and the others
    `n // k`. Positions `[a, b]` give the slices `:a`, `a:b` and `b:`, so they may be negative, out
    of range or out of order. Either form may be an int64 tensor.

    >>> tensor_split(arange(4), 3)
    (tensor([0, 1]), tensor([2]), tensor([3]))
    >>> tensor_split(arange(4), [1, -1])
    (tensor([0]), tensor([1, 2]), tensor([3]))
    """
    dim, cuts = existing_dim("tensor_split", input, dim), indices_or_sections
    size = input.shape[dim]
    if is_tensor(cuts):
        if cuts.ndim > 1 or cuts.dtype != int64:
            raise RuntimeError("tensor_split: a tensor of indices must be int64, and 0-d or 1-d.")
        cuts = [cut.item() for cut in cuts] if cuts.ndim else cuts.item()
    if is_int(cuts):
        if cuts <= 0:
            raise RuntimeError(f"tensor_split: expected 1 section or more, got {cuts}.")
        edges = (i * (size // cuts) + sym_min(i, size % cuts) for i in range(cuts + 1))
        return _cut(input, dim, edges)
    parts = itertools.starmap(slice, itertools.pairwise([0, *sizes("tensor_split", cuts), None]))
    ranges = (ranges_along(input.shape, dim, *bounds("tensor_split", part, size)) for part in parts)
    return tuple(prims.slice(input, **part) for part in ranges)


def _split_evenly(op: str, x: Tensor, cuts: int | Sequence[int], dim: int) -> tuple[Tensor, ...]:
    if x.ndim <= dim:
        raise RuntimeError(f"{op}: expected at least {dim + 1} dims, got shape {x.shape}.")
    if is_int(cuts) and (cuts == 0 or not expect(x.shape[dim] % cuts == 0)):
        raise RuntimeError(f"{op}: {cuts} does not divide {x.shape[dim]}. Use tensor_split().")
    return tensor_split(x, cuts, dim)


@ref(result=Result.VIEW, rounding=NEVER, method=True, notes=_EVEN_SPLIT)
def vsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`tensor_split` along dim 0 of a tensor that has at least 2 dims.

    >>> vsplit(tensor([[1, 2], [3, 4]]), 2)
    (tensor([[1, 2]]), tensor([[3, 4]]))
    """
    if input.ndim < 2:
        raise RuntimeError(f"vsplit: expected at least 2 dims, got shape {input.shape}.")
    return _split_evenly("vsplit", input, indices_or_sections, 0)


@ref(result=Result.VIEW, rounding=NEVER, method=True, notes=_EVEN_SPLIT)
def hsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`tensor_split` along dim 1, or along the only dim of a vector.

    >>> hsplit(tensor([[1, 2, 3]]), [1])
    (tensor([[1]]), tensor([[2, 3]]))
    """
    return _split_evenly("hsplit", input, indices_or_sections, int(input.ndim > 1))


@ref(result=Result.VIEW, rounding=NEVER, method=True, notes=_EVEN_SPLIT)
def dsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`tensor_split` along dim 2 of a tensor that has at least 3 dims.

    >>> dsplit(tensor([[[1, 2]]]), 2)
    (tensor([[[1]]]), tensor([[[2]]]))
    """
    return _split_evenly("dsplit", input, indices_or_sections, 2)


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of the windows of length `size` that start `step` apart along `dimension`.

    That dim, of size `n`, numbers the `(n - size) // step + 1` windows, and a new last dim runs
    along each. So element `j` of window `i` is at position `i * step + j`. Windows may overlap, and
    elements after the last whole one are left out. `size` is from 0 to `n`, and `step` is positive.

    >>> arange(6).unfold(0, 3, 2)
    tensor([[0, 1, 2],
            [2, 3, 4]])
    """
    dim = canonical_dim("unfold", dimension, input.ndim)
    length = input.shape[dim] if input.ndim else 1
    size, step = sizes("unfold", [size, step])
    if not (expect(size >= 0) and expect(size <= length) and expect(step > 0)):
        raise RuntimeError(
            f"unfold: expected a size from 0 to {length} and a step above 0, got {size} and {step}."
        )
    if not input.ndim:
        return narrow(unsqueeze(input, 0), 0, 0, size)
    return prims.unfold(input, dim, size, step)
