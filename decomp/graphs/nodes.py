"""A graph as back ends walk it: read-only nodes, over values that have names."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import optree
import sympy

from decomp.graphs.calling import Convention, Input, Output
from decomp.graphs.naming import Names
from prims import dtypes
from prims.compile.call import CallOp
from prims.core import Array
from prims.dtypes import DType
from prims.expressions import Expr
from prims.graph import FlatGraph, Node, Variable, bare_symbols, leaves, substitute
from prims.symbolic import Symbolic
from prims.values import SCALAR, array_under, as_value, number_type


@dataclass(frozen=True)
class GraphValue:
    """An input, a constant or a result. A size is an int or a SymPy expression.

    A Python number has the shape (). If sizes may depend on it, its name is that of a symbol.
    """

    name: str
    shape: tuple[int | Expr, ...]
    dtype: DType


@dataclass(frozen=True, eq=False)
class GraphNode:
    """One call: `results = op(*operands, **attributes)`."""

    op: str
    #: For a ref, also None or a tuple where its signature has those.
    operands: tuple[Any, ...]
    results: tuple[Any, ...]
    #: Every other argument, with the defaults: plain data, SymPy expressions or a Graph.
    attributes: Mapping[str, Any]
    #: What it came from, outermost first: a module, then the ops that were opened.
    origin: tuple[str, ...]


def _in_written_order(structure: optree.PyTreeSpec, items: list[Any]) -> list[Any]:
    """The leaves of a tree as its dicts list them. `items` has them in the order of sorted keys."""

    def positions(tree: Any) -> Iterator[int]:
        for x in optree.tree_leaves(tree, lambda x: isinstance(x, dict)):
            yield from positions(list(x.values())) if isinstance(x, dict) else [x]

    return [items[i] for i in positions(structure.unflatten(range(len(items))))]


def _tuples(x: object) -> object:
    return tuple(map(_tuples, x)) if isinstance(x, list | tuple | range) else x


class Listing:
    """The public parts of a graph. `nested` makes what stands for a region in an attribute."""

    def __init__(
        self,
        flat: FlatGraph,
        convention: Convention,
        nested: Callable[[FlatGraph, Convention], object],
    ) -> None:
        self.names, self._nested = Names(flat, convention), nested
        self._values: dict[int, GraphValue] = {}
        self._defined = {number.expr for number in bare_symbols(flat.inputs)}
        #: For each input of the flat graph that a call gives or the graph holds, its value.
        self.given = [
            self._number(x, label if not x.expr.is_Symbol else None)
            if isinstance(x, Symbolic)
            else self.value(x)
            for label, x in convention.inputs[: len(flat.inputs) - len(convention.derived)]
        ]
        self._nodes = [self._node(node) for node in flat.nodes]
        first = len(flat.outputs) - len(convention.written)
        new = dict(zip(convention.written, map(self.value, flat.outputs[first:]), strict=True))
        self.updates = MappingProxyType({self.given[i].name: x for i, x in new.items()})
        self.inputs = self._inputs(convention)

        def output(x: Any) -> GraphValue:
            if type(x) is Input:
                return new.get(x.position, self.given[x.position])
            return self._output(flat.outputs[x.position] if type(x) is Output else x)

        #: The leaves of the result that are tensors or numbers, one for each of the `outputs`.
        self.returned = [
            x
            for x in _in_written_order(convention.structure, convention.results)
            if type(x) in (Input, Output) or number_type(x)
        ]
        self.outputs, self.nodes = tuple(map(output, self.returned)), tuple(self._nodes)
        shown = map(self.names.expression, flat.guards)
        self.guards = tuple(guard for guard in shown if guard is not sympy.true)
        state = zip(self.given[len(self.inputs) :], convention.state.values(), strict=True)
        buffers = {value.name: array_under(as_value(tensor)) for value, tensor in state}
        self.constants = MappingProxyType(
            {name: _read_only(x) for name, x in (buffers | self.names.constants).items()}
        )

    def _inputs(self, convention: Convention) -> tuple[GraphValue, ...]:
        pending, inputs = iter(self.given), list[GraphValue]()
        for _, structure, traced in convention.parameters:
            found = [isinstance(x, Variable | Symbolic) and next(pending) for _, x in traced]
            inputs += filter(None, _in_written_order(structure, found))
        return tuple(inputs)

    def value(self, x: Variable | Array) -> GraphValue:
        """What users see of a variable or a constant."""
        if id(x) not in self._values:
            shape = tuple(map(self._shown, x.shape))
            self._values[id(x)] = GraphValue(self.names.of(x), shape, x.dtype)
        return self._values[id(x)]

    def _number(self, x: Symbolic, name: str | None = None) -> GraphValue:
        return GraphValue(name or self.names.expression(x).name, (), np.dtype(x.kind))

    def _shown(self, x: object) -> Any:
        if isinstance(x, Variable | np.ndarray):
            return self.value(x)
        if isinstance(x, Symbolic):
            return self.names.expression(x)
        return self._nested(*self.names.region(x)) if isinstance(x, CallOp) else x

    def _result(self, x: object) -> GraphValue | None:
        """A result of a node; None if it is known without the node, as an operand's size is."""
        if isinstance(x, Symbolic) and x.expr.is_Symbol and x.expr not in self._defined:
            return self._number(x)
        return self.value(x) if isinstance(x, Variable) else None

    def _node(self, node: Node) -> GraphNode:
        operands = substitute(_tuples(node.args), self._shown)
        attributes = {key: substitute(_tuples(x), self._shown) for key, x in node.kwargs.items()}
        results = () if node.result is None else tuple(map(self._result, leaves(node.result)))
        if node.effectful:
            self._defined.update(number.expr for number in bare_symbols(node.result))
        return GraphNode(node.op.name, operands, results, MappingProxyType(attributes), node.origin)

    def _output(self, x: Any) -> GraphValue:
        """The value of an output. A Python number gets a `scalar` node that makes it."""
        if not (kind := number_type(x)):
            return self.value(x)
        result = GraphValue(self.names.numbered("t"), (), dtypes.as_dtype(kind))
        attributes = MappingProxyType({"number": self._shown(x), "dtype": result.dtype})
        self._nodes.append(GraphNode(SCALAR.name, (), (result,), attributes, ()))
        return result


def _read_only(array: Any) -> Array:
    view: Array = array.view() if array.flags.writeable else array
    view.flags.writeable = False
    return view
