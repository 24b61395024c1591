"""The prologue of an FX module: from a graph's arguments to the placeholders, with its guards.

It stands before the nodes, which can therefore be calls of ATen alone.
"""

from __future__ import annotations

import keyword
import math
import operator
import re
from collections.abc import Container, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import optree

from decomp.aten.conversion import as_torch
from decomp.fx.sizes import TorchSizes
from decomp.graphs.calling import Convention
from decomp.oracle.pytorch import library
from prims import dtypes
from prims.graph import Variable
from prims.symbolic import Symbolic, definitely

if TYPE_CHECKING:
    import torch

#: What FX's code refers to, and so no parameter may hide.
_TAKEN = "self torch operator math inf nan getattr len repr type Record"
_PLAIN = (bool, int, float, str, type(None))


class Prologue:
    """An FX graph that takes the arguments of a Graph, checks them, and returns its flat inputs."""

    def __init__(self, convention: Convention, guards: Sequence[Symbolic]) -> None:
        self.graph, self._convention = library().fx.Graph(), convention
        self._sizes = TorchSizes(self._call)
        #: The tensors and the symbolic numbers among the arguments.
        self.inputs: list[object] = []
        for (name, structure, leaves), argument in zip(
            convention.parameters, self._placeholders(), strict=True
        ):
            found = self._leaves(name, structure, argument)
            for (label, traced), x in zip(leaves, found, strict=True):
                self._take(label, traced, x)
        count = len(self.inputs)
        symbols = convention.inputs[count + len(convention.state) :]
        for (_, symbol), (index, *rest) in zip(symbols, convention.derived, strict=True):
            self._sizes.derive(symbol, self.inputs[index], *rest)
        for index, (name, traced) in enumerate(convention.inputs[:count]):
            if isinstance(traced, Variable):
                self._check(index, name, traced)
        for guard in guards:
            self._require(self._sizes.read(guard), f"is called where its guard {guard!r} fails")

    def finish(self, in_place: Container[int], with_device: bool) -> torch.fx.Graph:
        """Return the inputs, contiguous unless they are used `in_place`, and then their device."""
        given = zip(self._convention.inputs, self.inputs, strict=False)
        tensors = {i: x for i, ((_, traced), x) in enumerate(given) if isinstance(traced, Variable)}
        flat = [
            self.graph.call_method("contiguous", (x,)) if i in tensors and i not in in_place else x
            for i, x in enumerate(self.inputs)
        ]
        if with_device:  # A 0-d tensor may lie on the CPU beside others that do not.
            first = max(tensors, key=lambda i: self._convention.inputs[i][1].ndim, default=None)
            flat.append(None if first is None else self._call(getattr, tensors[first], "device"))
        self.graph.output(tuple(flat))
        return self.graph

    def _call(self, function: object, /, *args: object) -> object:
        return self.graph.call_function(function, args)

    def _require(self, condition: object, problem: str) -> None:
        self._call(library()._assert, condition, f"the graph {self._convention.name!r} {problem}.")

    def _placeholders(self) -> list[object]:
        """The last arguments may be left out, as far as they are constants."""
        parameters, names, found = self._convention.parameters, _TAKEN.split(), []
        for index, (name, _, leaves) in enumerate(parameters):
            name = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
            while name in names or keyword.iskeyword(name):
                name += "_"
            names.append(name)
            rest = parameters[index:]
            is_optional = all(
                x.structure.is_leaf() and type(x.leaves[0][1]) in _PLAIN for x in rest
            )
            default = {"default_value": leaves[0][1]} if is_optional else {}
            found.append(self.graph.placeholder(name, **default))
        return found

    def _leaves(self, name: str, structure: optree.PyTreeSpec, x: object) -> Iterator[object]:
        """The leaves of an argument, whose containers must be as long as they were in the trace."""
        if structure.is_leaf():
            yield x
            return
        is_as_long = self._call(operator.eq, self._call(len, x), structure.num_children)
        self._require(is_as_long, f"takes {name} as {structure}")
        for key, child in zip(structure.entries(), structure.children(), strict=True):
            yield from self._leaves(f"{name}_{key}", child, self._call(operator.getitem, x, key))

    def _take(self, label: str, traced: object, x: object) -> None:
        if isinstance(traced, Variable | Symbolic):
            self.inputs.append(x)
            self._sizes.define(traced, x)
        else:
            for found, wanted in self._comparisons(x, as_torch(traced)):
                self._require(self._call(operator.eq, found, wanted), f"takes {label} = {traced!r}")

    def _comparisons(self, x: object, constant: object) -> Iterator[tuple[object, object]]:
        """The pairs that are equal if the argument `x` is the `constant` of the trace."""
        constant = constant.item() if isinstance(constant, np.generic) else constant
        if type(constant) in dtypes.TYPES:  # 1, 1.0 and True are equal, but promote differently.
            others = tuple(kind.__name__ for kind in dtypes.TYPES if kind is not type(constant))
            name = self._call(getattr, self._call(type, x), "__name__")
            yield self._call(operator.contains, others, name), False
        if type(constant) not in (*_PLAIN, complex, library().dtype):
            yield self._call(repr, x), repr(constant)  # FX's code cannot hold every object.
        elif constant != constant:  # NaN alone differs from itself.
            yield self._call(operator.ne, x, x), True
        else:
            yield x, constant
            if type(constant) is float and constant == 0:
                yield self._call(math.copysign, 1.0, x), math.copysign(1.0, constant)

    def _check(self, index: int, name: str, traced: Variable) -> None:
        x, read, guards = self.inputs[index], self._sizes.read, self._convention.guards

        def require(found: object, wanted: object, what: str) -> None:
            self._require(self._call(operator.eq, found, wanted), f"takes {name} with {what}")

        require(self._call(getattr, x, "dtype"), as_torch(traced.dtype), f"dtype {traced.dtype}")
        require(self._call(getattr, x, "ndim"), traced.ndim, f"shape {traced.shape}")
        for dim, size in enumerate(traced.shape):
            found = self.graph.call_method("size", (x, dim))
            require(found, read(size), f"shape {traced.shape}")
            if index in guards.strides and not definitely(size <= 1):
                strides = guards.strides[index]
                found = self.graph.call_method("stride", (x, dim))
                require(found, read(strides[dim]), f"strides {strides}")
        if index in guards.at_start:
            require(self.graph.call_method("storage_offset", (x,)), 0, "a storage offset of 0")
        if self._convention.underivable and traced.dtype in dtypes.INEXACT:
            is_on = self._call(library().is_grad_enabled)
            tracked = self._call(operator.and_, self._call(getattr, x, "requires_grad"), is_on)
            require(tracked, False, f"no gradient, since {self._convention.underivable}")


def with_prologue(graph: torch.fx.Graph, prologue: torch.fx.Graph) -> None:
    """Have the code of `graph` begin with that of `prologue`, whose results are its inputs."""
    fx, code = library().fx, prologue.python_code("self")
    head, _, results = code.src.strip().rpartition("\n    return ")
    unpack = fx.GraphModule({}, prologue)

    def gen_fn_def(_: object, placeholders: Sequence[str], *__: object) -> str:
        return f"{head}\n    [{', '.join(placeholders)}] = {results}"

    members = {
        "gen_fn_def": gen_fn_def,
        "process_inputs": lambda _, *args: unpack(*args),
        "additional_globals": lambda _: [x for x in code.globals.items() if x[0] != "nan"],
    }
    graph.set_codegen(type("WithPrologue", (fx.graph.CodeGen,), members)())
