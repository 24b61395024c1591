"""Tracing a program's calls into a Graph of refs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

import refs
from decomp.aten import autocast, expressions, saving, trees
from decomp.aten.control import HIGHER_ORDER
from decomp.aten.overloads import require_bounded, resolve
from decomp.aten.program import (
    AtenBlock,
    AtenNode,
    AtenProgram,
    Name,
    ProgramError,
    SizeText,
    TensorType,
    quoted,
)
from decomp.files import one_line
from decomp.graphs.graph import Graph
from decomp.graphs.tracing import TensorSpec, capture, origin
from decomp.names import displayed
from prims.core import Array
from prims.dtypes import FLOATING, INFO, DType, float32, with_default
from prims.graph import leaves, substitute
from prims.layout import Layout, dense_strides, memory_order
from prims.symbolic import Symbolic, example_of, expect, sym_float
from refs.core import Tensor, as_tensor, is_tensor
from refs.core.access import is_alias, set_layout

_NO_GRAD = "higher_order.wrap_with_set_grad_enabled"
_AUTOCAST = "higher_order.wrap_with_autocast"


class _DefaultDTypeError(ProgramError):
    """A result has our default dtype, where PyTorch recorded the floating dtype `recorded`."""

    def __init__(self, message: str, recorded: DType) -> None:
        super().__init__(message)
        self.recorded = recorded


@contextmanager
def refusing(context: str) -> Iterator[None]:
    """Whatever goes wrong in the block is a ProgramError that starts with `context`.

    A damaged program may hold anything anywhere, so no list of exceptions would be complete.
    """
    try:
        yield
    except ProgramError as error:
        error.args = (f"{context}: {error}",)
        raise
    except Exception as error:
        said = one_line(error)
        raise ProgramError(f"{context}: it is not valid. {type(error).__name__}: {said}") from error


def build(program: AtenProgram) -> Graph:
    """The graph that computes what `program` does."""
    require_known(program.block)
    # The default dtype at export is not stated, but shows in the first result that takes it.
    try:
        return with_default(float32, _with_state, program)
    except _DefaultDTypeError as error:
        return with_default(error.recorded, _with_state, program)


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


def require_known(block: AtenBlock) -> None:
    """Refuse a block that has ops which we lack, and name them all."""
    unknown = set()
    for node in block.walk():
        try:
            if node.target not in (_NO_GRAD, _AUTOCAST, *HIGHER_ORDER):
                resolve(node)
        except ProgramError as error:
            unknown.add(str(error))
    if unknown:
        raise ProgramError(
            f"it uses ops that we lack: {', '.join(sorted(unknown))}. Give a custom op its body "
            "with decomp.define_op, or decompose one of PyTorch's with run_decompositions()."
        )


def _traced(program: AtenProgram, state: dict[str, Array]) -> Graph:
    types = program.block.types
    specs = substitute(program.arguments, lambda x: _spec(x, types))
    arguments = {name: trees.as_passed(x) for name, x in specs.items()}
    # A weight may have the name of an argument, though not of an input.
    keys = {name: (path := program.paths[name]) + "_" * (path in arguments) for name in state}

    def function(given: dict[str, Any]) -> object:
        tensors = {id(array): as_tensor(array) for array in program.weights.values()}
        tensors |= {id(program.weights[name]): given[key] for name, key in keys.items()}
        scope = _Scope(program.block)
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


def _assume(program: AtenProgram, scope: "_Scope") -> None:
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


class _Scope:
    """The values of the names of a block."""

    def __init__(self, block: AtenBlock) -> None:
        self._block = block
        self._values: dict[Name, object] = {}

    def read(self, leaf: object) -> Any:
        """The value of a Name; anything else as it is."""
        if isinstance(leaf, Name) and leaf not in self._values:
            raise ProgramError(
                f"it uses {quoted(leaf.name)}, which nothing defines, or which is a result that "
                "PyTorch keeps only for its own backward pass."
            )
        return self._values[leaf] if isinstance(leaf, Name) else leaf

    def define(self, name: Name, value: object, is_new: bool) -> None:
        """Give `name` a value, which must be what PyTorch recorded. A new one takes its strides."""
        self._values[name] = value
        kind = self._block.types.get(name.name)
        if isinstance(kind, TensorType):
            tensor = _as_recorded(name, value, kind)
            if is_new and not is_alias(tensor):
                _lay_out(tensor, kind)

    def run(self) -> list[object]:
        """Make the calls, and return the outputs."""
        for node in self._block.nodes:
            place = f" in {displayed(node.module[:200])}" if node.module else ""
            with refusing(f"{displayed(node.target)}{place}"), origin(node.module):
                arguments = [substitute(x, self.read) for x in node.arguments]
                given = {id(x) for x in leaves(arguments)}
                results = leaves(self._call(node, arguments))
                for name, value in zip(node.results, results, strict=False):
                    if name is not None and value is not NotImplemented:
                        self.define(name, value, id(value) not in given)
        return [self.read(x) for x in self._block.outputs]

    def _call(self, node: AtenNode, arguments: list[Any]) -> object:
        if node.target == _NO_GRAD:
            enabled, block, *operands = arguments
            with refs.set_grad_enabled(enabled):
                return run_block(block, operands)
        if node.target == _AUTOCAST:
            device, dtype, enabled, _, block, *operands = arguments
            return autocast.within(device, dtype, enabled, lambda: run_block(block, operands))
        if node.target in HIGHER_ORDER:
            return HIGHER_ORDER[node.target](*map(_as_function, arguments))
        found = resolve(node)
        require_bounded(found, node, arguments)
        kinds = [name and self._block.types.get(name.name) for name in node.results]
        recorded = getattr(kinds[0], "dtype", None) if kinds else None
        operands = autocast.operands_for(found.op, arguments, node.names, recorded)
        return saving.as_recorded(kinds, lambda: found.function(*operands))


def _as_function(argument: object) -> object:
    """A block as a function of its inputs; anything else as it is."""
    if not isinstance(argument, AtenBlock):
        return argument
    return lambda *operands: run_block(argument, operands)


def run_block(
    block: AtenBlock, operands: Sequence[object], constants: Mapping[str, Array] | None = None
) -> list[object]:
    """Make the calls of `block` on Tensors and numbers, and return its outputs."""
    scope = _Scope(block)
    for key, array in (constants or {}).items():
        scope.define(Name(key), as_tensor(array), is_new=False)
    for name, value in zip(block.inputs, operands, strict=True):
        if isinstance(name, Name):
            scope.define(name, value, is_new=False)
    return scope.run()


def _as_recorded(name: Name, value: object, kind: TensorType) -> Tensor:
    """`value`. A damaged file, or an op that we read otherwise than PyTorch, shows here."""
    if not is_tensor(value):
        raise ProgramError(f"{quoted(name.name)} should be a tensor, and is {quoted(value)}.")
    recorded = tuple(map(example_of, kind.shape))
    found = [None if getattr(n, "depends_on_data", False) else n for n in value.shape]
    pairs = zip(recorded, map(example_of, found), strict=False)
    fits = len(recorded) == value.ndim and all(m == n or None in (m, n) for m, n in pairs)
    # PyTorch's record of a shape that depends on data can have the wrong number of dims.
    if not (fits or None in recorded) or value.dtype != kind.dtype:
        message = (
            f"{quoted(name.name)} comes to {value.dtype} of shape {value.shape}, but is recorded "
            f"as {kind.dtype} of shape {recorded}."
        )
        ours, theirs = (INFO[x.dtype].real for x in (value, kind))
        if ours == float32 and theirs in FLOATING - {ours}:
            raise _DefaultDTypeError(message, theirs)
        raise ProgramError(message)
    return value


def _lay_out(tensor: Tensor, kind: TensorType) -> None:
    """Export chose between views and copies by PyTorch's strides, which are not always ours."""
    shape, strides = tuple(map(example_of, kind.shape)), tuple(map(example_of, kind.strides))
    if fixed := kind.fixed():
        set_layout(tensor, fixed[1])
    elif None not in (*shape, *strides):
        set_layout(tensor, Layout(dense_strides(tensor.shape, memory_order(shape, [strides]))))
