"""Where PyTorch leaves a kernel a choice, so that more than one result is right."""

from collections.abc import Sequence

import numpy as np

from decomp.oracle.arrays import widened
from decomp.oracle.calls import Call
from decomp.oracle.comparing import Comparison, Kind
from decomp.oracle.entries import entry_of
from decomp.oracle.entries.notation import real_part
from decomp.oracle.expected import Expected
from decomp.oracle.findings import Finding
from decomp.oracle.inputs.pointwise import roles_of
from decomp.oracle.residuals import Tolerance, assess, is_finite
from prims import dtypes
from prims.core import Array, Op
from refs.core.roles import Role

#: Of our own calls, those with at most so many elements show the sensitivity.
_SMALL = 64


def unjudged(op: Op, call: Call) -> Array | bool:
    """The elements of an op's result that may have any value."""
    if not (rule := entry_of(op).unjudged) and not op.traits.elementwise:
        return False
    arguments = op.arguments(call.args, call.kwargs)
    roles = roles_of(op) if op.traits.elementwise else {}
    parameters = (arguments[name] for name, role in roles.items() if role is Role.PARAMETER)
    if not all(x is None or np.isfinite(real_part(x)) for x in parameters):
        return True
    inexact = [x.dtype for x in call.arrays() if x.dtype in dtypes.INEXACT]
    inexact = inexact or [dtypes.float32 for x in call.leaves() if type(x) is float]
    eps = max((float(dtypes.finfo(dtype).eps) for dtype in inexact), default=0.0)
    with np.errstate(all="ignore"):
        return rule(eps, **arguments) if rule else False


def adjusted(op: Op, call: Call, expected: Expected) -> Expected:
    """`expected`, with a better scale or sign of zero where its formula gives a misleading one."""
    rule = entry_of(op).adjusted
    return rule(expected, **op.arguments(call.args, call.kwargs)) if rule else expected


def equivalents(op: Op, call: Call) -> list[Call]:
    """Other calls whose results a kernel may give, since PyTorch's own kernels disagree."""
    if (rule := entry_of(op).equivalents) is None:
        return []
    arguments = op.arguments(call.args, call.kwargs)
    spelt = (op.binder.spell(arguments | changes) for changes in rule(**arguments))
    return [Call(tuple(args), kwargs) for args, kwargs in spelt]


def other_readings(call: Call, flush_subnormals: bool) -> list[Call]:
    """The call as hardware that flushes sees it, and with its numbers in half precision."""
    readings = [call.map(_flushed)] if flush_subnormals else []
    halves = {x.dtype for x in call.arrays()} & dtypes.HALF & dtypes.ANY_FLOATING
    if any(type(x) is float for x in call.leaves()):
        readings += [_with_numbers_in(half, call) for half in halves]
    return readings


@np.errstate(over="ignore")
def _with_numbers_in(dtype: dtypes.DType, call: Call) -> Call:
    return call.map(lambda x: float(dtype.type(x)), float)


@np.errstate(invalid="ignore")
def _flushed(x: Array) -> Array:
    if x.dtype not in dtypes.ANY_FLOATING:
        return x
    return np.where(np.abs(x) < dtypes.finfo(x.dtype).tiny, x * x.dtype.type(0), x)


def lacked_keyword(op: Op, call: Call, error: BaseException | None) -> str | None:
    """A seldom used keyword of one of our calls, if `error` says that a kernel does not have it."""
    if call.label or not isinstance(error, TypeError):
        return None
    seldom = (*entry_of(op).seldom, "memory_format")
    return next((x for x in seldom if x in call.kwargs and repr(x) in str(error)), None)


def _in_double(op: Op, call: Call) -> list[object]:
    """The arguments in order, with each floating array in double precision."""
    wide = call.map(widened)
    return [*op.arguments(wide.args, wide.kwargs).values()]


def is_borderline(op: Op, call: Call, tolerance: Tolerance) -> bool:
    """Whether one honest kernel may refuse these matrices and another take them."""
    arguments, rule = _in_double(op, call), entry_of(op).borderline
    with np.errstate(all="ignore"):
        return not is_finite(arguments) or bool(rule and rule(tolerance, *arguments))


def by_residuals(
    op: Op, call: Call, tolerance: Tolerance, actual: list[Array], wanted: list[Array]
) -> tuple[list[Finding], list[Comparison]]:
    """The verdict on a factorisation or a solve. Of input that is not finite, a NaN must show."""
    arguments, rule = _in_double(op, call), entry_of(op).residuals
    if rule and is_finite(arguments):
        probes = bool(call.label) or sum(x.size for x in call.arrays()) <= _SMALL
        return assess(rule, tolerance, actual, arguments, probes)
    return [] if is_finite(wanted) else lost_nan(call, actual), []


def lost_nan(call: Call, results: Sequence[object]) -> list[Finding]:
    """The finding that finite results came of a NaN."""
    is_lost = is_finite(list(results)) and any(np.isnan(x).any() for x in call.arrays())
    return [Finding(Kind.SPECIAL_VALUE, "a NaN or an error", "finite results")] * is_lost


def with_ties_broken(
    op: Op, call: Call, actual: list[object], wanted: list[object]
) -> list[object]:
    """`actual`, with the `wanted` indices in place of others that name equal elements."""
    if not op.traits.ties:
        return actual
    arguments, ours, theirs = op.arguments(call.args, call.kwargs), wanted[-1], actual[-1]
    x, dim = arguments["input"], arguments["dim"]
    if arguments.get("stable") or dim is None or not x.ndim:
        return actual
    if not (isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray)):
        return actual
    alike = (theirs.shape, theirs.dtype) == (ours.shape, ours.dtype)
    if not alike or np.any((theirs < 0) | (theirs >= x.shape[dim])):
        return actual
    indices = [i if i.ndim == x.ndim else np.expand_dims(i, dim) for i in (ours, theirs)]
    a, b = (np.take_along_axis(x, index, dim) for index in indices)
    distinct = np.all(np.diff(np.sort(indices[1], dim), axis=dim))
    with np.errstate(invalid="ignore"):
        equal = np.all((a == b) | ((a != a) & (b != b)))
    return [*actual[:-1], ours] if distinct and equal else actual
