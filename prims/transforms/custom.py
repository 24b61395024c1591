"""Calling a function that brings its own derivatives, under any stack of transforms.

Each transform takes its tracers off the operands, passes the call outward, and puts them back.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

from prims.core import STATE, Value, innermost, live, spec_of, using
from prims.transforms.batching import Batched, Vmap
from prims.transforms.history import GradNode, Saved, Tracked
from prims.transforms.jvp import Jvp, is_differentiable
from prims.transforms.tape import Tape
from prims.transforms.tracing import Trace
from prims.transforms.transposition import unbroadcast

Optionals = Sequence[Value | None]


class Outcome(NamedTuple):
    """What a forward pass gives."""

    results: Sequence[Value]
    #: What the derivatives will read.
    residuals: Sequence[Value]
    #: The positions of the results that have no derivative.
    constant: Collection[int]


class Custom(Protocol):
    """One call of a function on values, with its derivatives. None stands for zero."""

    name: str
    #: Whether its derivatives are those that a trace of `forward` would have.
    is_faithful: bool

    def forward(self, operands: Sequence[Value]) -> Outcome:
        """Compute the results."""

    def backward(self, residuals: Sequence[Value], cotangents: Optionals) -> Optionals:
        """The cotangent of each operand."""

    def jvp(self, residuals: Sequence[Value], tangents: Optionals) -> Optionals:
        """The tangent of each result."""


def call(custom: Custom, operands: Sequence[Value]) -> Outcome:
    """Run `custom`, so that every transform uses its derivatives in place of the true ones."""
    top = innermost(operands)
    if not isinstance(top, Tape | Jvp | Vmap):
        if custom.is_faithful:
            return custom.forward(operands)
        if isinstance(top, Trace):
            top.underivable = f"the autograd.Function {custom.name} has derivatives of its own"
        with using(grad=False):
            return custom.forward(operands)
    primals = [top.strip(x) for x in operands]
    if isinstance(top, Vmap):
        mapped = _Mapped(custom, top, operands)
        inner = call(mapped, primals)
        each = [Batched(top, x) for x in inner.results]
        return Outcome(each, top.wrapped(inner.residuals, mapped.residuals), inner.constant)
    inner = call(custom, primals)
    varies = [is_differentiable(x) and i not in inner.constant for i, x in enumerate(inner.results)]
    results: list[Any] = list(inner.results)
    joint = GradNode(custom.name)
    if isinstance(top, Jvp):
        tangents = custom.jvp(inner.residuals, [top.tangent(x) for x in operands])
        for i, tangent in enumerate(tangents):
            results[i] = top.pair(results[i], tangent) if varies[i] else results[i]
    elif top.is_recording():
        for i in (i for i in range(len(results)) if varies[i]):
            node = GradNode(custom.name, [joint], lambda ct, *_, i=i: [{i: ct}])
            results[i] = Tracked(top, results[i], node)
    # An operand or a result that was saved keeps its tracer, for derivatives of higher order.
    pairs = zip((*primals, *inner.results), (*operands, *results), strict=True)
    traced = {id(plain): value for plain, value in pairs}
    residuals = [traced.get(id(x), x) for x in inner.residuals]
    if isinstance(top, Tape) and top.is_recording():
        _record(joint, custom, top, operands, residuals, len(results))
    return Outcome(results, residuals, inner.constant)


def _record(
    node: GradNode,
    custom: Custom,
    tape: Tape,
    operands: Sequence[Any],
    residuals: Sequence[Value],
    count: int,
) -> None:
    tracked = [i for i, x in enumerate(operands) if tape.owns(x)]

    def pull(cotangents: dict[int, Value], saved: list[Value], wanted: Sequence[bool]) -> list[Any]:
        found = custom.backward(saved, [cotangents.get(i) for i in range(count)])
        return [found[i] if want else None for i, want in zip(tracked, wanted, strict=True)]

    node.parents, node.pull = [operands[i].node for i in tracked], pull
    node.saved = [Saved(x, custom.name) for x in residuals]


class _Mapped:
    """A call for one example, as a call for the whole batch."""

    def __init__(self, custom: Custom, vmap: Vmap, operands: Sequence[Value]) -> None:
        self.name, self._custom, self._vmap = custom.name, custom, vmap
        self.is_faithful = custom.is_faithful
        self._specs = [spec_of(x) for x in operands]
        #: Which operands and which residuals are batched. Every result is.
        self.operands = [vmap.owns(x) for x in operands]
        self.residuals: list[bool] = []

    def forward(self, operands: Sequence[Value]) -> Outcome:
        vmap = self._vmap
        results, residuals, constant = self._custom.forward(vmap.wrapped(operands, self.operands))
        self.residuals = [vmap.owns(x) for x in residuals]
        return Outcome([*map(vmap.stacked, results)], [*map(vmap.strip, residuals)], constant)

    def _for_each_example(
        self, rule: Any, residuals: Sequence[Value], given: Optionals, flags: Sequence[bool]
    ) -> list[Any]:
        vmap = Vmap(self._vmap.size, self._vmap.randomness)
        with vmap.running(vmaps=(*STATE.get().vmaps, vmap)):
            found = rule(vmap.wrapped(residuals, self.residuals), vmap.wrapped(given, flags))
            return [None if x is None else vmap.stacked(live(x)) for x in found]

    def backward(self, residuals: Sequence[Value], cotangents: Optionals) -> Optionals:
        flags = [True] * len(cotangents)
        found = self._for_each_example(self._custom.backward, residuals, cotangents, flags)
        return [
            x if x is None or batched else unbroadcast(x, spec)
            for x, batched, spec in zip(found, self.operands, self._specs, strict=True)
        ]

    def jvp(self, residuals: Sequence[Value], tangents: Optionals) -> Optionals:
        return self._for_each_example(self._custom.jvp, residuals, tangents, self.operands)
