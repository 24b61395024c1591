"""Tracing an exported program into a Graph of refs, with its weights, its state and its guards."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from decomp.aten import expressions, trees
from decomp.aten.interpreter import DefaultDTypeError, Frame, require_known
from decomp.aten.program import (
    AtenProgram,
    Name,
    ProgramError,
    SizeText,
    TensorType,
    quoted,
    refusing,
)
from decomp.graphs.graph import Graph
from decomp.graphs.tracing import TensorSpec, capture
from prims.core import Array
from prims.dtypes import float32, with_default
from prims.graph import leaves, substitute
from prims.symbolic import Symbolic, example_of, expect, sym_float
from refs.core import as_tensor, is_tensor


def build(program: AtenProgram) -> Graph:
    """The graph that computes what `program` does."""
    require_known(program.block)
    # The default dtype at export is not stated, but shows in the first result that takes it.
    try:
        return with_default(float32, _with_state, program)
    except DefaultDTypeError as error:
        return with_default(error.wanted, _with_state, program)


def _with_state(program: AtenProgram) -> Graph:
    """The graph, which holds a copy of each weight that the program writes to."""
    try:
        return _traced(program, {})
    except ProgramError:
        # It may write to a weight, through any chain of views. A trace in which all of them can
        # be written shows which, or else fails in the same way.
        arrays = {id(array): name for name, array in reversed(program.weights.items())}
        trial = _traced(program, {name: program.weights[name] for name in arrays.values()})
    first = len(trial.convention.inputs) - len(trial.convention.derived) - len(arrays)
    written = [
        name for i, name in enumerate(arrays.values(), first) if i in trial.convention.written
    ]
    for name in written:
        for other in arrays.values():
            if other != name and np.may_share_memory(program.weights[name], program.weights[other]):
                raise ProgramError(
                    f"it writes to {quoted(name)}, which shares memory with {quoted(other)}."
                )
    return _traced(program, {name: np.array(program.weights[name]) for name in written})


def _traced(program: AtenProgram, state: dict[str, Array]) -> Graph:
    types = program.block.types
    specs = substitute(program.arguments, lambda x: _spec(x, types))
    arguments = {name: trees.as_passed(x) for name, x in specs.items()}
    # A weight may have the name of an argument, though not of an input.
    keys = {name: (path := program.paths[name]) + "_" * (path in arguments) for name in state}

    def function(given: dict[str, Any]) -> object:
        tensors = {id(array): as_tensor(array) for array in program.weights.values()}
        tensors |= {id(program.weights[name]): given[key] for name, key in keys.items()}
        scope = Frame(program.block)
        passed = {key: given[key] for key in arguments}
        for name, value in zip(leaves(program.arguments), leaves(passed), strict=True):
            if isinstance(name, Name):
                scope.define(name, value, is_new=True)
        for name, array in program.weights.items():
            scope.define(Name(name), tensors[id(array)], is_new=True)
        _assume(program, scope)
        scope.run()
        for target, value in program.updates:
            with refusing(f"the update of {quoted(target.name)}"):
                scope.read(target).copy_(scope.read(value))
        return substitute(program.result, scope.read)

    flat, convention = capture(function, arguments, "model", {keys[n]: x for n, x in state.items()})
    weights = {program.paths[name]: x for name, x in program.weights.items() if name not in state}
    return Graph(flat, replace(convention, weights=weights))


def _spec(leaf: object, types: Mapping[str, TensorType | int | SizeText]) -> object:
    """An argument as `capture` takes it."""
    if not isinstance(leaf, Name):
        return leaf
    kind = types[leaf.name]
    if isinstance(kind, TensorType):
        return TensorSpec(tuple(map(_input_size, kind.shape)), kind.dtype)
    return _input_size(kind)


def _input_size(size: int | SizeText) -> object:
    found = expressions.input_size(size.text) if isinstance(size, SizeText) else size
    if isinstance(found, Symbolic) and example_of(size) is not None:
        return Symbolic(found.expr, int, example_of(size))
    return found


def _assume(program: AtenProgram, scope: Frame) -> None:
    """Make guards of what export assumed of the arguments."""
    given = substitute(program.arguments, scope.read)
    flat = leaves(given)
    sizes = leaves([x.shape if is_tensor(x) else x for x in flat])
    symbols = {s.name for n in sizes if isinstance(n, Symbolic) for s in n.expr.free_symbols}
    for name in sorted(symbols & program.ranges.keys()):
        least, most = program.ranges[name]
        # Export gives every size a least value of 2, and PyTorch runs it at 0 and 1 all the same.
        if least is not None and least > 2:
            expect(Symbolic.size(name) >= least)
        if most is not None:
            expect(Symbolic.size(name) <= most)

    for number in flat:
        if isinstance(number, Symbolic):  # As an int, SymPy would take this for granted.
            expect(sym_float(number) >= 0)

    def argument(name: str) -> object:
        """Guards also speak of `*args` and `**kwargs`, by whatever names `forward` gave them."""
        if name in given or name == "flat_args":
            return given.get(name, flat)
        return [x for key, x in given.items() if key.rpartition("_")[0] == name] or given

    for text in program.guards:
        with refusing(f"the guard {quoted(text)}"):
            if not expect(expressions.guard(text, argument)):
                raise ProgramError("it never holds.")
