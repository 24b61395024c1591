"""`check`: run a candidate on an op's inputs, judge each call, and report what is wrong."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from decomp.names import resolve
from decomp.oracle import pytorch
from decomp.oracle.baselines import Baseline
from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate
from decomp.oracle.comparing import Kind
from decomp.oracle.entries import calls_for, entry_of, has_formula
from decomp.oracle.examples import Example, Examples
from decomp.oracle.inputs.given import given_calls
from decomp.oracle.isolation import TIMEOUT, Isolated, isolated
from decomp.oracle.judging import Judge
from decomp.oracle.noise.formats import Precision
from decomp.oracle.options import EVERY_DTYPE, CheckOptions, as_dtypes
from decomp.oracle.oracles import NoAnswerError, oracle_for
from decomp.oracle.references import Reference
from decomp.oracle.replays import Replay, replay_of
from decomp.oracle.report import Report, combined
from decomp.oracle.survey import Survey
from decomp.oracle.sweeps import Sweep, swept_dtypes
from decomp.oracle.tables import as_written, skipping_what_it_declines, under_table
from decomp.oracle.triage import Triage, ignored_kinds
from decomp.table import Table, as_table, is_decomposition, registered, use
from prims.core import Op, using
from prims.dtypes import DType
from prims.errors import DTypeError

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
    ignore: Iterable[str] = (),
    baseline: object = None,
    isolate: bool = False,
    timeout: float | None = None,
) -> Report:
    """Look for calls on which the kernel `candidate` does not compute the reference `op`.

    Args:
        op: a ref or a prim, or its name. With `like`, also a PyTorch function or module, a
            function of refs, or a Graph. Or a Table, to check each rule that is registered in it.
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
        ignore: kinds of finding to leave out, or 'subnormals' or 'extreme range'.
        baseline: an earlier report, or the path of its JSON. Only what it lacks then fails.
        isolate: run the candidate in a process of its own, so that a crash or a hang is a finding.
        timeout: with `isolate`, the seconds that a call may take; by default 30. The first call in
            a process, which may have to compile, gets twice that.

    Raises:
        ValueError: if the reference or the baseline cannot be read, or the example is too large.
    """
    options = CheckOptions(
        dtypes=None if dtypes is None else as_dtypes(dtypes),
        oracle=oracle,
        arrays=arrays,
        inputs=inputs,
        max_ulp=max_ulp,
        flush_subnormals=flush_subnormals,
        exhaustive=exhaustive,
        seed=seed,
        executor=executor,
        like=like,
        sizes=sizes,
        precision=precision,
        backward=backward,
        ignored=ignored_kinds(() if ignore is None else ignore),
        baseline=None if baseline is None else Baseline.read(baseline),
        isolate=isolate,
        timeout=timeout,
    )
    if isinstance(op, Mapping):
        return _check_table(as_table(op), candidate, options)
    prepared = Check.of(op, candidate, options)
    if options.baseline and options.baseline.is_single:
        options.baseline.require_any([prepared.name])
    return prepared.report()


def _check_table(table: Table, candidate: object, options: CheckOptions) -> Report:
    """Each rule is checked alone, and is called as a table calls it."""
    if any(x is not None for x in (candidate, options.like, options.inputs)):
        raise TypeError(
            "check: a table holds the candidates, for several ops. Leave out candidate, like and "
            "inputs, or check one op."
        )
    reports = []
    for op, rule in registered(table):
        with use({op: skipping_what_it_declines(rule)}):
            reports.append(Check.of(op, None, options).report())
    report = combined("table", reports)
    report.notes += ["no rule is registered in this table."] * (not reports)
    return report


@dataclass(frozen=True)
class Check:
    """A check that is ready to run: its judge, and where its calls come from."""

    name: str
    judge: Judge
    options: CheckOptions
    examples: Examples | None
    #: Calls to try after the others.
    given: list[Call]
    replay: Callable[[Call, Judge], Replay] = replay_of
    #: For the report, on how the check was set up.
    notes: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        op: object,
        candidate: Callable[..., object] | None,
        options: CheckOptions,
        name: str | None = None,
    ) -> "Check":
        """Whatever keeps the check from running is raised here, before the kernel is called."""
        if candidate is not None and not callable(candidate):
            raise TypeError(f"check: the candidate must be a function or None, got {candidate!r}.")
        like, sizes, inputs, oracle = options.like, options.sizes, options.inputs, options.oracle
        examples = None if like is None and sizes is None else Examples(like, sizes, options.seed)
        arrays = examples.first.arrays if examples else options.arrays
        with using(overrides={}):  # A table that is in use has no say in the reference.
            needs_op = oracle != "exact" or inputs is not None
            reference = _reference(op, examples, needs_op, options.backward)
        subject = _subject(reference, candidate, arrays, examples, options.backward)
        if reference.op and candidate is not None:
            subject = as_written(subject, op, reference.op)
        name = name or reference.name
        known = options.baseline.failures.get(name, ()) if options.baseline else ()
        judge = Judge(
            reference,
            under_table(subject, is_own=candidate is None),
            oracle_for(reference.op, oracle, arrays) if reference.op else None,
            options.max_ulp,
            options.flush_subnormals,
            simulates=oracle == "exact",
            precision=options.precision,
            backward=options.backward,
            frozen=_frozen(reference, examples.first) if examples else (),
            seed=options.seed,
            triage=Triage(options.ignored, tuple(known)),
        )
        given = given_calls(reference.op, inputs) if reference.op and inputs is not None else []
        return cls(name, judge, options, examples, given)

    def report(self) -> Report:
        """Run the check."""
        judge, options = self.judge, self.options
        with using(overrides={}), contextlib.ExitStack() as stack:
            if options.isolate:
                apart = isolated(judge.candidate, options.timeout or TIMEOUT, options.prepare)
                judge = replace(judge, candidate=stack.enter_context(apart))
            survey = self._surveyed(judge)
            if isinstance(judge.candidate, Isolated):
                judge.candidate.worker.renew_budget()
            report = survey.finished()
            with contextlib.suppress(NoAnswerError):
                report.notes += filter(None, [_precision_note(survey, self._surveyed)])
        report.notes += self.notes
        report.oracle = _kind_of_oracle(judge.reference.op, options.oracle)
        if options.baseline and self.name not in options.baseline.failures:
            report.notes.append(f"{options.baseline.name} has no report on {self.name}.")
        return report

    def _surveyed(self, judge: Judge) -> Survey:
        survey = Survey(judge, Report(self.name), self.replay)
        self.put_calls_to(survey)
        return survey

    def put_calls_to(self, survey: Survey) -> None:
        """Have `survey` take each call of this check."""
        judge, options, op = survey.judge, self.options, self.judge.reference.op
        if self.examples:
            survey.take_examples(self.examples)
        elif op and options.exhaustive:
            is_own = judge.candidate.function is op.function and not options.isolate
            sweep = Sweep(
                op.name, None if is_own else judge.candidate, options.oracle, options.arrays,
                options.max_ulp, options.flush_subnormals, judge.triage,
            )  # fmt: skip
            for dtype in swept_dtypes(op, options.dtypes):
                survey.take_sweep(sweep, dtype, options.executor)
        elif op:
            is_every = options.dtypes is None
            _take_own_calls(
                survey, op, EVERY_DTYPE if options.dtypes is None else options.dtypes, is_every
            )
        for call in self.given:
            survey.take(call)


def _take_own_calls(survey: Survey, op: Op, chosen: list[DType], is_every: bool) -> None:
    for dtype in chosen:
        effort = _BRIEF if is_every and dtype != entry_of(op).usual_dtype else 1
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


def _kind_of_oracle(op: Op | None, oracle: object) -> str:
    if oracle != "exact":
        return "function" if callable(oracle) else "torch"
    return "reference" if op is None else "formula" if has_formula(op) else "ref"


def _precision_note(survey: Survey, surveyed: Callable[[Judge], Survey]) -> str | None:
    """Name the finest precision, if any, under which a check that failed would find nothing."""
    if not survey.new or any(x.finding.kind not in _ABOUT_VALUES for x in survey.new):
        return None
    judge, call = survey.judge, next(iter(survey.new)).call
    if (traced := judge.traced(call)) is None:
        return None
    operands = [x.dtype for x in call.inputs()]
    declared = Precision.of(operands, judge.precision)
    for name in traced.precisions():
        lower = replace(judge, precision=name)
        is_lower = Precision.of(operands, name).is_wider_than(declared)
        if is_lower and not lower(call).findings:
            if not traced.is_quick:
                return f"this call would pass with precision={name!r}."
            if not (other := surveyed(lower)).new and other.finished().ok:
                return f"the kernel would pass with precision={name!r}."
    return None
