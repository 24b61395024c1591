"""What reverse mode records: how each value was made, and what its pullback will read."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from prims.core import Interpreter, Tracer, Value, live
from prims.memory import storage_of
from prims.values import array_under, layers

_ORDER = itertools.count()

#: From a cotangent, the saved values and which parents are wanted, to each parent's cotangent.
Pull = Callable[[Any, list[Any], Sequence[bool]], Sequence[Any]]


class Saved:
    """A value that a pullback will read, and the version that its memory had."""

    __slots__ = ("__weakref__", "is_result", "storage", "value", "version")

    def __init__(self, value: Value, name: str | None, is_result: bool = False) -> None:
        array = array_under(value)
        self.value, self.is_result = value, is_result
        self.storage = None if array is None else storage_of(array)
        self.version = 0 if self.storage is None else self.storage.version
        if name and self.storage is not None and self.storage.inference:
            raise RuntimeError(
                f"{name}: an inference tensor cannot be saved for backward. Use a clone() of it."
            )

    def unpack(self, name: str) -> Value:
        """The value, or an error if it has been overwritten."""
        if self.storage is not None and self.storage.version != self.version:
            raise RuntimeError(
                f"backward: {'the result' if self.is_result else 'an operand'} of {name}, of shape "
                f"{self.value.shape}, has been modified by an in-place operation: it is at version "
                f"{self.storage.version}, and was saved at version {self.version}. Write to a "
                "clone() of it, or use the out-of-place op."
            )
        return live(self.value)

    def copy_on_write(self) -> Saved:
        """Let its memory be overwritten, at the price of a copy."""
        if self.storage is not None and self.storage.version == self.version:
            self.storage.notify(self)
        return self

    def preserve(self) -> None:
        """Copy the value out of its memory, which is about to be overwritten."""
        self.value, self.storage = _copied(self.value), None


def _copied(value: Value) -> Value:
    """`value` with its history, in memory of its own."""
    if not isinstance(value, Tracer):
        return value.copy("K")
    outer = copy.copy(value)
    outer.primal = _copied(value.primal)
    return outer


class GradNode:
    """How one value was made from its `parents`. A leaf has no `pull`."""

    __slots__ = ("hooks", "is_reusable", "op_name", "order", "parents", "pull", "retainer", "saved")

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
        #: Whether backward leaves them, as if told to retain the graph.
        self.is_reusable = False
        #: A node is made after its parents, so this sorts a graph.
        self.order = next(_ORDER)
        #: A weak reference to the tensor whose `.grad` takes this node's cotangent.
        self.retainer: Callable[[], Any] | None = None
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


def tracked_layers(value: Value) -> list[Tracked]:
    """The tracers of `value` that belong to tapes, innermost first."""
    return [x for x in layers(value) if type(x) is Tracked]
