"""What can be asked of a tensor without reading its data, and the memory formats."""

import enum
import math

from prims.dtypes import ANY_FLOATING, limits
from prims.layout import is_dense
from refs.core import (
    COMPLEX,
    Shape,
    Tensor,
    as_tensor,
    is_row_major,
    layout_of,
    method,
)
from refs.core.access import observed_strides
from refs.core.branches import expect_generic
from refs.core.orders import channels_last_order, has_channels_last, like_input

__all__ = [
    "Size", "channels_last", "channels_last_3d", "contiguous_format", "is_complex",
    "is_floating_point", "is_same_size", "is_signed", "memory_format",
    "numel", "preserve_format",
]  # fmt: skip


class Size(tuple[int, ...]):
    """A shape. It equals the plain tuple that `Tensor.shape` is."""

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)


class MemoryFormat(enum.Enum):
    """An order of the dims in memory."""

    contiguous_format = enum.auto()
    preserve_format = enum.auto()
    channels_last = enum.auto()
    channels_last_3d = enum.auto()

    def __repr__(self) -> str:
        return f"refs.{self.name}"

    __str__ = __repr__


memory_format = MemoryFormat
contiguous_format, preserve_format, channels_last, channels_last_3d = MemoryFormat
_RANKS = {channels_last: 4, channels_last_3d: 5}


def format_order(op: str, format: MemoryFormat | None, ndim: int) -> Shape:
    """The dims from outermost to innermost in `format`, which is row-major by default."""
    if format is None or format is contiguous_format:
        return tuple(range(ndim))
    if not isinstance(format, MemoryFormat):
        raise TypeError(f"{op}: memory_format must be one such as refs.channels_last: {format!r}.")
    if _RANKS.get(format) != ndim:
        raise RuntimeError(
            f"{op}: {format} cannot lay out {ndim} dims. Use contiguous_format, or channels_last "
            "for 4 dims and channels_last_3d for 5."
        )
    return channels_last_order(ndim)


def order_like(op: str, x: Tensor, format: MemoryFormat | None) -> Shape:
    """The order in memory for a copy of `x` in `format`, which is that of `x` by default."""
    if format is not None and format is not preserve_format:
        return format_order(op, format, x.ndim)
    return like_input(x)


def is_channels_last(x: Tensor) -> bool:
    """Whether `x` lies in memory in the order of a channels-last format, gaps or not."""
    return x.ndim in _RANKS.values() and has_channels_last(x)


@method
def is_contiguous(input: Tensor, memory_format: MemoryFormat = contiguous_format) -> bool:
    """Whether the elements lie without gaps in the order of `memory_format`."""
    strides = observed_strides(input)
    if not (found := lies_in(input, memory_format)):
        expect_generic(input.shape, strides)
    return found


def lies_in(input: Tensor, memory_format: MemoryFormat) -> bool:
    """`is_contiguous`, for a body whose values do not depend on the answer."""
    if memory_format is contiguous_format or memory_format is preserve_format:
        return is_row_major(input)
    if _RANKS.get(memory_format, input.ndim) != input.ndim:
        return False
    order = format_order("is_contiguous", memory_format, input.ndim)
    return is_dense(input.shape, layout_of(input).strides, order)


@method
def numel(input: Tensor) -> int:
    """The number of elements."""
    return math.prod(as_tensor(input).shape)


nelement = numel


@method
def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is real and floating."""
    return as_tensor(input).dtype in ANY_FLOATING


@method
def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex."""
    return as_tensor(input).dtype in COMPLEX


@method
def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative numbers."""
    return limits(as_tensor(input).dtype)[0] < 0


@method
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have one shape."""
    return as_tensor(input).shape == as_tensor(other).shape
