"""Dropping elements, or whole channels, at random."""

from refs.core import FLOATING, Result, Shape, Tensor, cast, ref, require_dtype, widened
from refs.sampling import draws

__all__ = [
    "alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout",
]  # fmt: skip

#: The limit of selu at minus infinity.
_SATURATION = -1.7580993408473766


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


@ref(result=Result.VIEW, random=True)
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, each element times 0 with probability `p`, and else divided by `1 - p`."""
    return _drop("dropout", input, p, training, None)


@ref(result=Result.VIEW, random=True)
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of an input of shape (N, C, L) or (C, L)."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d: expected shape (N, C, L) or (C, L), got {input.shape}.")
    return _drop("dropout1d", input, p, training, input.ndim - 1)


@ref(result=Result.VIEW, random=True)
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of an input of shape (N, C, H, W)."""
    return _drop("dropout2d", input, p, training, 2)


@ref(result=Result.VIEW, random=True)
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of an input of shape (N, C, D, H, W) or (C, D, H, W)."""
    return _drop("dropout3d", input, p, training, 2 if input.ndim == 5 else 1)


@ref(result=Result.VIEW, random=True)
def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Dropout to the lower limit of selu, scaled and shifted to keep mean 0 and variance 1."""
    return _drop("alpha_dropout", input, p, training, None, alpha=True)


@ref(result=Result.VIEW, random=True)
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels of an input of shape (N, C, ...)."""
    return _drop("feature_alpha_dropout", input, p, training, 2, alpha=True)
