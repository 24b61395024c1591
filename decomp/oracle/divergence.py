"""Finding the first node of a graph at which a back end's kernel is wrong."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from decomp.graphs.graph import Graph
from decomp.graphs.kernels import Kernels, require_arrays
from decomp.names import displayed
from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate, Run
from decomp.oracle.comparing import Kind
from decomp.oracle.expected import Accuracy
from decomp.oracle.findings import Finding
from decomp.oracle.judging import Judge
from decomp.oracle.oracles import Answer, NoAnswerError, answer_from, exact_answer
from decomp.oracle.references import Reference
from prims import dtypes
from prims.core import Attrs, Op, Value
from prims.graph import Node, leaves

_ABOUT_VALUES = (Kind.VALUE, Kind.SPECIAL_VALUE, Kind.ZERO_SIGN)


@dataclass(frozen=True, eq=False)
class Divergence:
    """A node at which a kernel is wrong: `kernel(*inputs, **attributes)` shows it."""

    #: The name of the op.
    op: str
    #: The node's place in the graph, counted from 0.
    index: int
    inputs: tuple[Any, ...]
    attributes: dict[str, Any]
    #: What our kernel gives, and what the back end's gave or raised.
    expected: Any
    actual: Any
    #: The module and the ops that the node came from, outermost first.
    origin: tuple[str, ...]
    #: What is wrong, in words.
    reason: str

    def __str__(self) -> str:
        chain = " > ".join(map(displayed, (*self.origin, self.op)))
        return f"node {self.index} ({chain}): {self.reason}"


@dataclass
class _Found(Exception):
    """Ends the run."""

    divergence: Divergence


def first_divergence(
    graph: Graph,
    /,
    *args: object,
    kernels: Mapping[Any, Callable[..., object]],
    max_ulp: float | None = None,
    **kwargs: object,
) -> Divergence | None:
    """The first node at which one of `kernels` is wrong for these arguments, or None.

    Each kernel gets the inputs that ours computed, so errors do not add up from node to node. It is
    allowed the rounding error that `check` allows, or else `max_ulp`. No argument is written to.
    """
    if not isinstance(graph, Graph):
        raise TypeError(f"first_divergence: expected a Graph, got {type(graph).__name__}.")
    theirs = Kernels(kernels, graph.flat)

    def step(node: Node, inputs: tuple[Value, ...], attributes: Attrs) -> object:
        ours = node.op.apply(inputs, attributes)
        if node.op.canonical not in theirs.by_op:
            return ours
        args, kwargs = theirs.call_of(node.op, inputs, attributes)
        call, kernel = Call(tuple(args), kwargs), Candidate(theirs.by_op[node.op.canonical])
        run = kernel.run(call)
        if finding := _first_finding(node, call, ours, kernel, run, max_ulp):
            actual = run.error or (tuple(run.results) if run.several else run.results[0])
            place = node.op.name, graph.flat.nodes.index(node), call.args, call.kwargs
            raise _Found(Divergence(*place, ours, actual, node.origin, _in_words(finding)))
        return ours

    convention = graph.convention
    require_arrays(values := convention.values(convention.flatten(args, kwargs)))
    try:
        graph.flat.evaluate(*values, step=step)
    except _Found as found:
        return found.divergence
    return None


def _first_finding(
    node: Node, call: Call, ours: object, kernel: Candidate, run: Run, max_ulp: float | None
) -> Finding | None:
    if not run.error and _identical([ours, call.arrays()], [run.results, run.handed]):
        return None
    oracle = functools.partial(_answer_for, node.op)
    judge = Judge(Reference.of_op(node.op), kernel, oracle, max_ulp, fast_math=True)
    is_random = node.effectful and not _identical(
        ours, Candidate(node.op.function).run(call).results
    )
    # No value of a graph is ever written to, so a kernel may return its operand.
    excused = (Kind.ALIASING, *(_ABOUT_VALUES if is_random else ()))
    findings = judge.verdict(call, oracle(call), run).findings
    return next((finding for finding in findings if finding.kind not in excused), None)


def _identical(ours: object, theirs: object) -> bool:
    def form(x: object) -> object:
        return (x.dtype.name, x.shape, x.tobytes()) if isinstance(x, np.ndarray) else repr(x)

    return list(map(form, leaves(ours))) == list(map(form, leaves(theirs)))


def _answer_for(op: Op, call: Call) -> Answer:
    """The exact answer, or ours where there is none, as for a random op."""
    double = any(x.dtype in (dtypes.float64, dtypes.complex128) for x in call.arrays())
    try:
        return exact_answer(op, call, Accuracy.DOUBLE if double else Accuracy.JUDGING)
    except NoAnswerError:
        return answer_from(Candidate(op.function).run(call), Answer([]))


def _in_words(finding: Finding) -> str:
    place = f" at {list(finding.index)}" if finding.index else ""
    error = f" ({finding.ulp:.3g} ULP; {finding.bound:.3g} are allowed)" if finding.ulp else ""
    return f"{finding.kind}: expected {finding.expected}, got {finding.actual}{place}{error}"
