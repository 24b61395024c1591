"""Where PyTorch leaves a choice, so that more than one result is right."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from decomp.names import function_of
from decomp.oracle.calls import Call
from decomp.oracle.traits import roles_of, short_name
from decomp.oracle.truth import Expected
from prims import dtypes
from prims.core import Array, Op
from prims.prim import Prim
from refs.core.pointwise import Role


def _wide(x: Any) -> Array:
    return np.asarray(x).astype(np.complex128).real


def _near(a: Any, b: Any, eps: float) -> Any:
    return np.abs(a - b) <= eps * np.abs(b)


def _softplus(eps: float, input: Any, beta: Any, threshold: Any, **_: Any) -> Any:
    """The product is compared after it is rounded, unless `beta` is a power of two."""
    beta, threshold = 1.0 if beta is None else beta, 20.0 if threshold is None else threshold
    return abs(math.frexp(beta)[0]) != 0.5 and _near(_wide(input) * beta, threshold, eps)


def _div(eps: float, input: Any, other: Any, rounding_mode: Any = None, **_: Any) -> Any:
    """A quotient that rounds up to an integer may be truncated before or after."""
    quotient, rest = _wide(input) / _wide(other), np.fmod(_wide(input), _wide(other))
    return rounding_mode == "trunc" and _near(quotient, np.rint(quotient), eps) & (rest != 0)


def _round(eps: float, input: Any, decimals: int = 0, **_: Any) -> Any:
    """Scaling may round to a tie."""
    scaled = _wide(input) * 10.0**decimals
    return bool(decimals) and _near(scaled, np.floor(scaled) + 0.5, eps)


def _isclose(eps: float, input: Any, other: Any, rtol: float, atol: float, **_: Any) -> Any:
    """The tolerance is rounded before it is compared."""
    allowed = atol + np.abs(rtol * _wide(other))
    return (allowed != atol) & _near(np.abs(_wide(input) - _wide(other)), allowed, 4 * eps)


def _pow(eps: float, input: Any, exponent: Any, **_: Any) -> Any:
    """Eager takes a square root for the number 0.5, and follows C's `pow` for a tensor."""
    x = _wide(input)
    return np.all(np.abs(_wide(exponent)) == 0.5) & np.signbit(x) & ((x == 0) | np.isinf(x))


def _mvlgamma(eps: float, input: Any, p: int, **_: Any) -> Any:
    """PyTorch leaves it undefined where an argument of Gamma is negative."""
    return _wide(input) < (p - 1) / 2


def _lcm_overflows(input: Any, other: Any, **_: Any) -> Any:
    """The sign of a multiple that wraps depends on where the absolute value is taken."""
    highest = dtypes.limits(np.result_type(input, other))[1]
    return np.asarray(np.frompyfunc(math.lcm, 2, 1)(input, other) > highest)


_UNDECIDED: dict[str, Callable[..., Any]] = {
    "softplus": _softplus,
    "div": _div,
    "round": _round,
    "isclose": _isclose,
    "mvlgamma": _mvlgamma,
    "pow": _pow,
    "float_power": _pow,
}


def named_arguments(op: Op, call: Call) -> dict[str, Any]:
    """Every argument of a call that the op takes, by name and with the defaults."""
    bound = inspect.signature(function_of(op)).bind(*call.args, **call.kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


def undecided(op: Op, call: Call) -> Any:
    """The elements of a pointwise result that are not judged."""
    if not op.traits.elementwise:
        return False
    if not all(np.isfinite(_wide(x)) for x in _parameters(op, call)):
        return True
    if op.name == "lcm":
        return _lcm_overflows(**named_arguments(op, call))
    rule = None if isinstance(op, Prim) else _UNDECIDED.get(short_name(op))
    inexact = [x.dtype for x in call.arrays() if x.dtype in dtypes.INEXACT]
    if rule is None or not (inexact or any(type(x) is float for x in call.leaves())):
        return False
    eps = max(float(dtypes.finfo(dtype).eps) for dtype in inexact or [dtypes.float32])
    with np.errstate(all="ignore"):
        return rule(eps, **named_arguments(op, call))


def adjusted(op: Op, call: Call, expected: Expected) -> Expected:
    """`expected`, mended where the slope and the zeros of a formula mislead."""
    if op.name == "lerp":
        # The end must be reached however far away the start is. Its zeros depend on the spelling.
        at_end = _wide(named_arguments(op, call)["weight"]) == 1
        scale = np.where(at_end, np.abs(expected.high), expected.scale)
        return replace(expected, scale=scale, zero_sign_defined=False)
    if op.name == "sinc" and expected.value.dtype in dtypes.FLOATING:
        # Far out, every float is a root, so that no step shows the slope.
        far = np.abs(_wide(named_arguments(op, call)["input"])) > 2**10
        return replace(expected, scale=np.where(far, 1.0, expected.scale))
    return expected


def _parameters(op: Op, call: Call) -> list[Any]:
    roles = roles_of(op)
    given = dict(zip(roles, call.args, strict=False)) | call.kwargs
    return [x for key, x in given.items() if roles.get(key) is Role.PARAMETER and x is not None]


def with_ties_settled(op: Op, call: Call, actual: list[Any], wanted: list[Any]) -> list[Any]:
    """`actual`, with the `wanted` indices in place of others that name equal elements."""
    name = short_name(op)
    if not op.traits.ties:
        return actual
    if call.kwargs.get("stable") or (name != "argsort" and len(wanted) < 2):
        return actual
    x, ours, theirs = call.arrays()[0], wanted[-1], actual[-1]
    position = 2 if name in ("kthvalue", "topk") else 1
    dim = call.args[position] if len(call.args) > position else call.kwargs.get("dim", -1)
    if not (x.ndim and isinstance(theirs, np.ndarray) and theirs.dtype == ours.dtype):
        return actual
    if theirs.shape != ours.shape or np.any((theirs < 0) | (theirs >= x.shape[dim])):
        return actual
    indices = [i if i.ndim == x.ndim else np.expand_dims(i, dim) for i in (ours, theirs)]
    a, b = (np.take_along_axis(x, index, dim) for index in indices)
    distinct = np.all(np.diff(np.sort(indices[1], dim), axis=dim))
    with np.errstate(invalid="ignore"):
        equal = np.all((a == b) | ((a != a) & (b != b)))
    return [*actual[:-1], ours] if distinct and equal else actual
