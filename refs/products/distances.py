"""The distances between each two of two sets of points."""

import math

from prims.dtypes import finfo
from prims.layout import broadcast_shapes
from prims.symbolic import definitely, expect
from refs.core import (
    FLOATING,
    Tensor,
    cast,
    is_tensor,
    ref,
    require_dtype,
    require_same_dtype,
    standing_for,
    widened,
)
from refs.creation import ones_like
from refs.indexing.advanced import is_large_and_plain
from refs.reductions.norms import vector_norm
from refs.shapes.joining import cat

__all__ = ["cdist"]

_IF_NECESSARY, _NEVER = "use_mm_for_euclid_dist_if_necessary", "donot_use_mm_for_euclid_dist"
_MODES = _IF_NECESSARY, "use_mm_for_euclid_dist", _NEVER
_MOST_DIFFERENCES = 2**22


def _operands(x1: Tensor, x2: Tensor, p: float) -> tuple[Tensor, Tensor]:
    """Both sets, widened and with the same batch."""
    if min(x1.ndim, x2.ndim) < 2 or not expect(x1.shape[-1] == x2.shape[-1]) or p < 0:
        raise RuntimeError(
            f"cdist: expected shapes (..., m, k) and (..., n, k) and p >= 0, got {x1.shape}, "
            f"{x2.shape} and p={p}."
        )
    require_same_dtype("cdist", x1, x2)
    require_dtype("cdist", x1.dtype, FLOATING)
    batch = broadcast_shapes("cdist", [x1.shape[:-2], x2.shape[:-2]])
    return widened(x1).expand(*batch, -1, -1), widened(x2).expand(*batch, -1, -1)


def _norms(rows: Tensor, others: Tensor, p: float, dim: int) -> Tensor:
    """The norms of `rows - others` along `dim`, for only so many rows at a time."""
    count = rows.shape[-3]
    if definitely(count > 1) and definitely(count * others.numel() > _MOST_DIFFERENCES):
        return cat([_norms(half, others, p, dim) for half in rows.tensor_split(2, -3)], -2)
    return vector_norm(rows - others, p, dim)


@ref(name="cdist", modes={"compute_mode": _MODES})
def _cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = _IF_NECESSARY) -> Tensor:
    """The distance `y[..., i, j] = vector_norm(x1[..., i, :] - x2[..., j, :], p)` of each two rows.

    Shapes `(..., m, k)` and `(..., n, k)` give `(..., m, n)`, and the leading dims broadcast. Both
    operands have the same floating dtype. `p` is from 0, which counts the coordinates that differ,
    to `inf`, which gives the greatest difference. With `k = 0` every distance is 0.

    Near points keep their distance in every `compute_mode`. A large direct call with `p = 2` starts
    from a matrix product unless the mode forbids it, but takes differences wherever that cancels.

    >>> cdist(tensor([[0.0, 0.0], [3.0, 0.0]]), tensor([[3.0, 4.0]]))
    tensor([[5.],
            [4.]])
    """
    a, b = _operands(x1, x2, p)
    # The longer of the two axes goes last, where a back end's vectors run along it.
    if definitely(b.shape[-1] > b.shape[-2]):
        a, b, dim = a.unsqueeze(-2), b.unsqueeze(-3), -1
    else:
        a, b, dim = a.unsqueeze(-1), b.mT.contiguous().unsqueeze(-3), -2
    return cast(_norms(a, b, p if x1.shape[-1] else 1, dim), x1.dtype)


def _squares(u: Tensor, v: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
    """`|u|^2 + |v|^2 - 2 u . v` for each two rows, and the indices at which that is unsound."""
    rows, columns = (u * u).sum(-1, True), (v * v).sum(-1, True)
    left, right = [u * -2, rows, ones_like(rows)], [v, ones_like(columns), columns]
    squares = cat(left, -1) @ cat(right, -1).mT
    # A square that is a quarter of its terms has lost two bits. Terms may also leave the range.
    least = float(finfo(u.dtype).tiny / finfo(u.dtype).eps)
    is_sound = (squares > rows / 2 + least) & (squares > columns.mT / 2) & (squares < math.inf)
    return squares, is_sound.logical_not_().nonzero(as_tuple=True)


def _by_product(a: Tensor, b: Tensor) -> Tensor | None:
    """Euclidean distances from a matrix product, or None if too many of them cancel."""
    centre = b.mean(-2, True)
    squares, pairs = _squares(a - centre, b - centre)
    *batch, i, j = pairs
    if len(i) * a.shape[-1] > squares.numel() + a.numel() + b.numel():
        return None
    return squares.sqrt_().index_put_(pairs, vector_norm(a[(*batch, i)] - b[(*batch, j)], 2, -1))


def _has_many_points(x: object) -> bool:
    """Preparing a product takes a dozen passes over the points, which a few would not repay."""
    return is_tensor(x) and x.ndim > 1 and x.shape[-2] >= 16 and x.numel() > 0


@standing_for(_cdist)
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = _IF_NECESSARY) -> Tensor:
    is_euclidean = type(p) in (int, float) and p == 2 and compute_mode in _MODES[:2]
    is_direct = is_euclidean and (is_large_and_plain(x1, x2) or is_large_and_plain(x2, x1))
    if is_direct and all(map(_has_many_points, (x1, x2))):
        distances = _by_product(*_operands(x1, x2, p))
        if distances is not None:
            return cast(distances, x1.dtype)
    return _cdist(x1, x2, p, compute_mode)
