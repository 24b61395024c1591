"""Holding the gradient of a candidate on an op's own calls to that of its ref in float64."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from decomp.oracle.arrays import laid_out, widened
from decomp.oracle.calls import Call, described, shortest, spelled
from decomp.oracle.candidates import Candidate
from decomp.oracle.comparing import Kind
from decomp.oracle.findings import Finding
from decomp.oracle.freedoms import unjudged
from decomp.oracle.oracles import Unsupported
from decomp.oracle.residuals import THRESHOLD
from prims import dtypes
from prims.core import Array, Op, Shape

#: Outside these magnitudes the slopes of an honest formula overflow or underflow on the way.
_SMALLEST, _LARGEST = 2.0**-14, 2.0**14
#: Up to this share of a tensor, values below the smallest are there by chance.
_STRAY = 0.01


class _Gradients(NamedTuple):
    """Those of a weighted sum of a function's results, in each floating array."""

    results: Sequence[Array] = ()
    error: BaseException | None = None
    #: How many elements that sum has.
    terms: int = 0


def gradient_findings(
    op: Op, candidate: Candidate, call: Call, normwise: bool = False
) -> list[Finding] | None:
    """What is wrong with the gradient of a call that the op takes; None if it cannot be judged.

    At a kink, any slope between those of the two sides is right. If the results are `normwise`, it
    is the gradient of their squares, which have no free signs, and it is judged only where rounding
    the matrices hardly moves it.
    """
    call = call.map(_without_stray_tiny_values)
    arrays = [x for x in call.arrays() if x.dtype in dtypes.FLOATING]
    if not arrays or not all(x.size for x in arrays):
        return None if any(x.dtype in dtypes.INEXACT for x in call.arrays()) else []
    # Only where each element has its own slope can those out of range be left out one by one.
    separable = op.traits.elementwise and len({x.shape for x in arrays}) == 1
    in_range = [_is_in_range(x) for x in arrays]
    if not (separable or all(x.all() for x in in_range)):
        return None
    nudges = (0, 1, -1) if op.traits.elementwise else (0,)
    calls = [*(_nudged(call, by) for by in nudges), *([_jittered(call)] if normwise else [])]
    own = [_gradients(Candidate(op.function, "refs"), x, normwise) for x in calls]
    if any(run.error for run in own):
        return None
    if not own[0].results:
        return []
    if normwise and not all(map(_is_steady, arrays, *(run.results for run in own))):
        return None
    run = _gradients(candidate, call, normwise)
    if isinstance(run.error, Unsupported):
        raise run.error
    if run.error is not None:
        return [Finding(Kind.GRADIENT, "a gradient", described(run.error))]
    judged: Array | bool = True
    if separable:
        judged = np.logical_and.reduce(in_range) & np.logical_not(unjudged(op, call))
    for position, (got, x) in enumerate(zip(run.results, arrays, strict=False)):
        slopes = np.stack([each.results[position] for each in own])
        wrong = judged & _is_off(got.astype(np.float64), slopes, x.dtype, separable, run.terms)
        if wrong.any():
            index = tuple(map(int, np.argwhere(wrong)[0]))
            with np.errstate(over="ignore"):
                want, have = (
                    spelled(shortest(np.asarray(g[index], x.dtype))) for g in (slopes[0, ...], got)
                )
            return [
                Finding(
                    Kind.GRADIENT, f"a slope of {want} in tensor {position}", have, index, x.shape
                )
            ]
    return []


def _without_stray_tiny_values(x: Array) -> Array:
    """A large draw has a few by chance, which must not keep its gradient from being judged."""
    if x.dtype not in dtypes.FLOATING:
        return x
    with np.errstate(invalid="ignore"):
        wide = widened(x)
        is_tiny = (wide != 0) & (np.abs(wide) < _SMALLEST)
    if not 0 < is_tiny.sum() <= x.size * _STRAY:
        return x
    return laid_out(np.where(is_tiny, wide + np.sign(wide) * _SMALLEST, wide).astype(x.dtype), x)


def _is_in_range(x: Array) -> Array:
    size = np.abs(x.astype(np.float64))
    return np.asarray((size == 0) | ((size >= _SMALLEST) & (size <= _LARGEST)))


def _nudged(call: Call, nudge: int) -> Call:
    """The call in float64, with its first tensor nudged up or down, off any kink."""
    steps = iter([nudge])

    def nudged(x: Array) -> Array:
        if x.dtype not in dtypes.FLOATING:
            return x
        with np.errstate(all="ignore"):
            wide, step = x.astype(np.float64), next(steps, 0) * float(dtypes.finfo(x.dtype).eps)
            return np.asarray(wide + step * np.maximum(np.abs(wide), _SMALLEST)) if step else wide

    return call.map(nudged)


def _jittered(call: Call) -> Call:
    """The call in float64, with each matrix moved as by the roundings of a factorisation."""
    rng = np.random.default_rng(0)

    def jittered(x: Array) -> Array:
        if x.dtype not in dtypes.FLOATING:
            return x
        reach = THRESHOLD * float(dtypes.finfo(x.dtype).eps) * float(np.abs(x).max())
        return np.asarray(x.astype(np.float64) + reach * rng.standard_normal(x.shape))

    return call.map(jittered)


def _is_steady(x: Array, slope: Array, moved: Array) -> bool:
    """Whether two gradients in `x` are much nearer to each other than a kernel's must be."""
    with np.errstate(invalid="ignore"):
        gap, size = np.abs(slope - moved).max(), np.abs(slope).max()
    return bool(gap < float(dtypes.finfo(x.dtype).eps) ** 0.5 * size / 8 < np.inf)


def _gradients(function: Candidate, call: Call, squared: bool) -> _Gradients:
    results = function.run(call).results if squared else []
    run = function.run(
        call, lambda i, shape: _weights(shape) * (np.real(results[i]) if results else 1)
    )
    if error := run.error or run.backward_error:
        return _Gradients(error=error)
    floats = [y for y in run.results if getattr(y, "dtype", None) in dtypes.FLOATING]
    if not floats:
        return _Gradients()
    arrays = enumerate(call.arrays())
    found = [run.gradient(i, x) for i, x in arrays if x.dtype in dtypes.FLOATING]
    return _Gradients(found, terms=sum(y.size for y in floats))


def _weights(shape: Shape) -> Array:
    """Unequal, or the gradient of a softmax would be zero; the first is 1."""
    return np.resize(np.array([1, 0.5, -1, 2, 0.25, -0.5, 1.5]), shape)


def _is_off(got: Array, slopes: Array, dtype: dtypes.DType, separable: bool, terms: int) -> Array:
    """Where `got` differs in the first half of its digits from all that lies between `slopes`.

    A slope that cancels is measured against 1, or less where a few `terms` come of many elements,
    as a mean does.
    """
    share, digits = min(terms / got.size, 1), float(dtypes.finfo(dtype).eps) ** 0.5
    computed = float(dtypes.finfo(dtypes.computation(dtype)).eps)
    floor = max(digits * share, (computed * share) ** 0.5)
    with np.errstate(all="ignore"):
        size = np.abs(slopes).max(0)
        known = size < dtypes.limits(dtype)[1] ** 0.5
        typical = size if separable else size.max(initial=0, where=known)
        slack = digits * typical + floor
        inside = (got >= slopes.min(0) - slack) & (got <= slopes.max(0) + slack)
    return np.asarray(known & ~inside)
