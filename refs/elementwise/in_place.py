"""The in-place forms that PyTorch has as functions, and not only as methods."""

from __future__ import annotations

from typing import TYPE_CHECKING

from refs.core import REAL, as_tensor, inplace, require_dtype
from refs.core.variants import run_in_place
from refs.elementwise import (
    arithmetic,
    complex_numbers,
    division,
    exponentials,
    floats,
    integrals,
    powers,
    rounding,
    selection,
    trigonometry,
)

if TYPE_CHECKING:
    from refs import Tensor

__all__ = [
    "abs_", "acos_", "acosh_", "arccos_", "arccosh_", "arcsin_", "arcsinh_", "arctan_", "arctanh_",
    "asin_", "asinh_", "atan_", "atanh_", "ceil_", "clamp_", "clamp_max_", "clamp_min_", "clip_",
    "conj_physical_", "cos_", "cosh_", "deg2rad_", "erf_", "erfc_", "exp2_", "exp_", "expm1_",
    "fix_", "floor_", "frac_", "gcd_", "lcm_", "ldexp_", "log1p_", "log2_", "log10_", "log_",
    "logit_", "nan_to_num_", "neg_", "negative_", "rad2deg_", "reciprocal_", "round_", "rsqrt_",
    "sigmoid_", "sin_", "sinc_", "sinh_", "sqrt_", "square_", "tan_", "tanh_", "trunc_", "xlogy_",
]  # fmt: skip


def abs_(input: Tensor) -> Tensor:
    """`abs` in place. `input` must be real, as the result is."""
    require_dtype("abs_", as_tensor(input).dtype, REAL)
    return run_in_place("abs_", arithmetic.abs, [input], {})


neg_ = negative_ = inplace(arithmetic.neg)
gcd_ = inplace(division.gcd)
lcm_ = inplace(division.lcm)
reciprocal_ = inplace(division.reciprocal)
ceil_ = inplace(rounding.ceil)
floor_ = inplace(rounding.floor)
frac_ = inplace(rounding.frac)
round_ = inplace(rounding.round)
trunc_ = fix_ = inplace(rounding.trunc)
rsqrt_ = inplace(powers.rsqrt)
sqrt_ = inplace(powers.sqrt)
square_ = inplace(powers.square)
exp_ = inplace(exponentials.exp)
exp2_ = inplace(exponentials.exp2)
expm1_ = inplace(exponentials.expm1)
log_ = inplace(exponentials.log)
log10_ = inplace(exponentials.log10)
log1p_ = inplace(exponentials.log1p)
log2_ = inplace(exponentials.log2)
logit_ = inplace(exponentials.logit)
sigmoid_ = inplace(exponentials.sigmoid)
xlogy_ = inplace(exponentials.xlogy)
acos_ = arccos_ = inplace(trigonometry.acos)
acosh_ = arccosh_ = inplace(trigonometry.acosh)
asin_ = arcsin_ = inplace(trigonometry.asin)
asinh_ = arcsinh_ = inplace(trigonometry.asinh)
atan_ = arctan_ = inplace(trigonometry.atan)
atanh_ = arctanh_ = inplace(trigonometry.atanh)
cos_ = inplace(trigonometry.cos)
cosh_ = inplace(trigonometry.cosh)
deg2rad_ = inplace(trigonometry.deg2rad)
rad2deg_ = inplace(trigonometry.rad2deg)
sin_ = inplace(trigonometry.sin)
sinc_ = inplace(trigonometry.sinc)
sinh_ = inplace(trigonometry.sinh)
tan_ = inplace(trigonometry.tan)
tanh_ = inplace(trigonometry.tanh)
erf_ = inplace(integrals.erf)
erfc_ = inplace(integrals.erfc)
ldexp_ = inplace(floats.ldexp)
clamp_ = clip_ = inplace(selection.clamp)
clamp_max_ = inplace(selection.clamp_max)
clamp_min_ = inplace(selection.clamp_min)
nan_to_num_ = inplace(selection.nan_to_num)
conj_physical_ = inplace(complex_numbers.conj_physical)
