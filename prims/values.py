"""How users' Tensors, arrays and numbers become the values that ops work on."""

from __future__ import annotations

import cmath
import contextvars
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from prims import dtypes
from prims.core import STATE, Array, Attrs, Number, Op, Spec, Tracer, Value, bind
from prims.dtypes import DType
from prims.errors import NumberOverflowError, TracingError, UnsafeCastError, type_name
from prims.float8 import to_float8
from prims.signatures import NormalForm
from prims.symbolic import Symbolic, expect

_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")
# NumPy copies a broadcast operand into a buffer if its rows are much shorter than that.
_QUIET.run(np.setbufsize, 1024)

#: `quiet().run(f, *args)` calls `f` with NumPy's warnings off, at a tenth of `np.errstate`'s cost.
quiet = _QUIET.copy


class Handle:
    """All that this package knows of `refs.Tensor`: a mutable box around a value."""

    def _current(self) -> Value:
        raise NotImplementedError

    def _apply(self, prim: Any, operands: Sequence[Any], attrs: Attrs) -> Any:
        raise NotImplementedError

    def _write(self, new: Value, name: str, fill: bool = False) -> None:
        raise NotImplementedError


def layers(value: Value) -> list[Value]:
    """`value`, what it wraps, and so on down to an array or a traced variable."""
    found = [value]
    while (inner := getattr(found[-1], "primal", None)) is not None:
        found.append(inner)
    return found


def array_under(value: Value) -> Array | None:
    """The array that holds the data of `value`; None under a trace."""
    bottom: object = value
    while isinstance(bottom, Tracer):
        bottom = getattr(bottom, "primal", None)
    return bottom if isinstance(bottom, np.ndarray) else None


def number_type(x: Any) -> type | None:
    """Which of bool, int, float and complex the Python number `x` is; None if it is no number."""
    if type(x) in dtypes.TYPES:
        return type(x)
    if isinstance(x, Symbolic):
        return x.kind
    if isinstance(x, np.generic):
        return None
    return next((kind for kind in dtypes.TYPES if isinstance(x, kind)), None)


def as_value(x: Any) -> Value:
    """The value of a Tensor, an array or a NumPy scalar. It shares memory if it can."""
    if isinstance(x, Handle):
        return x._current()  # noqa: SLF001 (Handle's protocol)
    if isinstance(x, Tracer) or (type(x) is np.ndarray and x.dtype in dtypes.STORABLE):
        return x
    if not isinstance(x, np.ndarray | np.generic):
        converter = "from_dlpack" if hasattr(x, "__dlpack__") else "tensor"
        raise TypeError(
            f"expected a Tensor, a NumPy array or a number, got {type_name(x)}. "
            f"Convert it with refs.{converter}()."
        )
    if type(x).__module__.startswith("numpy.ma"):
        raise TypeError("masked arrays are not supported: the mask would be lost. Use .filled().")
    array: Array = np.asarray(x, dtypes.as_dtype(x.dtype))
    if not x.dtype.isnative:
        array.flags.writeable = False  # This is a copy: a write to it would be lost.
    return array


def cast_number(number: Number, dtype: DType) -> Array:
    """`number` as a 0-d array. Integers wrap, and floats overflow to infinity."""
    if isinstance(number, int) and not -(2**63) <= number < 2**64:
        raise NumberOverflowError(f"{number} does not fit in 64 bits. Pass a float.")
    if isinstance(number, complex) and dtype not in dtypes.COMPLEX and dtype != dtypes.bool_:
        number = number.real
    if dtype in dtypes.FLOAT8:
        return quiet().run(to_float8, np.array(number), dtype)
    result: Array = quiet().run(np.array(number).astype, dtype)
    return result


