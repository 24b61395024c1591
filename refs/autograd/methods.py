"""What a Tensor tells of its history, and how it gains or loses one."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import prims
from prims import dtypes
from prims.core import STATE, Interpreter, Tracer, Value
from prims.errors import TracingError
from prims.graph import Variable
from prims.layout import equal_shapes
from prims.memory import is_inference, record_of
from prims.transforms.tape import AMBIENT, GradNode, Tracked, tracked_layers
from prims.values import array_under, as_value
from refs.autograd import reverse
from refs.autograd.hooks import RemovableHandle
from refs.core.aliasing import Link, View
from refs.core.arguments import as_tensor, is_tensor
from refs.core.handle import TensorCore

if TYPE_CHECKING:
    from refs import Tensor


def detach(input: Tensor) -> Tensor:
    """A tensor on the same memory that is a constant to every derivative."""
    return prims.stop_gradient(as_tensor(input))


def detach_(input: Tensor) -> Tensor:
    """Drop the history of `input`, which becomes a leaf."""
    return input.detach_()


def _at_level(value: Value, tape: Interpreter, change: Callable[[Any], Value]) -> Value:
    """`value`, with `change` applied under the tracers of transforms that began after `tape`."""
    if not isinstance(value, Tracer) or value.owner.level <= tape.level:
        return change(value)
    outer = copy.copy(value)
    outer.primal = _at_level(value.primal, tape, change)
    return outer


class AutogradMethods(TensorCore):
    """Reverse-mode differentiation, and the facts about aliasing on which it rests."""

    _grad: Tensor | None = None
    #: What it was when it last stopped requiring grad. Graphs from before then lead to that node.
    _frozen: Tracked | None = None
    #: Whether it stands for a tensor that requires grad, in a trace made with grad mode off.
    _stands_for_tracked = False

    def _node(self) -> GradNode | None:
        tracked = tracked_layers(self._current())
        return tracked[0].node if tracked else None

    def _required_node(self, name: str) -> GradNode:
        if (node := self._node()) is None:
            raise RuntimeError(f"{name}: the tensor does not require grad.")
        return node

    @property
    def requires_grad(self) -> bool:
        """Whether ops on it are recorded for backward."""
        return self._node() is not None or self._stands_for_tracked

    @requires_grad.setter
    def requires_grad(self, requires_grad: bool) -> None:
        self.requires_grad_(requires_grad)

    @property
    def grad_fn(self) -> GradNode | None:
        """The record of the op that made it; None for a leaf."""
        node = self._node()
        return node if node and node.pull else None

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded op made it."""
        return self.grad_fn is None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Make a leaf require grad, or stop."""
        tracked = tracked_layers(self._current())
        if bool(tracked) == bool(requires_grad):
            return self
        if tracked:
            if not self.is_leaf:
                raise RuntimeError(
                    "requires_grad_: only a leaf can stop requiring grad. Use detach()."
                )
            self._frozen, tracked[0].node.keeper = tracked[0], None
            self._rebind(tracked[0].owner, tracked[0].owner.strip)
            return self
        if self.dtype not in dtypes.INEXACT:
            raise RuntimeError(
                f"only floating point and complex tensors can require gradients, not {self.dtype}."
            )
        if self.is_inference() and not STATE.get().inference:
            raise RuntimeError(
                "requires_grad_: an inference tensor cannot require grad. Use a clone() of it."
            )
        tape, node = STATE.get().tape or AMBIENT, GradNode("leaf")
        if self._frozen and self._frozen.owner is tape and self._frozen.primal is self._current():
            node = self._frozen.node
        node.keeper = weakref.ref(self)
        self._rebind(tape, lambda value: Tracked(tape, value, node))
        return self

    def _rebind(self, tape: Interpreter, change: Callable[[Any], Value]) -> None:
        """Keep the data, and take on a history of its own on `tape`."""

        def get(value: Value) -> Value:
            return _at_level(value, tape, change)

        self._note_rebinding()
        value, layout = self._current(), self._layout()
        if self._source is not None:
            # Where there is memory to share, that keeps the data in step.
            is_traced = array_under(value) is None
            self._source = Link(self._retire(), get, lambda new: new, True) if is_traced else None
            self._strides, self._offset = layout
        self._value = get(value)

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that backward has found for it."""
        self._require_own_grad()
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        self._require_own_grad()
        if grad is not None and not is_tensor(grad):
            raise TypeError(f"grad must be a Tensor or None, got {type(grad).__name__}.")
        if grad is not None and (
            grad.dtype != self.dtype or not equal_shapes(grad.shape, self.shape)
        ):
            raise RuntimeError(
                f"a grad of {grad.dtype} and shape {grad.shape} does not match its tensor, of "
                f"{self.dtype} and shape {self.shape}."
            )
        self._grad = grad

    @grad.deleter
    def grad(self) -> None:
        self.grad = None

    def _require_own_grad(self) -> None:
        """A trace knows only the gradients that it computes; any other would go stale."""
        is_argument = type(self._value) is Variable and not self._frozen and self._grad is None
        if is_argument or (STATE.get().trace and array_under(self._value) is not None):
            raise TracingError(
                "a traced function cannot use the .grad of a tensor from outside it. Pass each "
                "gradient as an argument of its own."
            )

    def retain_grad(self) -> None:
        """Make backward fill in `.grad`, although this is no leaf."""
        node = self._required_node("retain_grad")
        node.keeper, self._retains = weakref.ref(self), node.pull is not None

    @property
    def retains_grad(self) -> bool:
        """Whether it is no leaf, and `retain_grad` was called."""
        return self._retains

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Have backward call `hook` with this tensor's gradient, which a result of it replaces."""
        return RemovableHandle(self._required_node("register_hook"), hook)

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Add the gradient of this tensor to the `.grad` of each leaf that it was made from."""
        tensor: Any = self
        reverse.backward(tensor, gradient, retain_graph, create_graph, inputs=inputs)

    def detach(self) -> Tensor:
        """A tensor on the same memory that is a constant to every derivative."""
        return prims.stop_gradient(self)  # type: ignore[return-value]

    def detach_(self) -> Self:
        """Drop the history, and become a leaf."""
        if isinstance(self._source, View):
            raise RuntimeError("detach_: a view cannot be detached in-place. Use detach().")
        self._become(detach)
        self._retains = False
        return self

    @property
    def data(self) -> Tensor:
        """The same as `detach()`. Assigning to it changes the data, and keeps the history."""
        return self.detach()

    @data.setter
    def data(self, data: Tensor) -> None:
        old, new = self._current(), prims.stop_gradient(as_value(data))
        if array_under(old) is None:
            self.detach()._write(new, "data")
            return
        fits = (old.shape, old.dtype) == (new.shape, new.dtype)
        if type(old) is Tracked and (fits or (self.is_leaf and new.dtype in dtypes.INEXACT)):
            new = Tracked(old.owner, new, old.node)
        elif tracked_layers(old):
            raise RuntimeError(
                "data: a tensor that requires grad must stay floating point or complex, and unless "
                "it is a leaf, keep its shape and dtype."
            )
        if not _same_memory(old, new):
            self._retire()
            self._value, (self._strides, self._offset) = new, as_tensor(data)._layout()

    @property
    def _base(self) -> TensorCore | None:
        """The tensor that this is a view of, through any number of views."""
        if not isinstance(self._source, View):
            return None
        owner = self._source.owner
        base = owner._known_as() if owner._known_as else owner
        return None if base is self else base

    @property
    def _version(self) -> int:
        """How often its memory has been written."""
        array = array_under(self._current())
        return self._root()._writes if array is None else record_of(array).version

    def is_inference(self) -> bool:
        """Whether it was made in inference mode."""
        array = array_under(self._current())
        return array is not None and is_inference(array)


def _same_memory(a: Value, b: Value) -> bool:
    """Whether two values show the same elements, as the two sides of `x.data -= step` do."""
    first, second = (getattr(array_under(x), "__array_interface__", None) for x in (a, b))
    return a.dtype == b.dtype and first == second
