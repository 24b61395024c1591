"""Finding the first node of a graph at which a back end's kernel is wrong."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import prims
from decomp.graphs.graph import Graph
from decomp.graphs.kernels import Kernels, require_arrays, row_major
from decomp.names import displayed
from decomp.oracle.bounds import Bound
from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate, Run
from decomp.oracle.comparing import Kind
from decomp.oracle.judging import Finding, Judge
from decomp.oracle.oracles import Answer
from decomp.oracle.traits import short_name
from decomp.oracle.truth import Expected
from prims import dtypes
from prims.core import Array, Attrs, Op
from prims.graph import Node, leaves, substitute
from prims.prim import Prim

#: The relative change of an operand by which a result's sensitivity to it is measured.
_NUDGE = 2.0**-30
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


class _Found(Exception):
    """Ends the run at a Divergence."""


def first_divergence(
    graph: Graph,
    /,
    *args: Any,
    kernels: Mapping[Any, Callable[..., Any]],
    max_ulp: float | None = None,
    **kwargs: Any,
) -> Divergence | None:
    """The first node at which one of `kernels` is wrong for these arguments, or None.

    Each kernel gets the inputs that ours computed, so errors do not add up from node to node. It is
    allowed the rounding error that `check` allows, or else `max_ulp`. No argument is written to.
    """
    if not isinstance(graph, Graph):
        raise TypeError(f"first_divergence: expected a Graph, got {type(graph).__name__}.")
    by_op = Kernels(kernels, graph.flat).by_op

    def step(node: Node, inputs: Any, attributes: Attrs) -> Any:
        expected = node.op.apply(inputs, attributes)
        if node.op in by_op:
            call = Call(*substitute((inputs, dict(attributes)), row_major))
            run = Candidate(by_op[node.op]).run(call)
            if finding := _first_finding(node, call, expected, run, max_ulp):
                actual = run.error or (tuple(run.results) if run.several else run.results[0])
                place = (
                    graph.flat.nodes.index(node),
                    call.args,
                    call.kwargs,
                    expected,
                    actual,
                    node.origin,
                )
                raise _Found(Divergence(node.op.name, *place, _in_words(finding)))
        return expected

    convention = graph.convention
    require_arrays(values := convention.values(convention.flatten(args, kwargs)))
    try:
        graph.flat.evaluate(*values, step=step)
    except _Found as found:
        return found.args[0]  # type: ignore[no-any-return]
    return None


class _Replay(Candidate):
    """A candidate whose function gives the Run that a kernel made, which is so called only once."""

    def run(self, call: Call) -> Run:
        return self.function()  # type: ignore[no-any-return]


class _Judge(Judge):
    """`check`'s judge, except that quotients and roots may be rounded as hardware rounds them."""

    def bound(self, call: Call, expected: Expected, rounded: bool = False) -> Bound:
        bound = super().bound(call, expected, rounded)
        is_lenient = self.max_ulp is None and short_name(self.op) in ("div", "reciprocal", "sqrt")
        return Bound(2) if is_lenient and not bound.ulps else bound


def _first_finding(
    node: Node, call: Call, ours: Any, run: Run, max_ulp: float | None
) -> Finding | None:
    if not run.error and _identical([*leaves(ours), *call.arrays()], run.results + run.handed):
        return None
    is_random = node.effectful and not _identical(
        leaves(ours), leaves(node.op.apply(call.args, call.kwargs))
    )
    answer = functools.partial(_answer, node.op, ours, not node.effectful)
    findings = _Judge(node.op, _Replay(lambda: run), answer, max_ulp)(call).findings
    # No value of a graph is ever written to, so a kernel may return its operand.
    excused = (Kind.ALIASING, *(_ABOUT_VALUES if is_random else ()))
    return next((finding for finding in findings if finding.kind not in excused), None)


