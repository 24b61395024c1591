"""`check`: run a candidate on an op's inputs, judge each call, and report what is wrong."""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

import prims
import refs
from decomp.names import resolve
from decomp.oracle import pytorch
from decomp.oracle.candidates import ARRAYS, Candidate
from decomp.oracle.comparing import Kind
from decomp.oracle.entries import calls_for
from decomp.oracle.examples import Example, Examples
from decomp.oracle.inputs.given import given_calls
from decomp.oracle.judging import Judge
from decomp.oracle.noise.formats import PRECISIONS, Precision
from decomp.oracle.oracles import oracle_for
from decomp.oracle.references import Reference
from decomp.oracle.report import Report
from decomp.oracle.survey import Survey
from decomp.oracle.sweeps import Sweep, swept_dtypes
from decomp.oracle.tables import under_table
from decomp.table import is_decomposition
from prims import dtypes as all_dtypes
from prims.core import Op, using
from prims.dtypes import DType, as_dtype
from prims.errors import DTypeError

#: float32 comes first, so that a fault of every dtype is shown in it.
_FIRST = (refs.float32, refs.float16, refs.bfloat16, refs.float64, refs.int32, refs.int64)
_LAST = (refs.int16, refs.int8, refs.uint8, refs.bool, refs.complex64, refs.complex128)
_EVERY_DTYPE = [*_FIRST, *_LAST, *sorted(all_dtypes.ALL - {*_FIRST, *_LAST}, key=str)]
#: The share of its calls that each dtype but float32 gets when none was asked for.
_BRIEF = 0.125
_ABOUT_VALUES = {Kind.VALUE, Kind.SPECIAL_VALUE, Kind.GRADIENT}


def check(
    op: object,
    candidate: Callable[..., object] | None = None,
    *,
    dtypes: Iterable[object] | None = None,
    oracle: str | Callable[..., object] = "exact",
    arrays: str = "numpy",
    inputs: object = None,
    max_ulp: float | None = None,
    flush_subnormals: bool = False,
    exhaustive: bool = False,
    seed: int = 0,
    executor: Executor | None = None,
    like: object = None,
    sizes: Mapping[str, Sequence[int]] | None = None,
    precision: str | None = None,
    backward: bool = False,
) -> Report:
    """Look for calls on which the kernel `candidate` does not compute the reference `op`.

    Args:
        op: a ref or a prim, or its name. With `like`, also a PyTorch function or module, a
            function of refs, or a Graph.
        candidate: a function that is called as the reference is; None for an op's own ref.
        dtypes: those to try, one at a time. None tries float32 in full, the other twelve briefly,
            and operands of mixed dtypes.
        oracle: 'exact', 'torch' for PyTorch's eager mode, or a function that gives the values.
        arrays: what the candidate and a function oracle are handed: 'numpy', 'refs' or 'torch'.
            A candidate that is handed refs also has its gradient checked.
        inputs: calls to add: arrays, tuples of arguments, dicts of them, or `(args, kwargs)`.
        max_ulp: one bound on the error, in place of that which widens with the condition number.
        flush_subnormals: accept zero in place of a subnormal input or result.
        exhaustive: in place of the usual calls, try every bit pattern of a unary op at its default
            parameters: in float16 and bfloat16, or those of them and float32 that `dtypes` names.
        seed: picks the random inputs.
        executor: runs the chunks of an exhaustive check; by default, a thread on each core does.
        like: an example call, or a function that makes one. In place of the usual calls, the
            candidate gets the example, and other values in tensors that are like the example's.
        sizes: for each parameter of the function `like`, the values that the candidate takes.
        precision: what the operands of a matrix product may be rounded to: 'tf32', 'float16',
            'bfloat16' or 'fp8'.
        backward: judge the gradient of each floating input and parameter too.

    Raises:
        ValueError: if the reference cannot be read, or the example is too large to check.
    """
    _require_options(candidate, arrays, max_ulp, seed, precision)
    if executor is not None and not exhaustive:
        raise ValueError("check: an executor runs only exhaustive checks. Pass exhaustive=True.")
    if like is not None and (exhaustive or dtypes is not None):
        raise ValueError(
            "check: with like, the dtypes and shapes are the example's. Leave out dtypes and "
            "exhaustive."
        )
    examples = None if like is None and sizes is None else Examples(like, sizes, seed)
    arrays = examples.first.arrays if examples else arrays
    with using(overrides={}):  # A table that is in use has no say in the reference.
        reference = _reference(op, examples, oracle != "exact" or inputs is not None, backward)
    subject = _subject(reference, candidate, arrays, examples, backward)
    judge = Judge(
        reference,
        under_table(subject, is_own=candidate is None),
        oracle_for(reference.op, oracle, arrays) if reference.op else None,
        max_ulp,
        flush_subnormals,
        simulates=oracle == "exact",
        precision=precision,
        backward=backward,
        frozen=_frozen(reference, examples.first) if examples else (),
        seed=seed,
    )
    chosen = _EVERY_DTYPE if dtypes is None else _as_dtypes(dtypes)
    given = given_calls(reference.op, inputs) if reference.op and inputs is not None else []

    def surveyed(judge: Judge) -> Survey:
        survey = Survey(judge, Report(reference.name))
        if examples:
            survey.take_examples(examples)
        elif reference.op and exhaustive:
            own = None if judge.candidate.function is reference.op.function else judge.candidate
            sweep = Sweep(reference.name, own, oracle, arrays, max_ulp, flush_subnormals)
            for dtype in swept_dtypes(reference.op, None if dtypes is None else chosen):
                survey.take_sweep(sweep, dtype, executor)
        elif reference.op:
            _take_own_calls(survey, reference.op, chosen, dtypes is None)
        for call in given:
            survey.take(call)
        return survey

    with using(overrides={}):
        survey = surveyed(judge)
        report = survey.finished()
        report.notes += filter(None, [_precision_note(survey, surveyed)])
    return report


