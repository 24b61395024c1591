"""The one writer from the nodes of a graph to calls of ATen."""

from __future__ import annotations

import abc
import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from decomp.aten.conversion import as_torch
from decomp.aten.naming import AtenName, core_names, packets_for
from decomp.aten.spelling import AtenCall, arguments_of
from decomp.fx.control import write_control
from decomp.fx.sizes import TorchSizes, guards_of
from decomp.graphs.calling import Input, Output
from decomp.graphs.graph import Graph
from decomp.lowering.blocked import LoweringError
from decomp.lowering.lower import lower_quietly
from decomp.lowering.targets import Target
from decomp.names import all_names, displayed, resolve
from prims.compile.call import CallOp
from prims.control.ops import ControlOp
from prims.core import Array, Op, Shape
from prims.graph import FlatGraph, Node, Variable, leaves, substitute
from prims.symbolic import Symbolic, definitely
from prims.values import SCALAR
from refs.core.ref import Ref

if TYPE_CHECKING:
    import torch


@functools.cache
def _overloads() -> dict[Op, list[AtenName]]:
    """For each op, the overloads that it may be written as, those of core ATen first."""
    import torch

    found = {op: [*names] for op, names in core_names().items()}
    for op in map(resolve, all_names()):
        is_ours = not isinstance(op, Ref) or op.is_built_in
        for name in packets_for(op) if is_ours else ():
            if hasattr(torch.ops.aten, name.packet):
                found.setdefault(op, []).append(name.with_schemas())
    return found


@functools.cache
def _all_of_aten(folds: bool) -> Target:
    return Target([name for names in _overloads().values() for name in names], folds)


def writable(graph: Graph, folds: bool = True) -> Graph:
    """`graph`, lowered until each node is a call that ATen can express."""
    try:
        return lower_quietly(graph, _all_of_aten(folds))
    except LoweringError as error:
        chains = (" > ".join(map(displayed, chain)) for chain in error.chains.values())
        message = f"ATen cannot express {', '.join(sorted(error.missing))}: {'; '.join(chains)}."
        raise LoweringError(message, error.chains, error.unblocking) from None


def _overload_of(call: AtenCall) -> torch._ops.OpOverload:
    """PyTorch's object for the overload of `call`."""
    import torch

    return getattr(getattr(torch.ops.aten, call.schema.packet), call.schema.overload)


def leaf_of(result: object, inputs: Sequence[object], outputs: Sequence[object]) -> object:
    """What PyTorch gets for one of the `results` of a Convention."""
    if isinstance(result, Input | Output):
        return (inputs if isinstance(result, Input) else outputs)[result.position]
    return result.item() if isinstance(result, np.generic) else as_torch(result)


def _only_splits(old: Shape, new: Shape) -> bool:
    """Whether a reshape merges no dims, and so is a view whatever the strides."""
    pending = list(new)
    for size in old:
        part = 1
        while pending and not definitely(part == size):
            part *= pending.pop(0)
        if not definitely(part == size):
            return False
    return True