def _identical(ours: list[Any], theirs: list[Any]) -> bool:
    def form(x: Any) -> Any:
        return (x.dtype.name, x.shape, x.tobytes()) if isinstance(x, np.ndarray) else repr(x)

    return list(map(form, ours)) == list(map(form, theirs))


def _doubled(x: Array) -> Array:
    if x.dtype not in dtypes.INEXACT:
        return x
    return x.astype(dtypes.complex128 if x.dtype in dtypes.COMPLEX else dtypes.float64)


def _answer(op: Op, ours: Any, repeatable: bool, call: Call) -> Answer:
    """Our results as what is expected, in double precision and with their condition.

    The exact oracle would take too long on the tensors of a real model.
    """
    results = leaves(ours)
    with np.errstate(all="ignore"):
        wide = call.map(_doubled)
        can_widen = repeatable and op is not prims.bitcast
        precise = (can_widen and _attempt(op, wide, results)) or results
        scales = _scales(op, wide, precise) if can_widen else [0] * len(results)
        signed = isinstance(op, Prim) and op.pointwise and op not in (prims.maximum, prims.minimum)
        for index, (value, high, scale) in enumerate(zip(results, precise, scales, strict=True)):
            if isinstance(value, np.ndarray):
                high = np.asarray(high, np.complex128 if value.dtype in dtypes.COMPLEX else float)
                if not (op.pointwise or isinstance(op, Prim)):
                    scale = np.fmax(scale, _own_error(value, high))
                scale = np.asarray(np.fmax(np.abs(high), scale))
                results[index] = Expected(value, high, np.zeros_like(high), scale, signed)
    return Answer(results, isinstance(ours, tuple | list))


def _own_error(value: Array, high: Array) -> float:
    """Our own largest error in epsilons, which shows how ill-conditioned a composite op is."""
    if value.dtype not in dtypes.INEXACT or value.dtype in dtypes.HALF:
        return 0
    error = np.abs(value - high)
    return float(error.max(initial=0, where=np.isfinite(error)) / dtypes.finfo(value.dtype).eps)


def _attempt(op: Op, call: Call, like: list[Any]) -> list[Any] | None:
    """The results of a call, if the op takes it and they have the shapes of those `like`."""
    try:
        results = leaves(op.apply(call.args, call.kwargs))
    except RuntimeError:
        return None
    return results if list(map(np.shape, results)) == list(map(np.shape, like)) else None


def _scales(op: Op, call: Call, results: list[Any]) -> list[Any]:
    """For each result, about how far it moves when each operand moves by a relative 1."""
    if op.pointwise:
        scale: Any = 0
        for x in (x for x in call.arrays() if x.dtype in dtypes.INEXACT):
            nudged = call.map(lambda y, x=x: np.asarray(y * (1 + _NUDGE)) if y is x else y)  # type: ignore[misc]
            (moved,) = _attempt(op, nudged, results) or results
            scale = scale + np.abs(np.subtract(moved, results[0], dtype=complex)) / _NUDGE
        return [scale]
    # A sum of products is as uncertain as the sum of their magnitudes. Of other ops little is
    # known, and each element is allowed the error of a typical one.
    positive = call.map(lambda x: np.asarray(np.abs(x), x.dtype) if x.dtype.kind in "fc" else x)
    scales = [np.abs(_number(x)) for x in _attempt(op, positive, results) or results]
    if isinstance(op, Prim) and op is not prims.fft:
        return scales
    sizes = [np.abs(_number(x)) for x in results]
    typical = [np.sum(x, where=np.isfinite(x)) / max(np.size(x), 1) for x in sizes]
    return list(map(np.fmax, scales, typical))


def _number(x: Any) -> Any:
    return x.astype(complex) if isinstance(x, np.ndarray) else 0


def _in_words(finding: Finding) -> str:
    place = f" at {list(finding.index)}" if finding.index else ""
    error = f" ({finding.ulp:.3g} ULP; {finding.bound:.3g} are allowed)" if finding.ulp else ""
    return f"{finding.kind}: expected {finding.expected}, got {finding.actual}{place}{error}"
