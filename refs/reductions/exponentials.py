"""Softmax, and logarithms of sums of exponentials."""

import prims
from prims.dtypes import get_default_dtype
from refs.core import (
    COMPLEX,
    FLOATING,
    INTEGRAL,
    Dims,
    DType,
    Shape,
    Tensor,
    canonical_dim,
    cast,
    ref,
    require_dtype,
    widened,
)
from refs.elementwise import where
from refs.reductions.axes import ALONG_DIMS, reduced_dims, shaped
from refs.reductions.scaling import peak
from refs.reductions.sums import sum

__all__ = ["log_softmax", "logsumexp", "softmax"]

_SOFTMAX = """
The greatest element of each row is subtracted first, so no exponential overflows. A row that holds
NaN or `inf`, or nothing but `-inf`, is NaN throughout.

The input is first converted to `dtype` if that is given, and must then be floating. The result has
its shape and dtype. Half precision is computed in float32 and rounded once.
"""


def _shifted(op: str, x: Tensor, dim: int) -> tuple[Tensor, Shape]:
    """`x`, widened, less its greatest element along `dim`; and the dims to reduce."""
    require_dtype(op, x.dtype, FLOATING)
    x, dims = widened(x), reduced_dims(op, x, canonical_dim(op, dim, x.ndim))
    return x - peak(x, dims), dims


def _log_of_sum(terms: Tensor, dims: Shape) -> Tensor:
    """`log(sum(terms))`. The terms of 1 are summed apart, so that `log1p` keeps the rest."""
    ones = cast(terms == 1, terms.dtype)
    return (sum(terms - ones, dims, keepdim=True) + (sum(ones, dims, keepdim=True) - 1)).log1p()


@ref(out="exact", method=True, notes=_SOFTMAX)
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """`exp(x) / sum(exp(x))` along `dim`, so that each row sums to 1.

    An element of `-inf` gives exactly 0.

    >>> softmax(tensor([[1000.0, 1000.0, -inf], [-inf, -inf, -inf]]), 1)
    tensor([[0.5000, 0.5000, 0.0000],
            [   nan,    nan,    nan]])
    """
    input = cast(input, dtype)
    shifted, dims = _shifted("softmax", input, dim)
    terms = shifted.exp()
    return cast(terms / sum(terms, dims, keepdim=True), input.dtype)


@ref(out="exact", method=True, notes=_SOFTMAX)
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """`x - log(sum(exp(x)))` along `dim`: the logarithm of `softmax`, which does not underflow.

    An element of `-inf` gives `-inf`.

    >>> log_softmax(tensor([0.0, 0.0, -200.0]), 0)
    tensor([  -0.6931,   -0.6931, -200.6931])
    """
    input = cast(input, dtype)
    shifted, dims = _shifted("log_softmax", input, dim)
    return cast(shifted - _log_of_sum(shifted.exp(), dims), input.dtype)


@ref(out=True, method=True, notes=ALONG_DIMS)
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(x)))` along `dim`, computed so that no exponential overflows.

    No elements, or only `-inf`, give `-inf`. A NaN gives NaN, and otherwise an `inf` gives `inf`.
    Bools and integers give the default floating dtype.

    >>> logsumexp(tensor([[1000.0, 1000.0], [-inf, -inf]]), 1)
    tensor([1000.6932,      -inf])
    """
    dims = reduced_dims("logsumexp", input, dim)
    dtype = get_default_dtype() if input.dtype in INTEGRAL else input.dtype
    x = cast(input, prims.get_computation_dtype(dtype))
    shift = peak(prims.real(x) if dtype in COMPLEX else x, dims)
    shift = where(shift.isfinite(), shift, 0)
    return shaped(cast(_log_of_sum((x - shift).exp(), dims) + shift, dtype), x, dims, keepdim)
