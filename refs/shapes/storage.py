"""Views that read a tensor's memory anew: with other strides, or as another dtype."""

import math
from collections.abc import Sequence

import numpy as np

import prims
from prims import dtypes
from prims.layout import is_dense, memory_order
from prims.memory import owner_of, surroundings
from prims.symbolic import definitely, expect
from refs.core import (
    COMPLEX,
    NEVER,
    DType,
    Result,
    Tensor,
    base_of,
    inplace_view,
    layout_of,
    method,
    ref,
    require_dtype,
    sizes,
    value_of,
    wrap,
)
from refs.core.access import is_stand_in, observed_offset, observed_strides
from refs.core.expansion import NeedsRealTensorsError
from refs.core.variants import resized, run_inplace_view

__all__ = ["as_strided", "as_strided_", "resize_as_", "view_as_complex", "view_as_real"]


def memory_of(op: str, x: Tensor) -> Tensor:
    """All the memory that `x` lies in, as a vector of the dtype of `x`."""
    root = base_of(x)
    if is_stand_in(root):
        raise NeedsRealTensorsError(f"{op} reads the memory around its input.")
    strides, offset, value = observed_strides(root), layout_of(root).offset, value_of(root)
    order = memory_order(root.shape, [strides])
    dense = is_dense(root.shape, strides, order) and definitely(offset == 0)
    array = value if type(value) is np.ndarray and min(strides, default=0) >= 0 else None
    if array is not None and array.size and not (dense and owner_of(array).nbytes == array.nbytes):
        memory = wrap(surroundings(array, offset))
    elif dense:
        memory = prims.reshape(prims.transpose(root, order), (math.prod(root.shape),))
    else:
        raise RuntimeError(
            f"{op}: cannot reach the memory around a tensor that has the strides {strides} and "
            "requires grad, is transformed or runs backwards. Make it contiguous() first."
        )
    return memory if memory.dtype == x.dtype else view_dtype(memory, x.dtype)


def place_in_memory(op: str, x: Tensor, storage_offset: int | None) -> int:
    """The place in `memory_of(x)` that a `storage_offset` names; by default, where `x` starts."""
    offset = layout_of(x).offset
    if storage_offset is None:
        return offset
    return offset + sizes(op, storage_offset)[0] - observed_offset(x)


def window(
    op: str, memory: Tensor, size: Sequence[int], stride: Sequence[int], offset: int
) -> Tensor:
    """The view whose element `[i, j, ...]` is `memory[offset + i * stride[0] + ...]`."""
    shape, strides, (offset,) = sizes(op, size), sizes(op, stride), sizes(op, offset)
    if len(shape) != len(strides) or not all(expect(n >= 0) for n in (*shape, *strides, offset)):
        raise RuntimeError(
            f"{op}: expected a stride for each size, and nothing negative; got the sizes {shape}, "
            f"the strides {strides} and the offset {offset}."
        )
    last = offset + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    if not definitely(math.prod(shape) == 0) and not expect(last < memory.shape[0]):
        raise RuntimeError(
            f"{op}: the sizes {shape}, the strides {strides} and the offset {offset} are out of "
            f"bounds for a storage of {memory.shape[0]} elements."
        )
    return prims.affine_view(memory, shape, (offset,), [(step,) for step in strides])


