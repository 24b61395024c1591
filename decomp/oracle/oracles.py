"""The three sources of what a call must give: exact arithmetic, PyTorch, or a user's function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from decomp.oracle.arrays import copied, wide_dtype
from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate, Run, torch_function
from decomp.oracle.entries import entry_of
from decomp.oracle.expected import Accuracy, Expected, NormwiseError, of_exact_array
from decomp.oracle.truth import truth
from prims.core import Array, Op
from prims.dtypes import DType
from prims.graph import leaves


@dataclass(frozen=True)
class Answer:
    """What a call must give, or the error with which it must be refused."""

    #: The leaves of the result, with an Expected for each tensor.
    results: list[Any]
    several: bool = False
    error: BaseException | None = None
    #: Whether the values carry rounding errors of their own.
    rounded: bool = False
    #: Whether they are only one right answer, so that a kernel's is judged by its residuals.
    normwise: bool = False


class NoAnswerError(Exception):
    """The oracle cannot say what a call must give, so what the candidate gave is not compared."""


class Unsupported(NoAnswerError):
    """Raised by a kernel for a call outside its domain, which `check` then counts as skipped."""


Oracle: TypeAlias = Callable[[Call], Answer]


def oracle_for(op: Op, oracle: str | Callable[..., object], arrays: str) -> Oracle:
    """The oracle that `check` was asked for."""
    if callable(oracle):
        function = Candidate(oracle, arrays)
        return lambda call: _by_function(op, function, call)
    if oracle == "exact":
        return lambda call: exact_answer(op, call)
    if oracle != "torch":
        raise ValueError(f"check: oracle must be 'exact', 'torch' or a function, got {oracle!r}.")
    eager = torch_function(op)
    if eager is None:
        raise ValueError(f"check: PyTorch has no {op} to be the oracle. Use oracle='exact'.")
    return lambda call: _by_torch(op, Candidate(eager, "torch"), call)


def exact_answer(op: Op, call: Call, accuracy: Accuracy = Accuracy.JUDGING) -> Answer:
    """What exact arithmetic says that the call must give."""
    own = call.map(copied)
    try:
        result = truth(op, own.args, own.kwargs, accuracy)
    except Exception as error:
        run = Candidate(op.function).run(call)
        if run.error is not None:
            return Answer([], error=run.error)
        if isinstance(error, NormwiseError) and entry_of(op).residuals:
            return answer_from(run, Answer([], normwise=True))
        raise NoAnswerError(f"{type(error).__name__}: {error}") from error
    return Answer(
        leaves(result), isinstance(result, list | tuple), rounded=accuracy is Accuracy.DOUBLE
    )


def _by_torch(op: Op, eager: Candidate, call: Call) -> Answer:
    run, exact = eager.run(call), exact_answer(op, call)
    if run.error is None:
        return answer_from(run, exact, keep_dtype=True)
    if exact.error is None and "not implemented for" in str(run.error):
        return exact  # PyTorch only lacks a CPU kernel for the dtype.
    return Answer([], error=run.error)


def _by_function(op: Op, function: Candidate, call: Call) -> Answer:
    """The op itself says which calls are refused and what the dtypes are; the function, values."""
    exact = exact_answer(op, call)
    if exact.error is not None:
        return exact
    run = function.run(call)
    if run.error is not None:
        raise NoAnswerError(f"the oracle raised {type(run.error).__name__}: {run.error}")
    return answer_from(run, exact, keep_dtype=False)


def answer_from(run: Run, exact: Answer, keep_dtype: bool = True) -> Answer:
    """Another function's results as what is expected, with the exact ones' condition numbers."""
    results = []
    for index, x in enumerate(run.results):
        known = exact.results[index] if len(exact.results) == len(run.results) else None
        if isinstance(known, Expected) and np.shape(x) == known.value.shape:
            x = np.asarray(x)
            given = _as_expected(x, x.dtype if keep_dtype else known.value.dtype)
            x = replace(given, scale=known.scale, zero_sign_defined=known.zero_sign_defined)
        elif isinstance(x, np.ndarray):
            x = _as_expected(x, x.dtype)
        results.append(x)
    return Answer(results, run.several, rounded=True, normwise=exact.normwise)


def _as_expected(x: Array, dtype: DType) -> Expected:
    with np.errstate(all="ignore"):
        return replace(of_exact_array(x.astype(wide_dtype(dtype)), x.shape), value=x.astype(dtype))
