"""Pointwise kernels, where NumPy's own function is missing, slow, or differs from PyTorch's.

Like ufuncs, they broadcast and take `out`, which overlaps no operand.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Array
from prims.dtypes import DType
from prims.float8 import to_float8
from prims.layout import unbroadcast_view

Kernel = Callable[..., Any]

#: From this many elements on, selecting by bit masks beats `np.where` on an unpredictable mask.
_BITWISE_SELECT = 4096
#: From this many on, rounding to float16 by integer arithmetic is no slower than NumPy at its best.
_BITWISE_CAST = 2**15


def deliver(result: Any, out: Array | None) -> Any:
    """`result`, copied into `out` if there is one."""
    if out is None:
        return result
    np.copyto(out, result, casting="unsafe")
    return out


def widening(kernel: Kernel) -> Callable[[DType], Kernel]:
    """A function from a dtype to `kernel`, wrapped for half precision to compute in single."""

    @functools.cache
    def specialise(dtype: DType) -> Kernel:
        if dtype not in dtypes.HALF:
            return kernel
        wide = dtypes.computation(dtype)
        narrow = {dtypes.INFO[wide].real: dtypes.INFO[dtype].real, wide: dtype}

        def widened(*operands: Array, out: Array | None = None, **attrs: str) -> Any:
            result = kernel(*(x.astype(wide) for x in operands), **attrs)
            return deliver(result.astype(narrow.get(result.dtype, result.dtype), copy=False), out)

        return widened

    return specialise


def log1p(x: Array, out: Array | None = None) -> Any:
    """`log(1 + x)`. If complex, NumPy adds the 1 first, which loses the real part near 0."""
    if x.dtype.kind != "c":
        return np.log1p(x, out=out)
    z = x.astype(np.complex128)
    result = np.array(np.log1p(z))
    near = 0.5 * np.log1p(z.real * (2 + z.real) + z.imag**2)
    np.copyto(result.real, near, where=np.abs(z) < 0.5)
    return deliver(result.astype(x.dtype), out)


def _require_nonzero(divisor: Array, dividend: Array) -> None:
    if not divisor.all() and dividend.size:
        raise RuntimeError("ZeroDivisionError: integer division by zero.")


def fmod(a: Array, b: Array, out: Array | None = None) -> Any:
    """`np.fmod`, but it raises for an integer divisor of 0, where NumPy gives 0."""
    if a.dtype in dtypes.INTEGER:
        _require_nonzero(b, a)
    return np.fmod(a, b, out=out)


def idiv(a: Array, b: Array, out: Array | None = None) -> Any:
    """The quotient rounded toward zero. NumPy rounds down, so the remainder is removed first."""
    return np.floor_divide(np.subtract(a, fmod(a, b)), b, out=out)


def power(base: Array, exponent: Array, out: Array | None = None) -> Any:
    """`np.power`, mended in two ways.

    NumPy refuses negative integer powers. It also computes a scalar power of 0.5 as a square root,
    which is wrong at -inf and at -0.
    """
    if base.dtype in dtypes.INTEGER:
        negative = exponent < 0
        result = np.power(base, np.where(negative, exponent & 1, exponent))
        return deliver(np.where(negative & (np.abs(base) != 1), 0, result), out)
    is_repeated = exponent.size == 1 or exponent.shape != base.shape or 0 in exponent.strides
    if base.dtype.kind == "f" and is_repeated and (unbroadcast_view(exponent) == 0.5).any():
        base = np.where((exponent == 0.5) & ((base == 0) | np.isinf(base)), np.abs(base), base)
    return np.power(base, exponent, out=out)


def where(condition: Array, a: Array, b: Array, out: Array | None = None) -> Any:
    """`np.where`, but with no branch to mispredict when the mask is long."""
    bits = dtypes.INFO[a.dtype].bits
    if (condition if out is None else out).size < _BITWISE_SELECT or bits.kind != "i":
        return deliver(np.where(condition, a, b), out)
    first, second = a.view(bits), b.view(bits)
    if out is None:
        if any(x.ndim and x.shape != condition.shape for x in (a, b)):
            return np.where(condition, a, b)
        out = np.empty_like(condition, a.dtype)
    result = out.view(bits)
    if not (count := np.count_nonzero(condition)) or count == condition.size:
        result[...] = first if count else second  # As for a guard against rare values.
    elif not b.ndim and not second:
        np.multiply(first, condition, out=result)
    elif not a.ndim and not first:
        np.multiply(second, ~condition, out=result)
    else:
        np.bitwise_xor(first, second, out=result)
        np.multiply(result, condition, out=result)
        np.bitwise_xor(result, second, out=result)
    return out


def parts(z: Array) -> Array:
    """A view of a complex array with its real and imaginary parts along a new last dimension."""
    return np.asarray(z)[..., None].view(dtypes.INFO[z.dtype].real)


def real(z: Array, out: Array | None = None) -> Any:
    """The real part, as a view. NumPy's `.real` is silently wrong for complex32."""
    return deliver(parts(z)[..., 0], out)


