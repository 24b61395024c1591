"""The methods of Tensor that tell or change its shape, and are more than a ref."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from refs.core import Tensor, method, standing_for, variadic
from refs.core.access import observed_offset, observed_strides
from refs.shapes import reshaping, slicing, storage
from refs.shapes.queries import Size
from refs.shapes.slicing import existing_dim

_view = variadic(reshaping.view)


@method
def size(self: Tensor, dim: int | None = None) -> Any:
    """The shape, or the size of `dim`."""
    return Size(self.shape) if dim is None else self.shape[existing_dim("size", self, dim)]


@method
def stride(self: Tensor, dim: int | None = None) -> Any:
    """The distance in elements between neighbours along each dim, or along `dim`."""
    strides = observed_strides(self)
    return strides if dim is None else strides[existing_dim("stride", self, dim)]


@method
def storage_offset(self: Tensor) -> int:
    """The distance in elements from the start of the memory to the first element."""
    return observed_offset(self)


@method
def dim(self: Tensor) -> int:
    """The number of dimensions."""
    return self.ndim


@method
def element_size(self: Tensor) -> int:
    """The bytes in one element."""
    return self.dtype.itemsize


def nbytes(self: Tensor) -> int:
    """The bytes in all elements."""
    return math.prod(self.shape) * self.dtype.itemsize


ndimension = dim
method(property(element_size), "itemsize")
method(property(nbytes))


@method
def __reversed__(self: Tensor) -> Tensor:
    return self.flip((0,))


@method
@standing_for(reshaping.view)
def view(self: Tensor, *size: object, **named: object) -> Tensor:
    """A view in another shape, in which one size may be -1, or of the same bits in a dtype."""
    if "dtype" in named or (len(size) == 1 and isinstance(size[0], np.dtype | type)):
        return storage.view_dtype(self, *size, **named)
    return _view(self, *size, **named)


@method
@standing_for(slicing.split)
def split(self: Tensor, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    return slicing.split(self, split_size, dim)
