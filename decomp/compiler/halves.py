"""Conversions between float32 and the bits of the half-precision dtypes, in integer arithmetic.

LLVM would call a runtime library for them on processors that have no instruction.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import prims
from decomp.stock.floats import bits
from prims import where
from prims.dtypes import bfloat16, float16, float32, int16, int32
from refs.core import cast

if TYPE_CHECKING:
    from refs import Tensor

_INFINITY, _MAGNITUDE = 0xFF << 23, 2**31 - 1
#: The exponent bias of float32 less that of float16, at an exponent's place.
_REBIAS = (127 - 15) << 23


def _rounded(pattern: Tensor, dropped: int) -> Tensor:
    """`pattern` without its low bits, rounded to the nearest and on a tie to even."""
    return (pattern + ((1 << dropped - 1) - 1) + (pattern >> dropped & 1)) >> dropped


def _from_bfloat16(pattern: Tensor) -> Tensor:
    return prims.bitcast(cast(pattern, int32) << 16, float32)


def _to_bfloat16(x: Tensor) -> Tensor:
    return cast(where(x == x, _rounded(bits(x), 16), bits(x) >> 16 | 0x40), int16)


def _from_float16(pattern: Tensor) -> Tensor:
    wide = cast(pattern, int32)
    field = wide & 0x7FFF
    normal = where(field >= 0x7C00, field << 13 | _INFINITY, (field << 13) + _REBIAS)
    magnitude = where(field < 0x400, bits(cast(field, float32) * 2.0**-24), normal)
    return prims.bitcast(magnitude | wide & ~_MAGNITUDE, float32)


def _to_float16(x: Tensor) -> Tensor:
    a = prims.abs(x)
    # The last place of 0.5 is the least subnormal float16, so the addition does the rounding.
    subnormal = bits(a + 0.5) - (126 << 23)
    finite = where(a < 2.0**-14, subnormal, _rounded(bits(a) - _REBIAS, 13))
    magnitude = where(a < 2.0**16, finite, where(a == a, 0x7C00, bits(a) >> 13 & 0x7FFF | 0x7E00))
    return cast(magnitude | bits(x) >> 16 & 0x8000, int16)


WIDEN = {float16: _from_float16, bfloat16: _from_bfloat16}
NARROW = {float16: _to_float16, bfloat16: _to_bfloat16}
