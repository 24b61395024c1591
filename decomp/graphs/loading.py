"""Making a graph again from its JSON and tensors. Each node is checked by its op's shape rule."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optree
import sympy

from decomp.graphs.calling import Convention, Input, Output, Parameter
from decomp.graphs.encoding import DTYPES, KINDS, Decoder, Json, looked_up, op_named, typed
from decomp.graphs.guards import Guards
from decomp.graphs.saving import ASSUMPTIONS, varies
from decomp.graphs.tracing import derive_symbols, labelled
from decomp.names import LOADED, is_reserved
from prims import dtypes
from prims.compile.call import CallOp
from prims.core import Array, Op, Shape, Spec, Value
from prims.expressions import Expr
from prims.graph import FlatGraph, Node, Variable, bare_symbols, leaves, substitute
from prims.signatures import NormalForm
from prims.symbolic import Symbolic, example_of
from prims.transforms.tape import Tape
from prims.transforms.tracing import Trace
from refs.core import as_tensor, value_of
from refs.core.ref import REFS, Ref
from refs.core.results import Result

#: The most nodes in the traced body of one ref, beside a few for each of its results.
_MOST_NODES = 20_000
_KINDS_OF_PARAMETER = {
    name.lower(): x for name, x in vars(inspect.Parameter).items() if name.isupper()
}


class LoadedOp(Ref):
    """An op from `define_op`, with the body that was saved for calls of certain shapes."""

    def __init__(
        self,
        name: str,
        signature: inspect.Signature,
        graph: tuple[FlatGraph, Convention],
        operands: Sequence[object],
        attrs: Mapping[str, object],
    ) -> None:
        flat, convention = graph

        def body(*args: object, **kwargs: object) -> object:
            found = leaves(self.arguments(args, kwargs))
            given = [x for x, is_input in zip(found, inputs, strict=True) if is_input]
            return convention.call(lambda values: flat.evaluate(*values), given, {})

        vars(body).update(__signature__=signature)
        super().__init__(body, name, Result.VIEW)
        self.is_built_in, self.function = False, self.decomposition
        self.tensor_parameters = frozenset(signature.parameters.keys() - attrs.keys())
        inputs = list(map(varies, leaves(self.arguments_of(operands, attrs))))
        self._first = LOADED.setdefault(name, self)

    @property
    def canonical(self) -> Op:
        """The op that this process has defined under its name, or else the first one loaded."""
        return REFS.get(self.name, self._first)


def from_document(
    document: Json, tensors: Mapping[str, Array], objects: list[Any] | None = None
) -> tuple[FlatGraph, Convention]:
    """The graph that `Document` stored."""
    return _GraphReader(_Store(document["bodies"], tensors, objects), document).graph()


class _Store:
    """What the graphs of one document share."""

    def __init__(
        self, bodies: Json, tensors: Mapping[str, Array], objects: list[Any] | None
    ) -> None:
        self.tensors, self.objects = tensors, objects
        self._bodies = dict(enumerate(bodies))
        self._ops: dict[int, LoadedOp] = {}

    def op(self, node: Json, operands: Sequence[object], attrs: Mapping[str, object]) -> Op:
        """The op of a node."""
        if "body" not in node:
            return op_named(node["op"])
        if (index := typed(int, node["body"])) not in self._ops:
            body = self._bodies.pop(index)  # So that none can contain itself.
            signature = inspect.Signature(
                [
                    inspect.Parameter(name, looked_up(_KINDS_OF_PARAMETER, kind, "kind"))
                    for name, kind in body["parameters"].items()
                ]
            )
            graph = _GraphReader(self, body["graph"]).graph()
            name = typed(str, node["op"])
            if is_reserved(name):
                raise ValueError(f"it gives the built-in op {name} a body")
            self._ops[index] = LoadedOp(name, signature, graph, operands, attrs)
        return self._ops[index]


class _GraphReader:
    """The values and the symbols of one graph, by name."""

    def __init__(self, store: _Store, saved: Json) -> None:
        self.store, self.saved, self.trace = store, saved, Trace("refs")
        self.values: dict[str, Any] = {}
        readers = {"value": self._read, "output": self._returned, "graph": self._region}
        self.data = Decoder(readers, store.objects)
        self.declared: dict[str, Expr] = {}
        #: The symbols that an input or an earlier node gives a value.
        self.known: set[Expr] = set()
        self.outputs: dict[object, tuple[Output, object]] = {}

    def graph(self) -> tuple[FlatGraph, Convention]:
        """The graph, and how it is called."""
        saved, call = self.saved, self.saved["call"]
        for name, symbol in saved["symbols"].items():
            self._declare(name, symbol)
        weights = {name: self._constant(x) for name, x in saved["constants"].items()}
        state = {name: as_tensor(np.array(weights.pop(name))) for name in call["buffers"]}
        self.values |= weights | {
            name: self.trace.variable(value_of(x)) for name, x in state.items()
        }
        for value in saved["inputs"]:
            self._define(value)
        names = {id(x): name for name, x in self.values.items()}
        parameters = [self._parameter(key, x, names) for key, x in call["arguments"].items()]
        inputs = [
            pair for parameter in parameters for pair in parameter.leaves if _is_input(pair[1])
        ]
        inputs += [(name, self.values[name]) for name in state]
        positions = {id(x): index for index, (_, x) in enumerate(inputs)}
        tensors = [x for _, x in inputs if isinstance(x, Variable)]
        if len(set(tensors)) < len(tensors):
            raise ValueError("two of its arguments are one input")
        self.values = weights | {name: x for name, x in self.values.items() if id(x) in positions}

        def position(name: Json) -> int:
            return positions[id(self._read(name))]

        derived = derive_symbols(inputs)
        self.known.update(x.expr for x in bare_symbols([x for _, x in inputs]))
        with self.trace.recording(tape=Tape()):
            nodes = [self._checked_node(*pair) for pair in enumerate(saved["nodes"])]
        found, structure = optree.tree_flatten(
            self.data(call["result"]), lambda x: type(x) is Output, none_is_leaf=True
        )
        numbered = (self._output(x.expr, x) if type(x) is Symbolic else x for x in found)
        results = [Input(positions[id(x)]) if varies(x) else x for x in numbered]
        updates = {name: self._update(name, new) for name, new in saved["updates"].items()}
        guards = Guards(
            {position(name): self._strides(name, x) for name, x in call["strides"].items()},
            list(map(position, call["at_storage_start"])),
            typed(bool, call["reads_grad_mode"]),
            typed(bool, call["enables_grad"]),
        )
        flat = FlatGraph(
            [x for _, x in inputs],
            nodes,
            [*(x for _, x in self.outputs.values()), *updates.values()],
            [self._guard(x) for x in saved["guards"]],
        )
        self._require_known()
        return flat.pruned(), Convention(
            typed(str, saved["name"]),
            parameters,
            state,
            derived,
            inputs,
            structure,
            results,
            {position(name): name not in call["written_without_grad"] for name in updates},
            call["underivable"] and typed(str, call["underivable"]),
            guards,
            self.declared,
            {name: weights[name] for name in call["weights"]},
        )

    def _declare(self, name: str, saved: Json) -> None:
        kind, is_size = looked_up(KINDS, saved["type"], "type"), typed(bool, saved["is_size"])
        if is_size and kind is not int:
            raise ValueError(f"the size {name!r:.80} is no int")
        if saved["from_data"]:
            self.data.symbols[name] = Symbolic.unknown(kind, is_size)
            return
        example = self.data(saved["example"])
        example = None if example is None else typed(kind, example)
        self.data.symbols[name] = Symbolic.named(name, kind, is_size, example)
        facts = {fact: True for fact in ASSUMPTIONS if fact in saved["assumptions"]}
        self.declared[name] = sympy.Symbol(name, **facts)

    def _constant(self, saved: Json) -> Array:
        stored = looked_up(self.store.tensors, saved["tensor"], "tensor")
        return stored.transpose(saved.get("permutation", range(stored.ndim)))

    def _read(self, name: Json) -> Any:
        return looked_up(self.values, name, "value")

    def _region(self, saved: Json) -> CallOp:
        flat, convention = _GraphReader(self.store, saved).graph()
        if convention.state or convention.written or any(type(x) is Symbolic for x in flat.outputs):
            raise ValueError("a region must lead from values to values")
        return CallOp(convention.name, flat)

    def _shape(self, saved: Json) -> Shape:
        shape: Shape = self.data(typed(list, saved))
        for size in shape:
            if getattr(size, "kind", None) is not int and not 0 <= typed(int, size) < 2**63:
                raise ValueError(f"no tensor has the size {size!r:.80}")
        return shape

    def _define(self, saved: Json) -> Variable | Symbolic:
        """The variable or the number that an input or a result is."""
        if (name := typed(str, saved["name"])) in self.data.symbols:
            return self.data.symbols[name]
        if name in self.values:
            raise ValueError(f"two values are called {name!r:.80}")
        spec = Spec(self._shape(saved["shape"]), looked_up(DTYPES, saved["dtype"], "dtype"))
        self.values[name] = variable = self.trace.variable(spec)
        return variable

    def _parameter(self, name: str, saved: Json, names: Mapping[int, str]) -> Parameter:
        labels, found, structure = labelled(name, self.data(saved))
        pairs = [(names.get(id(x), label), x) for label, x in zip(labels, found, strict=True)]
        return Parameter(name, structure, pairs)

    def _operand(self, saved: Json) -> object:
        if type(saved) is list:
            return tuple(map(self._operand, saved))
        if type(saved) is dict and "dict" in saved:
            return dict(map(self._operand, saved["dict"]))  # type: ignore[arg-type]
        if type(saved) is dict and "text" in saved:
            return typed(str, saved["text"])
        return self._read(saved) if type(saved) is str else self.data(saved)

    def _checked_node(self, index: int, saved: Json) -> Node:
        try:
            return self._node(saved)
        except Exception as error:
            error.add_note(f"at node {index}")
            raise

    def _node(self, saved: Json) -> Node:
        operands = tuple(map(self._operand, typed(list, saved["operands"])))
        attrs = {key: self.data(x) for key, x in saved["attributes"].items()}
        self._require_known()
        op = self.store.op(saved, operands, attrs)
        operands, attrs = _in_normal_form(op, operands, attrs)
        default = looked_up(DTYPES, saved["default_dtype"], "dtype") if op.has_body else None
        self.trace.most_nodes = _MOST_NODES + 8 * len(saved["results"])
        staged, effectful = dtypes.with_default(
            default or dtypes.float32, op.stage, self.trace.variable, operands, attrs
        )
        found = [] if staged is None else leaves(staged)
        if len(found) != len(saved["results"]):
            raise ValueError(f"{op} has {len(found)} results, not {len(saved['results'])}")
        results = iter(map(self._result, found, saved["results"]))
        result = None if staged is None else substitute(staged, lambda _: next(results))
        if effectful:
            self.known.update(x.expr for x in bare_symbols(result) if x.depends_on_data)
        self._require_known()
        origin = tuple(typed(str, x) for x in typed(list, saved["origin"]))
        return Node(op, operands, attrs, result, effectful, origin, default)

    def _result(self, staged: object, saved: Json) -> object:
        if saved is None and not isinstance(staged, Variable):
            return staged
        result = self._define(saved)
        if not _same_type(staged, result):
            raise ValueError(f"{saved['name']!r:.80} is not recorded with the type that it has")
        return result

    def _require_known(self) -> None:
        for name in self.data.used:
            if self.data.symbols[name].expr not in self.known:
                raise ValueError(f"the symbol {name!r:.80} is used where it has no value yet")
        self.data.used.clear()

    def _output(self, key: object, value: object) -> Output:
        return self.outputs.setdefault(key, (Output(len(self.outputs)), value))[0]

    def _returned(self, index: Json) -> Output:
        return self._output(index, self._read(self.saved["outputs"][typed(int, index)]))

    def _update(self, name: str, new: Json) -> Value:
        value: Value = self._read(new)
        if not _same_type(self._read(name), value):
            raise ValueError(f"the update of {name!r:.80} has another type than it")
        return value

    def _strides(self, name: str, saved: Json) -> Shape:
        strides: Shape = self.data(saved)
        if len(strides) != self._read(name).ndim:
            raise ValueError(f"{name!r:.80} has more or fewer strides than dims")
        return strides

    def _guard(self, saved: Json) -> Symbolic:
        guard = typed(Symbolic, self.data(saved))
        if guard.kind is not bool:
            raise ValueError("a guard is no condition")
        return guard


def _in_normal_form(op: Op, operands: tuple[Any, ...], attrs: dict[str, Any]) -> NormalForm:
    """A node's arguments, checked against its op, since attribute names go into generated code."""
    if not isinstance(op, Ref):
        if not all(isinstance(x, Variable | np.ndarray) for x in operands):
            raise ValueError(f"an operand of {op} is no value")
        return op.normal_form(op.arguments(operands, attrs))
    names = op.signature.parameters.keys()
    if not attrs.keys() <= names or len(operands) + len(attrs) != len(names):
        raise ValueError(f"{op} takes ({', '.join(names)})")
    return operands, attrs


def _is_input(x: object) -> bool:
    return isinstance(x, Variable | Symbolic)


def _same_type(a: Any, b: Any) -> bool:
    """Whether two values have one type. Equal sizes may differ in form, so examples decide."""
    if isinstance(a, Symbolic) or isinstance(b, Symbolic):
        return type(a) is type(b) and a.kind is b.kind
    if a.dtype != b.dtype or a.ndim != b.ndim:
        return False
    return all(
        example_of(m) == example_of(n) or any(getattr(x, "depends_on_data", 0) for x in (m, n))
        for m, n in zip(a.shape, b.shape, strict=True)
    )
