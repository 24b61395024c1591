"""Reverse mode's interpreter: it records how each value was made, and what its pullback needs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from prims.compile.composite import Composite
from prims.core import CALLER, STATE, Attrs, Interpreter, Op, Spec, Tracer, Value, bind, live
from prims.memory import storage_of
from prims.ops.arithmetic import clone
from prims.ops.rules import constant
from prims.ops.shapes import full
from prims.transforms.jvp import is_differentiable
from prims.transforms.transposition import pullback
from prims.values import array_under, layers
from prims.writing import overwrite

_ORDER = itertools.count()

#: From a cotangent, the saved values and which parents are wanted, to each parent's cotangent.
Pull = Callable[[Any, list[Any], Sequence[bool]], Sequence[Any]]


class Saved:
    """A value that a pullback will read, and the version that its memory had."""

    __slots__ = ("is_result", "record", "value", "version")

    def __init__(self, value: Value, name: str | None, is_result: bool = False) -> None:
        array = array_under(value)
        self.value, self.is_result = value, is_result
        self.record = None if array is None else storage_of(array)
        self.version = 0 if self.record is None else self.record.version
        if name and self.record is not None and self.record.inference:
            raise RuntimeError(
                f"{name}: an inference tensor cannot be saved for backward. Use a clone() of it."
            )

    def unpack(self, name: str) -> Value:
        """The value, or an error if it has been overwritten."""
        if self.record is not None and self.record.version != self.version:
            raise RuntimeError(
                f"backward: {'the result' if self.is_result else 'an operand'} of {name}, of shape "
                f"{self.value.shape}, has been modified by an in-place operation: it is at version "
                f"{self.record.version}, and was saved at version {self.version}. Write to a "
                "clone() of it, or use the out-of-place op."
            )
        return live(self.value)


class Deferred(Saved):
    """A value that only a higher derivative reads, and that is not checked until then."""

    __slots__ = ()

    def __init__(self, value: Value) -> None:
        super().__init__(value, None)

    def unpack(self, name: str) -> Any:
        """Itself."""
        return self

    checked = Saved.unpack


class GradNode:
    """How one value was made from its `parents`. A leaf has no `pull`."""

    __slots__ = ("hooks", "keeper", "op_name", "order", "parents", "pull", "saved")

    def __init__(
        self,
        name: str,
        parents: Sequence[GradNode] = (),
        pull: Pull | None = None,
        saved: Sequence[Saved] = (),
    ) -> None:
        self.op_name, self.parents, self.pull = name, parents, pull
        #: None once backward has freed them.
        self.saved: Sequence[Saved] | None = saved
        #: A node is made after its parents, so this sorts a graph.
        self.order = next(_ORDER)
        #: A weak reference to the tensor whose `.grad` takes this node's cotangent.
        self.keeper: Callable[[], Any] | None = None
        #: Each in turn may replace this node's cotangent, before anything else sees it.
        self.hooks: tuple[Callable[[Value], Value], ...] = ()

    def name(self) -> str:
        """The name of the op that made the value."""
        return self.op_name

    def __repr__(self) -> str:
        return f"<backward of {self.op_name}>"


class Tracked(Tracer):
    """A value beside the node that made it."""

    __slots__ = ("node",)

    def __init__(self, owner: Interpreter, primal: Value, node: GradNode) -> None:
        self.owner, self.primal, self.node = owner, primal, node
        self.shape, self.dtype = primal.shape, primal.dtype


class Tape(Interpreter):
    """One level of reverse mode: the one behind `requires_grad`, or that of a `func.grad`."""

    def is_recording(self) -> bool:
        """Whether grad mode is on for this tape."""
        state = STATE.get()
        return state.grad and not state.inference and self.level >= state.grad_level

    def process(self, op: Op, operands: Sequence[Any], attrs: Attrs) -> Any:
        """Apply `op`, and record it."""
        if isinstance(op, Composite):
            return op.open(operands)
        tracked = [i for i, x in enumerate(operands) if type(x) is Tracked and x.owner is self]
        primals = list(operands)
        for i in tracked:
            primals[i] = operands[i].primal
        out = bind(op, primals, attrs)
        if op.jvp is constant or not is_differentiable(out) or not self.is_recording():
            return out
        name = CALLER.get() or op.name
        rules = [pullback(op, operands, attrs, i) for i in tracked]
        needs = sorted({place for rule in rules for place in rule.needs})
        # Where PyTorch saves only the result, it lets the operands be overwritten: copy them.
        copies = getattr(op, "saves_output", False)
        saved = [
            Saved(out, name, is_result=True)
            if place == len(operands)
            else Saved(clone(operands[place]) if copies else operands[place], name)
            for place in needs
        ]
        specs = [Spec(x.shape, x.dtype) for x in (*operands, out)]

        def pull(cotangent: Value, values: list[Value], wanted: Sequence[bool]) -> list[Any]:
            known: list[Any] = specs.copy()
            for place, value in zip(needs, values, strict=True):
                known[place] = value
            pairs = zip(rules, wanted, strict=True)
            return [rule.apply(cotangent, known) if want else None for rule, want in pairs]

        return Tracked(self, out, GradNode(name, [operands[i].node for i in tracked], pull, saved))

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


def tracked_layers(value: Value) -> list[Tracked]:
    """The tracers of `value` that belong to tapes, innermost first."""
    return [x for x in layers(value) if type(x) is Tracked]


def recorded_layers(value: Value) -> list[Tracked]:
    """The tracers of `value` whose tapes are recording."""
    return [x for x in tracked_layers(value) if x.owner.is_recording()]  # type: ignore[attr-defined]
