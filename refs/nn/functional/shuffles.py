"""Moving elements among channels, and between channels and pixels."""

from prims.symbolic import expect
from refs.core import NEVER, Tensor, ref
from refs.core.orders import keeping_channels_last

__all__ = ["channel_shuffle", "pixel_shuffle", "pixel_unshuffle"]


def _quotient(op: str, input: Tensor, dim: int, factor: int, power: int = 1) -> int:
    """The size of `dim` over `factor ** power`, which must divide it."""
    if input.ndim < 3 or factor <= 0:
        raise RuntimeError(
            f"{op}: expected 3 or more dimensions and a positive factor, got shape {input.shape} "
            f"and {factor}."
        )
    divisor: int = factor**power
    if not expect(input.shape[dim] % divisor == 0):
        raise RuntimeError(f"{op}: dim {dim} of shape {input.shape} is no multiple of {divisor}.")
    return input.shape[dim] // divisor


@ref(rounding=NEVER, order=keeping_channels_last(4))
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """`(..., C * r * r, H, W)` as `(..., C, H * r, W * r)`, where `r` is `upscale_factor`.

    `out[..., c, h * r + i, w * r + j]` is `input[..., (c * r + i) * r + j, h, w]`.

    >>> pixel_shuffle(arange(8).view(4, 1, 2), 2)
    tensor([[[0, 2, 1, 3],
             [4, 6, 5, 7]]])
    """
    r = upscale_factor
    channels = _quotient("pixel_shuffle", input, -3, r, 2)
    *batch, _, height, width = input.shape
    blocks = input.unflatten(-3, (channels, r, r)).movedim((-4, -3), (-3, -1))
    return blocks.reshape(*batch, channels, height * r, width * r)


@ref(rounding=NEVER, order=keeping_channels_last(4))
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`: `(..., C, H * r, W * r)` as `(..., C * r * r, H, W)`.

    `out[..., (c * r + i) * r + j, h, w]` is `input[..., c, h * r + i, w * r + j]`, where `r` is
    `downscale_factor`.

    >>> pixel_unshuffle(arange(8).view(1, 2, 4), 2).squeeze(1)
    tensor([[0, 2],
            [1, 3],
            [4, 6],
            [5, 7]])
    """
    r = downscale_factor
    height, width = (_quotient("pixel_unshuffle", input, dim, r) for dim in (-2, -1))
    *batch, channels = input.shape[:-2]
    blocks = input.reshape(*batch, channels, height, r, width, r).movedim((-3, -1), (-4, -3))
    return blocks.reshape(*batch, channels * r * r, height, width)


@ref(rounding=NEVER, order=keeping_channels_last(4, 5))
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """The channels of `(N, C, ...)` split into `groups`, then taken one from each group in turn.

    Channel `i * groups + g` of the result is channel `g * C / groups + i` of the input, which has
    at least 3 dims. `groups` must divide `C`.

    >>> channel_shuffle(arange(6).view(1, 6, 1), 2).flatten()
    tensor([0, 3, 1, 4, 2, 5])
    """
    size = _quotient("channel_shuffle", input, 1, groups)
    return input.unflatten(1, (groups, size)).transpose(1, 2).reshape(input.shape)
