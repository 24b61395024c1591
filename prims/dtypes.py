"""The thirteen dtypes, their categories, and the default floating dtype."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]

bool_: DType = np.dtype(np.bool_)
uint8: DType = np.dtype(np.uint8)
int8: DType = np.dtype(np.int8)
int16: DType = np.dtype(np.int16)
int32: DType = np.dtype(np.int32)
int64: DType = np.dtype(np.int64)
float16: DType = np.dtype(np.float16)
bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
complex32: DType = np.dtype(ml_dtypes.complex32)
complex64: DType = np.dtype(np.complex64)
complex128: DType = np.dtype(np.complex128)

BOOL = frozenset({bool_})
INTEGER = frozenset({uint8, int8, int16, int32, int64})
FLOATING = frozenset({float16, bfloat16, float32, float64})
COMPLEX = frozenset({complex32, complex64, complex128})
INTEGRAL = BOOL | INTEGER
INEXACT = FLOATING | COMPLEX
REAL = INTEGRAL | FLOATING
NUMERIC = INTEGER | INEXACT
ALL = BOOL | NUMERIC

#: The categories, lowest first, each named by its Python type.
TYPES: tuple[type, ...] = (bool, int, float, complex)
TYPE_OF = {
    dtype: kind
    for kind, dtypes in zip(TYPES, (BOOL, INTEGER, FLOATING, COMPLEX), strict=True)
    for dtype in dtypes
}
WIDENED = {float16: float32, bfloat16: float32, complex32: complex64}
COMPLEX_OF = {float16: complex32, bfloat16: complex64, float32: complex64, float64: complex128}
REAL_OF = {complex32: float16, complex64: float32, complex128: float64}
#: The signed integer dtype of each width in bytes, for working on bits.
BITS = {1: int8, 2: int16, 4: int32, 8: int64}

#: One cell, shared by all threads as in PyTorch, that generated code can read without a call.
DEFAULT = [float32]


def as_dtype(dtype: Any) -> DType:
    """One of the thirteen dtypes, from a NumPy spelling of it or from a Python type."""
    if dtype is None:
        raise TypeError("expected a dtype, got None")
    found: DType = np.dtype(dtype)
    if not found.isnative:
        found = found.newbyteorder("=")
    if found not in ALL:
        name = "longdouble" if found.char in "gG" else np.dtype(found.type).name.rstrip("_")
        name = "string" if found.kind in "SUT" else name
        raise TypeError(
            f"the {name} dtype ({found}) is not supported. Convert to one of: {listed(ALL)}."
        )
    return found


def listed(dtypes: frozenset[DType]) -> str:
    """The names of `dtypes`, lowest first, for a message."""
    ordered = sorted(dtypes, key=lambda d: (TYPES.index(TYPE_OF[d]), d.itemsize, d.name))
    return ", ".join(dtype.name for dtype in ordered)


def finfo(dtype: DType) -> Any:
    """NumPy's `finfo` for any floating or complex dtype; its fields are NumPy scalars."""
    return ml_dtypes.finfo(REAL_OF.get(dtype, dtype))


def limits(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest finite value of `dtype`, or of its parts if it is complex."""
    if dtype in INEXACT:
        highest = float(finfo(dtype).max)
        return -highest, highest
    return (0, 1) if dtype == bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def get_default_dtype() -> DType:
    """The dtype that Python floats take: float32 unless it was changed."""
    return DEFAULT[0]


def set_default_dtype(d: DType) -> None:
    """Make the floating dtype `d` the one that Python floats take, in every thread."""
    dtype = as_dtype(d)
    if dtype not in FLOATING:
        raise TypeError(f"set_default_dtype: {dtype} is not a floating dtype.")
    DEFAULT[0] = dtype


def default_of(kind: type) -> DType:
    """The dtype that a Python number of type `kind` takes on its own."""
    if kind is float or kind is complex:
        return DEFAULT[0] if kind is float else COMPLEX_OF[DEFAULT[0]]
    return bool_ if kind is bool else int64
