"""Telling findings apart by their triggers, and into those that are new, known and ignored."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from decomp.oracle.comparing import Comparison, Kind
from decomp.oracle.findings import KINDS, Finding, worst_element
from decomp.oracle.report import Failure
from decomp.oracle.triggers import (
    CLASSES,
    MINOR,
    SLIGHT,
    SLIGHT_RATIO,
    Circumstances,
    Signature,
    class_of,
    interval_around,
)
from prims import dtypes
from prims.core import Array

#: What `ignore` may name.
_IGNORABLE = (*map(str, KINDS), *sorted(MINOR))
_WIDE = 2**8


def ignored_kinds(given: object) -> frozenset[str]:
    """The names in `ignore`, in which case does not count and `_` or `-` may stand for a space."""
    names = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    found = {" ".join(str(x).lower().replace("_", " ").replace("-", " ").split()) for x in names}
    if unknown := sorted(found.difference(_IGNORABLE)):
        raise ValueError(
            f"check: ignore takes kinds of finding, and {unknown[0]!r} is none. Use any of: "
            f"{', '.join(map(repr, _IGNORABLE))}."
        )
    return frozenset(found)


@dataclass(frozen=True)
class Triage:
    """The findings that a user tolerates: those that are ignored, and those of a baseline."""

    ignored: frozenset[str] = frozenset()
    #: The failures of an earlier report.
    baseline: tuple[Failure, ...] = ()

    def of_call(self, findings: Iterable[Finding], circumstances: Circumstances) -> list[Finding]:
        """The findings that are not ignored, each with its signature."""
        kept = []
        for finding in findings:
            if finding.signature is None:
                signature = circumstances.meeting(*finding.error_class)
                known = {place for place, _ in self._admitting(finding.kind, signature)}
                finding = replace(finding, signature=signature, known=frozenset(known))
            kept += [finding] * (finding.kind not in self.ignored)
        return kept

    def of_elements(
        self,
        comparison: Comparison,
        actual: Array,
        wanted: Array,
        circumstances: Circumstances,
        kind: Kind | None = None,
    ) -> Iterator[tuple[Kind, Finding]]:
        """The worst element for each way of being wrong and each trigger, the most serious first.

        Each way is a kind of finding, unless all are of one `kind`.
        """
        for way, wrong in comparison.wrong.items():
            if (kind or way) in self.ignored or not np.any(wrong):
                continue
            wrong = np.broadcast_to(wrong, actual.shape)
            is_few = wrong.size < 4 or bool(wrong.mean() < 0.5)
            spares_most = is_few and circumstances.is_elementwise(actual)
            for part, signature, x in _parts(way, wrong, comparison, actual, wanted, circumstances):
                if signature.conditions & self.ignored:
                    continue
                for chosen, known in self._by_baseline(kind or way, signature, x, len(part)):
                    inputs = None if x is None else interval_around(x[chosen])
                    is_sparse = spares_most and not (inputs and _is_wide(inputs))
                    yield (
                        way,
                        replace(
                            worst_element(way, part[chosen], comparison, actual, wanted),
                            kind=kind or way,
                            signature=replace(signature, inputs=inputs),
                            known=known,
                            is_sparse=is_sparse,
                        ),
                    )

    def _by_baseline(
        self, kind: str, signature: Signature, x: Array | None, count: int
    ) -> Iterator[tuple[Array, frozenset[int]]]:
        """Which of some wrong elements are new, and which the baseline's failures have."""
        covered, known = np.zeros(count, bool), set()
        for place, old in self._admitting(kind, signature):
            within = x is None or old.inputs is None or (old.inputs[0] <= x) & (x <= old.inputs[1])
            covered |= within
            known |= {place} if np.any(within) else set()
        if not covered.all():
            yield ~covered, frozenset()
        if known:
            yield covered, frozenset(known)

    def _admitting(self, kind: str, signature: Signature) -> Iterator[tuple[int, Signature]]:
        for place, failure in enumerate(self.baseline):
            if failure.kind == kind:
                yield from ((place, old) for old in failure.signatures if old.admits(signature))


def _is_wide(interval: tuple[float, float]) -> bool:
    """Whether it spans so many binades that its fault is one of a formula, not of some values."""
    low, high = sorted(map(abs, interval))
    return high > _WIDE * low


def _parts(
    way: Kind,
    wrong: Array,
    comparison: Comparison,
    actual: Array,
    wanted: Array,
    circumstances: Circumstances,
) -> Iterator[tuple[Array, Signature, Array | None]]:
    """For each trigger, the flat places of its elements and, for a unary op, their inputs."""
    operands = circumstances.operands(wrong)
    classes = class_of(operands, wanted[wrong], actual[wrong])
    allowed = np.broadcast_to(comparison.allowed, actual.shape)[wrong]
    is_slight = comparison.error[wrong] / SLIGHT_RATIO <= allowed + 1
    is_slight &= way is Kind.VALUE and actual.dtype in dtypes.ANY_INEXACT
    is_unary = len(operands) == 1 and circumstances.is_elementwise(actual)
    with np.errstate(invalid="ignore"):
        x = operands[0].astype(float) if is_unary and operands[0].dtype in dtypes.ANY_REAL else None
    keys = 4 * classes + 2 * is_slight + (False if x is None else x < 0)
    places = np.flatnonzero(wrong)
    for key in np.unique(keys):
        chosen, first = keys == key, np.argmax(keys == key)
        met = [CLASSES[classes[first] - 1]] * bool(classes[first]) + [SLIGHT] * bool(
            is_slight[first]
        )
        inputs = x[chosen] if x is not None and np.isfinite(x[first]) else None
        yield places[chosen], circumstances.meeting(*met), inputs
