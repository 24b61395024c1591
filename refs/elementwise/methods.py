"""The methods and operators of Tensor from this family."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from prims.dtypes import complex128, float64
from refs.core import inplace
from refs.core.handle import TensorCore
from refs.elementwise import (
    arithmetic,
    bits,
    closeness,
    comparison,
    complex_numbers,
    division,
    exponentials,
    floats,
    in_place,
    integrals,
    powers,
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
    abs_ = absolute_ = in_place.abs_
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
    neg_ = negative_ = in_place.neg_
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
    gcd = division.gcd
    gcd_ = in_place.gcd_
    lcm = division.lcm
    lcm_ = in_place.lcm_
    reciprocal = division.reciprocal
    reciprocal_ = in_place.reciprocal_
    remainder = division.remainder
    remainder_ = inplace(division.remainder)
    true_divide = division.true_divide
    true_divide_ = inplace(division.true_divide)

    ceil = rounding.ceil
    ceil_ = in_place.ceil_
    floor = rounding.floor
    floor_ = in_place.floor_
    frac = rounding.frac
    frac_ = in_place.frac_
    round = rounding.round
    round_ = in_place.round_
    trunc = fix = rounding.trunc
    trunc_ = fix_ = in_place.trunc_

    float_power = powers.float_power
    hypot = powers.hypot
    hypot_ = inplace(powers.hypot)
    pow = powers.pow
    pow_ = inplace(powers.pow)
    rsqrt = powers.rsqrt
    rsqrt_ = in_place.rsqrt_
    sqrt = powers.sqrt
    sqrt_ = in_place.sqrt_
    square = powers.square
    square_ = in_place.square_

    exp = exponentials.exp
    exp_ = in_place.exp_
    exp2 = exponentials.exp2
    exp2_ = in_place.exp2_
    expm1 = exponentials.expm1
    expm1_ = in_place.expm1_
    log = exponentials.log
    log_ = in_place.log_
    log10 = exponentials.log10
    log10_ = in_place.log10_
    log1p = exponentials.log1p
    log1p_ = in_place.log1p_
    log2 = exponentials.log2
    log2_ = in_place.log2_
    logaddexp = exponentials.logaddexp
    logaddexp2 = exponentials.logaddexp2
    logit = exponentials.logit
    logit_ = in_place.logit_
    sigmoid = exponentials.sigmoid
    sigmoid_ = in_place.sigmoid_
    xlogy = exponentials.xlogy
    xlogy_ = in_place.xlogy_

    acos = arccos = trigonometry.acos
    acos_ = arccos_ = in_place.acos_
    acosh = arccosh = trigonometry.acosh
    acosh_ = arccosh_ = in_place.acosh_
    asin = arcsin = trigonometry.asin
    asin_ = arcsin_ = in_place.asin_
    asinh = arcsinh = trigonometry.asinh
    asinh_ = arcsinh_ = in_place.asinh_
    atan = arctan = trigonometry.atan
    atan_ = arctan_ = in_place.atan_
    atan2 = arctan2 = trigonometry.atan2
    atan2_ = arctan2_ = inplace(trigonometry.atan2)
    atanh = arctanh = trigonometry.atanh
    atanh_ = arctanh_ = in_place.atanh_
    cos = trigonometry.cos
    cos_ = in_place.cos_
    cosh = trigonometry.cosh
    cosh_ = in_place.cosh_
    deg2rad = trigonometry.deg2rad
    deg2rad_ = in_place.deg2rad_
    rad2deg = trigonometry.rad2deg
    rad2deg_ = in_place.rad2deg_
    sin = trigonometry.sin
    sin_ = in_place.sin_
    sinc = trigonometry.sinc
    sinc_ = in_place.sinc_
    sinh = trigonometry.sinh
    sinh_ = in_place.sinh_
    tan = trigonometry.tan
    tan_ = in_place.tan_
    tanh = trigonometry.tanh
    tanh_ = in_place.tanh_

    digamma = integrals.digamma
    digamma_ = inplace(integrals.digamma)
    erf = integrals.erf
    erf_ = in_place.erf_
    erfc = integrals.erfc
    erfc_ = in_place.erfc_
    erfinv = integrals.erfinv
    erfinv_ = inplace(integrals.erfinv)
    lgamma = integrals.lgamma
    lgamma_ = inplace(integrals.lgamma)
    mvlgamma = integrals.mvlgamma
    mvlgamma_ = inplace(integrals.mvlgamma)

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

    allclose = closeness.allclose
    equal = closeness.equal
    isclose = closeness.isclose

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

    frexp = floats.frexp
    ldexp = floats.ldexp
    ldexp_ = in_place.ldexp_
    nextafter = floats.nextafter
    nextafter_ = inplace(floats.nextafter)

    clamp = clip = selection.clamp
    clamp_ = clip_ = in_place.clamp_
    clamp_max = selection.clamp_max
    clamp_max_ = in_place.clamp_max_
    clamp_min = selection.clamp_min
    clamp_min_ = in_place.clamp_min_
    fmax = selection.fmax
    fmin = selection.fmin
    heaviside = selection.heaviside
    heaviside_ = inplace(selection.heaviside)
    masked_fill = selection.masked_fill
    masked_fill_ = inplace(selection.masked_fill, fill=True)
    maximum = selection.maximum
    minimum = selection.minimum
    nan_to_num = selection.nan_to_num
    nan_to_num_ = in_place.nan_to_num_

    angle = complex_numbers.angle
    conj = complex_numbers.conj
    conj_physical = complex_numbers.conj_physical
    conj_physical_ = in_place.conj_physical_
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

    def float_power_(self, exponent: Any) -> Tensor:
        """`float_power` in place. This tensor must have the result's double precision."""
        if self.dtype not in (float64, complex128):
            raise RuntimeError(
                f"float_power_: the result has double precision, which a base of {self.dtype} "
                "cannot hold. Use float_power."
            )
        return self.pow_(exponent)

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
