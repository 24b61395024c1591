"""The Graph that users hold: a flat graph with the signature of the function that it came from."""

from __future__ import annotations

import collections
import inspect
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from decomp.files import (
    FileFormatError,
    one_line,
    read_metadata,
    read_tensors,
    require_writable,
    write_tensors,
)
from decomp.graphs import printing
from decomp.graphs.calling import Convention, are_concrete
from decomp.graphs.kernels import Kernels
from decomp.graphs.loading import from_document
from decomp.graphs.nodes import GraphNode, GraphValue, Listing
from decomp.graphs.saving import FORMAT, VERSION, Document
from decomp.graphs.tracing import capture
from prims.compile.emitter import program
from prims.compile.fusion import fuse
from prims.control.ops import all_nodes
from prims.core import Array, Attrs, Value
from prims.errors import TooLargeError
from prims.expressions import Expr
from prims.graph import FlatGraph
from prims.lazy import lazy
from prims.transforms.assumptions import Assumptions
from prims.values import SCALAR, quiet

#: What makes a Graph another library's. `decomp.fx` lies above this module, and adds its own.
EXPORTERS: dict[str, Callable[[Graph], object]] = {}


class Graph:
    """A functional program, made by `trace` or `lower`, that is called like its function.

    It takes Tensors or arrays and returns Tensors, also under `grad`, `vmap` and `trace`. It
    updates the arguments that the function wrote to. A result is new, unless it is an argument.
    """

    def __init__(self, flat: FlatGraph, convention: Convention) -> None:
        #: The nodes, from flat inputs to flat outputs.
        self.flat = flat
        #: How those inputs and outputs stand for the function's arguments and results.
        self.convention = convention

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        return self.convention.call(self._run, args, kwargs)

    def run(
        self,
        /,
        *args: object,
        kernels: Mapping[Any, Callable[..., Any]] | None = None,
        **kwargs: object,
    ) -> Any:
        """Call the graph with `kernels`, by op or name, in place of ours.

        A kernel takes NumPy arrays by position and attributes by keyword, and returns arrays.
        """
        if not kernels:
            return self(*args, **kwargs)
        return self.convention.call(Kernels(kernels, self.flat).run, args, kwargs)

    @property
    def inputs(self) -> tuple[GraphValue, ...]:
        """The tensors and symbolic numbers that a call gives, in its order."""
        return self._listing.inputs

    @property
    def outputs(self) -> tuple[GraphValue, ...]:
        """The tensors and numbers of the result, in its order."""
        return self._listing.outputs

    @property
    def updates(self) -> Mapping[str, GraphValue]:
        """By its name, the new value of each input or buffer that a call writes."""
        return self._listing.updates

    @property
    def constants(self) -> Mapping[str, Array]:
        """By name, the read-only arrays that nodes use: parameters, buffers and numbers."""
        return self._listing.constants

    @property
    def guards(self) -> tuple[Expr, ...]:
        """The SymPy relations that the symbols must satisfy."""
        return self._listing.guards

    @property
    def nodes(self) -> tuple[GraphNode, ...]:
        """The calls, in order. Each operand is an input, a constant or an earlier result."""
        return self._listing.nodes

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph and its constants as one safetensors file, which `decomp.load` reads.

        If that fails, what was at `path` stays as it was.
        """
        require_writable(path := Path(path))
        try:
            document = Document(self.flat, self.convention)
        except ValueError as error:
            raise ValueError(f"cannot save the graph: {error}") from None
        text = json.dumps(document.json, allow_nan=False, separators=(",", ":"))
        metadata = {"format": FORMAT, "version": str(VERSION), "graph": text}
        write_tensors(path, document.tensors, metadata)

    def __getstate__(self) -> tuple[object, ...]:
        document = Document(self.flat, self.convention, objects=[])
        return VERSION, json.dumps(document.json), document.tensors, document.objects

    def __setstate__(self, state: tuple[int, str, dict[str, Array], list[object]]) -> None:
        version, text, tensors, objects = state
        if version != VERSION:
            raise ValueError(f"the graph has version {version}, and this primref reads {VERSION}.")
        frozen = {name: Assumptions().constant_for(x) for name, x in tensors.items()}
        self.flat, self.convention = from_document(json.loads(text), frozen, objects)

    def op_counts(self) -> collections.Counter[str]:
        """How many nodes apply each op, by its name, within control flow too."""
        nodes = all_nodes(self.flat)
        return collections.Counter(node.op.name for node in nodes if node.op is not SCALAR)

    def to_fx(self) -> Any:
        """A `torch.fx.GraphModule` of ATen ops that is called like the graph, on PyTorch's tensors.

        Its buffers are copies of the graph's constants and state. It runs on any device.

        Raises:
            LoweringError: for a prim that ATen cannot express.
        """
        return EXPORTERS["fx"](self)

    def to_dot(self) -> str:
        """The graph in Graphviz's DOT language."""
        return printing.as_dot(self.flat, self.convention)

    def __str__(self) -> str:
        return printing.as_program(self.flat, self.convention)

    def __repr__(self) -> str:
        return f"<Graph {self.convention.name!r} of {len(self.flat.nodes)} nodes>"

    @lazy
    def _listing(self) -> Listing:
        return Listing(self.flat, self.convention, Graph)

    @lazy
    def _program(self) -> Callable[..., Sequence[object]]:
        return program(fuse(self.flat))

    def _run(self, values: Sequence[Value]) -> Sequence[object]:
        if not are_concrete(values):
            return self.flat.evaluate(*values)
        try:
            return quiet().run(self._program, *values)
        except MemoryError as error:
            raise TooLargeError(f"a value of the graph is too large. {error}.") from None


def load(path: str | os.PathLike[str]) -> Graph:
    """The graph that `Graph.save` wrote. Its constants are mapped from the file, not copied.

    It needs no PyTorch, and runs no code from the file.

    Raises:
        ValueError: if the file is damaged, holds something else, or is of a newer version.
    """
    metadata = read_metadata(path := Path(path), FORMAT, VERSION, "a saved graph")
    tensors = read_tensors(path)
    try:
        return Graph(*from_document(json.loads(metadata["graph"]), tensors))
    except Exception as error:  # A damaged file may hold anything anywhere.
        said = one_line(error).removesuffix(".")
        why = f"it lacks the field {said}" if type(error) is KeyError else said
        place = "".join(f" {note}" for note in getattr(error, "__notes__", ())[-1:])
        raise FileFormatError(path, f"its graph is not valid{place}: {why}.") from error


def trace(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
    """The functional graph of `function(*args, **kwargs)`, with each ref as one node.

    Tensors, arrays and TensorSpecs, in any nesting of tuples, lists and dicts, become its inputs;
    their data is not read. Every other argument is a constant of the graph.
    """
    if not callable(function):
        raise TypeError(f"trace: expected a function, got {type(function).__name__}.")
    names = _positional_names(function, len(args), kwargs)

    def call(arguments: dict[str, Any]) -> Any:
        return function(*(arguments[n] for n in names), **{n: arguments[n] for n in kwargs})

    name = getattr(function, "__name__", "<lambda>")
    arguments = dict(zip(names, args, strict=True)) | kwargs
    return Graph(*capture(call, arguments, "graph" if name == "<lambda>" else name))


def _positional_names(function: Callable[..., Any], count: int, taken: Attrs) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        parameters = []
    names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL and p.name not in taken]
    spare = (f"arg{i}" for i in range(2 * count + len(taken)))
    return [*names, *(name for name in spare if name not in names and name not in taken)][:count]
