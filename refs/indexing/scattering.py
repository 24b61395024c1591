"""Copies in which the elements that an index or a mask names are replaced or combined."""

import math

import prims
from prims import dtypes
from prims.dtypes import bool_, int64
from prims.errors import OutOfRangeError
from prims.layout import broadcast_shapes, equal_shapes
from prims.ops.shapes import full
from prims.symbolic import definitely, same_shape
from refs.core import (
    BOOL,
    FLOATING,
    INTEGER,
    NEVER,
    NUMERIC,
    REAL,
    DType,
    Number,
    Tensor,
    canonical_dim,
    cast,
    is_tensor,
    method,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.core.aliasing import with_slice
from refs.core.orders import like_input
from refs.creation.filling import element
from refs.elementwise import where
from refs.indexing.advanced import from_start, repeated_across
from refs.indexing.gathering import INT64, as_index, as_vector, corner, reached
from refs.indexing.in_place import inplace_along, inplace_fill_along, inplace_put
from refs.shapes import atleast_1d, constant_pad_nd
from refs.shapes.broadcasting import stretched
from refs.shapes.reshaping import flat, reshaped

__all__ = [
    "index_add", "index_copy", "index_fill", "index_reduce", "masked_scatter", "put", "scatter",
    "scatter_add", "scatter_reduce",
]  # fmt: skip

#: For each reduction, the combiner of `prims.scatter` and the dtypes that it takes.
_REDUCTIONS = {
    "sum": ("sum", dtypes.ALL),
    "prod": ("prod", dtypes.ALL),
    "mean": ("sum", NUMERIC),
    "amax": ("max", REAL),
    "amin": ("min", REAL),
}
_ALIASES = {"add": "sum", "multiply": "prod", "max": "amax", "min": "amin"}


def _require_among(op: str, reduce: str, *accepted: str) -> None:
    if reduce not in accepted:
        raise RuntimeError(f"{op}: reduce must be one of {accepted}, got {reduce!r}.")


def _identity(combiner: str, dtype: DType) -> float:
    """The number that `combiner` leaves any other unchanged by."""
    low, high = (-math.inf, math.inf) if dtype in FLOATING else dtypes.limits(dtype)
    return {"sum": 0, "prod": 1, "max": low, "min": high}[combiner]


def _combined(
    op: str, x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool
) -> Tensor:
    """`prims.scatter` under a reduction, which may leave out what `x` held at those places."""
    combiner, accepted = _REDUCTIONS[reduce]
    require_dtype(op, x.dtype, accepted)
    if not include_self:
        x = prims.scatter(x, index, full(index.shape, _identity(combiner, x.dtype), x.dtype), dim)
    if reduce != "mean":
        return prims.scatter(x, index, source, dim, combiner)
    total = prims.scatter(widened(x), index, widened(source), dim, "sum")
    own, each = full(x.shape, include_self, int64), full(index.shape, 1, int64)
    count = prims.scatter(own, index, each, dim, "sum").clamp(min=1)
    return cast(total.div(count, rounding_mode="floor" if x.dtype in INTEGER else None), x.dtype)


def _scattered(
    op: str,
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number,
    reduce: str | None,
    include_self: bool = True,
) -> Tensor:
    """The scatter family. The index may be smaller than the input and than `src`."""
    dim = canonical_dim(op, dim, input.ndim)
    if is_tensor(src):
        require_same_dtype(op, input, src)
    if definitely(index.numel() == 0):
        return input
    whole, places = atleast_1d(input), atleast_1d(as_index(op, index))
    part = reached(op, whole, dim, places)
    if is_tensor(src):
        source = corner(op, "src", atleast_1d(src), places.shape)
    else:
        source = stretched(op, element(op, src, input.dtype), places.shape)
    if reduce is None:
        result = prims.scatter(part, places, source, dim)
    else:
        result = _combined(op, part, dim, places, source, reduce, include_self)
    if not same_shape(part.shape, whole.shape):
        result = with_slice(whole, result, (0,) * whole.ndim, part.shape, (1,) * whole.ndim)
    return reshaped(result, input.shape)


@ref(out="exact", method=True, inplace=inplace_along)
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
) -> Tensor:
    """`result[i, index[i, j, k], k] = src[i, j, k]` for `dim=1`. Of equal indices the last wins.

    `src` may be a number, also called `value`. `reduce` may be 'add' or 'multiply'.
    """
    source = value if src is None else src
    if source is None or (src is not None and value is not None):
        raise TypeError("scatter: expected exactly one of src and value.")
    if reduce is not None:
        _require_among("scatter", reduce, "add", "multiply")
    return _scattered("scatter", input, dim, index, source, reduce and _ALIASES[reduce])


@ref(out="exact", method=True, inplace=inplace_along, saves={"src": ["index"]})
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`result[i, index[i, j, k], k] += src[i, j, k]` for `dim=1`, and likewise for other dims."""
    return _scattered("scatter_add", input, dim, index, src, "sum")


@ref(out="exact", method=True, inplace=inplace_along)
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter`, combining what meets at a place by 'sum', 'prod', 'mean', 'amax' or 'amin'.

    Unless `include_self`, what `input` held at such a place is left out.
    """
    reduce = _ALIASES[reduce] if reduce in ("max", "min") else reduce
    _require_among("scatter_reduce", reduce, *_REDUCTIONS)
    return _scattered("scatter_reduce", input, dim, index, src, reduce, include_self)


