"""`check`: run a candidate on an op's inputs, judge each call, and report what is wrong."""

import numbers
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, field

import numpy as np

import refs
from decomp.names import resolve
from decomp.oracle.calls import Call
from decomp.oracle.candidates import ARRAYS, Candidate
from decomp.oracle.comparing import Kind
from decomp.oracle.entries import calls_for, has_inputs
from decomp.oracle.gradients import gradient_findings
from decomp.oracle.inputs.given import given_calls
from decomp.oracle.judging import Finding, Judge, Verdict, described
from decomp.oracle.oracles import NoAnswerError, Unsupported, oracle_for
from decomp.oracle.report import Failure, Report, Tally
from decomp.oracle.shrinking import shrunk
from decomp.oracle.sweeps import Sweep, patterns, swept_dtypes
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
_MOST_POINTS = 20_000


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
) -> Report:
    """Look for calls on which `candidate` is not the operator `op`.

    Args:
        op: a ref or a prim, or its name.
        candidate: a function with the op's signature in PyTorch; None for the op's own ref.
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
    """
    op = resolve(op)
    _require_options(candidate, arrays, max_ulp, seed)
    if executor is not None and not exhaustive:
        raise ValueError("check: an executor runs only exhaustive checks. Pass exhaustive=True.")
    chosen = _EVERY_DTYPE if dtypes is None else _as_dtypes(dtypes)
    given = [] if inputs is None else given_calls(op, inputs)
    if candidate is None:
        subject = Candidate(op.function)
    else:
        subject = Candidate(candidate, "refs" if is_decomposition(candidate) else arrays)
    subject = under_table(subject, is_own=candidate is None)
    judge = Judge(op, subject, oracle_for(op, oracle, arrays), max_ulp, flush_subnormals)
    survey = Survey(judge, Report(op.name))
    with using(overrides={}):
        if exhaustive:
            own = None if subject.function is op.function else subject
            sweep = Sweep(op.name, own, oracle, arrays, max_ulp, flush_subnormals)
            for dtype in swept_dtypes(op, None if dtypes is None else chosen):
                survey.take_sweep(sweep, dtype, executor)
        for dtype in [] if exhaustive else chosen:
            effort = 1 if dtypes is not None or dtype == all_dtypes.float32 else _BRIEF
            for index, call in enumerate(calls_for(op, dtype, seed, effort, mixed=dtypes is None)):
                refusal = survey.take(call, dtype.name)
                if index == 0 and isinstance(refusal, DTypeError):
                    break
        for call in given:
            survey.take_given(call)
        return survey.finished()


def _require_options(candidate: object, arrays: str, max_ulp: object, seed: object) -> None:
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
    names = [str(x).removeprefix("torch.") if type(x).__module__ == "torch" else x for x in several]
    try:
        return list(dict.fromkeys(map(as_dtype, names)))
    except TypeError:
        known = all_dtypes.listed(all_dtypes.ALL)
        raise TypeError(f"check: dtypes must be among {known}; got {given!r}.") from None


