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

_COMPARISON = """
The result is a bool. It is false if either operand is NaN. 0 equals -0, and False is below True.
"""
_BITWISE = """
Signed integers are in two's complement, and a bool is a single bit.
"""


def _comparison(name: str, doc: str, kernel: Rule, accepted: frozenset[DType]) -> Prim:
    return pointwise(
        name, doc, kernel, accepted, None, None, result=lambda _: dtypes.bool_, notes=_COMPARISON
    )


def _on_bits(name: str, doc: str, kernel: Rule) -> Prim:
    return pointwise(name, doc, kernel, INTEGRAL, None, None, notes=_BITWISE)


eq: Prim = _comparison(
    "eq",
    """`a == b`. Complex numbers are equal if both of their parts are.

    >>> prims.eq(np.array([0.0, np.nan]), np.array([-0.0, np.nan]))
    array([ True, False])
    """,
    np.equal,
    dtypes.STORABLE,
)
lt: Prim = _comparison("lt", "`a < b`.", np.less, dtypes.ANY_REAL)
le = _comparison("le", "`a <= b`.", np.less_equal, dtypes.ANY_REAL)

bitwise_and = _on_bits("bitwise_and", "`a & b`.", np.bitwise_and)
bitwise_or = _on_bits("bitwise_or", "`a | b`.", np.bitwise_or)
bitwise_xor = _on_bits("bitwise_xor", "`a ^ b`.", np.bitwise_xor)
shift_left = pointwise(
    "shift_left",
    """`a << b`, which is `a * 2^b` wrapped to the dtype.

    It is 0 if `b` is negative, or is at least the number of bits in the dtype.

    >>> prims.shift_left(1, np.array([2, 7, 8, -1], np.int8))
    array([   4, -128,    0,    0], dtype=int8)
    """,
    np.left_shift,
    INTEGER,
    None,
    None,
)
shift_right = pointwise(
    "shift_right",
    """`a >> b`, which is `floor(a / 2^b)`: the shift of a signed dtype is arithmetic.

    If `b` is negative, or is at least the number of bits in the dtype, every bit is shifted out.
    That leaves -1 for a negative `a`, and 0 for any other.

    >>> prims.shift_right(-5, np.array([1, 8, -1], np.int8))
    array([-3, -1, -1], dtype=int8)
    """,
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
    """`a` where `condition` is true, and `b` elsewhere.

    `condition` is a bool, and `a` and `b` have one dtype, which is the result's. All three have the
    result's shape, except that any of them may be 0-d and then stands for every element. The
    element that is not chosen has no effect, even if it is NaN.

    >>> prims.where(np.array([True, False]), np.array([1.0, np.nan]), 0)
    array([1., 0.])
    """,
    _where_spec,
    kernels.where,
    jvp=_where_jvp,
    transpose=lambda ct, index, c, a, b: where(c, ct, 0) if index == 1 else where(c, 0, ct),
    pointwise=True,
    masks=1,
    rounding=Rounding.NEVER,
)
