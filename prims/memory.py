"""What is known of a block of memory: how often it was written, and if inference mode made it.

A Storage belongs to the array that owns the memory, so every alias of it sees the same one.
"""

import functools
import weakref
from typing import Any, Protocol

import numpy as np

from prims.core import Array, Value
from prims.kernels.shapes import restride
from prims.values import array_under


class Reader(Protocol):
    """A copy-on-write user of some memory, which still needs the data that a write replaces."""

    def preserve(self) -> None:
        """Copy the data, which is about to be overwritten."""


class Storage:
    """The version counter and the flags of one block of memory, or of a traced tensor's."""

    #: How often it was written.
    version = 0
    #: How often a tensor on it has changed its shape, its memory or whether it requires grad.
    rebinds = 0
    inference = False
    #: A weak reference to the owning array, whose death drops this from the table.
    owner: object = None
    _readers: set[weakref.ref[Reader]] | None = None

    def notify(self, reader: Reader) -> None:
        """Tell `reader` of the next write, if it lives that long."""
        readers = self._readers = self._readers or set()
        readers.add(weakref.ref(reader, readers.discard))

    def write(self, target: Value, new: Value, index: Any = ...) -> None:
        """Put `new` into `target[index]`, which lies in this memory. Every write ends here.

        No data moves if `target` is traced, or if `new` is `target` itself, as it is for a kernel
        that is about to compute in place.
        """
        if readers := self._readers:
            self._readers = None
            for reader in filter(None, [alive() for alive in readers.copy()]):
                reader.preserve()
        self.version += 1
        if new is not target and isinstance(target, np.ndarray):
            target[index] = new


_STORAGES: dict[int, Storage] = {}


def owner_of(array: Array) -> Array:
    """The array that `array` is a view of, or itself."""
    base: Any = array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            array = base
        base = getattr(base, "base", None)
    return array


def have_same_owner(a: Value, b: Value) -> bool:
    """Whether two values lie in one block of memory. A traced value lies in none."""
    first, second = array_under(a), array_under(b)
    return first is not None and second is not None and owner_of(first) is owner_of(second)


def surroundings(array: Array, before: int) -> Array:
    """The memory from `before` elements ahead of `array` to the end of its owner, as a vector."""
    low, high = np.lib.array_utils.byte_bounds(owner_of(array))
    size, start = array.itemsize, array.ctypes.data
    assert start - before * size >= low
    first = restride(array, (before + 1,), (-size,))[before:]
    return np.lib.stride_tricks.as_strided(
        first.view(f"V{size}"), (before + (high - start) // size,), (size,)
    ).view(array.dtype)


def storage_of(array: Array) -> Storage:
    """The Storage of the memory of `array`, made on first use."""
    owner = array if array.base is None else owner_of(array)
    storage = _STORAGES.get(id(owner))
    if storage is None:
        storage = Storage()
        storage.owner = weakref.ref(owner, functools.partial(_STORAGES.pop, id(owner)))
        storage = _STORAGES.setdefault(id(owner), storage)
    return storage


def is_inference(array: Array) -> bool:
    """Whether the memory of `array` was allocated in inference mode."""
    storage = _STORAGES.get(id(owner_of(array)))
    return storage is not None and storage.inference
