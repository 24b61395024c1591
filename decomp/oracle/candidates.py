"""Running a function on a call: handing it arrays of its own kind, and watching what it does."""

import contextlib
import ctypes
import importlib
import itertools
import operator
import platform
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

import refs
from decomp.aten.conversion import as_torch
from decomp.oracle import pytorch
from decomp.oracle.arrays import all_same_bits, copied, same_bits
from decomp.oracle.calls import Call
from prims import dtypes
from prims.core import Array, Op, Shape
from prims.graph import leaves
from prims.values import as_value
from refs.core import is_tensor
from refs.shapes.queries import MemoryFormat

ARRAYS = ("numpy", "refs", "torch")
#: The option of glibc's `mallopt` that fills new memory with the complement of a value's low byte.
_M_PERTURB = -6

#: Gives the cotangent of a result, from its place among the results and its shape.
Cotangents: TypeAlias = Callable[[int, Shape], Array]


@dataclass(frozen=True)
class Run:
    """What came of one call."""

    #: The leaves of the result, with an ndarray of our own for each tensor.
    results: list[Any] = field(default_factory=list)
    #: Whether the result was a list or tuple.
    several: bool = False
    #: The arrays that the function was handed, as it left them.
    handed: list[Array] = field(default_factory=list)
    error: BaseException | None = None
    #: For each result, whether it lies in the memory of an argument.
    aliases: list[bool] = field(default_factory=list)
    #: The leaves of the result as they were returned, which a later call may yet change.
    returned: list[object] = field(default_factory=list)
    #: If they were asked for, those of the arrays and then of the state.
    gradients: list[Array | None] = field(default_factory=list)
    backward_error: BaseException | None = None
    #: By their places among the inputs, a module's buffers as it left them.
    buffers: dict[int, Array] = field(default_factory=dict)
    #: The names of the reference's own parameters that were changed. A judge fills it in.
    changed_state: list[str] = field(default_factory=list)

    def gradient(self, place: int, x: Array) -> Array:
        """The gradient of the input `x`, with zeros in place of none."""
        found = self.gradients[place]
        return np.zeros_like(x) if found is None else found

    def matches(self, other: "Run") -> bool:
        """Whether another run gave the same results and gradients, to the last bit."""
        return all_same_bits(*([*run.results, *run.gradients] for run in (self, other)))

    def is_intact(self) -> bool:
        """Whether the tensors that were returned still hold what they did."""
        pairs = zip(self.results, map(as_numpy, self.returned), strict=False)
        return all(itertools.starmap(same_bits, pairs))


@dataclass(frozen=True)
class Candidate:
    """A function, and the kind of arrays that it takes."""

    function: Callable[..., object]
    arrays: str = "numpy"
    #: Where PyTorch's tensors lie, in the order of the arguments. The last serves for any more.
    devices: Sequence[str] = ("cpu",)
    #: The tensors of a module in which the function finds a call's state.
    state: Mapping[str, object] = field(default_factory=dict)

    def run(
        self, call: Call, cotangents: Cotangents | None = None, poison: list[int] | None = None
    ) -> Run:
        """Call the function on copies of the arrays, and go backward if given `cotangents`.

        Whatever it raises is caught. `poison` lists the sizes in bytes that it is likely to
        allocate, and has new memory filled with NaN.
        """
        given, backward = self.converted(call), cotangents is not None
        tensors = tensors_among(given)
        with contextlib.ExitStack() as modes:
            modes.enter_context(np.errstate(all="ignore"))
            modes.enter_context(warnings.catch_warnings(action="ignore"))
            if self.state:
                modes.enter_context(
                    pytorch.holding(self.state, call.state if call.varies_state else {}, backward)
                )
            if backward or self.arrays == "torch":
                modes.enter_context(self._library.set_grad_enabled(backward))
            for x in tensors if backward else ():
                x.requires_grad_(_is_inexact(x))
            if poison is not None and self.arrays == "torch":
                modes.enter_context(pytorch.poisoning())
            elif poison is not None:
                modes.enter_context(_poisoning_the_heap(poison))
            try:
                result = self.function(*given.args, **given.kwargs)
                returned = leaves(result)
                results = list(map(_snapshot, returned))
                handed = list(map(_snapshot if backward else as_numpy, tensors))
            except (Exception, SystemExit) as error:
                return Run(error=error)
            aliases = _aliases(returned, tensors)
            run = Run(results, isinstance(result, list | tuple), handed, None, aliases)
            run.buffers.update(
                (place, _snapshot(x))
                for place, x in enumerate(self.state.values(), len(tensors))
                if not pytorch.is_parameter(x)
            )
            if cotangents is None:
                return replace(run, returned=returned)
            try:
                inputs = [*tensors, *self.state.values()]
                return replace(run, gradients=self._gradients(returned, inputs, cotangents))
            except (Exception, SystemExit) as error:
                return replace(run, backward_error=error)

    def converted(self, call: Call) -> Call:
        """The call with copies of its arrays, of the function's kind and with their strides."""
        devices = itertools.chain(self.devices, itertools.repeat(self.devices[-1]))
        call = with_torch_constants(call) if self.arrays == "torch" else call
        return call.map(lambda x: self._copy(x, next(devices)))

    def _copy(self, x: Array, device: str) -> object:
        if self.arrays == "torch":
            return pytorch.to_tensor(x, device)
        return refs.from_numpy(copied(x)) if self.arrays == "refs" else copied(x)

    @property
    def _library(self) -> ModuleType:
        """A kind of tensor that has gradients is named after its package."""
        return importlib.import_module(self.arrays)

    def _gradients(
        self, results: list[Any], inputs: list[Any], cotangents: Cotangents
    ) -> list[Array | None]:
        """PyTorch's autograd and ours are called alike."""
        tracked = {i: y for i, y in enumerate(results) if getattr(y, "requires_grad", False)}
        wanted = {i: x for i, x in enumerate(inputs) if x.requires_grad}
        if not (tracked and wanted):
            return [None] * len(inputs)
        seeds = [
            self._copy(cotangents(i, tuple(y.shape)).astype(_dtype(y)), getattr(y, "device", ""))
            for i, y in tracked.items()
        ]
        found = self._library.autograd.grad(
            [*tracked.values()], [*wanted.values()], seeds, allow_unused=True
        )
        by_place = dict(zip(wanted, map(_snapshot, found), strict=True))
        return [by_place.get(i) for i in range(len(inputs))]