def cast_number_checked(number: Any, dtype: DType) -> Array:
    """`number` as a 0-d array, or an error if `dtype` cannot hold it."""
    low, high = dtypes.limits(dtype)
    if dtype.kind == "u" and isinstance(number, int):
        low = -high  # PyTorch lets a negative int wrap.
    parts = (number.real, number.imag)
    if dtype in dtypes.INEXACT:
        fits = all(low <= part <= high or not cmath.isfinite(part) for part in parts)
    elif dtype in dtypes.FLOAT8:
        # Zero stands for the code 0, which in e8m0 is the least value.
        is_held = not number or abs(number) == dtypes.INFO[dtype].overflow or cmath.isnan(number)
        fits = is_held or low <= number.real <= high
    else:
        fits = low <= number.real <= high
    if dtype != dtypes.bool_ and (not fits or (number.imag and dtype not in dtypes.COMPLEX)):
        raise NumberOverflowError(f"{number} cannot be converted to {dtype} without overflow.")
    return cast_number(number, dtype)


def number_caster(kind: type, dtype: DType, checked: bool) -> Callable[[Any], Array]:
    """`cast_number` or its checked form, quick for the numbers of type `kind` that fit `dtype`."""
    careful = cast_number_checked if checked else cast_number
    low, high = dtypes.limits(dtype)
    if kind is complex or dtype in dtypes.STORAGE:
        return lambda number: careful(number, dtype)
    if kind is int:
        low, high = max(low, -(2**53)), min(high, 2**53)
    array = np.array
    return lambda number: array(number, dtype) if low <= number <= high else careful(number, dtype)


class _Scalar(Op):
    """The 0-d array of `dtype` that holds `number`.

    It has no operand. In a graph `number` is an expression in symbols that are known only when the
    graph runs: sizes, and the results of `item`. It evaluates to a Python bool, int, float or
    complex. That converts as `convert_element_type` does from bool, int64, float64 or complex128.
    An int from `2^63` up counts as a uint64, and one that needs more than 64 bits is an error.

    >>> prims.scalar(300, np.int8)
    array(44, dtype=int8)
    """

    name, pointwise, dtypes = "prims.scalar", True, dtypes.STORABLE

    def __init__(self) -> None:
        self.function, self.signature = self, inspect.signature(self.__call__)

    def __call__(self, number: Number, dtype: DType) -> Value:
        return scalar(number, dtypes.as_dtype(dtype))

    def normal_form(self, arguments: Attrs) -> NormalForm:
        return (), dict(arguments)

    def infer(self, operands: Sequence[Value], attrs: Attrs) -> Spec:
        return Spec((), attrs["dtype"])

    def kernel_for(self, operands: Sequence[Value]) -> Callable[..., Array]:
        return cast_number


#: It is no prim, since a back end works it out from the sizes as it does a shape.
SCALAR = _Scalar()


def _expect_fit(number: Symbolic, dtype: DType) -> None:
    """Guard against the numbers that `cast_number_checked` refuses."""
    low, high = dtypes.limits(dtype)
    is_float = number.kind is float
    # No size is past the range of a wide dtype, though a float from a tensor may be.
    if high < 2**62 or (is_float and number.depends_on_data and dtype != dtypes.float64):
        low = -high if dtype.kind == "u" and not is_float else low
        fits = (low <= number) & (number <= high)
        expect(fits | (number * 0 != 0) if is_float and dtype in dtypes.ANY_FLOATING else fits)


def scalar(number: Any, dtype: DType, checked: bool = False) -> Value:
    """The 0-d value of a number, which may be symbolic."""
    if not isinstance(number, Symbolic):
        return cast_number_checked(number, dtype) if checked else cast_number(number, dtype)
    if STATE.get().trace is None:
        raise TracingError(f"the symbolic number {number} was used after its trace ended.")
    if checked and number.kind in (int, float) and dtype in dtypes.ANY_REAL - dtypes.BOOL:
        _expect_fit(number, dtype)
    value: Value = bind(SCALAR, (), {"number": number, "dtype": dtype})
    return value


def require_category(op: str, name: str, number: Any, kind: type, dtype: DType) -> None:
    """Refuse a number whose type `kind` is of a higher category than `dtype`."""
    wanted = dtypes.INFO[dtype].category
    if dtypes.TYPES.index(kind) > dtypes.TYPES.index(wanted):
        raise UnsafeCastError(
            f"{op}: {name}={number} is of type {kind.__name__}, which cannot be safely cast to "
            f"the operands' {dtype}. Pass {'an' if wanted is int else 'a'} {wanted.__name__}, "
            "or convert the operands."
        )
