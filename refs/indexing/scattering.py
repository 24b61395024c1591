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

_BY_ELEMENT = """
The result has the shape and the dtype of `input`, which a tensor `src` must have too. `index` is
int64 or int32, and all three have as many dims. `index` may be no larger than `src` along any dim,
nor than `input` along any but `dim`. Nothing broadcasts, and what `src` holds beyond the shape of
`index` is ignored. An index that is negative or past the end raises an error.
"""

_BY_SLICE = """
`index` is a vector, or 0-d for one position. `source` has the dtype and the shape of `input`,
except that its size along `dim` is the length of `index`. A position that is negative or past the
end raises an error. The result has the shape and the dtype of `input`.
"""

_REDUCING = """
What `input` holds at a place counts as one more term, unless `include_self` is False. A place that
no index names keeps its value either way. 'amax' and 'amin' propagate NaN, and the 'mean' of
integers is rounded down.
"""


def _identity(combiner: str, dtype: DType) -> float:
    """The identity element of `combiner` in `dtype`."""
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


@ref(
    out="exact",
    method=True,
    inplace=inplace_along,
    modes={"reduce": (None, "add", "multiply")},
    notes=_BY_ELEMENT,
)
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
) -> Tensor:
    """A copy of `input` with `y[i, index[i, j, k], k] = src[i, j, k]` for `dim=1`.

    Any other dim works likewise. `src` may be a number, also called `value`, which is written at
    every index. Where several indices name one place, the last in row-major order wins. With
    `reduce="add"` or `"multiply"`, they are all added to what is there, or multiplied with it.

    >>> scatter(zeros(4, dtype=int64), 0, tensor([2, 0, 2]), tensor([7, 8, 9]))
    tensor([8, 0, 9, 0])
    >>> scatter(ones(2, 3), 1, tensor([[0], [2]]), 5.0)
    tensor([[5., 1., 1.],
            [1., 1., 5.]])
    """
    source = value if src is None else src
    if source is None or (src is not None and value is not None):
        raise TypeError("scatter: expected exactly one of src and value.")
    return _scattered("scatter", input, dim, index, source, reduce and _ALIASES[reduce])


@ref(out="exact", method=True, inplace=inplace_along, saves={"src": ["index"]}, notes=_BY_ELEMENT)
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy of `input` with `y[i, index[i, j, k], k] += src[i, j, k]` for `dim=1`.

    Any other dim works likewise. Where several indices name one place, all their terms are added,
    in an order that is left open.

    >>> scatter_add(ones(3), 0, tensor([2, 0, 2]), tensor([10.0, 20.0, 30.0]))
    tensor([21.,  1., 41.])
    """
    return _scattered("scatter_add", input, dim, index, src, "sum")


@ref(
    out="exact",
    method=True,
    inplace=inplace_along,
    modes={"reduce": (*_REDUCTIONS, "max", "min")},
    notes=_REDUCING + _BY_ELEMENT,
)
def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter`, where the elements that meet at a place are combined by `reduce`.

    That is 'sum', 'prod', 'mean', 'amax' or 'amin'. The last two may be spelled 'max' and 'min'.

    >>> x, index, src = full((3,), 6.0), tensor([0, 0, 2]), tensor([1.0, 2.0, 4.0])
    >>> scatter_reduce(x, 0, index, src, "mean")
    tensor([3., 6., 5.])
    >>> scatter_reduce(x, 0, index, src, "amax", include_self=False)
    tensor([2., 6., 4.])
    """
    reduce = _ALIASES.get(reduce, reduce)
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


@ref(out="exact", method=True, inplace=inplace_along, saves={"source": ["index"]}, notes=_BY_SLICE)
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    """A copy of `input` with `y[:, index[i]] += alpha * source[:, i]` for `dim=1`.

    Any other dim works likewise. `index` is int64 or int32. Where a position repeats, all its
    slices are added, in an order that is left open.

    >>> index_add(zeros(3), 0, tensor([2, 0, 2]), tensor([1.0, 2.0, 3.0]), alpha=10)
    tensor([20.,  0., 40.])
    """
    vector = as_vector("index_add", index)
    whole, dim, places, slices = _slices("index_add", input, dim, vector, source)
    if not definitely(alpha == 1):
        whole, factor = widened(whole), element("index_add", alpha, widened(slices).dtype)
        slices = widened(slices) * factor
    total = prims.scatter(whole, places, slices, dim, "sum")
    return reshaped(cast(total, input.dtype), input.shape)


