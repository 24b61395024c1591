"""Padding the last dimensions with a constant, or with the tensor's own elements."""

from collections.abc import Sequence

from prims.symbolic import definitely, expect, sym_max, sym_min
from refs.core import NEVER, Shape, Tensor, ref, sizes
from refs.core.orders import like_input
from refs.creation import arange
from refs.nn.functional.windows import require_channels
from refs.shapes import constant_pad_nd
from refs.shapes.queries import is_channels_last

__all__ = ["pad"]


def _sources(mode: str, length: int, low: int, high: int) -> Tensor:
    """The index in a dimension of `length` that each place of the padded dimension copies."""
    # In circular mode negative padding crops first, and what is left wraps around.
    start: int = sym_max(-low, 0)
    stop: int = length + sym_min(high, 0)
    most = {"reflect": length - 1, "circular": stop - start}.get(mode)
    if most is not None and not (expect(low <= most) and expect(high <= most)):
        raise RuntimeError(
            f"pad: mode {mode!r} pads a size of {length} by at most {most}, got {low} and {high}."
        )
    if not expect(low + length + high >= 0):
        raise RuntimeError(f"pad: {low} and {high} crop more than the size of {length}.")
    places = arange(low + length + high) - low
    if mode == "replicate":
        return places.clamp(0, length - 1)
    if mode == "reflect":
        return length - 1 - (length - 1 - places.abs()).abs()
    return start + (places - start) % (stop - start)


def _order(input: Tensor, mode: str) -> Shape | None:
    return like_input(input) if mode != "circular" and is_channels_last(input) else None


@ref(rounding=NEVER, order=_order)
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """`input` with `pad[0]` elements before its last dim and `pad[1]` after, and so on backward.

    A dim of `n` elements gets the size `before + n + after`, and a negative amount crops. The mode
    says what the new elements are:

    - 'constant' fills in `value`, or 0. It pads any dims, and only it takes a `value`.
    - 'replicate' repeats the element at the edge.
    - 'reflect' mirrors about the element at the edge, without repeating it, by less than `n`.
    - 'circular' crops first, and then wraps around what is left, at most once.

    The last three pad all the 1 to 3 spatial dims of `([N,] C, *spatial)`.

    >>> x = tensor([[1.0, 2.0, 3.0]])
    >>> pad(x, (2, -1), value=9.0)
    tensor([[9., 9., 1., 2.]])
    >>> pad(x, (2, 1), "replicate")
    tensor([[1., 1., 1., 2., 3., 3.]])
    >>> pad(x, (2, 1), "reflect")
    tensor([[3., 2., 1., 2., 3., 2.]])
    >>> pad(x, (2, 1), "circular")
    tensor([[2., 3., 1., 2., 3., 1.]])
    """
    amounts = sizes("pad", pad)
    rank = len(amounts) // 2
    if len(amounts) % 2 or rank > input.ndim:
        raise RuntimeError(
            f"pad: expected two amounts for each of up to {input.ndim} dimensions, got {amounts}."
        )
    if mode == "constant":
        return constant_pad_nd(input, amounts, 0 if value is None else value)
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(
            f"pad: mode must be 'constant', 'reflect', 'replicate' or 'circular', got {mode!r}."
        )
    if value:
        raise RuntimeError(f"pad: mode {mode!r} takes no value, got {value}. Leave it out.")
    if not (1 <= rank <= 3 and input.ndim - rank in (1, 2)):
        raise NotImplementedError(
            f"pad: mode {mode!r} pads all of the 1 to 3 spatial dimensions of ([N,] C, *spatial), "
            f"got {amounts} for shape {input.shape}."
        )
    if mode != "circular":
        require_channels("pad", input, rank)
    for back, (low, high) in enumerate(zip(amounts[::2], amounts[1::2], strict=True), 1):
        if not (definitely(low == 0) and definitely(high == 0)):
            input = input.index_select(-back, _sources(mode, input.shape[-back], low, high))
    if mode != "circular" and all(definitely(n == 0) for n in input.shape[-rank:]):
        raise RuntimeError(f"pad: {amounts} crops everything, which mode {mode!r} does not allow.")
    return input
