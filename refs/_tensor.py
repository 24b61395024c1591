"""The ways in which data enters a Tensor through its constructor, and leaves it for Python."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from prims.core import Array
from prims.dtypes import DType, get_default_dtype
from prims.errors import TracingError
from prims.symbolic import expect
from prims.transforms.batching import Batched
from prims.transforms.tape import recorded_layers
from prims.values import array_under, layers
from refs.core import Tensor, is_tensor, method, value_of
from refs.core.access import array_of, as_read
from refs.core.arguments import index_of
from refs.core.declaration import require_cpu
from refs.creation import as_tensor, empty
from refs.shapes import Size


@method
def _constructed(self: Tensor, *data: object, device: object) -> Tensor:
    """What `Tensor(*data)` is to hold."""
    require_cpu("Tensor", device)
    only = data[0] if len(data) == 1 else None
    if is_tensor(only):
        return only[...]
    if isinstance(only, Sequence | np.ndarray) and type(only) is not Size:
        return as_tensor(only, get_default_dtype())
    return empty(*data or [0])


@method
def data_ptr(self: Tensor) -> int:
    """The address of the first element."""
    return array_of(self, "data_ptr()").ctypes.data


@method
def numpy(self: Tensor, *, force: bool = False) -> Array:
    """The data as an array that shares its memory."""
    array = array_of(self, "numpy()")
    if not force and recorded_layers(value_of(self)):
        raise RuntimeError(
            "numpy(): the tensor requires grad, and NumPy would lose its gradient. "
            "Use tensor.detach().numpy()."
        )
    return array.view()


@method
def __array__(self: Tensor, dtype: DType | None = None, copy: bool | None = None) -> Array:
    return np.array(self.numpy(), dtype, copy=copy)


@method
def tolist(self: Tensor) -> Any:
    """The data as nested lists of Python numbers."""
    return array_of(self, "tolist()").tolist()


@method
def __bool__(self: Tensor) -> bool:
    if (count := math.prod(self.shape)) != 1:
        raise RuntimeError(
            f"the truth value of a tensor with {count} elements is ambiguous. Use any() or all()."
        )
    value = value_of(self)
    if any(type(layer) is Batched for layer in layers(value)):
        raise RuntimeError(
            "vmap: bool() or is_nonzero of a batched tensor is data-dependent control flow, "
            "which may differ between examples. Select with where()."
        )
    if (array := array_under(value)) is None:
        raise TracingError(
            "a traced function cannot base control flow on the data of a tensor, as bool() "
            "does. Select with where(), or move the branch out of the function."
        )
    return bool(as_read(array).item())


def _single(x: Tensor) -> Tensor:
    if not expect(math.prod(x.shape) == 1):
        raise ValueError(f"a tensor of shape {x.shape} cannot be converted to one number.")
    return x


@method
def __float__(self: Tensor) -> float:
    return float(_single(self).item())


@method
def __int__(self: Tensor) -> int:
    return int(_single(self).item())


@method
def __complex__(self: Tensor) -> complex:
    return complex(_single(self).item())


@method
def __index__(self: Tensor) -> int:
    return int(index_of(self))
