"""The interpreter stack and the modes. They live in a ContextVar, so threads do not share them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prims.interpreters.tracing import Trace
    from prims.op import Op
    from prims.values import Attrs, Tracer, Value

_LEVELS = itertools.count(1)  # Level 0 is the tape behind `requires_grad`.


class Interpreter:
    """One running transform. An op goes to the innermost one that owns an operand of it.

    A transform starts after those around it, so the innermost has the highest level. It handles
    an op by calling ops on what its tracers wrap, which only outer transforms can own.
    """

    def __init__(self) -> None:
        self.level = next(_LEVELS)
        self.finished = False

    def process(self, op: Op, operands: Sequence[Value], attrs: Attrs) -> Any:
        """Apply `op`."""
        raise NotImplementedError

    def overwrite(self, old: Value, new: Value, name: str) -> Value:
        """What a tensor that held `old` holds once the op `name` has written `new` into it."""
        raise NotImplementedError

    def leftover(self, tracer: Tracer) -> Value:
        """What a tracer stands for once its transform has ended."""
        return tracer.primal

    def owns(self, value: Any) -> bool:
        """Whether `value` is a tracer of this interpreter."""
        return getattr(value, "owner", None) is self

    def strip(self, value: Any) -> Any:
        """`value` without this interpreter's tracer around it."""
        return value.primal if self.owns(value) else value

    @contextmanager
    def running(self, **changes: Any) -> Iterator[None]:
        """Change the state for the life of this transform, and end it afterwards."""
        try:
            with using(**changes):
                yield
        finally:
            self.finished = True


@dataclass(frozen=True)
class State:
    """All that decides how a call runs, beside its arguments."""

    #: The innermost trace. It records even ops that have no traced operand.
    trace: Trace | None = None
    #: The vmaps inside that trace, outermost first. They see even unbatched random draws.
    vmaps: tuple[Interpreter, ...] = ()
    #: The tape that `requires_grad` joins, if it is not the process-wide one.
    tape: Interpreter | None = None
    grad: bool = True
    #: Tapes below this level record nothing: `func.grad` under `no_grad` wakes only its own.
    grad_level: int = 0
    inference: bool = False
    #: The decompositions that replace their ops.
    overrides: Mapping[Op, Callable[..., Any]] = field(default_factory=dict)
    #: Whether calls on plain arrays may go straight to their cached plans.
    direct: bool = field(init=False)

    def __post_init__(self) -> None:
        changed = self.trace or self.vmaps or self.inference or self.overrides
        object.__setattr__(self, "direct", not changed)


STATE: ContextVar[State] = ContextVar("state", default=State())  # noqa: B039 (it is frozen)

#: The name of the outermost ref that is running, for messages and for `grad_fn`.
CALLER: ContextVar[str | None] = ContextVar("caller", default=None)


def switch(**changes: Any) -> None:
    """Change fields of the state, until they are changed again."""
    state = object.__new__(State)  # dataclasses.replace would take a tenth of a small backward.
    vars(state).update(vars(STATE.get()), **changes)
    state.__post_init__()
    STATE.set(state)


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Change fields of the state inside a `with` block."""
    before = STATE.get()
    try:
        switch(**changes)
        yield
    finally:
        STATE.set(before)
