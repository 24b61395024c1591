"""How a write passes through the running transforms, down to `Storage.write`."""

import math
from typing import Any

import numpy as np

from prims import dtypes
from prims.core import STATE, Array, Shape, Value, innermost
from prims.errors import type_name
from prims.layout import is_expanded
from prims.memory import Storage, storage_of
from prims.ops.conversions import convert_element_type
from prims.ops.shapes import reshape
from prims.promotion import is_weakly_lesser_type
from prims.values import Handle, as_value


def overwrite(old: Value, new: Value, name: str) -> Value:
    """What a tensor that held `old` holds once `new`, of the same shape and dtype, is written.

    Each transform updates its own part and passes the rest down. Where an array lies at the bottom,
    it is written in place, so that every alias of it sees the change.
    """
    if top := innermost((old, new)):
        return top.overwrite(old, new, name)
    assert isinstance(old, np.ndarray) and isinstance(new, np.ndarray)
    storage_of(old).write(old, new)
    return old


def copy_to(destination: Any, source: Any) -> Any:
    """Write `source` into the Tensor or array `destination`, and return `destination`.

    They must have the same number of elements, and the category of `source` may not be the higher.
    """
    if not isinstance(destination, Handle | np.ndarray):
        raise TypeError(f"copy_to: cannot write into a {type_name(destination)}.")
    target, value = as_value(destination), as_value(source)
    if not is_weakly_lesser_type(
        dtypes.INFO[value.dtype].category, dtypes.INFO[target.dtype].category
    ):
        raise RuntimeError(f"copy_to: {value.dtype} cannot be safely cast to {target.dtype}.")
    if math.prod(value.shape) != math.prod(target.shape):
        raise RuntimeError(
            f"copy_to: shapes {target.shape} and {value.shape} differ in their number of elements."
        )
    value = reshape(convert_element_type(value, target.dtype), target.shape)
    if isinstance(destination, Handle):
        destination._write(value, "copy_to")  # noqa: SLF001 (Handle's protocol)
    else:
        require_writable(destination, "copy_to")
        overwrite(destination, value, "copy_to")
    return destination


def require_writable(array: Array, name: str, fill: bool = False) -> Storage:
    """The Storage of `array`. It refuses memory that is read-only or, but for a `fill`, repeats."""
    if not array.flags.writeable:
        raise RuntimeError(f"{name}: the target is read-only. Write to a clone() of it.")
    if not fill and 0 in array.strides:
        require_distinct(array.shape, array.strides, name)
    if (storage := storage_of(array)).inference and not STATE.get().inference:
        raise RuntimeError(
            f"{name}: an inference tensor cannot be updated in-place outside inference mode. "
            "Write to a clone() of it."
        )
    return storage


def require_distinct(shape: Shape, strides: Shape, name: str) -> None:
    """Refuse a write to an expanded target."""
    if is_expanded(shape, strides):
        raise RuntimeError(
            f"{name}: the target is expanded: more than one element of it refers to a single "
            "memory location. Write to a clone() of it."
        )
