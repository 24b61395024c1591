"""`backward` and `grad`: the backward pass, for tensors that require grad."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import prims
from prims import dtypes
from prims.core import Value, using
from prims.errors import type_name
from prims.layout import equal_shapes
from prims.ops.shapes import full
from prims.transforms import backward as engine
from prims.transforms.batching import Batched, Vmap
from prims.transforms.history import GradNode, Tracked, tracked_layers
from prims.transforms.jvp import Dual
from prims.transforms.tape import Tape
from prims.values import as_value, layers
from refs.core import Tensor, cast, value_of
from refs.core.arguments import is_tensor
from refs.core.history import accumulate_grad
from refs.core.tensor import wrap

Tensors: TypeAlias = Tensor | Sequence[Tensor]
Gradients: TypeAlias = Sequence[Tensor | None]
#: The nodes that a backward pass starts from, with their cotangents.
Seeds: TypeAlias = list[tuple[GradNode, Value]]


def _values(name: str, what: str, tensors: Tensors) -> list[Value]:
    """The values of one tensor or of several, each of which must require grad."""
    tensors = [tensors] if is_tensor(tensors) else list(tensors)
    if not tensors:
        raise RuntimeError(f"{name}: there must be at least one {what}.")
    values = []
    for index, tensor in enumerate(tensors):
        if not is_tensor(tensor):
            raise TypeError(f"{name}: {what} {index} is a {type_name(tensor)}, not a Tensor.")
        values.append(value_of(tensor))
        if not tracked_layers(values[-1]):
            raise RuntimeError(
                f"{name}: {what} {index} does not require grad and has no grad_fn. Call "
                "requires_grad_() on the leaves, and compute from them with grad mode on."
            )
    return values


def cotangent_for(name: str, output: Value, given: object) -> Value:
    """The value that seeds a backward pass at `output`: `given`, or else 1."""
    is_complex = output.dtype in dtypes.COMPLEX
    if given is None:
        if is_complex or math.prod(output.shape) != 1:
            raise RuntimeError(
                f"{name}: a gradient is implied only for a real scalar output, not for one of "
                f"{output.dtype} and shape {output.shape}. Reduce it to one, or pass a gradient."
            )
        given = full(output.shape, 1, output.dtype)
    value = as_value(given)
    if not equal_shapes(value.shape, output.shape) or is_complex != (value.dtype in dtypes.COMPLEX):
        raise RuntimeError(
            f"{name}: a gradient of {value.dtype} and shape {value.shape} does not match its "
            f"output, of {output.dtype} and shape {output.shape}."
        )
    return value_of(cast(wrap(value), output.dtype))


def _seeds(name: str, outputs: Tensors, gradients: object) -> dict[Tape, Seeds]:
    """For each tape that recorded an output, the nodes that its pass starts from."""
    values = _values(name, "output", outputs)
    if not isinstance(gradients, list | tuple):
        gradients = [None] * len(values) if gradients is None else [gradients]
    if len(gradients) != len(values):
        raise RuntimeError(f"{name}: got {len(values)} outputs and {len(gradients)} gradients.")
    seeds: dict[Tape, Seeds] = {}
    for value, given in zip(values, gradients, strict=True):
        cotangent = cotangent_for(name, value, given)
        for layer in layers(value):
            if type(layer) is Tracked:
                assert isinstance(layer.owner, Tape)
                seeds.setdefault(layer.owner, []).append((layer.node, cotangent))
            elif type(layer) is Batched:  # A tape outside a vmap sees all the examples.
                assert isinstance(layer.owner, Vmap)
                cotangent = layer.owner.stacked(cotangent)
    return seeds


def _run(
    tape: Tape, seeds: Seeds, targets: set[GradNode] | None, retain: bool | None, create: bool
) -> dict[GradNode, Value]:
    with using(grad=create):
        return engine.backward(tape, seeds, targets, create if retain is None else retain, create)


def backward(
    tensors: Tensors,
    grad_tensors: Tensor | Gradients | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to the `.grad` of each leaf, or of each of `inputs`.

    If the pass fails, no `.grad` changes.
    """
    targets = None
    if inputs is not None:
        inputs = [inputs] if is_tensor(inputs) else list(inputs)
        targets = {tracked_layers(x)[0].node for x in _values("backward", "input", inputs)}
        for tensor in inputs:
            tensor.retain_grad()
    found: dict[GradNode, Value] = {}
    for tape, seeds in _seeds("backward", tensors, grad_tensors).items():
        found |= _run(tape, seeds, targets, retain_graph, create_graph)
    for node, value in found.items():
        if (owner := node.retainer and node.retainer()) is not None:
            accumulate_grad(owner, value, in_place=not (create_graph or node.pull))


def _require_innermost(tape: Tape, output: Value) -> None:
    """A tape records the whole batch and no tangents, so it cannot answer inside those."""
    for layer in layers(output):
        if isinstance(layer, Batched | Dual) and layer.owner.level > tape.level:
            raise RuntimeError(
                "autograd.grad: cannot differentiate inside vmap or forward mode with respect to "
                "a tensor that required grad before it began. Use refs.func.grad or refs.func.vjp."
            )


def _batched(gradients: object) -> tuple[Vmap, list[Value]]:
    """A vmap over the first dim of `gradients`, and each as one example sees it."""
    given: Sequence[Any] = gradients if isinstance(gradients, list | tuple) else [gradients]
    size, *others = [x.shape[0] if is_tensor(x) and x.ndim else None for x in given] or [None]
    if size is None or any(other != size for other in others):
        raise RuntimeError(
            "autograd.grad: with is_grads_batched=True, all grad_outputs must be Tensors whose "
            "first dims have one size."
        )
    vmap = Vmap(size, "error")
    return vmap, [Batched(vmap, value_of(x)) for x in given]


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Tensor | Gradients | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` in each of `inputs`. No `.grad` changes.

    An input that was not used is an error; with `allow_unused` its gradient is None, and with
    `materialize_grads` zero. If `is_grads_batched`, it is mapped over the first dim of
    `grad_outputs`. As in PyTorch, `only_inputs` has no effect.
    """
    name = "autograd.grad"
    if materialize_grads and allow_unused is False:
        raise ValueError(f"{name}: materialize_grads=True contradicts allow_unused=False.")
    outputs = [outputs] if is_tensor(outputs) else list(outputs)
    wanted = [tracked_layers(value)[0] for value in _values(name, "input", inputs)]
    batch, given = _batched(grad_outputs) if is_grads_batched else (None, grad_outputs)
    found: dict[GradNode, Value] = {}
    for tape, seeds in _seeds(name, outputs, given).items():
        if targets := {x.node for x in wanted if x.owner is tape}:
            for output in outputs:
                _require_innermost(tape, value_of(output))
            found |= _run(tape, seeds, targets, retain_graph, create_graph)
    if batch:
        found = {node: prims.clone(batch.stacked(value)) for node, value in found.items()}
    if materialize_grads:
        found = {x.node: prims.clone(full(x.shape, 0, x.dtype)) for x in wanted} | found
    unused = [index for index, x in enumerate(wanted) if x.node not in found]
    if unused and not allow_unused:
        raise RuntimeError(
            f"{name}: input {unused[0]} appears not to have been used in the graph. "
            "Pass allow_unused=True if that is as it should be."
        )
    return tuple(wrap(found[x.node]) if x.node in found else None for x in wanted)
