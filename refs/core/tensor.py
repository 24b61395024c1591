"""Tensor: a mutable handle on an immutable value, its views, and its write path."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import prims
from prims.core import (
    CALLER,
    STATE,
    Attrs,
    Number,
    Shape,
    Tracer,
    Value,
    bind,
    live,
    spec_of,
    using,
)
from prims.dtypes import DType
from prims.graph import Variable
from prims.layout import (
    Layout,
    broadcast_strides,
    dense_strides,
    is_dense,
    memory_order,
    regroups,
    strides_of,
)
from prims.memory import Storage, is_inference, storage_of
from prims.prim import Prim
from prims.transforms.history import Tracked, tracked_layers
from prims.transforms.jvp import Dual
from prims.transforms.tape import recorded_layers
from prims.values import Handle, array_under, layers
from prims.writing import overwrite, require_distinct, require_writable
from refs.core.aliasing import Alias, Link, View, ViewStep
from refs.core.branches import Branch, Choice
from refs.core.methods import Methods


def wrap(value: Value) -> Tensor:
    """A new Tensor that holds `value`."""
    tensor = object.__new__(Tensor)
    tensor._value = value
    return tensor


def wrap_new(value: Value) -> Tensor:
    """A new Tensor for a value that was just computed, which inference mode may have to mark."""
    if STATE.get().inference and (array := array_under(value)) is not None:
        storage_of(array).inference = True
    return wrap(value)


def carries_derivative(value: Value) -> bool:
    """Whether an op on `value` would be differentiated now, in either mode."""
    if type(value) is np.ndarray:
        return False
    return bool(recorded_layers(value)) or any(type(x) is Dual for x in layers(value))


class Tensor(Methods, Handle):
    """An n-dimensional array with PyTorch's methods, views, in-place writes and gradients.

    `refs.tensor` is the usual way to make one. As in PyTorch, `Tensor(data)` converts sequences or
    an array to the default dtype, `Tensor(2, 3)` is `empty(2, 3)`, and `Tensor(tensor)` an alias.
    """

    #: NumPy's operators then defer to ours, so that `array + tensor` follows PyTorch's promotion.
    __array_priority__ = 1000
    is_cpu = True
    is_cuda = is_meta = is_nested = is_quantized = is_sparse = False

    # Most tensors set nothing but `_value`, which keeps a new one cheap.
    #: Out of date if there is a source: read it through `_current`.
    _value: Value
    _source: Alias[Tensor] | None = None
    #: The strides of a tensor that is no view, where no array gives them.
    _strides: Shape | None = None
    #: Where an alias that is not tracked as a view, such as a detached one, starts in its memory.
    _offset = 0
    #: The storage of a traced value, which has no array to find one by.
    _traced_storage: Storage | None = None
    #: Shared with its views. If this tensor is rebound, it holds their new base; see `_hand_over`.
    _forwarding: list[Tensor] | None = None
    #: For such a new base, a weak reference to the tensor that was rebound.
    _predecessor: Callable[[], Tensor | None] | None = None
    #: Under a trace, the aliases that it has whatever the strides are; see refs.core.branches.
    _branch: Branch | None = None
    #: Whether its storage or its shape was changed in place.
    _rebound = False
    #: Whether it stands for a ref's argument, of whose memory only the strides are known.
    _stands_in = False
    #: The number that it was made from, if a pointwise body may look at that.
    _known: Number | None = None
    _grad: Tensor | None = None
    #: Whether its `.grad` is filled in although it is no leaf.
    _retains = False
    #: What it was when it last stopped requiring grad. Graphs from before then lead to that node.
    _former_leaf: Tracked | None = None
    #: Whether it stands for a tensor that requires grad, in a trace made with grad mode off.
    _reports_requires_grad = False

    def __init__(self, *data: object, device: object = None) -> None:
        vars(self).update(vars(self._constructed(*data, device=device)))

    def __hash__(self) -> int:
        return id(self)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a 0-d tensor")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self.unbind())

    @property
    def shape(self) -> Shape:
        """The size of each dimension."""
        return self._value.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements, a NumPy dtype."""
        return self._value.dtype

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self._value.shape)

    def _current(self, is_read: bool = True) -> Value:
        """The value that it holds now. Unless it `is_read`, nothing is computed from that."""
        source = self._source
        if source is not None:
            parent = source.tensor._current(is_read and self._branch is None)
            # A branch of control flow may have derived it, in a trace of its own.
            if parent is not source.seen or (
                type(x := self._value) is Variable and x.owner.finished
            ):
                self._hold(source.derive(parent))
                source.seen = parent
        if isinstance(self._value, Tracer):
            if self._value.owner.finished:
                self._value = live(self._value)
            if self._branch and is_read:
                self._branch.note_read()
        return self._value

    def _own_branch(self, create: bool = False) -> Branch | None:
        """Its branch, which an alias shares with its source unless it has one."""
        if self._branch is None and self._source:
            return self._source.tensor._own_branch(create)
        self._branch = self._branch or (Branch() if create else None)
        return self._branch

    def _chosen_from(self, x: Tensor) -> Tensor:
        """Record for a trace that the strides of `x` decided whether this tensor aliases it."""
        if STATE.get().trace is None or array_under(x._value) is not None:
            return self
        result = x._view(x._current(), (), x._layout()) if self is x else self
        is_copy = result._source is None
        choice = Choice(layers(x._value)[-1], x._layout().strides, is_copy, result.shape)
        result._branch = Branch(x._own_branch(create=True), choice)
        return result

    def _hold(self, value: Value) -> None:
        """Replace the value. After `retain_grad`, it is the gradient of `value` that is kept."""
        if self._retains:
            for held, retainer in ((self._value, None), (value, weakref.ref(self))):
                for layer in tracked_layers(held)[:1]:
                    layer.node.retainer = retainer
        self._value = value

    def _storage(self) -> Storage:
        """The storage that it shares with all its aliases."""
        if (array := array_under(self._value)) is not None:
            return storage_of(array)
        if self._source is not None:
            return self._source.tensor._storage()
        self._traced_storage = self._traced_storage or Storage()
        return self._traced_storage

    def _root(self) -> Tensor:
        """The base of a view; otherwise the tensor itself."""
        return self._source.tensor if isinstance(self._source, View) else self

    def _layout(self) -> Layout:
        """Its strides and its offset."""
        if isinstance(self._source, View):
            return self._source.layout
        if self._strides is not None:
            return Layout(self._strides, self._offset)
        array = self._value if type(self._value) is np.ndarray else array_under(self._value)
        # NumPy gives an empty array strides of 0.
        if array is None or not array.size:
            return Layout(dense_strides(self.shape))
        # Without any batch dims.
        return Layout(strides_of(array)[array.ndim - self._value.ndim :], self._offset)

    def _is_row_major(self) -> bool:
        """Whether its elements lie in order, without gaps."""
        if type(self._value) is np.ndarray and self._strides is None and self._source is None:
            return self._value.flags.c_contiguous
        return is_dense(self.shape, self._layout().strides)

    def _apply(self, prim: Prim, operands: Sequence[object], attrs: Attrs) -> Any:
        state = STATE.get()
        if prim in state.overrides:
            return state.overrides[prim](prim.arguments(operands, attrs))
        values = prim.values(operands)
        result = bind(prim, values, attrs)
        if not isinstance(result, np.ndarray | Tracer):
            return tuple(map(wrap_new, result)) if type(result) is tuple else result
        if prim.layout is None:
            if prim is prims.stop_gradient:
                return self._detached(result)
            tensor = wrap_new(result)
            if state.trace and prim.pointwise and prim is not prims.clone:
                tensor._follow_order([x for x in operands if isinstance(x, Tensor)])
            return tensor
        layout = prim.layout(spec_of(values[0]), self._layout(), **attrs)
        if layout is not None:
            tensor = self._view(result, [ViewStep(None, prim, attrs, self.shape)], layout)
        else:
            array = array_under(result)
            is_copy = array is None or not np.may_share_memory(array, array_under(values[0]))
            tensor = wrap_new(result if is_copy else prims.clone(result))
        # A ref that calls the prim says itself whether the strides decide.
        if prim is prims.reshape and not CALLER.get() and regroups(self.shape, tensor.shape):
            return tensor._chosen_from(self)
        return tensor

    def _view(
        self,
        value: Value,
        steps: Sequence[ViewStep],
        layout: Layout,
        creation_meta: str | None = None,
    ) -> Tensor:
        """The Tensor for `value`, which `steps` made from this tensor."""
        view, state, source = wrap(value), STATE.get(), self._source
        if type(value) is np.ndarray and is_inference(value):
            view._strides, view._offset = layout
            return view
        last = None
        if isinstance(source, View):
            last, creation_meta = source.step, source.creation_meta or creation_meta
            state = source.state if state.grad and not source.state.grad else state
        if state.inference or not state.grad:
            creation_meta = "made in inference mode" if state.inference else "made under no_grad"
        for step in steps:
            last = ViewStep(last, *step[1:])
        view._source = View(self._root(), state, last, layout, creation_meta)
        if self._branch and source:
            view._branch = self._branch
        return view

    def _linked(
        self, get: Callable[[Value], Value], put: Callable[[Value], Value], detached: bool = False
    ) -> Tensor:
        """A Tensor that holds `get` of this one's value, and writes `put` of its own back."""
        value = get(self._current())
        tensor = wrap(value)
        tensor._source = Link(self, get, put, detached)
        if array_under(value) is None and value.ndim == self.ndim:
            tensor._strides = self._layout().strides
        return tensor

    def _detached(self, value: Value) -> Tensor:
        """The result of `detach`. An array aliases by its memory; a traced value needs a Link."""
        if array_under(value) is not None:
            tensor = wrap(value)
        else:
            tensor = self._linked(prims.stop_gradient, lambda new: new, detached=True)
        tensor._strides, tensor._offset = self._layout()
        return tensor

    def _follow_order(self, operands: Sequence[Tensor]) -> None:
        """Give a traced pointwise result the strides that running the op would."""
        if self.ndim > 1 and not all(x._is_row_major() for x in operands):
            strides = [
                broadcast_strides(x.shape, x._layout().strides, self.shape) for x in operands
            ]
            self._strides = dense_strides(self.shape, memory_order(self.shape, strides))

    def _hand_over(self) -> Tensor:
        """Hand the memory, and the views of it, over to a new tensor, which is returned."""
        successor, storage = wrap(self._current()), self._storage()
        storage.rebinds += 1  # Compiled functions that close over this tensor are now stale.
        successor._source, successor._traced_storage = self._source, storage
        successor._strides, successor._offset = self._strides, self._offset
        successor._branch = self._branch
        successor._predecessor = weakref.ref(self)
        if self._forwarding is not None:
            self._forwarding.append(successor)
        self._forwarding, self._rebound = None, True
        self._source, self._strides, self._offset = None, None, 0
        return successor

    def _rebind(self, change: Callable[[Tensor], Tensor]) -> None:
        """Turn into `change` of this tensor, as `unsqueeze_` does. Its views stay as they are."""
        change(self)  # If it fails, it does so before anything changes.
        other = change(self._hand_over())
        self._hold(other._current())
        self._source, self._strides, self._offset = other._source, other._strides, other._offset

    def _require_writable(self, name: str, new: Value | None = None, fill: bool = False) -> None:
        """Raise if `new` may not be written. A `fill` writes one number everywhere."""
        old = self._current(False)
        if (array := array_under(old)) is not None:
            require_writable(array, name, fill)
        elif not fill:
            require_distinct(self.shape, self._layout().strides, name)
        if not STATE.get().grad or (self._source is None and type(old) is np.ndarray):
            return
        needs_grad = new is not None and bool(recorded_layers(new))
        tensor = self
        while True:
            if any(x.node.pull is None for x in recorded_layers(tensor._current(False))):
                what = "a leaf tensor" if tensor is self else "a view of a leaf tensor"
                raise RuntimeError(
                    f"{name}: {what} that requires grad cannot be used in an in-place operation. "
                    "Write under no_grad(), or to a clone()."
                )
            source = tensor._source
            if source is None:
                return
            if isinstance(source, Link) and source.detached:
                if needs_grad:
                    raise RuntimeError(f"{name}: a traced detach() cannot take on a new history.")
                return
            tensor = source.tensor
            made = isinstance(source, View) and source.creation_meta
            if made and (needs_grad or recorded_layers(tensor._current(False))):
                raise RuntimeError(
                    f"{name}: autograd cannot follow an in-place operation on a view that was "
                    f"{made}. Make the view again with grad mode on, by itself, or clone() it."
                )

    def _write(self, new: Value, name: str, fill: bool = False) -> None:
        """Write `new`, which has this tensor's shape and dtype, in the name of an op."""
        self._require_writable(name, new, fill)
        self._store(new, name)

    def _store(self, new: Value, name: str, is_target: bool = True) -> None:
        """`_write`, once it is known to be allowed. The source of the target is written in turn."""
        if is_target and STATE.get().trace and (branch := self._own_branch()):
            branch.note_write()
        old, source = self._current(False), self._source
        if source is None:
            self._hold(overwrite(old, new, name))
            if self._value is not old:  # It has a new history or tangent.
                self._storage().rebinds += 1
            if array_under(old) is None:
                self._storage().write(old, new)
        elif array_under(old) is not None and not any(map(carries_derivative, (old, new))):
            overwrite(old, new, name)  # The aliases see it through their shared memory.
        else:
            owner = source.tensor
            with using(grad=STATE.get().grad and not getattr(source, "detached", False)):
                owner._store(source.put(owner._current(False), new), name, False)
            source.seen = None  # Whatever the owner holds now, derive this tensor from it again.
            if self._retains:
                self._current(False)
