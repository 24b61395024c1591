"""The code for one block of a large computation, which keeps its temporaries in reused buffers."""

import collections
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from prims.compile.emitter import Emitter, statement
from prims.core import Array, Rule, Spec, spec_of
from prims.graph import FlatGraph, Node, Variable

#: A vector store that straddles two cache lines costs as much as two.
_CACHE_LINE = 64


def scratch_for(specs: Sequence[Spec]) -> list[Array]:
    """Uninitialised arrays, each of which starts a cache line."""
    lines = [-(-math.prod(x.shape) * x.dtype.itemsize // _CACHE_LINE) for x in specs]
    if not lines:
        return []
    memory = np.empty((sum(lines) + 1) * _CACHE_LINE, np.uint8)
    first = -memory.ctypes.data % _CACHE_LINE
    starts = itertools.accumulate((n * _CACHE_LINE for n in lines), initial=first)
    return [np.ndarray(*x, memory, start) for x, start in zip(specs, starts, strict=False)]


@dataclass
class _Buffer:
    """Memory that the block may write: one of its scratch arrays, or else a kernel's result."""

    spec: Spec
    scratch: str | None
    #: The variables that lie in it and are still to be read.
    users: set[Variable]


class BlockProgram:
    """`graph` as `run(*operands, *outs, *scratch)`, which fills `outs`.

    An op that takes `out` writes into the place of an operand that it reads for the last time, or
    else into a scratch array whose last value is dead. Only other ops allocate. What follows from
    the `scalars` among the inputs alone is a scalar too, and needs no array.
    """

    def __init__(self, graph: FlatGraph, scalars: Iterable[Variable] = ()) -> None:
        #: The shape and dtype of each scratch array that `run` takes.
        self.scratch: list[Spec] = []
        self._code = code = Emitter(graph.inputs)
        outs = [f"out{i}" for i in range(len(graph.outputs))]
        code.parameters += outs
        self._outs = dict(zip(map(id, graph.outputs), outs, strict=True))
        self._homes: dict[Variable, _Buffer] = {}
        self._views: set[Variable] = set()
        self._free: dict[Spec, list[str]] = collections.defaultdict(list)
        filled: set[str] = set()
        scalars = set(scalars)
        for node, dying in zip(graph.nodes, graph.last_reads, strict=True):
            if scalars and scalars.issuperset(node.reads()):
                scalars.update(node.writes())
                code.lines.append(statement(code, node))
                continue
            targets = self._place(node, dying)
            filled.update(targets)
            out = f"({', '.join(targets)},)" if type(node.result) is tuple else "".join(targets)
            names = ", ".join(map(code.name, node.writes()))
            names = f"[{names}]" if type(node.result) is tuple else names
            code.lines.append(f"{names} = {code.kernel_call(node, out=out * bool(targets))}")
            self._release(dying)
        pairs = zip(outs, graph.outputs, strict=True)
        code.lines += [f"{out}[...] = {code.name(x)}" for out, x in pairs if out not in filled]
        self.run: Rule = code.define()

    def _place(self, node: Node, dying: Sequence[Variable]) -> list[str]:
        """Decide where the results of `node` lie, and return the arrays that it is to fill."""
        if node.op.takes_out:
            spent = dying if isinstance(node.kernel(), np.ufunc) else ()
            return [self._outs.get(id(x)) or self._target(x, spent) for x in node.writes()]
        if not node.op.layout:
            self._homes.update((x, _Buffer(spec_of(x), None, {x})) for x in node.writes())
        elif (home := self._homes.get(next(iter(node.reads()), node.result))) is not None:
            self._homes[node.result] = home
            home.users.add(node.result)
            self._views.add(node.result)
        return []

    def _target(self, result: Variable, spent: Sequence[Variable]) -> str:
        spec = spec_of(result)
        for x in spent:
            home = self._homes.get(x)
            if home and home.users == {x} and home.spec == spec and x not in self._views:
                self._homes[result] = home
                home.users.add(result)
                return self._code.name(x)
        if not self._free[spec]:
            self._free[spec].append(f"s{len(self.scratch)}")
            self._code.parameters += self._free[spec]
            self.scratch.append(spec)
        name = self._free[spec].pop()
        self._homes[result] = _Buffer(spec, name, {result})
        return name

    def _release(self, dying: Sequence[Variable]) -> None:
        for x in dying:
            self._code.lines.append(f"del {self._code.name(x)}")
            if home := self._homes.pop(x, None):
                home.users.remove(x)
                if home.scratch and not home.users:
                    self._free[home.spec].append(home.scratch)
