"""What was learnt from one call: the ways in which it is wrong, and how closely it was judged."""

from dataclasses import dataclass, field, replace

import numpy as np

from decomp.oracle.calls import shortest, spelled
from decomp.oracle.candidates import Run
from decomp.oracle.comparing import Comparison, Kind
from prims import dtypes
from prims.core import Array


@dataclass(frozen=True)
class Finding:
    """One way in which the outcome of a call is wrong."""

    kind: Kind
    expected: str
    actual: str
    #: The worst element, and the shape of the tensor that it is in.
    index: tuple[int, ...] | None = None
    shape: tuple[int, ...] = ()
    ulp: float | None = None
    bound: float | None = None
    #: Where the wrong elements lie, in words.
    where: str | None = None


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

    @property
    def errors(self) -> list[Array]:
        """The error in ULPs of each result that was compared."""
        return [comparison.error for comparison in self.comparisons.values()]


def findings_of(comparison: Comparison, actual: Array, wanted: Array) -> list[Finding]:
    """For each kind of wrong value in a result, its worst element."""
    findings = []
    for kind, wrong in comparison.wrong.items():
        if np.any(wrong):
            allowed = np.broadcast_to(comparison.allowed, actual.shape)
            with np.errstate(all="ignore"):
                excess = np.where(wrong, comparison.error / (allowed + 1), -1)
            index = tuple(map(int, np.unravel_index(np.argmax(excess), actual.shape)))
            shown = (spelled(shortest(np.asarray(x[index]))) for x in (wanted, actual))
            finding = Finding(kind, next(shown), next(shown), index, actual.shape)
            if comparison.excess:
                finding = replace(finding, actual=f"{finding.actual} ({comparison.excess})")
            elif kind is Kind.VALUE and actual.dtype in dtypes.INEXACT:
                error, bound = float(comparison.error[index]), float(allowed[index])
                finding = replace(finding, ulp=error, bound=bound)
            findings.append(finding)
    return findings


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
