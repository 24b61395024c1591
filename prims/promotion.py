"""PyTorch's type promotion: which dtype an op computes in, and which it returns."""

import enum
import functools
from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Tracer
from prims.dtypes import DType, as_dtype
from prims.errors import DTypeError, type_name
from prims.values import Handle, as_value, number_type


class ELEMENTWISE_TYPE_PROMOTION_KIND(enum.Enum):  # noqa: N801 (PyTorch's name)
    """How an op's dtypes follow from the promoted dtype of its operands.

    'Widened' means float16 and bfloat16 to float32, complex32 to complex64, and a storage dtype to
    its carrier.
    """

    #: Compute in the promoted dtype (nextafter).
    DEFAULT = enum.auto()
    #: Compute widened (add).
    OP_MATH = enum.auto()
    #: Bool and integers become the default float; compute widened (sin).
    INT_TO_FLOAT = enum.auto()
    #: Compute widened; a complex result becomes its real counterpart (abs).
    COMPLEX_TO_FLOAT = enum.auto()
    #: Bool becomes int64; otherwise as DEFAULT (pow).
    BOOL_TO_LONG = enum.auto()
    #: Compute in the promoted dtype and return bool (eq).
    ALWAYS_BOOL = enum.auto()


Kind = ELEMENTWISE_TYPE_PROMOTION_KIND


def dtype_to_type(dtype: DType) -> type:
    """The category of `dtype`, as a Python type: bool, int, float or complex."""
    return dtypes.INFO[as_dtype(dtype)].category


def _rank(kind: type) -> int:
    if kind not in dtypes.TYPES:
        raise ValueError(f"expected bool, int, float or complex, got {kind!r}")
    return dtypes.TYPES.index(kind)


def get_higher_type(a: type, b: type) -> type:
    """The higher of two categories: bool < int < float < complex."""
    return max(a, b, key=_rank)


def is_weakly_lesser_type(a: type, b: type) -> bool:
    """Whether category `a` is `b` or below it, so that `a` can be safely cast to `b`."""
    return _rank(a) <= _rank(b)


def get_computation_dtype(dtype: DType) -> DType:
    """float32 for float16 and bfloat16, complex64 for complex32, and otherwise `dtype`."""
    dtype = as_dtype(dtype)
    return dtypes.computation(dtype)


def corresponding_complex_dtype(dtype: DType) -> DType:
    """The narrowest complex dtype whose parts hold the floating `dtype`."""
    if (dtype := as_dtype(dtype)) not in dtypes.FLOATING:
        raise ValueError(f"{dtype} has no complex counterpart: it is not a floating dtype")
    return dtypes.INFO[dtype].complex


def corresponding_real_dtype(dtype: DType) -> DType:
    """The dtype of the parts of the complex `dtype`."""
    if (dtype := as_dtype(dtype)) not in dtypes.COMPLEX:
        raise ValueError(f"{dtype} has no real counterpart: it is not a complex dtype")
    return dtypes.INFO[dtype].real


def _unpromotable(a: DType, b: DType | str) -> DTypeError:
    return DTypeError(
        f"{a} and {b} do not promote: a float8 dtype promotes with no other, and uint16, uint32 "
        "and uint64 only with floating ones. Convert an operand with .to()."
    )


@functools.cache
def join(a: DType, b: DType) -> DType:
    """The dtype that two tensors with dimensions promote to."""
    refusing = dtypes.FLOAT8 if {a, b} & dtypes.FLOATING else dtypes.STORAGE
    if a != b and {a, b} & refusing:
        raise _unpromotable(a, b)
    if {a, b} == {dtypes.uint8, dtypes.int8}:
        return dtypes.int16
    if {a, b} == {dtypes.float16, dtypes.bfloat16}:
        return dtypes.float32
    if a in dtypes.COMPLEX or b in dtypes.COMPLEX:
        a, b = dtypes.INFO[a].complex, dtypes.INFO[b].complex
    return max(a, b, key=lambda dtype: (_rank(dtypes.INFO[dtype].category), dtype.itemsize))


