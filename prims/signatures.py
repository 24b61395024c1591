"""Binding the arguments of a call to the parameters of an op, and spelling them as a call again."""

import inspect
from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any, TypeAlias

#: Every argument of a call by name. A `*parameter` has a tuple, and a `**parameter` a dict.
Arguments: TypeAlias = dict[str, Any]
#: The arguments by position and those by keyword.
Spelling: TypeAlias = tuple[list[Any], Arguments]
#: The operands of a call in order, and its attributes by name.
NormalForm: TypeAlias = tuple[tuple[Any, ...], Arguments]


class Binder:
    """A faster `signature.bind`, which fills in the defaults and names the op in its errors."""

    def __init__(
        self, name: str, signature: inspect.Signature, keywords_by_position: bool = False
    ) -> None:
        self.name, self.parameters = name, signature.parameters
        kinds = {p.kind: p.name for p in self.parameters.values()}
        self.rest, self.options = (
            kinds.get(Parameter.VAR_POSITIONAL),
            kinds.get(Parameter.VAR_KEYWORD),
        )
        self.defaults = {name: p.default for name, p in self.parameters.items()}
        self.named = self.defaults.keys() - {self.rest, self.options}
        self.required = [
            x for x in self.defaults if x in self.named and self.defaults[x] is Parameter.empty
        ]
        self.positional = [
            name
            for name, p in self.parameters.items()
            if p.kind < p.VAR_POSITIONAL or (keywords_by_position and not self.rest)
        ]

    def bind(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Arguments:
        """Every argument by name, in the signature's order."""
        arguments = self.defaults.copy()
        arguments.update(zip(self.positional, args, strict=False))
        if self.rest:
            arguments[self.rest] = tuple(args[len(self.positional) :])
        elif len(args) > len(self.positional):
            raise self._refusal(f"too many positional arguments ({len(args)})")
        if self.options:
            arguments[self.options] = {k: x for k, x in kwargs.items() if k not in self.named}
        for key, x in kwargs.items():
            if key in self.positional[: len(args)]:
                raise self._refusal(f"multiple values for argument {key!r}")
            if key in self.named:
                arguments[key] = x
            elif not self.options:
                raise self._refusal(f"unexpected keyword argument {key!r}")
        for key in self.required:
            if arguments[key] is Parameter.empty:
                raise self._refusal(f"missing the required argument {key!r}")
        return arguments

    def spell(self, arguments: Mapping[str, Any], by_position: int | None = None) -> Spelling:
        """The inverse of `bind`. The first `by_position` go by position: by default, all."""
        named = dict(arguments)
        rest = named.pop(self.rest, ()) if self.rest else ()
        options = named.pop(self.options, {}) if self.options else {}
        args = [named.pop(key) for key in self.positional[: None if rest else by_position]]
        return [*args, *rest], named | options

    def is_default(self, name: str, x: object) -> bool:
        """Whether a call may leave `x` out."""
        default = self.defaults.get(name, Parameter.empty)
        plain = type(x) is type(default) and isinstance(x, int | float | str | tuple)
        return x is default or (plain and repr(x) == repr(default))

    def _refusal(self, problem: str) -> TypeError:
        return TypeError(f"{self.name}: {problem}. It takes ({', '.join(self.parameters)}).")
