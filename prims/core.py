"""Values, ops and interpreters, which are defined by one another, and `bind`, where they meet.

The stack of interpreters and the modes live in a ContextVar, so threads do not share them.
"""

from __future__ import annotations

import copy
import functools
import inspect
import io
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from prims.dtypes import DType
from prims.lazy import lazy
from prims.signatures import Arguments, Binder, NormalForm
from prims.traits import Traits

Array: TypeAlias = np.ndarray[Any, Any]
Number: TypeAlias = bool | int | float | complex
#: Under a trace, a size may be a Symbolic, which stands in for an int.
Shape: TypeAlias = tuple[int, ...]
Attrs: TypeAlias = Mapping[str, Any]
Rule: TypeAlias = Callable[..., Any]

F = TypeVar("F", bound=Callable[..., object])

_LEVELS = itertools.count(1)  # Level 0 is the tape behind `requires_grad`.


class Spec(NamedTuple):
    """A shape and a dtype: all that is known of a value without its data."""

    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)


class Tracer:
    """A value inside a transform. All but a trace's wrap a `primal` from outside it."""

    __slots__ = ("dtype", "owner", "primal", "shape")
    __array_ufunc__ = None

    owner: Interpreter
    primal: Value
    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)


Value: TypeAlias = Array | Tracer


def spec_of(value: Value | Spec) -> Spec:
    """The shape and dtype of `value`."""
    return Spec(value.shape, value.dtype)


def live(value: Value) -> Value:
    """`value` without the tracers of transforms that have ended."""
    while isinstance(value, Tracer) and value.owner.finished:
        value = value.owner.leftover(value)
    return value


def each(change: Rule, result: object) -> Any:
    """Apply `change` to an op's result, or to each of them if it has a tuple of results."""
    return tuple(map(change, result)) if type(result) is tuple else change(result)


def several(result: Any) -> tuple[Any, ...]:
    """The results of an op as a tuple, even if it has only one."""
    return result if type(result) is tuple else (result,)


class Op:
    """What a node of a graph applies: a prim, a ref, or a graph of its own."""

    name: str
    signature: inspect.Signature
    #: What users call.
    function: Rule
    traits = Traits()
    #: Whether it can be computed on 0-d operands, for one element at a time.
    pointwise = False
    #: Whether a call must be neither dropped, merged nor folded.
    effectful = False
    #: Whether a result or its size is a new symbol, whose value depends on data.
    data_dependent = False
    #: Whether it runs Python code, whose result may depend on the default dtype.
    has_body = False
    #: Whether backward may save its result. If not, users may overwrite that result in place.
    saves_output = True
    #: The rules that are described at Prim.
    jvp: Rule | None = None
    layout: Rule | None = None

    @lazy
    def binder(self) -> Binder:
        """How the arguments of a call meet the signature."""
        return Binder(self.name, self.signature)

    @property
    def takes_out(self) -> bool:
        """Whether its kernel can be told the array to fill."""
        return self.pointwise

    @property
    def canonical(self) -> Op:
        """The op that tables, targets and kernels know it by. Only a loaded op has another."""
        return self

    def arguments(self, args: Sequence[object], kwargs: Attrs) -> Arguments:
        """Every argument of a call by name, in the signature's order, with the defaults."""
        return self.binder.bind(args, kwargs)

    def normal_form(self, arguments: Attrs) -> NormalForm:
        """The operands of a call in order, and its other arguments by name, as a node has them."""
        raise NotImplementedError

    def arguments_of(self, operands: Sequence[object], attrs: Attrs) -> Arguments:
        """The inverse of `normal_form`."""
        return self.arguments(operands, attrs)

    def apply(self, operands: Sequence[Value], attrs: Attrs) -> Any:
        """Call the op on values, under whichever transforms are running."""
        return bind(self, operands, attrs)

    def infer(self, operands: Sequence[Value], attrs: Attrs) -> Any:
        """The Spec of the result, or a tuple of them; an error if it does not take the operands."""
        raise NotImplementedError

    def stage(
        self, variable: Callable[[Spec], Value], operands: Sequence[Value], attrs: Attrs
    ) -> tuple[object, bool]:
        """The traced result, with a `variable` for each tensor, and whether it has effects."""
        found = self.infer(operands, attrs)
        return each(lambda x: variable(x) if type(x) is Spec else x, found), self.effectful

    def kernel_for(self, operands: Sequence[Value]) -> Rule:
        """The function that computes it on arrays like these. It checks nothing."""
        raise NotImplementedError

    def execute(self, operands: Sequence[Array], attrs: Attrs) -> Any:
        """Run the op on arrays."""
        return self.kernel_for(operands)(*operands, **attrs)

    def __repr__(self) -> str:
        return self.name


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

    def assume(self, condition: Any) -> None:
        """Make a symbolic `condition` a guard. Only a trace has symbols."""
        raise NotImplementedError

    def leftover(self, tracer: Tracer) -> Value:
        """What a tracer stands for once its transform has ended."""
        return tracer.primal

    def owns(self, value: object) -> bool:
        """Whether `value` is a tracer of this interpreter."""
        return getattr(value, "owner", None) is self

    def strip(self, value: Any) -> Any:
        """`value` without this interpreter's tracer around it."""
        return value.primal if self.owns(value) else value

    def running(self, **changes: object) -> Scope:
        """Change the state for the life of this transform, and end it afterwards."""
        return Scope(changes.copy, lambda _: setattr(self, "finished", True))


