"""DLPack for all thirteen dtypes, though NumPy refuses bfloat16 and complex32.

Those two cross NumPy's side as integers of their width, and the capsule is relabelled on the way.
"""

import ctypes
from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Array
from refs.core import Tensor, method
from refs.core.access import array_of

_INT, _BFLOAT, _COMPLEX = 0, 4, 5
#: DLPack's code for each dtype that NumPy refuses.
_CODES = {dtypes.bfloat16: _BFLOAT, dtypes.complex32: _COMPLEX}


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
    if array.dtype not in _CODES:
        return array.__dlpack__(**options)
    capsule = array.view(dtypes.INFO[array.dtype].bits).__dlpack__(**options)
    _header(capsule).code = _CODES[array.dtype]
    return capsule


def imported(source: object) -> Array:
    """An array on the memory of a capsule, or of an object that makes one."""
    capsule = source.__dlpack__(max_version=(1, 0)) if hasattr(source, "__dlpack__") else source
    header, offer = _header(capsule), _Offer(capsule)
    for dtype, code in _CODES.items():
        if (header.code, header.bits) == (code, 8 * dtype.itemsize):
            header.code = _INT
            return np.from_dlpack(offer).view(dtype)
    return np.from_dlpack(offer)
