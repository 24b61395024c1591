"""Means, variances and standard deviations."""

from collections.abc import Callable
from typing import Any

import prims
from prims.dtypes import INFO
from prims.symbolic import sym_max
from refs.core import (
    COMPLEX,
    INEXACT,
    Dims,
    DType,
    Number,
    Shape,
    Tensor,
    cast,
    ref,
    require_dtype,
    widened,
)
from refs.core.namespaces import named
from refs.creation.filling import or_default
from refs.elementwise import where
from refs.reductions.axes import ALONG_DIMS, count, reduced_dims, shaped
from refs.reductions.scaling import binary_scale
from refs.reductions.sums import sum

__all__ = ["mean", "nanmean", "std", "std_mean", "var", "var_mean"]

#: More than any tensor has elements, so that terms divided by it have a finite sum.
_HEADROOM = 2.0**48

_SPREAD = """
The variance of `n` elements is `sum(|x - mean|^2) / max(n - correction, 0)`. The correction is 1 by
default, or 0 with `unbiased=False`, and need not be whole. Where the divisor is 0, the variance is
NaN if the elements are all equal, and otherwise infinite. An element that is not finite makes it
NaN. The deviations are taken before they are squared, so a large mean costs no accuracy. The input
is floating or complex, and the variance and its root are real.
"""


def average(x: Tensor, dims: Shape, keepdim: bool, n: Tensor | int) -> Tensor:
    """`sum(x) / n`, which is finite even where that sum is not."""
    wide = widened(x)
    plain = sum(wide, dims, keepdim) / n
    shrunk = sum(wide * (1 / _HEADROOM), dims, keepdim) / n
    return cast(where(plain.isfinite() | shrunk.isnan(), plain, shrunk * _HEADROOM), x.dtype)


@ref(out="dtype", method=True, saves={}, notes=ALONG_DIMS)
def mean(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum of the elements along `dim`, divided by their number.

    The result has the input's dtype or `dtype`, which must be floating or complex, so integers need
    a `dtype`. Half precision is computed in float32. The mean of no elements is NaN. The mean of
    finite elements is finite, even where their sum would overflow.

    >>> mean(tensor([[1.0, 2.0], [3.0, 6.0]]), 0)
    tensor([2., 4.])
    """
    dtype = or_default(dtype, input.dtype)
    require_dtype("mean", dtype, INEXACT)
    dims = reduced_dims("mean", input, dim)
    x = cast(input, prims.get_computation_dtype(dtype))
    return cast(average(x, dims, keepdim, count(x, dims)), dtype)


@ref(out="dtype", method=True, notes=ALONG_DIMS)
def nanmean(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The `mean` along `dim` of the elements that are not NaN.

    It is NaN if there are none. The input is floating or complex, and is first converted to
    `dtype`.

    >>> nanmean(tensor([[1.0, nan, 2.0], [nan, nan, nan]]), 1)
    tensor([1.5000,    nan])
    """
    require_dtype("nanmean", input.dtype, INEXACT)
    require_dtype("nanmean", or_default(dtype, input.dtype), INEXACT, "a result")
    dims, present = reduced_dims("nanmean", input, dim), ~input.isnan()
    numbers = cast(where(present, input, 0), dtype)
    return average(numbers, dims, keepdim, sum(present, dims, keepdim))


def squared_magnitude(x: Tensor) -> Tensor:
    """`|x|^2`, which unlike `|x|` is smooth at 0."""
    if x.dtype in COMPLEX:
        return squared_magnitude(prims.real(x)) + squared_magnitude(prims.imag(x))
    return x * x


def root(x: Tensor) -> Tensor:
    """`sqrt(x)`, with the subgradient 0 at 0."""
    zero = x == 0
    return where(zero, 0, where(zero, 1, x).sqrt())


def correction_of(op: str, unbiased: bool | None, correction: Number | None) -> Any:
    """Bessel's correction: what a variance subtracts from the count of its terms."""
    if correction is None:
        return 1 if unbiased is None else int(unbiased)
    if unbiased is not None:
        raise TypeError(f"{op}: got both unbiased and correction. Pass one of them.")
    if isinstance(correction, complex):
        raise RuntimeError(f"{op}: the correction must be real, got {correction}.")
    return correction


def _spread(x: Tensor, dims: Shape, freedom: float, rooted: bool) -> tuple[Tensor, Tensor]:
    """The variance or its root, and the mean, with `dims` kept."""
    scale, n = binary_scale(x, dims), count(x, dims)
    if not rooted:
        # A variance that needs more scaling is itself out of range, though its gradient is not.
        scale = scale.clamp(1, 2.0**32)
    x = x / scale
    centre = sum(x, dims, keepdim=True) / n
    deviation = x - prims.stop_gradient(centre)
    # Centring again takes out the rounding error of a mean that is large beside the spread.
    deviation = deviation - sum(deviation, dims, keepdim=True) / n
    variance = sum(squared_magnitude(deviation), dims, keepdim=True) / freedom
    return (root(variance) if rooted else variance * scale) * scale, centre * scale


def _statistic(name: str, doc: str) -> Callable[..., Any]:
    is_alone = not name.endswith("_mean")

    def body(
        input: Tensor,
        dim: Dims | None = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: Number | None = None,
    ) -> Any:
        if isinstance(dim, bool) and unbiased is None:  # The signature (input, unbiased).
            dim, unbiased = None, dim
        require_dtype(name, input.dtype, INEXACT)
        dims = reduced_dims(name, input, dim)
        freedom = sym_max(count(input, dims) - correction_of(name, unbiased, correction), 0)
        spread, centre = _spread(widened(input), dims, freedom, rooted=name.startswith("std"))
        spread = shaped(cast(spread, INFO[input.dtype].real), input, dims, keepdim)
        if is_alone:
            return spread
        return spread, shaped(cast(centre, input.dtype), input, dims, keepdim)

    return ref(out=is_alone, method=is_alone, notes=_SPREAD + ALONG_DIMS)(named(name, body, doc))


var = _statistic(
    "var",
    """The variance of the elements along `dim`, or of all elements.

    >>> var(tensor([1.0, 2.0, 6.0]))
    tensor(7.)
    >>> var(tensor([[1.0, 3.0], [2.0, 2.0]]), 1, correction=0)
    tensor([1., 0.])
    """,
)
std = _statistic(
    "std",
    """The standard deviation along `dim`, which is the square root of the variance.

    Where it is 0, so is its gradient. It is finite even where only the variance would overflow.

    >>> std(tensor([1.0, 3.0, 5.0]))
    tensor(2.)
    """,
)
var_mean = _statistic(
    "var_mean",
    """The variance and the mean of the elements along `dim`, or of all elements.

    >>> var_mean(tensor([1.0, 2.0, 6.0]))
    (tensor(7.), tensor(3.))
    """,
)
std_mean = _statistic(
    "std_mean",
    """The square root of the variance, and the mean, of the elements along `dim`.

    >>> std_mean(tensor([1.0, 3.0, 5.0]))
    (tensor(2.), tensor(3.))
    """,
)
