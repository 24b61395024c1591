"""Graphs as text: as a program that a person would write, and in Graphviz's DOT language."""

import keyword
import re
from dataclasses import replace
from typing import Any

import numpy as np

from decomp.graphs.calling import Convention, Input, Output
from decomp.graphs.naming import Names
from decomp.names import displayed
from prims import dtypes
from prims.compile.call import CallOp
from prims.core import Array
from prims.expressions import Expr
from prims.graph import FlatGraph, Node, Variable, leaves, substitute
from prims.symbolic import Symbolic
from prims.values import SCALAR
from refs.core.ref import Ref


class _Text(str):
    """Text that stands in a container's repr as it is."""

    def __repr__(self) -> str:
        return str(self)


def _number(x: Expr) -> str:
    """An expression, with each odd name quoted."""
    return str(x.xreplace({s: type(s)(displayed(s.name)) for s in x.free_symbols}))


class _Printer:
    """One graph's values, under names that are identifiers."""

    def __init__(self, graph: FlatGraph, convention: Convention) -> None:
        self.graph, self.convention = graph, convention
        self.names: dict[int, str] = {}
        self.constants: list[Array] = []
        self._taken = {"prims", "refs"}
        self._numbers: dict[object, str] = {}
        self._given = Names(graph, convention)
        self._last_origin: tuple[str, ...] = ()
        for x in (*graph.inputs, *(x for node in graph.nodes for x in node.writes())):
            if isinstance(x, Variable):
                self._name(x)

    def _name(self, x: Variable | Array) -> None:
        name = _identifier(self._given.of(x))
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        self.names[id(x)] = name

    def type(self, x: object) -> str:
        """The annotation of a value."""
        if isinstance(x, Variable | np.ndarray):
            return f"{dtypes.INFO[x.dtype].short_name}[{', '.join(map(self.leaf, x.shape))}]"
        return "None" if x is None else x.kind.__name__ if type(x) is Symbolic else type(x).__name__

    def leaf(self, x: object) -> str:
        """One value as an expression."""
        if isinstance(x, Symbolic):
            if x.expr not in self._numbers:
                self._numbers[x.expr] = _number(self._given.expression(x))
            return self._numbers[x.expr]
        if isinstance(x, np.ndarray) and not x.ndim:
            return str(x[()]) if x.dtype in dtypes.ANY_FLOATING else repr(x.item())
        if isinstance(x, np.ndarray) and id(x) not in self.names:
            self._name(x)
            self.constants.append(x)
        if isinstance(x, CallOp):
            return self.names.get(id(x), "...")
        if isinstance(x, np.dtype):
            return dtypes.INFO[x].short_name
        if isinstance(x, type):
            return _identifier(x.__name__)
        return self.names.get(id(x)) or " ".join(repr(x).splitlines())

    def value(self, x: object) -> str:
        """A nested argument as an expression."""
        return repr(substitute(x, lambda leaf: _Text(self.leaf(leaf))))

    def callee(self, node: Node) -> str:
        """The op, as code would name it."""
        is_ours = isinstance(node.op, Ref) and node.op.is_built_in
        return f"{'refs.' * is_ours}{displayed(node.op.name)}"

    def arguments(self, node: Node) -> str:
        """The arguments of a node, as one would write them."""
        op, args, kwargs = node.op, list(node.args), node.kwargs
        if isinstance(op, Ref):
            args, kwargs = op.spelled(op.arguments_of(args, kwargs))
        keywords = (f"{displayed(key)}={self.value(x)}" for key, x in kwargs.items())
        return ", ".join([*map(self.value, args), *keywords])

    def regions(self, node: Node) -> list[str]:
        """The lines that define a function for each graph that a node holds."""
        lines = []
        for key, x in node.kwargs.items():
            if isinstance(x, CallOp):
                self.names[id(x)] = name = self._given.numbered(f"{key}_")
                graph, convention = self._given.region(x)
                lines += as_program(graph, replace(convention, name=name)).splitlines()
        return lines

    def origin(self, node: Node) -> list[str]:
        """Where a node came from, unless the node before it came from there too."""
        name, origin = self.convention.name, tuple(node.origin)
        if origin and origin[0].rpartition(".")[2] == name:
            origin = origin[1:]  # The graph is that of this very op.
        is_new, self._last_origin = origin != self._last_origin, origin
        return [" > ".join(map(displayed, origin or [name]))] * is_new

    def statement(self, node: Node) -> str:
        """A node as an assignment."""
        call = f"{self.callee(node)}({self.arguments(node)})"
        if node.op is SCALAR:
            call = "{dtype}({number})".format_map({k: self.leaf(x) for k, x in node.kwargs.items()})
        results = leaves(node.result)
        targets = [self.leaf(x) if isinstance(x, Variable | Symbolic) else "_" for x in results]
        note = self.origin(node)
        if isinstance(node.result, Variable | Symbolic):
            call = f"{targets[0]}: {self.type(node.result)} = {call}"
        elif node.result is not None and results:
            call = f"{', '.join(targets)}{',' * (len(results) == 1)} = {call}"
            note.insert(0, ", ".join(map(self.type, results)))
        return f"{call}  # {'; '.join(note)}" if note else call

    def results(self) -> list[Any]:
        """The value of each leaf of the function's result."""
        sources: dict[Any, Any] = {Input: self.graph.inputs, Output: self.graph.outputs}
        results = self.convention.results
        return [sources[type(x)][x.position] if type(x) in sources else x for x in results]

    def updates(self) -> list[tuple[Any, Any]]:
        """Each written input, beside its new value."""
        written = [self.graph.inputs[index] for index in self.convention.written]
        return list(zip(written, self.graph.outputs[-len(written) :], strict=False))


