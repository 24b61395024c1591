"""The dtypes, their categories, and the default floating dtype.

Thirteen have arithmetic. The float8 dtypes and the unsigned integers wider than a byte are storage
dtypes: they are only stored, moved, compared and converted.
"""

import functools
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeAlias, TypeVar

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]
T = TypeVar("T")

#: The categories, lowest first, each named by its Python type.
TYPES: tuple[type, ...] = (bool, int, float, complex)


class Info(NamedTuple):
    """All that is particular to one dtype."""

    #: How a graph spells it.
    short_name: str
    category: type
    #: What its arithmetic is done in: single precision, if it has less.
    computation: DType
    #: What a kernel carries a long sum or product of it in.
    accumulation: DType
    #: The dtype of its parts, if it is complex; else itself.
    real: DType
    #: The narrowest complex dtype that holds it, if it is floating; else itself.
    complex: DType
    #: The signed integer dtype of its width, for working on bits; itself if none is as wide.
    bits: DType
    #: For a storage dtype, the one with arithmetic that it is carried in; else itself.
    carrier: DType
    #: What a float too large for it is converted to, if it is floating: inf, NaN or its highest.
    overflow: float


INFO: dict[DType, Info] = {}


def _declare(
    scalar: type,
    short_name: str,
    category: type,
    *,
    computation: type | None = None,
    accumulation: type | None = None,
    real: type | None = None,
    complex: type | None = None,
    carrier: type | None = None,
    overflow: float = math.inf,
) -> DType:
    dtype: DType = np.dtype(scalar)
    bits = f"i{dtype.itemsize}" if dtype.itemsize <= 8 else None
    related = (computation, accumulation, real, complex, bits, carrier)
    INFO[dtype] = Info._make(
        (short_name, category, *(np.dtype(x or scalar) for x in related), overflow)
    )
    return dtype


bool_ = _declare(np.bool_, "bool", bool)
uint8 = _declare(np.uint8, "u8", int)
int8 = _declare(np.int8, "i8", int)
int16 = _declare(np.int16, "i16", int)
int32 = _declare(np.int32, "i32", int)
int64 = _declare(np.int64, "i64", int)
float16 = _declare(np.float16, "f16", float, computation=np.float32, complex=ml_dtypes.complex32)
bfloat16 = _declare(ml_dtypes.bfloat16, "bf16", float, computation=np.float32, complex=np.complex64)
float32 = _declare(np.float32, "f32", float, accumulation=np.float64, complex=np.complex64)
float64 = _declare(np.float64, "f64", float, complex=np.complex128)
complex32 = _declare(ml_dtypes.complex32, "c32", complex, computation=np.complex64, real=np.float16)
complex64 = _declare(np.complex64, "c64", complex, accumulation=np.complex128, real=np.float32)
complex128 = _declare(np.complex128, "c128", complex, real=np.float64)

uint16 = _declare(np.uint16, "u16", int, carrier=np.int32)
uint32 = _declare(np.uint32, "u32", int, carrier=np.int64)
#: Carried in int64, it multiplies and compares for equality correctly, but does not sort.
uint64 = _declare(np.uint64, "u64", int, carrier=np.int64)
_float8 = functools.partial(_declare, category=float, carrier=np.float32)
float8_e4m3fn = _float8(ml_dtypes.float8_e4m3fn, "f8_e4m3", overflow=448.0)
float8_e5m2 = _float8(ml_dtypes.float8_e5m2, "f8_e5m2")
float8_e4m3fnuz = _float8(ml_dtypes.float8_e4m3fnuz, "f8_e4m3fnuz", overflow=math.nan)
float8_e5m2fnuz = _float8(ml_dtypes.float8_e5m2fnuz, "f8_e5m2fnuz", overflow=math.nan)
float8_e8m0fnu = _float8(ml_dtypes.float8_e8m0fnu, "f8_e8m0", overflow=math.nan)