def _take_own_calls(survey: Survey, op: Op, chosen: list[DType], is_every: bool) -> None:
    for dtype in chosen:
        effort = _BRIEF if is_every and dtype != all_dtypes.float32 else 1
        for index, call in enumerate(calls_for(op, dtype, survey.judge.seed, effort, is_every)):
            if isinstance(survey.take(call, dtype.name).refusal, DTypeError) and index == 0:
                break


def _reference(
    given: object, examples: Examples | None, needs_op: bool, backward: bool
) -> Reference:
    """Whatever keeps the reference from being read is raised before the kernel is ever run."""
    try:
        reference = Reference.of_op(resolve(given))
    except TypeError:
        if not callable(given):
            raise
        if examples is None or needs_op:
            raise TypeError(
                f"check: {getattr(given, '__name__', type(given).__name__)!r} is not an op, so it "
                "needs an example call as like=, and takes neither inputs nor oracle. Or make it "
                "an op with decomp.define_op."
            ) from None
        first = examples.first
        reference = Reference.read(given, first.call, first.arrays, first.devices, backward)
    if examples:
        reference.require_readable(examples.first.call, backward)
    return reference


def _subject(
    reference: Reference,
    function: Callable[..., object] | None,
    arrays: str,
    examples: Examples | None,
    backward: bool,
) -> Candidate:
    """The candidate, with the tensors in which it finds the reference's state."""
    if function is None:
        if reference.op is None:
            raise TypeError(f"check: pass the kernel that is to be held to {reference.name!r}.")
        return replace(reference.written, arrays="refs" if backward else "numpy")
    arrays = "refs" if is_decomposition(function) else arrays
    if backward and arrays == "numpy":
        raise ValueError(
            "check: NumPy arrays have no gradients. With backward=True, hand the kernel tensors of "
            "PyTorch's or of refs, by like or by arrays."
        )
    # A kernel that is no module may still use the reference's own parameters.
    state = reference.written.state
    if state and pytorch.is_module(function):
        state = pytorch.counterparts(reference.written.function, function) or state
    return Candidate(function, arrays, examples.first.devices if examples else ("cpu",), state)


def _frozen(reference: Reference, example: Example) -> set[int]:
    """The inputs that do not require grad, where others of their kind do."""
    state = [getattr(x, "requires_grad", False) for x in reference.written.state.values()]
    marks = [x or not any(group) for group in (example.requires_grad, state) for x in group]
    return {place for place, is_marked in enumerate(marks) if not is_marked}


def _precision_note(survey: Survey, surveyed: Callable[[Judge], Survey]) -> str | None:
    """Name the finest precision, if any, under which a check that failed would find nothing."""
    if not survey.witnesses or not survey.witnesses.keys() <= _ABOUT_VALUES:
        return None
    judge, call = survey.judge, next(iter(survey.witnesses.values())).call
    traced = judge.traced(call)
    if traced is None or not any(node.op is prims.matmul for node in traced.graph.nodes):
        return None
    operands = [x.dtype for x in call.inputs()]
    # float16 has the digits of tf32, and whole networks are not run in fp8.
    skipped = [*["float16"] * (not traced.is_quick), *["fp8"] * traced.is_network]
    for name in (name for name in PRECISIONS if name not in skipped):
        lower = replace(judge, precision=name)
        is_lower = Precision.of(operands, name).is_wider_than(
            Precision.of(operands, judge.precision)
        )
        if is_lower and not lower(call).findings:
            if not traced.is_quick:
                return f"this call would pass with precision={name!r}."
            if not (other := surveyed(lower)).witnesses and other.finished().ok:
                return f"the kernel would pass with precision={name!r}."
    return None


def _require_options(
    candidate: object, arrays: str, max_ulp: object, seed: object, precision: object
) -> None:
    if precision not in (None, *PRECISIONS):
        raise ValueError(f"check: precision must be one of {(*PRECISIONS,)}, got {precision!r}.")
    if candidate is not None and not callable(candidate):
        raise TypeError(f"check: the candidate must be a function or None, got {candidate!r}.")
    if arrays not in ARRAYS:
        raise ValueError(f"check: arrays must be one of {ARRAYS}, got {arrays!r}.")
    if max_ulp is not None and not (isinstance(max_ulp, numbers.Real) and float(max_ulp) >= 0):
        raise ValueError(f"check: max_ulp must be a number that is 0 or more, got {max_ulp!r}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"check: seed must be an int that is 0 or more, got {seed!r}.")


def _as_dtypes(given: object) -> list[DType]:
    """Dtypes from one or several, in any spelling, PyTorch's too."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    try:
        return list(dict.fromkeys(as_dtype(pytorch.from_dtype(x)) for x in several))
    except TypeError:
        known = all_dtypes.listed(all_dtypes.ALL)
        raise TypeError(f"check: dtypes must be among {known}; got {given!r}.") from None
