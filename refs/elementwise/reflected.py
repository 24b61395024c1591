"""Python's reflected operators as ops, so that an implementation of one can be checked by name.

`2 - x` itself runs `sub(2, x)`, which is what a graph shows and a decomposition replaces.
"""

from collections.abc import Callable
from typing import Any

from prims.promotion import Kind
from refs.core import (
    DEFAULT,
    FLOATING,
    INT_TO_FLOAT,
    INTEGER,
    INTEGRAL,
    ONCE,
    OP_MATH,
    Tensor,
    pointwise,
)
from refs.core.namespaces import named
from refs.elementwise.arithmetic import add, mul, refuse_bools, sub
from refs.elementwise.bits import bitwise_and, bitwise_or, bitwise_xor
from refs.elementwise.division import remainder, true_divide
from refs.elementwise.powers import pow


def _reflect(name: str, op: Callable[..., Tensor], kind: Kind, **options: Any) -> None:
    def body(input: Tensor, other: Tensor) -> Tensor:
        return op(other, input)

    pointwise(kind, out=False, **options)(named(name, body, f"`{op.__name__}(other, input)`."))


_reflect("__radd__", add, OP_MATH, rounding=ONCE)
_reflect("__rsub__", sub, OP_MATH, check_dtypes=refuse_bools, rounding=ONCE)
_reflect("__rmul__", mul, OP_MATH, rounding=ONCE)
_reflect("__rdiv__", true_divide, INT_TO_FLOAT)
_reflect("__rmod__", remainder, OP_MATH, dtypes=INTEGER | FLOATING, rounding=ONCE)
_reflect("__rpow__", pow, OP_MATH)
_reflect("__rand__", bitwise_and, DEFAULT, dtypes=INTEGRAL)
_reflect("__ror__", bitwise_or, DEFAULT, dtypes=INTEGRAL)
_reflect("__rxor__", bitwise_xor, DEFAULT, dtypes=INTEGRAL)
