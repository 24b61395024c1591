"""Copies in which the elements have moved: reversed, rotated, rolled or padded."""

from collections.abc import Sequence

import prims
from prims.symbolic import definitely, expect, sym_max
from prims.values import cast_number_checked
from refs.core import NEVER, Dims, Number, Result, Tensor, canonical_dims, ref, sizes, variadic
from refs.core.orders import in_order, keeping_channels_last
from refs.shapes.permuting import transpose
from refs.shapes.queries import order_like
from refs.shapes.reshaping import flatten
from refs.shapes.slicing import existing_dim, narrow

__all__ = ["constant_pad_nd", "flip", "fliplr", "flipud", "roll", "rot90"]


@ref(result=Result.STRIDED, rounding=NEVER, method=variadic)
def flip(input: Tensor, dims: Sequence[int]) -> Tensor:
    """A copy in which position `i` along each of `dims`, of size `n`, has moved to `n - 1 - i`.

    No dim may be named twice. The copy keeps the order in memory of `input`.

    >>> flip(tensor([[1, 2, 3], [4, 5, 6]]), (1,))
    tensor([[3, 2, 1],
            [6, 5, 4]])
    """
    found = canonical_dims("flip", dims, input.ndim)
    order = order_like("flip", input, None)
    places = [place for place, dim in enumerate(order) if dim in found]
    return in_order(order, lambda x: prims.flip(x, places) if x.ndim else prims.clone(x), input)


@ref(result=Result.STRIDED, rounding=NEVER, method=True)
def flipud(input: Tensor) -> Tensor:
    """A copy that is reversed along dim 0.

    >>> flipud(tensor([[1, 2], [3, 4]]))
    tensor([[3, 4],
            [1, 2]])
    """
    if not input.ndim:
        raise RuntimeError("flipud: expected at least 1 dim, got a 0-d tensor.")
    return flip(input, (0,))


@ref(result=Result.STRIDED, rounding=NEVER, method=True)
def fliplr(input: Tensor) -> Tensor:
    """A copy that is reversed along dim 1. The input must have at least 2 dims.

    >>> fliplr(tensor([[1, 2], [3, 4]]))
    tensor([[2, 1],
            [4, 3]])
    """
    if input.ndim < 2:
        raise RuntimeError(f"fliplr: expected at least 2 dims, got shape {input.shape}.")
    return flip(input, (1,))


@ref(result=Result.STRIDED, rounding=NEVER, method=True)
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy after `k` quarter turns in the plane of two different `dims`.

    One turn is `flip(input, [dims[1]]).transpose(*dims)`, which turns a printed matrix
    counterclockwise. `k` is taken modulo 4, and if it is odd the two sizes are swapped.

    >>> rot90(tensor([[1, 2, 3], [4, 5, 6]]))
    tensor([[3, 6],
            [2, 5],
            [1, 4]])
    """
    if len(dims) != 2 or input.ndim < 2:
        raise RuntimeError(f"rot90: expected two dims of the shape {input.shape}, got {dims}.")
    a, b = canonical_dims("rot90", dims, input.ndim)
    if not k % 4:
        return prims.clone(input)
    flipped = flip(input, [(b,), (a, b), (a,)][k % 4 - 1])
    return transpose(flipped, a, b) if k % 2 else flipped


@ref(
    rounding=NEVER,
    method=True,
    order=lambda input, dims: None if dims is None else keeping_channels_last(4, 5)(input),
)
def roll(input: Tensor, shifts: Dims, dims: Dims | None = None) -> Tensor:
    """A copy in which position `i` along a dim of size `n` has moved to `(i + shift) % n`.

    `shifts` and `dims` are one int each, or lists of one length, in which a dim may repeat. Without
    `dims`, one shift rolls the flattened elements, and the result keeps the shape of `input`.

    >>> roll(arange(4), 1)
    tensor([3, 0, 1, 2])
    >>> roll(tensor([[1, 2, 3], [4, 5, 6]]), -1, 1)
    tensor([[2, 3, 1],
            [5, 6, 4]])
    """
    amounts, along = sizes("roll", shifts), sizes("roll", () if dims is None else dims)
    if len(amounts) != max(len(along), 1):
        raise RuntimeError(f"roll: shifts {amounts} and dims {along} must pair up.")
    if not along:
        return prims.reshape(roll(flatten(input), amounts, 0), input.shape)
    if definitely(input.numel() == 0):
        return input
    for amount, dim in zip(amounts, along, strict=True):
        dim = existing_dim("roll", input, dim)
        size = input.shape[dim]
        cut = -amount % sym_max(size, 1)
        input = prims.cat(narrow(input, dim, cut, size - cut), narrow(input, dim, 0, cut), dim=dim)
    return input


@ref(rounding=NEVER, order=keeping_channels_last(4, 5))
def constant_pad_nd(input: Tensor, pad: Sequence[int], value: Number = 0) -> Tensor:
    """A copy of `input` with `value` added before and after its elements along its last dims.

    `pad` is `(before, after)` for the last dim, then for the one before it, and so on. A dim of
    size `n` gets the size `before + n + after`. A negative amount removes elements, but no more
    than `n` in all. The dtype of `input` must be able to hold `value`.

    >>> constant_pad_nd(tensor([[1, 2, 3]]), (1, -1, 0, 1), 9)
    tensor([[9, 1, 2],
            [9, 9, 9]])
    """
    amounts = sizes("constant_pad_nd", pad)
    if len(amounts) % 2 or len(amounts) > 2 * input.ndim:
        raise RuntimeError(
            f"constant_pad_nd: expected two amounts for each of at most {input.ndim} dims: {pad}."
        )
    amounts += (0,) * (2 * input.ndim - len(amounts))
    low, high = amounts[::2][::-1], amounts[1::2][::-1]
    starts = [sym_max(-n, 0) for n in low]
    stops = [size - sym_max(-n, 0) for size, n in zip(input.shape, high, strict=True)]
    if not all(expect(start <= stop) for start, stop in zip(starts, stops, strict=True)):
        raise RuntimeError(f"constant_pad_nd: {pad} removes more than shape {input.shape} has.")
    if not all(definitely(n >= 0) for n in amounts):
        input = prims.slice(input, starts, stops, (1,) * input.ndim)
    before, after = ([sym_max(n, 0) for n in side] for side in (low, high))
    fill = cast_number_checked(value, input.dtype).item()
    return prims.pad(input, before, after, (0,) * input.ndim, fill)
