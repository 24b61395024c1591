"""Dropping elements, or whole channels, at random."""

from refs.core import FLOATING, Result, Shape, Tensor, cast, ref, require_dtype, widened
from refs.sampling import draws

__all__ = [
    "alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout",
]  # fmt: skip

#: The limit of selu at minus infinity.
_SATURATION = -1.7580993408473766

_DROPOUT = """
`p` is from 0 to 1. Outside `training`, or with a `p` of 0, the result is `input` itself. With a `p`
of 1 it is `input * 0`, and with any other the input must be floating. An element is dropped by
multiplying it by 0, so an infinity or a NaN gives NaN.
"""


def _drop(
    op: str, input: Tensor, p: float, training: bool, leading: int | None, alpha: bool = False
) -> Tensor:
    """Dropout with one draw for each index of the `leading` dims; None stands for all."""
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: the probability p must be between 0 and 1, got {p}.")
    if not training or p == 0:
        return input
    if p == 1:
        return input * False
    require_dtype(op, input.dtype, FLOATING)
    x, shape = widened(input), _mask_shape(op, input.shape, leading)
    kept = cast(draws.unit(shape, x.dtype, None) >= p, x.dtype)
    if not alpha:
        return cast(x * (kept / (1 - p)), input.dtype)
    scale = ((1 + p * _SATURATION**2) * (1 - p)) ** -0.5
    return cast(x * (kept * scale) + (1 - p - kept) * (_SATURATION * scale), input.dtype)


def _mask_shape(op: str, shape: Shape, leading: int | None) -> Shape:
    if leading is None:
        return shape
    if len(shape) < leading:
        raise RuntimeError(f"{op}: the input needs batch and channel dims, got shape {shape}.")
    return (*shape[:leading], *[1] * (len(shape) - leading))


@ref(result=Result.VIEW, random=True, notes=_DROPOUT)
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, each element is dropped with probability `p`, and else divided by `1 - p`.

    The draws are independent, and the gradient goes through the same mask and factor.

    >>> dropout(ones(1000), 0.75).unique()
    tensor([0., 4.])
    """
    return _drop("dropout", input, p, training, None)


@ref(result=Result.VIEW, random=True, notes=_DROPOUT)
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` with one draw for each channel of each example of `([N,] C, L)`.

    >>> dropout1d(ones(1000, 3), 0.5).sum(1).unique()
    tensor([0., 6.])
    """
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: expected shape (N, C, L) or (C, L), got {input.shape}.")
    return _drop("dropout1d", input, p, training, input.ndim - 1)


@ref(result=Result.VIEW, random=True, notes=_DROPOUT)
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` with one draw for each channel of each example of `(N, C, H, W)`.

    The first two dims are `N` and `C` whatever the rank, so a 3-d input is not one image.

    >>> dropout2d(ones(1, 1000, 2, 2), 0.5).sum((2, 3)).unique()
    tensor([0., 8.])
    """
    return _drop("dropout2d", input, p, training, 2)


@ref(result=Result.VIEW, random=True, notes=_DROPOUT)
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` with one draw for each channel of each example of `([N,] C, D, H, W)`.

    Unless the input is 5-d, its first dim holds the channels.

    >>> dropout3d(ones(1000, 2, 2, 2), 0.5).sum((1, 2, 3)).unique()
    tensor([ 0., 16.])
    """
    return _drop("dropout3d", input, p, training, 2 if input.ndim == 5 else 1)


@ref(result=Result.VIEW, random=True, notes=_DROPOUT)
def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Dropout to the lower limit of `selu`, scaled and shifted to keep mean 0 and variance 1.

    In training, each element is replaced by `s = -1.7580993408473766` with probability `p`. Then
    every element `x` becomes `(x - p * s) / sqrt((1 - p) * (1 + p * s^2))`.

    >>> alpha_dropout(zeros(1000), 0.5, training=True).unique()
    tensor([-0.7792,  0.7792])
    """
    return _drop("alpha_dropout", input, p, training, None, alpha=True)


@ref(result=Result.VIEW, random=True, notes=_DROPOUT)
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` with one draw for each channel of each example of `(N, C, ...)`.

    >>> feature_alpha_dropout(zeros(1, 1000, 2), 0.5, training=True).sum(2).unique()
    tensor([-1.5584,  1.5584])
    """
    return _drop("feature_alpha_dropout", input, p, training, 2, alpha=True)
