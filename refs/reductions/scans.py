"""Running sums, products and extrema, and the differences that undo a running sum."""

import math

import prims
from prims.dtypes import bool_
from prims.ops.indexing import positions
from prims.symbolic import Symbolic, sym_min
from refs.core import (
    FLOATING,
    INEXACT,
    NEVER,
    REAL,
    DType,
    Shape,
    Tensor,
    canonical_dim,
    cast,
    ref,
    require_dtype,
    widened,
    wrap,
)
from refs.core.orders import like_input
from refs.elementwise import where
from refs.reductions.axes import (
    ACCUMULATED,
    Selection,
    along,
    bit_length,
    neighbours,
    summand,
    unpadded,
)
from refs.shapes import cat, constant_pad_nd, stack
from refs.shapes.queries import is_channels_last

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "diff", "logcumsumexp"]

_RUNNING_EXTREMUM = """
Both results have the shape of the input, and the positions are int64. Of equal elements the latest
is picked. From the first NaN on, the value is NaN and the position is that of the latest NaN.
Complex input is refused.
"""


@ref(out="dtype", method=True, inplace=True, notes=ACCUMULATED)
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running sum `y[i] = x[0] + ... + x[i]` along `dim`, in the shape of the input.

    Each sum starts from 0, so a real result is never `-0.0`.

    >>> cumsum(tensor([[1, 2, 3], [4, 5, 6]]), 1)
    tensor([[ 1,  3,  6],
            [ 4,  9, 15]])
    """
    x, dim = along("cumsum", summand(input, dtype), dim)
    # A sum starts from 0, so none is -0.
    terms = widened(x) + 0 if x.dtype in FLOATING else x
    return unpadded(cast(prims.scan(terms, dim, "sum"), x.dtype), input)


@ref(out="dtype", method=True, inplace=True, notes=ACCUMULATED)
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running product `y[i] = x[0] * ... * x[i]` along `dim`, in the shape of the input.

    >>> cumprod(tensor([[1, 2, 3], [4, 0, 6]]), 1)
    tensor([[1, 2, 6],
            [4, 0, 0]])
    """
    x, dim = along("cumprod", summand(input, dtype), dim)
    # The prim would widen by itself, but the steps of its derivative would not.
    return unpadded(cast(prims.scan(widened(x), dim, "prod"), x.dtype), input)


def _running_extremum(op: str, input: Tensor, dim: int, combiner: str) -> Selection:
    require_dtype(op, input.dtype, REAL)
    x, dim = along(op, input, dim)
    leads = (x == prims.scan(prims.stop_gradient(x), dim, combiner)) | x.isnan()
    indices = prims.scan(where(leads, wrap(positions(x.shape, dim)), 0), dim, "max")
    return Selection(unpadded(prims.gather(x, indices, dim), input), unpadded(indices, input))


@ref(out="exact", rounding=NEVER, method=True, notes=_RUNNING_EXTREMUM)
def cummax(input: Tensor, dim: int) -> Selection:
    """The greatest of `x[0], ..., x[i]` for each `i` along `dim`, and its position.

    >>> cummax(tensor([1, 3, 2, 3]), 0)
    Selection(values=tensor([1, 3, 3, 3]), indices=tensor([0, 1, 1, 3]))
    """
    return _running_extremum("cummax", input, dim, "max")


@ref(out="exact", rounding=NEVER, method=True, notes=_RUNNING_EXTREMUM)
def cummin(input: Tensor, dim: int) -> Selection:
    """The least of `x[0], ..., x[i]` for each `i` along `dim`, and its position.

    >>> cummin(tensor([3, 1, 2, 1]), 0)
    Selection(values=tensor([3, 1, 1, 1]), indices=tensor([0, 1, 1, 3]))
    """
    return _running_extremum("cummin", input, dim, "min")


