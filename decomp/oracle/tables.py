"""Candidates that depend on a table: registered decompositions, and any function under `use`."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from decomp.aten.rules import AtenRule, RuleForm
from decomp.oracle.candidates import Candidate
from decomp.oracle.oracles import Unsupported
from decomp.table import is_decomposition
from prims.core import STATE, Op, using

_DECLINED = "the decomposition declines the call"


@dataclass(frozen=True)
class _UnderTable:
    """A function that takes its table along, to another thread too."""

    function: Callable[..., object]
    overrides: Mapping[Op, Callable[..., object]]

    def __call__(self, *args: object, **kwargs: object) -> object:
        with using(overrides=self.overrides):
            result = self.function(*args, **kwargs)
        if result is NotImplemented and is_decomposition(self.function):
            raise Unsupported(_DECLINED)
        return result


def skipping_what_it_declines(rule: Callable[..., object]) -> Callable[..., object]:
    """A table leaves a declined call to the op, whose right result would count for the rule's."""

    @functools.wraps(rule)
    def skipping(*args: object, **kwargs: object) -> object:
        if (result := rule(*args, **kwargs)) is NotImplemented:
            raise Unsupported(_DECLINED)
        return result

    return skipping


def as_written(candidate: Candidate, key: object, op: Op) -> Candidate:
    """A kernel that has the signature of the ATen overload `key`, or that takes torch's tensors."""
    form = RuleForm.of(key, candidate.function)
    if form.is_plain or isinstance(candidate.function, AtenRule):
        return candidate
    arrays = "torch" if form.takes_torch and candidate.arrays == "numpy" else candidate.arrays
    function = AtenRule(op, [form], traces=False) if form.name else form.function
    is_rule = form.name or arrays != candidate.arrays
    return replace(
        candidate,
        function=skipping_what_it_declines(function) if is_rule else function,
        arrays=arrays,
    )


def with_table(function: Callable[..., object]) -> Callable[..., object]:
    """`function`, bound to the table in force. Whatever judges it must then run without that."""
    overrides = STATE.get().overrides
    return _UnderTable(function, overrides) if overrides or is_decomposition(function) else function


def under_table(candidate: Candidate, is_own: bool) -> Candidate:
    """`with_table` for a Candidate. If it `is_own`, the op's ref, it gets Tensors as rules do."""
    if (bound := with_table(candidate.function)) is candidate.function:
        return candidate
    return replace(candidate, function=bound, arrays="refs" if is_own else candidate.arrays)
