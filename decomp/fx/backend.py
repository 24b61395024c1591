"""`torch_backend`: a back end of `torch.compile` that lowers each graph and hands it on."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from decomp.aten.capturing import call_with_torch
from decomp.aten.exported import read_module
from decomp.aten.interpreter import require_known, run_block
from decomp.aten.program import refusing
from decomp.fx.decompositions import is_readable
from decomp.fx.sizes import hints, stand_ins
from decomp.graphs.calling import Input, Output
from decomp.graphs.graph import Graph
from decomp.graphs.kernels import checked_results
from decomp.graphs.tracing import TensorSpec, capture
from decomp.lowering.lower import lower
from decomp.lowering.targets import Target
from decomp.oracle.pytorch import library, to_array, to_tensor
from decomp.table import Decomposition, as_table
from prims.cache import Cache, frozen
from prims.core import Array
from prims.errors import TracingError
from prims.graph import Environment, leaves
from prims.layout import Layout, inverse_permutation, memory_order
from prims.symbolic import Symbolic
from refs.core import as_tensor, is_tensor
from refs.core.access import set_layout

if TYPE_CHECKING:
    import torch

Compiler: TypeAlias = Callable[[Graph], Callable[..., object]]


def torch_backend(
    supported: object,
    compiler: Compiler | None = None,
    table: Mapping[Any, Decomposition] | None = None,
) -> Callable[..., Any]:
    """A `backend` for `torch.compile`, which lowers each forward and backward graph.

    Args:
        supported: as for `lower`.
        compiler: takes a lowered Graph, and returns a function that is called like it: with an
            array for each tensor, and an int for each size that is no array's. It returns a
            sequence of arrays. If None, the Graph itself is run.
        table: the decompositions to try before the built-in ones; `decomposition_table` if None.
    """
    library()  # It says how to install PyTorch.
    import torch
    from torch._dynamo.backends.common import aot_autograd
    from torch._functorch.aot_autograd import make_boxed_func

    target, rules = Target(supported), as_table(table)
    if compiler is not None and not callable(compiler):
        raise TypeError(f"torch_backend: compiler must be a function or None, got {compiler!r}.")

    def compile_graph(graph: Graph) -> tuple[Graph, Callable[..., object]]:
        lowered = lower(graph, target, rules)
        function = lowered if compiler is None else compiler(lowered)
        if not callable(function):
            raise TypeError(f"torch_backend: the compiler returned {function!r}, not a function.")
        return lowered, function

    def compiling(name: str, module: torch.fx.GraphModule, _: object) -> object:
        with torch.utils._python_dispatch._disable_current_modes():
            return make_boxed_func(_Compiled(name, module, compile_graph).__call__)

    theirs = torch._decomp.core_aten_decompositions()
    backend: Callable[..., Any] = aot_autograd(
        fw_compiler=functools.partial(compiling, "forward"),
        bw_compiler=functools.partial(compiling, "backward"),
        decompositions={op: rule for op, rule in theirs.items() if not is_readable(op)},
    )
    return backend


class _Specialisation(NamedTuple):
    """A module, compiled for some sizes. Its graph has only the outputs that need computing."""

    graph: Graph
    function: Callable[..., object]
    #: Which of the module's inputs the graph takes.
    taken: Sequence[int]
    #: For each output of the module: an Input, an Output, a symbolic size or a constant.
    outputs: Sequence[object]


class _Compiled:
    """One of PyTorch's graphs, as a function of its tensors."""

    def __init__(
        self,
        name: str,
        module: torch.fx.GraphModule,
        compile_graph: Callable[[Graph], tuple[Graph, Callable[..., object]]],
    ) -> None:
        self._name, self._module, self._compile = name, module, compile_graph
        nodes = module.graph.nodes
        self._recorded = [getattr(x, "meta", {}).get("val") for x in list(nodes)[-1].args[0]]
        with refusing("torch_backend"):
            block, constants = read_module(module)
            require_known(block)
            specs = stand_ins([x.meta["val"] for x in nodes if x.op == "placeholder"])
        self._general = self._specialised(specs, lambda inputs: run_block(block, inputs, constants))
        #: Versions at fixed sizes, for calls that pass PyTorch's guards but break one of ours.
        self._fixed: Cache[_Specialisation] = Cache(16)

    def _specialised(
        self, specs: Sequence[object], run: Callable[[list[object]], object]
    ) -> _Specialisation:
        sizes = {n.expr for x in specs for n in getattr(x, "shape", ()) if isinstance(n, Symbolic)}
        taken = [
            index
            for index, x in enumerate(specs)
            if isinstance(x, TensorSpec) or (isinstance(x, Symbolic) and x.expr not in sizes)
        ]
        outputs: list[object] = []

        def function(given: Mapping[str, object]) -> tuple[object, ...]:
            inputs = [given.get(f"arg{index}", x) for index, x in enumerate(specs)]
            places: dict[int, object] = {id(x): Input(i) for i, x in enumerate(inputs)}
            computed: list[object] = []
            for x in leaves(run(inputs)):
                if is_tensor(x) or getattr(x, "depends_on_data", False):
                    if id(x) not in places:
                        places[id(x)] = Output(len(computed))
                        computed.append(x)
                    x = places[id(x)]
                outputs.append(x)
            return tuple(computed)

        arguments = {f"arg{index}": specs[index] for index in taken}
        with refusing("torch_backend"):
            graph = Graph(*capture(function, arguments, self._name))
        return _Specialisation(*self._compile(graph), taken, outputs)

    def _at_fixed_sizes(self, args: Sequence[object]) -> _Specialisation:
        specs = stand_ins(args)
        strides = {i: x.stride() for i, x in enumerate(args) if isinstance(x, library().Tensor)}
        key = frozen(([getattr(x, "shape", x) for x in specs], [*strides.values()]))

        def run(inputs: list[object]) -> object:
            """PyTorch traces the module again, and must see the strides that it first did."""
            for index, each in strides.items():
                set_layout(as_tensor(inputs[index]), Layout(each))
            return call_with_torch(self._module, inputs, {})

        if (version := self._fixed.recall(key)) is None:
            version = self._specialised(specs, run)
            self._fixed.put(key, version)
        return version

    def __call__(self, *args: object) -> list[object]:
        given = [to_array(x) if isinstance(x, library().Tensor) else x for x in args]
        try:
            sizes = _sizes_of(version := self._general, given)
        except TracingError:
            sizes = _sizes_of(version := self._at_fixed_sizes(args), given)
        results = leaves(version.function(*(given[index] for index in version.taken)))
        label = f"the compiled {self._name} graph"
        values = checked_results(label, version.graph.flat.outputs, results, sizes)

        def output(x: object, recorded: torch.Tensor) -> object:
            if not isinstance(x, Input | Output):
                return sizes.read(x)
            value = args[x.position] if isinstance(x, Input) else values[x.position]
            return _like(value, recorded) if isinstance(value, np.ndarray) else value

        return list(map(output, version.outputs, self._recorded))


def _sizes_of(version: _Specialisation, given: Sequence[object]) -> Environment:
    """The value of each symbol in a call, or a TracingError if that breaks a guard."""
    sizes = Environment(version.graph.flat.guards)
    sizes.define(version.graph.flat.inputs, [given[index] for index in version.taken])
    return sizes


def _like(array: Array, recorded: torch.Tensor) -> object:
    """A tensor with the device and the order in memory that PyTorch has planned for."""
    order = memory_order(hints(recorded.shape), [hints(recorded.stride())])
    dense = np.asarray(array.transpose(order), order="C").transpose(inverse_permutation(order))
    return to_tensor(dense, recorded.device)
