"""What a check found, for people and for programs."""

import math
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from decomp.oracle.patterns import ErrorMap
from decomp.oracle.triggers import Signature
from prims.core import Array

#: That of a report as JSON, which a later check may read as its baseline.
VERSION = 1
_WIDEST_TEXT = 400

_ORACLES = {
    "formula": "the op's formula, which is written apart from its ref.",
    "ref": "the op's own definition without rounding, so a fault in its logic would not show.",
    "torch": "PyTorch's eager mode.",
    "function": "the function that was given.",
    "reference": "the reference that was given, without rounding.",
}


@dataclass(frozen=True)
class Failure:
    """One fault, shown by the smallest call that was found to have it."""

    #: 'crash', 'hang', 'raised', 'missing error', 'structure', 'dtype', 'shape', 'mutation',
    #: 'aliasing', 'special value', 'value', 'zero sign' or 'gradient'.
    kind: str
    #: The call as Python, for `import numpy as np, prims, refs`.
    call: str
    args: tuple[Any, ...] = field(repr=False)
    kwargs: dict[str, Any] = field(repr=False)
    expected: str
    actual: str
    #: The element that `expected` and `actual` are about, in a result that has several.
    index: tuple[int, ...] | None = None
    #: That element's error and the bound on it, in ULPs.
    ulp: float | None = None
    bound: float | None = None
    #: How many calls failed in this way, and in which dtypes.
    count: int = 1
    dtypes: tuple[str, ...] = ()
    _: KW_ONLY
    #: With `like`, the kind of values that the call has, and its sizes.
    trial: str | None = None
    #: For a user's call, where the wrong elements lie.
    where: str | None = None
    #: If the call was saved to a file, the Python that checks it again.
    replay: str | None = None
    #: The conditions that every call which failed in this way meets, such as 'a strided input'.
    trigger: tuple[str, ...] = ()
    #: 'subnormals', 'extreme range' or 'the sign of zero', if it concerns nothing else.
    minor: str | None = None
    #: By these a later check knows it again, when this report is its baseline.
    signatures: tuple[Signature, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        at = "" if self.index is None else f" at {list(self.index)}"
        off = "" if self.ulp is None else f" (off by {self.ulp:.3g} ULP; bound {self.bound:.3g})"
        lines = [
            _heading(self),
            f"  {_cut_short(self.call)}",
            f"  expected {_cut_short(self.expected)}{at}",
            f"  actual   {_cut_short(self.actual)}{off}",
        ]
        further = {
            "wrong   ": self.where,
            "trigger ": ", ".join(x for x in self.trigger if x != self.minor),
            "replay  ": self.replay,
        }
        return "\n".join([*lines, *(f"  {key} {x}" for key, x in further.items() if x)])


@dataclass
class Tally:
    """What was judged in one dtype."""

    calls: int = 0
    #: The calls among those that had to be refused.
    refusals: int = 0
    values: int = 0
    max_ulp: float = 0.0
    failed: int = 0
    #: Further calls, which the kernel declared outside its domain.
    skipped: int = 0


@dataclass(repr=False)
class Report:
    """The outcome of `check`. It prints as a table, and is true if it is `ok`."""

    op: str
    #: One for each kind of fault and trigger, the minor ones last. With a baseline, the new ones.
    failures: list[Failure] = field(default_factory=list)
    #: By the name of the dtype.
    tallies: dict[str, Tally] = field(default_factory=dict)
    #: What kept calls from being judged.
    notes: list[str] = field(default_factory=list)
    #: By dtype, pairs of an input and the error in ULPs there, for plotting.
    points: dict[str, list[tuple[Array, Array]]] = field(default_factory=dict)
    #: The least relative error of a whole result that would have failed, for the result where that
    #: is largest. It is infinite if all must be zero, and None if none was weighed or wrong values
    #: are tolerated.
    sensitivity: float | None = field(default=None, init=False)
    #: Why a check that found nothing wrong is inconclusive, if it is.
    doubt: str | None = field(default=None, init=False)
    #: What the verdict rests on: 'formula', 'ref', 'torch', 'function' or 'reference'.
    oracle: str | None = field(default=None, init=False)
    #: For a user's calls, the errors in the first result that failed or else in the first of all.
    error_map: ErrorMap | None = field(default=None, init=False)
    #: With a baseline, the failures that it has too, and those of its own that are gone.
    known: list[Failure] = field(default_factory=list, init=False)
    mended: list[Failure] = field(default_factory=list, init=False)
    #: For a table, the report on each of its rules.
    reports: list["Report"] = field(default_factory=list, init=False)

    @property
    def skipped(self) -> int:
        """How many calls the kernel declared outside its domain."""
        return sum(tally.skipped for tally in self.tallies.values())

    @property
    def values(self) -> int:
        """How many elements of results were compared."""
        return sum(tally.values for tally in self.tallies.values())

    @property
    def ok(self) -> bool:
        """Whether something was compared, nothing was wrong, and a gross fault would have shown."""
        return self.status == "ok"

    @property
    def max_ulp(self) -> float:
        """The largest error of a finite result, within its bound or not."""
        return max((tally.max_ulp for tally in self.tallies.values()), default=0.0)

    @property
    def status(self) -> str:
        """'ok', 'FAILED', 'INCONCLUSIVE' or 'NOTHING CHECKED'."""
        if self.failures or not self.values:
            return "FAILED" if self.failures else "NOTHING CHECKED"
        return "INCONCLUSIVE" if self.doubt else "ok"

    def raise_if_failed(self) -> None:
        """Raise an AssertionError that holds the report, unless it is `ok`."""
        __tracebackhide__ = True
        if not self.ok:
            raise AssertionError(str(self))

    def to_dict(self) -> dict[str, Any]:
        """The report in the types of strict JSON."""
        return {
            "version": VERSION,
            "op": self.op,
            "ok": self.ok,
            "status": self.status,
            "sensitivity": _plain(self.sensitivity),
            "max_ulp": _plain(self.max_ulp),
            "dtypes": {
                name: {key: _plain(x) for key, x in vars(tally).items()}
                for name, tally in self.tallies.items()
            },
            "skipped": self.skipped,
            "failures": list(map(_as_dict, self.failures)),
            "known": list(map(_as_dict, self.known)),
            "mended": list(map(_as_dict, self.mended)),
            "notes": self.notes,
            "oracle": self.oracle,
        } | ({"reports": [x.to_dict() for x in self.reports]} if self.reports else {})

    def details(self) -> str:
        """The failures and the notes."""
        lines = list(map(str, self.failures))
        for word, failures in (("known", self.known), ("mended", self.mended)):
            lines += [f"{word} {_heading(x)}\n  {_cut_short(x.call)}" for x in failures]
        if self.error_map and self.ok and self.sensitivity is not None:
            lines.append(
                f"sensitivity: a relative error of {self.sensitivity:.2g} would have failed."
            )
        return "\n".join([*lines, *(f"note: {x}" for x in self.notes)])

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = [f"{'dtype':<10} {'calls':>6} {'values':>10} {'max ULP':>9} {'failed':>6}"]
        rows += [
            f"{name:<10} {x.calls:>6} {x.values:>10} {x.max_ulp:>9.3g} {x.failed:>6}"
            for name, x in self.tallies.items()
            if x.values or x.failed
        ]
        table = rows if len(rows) > 1 else []
        source = [f"oracle: {_ORACLES[self.oracle]}"] if table and self.oracle else []
        return "\n".join([f"{self.op}: {self.status}", *table, *source, self.details()]).rstrip()


def combined(name: str, reports: list[Report]) -> Report:
    """One report for several. It is ok only if all of them are."""
    whole = Report(name)
    whole.reports = reports
    for report in reports:
        whole.failures += report.failures
        whole.known += report.known
        whole.mended += report.mended
        whole.notes += [f"{report.op}: {x}" for x in (report.status, *report.notes)]
        for dtype, tally in report.tallies.items():
            total = vars(whole.tallies.setdefault(dtype, Tally()))
            for key, x in vars(tally).items():
                total[key] = max(total[key], x) if key == "max_ulp" else total[key] + x
    whole.failures.sort(key=lambda failure: failure.minor is not None)
    whole.sensitivity = max(
        (x.sensitivity for x in reports if x.sensitivity is not None), default=None
    )
    whole.doubt = next((f"{x.op}: {x.status}" for x in reports if not (x.ok or x.failures)), None)
    return whole


def _heading(failure: Failure) -> str:
    on = f", on {failure.trial}" if failure.trial else ""
    minor = f" (minor: it concerns only {failure.minor})" if failure.minor else ""
    calls = f"{_counted(failure.count, 'call')} in {', '.join(failure.dtypes)}"
    return f"{failure.kind}: {calls}{on}{minor}"


def _as_dict(failure: Failure) -> dict[str, object]:
    return {key: _plain(x) for key, x in vars(failure).items() if key not in ("args", "kwargs")}


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _cut_short(text: str) -> str:
    if len(text) <= _WIDEST_TEXT:
        return text
    return f"{text[: _WIDEST_TEXT // 2]} ... {text[-_WIDEST_TEXT // 2 :]}"


def _plain(x: object) -> object:
    """JSON has no infinity, so the largest float stands for it."""
    if isinstance(x, float):
        return min(x, math.nextafter(math.inf, 0))
    if isinstance(x, Signature):
        return {key: _plain(part) for key, part in vars(x).items()}
    if isinstance(x, frozenset):
        return sorted(x)
    return list(map(_plain, x)) if isinstance(x, tuple) else x
