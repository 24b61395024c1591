"""Tensors that hold one value everywhere. Those called empty hold zeros."""

from collections.abc import Sequence

import prims
from prims import dtypes
from prims.errors import type_name
from prims.symbolic import definitely, expect
from prims.transforms.batching import Batched
from prims.values import layers, number_type
from refs.core import (
    NEVER,
    DType,
    Number,
    Result,
    Shape,
    Tensor,
    cast,
    constant,
    is_number,
    is_tensor,
    ref,
    sizes,
    value_of,
    variadic,
    wrap,
)
from refs.core.orders import copy_in_order
from refs.creation.copying import write_broadcast
from refs.shapes.queries import MemoryFormat, format_order, order_like

__all__ = [
    "empty", "empty_like", "empty_permuted", "empty_strided", "fill", "fill_", "full", "full_like",
    "ones", "ones_like", "scalar_tensor", "zero_", "zeros", "zeros_like",
]  # fmt: skip

_FILL_VALUE = """
The value is a 0-d tensor, which is cast, or a number. A finite number outside the range of the
dtype raises an error, except that a negative int wraps in an unsigned dtype that holds its
magnitude. An integer dtype truncates a fraction.
"""

_UNSPECIFIED = """
Its values are left open. Here they are zeros, but a program may not rely on that.
"""

_LIKE = """
By default it has the dtype of `input`, and its dims lie in memory in the same order, without gaps.
The values of `input` are not read.
"""


def or_default(dtype: DType | None, default: DType | None = None) -> DType:
    """`dtype` if it is given, else `default` if that is, else the default floating dtype."""
    return next(d for d in (dtype, default, dtypes.get_default_dtype()) if d is not None)


def new_shape(op: str, size: object) -> Shape:
    """The shape of a new tensor, or an error if a size is negative."""
    shape = sizes(op, size)
    if not all(expect(n >= 0) for n in shape):
        raise RuntimeError(f"{op}: cannot create a tensor with a negative size, as in {shape}.")
    return shape


def element(op: str, value: Tensor | Number, dtype: DType) -> Tensor:
    """A number that `dtype` can hold, or a 0-d tensor, as a 0-d tensor of `dtype`."""
    if is_number(value):
        return constant(value, dtype, checked=True)
    if not is_tensor(value):
        raise TypeError(f"{op}: the value must be a number, got {type_name(value)}.")
    if value.ndim:
        raise RuntimeError(f"{op}: the value must be a number or 0-d, got shape {value.shape}.")
    return cast(value, dtype)


def assigned(number: Number, dtype: DType) -> Tensor:
    """A number that `dtype` can hold, except that a float narrower than float32 overflows."""
    overflows = (
        dtype in dtypes.ANY_FLOATING and dtype.itemsize < 4 and number_type(number) is not complex
    )
    return constant(number, dtype, checked=not overflows)


def _spread(x: Tensor, shape: Shape) -> Tensor:
    return prims.broadcast_in_dim(x, shape, ())


def _batched_like(x: Tensor, model: Tensor) -> Tensor:
    """`x` for each example of every vmap that `model` is in, so that each can write to its own."""
    value = value_of(x)
    for layer in reversed(layers(value_of(model))):
        if type(layer) is Batched:
            value = Batched(layer.owner, layer.owner.stacked(value))  # type: ignore[attr-defined]
    return wrap(value)


@ref(out=True, factory=True, rounding=NEVER, notes=_FILL_VALUE)
def full(size: Sequence[int], fill_value: Number, *, dtype: DType | None = None) -> Tensor:
    """A tensor of shape `size` with `fill_value` in every element.

    By default a bool gives bool, an int gives int64, and a float or a complex number gives the
    default dtype of its kind.

    >>> full((2,), 7)
    tensor([7, 7])
    """
    kind = (
        dtypes.INFO[fill_value.dtype].category
        if is_tensor(fill_value)
        else number_type(fill_value) or float
    )
    value = element("full", fill_value, or_default(dtype, dtypes.default_of(kind)))
    return prims.clone(_spread(value, new_shape("full", size)))


@variadic
@ref(out=True, factory=True, rounding=NEVER)
def zeros(size: Sequence[int], *, dtype: DType | None = None) -> Tensor:
    """A tensor of zeros of shape `size`, by default in the default floating dtype.

    >>> zeros((2, 1))
    tensor([[0.],
            [0.]])
    """
    return full(new_shape("zeros", size), 0, dtype=or_default(dtype))