def get_higher_dtype(a: Any, b: Any) -> DType | None:
    """The dtype that `a` and `b` promote to. Each is a dtype, a tensor, a number or None."""

    def dtype_of(x: Any) -> DType:
        if kind := number_type(x):
            return dtypes.default_of(kind)
        return as_value(x).dtype if isinstance(x, Handle | np.ndarray | np.generic) else as_dtype(x)

    found = [dtype_of(x) for x in (a, b) if x is not None]
    return functools.reduce(join, found) if found else None


def _require_promotable(dimensioned: list[DType], zero_dim: list[DType], highest: type) -> None:
    """A storage dtype must promote with the rest of its tier, and with a tier that it outranks."""
    first, *rest = (functools.reduce(join, tier) for tier in (dimensioned, zero_dim) if tier)
    if first in dtypes.FLOAT8 and highest is complex:
        raise _unpromotable(first, "a complex number")
    for second in dtypes.STORAGE.intersection(rest):
        if not is_weakly_lesser_type(dtype_to_type(second), dtype_to_type(first)):
            join(first, second)


def promoted_dtype(*args: Any) -> DType:
    """The dtype that tensors and numbers promote to, before an op's kind is applied."""
    kinds: list[type] = []
    dimensioned: list[DType] = []
    zero_dim: list[DType] = []
    for arg in args:
        if kind := number_type(arg):
            kinds.append(kind)
        elif isinstance(arg, Handle | Tracer | np.ndarray | np.generic):
            value = as_value(arg)
            kinds.append(dtypes.INFO[value.dtype].category)
            (dimensioned if value.shape else zero_dim).append(value.dtype)
        elif arg is not None:
            raise ValueError(f"cannot promote a {type_name(arg)}: it is no tensor or number")
    if not kinds:
        raise ValueError("there is nothing to promote: pass at least one tensor or number")
    highest = max(kinds, key=dtypes.TYPES.index)
    if not dtypes.STORAGE.isdisjoint(dimensioned + zero_dim):
        _require_promotable(dimensioned, zero_dim, highest)
    for tier in (dimensioned, zero_dim):
        if highest is complex:
            tier[:] = [dtypes.INFO[dtype].complex for dtype in tier]
        if deciding := [dtype for dtype in tier if dtypes.INFO[dtype].category is highest]:
            return functools.reduce(join, deciding)
    return dtypes.default_of(highest)


def apply_kind(dtype: DType, kind: Kind) -> tuple[DType, DType]:
    """The computation dtype and the result dtype, for operands that promote to `dtype`."""
    if kind is Kind.INT_TO_FLOAT and dtype in dtypes.ANY_INTEGRAL:
        dtype = dtypes.get_default_dtype()
    widened = dtypes.computation(dtypes.INFO[dtype].carrier)
    match kind:
        case Kind.DEFAULT:
            return dtype, dtype
        case Kind.OP_MATH | Kind.INT_TO_FLOAT:
            return widened, dtype
        case Kind.COMPLEX_TO_FLOAT:
            return widened, dtypes.INFO[dtype].real
        case Kind.BOOL_TO_LONG:
            return (dtypes.int64, dtypes.int64) if dtype == dtypes.bool_ else (dtype, dtype)
        case Kind.ALWAYS_BOOL:
            return dtype, dtypes.bool_
    raise ValueError(f"unknown type promotion kind {kind!r}: use ELEMENTWISE_TYPE_PROMOTION_KIND")


def elementwise_dtypes(*args: Any, type_promotion: Kind) -> tuple[DType, DType]:
    """The computation dtype and the result dtype of a pointwise op on `args`.

    The result has the highest category among the Tensors, arrays and numbers given; None is
    skipped. Within it, tensors with dimensions decide, else 0-d tensors, else its default dtype.
    """
    return apply_kind(promoted_dtype(*args), type_promotion)