@dataclass(frozen=True)
class State:
    """All that decides how a call runs, beside its arguments."""

    #: The innermost trace. It records even ops that have no traced operand.
    trace: Interpreter | None = None
    #: The vmaps inside that trace, outermost first. They see even unbatched random draws.
    vmaps: tuple[Interpreter, ...] = ()
    #: The tape that `requires_grad` joins, if it is not the process-wide one.
    tape: Interpreter | None = None
    grad: bool = True
    #: Tapes below this level record nothing. So `func.grad` under `no_grad` enables only its own.
    grad_level: int = 0
    inference: bool = False
    #: The transform of the `dual_level` block.
    dual_level: Interpreter | None = None
    #: For each op that a table overrides, the function that takes its arguments by name instead.
    overrides: Mapping[Op, Callable[[Arguments], object]] = field(default_factory=dict)
    #: Whether calls on plain arrays may go straight to their cached plans.
    direct: bool = field(init=False)

    def __post_init__(self) -> None:
        changed = self.trace or self.vmaps or self.inference or self.overrides
        object.__setattr__(self, "direct", not changed)


STATE: ContextVar[State] = ContextVar("state", default=State())  # noqa: B039 (it is frozen)

#: The name of the outermost ref that is running, for messages and for `grad_fn`.
CALLER: ContextVar[str | None] = ContextVar("caller", default=None)


def switch(**changes: object) -> None:
    """Change fields of the state, until they are changed again."""
    state = object.__new__(State)  # dataclasses.replace would take a tenth of a small backward.
    vars(state).update(vars(STATE.get()), **changes)
    state.__post_init__()
    STATE.set(state)


class Scope(io.IOBase):
    """A block or a decorator that changes the state, and undoes that wherever a Ctrl-C lands.

    An `__exit__` in Python can be interrupted before its first line. That of IOBase is in C, and
    calls `close`, which here resumes a generator that is already inside its `try`.

    `changes` gives the new fields on each entry, and `finish` is called with them on leaving.
    """

    def __init__(
        self, changes: Callable[[], Attrs], finish: Callable[[Attrs], None] = lambda _: None
    ) -> None:
        super().close()  # Or else `close` would also be called when it is collected.
        self._changes, self._finish = changes, finish

    def _restore(self, before: State, changes: Attrs) -> None:
        STATE.set(before)

    def __enter__(self) -> None:  # type: ignore[override]
        before, changes, outer = STATE.get(), self._changes(), vars(self).get("close")

        def undo() -> None:
            self._restore(before, changes)
            self._finish(changes)
            vars(self)["close"] = outer

        next(leaving := _on_resuming(undo))
        try:
            vars(self)["close"] = functools.partial(next, leaving, None)
            return switch(**changes)
        except BaseException:
            undo()
            raise

    def __call__(self, function: F) -> F:
        @functools.wraps(function)
        def call(*args: object, **kwargs: object) -> object:
            with copy.copy(self):  # Threads may call the function at once.
                return function(*args, **kwargs)

        return cast(F, call)


def _on_resuming(action: Callable[[], None]) -> Iterator[None]:
    """Do `action` when resumed, and once more if that is interrupted."""
    try:
        yield
        action()
    except GeneratorExit:
        raise
    except BaseException:
        action()
        raise


def using(**changes: object) -> Scope:
    """Change fields of the state inside a `with` block."""
    return Scope(changes.copy)


def innermost(operands: Sequence[object]) -> Interpreter | None:
    """The interpreter that is first to see an op on `operands`; None if NumPy just runs it."""
    top: Interpreter | None = STATE.get().trace
    for operand in operands:
        if isinstance(operand, Tracer) and (top is None or operand.owner.level > top.level):
            top = operand.owner
    return top


def bind(op: Op, operands: Sequence[Value], attrs: Attrs) -> Any:
    """Apply `op` to values."""
    top = innermost(operands)
    if op.effectful and op.traits.random and (vmaps := STATE.get().vmaps):
        top = vmaps[-1] if top is None or vmaps[-1].level > top.level else top
    if top is None:
        return op.execute(operands, attrs)  # type: ignore[arg-type]  # None is a tracer.
    if top.finished:
        return bind(op, [live(operand) for operand in operands], attrs)
    return top.process(op, operands, attrs)
