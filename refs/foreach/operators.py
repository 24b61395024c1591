"""The table of foreach ops: what each does to one item, and the forms that its operands take."""

from refs import creation, elementwise, products, reductions
from refs.core import REAL, DType, Number, Tensor, require_dtype
from refs.creation.copying import converted
from refs.foreach.lifting import Each, Mapper, Writer, mapping, pair, writing
from refs.foreach.lists import Form
from refs.reductions.norms import vector_norm
from refs.shapes import broadcast_to

__all__ = [
    "abs", "abs_", "acos", "acos_", "add", "add_", "addcdiv", "addcdiv_", "addcmul", "addcmul_",
    "asin", "asin_", "atan", "atan_", "ceil", "ceil_", "clamp_max", "clamp_max_", "clamp_min",
    "clamp_min_", "clone", "copy_", "cos", "cos_", "cosh", "cosh_", "div", "div_", "erf", "erf_",
    "erfc", "erfc_", "exp", "exp_", "expm1", "expm1_", "floor", "floor_", "frac", "frac_", "lerp",
    "lerp_", "lgamma", "lgamma_", "log", "log1p", "log1p_", "log2", "log2_", "log10", "log10_",
    "log_", "max", "maximum", "maximum_", "minimum", "minimum_", "mm", "mul", "mul_", "neg", "neg_",
    "norm", "pow", "pow_", "reciprocal", "reciprocal_", "round", "round_", "rsqrt", "rsqrt_",
    "sigmoid", "sigmoid_", "sign", "sign_", "sin", "sin_", "sinh", "sinh_", "sqrt", "sqrt_", "sub",
    "sub_", "tan", "tan_", "tanh", "tanh_", "trunc", "trunc_", "zero_",
]  # fmt: skip

_TENSORS = Form.TENSORS
_ANY = Form.TENSORS | Form.NUMBERS | Form.NUMBER
_SCALES = Form.NUMBERS | Form.NUMBER | Form.PACKED


def _unary(op: Each) -> tuple[Mapper, Writer]:
    return pair(op.__name__, lambda self: op(self))


def _binary(op: Each, other: Form = _ANY) -> tuple[Mapper, Writer]:
    return pair(op.__name__, lambda self, other: op(self, other), other=other)


def _with_alpha(op: Each, other: Form = _ANY) -> tuple[Mapper, Writer]:
    return pair(
        op.__name__, lambda self, other, *, alpha=1: op(self, other, alpha=alpha), other=other
    )


def _with_value(op: Each) -> tuple[Mapper, Writer]:
    def each(self: Tensor, tensor1: Tensor, tensor2: Tensor, value: Number = 1) -> Tensor:
        return op(self, tensor1, tensor2, value=value)

    return pair(op.__name__, each, tensor1=_TENSORS, tensor2=_TENSORS, value=_SCALES)


def _abs_of_reals(self: Tensor) -> Tensor:
    require_dtype("_foreach_abs_", self.dtype, REAL)
    return elementwise.abs(self)


def _pow(self: Tensor, exponent: Tensor) -> Tensor:
    return elementwise.pow(self, exponent)


def _lerp(self: Tensor, tensors1: Tensor, weight: Tensor) -> Tensor:
    return elementwise.lerp(self, tensors1, weight)


def _norm(self: Tensor, ord: Number = 2, dtype: DType | None = None) -> Tensor:
    return vector_norm(self, ord, dtype=dtype)


def _copy(self: Tensor, src: Tensor, non_blocking: bool = False) -> Tensor:
    return converted(broadcast_to(src, self.shape), self.dtype, copy=True)


abs = mapping("abs", lambda self: elementwise.abs(self))
abs_ = writing("abs", _abs_of_reals)
acos, acos_ = _unary(elementwise.acos)
asin, asin_ = _unary(elementwise.asin)
atan, atan_ = _unary(elementwise.atan)
ceil, ceil_ = _unary(elementwise.ceil)
cos, cos_ = _unary(elementwise.cos)
cosh, cosh_ = _unary(elementwise.cosh)
erf, erf_ = _unary(elementwise.erf)
erfc, erfc_ = _unary(elementwise.erfc)
exp, exp_ = _unary(elementwise.exp)
expm1, expm1_ = _unary(elementwise.expm1)
floor, floor_ = _unary(elementwise.floor)
frac, frac_ = _unary(elementwise.frac)
lgamma, lgamma_ = _unary(elementwise.lgamma)
log, log_ = _unary(elementwise.log)
log10, log10_ = _unary(elementwise.log10)
log1p, log1p_ = _unary(elementwise.log1p)
log2, log2_ = _unary(elementwise.log2)
neg, neg_ = _unary(elementwise.neg)
reciprocal, reciprocal_ = _unary(elementwise.reciprocal)
round, round_ = _unary(elementwise.round)
rsqrt, rsqrt_ = _unary(elementwise.rsqrt)
sigmoid, sigmoid_ = _unary(elementwise.sigmoid)
sign, sign_ = _unary(elementwise.sign)
sin, sin_ = _unary(elementwise.sin)
sinh, sinh_ = _unary(elementwise.sinh)
sqrt, sqrt_ = _unary(elementwise.sqrt)
tan, tan_ = _unary(elementwise.tan)
tanh, tanh_ = _unary(elementwise.tanh)
trunc, trunc_ = _unary(elementwise.trunc)

add, add_ = _with_alpha(elementwise.add, _ANY | Form.TENSOR)
sub, sub_ = _with_alpha(elementwise.sub)
mul, mul_ = _binary(elementwise.mul, _ANY | Form.TENSOR)
div, div_ = _binary(elementwise.div, _ANY | Form.TENSOR)
clamp_min, clamp_min_ = _binary(elementwise.clamp_min)
clamp_max, clamp_max_ = _binary(elementwise.clamp_max)
maximum, maximum_ = _binary(elementwise.maximum)
minimum, minimum_ = _binary(elementwise.minimum)
pow = mapping("pow", _pow, self=_TENSORS | Form.NUMBER, exponent=_ANY)
pow_ = writing("pow", _pow, exponent=_ANY)

addcmul, addcmul_ = _with_value(elementwise.addcmul)
addcdiv, addcdiv_ = _with_value(elementwise.addcdiv)
lerp, lerp_ = pair("lerp", _lerp, tensors1=_TENSORS, weight=_ANY)

mm = mapping("mm", lambda self, mat2: products.mm(self, mat2), mat2=_TENSORS)
norm = mapping("norm", _norm)
max = mapping("max", lambda self: reductions.max(self))
clone = mapping(
    "clone", lambda self, *, memory_format=None: creation.clone(self, memory_format=memory_format)
)
copy_ = writing("copy", _copy, src=_TENSORS)
zero_ = writing("zero", lambda self: creation.zeros_like(self))
