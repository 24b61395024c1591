"""Recording a function of Tensors as a flat graph and a calling convention."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import optree

from decomp.graphs.calling import Convention, Input, Output, Parameter
from decomp.graphs.guards import Guards
from prims import dtypes
from prims.core import STATE, Spec, Tracer
from prims.dtypes import DType
from prims.errors import TracingError, UntraceableError
from prims.expressions import Expr
from prims.graph import FlatGraph, Variable, bare_symbols
from prims.layout import Layout
from prims.symbolic import GENERIC_SIZE, Symbolic
from prims.transforms.grad_mode import GradModeTrace
from prims.transforms.tape import Tape
from prims.transforms.tracing import active_trace
from prims.values import as_value, layers
from refs.core import layout_of, value_of
from refs.core.access import set_layout, version_of, was_rebound
from refs.core.arguments import as_tensor, is_tensor
from refs.core.tensor import wrap

_CONSTANT_RESULTS = (bool, int, float, complex, str, type(None), np.dtype, np.generic, enum.Enum)


@dataclass(frozen=True)
class TensorSpec:
    """A tensor argument of `trace`, without data. A size is an int or a SymPy expression."""

    shape: tuple[Any, ...]
    dtype: DType = dtypes.float32

    def __post_init__(self) -> None:
        if not isinstance(self.shape, Sequence) or isinstance(self.shape, str):
            raise TypeError(f"TensorSpec: the shape must be a tuple, got {self.shape!r}.")
        object.__setattr__(self, "shape", tuple(map(_checked_size, self.shape)))
        object.__setattr__(self, "dtype", dtypes.as_dtype(self.dtype))


def _checked_size(size: Any) -> Any:
    if isinstance(size, Symbolic) or getattr(size, "free_symbols", None):
        return size
    if isinstance(size, bool) or not hasattr(size, "__index__"):
        raise TypeError(f"TensorSpec: a size must be an int or a SymPy expression, got {size!r}.")
    if size < 0:
        raise ValueError(f"TensorSpec: a size cannot be {size}. Use a sympy.Symbol if it varies.")
    return operator.index(size)


class Recording(GradModeTrace):
    """The trace of a user's function."""

    def __init__(self) -> None:
        super().__init__()
        self._sizes: dict[str, Symbolic] = {}
        #: By name, the symbols of the TensorSpecs, with whatever the user assumed of them.
        self.declared: dict[str, Expr] = {}

    def size(self, size: Any) -> Any:
        """A size of a TensorSpec as an int or a Symbolic. Symbols of one name are one symbol."""
        if isinstance(size, int | Symbolic):
            return size
        for symbol in sorted(size.free_symbols, key=str):
            self.declared.setdefault(symbol.name, symbol)
            # Unequal examples, so that tracing does not take two symbols for one.
            example = GENERIC_SIZE * (len(self._sizes) + 1)
            self._sizes.setdefault(symbol.name, Symbolic.size(symbol.name, example))
        bindings = {symbol: self._sizes[symbol.name] for symbol in size.free_symbols}
        return Symbolic(size, int, None).evaluate(bindings)

    def operand(self, leaf: Any) -> Any:
        """`leaf` as the graph holds it."""
        leaf = super().operand(leaf)
        if isinstance(leaf, Tracer) and not self.owns(leaf):
            raise UntraceableError(
                "a traced function uses a tensor of a transform around the trace. "
                "Pass that tensor as an argument."
            )
        return leaf


@contextmanager
def origin(module: str) -> Iterator[None]:
    """Mark the nodes that this block records, if any, as made by `module`."""
    if (recording := active_trace()) is None:
        yield
        return
    before, recording.origin = recording.origin, (module,) if module else ()
    try:
        yield
    finally:
        recording.origin = before


