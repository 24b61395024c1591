"""Tensors from Python data, from NumPy arrays, and from other libraries."""

import functools
from array import array as PackedArray
from collections.abc import Sequence
from mmap import mmap
from typing import Any

import numpy as np

import prims
from prims import dtypes
from prims.core import STATE, Array
from prims.errors import DTypeError, NumberOverflowError, type_name
from prims.kernels.pointwise import convert
from prims.promotion import join
from prims.values import as_value, cast_number_checked, number_type, quiet
from refs import core
from refs.core import (
    BOOL,
    COMPLEX,
    DType,
    Shape,
    Tensor,
    cast,
    constant,
    is_number,
    is_tensor,
    value_of,
    wrap,
)
from refs.core.declaration import require_cpu
from refs.core.tensor import wrap_new
from refs.creation import dlpack
from refs.creation.copying import converted
from refs.creation.filling import or_default
from refs.shapes import reshape, stack

__all__ = ["as_tensor", "asarray", "from_dlpack", "from_numpy", "is_tensor", "tensor"]

_MOST_DIMS = 64


def _length(x: Any) -> int | None:
    return len(x) if isinstance(x, Sequence) or getattr(x, "ndim", None) else None


def _flattened(data: object) -> tuple[Shape, list[Any], set[type]]:
    """The shape of nested sequences, their innermost items in order, and the types of those."""
    shape: list[int] = []
    items: list[Any] = [data]
    while (kinds := set(map(type, items))) and any(issubclass(k, Sequence) for k in kinds):
        if any(issubclass(kind, str | bytes) for kind in kinds):
            raise TypeError("tensor: expected numbers, got a string. Parse it first.")
        lengths = set(map(_length, items))
        if len(lengths) > 1 or len(shape) == _MOST_DIMS:
            raise ValueError(
                f"tensor: the sequences at dim {len(shape)} differ in length, or nest without end."
            )
        shape.append(len(items[0]))
        items = [item for row in items for item in row]
    return tuple(shape), items, kinds


def _from_numbers(numbers: list[Any], kind: type, dtype: DType) -> Array:
    """Python numbers, none of a type above `kind`, as an array. An integer dtype must hold them."""
    if kind is complex and dtype not in COMPLEX | BOOL:
        raise TypeError(f"tensor: complex numbers cannot become {dtype}. Take their real parts.")
    if dtype in dtypes.ANY_INTEGER and numbers:
        for extreme in (min(numbers), max(numbers), *(x for x in numbers if x != x)):
            cast_number_checked(extreme, dtype)
        return np.array(numbers, np.int64 if max(numbers) < 2**63 else object).astype(
            dtype, copy=False
        )
    try:
        wide = np.array(numbers, np.complex128 if kind is complex else np.float64)
    except OverflowError as error:
        raise NumberOverflowError(f"tensor: {error}.") from None
    return wide if dtype == wide.dtype else quiet().run(convert, wide, dtype=dtype)


def _part(x: object, dtype: DType) -> Tensor:
    """One item of a list. As in PyTorch, a tensor there stands for its only number."""
    if is_number(x):
        return constant(x, dtype, checked=dtype in dtypes.ANY_INTEGER)
    if is_tensor(x) and x.numel() != 1:
        raise ValueError(f"tensor: a listed tensor of shape {x.shape} is no number. Use stack().")
    return cast(reshape(x, ()) if is_tensor(x) else core.as_tensor(x), dtype)


def _from_items(items: list[object], dtype: DType | None) -> Tensor:
    """Tensors, arrays and numbers of one shape, stacked."""
    own = [dtypes.default_of(k) if (k := number_type(x)) else as_value(x).dtype for x in items]
    dtype = functools.reduce(join, own) if dtype is None else dtype
    parts = [_part(x, dtype) for x in items]
    if any(x.shape != parts[0].shape for x in parts):
        raise ValueError("tensor: the items of the data differ in shape.")
    return stack(parts)


def _copy_of(data: object, dtype: DType | None) -> Tensor:
    if is_tensor(data) or isinstance(data, np.ndarray | np.generic):
        x = core.as_tensor(data)
        return converted(x, x.dtype if dtype is None else dtype, copy=True)
    shape, items, kinds = _flattened(data)
    if len(kinds) == 1 and isinstance(items[0], np.generic):
        return _copy_of(np.array(items).reshape(shape), dtype)
    if not kinds <= set(dtypes.TYPES):
        if strange := [x for x in items if not (number_type(x) or hasattr(x, "__array__"))]:
            raise DTypeError(f"tensor: expected numbers, got a {type_name(strange[0])}.")
        stacked = _from_items(items, dtype)
        return prims.clone(reshape(stacked, (*shape, *stacked.shape[1:])))
    kind = max(kinds, key=dtypes.TYPES.index, default=float)
    array = _from_numbers(items, kind, dtypes.default_of(kind) if dtype is None else dtype)
    result = wrap_new(array.reshape(shape))
    # A trace holds outside arrays as constants, to which nothing can be written.
    return prims.clone(result) if STATE.get().trace else result


def tensor(
    data: object,
    *,
    dtype: DType | None = None,
    device: object = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A copy, with no history, of a number, an array, a tensor or nested sequences of those.

    Arrays keep their dtype. Python numbers take bool, int64, or the default floating dtype.
    """
    require_cpu("tensor", device)
    result = _copy_of(data, None if dtype is None else dtypes.as_dtype(dtype))
    if type(value_of(result)) is not np.ndarray:
        result = wrap(prims.stop_gradient(value_of(result)))
    return result.requires_grad_() if requires_grad else result


def as_tensor(data: object, dtype: DType | None = None, device: object = None) -> Tensor:
    """`tensor`, but a Tensor keeps its history, and it or an array its memory where it can."""
    require_cpu("as_tensor", device)
    if not is_tensor(data) and not isinstance(data, np.ndarray):
        return tensor(data, dtype=dtype)
    x = core.as_tensor(data)
    return x if dtype is None else converted(x, dtype)


def asarray(
    obj: object,
    *,
    dtype: DType | None = None,
    device: object = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor`, where `copy=True` always copies and `copy=False` raises if it would have to.

    The bytes of a buffer are read as `dtype`, or as the default dtype.
    """
    if isinstance(obj, bytes | bytearray | memoryview | PackedArray | mmap):
        obj = np.frombuffer(obj, dtypes.as_dtype(or_default(dtype)))
    shareable = is_tensor(obj) or isinstance(obj, np.ndarray)
    source = core.as_tensor(obj) if shareable else obj
    result = as_tensor(source, dtype, device)
    if copy is False and result is not source:
        raise ValueError("asarray: copy=False, but this data cannot be shared. Leave copy out.")
    if copy and result is source:
        result = converted(result, result.dtype, copy=True)
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()


def from_numpy(ndarray: Array) -> Tensor:
    """A Tensor that shares the memory of `ndarray`."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected an ndarray, got {type_name(ndarray)}.")
    # The view keeps its shape, whatever is later done to that of the array.
    return wrap(as_value(ndarray).view())  # type: ignore[union-attr]


def from_dlpack(ext_tensor: object, *, device: object = None, copy: bool | None = None) -> Tensor:
    """A Tensor that shares the memory of another library's tensor, or of a DLPack capsule."""
    require_cpu("from_dlpack", device)
    # Going round by DLPack would lose track of the memory's version.
    is_ours = is_tensor(ext_tensor) or isinstance(ext_tensor, np.ndarray)
    array = core.as_tensor(ext_tensor).numpy() if is_ours else dlpack.imported(ext_tensor)
    return tensor(array) if copy else from_numpy(array)
