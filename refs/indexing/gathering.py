"""Reading the elements that an index names along one dim."""

import prims
from prims.dtypes import int32, int64
from prims.errors import OutOfRangeError
from prims.layout import broadcast_shapes
from prims.ops.rules import replaced
from prims.symbolic import definitely, expect, same_shape
from refs.core import (
    NEVER,
    DType,
    Shape,
    Tensor,
    canonical_dim,
    cast,
    is_row_major,
    is_tensor,
    method,
    ref,
    require_dtype,
    standing_for,
)
from refs.indexing.advanced import (
    coordinates,
    from_start,
    is_large_and_plain,
    read_indexed,
    repeated_across,
    require_within,
)
from refs.shapes import atleast_1d
from refs.shapes.broadcasting import stretched
from refs.shapes.reshaping import flat, reshaped
from refs.shapes.slicing import existing_dim

__all__ = ["gather", "index_select", "take", "take_along_dim"]

INT64 = frozenset({int64})
INDEX = frozenset({int32, int64})


def as_index(op: str, index: Tensor, accepted: frozenset[DType] = INDEX) -> Tensor:
    """`index` in int64, or an error if its dtype is not among those `accepted`."""
    require_dtype(op, index.dtype, accepted, "an index")
    return cast(index, int64)


def as_vector(op: str, index: Tensor, accepted: frozenset[DType] = INDEX) -> Tensor:
    """A 0-d or 1-d `index` as an int64 vector."""
    if index.ndim > 1:
        raise OutOfRangeError(f"{op}: the index must be a vector, got shape {index.shape}.")
    return flat(as_index(op, index, accepted))


def corner(op: str, name: str, x: Tensor, shape: Shape) -> Tensor:
    """The leading block `x[:m, :n, ...]` for the `shape` `(m, n, ...)` of an index."""
    if same_shape(x.shape, shape):
        return x
    if x.ndim != len(shape) or not all(expect(m <= n) for m, n in zip(shape, x.shape, strict=True)):
        raise RuntimeError(
            f"{op}: the index reaches over the shape {shape}, but {name} has shape {x.shape}. "
            "They must have as many dims, and the index be no larger."
        )
    return prims.slice(x, (0,) * x.ndim, shape, (1,) * x.ndim)


def reached(op: str, x: Tensor, dim: int, index: Tensor) -> Tensor:
    """The block of `x` that a gather or a scatter with `index` along `dim` can reach."""
    if x.ndim != index.ndim:
        raise RuntimeError(f"{op}: shape {x.shape} and index {index.shape} must have as many dims.")
    return corner(op, "the input", x, replaced(index.shape, dim, x.shape[dim]))


@ref(out="exact", disjoint=True, rounding=NEVER, method=True)
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """`y[i, j, k] = input[i, index[i, j, k], k]` for `dim=1`, and likewise for any other dim.

    The result has the shape of `index`, which is int64 or int32 and has as many dims as `input`.
    Along every dim but `dim` it may be smaller than `input`, but not larger, and nothing
    broadcasts. An index that is negative or past the end raises an error. `sparse_grad` has no
    effect.

    >>> gather(tensor([[1, 2, 3], [4, 5, 6]]), 1, tensor([[2, 2], [0, 1]]))
    tensor([[3, 3],
            [4, 5]])
    """
    dim = canonical_dim("gather", dim, input.ndim)
    if definitely(index.numel() == 0):
        return prims.reshape(flat(input).narrow(0, 0, 0), index.shape)
    places = atleast_1d(as_index("gather", index))
    found = prims.gather(reached("gather", atleast_1d(input), dim, places), places, dim)
    return reshaped(found, index.shape)


@ref(out="exact", disjoint=True, rounding=NEVER, method=True)
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """`y[:, i] = input[:, index[i]]` for `dim=1`, and likewise for any other dim.

    `index` is an int64 or int32 vector, or 0-d for one position. The result is a copy in the shape
    of `input`, with the length of `index` along `dim`. Positions may repeat, and one that is
    negative or past the end raises an error.

    >>> index_select(tensor([[1, 2, 3], [4, 5, 6]]), 1, tensor([2, 0, 0]))
    tensor([[3, 1, 1],
            [6, 4, 4]])
    """
    dim, places = canonical_dim("index_select", dim, input.ndim), as_vector("index_select", index)
    if not input.ndim and not expect(places.shape[0] == 1):
        raise RuntimeError(f"index_select: a 0-d tensor takes one index, got {places.shape[0]}.")
    source = atleast_1d(input)
    if definitely(source.numel() == 0):  # The gather would read nothing, and so check nothing.
        require_within("index_select", places, 0, source.shape[dim])
    found: Tensor = prims.gather(source, repeated_across(places, source.shape, dim), dim)
    return found if input.ndim else reshaped(found, ())


@ref(name="take", out="exact", disjoint=True, rounding=NEVER)
def _take(input: Tensor, index: Tensor) -> Tensor:
    """The elements of `input` at the row-major positions `index`, in the shape of `index`.

    The positions are int64, and do not depend on the strides. A negative one counts from the end,
    and one that is out of range raises IndexError.

    >>> take(tensor([[1, 2, 3], [4, 5, 6]]), tensor([0, 4, -1]))
    tensor([1, 5, 6])
    """
    places = from_start("take", as_index("take", index, INT64), input.numel())
    return reshaped(prims.gather(flat(input), flat(places), 0), index.shape)


@method
@standing_for(_take)
def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    if (
        out is None
        and is_tensor(index)
        and is_large_and_plain(input, index)
        and not is_row_major(input)
    ):
        # Flattening would copy all of it.
        places = from_start("take", as_index("take", index, INT64).contiguous(), input.numel())
        return read_indexed("take", input, coordinates(places, input.shape))
    return _take(input, index) if out is None else _take(input, index, out=out)


@ref(out="exact", rounding=NEVER, method=True)
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather(input, dim, indices)`, where the two tensors broadcast along the other dims.

    They have as many dims, and `indices` is int64, such as a result of `argsort`. A negative index
    counts from the end, and one that is out of range raises an error. Without a `dim`, both tensors
    are flattened, the result is 1-d, and no index may be negative.

    >>> take_along_dim(tensor([[1, 2, 3], [4, 5, 6]]), tensor([[2, 0]]), 1)
    tensor([[3, 1],
            [6, 4]])
    """
    op = "take_along_dim"
    places = as_index(op, indices, INT64)
    if dim is None:
        return gather(flat(input), 0, flat(places))
    if input.ndim != indices.ndim:
        raise RuntimeError(
            f"{op}: shapes {input.shape} and {indices.shape} must have as many dims."
        )
    dim = existing_dim(op, input, dim)
    places = from_start(op, places, input.shape[dim])
    common = broadcast_shapes(op, [replaced(x.shape, dim, 1) for x in (input, places)])
    input, places = (stretched(op, x, replaced(common, dim, x.shape[dim])) for x in (input, places))
    return prims.gather(input, places, dim)
