"""How far from the exact value an honest result may lie."""

import math
from dataclasses import dataclass

import numpy as np

from decomp.oracle.calls import Call, Operand
from decomp.oracle.expected import Expected
from prims import dtypes
from prims.core import Array, Op
from prims.dtypes import DType
from prims.traits import Rounding

#: The condition number up to which a function of the C library is excused. It is above that of
#: `exp` anywhere, and far below that of `sin` at a large argument, which must be reduced exactly.
_LIBRARY_CONDITION = 1024.0


@dataclass(frozen=True)
class Bound:
    """`ulps + growth * condition number`, in ULPs. Zero asks for the correctly rounded value."""

    ulps: float
    growth: float = 0.0
    #: The condition number past which the bound grows no more.
    ceiling: float = math.inf

    def allowed(self, expected: Expected) -> Array | float:
        """The bound at each element."""
        if not self.growth:
            return self.ulps
        dtype: DType = expected.value.dtype
        info, computed = dtypes.finfo(dtype), dtypes.finfo(dtypes.computation(dtype))
        size, least = np.abs(expected.high), float(info.smallest_subnormal)
        with np.errstate(all="ignore"):
            # A subnormal result is rounded more coarsely than its size says, and so are its parts.
            coarse = np.minimum(expected.scale / np.maximum(size, least), _LIBRARY_CONDITION)
            fine = expected.scale / np.clip(size, float(info.tiny), float(info.max))
            # Beside a result near the largest double, an infinite scale has only just overflowed.
            fine = np.minimum(fine, np.finfo(np.float64).max / size * 4 * _LIBRARY_CONDITION)
            condition = np.maximum(fine, np.where(size > 0, coarse, 0))
            # Half precision computes in single, so only single precision's roundings are magnified.
            growth = self.growth * float(computed.eps) / float(info.eps)
            found: Array = self.ulps + growth * np.fmin(condition, self.ceiling)
        return found


def bound_for(op: Op, call: Call, result: Array) -> Bound:
    """The bound on `result`, which is one of the tensors that `call` must give."""
    rounding = op.traits.rounding
    if callable(rounding):
        rounding = op.traits.rounding_for(op.arguments(call.args, call.kwargs))
    if result.dtype not in dtypes.INEXACT or _is_exact(rounding, call, result.dtype):
        return Bound(0)
    ulps = 2 if result.dtype in dtypes.HALF else 4
    if rounding is Rounding.QUOTIENT or call.kwargs.get("rounding_mode"):
        return Bound(2)
    if op.traits.elementwise:
        in_library = rounding is Rounding.LIBRARY and result.dtype not in dtypes.COMPLEX
        return Bound(ulps, 4, _LIBRARY_CONDITION if in_library else math.inf)
    # Adding n terms one by one can lose n / 4 ULP; in a long sum the errors mostly cancel.
    terms = _terms(call, result)
    return Bound(ulps, 4 + min(terms / 4, 8 * math.sqrt(terms)))


def _is_exact(rounding: Rounding, call: Call, dtype: DType) -> bool:
    if rounding not in (Rounding.ONCE, Rounding.ONCE_PER_PART):
        return rounding is Rounding.NEVER
    # An operand that the dtype cannot hold may be rounded to it first.
    held = all(_holds(dtype, x) for x in call.leaves() if isinstance(x, np.ndarray | float | int))
    return held and (dtype in dtypes.FLOATING or rounding is Rounding.ONCE_PER_PART)


def _holds(dtype: DType, x: Operand) -> bool:
    x = np.asarray(x)
    with np.errstate(all="ignore"):
        return x.dtype == dtype or bool(
            np.all(x.astype(dtype).astype(complex) == x.astype(complex))
        )


def _terms(call: Call, result: Array) -> int:
    """About how many elements are combined into one of the result's."""
    counts = [max(*x.shape, x.size // max(result.size, 1)) for x in call.arrays() if x.ndim]
    return max(counts, default=1)
