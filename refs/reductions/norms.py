"""Norms of vectors, and the ops that measure with them."""

import math

import prims
from prims.dtypes import INFO
from prims.promotion import join
from prims.symbolic import definitely
from refs.core import (
    COMPLEX,
    DEFAULT,
    INEXACT,
    Dims,
    DType,
    Number,
    Shape,
    Tensor,
    canonical_dim,
    cast,
    ref,
    require_dtype,
    widened,
)
from refs.elementwise import where
from refs.reductions.axes import ALONG_DIMS, count, reduce, reduced_dims, shaped
from refs.reductions.extrema import amin
from refs.reductions.moments import root
from refs.reductions.scaling import binary_scale, peak
from refs.reductions.sums import sum

__all__ = ["dist", "renorm"]


def _power(x: Tensor, exponent: float) -> Tensor:
    """`x ** exponent`, with the subgradient 0 at 0."""
    zero = x == 0
    return where(zero, 0 if exponent > 0 else math.inf, where(zero, 1, x) ** exponent)


def _p_norm(x: Tensor, p: float, dims: Shape) -> Tensor:
    """The norm along `dims`, which are kept."""
    if p == 2:
        x = x.abs() if x.dtype in COMPLEX else x
        scale = binary_scale(x, dims)
        return root(sum((x / scale).square(), dims, keepdim=True)) * scale
    size = x.abs()
    if p == 0:
        return sum(where(size.isnan(), 1, size).sign(), dims, keepdim=True)
    if p == 1 or definitely(count(x, dims) == 0):
        return sum(size, dims, keepdim=True)
    if math.isinf(p):
        return reduce(size, dims, "max" if p > 0 else "min", keepdim=True)
    # With the dominant term at 1, no power overflows, however large `p` is.
    scale = peak(size, dims) if p > 0 else amin(prims.stop_gradient(size), dims, keepdim=True)
    scale = where(scale.isfinite() & (scale > 0), scale, 1)
    return _power(sum(_power(size / scale, p), dims, keepdim=True), 1 / p) * scale


def measured_in(op: str, x: Tensor, dtype: DType | None) -> Tensor:
    """`x` in the `dtype=` of a norm."""
    require_dtype(op, x.dtype, INEXACT)
    dtype = x.dtype if dtype is None else dtype
    if INFO[dtype].category is not INFO[x.dtype].category or join(dtype, x.dtype) != dtype:
        raise RuntimeError(f"{op}: dtype={dtype} must be {x.dtype} or a wider one of its kind.")
    return cast(x, dtype)


@ref(name="linalg.vector_norm", out="exact", notes=ALONG_DIMS)
def vector_norm(
    x: Tensor,
    ord: Number = 2,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`sum(|x|^ord)^(1 / ord)` over the elements along `dim`, or over all elements.

    An `ord` of `inf` or `-inf` gives the greatest or the least magnitude, and 0 counts the nonzero
    elements, NaN among them. For any other `ord` a NaN gives NaN. The norm of no elements is 0, but
    an `ord` that is negative or `inf` refuses them. The elements are scaled first, so their powers
    do not overflow. Where the norm is 0, its gradient is 0.

    The input is floating or complex. It is converted to `dtype`, which may only widen it, and the
    result has the matching real dtype.

    >>> linalg.vector_norm(tensor([[3.0, -4.0], [0.0, 2.0]]), dim=1)
    tensor([5., 2.])
    >>> linalg.vector_norm(tensor([3.0, -4.0]), inf)
    tensor(4.)
    """
    op = "linalg.vector_norm"
    x = measured_in(op, x, dtype)
    if not isinstance(ord, int | float):
        error = RuntimeError if isinstance(ord, complex) else TypeError
        raise error(f"{op}: ord must be a real number, got {ord!r}.")
    dims = reduced_dims(op, x, dim)
    if (ord < 0 or ord == math.inf) and definitely(count(x, dims) == 0):
        raise RuntimeError(f"{op}: no elements have a norm of order {ord}; got shape {x.shape}.")
    result = _p_norm(widened(x), ord, dims)
    return shaped(cast(result, INFO[x.dtype].real), x, dims, keepdim)


@ref(method=True)
def dist(input: Tensor, other: Tensor, p: Number = 2) -> Tensor:
    """`linalg.vector_norm(input - other, p)` over all elements, as a 0-d tensor.

    The operands broadcast, and must promote to a floating or complex dtype. The result is real.

    >>> dist(tensor([4.0, 5.0]), tensor(1.0))
    tensor(5.)
    """
    dtype = prims.elementwise_dtypes(input, other, type_promotion=DEFAULT)[1]
    require_dtype("dist", dtype, INEXACT)
    difference = widened(cast(input, dtype)) - widened(cast(other, dtype))
    return cast(vector_norm(difference, p), INFO[dtype].real)


@ref(out="exact", method=True, inplace=True)
def renorm(input: Tensor, p: Number, dim: int, maxnorm: Number) -> Tensor:
    """The input, with each slice `input.select(dim, i)` scaled to a `p`-norm of at most `maxnorm`.

    A slice whose norm exceeds `maxnorm` is multiplied by `maxnorm / (norm + 1e-7)`. Any other is
    unchanged, as is one whose norm is NaN. The input is floating or complex with at least 2 dims,
    `p` is positive, and `maxnorm` is not negative.

    >>> renorm(tensor([[3.0, 4.0], [0.3, 0.4]]), 2, 0, 1)
    tensor([[0.6000, 0.8000],
            [0.3000, 0.4000]])
    """
    if isinstance(p, complex) or isinstance(maxnorm, complex) or p <= 0 or maxnorm < 0:
        raise RuntimeError(f"renorm: expected real p > 0 and maxnorm >= 0, got {p} and {maxnorm}.")
    if input.ndim < 2:
        raise RuntimeError(f"renorm: expected at least 2 dimensions, got shape {input.shape}.")
    require_dtype("renorm", input.dtype, INEXACT)
    x, dim = widened(input), canonical_dim("renorm", dim, input.ndim)
    norms = vector_norm(x, p, [other for other in range(x.ndim) if other != dim], keepdim=True)
    too_long = norms > maxnorm
    return cast(x * where(too_long, maxnorm / (where(too_long, norms, 1) + 1e-7), 1), input.dtype)
