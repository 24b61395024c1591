"""The other forms of a shape op: with its sizes spread out, as in `x.view(2, 3)`, and in place."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from refs.core.namespaces import named
from refs.core.variants import turn_into

R = TypeVar("R")


def variadic(op: Callable[..., R]) -> Callable[..., R]:
    """`op`, with the sequence that is its last positional parameter also taken item by item."""
    parameters = inspect.signature(op).parameters.values()
    position = sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters) - 1

    @functools.wraps(op)
    def spread(*args: Any, **kwargs: Any) -> R:
        if len(args) > position and not isinstance(args[position], tuple | list):
            return op(*args[:position], args[position:], **kwargs)
        return op(*args, **kwargs)

    return spread


def becoming(op: Callable[..., R]) -> Callable[..., R]:
    """The variant of a view op that changes the shape of its argument, such as `unsqueeze_`."""

    def variant(input: Any, /, *args: Any, **kwargs: Any) -> Any:
        return turn_into(variant.__name__, input, lambda old: op(old, *args, **kwargs))

    variant.__signature__ = inspect.signature(op)  # type: ignore[attr-defined]
    doc = f"`{op.__name__}` in place: the tensor itself turns into that view."
    return named(f"{op.__name__}_", variant, doc)
