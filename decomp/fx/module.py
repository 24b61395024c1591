"""`Graph.to_fx`: a graph as a `torch.fx.GraphModule` of ATen ops."""

from __future__ import annotations

import functools
import keyword
import operator
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from decomp.fx.arguments import Prologue, with_prologue
from decomp.fx.sizes import guards_of
from decomp.fx.writing import Writer, leaf_of, writable
from decomp.graphs import graph as graphs
from decomp.graphs.calling import Input
from decomp.graphs.records import Record
from decomp.oracle.pytorch import library, to_tensor
from prims.compile.call import CallOp
from prims.core import Array

if TYPE_CHECKING:
    import torch

#: The ops whose result is row-major, and those whose result is if their first operand is.
_ROW_MAJOR = ("mm", "bmm", "addmm", "arange", "full", "scalar_tensor")
_KEEPING_ORDER = ("view", "unsqueeze", "squeeze", "alias", "_to_copy", "clone")


class _FxWriter(Writer):
    """Adds each call to an FX graph."""

    def __init__(self, names: dict[int, str]) -> None:
        super().__init__()
        self.graph = library().fx.Graph()
        #: By its path in the module, each tensor and each region that the graph holds.
        self.buffers: dict[str, torch.Tensor | torch.fx.GraphModule] = {}
        self._names = names
        self._constants: dict[int, tuple[object, Array]] = {}
        self._row_major: set[object] = set()
        self._device: object = None
        #: In a region of control flow, the input that has the device.
        self._anchor: object = None

    @property
    def needs_device(self) -> bool:
        """Whether the last placeholder is the device."""
        return self._device is not None

    def input(self, name: str, is_row_major: bool = False) -> torch.fx.Node:
        """A new last placeholder."""
        placeholders = self.graph.find_nodes(op="placeholder")
        place = self.graph.inserting_after(placeholders[-1]) if placeholders else None
        with place or self.graph.inserting_before():
            node = self.graph.placeholder(re.sub(r"\W", "_", name, flags=re.ASCII))
        node.target = node.name
        self._row_major.update([node] * is_row_major)
        return node

    def buffer(self, name: str, array: Array) -> torch.fx.Node:
        """A copy of `array` in the module, under `name` if that can be an attribute's."""
        parts = name.split(".")
        is_plain = all(
            re.fullmatch(r"\w+", x, re.ASCII) and not keyword.iskeyword(x) for x in parts
        )
        if not is_plain or name in self.buffers or not _reserved().isdisjoint(parts):
            name = f"_constant{len(self.buffers)}"
        self.buffers[name] = to_tensor(np.asarray(array, order="C"))
        self._row_major.add(node := self.graph.get_attr(name))
        return node

    def constant(self, array: Array, is_broadcast: bool) -> object:
        # A region may hold no tensor.
        if not array.ndim and (self._anchor is not None or not is_broadcast):
            return self.number(array.item(), array.dtype)
        if id(array) not in self._constants:
            self._constants[id(array)] = self.buffer(self._names.get(id(array), ""), array), array
        return self._constants[id(array)][0]

    def device(self) -> object:
        if self._anchor is not None and self._device is None:
            self._device = self.call(getattr, self._anchor, "device")
        self._device = self._device or self.input("target_device")
        return self._device

    def call(self, function: object, /, *args: object, **kwargs: object) -> object:
        torch, node = library(), self.graph.call_function(function, args, kwargs)
        name = _packet(node)
        tensors = (x.args[0] if _packet(x) == "expand" else x for x in node.all_input_nodes)
        if (
            name in _ROW_MAJOR
            or kwargs.get("memory_format") == torch.contiguous_format
            or (
                name in _KEEPING_ORDER
                and "memory_format" not in kwargs
                and args[0] in self._row_major
            )
            or (
                name not in _KEEPING_ORDER
                and torch.Tag.pointwise in getattr(function, "tags", ())
                and self._row_major.issuperset(tensors)
            )
        ):
            self._row_major.add(node)
        return node

    def region(
        self, region: CallOp, gather: Callable[[list[object]], object], spare: int
    ) -> object:
        inner, traced = _FxWriter({}), region.graph.inputs
        inputs = [inner.input(f"a{index}") for index in range(len(traced) + spare)]
        inner._anchor = inputs[-1 if spare else 0]
        inner.graph.output(gather(inner.run_region(region, inputs)))
        name = f"_region{len(self.buffers)}"
        self.buffers[name] = library().fx.GraphModule(inner.buffers, inner.graph)
        return self.graph.get_attr(name)

    def is_row_major(self, tensor: object) -> bool:
        return tensor in self._row_major

    def require(self, condition: object, text: str) -> None:
        message = f"this call breaks the guard {text}, which tracing assumed."
        self.call(library().ops.aten._assert_scalar.default, condition, message)

    def unaliased(self, x: object, held: Iterable[object]) -> object:
        """`x`, or a copy if it may lie in the memory of a buffer or of one of `held`."""
        base = x
        while getattr(base, "op", None) == "call_function":
            assert isinstance(base, library().fx.Node)
            if not (base.target is operator.getitem or getattr(base.target, "is_view", False)):
                return x
            base = base.args[0]
        is_shared = getattr(base, "op", None) == "get_attr" or any(base is y for y in held)
        return self.call(library().ops.aten.clone.default, x) if is_shared else x


