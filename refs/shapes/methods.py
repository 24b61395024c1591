"""The methods of Tensor from this family."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from refs.core import Shape, inplace
from refs.core.handle import TensorCore
from refs.shapes import (
    broadcasting,
    diagonals,
    functional,
    moving,
    permuting,
    queries,
    reshaping,
    slicing,
    storage,
)
from refs.shapes.forms import becoming, variadic
from refs.shapes.queries import Size
from refs.shapes.slicing import existing_dim

if TYPE_CHECKING:
    from refs import Tensor

_view = variadic(reshaping.view)


class ShapeMethods(TensorCore):
    """Views, and operators that rearrange or join tensors."""

    @overload
    def size(self) -> Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self: Any, dim: int | None = None) -> Any:
        """The shape, or the size of `dim`."""
        return Size(self.shape) if dim is None else self.shape[existing_dim("size", self, dim)]

    @overload
    def stride(self) -> Shape: ...
    @overload
    def stride(self, dim: int) -> int: ...
    def stride(self: Any, dim: int | None = None) -> Any:
        """The distance in elements between neighbours along each dim, or along `dim`."""
        strides = self._layout().strides
        return strides if dim is None else strides[existing_dim("stride", self, dim)]

    def storage_offset(self) -> int:
        """The distance in elements from the start of the memory to the first element."""
        return storage.storage_offset_of(self)

    def dim(self) -> int:
        """The number of dimensions."""
        return self.ndim

    def element_size(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all elements."""
        return math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of a 0-d tensor")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d tensor")
        return iter(slicing.unbind(self))

    def __reversed__(self: Any) -> Tensor:
        return moving.flip(self, (0,))

    def view(self, *size: Any, **named: Any) -> Tensor:
        """A view in another shape, in which one size may be -1, or of the same bits in a dtype."""
        if "dtype" in named or (len(size) == 1 and isinstance(size[0], np.dtype | type)):
            return storage.view_dtype(self, *size, **named)
        return _view(self, *size, **named)

    def split(self, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        """Consecutive views along `dim`: of the lengths given, or of one and then the rest."""
        return slicing.split(self, split_size, dim)

    ndimension = dim
    itemsize = property(element_size)
    numel = nelement = queries.numel
    is_complex = queries.is_complex
    is_contiguous = queries.is_contiguous
    is_floating_point = queries.is_floating_point
    is_same_size = queries.is_same_size
    is_signed = queries.is_signed

    flatten = reshaping.flatten
    ravel = reshaping.ravel
    reshape = variadic(reshaping.reshape)
    reshape_as = reshaping.reshape_as
    resize_ = storage.resize_
    squeeze = variadic(reshaping.squeeze)
    squeeze_ = becoming(squeeze)
    unflatten = reshaping.unflatten
    unsqueeze = reshaping.unsqueeze
    unsqueeze_ = becoming(reshaping.unsqueeze)
    view_as = reshaping.view_as

    H = property(permuting.H)
    T = property(permuting.T)
    mH = property(permuting.mH)
    mT = property(permuting.mT)
    adjoint = permuting.adjoint
    movedim = moveaxis = permuting.movedim
    permute = variadic(permuting.permute)
    swapaxes = permuting.swapaxes
    swapaxes_ = becoming(permuting.swapaxes)
    t = permuting.t
    t_ = becoming(permuting.t)
    transpose = swapdims = permuting.transpose
    transpose_ = swapdims_ = becoming(permuting.transpose)

    broadcast_to = variadic(broadcasting.broadcast_to)
    expand = variadic(broadcasting.expand)
    expand_as = broadcasting.expand_as
    repeat = variadic(broadcasting.repeat)
    tile = variadic(broadcasting.tile)

    chunk = slicing.chunk
    dsplit = slicing.dsplit
    hsplit = slicing.hsplit
    narrow = slicing.narrow
    select = slicing.select
    split_with_sizes = slicing.split_with_sizes
    tensor_split = slicing.tensor_split
    unbind = slicing.unbind
    unfold = slicing.unfold
    vsplit = slicing.vsplit

    as_strided = storage.as_strided
    as_strided_ = storage.as_strided_

    diag = diagonals.diag
    diag_embed = diagonals.diag_embed
    diagflat = diagonals.diagflat
    diagonal = diagonals.diagonal
    tril = diagonals.tril
    tril_ = inplace(diagonals.tril)
    triu = diagonals.triu
    triu_ = inplace(diagonals.triu)

    flip = variadic(moving.flip)
    fliplr = moving.fliplr
    flipud = moving.flipud
    roll = moving.roll
    rot90 = moving.rot90

    as_strided_scatter = functional.as_strided_scatter
    diagonal_scatter = functional.diagonal_scatter
    narrow_copy = functional.narrow_copy
    select_scatter = functional.select_scatter
    slice_scatter = functional.slice_scatter
