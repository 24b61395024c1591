"""Gathering the verdicts on many calls into a report."""

import functools
import math
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field

import numpy as np

from decomp.oracle.arrays import widened
from decomp.oracle.calls import Call, described
from decomp.oracle.candidates import Run
from decomp.oracle.comparing import Comparison, Kind
from decomp.oracle.entries import has_inputs
from decomp.oracle.examples import Examples, Trial
from decomp.oracle.findings import Fatal, Finding, Verdict
from decomp.oracle.grouping import Fault, Findings, Shrink
from decomp.oracle.inputs.variations import ESSENTIAL, VARIATIONS
from decomp.oracle.judging import Judge
from decomp.oracle.noise.simulation import TooLargeToCheckError
from decomp.oracle.oracles import NoAnswerError, Unsupported
from decomp.oracle.patterns import ErrorMap
from decomp.oracle.replays import Replay, replay_of
from decomp.oracle.report import Failure, Report, Tally
from decomp.oracle.shrinking import descended, shrunk
from decomp.oracle.sweeps import Sweep, patterns
from decomp.oracle.triggers import OF_ELEMENTS, Circumstances
from prims import dtypes
from prims.dtypes import DType

_MOST_POINTS = 20_000
#: A check that would have passed a result with this relative error is inconclusive.
_TOO_COARSE = 0.1
#: The findings that leave the values to be judged on further calls.
_ABOUT_MEMORY = (Kind.MUTATION, Kind.ALIASING)
#: The findings that leave no values to be judged.
_PREVENT_COMPARING = (*Fatal, Kind.RAISED, Kind.STRUCTURE, Kind.SHAPE, Kind.DTYPE)