def capture(
    function: Callable[[dict[str, Any]], Any],
    arguments: Mapping[str, Any],
    name: str,
    state: Mapping[str, Any] | None = None,
) -> tuple[FlatGraph, Convention]:
    """The graph of a function that takes one dict: a stand-in for each of `arguments` and `state`.

    Args:
        function: it may add guards with `expect`, and name modules with `origin`. A read-only
            array that it uses becomes a constant of the graph, and is never copied.
        arguments: by name and in order, the graph's arguments as `trace` takes them. A size may
            also be a Symbolic with its example, and a bare Symbolic is a run-time number.
        name: what the graph is called.
        state: by name, writable arrays that the graph holds, and updates on each call.
    """
    recording = Recording()
    inputs: list[tuple[str, Any]] = []
    stand_ins: list[Any] = []

    def declare(label: str, leaf: Any) -> Any:
        """The stand-in for a leaf of the arguments."""
        if isinstance(leaf, TensorSpec):
            shape = tuple(map(recording.size, leaf.shape))
            traced: Any = recording.variable(Spec(shape, leaf.dtype))
        elif is_tensor(leaf) or isinstance(leaf, np.ndarray):
            traced = recording.variable(as_value(leaf))
        elif isinstance(leaf, Symbolic):
            traced = leaf
        else:
            return leaf
        inputs.append((label, traced))
        stand_ins.append(traced if traced is leaf else wrap(traced))
        if is_tensor(leaf) or isinstance(leaf, np.ndarray):  # They decide what reshape copies.
            set_layout(stand_ins[-1], Layout(layout_of(as_tensor(leaf)).strides))
        return stand_ins[-1]

    parameters, given = [], {}
    for key, argument in arguments.items():
        labels, found, structure = labelled(key, argument)
        declared = list(map(declare, labels, found))
        traced = [value_of(x) if is_tensor(x) else x for x in declared]
        parameters.append(Parameter(key, structure, list(zip(labels, traced, strict=True))))
        given[key] = structure.unflatten(declared)
    held = {key: as_tensor(array) for key, array in (state or {}).items()}
    given |= {key: declare(key, tensor) for key, tensor in held.items()}

    strides = [layout_of(x).strides if is_tensor(x) else () for x in stand_ins]

    with recording.recording(tape=Tape(), overrides=STATE.get().overrides):
        derived = derive_symbols(inputs)
        recording.symbols = {x.expr: x for x in bare_symbols([x for _, x in inputs])}
        found, structure = optree.tree_flatten(function(given), none_is_leaf=True)
        results, outputs = _results(found, stand_ins)
        written = _written(inputs, stand_ins)
        returned = [recording.operand(traced_value(x)) for x in outputs]
        final = list(map(traced_value, stand_ins))  # The caller can read every argument.
        updates = {index: final[index] for index in written}
        recorded = {index: x not in recording.unrecorded for index, x in updates.items()}
        returned += [
            x if x in recording.unrecorded else recording.operand(x) for x in updates.values()
        ]
        recording.inputs, recording.constant = [traced for _, traced in inputs], {}
        flat = recording.graph(returned)
    return flat, Convention(
        name,
        parameters,
        held,
        derived,
        inputs,
        structure,
        results,
        recorded,
        recording.underivable,
        Guards.of(recording, strides, flat.outputs),
        recording.declared,
    )


def labelled(name: str, argument: Any) -> tuple[list[str], list[Any], optree.PyTreeSpec]:
    """A name for each leaf of the argument `name`, the leaves, and how they are nested."""
    paths, found, structure = optree.tree_flatten_with_path(argument, none_is_leaf=True)
    return ["_".join(map(str, (name, *path))) for path in paths], found, structure


def traced_value(leaf: Any) -> Any:
    """The variable or array under a Tensor, without any tape's tracer; anything else as it is."""
    return layers(value_of(leaf))[-1] if is_tensor(leaf) else leaf


def derive_symbols(inputs: list[tuple[str, Any]]) -> list[tuple[int, int, int, int]]:
    """Add an input for each symbol that is not a size by itself; return `Convention.derived`."""
    sizes = [
        (index, dim, size)
        for index, (_, traced) in enumerate(inputs)
        for dim, size in enumerate(traced.shape if isinstance(traced, Variable) else [traced])
        if isinstance(size, Symbolic)
    ]
    known = {size.expr for *_, size in sizes if size.expr.is_Symbol}
    derived = []
    for index, dim, size in sizes:
        offset, term = size.expr.as_coeff_Add()
        factor, symbol = term.as_coeff_Mul()
        if symbol.is_Symbol and symbol not in known and factor.is_Integer and offset.is_Integer:
            known.add(symbol)
            derived.append((index, dim, int(factor), int(offset)))
            number = Symbolic(symbol, int, (size.example - int(offset)) // int(factor))
            inputs.append((symbol.name, number))
    for *_, size in sizes:
        if unknown := size.expr.free_symbols - known:
            raise TracingError(
                f"a call could not tell {', '.join(sorted(map(str, unknown)))} from the size "
                f"{size}. Each symbol must stand in some size alone, or as `a * symbol + b`."
            )
    return derived


def _results(found: list[Any], stand_ins: list[Any]) -> tuple[list[Any], list[Any]]:
    """What stands for each leaf of a function's result, and the outputs that the graph needs."""
    places: dict[int, Any] = {id(x): Input(i) for i, x in enumerate(stand_ins) if is_tensor(x)}
    results: list[Any] = []
    outputs: list[Any] = []
    for leaf in found:
        if is_tensor(leaf) or isinstance(leaf, Symbolic | np.ndarray):
            if id(leaf) not in places:
                places[id(leaf)] = Output(len(outputs))
                outputs.append(as_tensor(leaf) if isinstance(leaf, np.ndarray) else leaf)
            results.append(places[id(leaf)])
        elif isinstance(leaf, _CONSTANT_RESULTS):
            results.append(leaf)
        else:
            raise TracingError(
                f"a traced function returned a {type(leaf).__name__}, which a graph cannot build. "
                "Return tensors and numbers, in tuples, lists and dicts."
            )
    return results, outputs


def _written(inputs: list[tuple[str, Any]], stand_ins: list[Any]) -> list[int]:
    for (label, _), tensor in zip(inputs, stand_ins, strict=False):
        if is_tensor(tensor) and was_rebound(tensor):
            raise TracingError(
                f"a traced function cannot change the shape of its argument {label!r} in place. "
                "Use the out-of-place op."
            )
    return [index for index, x in enumerate(stand_ins) if is_tensor(x) and version_of(x)]