@ref(out="exact", rounding=NEVER, method=True, inplace=inplace_along, notes=_BY_SLICE)
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy of `input` with `y[:, index[i]] = source[:, i]` for `dim=1`.

    Any other dim works likewise. `index` is int64. Where a position repeats, its last slice wins.

    >>> index_copy(zeros(2, 3), 1, tensor([2]), tensor([[7.0], [8.0]]))
    tensor([[0., 0., 7.],
            [0., 0., 8.]])
    """
    vector = as_vector("index_copy", index, INT64)
    whole, dim, places, slices = _slices("index_copy", input, dim, vector, source)
    return reshaped(prims.scatter(whole, places, slices, dim), input.shape)


@ref(
    out="exact",
    method=True,
    inplace=inplace_along,
    modes={"reduce": ("prod", "mean", "amax", "amin")},
    notes=_REDUCING + _BY_SLICE,
)
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """`index_copy`, where the slices that meet at a position are combined by `reduce`.

    That is 'prod', 'mean', 'amax' or 'amin'. `index` is int64 or int32.

    >>> index_reduce(full((3,), 2.0), 0, tensor([0, 0, 2]), tensor([3.0, 4.0, 5.0]), "prod")
    tensor([24.,  2., 10.])
    """
    op = "index_reduce"
    arguments = _slices(op, input, dim, as_vector(op, index), source)
    return reshaped(_combined(op, *arguments, reduce, include_self), input.shape)


@ref(rounding=NEVER, method=True, inplace=inplace_fill_along, order=like_input)
def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """A copy of `input` with `y[:, index[i]] = value` for `dim=1`, and likewise for any other dim.

    `index` is an int64 vector, or 0-d, whose positions may repeat. A negative one counts from the
    end, and one that is out of range raises IndexError. `value` is a 0-d tensor, which is cast to
    the dtype of `input`, or a number that this dtype can hold.

    >>> index_fill(zeros(2, 3), 1, tensor([0, -1]), 7)
    tensor([[7., 0., 7.],
            [7., 0., 7.]])
    """
    op, whole = "index_fill", atleast_1d(input)
    dim = canonical_dim(op, dim, input.ndim)
    places = from_start(op, as_vector(op, index, INT64), whole.shape[dim])
    # Through a mask, an index that repeats counts once in the gradient of `value`.
    nowhere, each = full((whole.shape[dim],), False, bool_), full(places.shape, True, bool_)
    mask = prims.broadcast_in_dim(prims.scatter(nowhere, places, each, 0), whole.shape, (dim,))
    return reshaped(where(mask, element(op, value, input.dtype), whole), input.shape)


@ref(method=True, inplace=inplace_put, order=like_input)
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """A copy of `input` with the elements of `source` at the row-major positions `index`.

    `index` is int64, and `source` has as many elements, in any shape, and the dtype of `input`. A
    negative position counts from the end, and one that is out of range raises IndexError. Where a
    position repeats the last element wins, or with `accumulate` all are added to what is there.

    >>> put(zeros(2, 2), tensor([1, -1]), tensor([7.0, 8.0]))
    tensor([[0., 7.],
            [0., 8.]])
    """
    places = flat(from_start("put", as_index("put", index, INT64), input.numel()))
    whole, dim, places, values = _slices("put", flat(input), 0, places, flat(source))
    combiner = "sum" if accumulate else "set"
    return reshaped(prims.scatter(whole, places, values, dim, combiner), input.shape)


@ref(rounding=NEVER, method=True, inplace=True)
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """`input`, with the next element of `source` at each place where the bool `mask` holds.

    `input` and `mask` broadcast to the shape of the result. Its places and the elements of `source`
    are both taken in row-major order. `source` has the dtype of `input`, any shape, and at least as
    many elements as there are such places.

    >>> masked_scatter(zeros(2, 2), tensor([False, True]), tensor([7.0, 8.0, 9.0]))
    tensor([[0., 7.],
            [0., 8.]])
    """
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
