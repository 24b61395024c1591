"""DLPack for every dtype, though NumPy refuses bfloat16, complex32 and the float8 dtypes.

Those cross NumPy's side as integers of their width, and the capsule is relabelled on the way.
"""

import ctypes
from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Array
from refs.core import Tensor, method
from refs.core.access import array_of

_INT = 0
#: DLPack's code for each dtype that NumPy refuses.
_CODES = {
    dtypes.bfloat16: 4,
    dtypes.complex32: 5,
    dtypes.float8_e4m3fn: 10,
    dtypes.float8_e4m3fnuz: 11,
    dtypes.float8_e5m2: 12,
    dtypes.float8_e5m2fnuz: 13,
    dtypes.float8_e8m0fnu: 14,
}


class _Header(ctypes.Structure):
    """The start of a DLTensor, as far as its dtype."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Header),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _header(capsule: object) -> _Header:
    name = _name_of(capsule) if type(capsule).__name__ == "PyCapsule" else None
    if name not in (b"dltensor", b"dltensor_versioned"):
        raise TypeError(
            "from_dlpack: expected an object with __dlpack__ or a DLPack capsule that has not "
            f"been used, got {capsule!r}."
        )
    address = _address_of(capsule, name)
    if name == b"dltensor":
        return _Header.from_address(address)
    header: _Header = _Versioned.from_address(address).tensor
    return header


class _Offer:
    """A capsule, in the form that NumPy takes."""

    def __init__(self, capsule: object) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: object) -> Any:
        return self.capsule


@method
def __dlpack_device__(self: Tensor) -> tuple[int, int]:
    return array_of(self, "DLPack").__dlpack_device__()


@method
def __dlpack__(self: Tensor, **options: Any) -> object:
    if self.requires_grad:
        raise BufferError("DLPack cannot carry a gradient. Export tensor.detach().")
    array = array_of(self, "DLPack")
    if min(array.strides, default=0) < 0:  # PyTorch aborts on these.
        if options.get("copy") is False:
            raise BufferError("DLPack: a negative stride needs a copy. Export tensor.clone().")
        array = array.copy()
        # A write to the copy would be lost, but only a capsule with a version can forbid one.
        array.flags.writeable = (options.get("max_version") or (0,))[0] < 1
    if array.dtype not in _CODES:
        return array.__dlpack__(**options)
    capsule = array.view(dtypes.INFO[array.dtype].bits).__dlpack__(**options)
    _header(capsule).code = _CODES[array.dtype]
    return capsule


class _Writable:
    """The memory of a read-only array, in a form that NumPy takes for writable."""

    def __init__(self, base: Array) -> None:
        self.base = base
        self.__array_interface__ = base.__array_interface__ | {"data": (base.ctypes.data, False)}


def _capsule_of(source: object) -> object:
    if not hasattr(source, "__dlpack__"):
        return source
    try:
        return source.__dlpack__(max_version=(1, 0))
    except TypeError:  # The protocol's own way to tell a producer from before version 1.
        return source.__dlpack__()


def imported(source: object) -> Array:
    """An array on the memory of a capsule, or of an object that makes one."""
    header = _header(capsule := _capsule_of(source))
    found = (header.code, header.bits)
    dtype = next((d for d, code in _CODES.items() if found == (code, 8 * d.itemsize)), None)
    if dtype is not None:
        header.code = _INT
    # A capsule with no version cannot be read-only, but NumPy takes it to be.
    has_version = _name_of(capsule) == b"dltensor_versioned"
    array = np.from_dlpack(_Offer(capsule))
    array = array if has_version else np.asarray(_Writable(array))
    return array if dtype is None else array.view(dtype)
