"""The pointwise methods of Tensor that are more than a ref."""

from prims.dtypes import complex128, float64
from refs.core import Operand, Tensor, method, standing_for
from refs.elementwise import complex_numbers, selection


@method
def float_power_(self: Tensor, exponent: Operand) -> Tensor:
    """`float_power` in place. This tensor must have the result's double precision."""
    if self.dtype not in (float64, complex128):
        raise RuntimeError(
            f"float_power_: the result has double precision, which a base of {self.dtype} "
            "cannot hold. Use float_power."
        )
    return self.pow_(exponent)


@method
@standing_for(selection.where)
def where(self: Tensor, condition: Operand, other: Operand) -> Tensor:
    """This tensor where `condition` holds, else `other`."""
    return selection.where(condition, self, other)


def _set_real(x: Tensor, value: Operand) -> None:
    x.real[...] = value


def _set_imag(x: Tensor, value: Operand) -> None:
    x.imag[...] = value


method(property(complex_numbers.real, _set_real))
method(property(complex_numbers.imag, _set_imag))
