"""The casts that `torch.autocast` makes, which an exported program does not record."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from typing import NamedTuple, TypeVar

from prims.core import Op
from prims.dtypes import DType, bfloat16, complex64, float16, float32
from prims.graph import substitute
from refs.core import is_tensor

T = TypeVar("T")


class Autocast(NamedTuple):
    """The device and the half-precision dtype of a block of `torch.autocast`."""

    device: str
    dtype: DType


#: The autocast in force for the block that is being read, if any.
_AUTOCAST: ContextVar[Autocast | None] = ContextVar("autocast", default=None)


def within(device: str, dtype: DType | None, enabled: bool, block: Callable[[], T]) -> T:
    """Call `block` as in `torch.autocast(device, dtype, enabled)`."""
    half = dtype or (bfloat16 if device == "cpu" else float16)
    context = copy_context()
    context.run(_AUTOCAST.set, Autocast(device, half) if enabled else None)
    return context.run(block)


def _cast(operands: T, dtype: DType) -> T:
    others = {float16, bfloat16, float32} - {dtype}

    def cast(x: object) -> object:
        return x.to(dtype) if is_tensor(x) and x.dtype in others else x

    converted: T = substitute(operands, cast)
    return converted


def narrowed(operands: T) -> T:
    """The operands of a product within an op that PyTorch composes of others."""
    return _cast(operands, autocast.dtype) if (autocast := _AUTOCAST.get()) else operands


def is_on(device: str) -> bool:
    """Whether autocast is in force for `device`."""
    return (autocast := _AUTOCAST.get()) is not None and autocast.device == device


def operands_for(op: Op | None, operands: T, names: Sequence[str], recorded: object) -> T:
    """`operands` as the op gets them. The dtype `recorded` for its result tells if it is cast."""
    autocast = _AUTOCAST.get()
    if autocast and recorded == autocast.dtype and op and op.traits.autocast:
        return narrowed(operands)
    is_widened = autocast and recorded in (float32, complex64) and "dtype" not in names
    return _cast(operands, float32) if is_widened else operands
