"""How one tensor's value follows from another's, and how a write to it flows back."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import prims
from prims.core import STATE, Attrs, Shape, State, Value, bind
from prims.dtypes import bool_
from prims.kernels.shapes import padded_shape
from prims.layout import Layout, inverse_permutation
from prims.ops.indexing import flattened
from prims.ops.shapes import full, slice_along
from prims.prim import Prim
from prims.symbolic import definitely


class ViewStep(NamedTuple):
    """One view prim, applied to an operand of `shape` that the `previous` steps gave."""

    previous: ViewStep | None
    prim: Prim
    attrs: Attrs
    shape: Shape


def unrolled(step: ViewStep | None) -> list[ViewStep]:
    """The steps up to `step`, in order."""
    steps = []
    while step is not None:
        steps.append(step)
        step = step.previous
    return steps[::-1]


class Owner(Protocol):
    """What an alias needs of a Tensor."""

    _value: Value
    _forwarding: list[Self] | None


T = TypeVar("T", bound=Owner)


class Alias(Generic[T]):
    """How a tensor aliases its owner, the tensor whose storage it shares."""

    __slots__ = ("forwarding", "owner", "seen", "state")

    def __init__(self, owner: T, state: State) -> None:
        if owner._forwarding is None:
            owner._forwarding = []
        self.owner, self.forwarding, self.state = owner, owner._forwarding, state
        #: The value of the owner from which the tensor's own was last derived.
        self.seen: Value | None = owner._value

    @property
    def tensor(self) -> T:
        """The owner, or the tensor that took over its memory when its shape was changed."""
        return self.forwarding[0] if self.forwarding else self.owner

    def derive(self, parent: Value) -> Value:
        """The tensor's value for a new `parent`, in the grad mode in which it was made."""
        before = STATE.get()
        try:
            STATE.set(self.state)
            return self.get(parent)
        finally:
            STATE.set(before)

    def get(self, parent: Value) -> Value:
        """The tensor's value, given the owner's."""
        raise NotImplementedError

    def put(self, parent: Value, new: Value) -> Value:
        """The owner's value, once the tensor's is `new`."""
        raise NotImplementedError


class Link(Alias[T]):
    """An alias that is no view to users, such as a transform's input and the caller's tensor."""

    __slots__ = ("_get", "_put", "detached")

    def __init__(
        self,
        owner: T,
        get: Callable[[Value], Value],
        put: Callable[[Value], Value],
        detached: bool = False,
    ) -> None:
        super().__init__(owner, STATE.get())
        #: If `detached`, a write changes the owner's value but not its history.
        self._get, self._put, self.detached = get, put, detached

    def get(self, parent: Value) -> Value:
        """The tensor's value, given the owner's."""
        return self._get(parent)

    def put(self, parent: Value, new: Value) -> Value:
        """The owner's value, once the tensor's is `new`."""
        return self._put(new)


class View(Alias[T]):
    """A chain of view prims from a base."""

    __slots__ = ("creation_meta", "layout", "step")

    def __init__(
        self,
        base: T,
        state: State,
        step: ViewStep | None,
        layout: Layout,
        creation_meta: str | None,
    ) -> None:
        super().__init__(base, state)
        #: `creation_meta` tells how it was made, if that bars autograd from following a write.
        self.step, self.layout, self.creation_meta = step, layout, creation_meta

    def get(self, parent: Value) -> Value:
        """Replay the chain."""
        return _replay(parent, unrolled(self.step))

    def put(self, parent: Value, new: Value) -> Value:
        """A copy of the base with the viewed elements replaced."""
        return _write_back(parent, unrolled(self.step), new)


def _replay(value: Value, steps: Sequence[ViewStep]) -> Value:
    for step in steps:
        value = bind(step.prim, [value], step.attrs)
    return value


_RETYPING = (prims.real, prims.imag, prims.bitcast)
_UNDONE = (prims.reshape, prims.transpose, prims.slice)
_REPEATING = (prims.broadcast_in_dim, prims.unfold)


def _write_back(parent: Value, steps: Sequence[ViewStep], new: Value) -> Value:
    split = next((i for i, step in enumerate(steps) if step.prim in _RETYPING), len(steps))
    moves, rest = steps[:split], steps[split:]
    if rest:
        whole = _replay(parent, moves)
        if any(step.prim in _REPEATING for step in moves):
            raise RuntimeError(
                "cannot follow a write to a part of overlapping numbers. Clone them."
            )
        part = _write_back(_replay(whole, rest[:1]), rest[1:], new)
        if rest[0].prim is prims.bitcast:
            new = prims.bitcast(part, whole.dtype)
        elif rest[0].prim is prims.real:
            new = prims.complex(part, prims.imag(whole))
        else:
            new = prims.complex(prims.real(whole), part)
    # Invert the leading steps that have an inverse. Any after those are written by a scatter.
    count = next((i for i, step in enumerate(moves) if step.prim not in _UNDONE), len(moves))
    wholes = [parent]
    for step in moves[:count]:
        wholes.append(_replay(wholes[-1], [step]))
    if moves[count:]:
        new = with_view(wholes[-1], lambda x: _replay(x, moves[count:]), new)
    for step, whole in zip(moves[:count][::-1], wholes[-2::-1], strict=True):
        if step.prim is prims.reshape:
            new = prims.reshape(new, step.shape)
        elif step.prim is prims.transpose:
            new = prims.transpose(new, inverse_permutation(step.attrs["order"]))
        else:
            new = with_slice(whole, new, **step.attrs)
    return new


def with_view(whole: Any, view: Callable[[Any], Any], new: Any) -> Any:
    """`whole` with `new` in place of `view(whole)`, for any view that keeps the dtype."""
    # The same view of the positions tells where each element came from.
    positions = prims.reshape(prims.iota(math.prod(whole.shape)), whole.shape)
    places = flattened(view(positions))
    return prims.reshape(prims.scatter(flattened(whole), places, flattened(new), 0), whole.shape)


def with_slice(whole: Any, new: Any, starts: Shape, stops: Shape, steps: Shape) -> Any:
    """`whole` with `new` in place of the view that `prims.slice` gives."""
    cut = [dim for dim, size in enumerate(whole.shape) if not definitely(size == new.shape[dim])]
    if len(cut) == 1 and definitely(steps[dim := cut[0]] == 1):
        before = slice_along(whole, dim, 0, starts[dim])
        after = slice_along(whole, dim, stops[dim], whole.shape[dim])
        parts = [x for x in (before, new, after) if x is new or not definitely(x.shape[dim] == 0)]
        return prims.cat(*parts, dim=dim)
    gaps = tuple(step - 1 for step in steps)
    ends = padded_shape(new.shape, starts, (0,) * new.ndim, gaps)
    high = [size - end for size, end in zip(whole.shape, ends, strict=True)]
    inside, spread = (prims.pad(x, starts, high, gaps) for x in (full(new.shape, 1, bool_), new))
    return prims.where(inside, spread, whole)
