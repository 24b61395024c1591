"""Holding the gradient of a candidate on our own calls to that of the op's ref in float64."""

import numpy as np

from decomp.oracle.calls import Call, described, shortest, spelled
from decomp.oracle.candidates import Candidate, Run
from decomp.oracle.comparing import Kind
from decomp.oracle.findings import Finding
from decomp.oracle.freedoms import unjudged
from decomp.oracle.oracles import Unsupported
from decomp.oracle.residuals import THRESHOLD
from prims import dtypes
from prims.core import Array, Op, Shape

#: Outside these magnitudes the slopes of an honest formula overflow or underflow on the way.
_SMALLEST, _LARGEST = 2.0**-14, 2.0**14


def gradient_findings(
    op: Op, candidate: Candidate, call: Call, normwise: bool = False
) -> list[Finding]:
    """What is wrong with the gradient of a call that the op takes. At a kink, any slope between.

    If the results are `normwise`, it is the gradient of their squares, which have no free signs,
    and it is judged only where rounding the matrices hardly moves it.
    """
    arrays = [x for x in call.arrays() if x.dtype in dtypes.FLOATING]
    if not arrays or not all(x.size for x in arrays):
        return []
    # Only where each element has its own slope can the unfit ones be left out one by one.
    separable = op.traits.elementwise and len({x.shape for x in arrays}) == 1
    fit = [_is_fit(x) for x in arrays]
    if not (separable or all(x.all() for x in fit)):
        return []
    nudges = (0, 1, -1) if op.traits.elementwise else (0,)
    calls = [*(_nudged(call, by) for by in nudges), *([_jittered(call)] if normwise else [])]
    own = [_gradients(Candidate(op.function, "refs"), x, normwise) for x in calls]
    if any(run.error or not run.results for run in own):
        return []
    if normwise and not all(map(_is_steady, arrays, *(run.results for run in own))):
        return []
    run = _gradients(candidate, call, normwise)
    if isinstance(run.error, Unsupported):
        raise run.error
    if run.error is not None:
        return [Finding(Kind.GRADIENT, "a gradient", described(run.error))]
    judged = np.logical_and.reduce(fit) & np.logical_not(unjudged(op, call)) if separable else True
    for position, (got, x) in enumerate(zip(run.results, arrays, strict=False)):
        slopes = np.stack([each.results[position] for each in own])
        wrong = judged & _is_off(got.astype(np.float64), slopes, x.dtype, separable)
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


def _is_fit(x: Array) -> Array:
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


def _gradients(function: Candidate, call: Call, squared: bool) -> Run:
    """A run whose results are the gradients of a weighted sum of those of `function`."""
    results = function.run(call).results if squared else []
    run = function.run(
        call, lambda i, shape: _weights(shape) * (np.real(results[i]) if results else 1)
    )
    if error := run.error or run.backward_error:
        return Run(error=error)
    if not any(getattr(y, "dtype", None) in dtypes.FLOATING for y in run.results):
        return Run()
    arrays = enumerate(call.arrays())
    return Run([run.gradient(i, x) for i, x in arrays if x.dtype in dtypes.FLOATING])


def _weights(shape: Shape) -> Array:
    """Unequal, or the gradient of a softmax would be zero; the first is 1."""
    return np.resize(np.array([1, 0.5, -1, 2, 0.25, -0.5, 1.5]), shape)


def _is_off(got: Array, slopes: Array, dtype: dtypes.DType, separable: bool) -> Array:
    """Where `got` differs in the first half of its digits from all that lies between `slopes`."""
    with np.errstate(all="ignore"):
        size = np.abs(slopes).max(0)
        known = size < dtypes.limits(dtype)[1] ** 0.5
        typical = size if separable else size.max(initial=0, where=known)
        slack = float(dtypes.finfo(dtype).eps) ** 0.5 * (1 + typical)
        inside = (got >= slopes.min(0) - slack) & (got <= slopes.max(0) + slack)
    return np.asarray(known & ~inside)
