"""Running a function on a call: handing it arrays of its own kind, and watching what it does."""

import importlib
import operator
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

import refs
from decomp.oracle.calls import Call, copied
from prims import dtypes
from prims.core import Array, Op
from prims.graph import leaves
from prims.values import as_value
from refs.core import is_tensor

ARRAYS = ("numpy", "refs", "torch")
#: The dtypes that cross between NumPy and PyTorch as integers of their width.
_AS_BITS = {"bfloat16": dtypes.bfloat16, "complex32": dtypes.complex32}


@dataclass(frozen=True)
class Run:
    """What came of one call."""

    #: The leaves of the result, with an ndarray for each tensor.
    results: list[Any]
    #: Whether the result was a list or tuple.
    several: bool
    #: The arrays that the function was handed, as it left them.
    handed: list[Array]
    error: BaseException | None = None

    def aliases(self, result: object) -> bool:
        """Whether `result` lies in the memory of an argument."""
        is_array = isinstance(result, np.ndarray)
        return is_array and any(np.may_share_memory(result, x) for x in self.handed)


@dataclass(frozen=True)
class Candidate:
    """A function with an op's signature, and the kind of arrays that it takes."""

    function: Callable[..., object]
    arrays: str = "numpy"

    def run(self, call: Call) -> Run:
        """Call the function on copies of the arrays. Whatever it raises is caught."""
        own = call.map(copied)
        given = self.converted(own)
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                result = self.function(*given.args, **given.kwargs)
                results = [as_numpy(x) for x in leaves(result)]
        except (Exception, SystemExit) as error:
            return Run([], False, own.arrays(), error)
        return Run(results, isinstance(result, list | tuple), own.arrays())

    def converted(self, call: Call) -> Call:
        """The call in the function's kind of arrays, which share memory with those of `call`."""
        if self.arrays == "torch":
            return call.map(_to_torch, np.ndarray | np.dtype)
        return call.map(refs.from_numpy) if self.arrays == "refs" else call


def as_numpy(x: object) -> object:
    """Any library's tensor as an ndarray in the same memory. What is no tensor stays as it is."""
    if is_tensor(x):
        return np.asarray(as_value(x))
    if type(x).__module__.partition(".")[0] == "torch" and hasattr(x, "numpy"):
        return _from_torch(x)
    return np.asarray(x) if hasattr(x, "__array__") else x


def function_in(library: ModuleType, op: Op) -> Callable[..., object] | None:
    """The function of the op's full name in `library`, or else the method of its Tensor."""
    if not op.name.startswith("__"):
        found: object = library
        for part in op.name.split("."):
            found = getattr(found, part, None)
        if callable(found) and not isinstance(found, type):
            return found
    method = getattr(getattr(library, "Tensor", None), op.name, None)
    return method if method is None or callable(method) else operator.attrgetter(op.name)


def torch_function(op: Op) -> Callable[..., object] | None:
    """PyTorch's own version of the op, if it has one."""
    return function_in(_torch(), op)


def _torch() -> ModuleType:
    try:
        return importlib.import_module("torch")
    except ModuleNotFoundError:
        raise ModuleNotFoundError("this needs PyTorch: pip install 'primref[torch]'.") from None


def _to_torch(x: Array | dtypes.DType) -> object:
    torch = _torch()
    if isinstance(x, np.dtype):
        return getattr(torch, x.name)
    if x.dtype.name in _AS_BITS:
        bits = torch.from_numpy(x.view(dtypes.INFO[x.dtype].bits))
        return bits.view(getattr(torch, x.dtype.name))
    return torch.from_numpy(x)


def _from_torch(x: Any) -> object:
    x = x.detach().cpu().resolve_conj().resolve_neg()
    dtype = _AS_BITS.get(str(x.dtype).removeprefix("torch."))
    if dtype is None:
        return x.numpy()
    return x.view(getattr(_torch(), dtypes.INFO[dtype].bits.name)).numpy().view(dtype)
