"""The vocabulary of primref: strict primitives run by NumPy, and PyTorch's type promotion.

`PRIMS` maps each prim's name to it, and each is an attribute of this package. A prim neither
promotes nor broadcasts, 0-d operands and Python numbers aside. It returns an ndarray for arrays,
and a Tensor if it is given one.
"""

from prims.ops.arithmetic import (
    abs,
    add,
    div,
    floor,
    fmod,
    idiv,
    maximum,
    minimum,
    mul,
    neg,
    round,
    sub,
)
from prims.ops.conversions import (
    bitcast,
    clone,
    complex,
    convert_element_type,
    imag,
    real,
    stop_gradient,
)
from prims.ops.effects import check, item, nonzero, random
from prims.ops.factorisations import cholesky, ldl, lu, qr, triangular_solve
from prims.ops.indexing import affine_view, gather, iota, scatter
from prims.ops.logic import (
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    eq,
    le,
    lt,
    shift_left,
    shift_right,
    where,
)
from prims.ops.reductions import argreduce, argsort, fft, matmul, reduce, scan
from prims.ops.shapes import broadcast_in_dim, cat, flip, pad, reshape, slice, transpose
from prims.ops.special.bessel import airy_ai, bessel
from prims.ops.special.error import erf, erfc, erfcx, erfinv, ndtri
from prims.ops.special.gamma import digamma, lgamma, polygamma, zeta
from prims.ops.special.incomplete_gamma import igamma, igammac
from prims.ops.special.polynomials import polynomial
from prims.ops.spectra import eig, eigh, matrix_exp, svd
from prims.ops.transcendental import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    cos,
    cosh,
    exp,
    expm1,
    log,
    log1p,
    log2,
    log10,
    pow,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
)
from prims.ops.windows import fold, unfold
from prims.prim import PRIMS
from prims.promotion import (
    ELEMENTWISE_TYPE_PROMOTION_KIND,
    corresponding_complex_dtype,
    corresponding_real_dtype,
    dtype_to_type,
    elementwise_dtypes,
    get_computation_dtype,
    get_higher_dtype,
    get_higher_type,
    is_weakly_lesser_type,
)
from prims.values import SCALAR
from prims.writing import copy_to

scalar = SCALAR

__all__ = [
    "ELEMENTWISE_TYPE_PROMOTION_KIND", "PRIMS", "abs", "acos", "acosh", "add", "affine_view",
    "airy_ai", "argreduce", "argsort", "asin", "asinh", "atan", "atan2", "atanh", "bessel",
    "bitcast", "bitwise_and", "bitwise_or", "bitwise_xor", "broadcast_in_dim", "cat", "check",
    "cholesky", "clone", "complex", "convert_element_type", "copy_to",
    "corresponding_complex_dtype", "corresponding_real_dtype", "cos", "cosh", "digamma", "div",
    "dtype_to_type", "eig", "eigh", "elementwise_dtypes", "eq", "erf", "erfc", "erfcx", "erfinv",
    "exp", "expm1", "fft", "flip", "floor", "fmod", "fold", "gather", "get_computation_dtype",
    "get_higher_dtype", "get_higher_type", "idiv", "igamma", "igammac", "imag", "iota",
    "is_weakly_lesser_type", "item", "ldl", "le", "lgamma", "log", "log1p", "log2", "log10", "lt",
    "lu", "matmul", "matrix_exp", "maximum", "minimum", "mul", "ndtri", "neg", "nonzero", "pad",
    "polygamma", "polynomial", "pow", "qr", "random", "real", "reduce", "reshape", "round",
    "scalar", "scan", "scatter", "shift_left", "shift_right", "sin", "sinh", "slice", "sqrt",
    "stop_gradient", "sub", "svd", "tan", "tanh", "transpose", "triangular_solve", "unfold",
    "where", "zeta",
]  # fmt: skip
