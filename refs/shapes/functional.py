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

_COPY = """
The result is row-major, and shares no memory with the input.
"""

_SCATTER = """
`src` must have exactly the shape of what it replaces, and is cast to the dtype of `input`. The
result is a new tensor in the shape of `input`, with the same order in memory.
"""


def _copying(view: RefFunction[P, R], doc: str) -> RefFunction[P, R]:
    """The op that returns what `view` does, in memory of its own."""

    @functools.wraps(view.op.body)
    def body(*args: object, **kwargs: object) -> R:
        return view(*args, **kwargs)

    return ref(out="exact", cached=view.op.cached, rounding=NEVER, notes=_COPY)(
        named(f"{view.__name__}_copy", body, doc)
    )


as_strided_copy = _copying(
    storage.as_strided,
    """`as_strided` as a copy.

    >>> as_strided_copy(arange(4), (2, 3), (1, 1))
    tensor([[0, 1, 2],
            [1, 2, 3]])
    """,
)
diagonal_copy = _copying(
    diagonals.diagonal,
    """`diagonal` as a copy.

    >>> diagonal_copy(tensor([[1, 2], [3, 4]]))
    tensor([1, 4])
    """,
)
expand_copy = _copying(
    broadcasting.expand,
    """`expand` as a copy.

    >>> expand_copy(tensor([7]), (3,))
    tensor([7, 7, 7])
    """,
)
narrow_copy = _copying(
    slicing.narrow,
    """`narrow` as a copy.

    >>> narrow_copy(arange(4), 0, 1, 2)
    tensor([1, 2])
    """,
)
permute_copy = _copying(
    permuting.permute,
    """`permute` as a copy.

    >>> permute_copy(zeros(2, 3), (1, 0)).stride()
    (2, 1)
    """,
)
select_copy = _copying(
    slicing.select,
    """`select` as a copy.

    >>> select_copy(tensor([[1, 2], [3, 4]]), 1, 0)
    tensor([1, 3])
    """,
)
split_copy = _copying(
    slicing.split,
    """`split`, with each part as a copy.

    >>> split_copy(arange(3), 2)
    (tensor([0, 1]), tensor([2]))
    """,
)
split_with_sizes_copy = _copying(
    slicing.split_with_sizes,
    """`split_with_sizes`, with each part as a copy.

    >>> split_with_sizes_copy(arange(3), [1, 2])
    (tensor([0]), tensor([1, 2]))
    """,
)
squeeze_copy = _copying(
    reshaping.squeeze,
    """`squeeze` as a copy.

    >>> squeeze_copy(tensor([[1, 2]]))
    tensor([1, 2])
    """,
)
t_copy = _copying(
    permuting.t,
    """`t` as a copy.

    >>> t_copy(zeros(2, 3)).stride()
    (2, 1)
    """,
)
transpose_copy = _copying(
    permuting.transpose,
    """`transpose` as a copy.

    >>> transpose_copy(zeros(2, 3), 0, 1).stride()
    (2, 1)
    """,
)
unbind_copy = _copying(
    slicing.unbind,
    """`unbind`, with each slice as a copy.

    >>> unbind_copy(tensor([[1, 2], [3, 4]]))
    (tensor([1, 2]), tensor([3, 4]))
    """,
)
unfold_copy = _copying(
    slicing.unfold,
    """`unfold` as a copy.

    >>> unfold_copy(arange(3), 0, 2, 1)
    tensor([[0, 1],
            [1, 2]])
    """,
)
unsqueeze_copy = _copying(
    reshaping.unsqueeze,
    """`unsqueeze` as a copy.

    >>> unsqueeze_copy(tensor([1, 2]), 0)
    tensor([[1, 2]])
    """,
)
view_as_complex_copy = _copying(
    storage.view_as_complex,
    """`view_as_complex` as a copy.

    >>> view_as_complex_copy(tensor([[1.0, 2.0]]))
    tensor([1.+2.j])
    """,
)
view_as_real_copy = _copying(
    storage.view_as_real,
    """`view_as_real` as a copy.

    >>> view_as_real_copy(tensor([1 + 2j]))
    tensor([[1., 2.]])
    """,
)
method(narrow_copy)


