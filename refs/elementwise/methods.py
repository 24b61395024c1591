"""The methods and operators of Tensor from this family."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from refs.core import inplace
from refs.core.handle import TensorCore
from refs.elementwise import (
    arithmetic,
    bits,
    comparison,
    complex_numbers,
    division,
    exponentials,
    rounding,
    selection,
    trigonometry,
)
from refs.elementwise.operators import binaries, binary

if TYPE_CHECKING:
    from refs import Tensor


class ElementwiseMethods(TensorCore):
    """Pointwise operators."""

    abs = absolute = arithmetic.abs
    abs_ = absolute_ = inplace(arithmetic.abs)
    add = arithmetic.add
    add_ = inplace(arithmetic.add)
    addcdiv = arithmetic.addcdiv
    addcdiv_ = inplace(arithmetic.addcdiv)
    addcmul = arithmetic.addcmul
    addcmul_ = inplace(arithmetic.addcmul)
    copysign = arithmetic.copysign
    copysign_ = inplace(arithmetic.copysign)
    lerp = arithmetic.lerp
    lerp_ = inplace(arithmetic.lerp)
    mul = multiply = arithmetic.mul
    mul_ = multiply_ = inplace(arithmetic.mul)
    neg = negative = arithmetic.neg
    neg_ = negative_ = inplace(arithmetic.neg)
    positive = arithmetic.positive
    sgn = arithmetic.sgn
    sgn_ = inplace(arithmetic.sgn)
    sign = arithmetic.sign
    sign_ = inplace(arithmetic.sign)
    sub = subtract = arithmetic.sub
    sub_ = subtract_ = inplace(arithmetic.sub)

    div = divide = division.div
    div_ = divide_ = inplace(division.div)
    floor_divide = division.floor_divide
    floor_divide_ = inplace(division.floor_divide)
    fmod = division.fmod
    fmod_ = inplace(division.fmod)
    reciprocal = division.reciprocal
    reciprocal_ = inplace(division.reciprocal)
    remainder = division.remainder
    remainder_ = inplace(division.remainder)
    true_divide = division.true_divide
    true_divide_ = inplace(division.true_divide)

    ceil = rounding.ceil
    ceil_ = inplace(rounding.ceil)
    floor = rounding.floor
    floor_ = inplace(rounding.floor)
    frac = rounding.frac
    frac_ = inplace(rounding.frac)
    round = rounding.round
    round_ = inplace(rounding.round)
    trunc = fix = rounding.trunc
    trunc_ = fix_ = inplace(rounding.trunc)

    exp = exponentials.exp
    exp_ = inplace(exponentials.exp)
    exp2 = exponentials.exp2
    exp2_ = inplace(exponentials.exp2)
    expm1 = exponentials.expm1
    expm1_ = inplace(exponentials.expm1)
    log = exponentials.log
    log_ = inplace(exponentials.log)
    log1p = exponentials.log1p
    log1p_ = inplace(exponentials.log1p)
    log2 = exponentials.log2
    log2_ = inplace(exponentials.log2)
    log10 = exponentials.log10
    log10_ = inplace(exponentials.log10)
    pow = exponentials.pow
    pow_ = inplace(exponentials.pow)
    rsqrt = exponentials.rsqrt
    rsqrt_ = inplace(exponentials.rsqrt)
    sigmoid = exponentials.sigmoid
    sigmoid_ = inplace(exponentials.sigmoid)
    sqrt = exponentials.sqrt
    sqrt_ = inplace(exponentials.sqrt)
    square = exponentials.square
    square_ = inplace(exponentials.square)

    acos = arccos = trigonometry.acos
    acos_ = arccos_ = inplace(trigonometry.acos)
    acosh = arccosh = trigonometry.acosh
    acosh_ = arccosh_ = inplace(trigonometry.acosh)
    asin = arcsin = trigonometry.asin
    asin_ = arcsin_ = inplace(trigonometry.asin)
    asinh = arcsinh = trigonometry.asinh
    asinh_ = arcsinh_ = inplace(trigonometry.asinh)
    atan = arctan = trigonometry.atan
    atan_ = arctan_ = inplace(trigonometry.atan)
    atan2 = arctan2 = trigonometry.atan2
    atan2_ = arctan2_ = inplace(trigonometry.atan2)
    atanh = arctanh = trigonometry.atanh
    atanh_ = arctanh_ = inplace(trigonometry.atanh)
    cos = trigonometry.cos
    cos_ = inplace(trigonometry.cos)
    cosh = trigonometry.cosh
    cosh_ = inplace(trigonometry.cosh)
    deg2rad = trigonometry.deg2rad
    deg2rad_ = inplace(trigonometry.deg2rad)
    rad2deg = trigonometry.rad2deg
    rad2deg_ = inplace(trigonometry.rad2deg)
    sin = trigonometry.sin
    sin_ = inplace(trigonometry.sin)
    sinh = trigonometry.sinh
    sinh_ = inplace(trigonometry.sinh)
    tan = trigonometry.tan
    tan_ = inplace(trigonometry.tan)
    tanh = trigonometry.tanh
    tanh_ = inplace(trigonometry.tanh)

    eq = comparison.eq
    eq_ = inplace(comparison.eq)
    ge = greater_equal = comparison.ge
    ge_ = greater_equal_ = inplace(comparison.ge)
    gt = greater = comparison.gt
    gt_ = greater_ = inplace(comparison.gt)
    isfinite = comparison.isfinite
    isinf = comparison.isinf
    isnan = comparison.isnan
    isneginf = comparison.isneginf
    isposinf = comparison.isposinf
    isreal = comparison.isreal
    le = less_equal = comparison.le
    le_ = less_equal_ = inplace(comparison.le)
    logical_and = comparison.logical_and
    logical_and_ = inplace(comparison.logical_and)
    logical_not = comparison.logical_not
    logical_not_ = inplace(comparison.logical_not)
    logical_or = comparison.logical_or
    logical_or_ = inplace(comparison.logical_or)
    logical_xor = comparison.logical_xor
    logical_xor_ = inplace(comparison.logical_xor)
    lt = less = comparison.lt
    lt_ = less_ = inplace(comparison.lt)
    ne = not_equal = comparison.ne
    ne_ = not_equal_ = inplace(comparison.ne)
    signbit = comparison.signbit

    bitwise_and = bits.bitwise_and
    bitwise_and_ = inplace(bits.bitwise_and)
    bitwise_left_shift = bits.bitwise_left_shift
    bitwise_left_shift_ = inplace(bits.bitwise_left_shift)
    bitwise_not = bits.bitwise_not
    bitwise_not_ = inplace(bits.bitwise_not)
    bitwise_or = bits.bitwise_or
    bitwise_or_ = inplace(bits.bitwise_or)
    bitwise_right_shift = bits.bitwise_right_shift
    bitwise_right_shift_ = inplace(bits.bitwise_right_shift)
    bitwise_xor = bits.bitwise_xor
    bitwise_xor_ = inplace(bits.bitwise_xor)

    clamp = clip = selection.clamp
    clamp_ = clip_ = inplace(selection.clamp)
    clamp_max = selection.clamp_max
    clamp_max_ = inplace(selection.clamp_max)
    clamp_min = selection.clamp_min
    clamp_min_ = inplace(selection.clamp_min)
    fmax = selection.fmax
    fmin = selection.fmin
    heaviside = selection.heaviside
    heaviside_ = inplace(selection.heaviside)
    masked_fill = selection.masked_fill
    masked_fill_ = inplace(selection.masked_fill, fill=True)
    maximum = selection.maximum
    minimum = selection.minimum
    nan_to_num = selection.nan_to_num
    nan_to_num_ = inplace(selection.nan_to_num)

    angle = complex_numbers.angle
    conj = complex_numbers.conj
    conj_physical = complex_numbers.conj_physical
    conj_physical_ = inplace(complex_numbers.conj_physical)
    is_conj = complex_numbers.is_conj
    is_neg = complex_numbers.is_neg
    resolve_conj = complex_numbers.resolve_conj
    resolve_neg = complex_numbers.resolve_neg

    __add__, __radd__, __iadd__ = binaries(add, add_)
    __sub__, __rsub__, __isub__ = binaries(sub, sub_)
    __mul__, __rmul__, __imul__ = binaries(mul, mul_)
    __truediv__, __rtruediv__, __itruediv__ = binaries(div, div_)
    __floordiv__, __rfloordiv__, __ifloordiv__ = binaries(floor_divide, floor_divide_)
    __mod__, __rmod__, __imod__ = binaries(remainder, remainder_)
    __pow__, __rpow__, __ipow__ = binaries(pow, pow_)
    __and__, __rand__, __iand__ = binaries(bitwise_and, bitwise_and_)
    __or__, __ror__, __ior__ = binaries(bitwise_or, bitwise_or_)
    __xor__, __rxor__, __ixor__ = binaries(bitwise_xor, bitwise_xor_)
    __lshift__, __rlshift__, __ilshift__ = binaries(bitwise_left_shift, bitwise_left_shift_)
    __rshift__, __rrshift__, __irshift__ = binaries(bitwise_right_shift, bitwise_right_shift_)
    __div__, __rdiv__, __idiv__ = __truediv__, __rtruediv__, __itruediv__
    __eq__ = binary(eq)  # type: ignore[assignment]
    __ne__ = binary(ne)  # type: ignore[assignment]
    __lt__ = binary(lt)
    __le__ = binary(le)
    __gt__ = binary(gt)
    __ge__ = binary(ge)
    __neg__ = neg
    __pos__ = positive
    __abs__ = abs
    __invert__ = bitwise_not

    def where(self, condition: Any, other: Any) -> Tensor:
        """This tensor where `condition` holds, else `other`."""
        return selection.where(condition, self, other)

    @property
    def real(self) -> Tensor:
        """The real part, as a view. Assigning to it writes into that view."""
        return complex_numbers.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Tensor:
        """The imaginary part, as a view. Assigning to it writes into that view."""
        return complex_numbers.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        self.imag[...] = value
