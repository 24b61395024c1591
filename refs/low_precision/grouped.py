"""The grouped matrix product, which runs all the experts of a mixture at once.

The groups' sizes are data, so the rows are laid into tiles of one size, each within one group. Then
no shape depends on data, and the work is at most about twice what the groups need.
"""

from typing import NamedTuple

from prims.dtypes import FLOATING, float64, int32, int64
from prims.symbolic import expect
from refs.core import (
    DType,
    Tensor,
    cast,
    ref,
    refuse_if,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.creation import arange
from refs.elementwise import where
from refs.shapes import cat

__all__ = ["_grouped_mm"]


class _Tiling(NamedTuple):
    """Where rows go, so that each group starts a new tile."""

    #: The rows of a tile.
    height: int
    #: The group of each tile.
    groups: Tensor
    #: The place of each row among the rows of all tiles, and whether it is in a group.
    places: Tensor
    is_grouped: Tensor

    def tiles(self, rows: Tensor) -> Tensor:
        """`rows` as (tiles, height, columns), with zeros between the groups."""
        count, columns = self.groups.shape[0], rows.shape[1]
        spaced = rows.new_zeros(count * self.height, columns)
        spaced = spaced.index_copy(0, self.places, where(self.is_grouped, rows, 0))
        return spaced.view(count, self.height, columns)

    def rows(self, tiles: Tensor) -> Tensor:
        """The inverse of `tiles`."""
        return where(self.is_grouped, tiles.flatten(0, 1).index_select(0, self.places), 0)


def _part_of(positions: Tensor, starts: Tensor) -> Tensor:
    """For each position, the last of the `starts`, which rise from 0, that is not past it."""
    return (positions[:, None] >= starts).sum(1) - 1


def _tiling(offs: Tensor, length: int) -> _Tiling:
    """That of `length` rows. Those past the last offset are laid out as one more group."""
    count = offs.shape[0]
    starts = cat([offs.new_zeros(1, dtype=int64), cast(offs, int64).clamp(max=length)])
    refuse_if(starts.diff() < 0, "_grouped_mm: offs must not be negative or decrease.")
    height = length // count + 1
    tile_counts = (starts.diff() + (height - 1)).div(height, rounding_mode="trunc")
    first_tiles = cat([starts[:1], tile_counts.cumsum(0)])
    # The rows fill fewer than `count` tiles, and each of the `count + 1` groups may begin one more.
    groups = _part_of(arange(2 * count), first_tiles).clamp(max=count - 1)
    rows = arange(length)
    group = _part_of(rows, starts)
    places = first_tiles[group] * height + rows - starts[group]
    return _Tiling(height, groups, places, (group < count)[:, None])


def _by_rows(rows: Tensor, matrices: Tensor, offs: Tensor) -> Tensor:
    tiling = _tiling(offs, rows.shape[0])
    return tiling.rows(tiling.tiles(rows) @ matrices.index_select(0, tiling.groups))


def _by_terms(a: Tensor, b: Tensor, offs: Tensor) -> Tensor:
    tiling = _tiling(offs, b.shape[0])
    partial = tiling.tiles(widened(a).T).mT @ tiling.tiles(widened(b))
    totals = partial.new_zeros(offs.shape[0], *partial.shape[1:])
    return cast(totals.index_add(0, tiling.groups, partial), a.dtype)


def _require_groups(a: Tensor, b: Tensor, offs: Tensor | None) -> None:
    if not {a.ndim, b.ndim} <= {2, 3} or not expect(a.shape[-1] == b.shape[-2]):
        raise RuntimeError(
            f"_grouped_mm: shapes {a.shape} and {b.shape} are not ([g,] m, k) and ([g,] k, n)."
        )
    if (offs is None) != (a.ndim == b.ndim == 3):
        raise RuntimeError("_grouped_mm: pass offs if, and only if, an operand is 2-d.")
    if offs is not None and (offs.ndim != 1 or offs.dtype != int32):
        raise RuntimeError(f"_grouped_mm: offs must be 1-d int32, got {offs.dtype} {offs.shape}.")
    counts = [x.shape[0] for x in (a, b, offs) if x is not None and x.ndim != 2]
    if not expect(counts[0] == counts[-1]) or not expect(counts[0] > 0):
        raise RuntimeError(f"_grouped_mm: expected one number of groups, above 0; got {counts}.")


@ref()
def _grouped_mm(
    input: Tensor,
    mat2: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: DType | None = None,
) -> Tensor:
    """One matrix product for each of g groups. Group `i` is the slice `s = offs[i - 1]:offs[i]`.

    The int32 `offs` rise, and the first group starts at 0. The operands' ranks say what is cut:

    - (m, k) and (g, k, n) give (m, n), with `out[s] = input[s] @ mat2[i]`.
    - (g, m, k) and (k, n) give (m, n), with `out[:, s] = input[i] @ mat2[:, s]`.
    - (m, k) and (k, n) give (g, m, n), with `out[i] = input[:, s] @ mat2[s]`.
    - (g, m, k) and (g, k, n) take no `offs`, and give `bmm(input, mat2)`.

    What lies past the last offset is not read. Its results are 0, where PyTorch leaves them
    unwritten. As in PyTorch, `bias` must be None, and `out_dtype` None or the operands' dtype.

    >>> experts = stack([full((4, 4), 2.0), full((4, 4), 5.0)])
    >>> _grouped_mm(ones(3, 4), experts, tensor([1, 3], dtype=int32))
    tensor([[ 8.,  8.,  8.,  8.],
            [20., 20., 20., 20.],
            [20., 20., 20., 20.]])
    """
    require_dtype("_grouped_mm", input.dtype, FLOATING - {float64})
    require_same_dtype("_grouped_mm", input, mat2)
    _require_groups(input, mat2, offs)
    if bias is not None or (out_dtype is not None and out_dtype != input.dtype):
        raise RuntimeError("_grouped_mm: it adds no bias and converts nothing. Do that afterwards.")
    if offs is None:
        return input @ mat2
    if mat2.ndim == 3:
        return _by_rows(input, mat2, offs)
    return _by_rows(mat2.T, input.mT, offs).T if input.ndim == 3 else _by_terms(input, mat2, offs)
