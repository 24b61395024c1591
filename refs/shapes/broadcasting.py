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
    """A view that repeats dims of size 1, and new leading dims, up to `size`. A -1 keeps a size."""
    shape = list(sizes("expand", size))
    for dim in range(-min(input.ndim, len(shape)), 0):
        if definitely(shape[dim] == -1):
            shape[dim] = input.shape[dim]
    if any(definitely(n < 0) for n in shape):
        raise RuntimeError(f"expand: in {size}, only a dim that exists may be -1, and none below.")
    return _broadcast_view("expand", input, shape)


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand` to the shape of `other`."""
    return expand(input, other.shape)


@ref(result=Result.VIEW, rounding=NEVER, method=variadic)
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """`expand`, under NumPy's name."""
    return expand(input, size)


@ref(cached=False)
def broadcast_shapes(*shapes: Dims) -> Shape:
    """The shape that tensors of `shapes` broadcast to."""
    given = [sizes("broadcast_shapes", shape) for shape in shapes]
    if not all(expect(size >= 0) for shape in given for size in shape):
        raise RuntimeError(f"broadcast_shapes: a size among {shapes} is negative.")
    return layout.broadcast_shapes("broadcast_shapes", given)


@ref(result=Result.VIEW, rounding=NEVER)
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """A view of each tensor in the shape that they all broadcast to."""
    shape = layout.broadcast_shapes("broadcast_tensors", [x.shape for x in tensors])
    return tuple(_broadcast_view("broadcast_tensors", x, shape) for x in tensors)


@ref(result=Result.VIEW, rounding=NEVER, modes={"indexing": (None, "ij", "xy")})
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views of one shape, in which vector `i` runs along dim `i`. 'xy' swaps the first two dims."""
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
    """`repeats[d]` copies of `input`, side by side along each dim `d`. Extra dims go in front."""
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
    """`repeat`, with one copy along each leading dim that `dims` leaves out."""
    counts = sizes("tile", dims)
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)
