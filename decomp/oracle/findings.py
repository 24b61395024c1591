"""What was learnt from one call: the ways in which it is wrong, and how closely it was judged."""

import enum
from dataclasses import dataclass, field, replace

import numpy as np

from decomp.oracle.calls import shortest, spelled
from decomp.oracle.candidates import Run
from decomp.oracle.comparing import Comparison, Kind
from decomp.oracle.expected import Expected
from decomp.oracle.triggers import Signature
from prims import dtypes
from prims.core import Array


class Fatal(enum.StrEnum):
    """The ways in which a call can end its process, which only an isolated check survives."""

    CRASH = "crash"
    HANG = "hang"


#: Every kind of finding, in the order of a report.
KINDS: tuple[Fatal | Kind, ...] = (*Fatal, *Kind)


class DiedError(Exception):
    """The process that ran a call died, or had to be killed."""

    def __init__(self, kind: Fatal, how: str) -> None:
        super().__init__(how)
        self.kind = kind


@dataclass(frozen=True)
class Finding:
    """One way in which the outcome of a call is wrong."""

    kind: Kind | Fatal
    expected: str
    actual: str
    #: The worst element, and the shape of the tensor that it is in.
    index: tuple[int, ...] | None = None
    shape: tuple[int, ...] = ()
    ulp: float | None = None
    bound: float | None = None
    #: Where the wrong elements lie, in words.
    where: str | None = None
    #: The rest is filled in by a Triage.
    signature: Signature | None = None
    #: The places of the failures in a baseline that had it already.
    known: frozenset[int] = frozenset()
    #: Whether it spares most elements of a pointwise result, and most magnitudes.
    is_sparse: bool = False

    @property
    def conditions(self) -> frozenset[str]:
        """What is notable about the call and the wrong elements."""
        return self.signature.conditions if self.signature else frozenset()

    @property
    def error_class(self) -> list[str]:
        """The name of the error that it is about, if it is about one."""
        said = {"raised": [self.actual], "missing error": [self.expected]}
        return [text.partition(":")[0] for text in said.get(self.kind, ())]


@dataclass
class Verdict:
    """All that was learnt from one call."""

    findings: list[Finding] = field(default_factory=list)
    #: Why the call must be refused, if it must.
    refusal: BaseException | None = None
    #: By what it is called, each result that was compared.
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    run: Run = field(default_factory=Run)
    #: By the same names, what each was compared with.
    expected: dict[str, Expected] = field(default_factory=dict)
    #: For an op's own call whose gradient was wanted, whether that could be judged.
    is_gradient_judged: bool | None = None

    @property
    def errors(self) -> list[Array]:
        """The error in ULPs of each result that was compared."""
        return [comparison.error for comparison in self.comparisons.values()]


def result_name(position: int, several: bool) -> str:
    """What a verdict calls one of the results."""
    return f"result {position}" if several else "the result"


def worst_element(
    kind: Kind, places: Array, comparison: Comparison, actual: Array, wanted: Array
) -> Finding:
    """The finding about the wrong elements at these flat `places` of a result."""
    allowed = np.broadcast_to(comparison.allowed, actual.shape)
    with np.errstate(all="ignore"):
        worst = places[np.argmax(comparison.error.flat[places] / (allowed.flat[places] + 1))]
    index = tuple(map(int, np.unravel_index(worst, actual.shape)))
    shown = (spelled(shortest(np.asarray(x[index]))) for x in (wanted, actual))
    finding = Finding(kind, next(shown), next(shown), index, actual.shape)
    if comparison.excess:
        return replace(finding, actual=f"{finding.actual} ({comparison.excess})")
    if kind is Kind.VALUE and actual.dtype in dtypes.ANY_INEXACT:
        return replace(finding, ulp=float(comparison.error[index]), bound=float(allowed[index]))
    return finding


def mismatch(actual: object, wanted: object) -> Finding | None:
    """What stands in the way of comparing a result element by element."""
    if not isinstance(wanted, np.ndarray):
        got = actual.item() if isinstance(actual, np.ndarray) and not actual.ndim else actual
        if type(got) is not type(wanted):
            return Finding(Kind.STRUCTURE, outline([wanted]), outline([got]))
        same = got == wanted or (got != got and wanted != wanted)
        return None if same else Finding(Kind.VALUE, spelled(wanted), spelled(got))
    if not isinstance(actual, np.ndarray):
        return Finding(Kind.STRUCTURE, outline([wanted]), outline([actual]))
    if actual.shape != wanted.shape:
        return Finding(Kind.SHAPE, str(wanted.shape), str(actual.shape))
    if actual.dtype != wanted.dtype:
        return Finding(Kind.DTYPE, str(wanted.dtype), str(actual.dtype))
    return None


def outline(results: list[object], several: bool = False) -> str:
    """The kinds of some results, as in '(tensor, int)'."""
    names = ", ".join("tensor" if isinstance(x, np.ndarray) else type(x).__name__ for x in results)
    return f"({names})" if several else names
