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
    """A copy, reversed along `dims`."""
    found = canonical_dims("flip", dims, input.ndim)
    order = order_like("flip", input, None)
    places = [place for place, dim in enumerate(order) if dim in found]
    return in_order(order, lambda x: prims.flip(x, places) if x.ndim else prims.clone(x), input)


@ref(result=Result.STRIDED, rounding=NEVER, method=True)
def flipud(input: Tensor) -> Tensor:
    """`flip` along dim 0."""
    if not input.ndim:
        raise RuntimeError("flipud: expected at least 1 dim, got a 0-d tensor.")
    return flip(input, (0,))


@ref(result=Result.STRIDED, rounding=NEVER, method=True)
def fliplr(input: Tensor) -> Tensor:
    """`flip` along dim 1."""
    if input.ndim < 2:
        raise RuntimeError(f"fliplr: expected at least 2 dims, got shape {input.shape}.")
    return flip(input, (1,))


@ref(result=Result.STRIDED, rounding=NEVER, method=True)
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy after `k` quarter turns, each of which takes `dims[0]` towards `dims[1]`."""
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
    """Each element moved on by `shifts` along `dims`, in a ring. Without dims, as if flattened."""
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
    """`input` with `value` around it. `pad` is (before, after) for the last dim, then the next.

    A negative amount removes elements.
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
