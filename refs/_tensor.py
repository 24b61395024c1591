"""Tensor: the methods of every family of operators, and the ways in which data leaves one."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from prims.core import Array
from prims.dtypes import get_default_dtype
from prims.errors import TracingError
from prims.symbolic import expect
from prims.transforms.batching import Batched
from prims.transforms.tape import recorded_layers
from prims.values import array_under, layers
from refs import _pickling, _printing
from refs.autograd.methods import AutogradMethods
from refs.core import is_tensor
from refs.core.handle import Hooks, as_read
from refs.core.ref import require_cpu
from refs.creation import as_tensor, dlpack, empty
from refs.creation.methods import CreationMethods
from refs.elementwise import is_nonzero
from refs.elementwise.methods import ElementwiseMethods
from refs.indexing.methods import IndexingMethods
from refs.nn.methods import ActivationMethods
from refs.products.methods import ProductMethods
from refs.reductions.methods import ReductionMethods
from refs.sampling.methods import SamplingMethods
from refs.shapes import Size
from refs.shapes.methods import ShapeMethods


class Tensor(
    ElementwiseMethods,
    ShapeMethods,
    CreationMethods,
    IndexingMethods,
    ReductionMethods,
    ProductMethods,
    SamplingMethods,
    ActivationMethods,
    AutogradMethods,
):
    """An n-dimensional array with PyTorch's methods, views, in-place writes and gradients.

    `refs.tensor` is the usual way to make one. As in PyTorch, `Tensor(data)` converts sequences or
    an array to the default dtype, `Tensor(2, 3)` is `empty(2, 3)`, and `Tensor(tensor)` an alias.
    """

    #: NumPy's operators then defer to ours, so that `array + tensor` follows PyTorch's promotion.
    __array_priority__ = 1000

    def __init__(self, *data: Any, device: Any = None) -> None:
        require_cpu("Tensor", device)
        if len(data) == 1 and is_tensor(data[0]):
            made = data[0][...]
        elif (
            len(data) == 1
            and isinstance(data[0], Sequence | np.ndarray)
            and type(data[0]) is not Size
        ):
            made = as_tensor(data[0], get_default_dtype())
        else:
            made = empty(*data or [0])
        vars(self).update(vars(made))

    def __hash__(self) -> builtins.int:
        return id(self)

    def __contains__(self, element: Any) -> builtins.bool:
        return builtins.bool(self.eq(element).any())

    def __repr__(self) -> str:
        return _printing.represent(self)

    def __format__(self, spec: str) -> str:
        if self.ndim or not (spec or self._is_readable()):
            return super().__format__(spec)
        return format(self.tolist(), spec)

    def __reduce__(self) -> tuple[Any, ...]:
        # The second half of the state is restored with setattr, and so through the properties.
        return _pickling.rebuild, (self._array("pickle"),), (None, _pickling.attributes(self))

    __deepcopy__ = _pickling.deep_copy

    def __dlpack__(self, **options: Any) -> Any:
        if self.requires_grad:
            raise BufferError("DLPack cannot carry a gradient. Export tensor.detach().")
        return dlpack.exported(self._array("DLPack"), **options)

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        return self._array("DLPack").__dlpack_device__()

    def data_ptr(self) -> builtins.int:
        """The address of the first element."""
        return self._array("data_ptr()").ctypes.data

    def _array(self, what: str) -> Array:
        """The data, or an error that says why `what` cannot have it."""
        value = self._current()
        if any(type(layer) is Batched for layer in layers(value)):
            raise RuntimeError(
                f"vmap: {what} cannot read a batched tensor, which, as for .item(), holds one "
                "value for each example. Compute with the tensor itself, or read it outside vmap."
            )
        if (array := array_under(value)) is None:
            raise TracingError(
                f"{what} cannot read a traced tensor, which has no data. Compute with refs, or "
                "read the result outside the traced function."
            )
        return as_read(array)

    def numpy(self, *, force: builtins.bool = False) -> Array:
        """The data as an array that shares its memory."""
        array = self._array("numpy()")
        if not force and recorded_layers(self._current()):
            raise RuntimeError(
                "numpy(): the tensor requires grad, and NumPy would lose its gradient. "
                "Use tensor.detach().numpy()."
            )
        return array.view()

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def tolist(self) -> Any:
        """The data as nested lists of Python numbers."""
        return self._array("tolist()").tolist()

    def __bool__(self) -> builtins.bool:
        if (count := math.prod(self.shape)) != 1:
            raise RuntimeError(
                f"the truth value of a tensor with {count} elements is ambiguous. "
                "Use any() or all()."
            )
        value = self._current()
        if any(type(layer) is Batched for layer in layers(value)):
            raise RuntimeError(
                "vmap: bool() or is_nonzero of a batched tensor is data-dependent control flow, "
                "which may differ between examples. Select with where()."
            )
        if (array := array_under(value)) is None:
            raise TracingError(
                "a traced function cannot base control flow on the data of a tensor, as bool() "
                "does. Select with where(), or move the branch out of the function."
            )
        return bool(as_read(array).item())

    is_nonzero = is_nonzero

    def _number(self) -> Any:
        if not expect(math.prod(self.shape) == 1):
            raise ValueError(f"a tensor of shape {self.shape} cannot be converted to one number.")
        return self.item()

    def __float__(self) -> builtins.float:
        return float(self._number())

    def __int__(self) -> builtins.int:
        return int(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def _index(self) -> Any:
        """The only element as an int, which stays symbolic under a trace."""
        if self.dtype.kind not in "biu" or math.prod(self.shape) != 1:
            raise TypeError("only an integer tensor of one element can be used as an index")
        return self._number()

    def __index__(self) -> builtins.int:
        return builtins.int(self._index())


Hooks.tensor = Tensor
