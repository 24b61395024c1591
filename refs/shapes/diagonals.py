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

_TRIANGLE = """
The matrices are the last two dims, and need not be square. `diagonal` is 0 for the main diagonal,
positive above it and negative below it, and may lie outside the matrix. The zeros replace NaN and
infinities too.
"""


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of the elements whose position along `dim2` is that along `dim1` plus `offset`.

    Those two dims, of sizes `m` and `n`, are removed, and the diagonal is a new last dim. Its
    length is `min(m, n - offset)`, or `min(m + offset, n)` for a negative offset, and 0 if that is
    less.

    >>> diagonal(tensor([[1, 2, 3], [4, 5, 6]]), 1)
    tensor([2, 6])
    """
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
    """Square matrices of zeros, with the last dim of `input` on their diagonal `offset`.

    That dim, of size `n`, becomes two of size `n + |offset|`, which are the dims `dim1` and `dim2`
    of the result. So `diagonal(result, offset, dim1, dim2)` is `input`.

    >>> diag_embed(tensor([1, 2]), 1)
    tensor([[0, 1, 0],
            [0, 0, 2],
            [0, 0, 0]])
    """
    pair = canonical_dims("diag_embed", (dim1, dim2), input.ndim + 1)
    (offset,) = sizes("diag_embed", offset)
    *batch, count = input.shape
    size = count + abs(offset)
    # In row-major order, `size` zeros lie between each two elements of a diagonal.
    first = offset if offset > 0 else -offset * size
    after = size * size - first - (count + (count - 1) * size if count else 0)
    low, high, gaps = ((*[0] * len(batch), n) for n in (first, after, size))
    flat = prims.pad(input, low, high, gaps)
    return movedim(flat.reshape(*batch, size, size), (-2, -1), pair)


@ref(out=True, rounding=NEVER, method=True, saves={})
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """Of a vector, the matrix with it on a diagonal. Of a matrix, a copy of that diagonal.

    The first is `diag_embed(input, diagonal)`, and the second `input.diagonal(diagonal)`. A
    positive `diagonal` lies above the main one.

    >>> diag(tensor([1, 2]))
    tensor([[1, 0],
            [0, 2]])
    >>> diag(tensor([[1, 2], [3, 4]]), -1)
    tensor([3])
    """
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag: expected a vector or a matrix, got shape {input.shape}.")
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal)


@ref(rounding=NEVER, method=True, saves={})
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """`diag_embed(input.flatten(), offset)`: a square matrix with all the elements on a diagonal.

    >>> diagflat(tensor([[1], [2]]))
    tensor([[1, 0],
            [0, 2]])
    """
    return diag_embed(flatten(input), offset)


def _triangle(op: str, x: Tensor, diagonal: int, lower: bool) -> Tensor:
    if x.ndim < 2:
        raise RuntimeError(f"{op}: expected at least 2 dims, got shape {x.shape}.")
    heights, (limit,) = _heights(*x.shape[-2:]), sizes(op, diagonal)
    return where(heights <= limit if lower else heights >= limit, x, False)


@ref(out="exact", rounding=NEVER, method=True, inplace=True, saves={}, notes=_TRIANGLE)
def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """The lower triangle of each matrix: a copy with zeros where `column - row > diagonal`.

    >>> tril(tensor([[1, 2, 3], [4, 5, 6]]))
    tensor([[1, 0, 0],
            [4, 5, 0]])
    """
    return _triangle("tril", input, diagonal, lower=True)


@ref(out="exact", rounding=NEVER, method=True, inplace=True, saves={}, notes=_TRIANGLE)
def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """The upper triangle of each matrix: a copy with zeros where `column - row < diagonal`.

    >>> triu(tensor([[1, 2, 3], [4, 5, 6]]), 1)
    tensor([[0, 2, 3],
            [0, 0, 6]])
    """
    return _triangle("triu", input, diagonal, lower=False)


@ref(rounding=NEVER)
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix of zeros, with `tensors` corner to corner along its diagonal.

    A vector counts as one row, and a 0-d tensor as a `(1, 1)` matrix. The result has as many rows
    and columns as they have together, and their promoted dtype. No tensors give the shape `(1, 0)`.

    >>> block_diag(tensor([1, 2]), tensor([[3], [4]]))
    tensor([[1, 2, 0],
            [0, 0, 3],
            [0, 0, 4]])
    """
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