def imag(z: Array, out: Array | None = None) -> Any:
    """The imaginary part, as a view. NumPy's `.imag` is silently wrong for complex32."""
    return deliver(parts(z)[..., 1], out)


def make_complex(re: Array, im: Array, out: Array | None = None) -> Any:
    """The complex numbers with these parts. `re + 1j * im` would turn an infinity into NaN."""
    if out is None:
        out = np.empty(np.broadcast_shapes(re.shape, im.shape), dtypes.INFO[re.dtype].complex)
    halves = parts(out)
    halves[..., 0], halves[..., 1] = re, im
    return out


def complex_product(a: Array, b: Array, out: Array | None = None) -> Any:
    """`a * b` without NumPy's fused multiply-add, which gives `z * conj(z)` an imaginary part.

    Single precision is carried in double, where the products are exact and cannot overflow.
    """
    dtype, a, b = a.dtype, a.astype(np.complex128, copy=False), b.astype(np.complex128, copy=False)
    re, im = a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real
    return make_complex(re, im, np.empty(re.shape, dtype) if out is None else out)


def log2(x: Array, out: Array | None = None) -> Any:
    """`log2(x)`. NumPy's complex one is less accurate: it multiplies by a rounded `1 / log(2)`."""
    if x.dtype.kind != "c":
        return np.log2(x, out=out)
    z = np.log(x)
    return make_complex(z.real / math.log(2), z.imag / math.log(2), out)


def _to_half(x: Array) -> Array:
    """float32 as float16. NumPy's cast takes 80 ns for each element that underflows or overflows.

    Adding a power of two whose last place is that of the result rounds, and counts those places.
    """
    size = np.abs(x)
    bits = np.minimum(size, 2.0**16, out=size).view(np.int32)
    rounder = np.maximum(bits, 113 << 23)  # The least normal float16 is 2^(113 - 127).
    rounder &= 0xFF << 23
    rounder += 13 << 23
    size += rounder.view(np.float32)
    bits -= rounder
    bits += (rounder >> 13) - (126 << 10)
    bits |= x.view(np.int32) >> 16 & 0x8000
    result: Array = bits.astype(np.uint16).view(np.float16)
    if (is_nan := np.isnan(x)).any():
        result[is_nan] = x[is_nan]
    return result


def convert(x: Array, *, dtype: DType, out: Array | None = None) -> Any:
    """`astype`, without its warning for complex numbers or its undefined narrow casts."""
    if x.dtype in dtypes.COMPLEX and dtype not in dtypes.COMPLEX:
        x = x.astype(np.complex128) != 0 if dtype == dtypes.bool_ else real(x)
    if x.dtype != dtype and (x.dtype in dtypes.FLOAT8 or dtype in dtypes.FLOAT8):
        x = to_float8(x, dtype) if dtype in dtypes.FLOAT8 else x.astype(np.float32)
    if x.dtype in dtypes.FLOATING and dtype in dtypes.ANY_INTEGER:
        x = x.astype(dtypes.computation(x.dtype), copy=False)
        x = x.astype(np.int64) if dtype.itemsize < 4 or dtype == dtypes.uint32 else x
    if out is None and 0 in x.strides:  # `astype` would put an expanded dim innermost.
        out = np.nditer([x, None], ["zerosize_ok"], op_dtypes=[x.dtype, dtype]).operands[1]
    if x.size >= _BITWISE_CAST and (x.dtype, dtype) == (dtypes.float32, dtypes.float16):
        return deliver(_to_half(x), out)
    return x.astype(dtype) if out is None else deliver(x, out)


def bitcast(x: Array, *, dtype: DType, out: Array | None = None) -> Any:
    """A narrower dtype adds a last dimension, and a wider one consumes it."""
    x = np.asarray(x)
    if dtype.itemsize < x.itemsize:
        return x[..., None].view(dtype)
    if dtype.itemsize > x.itemsize:
        return (x if x.strides[-1] == x.itemsize else x.copy()).view(dtype)[..., 0]
    return deliver(x.view(dtype), out)


def clone(x: Array, out: Array | None = None) -> Any:
    """A row-major copy."""
    return np.array(x, order="C") if out is None else deliver(x, out)


def alias(x: Array, out: Array | None = None) -> Any:
    """Another array object on the same memory."""
    return deliver(np.asarray(x).view(), out)
