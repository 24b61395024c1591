"""All that the oracle knows of one op beside its declaration, and the three ways to state it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypedDict, TypeVar, Unpack

from sympy import Expr

from decomp.names import resolve
from decomp.oracle.entries.notation import Formula
from decomp.oracle.expected import Expected
from decomp.oracle.inputs.backward import Backward
from decomp.oracle.inputs.draws import Calls, Draw, Inputs
from decomp.oracle.inputs.families import Family
from decomp.oracle.inputs.pointwise import Elementwise
from decomp.oracle.inputs.regimes import MOVED, Regime
from decomp.oracle.residuals import Residuals
from prims.core import Array, Op
from prims.dtypes import DType, float32
from prims.signatures import Arguments
from refs import Tensor

#: Takes the op's arguments in order, but for `inplace`: a symbol for each tensor or number, and
#: None and static arguments as they are. A keyword `dtype` gets the dtype of the operands.
Definition: TypeAlias = Callable[..., Expr | Formula]
Generate = TypeVar("Generate", bound=Callable[[Draw], Calls])


@dataclass(frozen=True)
class Entry:
    """An op's inputs, its independent definition, and the freedoms that PyTorch leaves a kernel.

    A function among them takes the arguments that its comment shows in parentheses, and then
    every argument of the call by name.
    """

    inputs: Inputs | None = None
    formula: Definition | None = None
    #: `(eps)`: the elements of the result that are not judged. For integers `eps` is 0.
    unjudged: Callable[..., Array | bool] | None = None
    #: `(expected)`: that, with a better scale or sign of zero where the formula's is misleading.
    adjusted: Callable[..., Expected] | None = None
    #: `()`: changes to the arguments, each of which gives another result that is right.
    equivalents: Callable[..., list[Arguments]] | None = None
    #: Whether hardware often approximates it, though it can be rounded correctly.
    approximated: bool = False
    #: Keywords that are so seldom used that a kernel need not have them.
    seldom: tuple[str, ...] = ()
    #: `()`: the op in refs as PyTorch and most kernels spell it, where ours is more careful. Inside
    #: a larger reference, a kernel may round as that does.
    textbook: Callable[..., Tensor] | None = None
    #: Whether it subtracts a maximum, which a kernel may differentiate through.
    shifts: bool = False
    #: `(gradient, result)`: its backward op, if that takes the slope from the result and cancels.
    backward: Callable[[Tensor, Tensor], Tensor] | None = None
    #: Whether it is a prim whose only work is to refuse data. No other prim's kernel has to.
    must_refuse: bool = False
    #: The dtype that is tried in full when a check names none.
    usual_dtype: DType = float32
    #: What the results must satisfy, for a call that comes to a prim which LAPACK runs.
    residuals: Residuals | None = None
    #: Takes a Tolerance and the arguments in order: whether rounding decides if it is refused.
    borderline: Callable[..., bool] | None = None


class Facts(TypedDict, total=False):
    """The fields of an Entry that `family` and `elementwise` pass on."""

    unjudged: Callable[..., Array | bool]
    adjusted: Callable[..., Expected]
    equivalents: Callable[..., list[Arguments]]
    approximated: bool
    textbook: Callable[..., Tensor]
    seldom: tuple[str, ...]
    shifts: bool
    backward: Callable[[Tensor, Tensor], Tensor]
    must_refuse: bool
    usual_dtype: DType
    residuals: Residuals
    borderline: Callable[..., bool]


ENTRIES: dict[Op, Entry] = {}


def register(entry: Entry, *ops: object) -> None:
    """Make `entry` that of each of `ops`, which are functions or, for want of one, names."""
    for op in map(resolve, ops):
        if ENTRIES.setdefault(op, entry) is not entry:
            raise ValueError(f"the oracle already has an entry for {op}. Extend that one.")


def family(
    *ops: object,
    regimes: tuple[Regime, ...] = MOVED,
    strided: bool = True,
    formula: Definition | None = None,
    **facts: Unpack[Facts],
) -> Callable[[Generate], Generate]:
    """A decorator that enters `ops` with the calls that a function describes. See Family."""

    def enter(description: Generate) -> Generate:
        inputs = Family(description, regimes, strided, facts.get("seldom", ()))
        register(Entry(inputs, formula, **facts), *ops)
        return description

    return enter


def elementwise(
    ops: object, formula: Definition, inputs: Elementwise | None = None, **facts: Unpack[Facts]
) -> None:
    """Enter a pointwise op, or a list of them. Its calls follow from its signature."""
    entry = Entry(inputs or Elementwise(), formula, **facts)
    register(entry, *(ops if isinstance(ops, list) else [ops]))


def backward_op(
    op: str,
    of: object,
    formula: Definition | None = None,
    *,
    results: Sequence[str] = ("output",),
    pins: Mapping[str, object] | None = None,
    masked: Sequence[str] = (),
    strided: bool = True,
    leaves_out: Callable[..., object] | None = None,
    unjudged: Callable[..., Array] | None = None,
    **derived: object,
) -> None:
    """Enter `op` as the backward op `of` another, which has its entry already. See Backward."""
    forward = resolve(of)
    inputs = ENTRIES[forward].inputs
    assert inputs, f"{forward} has no calls."
    calls = Backward(forward, inputs, results, derived, pins or {}, masked, strided, leaves_out)
    register(Entry(calls, formula, unjudged), op)
