"""One trace for many sizes: those that have changed from call to call become symbols."""

import dis
import sys
from collections.abc import Callable, Hashable, Sequence
from types import CodeType, FrameType
from typing import Any

import numpy as np

from decomp.compiler.tracing import FunctionTrace
from decomp.graphs.calling import Output
from decomp.graphs.tracing import TensorSpec
from prims.cache import frozen
from prims.compile.passes import FOLD_LIMIT, Builder, copied_operand
from prims.core import Array, Shape
from prims.errors import TracingError
from prims.graph import Environment, FlatGraph, Variable, is_symbolic
from prims.layout import dense_strides, strides_of
from prims.symbolic import Symbolic

#: How often a function is traced with symbols, before each new size gets a trace of its own.
_MOST_ATTEMPTS = 4
#: The packages that a trace runs and that know of symbols, or never act on a size.
_TRUSTED = sys.stdlib_module_names.union(
    ["prims", "refs", "decomp", "numpy", "optree", "sympy", "mpmath"]
)


def _package(frame: FrameType | None) -> str:
    return str(frame and frame.f_globals.get("__name__")).partition(".")[0]


def _tests_types(code: CodeType) -> bool:
    opcodes = code.co_code[::2]
    names = {"isinstance", "type", "__class__"}
    return dis.opmap["MATCH_CLASS"] in opcodes or not names.isdisjoint(code.co_names)


