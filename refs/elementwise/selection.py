"""Choosing between values: by a mask, by size, or by what kind of number they are."""

from typing import overload

import prims
from prims.dtypes import FLOAT8, HALF, STORABLE, limits, uint8
from refs.core import (
    COMPLEX,
    DEFAULT,
    FLOATING,
    NEVER,
    REAL,
    DType,
    Number,
    Operand,
    Tensor,
    as_tensor,
    inplace_fill,
    pointwise,
    standing_for,
)
from refs.core.orders import row_major
from refs.core.variants import Target
from refs.elementwise.comparison import isnan, isneginf, isposinf

__all__ = [
    "clamp", "clamp_max", "clamp_min", "clip", "fmax", "fmin", "heaviside", "masked_fill",
    "maximum", "minimum", "nan_to_num", "where",
]  # fmt: skip


#: In half precision and in float8, `where` lets a number overflow.
_NOT_HALF = STORABLE - HALF - FLOAT8


@pointwise(
    DEFAULT,
    dtypes=STORABLE,
    name="where",
    masks=["condition"],
    checked=_NOT_HALF,
    out="exact",
    rounding=NEVER,
)
def _choose(condition: Tensor, input: Tensor, other: Tensor) -> Tensor:
    """`input` where `condition` holds, else `other`."""
    return prims.where(condition, input, other)


@overload
def where(condition: Operand) -> tuple[Tensor, ...]: ...
@overload
def where(
    condition: Operand, input: Operand, other: Operand, *, out: Target | None = None
) -> Tensor: ...
@standing_for(_choose)
def where(
    condition: Operand, input: object = None, other: object = None, *, out: object = None
) -> object:
    """`input` where `condition` holds, else `other`; with neither, the indices where it holds."""
    if input is None and other is None and out is None:
        return as_tensor(condition).nonzero(as_tuple=True)
    if getattr(condition, "dtype", None) is uint8:
        condition = as_tensor(condition) != 0
    return _choose(condition, input, other, out=out)


def _refuse_complex_tensor(input: Operand, value: Operand) -> None:
    if (dtype := getattr(value, "dtype", None)) in COMPLEX and as_tensor(input).dtype in REAL:
        raise RuntimeError(
            f"masked_fill: a {dtype} value cannot be converted to a real dtype without "
            "overflow. Pass its real part."
        )


@pointwise(
    DEFAULT,
    dtypes=STORABLE,
    masks=["mask"],
    fills=["value"],
    checked=STORABLE,
    out=False,
    check=_refuse_complex_tensor,
    rounding=NEVER,
    method=True,
    inplace=inplace_fill,
    order=row_major,
)
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | Number) -> Tensor:
    """`value`, cast to the dtype of `input`, where `mask` holds, else `input`."""
    return where(mask, value, input)


@pointwise(DEFAULT, dtypes=REAL, rounding=NEVER, method=True)
def maximum(input: Tensor, other: Tensor) -> Tensor:
    """The greater of the two; NaN if either is."""
    return prims.maximum(input, other)


@pointwise(DEFAULT, dtypes=REAL, rounding=NEVER, method=True)
def minimum(input: Tensor, other: Tensor) -> Tensor:
    """The lesser of the two; NaN if either is."""
    return prims.minimum(input, other)


@pointwise(DEFAULT, dtypes=REAL, rounding=NEVER, method=True)
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """The greater of the two; NaN only if both are."""
    return where((input >= other) | isnan(other), input, other)


@pointwise(DEFAULT, dtypes=REAL, rounding=NEVER, method=True)
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """The lesser of the two; NaN only if both are."""
    return where((input <= other) | isnan(other), input, other)


@pointwise(
    DEFAULT, dtypes=REAL, checked=REAL, out="exact", rounding=NEVER, method=True, inplace="function"
)
def clamp_min(input: Tensor, min: Tensor) -> Tensor:
    """`maximum(input, min)`, but on a tie the whole gradient goes to `input`."""
    return where(input >= min, input, maximum(input, min))


@pointwise(
    DEFAULT, dtypes=REAL, checked=REAL, out="exact", rounding=NEVER, method=True, inplace="function"
)
def clamp_max(input: Tensor, max: Tensor) -> Tensor:
    """`minimum(input, max)`, but on a tie the whole gradient goes to `input`."""
    return where(input <= max, input, minimum(input, max))


def _require_a_bound(min: DType | None, max: DType | None) -> None:
    if min is None and max is None:
        raise RuntimeError("clamp: at least one of 'min' and 'max' must not be None.")


@pointwise(
    DEFAULT,
    dtypes=REAL,
    checked=REAL,
    check_dtypes=_require_a_bound,
    out="exact",
    rounding=NEVER,
    method=True,
    inplace="function",
)
def clamp(input: Tensor, min: Tensor | None = None, max: Tensor | None = None) -> Tensor:
    """`minimum(maximum(input, min), max)`. Either bound may be None."""
    raised = input if min is None else clamp_min(input, min)
    return raised if max is None else clamp_max(raised, max)


clip = clamp


def _require_one_dtype(input: DType, values: DType) -> None:
    if input != values:
        raise RuntimeError(f"heaviside: got both {input} and {values}. Convert one to the other.")


@pointwise(
    DEFAULT,
    dtypes=REAL,
    check_dtypes=_require_one_dtype,
    out="exact",
    rounding=NEVER,
    method=True,
    inplace=True,
)
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """1 where `input` is positive, `values` where it is zero, else 0."""
    return where(input == 0, values, input > 0)


@pointwise(
    DEFAULT,
    dtypes=STORABLE - FLOAT8,
    fills=["nan", "posinf", "neginf"],
    out="exact",
    rounding=NEVER,
    method=True,
    inplace="function",
)
def nan_to_num(
    input: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """`input` with NaN and the infinities replaced; by default with 0 and the finite extremes."""
    if input.dtype in COMPLEX:
        given = [None if x is None else prims.real(x) for x in (nan, posinf, neginf)]
        return prims.complex(
            *(nan_to_num(part(input), *given) for part in (prims.real, prims.imag))
        )
    if input.dtype not in FLOATING:
        return input
    lowest, highest = limits(input.dtype)
    result = where(isposinf(input), highest if posinf is None else posinf, input)
    result = where(isneginf(input), lowest if neginf is None else neginf, result)
    return where(isnan(input), nan, result)
