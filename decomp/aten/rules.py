"""Decompositions and kernels that have ATen's signatures or take PyTorch's tensors."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from decomp.aten.capturing import ASKED, call_with_torch
from decomp.aten.libraries import is_written_with_torch, mentions
from decomp.aten.naming import AtenName, aten_name
from decomp.aten.spelling import AtenCall
from decomp.names import is_torch_op
from decomp.overriding import label_of, spelled_for
from prims.core import Op
from prims.graph import leaves
from prims.signatures import Spelling
from prims.symbolic import Symbolic


class RuleForm(NamedTuple):
    """A user's function for an op, and how it is to be called."""

    function: Callable[..., object]
    #: The ATen op that it was given for. It gets only that op's calls, with ATen's signature.
    name: AtenName | None
    takes_torch: bool

    @staticmethod
    def of(key: object, function: Callable[..., object]) -> RuleForm:
        """The form of a function that was given for the op, name or overload `key`."""
        name, takes_torch = aten_name(key), is_written_with_torch(function, is_torch_op(key))
        if name and takes_torch:
            name = name.with_schemas()
        return RuleForm(function, name if name and not name.is_whole else None, takes_torch)

    @property
    def is_plain(self) -> bool:
        """Whether it takes the op's own arguments, as they are."""
        return not (self.name or self.takes_torch)


@dataclass(frozen=True, eq=False)
class AtenRule:
    """A function with the signature of `op`, which hands a call to the first form that takes it."""

    op: Op
    forms: Sequence[RuleForm]
    #: Whether a form that takes PyTorch's tensors is traced, since the caller has ours.
    traces: bool = True

    def __post_init__(self) -> None:
        labels = dict.fromkeys(label_of(form.function) for form in self.forms)
        object.__setattr__(self, "__qualname__", " and ".join(labels))

    def function_for(self, key: object) -> Callable[..., object]:
        """The function that was given for the op, name or overload `key`; or else the rule."""
        name = str(aten_name(key))
        return next((x.function for x in self.forms if str(x.name) in (name, "None")), self)

    def __call__(self, *args: object, **kwargs: object) -> object:
        arguments = self.op.arguments(args, kwargs)
        for form in self.forms:
            call = form.name.spell(arguments) if form.name else None
            if form.name and not (call or form.name.takes(arguments)):
                continue
            if call:
                given = _as_taken(form.function, call)
            else:
                given = spelled_for(form.function, self.op, arguments)
            if (result := self._run(form, *given)) is not NotImplemented:
                is_cut = call and call.first_only and isinstance(result, tuple | list)
                return leaves(result)[0] if is_cut else result
        return NotImplemented

    def _run(self, form: RuleForm, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
        if not (form.takes_torch and self.traces):
            return form.function(*args, **kwargs)
        if (asked := ASKED.get()) is not None and Symbolic in map(type, leaves((args, kwargs))):
            asked |= mentions(form.function) & {"isinstance", "type"}
        return call_with_torch(form.function, args, kwargs)


def _as_taken(function: Callable[..., object], call: AtenCall) -> Spelling:
    """The arguments as PyTorch passes them, and any at their defaults that `function` needs."""
    try:
        own = inspect.signature(function).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        own = {}.values()
    required = [p for p in own if p.default is p.empty and p.kind is not p.VAR_POSITIONAL]
    return call.spelling(
        sum(p.kind < p.VAR_POSITIONAL for p in required), {p.name for p in required}
    )
