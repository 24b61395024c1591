"""Ops whose result consists of runs of differing lengths."""

import prims
from prims.dtypes import int64
from prims.ops.rules import replaced
from prims.ops.shapes import full
from prims.symbolic import expect, sym_max
from refs.core import BOOL, NEVER, REAL, DType, Tensor, cast, is_tensor, ref, require_dtype, sizes
from refs.creation import arange
from refs.creation.filling import new_shape, or_default
from refs.indexing.gathering import as_index, index_select
from refs.shapes import stack
from refs.shapes.broadcasting import stretched
from refs.shapes.reshaping import flat, reshaped
from refs.shapes.slicing import existing_dim

__all__ = ["repeat_interleave", "tril_indices", "triu_indices"]

_TRIANGLE = """
The result has the shape `(2, count)`, with the rows of those elements above their columns, in
row-major order. It is int64 unless `dtype` is given.
"""


def _run_numbers(lengths: Tensor, total: int) -> Tensor:
    """`lengths[0]` zeros, then `lengths[1]` ones, and so on: how many runs have ended so far."""
    ends = lengths.cumsum(0)
    ending = prims.scatter(full((total + 1,), 0, int64), ends, full(ends.shape, 1, int64), 0, "sum")
    numbers: Tensor = ending.narrow(0, 0, total).cumsum(0)
    return numbers


def _repeated_positions(repeats: Tensor, output_size: int | None) -> Tensor:
    op = "repeat_interleave"
    if repeats.ndim != 1:
        raise RuntimeError(f"{op}: repeats must be a vector, got shape {repeats.shape}.")
    lengths = as_index(op, repeats)
    prims.check(lengths >= 0, message=f"{op}: repeats cannot be negative.")
    total = lengths.sum()
    if output_size is None:
        return _run_numbers(lengths, prims.item(total))  # type: ignore[arg-type]
    prims.check(total == output_size, message=f"{op}: repeats must sum to output_size.")
    return _run_numbers(lengths, output_size)


@ref(rounding=NEVER, method=True)
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each slice of `input` along `dim`, as many times in a row as `repeats` says.

    Without a `dim`, the input is flattened first. `repeats` is one count for all slices, or an
    int64 or int32 vector with a count for each, and no count is negative. The size of the result
    along `dim` is the sum of the counts. `output_size` must be that sum, and lets a trace know the
    shape without reading the data.

    Given only a vector of counts, it repeats their positions: `i` occurs `input[i]` times.

    >>> repeat_interleave(tensor([7, 8, 9]), tensor([2, 0, 1]))
    tensor([7, 7, 9])
    >>> repeat_interleave(tensor([2, 0, 1]))
    tensor([0, 0, 2])
    """
    op = "repeat_interleave"
    if repeats is None:
        return cast(_repeated_positions(input, output_size), input.dtype)
    input, dim = (flat(input), 0) if dim is None else (input, existing_dim(op, input, dim))
    size = input.shape[dim]
    if is_tensor(repeats):
        lengths = stretched(op, repeats, (size,))
        return index_select(input, dim, _repeated_positions(lengths, output_size))
    (count,) = sizes(op, repeats)
    if not expect(count >= 0) or not (output_size is None or expect(output_size == size * count)):
        raise RuntimeError(f"{op}: repeats={count} is negative, or does not give output_size.")
    shape = (*input.shape[: dim + 1], count, *input.shape[dim + 1 :])
    copies = prims.broadcast_in_dim(input, shape, [d for d in range(len(shape)) if d != dim + 1])
    return reshaped(prims.clone(copies), replaced(input.shape, dim, size * count))


def _area_below(row: int, col: int, offset: int) -> int:
    """How many elements of a matrix have `column - row <= offset`."""

    def triangle(side: int) -> int:
        length: int = sym_max(side, 0)
        return length * (length + 1) // 2

    side = row + offset
    return triangle(side) - triangle(offset) - triangle(side - col) + triangle(offset - col)


def _triangle_indices(
    op: str, row: int, col: int, offset: int, dtype: DType | None, lower: bool
) -> Tensor:
    (row, col), dtype = new_shape(op, (row, col)), or_default(dtype, int64)
    require_dtype(op, dtype, REAL - BOOL, "a result")
    # The upper triangle is what the lower one of the diagonal before it leaves.
    offset = sizes(op, offset)[0] - (not lower)
    edges = (arange(row) + (offset + 1)).clamp(0, col)
    below = _area_below(row, col, offset)
    lengths, total = (edges, below) if lower else (col - edges, row * col - below)
    rows = _run_numbers(lengths, total)
    # An element's column is its distance back from the end of its row's run.
    shifts = (edges if lower else col) - lengths.cumsum(0)
    columns = arange(total) + index_select(shifts, 0, rows)
    return cast(stack([rows, columns]), dtype)


@ref(factory=True, notes=_TRIANGLE)
def tril_indices(row: int, col: int, offset: int = 0, *, dtype: DType | None = None) -> Tensor:
    """The coordinates in a `(row, col)` matrix of the elements `(i, j)` with `j - i <= offset`.

    >>> tril_indices(2, 3)
    tensor([[0, 1, 1],
            [0, 0, 1]])
    """
    return _triangle_indices("tril_indices", row, col, offset, dtype, lower=True)


@ref(factory=True, notes=_TRIANGLE)
def triu_indices(row: int, col: int, offset: int = 0, *, dtype: DType | None = None) -> Tensor:
    """The coordinates in a `(row, col)` matrix of the elements `(i, j)` with `j - i >= offset`.

    >>> triu_indices(2, 3, 1)
    tensor([[0, 0, 1],
            [1, 2, 2]])
    """
    return _triangle_indices("triu_indices", row, col, offset, dtype, lower=False)
