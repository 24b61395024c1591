"""Looking for a call at which a claim is false, and making sure of it in exact arithmetic."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import sympy
from sympy import Expr

from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate
from decomp.oracle.composite.running import through_prims
from decomp.oracle.expected import Accuracy, Expected
from decomp.oracle.freedoms import unjudged
from decomp.oracle.oracles import Unsupported
from decomp.oracle.proofs.claims import Claim
from decomp.oracle.proofs.paths import EXAMPLES
from decomp.oracle.proofs.regions import Exp, Floor, Region
from decomp.oracle.truth import truth
from prims import dtypes
from prims.core import Array
from prims.errors import TracingError

Point = Mapping[str, float]
#: A call, what it must give, and what the candidate gives.
Witness = tuple[Call, object, object]

_GRID = (1.0, -1.0, 2.0, 0.5, -0.5, -2.0, 0.0, 3.0, -3.25, 7.0, -7.5, 0.125, 25.0, -25.0, 1000.0)
#: How many roundings of float64 constants a difference must exceed to be the candidate's fault.
_ROUNDINGS = 16
_MOST_POINTS = 12
#: Errors that show a candidate to have another signature or a smaller domain, not other values.
_NO_VERDICT = (TypeError, NotImplementedError, Unsupported, TracingError, SystemExit)


def grid(claim: Claim) -> Iterator[Point]:
    """Plain values of each argument."""
    count = len(claim.tensors)
    operands, numbers = (
        _GRID[: 15 if count < 3 else 7],
        EXAMPLES[: 6 if len(claim.names) - count < 2 else 4],
    )
    choices = (operands if name in claim.tensors else numbers for name in claim.names)
    return (dict(zip(claim.names, values, strict=True)) for values in itertools.product(*choices))


def _plain(e: Expr) -> Expr:
    return e.replace(Exp, sympy.exp).replace(Floor, sympy.floor)


def _values_of(symbol: Expr, facts: list[tuple[Expr, int]]) -> list[Expr]:
    """The roots of the facts about `symbol` alone, points between and beyond them, and a grid."""
    roots = {sympy.S.Zero}
    for e, _ in facts:
        if e.free_symbols == {symbol} and e.is_polynomial(symbol):
            exact = e.xreplace(
                {
                    x: sympy.Rational(float(x))
                    for x in e.atoms(sympy.NumberSymbol, sympy.Pow)
                    if x.is_number
                }
            )
            roots |= {sympy.Rational(float(x)) for x in sympy.real_roots(exact)}
    ends = sorted(roots)
    between = [(a + b) / 2 for a, b in itertools.pairwise(ends)]
    values = [*map(sympy.Rational, _GRID), *between, *ends, 2 * ends[0] - 1, 2 * ends[-1] + 1]
    return [x for x in dict.fromkeys(values) if x > 0 or not symbol.is_positive]


def points_in(region: Region) -> Iterator[Point]:
    """Some points that seem to lie in `region`."""

    def search(values: Mapping[str, Expr], facts: list[tuple[Expr, int]]) -> Iterator[Point]:
        if any(e.is_number and e.is_real and sympy.sign(e) != sign for e, sign in facts):
            return
        free = sorted({s for x in values.values() for s in x.free_symbols}, key=str)
        if not free:
            if all(x.is_number and x.is_real for x in values.values()):
                yield {name: float(x) for name, x in values.items()}
            return
        for value in _values_of(free[0], facts):
            chosen = {free[0]: value}
            given = {name: x.xreplace(chosen) for name, x in values.items()}
            yield from itertools.islice(
                search(given, [(e.xreplace(chosen), s) for e, s in facts]), 4
            )

    facts = [(_plain(e), sign) for e, sign in (*region.facts.items(), *region.owed)]
    values = {name: _plain(x) for name, x in region.values.items()}
    return itertools.islice(search(values, facts), _MOST_POINTS)


def _differences(wanted: Expected, got: Array, scale: Array | float) -> Array:
    """Where `got` is further from the formula than rounded constants could take it."""
    a = wanted.value
    if a.dtype not in dtypes.FLOATING:
        return np.asarray(a != got)
    allowed = _ROUNDINGS * math.ulp(1.0) * (wanted.scale + scale) + math.ulp(0.0)
    unlike = (a != got) & ~(np.isnan(a) & np.isnan(got))
    finite = np.isfinite(a) & np.isfinite(got)
    return np.asarray(np.where(finite, np.abs(a - got) > allowed, unlike))


def _difference(claim: Claim, call: Call) -> tuple[int, object, object] | None:
    """The first element at which the candidate is not the formula, both as it runs and unrounded.

    Either alone could be the work of rounding: a parameter is rounded even when a tensor is not.
    """
    try:
        wanted = truth(claim.op, call.args, call.kwargs)
    except (RuntimeError, ValueError, ArithmeticError):
        return None
    run, first = Candidate(claim.candidate, "refs").run(call), wanted.value.flat[0].item()
    if run.error:
        return None if isinstance(run.error, _NO_VERDICT) else (0, first, run.error)
    if run.several or not isinstance(ran := run.results[0], np.ndarray):
        return None
    if (ran.shape, ran.dtype) != (wanted.value.shape, wanted.value.dtype):
        return 0, first, TypeError(f"a result of {ran.dtype} in shape {ran.shape}")
    if all(isinstance(path.error, TracingError) for path in claim.ways):
        return None  # It computes on the data itself, and rounds where that cannot be undone.
    try:
        got = through_prims(claim.candidate, call.args, call.kwargs, Accuracy.STRICT)
    except (Exception, SystemExit):
        return None
    if not isinstance(got, Expected) or got.value.shape != ran.shape:
        return None
    wrong = _differences(wanted, got.value, got.scale) & _differences(wanted, ran, 0)
    found = np.flatnonzero(wrong & np.logical_not(unjudged(claim.op, call)))
    return next(((int(i), wanted.value[i].item(), got.value[i].item()) for i in found), None)


def witness(claim: Claim, points: Iterable[Point]) -> Witness | None:
    """One of `points` at which the claim is false. Those with equal parameters run together."""
    groups: dict[tuple[tuple[str, float], ...], list[Point]] = {}
    for point in points:
        numbers = tuple((name, x) for name, x in point.items() if name not in claim.tensors)
        groups.setdefault(numbers, []).append(point)
    for numbers, group in groups.items():
        tensors = {
            name: np.array([point[name] for point in group]).astype(dtype)
            for name, dtype in claim.tensors.items()
        }
        call = claim.call(dict(numbers) | tensors)
        if found := _difference(claim, call):
            return call.map(operator.itemgetter(slice(found[0], found[0] + 1))), found[1], found[2]
    return None
