"""A Tensor's autograd state: `requires_grad`, `grad`, `grad_fn`, `detach` and `data`."""

import copy
import functools
import os
import threading
import weakref
from collections.abc import Callable

import numpy as np

import prims
from prims import dtypes
from prims.core import STATE, Interpreter, Tracer, Value, using
from prims.dtypes import ANY_INEXACT
from prims.errors import TracingError, UntraceableError, type_name
from prims.graph import Variable
from prims.layout import equal_shapes
from prims.memory import is_inference as is_inference_memory
from prims.transforms.history import GradNode, Tracked, tracked_layers
from prims.transforms.tape import AMBIENT
from prims.transforms.tracing import active_trace
from prims.values import array_under, as_value
from refs.core.access import version_of
from refs.core.aliasing import Link, View
from refs.core.arguments import as_tensor, is_tensor
from refs.core.dispatch import method
from refs.core.orders import like_input, reordered
from refs.core.tensor import Tensor, wrap

#: Threads may run backward passes that end at the same leaf.
_ACCUMULATING = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child must not inherit it from a thread that it lacks.
    os.register_at_fork(
        before=_ACCUMULATING.acquire,
        after_in_parent=_ACCUMULATING.release,
        after_in_child=_ACCUMULATING.release,
    )


def _node_of(x: Tensor) -> GradNode | None:
    tracked = tracked_layers(x._current())
    return tracked[0].node if tracked else None


def required_node(op: str, x: Tensor) -> GradNode:
    """The node of `x` on the innermost tape, or an error in the name of `op`."""
    if (node := _node_of(x)) is None:
        raise RuntimeError(f"{op}: the tensor does not require grad.")
    return node


def report_requires_grad(x: Tensor, answer: bool) -> None:
    """Have `x`, an input of a trace with grad mode off, answer as the tensor that it stands for."""
    x._reports_requires_grad = answer


def requires_grad(self: Tensor) -> bool:
    """Whether ops on it are recorded for backward."""
    return _node_of(self) is not None or self._reports_requires_grad


