"""Graphs as straight-line Python that calls NumPy kernels.

No text from a user enters the source: kernels, constants and attributes are named globals.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from types import CodeType
from typing import Any

import numpy as np

from prims.dtypes import DType
from prims.graph import FlatGraph, Node, Variable


@functools.lru_cache(1024)
def _compiled(source: str) -> CodeType:
    return compile(source, "<primref plan>", "exec")


class Source:
    """The lines of one function, and the objects that they name."""

    def __init__(self, inputs: Sequence[Variable] = ()) -> None:
        self.globals: dict[str, Any] = {}
        self.lines: list[str] = []
        self.names = {x: f"a{i}" for i, x in enumerate(inputs)}
        self.parameters = list(self.names.values())

    def name(self, x: Any) -> str:
        """The name of a variable, or a new global name for any other object."""
        if isinstance(x, Variable):
            return self.names.setdefault(x, f"v{len(self.names)}")
        self.globals[name := f"g{len(self.globals)}"] = x
        return name

    def call(self, function: Any, args: Iterable[Any], kwargs: Any = None, extra: str = "") -> str:
        """The text of a call."""
        keywords = (f"{key}={self.name(value)}" for key, value in (kwargs or {}).items())
        arguments = [*map(self.name, args), *keywords, *([extra] if extra else [])]
        return f"{self.name(function)}({', '.join(arguments)})"

    def define(self, name: str = "plan") -> Any:
        """The function."""
        header = f"def {name}({', '.join(self.parameters)}):"
        exec(_compiled("\n    ".join([header, *self.lines])), self.globals)
        return self.globals.pop(name)


def kernel_of(node: Node) -> Callable[..., Any]:
    """The function that runs a node of a prim or of a fused op."""
    op: Any = node.op
    return op.kernel_for(node.args) if not hasattr(op, "run") else op.run  # type: ignore[no-any-return]


def program(graph: FlatGraph) -> Callable[..., list[Any]]:
    """A graph of fixed shapes as a function of arrays, which frees each value after its last use.

    It checks no operand, and must be called with warnings off.
    """
    source = Source(graph.inputs)
    for node, dying in zip(graph.nodes, graph.last_reads, strict=True):
        call = source.call(kernel_of(node), node.args, node.kwargs)
        if isinstance(node.result, Variable):
            call = call if node.result.shape else f"{source.name(np.asarray)}({call})"
            call = f"{source.name(node.result)} = {call}"
        elif isinstance(node.result, tuple):
            call = f"[{', '.join(map(source.name, node.result))}] = {call}"
        source.lines.append(call)
        source.lines += [f"del {source.name(x)}" for x in dying]
    source.lines.append(f"return [{', '.join(map(source.name, graph.outputs))}]")
    return source.define()  # type: ignore[no-any-return]


def block_program(graph: FlatGraph) -> tuple[Callable[..., None], list[DType]]:
    """A flat pointwise graph as `plan(*operands, out, *scratch)`, and the dtypes of the scratch.

    It allocates nothing: a scratch buffer is used again once its value is dead.
    """
    source = Source(graph.inputs)
    source.parameters.append("out")
    scratch: list[DType] = []
    free: dict[DType, list[str]] = {}
    for node, dying in zip(graph.nodes, graph.last_reads, strict=True):
        dtype = node.result.dtype
        if node.result is graph.outputs[0]:
            target = "out"
        elif free.get(dtype):
            target = free[dtype].pop()
        else:
            source.parameters.append(target := f"s{len(scratch)}")
            scratch.append(dtype)
        source.lines.append(source.call(kernel_of(node), node.args, node.kwargs, f"out={target}"))
        source.names[node.result] = target
        for x in dying:
            free.setdefault(x.dtype, []).append(source.names[x])
    if not graph.nodes:
        source.lines.append(f"out[...] = {source.name(graph.outputs[0])}")
    return source.define(), scratch