def _blind_to_symbols(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which raises if it has run code that could tell a symbol from an int.

    No guard would record the outcome of a test such as `isinstance(n, int) and n > 100`.
    """

    def call(*tensors: object) -> object:
        called: set[CodeType] = set()

        def note(frame: FrameType, event: str, _: object) -> None:
            is_foreign = event == "call" and _package(frame) not in _TRUSTED
            if is_foreign and _package(frame.f_back) != "importlib":  # A hook sees no size.
                called.add(frame.f_code)

        if sys.getprofile():
            raise TracingError("a profiler is running, so its calls cannot be followed.")
        sys.setprofile(note)
        try:
            result = function(*tensors)
        finally:
            sys.setprofile(None)
        if any(map(_tests_types, called)):
            raise TracingError("it tests the type of a value, which may be a size.")
        return result

    return call


def without_sizes(x: Array) -> Hashable:
    """What arrays must share for one trace to serve them. Symbols imply row-major order."""
    is_row_major = strides_of(x) == dense_strides(x.shape)
    return (x.dtype, x.ndim) if is_row_major else (x.dtype, x.shape, x.strides)


def _bound(graph: FlatGraph, shapes: Sequence[Shape]) -> Environment | None:
    """The graph's symbols, and new inputs of `shapes`; None if those break a guard."""
    env = Environment(graph.guards)
    try:
        for x, shape in zip(graph.inputs, shapes, strict=False):
            env.assign(x, Variable(x.owner, shape, x.dtype))
    except (TracingError, ArithmeticError):
        return None
    env.binds_symbols = False  # Any other depends on data, and stays as it is.
    fits = all(env.read(x.shape) == shape for x, shape in zip(graph.inputs, shapes, strict=False))
    return env if fits else None


def specialised(graph: FlatGraph, shapes: Sequence[Shape]) -> FlatGraph:
    """A graph of prims, at the `shapes` of its first inputs, which must keep its guards."""
    if not any(map(is_symbolic, graph.inputs)):
        return graph
    env, builder = _bound(graph, shapes), Builder(copied_operand)
    assert env
    inputs = env.read(graph.inputs)
    outputs = env.run(graph, lambda node, args, attrs: builder.add(env.copy(node, args, attrs)))
    guards = [guard for guard in env.read(graph.guards) if isinstance(guard, Symbolic)]
    return FlatGraph(inputs, builder.nodes, outputs, guards).pruned()


def _outline(traced: FunctionTrace, shapes: Sequence[Shape]) -> object:
    """What a function did at `shapes`, in a form that can be compared; None if it cannot say."""
    graph, convention = traced.graph.flat, traced.convention
    if (env := _bound(graph, shapes)) is None:
        return None
    names: dict[Variable, Hashable] = {x: k for k, x in enumerate(env.read(graph.inputs))}

    def name(x: object) -> Hashable:
        if type(x) is np.ndarray:
            return (x.dtype, x.shape, x.tobytes()) if x.size <= FOLD_LIMIT else id(x)
        return names[x] if type(x) is Variable else id(x)

    calls: list[object] = []
    for node in graph.nodes:
        calls.append((node.op, frozen(env.read((node.args, dict(node.kwargs))), name)))
        names |= {x: (len(calls), k) for k, x in enumerate(node.writes())}
    outputs = env.read(graph.outputs)
    results = [outputs[x.position] if type(x) is Output else x for x in convention.results]
    updates = dict(zip(reversed(convention.written), reversed(outputs), strict=False))
    return calls, convention.structure, frozen((results, updates, traced.captured), name)


def _serves(general: FunctionTrace, shapes: Sequence[Shape]) -> bool:
    """A size of 0 or 1 is special in too many ways to leave to a symbol."""
    inputs = zip(general.lowered.inputs, shapes, strict=False)
    sizes = (pair for x, shape in inputs for pair in zip(x.shape, shape, strict=True))
    is_generic = all(size > 1 for traced, size in sizes if isinstance(traced, Symbolic))
    return is_generic and not general.is_stale() and _bound(general.lowered, shapes) is not None


class SizeFamily:
    """The traces of a function for calls that differ only in their sizes."""

    def __init__(self) -> None:
        self._general: list[FunctionTrace] = []
        #: The shapes of the first call, and of each for which symbols were tried.
        self._history: list[list[Shape]] = []
        self._latest: FunctionTrace | None = None

    def traced(self, function: Callable[..., Any], arrays: Sequence[Array]) -> FunctionTrace:
        """A trace that holds for `arrays`. `function` takes a Tensor for each."""
        shapes = [x.shape for x in arrays]
        if found := next((x for x in self._general if _serves(x, shapes)), None):
            return found
        if not self._history:
            self._history.append(shapes)
        general = self._with_symbols(function, arrays)
        if not (general and self._agrees(general)):
            self._latest = FunctionTrace(function, arrays)
            if not (general and self._agrees(general)):
                return self._latest
        self._general.append(general)
        return general

    def _with_symbols(
        self, function: Callable[..., Any], arrays: Sequence[Array]
    ) -> FunctionTrace | None:
        """A trace in which sizes that have always been equal share a symbol, if one can be made."""
        history = [*self._history, [x.shape for x in arrays]]
        columns = [list(zip(*shapes, strict=True)) for shapes in zip(*history, strict=True)]
        varying = {sizes for dims in columns for sizes in dims if len(set(sizes)) > 1}
        if len(history) > _MOST_ATTEMPTS + 1 or min((x[-1] for x in varying), default=0) < 2:
            return None
        self._history = history
        symbols = {x: Symbolic.size(f"size{k}", x[-1]) for k, x in enumerate(sorted(varying))}
        inputs = [
            x
            if varying.isdisjoint(dims)
            else TensorSpec(tuple(symbols.get(n, n[-1]) for n in dims), x.dtype)
            for x, dims in zip(arrays, columns, strict=True)
        ]
        try:
            general = FunctionTrace(_blind_to_symbols(function), inputs)
            return general if _serves(general, history[-1]) else None
        except Exception:  # If the function is at fault, it raises again at fixed sizes.
            return None

    def _agrees(self, general: FunctionTrace) -> bool:
        """Whether it did what the latest fixed trace did.

        A library may tell a symbol from an int on its behalf, as `functools.singledispatch` does.
        """
        if self._latest is None:
            return False
        count = len(self._history[0])
        shapes = [x.shape for x in self._latest.graph.flat.inputs[:count]]
        return _outline(general, shapes) == _outline(self._latest, shapes)
