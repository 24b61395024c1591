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
from refs.core.orders import laid_out
from refs.creation.copying import write_broadcast
from refs.shapes.queries import MemoryFormat, format_order, order_like

__all__ = [
    "empty", "empty_like", "empty_permuted", "empty_strided", "fill", "fill_", "full", "full_like",
    "ones", "ones_like", "scalar_tensor", "zero_", "zeros", "zeros_like",
]  # fmt: skip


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


@ref(out=True, factory=True, rounding=NEVER)
def full(size: Sequence[int], fill_value: Number, *, dtype: DType | None = None) -> Tensor:
    """A tensor of `fill_value`, by default in the dtype that such a number takes."""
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
    """A tensor of zeros."""
    return full(new_shape("zeros", size), 0, dtype=or_default(dtype))


@variadic
@ref(out=True, factory=True, rounding=NEVER)
def ones(size: Sequence[int], *, dtype: DType | None = None) -> Tensor:
    """A tensor of ones."""
    return full(new_shape("ones", size), 1, dtype=or_default(dtype))


@variadic
@ref(result=Result.STRIDED, out=True, factory=True)
def empty(
    size: Sequence[int], *, dtype: DType | None = None, memory_format: MemoryFormat | None = None
) -> Tensor:
    """A tensor whose values are not to be relied on."""
    shape = new_shape("empty", size)
    order = format_order("empty", memory_format, len(shape))
    return laid_out(_spread(constant(0, or_default(dtype)), shape), order)


@ref(factory=True, rounding=NEVER)
def scalar_tensor(s: Number, *, dtype: DType | None = None) -> Tensor:
    """`s` as a 0-d tensor, by default in the default floating dtype."""
    dtype = or_default(dtype)
    return full((), assigned(s, dtype) if number_type(s) else s, dtype=dtype)


def _strided(op: str, zero: Tensor, size: Sequence[int], stride: Sequence[int]) -> Tensor:
    shape, strides = new_shape(op, size), sizes(op, stride)
    if len(shape) != len(strides) or not all(expect(n >= 0) for n in strides):
        raise RuntimeError(f"{op}: expected a stride of 0 or more for each of {shape}: {strides}.")
    span = 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    memory = prims.clone(_spread(zero, (0 if any(definitely(n == 0) for n in shape) else span,)))
    return prims.affine_view(memory, shape, (0,), [(step,) for step in strides])


@ref(result=Result.STRIDED, factory=True)
def empty_strided(
    size: Sequence[int], stride: Sequence[int], *, dtype: DType | None = None
) -> Tensor:
    """`empty`, with the strides `stride`."""
    return _strided("empty_strided", constant(0, or_default(dtype)), size, stride)


@ref(result=Result.STRIDED, factory=True)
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
    return laid_out(empty(shape, dtype=dtype), order)


@ref(result=Result.STRIDED, factory=True, rounding=NEVER)
def full_like(
    input: Tensor,
    fill_value: Number,
    *,
    dtype: DType | None = None,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """`full`, with the shape of `input`, and by default its dtype and its order in memory."""
    value = _batched_like(element("full_like", fill_value, or_default(dtype, input.dtype)), input)
    return laid_out(_spread(value, input.shape), order_like("full_like", input, memory_format))


@ref(result=Result.STRIDED, factory=True, rounding=NEVER)
def zeros_like(
    input: Tensor, *, dtype: DType | None = None, memory_format: MemoryFormat | None = None
) -> Tensor:
    """`full_like` with zeros."""
    return full_like(input, 0, dtype=dtype, memory_format=memory_format)


@ref(result=Result.STRIDED, factory=True, rounding=NEVER)
def ones_like(
    input: Tensor, *, dtype: DType | None = None, memory_format: MemoryFormat | None = None
) -> Tensor:
    """`full_like` with ones."""
    return full_like(input, 1, dtype=dtype, memory_format=memory_format)


@ref(result=Result.STRIDED, factory=True)
def empty_like(
    input: Tensor, *, dtype: DType | None = None, memory_format: MemoryFormat | None = None
) -> Tensor:
    """`full_like` with values that are not to be relied on."""
    return full_like(input, 0, dtype=dtype, memory_format=memory_format)


@ref(factory=True, rounding=NEVER, method=True)
def new_full(
    input: Tensor, size: Sequence[int], fill_value: Number, *, dtype: DType | None = None
) -> Tensor:
    """`full`, by default in the dtype of `input`."""
    value = _batched_like(element("new_full", fill_value, or_default(dtype, input.dtype)), input)
    return prims.clone(_spread(value, new_shape("new_full", size)))


@ref(factory=True, rounding=NEVER, method=variadic)
def new_zeros(input: Tensor, size: Sequence[int], *, dtype: DType | None = None) -> Tensor:
    """`zeros`, by default in the dtype of `input`."""
    return new_full(input, size, 0, dtype=dtype)


@ref(factory=True, rounding=NEVER, method=variadic)
def new_ones(input: Tensor, size: Sequence[int], *, dtype: DType | None = None) -> Tensor:
    """`ones`, by default in the dtype of `input`."""
    return new_full(input, size, 1, dtype=dtype)


@ref(factory=True, method=variadic)
def new_empty(input: Tensor, size: Sequence[int], *, dtype: DType | None = None) -> Tensor:
    """`empty`, by default in the dtype of `input`."""
    return new_full(input, size, 0, dtype=dtype)


@ref(result=Result.STRIDED, factory=True, method=True)
def new_empty_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], *, dtype: DType | None = None
) -> Tensor:
    """`empty_strided`, by default in the dtype of `input`."""
    zero = _batched_like(constant(0, or_default(dtype, input.dtype)), input)
    return _strided("new_empty_strided", zero, size, stride)


@ref(result=Result.STRIDED, rounding=NEVER, saves={})
def fill(input: Tensor, value: Tensor | Number) -> Tensor:
    """`value` in place of each element of `input`, whose gradient is therefore zero."""
    filled = prims.where(False, input, element("fill", value, input.dtype))
    return laid_out(filled, order_like("fill", input, None))


@ref(result=Result.VIEW, cached=False, rounding=NEVER, mutates=["input"], method=True)
def fill_(input: Tensor, value: Tensor | Number) -> Tensor:
    """Write `value` into each element of `input`."""
    return write_broadcast("fill_", input, element("fill_", value, input.dtype), fill=True)


@ref(result=Result.VIEW, cached=False, rounding=NEVER, mutates=["input"], method=True)
def zero_(input: Tensor) -> Tensor:
    """Write zero into each element of `input`."""
    return write_broadcast("zero_", input, constant(0, input.dtype), fill=True)
