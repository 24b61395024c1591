"""The standard draws that every distribution is shaped from."""

import math

import prims
from prims import dtypes
from prims.generator import Generator
from refs.core import (
    COMPLEX,
    FLOATING,
    REAL,
    DType,
    Shape,
    Tensor,
    cast,
    require_dtype,
    sizes,
    wrap,
)

_DIGIT = 31
_DIGIT_MASK = 2**_DIGIT - 1


def working_dtype(dtype: DType) -> DType:
    """The dtype in which real draws are made for a result of `dtype`."""
    wide = dtype in (dtypes.int64, dtypes.float64, dtypes.complex128)
    return dtypes.float64 if wide else dtypes.float32


def _draw(distribution: str, shape: Shape, dtype: DType, generator: Generator | None) -> Tensor:
    attrs = {"distribution": distribution, "shape": shape, "dtype": dtype, "generator": generator}
    return wrap(prims.random(**attrs))


def unit(shape: Shape, dtype: DType, generator: Generator | None) -> Tensor:
    """Uniform in [0, 1), in the working dtype of `dtype`."""
    return _draw("uniform", shape, working_dtype(dtype), generator)


def gaussian(shape: Shape, dtype: DType, generator: Generator | None) -> Tensor:
    """Normal with mean 0 and variance 1, which a complex draw shares between its parts."""
    if dtype not in COMPLEX:
        return _draw("normal", shape, working_dtype(dtype), generator)
    parts = [_draw("normal", shape, working_dtype(dtype), generator) for _ in range(2)]
    return prims.complex(parts[0] * math.sqrt(0.5), parts[1] * math.sqrt(0.5))


def waiting_time(shape: Shape, dtype: DType, generator: Generator | None) -> Tensor:
    """Exponential with rate 1, and never 0, so that it has a logarithm."""
    u = unit(shape, dtype, generator)
    return -prims.log1p(-prims.maximum(u, float(dtypes.finfo(u.dtype).eps) / 4))


def bits(shape: Shape, generator: Generator | None) -> Tensor:
    """Uniform over all of int64."""
    return _draw("bits", shape, dtypes.int64, generator)


def _below(span: int, shape: Shape, generator: Generator | None) -> Tensor:
    """Uniform in [0, span), as the bits of an unsigned number."""
    if span <= 2**32:  # The remainder's bias is then below 2 ** -31.
        return prims.fmod(prims.bitwise_and(bits(shape, generator), 2**63 - 1), span)
    # floor(span * fraction) by long multiplication, for a fraction of three random digits.
    high, low = divmod(span, 2**_DIGIT)
    digits = [prims.bitwise_and(bits(shape, generator), _DIGIT_MASK) for _ in range(3)]
    total = digits[0] * 0
    for digit in digits:
        carried = prims.bitwise_and(prims.shift_right(total, _DIGIT), 2 ** (64 - _DIGIT) - 1)
        lowest = prims.bitwise_and(total, _DIGIT_MASK) + digit * low
        total = digit * high + carried + prims.shift_right(lowest, _DIGIT)
    return total


def highest_consecutive(dtype: DType) -> int:
    """The integer up to which `dtype` holds every one."""
    if dtype in FLOATING:
        return 2 << int(dtypes.finfo(dtype).nmant)
    return int(dtypes.limits(dtype)[1])


def _rounded_down(n: int, dtype: DType) -> int:
    if dtype not in FLOATING or abs(n) <= highest_consecutive(dtype):
        return n
    shift = abs(int(n)).bit_length() - 1 - int(dtypes.finfo(dtype).nmant)
    return int(n) >> shift << shift


def integers(
    op: str, low: int, high: int, shape: Shape, dtype: DType, generator: Generator | None
) -> Tensor:
    """Uniform over the integers in [low, high), in `dtype`."""
    require_dtype(op, dtype, REAL | dtypes.WIDE_UNSIGNED, "a result")
    low, high = sizes(op, (low, high))
    least, greatest = dtypes.limits(dtype)
    if low >= high:
        raise RuntimeError(f"{op}: the lower bound {low} must be less than the upper, {high}.")
    if low < max(least, -(2**63)) or high - 1 > min(greatest, 2**63 - 1):
        raise RuntimeError(f"{op}: the range [{low}, {high}) is out of bounds for {dtype}.")
    # With both ends representable, no draw can round out of the range.
    first, last = -_rounded_down(-low, dtype), _rounded_down(high - 1, dtype)
    if first > last:
        raise RuntimeError(f"{op}: {dtype} has no value in [{low}, {high}). Use a wider dtype.")
    return cast(_below(last - first + 1, shape, generator) + first, dtype)