def _packet(node: torch.fx.Node) -> str:
    return getattr(getattr(node.target, "overloadpacket", None), "__name__", "")


@functools.cache
def _reserved() -> frozenset[str]:
    """The attributes that a GraphModule has already."""
    fx = library().fx
    return frozenset(dir(fx.GraphModule({}, fx.Graph())))


@functools.cache
def _register(kind: type[Record]) -> None:
    """`torch.export.save` refuses a named tuple whose class it has not been told of."""
    name = f"primref.Record{kind._fields}"
    library().utils._pytree._register_namedtuple(kind, serialized_type_name=name)


def to_fx(graph: graphs.Graph) -> torch.fx.GraphModule:
    """See `Graph.to_fx`."""
    torch = library()
    flat, convention = (graph := writable(graph)).flat, graph.convention
    writer = _FxWriter({id(x): name for name, x in graph.constants.items() if x.ndim})
    prologue = Prologue(convention, [x for x in guards_of(flat) if not x.depends_on_data])
    in_place = {*convention.written, *(x.position for x in convention.results if type(x) is Input)}
    passed = enumerate(convention.inputs[: len(prologue.inputs)])
    inputs = [writer.input(name, index not in in_place) for index, (name, _) in passed]
    inputs += [writer.buffer(name, np.asarray(x)) for name, x in convention.state.items()]
    symbols = convention.inputs[len(inputs) :]
    for (_, symbol), (index, *rest) in zip(symbols, convention.derived, strict=True):
        writer.sizes.derive(symbol, inputs[index], *rest)

    outputs = writer.run(flat, inputs, [x for x in guards_of(flat) if x.depends_on_data])
    targets = [inputs[index] for index in convention.written]
    outputs = [writer.unaliased(x, targets) for x in outputs]
    for target, value in zip(targets, outputs[len(outputs) - len(targets) :], strict=True):
        writer.call(torch.ops.aten.copy_.default, target, value)
    result = convention.structure.unflatten(leaf_of(x, inputs, outputs) for x in convention.results)
    torch.utils._pytree.tree_leaves(result, lambda x: isinstance(x, Record) and _register(type(x)))
    writer.graph.output(result)
    with_prologue(writer.graph, prologue.finish(in_place, writer.needs_device))
    return torch.fx.GraphModule(writer.buffers, writer.graph)


graphs.EXPORTERS["fx"] = to_fx
