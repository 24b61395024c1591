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

_EXTREMUM = """
Of `0.0` and `-0.0` it may be either. Where the two are equal, each gets half the gradient.
"""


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
    """`input` where the bool `condition` holds, and otherwise `other`.

    All three broadcast. `input` and `other` may be numbers, and only they take part in promotion. A
    NaN or an infinity that is not chosen has no effect on the result.

    `where(condition)` alone is `nonzero(condition, as_tuple=True)`.

    >>> where(tensor([True, False]), tensor([1.0, nan]), 0)
    tensor([1., 0.])
    """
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
    """`value` where the bool `mask` holds, and otherwise `input`.

    The two tensors broadcast, and the result has the dtype of `input`. `value` is a 0-d tensor,
    which is cast to that dtype, or a number, which must fit it as in `full`.

    >>> masked_fill(tensor([1.0, 2.0]), tensor([False, True]), -inf)
    tensor([1., -inf])
    """
    return where(mask, value, input)


@pointwise(DEFAULT, dtypes=REAL, rounding=NEVER, method=True, notes=_EXTREMUM)
def maximum(input: Tensor, other: Tensor) -> Tensor:
    """The greater of the two, or NaN if either is NaN.

    >>> maximum(tensor([1.0, 3.0, nan]), tensor(2.0))
    tensor([2., 3., nan])
    """
    return prims.maximum(input, other)


@pointwise(DEFAULT, dtypes=REAL, rounding=NEVER, method=True, notes=_EXTREMUM)
def minimum(input: Tensor, other: Tensor) -> Tensor:
    """The lesser of the two, or NaN if either is NaN.

    >>> minimum(tensor([1.0, 3.0, nan]), tensor(2.0))
    tensor([1., 2., nan])
    """
    return prims.minimum(input, other)


@pointwise(DEFAULT, dtypes=REAL, rounding=NEVER, method=True)
def fmax(input: Tensor, other: Tensor) -> Tensor:
    """The greater of the two, ignoring a NaN: the result is NaN only if both are.

    Of `0.0` and `-0.0` it may be either. Where the two are equal, `input` gets the whole gradient.

    >>> fmax(tensor([1.0, 3.0, nan]), tensor(2.0))
    tensor([2., 3., 2.])
    """
    return where((input >= other) | isnan(other), input, other)


@pointwise(DEFAULT, dtypes=REAL, rounding=NEVER, method=True)
def fmin(input: Tensor, other: Tensor) -> Tensor:
    """The lesser of the two, ignoring a NaN: the result is NaN only if both are.

    Of `0.0` and `-0.0` it may be either. Where the two are equal, `input` gets the whole gradient.

    >>> fmin(tensor([1.0, 3.0, nan]), tensor(2.0))
    tensor([1., 2., 2.])
    """
    return where((input <= other) | isnan(other), input, other)


@pointwise(
    DEFAULT, dtypes=REAL, checked=REAL, out="exact", rounding=NEVER, method=True, inplace="function"
)
def clamp_min(input: Tensor, min: Tensor) -> Tensor:
    """`maximum(input, min)`, but on a tie the whole gradient goes to `input`.

    >>> clamp_min(tensor([1.0, 3.0, nan]), 2)
    tensor([2., 3., nan])
    """
    return where(input >= min, input, maximum(input, min))


@pointwise(
    DEFAULT, dtypes=REAL, checked=REAL, out="exact", rounding=NEVER, method=True, inplace="function"
)
def clamp_max(input: Tensor, max: Tensor) -> Tensor:
    """`minimum(input, max)`, but on a tie the whole gradient goes to `input`.

    >>> clamp_max(tensor([1.0, 3.0, nan]), 2)
    tensor([1., 2., nan])
    """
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
    """`minimum(maximum(input, min), max)`, where one of the bounds may be None.

    So the result is `max` wherever `min > max`, and NaN wherever the input or a bound is NaN. The
    bounds are numbers or tensors, which broadcast and promote with the input. At a bound, the whole
    gradient goes to `input`.

    >>> clamp(tensor([-5.0, 0.5, 5.0, nan]), 0, 1)
    tensor([0.0000, 0.5000, 1.0000,    nan])
    """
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
    """1 where `input` is positive, `values` where it is zero, and otherwise 0, even at NaN.

    The two tensors broadcast, and must have the same dtype.

    >>> heaviside(tensor([-2.0, 0.0, 2.0, nan]), tensor(0.5))
    tensor([0.0000, 0.5000, 1.0000, 0.0000])
    """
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
    """`input` with `nan` in place of NaN, `posinf` in place of `inf` and `neginf` of `-inf`.

    By default those are 0 and the greatest and the least finite numbers of the dtype. Each element
    is replaced at most once. The parts of a complex number are treated separately, and bools and
    integers are unchanged.

    >>> nan_to_num(tensor([nan, inf, -inf, 2.0]), posinf=9, neginf=-9)
    tensor([ 0.,  9., -9.,  2.])
    """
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
