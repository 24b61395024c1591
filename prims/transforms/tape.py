"""Reverse mode's interpreter: it runs each op, and records it in the history of its results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from prims.compile.call import CallOp
from prims.core import CALLER, STATE, Attrs, Interpreter, Op, Spec, Value, bind
from prims.ops.conversions import clone
from prims.ops.rules import constant
from prims.ops.shapes import full
from prims.transforms.cotangents import Patch
from prims.transforms.history import GradNode, Saved, Tracked, tracked_layers
from prims.transforms.jvp import is_differentiable
from prims.transforms.partial_evaluation import split
from prims.transforms.transposition import pullbacks
from prims.writing import overwrite


class Tape(Interpreter):
    """One level of reverse mode: the one behind `requires_grad`, or that of a `func.grad`."""

    def is_recording(self) -> bool:
        """Whether grad mode is on for this tape."""
        state = STATE.get()
        return state.grad and not state.inference and self.level >= state.grad_level

    def process(self, op: Op, operands: Sequence[Any], attrs: Attrs) -> Any:
        """Apply `op`, and record it."""
        if not op.pointwise and isinstance(op, CallOp):
            return self._call(op, operands) if len(op.graph.outputs) == 1 else op.open(operands)
        tracked = [i for i, x in enumerate(operands) if type(x) is Tracked and x.owner is self]
        primals = list(operands)
        for i in tracked:
            primals[i] = operands[i].primal
        out = bind(op, primals, attrs)
        if op.jvp is constant or not self.is_recording():
            return out
        if type(out) is not tuple:
            return self._result(op, operands, attrs, tracked, (out,), 0)
        return tuple(self._result(op, operands, attrs, tracked, out, k) for k in range(len(out)))

    def _result(
        self,
        op: Op,
        operands: Sequence[Any],
        attrs: Attrs,
        tracked: list[int],
        results: tuple[Value, ...],
        which: int,
    ) -> Value:
        """One of the `results` of a call, with its history."""
        if not is_differentiable(out := results[which]):
            return out
        name, values = CALLER.get() or op.name, (*operands, *results)
        rules = pullbacks(op, operands, attrs, tracked, which)
        needs = sorted({place for rule in rules for place in rule.needs})
        # Where PyTorch saves only the result, it lets the operands be overwritten: copy them.
        copies = isinstance(op, CallOp) and op.saves_output
        saved = [
            Saved(out, name, is_result=True)
            if place == len(operands) + which
            else Saved(clone(values[place]) if copies else values[place], name)
            for place in needs
        ]
        specs = [Spec(x.shape, x.dtype) for x in values]

        def pull(
            cotangent: Value, values: list[Value], wanted: Sequence[bool]
        ) -> list[Value | Patch | None]:
            known: list[Spec | Value] = [*specs]
            for place, value in zip(needs, values, strict=True):
                known[place] = value
            pairs = zip(rules, wanted, strict=True)
            return [rule.apply(cotangent, known) if want else None for rule, want in pairs]

        return Tracked(self, out, GradNode(name, [operands[i].node for i in tracked], pull, saved))

    def _call(self, op: CallOp, operands: Sequence[Any]) -> tuple[Value]:
        """Record a whole graph as one node, whose forward and backward passes are traced once."""
        primals, tracked = [self.strip(x) for x in operands], tuple(map(self.owns, operands))
        if not (passes := self.is_recording() and op.derived(split, tracked, Tape)):
            return (bind(op, primals, {})[0],)
        forward, back, reached = passes
        out, *residuals = bind(forward, primals, {})
        name, count = CALLER.get() or op.name, len(residuals)

        def pull(cotangent: Value, saved: list[Any], wanted: Sequence[bool]) -> list[Value | None]:
            known = saved[:count]
            if count and not self.finished and self.is_recording():
                # For a higher derivative, the residuals need a history of their own.
                known = forward.open(saved[count:])[1:]
            parts = bind(back, [cotangent, *known], {})
            return [part if want else None for part, want in zip(parts, wanted, strict=True)]

        saved = [Saved(x, name, is_result=x is out) for x in residuals]
        saved += [Saved(x, None).copy_on_write() for x in operands if count]
        return (
            Tracked(self, out, GradNode(name, [operands[i].node for i in reached], pull, saved)),
        )

    def overwrite(self, old: Any, new: Any, name: str) -> Value:
        """Unless grad mode is off, the history of `new` replaces that of `old`."""
        primal = overwrite(self.strip(old), self.strip(new), name)
        if not self.is_recording():
            if not self.owns(old):
                return primal
            return old if primal is old.primal else Tracked(self, primal, old.node)
        passes = [keep for x, keep in ((new, True), (old, False)) if self.owns(x)]

        def pull(cotangent: Value, values: list[Value], wanted: Sequence[bool]) -> list[Any]:
            return [
                cotangent if keep else full(cotangent.shape, 0, cotangent.dtype) for keep in passes
            ]

        node = GradNode(name, [x.node for x in (new, old) if self.owns(x)], pull)
        return Tracked(self, primal, node)


#: The tape behind `requires_grad`, outside every transform.
AMBIENT = Tape()
AMBIENT.level = 0


def recorded_layers(value: Value) -> list[Tracked]:
    """The tracers of `value` whose tapes are recording."""
    return [x for x in tracked_layers(value) if x.owner.is_recording()]  # type: ignore[attr-defined]
