"""The Graph that users hold: a flat graph with the signature of the function that it came from."""

from __future__ import annotations

import collections
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from decomp.graphs import printing
from decomp.graphs.calling import Convention, are_concrete
from decomp.graphs.kernels import Kernels
from decomp.graphs.tracing import capture
from prims.compile.emitter import program
from prims.compile.fusion import fuse
from prims.core import Attrs, Value
from prims.errors import TooLargeError
from prims.graph import FlatGraph
from prims.lazy import lazy
from prims.values import SCALAR, quiet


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

    def op_counts(self) -> collections.Counter[str]:
        """How many nodes apply each op, by its name."""
        return collections.Counter(
            node.op.name for node in self.flat.nodes if node.op is not SCALAR
        )

    def to_dot(self) -> str:
        """The graph in Graphviz's DOT language."""
        return printing.as_dot(self.flat, self.convention)

    def __str__(self) -> str:
        return printing.as_program(self.flat, self.convention)

    def __repr__(self) -> str:
        return f"<Graph {self.convention.name!r} of {len(self.flat.nodes)} nodes>"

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