@dataclass
class Survey:
    """Gathers the verdicts on many calls into a report."""

    judge: Judge
    report: Report
    #: For each kind of fault, the first call that had it, and the number of calls in each dtype.
    _first: dict[Kind, tuple[Call, Finding]] = field(default_factory=dict)
    _counts: dict[Kind, Counter[str]] = field(default_factory=dict)
    _unanswered: Counter[str] = field(default_factory=Counter)
    _refusal: BaseException | None = None

    def take(self, call: Call, dtype: str) -> BaseException | None:
        """Judge a call, and return the error that it must be refused with, if any."""
        try:
            verdict = self._verdict(call)
        except NoAnswerError as error:
            self._take_unanswered(error)
            return None
        tally = self.report.tallies.setdefault(dtype, Tally())
        tally.calls += 1
        tally.refusals += verdict.refusal is not None
        tally.failed += bool(verdict.findings)
        tally.values += sum(error.size for error in verdict.errors)
        tally.max_ulp = max([tally.max_ulp, *(float(e.max(initial=0)) for e in verdict.errors)])
        self._refusal = self._refusal or verdict.refusal
        self._keep_points(call, verdict)
        for finding in {x.kind: x for x in reversed(verdict.findings)}.values():
            self.record(call, finding, dtype)
        return verdict.refusal

    def _take_unanswered(self, error: NoAnswerError) -> None:
        self._unanswered[str(error).partition("\n")[0]] += 1
        if not isinstance(error, Unsupported):
            self.report.doubt = "some results could not be compared."

    def take_given(self, call: Call) -> None:
        """Judge a user's call, who should hear if there were no values to compare."""
        arrays = call.arrays()
        if refusal := self.take(call, arrays[0].dtype.name if arrays else "inputs"):
            self._unanswered[f"{self.judge.op} refuses the input: {described(refusal)}"] += 1

    def take_sweep(self, sweep: Sweep, dtype: DType, executor: Executor | None) -> None:
        """Judge every bit pattern of `dtype`."""
        tally = self.report.tallies.setdefault(dtype.name, Tally())
        for outcome in sweep.outcomes(dtype, executor):
            x, error = np.reshape(outcome.worst, (-1, 2)).T
            tally.calls += outcome.calls
            tally.failed += bool(outcome.findings)
            tally.values += outcome.values
            tally.max_ulp = max(tally.max_ulp, float(error.max(initial=0)))
            self.report.points.setdefault(dtype.name, []).append((x, error))
            for reason in outcome.unanswered:
                self._take_unanswered(reason)
            for finding in outcome.findings:
                self.record(Call((patterns(dtype, outcome.wrong_block),), {}), finding, dtype.name)

    def record(self, call: Call, finding: Finding, dtype: str) -> None:
        """Count a finding towards the failure of its kind."""
        self._first.setdefault(finding.kind, (call, finding))
        self._counts.setdefault(finding.kind, Counter())[dtype] += 1

    def _verdict(self, call: Call) -> Verdict:
        verdict, candidate = self.judge(call), self.judge.candidate
        if candidate.arrays == "refs" and verdict.errors:
            verdict.findings += gradient_findings(self.judge.op, candidate, call)
        return verdict

    def _findings(self, call: Call) -> list[Finding]:
        try:
            return self._verdict(call).findings
        except NoAnswerError:
            return []

    def _keep_points(self, call: Call, verdict: Verdict) -> None:
        """Keep each error beside the input at its place, or else beside the largest input."""
        x = next((x for x in call.arrays() if x.dtype in all_dtypes.FLOATING and x.size), None)
        if x is None or not verdict.errors or not verdict.errors[0].size:
            return
        dtype = x.dtype.name
        with np.errstate(invalid="ignore"):
            x, error = x.astype(np.float64), verdict.errors[0]
        if x.shape != error.shape:
            x, error = x.flat[np.argmax(np.abs(x))], error.max()
        step = x.size // _MOST_POINTS + 1
        self.report.points.setdefault(dtype, []).append(
            (x.ravel()[::step].copy(), error.ravel()[::step].copy())
        )

    def finished(self) -> Report:
        """The report, with each failure shrunk."""
        op, report = self.judge.op, self.report
        for kind in Kind:
            if kind in self._first:
                call, finding = shrunk(*self._first[kind], self._findings)
                report.failures.append(_failure(op, call, finding, self._counts[kind]))
        report.notes += [f"{n} not compared: {why}" for why, n in self._unanswered.most_common(3)]
        if not report.values and self._refusal is not None:
            report.notes.append(f"{op} refuses these calls: {described(self._refusal)}")
        if not report.tallies and not has_inputs(op):
            report.notes.append(f"{op} is random or has no inputs of its own; pass some as inputs.")
        return report


def _failure(op: Op, call: Call, finding: Finding, counts: Counter[str]) -> Failure:
    return Failure(
        str(finding.kind),
        call.source(_spelling(op)),
        call.args,
        call.kwargs,
        finding.expected,
        finding.actual,
        finding.index if np.prod(finding.shape) > 1 else None,
        finding.ulp,
        finding.bound,
        counts.total(),
        tuple(counts),
    )


def _spelling(op: Op) -> str:
    """How a pasted call names the op."""
    owner: object = refs
    for part in op.name.split("."):
        owner = getattr(owner, part, None)
    if getattr(owner, "op", None) is op:
        return f"refs.{op.name}"
    return f"refs.Tensor.{op.name}" if hasattr(refs.Tensor, op.name) else op.name
