"""Running an op without a formula in ever finer arithmetic, until its results are known."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from decomp.names import function_of
from decomp.oracle.composite.interpreter import LostError, Unrounded, eps_of
from decomp.oracle.expected import Expected, of_exact_array
from decomp.oracle.numerics.complexes import parts
from decomp.oracle.numerics.hardware import EXTENDED, Hardware
from decomp.oracle.numerics.intervals import Arithmetic
from decomp.oracle.numerics.rounding import ladder, narrowed, rounded
from prims import dtypes
from prims.core import Attrs, Op, Tracer, Value
from prims.graph import leaves, substitute
from prims.transforms.tape import Tape
from prims.values import as_value
from refs.core import is_tensor, value_of, wrap

#: The most operations that are repeated in mpmath for a judge, who is in a hurry.
_MOST_WORK = 200_000
#: With this many bits, numbers that still cannot be told apart are equal.
_BITS_TO_GUESS = 400
_POINTS = Hardware(np.float64, neglects=True), Hardware(np.longdouble, neglects=True)


def _expected(run: Unrounded, x: Value, strict: bool) -> Expected:
    exact = run.exact(x)
    if isinstance(exact, np.ndarray):
        return of_exact_array(np.array(exact), x.shape, run.keeps_zero_signs)
    if run.arithmetic.neglects and run.finest * 2.0**-10 < run.arithmetic.eps:
        raise LostError
    found = rounded(exact.box, x.dtype, each_part=strict)
    width = sum(run.arithmetic.floats(part.width) for part in parts(exact.box))
    negligible = (width <= exact.drift / 16) & (width < np.inf)
    if not np.all(found.certain if strict else found.certain | negligible):
        raise LostError
    scale = (exact.drift / eps_of(x.dtype)).astype(np.float64)
    return Expected(narrowed(found.value, x.dtype), found.high, found.low, scale, False).reshaped(
        x.shape
    )


def _run(run: Unrounded, op: Op, arguments: Any, strict: bool) -> Any:
    def expected(x: Any) -> Any:
        x = value_of(x) if is_tensor(x) else x
        return _expected(run, x, strict) if isinstance(x, np.ndarray | Tracer) else x

    args, kwargs = substitute(arguments, lambda x: wrap(x) if isinstance(x, np.ndarray) else x)
    with run.recording(tape=Tape(), grad=False):
        return substitute(function_of(op)(*args, **kwargs), expected)


def _arithmetics(double: bool, strict: bool) -> Iterator[Arithmetic]:
    """A drift bounds the errors of a finer arithmetic too, so a judge first does without boxes."""
    if not strict and (not double or EXTENDED.bits >= 64):
        yield _POINTS[double]
    yield from ladder(dtypes.float64 if double else dtypes.float32)


def through_prims(op: Op, args: Sequence[Any], kwargs: Attrs, strict: bool) -> Any:
    """The results of a call on arrays, with an Expected for each tensor.

    If `strict` each is correctly rounded; else its error is only a small part of its drift.
    """
    arguments = substitute(
        (args, kwargs), lambda x: as_value(x) if isinstance(x, np.ndarray) else x
    )
    inputs = [x for x in leaves(arguments) if isinstance(x, np.ndarray)]
    double = any(x.dtype in (dtypes.float64, dtypes.complex128) for x in inputs)
    double |= any(
        x in (dtypes.float64, dtypes.complex128)
        for x in leaves(arguments)
        if isinstance(x, np.dtype)
    )
    work = 0
    for arithmetic in _arithmetics(double, strict):
        if arithmetic.dtype == object and not strict and work > _MOST_WORK:
            break
        run = Unrounded(arithmetic, inputs)
        try:
            result = _run(run, op, arguments, strict)
        except LostError:
            work += run.work
            continue
        if not (strict and run.guessed and arithmetic.bits < _BITS_TO_GUESS):
            return result
    raise ArithmeticError(f"{op}: the exact value of this call could not be decided.")
