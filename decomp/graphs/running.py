"""Running a flat graph on arrays, as straight-line code that frees each value after its last use.

The code is generated once, and serves every value of the graph's symbols.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from decomp.graphs.calling import Runner
from decomp.graphs.fusing import fuse
from prims.compile.emitter import Source, kernel_of
from prims.errors import TooLargeError
from prims.graph import (
    Environment,
    FlatGraph,
    Node,
    Variable,
    is_symbolic,
    leaves,
    substitute,
)
from prims.prim import Prim
from prims.symbolic import Symbolic
from prims.values import quiet
from refs.core.ref import Ref

#: Python compiles one long function in more than linear time.
_NODES_PER_FUNCTION = 500


def _general(node: Node) -> Callable[..., list[Any]]:
    """Any node, as a function of the sizes and the values it reads that lists those it writes."""
    reads = _stored(list(node.reads()))
    defines = node.effectful and any(map(is_symbolic, leaves(node.result)))

    def run(sizes: Environment, *given: Any) -> list[Any]:
        values = dict(zip(reads, given, strict=True))

        def read(x: Any) -> Any:
            return values[x] if type(x) is Variable else sizes.read(x)

        args, kwargs = substitute((node.args, node.kwargs), read)
        if isinstance(node.op, Ref):
            result = node.op.apply(args, kwargs)
        elif isinstance(node.result, Variable):
            result = np.asarray(kernel_of(node)(*args, **kwargs))
        else:
            result = kernel_of(node)(*args, **kwargs)
        if defines:
            sizes.define(node.result, result)
        pairs = zip(leaves(node.result), leaves(result), strict=True)
        return [value for traced, value in pairs if isinstance(traced, Variable)]

    return run


def _stored(variables: Sequence[Any]) -> list[Variable]:
    return [x for x in variables if type(x) is Variable]


def _is_plain(node: Node) -> bool:
    """Whether a node is one call of a kernel, with nothing to work out when the graph runs."""
    if isinstance(node.op, Ref) or (isinstance(node.op, Prim) and node.effectful):
        return False
    return not any(type(x) is Symbolic for x in leaves((node.args, node.kwargs)))


def _function(
    nodes: Sequence[Node], dying: Sequence[list[Variable]], needed_later: set[Variable]
) -> Callable[[Environment, dict[Variable, Any]], None]:
    """Consecutive nodes, as a function that takes from and adds to a dict of the live values."""
    source = Source()
    source.parameters += ["sizes", "live"]
    made = dict.fromkeys(x for node in nodes for x in node.writes())
    dead = {x for variables in dying for x in variables}
    for x in dict.fromkeys(x for node in nodes for x in _stored(list(node.reads()))):
        if x not in made:
            fetch = "pop" if x in dead else "get"
            source.lines.append(f"{source.name(x)} = live.{fetch}({source.name((x,))}[0])")
    for node, variables in zip(nodes, dying, strict=True):
        if _is_plain(node):
            call = source.call(kernel_of(node), node.args, node.kwargs)
            call = call if node.result.shape else f"{source.name(np.asarray)}({call})"
            source.lines.append(f"{source.name(node.result)} = {call}")
        else:
            reads = "".join(f", {source.name(x)}" for x in _stored(list(node.reads())))
            writes = ", ".join(map(source.name, node.writes()))
            source.lines.append(f"[{writes}] = {source.name(_general(node))}(sizes{reads})")
        source.lines += [f"del {source.name(x)}" for x in _stored(variables)]
    for x in made:
        if x in needed_later and x not in dead:
            source.lines.append(f"live[{source.name((x,))}[0]] = {source.name(x)}")
    return source.define()  # type: ignore[no-any-return]


def compile_graph(graph: FlatGraph) -> Runner:
    """`graph` as a function from a list of arrays and numbers to another. It checks the guards."""
    graph = fuse(graph)
    dying, used = graph.last_reads, graph.used()
    functions = [
        _function(graph.nodes[at:end], dying[at:end], used)
        for at in range(0, len(graph.nodes), _NODES_PER_FUNCTION)
        for end in [at + _NODES_PER_FUNCTION]
    ]

    def run(values: Sequence[Any]) -> list[Any]:
        sizes = Environment(graph.guards)
        sizes.define(graph.inputs, values)
        live = {x: v for x, v in zip(graph.inputs, values, strict=True) if type(x) is Variable}
        try:
            for function in functions:
                quiet().run(function, sizes, live)
        except MemoryError as error:
            raise TooLargeError(f"a value of the graph is too large. {error}.") from None
        return [live[x] if type(x) is Variable else sizes.read(x) for x in graph.outputs]

    return run
