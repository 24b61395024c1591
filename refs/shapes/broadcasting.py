"""Repeating a tensor: as a view by broadcasting, or as a copy by tiling."""

from collections.abc import Sequence
from typing import Any

import prims
from prims import layout
from prims.symbolic import definitely, expect, match, same_shape
from refs.core import NEVER, Dims, Result, Shape, Tensor, as_tensor, ref, sizes, variadic

__all__ = ["broadcast_shapes", "broadcast_tensors", "broadcast_to", "meshgrid", "tile"]


def _broadcast_view(op: str, x: Tensor, shape: Sequence[int]) -> Tensor:
    """A view of `x` broadcast to `shape`, or an error in the name of `op`."""
    lead = len(shape) - x.ndim
    pairs = zip(x.shape, shape[lead:], strict=True)
    if lead < 0 or not all(
        definitely(old == 1) or match(old, new) or old == 1 for old, new in pairs
    ):
        raise RuntimeError(
            f"{op}: shape {x.shape} cannot be broadcast to {tuple(shape)}: only a size of 1 can "
            "change, and new dims go in front."
        )
    return prims.broadcast_in_dim(x, shape, range(lead, len(shape)))


def stretched(op: str, x: Tensor, shape: Sequence[int]) -> Tensor:
    """`x` broadcast to `shape`: itself if it has it, which keeps a graph short."""
    return x if same_shape(x.shape, tuple(shape)) else _broadcast_view(op, x, shape)


@ref(result=Result.VIEW, rounding=NEVER, method=variadic)
def expand(input: Tensor, size: Sequence[int]) -> Tensor:
    """A view of shape `size` that repeats the dims of size 1, by giving them the stride 0.

    The dims of `input` line up with the last of `size`, and any others are added in front. A size
    other than 1 cannot change. A -1 keeps the size of a dim that exists.

    >>> tensor([[1], [2]]).expand(-1, 3)
    tensor([[1, 1, 1],
            [2, 2, 2]])
    """
    shape = list(sizes("expand", size))
    for dim in range(-min(input.ndim, len(shape)), 0):
        if definitely(shape[dim] == -1):
            shape[dim] = input.shape[dim]
    if any(definitely(n < 0) for n in shape):
        raise RuntimeError(f"expand: in {size}, only a dim that exists may be -1, and none below.")
    return _broadcast_view("expand", input, shape)


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand` to the shape of `other`, whose values are not read.

    >>> tensor([1, 2]).expand_as(zeros(2, 2))
    tensor([[1, 2],
            [1, 2]])
    """
    return expand(input, other.shape)


@ref(result=Result.VIEW, rounding=NEVER, method=variadic)
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """`expand`, under NumPy's name: a view of `input` broadcast to `size`.

    >>> broadcast_to(tensor([1, 2]), (2, 2))
    tensor([[1, 2],
            [1, 2]])
    """
    return expand(input, size)


@ref(cached=False)
def broadcast_shapes(*shapes: Dims) -> Shape:
    """The shape that tensors of `shapes` broadcast to.

    The shapes line up at their last dims, and a missing dim counts as size 1. Along each dim, the
    sizes other than 1 must be equal, and the result has that size, even if it is 0. An int stands
    for the shape of a vector.

    >>> broadcast_shapes((2, 1, 3), (4, 1), 3)
    (2, 4, 3)
    """
    given = [sizes("broadcast_shapes", shape) for shape in shapes]
    if not all(expect(size >= 0) for shape in given for size in shape):
        raise RuntimeError(f"broadcast_shapes: a size among {shapes} is negative.")
    return layout.broadcast_shapes("broadcast_shapes", given)


@ref(result=Result.VIEW, rounding=NEVER)
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """A view of each tensor in the shape that `broadcast_shapes` gives. Each keeps its dtype.

    >>> [x.shape for x in broadcast_tensors(zeros(2, 1), zeros(3))]
    [(2, 3), (2, 3)]
    """
    shape = layout.broadcast_shapes("broadcast_tensors", [x.shape for x in tensors])
    return tuple(_broadcast_view("broadcast_tensors", x, shape) for x in tensors)


@ref(result=Result.VIEW, rounding=NEVER, modes={"indexing": (None, "ij", "xy")})
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """A view of each vector, broadcast to a grid in which vector `i` runs along dim `i`.

    Vectors of lengths `(m, n, ...)` give that shape. With `indexing="xy"` the first two dims are
    swapped, which gives `(n, m, ...)`. None means 'ij'. The vectors have one dtype, and a 0-d
    tensor counts as one of length 1.

    >>> [x.tolist() for x in meshgrid(tensor([1, 2]), tensor([7, 8, 9]), indexing="ij")]
    [[[1, 1, 1], [2, 2, 2]], [[7, 8, 9], [7, 8, 9]]]
    """
    listed = len(tensors) == 1 and isinstance(tensors[0], tuple | list)
    vectors = [as_tensor(x) for x in (tensors[0] if listed else tensors)]
    if len({x.dtype for x in vectors}) != 1 or any(x.ndim > 1 for x in vectors):
        given = ", ".join(f"{x.dtype}{list(x.shape)}" for x in vectors)
        raise RuntimeError(f"meshgrid: expected 0-d or 1-d tensors of one dtype, got ({given}).")
    dims = list(range(len(vectors)))
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape = [vectors[dim].shape[0] if vectors[dim].ndim else 1 for dim in dims]
    pairs = zip(vectors, dims, strict=True)
    return tuple(prims.broadcast_in_dim(x, shape, [dim] * x.ndim) for x, dim in pairs)


@ref(rounding=NEVER, method=variadic)
def repeat(input: Tensor, repeats: Sequence[int]) -> Tensor:
    """A new tensor that holds `repeats[d]` copies of `input`, end to end, along each dim `d`.

    A dim of size `n` gets the size `repeats[d] * n`, and its position `i` reads position `i % n`.
    There is a count of 0 or more for each dim. If there are more counts, `input` first gets leading
    dims of size 1.

    >>> tensor([1, 2]).repeat(2, 2)
    tensor([[1, 2, 1, 2],
            [1, 2, 1, 2]])
    """
    counts = sizes("repeat", repeats)
    lead = len(counts) - input.ndim
    if lead < 0 or not all(expect(count >= 0) for count in counts):
        raise RuntimeError(
            f"repeat: expected a count of 0 or more for each of {input.ndim} dims, got {counts}."
        )
    pairs = list(zip(counts, (1,) * lead + input.shape, strict=True))
    shape = [size for pair in pairs for size in pair]
    copies = prims.broadcast_in_dim(input, shape, range(2 * lead + 1, len(shape), 2))
    return prims.reshape(prims.clone(copies), [count * size for count, size in pairs])


@ref(rounding=NEVER, method=variadic)
def tile(input: Tensor, dims: Sequence[int]) -> Tensor:
    """`repeat`, with a count of 1 for each leading dim that `dims` leaves out.

    >>> tile(tensor([[1, 2], [3, 4]]), (2,))
    tensor([[1, 2, 1, 2],
            [3, 4, 3, 4]])
    """
    counts = sizes("tile", dims)
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)
