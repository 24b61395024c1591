"""Stock rules for the prims on bools and integers. All arithmetic here wraps."""

from collections.abc import Callable

import prims
from decomp.stock.rules import rule
from prims import dtypes, where
from prims.dtypes import INTEGER, INTEGRAL
from prims.ops.shapes import expand
from refs.core import Tensor, cast, constant


def _width(x: Tensor) -> int:
    return 8 * x.dtype.itemsize


@rule(prims.bitwise_and, INTEGRAL)
def bitwise_and(a: Tensor, b: Tensor) -> Tensor:
    """In all bytes at once, take the top bit as the sign, and double to bring up the next."""
    if a.dtype == dtypes.bool_:
        return where(a, b, False)
    shape = a.shape or b.shape
    x, y = (prims.bitcast(expand(v, shape), dtypes.int8) for v in (a, b))  # type: ignore[arg-type]
    both = constant(0, dtypes.int8)
    for _ in range(8):
        both, x, y = both + both + cast((x < 0) & (y < 0), dtypes.int8), x + x, y + y
    return prims.bitcast(both, a.dtype)


@rule(prims.bitwise_or, INTEGRAL)
def bitwise_or(a: Tensor, b: Tensor) -> Tensor:
    """A sum counts the shared bits twice."""
    return where(a, True, b) if a.dtype == dtypes.bool_ else a + b - (a & b)


@rule(prims.bitwise_xor, INTEGRAL)
def bitwise_xor(a: Tensor, b: Tensor) -> Tensor:
    """The sum, without the shared bits."""
    return prims.eq(prims.eq(a, b), False) if a.dtype == dtypes.bool_ else a + b - (a & b) * 2


@rule(prims.fmod, INTEGER)
def fmod(a: Tensor, b: Tensor) -> Tensor:
    """What truncating division leaves."""
    return a - prims.idiv(a, b) * b


def power_by_squaring(
    start: Tensor,
    base: Tensor,
    exponent: Tensor,
    bits: int,
    times: Callable[[Tensor, Tensor], Tensor] = prims.mul,
) -> Tensor:
    """`start * base^|exponent|`, for an integer exponent of at most `bits` bits."""
    for _ in range(bits):
        half = prims.idiv(exponent, 2)
        start = where(prims.eq(prims.add(half, half), exponent), start, times(start, base))
        base, exponent = times(base, base), half
    return start


@rule(prims.pow, INTEGER)
def pow(a: Tensor, b: Tensor) -> Tensor:
    """By squaring. A negative power is 0, unless the base is its own reciprocal."""
    power = power_by_squaring(constant(1, a.dtype), a, b, _width(a))
    return where(b < 0, where(prims.abs(a) == 1, power, 0), power)


def _power_of_two(b: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Whether `0 <= b < limit`, and if so `2^b`."""
    within = (b >= 0) & (b < limit)
    one, two = constant(1, b.dtype), constant(2, b.dtype)
    return within, power_by_squaring(one, two, where(within, b, 0), (limit - 1).bit_length())


@rule(prims.shift_left, INTEGER)
def shift_left(a: Tensor, b: Tensor) -> Tensor:
    """`a * 2^b`."""
    within, factor = _power_of_two(b, _width(a))
    return a * where(within, factor, 0)


@rule(prims.shift_right, INTEGER)
def shift_right(a: Tensor, b: Tensor) -> Tensor:
    """`a / 2^b`, rounded down."""
    within, divisor = _power_of_two(b, _width(a) - (a.dtype != dtypes.uint8))
    negative = cast(a < 0, a.dtype)
    return where(within, prims.idiv(a + negative, divisor), 0) - negative
