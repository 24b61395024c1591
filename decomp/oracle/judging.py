"""Judging what a candidate does with one call."""

from dataclasses import dataclass, field, replace

import numpy as np

from decomp.oracle.bounds import Bound, bound_for
from decomp.oracle.calls import Call, shortest, spelled
from decomp.oracle.candidates import Candidate, Run
from decomp.oracle.comparing import Comparison, Kind, compare
from decomp.oracle.entries import entry_of
from decomp.oracle.expected import Expected
from decomp.oracle.freedoms import adjusted, equivalents, unjudged, with_ties_broken
from decomp.oracle.oracles import Answer, NoAnswerError, Oracle, Unsupported
from prims import dtypes
from prims.core import Array, Op
from refs.core import Result


@dataclass(frozen=True)
class Finding:
    """One way in which the outcome of a call is wrong."""

    kind: Kind
    expected: str
    actual: str
    #: The worst element, and the shape of the tensor that it is in.
    index: tuple[int, ...] | None = None
    shape: tuple[int, ...] = ()
    ulp: float | None = None
    bound: float | None = None


@dataclass
class Verdict:
    """All that was learnt from one call."""

    findings: list[Finding] = field(default_factory=list)
    #: Why the call must be refused, if it must.
    refusal: BaseException | None = None
    #: The error in ULPs of each result that was compared.
    errors: list[Array] = field(default_factory=list)


@dataclass(frozen=True)
class Judge:
    """Holds a candidate to an oracle's answers for one op."""

    op: Op
    candidate: Candidate
    oracle: Oracle
    max_ulp: float | None = None
    flush_subnormals: bool = False
    #: Whether quotients and roots may be rounded as hardware approximates them.
    fast_math: bool = False

    def __call__(self, call: Call) -> Verdict:
        run = self.candidate.run(call)
        if isinstance(run.error, Unsupported):
            raise run.error
        try:
            return self.verdict(call, self.oracle(call), run)
        except NoAnswerError as error:
            raise Unsupported(error) if run.error else error from None

    def verdict(self, call: Call, answer: Answer, run: Run) -> Verdict:
        """What is wrong with a `run` of the candidate."""
        if answer.error is not None:
            missing = Finding(Kind.MISSING_ERROR, described(answer.error), "no error")
            return Verdict([] if run.error else [missing], answer.error)
        if run.error is not None:
            return Verdict([Finding(Kind.RAISED, "a result", described(run.error))])
        wanted = [x.value if isinstance(x, Expected) else x for x in answer.results]
        if (run.several, len(run.results)) != (answer.several, len(wanted)):
            outlines = _outline(wanted, answer.several), _outline(run.results, run.several)
            return Verdict([Finding(Kind.STRUCTURE, *outlines)])
        verdict = Verdict(self._mutations(call, run) + self._aliases(call, run))
        for position, actual in enumerate(with_ties_broken(self.op, call, run.results, wanted)):
            if mismatch := _mismatch(actual, wanted[position]):
                verdict.findings.append(mismatch)
            elif isinstance(actual, np.ndarray) and isinstance(answer.results[position], Expected):
                comparison = self._compare(call, actual, answer, position)
                verdict.errors.append(comparison.error)
                verdict.findings += findings_of(comparison, actual, answer.results[position].value)
            else:
                verdict.errors.append(np.zeros(()))
        return verdict

    def bound(self, call: Call, expected: Expected, rounded: bool = False) -> Bound:
        """The bound on one result. It doubles against an oracle that is itself `rounded`."""
        if self.max_ulp is not None:
            return Bound(self.max_ulp)
        bound = bound_for(self.op, call, expected.value)
        if self.fast_math and not bound.ulps and entry_of(self.op).approximated:
            return Bound(2)
        return replace(bound, ulps=2 * bound.ulps, growth=2 * bound.growth) if rounded else bound

    def _compare(self, call: Call, actual: Array, answer: Answer, position: int) -> Comparison:
        def against(expected: Expected) -> Comparison:
            expected = adjusted(self.op, call, expected)
            bound = self.bound(call, expected, answer.rounded)
            return compare(actual, expected, bound, self.flush_subnormals)

        comparison = against(answer.results[position]).excusing(unjudged(self.op, call))
        if not comparison.right().all():
            for reading in self._other_readings(call):
                results = self.oracle(reading).results
                if results and results[position].value.shape == actual.shape:
                    comparison = comparison.excusing(against(results[position]).right())
        return comparison

    def _other_readings(self, call: Call) -> list[Call]:
        """The call as hardware that flushes sees it, and with its numbers in half precision."""
        readings = equivalents(self.op, call)
        readings += [call.map(_flushed)] if self.flush_subnormals else []
        halves = {x.dtype for x in call.arrays()} & {dtypes.float16, dtypes.bfloat16}
        if any(type(x) is float for x in call.leaves()):
            with np.errstate(over="ignore"):
                readings += [_with_numbers_in(half, call) for half in halves]
        return readings

    def _mutations(self, call: Call, run: Run) -> list[Finding]:
        writes = self.op.traits.mutates
        wanted = Candidate(self.op.function).run(call).handed if writes else call.arrays()
        for before, want, got in zip(call.arrays(), wanted, run.handed, strict=True):
            if want.tobytes() == before.tobytes():
                right = (got.shape, got.tobytes()) == (want.shape, want.tobytes())
            else:
                right = _roughly_equal(got, want)
            if not right:
                left = (f"an argument left as {spelled(x)}" for x in (want, got))
                return [Finding(Kind.MUTATION, next(left), next(left))]
        return []

    def _aliases(self, call: Call, run: Run) -> list[Finding]:
        """A kernel on NumPy arrays may copy where the op gives a view; nothing else may differ."""
        views = getattr(self.op, "result", None) in (Result.VIEW, Result.VIEWS)
        strict = views and self.candidate.arrays != "numpy"
        if not (strict or any(map(run.aliases, run.results))):
            return []
        own = Candidate(self.op.function).run(call)
        for got, want in zip(run.results, own.results, strict=False):
            if run.aliases(got) and not own.aliases(want):
                return [Finding(Kind.ALIASING, "new memory", "the memory of an argument")]
            if strict and own.aliases(want) and not run.aliases(got):
                return [Finding(Kind.ALIASING, "a view of an argument", "new memory")]
        return []


