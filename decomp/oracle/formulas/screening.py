"""Passing, at the speed of float64, the results of a unary op that are plainly right."""

import numpy as np

from decomp.oracle.formulas.applying import application
from decomp.oracle.numerics.complexes import Box, parts
from decomp.oracle.numerics.hardware import DOUBLE
from prims import dtypes
from prims.core import Array, Op

_EXPONENT_BITS = np.int64(0x7FF << 52)


def screen(op: Op, x: Array, actual: Array, ulps: float) -> tuple[Array, Array]:
    """The error of each of `actual` in ULPs, but for the indices that are also returned.

    The others are certain to be within `ulps` of `op(x)`, or else to be its correct rounding.
    """
    whole = actual.dtype not in dtypes.FLOATING
    info = dtypes.finfo(dtypes.float32 if whole else actual.dtype)
    results, errors = DOUBLE.lift(actual), np.empty(x.size)
    tiny, highest, limit = float(info.tiny), float(info.max), 0.5 if whole else max(ulps, 0.5)

    def use(which: Array, box: Box) -> Array:
        ((lo, hi),) = ((part.lo, part.hi) for part in parts(box))
        which = slice(None) if which.size == x.size else which  # type: ignore[assignment]
        got = results[which]
        binade = np.clip(np.abs(lo), tiny, highest).view(np.int64) & _EXPONENT_BITS
        unit = binade.view(np.float64) * float(info.eps)
        error, slack = np.abs(got - lo) / unit, (hi - lo) / unit
        right = (error + 2 * slack < limit) & (slack < 2.0**-8)
        if not right.all():
            beyond = (lo > 2 * highest) & (got == np.inf) | (hi < -2 * highest) & (got == -np.inf)
            special = beyond | (np.isnan(lo) & np.isnan(got))
            right, error = right | special, np.where(special, 0, error)
        if (zero := (lo == 0) & (hi == 0)).any():
            right &= (
                ~zero | (np.signbit(got) == np.signbit(lo)) | (np.signbit(got) == np.signbit(hi))
            )
        errors[which] = error
        return right  # type: ignore[no-any-return]

    return errors, application(op, (x,), {}).narrow(iter([DOUBLE]), use)
