"""The diagonals and triangles of matrices."""

import prims
from prims.dtypes import get_default_dtype
from prims.symbolic import sym_max, sym_min
from refs.core import NEVER, Result, Tensor, canonical_dims, constant, ref, sizes, wrap
from refs.elementwise import where
from refs.shapes.joining import cat
from refs.shapes.moving import constant_pad_nd
from refs.shapes.permuting import movedim
from refs.shapes.reshaping import atleast_2d, flatten, unsqueeze

__all__ = ["block_diag", "diag", "diag_embed", "diagflat", "diagonal", "tril", "triu"]


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of the elements at `(i, i + offset)` in `dim1` and `dim2`, along a new last dim."""
    pair = canonical_dims("diagonal", (dim1, dim2), input.ndim)
    (offset,), dims = sizes("diagonal", offset), range(input.ndim)
    corner = dict(zip(pair, (sym_max(-offset, 0), sym_max(offset, 0)), strict=True))
    length = sym_max(sym_min(*(input.shape[dim] - corner[dim] for dim in pair)), 0)
    others = [dim for dim in dims if dim not in pair]
    moves = [*([dim] for dim in others), pair]
    return prims.affine_view(
        input,
        shape=(*(input.shape[dim] for dim in others), length),
        starts=[corner.get(dim, 0) for dim in dims],
        steps=[tuple(int(dim in move) for dim in dims) for move in moves],
    )


def _heights(rows: int, columns: int) -> Tensor:
    """`column - row` for each element of a matrix: the number of the diagonal that it lies on."""
    return wrap(prims.iota(columns)) - unsqueeze(wrap(prims.iota(rows)), 1)


@ref(rounding=NEVER, method=True, saves={})
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Squares of zeros in `dim1` and `dim2`, whose `diagonal` is the last dim of `input`."""
    pair = canonical_dims("diag_embed", (dim1, dim2), input.ndim + 1)
    (offset,) = sizes("diag_embed", offset)
    row = constant_pad_nd(input, (max(offset, 0), max(-offset, 0)))
    size = row.shape[-1]
    return movedim(where(_heights(size, size) == offset, unsqueeze(row, -2), False), (-2, -1), pair)


@ref(out=True, rounding=NEVER, method=True, saves={})
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """Of a vector, the matrix with it on `diagonal`. Of a matrix, a copy of that diagonal."""
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag: expected a vector or a matrix, got shape {input.shape}.")
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal)


@ref(rounding=NEVER, method=True, saves={})
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """The matrix with all elements of `input` on the diagonal `offset`."""
    return diag_embed(flatten(input), offset)


def _triangle(op: str, x: Tensor, diagonal: int, lower: bool) -> Tensor:
    if x.ndim < 2:
        raise RuntimeError(f"{op}: expected at least 2 dims, got shape {x.shape}.")
    heights, (limit,) = _heights(*x.shape[-2:]), sizes(op, diagonal)
    return where(heights <= limit if lower else heights >= limit, x, False)


@ref(out="exact", rounding=NEVER, method=True, inplace=True, saves={})
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros where `column - row > diagonal`."""
    return _triangle("tril", input, diagonal, lower=True)


@ref(out="exact", rounding=NEVER, method=True, inplace=True, saves={})
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros where `column - row < diagonal`."""
    return _triangle("triu", input, diagonal, lower=False)


@ref(rounding=NEVER)
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with `tensors` corner to corner along its diagonal. A vector counts as a row."""
    if not tensors:
        return prims.broadcast_in_dim(constant(0, get_default_dtype()), (1, 0), ())
    if any(x.ndim > 2 for x in tensors):
        raise RuntimeError(f"block_diag: at most 2 dims each, got {[x.shape for x in tensors]}.")
    blocks = atleast_2d(tensors)
    left, width, bands = 0, sum(x.shape[1] for x in blocks), []
    for x in blocks:
        bands.append(constant_pad_nd(x, (left, width - left - x.shape[1])))
        left += x.shape[1]
    return cat(bands)
