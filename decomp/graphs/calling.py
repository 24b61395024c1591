"""The calling convention: from a user's arguments to a flat graph's inputs, and back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import optree

import prims
from decomp.graphs.guards import Guards
from decomp.graphs.records import with_records
from decomp.names import displayed
from prims.core import STATE, Array, Tracer, using
from prims.errors import TracingError
from prims.expressions import Expr
from prims.graph import Environment, FlatGraph, Variable
from prims.memory import owner_of
from prims.symbolic import Symbolic, expect, sym_max
from prims.transforms.tracing import active_trace
from prims.values import array_under, as_value, number_type
from refs.core import base_of, value_of
from refs.core.arguments import as_tensor, is_tensor
from refs.core.tensor import carries_derivative, wrap, wrap_new
from refs.core.variants import require_target_takes, store

#: Runs a flat graph: from one value for each of its inputs to one for each of its outputs.
Run = Callable[[Sequence[Any]], Sequence[Any]]


class CallError(TracingError, TypeError, ValueError):
    """A graph is called with arguments other than those it was traced for."""


class Parameter(NamedTuple):
    """One argument of a graph."""

    name: str
    structure: optree.PyTreeSpec
    #: For each leaf its name, and a Variable, a Symbolic, or the constant that it was traced with.
    leaves: list[tuple[str, Any]]


class Input(NamedTuple):
    """A result that is one of the arguments itself."""

    position: int


class Output(NamedTuple):
    """A result that the flat graph computes."""

    position: int


@dataclass(frozen=True)
class Convention:
    """How the inputs and outputs of a flat graph stand for a function's arguments and results.

    The inputs are the tensors and symbolic numbers among the arguments, then the `state`, then the
    `derived` symbols. The outputs are the results, then the new values of the `written` inputs.
    """

    name: str
    parameters: list[Parameter]
    #: Tensors that the graph itself holds, and may update from call to call.
    state: dict[str, Any]
    #: For each symbol that only occurs in a size `a * symbol + b`: that input, the dim, a and b.
    derived: list[tuple[int, int, int, int]]
    #: The name and the Variable or Symbolic of each input of the flat graph.
    inputs: list[tuple[str, Any]]
    structure: optree.PyTreeSpec
    #: For each leaf of the result, an Input, an Output or a constant.
    results: list[Any]
    #: The position of each written input, and whether grad mode was on for the write.
    written: dict[int, bool]
    #: Why the flat graph's derivative is not the function's, if it is not.
    underivable: str | None
    guards: Guards
    #: By name, the symbols as the user made them.
    declared: dict[str, Expr]
    #: The constants that have a name, such as a model's parameters.
    weights: Mapping[str, Array] = field(default_factory=dict)

    @staticmethod
    def flat(name: str, graph: FlatGraph, declared: dict[str, Expr]) -> Convention:
        """The convention of a function from the inputs in order to a tuple of the outputs."""
        inputs = [(f"a{index}", x) for index, x in enumerate(graph.inputs)]
        leaf = optree.treespec_leaf(none_is_leaf=True)
        parameters = [Parameter(pair[0], leaf, [pair]) for pair in inputs]
        results = list(map(Output, range(len(graph.outputs))))
        structure = optree.treespec_tuple([leaf] * len(results), none_is_leaf=True)
        return Convention(
            name, parameters, {}, [], inputs, structure, results, {}, None, Guards(), declared
        )

    def call(self, run: Run, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Call the function that `run` computes the flat graph of."""
        given = self.flatten(args, kwargs)
        return self.finish(given, run(self.values(given)))

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """The caller's Tensor, array or number for each input but the derived ones."""
        names = [parameter.name for parameter in self.parameters]
        if len(args) > len(names) or not set(names[len(args) :]).issuperset(kwargs):
            raise self._refusal(
                f"takes ({', '.join(map(displayed, names))}), but got {len(args)} arguments by "
                f"position and {list(kwargs)} by name."
            )
        arguments = dict(zip(names, args, strict=False)) | dict(kwargs)
        given = []
        for name, structure, expected in self.parameters:
            if name not in arguments:
                if any(isinstance(x, Variable | Symbolic) for _, x in expected):
                    raise self._refusal(f"lacks its argument {displayed(name)}.")
                continue
            try:
                found = _leaves_in(structure, arguments[name])
            except ValueError:
                raise self._refusal(
                    f"was traced with {displayed(name)} as {structure}, but got "
                    f"{optree.tree_structure(arguments[name], none_is_leaf=True)}."
                ) from None
            for (label, traced), x in zip(expected, found, strict=True):
                if isinstance(traced, Variable | Symbolic):
                    given.append(x)
                elif x is not traced and (type(x) is not type(traced) or not _same(x, traced)):
                    raise self._refusal(
                        f"was traced with {displayed(label)} = {traced!r}, but got {x!r}. Trace it "
                        "again, or pass a 0-d tensor for a number that changes."
                    )
        return [*given, *self.state.values()]

    def values(self, given: Sequence[Any]) -> list[Any]:
        """The value of each input of the flat graph, checked against its type and the guards."""
        values = [self._value(*input, x) for input, x in zip(self.inputs, given, strict=False)]
        values += [sym_max((values[i].shape[dim] - b) // a, 0) for i, dim, a, b in self.derived]
        sizes = Environment()
        sizes.define([traced for _, traced in self.inputs], values)
        for (name, traced), value in zip(self.inputs, values, strict=True):
            if isinstance(traced, Variable):
                shape = tuple(map(sizes.read, traced.shape))
                if not all(expect(m == n) for m, n in zip(shape, value.shape, strict=True)):
                    raise self._wrong_shape(name, traced, value, sizes)
        names = [name for name, _ in self.inputs]
        if broken := self.guards.broken_layout(names, given, sizes) or self.guards.broken_mode(
            values
        ):
            raise self._refusal(broken)
        if self.underivable:
            self._refuse_derivatives(values)
        for index in self.written:
            self._require_own_memory(index, given, values)
            if isinstance(values[index], Tracer):  # Backward may need it as it was.
                values[index] = prims.clone(values[index])
        return values

    def finish(self, given: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """Update the written arguments, and build the result from the flat graph's `outputs`."""
        arrays = [array_under(as_value(x)) for x in given if not number_type(x)]
        taken = {id(owner_of(array)) for array in arrays if array is not None}
        tensors = [own(x, taken) if isinstance(x, np.ndarray | Tracer) else x for x in outputs]
        for index in self.guards.histories:
            tensors[index] = self.guards.with_history(self.name, index, tensors[index])
        if self.written:
            self._write(given, tensors[-len(self.written) :])

        def result(leaf: Any) -> Any:
            if type(leaf) is Input:
                return as_tensor(given[leaf.position])
            return tensors[leaf.position] if type(leaf) is Output else leaf

        return self.structure.unflatten(map(result, self.results))

    def _write(self, given: Sequence[Any], new: Sequence[Any]) -> None:
        """Write to every target or, if one refuses, to none."""
        writes = list(zip(self.written.items(), new, strict=True))
        for action in (require_target_takes, store):
            for (index, recorded), tensor in writes:
                with using(grad=STATE.get().grad and recorded):
                    action(displayed(self.name), given[index], value_of(tensor))

    def _refuse_derivatives(self, values: Sequence[Any]) -> None:
        if any(isinstance(x, Tracer) and carries_derivative(x) for x in values):
            raise self._refusal(
                f"cannot be differentiated: {self.underivable}. Trace the gradient of the "
                "function instead, or detach the arguments."
            )
        if trace := active_trace():
            trace.underivable = self.underivable

    def _value(self, name: str, traced: Any, x: Any) -> Any:
        if isinstance(traced, Symbolic):
            if number_type(x) is not traced.kind:
                kind = traced.kind.__name__
                raise self._refusal(f"takes {displayed(name)} as a Python {kind}, but got {x!r}.")
            return x
        try:
            value = as_value(x)
        except TypeError as error:
            raise self._refusal(f"cannot take its argument {displayed(name)}: {error}") from None
        if value.dtype != traced.dtype:
            raise self._refusal(
                f"was traced with {displayed(name)} of dtype {traced.dtype}, but got "
                f"{value.dtype}. Convert it, or trace the function again."
            )
        if value.ndim != traced.ndim:
            raise self._wrong_shape(name, traced, value, Environment())
        return value

    def _wrong_shape(self, name: str, traced: Any, value: Any, sizes: Environment) -> CallError:
        symbols = {s for n in traced.shape if isinstance(n, Symbolic) for s in n.expr.free_symbols}
        known = "".join(f", {s} = {n}" for s, n in sizes.symbols.items() if s in symbols)
        return self._refusal(
            f"was traced with {displayed(name)} of shape {traced.shape}{known}, but got "
            f"{value.shape}. Trace it again, with a TensorSpec symbol for each size that varies."
        )

    def _require_own_memory(self, index: int, given: Sequence[Any], values: Sequence[Any]) -> None:
        """Refuse a written argument that aliases another, in which the write would not show."""
        target, array = given[index], array_under(values[index])
        for other, (x, value) in enumerate(zip(given, values, strict=False)):
            if other == index or number_type(value):
                continue
            if array is not None and (beside := array_under(value)) is not None:
                shared = np.shares_memory(array, beside)
            else:
                shared = is_tensor(x) and is_tensor(target) and base_of(x) is base_of(target)
            if shared:
                first, second = (displayed(self.inputs[i][0]) for i in (index, other))
                raise self._refusal(
                    f"writes to {first}, which shares memory with {second}. Pass a clone() of one."
                )

    def _refusal(self, problem: str) -> CallError:
        return CallError(f"the graph {displayed(self.name)} {problem}")


def _leaves_in(structure: optree.PyTreeSpec, argument: Any) -> list[Any]:
    """The leaves of `argument`. A loaded graph knows a named tuple only by its fields."""
    try:
        return structure.flatten_up_to(argument)
    except ValueError:
        return structure.flatten_up_to(with_records(argument))


def _same(a: Any, b: Any) -> bool:
    """Equality, under which NaN is itself and -0.0 is not 0.0."""
    return repr(a) == repr(b) if isinstance(a, float | complex) else bool(a == b)


def _is_permuted(array: Array) -> bool:
    """Whether it is row-major in some order of its dims, and so shows no element twice."""
    return bool(array.transpose(np.argsort(array.strides)[::-1]).flags.c_contiguous)


def own(value: Array | Tracer, taken: set[int]) -> Any:
    """A Tensor for `value`, copied unless it has a whole buffer to itself.

    `taken` holds the ids of the buffers that are in use, and gains this one.
    """
    array = array_under(value)
    if array is None:
        return wrap(value)
    owner = owner_of(array)
    is_whole = owner.nbytes == array.nbytes and (array.flags.forc or _is_permuted(array))
    if id(owner) in taken or not array.flags.writeable or not is_whole:
        return wrap_new(prims.clone(value))
    taken.add(id(owner))
    return wrap_new(value)


def are_concrete(values: Sequence[Any]) -> bool:
    """Whether no transform and no table would see an op on `values`."""
    state = STATE.get()
    intercepted = state.trace or state.vmaps or state.overrides
    return not intercepted and not any(isinstance(x, Tracer) for x in values)
