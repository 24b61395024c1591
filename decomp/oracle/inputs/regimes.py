"""The kinds of data that an op is tried on, and how each is drawn."""

import enum
import math

import numpy as np

from decomp.oracle.inputs.values import in_dtype, integers, specials
from prims import dtypes
from prims.core import Array, Shape
from prims.dtypes import DType


class Regime(enum.Enum):
    """A kind of data."""

    ORDINARY = enum.auto()
    #: With its extremes at the end of its longest axis, so that leaving out the last tile shows.
    LATE = enum.auto()
    #: A few values, each many times, both zeros among them.
    TIES = enum.auto()
    #: All below zero, so that a zero from padding or from an initial value shows.
    NEGATIVE = enum.auto()
    #: A large mean with a small spread.
    OFFSET = enum.auto()
    #: So far apart that their exponentials overflow and underflow.
    SPREAD = enum.auto()
    #: Small beside an `eps`.
    SMALL = enum.auto()
    #: Near the top of a half-precision or integer dtype, so that a total overflows it.
    LARGE = enum.auto()
    #: So large or so small that their squares leave the range.
    HUGE = enum.auto()
    MINUTE = enum.auto()
    CONSTANT = enum.auto()
    ZERO = enum.auto()
    NAN = enum.auto()
    #: A few infinities, and some zeros for them to meet in a product.
    INFINITE = enum.auto()
    #: Mostly minus infinity, as after masking.
    MASKED = enum.auto()
    #: The special values of the dtype.
    SPECIAL = enum.auto()


def regimes(names: str) -> tuple[Regime, ...]:
    """The regimes with these names."""
    return tuple(Regime[name] for name in names.upper().split())


#: For ops that only move values, that compare them, that add them up, and that normalise them.
MOVED = regimes("special")
ORDERED = regimes("ties negative offset large constant nan infinite masked special")
SUMMED = regimes("ties negative offset large small constant zero nan infinite")
NORMALISED = regimes("negative offset large small constant zero nan")
#: Those that mean nothing in a dtype that is not real and floating.
ONLY_REAL = regimes("spread huge minute nan infinite masked")


def drawn(regime: Regime, dtype: DType, rng: np.random.Generator, shape: Shape) -> Array:
    """An array of data in the regime."""
    if regime is Regime.SPECIAL:
        return np.array(rng.choice(specials(dtype), shape))
    if dtype == dtypes.bool_:
        share = {Regime.ZERO: 0, Regime.CONSTANT: 1, Regime.LARGE: 1}.get(regime, 0.5)
        return np.array(rng.random(shape) < share)
    x = (_integers if dtype in dtypes.ANY_INTEGER else _reals)(regime, dtype, rng, shape)
    if regime is Regime.LATE and (length := max(shape, default=0)) > 32:
        # The peak outweighs the rounding errors of the whole sum, and its exponential is in range.
        peak, lanes = min(6 + math.isqrt(length) // 4, 40), np.moveaxis(x, shape.index(length), 0)
        lanes[-1], lanes[-2] = peak + abs(lanes[-1]), -(peak + 6) // 2 - abs(lanes[-2])
    if dtype in dtypes.COMPLEX:
        return in_dtype(x + 1j * _reals(regime, dtype, rng, shape), dtype)
    return in_dtype(x, dtype)


def _integers(regime: Regime, dtype: DType, rng: np.random.Generator, shape: Shape) -> Array:
    low, high = (int(x) for x in dtypes.limits(dtype))
    ranges = {
        Regime.TIES: (max(low, -1), 2),
        Regime.NEGATIVE: (-9, -1) if low else (1, 9),
        Regime.OFFSET: (high // 64 * 5, high // 64 * 5 + 9),
        Regime.LARGE: (high - 9, high),
        Regime.CONSTANT: (3, 3),
        Regime.ZERO: (0, 0),
    }
    low, high = ranges.get(regime, (max(low, -9), 9))
    return integers(low, high, rng, shape)


def _reals(regime: Regime, dtype: DType, rng: np.random.Generator, shape: Shape) -> Array:
    info = dtypes.finfo(dtype)
    x = rng.standard_normal(shape)
    if regime in (Regime.ORDINARY, Regime.LATE):
        return x
    chance = rng.random(shape)
    few = chance <= max(min(0.2, 3 / max(x.size, 1)), chance.min(initial=1))
    match regime:
        case Regime.TIES:
            return rng.choice([-1.5, -1.0, -0.0, 0.0, 1.0, 1.0, 2.0, 2.0], shape)
        case Regime.NEGATIVE:
            return -1 - np.abs(x)
        case Regime.OFFSET:
            return math.ldexp(rng.choice([-1.1, 1.1]), info.nmant // 2 + 2) + x
        case Regime.SPREAD:
            return x * float(-np.log(dtypes.finfo(dtypes.computation(dtype)).tiny))
        case Regime.SMALL:
            return x * float(rng.choice([1e-3, 1e-4 if info.bits == 16 else 1e-7]))
        case Regime.LARGE:
            return (0.5 + chance / 2) * float(rng.choice([900, 60000]))
        case Regime.HUGE:
            return x * math.pow(info.max, 0.6)
        case Regime.MINUTE:
            return x * math.pow(info.tiny, 0.7)
        case Regime.CONSTANT:
            return np.full(shape, rng.choice([-3.0, 1.0, 1.5]))
        case Regime.ZERO:
            return np.zeros(shape)
        case Regime.NAN:
            return np.where(few, np.nan, x)
        case Regime.INFINITE:
            return np.where(few, np.copysign(np.inf, x), x * (chance < 0.8))
    return np.where(chance < 0.7, -np.inf, x)