@method
def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Make a leaf require grad, or stop."""
    if trace := active_trace():
        trace.assumed.sets_requires_grad = True
    tracked = tracked_layers(self._current())
    if bool(tracked) == bool(requires_grad):
        return self
    if tracked:
        if not self.is_leaf:
            raise RuntimeError("requires_grad_: only a leaf can stop requiring grad. Use detach().")
        self._former_leaf, tracked[0].node.retainer = tracked[0], None
        _change_history(self, tracked[0].owner, tracked[0].owner.strip)
        return self
    if self.dtype not in dtypes.ANY_INEXACT:
        raise RuntimeError(
            f"only floating point and complex tensors can require gradients, not {self.dtype}."
        )
    if self.is_inference() and not STATE.get().inference:
        raise RuntimeError(
            "requires_grad_: an inference tensor cannot require grad. Use a clone() of it."
        )
    tape, node, former = STATE.get().tape or AMBIENT, GradNode("leaf"), self._former_leaf
    if former and former.owner is tape and former.primal is self._current():
        node = former.node
    node.retainer = weakref.ref(self)
    _change_history(self, tape, lambda value: Tracked(tape, value, node))
    return self


def _change_history(x: Tensor, tape: Interpreter, change: Callable[[Value], Value]) -> None:
    """Keep the data of `x`, and give it a history of its own on `tape`."""

    def changed(value: Value) -> Value:
        """`change`, applied under the tracers of transforms that began after `tape`."""
        if not isinstance(value, Tracer) or value.owner.level <= tape.level:
            return change(value)
        outer = copy.copy(value)
        outer.primal = changed(value.primal)
        return outer

    x._storage().rebinds += 1
    value, layout = x._current(), x._layout()
    if x._source is not None:
        x._source = (
            Link(x._hand_over(), changed, lambda new: new, detached=True)
            if array_under(value) is None
            else None  # The memory that they share keeps the data in step.
        )
        x._strides, x._offset = layout
    x._value = changed(value)


def grad_fn(self: Tensor) -> GradNode | None:
    """The record of the op that made it; None for a leaf."""
    node = _node_of(self)
    return node if node and node.pull else None


def is_leaf(self: Tensor) -> bool:
    """Whether no recorded op made it."""
    return grad_fn(self) is None


def grad(self: Tensor) -> Tensor | None:
    """The sum of the gradients that backward has found for it."""
    _require_own_grad(self)
    return self._grad


def _set_grad(x: Tensor, grad: Tensor | None = None) -> None:
    _require_own_grad(x)
    if grad is not None and not is_tensor(grad):
        raise TypeError(f"grad must be a Tensor or None, got {type_name(grad)}.")
    if grad is not None and (grad.dtype != x.dtype or not equal_shapes(grad.shape, x.shape)):
        raise RuntimeError(
            f"a grad of {grad.dtype} and shape {grad.shape} does not match its tensor, of "
            f"{x.dtype} and shape {x.shape}."
        )
    x._grad = grad


def _require_own_grad(x: Tensor) -> None:
    """A trace knows only the gradients that it computes; any other would go stale."""
    is_argument = type(x._value) is Variable and not x._former_leaf and x._grad is None
    if is_argument or (STATE.get().trace and array_under(x._value) is not None):
        raise TracingError(
            "a traced function cannot use the .grad of a tensor from outside it. Pass each "
            "gradient as an argument of its own."
        )


def accumulate_grad(x: Tensor, value: Value, in_place: bool) -> None:
    """Add the unshared `value` to the `.grad` of `x`. A new `.grad` is laid out like `x`."""
    grad = wrap(value)
    with _ACCUMULATING:
        if x._grad is None:
            x._grad = reordered(grad, like_input(x))
        elif in_place and type(value) is type(x._grad._current()) is np.ndarray:
            x._grad += grad  # No tape can see this, so it needs no change of mode.
        elif in_place:
            with using(grad=False):
                x._grad += grad
        else:
            x._grad = x._grad + grad


@method
def retain_grad(self: Tensor) -> None:
    """Make backward fill in `.grad`, although this is no leaf."""
    node = required_node("retain_grad", self)
    node.retainer, self._retains = weakref.ref(self), node.pull is not None


def retains_grad(self: Tensor) -> bool:
    """Whether it is no leaf, and `retain_grad` was called."""
    return self._retains


@method
def detach(self: Tensor) -> Tensor:
    """A tensor that shares the memory of this one, and through which no gradient flows."""
    return prims.stop_gradient(self)


@method
def detach_(self: Tensor) -> Tensor:
    """Drop the history, and become a leaf."""
    if isinstance(self._source, View):
        raise RuntimeError("detach_: a view cannot be detached in-place. Use detach().")
    self._rebind(detach)
    self._retains = False
    return self


def data(self: Tensor) -> Tensor:
    """The same as `detach()`. Assigning to it changes the data, and keeps the history."""
    return detach(self)


def _set_data(x: Tensor, data: Tensor) -> None:
    old, new = x._current(), prims.stop_gradient(as_value(data))
    if array_under(old) is None:
        detach(x)._write(new, "data")
        return
    fits = (old.shape, old.dtype) == (new.shape, new.dtype)
    if type(old) is Tracked and (fits or (x.is_leaf and new.dtype in dtypes.ANY_INEXACT)):
        new = Tracked(old.owner, new, old.node)
    elif tracked_layers(old):
        raise RuntimeError(
            "data: a tensor that requires grad must stay floating point or complex, and unless "
            "it is a leaf, keep its shape and dtype."
        )
    if not _same_memory(old, new):
        x._hand_over()
        x._value, (x._strides, x._offset) = new, as_tensor(data)._layout()


def _same_memory(a: Value, b: Value) -> bool:
    """Whether two values show the same elements, as the two sides of `x.data -= step` do."""
    first, second = (getattr(array_under(x), "__array_interface__", None) for x in (a, b))
    return a.dtype == b.dtype and first == second


def _base(self: Tensor) -> Tensor | None:
    """The tensor that this is a view of, through any number of views."""
    if not isinstance(self._source, View):
        return None
    owner = self._source.owner
    base = owner._predecessor() if owner._predecessor else owner
    return None if base is self else base


@method
def is_inference(self: Tensor) -> bool:
    """Whether it was made in inference mode."""
    array = array_under(self._current())
    return array is not None and is_inference_memory(array)


def _asking(getter: Callable[[Tensor], object]) -> Callable[[Tensor], object]:
    """`getter`, which tells a trace that its graph relies on a tensor not requiring grad."""

    @functools.wraps(getter)
    def asked(self: Tensor) -> object:
        trace = active_trace()
        if not trace or _node_of(self) or array_under(self._value) is not None:
            return getter(self)
        if self._reports_requires_grad and getter is not requires_grad:
            raise UntraceableError("it asks for the history of a tensor that requires grad")
        if self.dtype in ANY_INEXACT:
            trace.underivable = "it was told that a tensor does not require grad"
        return getter(self)

    return asked


def _set_requires_grad(x: Tensor, requires_grad: bool) -> None:
    x.requires_grad_(requires_grad)


method(property(_asking(requires_grad), _set_requires_grad))
method(property(grad, _set_grad, _set_grad))
method(property(data, _set_data))
method(property(version_of), "_version")
for _getter in (_asking(grad_fn), _asking(is_leaf), retains_grad, _base):
    method(property(_getter))
