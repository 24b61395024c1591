"""Python's binary operators, made from refs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from prims.values import number_type
from refs.core import is_tensor

if TYPE_CHECKING:
    from refs import Tensor

Operator: TypeAlias = Callable[[Any, Any], "Tensor"]


def binary(op: Callable[..., Tensor], reflected: bool = False) -> Operator:
    """`op` as an operator, which leaves what is no tensor, array or number to the other operand."""

    def operator(self: Tensor, other: Any) -> Any:
        try:
            return op(other, self) if reflected else op(self, other)
        except TypeError:
            if is_tensor(other) or number_type(other) or isinstance(other, np.ndarray | np.generic):
                raise
            return NotImplemented

    operator.__doc__ = op.__doc__
    return operator


def binaries(op: Callable[..., Tensor], in_place: Callable[..., Tensor]) -> tuple[Operator, ...]:
    """The plain, reflected and augmented operators, such as `a + b`, `b + a` and `a += b`."""
    return binary(op), binary(op, reflected=True), binary(in_place)
