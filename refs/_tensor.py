"""Tensor: the methods of every family of operators, and the ways in which data leaves one."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

import prims
from prims.errors import TracingError
from prims.interpreters.batching import Batched
from prims.interpreters.tape import recorded_layers
from prims.symbolic import expect
from prims.values import Array, array_under, layers
from refs.autograd.methods import AutogradMethods
from refs.core.handle import Hooks
from refs.creation.methods import CreationMethods
from refs.elementwise.methods import ElementwiseMethods
from refs.indexing.methods import IndexingMethods
from refs.products.methods import ProductMethods
from refs.reductions.methods import ReductionMethods
from refs.sampling.methods import SamplingMethods
from refs.shapes.methods import ShapeMethods


class Tensor(
    ElementwiseMethods,
    ShapeMethods,
    CreationMethods,
    IndexingMethods,
    ReductionMethods,
    ProductMethods,
    SamplingMethods,
    AutogradMethods,
):
    """An n-dimensional array with PyTorch's methods, views, in-place writes and gradients."""

    #: NumPy's operators then defer to ours, so that `array + tensor` follows PyTorch's promotion.
    __array_priority__ = 1000

    def __hash__(self) -> int:
        return id(self)

    def _array(self, what: str) -> Array:
        """The data, or an error that says why `what` cannot have it."""
        value = self._current()
        if any(type(layer) is Batched for layer in layers(value)):
            raise RuntimeError(
                f"vmap: {what} cannot read a batched tensor, which, as for .item(), holds one value "
                "for each example. Compute with the tensor itself, or read it outside vmap."
            )
        if (array := array_under(value)) is None:
            raise TracingError(
                f"{what} cannot read a traced tensor, which has no data. Compute with refs, or "
                "read the result outside the traced function."
            )
        return array

    def numpy(self, *, force: bool = False) -> Array:
        """The data as an array that shares its memory."""
        array = self._array("numpy()")
        if not force and recorded_layers(self._current()):
            raise RuntimeError(
                "numpy(): the tensor requires grad, and NumPy would lose its gradient. "
                "Use tensor.detach().numpy()."
            )
        return array.view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def tolist(self) -> Any:
        """The data as nested lists of Python numbers."""
        return self._array("tolist()").tolist()

    def __bool__(self) -> bool:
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
        return bool(array.item())

    def is_nonzero(self) -> bool:
        """Whether the only element is not zero."""
        return bool(self)

    def _number(self) -> Any:
        if not expect(math.prod(self.shape) == 1):
            raise ValueError(f"a tensor of shape {self.shape} cannot be converted to one number.")
        return prims.item(prims.reshape(self, ()))

    def __float__(self) -> float:
        return float(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __index__(self) -> int:
        if self.dtype.kind not in "biu" or math.prod(self.shape) != 1:
            raise TypeError("only an integer tensor of one element can be used as an index")
        return operator.index(self._number())


Hooks.tensor = Tensor
