"""Judging what a kernel or a rule gave for one node of a graph."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from decomp.oracle.arrays import all_same_bits
from decomp.oracle.calls import GIVEN, Call, described
from decomp.oracle.candidates import Candidate, Run
from decomp.oracle.comparing import Kind
from decomp.oracle.entries import has_formula
from decomp.oracle.expected import Accuracy
from decomp.oracle.findings import Finding
from decomp.oracle.judging import Judge
from decomp.oracle.noise.simulation import TooLargeToCheckError
from decomp.oracle.oracles import Answer, NoAnswerError, answer_from, exact_answer
from decomp.oracle.references import Reference, UnreadableError
from prims import dtypes
from prims.core import Op
from prims.graph import Node, leaves
from refs.core.ref import Ref

_ABOUT_VALUES = (Kind.VALUE, Kind.SPECIAL_VALUE, Kind.ZERO_SIGN)
#: What a simulation raises for a reference that it cannot follow.
UNSIMULATED = (NoAnswerError, TooLargeToCheckError, UnreadableError)


def kernel_finding(
    node: Node, call: Call, ours: object, kernel: Candidate, run: Run, max_ulp: float | None
) -> Finding | None:
    """What is wrong with a `run` of a kernel, by the worst-case bound."""
    if not run.error and _identical([ours, call.arrays()], [run.results, run.handed]):
        return None
    is_random = node.effectful and not _identical(
        ours, Candidate(node.op.function).run(call).results
    )
    findings = _by_worst_case(node.op, call, kernel, run, max_ulp)
    return _first(findings, *(_ABOUT_VALUES if is_random else ()))


def rule_finding(node: Node, theirs: object, max_ulp: float | None) -> Finding | None:
    """What is wrong with the result or the error that a rule gave. `node` holds values.

    As inside any larger reference, the tight bound decides, under which an op may round as the
    textbook's formula does. An op with a formula may also be within its own bound instead.
    """
    if isinstance(theirs, Exception):
        return Finding(Kind.RAISED, "a result", described(theirs))
    if _identical(node.result, theirs):
        return None
    op, (args, kwargs) = node.op, (list(node.args), dict(node.kwargs))
    if isinstance(op, Ref):
        args, kwargs = op.spelled(op.arguments_of(args, kwargs))
    call, rule = Call(tuple(args), kwargs), _giving(theirs)

    @functools.cache
    def worst() -> Finding | None:
        return _first(_by_worst_case(op, call, rule, rule.run(call), max_ulp), Kind.ZERO_SIGN)

    if max_ulp is not None:
        return worst()
    if has_formula(op) and worst() is None:
        return None
    # The simulation compares nothing with a NaN.
    has_nan = any(np.any(x != x) for x in leaves(node.result))
    if (has_formula(op) or has_nan) and (finding := worst()) and finding.kind is not Kind.VALUE:
        return finding
    try:
        return tight_finding(op.function, call, theirs)
    except UNSIMULATED:
        return worst()


def tight_finding(function: Callable[..., object], call: Call, theirs: object) -> Finding | None:
    """How `theirs` is outside the tight bound of a function of refs. It may raise UNSIMULATED."""
    judge = Judge(Reference("the graph", Candidate(function, "refs")), _giving(theirs))
    return _first(judge(replace(call, label=GIVEN)).findings, Kind.ZERO_SIGN)


def _giving(result: object) -> Candidate:
    return Candidate(lambda *_, **__: result)


def _by_worst_case(
    op: Op, call: Call, kernel: Candidate, run: Run, max_ulp: float | None
) -> list[Finding]:
    oracle = functools.partial(_answer_for, op)
    judge = Judge(Reference.of_op(op), kernel, oracle, max_ulp, fast_math=True)
    return judge.verdict(call, oracle(call), run).findings


def _first(findings: list[Finding], *excused: Kind) -> Finding | None:
    """No value of a graph is ever written to, so a result may always be an operand."""
    return next((x for x in findings if x.kind not in (Kind.ALIASING, *excused)), None)


def _identical(ours: object, theirs: object) -> bool:
    return all_same_bits(leaves(ours), leaves(theirs))


def _answer_for(op: Op, call: Call) -> Answer:
    """The exact answer, or ours where there is none, as for a random op."""
    double = any(x.dtype in (dtypes.float64, dtypes.complex128) for x in call.arrays())
    try:
        return exact_answer(op, call, Accuracy.DOUBLE if double else Accuracy.JUDGING)
    except NoAnswerError:
        return answer_from(Candidate(op.function).run(call), Answer([]))


def in_words(finding: Finding) -> str:
    """A finding as a part of a sentence."""
    place = f" at {list(finding.index)}" if finding.index else ""
    error = f" ({finding.ulp:.3g} ULP; {finding.bound:.3g} are allowed)" if finding.ulp else ""
    return f"{finding.kind}: expected {finding.expected}, got {finding.actual}{place}{error}"
