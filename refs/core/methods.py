"""The methods of Tensor. `make lists` generates this file from their declarations."""

import builtins
from typing import Any

from prims.core import Array
from refs.core.dispatch import Method, Own, Property


class Methods:
    """Their names, by the type of their result, in which `Own` stands for Tensor."""

    (
        __abs__, __add__, __and__, __deepcopy__, __div__, __floordiv__, __ge__, __getitem__, __gt__,
        __iadd__, __iand__, __idiv__, __ifloordiv__, __ilshift__, __imod__, __imul__, __invert__,
        __ior__, __ipow__, __irshift__, __isub__, __itruediv__, __ixor__, __le__, __lshift__,
        __lt__, __matmul__, __mod__, __mul__, __neg__, __or__, __pos__, __pow__, __radd__, __rand__,
        __rdiv__, __reversed__, __rfloordiv__, __rlshift__, __rmatmul__, __rmod__, __rmul__,
        __ror__, __rpow__, __rrshift__, __rshift__, __rsub__, __rtruediv__, __rxor__, __sub__,
        __truediv__, __xor__, _constructed, abs, abs_, acos, acos_, acosh, acosh_, add, add_,
        addbmm, addbmm_, addcdiv, addcdiv_, addcmul, addcmul_, addmm, addmm_, addmv, addmv_, addr,
        addr_, adjoint, all, amax, amin, angle, any, argmax, argmin, argsort, argwhere, as_strided,
        as_strided_, as_strided_scatter, asin, asin_, asinh, asinh_, atan, atan2, atan2_, atan_,
        atanh, atanh_, baddbmm, baddbmm_, bernoulli, bernoulli_, bfloat16, bincount, bitwise_and,
        bitwise_and_, bitwise_left_shift, bitwise_left_shift_, bitwise_not, bitwise_not_,
        bitwise_or, bitwise_or_, bitwise_right_shift, bitwise_right_shift_, bitwise_xor,
        bitwise_xor_, bmm, bool, broadcast_to, byte, cauchy_, cdouble, ceil, ceil_, cfloat, chalf,
        char, cholesky, cholesky_inverse, cholesky_solve, clamp, clamp_, clamp_max, clamp_max_,
        clamp_min, clamp_min_, clone, conj, conj_physical, conj_physical_, contiguous, copy_,
        copysign, copysign_, corrcoef, cos, cos_, cosh, cosh_, count_nonzero, cov, cpu, cross,
        cumprod, cumprod_, cumsum, cumsum_, deg2rad, deg2rad_, det, detach, detach_, diag,
        diag_embed, diagflat, diagonal, diagonal_scatter, diff, digamma, digamma_, dist, div, div_,
        dot, double, eq, eq_, erf, erf_, erfc, erfc_, erfinv, erfinv_, exp, exp2, exp2_, exp_,
        expand, expand_as, expm1, expm1_, exponential_, fill_, fill_diagonal_, flatten, flip,
        fliplr, flipud, float, float_power, float_power_, floor, floor_, floor_divide,
        floor_divide_, fmax, fmin, fmod, fmod_, frac, frac_, gather, gcd, gcd_, ge, ge_, geometric_,
        gt, gt_, half, hardshrink, heaviside, heaviside_, histc, hypot, hypot_, i0, i0_, igamma,
        igamma_, igammac, igammac_, index_add, index_add_, index_copy, index_copy_, index_fill,
        index_fill_, index_put, index_put_, index_reduce, index_reduce_, index_select, inner, int,
        inverse, isclose, isfinite, isinf, isnan, isneginf, isposinf, isreal, istft, kron, lcm,
        lcm_, ldexp, ldexp_, le, le_, lerp, lerp_, lgamma, lgamma_, log, log10, log10_, log1p,
        log1p_, log2, log2_, log_, log_normal_, log_softmax, logaddexp, logaddexp2, logcumsumexp,
        logdet, logical_and, logical_and_, logical_not, logical_not_, logical_or, logical_or_,
        logical_xor, logical_xor_, logit, logit_, logsumexp, long, lt, lt_, lu_solve, masked_fill,
        masked_fill_, masked_scatter, masked_scatter_, masked_select, matmul, matrix_exp,
        matrix_power, maximum, mean, minimum, mm, movedim, msort, mul, mul_, multinomial, mv,
        mvlgamma, mvlgamma_, nan_to_num, nan_to_num_, nanmean, nanquantile, nansum, narrow,
        narrow_copy, ne, ne_, neg, neg_, new_empty, new_empty_strided, new_full, new_ones,
        new_tensor, new_zeros, nextafter, nextafter_, nonzero_static, norm, normal_, orgqr, ormqr,
        outer, permute, pinverse, polygamma, polygamma_, positive, pow, pow_, prelu, prod, put,
        put_, quantile, rad2deg, rad2deg_, random_, ravel, reciprocal, reciprocal_, relu, relu_,
        remainder, remainder_, renorm, renorm_, repeat, repeat_interleave, requires_grad_, reshape,
        reshape_as, resize_, resize_as_, resolve_conj, resolve_neg, roll, rot90, round, round_,
        rsqrt, rsqrt_, scatter, scatter_, scatter_add, scatter_add_, scatter_reduce,
        scatter_reduce_, select, select_scatter, sgn, sgn_, short, sigmoid, sigmoid_, sign, sign_,
        signbit, sin, sin_, sinc, sinc_, sinh, sinh_, slice_scatter, softmax, sqrt, sqrt_, square,
        square_, squeeze, squeeze_, stft, sub, sub_, sum, sum_to_size, swapaxes, swapaxes_, t, t_,
        take, take_along_dim, tan, tan_, tanh, tanh_, tile, to, trace, transpose, transpose_, tril,
        tril_, triu, triu_, true_divide, true_divide_, trunc, trunc_, type_as, unflatten, unfold,
        uniform_, unsqueeze, unsqueeze_, vdot, view, view_as, where, xlogy, xlogy_, zero_,
    ) = Method[Own].several(447)  # fmt: skip
    (
        __dlpack__, __reduce__, aminmax, cummax, cummin, frexp, geqrf, histogram, item, kthvalue,
        max, median, min, mode, nanmedian, nonzero, qr, register_hook, size, slogdet, sort, std,
        stride, svd, tolist, topk, triangular_solve, type, unique, unique_consecutive, var,
    ) = Method[Any].several(31)  # fmt: skip
    (
        __bool__, __contains__, allclose, equal, is_complex, is_conj, is_contiguous,
        is_floating_point, is_inference, is_neg, is_nonzero, is_same_size, is_signed,
    ) = Method[builtins.bool].several(13)  # fmt: skip
    (
        chunk, dsplit, hsplit, lu, split, split_with_sizes, tensor_split, unbind, unsafe_chunk,
        unsafe_split, vsplit,
    ) = Method[tuple[Own, ...]].several(11)  # fmt: skip
    (
        __index__, __int__, data_ptr, dim, element_size, numel, storage_offset,
    ) = Method[builtins.int].several(7)  # fmt: skip
    H, T, data, imag, mH, mT, real = Property[Own].several(7)
    __setitem__, backward, retain_grad = Method[None].several(3)
    device, grad_fn, layout = Property[Any].several(3)
    is_leaf, requires_grad, retains_grad = Property[builtins.bool].several(3)
    _version, itemsize, nbytes = Property[builtins.int].several(3)
    __array__, numpy = Method[Array].several(2)
    __format__, __repr__ = Method[builtins.str].several(2)
    _base, grad = Property[Own | None].several(2)
    __complex__ = Method[builtins.complex]()
    __float__ = Method[builtins.float]()
    __dlpack_device__ = Method[tuple[builtins.int, builtins.int]]()
    __eq__, __ne__ = Method[Own].several(2)  # type: ignore[assignment]

    absolute = abs
    absolute_ = abs_
    arccos = acos
    arccos_ = acos_
    arccosh = acosh
    arccosh_ = acosh_
    arcsin = asin
    arcsin_ = asin_
    arcsinh = asinh
    arcsinh_ = asinh_
    arctan = atan
    arctan2 = atan2
    arctan2_ = atan2_
    arctan_ = atan_
    arctanh = atanh
    arctanh_ = atanh_
    clip = clamp
    clip_ = clamp_
    divide = div
    divide_ = div_
    fix = trunc
    fix_ = trunc_
    ger = outer
    greater = gt
    greater_ = gt_
    greater_equal = ge
    greater_equal_ = ge_
    less = lt
    less_ = lt_
    less_equal = le
    less_equal_ = le_
    moveaxis = movedim
    multiply = mul
    multiply_ = mul_
    ndimension = dim
    negative = neg
    negative_ = neg_
    nelement = numel
    not_equal = ne
    not_equal_ = ne_
    subtract = sub
    subtract_ = sub_
    swapdims = transpose
    swapdims_ = transpose_
