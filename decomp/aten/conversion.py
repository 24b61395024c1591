"""PyTorch's dtypes, layouts, memory formats and devices as ours, and ours as PyTorch's."""

import numpy as np

import refs
from decomp.aten.program import ProgramError
from prims import dtypes
from refs.shapes.queries import MemoryFormat

#: Our dtypes, by how PyTorch prints its own.
DTYPES = {f"torch.{dtype.name}": dtype for dtype in dtypes.STORABLE}


def our_dtype(dtype: object) -> dtypes.DType:
    """Our dtype for one of PyTorch's."""
    if str(dtype) not in DTYPES:
        raise ProgramError(f"it uses {dtype}, and we have only {dtypes.listed(dtypes.STORABLE)}.")
    return DTYPES[str(dtype)]


def as_ours(x: object) -> object:
    """Our dtype, layout, memory format or device for one of PyTorch's; anything else as it is."""
    import torch

    if isinstance(x, torch.dtype):
        return our_dtype(x)
    if isinstance(x, torch.layout):
        if x != torch.strided:
            raise ProgramError(f"it uses the layout {x}, and we have only strided.")
        return "strided"
    if isinstance(x, torch.memory_format):
        return getattr(refs, str(x).removeprefix("torch."))
    return "cpu" if isinstance(x, torch.device) else x


def as_torch(x: object) -> object:
    """PyTorch's dtype or memory format for one of ours; anything else as it is."""
    import torch

    return getattr(torch, x.name) if isinstance(x, np.dtype | MemoryFormat) else x


def traced_types() -> tuple[type, ...]:
    """The classes of the values that PyTorch traces: tensors and symbolic numbers."""
    import torch

    return torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool
