"""The methods of Tensor from this family."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from prims import dtypes
from refs.core import DType
from refs.core.handle import TensorCore
from refs.creation import copying, devices, filling, importing
from refs.creation.copying import conversion
from refs.shapes.forms import variadic
from refs.shapes.queries import MemoryFormat

if TYPE_CHECKING:
    import builtins

    from refs import Tensor

_TYPE_NAMES = {
    dtypes.bool_: "Bool", dtypes.uint8: "Byte", dtypes.int8: "Char", dtypes.int16: "Short",
    dtypes.int32: "Int", dtypes.int64: "Long", dtypes.float16: "Half", dtypes.float32: "Float",
    dtypes.bfloat16: "BFloat16", dtypes.float64: "Double", dtypes.complex32: "ComplexHalf",
    dtypes.complex64: "ComplexFloat", dtypes.complex128: "ComplexDouble",
}  # fmt: skip
_TYPES = {f"torch.{name}Tensor": dtype for dtype, name in _TYPE_NAMES.items()}


class CreationMethods(TensorCore):
    """Copies, conversions, and new tensors like this one."""

    device = devices.device()
    layout = devices.strided
    is_cpu = True
    is_cuda = is_meta = is_nested = is_quantized = is_sparse = False

    def cpu(self: Any, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor itself, which is on the CPU, or a copy in another `memory_format`."""
        return copying.to(self, memory_format=memory_format)

    def type(self, dtype: DType | str | None = None, non_blocking: builtins.bool = False) -> Any:
        """The tensor in `dtype`; without one, PyTorch's name of its type: 'torch.FloatTensor'."""
        if dtype is None:
            return f"torch.{_TYPE_NAMES[self.dtype]}Tensor"
        return copying.converted(self, _TYPES.get(str(dtype), dtype))

    def new_tensor(self, data: Any, *, dtype: DType | None = None, **options: Any) -> Tensor:
        """`refs.tensor`, by default in this tensor's dtype."""
        return importing.tensor(data, dtype=filling.or_default(dtype, self.dtype), **options)

    clone = copying.clone
    contiguous = copying.contiguous
    copy_ = copying.copy_
    to = copying.to
    type_as = copying.type_as

    fill_ = filling.fill_
    new_empty = variadic(filling.new_empty)
    new_empty_strided = filling.new_empty_strided
    new_full = filling.new_full
    new_ones = variadic(filling.new_ones)
    new_zeros = variadic(filling.new_zeros)
    zero_ = filling.zero_

    bfloat16 = conversion("bfloat16", dtypes.bfloat16)
    bool = conversion("bool", dtypes.bool_)
    byte = conversion("byte", dtypes.uint8)
    cdouble = conversion("cdouble", dtypes.complex128)
    cfloat = conversion("cfloat", dtypes.complex64)
    chalf = conversion("chalf", dtypes.complex32)
    char = conversion("char", dtypes.int8)
    double = conversion("double", dtypes.float64)
    float = conversion("float", dtypes.float32)
    half = conversion("half", dtypes.float16)
    int = conversion("int", dtypes.int32)
    long = conversion("long", dtypes.int64)
    short = conversion("short", dtypes.int16)