@ref(result=Result.VIEW, cached=False, rounding=NEVER, method=True)
def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A view of shape `size` on the storage of `input`, with any strides.

    Its element `[i, j, ...]` is `storage[storage_offset + i * stride[0] + j * stride[1] + ...]`, in
    units of elements. The offset counts from the start of the storage, and is by default that of
    `input`. The view may reach elements outside `input`, and may overlap itself. Nothing may be
    negative, and every element must lie within the storage.

    >>> as_strided(arange(5), (2, 3), (1, 1), 1)
    tensor([[1, 2, 3],
            [2, 3, 4]])
    """
    offset = place_in_memory("as_strided", input, storage_offset)
    return window("as_strided", memory_of("as_strided", input), size, stride, offset)


as_strided_ = method(inplace_view(as_strided))


@method
def resize_(input: Tensor, *size: object) -> Tensor:
    """Give `input` the shape `size`, and keep its first elements. Any further ones are zeros."""
    shape = sizes("resize_", size)
    if shape == input.shape:
        return input
    if input.requires_grad or min(shape, default=0) < 0:
        raise RuntimeError(
            f"resize_: expected a tensor that does not require grad, and no negative size; got "
            f"requires_grad={input.requires_grad} and {shape}."
        )
    return run_inplace_view("resize_", input, lambda old: resized(_in_memory_order(old), shape))


@method
def resize_as_(input: Tensor, the_template: Tensor) -> Tensor:
    """`resize_` to the shape of `the_template`.

    >>> resize_as_(arange(4), zeros(1, 3))
    tensor([[0, 1, 2]])
    """
    return resize_(input, the_template.shape)


def _in_memory_order(x: Tensor) -> Tensor:
    return prims.transpose(x, memory_order(x.shape, [observed_strides(x)]))


def _require_groups(op: str, x: Tensor, count: int) -> None:
    """Refuse unless the last dim lies in memory in whole, aligned groups of `count` elements."""
    strides, offset = layout_of(x)
    outer = [step for n, step in zip(x.shape[:-1], strides, strict=False) if not definitely(n == 1)]
    if not x.ndim or strides[-1] != 1 or any(n % count for n in (x.shape[-1], offset, *outer)):
        raise RuntimeError(
            f"{op}: the last dim must have stride 1, and its size, the other strides and the "
            f"offset be multiples of {count}; got shape {x.shape}, strides {strides} and offset "
            f"{offset}. Use a contiguous clone()."
        )


@ref(result=Result.VIEW, cached=False, rounding=NEVER)
def view_dtype(input: Tensor, dtype: DType) -> Tensor:
    """A view of the same bytes as `dtype`, which is what `input.view(dtype)` gives.

    A dtype of the same width keeps the shape. For one that is `r` times narrower the last dim grows
    `r` times, and for one that is `r` times wider it shrinks `r` times. Both need a last dim with
    stride 1, and the second needs its size, the other strides and the offset to be multiples of
    `r`.

    >>> tensor([1.0, -2.0]).view(int32)
    tensor([ 1065353216, -1073741824], dtype=int32)
    """
    old, new = input.dtype.itemsize, dtype.itemsize
    if old == new:
        return prims.bitcast(input, dtype)
    _require_groups("view", input, max(new // old, 1))
    *lead, last = input.shape
    if new < old:
        return prims.reshape(prims.bitcast(input, dtype), (*lead, last * (old // new)))
    return prims.bitcast(prims.reshape(input, (*lead, last // (new // old), new // old)), dtype)


@ref(result=Result.VIEW, rounding=NEVER)
def view_as_real(input: Tensor) -> Tensor:
    """A view of complex numbers, with their real and imaginary parts along a new last dim.

    Shape `(*)` gives `(*, 2)`, in the dtype of the parts.

    >>> view_as_real(tensor([1 + 2j, 3 + 4j]))
    tensor([[1., 2.],
            [3., 4.]])
    """
    require_dtype("view_as_real", input.dtype, COMPLEX)
    return prims.bitcast(input, dtypes.INFO[input.dtype].real)


@ref(result=Result.VIEW, cached=False, rounding=NEVER)
def view_as_complex(input: Tensor) -> Tensor:
    """A view of the pairs along the last dim as the real and imaginary parts of complex numbers.

    Shape `(*, 2)` gives `(*)`. The input is float16, float32 or float64. Its last dim must have
    stride 1, and its other strides and its offset must be even.

    >>> view_as_complex(tensor([[1.0, 2.0], [3.0, 4.0]]))
    tensor([1.+2.j, 3.+4.j])
    """
    require_dtype("view_as_complex", input.dtype, dtypes.FLOATING - {dtypes.bfloat16})
    if not input.ndim or not expect(input.shape[-1] == 2):
        raise RuntimeError(f"view_as_complex: expected a last dim of 2, got shape {input.shape}.")
    _require_groups("view_as_complex", input, 2)
    return prims.bitcast(input, dtypes.INFO[input.dtype].complex)