def _log_add(a: Tensor, b: Tensor) -> Tensor:
    """`logaddexp`, but with a gradient that is not NaN where both terms are -inf."""
    absent = a == -math.inf
    return where(absent, b, where(absent, 0, a).logaddexp(b))


def _delayed(x: Tensor, distance: int) -> Tensor:
    """`x` shifted right by `distance` along the last dim, and filled with -inf."""
    padded = constant_pad_nd(x, (sym_min(distance, x.shape[-1]), 0), -math.inf)
    return padded.narrow(-1, 0, x.shape[-1])


def _running_log_sum(x: Tensor) -> Tensor:
    """Along the last dim: scan the sums of neighbouring pairs, then fill in the places between."""
    *lead, length = x.shape
    if isinstance(length, Symbolic):
        # Sums over spans that double take more work, but no step depends on the length.
        for step in range(bit_length(length)):
            x = _log_add(_delayed(x, 2**step), x)
        return x
    if length < 2:
        return x
    half = (length + 1) // 2
    padded = constant_pad_nd(x, (0, length % 2), -math.inf)
    first, second = padded.reshape(*lead, half, 2).unbind(-1)
    odd = _running_log_sum(_log_add(first, second))
    even = _log_add(_delayed(odd, 1), first)
    return stack([even, odd], -1).flatten(-2).narrow(-1, 0, length)


@ref(out="exact", method=True)
def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """`y[i] = log(exp(x[0]) + ... + exp(x[i]))` along `dim`, in the shape of the input.

    No exponential overflows or underflows on the way, however far apart the elements are. An
    element of `-inf` adds nothing, and from a NaN on every result is NaN. The input is floating or
    complex.

    >>> logcumsumexp(tensor([-inf, 0.0, 0.0, 200.0]), 0)
    tensor([    -inf,   0.0000,   0.6931, 200.0000])
    """
    require_dtype("logcumsumexp", input.dtype, INEXACT)
    x, dim = along("logcumsumexp", widened(input), dim)
    # Under one shift for a whole row, the terms before a large one would underflow.
    result = _running_log_sum(x.transpose(dim, -1)).transpose(dim, -1)
    return unpadded(cast(result, input.dtype), input)


def _difference_order(
    input: Tensor, n: int, prepend: Tensor | None, append: Tensor | None
) -> Shape | None:
    """The order in memory of `diff`: that of the input, unless `cat` makes it row-major."""
    parts = [x for x in (prepend, input, append) if x is not None]
    is_kept = len(parts) == 1 or not n or all(map(is_channels_last, parts))
    return like_input(input) if is_kept else None


@ref(out=True, method=True, order=_difference_order)
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """The differences `x[i + 1] - x[i]` along `dim`, taken `n` times over.

    First `prepend` and `append` are joined on along `dim`, with the shapes and the promotion of
    `cat`. Each round then shortens that dim by 1, until it is empty. Bools give the exclusive or of
    neighbours. With `n=0` the result is a copy of the input, and nothing is joined on.

    >>> diff(tensor([1, 4, 9, 16]), prepend=tensor([0]))
    tensor([1, 3, 5, 7])
    >>> diff(tensor([1, 4, 9, 16]), n=2)
    tensor([2, 2])
    """
    if not input.ndim or n < 0:
        raise RuntimeError(
            f"diff: expected at least one dimension and n >= 0, got shape {input.shape} and n={n}."
        )
    dim = canonical_dim("diff", dim, input.ndim)
    parts = [part for part in (prepend, input, append) if part is not None]
    if any(part.ndim != input.ndim for part in parts):
        raise RuntimeError(f"diff: prepend and append must have {input.ndim} dims, as input has.")
    x = cat(parts, dim) if n and len(parts) > 1 else input
    for _ in range(n if n < 2 else min(n, x.shape[dim])):
        earlier, later = neighbours(x, dim)
        x = later ^ earlier if x.dtype == bool_ else later - earlier
    return x