@variadic
@ref(out=True, factory=True, rounding=NEVER)
def ones(size: Sequence[int], *, dtype: DType | None = None) -> Tensor:
    """A tensor of ones of shape `size`, by default in the default floating dtype.

    >>> ones(2, dtype=int32)
    tensor([1, 1], dtype=int32)
    """
    return full(new_shape("ones", size), 1, dtype=or_default(dtype))


@variadic
@ref(result=Result.STRIDED, out=True, factory=True, notes=_UNSPECIFIED)
def empty(
    size: Sequence[int], *, dtype: DType | None = None, memory_format: MemoryFormat | None = None
) -> Tensor:
    """A new tensor of shape `size`, by default row-major and in the default floating dtype.

    >>> empty((2, 3, 4, 5), memory_format=channels_last).stride()
    (60, 1, 15, 3)
    """
    shape = new_shape("empty", size)
    order = format_order("empty", memory_format, len(shape))
    return copy_in_order(_spread(constant(0, or_default(dtype)), shape), order)


@ref(factory=True, rounding=NEVER)
def scalar_tensor(s: Number, *, dtype: DType | None = None) -> Tensor:
    """The number `s` as a 0-d tensor, in the default floating dtype even if it is an int.

    A number outside the range of `dtype` raises an error, except in the floating dtypes narrower
    than float32, where it overflows.

    >>> scalar_tensor(3)
    tensor(3.)
    """
    dtype = or_default(dtype)
    return full((), assigned(s, dtype) if number_type(s) else s, dtype=dtype)


def _strided(op: str, zero: Tensor, size: Sequence[int], stride: Sequence[int]) -> Tensor:
    shape, strides = new_shape(op, size), sizes(op, stride)
    if len(shape) != len(strides) or not all(expect(n >= 0) for n in strides):
        raise RuntimeError(f"{op}: expected a stride of 0 or more for each of {shape}: {strides}.")
    span = 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    memory = prims.clone(_spread(zero, (0 if any(definitely(n == 0) for n in shape) else span,)))
    return prims.affine_view(memory, shape, (0,), [(step,) for step in strides])


@ref(result=Result.STRIDED, factory=True, notes=_UNSPECIFIED)
def empty_strided(
    size: Sequence[int], stride: Sequence[int], *, dtype: DType | None = None
) -> Tensor:
    """A new tensor of shape `size` with the strides `stride`, which count elements.

    No stride may be negative, but they may leave gaps or overlap. The storage ends at the last
    element.

    >>> empty_strided((2, 3), (1, 4)).stride()
    (1, 4)
    """
    return _strided("empty_strided", constant(0, or_default(dtype)), size, stride)


@ref(result=Result.STRIDED, factory=True, notes=_UNSPECIFIED)
def empty_permuted(
    size: Sequence[int], physical_layout: Sequence[int], *, dtype: DType | None = None
) -> Tensor:
    """`empty`, whose dims lie in memory in the order `physical_layout`, from the outermost.

    >>> empty_permuted((2, 3, 4), (0, 2, 1)).stride()
    (12, 1, 3)
    """
    shape, order = sizes("empty_permuted", size), sizes("empty_permuted", physical_layout)
    if sorted(order) != list(range(len(shape))):
        raise RuntimeError(
            f"empty_permuted: physical_layout must hold each of 0 to {len(shape) - 1} once, got "
            f"{order}."
        )
    return copy_in_order(empty(shape, dtype=dtype), order)


