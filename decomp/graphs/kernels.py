"""Running a flat graph node by node with a back end's kernels in place of ours."""

import functools
import inspect
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from decomp.graphs.calling import are_concrete
from decomp.names import displayed, resolve
from decomp.overriding import spelled_for
from prims.control.ops import ControlOp, Runner, all_nodes
from prims.core import Array, Attrs, Op, Rule, Value
from prims.dtypes import DType
from prims.errors import TracingError
from prims.graph import Environment, FlatGraph, Node, Variable, leaves, substitute
from prims.ops.reductions import matmul
from prims.signatures import Spelling
from prims.symbolic import Symbolic
from prims.values import as_value, quiet


class KernelError(RuntimeError):
    """A user's kernel does not return the kind of result that its op does."""


def require_arrays(inputs: Sequence[object]) -> None:
    """Refuse a call with kernels that a transform or a table would have to follow."""
    if not are_concrete(inputs):
        raise TracingError(
            "kernels run on plain arrays, so they cannot be differentiated, batched, traced or "
            "overridden. Detach the arguments, or call the graph without kernels."
        )


def _with_result_dtype(kernel: Rule) -> Rule:
    """A matmul kernel, run again on operands in `dtype` if its `**attributes` ignored that."""

    @functools.wraps(kernel)
    def product(*operands: Array, **attrs: DType) -> object:
        result = kernel(*operands, **attrs)
        if (
            "dtype" in attrs
            and "dtype" not in inspect.signature(kernel).parameters
            and getattr(result, "dtype", None) == operands[0].dtype
        ):
            return kernel(*(x.astype(attrs["dtype"]) for x in operands))
        return result

    return product


class Kernels:
    """A user's kernels for one graph, by op."""

    def __init__(self, kernels: Mapping[Any, Rule], graph: FlatGraph) -> None:
        if not isinstance(kernels, Mapping):
            raise TypeError(f"kernels must be a dict from op to function, got {kernels!r}.")
        self.graph = graph
        self.by_op = {resolve(op): kernel for op, kernel in kernels.items()}
        used = {x.op.canonical for x in all_nodes(graph) if not isinstance(x.op, ControlOp)}
        unserved = {op.name.rpartition(".")[2]: op for op in used - self.by_op.keys()}
        for op, kernel in self.by_op.items():
            if op not in used and (meant := unserved.get(op.name.rpartition(".")[2])):
                raise ValueError(
                    f"the kernel for {op} would never run, since the graph has {meant} and no "
                    f"{op}. Give it as {meant.name!r}."
                )
            if not callable(kernel):
                raise TypeError(f"the kernel for {op} must be callable, got {kernel!r}.")
        if matmul in self.by_op:
            self.by_op[matmul] = _with_result_dtype(self.by_op[matmul])

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """Run the graph with these kernels, and with ours for the other ops."""
        require_arrays(inputs)
        return self._run(self.graph, inputs)

    def _run(self, graph: FlatGraph, inputs: Sequence[Any]) -> list[Any]:
        sizes, indices = Environment(graph.guards), itertools.count()
        sizes.assign(graph.inputs, inputs)
        return sizes.run(graph, lambda n, a, k: self._step(next(indices), n, a, k, sizes))

    def call_of(self, op: Op, operands: Sequence[Value], attrs: Attrs) -> Spelling:
        """The arguments of a node as its kernel gets them. Arrays are copies, safe to write to."""
        copies = substitute(
            operands, lambda x: np.array(x, order="C") if isinstance(x, np.ndarray) else x
        )
        return spelled_for(
            self.by_op[op.canonical], op, op.arguments_of(copies, attrs), keywords=True
        )

    def _step(self, index: int, node: Node, args: Any, kwargs: Attrs, sizes: Environment) -> Any:
        if isinstance(node.op, ControlOp):
            runner = Runner(lambda region, given: self._run(region.graph, given))
            return tuple(node.op.run(runner, *args, **kwargs))
        if node.op.canonical not in self.by_op:
            return node.op.apply(args, kwargs)
        label = f"the kernel for {displayed(node.op.name)} at node {index}"
        args, kwargs = self.call_of(node.op, args, kwargs)
        try:
            result = quiet().run(self.by_op[node.op.canonical], *args, **kwargs)
        except Exception as error:
            error.add_note(f"It was raised by {label}.")
            raise
        if node.result is None:
            return None
        checked = iter(checked_results(label, node.result, result, sizes))
        return substitute(node.result, lambda _: next(checked))


def checked_results(label: str, traced: object, result: object, sizes: Environment) -> list[object]:
    """A copy of each leaf of a user's `result`, which must have the form of what was `traced`."""
    expected, found = leaves(traced), leaves(result)
    if len(expected) != len(found):
        raise KernelError(f"{label} returned {len(found)} results, not {len(expected)}.")
    return [_checked(label, *pair, sizes) for pair in zip(expected, found, strict=True)]


def _checked(label: str, traced: object, result: object, sizes: Environment) -> object:
    if not isinstance(traced, Variable):
        return traced.kind(result) if isinstance(traced, Symbolic) else traced
    try:
        # A kernel may return a buffer that it will use again.
        array = np.array(as_value(np.asarray(result) if hasattr(result, "__array__") else result))
    except TypeError:
        raise KernelError(f"{label} returned {type(result).__name__}, not an array.") from None
    if array.dtype != traced.dtype:
        raise KernelError(f"{label} returned the dtype {array.dtype}, not {traced.dtype}.")
    sizes.define(traced, array)
    if array.ndim != traced.ndim:
        raise KernelError(f"{label} returned the shape {array.shape}, not {traced.shape}.")
    if array.shape != (shape := tuple(map(sizes.read, traced.shape))):
        raise KernelError(f"{label} returned the shape {array.shape}, not {shape}.")
    return array
