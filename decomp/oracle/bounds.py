"""How far from the exact value an honest result may lie."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from decomp.oracle.calls import Call
from decomp.oracle.traits import is_elementwise, short_name
from decomp.oracle.truth import Expected
from prims import dtypes
from prims.dtypes import DType
from prims.op import Op
from prims.values import Array

#: The condition number up to which a function of the C library is excused. It is above that of
#: `exp` anywhere, and far below that of `sin` at a large argument, which must be reduced exactly.
_LIBRARY_CONDITION = 1024.0

_LIBRARY = """
    acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp exp2 expm1 hypot log log10 log1p
    log2 rsqrt sin sinh tan tanh
"""
#: Ops that round at most once, so that a real result must be the correctly rounded one.
_ROUND_ONCE = """
    __radd__ __rmod__ __rmul__ __rsub__ add cdouble cfloat chalf div fmod frac mul reciprocal
    remainder rsub softshrink sqrt square sub true_divide
"""
#: Ops that only move, select or convert values.
_NEVER_ROUND = """
    __getitem__ abs affine_view amax amin aminmax as_strided as_strided_scatter atleast_1d
    atleast_2d atleast_3d bfloat16 bitcast block_diag broadcast_in_dim broadcast_tensors
    broadcast_to cat ceil channel_shuffle chunk clamp clamp_max clamp_min clone column_stack complex
    conj conj_physical constant_pad_nd contiguous convert_element_type copysign cummax cummin diag
    diag_embed diagflat diagonal diagonal_scatter double dsplit dstack embedding expand expand_as
    eye fftshift fill fill_ flatten flip fliplr flipud float floor fmax fmin frexp full full_like
    gather H half hardshrink hardtanh heaviside hsplit hstack ifftshift imag index_fill index_select
    kthvalue masked_fill masked_scatter masked_select max max_pool1d max_pool2d max_pool3d maximum
    median meshgrid mH min minimum movedim msort mT nan_to_num narrow neg new_full
    new_ones new_zeros nextafter ones ones_like pad permute pixel_shuffle pixel_unshuffle positive
    ravel real relu relu6 repeat repeat_interleave reshape reshape_as roll rot90 round scalar_tensor
    select select_scatter sign slice slice_scatter sort split split_with_sizes squeeze stack
    stop_gradient T t take take_along_dim tensor_split threshold tile to topk transpose tril triu
    trunc unbind unflatten unfold unique unique_consecutive unsqueeze view view_as view_as_complex
    view_as_real view_dtype vsplit vstack where zero_ zeros zeros_like
"""
LIBRARY, ROUND_ONCE, NEVER_ROUND = (
    frozenset(names.split()) for names in (_LIBRARY, _ROUND_ONCE, _NEVER_ROUND)
)
#: Arguments with which an op of those two sets rounds more often.
_INEXACT_WITH: dict[str, Callable[[Any], bool]] = {
    "alpha": lambda alpha: alpha not in (1, None),
    "decimals": bool,
    "max_norm": bool,
    "rounding_mode": lambda mode: mode == "floor",
}


@dataclass(frozen=True)
class Bound:
    """`ulps + growth * condition number`, in ULPs. Zero asks for the correctly rounded value."""

    ulps: float
    growth: float = 0.0
    #: The condition number past which the bound grows no more.
    ceiling: float = math.inf

    def allowed(self, expected: Expected) -> Array | float:
        """The bound at each element."""
        if not self.growth:
            return self.ulps
        dtype: DType = expected.value.dtype
        info, computed = dtypes.finfo(dtype), dtypes.finfo(dtypes.WIDENED.get(dtype, dtype))
        size, least = np.abs(expected.high), float(info.smallest_subnormal)
        with np.errstate(all="ignore"):
            # A subnormal result is rounded more coarsely than its size says, and so are its parts.
            coarse = np.minimum(expected.scale / np.maximum(size, least), _LIBRARY_CONDITION)
            fine = expected.scale / np.clip(size, float(info.tiny), float(info.max))
            condition = np.maximum(fine, np.where(size > 0, coarse, 0))
            # Half precision computes in single, so only single precision's roundings are magnified.
            growth = self.growth * float(computed.eps) / float(info.eps)
            found: Array = self.ulps + growth * np.fmin(condition, self.ceiling)
        return found


def bound_for(op: Op, call: Call, result: Array) -> Bound:
    """The bound on `result`, which is one of the tensors that `call` must give."""
    if result.dtype not in dtypes.INEXACT or _is_exact(op, call, result.dtype):
        return Bound(0)
    ulps = 2 if result.dtype in dtypes.WIDENED else 4
    if short_name(op) == "floor_divide" or call.kwargs.get("rounding_mode"):
        return Bound(2)
    if is_elementwise(op):
        in_library = short_name(op) in LIBRARY and result.dtype not in dtypes.COMPLEX
        return Bound(ulps, 4, _LIBRARY_CONDITION if in_library else math.inf)
    # Adding n terms one by one can lose n / 4 ULP; in a long sum the errors mostly cancel.
    terms = _terms(call, result)
    return Bound(ulps, 4 + min(terms / 4, 8 * math.sqrt(terms)))


def _is_exact(op: Op, call: Call, dtype: DType) -> bool:
    name = short_name(op)
    if any(
        key in call.kwargs and rounds(call.kwargs[key]) for key, rounds in _INEXACT_WITH.items()
    ):
        return False
    if name in NEVER_ROUND or name.endswith("_copy"):
        return name != "abs" or call.arrays()[0].dtype not in dtypes.COMPLEX
    if name not in ROUND_ONCE:
        return False
    # An operand that the dtype cannot hold may be rounded to it first.
    held = all(_holds(dtype, x) for x in call.leaves() if isinstance(x, np.ndarray | float | int))
    return held and (dtype in dtypes.FLOATING or name in ("add", "sub"))


def _holds(dtype: DType, x: Any) -> bool:
    x = np.asarray(x)
    with np.errstate(all="ignore"):
        return x.dtype == dtype or bool(
            np.all(x.astype(dtype).astype(complex) == x.astype(complex))
        )


def _terms(call: Call, result: Array) -> int:
    """About how many elements are combined into one of the result's."""
    counts = [max(*x.shape, x.size // max(result.size, 1)) for x in call.arrays() if x.ndim]
    return max(counts, default=1)
