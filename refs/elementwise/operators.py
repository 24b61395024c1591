"""Python's operators on a Tensor, made from refs."""

from collections.abc import Callable

import numpy as np

from prims.values import number_type
from refs.core import Tensor, is_tensor, method
from refs.core.dispatch import METHODS
from refs.core.saving import saving
from refs.elementwise import arithmetic, bits, comparison, division, powers


def _binary(name: str, op: Callable[..., Tensor], reflected: bool = False) -> None:
    """Make `op` an operator. It leaves what is no tensor, array or number to the other operand."""

    def operator(self: Tensor, other: object) -> Tensor:
        try:
            return op(other, self) if reflected else op(self, other)
        except TypeError:
            if is_tensor(other) or number_type(other) or isinstance(other, np.ndarray | np.generic):
                raise
            return NotImplemented  # type: ignore[no-any-return]

    operator.__doc__ = op.__doc__
    method(operator, f"__{name}__")


_ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "add": arithmetic.add,
    "sub": arithmetic.sub,
    "mul": arithmetic.mul,
    "div": division.div,
    "truediv": division.div,
    "floordiv": division.floor_divide,
    "mod": division.remainder,
    "pow": powers.pow,
    "and": bits.bitwise_and,
    "or": bits.bitwise_or,
    "xor": bits.bitwise_xor,
    "lshift": bits.bitwise_left_shift,
    "rshift": bits.bitwise_right_shift,
}
for _name, _op in _ARITHMETIC.items():
    _binary(_name, _op)
    _binary(f"r{_name}", _op, reflected=True)
    _binary(f"i{_name}", METHODS[f"{_op.__name__}_"])

# PyTorch's `2 / x` is `x.reciprocal() * 2`, which does not save `x`.
_reflected_div = saving(
    division.div.op, division.div, {"input": ["out"], "other": ["input", "out"]}
)
for _name in ("rdiv", "rtruediv"):
    _binary(_name, _reflected_div, reflected=True)

for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _binary(_name, getattr(comparison, _name))

method(arithmetic.neg, "__neg__")
method(arithmetic.positive, "__pos__")
method(arithmetic.abs, "__abs__")
method(bits.bitwise_not, "__invert__")


@method
def __contains__(self: Tensor, element: object) -> bool:
    return bool(self.eq(element).any())
