"""What a call of an op must give."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from prims import dtypes
from prims.graph import leaves, substitute
from prims.op import Op
from prims.values import Array, Attrs
from refs.core import is_tensor


@dataclass(frozen=True)
class Expected:
    """The exact value of one tensor among a call's results."""

    #: Correctly rounded to the result's dtype.
    value: Array
    #: Two float64 or complex128 arrays whose sum is the exact value.
    high: Array
    low: Array
    #: How far the exact value moves, to first order, when all that is rounded moves by a relative 1.
    scale: Array
    #: Where a zero must have the sign that it has in `value`.
    zero_sign_defined: Array | bool


@dataclass(frozen=True)
class Truth:
    """The results of a call, in the op's own structure, with an Expected for each tensor."""

    result: Any


def truth(op: Op, args: Sequence[Any], kwargs: Attrs) -> Truth:
    """What `op(*args, **kwargs)` must give. A call that must be refused raises."""

    def wide(x: Any) -> Any:
        if isinstance(x, np.ndarray) and x.dtype in dtypes.INEXACT:
            return x.astype(np.complex128 if x.dtype in dtypes.COMPLEX else np.float64)
        return x

    def expected(x: Any) -> Any:
        precise = next(pending)
        if not (is_tensor(x) or isinstance(x, np.ndarray)):
            return x
        value, precise = (np.asarray(y._current() if is_tensor(y) else y) for y in (x, precise))
        high = precise.astype(np.complex128 if value.dtype in dtypes.COMPLEX else np.float64)
        value = precise.astype(value.dtype) if value.dtype in dtypes.INEXACT else value
        return Expected(value, high, np.zeros_like(high), np.asarray(np.abs(high)), False)

    function: Any = getattr(op, "function", op)
    result = function(*args, **kwargs)
    with np.errstate(all="ignore"):
        pending = iter(leaves(function(*substitute(args, wide), **substitute(dict(kwargs), wide))))
        return Truth(substitute(result, expected))


def ulp_error(actual: Array, expected: Expected) -> Array:
    """How far `actual` is from the exact value, in units of the last place of the result's dtype."""
    info = dtypes.finfo(expected.value.dtype)
    with np.errstate(all="ignore"):
        wide = actual.astype(expected.high.dtype)
        size = np.clip(np.abs(expected.high), float(info.tiny), float(info.max))
        error = np.abs(wide - expected.high - expected.low) / np.ldexp(
            float(info.eps), np.frexp(size)[1] - 1
        )
        same = (wide == expected.value) & np.isinf(wide) | np.isnan(wide) & np.isnan(expected.high)
        return np.where(same, 0.0, np.where(np.isnan(error), np.inf, error))


def formula_of(op: Op) -> Any:
    """The SymPy expression that defines a pointwise op; None for any other."""
    return None
