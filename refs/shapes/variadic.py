"""PyTorch's second spelling of a size: `x.view(2, 3)` for `x.view((2, 3))`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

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
