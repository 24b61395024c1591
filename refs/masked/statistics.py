"""The masked ops that count the elements that are kept."""

import math

import prims
from prims import dtypes
from prims.errors import ArgumentError
from refs.core import INEXACT, NEVER, Dims, DType, Tensor, cast, ref, refuse_if, widened
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.creation.filling import or_default
from refs.elementwise import where
from refs.masked.masks import filled, kept
from refs.reductions.axes import along, reduced_dims, require_elements, shaped
from refs.reductions.moments import average, correction_of, squared_magnitude
from refs.reductions.scaling import binary_scale

__all__ = ["mean", "median", "std", "var"]


@ref()
def mean(
    input: Tensor,
    dim: Dims | None = None,
    *,
    keepdim: bool | None = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The `mean` of the elements where `mask`, which broadcasts, is not zero; NaN if there is none.

    `dim` is one dim or several, by default all. The result has `dtype`, by default that of `input`,
    which must be floating or complex.

    >>> masked.mean(tensor([3.0, 9.0, 2.0]), mask=tensor([True, False, True]))
    tensor(2.5000)
    """
    if (dtype := or_default(dtype, input.dtype)) not in INEXACT:
        raise ArgumentError(f"masked.mean: the dtype must be floating or complex, got {dtype}.")
    dims, keepdim = reduced_dims("masked.mean", input, dim), bool(keepdim)
    count = kept("mean", input, mask).sum(dims, keepdim)
    return average(cast(filled("mean", input, mask, 0), dtype), dims, keepdim, count)


@ref(rounding=NEVER)
def median(
    input: Tensor,
    dim: int = -1,
    *,
    keepdim: bool = False,
    dtype: DType | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The median along `dim` of the elements where `mask`, which broadcasts, is not zero.

    Of two middle elements it is the lower, and NaN is left out as in `nanmedian`. No indices are
    returned. A row with no elements left gives NaN, or for integers an error. As in PyTorch,
    `dtype` applies only to an integer input.

    >>> masked.median(tensor([3, 9, 2, 4]), mask=tensor([True, False, True, True]))
    tensor(3)
    """
    if input.dtype in INEXACT:
        middle: Tensor = filled("median", input, mask, math.nan).nanmedian(dim, keepdim).values
        return middle
    x, axis = along("masked.median", filled("median", input, mask, math.inf), dim)
    require_elements("masked.median", x, (axis,))
    count = kept("median", x, mask).sum(axis, keepdim=True)
    refuse_if(count == 0, "masked.median: a row of integers is all masked out.", error=ValueError)
    middle = prims.gather(x.sort(axis).values, (count - 1) // 2, axis)
    dims = reduced_dims("masked.median", input, dim)
    return cast(shaped(middle, input, dims, keepdim), dtype)


def _spread(name: str, doc: str) -> RefFunction[..., Tensor]:
    def body(
        input: Tensor,
        dim: Dims | None = None,
        unbiased: bool | None = None,
        *,
        correction: float | None = None,
        keepdim: bool | None = False,
        dtype: DType | None = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        op, keep = f"masked.{name}", kept(name, input, mask)
        dims, dtype = reduced_dims(op, input, dim), or_default(dtype, _inexact(input.dtype))
        x = widened(cast(filled(name, input, mask, 0), _inexact(dtype)))
        count, scale = keep.sum(dims, keepdim=True), binary_scale(x, dims)
        x = x / scale
        for _ in range(2):  # Centring again takes out the rounding error of a large mean.
            x = where(keep, x - x.sum(dims, keepdim=True) / count, 0)
        squares = squared_magnitude(x).sum(dims, keepdim=True)
        freedom = cast(count, squares.dtype) - correction_of(op, unbiased, correction)
        variance = squares / freedom.clamp(min=0)
        spread = (variance.sqrt() if name == "std" else variance * scale) * scale
        return shaped(
            cast(spread, _inexact(dtype) if name == "std" else dtype), input, dims, bool(keepdim)
        )

    return ref()(named(name, body, doc))


def _inexact(dtype: DType) -> DType:
    return dtype if dtype in INEXACT else dtypes.float32


var = _spread(
    "var",
    """The `var` of the elements where `mask`, which broadcasts, is not zero.

    It is `sum(|x - mean|^2) / max(count - correction, 0)` over those `count` elements along `dim`,
    by default all. `correction` is 1 by default, and `unbiased=False` makes it 0. The result has
    `dtype`: by default that of `input`, complex too, or float32 for integers.

    >>> masked.var(tensor([3.0, 9.0, 1.0]), mask=tensor([True, False, True]))
    tensor(2.)
    """,
)
std = _spread(
    "std",
    """The square root of `masked.var`.

    >>> masked.std(tensor([3.0, 9.0, 1.0]), unbiased=False, mask=tensor([True, False, True]))
    tensor(1.)
    """,
)
