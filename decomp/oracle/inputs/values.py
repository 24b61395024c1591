"""The values of a dtype at which pointwise kernels go wrong."""

import functools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from decomp.oracle.expected import last_place
from prims import dtypes
from prims.core import Array, Shape
from prims.dtypes import DType
from prims.kernels.pointwise import convert

#: Thresholds of activations, and zeros and poles of the elementary and the gamma functions.
_LANDMARKS = (
    *(0.25, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 10, 15, 20, 100, 1000),
    *(math.pi * k for k in (0.25, 0.5, 1, 1.5, 2, 100.5, 1e4)),
    *(math.e, math.log(2), 1.4616321449683623, 0.5040830082644554, 2.4570247382208006),
)


def in_dtype(values: ArrayLike, dtype: DType) -> Array:
    """`values` as a new row-major array of `dtype`, rounded without a warning."""
    with np.errstate(all="ignore"):
        x = np.asarray(values)
        return np.array(
            convert(x, dtype=dtype) if dtype in dtypes.FLOAT8 else x.astype(dtype), order="C"
        )


def _signed(values: Iterable[float]) -> list[float]:
    return [sign * x for x in values for sign in (1, -1)]


@functools.lru_cache(32)
def specials(dtype: DType) -> Array:
    """The values of which every pairing is tried."""
    if dtype in dtypes.ANY_INTEGRAL:
        low, high = (int(x) for x in dtypes.limits(dtype))
        wanted = [0, *_signed([1, 2, 3, 7, 8, 31, 32, 64, 2**24 + 1, 2**53 + 1])]
        inside = [x for x in (*wanted, high // 2 + 1, low + 1, high - 1) if low <= x <= high]
        return in_dtype(list(dict.fromkeys([*inside, low, high])), dtype)
    if dtype in dtypes.COMPLEX:
        parts = (0.0, 0.5, 1.0, -1.0, -2.5, 2.0**-10)
        return in_dtype([complex(a, b) for a in parts for b in parts[:5]], dtype)
    info = dtypes.finfo(dtype)
    ends = [float(x) for x in (info.smallest_subnormal, info.tiny, info.max)]
    return in_dtype([np.nan, *_signed([0.0, np.inf, 0.5, 1, 2, 2.5, 3, *ends])], dtype)


def around(points: Iterable[float], dtype: DType) -> Array:
    """The floats nearest to `points` of either sign, with those next to them and a little off."""
    centre = in_dtype(_signed(points), dtype)
    with np.errstate(all="ignore"):
        beside = [np.nextafter(centre, in_dtype(to, dtype)) for to in (-np.inf, np.inf)]
        root = float(dtypes.finfo(dtype).eps) ** 0.5
        off = [in_dtype(centre.astype(float) * (1 + by), dtype) for by in (-root, root)]
    return np.concatenate([centre, *beside, *off])


def edges(dtype: DType) -> Array:
    """Where exponentials and squares leave the range, floats become integers, and integers wrap."""
    info = dtypes.finfo(dtype)
    ends = [float(x) for x in (info.max, info.tiny, info.smallest_subnormal, info.eps)]
    logs = [f(x) * k for x in ends for f in (math.log, math.log2) for k in (0.5, 1)]
    logs += [math.log(ends[0]) + by for by in (0.3, math.log(2))]
    powers = [2.0**k for k in (info.nmant - 1, info.nmant, info.nmant + 1, 15, 24, 31, 32, 53, 63)]
    roots = [x**k for x in ends for k in (1 / 2, 1 / 3)]
    return around([*_LANDMARKS, *logs, *powers, *roots, 2.0 ** (info.nmant - 1) + 0.5], dtype)


def integers(low: int, high: int, rng: np.random.Generator, shape: Shape) -> Array:
    """Uniform from `low` to `high`, which may be the highest uint64."""
    return rng.integers(low, high, shape, dtypes.int64 if high < 2**63 else dtypes.uint64, True)


def binades(dtype: DType, rng: np.random.Generator, count: int, reach: float = 1.0) -> Array:
    """`count` values, spread evenly over the binades in a share `reach` of the exponent range."""
    if dtype in dtypes.ANY_INTEGRAL:
        low, high = (int(x) for x in dtypes.limits(dtype))
        shifts = rng.integers(0, high.bit_length(), count)
        x = integers(low, high, rng, (count,))
        return in_dtype(x >> shifts.astype(x.dtype), dtype)
    if dtype in dtypes.COMPLEX:
        size = 2 ** rng.uniform(-12, 3, count)
        return in_dtype(size * np.exp(1j * rng.uniform(-np.pi, np.pi, count)), dtype)
    info = dtypes.finfo(dtype)
    exponents = np.linspace((info.minexp - info.nmant) * reach, info.maxexp * reach, count, False)
    size = np.ldexp(1 + rng.random(count), np.floor(exponents).astype(int))
    return in_dtype(rng.permutation(size * (-1) ** np.arange(count)), dtype)


def everyday(dtype: DType, rng: np.random.Generator, count: int) -> Array:
    """`count` values from the ranges in which approximations change from one to the next."""
    if dtype in dtypes.ANY_INTEGRAL:
        low, high = (int(x) for x in dtypes.limits(dtype))
        return in_dtype(rng.integers(max(low, -40), min(high, 40), count, endpoint=True), dtype)
    if dtype in dtypes.COMPLEX:
        return in_dtype(rng.uniform(-3, 3, count) + 1j * rng.uniform(-3, 3, count), dtype)
    x = rng.uniform(-1, 1, count)
    near_one = np.sign(x) * (1 - np.abs(x) ** 8)
    halves = np.rint(x * 24) / 2
    return in_dtype(
        np.choose(
            np.arange(count) % 8, [x, 4 * x, 4 * x, 12 * x, 30 * x, 110 * x, near_one, halves]
        ),
        dtype,
    )


def codes(dtype: DType) -> Array:
    """Every value of a dtype of one byte."""
    return np.arange(256, dtype=np.uint8).view(dtype)


def boundaries(source: DType, target: DType) -> Array:
    """Floats on and beside each value of the float8 `target`, each tie, and its overflow."""
    held = np.unique(np.abs(codes(target).astype(np.float64)))
    held = held[np.isfinite(held)]
    held = np.append(held, held[-1] + last_place(held[-1], target))
    ties = (held[:-1] + held[1:]) / 2
    return np.concatenate([around([*held, *ties], source), specials(source)])


def inexact_in(source: DType, target: DType) -> Array:
    """Values of `source` at which rounding to `target`, truncating and wrapping differ."""
    wanted = [0, 1, 2, 0.25, 0.5, 0.75, 1.5, 2.5, 99.75, 127, 200.5, 300, 40_000.5, 2**31 + 2**8]
    for narrow in (dtypes.bfloat16, dtypes.float16, dtypes.float32):
        gap = float(dtypes.finfo(narrow).eps)
        wanted += [(1 + k * gap / 4) * scale for k in (1, 2, 3, 6) for scale in (1, 4 / gap)]
    limits = [dtypes.limits(dtypes.INFO[source].real or source)]
    limits += [dtypes.limits(target)] * (
        source in dtypes.ANY_INEXACT and target in dtypes.ANY_INTEGER
    )
    # Half of the range is safe from being rounded out of it.
    low, high = max(x[0] for x in limits) / 2, max(min(x[1] for x in limits) / 2, 1)
    x = np.array([x for x in _signed(wanted) if low <= x <= high])
    return in_dtype(x + 1j * x[::-1] if source in dtypes.COMPLEX else x, source)
