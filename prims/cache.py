"""The bounded cache in which plans and programs are kept, and the key that tells calls apart."""

import enum
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from prims.symbolic import Symbolic

V = TypeVar("V")

_PLAIN = (int, str, type, enum.Enum, type(...))


class Cache(OrderedDict[Hashable, V]):
    """A dict that drops its oldest entry once it has more than `limit`. `get` is dict's own."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit

    def recall(self, key: Hashable) -> V | None:
        """`get`, which also marks the entry as recently used, so that it is dropped last."""
        try:
            self.move_to_end(key)
        except KeyError:
            return None
        return self.get(key)

    def put(self, key: Hashable, value: V) -> V:
        """Keep `value`, and return it."""
        self[key] = value
        if len(self) > self.limit:
            self.popitem(last=False)
        return value


def frozen(x: object, other: Callable[[Any], Hashable] = id) -> Hashable:
    """A key for an argument. `1`, `1.0` and `True` differ, as do both zeros; NaN equals itself.

    `other` gives the key of each leaf that is not plain data, such as a tensor or a function.
    """
    kind: Hashable = type(x)  # type: ignore[assignment]  # mypy misreads a class's __hash__.
    if kind is int or x is None:
        return x
    if kind is bool or kind is str:
        return kind, x
    if isinstance(x, tuple | list):
        return kind, *[frozen(item, other) for item in x]
    if type(x) is dict:
        return kind, *[(name, frozen(item, other)) for name, item in x.items()]
    if type(x) is slice:
        return kind, frozen((x.start, x.stop, x.step), other)
    if type(x) is Symbolic:
        return kind, x.kind, x.expr, x.example
    if isinstance(x, float | complex | np.generic):
        return kind, repr(x)
    return kind, (x if isinstance(x, (*_PLAIN, np.dtype)) else other(x))
