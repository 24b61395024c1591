"""Whether tensors are equal, exactly or within a tolerance."""

import prims
from prims.dtypes import ANY_INTEGRAL, get_default_dtype, int64
from refs.core import (
    DType,
    Result,
    Tensor,
    as_tensor,
    cast,
    method,
    ref,
    require_same_dtype,
    widened,
)
from refs.elementwise.comparison import isfinite, isnan
from refs.elementwise.selection import where

__all__ = ["allclose", "equal", "is_nonzero", "isclose"]


def _integer_distance(a: Tensor, b: Tensor, dtype: DType) -> Tensor:
    """`|a - b|`, rounded to the floating `dtype` only once it is known, unless it overflows."""
    exact = cast(where(a < b, b, a), int64) - cast(where(a < b, a, b), int64)
    return where(exact < 0, abs(cast(a, dtype) - cast(b, dtype)), cast(exact, dtype))


@ref(result=Result.STRIDED, elementwise=True, method=True)
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Tensor:
    """Whether `|input - other| <= atol + rtol * |other|`, which is not symmetric in the two.

    An infinity is close only to itself. NaN is close to nothing, or with `equal_nan` to any NaN.
    The tensors broadcast and must have the same dtype, and neither tolerance may be negative.

    >>> isclose(tensor([1.0, 1.0, inf, nan]), tensor([1.05, 1.5, inf, nan]), rtol=0.1)
    tensor([ True, False,  True, False])
    """
    require_same_dtype("isclose", input, other)
    if not (rtol >= 0 and atol >= 0):
        raise RuntimeError(f"isclose: rtol and atol must be at least 0, got {rtol} and {atol}.")
    if input.dtype in ANY_INTEGRAL:
        dtype = prims.get_computation_dtype(get_default_dtype())
        distance, size = _integer_distance(input, other, dtype), abs(cast(other, dtype))
    else:
        distance, size = abs(widened(input) - widened(other)), abs(widened(other))
    close = (input == other) | (isfinite(distance) & (distance <= atol + rtol * size))
    return close | (isnan(input) & isnan(other)) if equal_nan else close


@ref(cached=False, method=True)
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for every element, as a Python bool. It does for no elements.

    >>> allclose(tensor([1.0, nan]), tensor([1.000001, nan]), equal_nan=True)
    True
    """
    return _everywhere(isclose(input, other, rtol, atol, equal_nan))


@ref(cached=False, method=True)
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the two have the same shape and equal elements, as a Python bool.

    Nothing broadcasts, but the dtypes may differ and are promoted. NaN equals nothing.

    >>> equal(tensor([1, 2]), tensor([1.0, 2.0])), equal(tensor([1]), tensor(1))
    (True, False)
    """
    return input.shape == other.shape and _everywhere(input == other)


def _everywhere(mask: Tensor) -> bool:
    return prims.item(mask.all())  # type: ignore[return-value]


@method
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    return bool(as_tensor(input))
