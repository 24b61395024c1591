"""Judging what a candidate does with one call."""

import functools
import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from decomp.oracle.arrays import roughly_equal, same_bits
from decomp.oracle.bounds import Bound, bound_for
from decomp.oracle.calls import Call, described, spelled
from decomp.oracle.candidates import Candidate, Cotangents, Run
from decomp.oracle.comparing import Comparison, Kind, compare
from decomp.oracle.entries import entry_of, has_formula, has_inputs
from decomp.oracle.expected import Expected
from decomp.oracle.findings import DiedError, Finding, Verdict, mismatch, outline, result_name
from decomp.oracle.freedoms import (
    adjusted,
    by_residuals,
    equivalents,
    is_borderline,
    lacked_keyword,
    lost_nan,
    other_readings,
    unjudged,
    with_ties_broken,
)
from decomp.oracle.gradients import gradient_findings
from decomp.oracle.memory import aliasing, wrong_layout
from decomp.oracle.noise.formats import Precision
from decomp.oracle.noise.simulation import TooLargeToCheckError
from decomp.oracle.oracles import Answer, NoAnswerError, Oracle, Unsupported
from decomp.oracle.patterns import described_errors
from decomp.oracle.references import Reference, Traced, UnreadableError
from decomp.oracle.residuals import THRESHOLD, Tolerance
from decomp.oracle.simulated import Simulated, SimulatedOutput, cotangent
from decomp.oracle.triage import Triage
from decomp.oracle.triggers import Circumstances
from prims import dtypes
from prims.core import Array, Op
from prims.errors import LinAlgError
from prims.lazy import lazy
from prims.prim import Prim

#: The most elements of an argument that a finding spells out.
_MOST_SHOWN = 64
#: From this many terms on, a sum among our own calls is held to the tight bound too.
_LONG_SUM = 512


@dataclass(frozen=True)
class Judge:
    """Holds a candidate to a reference.

    An op has an oracle and a worst-case bound. A user's call, of an op or of any other reference,
    is also simulated, and must be within the tight bound that this gives.
    """

    reference: Reference
    candidate: Candidate
    oracle: Oracle | None = None
    max_ulp: float | None = None
    flush_subnormals: bool = False
    #: Whether quotients and roots may be rounded as hardware approximates them.
    fast_math: bool = False
    #: Whether the oracle gives the reference's exact values, as a simulation does.
    simulates: bool = True
    precision: str | None = None
    backward: bool = False
    #: The places of the inputs whose gradients the candidate need not give.
    frozen: Collection[int] = ()
    seed: int = 0
    triage: Triage = field(default_factory=Triage)

    def __call__(self, call: Call, repeats: bool = False) -> Verdict:
        """Run the candidate and judge it; if it `repeats`, twice more, once on poisoned memory."""
        case = _Case(self, call)
        cotangents = functools.partial(cotangent, self.seed) if case.goes_backward else None
        prim = case.op if isinstance(case.op, Prim) and not entry_of(case.op).must_refuse else None
        if prim and (refusal := Candidate(prim.function).run(call).error):
            return Verdict([], refusal)  # A prim's kernel may take its operands to be valid.
        first = self._run(call, cotangents)
        if isinstance(first.error, DiedError):
            return case.verdict(Answer([]), first)
        try:
            answer = self.oracle(call) if self.oracle else case.simulated.answer()
        except NoAnswerError as error:
            raise Unsupported(error) if first.error else error from None
        verdict = case.verdict(answer, first)
        if not repeats or verdict.findings or answer.error:
            return verdict
        sizes = [x.nbytes for x in first.results if isinstance(x, np.ndarray)]
        again = self._run(call, cotangents)
        poisoned = self._run(call, cotangents, sizes * (2 + len(first.handed)))
        if not again.matches(first):
            verdict.notes.append("the kernel is not repeatable: the same call gave other bits.")
        for run in (again, poisoned):
            if not run.matches(first) and (later := case.verdict(answer, run)).findings:
                if run is poisoned:
                    later.notes.append("new memory was filled with NaN, so output is unwritten.")
                return later
        return replace(verdict, run=poisoned)

    def _run(
        self, call: Call, cotangents: Cotangents | None, poison: list[int] | None = None
    ) -> Run:
        run = self.candidate.run(call, cotangents, poison)
        run.changed_state.extend(self.reference.restore_state())
        if isinstance(error := run.error or run.backward_error, Unsupported):
            raise error
        if self.reference.op and (keyword := lacked_keyword(self.reference.op, call, run.error)):
            raise Unsupported(f"the kernel takes no {keyword}=")
        return run

    def verdict(self, call: Call, answer: Answer, run: Run) -> Verdict:
        """What is wrong with a `run` of the candidate."""
        return _Case(self, call).verdict(answer, run)

    def traced(self, call: Call) -> Traced | None:
        """The graph that is simulated for `call`; None if the tight bound does not apply."""
        if not self.has_tight_bound:
            return None
        try:
            return self.reference.traced(call, self.backward and bool(call.label))
        except (UnreadableError, TooLargeToCheckError):
            return None

    @property
    def has_tight_bound(self) -> bool:
        """Whether a simulation has a say. The worst-case bound of a formula is tight already."""
        op = self.reference.op
        return self.simulates and self.max_ulp is None and not (op and has_formula(op))

    @property
    def shares_state(self) -> bool:
        """Whether the candidate is a module in which the reference's parameters were found."""
        return self.candidate.state is not self.reference.written.state

    def bound(self, op: Op, call: Call, expected: Expected, rounded: bool = False) -> Bound:
        """The worst-case bound. It doubles against an oracle that is itself `rounded`."""
        if self.max_ulp is not None:
            return Bound(self.max_ulp)
        bound = bound_for(op, call, expected.value)
        if self.fast_math and not bound.ulps and entry_of(op).approximated:
            return Bound(2)
        return replace(bound, ulps=2 * bound.ulps, growth=2 * bound.growth) if rounded else bound