def _identifier(name: str) -> str:
    name = re.sub(r"\W", "_", name, flags=re.ASCII)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"_{name}"


def as_program(graph: FlatGraph, convention: Convention) -> str:
    """The graph as a Python function, with its guards as assertions."""
    printer = _Printer(graph, convention)
    body = [x for node in graph.nodes for x in (*printer.regions(node), printer.statement(node))]
    body += [f"prims.copy_to({printer.leaf(x)}, {printer.leaf(y)})" for x, y in printer.updates()]
    returned, types = (
        repr(convention.structure.unflatten(_Text(show(x)) for x in printer.results()))
        for show in (printer.leaf, printer.type)
    )
    guards = [f"assert {printer.leaf(guard)}" for guard in graph.guards]
    late = [guard.depends_on_data for guard in graph.guards]
    lines = [
        *(f"{printer.leaf(x)}: {printer.type(x)} = {_data(x)}" for x in printer.constants),
        *(guard for guard, is_late in zip(guards, late, strict=True) if not is_late),
        *body,
        *(guard for guard, is_late in zip(guards, late, strict=True) if is_late),
        f"return {returned}",
    ]
    taken = graph.inputs[: len(graph.inputs) - len(convention.derived)]
    parameters = ", ".join(f"{printer.leaf(x)}: {printer.type(x)}" for x in taken)
    return "\n    ".join([f"def {_identifier(convention.name)}({parameters}) -> {types}:", *lines])


def _data(constant: Array) -> str:
    if constant.size > 8:
        return "..."
    return repr(np.vectorize(_Text, [object])(constant).tolist()) if constant.size else "[]"


def _quoted(*lines: str) -> str:
    """A DOT string. Graphviz reads escapes and HTML entities in one, so both are disarmed."""
    escaped = (re.sub(r'["\\]', r"\\\g<0>", line).replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def as_dot(graph: FlatGraph, convention: Convention) -> str:
    """The graph in DOT: a box for each node, and an ellipse for each input, constant and result."""
    printer = _Printer(graph, convention)
    lines = ["node [shape=box, fontname=monospace]"]
    sources: dict[int, str] = {}

    def terminal(name: str, *label: str) -> str:
        lines.append(f"{name} [shape=ellipse, label={_quoted(*label)}]")
        return name

    def connect(x: object, target: str) -> None:
        if isinstance(x, np.ndarray) and x.ndim and id(x) not in sources:
            sources[id(x)] = terminal(f"c{len(sources)}", printer.leaf(x), printer.type(x))
        if id(x) in sources:
            lines.append(f"{sources[id(x)]} -> {target}")

    for index, x in enumerate(graph.inputs):
        sources[id(x)] = terminal(f"in{index}", printer.leaf(x), printer.type(x))
    for index, node in enumerate(graph.nodes):
        regions = printer.regions(node)
        results = ", ".join(f"{printer.leaf(x)}: {printer.type(x)}" for x in node.writes())
        label = _quoted(f"{displayed(node.op.name)}({printer.arguments(node)})", results)
        tooltip = _quoted(" > ".join(map(displayed, node.origin)), *regions)
        lines.append(f"n{index} [label={label}, tooltip={tooltip}]")
        for x in leaves(node.args):
            connect(x, f"n{index}")
        sources |= dict.fromkeys(map(id, node.writes()), f"n{index}")
    for index, x in enumerate(printer.results()):
        connect(x, terminal(f"out{index}", f"result {index}", printer.type(x)))
    for index, (x, new) in enumerate(printer.updates()):
        connect(new, terminal(f"update{index}", f"new {printer.leaf(x)}", printer.type(x)))
    return "\n  ".join([f"digraph {_quoted(displayed(convention.name))} {{", *lines]) + "\n}\n"
