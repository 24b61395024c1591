"""Gathering the findings of many calls into a few faults, by what triggers them.

The finding that meets the fewest conditions is shrunk. The conditions that remain are a trigger,
and it explains every finding of that kind that meets them all. The rest are grouped in turn.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from decomp.oracle.calls import Call
from decomp.oracle.comparing import Kind
from decomp.oracle.findings import KINDS, Fatal, Finding
from decomp.oracle.triggers import CLASSES, OF_ELEMENTS, SLIGHT, Signature, condensed, minor_concern

#: Gives a simpler call that fails alike.
Shrink: TypeAlias = Callable[[Call, Finding], tuple[Call, Finding]]

#: The kinds that several unrelated faults often share. Any other kind is one group.
_SPLIT = (Kind.VALUE, Kind.SPECIAL_VALUE, Kind.RAISED, Kind.SHAPE, *Fatal)
#: After this many groups of a kind, only its classes of values are still told apart.
_MOST_GROUPS = 3


@dataclass
class Fault:
    """Findings of one kind that have a trigger in common, and a call that shows it."""

    call: Call
    finding: Finding
    trigger: frozenset[str]
    shrink: Shrink | None
    #: The dtype of each call that had them, by its number.
    calls: dict[int, str] = field(default_factory=dict)
    signatures: set[Signature] = field(default_factory=set)
    #: Whether it spares most elements of every result, and so depends on particular values.
    is_sparse: bool = True

    @property
    def minor(self) -> str | None:
        """What it concerns, if that is only what few programs depend on."""
        return minor_concern(self.finding.kind, self.trigger)

    def general_signatures(self) -> tuple[Signature, ...]:
        """Its signatures, less the conditions that the shrunk call shows to be needless."""
        needed = self.finding.conditions - OF_ELEMENTS
        return condensed(
            replace(x, conditions=x.conditions & (needed | OF_ELEMENTS))
            if needed <= x.conditions
            else x
            for x in self.signatures
        )

    def _explains(self, other: "Fault", is_last: bool) -> bool:
        """A fault at particular values says nothing of other classes of values."""
        ours, theirs = self.trigger & OF_ELEMENTS, other.trigger & OF_ELEMENTS
        if self.is_sparse and ours.intersection(CLASSES) != theirs.intersection(CLASSES):
            return False
        is_coarse = is_last or bool(ours.intersection(CLASSES))
        return (ours if is_coarse else self.trigger) <= other.trigger

    def absorb(self, other: "Fault", is_last: bool = False) -> bool:
        """Take in the findings of `other`, if this trigger explains them."""
        if not self._explains(other, is_last):
            return False
        self.calls = dict(sorted((self.calls | other.calls).items()))
        self.signatures |= other.signatures
        self.is_sparse &= other.is_sparse
        self.trigger &= other.trigger
        return True


class Findings:
    """The findings so far. One call is kept for each kind and set of conditions."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Kind | Fatal, frozenset[str]], Fault] = {}

    def __iter__(self) -> Iterator[Fault]:
        return iter(self._kept.values())

    def __len__(self) -> int:
        return len(self._kept)

    def add(
        self, number: int, dtype: str, call: Call, finding: Finding, shrink: Shrink | None
    ) -> None:
        """Note a finding on the call of this `number`."""
        trigger = _trigger(call, finding)
        group = self._kept.setdefault(
            (finding.kind, trigger), Fault(call, finding, trigger, shrink)
        )
        group.calls[number] = dtype
        group.signatures |= {finding.signature} if finding.signature else set()
        group.is_sparse &= finding.is_sparse

    def grouped(self) -> list[Fault]:
        """The faults, each with its call shrunk. The minor ones come last."""
        groups = [
            x for kind in KINDS for x in _grouped([x for x in self if x.finding.kind is kind])
        ]
        return sorted(groups, key=lambda group: group.minor is not None)


def _trigger(call: Call, finding: Finding) -> frozenset[str]:
    """Trials on an example differ in name alone, which tells no fault from another."""
    if finding.kind not in _SPLIT:
        return frozenset()
    return finding.conditions - {call.label} if call.is_trial else finding.conditions


def _grouped(pending: list[Fault]) -> list[Fault]:
    def priority(group: Fault) -> tuple[object, ...]:
        trigger = group.trigger
        return (
            bool(group.minor),
            bool(trigger.intersection(CLASSES)),
            SLIGHT in trigger,
            len(trigger),
        )

    pending, groups = sorted(pending, key=priority), list[Fault]()
    while pending:
        group, *pending = pending
        if group.shrink:
            group.call, group.finding = group.shrink(group.call, group.finding)
            group.trigger &= _trigger(group.call, group.finding)
        if not any(earlier.absorb(group) for earlier in groups):
            groups = [*(earlier for earlier in groups if not group.absorb(earlier)), group]
        # Taking in one finding may show that a fault is not sparse, and so explains others.
        for each in groups * 2:
            is_last = each is groups[-1] and len(groups) >= _MOST_GROUPS
            pending = [other for other in pending if not each.absorb(other, is_last)]
    return groups