def findings_of(comparison: Comparison, actual: Array, wanted: Array) -> list[Finding]:
    """For each kind of wrong value in a result, its worst element."""
    findings = []
    for kind, wrong in comparison.wrong.items():
        if np.any(wrong):
            allowed = np.broadcast_to(comparison.allowed, actual.shape)
            with np.errstate(all="ignore"):
                excess = np.where(wrong, comparison.error / (allowed + 1), -1)
            index = tuple(map(int, np.unravel_index(np.argmax(excess), actual.shape)))
            shown = (spelled(shortest(np.asarray(x[index]))) for x in (wanted, actual))
            finding = Finding(kind, next(shown), next(shown), index, actual.shape)
            if kind is Kind.VALUE and actual.dtype in dtypes.INEXACT:
                error, bound = float(comparison.error[index]), float(allowed[index])
                finding = replace(finding, ulp=error, bound=bound)
            findings.append(finding)
    return findings


def described(error: BaseException) -> str:
    """An error's class and the first line of its message."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def _mismatch(actual: object, wanted: object) -> Finding | None:
    """What stands in the way of comparing a result element by element."""
    if not isinstance(wanted, np.ndarray):
        got = actual.item() if isinstance(actual, np.ndarray) and not actual.ndim else actual
        if type(got) is not type(wanted):
            return Finding(Kind.STRUCTURE, _outline([wanted]), _outline([got]))
        same = got == wanted or (got != got and wanted != wanted)
        return None if same else Finding(Kind.VALUE, spelled(wanted), spelled(got))
    if not isinstance(actual, np.ndarray):
        return Finding(Kind.STRUCTURE, _outline([wanted]), _outline([actual]))
    if actual.shape != wanted.shape:
        return Finding(Kind.SHAPE, str(wanted.shape), str(actual.shape))
    if actual.dtype != wanted.dtype:
        return Finding(Kind.DTYPE, str(wanted.dtype), str(actual.dtype))
    return None


def _outline(results: list[object], several: bool = False) -> str:
    names = ", ".join("tensor" if isinstance(x, np.ndarray) else type(x).__name__ for x in results)
    return f"({names})" if several else names


def _with_numbers_in(dtype: dtypes.DType, call: Call) -> Call:
    return call.map(lambda x: float(dtype.type(x)), float)


def _flushed(x: Array) -> Array:
    if x.dtype not in dtypes.FLOATING:
        return x
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(x) < dtypes.finfo(x.dtype).tiny, x * x.dtype.type(0), x)


def _roughly_equal(a: Array, b: Array) -> bool:
    """Whether two arrays agree in half their digits."""
    if a.dtype not in dtypes.INEXACT:
        return np.array_equal(a, b)
    digits = float(dtypes.finfo(a.dtype).eps) ** 0.5
    a, b = a.astype(np.complex128), b.astype(np.complex128)
    largest = np.max(np.abs(b), initial=0, where=np.isfinite(b))
    return np.allclose(a, b, digits, digits * largest, equal_nan=True)