@ref(out="exact", rounding=NEVER, notes=_COPY)
def alias_copy(input: Tensor) -> Tensor:
    """A copy of `input`.

    >>> alias_copy(zeros(2, 3).T).stride()
    (2, 1)
    """
    return prims.clone(input)


@ref(out="exact", rounding=NEVER, notes=_COPY)
def view_copy(input: Tensor, size: Sequence[int] | DType) -> Tensor:
    """`view` as a copy, in a shape or in a dtype. Unlike `view`, it takes any strides.

    >>> view_copy(tensor([[1, 2], [3, 4]]).T, (4,))
    tensor([1, 3, 2, 4])
    """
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


@ref(out="exact", rounding=NEVER, notes=_COPY)
def slice_copy(
    input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy of the slice `start:end:step` along `dim`.

    The bounds are clamped to the dim as Python does for a list, and the step must be positive.

    >>> slice_copy(arange(6), 0, 1, 99, 2)
    tensor([1, 3, 5])
    """
    return prims.slice(input, **_sliced("slice_copy", input, dim, slice(start, end, step)))


@ref(out="exact", rounding=NEVER, method=True, order=like_input, notes=_SCATTER)
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    """`input` with `src` in place of the slice `start:end:step` along `dim`.

    The bounds are clamped to the dim as Python does for a list, and the step must be positive.

    >>> slice_scatter(zeros(5), tensor([7.0, 8.0]), 0, 1, None, 2)
    tensor([0., 7., 0., 8., 0.])
    """
    ranges = _sliced("slice_scatter", input, dim, slice(start, end, step))
    new = _fitted("slice_scatter", src, prims.slice(input, **ranges))
    result: Tensor = with_slice(input, new, **ranges)
    return result


@ref(rounding=NEVER, method=True, order=like_input, notes=_SCATTER)
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """`input` with `src` in place of `select(input, dim, index)`.

    >>> select_scatter(zeros(2, 2), tensor([7.0, 8.0]), 1, -1)
    tensor([[0., 7.],
            [0., 8.]])
    """
    dim = existing_dim("select_scatter", input, dim)
    new = _fitted("select_scatter", src, slicing.select(input, dim, index))
    start = position("select_scatter", index, input.shape[dim], dim)
    return slice_scatter(input, reshaping.unsqueeze(new, dim), dim, start, start + 1)


def _scattered(op: str, whole: Tensor, view: Callable[[Tensor], Tensor], src: Tensor) -> Tensor:
    new = _fitted(op, src, view(whole))
    result: Tensor = with_view(whole, lambda positions: view(wrap(positions)), new)
    return result


@ref(rounding=NEVER, method=True, order=like_input, saves={}, notes=_SCATTER)
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """`input` with `src` in place of `diagonal(input, offset, dim1, dim2)`.

    >>> diagonal_scatter(zeros(2, 2), tensor([7.0, 8.0]))
    tensor([[7., 0.],
            [0., 8.]])
    """
    return _scattered("diagonal_scatter", input, lambda x: x.diagonal(offset, dim1, dim2), src)


@ref(cached=False, rounding=NEVER, method=True, order=like_input, saves={}, notes=_SCATTER)
def as_strided_scatter(
    input: Tensor,
    src: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> Tensor:
    """What `input` would hold if `src` were written into `as_strided(input, size, stride, ...)`.

    The write goes into a copy of the whole storage, so it may also fall outside `input`, where it
    has no effect on the result.

    >>> as_strided_scatter(zeros(5), tensor([7.0, 8.0]), (2,), (3,), 1)
    tensor([0., 7., 0., 0., 8.])
    """
    op, (strides, start) = "as_strided_scatter", layout_of(input)
    if is_expanded(input.shape, strides):
        return as_strided_scatter(prims.clone(input), src, size, stride, storage_offset)
    offset = place_in_memory(op, input, storage_offset)
    memory = _scattered(
        op, memory_of(op, input), lambda x: window(op, x, size, stride, offset), src
    )
    return window(op, memory, input.shape, strides, start)