@contextlib.contextmanager
def _poisoning_the_heap(sizes: Sequence[int]) -> Iterator[None]:
    """Within the block, glibc's `malloc` sets every bit of new memory, which makes it NaN.

    Small blocks come from caches instead. Those, and other allocators, hand out again what was
    freed last, so blocks of the likely `sizes` are filled and freed first.
    """
    freed = [np.full(size, 0xFF, np.uint8) for size in sizes]
    del freed
    with contextlib.ExitStack() as undo:
        if platform.libc_ver()[0] == "glibc":
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_PERTURB, 0x100)
            undo.callback(mallopt, _M_PERTURB, 0)
        yield


def with_torch_constants(call: Call) -> Call:
    """The call with PyTorch's dtypes and memory formats in place of ours."""
    return call.map(as_torch, np.dtype | MemoryFormat)


def as_numpy(x: object) -> Any:
    """Any library's tensor as an ndarray, without a needless copy. Anything else stays as it is."""
    if is_tensor(x):
        return np.asarray(as_value(x.detach()))
    if pytorch.is_tensor(x):
        return pytorch.to_array(x)
    return np.asarray(x) if hasattr(x, "__array__") else x


def _snapshot(x: object) -> Any:
    found = as_numpy(x)
    return np.array(found) if isinstance(found, np.ndarray) else found


def tensors_among(call: Call) -> list[Any]:
    """The arguments that are ndarrays, or tensors of ours or of PyTorch's."""
    return list(filter(_is_array, call.leaves()))


def _is_array(x: object) -> bool:
    return isinstance(x, np.ndarray) or is_tensor(x) or pytorch.is_tensor(x)


def _dtype(x: Any) -> dtypes.DType:
    return dtypes.as_dtype(pytorch.from_dtype(x.dtype))


def _is_inexact(x: object) -> bool:
    return _dtype(x) in dtypes.ANY_INEXACT


def _aliases(results: list[object], arguments: list[object]) -> list[bool]:
    """For each result, whether it lies in the memory of an argument."""
    ys, xs = ([as_numpy(x) if is_tensor(x) else x for x in each] for each in (results, arguments))
    return [any(_share_memory(y, x) for x in xs) for y in ys]


def _share_memory(a: object, b: object) -> bool:
    if pytorch.is_tensor(a) and pytorch.is_tensor(b):
        return pytorch.share_memory(a, b)
    return _is_array(a) and np.may_share_memory(as_numpy(a), as_numpy(b))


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
    """PyTorch's own version of the op, if it has one. That of a backward op is ATen's kernel."""
    return function_in(pytorch.library(), op) or pytorch.cpu_kernel(op.name)