@ref(result=Result.STRIDED, factory=True, rounding=NEVER, notes=_LIKE + _FILL_VALUE)
def full_like(
    input: Tensor,
    fill_value: Number,
    *,
    dtype: DType | None = None,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """A tensor in the shape of `input` with `fill_value` in every element.

    >>> full_like(tensor([1, 2]), 7.9)
    tensor([7, 7])
    """
    value = _batched_like(element("full_like", fill_value, or_default(dtype, input.dtype)), input)
    return copy_in_order(_spread(value, input.shape), order_like("full_like", input, memory_format))


@ref(result=Result.STRIDED, factory=True, rounding=NEVER, notes=_LIKE)
def zeros_like(
    input: Tensor, *, dtype: DType | None = None, memory_format: MemoryFormat | None = None
) -> Tensor:
    """A tensor of zeros in the shape of `input`.

    >>> zeros_like(tensor([1, 2]))
    tensor([0, 0])
    """
    return full_like(input, 0, dtype=dtype, memory_format=memory_format)


@ref(result=Result.STRIDED, factory=True, rounding=NEVER, notes=_LIKE)
def ones_like(
    input: Tensor, *, dtype: DType | None = None, memory_format: MemoryFormat | None = None
) -> Tensor:
    """A tensor of ones in the shape of `input`.

    >>> ones_like(tensor([nan, 2.0]))
    tensor([1., 1.])
    """
    return full_like(input, 1, dtype=dtype, memory_format=memory_format)


@ref(result=Result.STRIDED, factory=True, notes=_LIKE + _UNSPECIFIED)
def empty_like(
    input: Tensor, *, dtype: DType | None = None, memory_format: MemoryFormat | None = None
) -> Tensor:
    """A new tensor in the shape of `input`.

    >>> empty_like(zeros(2, 3).T).stride()
    (1, 3)
    """
    return full_like(input, 0, dtype=dtype, memory_format=memory_format)


@ref(factory=True, rounding=NEVER, method=True, notes=_FILL_VALUE)
def new_full(
    input: Tensor, size: Sequence[int], fill_value: Number, *, dtype: DType | None = None
) -> Tensor:
    """A tensor of shape `size` full of `fill_value`, by default in the dtype of `input`.

    >>> tensor(1.0).new_full((2,), 7)
    tensor([7., 7.])
    """
    value = _batched_like(element("new_full", fill_value, or_default(dtype, input.dtype)), input)
    return prims.clone(_spread(value, new_shape("new_full", size)))


@ref(factory=True, rounding=NEVER, method=variadic)
def new_zeros(input: Tensor, size: Sequence[int], *, dtype: DType | None = None) -> Tensor:
    """A tensor of zeros of shape `size`, by default in the dtype of `input`.

    >>> tensor(7).new_zeros(2)
    tensor([0, 0])
    """
    return new_full(input, size, 0, dtype=dtype)


@ref(factory=True, rounding=NEVER, method=variadic)
def new_ones(input: Tensor, size: Sequence[int], *, dtype: DType | None = None) -> Tensor:
    """A tensor of ones of shape `size`, by default in the dtype of `input`.

    >>> tensor(7).new_ones(2)
    tensor([1, 1])
    """
    return new_full(input, size, 1, dtype=dtype)


@ref(factory=True, method=variadic, notes=_UNSPECIFIED)
def new_empty(input: Tensor, size: Sequence[int], *, dtype: DType | None = None) -> Tensor:
    """A new row-major tensor of shape `size`, by default in the dtype of `input`.

    >>> tensor(7).new_empty(2, 3).shape
    (2, 3)
    """
    return new_full(input, size, 0, dtype=dtype)


@ref(result=Result.STRIDED, factory=True, method=True, notes=_UNSPECIFIED)
def new_empty_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], *, dtype: DType | None = None
) -> Tensor:
    """`empty_strided`, by default in the dtype of `input`.

    >>> tensor(7).new_empty_strided((2, 3), (1, 2)).stride()
    (1, 2)
    """
    zero = _batched_like(constant(0, or_default(dtype, input.dtype)), input)
    return _strided("new_empty_strided", zero, size, stride)


@ref(result=Result.STRIDED, rounding=NEVER, saves={}, notes=_FILL_VALUE)
def fill(input: Tensor, value: Tensor | Number) -> Tensor:
    """A copy of `input` with `value` in every element. Its gradient in `input` is zero.

    >>> fill(zeros(2), 7)
    tensor([7., 7.])
    """
    filled = prims.where(False, input, element("fill", value, input.dtype))
    return copy_in_order(filled, order_like("fill", input, None))


@ref(
    result=Result.VIEW,
    cached=False,
    rounding=NEVER,
    mutates=["input"],
    method=True,
    notes=_FILL_VALUE,
)
def fill_(input: Tensor, value: Tensor | Number) -> Tensor:
    """Write `value` into each element of `input`, and return `input`.

    >>> x = zeros(3)
    >>> x[1:].fill_(7)
    tensor([7., 7.])
    >>> x
    tensor([0., 7., 7.])
    """
    return write_broadcast("fill_", input, element("fill_", value, input.dtype), fill=True)


@ref(result=Result.VIEW, cached=False, rounding=NEVER, mutates=["input"], method=True)
def zero_(input: Tensor) -> Tensor:
    """Write zero into each element of `input`, and return `input`.

    >>> tensor([nan, 2.0]).zero_()
    tensor([0., 0.])
    """
    return write_broadcast("zero_", input, constant(0, input.dtype), fill=True)