@dataclass
class Survey:
    """The verdicts so far."""

    judge: Judge
    report: Report
    #: Spells a failing call.
    replay: Callable[[Call, Judge], Replay] = replay_of
    #: The findings that the baseline lacks, and those that it has.
    new: Findings = field(default_factory=Findings)
    _known: Findings = field(default_factory=Findings)
    #: The places of the baseline's failures that were met again.
    _met: set[int] = field(default_factory=set)
    _failing_calls: int = 0
    _ended_early: bool = False
    _skipped: Counter[str] = field(default_factory=Counter)
    _unanswered: Counter[str] = field(default_factory=Counter)
    _notes: dict[str, None] = field(default_factory=dict)
    _refusal: BaseException | None = None
    #: For each result, the least relative error that would have failed some call.
    _sensitivities: dict[str, float] = field(default_factory=dict)
    _is_all_given: bool = True
    #: By dtype, whether a gradient was judged on one of the op's own calls.
    _gradients: dict[str, bool] = field(default_factory=dict)
    _widened: list[str] = field(default_factory=list)
    _previous: Run = field(default_factory=Run)

    def take(
        self,
        call: Call,
        dtype: str | None = None,
        repeats: bool = False,
        shrink: Shrink | None = None,
    ) -> Verdict:
        """Judge a call, and count it under `dtype` or else under that of its first array."""
        dtype = dtype or next((x.dtype.name for x in call.arrays()), "inputs")
        try:
            verdict = self.judge(call, repeats)
        except NoAnswerError as error:
            self._take_unanswered(error, dtype)
            return Verdict()
        self._is_all_given &= bool(call.label)
        if call.label:
            self._take_given(call, verdict)
        tally = self.report.tallies.setdefault(dtype, Tally())
        tally.calls += 1
        tally.refusals += verdict.refusal is not None
        tally.failed += any(not x.known for x in verdict.findings)
        for name, comparison in verdict.comparisons.items():
            tally.values += comparison.values
            tally.max_ulp = max(tally.max_ulp, float(comparison.error.max(initial=0)))
            least = self._sensitivities.get(name, math.inf)
            self._sensitivities[name] = min(least, comparison.sensitivity)
        if self.judge.backward and verdict.is_gradient_judged is not None:
            self._gradients[dtype] = self._gradients.get(dtype) or verdict.is_gradient_judged
        self._refusal = self._refusal or verdict.refusal
        self._keep_points(call, verdict)
        self._record(call, verdict.findings, dtype, shrink)
        return verdict

    def take_examples(self, examples: Examples) -> None:
        """Judge the example and its trials. A gross fault in it, or in a slow trial, ends that."""
        reference, untried = self.judge.reference, []
        traced = examples.traced(reference, self.judge.backward)
        is_brief, is_quick = traced.is_network, traced.is_quick
        if reference.state and not self.judge.shares_state:
            self._notes[
                "the parameters were not varied: the kernel is no module with just those."
            ] = None
        for index, trial in enumerate(
            examples.trials(reference, self.judge.shares_state, is_brief)
        ):
            try:
                if (call := examples.call(trial, reference)) is None:
                    untried += [trial.variation.name] if trial.variation else []
                    continue
                shrink = functools.partial(self._at_smaller_sizes, examples, trial)
                verdict = self.take(call, repeats=not index, shrink=shrink)
            except TooLargeToCheckError:
                self._notes[f"not tried, since that takes too much memory: {trial.sizes}."] = None
                continue
            gross = [x for x in verdict.findings if not x.conditions & OF_ELEMENTS]
            if not index and any(finding.kind not in _ABOUT_MEMORY for finding in gross):
                if all(finding.known for finding in gross):
                    self._notes["the example itself fails, so no other call was tried."] = None
                self._ended_early = True
                break
            if any(x.kind not in _ABOUT_MEMORY and not x.known for x in gross) and not is_quick:
                self._ended_early = True
                break
        if is_brief and not self.new:
            rest = "; ".join(variation.name for variation in VARIATIONS[ESSENTIAL:])
            self._notes[f"not tried, since the reference is a whole network: {rest}."] = None
        if untried:
            listed = "; ".join(dict.fromkeys(untried))
            self._notes[f"not tried, since the reference itself fails on them: {listed}."] = None

    def take_sweep(self, sweep: Sweep, dtype: DType, executor: Executor | None) -> None:
        """Judge every bit pattern of `dtype`."""
        tally = self.report.tallies.setdefault(dtype.name, Tally())
        for outcome in sweep.outcomes(dtype, executor):
            x, error = np.reshape(outcome.worst, (-1, 2)).T
            tally.calls += outcome.calls
            tally.failed += any(not x.known for x in outcome.findings)
            tally.values += outcome.values
            tally.max_ulp = max(tally.max_ulp, float(error.max(initial=0)))
            self.report.points.setdefault(dtype.name, []).append((x, error))
            for reason in outcome.unanswered:
                self._take_unanswered(reason, dtype.name)
            call = Call((patterns(dtype, outcome.wrong_block),), {})
            self._record(call, outcome.findings, dtype.name)
        self._is_all_given = False

    def _take_unanswered(self, error: NoAnswerError, dtype: str) -> None:
        why = str(error).partition("\n")[0]
        if isinstance(error, Unsupported):
            self.report.tallies.setdefault(dtype, Tally()).skipped += 1
            self._skipped[why or "no reason given"] += 1
        else:
            self._unanswered[why] += 1
            self.report.doubt = "some results could not be compared."

    def _take_given(self, call: Call, verdict: Verdict) -> None:
        """Look for reused buffers and caches, and keep the notes and the map of a user's call."""
        previous, self._previous = self._previous, verdict.run
        if not previous.is_intact():
            twice = "the buffer that it had returned for the call before"
            verdict.findings += self.judge.triage.of_call(
                [Finding(Kind.ALIASING, "new memory", twice)],
                Circumstances(self.judge.reference.op, call),
            )
        elif verdict.findings and _looks_cached(verdict.run, previous):
            verdict.notes.append(
                "the kernel gave the results of the call before, as a cache would."
            )
        if verdict.refusal:
            name = self.judge.reference.name
            self._unanswered[f"{name} refuses the input: {described(verdict.refusal)}"] += 1
        self._notes |= dict.fromkeys(verdict.notes)
        if any(x.values < x.error.size for x in verdict.comparisons.values()):
            self._notes[
                "some elements are undefined or all rounding error, and were not compared."
            ] = None
        self._widened += [call.label] * any(x.widened for x in verdict.comparisons.values())
        drawn = [(name, x) for name, x in verdict.comparisons.items() if x.error.size]
        wrong = [(name, x) for name, x in drawn if not x.right().all()]
        is_first = self.report.error_map is None and self._is_all_given
        if drawn and (
            is_first or (wrong and all(x.finding.kind in _ABOUT_MEMORY for x in self.new))
        ):
            self.report.error_map = _error_map(call, *(wrong or drawn)[0])

    def _record(
        self, call: Call, findings: list[Finding], dtype: str, shrink: Shrink | None = None
    ) -> None:
        if self.judge.reference.op and not call.is_trial:
            shrink = functools.partial(shrunk, findings_of=self._findings)
        self._failing_calls += bool(findings)
        for finding in findings:
            self._met |= finding.known
            among = self._known if finding.known else self.new
            among.add(self._failing_calls, dtype, call, finding, shrink)

    def _at_smaller_sizes(
        self, examples: Examples, trial: Trial, call: Call, finding: Finding
    ) -> tuple[Call, Finding]:
        def judged(smaller: Trial) -> tuple[Call, list[Finding]]:
            found = examples.call(smaller, self.judge.reference)
            return (found, self._findings(found)) if found else (call, [])

        return descended(trial, call, finding, lambda x, _: examples.smaller(x), judged)

    def _findings(self, call: Call) -> list[Finding]:
        try:
            return self.judge(call).findings
        except NoAnswerError:
            return []

    def _keep_points(self, call: Call, verdict: Verdict) -> None:
        """Keep each error beside the input at its place, or else beside the largest input."""
        x = next((x for x in call.arrays() if x.dtype in dtypes.ANY_FLOATING and x.size), None)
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
        report, reference = self.report, self.judge.reference
        report.failures += map(self._failure, self.new.grouped())
        report.known += map(self._failure, self._known.grouped())
        report.mended += self._mended()
        if any(x.kind in list(Fatal) for x in (*report.failures, *report.known)):
            report.notes.append("the kernel's process died or was killed, and was started anew.")
        self._find_sensitivity()
        self._note_missing_gradients()
        if self._skipped:
            reasons = "; ".join(f"{why} ({n})" for why, n in self._skipped.most_common(3))
            total = sum(x.calls + x.skipped for x in report.tallies.values())
            more = "; ..." * (len(self._skipped) > 3)
            report.notes.append(f"{report.skipped} of {total} calls were skipped: {reasons}{more}")
        if ignored := self.judge.triage.ignored:
            report.notes.append(f"ignored: {', '.join(sorted(ignored))}.")
        report.notes += self._notes
        if self._widened:
            report.notes.append(
                "the reference as it is written is outside the bound, which was widened to hold "
                f"it, on: {'; '.join(list(dict.fromkeys(self._widened))[:6])}."
            )
        report.notes += [f"{n} not compared: {why}" for why, n in self._unanswered.most_common(3)]
        if not report.values and self._refusal is not None:
            report.notes.append(f"{reference.name} refuses these calls: {described(self._refusal)}")
        if not report.tallies and reference.op and not has_inputs(reference.op):
            report.notes.append(
                f"{reference.name} is random or has no inputs of its own; pass some as inputs."
            )
        return report

    def _mended(self) -> list[Failure]:
        """A failure may still be there if it is ignored, or if its calls were not all compared."""
        report, triage = self.report, self.judge.triage
        if (
            report.doubt
            or self._ended_early
            or any(x.kind in _PREVENT_COMPARING for x in report.failures)
        ):
            return []
        tried = {name for name, tally in report.tallies.items() if tally.calls}
        gone = (x for place, x in enumerate(triage.baseline) if place not in self._met)
        return [
            x
            for x in gone
            if tried.issuperset(x.dtypes) and triage.ignored.isdisjoint([x.kind, *x.trigger])
        ]

    def _find_sensitivity(self) -> None:
        """Say how wrong a result could have been. One that must be zero has no relative error."""
        report, found = self.report, self._sensitivities
        zeros = [name for name, least in found.items() if least == math.inf]
        name = max(found.keys() - zeros, key=lambda name: (found[name], name), default=None)
        tolerated = {*self.judge.triage.ignored, *(x.kind for x in report.known if not x.minor)}
        if found and tolerated.isdisjoint([Kind.VALUE, Kind.GRADIENT]):
            report.sensitivity = math.inf if name is None else found[name]
        # An op's own calls show any gross fault, unless a low precision excuses it.
        is_in_question = self._is_all_given or (self.judge.precision and name is not None)
        if not (is_in_question and report.values) or report.failures:
            return
        if name is None:
            report.doubt = "zeros would have passed: the reference gave nothing else on any call."
        elif found[name] >= _TOO_COARSE:
            passing = "zeros" if found[name] >= 1 else f"an error of {found[name]:.0%}"
            report.doubt = f"{passing} in {name} would have passed."
        elif zeros:
            report.notes.append(f"zero on every call, but for rounding: {', '.join(zeros[:6])}.")
        report.notes += [report.doubt] if report.doubt else []

    def _note_missing_gradients(self) -> None:
        if missing := [dtype for dtype, is_judged in self._gradients.items() if not is_judged]:
            note = f"no gradient was judged in {', '.join(missing)}. Pass an example as like=."
            self.report.notes.append(note)
            if len(missing) == len(self._gradients):
                self.report.doubt = self.report.doubt or note

    def _failure(self, group: Fault) -> Failure:
        call, finding = group.call, group.finding
        try:
            replay = self.replay(call, self.judge)
        except OSError as error:
            replay = Replay("(the call could not be saved)")
            self._notes[f"a failing call could not be saved: {error}"] = None
        return Failure(
            str(finding.kind),
            replay.call,
            call.args,
            call.kwargs,
            finding.expected,
            finding.actual,
            finding.index if np.prod(finding.shape) > 1 else None,
            finding.ulp,
            finding.bound,
            len(group.calls),
            tuple(dict.fromkeys(group.calls.values())),
            trial=call.label if call.is_trial else None,
            where=finding.where,
            replay=replay.check,
            trigger=tuple(sorted(group.trigger.difference(finding.error_class))),
            minor=group.minor,
            signatures=group.general_signatures(),
        )


def _looks_cached(run: Run, previous: Run) -> bool:
    """Results that are one value throughout, such as NaN, repeat without any cache."""
    arrays = [x for x in previous.results if isinstance(x, np.ndarray) and x.size]
    is_varied = any(x.size == 1 or len(np.unique(widened(x))) > 1 for x in arrays)
    return is_varied and run.matches(previous)


def _error_map(call: Call, name: str, comparison: Comparison) -> ErrorMap:
    with np.errstate(all="ignore"):
        ratios = np.nan_to_num(comparison.error / comparison.allowed, nan=0, posinf=np.inf)
    is_gross = ~comparison.right() & (comparison.error == 0)
    return ErrorMap.of(f"{name} on {call.label}", np.where(is_gross, np.inf, ratios))
