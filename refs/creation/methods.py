"""The methods of Tensor that convert it or tell where it lives, and are more than a ref."""

from typing import Any

from prims import dtypes
from refs.core import DType, Tensor, method
from refs.creation import copying, devices, filling, importing
from refs.shapes.queries import MemoryFormat

#: For each dtype, PyTorch's name of the method that converts to it and of the type of its tensors.
_NAMES = {
    dtypes.bool_: ("bool", "Bool"),
    dtypes.uint8: ("byte", "Byte"),
    dtypes.int8: ("char", "Char"),
    dtypes.int16: ("short", "Short"),
    dtypes.int32: ("int", "Int"),
    dtypes.int64: ("long", "Long"),
    dtypes.float16: ("half", "Half"),
    dtypes.bfloat16: ("bfloat16", "BFloat16"),
    dtypes.float32: ("float", "Float"),
    dtypes.float64: ("double", "Double"),
    dtypes.complex32: ("chalf", "ComplexHalf"),
    dtypes.complex64: ("cfloat", "ComplexFloat"),
    dtypes.complex128: ("cdouble", "ComplexDouble"),
}
_TYPE_NAMES = {dtype: f"torch.{name}Tensor" for dtype, (_, name) in _NAMES.items()} | {
    dtype: f"torch.{dtype.name.capitalize().replace('Ui', 'UI')}Tensor" for dtype in dtypes.STORAGE
}
_TYPES = {name: dtype for dtype, name in _TYPE_NAMES.items()}

for _dtype, (_name, _) in _NAMES.items():
    method(copying.conversion(_name, _dtype))


def device(self: Tensor) -> devices.device:
    """Where it lives, which is the CPU."""
    return devices.device()


def layout(self: Tensor) -> devices.layout:
    """How it is stored, which is with strides."""
    return devices.strided


method(property(device))
method(property(layout))


@method
def cpu(self: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
    """The tensor itself, which is on the CPU, or a copy in another `memory_format`."""
    return copying.to(self, memory_format=memory_format)


@method
def type(self: Tensor, dtype: DType | str | None = None, non_blocking: bool = False) -> Any:
    """The tensor in `dtype`; without one, PyTorch's name of its type: 'torch.FloatTensor'."""
    if dtype is None:
        return _TYPE_NAMES[self.dtype]
    return copying.converted(self, _TYPES.get(str(dtype), dtype))


@method
def new_tensor(self: Tensor, data: object, *, dtype: DType | None = None, **options: Any) -> Tensor:
    """`refs.tensor`, by default in this tensor's dtype."""
    return importing.tensor(data, dtype=filling.or_default(dtype, self.dtype), **options)