def _slices(
    op: str, input: Tensor, dim: int, vector: Tensor, source: Tensor
) -> tuple[Tensor, int, Tensor, Tensor]:
    """The arguments of the scatter that sends slice `i` of `source` along `dim` to `vector[i]`."""
    dim = canonical_dim(op, dim, input.ndim)
    require_same_dtype(op, input, source)
    whole, slices = atleast_1d(input), atleast_1d(source)
    index = repeated_across(vector, whole.shape, dim)
    if not equal_shapes(slices.shape, index.shape):
        raise OutOfRangeError(
            f"{op}: for {vector.shape[0]} indices along dim {dim} of the shape {input.shape}, the "
            f"source must have shape {index.shape}, not {source.shape}."
        )
    return whole, dim, index, slices


@ref(out="exact", method=True, inplace=inplace_along, saves={"source": ["index"]})
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    """`result[:, index[i]] += alpha * source[:, i]` for `dim=1`, and likewise for other dims."""
    vector = as_vector("index_add", index)
    whole, dim, places, slices = _slices("index_add", input, dim, vector, source)
    if not definitely(alpha == 1):
        whole, factor = widened(whole), element("index_add", alpha, widened(slices).dtype)
        slices = widened(slices) * factor
    total = prims.scatter(whole, places, slices, dim, "sum")
    return reshaped(cast(total, input.dtype), input.shape)


@ref(out="exact", rounding=NEVER, method=True, inplace=inplace_along)
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """`result[:, index[i]] = source[:, i]` for `dim=1`, and likewise for other dims."""
    vector = as_vector("index_copy", index, INT64)
    whole, dim, places, slices = _slices("index_copy", input, dim, vector, source)
    return reshaped(prims.scatter(whole, places, slices, dim), input.shape)


@ref(out="exact", method=True, inplace=inplace_along)
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """`index_copy`, combining what meets at a place as `scatter_reduce` does."""
    op = "index_reduce"
    _require_among(op, reduce, "prod", "mean", "amax", "amin")
    arguments = _slices(op, input, dim, as_vector(op, index), source)
    return reshaped(_combined(op, *arguments, reduce, include_self), input.shape)


@ref(rounding=NEVER, method=True, inplace=inplace_fill_along, order=like_input)
def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """`result[:, index[i]] = value` for `dim=1`. A negative index counts from the end."""
    op, whole = "index_fill", atleast_1d(input)
    dim = canonical_dim(op, dim, input.ndim)
    places = from_start(op, as_vector(op, index, INT64), whole.shape[dim])
    # Through a mask, an index that repeats counts once in the gradient of `value`.
    nowhere, each = full((whole.shape[dim],), False, bool_), full(places.shape, True, bool_)
    mask = prims.broadcast_in_dim(prims.scatter(nowhere, places, each, 0), whole.shape, (dim,))
    return reshaped(where(mask, element(op, value, input.dtype), whole), input.shape)


@ref(method=True, inplace=inplace_put, order=like_input)
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """The inverse of `take`: `source` at `index` of the flattened `input`, or added there."""
    places = flat(from_start("put", as_index("put", index, INT64), input.numel()))
    whole, dim, places, values = _slices("put", flat(input), 0, places, flat(source))
    combiner = "sum" if accumulate else "set"
    return reshaped(prims.scatter(whole, places, values, dim, combiner), input.shape)


@ref(rounding=NEVER, method=True, inplace=True)
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """The elements of `source`, in order, where `mask` holds, else `input`. Those two broadcast."""
    op = "masked_scatter"
    require_dtype(op, mask.dtype, BOOL, "a mask")
    require_same_dtype(op, input, source)
    shape = broadcast_shapes(op, [input.shape, mask.shape])
    input, mask = (stretched(op, x, shape) for x in (input, mask))
    counts = flat(mask).cumsum(0)
    message = f"{op}: the mask holds at more places than the source has elements."
    prims.check(counts <= source.numel(), message=message)
    # With a spare element in front, the count of places so far is the position to read.
    values = prims.gather(constant_pad_nd(flat(source), (1, 0)), counts, 0)
    return where(mask, reshaped(values, shape), input)


@method
def fill_diagonal_(input: Tensor, fill_value: Number, wrap: bool = False) -> Tensor:
    """Set each `input[i, i, ...]`. With `wrap`, a tall matrix skips a row and starts again."""
    if input.ndim < 2 or (input.ndim > 2 and any(n != input.shape[0] for n in input.shape)):
        raise RuntimeError(
            f"fill_diagonal_: expected a matrix, or more dims of one size; got {input.shape}."
        )
    for start in range(0, input.shape[0], input.shape[1] + 1) if wrap else [0]:
        diagonal = input[start:]
        while diagonal.ndim > 1:
            diagonal = diagonal.diagonal()
        diagonal.fill_(fill_value)
    return input