#: Every dtype that a tensor can have.
STORABLE = frozenset(INFO)
#: The storage dtypes. Below, a set named ANY_X is the set X with its storage dtypes added.
STORAGE = frozenset(dtype for dtype in INFO if INFO[dtype].carrier != dtype)
BOOL, ANY_INTEGER, ANY_FLOATING, COMPLEX = (
    frozenset(dtype for dtype in INFO if INFO[dtype].category is kind) for kind in TYPES
)
ANY_INTEGRAL, ANY_INEXACT = BOOL | ANY_INTEGER, ANY_FLOATING | COMPLEX
ANY_REAL = ANY_INTEGRAL | ANY_FLOATING
WIDE_UNSIGNED, FLOAT8 = ANY_INTEGER & STORAGE, ANY_FLOATING & STORAGE
INTEGER, FLOATING = ANY_INTEGER - STORAGE, ANY_FLOATING - STORAGE
INTEGRAL = BOOL | INTEGER
INEXACT = FLOATING | COMPLEX
REAL = INTEGRAL | FLOATING
NUMERIC = INTEGER | INEXACT
#: The thirteen that have arithmetic.
ALL = BOOL | NUMERIC
#: The dtypes of half precision, which compute in single.
HALF = frozenset(dtype for dtype in ALL if INFO[dtype].computation != dtype)

#: The default floating dtype, shared by all threads as in PyTorch. It is in a list so that
#: generated code can read it without a call.
DEFAULT = [float32]
#: Overrides DEFAULT in one thread while a node runs, with the default that it was traced under.
PINNED: ContextVar[DType | None] = ContextVar("default dtype", default=None)


def as_dtype(dtype: Any) -> DType:
    """One of our dtypes, from a NumPy spelling of it or from a Python type."""
    if dtype is None:
        raise TypeError("expected a dtype, got None")
    found: DType = np.dtype(dtype)
    if not found.isnative:
        found = found.newbyteorder("=")
    if found not in STORABLE:
        name = "longdouble" if found.char in "gG" else np.dtype(found.type).name.rstrip("_")
        name = "string" if found.kind in "SUT" else name
        raise TypeError(
            f"the {name} dtype ({found}) is not supported. Convert to one of: {listed(STORABLE)}."
        )
    return found


def computation(dtype: DType) -> DType:
    """The dtype in which arithmetic on `dtype` is done."""
    return INFO[dtype].computation


def listed(dtypes: frozenset[DType]) -> str:
    """The names of `dtypes`, lowest first, for a message."""
    ordered = sorted(dtypes, key=lambda d: (TYPES.index(INFO[d].category), d.itemsize, d.name))
    return ", ".join(dtype.name for dtype in ordered)


def finfo(dtype: DType) -> Any:
    """NumPy's `finfo` for any floating or complex dtype; its fields are NumPy scalars."""
    return ml_dtypes.finfo(INFO[dtype].real)


@functools.cache
def limits(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest finite value of `dtype`, or of its parts if it is complex."""
    if dtype in ANY_INEXACT:
        return float(finfo(dtype).min), float(finfo(dtype).max)
    return (0, 1) if dtype == bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def get_default_dtype() -> DType:
    """The dtype that Python floats take: float32 unless it was changed."""
    return PINNED.get() or DEFAULT[0]


def set_default_dtype(d: DType) -> None:
    """Make the floating dtype `d` the one that Python floats take, in every thread."""
    dtype = as_dtype(d)
    if dtype not in FLOATING:
        raise TypeError(f"set_default_dtype: {dtype} is not a floating dtype with arithmetic.")
    DEFAULT[0] = dtype


def with_default(dtype: DType, function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """Call `function` with `dtype` as the default, whatever the process's is."""
    before = PINNED.get()
    try:
        PINNED.set(dtype)
        return function(*args, **kwargs)
    finally:
        PINNED.set(before)


def default_of(kind: type) -> DType:
    """The dtype that a Python number of type `kind` takes on its own."""
    if kind is float or kind is complex:
        return get_default_dtype() if kind is float else INFO[get_default_dtype()].complex
    return bool_ if kind is bool else int64
