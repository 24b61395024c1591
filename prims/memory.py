"""What is known of a block of memory: how often it was written, and if inference mode made it.

The record belongs to the array that owns the memory, so every alias of it sees the same one.
"""

import weakref
from typing import Any

import numpy as np

from prims.core import Array
from prims.kernels.shapes import restride


class Record(weakref.ref[Any]):
    """The facts about one owner, dropped when it dies."""

    __slots__ = ("inference", "key", "rebinds", "version")
    inference: bool
    key: int
    #: How often a tensor on it has changed its shape, its memory or whether it requires grad.
    rebinds: int
    version: int


_RECORDS: dict[int, Record] = {}


def owner_of(array: Array) -> Array:
    """The array that `array` is a view of, or itself."""
    base: Any = array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            array = base
        base = getattr(base, "base", None)
    return array


def surroundings(array: Array, before: int) -> Array:
    """The memory from `before` elements ahead of `array` to the end of its owner, as a vector."""
    low, high = np.lib.array_utils.byte_bounds(owner_of(array))
    size, start = array.itemsize, array.ctypes.data
    assert start - before * size >= low
    first = restride(array, (before + 1,), (-size,))[before:]
    return np.lib.stride_tricks.as_strided(
        first.view(f"V{size}"), (before + (high - start) // size,), (size,)
    ).view(array.dtype)


def _forget(record: Record, records: dict[int, Record] = _RECORDS) -> None:
    records.pop(record.key, None)


def record_of(array: Array) -> Record:
    """The record of the memory of `array`, made on first use."""
    owner = array if array.base is None else owner_of(array)
    record = _RECORDS.get(id(owner))
    if record is None:
        record = Record(owner, _forget)
        record.key, record.version, record.rebinds, record.inference = id(owner), 0, 0, False
        record = _RECORDS.setdefault(record.key, record)
    return record


def is_inference(array: Array) -> bool:
    """Whether the memory of `array` was allocated in inference mode."""
    record = _RECORDS.get(id(owner_of(array)))
    return record is not None and record.inference
