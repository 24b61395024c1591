"""Views without aliasing: `*_copy` reads one as a copy, and `*_scatter` writes one into a copy."""

import functools
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeVar

import prims
from prims.layout import equal_shapes, is_expanded
from refs.core import (
    NEVER,
    DType,
    Shape,
    Tensor,
    cast,
    layout_of,
    method,
    ref,
    wrap,
)
from refs.core.aliasing import with_slice, with_view
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.core.orders import like_input
from refs.shapes import broadcasting, diagonals, permuting, reshaping, slicing, storage
from refs.shapes.slicing import bounds, existing_dim, position, ranges_along
from refs.shapes.storage import memory_of, place_in_memory, window

__all__ = [
    "alias_copy", "as_strided_copy", "as_strided_scatter", "diagonal_copy", "diagonal_scatter",
    "expand_copy", "narrow_copy", "permute_copy", "select_copy", "select_scatter", "slice_copy",
    "slice_scatter", "split_copy", "split_with_sizes_copy", "squeeze_copy", "t_copy",
    "transpose_copy", "unbind_copy", "unfold_copy", "unsqueeze_copy", "view_as_complex_copy",
    "view_as_real_copy", "view_copy",
]  # fmt: skip

P = ParamSpec("P")
R = TypeVar("R")


def _copying(view: RefFunction[P, R]) -> RefFunction[P, R]:
    """The op that returns what `view` does, in memory of its own."""

    @functools.wraps(view.op.body)
    def body(*args: object, **kwargs: object) -> R:
        return view(*args, **kwargs)

    doc = f"`{view.__name__}` as a contiguous copy, which shares no memory with its input."
    return ref(out="exact", cached=view.op.cached, rounding=NEVER)(
        named(f"{view.__name__}_copy", body, doc)
    )


as_strided_copy = _copying(storage.as_strided)
diagonal_copy = _copying(diagonals.diagonal)
expand_copy = _copying(broadcasting.expand)
narrow_copy = method(_copying(slicing.narrow))
permute_copy = _copying(permuting.permute)
select_copy = _copying(slicing.select)
split_copy = _copying(slicing.split)
split_with_sizes_copy = _copying(slicing.split_with_sizes)
squeeze_copy = _copying(reshaping.squeeze)
t_copy = _copying(permuting.t)
transpose_copy = _copying(permuting.transpose)
unbind_copy = _copying(slicing.unbind)
unfold_copy = _copying(slicing.unfold)
unsqueeze_copy = _copying(reshaping.unsqueeze)
view_as_complex_copy = _copying(storage.view_as_complex)
view_as_real_copy = _copying(storage.view_as_real)


@ref(out="exact", rounding=NEVER)
def alias_copy(input: Tensor) -> Tensor:
    """A contiguous copy."""
    return prims.clone(input)


@ref(out="exact", rounding=NEVER)
def view_copy(input: Tensor, size: Sequence[int] | DType) -> Tensor:
    """`view` as a contiguous copy, which any strides allow."""
    if isinstance(size, Sequence):
        return reshaping.reshape(input, size)
    return storage.view_dtype(prims.clone(input), size)


def _sliced(op: str, x: Tensor, dim: int, part: slice) -> dict[str, Shape]:
    dim = existing_dim(op, x, dim)
    return ranges_along(x.shape, dim, *bounds(op, part, x.shape[dim]))


def _fitted(op: str, src: Tensor, place: Tensor) -> Tensor:
    """`src` in the dtype of the `place` that it is to take, whose shape it must have."""
    if not equal_shapes(src.shape, place.shape):
        raise RuntimeError(f"{op}: src must have the shape {place.shape}, got {src.shape}.")
    return cast(src, place.dtype)


@ref(out="exact", rounding=NEVER)
def slice_copy(
    input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A contiguous copy of the slice `start:end:step` along `dim`."""
    return prims.slice(input, **_sliced("slice_copy", input, dim, slice(start, end, step)))


@ref(out="exact", rounding=NEVER, method=True, order=like_input)
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    """`input` with `src` in place of the slice `start:end:step` along `dim`."""
    ranges = _sliced("slice_scatter", input, dim, slice(start, end, step))
    new = _fitted("slice_scatter", src, prims.slice(input, **ranges))
    result: Tensor = with_slice(input, new, **ranges)
    return result


@ref(rounding=NEVER, method=True, order=like_input)
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """`input` with `src` in place of `select(input, dim, index)`."""
    dim = existing_dim("select_scatter", input, dim)
    new = _fitted("select_scatter", src, slicing.select(input, dim, index))
    start = position("select_scatter", index, input.shape[dim], dim)
    return slice_scatter(input, reshaping.unsqueeze(new, dim), dim, start, start + 1)


def _scattered(op: str, whole: Tensor, view: Callable[[Tensor], Tensor], src: Tensor) -> Tensor:
    new = _fitted(op, src, view(whole))
    result: Tensor = with_view(whole, lambda positions: view(wrap(positions)), new)
    return result


@ref(rounding=NEVER, method=True, order=like_input, saves={})
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """`input` with `src` in place of `diagonal(input, offset, dim1, dim2)`."""
    return _scattered("diagonal_scatter", input, lambda x: x.diagonal(offset, dim1, dim2), src)


@ref(cached=False, rounding=NEVER, method=True, order=like_input, saves={})
def as_strided_scatter(
    input: Tensor,
    src: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> Tensor:
    """What `input` would hold if `src` were written into `as_strided(input, size, stride, ...)`."""
    op, (strides, start) = "as_strided_scatter", layout_of(input)
    if is_expanded(input.shape, strides):
        return as_strided_scatter(prims.clone(input), src, size, stride, storage_offset)
    offset = place_in_memory(op, input, storage_offset)
    memory = _scattered(
        op, memory_of(op, input), lambda x: window(op, x, size, stride, offset), src
    )
    return window(op, memory, input.shape, strides, start)
