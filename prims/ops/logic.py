"""Pointwise prims that compare, select, and work on the bits of integers."""

from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Rule, Spec, Value
from prims.dtypes import INTEGER, INTEGRAL, DType
from prims.kernels import pointwise as kernels
from prims.ops.rules import Tangents, common_dtype, common_shape, pointwise
from prims.prim import Prim, require_dtype
from prims.traits import Rounding


def _comparison(name: str, doc: str, kernel: Rule, accepted: frozenset[DType]) -> Prim:
    return pointwise(name, doc, kernel, accepted, None, None, result=lambda _: dtypes.bool_)


eq: Prim = _comparison("eq", "`a == b`.", np.equal, dtypes.STORABLE)
lt: Prim = _comparison("lt", "`a < b`.", np.less, dtypes.ANY_REAL)
le = _comparison("le", "`a <= b`.", np.less_equal, dtypes.ANY_REAL)

bitwise_and = pointwise("bitwise_and", "`a & b`.", np.bitwise_and, INTEGRAL, None, None)
bitwise_or = pointwise("bitwise_or", "`a | b`.", np.bitwise_or, INTEGRAL, None, None)
bitwise_xor = pointwise("bitwise_xor", "`a ^ b`.", np.bitwise_xor, INTEGRAL, None, None)
shift_left = pointwise(
    "shift_left",
    "`a << b`; 0 if `b` is negative or the width or more.",
    np.left_shift,
    INTEGER,
    None,
    None,
)
shift_right = pointwise(
    "shift_right",
    "`a >> b`, keeping the sign; only the sign if `b` is negative or the width or more.",
    np.right_shift,
    INTEGER,
    None,
    None,
)


def _where_spec(condition: Value, a: Value, b: Value) -> Spec:
    require_dtype(condition.dtype, dtypes.BOOL)
    return Spec(common_shape([condition, a, b]), common_dtype([a, b]))


def _where_jvp(tangents: Tangents, y: Value, condition: Value, a: Value, b: Value) -> Any:
    return where(condition, *(0 if t is None else t for t in tangents[1:]))


where: Prim = Prim(
    "where",
    "`a` where `condition` holds, else `b`.",
    _where_spec,
    kernels.where,
    jvp=_where_jvp,
    transpose=lambda ct, index, c, a, b: where(c, ct, 0) if index == 1 else where(c, 0, ct),
    pointwise=True,
    masks=1,
    rounding=Rounding.NEVER,
)
