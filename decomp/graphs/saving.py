"""A graph as JSON and tensors, for a file or a pickle. docs/file-formats.md gives the format."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from decomp.graphs.calling import Convention, Input, Output
from decomp.graphs.encoding import Encoder, Json
from decomp.graphs.nodes import GraphNode, GraphValue, Listing
from decomp.graphs.tracing import TensorSpec, capture
from prims.cache import frozen
from prims.core import Array, using
from prims.dtypes import get_default_dtype, with_default
from prims.graph import FlatGraph, Node, Variable, leaves, substitute
from prims.symbolic import Symbolic
from prims.values import number_type
from refs.core.ref import Ref

FORMAT, VERSION = "primref.graph", 1
#: What is kept of a symbol that a user made, so that it equals its loaded self.
ASSUMPTIONS = ("integer", "real", "nonnegative", "positive")


def varies(leaf: object) -> bool:
    """Whether a leaf of a node's arguments is an input of its op's saved body."""
    return isinstance(leaf, Variable | np.ndarray | Symbolic)


class Document:
    """What is stored of a graph. With `objects`, it takes what JSON cannot hold, for a pickle."""

    def __init__(
        self, flat: FlatGraph, convention: Convention, objects: list[object] | None = None
    ) -> None:
        self.tensors: dict[str, Array] = {}
        self.objects = objects
        #: Each tensor's name, by its address and layout. `tensors` keeps the address in use.
        self._keys: dict[Hashable, str] = {}
        self._bodies: list[Json] = []
        self._positions: dict[Hashable, int] = {}
        with using(trace=None, vmaps=(), overrides={}):
            self.json = _GraphWriter(self, flat, convention).graph() | {"bodies": self._bodies}

    def constant(self, name: str, x: Array) -> Json:
        """Store `x` once, with its dims in their order in memory, on which rounding may depend."""
        order = sorted(range(x.ndim), key=lambda dim: -abs(x.strides[dim]))
        is_plain = x.flags.c_contiguous or 0 in x.strides
        stored = x if is_plain else x.transpose(order)
        place = stored.ctypes.data if stored.ndim else stored.tobytes()
        key = place, stored.shape, stored.strides, stored.dtype
        if key not in self._keys:
            while name in self.tensors or name == "__metadata__":
                name += "_"
            self._keys[key], self.tensors[name] = name, stored
        permutation = {} if is_plain else {"permutation": np.argsort(order).tolist()}
        return {"tensor": self._keys[key], **permutation}

    def body(self, op: Ref, node: Node) -> int:
        """Store what an op from `define_op` computes in calls like `node`, and say where."""
        form = frozen((node.args, dict(node.kwargs)), _type_key)
        if (key := (op, node.default_dtype, form)) not in self._positions:
            traced = with_default(node.default_dtype or get_default_dtype(), _body, op, node)
            parameters = {name: p.kind.name.lower() for name, p in op.signature.parameters.items()}
            graph = _GraphWriter(self, *traced).graph()
            self._positions[key] = len(self._bodies)
            self._bodies.append({"parameters": parameters, "graph": graph})
        return self._positions[key]


def _type_key(x: object) -> Hashable:
    return (x.dtype, frozen(x.shape)) if isinstance(x, Variable | np.ndarray) else id(x)


def _body(op: Ref, node: Node) -> tuple[FlatGraph, Convention]:
    """The graph of a call, with a symbol of its own for each symbolic size or number in it."""
    symbols: dict[Hashable, Symbolic] = {}

    def renamed(x: Any, is_size: bool = True) -> Any:
        if not isinstance(x, Symbolic):
            return x
        own = Symbolic.named(f"s{len(symbols)}", x.kind, is_size, x.example)
        return symbols.setdefault(x.expr, own)

    def spec(x: Any) -> object:
        if isinstance(x, Symbolic):
            return renamed(x, bool(x.kind is int and x.expr.is_nonnegative))
        return TensorSpec(tuple(map(renamed, x.shape)), x.dtype)

    def call(given: dict[str, object]) -> object:
        pending = iter(given.values())
        return op.open(substitute(arguments, lambda x: next(pending) if varies(x) else x))

    arguments = op.arguments_of(node.args, node.kwargs)
    inputs = {f"a{i}": spec(x) for i, x in enumerate(filter(varies, leaves(arguments)))}
    return capture(call, inputs, op.name)


class _GraphWriter:
    """The JSON of one graph: the whole, or one inside a node."""

    def __init__(self, document: Document, flat: FlatGraph, convention: Convention) -> None:
        self.document, self.flat, self.convention = document, flat, convention
        # What the user assumed of a symbol could simplify a guard away.
        ours = {name: x for name, x in convention.declared.items() if name != x.name}
        nested = functools.partial(_GraphWriter, document)
        self.listing = Listing(flat, replace(convention, declared=ours), nested)
        self.data = self._encoder(self._graph_or_number)
        self.operands = self._encoder(self._operand)

    def _encoder(self, special: Callable[[object], Json]) -> Encoder:
        return Encoder(special, self.document.objects)

    def _graph_or_number(self, x: object) -> Json:
        if isinstance(x, _GraphWriter):
            return {"graph": x.graph()}
        if isinstance(x, GraphValue):
            return {"value": x.name}
        return self.data(self.listing.names.expression(x)) if isinstance(x, Symbolic) else None

    def _operand(self, x: object) -> Json:
        return x.name if isinstance(x, GraphValue) else {"text": x} if type(x) is str else None

    def graph(self) -> Json:
        """All that `loading` needs to make the graph again."""
        listing, symbols = self.listing, self.listing.names.symbols
        nodes = zip(listing.nodes, self.flat.nodes, strict=False)
        return {
            "name": self.convention.name,
            "symbols": {shown.name: self._symbol(x) for shown, x in symbols.values()},
            "inputs": list(map(self._value, listing.inputs)),
            "constants": {n: self.document.constant(n, x) for n, x in listing.constants.items()},
            "guards": list(map(self.data, listing.guards)),
            "nodes": [
                *(self._node(shown) | self._context(node) for shown, node in nodes),
                *map(self._node, listing.nodes[len(self.flat.nodes) :]),
            ],
            "outputs": [x.name for x in listing.outputs],
            "updates": {name: x.name for name, x in listing.updates.items()},
            "call": self._call(),
        }

    def _symbol(self, x: Symbolic) -> Json:
        shown = self.convention.declared.get(x.expr.name, x.expr)
        return {
            "type": x.kind.__name__,
            "is_size": bool(x.expr.is_nonnegative),
            "from_data": x.depends_on_data,
            "example": self.data(x.example),
            "assumptions": [fact for fact in ASSUMPTIONS if shown.assumptions0.get(fact)],
        }

    def _value(self, x: GraphValue | None) -> Json:
        return x and {"name": x.name, "dtype": x.dtype.name, "shape": self.data(x.shape)}

    def _node(self, node: GraphNode) -> Json:
        return {
            "op": node.op,
            "operands": self.operands(node.operands),
            "attributes": {key: self.data(x) for key, x in node.attributes.items()},
            "results": list(map(self._value, node.results)),
            "origin": node.origin,
        }

    def _context(self, node: Node) -> Json:
        """What a ref's result depends on beside its arguments: a default dtype, a user's body."""
        found: Json = {"default_dtype": node.default_dtype.name} if node.default_dtype else {}
        if isinstance(node.op, Ref) and not node.op.is_built_in:
            found["body"] = self.document.body(node.op, node)
        return found

    def _call(self) -> Json:
        """How Python's arguments and result hold the inputs and outputs, and what they must be."""
        convention, listing, guards = self.convention, self.listing, self.convention.guards
        names = [x.name for x in listing.given]
        given = iter(listing.given)
        outputs = {x.position: i for i, x in enumerate(listing.returned) if type(x) is Output}

        def argument(x: object) -> object:
            if not isinstance(x, Variable | Symbolic):
                return x
            value = next(given)
            return x if isinstance(x, Symbolic) else value

        def result(x: object) -> Json:
            if type(x) is Input:
                return {"value": names[x.position]}
            if type(x) is not Output:
                return None
            number = self.flat.outputs[x.position]
            return self.data(number) if number_type(number) else {"output": outputs[x.position]}

        return {
            "arguments": {
                name: self.data(structure.unflatten(argument(x) for _, x in traced))
                for name, structure, traced in convention.parameters
            },
            "result": self._encoder(result)(convention.structure.unflatten(convention.results)),
            "weights": listing.names.weights(),
            "buffers": names[len(listing.inputs) :],
            "written_without_grad": [names[i] for i, on in convention.written.items() if not on],
            "underivable": convention.underivable,
            "strides": {names[i]: self.data(tuple(x)) for i, x in guards.strides.items()},
            "at_storage_start": [names[i] for i in guards.at_start],
            "reads_grad_mode": guards.reads_grad_mode,
            "enables_grad": guards.enables_grad,
        }
