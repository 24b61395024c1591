"""The facts that an op's declaration states about it, for those who check or transform it."""

import enum
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict, TypeVar

T = TypeVar("T")


class Rounding(enum.Enum):
    """How far an op's floating results may be from the exact ones."""

    #: It only moves, selects or converts values.
    NEVER = enum.auto()
    #: A real result is correctly rounded.
    ONCE = enum.auto()
    #: So is each part of a complex result.
    ONCE_PER_PART = enum.auto()
    #: It is a function of the C library, accurate to a few ULP however ill-conditioned.
    LIBRARY = enum.auto()
    #: It is a whole quotient, found in steps that round.
    QUOTIENT = enum.auto()
    #: It takes several steps that round, so its error grows with its condition number.
    SEVERAL = enum.auto()
    #: It is exact for a matrix nearby, and its error is small only beside the norm of a result.
    NORMWISE = enum.auto()


def call_with(function: Callable[..., T], arguments: Mapping[str, object]) -> T:
    """Call `function` with those `arguments` that its parameters name."""
    return function(*(arguments[name] for name in parameters_of(function)))


def parameters_of(function: Callable[..., object]) -> tuple[str, ...]:
    """The names of the parameters of a plain function."""
    return function.__code__.co_varnames[: function.__code__.co_argcount]


@dataclass(frozen=True)
class Traits:
    """What is true of an op, whichever kernel computes it."""

    #: A function picks it from the arguments that it names.
    rounding: Rounding | Callable[..., Rounding] = Rounding.SEVERAL
    #: Whether each element of a result depends only on the same element of each operand.
    elementwise: bool = False
    #: Whether the indices that it returns may name any of several equal elements.
    ties: bool = False
    #: Whether its floating result is a step function of its operands, or has such steps.
    jumps: bool = False
    #: The parameters whose tensors it may write to.
    mutates: Sequence[str] = ()
    #: Whether its results are random draws.
    random: bool = False
    #: Whether `torch.autocast` runs it in half precision.
    autocast: bool = False
    #: For each parameter that picks a mode, the values that it takes, in the order in which ATen
    #: numbers them. Any other is refused.
    modes: Mapping[str, Sequence[object]] = field(default_factory=dict)
    #: The order in memory of its results, from the arguments that this names; see refs.core.orders.
    order: Callable[..., tuple[int, ...] | None] | None = None
    #: What PyTorch's backward keeps, where ours would keep more; see refs.core.saving.
    saves: Mapping[str, Sequence[str]] | None = None
    #: The paragraphs of its specification that it shares with the other ops of its family.
    notes: str = ""

    def specification(self, doc: str | None) -> str:
        """The op's own docstring, with the notes between its text and its examples."""
        text, prompt, examples = inspect.cleandoc(doc or "").partition(">>>")
        parts = text.strip(), inspect.cleandoc(self.notes), prompt + examples
        return "\n\n".join(filter(None, parts))

    def rounding_for(self, arguments: Mapping[str, object]) -> Rounding:
        """How a call rounds, given its arguments by name."""
        return call_with(self.rounding, arguments) if callable(self.rounding) else self.rounding


class Declared(TypedDict, total=False):
    """The fields of Traits, as the keywords of a declaration."""

    rounding: Rounding | Callable[..., Rounding]
    elementwise: bool
    ties: bool
    jumps: bool
    mutates: Sequence[str]
    random: bool
    autocast: bool
    modes: Mapping[str, Sequence[object]]
    order: Callable[..., tuple[int, ...] | None]
    saves: Mapping[str, Sequence[str]]
    notes: str
