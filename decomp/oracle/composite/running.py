"""Running an op without a formula in ever finer arithmetic, until its results are known."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from decomp.oracle.calls import Call
from decomp.oracle.composite.interpreter import LostError, Unrounded, computation_eps
from decomp.oracle.expected import Accuracy, Expected, of_exact_array
from decomp.oracle.numerics.complexes import width
from decomp.oracle.numerics.hardware import EXTENDED, Hardware
from decomp.oracle.numerics.intervals import Arithmetic
from decomp.oracle.numerics.rounding import ladder, narrowed, rounded
from prims import dtypes
from prims.core import Attrs, Tracer, Value
from prims.graph import substitute
from prims.transforms.tape import Tape
from prims.values import as_value
from refs.core import is_tensor, wrap

#: `check` recomputes a call in mpmath only up to this many operations.
_MOST_WORK = 200_000
#: With this many bits, numbers that still cannot be told apart are equal.
_BITS_TO_GUESS = 400
_DOUBLE_POINTS, _EXTENDED_POINTS = (Hardware(x, neglects=True) for x in (np.float64, np.longdouble))


def _expected(run: Unrounded, x: Value, accuracy: Accuracy) -> Expected:
    exact, strict = run.exact(x), accuracy is Accuracy.STRICT
    if isinstance(exact, np.ndarray):
        return of_exact_array(np.array(exact), x.shape, run.keeps_zero_signs)
    too_coarse = run.arithmetic.neglects and run.finest * 2.0**-10 < run.arithmetic.eps
    if too_coarse and accuracy is not Accuracy.DOUBLE:
        raise LostError
    found = rounded(exact.box, x.dtype, each_part=strict)
    span = width(exact.box)
    share = 4 if accuracy is Accuracy.DOUBLE else 1 / 16
    negligible = (span <= exact.error * share) & (span < np.inf)
    if not np.all(found.certain if strict else found.certain | negligible):
        raise LostError
    scale = (exact.error / computation_eps(x.dtype)).astype(np.float64)
    return Expected(narrowed(found.value, x.dtype), found.high, found.low, scale, False).reshaped(
        x.shape
    )


def _run(run: Unrounded, function: Callable[..., object], call: Call, accuracy: Accuracy) -> object:
    def expected(x: object) -> object:
        is_value = is_tensor(x) or isinstance(x, np.ndarray | Tracer)
        return _expected(run, as_value(x), accuracy) if is_value else x

    call = call.map(wrap)
    with run.recording(tape=Tape(), grad=False):
        return substitute(function(*call.args, **call.kwargs), expected)


def _arithmetics(double: bool, accuracy: Accuracy) -> Iterator[Arithmetic]:
    """The running error bound covers a finer arithmetic too, so `check` first tries bare points."""
    if accuracy is Accuracy.DOUBLE or (accuracy is Accuracy.JUDGING and not double):
        yield _DOUBLE_POINTS
    elif accuracy is Accuracy.JUDGING and EXTENDED.bits >= 64:
        yield _EXTENDED_POINTS
    yield from ladder(dtypes.float64 if double else dtypes.float32)


def through_prims(
    function: Callable[..., object], args: Sequence[object], kwargs: Attrs, accuracy: Accuracy
) -> object:
    """The results of a function of Tensors on arrays, with an Expected for each tensor."""
    call = Call(tuple(args), dict(kwargs)).map(as_value)
    named = {getattr(x, "dtype", x) for x in call.leaves() if isinstance(x, np.ndarray | np.dtype)}
    double = not named.isdisjoint((dtypes.float64, dtypes.complex128))
    work, strict = 0, accuracy is Accuracy.STRICT
    for arithmetic in _arithmetics(double, accuracy):
        if arithmetic.dtype == object and not strict and work > _MOST_WORK:
            break
        run = Unrounded(arithmetic, call.arrays())
        try:
            result = _run(run, function, call, accuracy)
        except LostError:
            work += run.work
            continue
        if not (strict and run.guessed and arithmetic.bits < _BITS_TO_GUESS):
            return result
    raise ArithmeticError(
        f"{function.__name__}: the exact value of this call could not be decided."
    )
