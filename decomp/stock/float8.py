"""Rules for a back end without float8, which then holds each such value as its code, a byte."""

import functools
import math

import numpy as np

import prims
from decomp.stock.floats import bits
from decomp.stock.rules import Goal, alternative
from prims import dtypes, where
from prims.dtypes import FLOAT8, STORABLE, DType, float32, int32, int64, uint8
from prims.kernels.pointwise import convert
from prims.prim import Prim
from prims.transforms.tracing import active_trace
from prims.values import cast_number, quiet
from refs.core import Tensor, as_tensor, cast
from refs.core.arguments import carried

#: The prims that can run on codes, since they only move elements.
_MOVES = (
    prims.broadcast_in_dim, prims.cat, prims.gather, prims.reshape, prims.scatter, prims.slice,
    prims.transpose, prims.where,
)  # fmt: skip


def _lacks_float8(goal: Goal, dtype: DType) -> bool:
    return not all(goal.supports(prims.convert_element_type, x) for x in FLOAT8)


def _recoded(x: Tensor, dtype: DType) -> Tensor:
    """A float8 value as its code, or the reverse."""
    if trace := active_trace():
        trace.underivable = "the target has no float8, and no derivative passes through its codes"
    return prims.bitcast(x, dtype)


def _code_of(number: float, dtype: DType) -> int:
    return int(cast_number(number, dtype).view(uint8))


def _decoded(x: Tensor) -> Tensor:
    """`x` in float32, from a table of all 256 codes."""
    table = quiet().run(convert, np.arange(256, dtype=uint8).view(x.dtype), dtype=float32)
    codes = prims.reshape(cast(_recoded(x, uint8), int64), [math.prod(x.shape)])
    return prims.reshape(prims.gather(as_tensor(table), codes, 0), x.shape)


def _exponent_code(x: Tensor) -> Tensor:
    """The code in float8_e8m0fnu. A tie goes up, except from the code 0."""
    size = prims.abs(x)
    nearest = prims.idiv(bits(size) + 2**22, 2**23)
    return where(size <= 2.0**-127, 0, where(size < math.inf, nearest, 0xFF))


def _code(x: Tensor, dtype: DType) -> Tensor:
    """The code of a float32 in a signed float8 dtype, as an int32."""
    info, size = dtypes.finfo(dtype), prims.abs(x)
    # With the narrow format's bias, the leading bits are the code. They round to even.
    step, pattern = 2 ** (23 - info.nmant), bits(size) - (126 + info.minexp) * 2**23
    is_odd = prims.fmod(prims.idiv(pattern, step), 2)
    normal = prims.idiv(pattern + is_odd + (step // 2 - 1), step)
    is_small = size < float(info.smallest_normal)
    subnormal = prims.round(where(is_small, size, 0) / float(info.smallest_subnormal))
    code = where(is_small, cast(subnormal, int32), normal)
    code = where(code > _code_of(float(info.max), dtype), _code_of(math.inf, dtype), code)
    code = where(x == x, code, _code_of(math.nan, dtype))
    # Where there is no -0, its code is the one NaN.
    has_sign = bits(x) < 0 if _code_of(-0.0, dtype) else (x < 0) & (code > 0) & (code < 0x80)
    return where(has_sign, code + 0x80, code)


@alternative(prims.convert_element_type, STORABLE, _lacks_float8)
def convert_by_codes(x: Tensor, *, dtype: DType) -> Tensor | None:
    """From float8 by a table, and to float8 by integer arithmetic on the bits of a float32."""
    if x.dtype in FLOAT8:
        return cast(_decoded(x), dtype)
    if dtype not in FLOAT8:
        return None
    x = cast(x, float32)
    code = _exponent_code(x) if dtype == dtypes.float8_e8m0fnu else _code(x, dtype)
    return _recoded(cast(code, uint8), dtype)


def _move_codes(prim: Prim, *operands: Tensor, **attrs: object) -> Tensor | None:
    if not (found := [x.dtype for x in operands if x.dtype in FLOAT8]):
        return None
    codes = (_recoded(x, uint8) if x.dtype in FLOAT8 else x for x in operands)
    return _recoded(prim(*codes, **attrs), found[0])


def _compare_values(prim: Prim, a: Tensor, b: Tensor) -> Tensor:
    return prim(carried(a), carried(b))


for _rule, _covered, _prims in (
    (_move_codes, STORABLE, _MOVES),
    (_compare_values, FLOAT8, (prims.eq, prims.lt, prims.le)),
):
    for _prim in _prims:
        _body = functools.wraps(_rule)(functools.partial(_rule, _prim))
        alternative(_prim, _covered, _lacks_float8)(_body)
