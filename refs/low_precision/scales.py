"""The scales and zero points of affine quantisation, in shapes that broadcast with the data."""

from prims.errors import ArgumentError
from prims.symbolic import expect
from refs.core import DType, Number, Tensor, canonical_dim, cast, constant


class QuantizationError(ArgumentError, AssertionError):
    """An argument of a quantisation op is wrong. PyTorch raises each of these classes for that."""


def lone(op: str, parameter: Tensor | Number, dtype: DType) -> Tensor:
    """A number, or a tensor of one element, as a 0-d tensor of `dtype`."""
    if not isinstance(parameter, Tensor):
        return constant(parameter, dtype)
    if not expect(parameter.numel() == 1):
        raise QuantizationError(f"{op}: expected one number, got shape {parameter.shape}.")
    return cast(parameter, dtype).reshape(())


def by_channel(op: str, parameter: Tensor, input: Tensor, axis: int) -> Tensor:
    """A vector with an element for each index of `axis`, laid along that dim of `input`."""
    fits = parameter.ndim == 1 and -input.ndim <= axis < input.ndim
    if not fits or not expect(parameter.shape[0] == input.shape[axis]):
        raise QuantizationError(
            f"{op}: expected a scale and a zero point for each index of axis {axis} of shape "
            f"{input.shape}, got shape {parameter.shape}."
        )
    after = input.ndim - 1 - canonical_dim(op, axis, input.ndim)
    return parameter.reshape(parameter.shape[0], *[1] * after)
