"""Graphs as straight-line Python that calls NumPy kernels.

No text from a user enters the source: kernels, constants and attributes are named globals.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from types import CodeType
from typing import Any

import numpy as np

from prims.core import Attrs, Rule
from prims.graph import Environment, FlatGraph, Node, Variable, is_symbolic, leaves, substitute
from prims.symbolic import Symbolic

#: Python compiles one long function in more than linear time, so a longer one runs in pieces.
_MOST_LINES = 1000


@functools.lru_cache(1024)
def _compiled(source: str) -> CodeType:
    return compile(source, "<primref plan>", "exec")


class Emitter:
    """The lines of one function, and the objects that they name."""

    def __init__(self, inputs: Sequence[object] = ()) -> None:
        self.globals: dict[str, Any] = {"__name__": __name__}
        self._constants: dict[int, str] = {}
        self.lines: list[str] = []
        self.parameters = [f"a{i}" for i in range(len(inputs))]
        pairs = zip(inputs, self.parameters, strict=True)
        self.names = {x: name for x, name in pairs if isinstance(x, Variable)}

    def constant(self, x: object) -> str:
        """The global name of `x`."""
        name = self._constants.setdefault(id(x), f"g{len(self._constants)}")
        self.globals[name] = x
        return name

    def name(self, x: object) -> str:
        """The name of a variable, or of any other object as a constant."""
        if isinstance(x, Variable):
            return self.names.setdefault(x, f"v{len(self.names)}")
        return self.constant(x)

    def expression(self, x: object) -> str:
        """The text of an argument. If it has symbols, it reads them from the local `sizes`."""
        if isinstance(x, Variable | np.ndarray):
            return self.name(x)
        found = leaves(x)
        template = f"sizes.read({self.constant(x)})" if Symbolic in map(type, found) else None
        if not (variables := [self.name(leaf) for leaf in found if isinstance(leaf, Variable)]):
            return template or self.constant(x)
        return f"{self.constant(_filled)}({template or self.constant(x)}, {', '.join(variables)})"

    def call(
        self, function: Rule, args: Iterable[object], kwargs: Attrs | None = None, out: str = ""
    ) -> str:
        """The text of a call, whose keywords are the names of parameters."""
        keywords = [f"{key}={self.expression(x)}" for key, x in (kwargs or {}).items()]
        arguments = [*map(self.expression, args), *keywords, *[f"out={out}"] * bool(out)]
        return f"{self.constant(function)}({', '.join(arguments)})"

    def kernel_call(self, node: Node, out: str = "") -> str:
        """The text that computes a node. A pointwise one can be told the array to fill."""
        return self.call(node.kernel(), node.args, node.kwargs, out)

    def define(self, name: str = "plan") -> Rule:
        """The function."""
        header = f"def {name}({', '.join(self.parameters)}):"
        exec(_compiled("\n    ".join([header, *self.lines])), self.globals)
        function: Rule = self.globals.pop(name)
        return function


def _filled(template: object, *values: object) -> object:
    """`template` with `values` in the places of its variables."""
    pending = iter(values)
    return substitute(template, lambda x: next(pending) if isinstance(x, Variable) else x)


def _unpacked(traced: object, result: object, sizes: Environment | None = None) -> list[object]:
    """The values of the variables among a node's results, which may also define symbols."""
    if sizes:
        sizes.define(traced, result)
    pairs = zip(leaves(traced), leaves(result), strict=True)
    return [np.asarray(value) for x, value in pairs if isinstance(x, Variable)]


def statement(code: Emitter, node: Node) -> str:
    """The line that computes a node and names its results, each of which is an array."""
    call, result = code.kernel_call(node), node.result
    defines = node.effectful and any(map(is_symbolic, leaves(result)))
    if isinstance(result, Variable) and not defines:
        array = call if result.shape else f"{code.constant(np.asarray)}({call})"
        return f"{code.name(result)} = {array}"
    if result is None:
        return call
    if type(result) is not tuple or defines or not all(getattr(x, "shape", ()) for x in result):
        call = f"{code.constant(_unpacked)}({code.constant(result)}, {call}{', sizes' * defines})"
    return f"[{', '.join(map(code.name, node.writes()))}] = {call}"


def program(graph: FlatGraph) -> Callable[..., tuple[Any, ...]]:
    """`graph` as a function of arrays, which frees each value after its last use.

    It serves every value of the graph's symbols, and checks the guards but no operand. It must be
    called with warnings off.
    """
    code = Emitter(graph.inputs)
    for node, dying in zip(graph.nodes, graph.last_reads, strict=True):
        if dying and isinstance(node.result, Variable):  # Taking over a name frees its value too.
            code.names[node.result], dying = code.name(dying[0]), dying[1:]
        code.lines += [statement(code, node), *(f"del {code.name(x)}" for x in dying)]
    returned = f"({''.join(f'{code.expression(x)}, ' for x in graph.outputs)})"
    if graph.guards or any("sizes" in line for line in (*code.lines, returned)):
        code.lines[:0] = [
            f"sizes = {code.constant(Environment)}({code.constant(graph.guards)})",
            f"sizes.define({code.constant(graph.inputs)}, [{', '.join(code.parameters)}])",
        ]
    if len(code.lines) <= _MOST_LINES:
        code.lines.append(f"return {returned}")
        return code.define()
    lines = iter([*code.lines, f"outputs = {returned}"])
    texts = iter(lambda: "\n".join(itertools.islice(lines, _MOST_LINES)), "")
    pieces = [compile(text, "<primref plan>", "exec") for text in texts]

    def run(*inputs: object) -> Any:
        scope = dict(zip(code.parameters, inputs, strict=True))
        for piece in pieces:
            exec(piece, code.globals, scope)
        return scope["outputs"]

    return run
