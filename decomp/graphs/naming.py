"""The names of a graph's values and symbols, which printing, saving and `Graph.nodes` share."""

import collections

import numpy as np
import sympy

from decomp.graphs.calling import Convention
from prims.compile.call import CallOp
from prims.core import Array
from prims.expressions import Expr
from prims.graph import FlatGraph, Variable, bare_symbols
from prims.symbolic import Symbolic


class Names:
    """What the values and the symbols of one graph are called, wherever it is shown or stored."""

    def __init__(self, flat: FlatGraph, convention: Convention) -> None:
        #: By name, the constants that were asked for so far.
        self.constants: dict[str, Array] = {}
        #: For each symbol of the graph, the one that users see, and a number that it stands for.
        self.symbols: dict[Expr, tuple[Expr, Symbolic]] = {}
        self._names: dict[int, str] = {}
        self._taken: set[str] = set()
        self._shown: dict[Expr, Expr] = {}
        self._counts = collections.Counter[str]()
        for number in bare_symbols(flat.inputs):
            shown = convention.declared.get(number.expr.name, number.expr)
            self.symbols.setdefault(number.expr, (shown, number))
        self._taken.update(shown.name for shown, _ in self.symbols.values())
        for x, (label, _) in zip(flat.inputs, convention.inputs, strict=True):
            if isinstance(x, Variable):
                self._names[id(x)] = self.unique(label)
        # Tied weights are one array, which takes the first of its names.
        weights = [(self.unique(name), x) for name, x in convention.weights.items()][::-1]
        self._weights = {id(x): name for name, x in weights}
        self._starts = {(x.ctypes.data, x.nbytes): name for name, x in weights if x.size}
        for node in flat.nodes:
            self._names.update((id(x), self.numbered("t")) for x in node.writes())
            for number in bare_symbols(node.result) if node.effectful else ():
                if number.expr not in self.symbols:
                    shown = sympy.Symbol(self.numbered("u"), **number.expr.assumptions0)
                    self.symbols[number.expr] = shown, number

    def unique(self, name: str) -> str:
        """`name`, or one like it that nothing else has."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def numbered(self, prefix: str) -> str:
        """The next name of a kind: `t` for results, `c` and `k` for constants, `u` for data."""
        self._counts[prefix] += 1
        return self.unique(f"{prefix}{self._counts[prefix] - 1}")

    def of(self, x: Variable | Array) -> str:
        """The name of a variable or a constant."""
        if id(x) not in self._names and isinstance(x, np.ndarray):
            self._names[id(x)] = name = self._weights.get(id(x)) or self._unnamed(x)
            self.constants[name] = x
        return self._names[id(x)]

    def weights(self) -> list[str]:
        """The names of the constants so far that are the model's, or views of those."""
        return [name for name, x in self.constants.items() if id(x) in self._weights]

    def _unnamed(self, x: Array) -> str:
        if x.ndim and (weight := self._starts.get((x.ctypes.data, x.nbytes))):
            return self._weights.setdefault(id(x), self.unique(f"{weight}.view"))
        return self.numbered("c" if x.ndim else "k")

    def region(self, region: CallOp) -> tuple[FlatGraph, Convention]:
        """A graph in an attribute, with the symbols that it shares with this one shown alike."""
        declared = {symbol.name: shown for symbol, (shown, _) in self.symbols.items()}
        return region.graph, Convention.flat(region.name, region.graph, declared)

    def expression(self, x: Symbolic) -> Expr:
        """A symbolic number, in the symbols that users see."""
        if x.expr not in self._shown:
            shown = {s: self.symbols[s][0] for s in x.expr.free_symbols if s in self.symbols}
            self._shown[x.expr] = x.expr.xreplace({s: t for s, t in shown.items() if s != t})
        return self._shown[x.expr]