class Writer(abc.ABC):
    """Makes the ATen calls of a `writable` graph. A subclass says what it is to make a call.

    Of the overloads that can spell a node, it takes the first in `preferred`, or else a core one.
    """

    def __init__(self, preferred: Sequence[AtenName] = ()) -> None:
        self.sizes = TorchSizes(self.call)
        self._preferred = preferred
        self._values: dict[Variable, object] = {}

    @abc.abstractmethod
    def call(self, function: object, /, *args: object, **kwargs: object) -> object:
        """Call an overload, or a function on numbers."""

    @abc.abstractmethod
    def constant(self, array: Array, is_broadcast: bool) -> object:
        """A tensor for `array`. It may lie on the CPU if it `is_broadcast` by a pointwise op."""

    @abc.abstractmethod
    def device(self) -> object:
        """Where a tensor is made that is not made from another."""

    @abc.abstractmethod
    def is_row_major(self, tensor: object) -> bool:
        """Whether `tensor` is known to be contiguous."""

    @abc.abstractmethod
    def require(self, condition: object, text: str) -> None:
        """Assert a guard."""

    @abc.abstractmethod
    def region(
        self, region: CallOp, gather: Callable[[list[object]], object], spare: int
    ) -> object:
        """A function of the inputs of `region` and `spare` more, to `gather` of its outputs."""

    def run_region(self, region: CallOp, inputs: Sequence[object]) -> list[object]:
        """The outputs of `region` as PyTorch wants them: row-major, and aliasing nothing."""
        graph = region.graph
        outputs = self.run(graph, inputs[: len(graph.inputs)], guards_of(graph))
        return list(map(self.row_major, outputs))

    def run(
        self, graph: FlatGraph, inputs: Sequence[object], guards: Sequence[Symbolic]
    ) -> list[object]:
        """The outputs of `graph`. Each of `guards` is asserted as soon as it can be."""
        self._assign(graph.inputs[: len(inputs)], inputs)
        for node in (None, *graph.nodes):
            if node:
                self._write(node)
            if not node or node.effectful:
                for guard in filter(self.sizes.knows, guards):
                    self.require(self.sizes.read(guard), repr(guard))
                guards = [guard for guard in guards if not self.sizes.knows(guard)]
        return list(map(self._read, graph.outputs))

    def number(self, value: object, dtype: object) -> object:
        """A 0-d tensor that holds a number."""
        import torch

        make = torch.ops.aten.scalar_tensor.default
        return self.call(make, value, dtype=as_torch(dtype), device=self.device())

    def row_major(self, tensor: object) -> object:
        """A contiguous copy."""
        import torch

        copy = torch.ops.aten.clone.default
        return self.call(copy, tensor, memory_format=torch.contiguous_format)

    def _assign(self, traced: Sequence[object], actual: Sequence[object]) -> None:
        for x, value in zip(traced, actual, strict=True):
            self.sizes.define(x, value)
            if isinstance(x, Variable):
                self._values[x] = value

    def _read(self, x: object, is_broadcast: bool = False) -> object:
        if isinstance(x, Variable):
            return self._values[x]
        if isinstance(x, np.ndarray):
            return self.constant(x, is_broadcast)
        return as_torch(self.sizes.read(x))

    def _write(self, node: Node) -> None:
        if node.op is SCALAR:
            number = self.number(self.sizes.read(node.kwargs["number"]), node.result.dtype)
            return self._assign([node.result], [number])
        if isinstance(node.op, ControlOp):
            operands, sizes = (list(map(self._read, x)) for x in (node.args, node.kwargs["sizes"]))
            return self._unpack(node, write_control(self, node, operands, sizes))
        names = [x for x in self._preferred if x.op is node.op] + _overloads()[node.op]
        call = next(filter(None, (name.spell(arguments_of(node) or {}) for name in names)))
        overload = _overload_of(call)
        args, kwargs = self._arguments(node, call)
        result = self.call(overload, *args, **kwargs)
        returns = overload._schema.returns
        if len(returns) == 1 and not str(returns[0].type).startswith("List"):
            return self._assign([node.result], [result])
        return self._unpack(node, result)

    def _unpack(self, node: Node, results: object) -> None:
        for index, x in enumerate(leaves(node.result)):
            if isinstance(x, Variable | Symbolic):
                self._assign([x], [self.call(operator.getitem, results, index)])

    def _arguments(self, node: Node, call: AtenCall) -> tuple[list[object], dict[str, object]]:
        import torch

        overload, tensors = _overload_of(call), [x for x in leaves(node.args) if x is not None]
        is_pointwise = torch.Tag.pointwise in overload.tags and bool(node.reads())
        arguments = dict(call.arguments)
        for name, x in arguments.items():
            # A number promotes as a 0-d tensor of the other operand's dtype does.
            is_number = type(x) is np.ndarray and not x.ndim and x.dtype == tensors[0].dtype
            arguments[name] = x.item() if is_number and call.takes_number(name) else x  # type: ignore[attr-defined]
        args, kwargs = call._replace(arguments=arguments).spelling(_required(overload))
        args, kwargs = substitute((args, kwargs), lambda x: self._read(x, is_pointwise))
        if not tensors and "device" in (x.name for x in overload._schema.arguments):
            kwargs["device"] = self.device()
        # Our values count as row-major and as starting their storage, where PyTorch's may not be.
        if call.schema.packet.startswith("as_strided"):
            args[0] = self.row_major(args[0])
        elif "view" in call.schema.packet and not self.is_row_major(args[0]):
            old, new = tensors[0], node.result
            if old.dtype.itemsize != new.dtype.itemsize or not _only_splits(old.shape, new.shape):
                args[0] = self.row_major(args[0])
        return args, kwargs


def _required(overload: torch._ops.OpOverload) -> int:
    """How many arguments it needs by position."""
    return sum(not (x.kwarg_only or x.has_default_value()) for x in overload._schema.arguments)
