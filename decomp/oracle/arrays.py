"""Widening NumPy arrays, laying them out in memory, and comparing them."""

from collections.abc import Sequence

import numpy as np

from prims import dtypes
from prims.core import Array
from prims.dtypes import DType

#: What lies in the gaps of a strided array. A zero could pass for padding.
GAP = 77


def is_numpys(dtype: DType) -> bool:
    """Whether NumPy itself defines it. `isbuiltin` would not say so of one that was unpickled."""
    return dtype.type.__module__ == "numpy" and dtype.names is None


def wide_dtype(dtype: DType) -> DType:
    """complex128 for a complex dtype, and float64 for any other."""
    return dtypes.complex128 if dtype in dtypes.COMPLEX else dtypes.float64


def widened(x: Array) -> Array:
    """Floats as float64 or complex128, and anything else as it is."""
    return x.astype(wide_dtype(x.dtype), copy=False) if x.dtype in dtypes.ANY_INEXACT else x


def transposed(x: Array) -> Array:
    """The values of `x`, in column-major order."""
    return np.array(x, order="F")


def stepped(x: Array) -> Array:
    """The values of `x`, as every other element of an array that holds others in between."""
    if not x.ndim:
        return x
    spaced = np.full((*x.shape[:-1], 2 * x.shape[-1]), GAP).astype(x.dtype)[..., ::2]
    spaced[...] = x
    return spaced


def channels_last(x: Array) -> Array:
    """The values of `x`, with dim 1 innermost if it is a batch of images or of volumes."""
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1) if x.ndim > 3 else x


def laid_out(values: Array, like: Array) -> Array:
    """A copy of `values` with the strides of `like`, made positive. Any gaps hold other numbers."""
    if like.flags.forc:
        return np.array(values, order="C" if like.flags.c_contiguous else "F")
    return with_strides(np.broadcast_to(np.asarray(values, like.dtype), like.shape), like.strides)


def with_strides(values: Array, in_bytes: Sequence[int]) -> Array:
    """A copy of `values` with these strides, made positive."""
    strides = [abs(stride) // values.itemsize for stride in in_bytes]
    memory = np.full(span(values.shape, strides), GAP).astype(values.dtype)
    found = np.ndarray(values.shape, values.dtype, memory, 0, [abs(n) for n in in_bytes])
    found[...] = values
    return found


def copied(x: Array) -> Array:
    """A copy that lies in memory as `x` does."""
    return laid_out(x, x)


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements lie from a tensor's first to its last."""
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return last + 1 if all(shape) else 0


def broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    """Whether an array of `shape` can be expanded to the shape `to`."""
    pairs = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(a in (1, b) for a, b in pairs)


def same_bits(a: object, b: object) -> bool:
    """Whether two arrays or numbers are alike to the last bit, NaNs too."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return repr(a) == repr(b)
    return (a.shape, a.dtype) == (b.shape, b.dtype) and a.tobytes() == b.tobytes()


def all_same_bits(a: Sequence[object], b: Sequence[object]) -> bool:
    """Whether two lists are as long as each other, and have the `same_bits` throughout."""
    return len(a) == len(b) and all(map(same_bits, a, b))


def roughly_equal(a: Array, b: Array) -> bool:
    """Whether two arrays agree in half their digits."""
    if a.dtype not in dtypes.ANY_INEXACT:
        return np.array_equal(a, b)
    digits = float(dtypes.finfo(a.dtype).eps) ** 0.5
    a, b = a.astype(np.complex128), b.astype(np.complex128)
    largest = np.max(np.abs(b), initial=0, where=np.isfinite(b))
    return np.allclose(a, b, digits, digits * largest, equal_nan=True)
