"""Copies of a tensor: in another order in memory, in another dtype, or into another tensor."""

from typing import Any

import numpy as np

import prims
from prims.core import STATE
from prims.layout import is_dense
from prims.writing import overwrite, require_writable
from refs.core import (
    COMPLEX,
    NEVER,
    ONCE,
    DType,
    Number,
    Result,
    Tensor,
    as_tensor,
    cast,
    constant,
    is_number,
    is_tensor,
    layout_of,
    method,
    ref,
    standing_for,
)
from refs.core.access import chosen_from
from refs.core.declaration import RefFunction, require_cpu
from refs.core.namespaces import named
from refs.core.orders import copy_in_order
from refs.core.variants import plain, write_in_place
from refs.creation.devices import device
from refs.shapes.broadcasting import stretched
from refs.shapes.queries import (
    MemoryFormat,
    contiguous_format,
    is_channels_last,
    lies_in,
    order_like,
)

__all__ = ["clone"]

_CONVERSION = """
A floating result is the nearest value, with ties to even. Past the range of the dtype it is
infinite, except that float8_e4m3fn saturates and the other float8 dtypes that have no infinity give
NaN. A float becomes an integer by truncation toward zero, and the result is left open if that does
not fit or is NaN. An integer wraps to a narrower one. A complex number becomes a real one by losing
its imaginary part. As a bool, whatever is not zero is True, NaN included.
"""


@ref(result=Result.STRIDED, rounding=NEVER, method=True)
def clone(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """A copy of `input` in memory of its own, through which gradients flow.

    The copy has no gaps and does not overlap itself. Its dims lie in the order of `memory_format`,
    or by default in the order in which those of `input` do.

    >>> clone(zeros(2, 3).T).stride()
    (1, 3)
    """
    return copy_in_order(input, order_like("clone", input, memory_format))


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def contiguous(input: Tensor, *, memory_format: MemoryFormat = contiguous_format) -> Tensor:
    """`input` itself if it lies without gaps in `memory_format`, else a copy that does.

    The default format is row-major. The stride of a dim of size 1 does not matter.

    >>> zeros(2, 3).T.contiguous().stride()
    (2, 1)
    """
    if lies_in(input, memory_format):
        return chosen_from(input, input)
    if memory_format is MemoryFormat.preserve_format:
        raise RuntimeError("contiguous: preserve_format is no order to copy to. Use clone().")
    return chosen_from(clone(input, memory_format=memory_format), input)


@ref(name="to", result=Result.VIEW, rounding=NEVER, notes=_CONVERSION)
def converted(
    input: Tensor, dtype: DType, *, copy: bool = False, memory_format: MemoryFormat | None = None
) -> Tensor:
    """`input` in `dtype` and `memory_format`: itself if it has both, unless `copy` is set.

    By default a copy keeps the order in memory of `input`.

    >>> tensor([-1.7, 0.5, 2.9]).to(int32)
    tensor([-1,  0,  2], dtype=int32)
    """
    order, strides = order_like("to", input, memory_format), layout_of(input).strides
    # To PyTorch's `to`, every order of dims but channels-last counts as contiguous_format.
    has_format = is_dense(input.shape, strides, order) or (
        memory_format is contiguous_format and not is_channels_last(input)
    )
    if dtype != input.dtype or copy:
        return copy_in_order(input, order, dtype)
    if memory_format in (None, MemoryFormat.preserve_format):
        return input
    return chosen_from(input if has_format else copy_in_order(input, order), input)


@method
@standing_for(converted)
def to(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """`input` in another dtype; itself if nothing changes and no `copy` is asked for.

    The call is `to(dtype)`, `to(device, dtype)` or `to(other)`, and then `non_blocking`, `copy`
    and `memory_format`.
    """
    if args and (is_tensor(args[0]) or isinstance(args[0], np.ndarray)):
        args = (None, args[0].dtype, *args[1:])
    elif args and args[0] is not None and not isinstance(args[0], str | int | device):
        args = (None, *args)
    return _to(input, *args, **kwargs)


def _to(
    input: Tensor,
    device: object = None,
    dtype: DType | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    *,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    require_cpu("to", device)
    given = {"copy": copy, "memory_format": memory_format}
    options = {name: value for name, value in given.items() if value}
    return converted(input, input.dtype if dtype is None else dtype, **options)


@method
def type_as(input: Tensor, other: Tensor) -> Tensor:
    """`input` in the dtype of `other`."""
    return converted(input, as_tensor(other).dtype)


def conversion(name: str, dtype: DType) -> RefFunction[..., Tensor]:
    """The method `name`, which converts to `dtype`."""

    def body(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
        return converted(input, dtype, memory_format=memory_format)

    doc = f"""`input.to({dtype})`, which is `input` itself if it has that dtype.

    >>> tensor([0, 1]).{name}().dtype
    {dtype!r}
    """
    rounding = ONCE if dtype in COMPLEX else NEVER
    return ref(result=Result.VIEW, rounding=rounding, notes=_CONVERSION)(named(name, body, doc))


def write_broadcast(op: str, target: Tensor, source: Tensor, fill: bool = False) -> Tensor:
    """Write `source` into `target`, cast to its dtype and broadcast to its shape."""
    source, state = cast(source, target.dtype), STATE.get()
    if state.direct and source.shape == target.shape[target.ndim - source.ndim :]:
        array, new = plain(target, state.grad), plain(source, state.grad)
        if array is not None and new is not None:
            require_writable(array, op, fill)
            overwrite(array, new, op)  # NumPy broadcasts it.
            return target
    value = stretched(op, source, target.shape)
    # In a graph the value becomes the target, which must not alias the source.
    return write_in_place(op, target, prims.clone(value) if state.trace else value, fill)


@method
def copy_(input: Tensor, other: Tensor | Number, non_blocking: bool = False) -> Tensor:
    """Write `other` into `input`, whose dtype it is cast to and whose shape it is broadcast to."""
    source = constant(other, input.dtype) if is_number(other) else as_tensor(other)
    # Like a fill, a copy onto itself cannot give one memory location two values.
    return write_broadcast("copy_", input, source, fill=other is input)
