"""Pickling and deep-copying a Tensor. Both give a leaf, with its `grad` and its attributes."""

import copy
from typing import Any

import numpy as np

from prims.core import Array
from prims.memory import owner_of
from refs.core import Tensor, layout_of, method
from refs.core.access import array_of, set_layout
from refs.core.tensor import wrap_new


def _attributes(x: Tensor) -> dict[str, object]:
    """What is to be set on a copy of `x`, once it has its data."""
    own = {name: value for name, value in vars(x).items() if not name.startswith("_")}
    return own | {"requires_grad": x.requires_grad, "grad": x.grad if x.is_leaf else None}


def rebuild(array: Array) -> Tensor:
    """The Tensor for an unpickled array. Pickles refer to this function by its name."""
    return wrap_new(np.require(array, requirements="W"))


@method
def __reduce__(self: Tensor) -> tuple[object, ...]:
    # The second half of the state is restored with setattr, and so through the properties.
    return rebuild, (array_of(self, "pickle"),), (None, _attributes(self))


@method
def __deepcopy__(x: Tensor, memo: dict[int, Any]) -> Tensor:
    """A copy of the leaf `x`. Tensors that share memory and are copied together still share it."""
    if not x.is_leaf:
        raise RuntimeError("deepcopy: the tensor is no leaf, and has a history. Detach it first.")
    array = array_of(x, "deepcopy")
    owner = owner_of(array)
    if array.size and owner.flags.forc:
        memory = copy.deepcopy(owner, memo).ravel("K").view(np.uint8)
        start = array.ctypes.data - owner.ctypes.data
        result = wrap_new(np.ndarray(array.shape, array.dtype, memory, start, array.strides))
        set_layout(result, layout_of(x))
    else:
        result = wrap_new(np.array(array))
    memo[id(x)] = result
    for name, value in _attributes(x).items():
        setattr(result, name, copy.deepcopy(value, memo))
    return result