class _Case:
    """One call before a judge. It is simulated only if that is needed, and then once."""

    def __init__(self, judge: Judge, call: Call) -> None:
        self.judge, self.call, self.op = judge, call, judge.reference.op
        self.goes_backward = judge.backward and bool(call.label)
        self._notes: list[str] = []
        self._circumstances = Circumstances(self.op, call)

    @lazy
    def simulated(self) -> Simulated:
        judge = self.judge
        return Simulated(
            judge.reference, self.call, judge.precision, self.goes_backward, judge.seed
        )

    def _as_written(self) -> Run:
        return self._written

    @lazy
    def _written(self) -> Run:
        is_op = self.op is not None
        return self.judge.reference.written.run(self.call) if is_op else self.simulated.written

    def verdict(self, answer: Answer, run: Run) -> Verdict:
        verdict = self._forward(answer, run)
        verdict.findings = self.judge.triage.of_call(verdict.findings, self._circumstances)
        if verdict.run is run:
            self._judge_gradients(verdict, run, answer.normwise)
            verdict.findings = self.judge.triage.of_call(verdict.findings, self._circumstances)
        return verdict

    def _forward(self, answer: Answer, run: Run) -> Verdict:
        if isinstance(run.error, DiedError):
            return Verdict([Finding(run.error.kind, "a result or an error", str(run.error))])
        is_disputed = answer.normwise if run.error else isinstance(answer.error, LinAlgError)
        if self.op and is_disputed and is_borderline(self.op, self.call, self._tolerance([])):
            return Verdict([] if run.error else lost_nan(self.call, run.results))
        if answer.error is not None:
            missing = Finding(Kind.MISSING_ERROR, described(answer.error), "no error")
            return Verdict([] if run.error else [missing], answer.error)
        if run.error is not None:
            return Verdict([Finding(Kind.RAISED, "a result", described(run.error))])
        wanted = [x.value if isinstance(x, Expected) else x for x in answer.results]
        if (run.several, len(run.results)) != (answer.several, len(wanted)):
            outlines = outline(wanted, answer.several), outline(run.results, run.several)
            return Verdict([Finding(Kind.STRUCTURE, *outlines)])
        verdict = Verdict(run=run, notes=self._notes)
        self._judge_arguments(verdict, run)
        self._judge_buffers(verdict, run)
        self._judge_parameters(verdict, run)
        verdict.findings += aliasing(self.op, self.judge.candidate, run, self._as_written)
        if self.op and answer.normwise:
            self._judge_residuals(self.op, verdict, run, wanted)
            return verdict
        results = (
            with_ties_broken(self.op, self.call, run.results, wanted) if self.op else run.results
        )
        for position, actual in enumerate(results):
            name = result_name(position, run.several)
            finding = mismatch(actual, wanted[position])
            if finding := finding or wrong_layout(self.call, actual, position, self._as_written):
                verdict.findings.append(finding)
            elif isinstance(actual, np.ndarray) and isinstance(answer.results[position], Expected):
                comparison = self._compare(actual, answer, position)
                self._record(verdict, name, comparison, actual, answer.results[position])
            elif self.op:
                verdict.comparisons[name] = Comparison({}, np.zeros(()), 0.0, 0.0)
        return verdict

    def _tolerance(self, results: list[Array]) -> Tolerance:
        """That of the first floating result or else argument, or of a lower `precision`."""
        dtype = next(x.dtype for x in (*results, *self.call.arrays()) if x.dtype in dtypes.INEXACT)
        eps, judge = float(dtypes.finfo(dtypes.computation(dtype)).eps), self.judge
        if judge.precision and (lower := Precision.of([dtype], judge.precision).matrices):
            eps = max(eps, lower.eps)
        return Tolerance(dtype, eps, THRESHOLD if judge.max_ulp is None else judge.max_ulp)

    def _judge_residuals(self, op: Op, verdict: Verdict, run: Run, wanted: list[Array]) -> None:
        findings = [*filter(None, map(mismatch, run.results, wanted))]
        if not findings:
            actual = [*map(np.asarray, run.results)]
            findings, found = by_residuals(op, self.call, self._tolerance(wanted), actual, wanted)
            verdict.comparisons |= {result_name(i, run.several): x for i, x in enumerate(found)}
        verdict.findings += findings

    def _record(
        self,
        verdict: Verdict,
        name: str,
        comparison: Comparison,
        actual: Array,
        expected: Expected,
        kind: Kind | None = None,
    ) -> None:
        verdict.comparisons[name], verdict.expected[name] = comparison, expected
        triage, places = self.judge.triage, dict[Kind, str]()
        found = triage.of_elements(comparison, actual, expected.value, self._circumstances, kind)
        for way, finding in found:
            if self.call.label and way not in places:
                where = described_errors(comparison.wrong[way], actual, expected.high)
                places[way] = f"in {name}, {where}"
            verdict.findings.append(replace(finding, where=places.get(way)))

    def _compare(self, actual: Array, answer: Answer, position: int) -> Comparison:
        """Both bounds must hold, but the worst case knows no jumps and no rounded operands."""
        if self.op is None:
            return self._tight(self.simulated.results[position], actual)
        worst = self._worst_case(self.op, actual, answer, position)
        if not self._is_simulated(worst):
            return worst
        tight = self._tight(self.simulated.results[position], actual)
        if not tight.right().all():
            counts = self.call.label or self._hides_in_a_long_sum(worst)
            return tight if counts and not equivalents(self.op, self.call) else worst
        # Which of several equal elements one of our ops names is a part of its definition.
        is_defined = has_inputs(self.op) and actual.dtype not in dtypes.ANY_INEXACT
        if self.simulated.simulation.exceeds_worst_case and not is_defined:
            kept = worst.wrong[Kind.VALUE] & np.isinf(tight.allowed)
            return replace(tight, wrong=worst.wrong | {Kind.VALUE: kept})
        sensitivity = min(worst.sensitivity, tight.sensitivity)
        allowed = np.minimum(worst.allowed, tight.allowed)
        return replace(worst, allowed=allowed, sensitivity=sensitivity)

    def _is_simulated(self, worst: Comparison) -> bool:
        """Our own calls are simulated only if that may explain an error, or expose one."""
        if not self.judge.has_tight_bound:
            return False
        precision = Precision.of((x.dtype for x in self.call.arrays()), self.judge.precision)
        may_explain = precision.matrices and worst.wrong[Kind.VALUE].any()
        is_wanted = self.call.label or may_explain or self._hides_in_a_long_sum(worst)
        return bool(is_wanted) and self._can_simulate

    @lazy
    def _can_simulate(self) -> bool:
        if not self.judge.has_tight_bound:
            return False
        try:
            return bool(self.simulated)
        except (UnreadableError, TooLargeToCheckError) as error:
            why = described(error.__cause__ or error)
            self._notes += [f"only the worst-case bound was applied: {why}"] * bool(self.call.label)
            return False

    def _hides_in_a_long_sum(self, worst: Comparison) -> bool:
        """Whether an error passes only by the room that the worst case gives to many terms."""
        terms = max((n for x in self.call.arrays() for n in x.shape), default=0)
        if terms < _LONG_SUM or not worst.right().all():
            return False
        return bool(np.any(worst.error > 2 + np.divide(worst.allowed, math.sqrt(terms))))

    def _tight(self, output: SimulatedOutput, actual: Array) -> Comparison:
        judge = self.judge
        if judge.max_ulp is None:
            return output.compare(actual)
        return compare(actual, output.expected(), Bound(judge.max_ulp), judge.flush_subnormals)

    def _worst_case(self, op: Op, actual: Array, answer: Answer, position: int) -> Comparison:
        judge, call = self.judge, self.call

        def against(expected: Expected) -> Comparison:
            expected = adjusted(op, call, expected)
            bound = judge.bound(op, call, expected, answer.rounded)
            return compare(actual, expected, bound, judge.flush_subnormals)

        comparison = against(answer.results[position]).without(unjudged(op, call))
        if judge.oracle and not comparison.right().all():
            for reading in [*equivalents(op, call), *other_readings(call, judge.flush_subnormals)]:
                results = judge.oracle(reading).results
                if results and results[position].value.shape == actual.shape:
                    comparison = comparison.excusing(against(results[position]).right())
        return comparison

    def _judge_arguments(self, verdict: Verdict, run: Run) -> None:
        """What the reference writes to is one more result, and all else must be left alone."""
        before = self.call.arrays()
        mutates = bool(self.op and self.op.traits.mutates)
        is_simulated = self.op is None or (mutates and self.call.label and self._can_simulate)
        writes = self.simulated.writes if is_simulated else {}
        wanted = self._written.handed if mutates else before
        for place, (was, want, got) in enumerate(zip(before, wanted, run.handed, strict=True)):
            is_near = same_bits(got, want) if same_bits(want, was) else roughly_equal(got, want)
            if place in writes and not mismatch(got, was) and (is_near or self.op is None):
                self._judge_write(verdict, place, got)
            elif not is_near:
                name = self._input_names[place] if self.call.label else "an argument"
                left = [f"{name} left as {spelled(x)}" for x in (want, got)]
                if self.call.label and was.size > _MOST_SHOWN:
                    left = [f"{name} as the reference leaves it", f"{name} otherwise"]
                verdict.findings.append(Finding(Kind.MUTATION, left[0], left[1]))

    def _judge_buffers(self, verdict: Verdict, run: Run) -> None:
        """A module need not keep statistics, but what it writes must be what the reference does."""
        if not (run.buffers and self.judge.shares_state):
            return
        before, writes, stale = self.call.inputs(), self.simulated.writes, []
        for place, got in run.buffers.items():
            name, want = self._input_names[place], self._written.buffers[place]
            if same_bits(got, before[place]):
                stale += [name] * (not same_bits(got, want))
            elif place in writes and not mismatch(got, want):
                self._judge_write(verdict, place, got)
            elif not same_bits(got, want):
                left = f"{name} as the reference leaves it"
                verdict.findings.append(Finding(Kind.MUTATION, left, f"{name} otherwise"))
        if stale:
            verdict.notes.append(f"unlike the reference, the kernel does not update {stale[0]}.")

    def _judge_parameters(self, verdict: Verdict, run: Run) -> None:
        """A kernel that borrows the reference's parameters must leave them as they were."""
        for name in run.changed_state:
            if self._input_names.index(name, len(run.handed)) not in self.simulated.writes:
                left = f"the reference's {name} as it was"
                verdict.findings.append(Finding(Kind.MUTATION, left, f"{name} otherwise"))

    def _judge_write(self, verdict: Verdict, place: int, got: Array) -> None:
        name, output = self._input_names[place], self.simulated.writes[place]
        self._record(verdict, name, self._tight(output, got), got, output.expected(), Kind.MUTATION)

    def _judge_gradients(self, verdict: Verdict, run: Run, normwise: bool) -> None:
        judge = self.judge
        if not self.goes_backward:
            if self.op and verdict.comparisons and (judge.backward or self._is_decomposition):
                found = gradient_findings(self.op, judge.candidate, self.call, normwise)
                verdict.findings += found or []
                verdict.is_gradient_judged = found is not None
        elif run.backward_error:
            verdict.findings.append(
                Finding(Kind.GRADIENT, "a gradient", described(run.backward_error))
            )
        elif not verdict.findings:
            for place, x in enumerate(self.call.inputs()):
                self._judge_gradient(verdict, run, place, x)

    @property
    def _is_decomposition(self) -> bool:
        """A candidate that is handed refs on an op's calls always has its gradient judged."""
        return self.judge.candidate.arrays == "refs" and not self.call.is_trial

    def _judge_gradient(self, verdict: Verdict, run: Run, place: int, x: Array) -> None:
        name, got = f"the gradient of {self._input_names[place]}", run.gradient(place, x)
        output, is_missing = self.simulated.gradients.get(place), run.gradients[place] is None
        if is_missing and place in self.judge.frozen:
            return
        if output is None:
            if got.any():
                verdict.findings.append(Finding(Kind.GRADIENT, f"zero as {name}", "other values"))
        elif is_missing and self._hides_state(run, place):
            verdict.notes.append("no gradient reaches the reference's parameters from the kernel.")
            verdict.comparisons[name] = Comparison({}, np.zeros(0), 0.0, 1.0)
        else:
            comparison = self._tight(output, got)
            self._record(verdict, name, comparison, got, output.expected(), Kind.GRADIENT)

    def _hides_state(self, run: Run, place: int) -> bool:
        """Whether the candidate has parameters of its own, which we could not find."""
        first, unpaired = len(run.handed), not self.judge.shares_state
        return place >= first and unpaired and all(x is None for x in run.gradients[first:])

    @lazy
    def _input_names(self) -> list[str]:
        return self.judge.reference.input_names(self.call)
